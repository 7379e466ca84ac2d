"""Compact watershed (Neubert and Protzel, ICPR 2014), from scikit-image."""

import math
from collections.abc import Sequence

import numpy as np

from spixgraph.core.runs import Runs, numbered
from spixgraph.core.spacing import Steps, sobel_magnitude
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method
from spixgraph.superpixels.seeds import masked_count, mean_area, seed_grid

_MOST_REPEATS = 4  # Time and memory grow with them.


def watershed(
    image: ImageLike,
    n_segments: int = 600,
    *,
    compactness: float = 0.5,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    volume: bool = False,
    spacing: Sequence[float] | None = None,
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
        spacing: The distance between pixels along (y, x) or (z, y, x), in any one unit. Superpixels are then about
            square in space. By default a file's own.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask. Each superpixel is one connected piece.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> image = np.tile(np.array([0, 0, 0, 0, 200, 200, 200, 200], np.uint8), (4, 1))
        >>> sg.superpixels.watershed(image, n_segments=2)[0].tolist()
        [0, 0, 0, 0, 1, 1, 1, 1]
    """
    return WATERSHED.label_map(image, n_segments, mask, bands, channel_axis, volume, spacing, compactness=compactness)


def _find(
    picture: np.ndarray, count: int, mask: np.ndarray | None, steps: Steps = None, *, compactness: float = 0.5
) -> Runs:
    from skimage import segmentation

    shape = picture.shape[:-1]
    squares = sum(sobel_magnitude(band.astype(np.float32), steps) ** 2 for band in np.moveaxis(picture, -1, 0))
    gradient = np.sqrt(squares)
    gradient /= max(gradient.mean() if mask is None else gradient[mask].mean(), 1e-6)
    grid = seed_grid(shape, masked_count(count, mask), steps)
    # scikit-image measures a flood's way in pixels, so long pixels are repeated.
    repeats = [min(round(step), _MOST_REPEATS) for step in steps or ()]
    area, inside = mean_area(picture, count, mask) * math.prod(repeats), mask
    for axis, times in enumerate(repeats):
        gradient, inside = gradient.repeat(times, axis), None if inside is None else inside.repeat(times, axis)
    shape = gradient.shape
    centres = [(2 * np.arange(cells) + 1) * size // (2 * cells) for size, cells in zip(shape, grid, strict=True)]
    markers = np.zeros(shape, np.int32)
    markers[np.ix_(*centres)] = np.arange(1, math.prod(grid) + 1).reshape(grid)
    labels = segmentation.watershed(gradient, markers, mask=inside, compactness=compactness / area ** (1 / len(shape)))
    return numbered(labels[tuple(slice(times // 2, None, times) for times in repeats)], mask)[0]


WATERSHED = Method(_find, version=1, takes_steps=True)
