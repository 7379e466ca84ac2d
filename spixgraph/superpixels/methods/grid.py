"""A regular grid, the baseline that ignores the image."""

from collections.abc import Sequence

import numpy as np

from spixgraph.core.runs import Runs, numbered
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
) -> np.ndarray:
    """Cut an image into at most `n_segments` near-square cells. Arguments and result are as for `slic`."""
    return GRID.label_map(image, n_segments, mask, bands, channel_axis, volume)


def _find(picture: np.ndarray, count: int, mask: np.ndarray | None) -> Runs:
    shape = picture.shape[:-1]
    labels = np.zeros((), np.int32)
    for size, cells in zip(shape, seed_grid(shape, masked_count(count, mask)), strict=True):
        labels = labels[..., None] * cells + (np.arange(size) * cells // size).astype(np.int32)
    return numbered(labels, mask)[0]


GRID = Method(_find, version=1)
