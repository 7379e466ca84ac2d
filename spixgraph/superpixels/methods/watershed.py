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
    """Superpixels that flood the gradient from a grid of seeds. Arguments and result are as for `slic`.

    Args:
        compactness: What the distance of one superpixel costs, in units of the image's mean gradient.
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
