"""Run a `RefineNet` on a photograph of any size, and cut superpixels from what it sees."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.picture import as_photograph
from spixgraph.core.resize import WORKING_PIXELS, resized, working_size
from spixgraph.core.runs import Runs
from spixgraph.models.folder import load_weights, shared_network
from spixgraph.models.refine_net import RefineNet
from spixgraph.superpixels.descent import catchments
from spixgraph.superpixels.enlarge import redrawn
from spixgraph.superpixels.seeds import masked_count, seed_grid

_TASKS = ("fast", "accurate", "contours")
_MOST_ZOOM = 3  # A thumbnail blown up further is all blur, and costs as much as a photograph.
_GRID_SHARE = 0.4  # Contours cut the grid's cells into about twice as many pieces.


class View(NamedTuple):
    """A network's `Scene` of one photograph, no finer than the photograph.

    Attributes:
        picture: The photograph at the size of `contours`.
        contours: Probabilities `[2, h, w]` of a boundary at each pixel, and near it.
        places: `[K, h', w']`.
    """

    picture: np.ndarray
    contours: np.ndarray
    places: Tensor


def load(model: Any, device: str | None) -> nn.Module:
    return shared_network(model, device, _TASKS, _make)


def _make(folder: Path, config: dict[str, Any], device: torch.device) -> nn.Module:
    network = RefineNet(**config["network"])
    load_weights(folder, network)
    return network.to(device).folded()


def as_seen(picture: np.ndarray, zoom: float = 1) -> np.ndarray:
    """A uint8 picture as RGB at the size that the networks know."""
    return resized(as_photograph(picture), *_input_size(picture, zoom))


def _input_size(picture: np.ndarray, zoom: float) -> list[int]:
    most = _MOST_ZOOM * math.sqrt(math.prod(picture.shape[:2]) / WORKING_PIXELS)
    return working_size(picture.shape, zoom=min(zoom, most))


@torch.no_grad()
def look(network: Any, picture: np.ndarray, mask: np.ndarray | None = None) -> View:
    """`network` is a folded `RefineNet`. It never sees the pixels outside the mask."""
    small = as_seen(picture, network.zoom) if mask is None else _filled(as_photograph(picture), mask, network.zoom)
    device = next(network.parameters()).device
    contours, places, _ = network(torch.from_numpy(small).to(device)[None].movedim(-1, 1))
    contours = contours.sigmoid()
    if any(ours > theirs for ours, theirs in zip(small.shape[:2], picture.shape[:2], strict=True)):
        small = as_photograph(picture)
        contours = functional.interpolate(contours, small.shape[:2], mode="bilinear", antialias=True)
    return View(small, contours[0].contiguous().numpy(force=True), places[0].cpu())


def _filled(picture: np.ndarray, mask: np.ndarray, zoom: float) -> np.ndarray:
    """The network's input from the pixels inside alone. Gaps copy the nearest of those, so that it sees no rim."""
    from scipy.ndimage import distance_transform_edt

    def averaged(plane: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(plane.astype(np.float32)).resize(size[::-1], Image.Resampling.BILINEAR))

    size = _input_size(picture, zoom)
    share, sums = averaged(mask), np.dstack([averaged(band * mask) for band in np.moveaxis(picture, -1, 0)])
    nearest = tuple(distance_transform_edt(share == 0, return_distances=False, return_indices=True))
    return (sums[nearest] / share[nearest][..., None]).round().astype(np.uint8)


def superpixels(view: View, picture: np.ndarray, count: int, mask: np.ndarray | None) -> Runs:
    """Connected, numbered from 0, and at the picture's size."""
    size = view.contours.shape[1:]
    wanted = min(masked_count(count, mask), math.prod(size))
    runs = catchments(view.contours[0], seed_grid(size, max(round(_GRID_SHARE * wanted), 1)), wanted)
    return runs if size == picture.shape[:2] and mask is None else redrawn(runs, view.picture, picture, mask, count)
