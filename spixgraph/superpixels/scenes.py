"""Run a `RefineNet` on a photograph of any size, and cut superpixels from what it sees."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.resize import WORKING_PIXELS, to_working_size
from spixgraph.core.runs import OUTSIDE, Runs, encode
from spixgraph.models.folder import load_weights, shared_network
from spixgraph.models.refine_net import RefineNet
from spixgraph.superpixels.connect import connect_by_seed
from spixgraph.superpixels.descent import catchments
from spixgraph.superpixels.enlarge import enlarge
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


def as_photograph(picture: np.ndarray) -> np.ndarray:
    if picture.ndim != 3 or picture.shape[-1] not in (1, 3):
        raise ValueError(f"the model needs a 2-D grey or RGB image, not shape {picture.shape}.")
    return picture if picture.shape[-1] == 3 else picture.repeat(3, -1)


def network_input(picture: np.ndarray) -> np.ndarray:
    """A uint8 picture as RGB at the size that the networks know."""
    zoom = _MOST_ZOOM * math.sqrt(math.prod(picture.shape[:2]) / WORKING_PIXELS)
    return to_working_size(as_photograph(picture), zoom=min(zoom, 1))


@torch.no_grad()
def look(network: nn.Module, picture: np.ndarray, mask: np.ndarray | None = None) -> View:
    """`network` is a folded `RefineNet`. It never sees the pixels outside the mask."""
    small = network_input(picture) if mask is None else _filled(picture, mask)
    device = next(network.parameters()).device
    contours, places, _ = network(torch.from_numpy(small).to(device)[None].movedim(-1, 1))
    contours = contours.sigmoid()
    if any(ours > theirs for ours, theirs in zip(small.shape[:2], picture.shape[:2], strict=True)):
        small = as_photograph(picture)
        contours = functional.interpolate(contours, small.shape[:2], mode="bilinear", antialias=True)
    return View(small, contours[0].contiguous().numpy(force=True), places[0].cpu())


def _filled(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The network's input with each masked pixel copied from the nearest one inside, so that it sees no rim."""
    from scipy.ndimage import distance_transform_edt

    inside = mask[..., None].view(np.uint8)
    small, share = network_input(picture * inside), network_input(inside * np.uint8(255))[..., 0]
    whole = share >= share.max() * 0.98
    return small[tuple(distance_transform_edt(~whole, return_distances=False, return_indices=True))]


def superpixels(view: View, picture: np.ndarray, count: int, mask: np.ndarray | None) -> Runs:
    """Connected, numbered from 0, and at the picture's size."""
    size = view.contours.shape[1:]
    wanted = min(masked_count(count, mask), math.prod(size))
    runs = catchments(view.contours[0], seed_grid(size, max(round(_GRID_SHARE * wanted), 1)), wanted)
    if size == picture.shape[:2] and mask is None:
        return runs
    if size != picture.shape[:2]:
        runs = enlarge(runs.paint(), view.picture, as_photograph(picture))
    if mask is not None:
        runs = encode(np.where(mask, runs.paint(), OUTSIDE).astype(np.int32))
    return connect_by_seed(runs, picture, count)[0]
