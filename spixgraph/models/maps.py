"""Run a `RefineNet` on a photograph of any size."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.picture import as_photograph
from spixgraph.core.resize import WORKING_PIXELS, resized, working_size
from spixgraph.io.files import PathLike
from spixgraph.models.loading import shared_network
from spixgraph.models.record import ModelRecord
from spixgraph.models.refine_net import RefineNet

REFINE_TASKS = ("fast", "accurate", "contours")
_MOST_ZOOM = 3  # A thumbnail blown up further is all blur, and costs as much as a photograph.


class Maps(NamedTuple):
    """What a network predicts for one photograph, no finer than the photograph.

    Attributes:
        picture: The photograph at the size of `contours`.
        contours: Probabilities `[2, h, w]` of a boundary at each pixel, and near it.
        embedding: `[K, h', w']`.
    """

    picture: np.ndarray
    contours: np.ndarray
    embedding: Tensor


def make_refine_net(record: ModelRecord, backbone_folder: str | None = None) -> RefineNet:
    return RefineNet(**record.network, backbone_folder=backbone_folder)


def shared_refine_net(model: PathLike, device: str | None, backbone_folder: str | None = None) -> nn.Module:
    return shared_network(model, REFINE_TASKS, make_refine_net, device, backbone_folder)


def network_sized(picture: np.ndarray, zoom: float = 1) -> np.ndarray:
    """A uint8 picture as RGB at the size that the networks know."""
    return resized(as_photograph(picture), *_input_size(picture, zoom))


def _input_size(picture: np.ndarray, zoom: float) -> list[int]:
    most = _MOST_ZOOM * math.sqrt(math.prod(picture.shape[:2]) / WORKING_PIXELS)
    return working_size(picture.shape, zoom=min(zoom, most))


@torch.no_grad()
def predict_maps(network: Any, picture: np.ndarray, mask: np.ndarray | None = None) -> Maps:
    """`network` is a folded `RefineNet`. It never sees the pixels outside the mask."""
    small = (
        network_sized(picture, network.zoom) if mask is None else _filled(as_photograph(picture), mask, network.zoom)
    )
    device = next(network.parameters()).device
    contours, embedding, _ = network(torch.from_numpy(small).to(device)[None].movedim(-1, 1))
    contours = contours.sigmoid()
    if any(ours > theirs for ours, theirs in zip(small.shape[:2], picture.shape[:2], strict=True)):
        small = as_photograph(picture)
        contours = functional.interpolate(contours, small.shape[:2], mode="bilinear", antialias=True)
    return Maps(small, contours[0].contiguous().numpy(force=True), embedding[0].cpu())


def _filled(picture: np.ndarray, mask: np.ndarray, zoom: float) -> np.ndarray:
    """The network's input from the pixels inside alone. Gaps copy the nearest of those, so that it sees no rim."""
    from scipy.ndimage import distance_transform_edt

    def averaged(plane: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(plane.astype(np.float32)).resize(size[::-1], Image.Resampling.BILINEAR))

    size = _input_size(picture, zoom)
    share, sums = averaged(mask), np.dstack([averaged(band * mask) for band in np.moveaxis(picture, -1, 0)])
    nearest = tuple(distance_transform_edt(share == 0, return_distances=False, return_indices=True))
    return (sums[nearest] / share[nearest][..., None]).round().astype(np.uint8)
