"""Superpixels as the catchment basins of learned contours."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count
from spixgraph.core.runs import OUTSIDE, Runs, encode
from spixgraph.core.spacing import Steps
from spixgraph.io.files import PathLike
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.models.image_networks import ImageNetworks
from spixgraph.superpixels.kernels.descent import catchments
from spixgraph.superpixels.kernels.enlarge import redrawn
from spixgraph.superpixels.method import LearnedMethod
from spixgraph.superpixels.seeds import masked_count, seed_grid

_GRID_SHARE = 0.4  # Contours cut the grid's cells into about twice as many pieces.


def basins(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    model: PathLike | None = None,
    device: str | None = None,
) -> np.ndarray:
    """A watershed of learned contours: smooth outlines on the edges that people draw, and a grid elsewhere.

    Args:
        image: A grey or RGB photograph: an array, a tensor, a PIL image or a path.
        n_segments: The most superpixels.
        mask, bands, channel_axis: As for `slic`.
        model: "fast" by default, "accurate", "contours", or a folder that training one of them wrote.
        device: Where the network runs. By default CUDA where there is one.

    Returns:
        Labels `[H, W]` from 0 to N-1 in reading order, and -1 outside the mask.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> sg.superpixels.basins(image, 100).shape == image.shape[:2]
        True
    """
    labels = BASINS.label_map(image, n_segments, mask, bands, channel_axis, model=model, device=device)
    runs = encode(labels)
    found, first = np.unique(runs.label, return_index=True)
    in_reading_order = np.append(first[found >= 0].argsort().argsort(), OUTSIDE)
    return runs.relabelled(in_reading_order[runs.label]).paint()


def _find(
    networks: ImageNetworks,
    count: int,
    mask: np.ndarray | None,
    *,
    model: PathLike | None = None,
    device: str | None = None,
) -> Runs:
    maps, picture = networks.maps(model or "fast", device), networks.picture
    size = maps.contours.shape[1:]
    wanted = min(masked_count(count, mask), math.prod(size))
    runs = catchments(maps.contours[0], seed_grid(size, max(round(_GRID_SHARE * wanted), 1)), wanted)
    return runs if size == picture.shape[:2] and mask is None else redrawn(runs, maps.picture, picture, mask, count)


class _Basins(LearnedMethod):
    def runs(
        self,
        image: np.ndarray,
        count: int,
        mask: np.ndarray | None,
        options: Mapping[str, Any],
        networks: ImageNetworks,
        steps: Steps = None,
    ) -> Runs:
        """Its features may share the network's maps, and its pieces are connected as they come."""
        return self.find(networks, as_count(count, "n_segments"), mask, **options)


BASINS = _Basins(_find, 1)  # Raise the version with new shipped weights too.
