"""Region scores of a whole set of images over a range of thresholds: ODS, OIS and best."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from spixgraph.core.arrays import as_count, to_numpy
from spixgraph.core.indices import as_indices, as_node_runs
from spixgraph.core.runs import Runs
from spixgraph.metrics.regions import ImageScores, overlaps, score_groupings, score_labels


class Cuttable(Protocol):
    """What the benchmark needs of a `Hierarchy`."""

    @property
    def leaves(self) -> Runs: ...

    @property
    def num_leaves(self) -> int: ...

    def groupings(self, thresholds: Any) -> np.ndarray: ...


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

    Attributes:
        best_covering: The covering when each true region takes its own best threshold.
        false_merges: At each threshold, the part of VI that is H(truth | result).
        false_splits: The rest of it, H(result | truth).
        small_region_recall: The share of true regions under 2% of their image that some region matches with
            IoU above 0.5, at any of `thresholds`. Levels between those are not searched. It pools all images
            and annotators, and is NaN if no region is that small.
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
        """The scores at `thresholds[index]`."""
        return {
            "threshold": float(self.thresholds[index]),
            "covering": float(self.covering.values[index]),
            "rand_index": float(self.rand_index.values[index]),
            "variation_of_information": float(self.variation_of_information.values[index]),
            "false_merges": float(self.false_merges[index]),
            "false_splits": float(self.false_splits[index]),
        }


def even_thresholds(count: int = 99) -> np.ndarray:
    """The official benchmark's thresholds, k / (count + 1)."""
    return np.arange(1, as_count(count, "thresholds") + 1) / (count + 1)


def evaluate_hierarchies(
    hierarchies: Iterable[Cuttable], truths: Iterable[Any], thresholds: Any = 99, *, ignore: int | None = None
) -> Benchmark:
    """Score each image's hierarchy against its list of ground truths.

    Args:
        thresholds: How many even steps between 0 and 1, or the thresholds themselves.
        ignore: A ground-truth label whose pixels don't count.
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
    partitions: Iterable[Sequence[Any]], truths: Iterable[Any], *, ignore: int | None = None
) -> Benchmark:
    """Score T label maps for each image, which need not be nested. Their thresholds count from 0 to T-1."""
    scores = []
    for maps, image_truths in zip(partitions, truths, strict=True):
        levels = [score_labels(each, image_truths, ignore) for each in maps]
        by_level = ("covered", "rand_index", "false_merges", "false_splits")
        joined: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in levels]) for name in by_level}
        best = np.max([each.best_by_segment for each in levels], 0)
        scores.append(levels[0]._replace(best_by_segment=best, **joined))
    return summarise(scores, np.arange(len(scores[0].covered) if scores else 0))


def ucm2_partition(ucm2: np.ndarray, threshold: float) -> np.ndarray:
    """The label map `[H, W]` of a contour map `[2H + 1, 2W + 1]`, as the official benchmark reads it."""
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
