"""Region scores of a whole set of images over a range of thresholds: ODS, OIS and best."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from spixgraph.core.arrays import as_count, to_numpy
from spixgraph.core.indices import as_indices, as_node_runs
from spixgraph.core.runs import Runs
from spixgraph.core.types import ArrayLike, Truths
from spixgraph.metrics.regions import ImageScores, overlaps, score_groupings, score_labels


class Cuttable(Protocol):
    """What the benchmark needs of a `Hierarchy`."""

    @property
    def leaves(self) -> Runs: ...

    @property
    def num_leaves(self) -> int: ...

    def groupings(self, thresholds: ArrayLike) -> np.ndarray: ...


@dataclass(frozen=True)
class Curve:
    """One metric over a set of images.

    Attributes:
        values: The metric at each threshold.
        ods: Its best value at one threshold for the whole set.
        ods_threshold: That threshold.
        ois: Its value when each image takes its own best threshold.
    """

    values: np.ndarray
    ods: float
    ods_threshold: float
    ois: float


@dataclass(frozen=True)
class Benchmark:
    """The result of the BSDS500 region benchmark. Covering pools all images; the others average them.

    Each of the three metrics is a curve with `values` `[T]`, one for each threshold; `ods`, its best value at one
    threshold for the whole set; that `ods_threshold`; and `ois`, its value when each image takes its own best.

    Attributes:
        thresholds: The T levels that were scored.
        covering: The curve of `covering`. Higher is better.
        rand_index: The curve of `rand_index`. Higher is better.
        variation_of_information: The curve of `variation_of_information` (VI), in bits. Lower is better.
        best_covering: The covering when each true region takes its own best threshold.
        false_merges: `[T]`, the part of VI that is H(truth | result).
        false_splits: `[T]`, the rest of it, H(result | truth).
        small_region_recall: The share of true regions under 2% of their image that some region matches with
            IoU above 0.5, at any of `thresholds`. Levels between those are not searched. It pools all images
            and annotators, and is NaN if no region is that small.

    Example:
        >>> import spixgraph as sg
        >>> fine, coarse, truth = [[0, 1, 2, 3]], [[0, 0, 1, 1]], [[5, 5, 6, 6]]
        >>> benchmark = sg.metrics.evaluate_partitions([[fine, coarse]], [truth])
        >>> benchmark.covering.values.tolist(), benchmark.covering.ods
        ([0.5, 1.0], 1.0)
    """

    thresholds: np.ndarray
    covering: Curve
    rand_index: Curve
    variation_of_information: Curve
    best_covering: float
    false_merges: np.ndarray
    false_splits: np.ndarray
    small_region_recall: float

    def at(self, index: int) -> dict[str, float]:
        """The scores at one threshold.

        Args:
            index: Its index in `thresholds`.

        Returns:
            A dict of "threshold", "covering", "rand_index", "variation_of_information", "false_merges" and
            "false_splits".

        Example:
            >>> import spixgraph as sg
            >>> labels, truth = [[0, 1, 2, 3]], [[5, 5, 6, 6]]
            >>> sg.metrics.evaluate_partitions([[labels]], [truth]).at(0)["false_splits"]
            1.0
        """
        return {
            "threshold": float(self.thresholds[index]),
            "covering": float(self.covering.values[index]),
            "rand_index": float(self.rand_index.values[index]),
            "variation_of_information": float(self.variation_of_information.values[index]),
            "false_merges": float(self.false_merges[index]),
            "false_splits": float(self.false_splits[index]),
        }


def even_thresholds(count: Any = 99) -> np.ndarray:
    """The official benchmark's thresholds, k / (count + 1)."""
    return np.arange(1, as_count(count, "thresholds") + 1) / (count + 1)


