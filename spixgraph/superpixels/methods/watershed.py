"""Compact watershed (Neubert and Protzel, ICPR 2014), from scikit-image."""

import math
from collections.abc import Sequence

import numpy as np

from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method
from spixgraph.superpixels.seeds import masked_count, mean_area, seed_grid


def watershed(
    image: ImageLike,
    n_segments: int = 600,
    *,
    compactness: float = 0.5,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    volume: bool = False,
) -> np.ndarray:
    """Superpixels that flood the image's gradient from a grid of seeds, by scikit-image's compact watershed.

    Two floods meet on a ridge of the gradient, which becomes their boundary.

    Paper: Neubert and Protzel, 2014, https://doi.org/10.1109/ICPR.2014.181

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The most superpixels, one for each seed.
        compactness: Higher gives squarer superpixels, and 0 a plain watershed. Flooding one superpixel's width
            costs this many times the image's mean gradient.
        mask: `[H, W]`, true for the pixels to cover. Each island of it gets at least one superpixel.
            Pixels that are NaN, no-data, masked or clear are outside too.
        bands: The bands to use, numbered from 0. By default all.
        channel_axis: The axis of an array's or a tensor's bands, if it is not the usual one.
        volume: Take the image as `[D, H, W]` or `[D, H, W, C]`, and make supervoxels.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask. Each superpixel is one connected piece.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> image = np.tile(np.array([0, 0, 0, 0, 200, 200, 200, 200], np.uint8), (4, 1))
        >>> sg.superpixels.watershed(image, n_segments=2)[0].tolist()
        [0, 0, 0, 0, 1, 1, 1, 1]
    """
    return WATERSHED.label_map(image, n_segments, mask, bands, channel_axis, volume, compactness=compactness)


def _find(picture: np.ndarray, count: int, mask: np.ndarray | None, *, compactness: float = 0.5) -> Runs:
    from skimage import filters, segmentation

    shape = picture.shape[:-1]
    squares = sum(filters.sobel(band.astype(np.float32)) ** 2 for band in np.moveaxis(picture, -1, 0))
    gradient = np.sqrt(squares)
    gradient /= max(gradient.mean() if mask is None else gradient[mask].mean(), 1e-6)
    grid = seed_grid(shape, masked_count(count, mask))
    centres = [(2 * np.arange(cells) + 1) * size // (2 * cells) for size, cells in zip(shape, grid, strict=True)]
    markers = np.zeros(shape, np.int32)
    markers[np.ix_(*centres)] = np.arange(1, math.prod(grid) + 1).reshape(grid)
    side = mean_area(picture, count, mask) ** (1 / len(shape))
    return numbered(segmentation.watershed(gradient, markers, mask=mask, compactness=compactness / side), mask)[0]


WATERSHED = Method(_find, version=1)
