"""Scores of superpixels."""

import math
from typing import Any, Literal

import numpy as np

from spixgraph.core.arrays import as_labels, as_truths
from spixgraph.core.runs import numbered, perimeters
from spixgraph.metrics.regions import overlaps


def asa(labels: Any, truths: Any, *, ignore: int | None = None) -> float:
    """Achievable segmentation accuracy: the share of pixels in their superpixel's majority segment.

    Args:
        labels: A label map.
        truths: A label map for each annotator, or just one. The result is the mean over them.
        ignore: A ground-truth label whose pixels don't count.
    """
    runs, values = numbered(as_labels(labels))
    shares = []
    for table in overlaps(runs, len(values), truths, ignore):
        in_majority = table.majority(len(values))[table.region] == table.segment
        shares.append(table.pixels[in_majority].sum() / table.pixels.sum())
    return float(np.mean(shares))


def undersegmentation_error(labels: Any, truths: Any, *, ignore: int | None = None) -> float:
    """Neubert and Protzel's leakage: each overlap costs the smaller of the parts inside and outside it."""
    runs, values = numbered(as_labels(labels))
    errors = []
    for table in overlaps(runs, len(values), truths, ignore):
        outside = np.bincount(table.region, table.pixels)[table.region] - table.pixels
        errors.append(np.minimum(table.pixels, outside).sum() / table.pixels.sum())
    return float(np.mean(errors))


def compactness(labels: Any) -> float:
    """The area-weighted mean of 4 pi A / P^2, with P in pixel sides. Squares give pi / 4."""
    array = as_labels(labels)
    if array.ndim != 2:
        raise ValueError(f"labels has shape {array.shape}. Compactness is defined on 2-D label maps.")
    runs, values = numbered(array)
    area = np.bincount(runs.label, runs.lengths())
    return float(np.average(4 * np.pi * area / perimeters(runs, len(values)) ** 2, weights=area))


def boundary_recall(labels: Any, truths: Any, *, protocol: Literal["thesis", "stutz"] = "thesis") -> float:
    """The share of true boundary pixels that have a boundary of `labels` nearby. It is 1 if there are none.

    Args:
        protocol: "thesis" marks a pixel that differs from its right or lower neighbour, searches a 3x3
            window and averages the annotators. "stutz" marks both sides, searches a square of radius
            0.0025 of the diagonal and takes the worst annotator.
    """
    from scipy.ndimage import maximum_filter

    if protocol not in ("thesis", "stutz"):
        raise ValueError(f"protocol is {protocol!r}. Pass 'thesis' or 'stutz'.")
    array, stutz = as_labels(labels), protocol == "stutz"
    radius = round(0.0025 * math.hypot(*array.shape)) if stutz else 1
    near = maximum_filter(boundaries(array, two_sided=stutz), 2 * radius + 1, mode="constant")
    found = [near[boundaries(truth, two_sided=stutz)] for truth in as_truths(truths, array.shape, "label map")]
    recalls = [each.mean() if each.size else 1.0 for each in found]
    return float(min(recalls) if stutz else np.mean(recalls))


def boundaries(labels: np.ndarray, two_sided: bool = False) -> np.ndarray:
    """The pixels that differ from the next along any axis, or from the previous too if `two_sided`."""
    marked = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        along, marks = labels.swapaxes(0, axis), marked.swapaxes(0, axis)
        differs = along[:-1] != along[1:]
        marks[:-1] |= differs
        if two_sided:
            marks[1:] |= differs
    return marked
