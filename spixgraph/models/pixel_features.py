"""Run the network of a learned superpixel method on a picture of any size."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.core.color import to_lab
from spixgraph.core.picture import as_photograph
from spixgraph.io.files import PathLike
from spixgraph.models.hardware import has_bfloat16
from spixgraph.models.loading import shared_network
from spixgraph.models.pixel_nets import COLOR_SCALE, PIXEL_NETS
from spixgraph.models.record import ModelRecord

# Large images go through in tiles, with margins wider than any of the networks can see.
_TILE, _MARGIN = 768, 48


def make_pixel_net(record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
    network: Any = PIXEL_NETS[record.task](**record.network)
    return network.to(memory_format=torch.channels_last)


def shared_pixel_net(method: str, model: PathLike | nn.Module | None, device: str | None) -> nn.Module:
    return model if isinstance(model, nn.Module) else shared_network(model or method, (method,), make_pixel_net, device)


def network_input(method: str, picture: np.ndarray) -> Tensor:
    """`[1, 3, H, W]` from a uint8 picture."""
    rgb = as_photograph(picture, method)
    values = to_lab(rgb) * (100 * COLOR_SCALE) if method in ("ssn", "hcssn") else rgb * np.float32(1 / 64) - 2
    return torch.from_numpy(values)[None].movedim(-1, 1)


@torch.no_grad()
def predict_features(method: str, network: nn.Module, picture: np.ndarray) -> Tensor:
    """`[1, C, H, W]`, on the network's device."""
    inputs = network_input(method, picture)
    device, (height, width) = next(network.parameters()).device, inputs.shape[2:]

    def tile(y: int, x: int) -> Tensor:
        top, left = max(y - _MARGIN, 0), max(x - _MARGIN, 0)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            outputs = network(inputs[..., top : y + _TILE + _MARGIN, left : x + _TILE + _MARGIN].to(device))
        return outputs[..., y - top : y - top + _TILE, x - left : x - left + _TILE]

    return torch.cat([torch.cat([tile(y, x) for x in range(0, width, _TILE)], 3) for y in range(0, height, _TILE)], 2)
