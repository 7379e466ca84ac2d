"""SLIC superpixels (Achanta et al., TPAMI 2012)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count, as_number
from spixgraph.core.color import mixing
from spixgraph.core.lanes import WIDTH
from spixgraph.core.runs import OUTSIDE, Runs, encode
from spixgraph.core.spacing import Steps
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.kernels.kmeans import cluster, local_contrast
from spixgraph.superpixels.method import Method
from spixgraph.superpixels.seeds import masked_count, seed_grid

# Colours are scaled to this local contrast. Photographs have about as much in Lab, so `compactness`
# means what it does elsewhere, and dim, noisy and many-band images need no other value.
_TYPICAL_CONTRAST = 10.0
_NO_MASK = np.empty((0, 0), bool)


def slic(
    image: ImageLike,
    n_segments: int = 600,
    *,
    compactness: float = 10.0,
    iterations: int = 5,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    volume: bool = False,
    spacing: Sequence[float] | None = None,
) -> np.ndarray:
    """Cut an image into compact, connected superpixels by k-means on colour and position.

    Centres start on a grid, and each pixel chooses among the nearby ones. Colours are scaled to the image's own
    contrast, so one `compactness` suits photographs, grey images and many bands alike.

    Paper: Achanta et al., 2012, https://doi.org/10.1109/TPAMI.2012.120

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: How many superpixels. The result has at most this many, and usually exactly.
        compactness: Higher gives squarer superpixels, lower follows edges more closely. Try 5 to 40.
        iterations: Rounds of k-means. More than 10 changes little.
        mask: `[H, W]`, true for the pixels to cover. Each island of it gets at least one superpixel.
            Pixels that are NaN, no-data, masked or clear are outside too.
        bands: The bands to use, numbered from 0. By default all.
        channel_axis: The axis of an array's or a tensor's bands, if it is not the usual one.
        volume: Take the image as `[D, H, W]` or `[D, H, W, C]`, and make supervoxels.
        spacing: The distance between pixels along (y, x) or (z, y, x), in any one unit. Superpixels are then about
            square in space. By default a file's own.

    Returns:
        Labels `[H, W]` from 0 to N-1 in reading order, and -1 outside the mask. Each superpixel is one connected piece.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> image = np.tile(np.array([0, 0, 0, 200, 200, 200, 200, 200], np.uint8), (4, 1))
        >>> sg.superpixels.slic(image, n_segments=2)[0].tolist()
        [0, 0, 0, 1, 1, 1, 1, 1]
    """
    return SLIC.label_map(
        image, n_segments, mask, bands, channel_axis, volume, spacing, compactness=compactness, iterations=iterations
    )


def _find(
    picture: np.ndarray,
    count: int,
    mask: np.ndarray | None,
    steps: Steps = None,
    *,
    compactness: float = 10.0,
    iterations: int = 5,
) -> Runs:
    return _in_mask(picture, count, mask, steps, compactness=compactness, iterations=iterations)


def cluster_features(features: np.ndarray, count: int, mask: np.ndarray | None, weight: float) -> Runs:
    """SLIC on float32 `[H, W, C]`, where a step of 1 / `weight` counts like one cell's distance."""
    return _in_mask(features, count, mask, weight=weight, iterations=8)


def _in_mask(picture: np.ndarray, count: int, mask: np.ndarray | None, steps: Steps = None, **options: Any) -> Runs:
    if mask is None:
        return encode(_cells(picture, _NO_MASK, seed_grid(picture.shape[:-1], count, steps), **options))
    box = _bounding_box(mask)
    inside = np.ascontiguousarray(mask[box])
    grid = seed_grid(inside.shape, masked_count(count, inside), steps)
    labels = np.full(mask.shape, OUTSIDE, np.int32)
    labels[box] = _cells(np.ascontiguousarray(picture[box]), inside, grid, **options)
    return encode(labels)


def _from_grid(picture: np.ndarray, grid: tuple[int, ...], mask: np.ndarray | None, **options: Any) -> Runs:
    return encode(_cells(picture, _NO_MASK if mask is None else mask, grid, **options))


def _cells(
    picture: np.ndarray,
    mask: np.ndarray,
    grid: tuple[int, ...],
    compactness: float = 10.0,
    iterations: int = 5,
    weight: float | None = None,
) -> np.ndarray:
    *shape, bands = picture.shape
    one_plane = (1,) * (3 - len(shape))
    rows = picture.reshape(-1, shape[-1] * bands)
    inside = mask.reshape(-1, shape[-1]) if mask.size else mask
    layout = rows, inside, (*one_plane, *shape), one_plane + grid, mixing(bands)
    if weight is None:
        weight = _TYPICAL_CONTRAST / as_number(compactness, "compactness") / local_contrast(*layout)
    labels = np.empty(math.prod(shape) + WIDTH, np.int32)
    cluster(*layout, np.float32(weight), as_count(iterations, "iterations"), labels)
    return labels[:-WIDTH].reshape(shape)


def _bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    axes = range(mask.ndim)
    used = [np.flatnonzero(mask.any(tuple(other for other in axes if other != axis))) for axis in axes]
    return tuple(slice(each[0], each[-1] + 1) for each in used)


SLIC = Method(_find, version=1, takes_steps=True, from_grid=_from_grid)