def evaluate_hierarchies(
    hierarchies: Iterable[Cuttable],
    truths: Iterable[Truths],
    thresholds: int | ArrayLike = 99,
    *,
    ignore: int | None = None,
) -> Benchmark:
    """Run the BSDS500 region benchmark: cut each image's hierarchy at many thresholds, and score every cut.

    Paper: Arbelaez et al., 2011, https://doi.org/10.1109/TPAMI.2010.161

    Args:
        hierarchies: A `Hierarchy` with its pixel map for each image. A generator keeps only one in memory.
        truths: For each image, its true label map `[H, W]`, or a list with one for each annotator.
        thresholds: How many even steps between 0 and 1, or the thresholds themselves.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        A `Benchmark`: covering, Rand index and variation of information at each threshold, and at the best.

    Example:
        >>> import spixgraph as sg
        >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
        >>> benchmark = sg.metrics.evaluate_hierarchies([hierarchy], [[[7, 7, 9]]], thresholds=[0.05, 0.5, 0.9])
        >>> benchmark.covering.ods, benchmark.covering.ods_threshold
        (1.0, 0.5)
    """
    levels = even_thresholds(thresholds) if np.ndim(thresholds) == 0 else np.asarray(thresholds, float)
    if not levels.size:
        raise ValueError("thresholds is empty. Pass some, or how many there should be.")
    scores = []
    for hierarchy, image_truths in zip(hierarchies, truths, strict=True):
        count, advice = hierarchy.num_leaves, "Give each leaf's region at each threshold."
        tables = overlaps(as_node_runs(hierarchy.leaves, count), count, image_truths, ignore)
        groupings = as_indices(hierarchy.groupings(levels), "groupings", count, advice)
        if groupings.shape != (len(levels), count):
            raise ValueError(f"groupings has shape {groupings.shape}, not {(len(levels), count)}. {advice}")
        scores.append(score_groupings(tables, groupings))
    return summarise(scores, levels)


def evaluate_partitions(
    partitions: Iterable[Sequence[ArrayLike]], truths: Iterable[Truths], *, ignore: int | None = None
) -> Benchmark:
    """Run the BSDS500 region benchmark on T label maps for each image, which need not be nested.

    Args:
        partitions: For each image, a list of T label maps `[H, W]`, such as one for each setting of a method.
        truths: For each image, its true label map `[H, W]`, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        A `Benchmark` whose thresholds are the maps' indices in their lists, from 0 to T - 1.

    Example:
        >>> import spixgraph as sg
        >>> fine, coarse, truth = [[0, 1, 2, 3]], [[0, 0, 1, 1]], [[5, 5, 6, 6]]
        >>> sg.metrics.evaluate_partitions([[fine, coarse]], [truth]).covering.ods_threshold
        1.0
    """
    scores = []
    for maps, image_truths in zip(partitions, truths, strict=True):
        levels = [score_labels(each, image_truths, ignore) for each in maps]
        by_level = ("covered", "rand_index", "false_merges", "false_splits")
        joined: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in levels]) for name in by_level}
        best = np.max([each.best_by_segment for each in levels], 0)
        scores.append(levels[0]._replace(best_by_segment=best, **joined))
    return summarise(scores, np.arange(len(scores[0].covered) if scores else 0))


def ucm2_partition(ucm2: ArrayLike, threshold: float) -> np.ndarray:
    """Cut an ultrametric contour map into regions, as the official BSDS500 benchmark does.

    Args:
        ucm2: `[2H + 1, 2W + 1]`, such as `hierarchy.ucm2()`. Pixels lie at odd rows and columns, and the strengths
            of the contours between them.
        threshold: Only contours stronger than this separate regions.

    Returns:
        The label map `[H, W]`, with regions from 1.

    Example:
        >>> import spixgraph as sg
        >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
        >>> sg.metrics.ucm2_partition(hierarchy.ucm2(), 0.5).tolist()
        [[1, 1, 2]]
    """
    from scipy.ndimage import label

    heights = to_numpy(ucm2)
    if heights.ndim != 2 or not all(side % 2 for side in heights.shape):
        raise ValueError(f"ucm2 has shape {heights.shape}. Pass [2H + 1, 2W + 1], such as hierarchy.ucm2().")
    return label(heights <= threshold, np.ones((3, 3)))[0][1::2, 1::2]


def summarise(scores: Sequence[ImageScores], thresholds: np.ndarray) -> Benchmark:
    if not scores:
        raise ValueError("there are no images to score.")
    covered, best, area, *others, segment_area, is_small = zip(*scores, strict=True)
    rand, merges, splits = map(np.stack, others)
    matched = (np.concatenate(best) > np.concatenate(segment_area) / 2)[np.concatenate(is_small)]

    def curve(by_image: np.ndarray, total: float, sign: int) -> Curve:
        values = by_image.sum(0) / total
        ods = int(np.argmax(sign * values))
        ois = sign * (sign * by_image).max(1).sum() / total
        return Curve(values, float(values[ods]), float(thresholds[ods]), float(ois))

    return Benchmark(
        thresholds,
        covering=curve(np.stack(covered), sum(area), 1),
        rand_index=curve(rand, len(scores), 1),
        variation_of_information=curve(merges + splits, len(scores), -1),
        best_covering=float(np.concatenate(best).sum() / sum(area)),
        false_merges=merges.mean(0),
        false_splits=splits.mean(0),
        small_region_recall=float(matched.mean()) if len(matched) else np.nan,
    )
