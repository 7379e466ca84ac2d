"""Scores of superpixels."""

import math
from typing import Literal

import numpy as np

from spixgraph.core.arrays import as_labels, as_truths
from spixgraph.core.runs import numbered, perimeters
from spixgraph.core.types import ArrayLike, Truths
from spixgraph.metrics.regions import overlaps


def asa(labels: ArrayLike, truths: Truths, *, ignore: int | None = None) -> float:
    """Achievable segmentation accuracy: the share of pixels that lie in their superpixel's majority segment.

    No method that gives each superpixel one label can be more accurate than this.

    Survey: Stutz et al., 2018, https://arxiv.org/abs/1612.01601

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        A number from 0 to 1, the mean over annotators. Higher is better.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.asa([[0, 0, 0, 1]], [[5, 5, 6, 6]])
        0.75
    """
    runs, values = numbered(as_labels(labels))
    shares = []
    for table in overlaps(runs, len(values), truths, ignore):
        in_majority = table.majority(len(values))[table.region] == table.segment
        shares.append(table.pixels[in_majority].sum() / table.pixels.sum())
    return float(np.mean(shares))


def undersegmentation_error(labels: ArrayLike, truths: Truths, *, ignore: int | None = None) -> float:
    """How much superpixels leak across true boundaries, in Neubert and Protzel's form.

    For each true segment that a superpixel overlaps, it costs the smaller of its parts inside and outside that
    segment. The sum is divided by the number of pixels.

    Survey: Stutz et al., 2018, https://arxiv.org/abs/1612.01601

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        ignore: A ground-truth label whose pixels don't count.

    Returns:
        A number from 0 to 1, the mean over annotators. Lower is better.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.undersegmentation_error([[0, 0, 0, 1]], [[5, 5, 6, 6]])
        0.5
    """
    runs, values = numbered(as_labels(labels))
    errors = []
    for table in overlaps(runs, len(values), truths, ignore):
        outside = np.bincount(table.region, table.pixels)[table.region] - table.pixels
        errors.append(np.minimum(table.pixels, outside).sum() / table.pixels.sum())
    return float(np.mean(errors))


def compactness(labels: ArrayLike) -> float:
    """How round the regions are: 4 pi A / P^2 for area A and perimeter P, averaged by area.

    Survey: Stutz et al., 2018, https://arxiv.org/abs/1612.01601

    Args:
        labels: A label map `[H, W]`.

    Returns:
        A number above 0. Perimeters count pixel sides, so squares score highest, with pi / 4.

    Example:
        >>> import spixgraph as sg
        >>> round(sg.metrics.compactness([[0, 0, 1, 1], [0, 0, 1, 1]]), 3)
        0.785
    """
    array = as_labels(labels)
    if array.ndim != 2:
        raise ValueError(f"labels has shape {array.shape}. Compactness is defined on 2-D label maps.")
    runs, values = numbered(array)
    area = np.bincount(runs.label, runs.lengths())
    return float(np.average(4 * np.pi * area / perimeters(runs, len(values)) ** 2, weights=area))


def boundary_recall(labels: ArrayLike, truths: Truths, *, protocol: Literal["thesis", "stutz"] = "thesis") -> float:
    """The share of true boundary pixels that have a boundary of `labels` nearby.

    Survey: Stutz et al., 2018, https://arxiv.org/abs/1612.01601

    Args:
        labels: The label map to score, `[H, W]` or `[D, H, W]`.
        truths: The true label map of the same shape, or a list with one for each annotator.
        protocol: "thesis", Suzuki's, marks a pixel that differs from its right or lower neighbour, searches a 3x3
            window and averages the annotators. "stutz" marks both sides, searches a square of radius
            0.0025 of the diagonal and takes the worst annotator. Scores of the two cannot be compared.

    Returns:
        A number from 0 to 1, and 1 if the truth has no boundary. Higher is better.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.boundary_recall([[0, 0, 1, 1, 1, 1]], [[5, 6, 6, 6, 6, 7]])
        0.5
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
