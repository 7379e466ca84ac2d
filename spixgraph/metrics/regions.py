"""The BSDS500 region benchmark: covering, Rand index and variation of information."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spixgraph.core.arrays import as_labels, as_truths
from spixgraph.core.jit import kernel
from spixgraph.core.overlap import Overlap, overlap
from spixgraph.core.runs import Runs, numbered
from spixgraph.core.types import ArrayLike, Truths

SMALL_SHARE = 0.02


class ImageScores(NamedTuple):
    """The scores of T partitions of one image. Rand index and VI are means over annotators."""

    covered: np.ndarray  # [T] area times best IoU, summed over all annotators' segments
    best_by_segment: np.ndarray  # [K] the same for each segment, in the partition that suits it best
    area: float  # the area of all those segments
    rand_index: np.ndarray  # [T]
    false_merges: np.ndarray  # [T] H(truth | result), in bits
    false_splits: np.ndarray  # [T] H(result | truth), in bits
    segment_area: np.ndarray  # [K]
    is_small: np.ndarray  # [K] under SMALL_SHARE of the pixels that its annotator labelled


def covering(labels: ArrayLike, truths: Truths, *, ignore: int | None = None) -> float:
    """How well the regions cover the ground truth: each true region's best IoU, averaged by its area.

    Paper: Arbelaez et al., 2011, https://doi.org/10.1109/TPAMI.2010.161

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        A number from 0 to 1, over all annotators' regions together. Higher is better.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.covering([[0, 1, 2, 2]], [[5, 5, 6, 6]])
        0.75
    """
    scores = score_labels(labels, truths, ignore)
    return float(scores.covered[0] / scores.area)


def rand_index(labels: ArrayLike, truths: Truths, *, ignore: int | None = None) -> float:
    """The probabilistic Rand index (PRI): the share of pixel pairs on which the result and the truth agree.

    They agree if both put the pair in one region, or both in two. It is not adjusted for chance.

    Paper: Arbelaez et al., 2011, https://doi.org/10.1109/TPAMI.2010.161

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        A number from 0 to 1, the mean over annotators. Higher is better.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.rand_index([[0, 0, 0, 1]], [[5, 5, 6, 6]])
        0.5
    """
    return float(score_labels(labels, truths, ignore).rand_index[0])


def variation_of_information(labels: ArrayLike, truths: Truths, *, ignore: int | None = None) -> float:
    """The variation of information (VI): H(truth | result) + H(result | truth), for the entropy H of a pixel's label.

    Paper: Arbelaez et al., 2011, https://doi.org/10.1109/TPAMI.2010.161

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        Bits, the mean over annotators. Lower is better, and 0 means the same regions.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.variation_of_information([[0, 1, 2, 2]], [[5, 5, 6, 6]])
        0.5
    """
    return sum(split_variation_of_information(labels, truths, ignore=ignore))


def split_variation_of_information(
    labels: ArrayLike, truths: Truths, *, ignore: int | None = None
) -> tuple[float, float]:
    """The two terms of `variation_of_information`, which say whether a result merges too much or too little.

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        False merges, H(truth | result), and false splits, H(result | truth). Both are in bits, and means over
        annotators.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.split_variation_of_information([[0, 0, 0, 0]], [[5, 5, 6, 6]])
        (1.0, 0.0)
    """
    scores = score_labels(labels, truths, ignore)
    return float(scores.false_merges[0]), float(scores.false_splits[0])


def overlaps(runs: Runs, count: int, truths: Truths, ignore: int | None) -> list[Overlap]:
    """A table for each annotator who labelled any pixel."""
    tables = [overlap(runs, count, truth, ignore) for truth in as_truths(truths, runs.shape, "label map")]
    tables = [table for table in tables if len(table.pixels)]
    if not tables:
        raise ValueError(f"every pixel of the ground truth is {ignore}, the ignored label.")
    return tables


def score_labels(labels: ArrayLike, truths: Truths, ignore: int | None = None) -> ImageScores:
    runs, values = numbered(as_labels(labels))
    return score_groupings(overlaps(runs, len(values), truths, ignore), np.arange(len(values))[None])


def score_groupings(tables: Sequence[Overlap], groupings: np.ndarray) -> ImageScores:
    """Score T ways `[T, N]` to group the tables' N regions, with no further look at the pixels."""
    covered, measures = zip(*(_score(*table[:3], len(table.values), groupings) for table in tables), strict=True)
    by_segment = np.concatenate(covered, 1)
    areas = [np.bincount(table.segment, table.pixels) for table in tables]
    area, is_small = np.concatenate(areas), np.concatenate([each / each.sum() < SMALL_SHARE for each in areas])
    rand, merges, splits = np.mean(measures, 0)
    return ImageScores(by_segment.sum(1), by_segment.max(0), float(area.sum()), rand, merges, splits, area, is_small)


@kernel
def _score(
    region: np.ndarray, segment: np.ndarray, pixels: np.ndarray, segments: int, groupings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    segment_area, segment_end = np.zeros(segments), np.zeros(segments + 1, np.int64)
    total, groups = 0.0, 0
    for entry in range(len(region)):
        segment_area[segment[entry]] += pixels[entry]
        segment_end[segment[entry] + 1] = entry + 1
        total += pixels[entry]
    for value in groupings.flat:
        groups = max(groups, value + 1)
    covered, measures = np.zeros((len(groupings), segments)), np.zeros((3, len(groupings)))
    shared = np.zeros(groups)
    for level in range(len(groupings)):
        group, group_area = groupings[level], np.zeros(groups)
        for entry in range(len(region)):
            group_area[group[region[entry]]] += pixels[entry]
        disagreeing = 0.0
        for each in range(segments):
            for entry in range(segment_end[each], segment_end[each + 1]):
                shared[group[region[entry]]] += pixels[entry]
            for entry in range(segment_end[each], segment_end[each + 1]):
                index = group[region[entry]]
                both, ours, theirs = shared[index], group_area[index], segment_area[each]
                if both:
                    shared[index] = 0
                    covered[level, each] = max(covered[level, each], theirs * both / (ours + theirs - both))
                    disagreeing += both * (ours + theirs - 2 * both)
                    measures[1, level] += both / total * np.log2(ours / both)
                    measures[2, level] += both / total * np.log2(theirs / both)
        measures[0, level] = 1 - disagreeing / max(total * (total - 1), 1.0)
    return covered, measures
