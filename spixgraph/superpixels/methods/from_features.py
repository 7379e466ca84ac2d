"""How the learned methods get from a network's outputs to superpixels."""

import math
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.core.arrays import as_number, to_numpy
from spixgraph.core.runs import Runs, numbered
from spixgraph.models.pixel_features import predict_features
from spixgraph.models.pixel_nets import POSITION_SCALE, odds_apart, with_positions
from spixgraph.nn.candidates import best_candidates, grid_of, seeds_of
from spixgraph.nn.soft_slic import SoftSLIC
from spixgraph.superpixels.kernels.connect import connect
from spixgraph.superpixels.kernels.ward import merge_alike
from spixgraph.superpixels.methods.ers import join
from spixgraph.superpixels.methods.slic import cluster_features
from spixgraph.superpixels.seeds import masked_count, mean_area

_SHARPNESS, _MERGING_COMPACTNESS = 7, 0.5
_MOST_PIECES = 4


@torch.no_grad()
def superpixels(
    name: str, network: nn.Module, picture: np.ndarray, count: int, mask: np.ndarray | None, **options: float
) -> Runs:
    outputs = predict_features(name, network, picture)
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


def _cell_size(size: tuple[int, ...], count: int) -> tuple[int, int]:
    """Whole sides, about square, that give about `count` cells."""
    side = math.sqrt(math.prod(size) / count)
    ideal = [max(side, side**2 / other) for other in size[::-1]]  # A strip has one row of long cells.
    choices = product(*(range(max(int(each) - 1, 1), int(each) + 3) for each in ideal))

    def badness(cell: Any) -> float:
        return abs(math.log(math.prod(grid_of(size, cell)) / count)) + math.log(cell[0] / cell[1]) ** 2

    rows, columns = min(choices, key=badness)
    return rows, columns
