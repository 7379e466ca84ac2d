"""How the learned methods get from a network's outputs to superpixels."""

import math
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.core.arrays import as_number, to_numpy
from spixgraph.core.picture import as_photograph
from spixgraph.core.runs import Runs, numbered
from spixgraph.models.folder import load_weights, shared_network
from spixgraph.models.hardware import has_bfloat16
from spixgraph.models.pixel_nets import COLOR_SCALE, PIXEL_NETS, POSITION_SCALE, odds_apart, with_positions
from spixgraph.nn.candidates import best_candidates, grid_of, seeds_of
from spixgraph.nn.soft_slic import SoftSLIC
from spixgraph.superpixels._ers import join
from spixgraph.superpixels._slic import cluster_features
from spixgraph.superpixels.color import to_lab
from spixgraph.superpixels.connect import connect
from spixgraph.superpixels.seeds import masked_count, mean_area
from spixgraph.superpixels.ward import merge_alike

# Large images go through in tiles, with margins wider than any of the networks can see.
_TILE, _MARGIN = 768, 48
_SHARPNESS, _MERGING_COMPACTNESS = 7, 0.5
_MOST_PIECES = 4


def load(name: str, model: Any, device: str | None) -> nn.Module:
    if isinstance(model, nn.Module):
        return model
    return shared_network(name if model is None else model, device, (name,), _make)


def _make(folder: Path, config: dict[str, Any], device: torch.device) -> nn.Module:
    network: Any = PIXEL_NETS[config["task"]](**config["network"])
    load_weights(folder, network)
    return network.eval().to(device, memory_format=torch.channels_last)


def network_input(name: str, picture: np.ndarray) -> Tensor:
    """`[1, 3, H, W]` from a uint8 picture."""
    rgb = as_photograph(picture, name)
    values = to_lab(rgb) * (100 * COLOR_SCALE) if name in ("ssn", "hcssn") else rgb * np.float32(1 / 64) - 2
    return torch.from_numpy(values)[None].movedim(-1, 1)


@torch.no_grad()
def superpixels(
    name: str, network: nn.Module, picture: np.ndarray, count: int, mask: np.ndarray | None, **options: float
) -> Runs:
    outputs = _in_tiles(network, network_input(name, picture))
    if name == "seal":
        return join(affinities(outputs[0]), count, mask, options["balance"])
    compactness = as_number(options["compactness"], "compactness")
    seeds = round(count * as_number(options["oversample"], "oversample", least=1))
    features = np.ascontiguousarray(to_numpy(outputs[0].movedim(0, -1)))
    if name == "ssn_lite":
        runs = cluster_features(features, seeds, mask, 1 / (POSITION_SCALE * compactness))
    else:
        cell = _cell_size(picture.shape[:2], masked_count(seeds, mask))
        assignment = SoftSLIC(10)(with_positions(outputs, math.sqrt(math.prod(cell)) / compactness), cell)
        runs = numbered(to_numpy(seeds_of(best_candidates(assignment, cell), cell)[0]), mask)[0]
    area = mean_area(picture, count, mask)
    pieces = connect(runs, 4 * features, _MOST_PIECES * seeds, area / 80)  # It rounds squared distances.
    return merge_alike(pieces, features, count, _MERGING_COMPACTNESS * compactness * POSITION_SCALE / math.sqrt(area))


def affinities(features: Tensor) -> list[np.ndarray]:
    """Of `[C, H, W]`, along each axis. People seldom agree on a boundary to the pixel, so low odds count."""
    return [to_numpy(odds_apart(features[None].detach(), axis)[0].add(1).pow(-_SHARPNESS)) for axis in (2, 3)]


def _in_tiles(network: nn.Module, inputs: Tensor) -> Tensor:
    device, (height, width) = next(network.parameters()).device, inputs.shape[2:]

    def tile(y: int, x: int) -> Tensor:
        top, left = max(y - _MARGIN, 0), max(x - _MARGIN, 0)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            outputs = network(inputs[..., top : y + _TILE + _MARGIN, left : x + _TILE + _MARGIN].to(device))
        return outputs[..., y - top : y - top + _TILE, x - left : x - left + _TILE]

    return torch.cat([torch.cat([tile(y, x) for x in range(0, width, _TILE)], 3) for y in range(0, height, _TILE)], 2)


def _cell_size(size: tuple[int, ...], count: int) -> tuple[int, int]:
    """Whole sides, about square, that give about `count` cells."""
    side = math.sqrt(math.prod(size) / count)
    ideal = [max(side, side**2 / other) for other in size[::-1]]  # A strip has one row of long cells.
    choices = product(*(range(max(int(each) - 1, 1), int(each) + 3) for each in ideal))

    def badness(cell: Any) -> float:
        return abs(math.log(math.prod(grid_of(size, cell)) / count)) + math.log(cell[0] / cell[1]) ** 2

    rows, columns = min(choices, key=badness)
    return rows, columns
