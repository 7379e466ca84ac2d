"""Pooling of a feature map that is coarser than the label map."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE, Runs


def pool_coarse(features: Tensor, runs: Runs, count: int, reduce: str = "mean") -> Tensor:
    """Pool `[C, h, w]` into `[count, C]` as if it had first been resized to the label map, without doing so.

    The mean is that of the bilinear resize, and the maximum that of the nearest-neighbour one.
    """
    one_plane = (1,) * (3 - len(runs.shape))
    fine, coarse = one_plane + runs.shape, one_plane + tuple(features.shape[1:])
    taps = [_taps(size, cells, reduce == "mean") for size, cells in zip(fine, coarse, strict=True)]
    order = np.argsort(runs.label, kind="stable")
    rows = np.repeat(np.arange(len(runs.first) - 1), np.diff(runs.first))
    stop = runs.stop.astype(np.int64)
    by_region = [each[order] for each in (runs.label, rows, stop - runs.lengths(), stop)]
    x_cell, x_next = taps[2]
    along_x = x_cell, np.searchsorted(x_cell, x_cell, "right"), np.append(0, x_next.cumsum())
    cell, weight, first = map(torch.from_numpy, _weights(*by_region, count, coarse, *taps[:2], along_x))
    table = features.flatten(1).T.to(torch.promote_types(features.dtype, torch.float32)).contiguous()
    # The weights are rounded before they move, since Apple's MPS has no float64.
    cell, weight, first = (each.to(table.device) for each in (cell, weight.to(table.dtype), first))
    if reduce == "max":
        return functional.embedding_bag(cell, table, first, mode="max")
    return functional.embedding_bag(cell, table, first, mode="sum", per_sample_weights=weight)


def _taps(size: int, cells: int, bilinear: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel along an axis, the cell that it reads, and the weight of the next cell."""
    centre = (np.arange(size) + 0.5) * cells / size
    position = (centre - 0.5).clip(0, cells - 1) if bilinear else np.floor(centre)
    return position.astype(np.int64), position % 1


@kernel
def _weights(
    region: np.ndarray,
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    count: int,
    coarse: tuple[int, int, int],
    along_z: tuple[np.ndarray, np.ndarray],
    along_y: tuple[np.ndarray, np.ndarray],
    along_x: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sparse matrix from cells to regions, row by row, from runs that are sorted by region.

    `along_x` has each pixel's cell, the pixel after that cell's last, and the running sum of the next cell's weight.
    """
    height, (x_cell, x_beyond, x_next) = len(along_y[0]), along_x
    room = 0
    for run in range(len(region)):
        room += (x_cell[stop[run] - 1] - x_cell[start[run]] + 2) * (4 if coarse[0] > 1 else 2)
    cell, weight, first = np.empty(room + 1, np.int64), np.empty(room), np.zeros(count, np.int64)
    total = np.zeros(coarse[0] * coarse[1] * coarse[2])
    run, found = 0, 0
    while run < len(region) and region[run] == OUTSIDE:
        run += 1
    for each in range(count):
        first[each], area = found, 0
        while run < len(region) and region[run] == each:
            z, y = row[run] // height, row[run] % height
            for corner in range(4):
                dz, dy = corner >> 1, corner & 1
                share = (along_z[1][z] if dz else 1 - along_z[1][z]) * (along_y[1][y] if dy else 1 - along_y[1][y])
                line = ((along_z[0][z] + dz) * coarse[1] + along_y[0][y] + dy) * coarse[2]
                x = start[run] if share else stop[run]
                while x < stop[run]:
                    end = min(x_beyond[x], stop[run])
                    passed = x_next[end] - x_next[x]
                    for dx in range(2 if passed else 1):
                        cell[found] = line + x_cell[x] + dx
                        fresh = total[cell[found]] == 0
                        total[cell[found]] += share * (passed if dx else end - x - passed)
                        found += fresh
                    x = end
            area += stop[run] - start[run]
            run += 1
        for entry in range(first[each], found):
            weight[entry], total[cell[entry]] = total[cell[entry]] / area, 0
    return cell[:found].copy(), weight[:found].copy(), first
