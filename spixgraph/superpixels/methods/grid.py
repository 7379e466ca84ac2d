"""A regular grid, the baseline that ignores the image."""

from collections.abc import Sequence

import numpy as np

from spixgraph.core.runs import Runs, numbered
from spixgraph.core.spacing import Steps
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method
from spixgraph.superpixels.seeds import masked_count, seed_grid


def grid(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    volume: bool = False,
    spacing: Sequence[float] | None = None,
) -> np.ndarray:
    """Cut an image into near-square cells, whatever it shows. This is the baseline for the other methods.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The most cells.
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
        >>> sg.superpixels.grid(np.zeros((2, 4), np.uint8), n_segments=2).tolist()
        [[0, 0, 1, 1], [0, 0, 1, 1]]
    """
    return GRID.label_map(image, n_segments, mask, bands, channel_axis, volume, spacing)


def _find(picture: np.ndarray, count: int, mask: np.ndarray | None, steps: Steps = None) -> Runs:
    shape = picture.shape[:-1]
    labels = np.zeros((), np.int32)
    for size, cells in zip(shape, seed_grid(shape, masked_count(count, mask), steps), strict=True):
        labels = labels[..., None] * cells + (np.arange(size) * cells // size).astype(np.int32)
    return numbered(labels, mask)[0]


GRID = Method(_find, version=1, takes_steps=True)
