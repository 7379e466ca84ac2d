"""The kernels of SLIC: local k-means on position and colour.

Images arrive as `rows`, uint8 or float32 of shape [D * H, W * C], with `shape` and `grid` as (D, H, W).
A mask of size 0 means none. Positions are in grid cells.
"""

import math
from typing import Any

import numpy as np

from spixgraph.core.jit import kernel
from spixgraph.core.lanes import WIDTH, add_squared_difference, load, splat, store, where_less
from spixgraph.core.runs import OUTSIDE

# Centres move by this many samples along each side of a cell. More does not raise ASA on BSDS500 train.
_ROWS_A_CELL, _COLUMNS_A_CELL = 2, 4
_FAR = 1e9


@kernel
def local_contrast(rows: np.ndarray, mask: np.ndarray, shape: Any, grid: Any, mix: Any) -> float:
    """The mean colour distance between pixels half a cell apart, from a fixed scatter of pairs."""
    (depth, height, width), bands = shape, len(mix)
    down, right = (height // grid[1] + 1) // 2, (width // grid[2] + 1) // 2
    samples = min(1024, depth * height * width // 4 + 1) * (8 if mask.size else 1)
    total, pairs = 0.0, 0
    for sample in range(samples):
        row = sample * depth * height // samples
        x = (((sample * 2654435769) & 0xFFFFFFFF) * width) >> 32  # Steps of the golden ratio.
        other_row, other_x = min(row + down, len(rows) - 1), min(x + right, width - 1)
        if mask.size and not (mask[row, x] and mask[other_row, other_x]):
            continue
        squares = 0.0
        for band in range(bands):
            difference = 0.0
            for source in range(3) if bands == 3 else range(band, band + 1):
                step = float(rows[row, x * bands + source]) - rows[other_row, other_x * bands + source]
                difference += step * (mix[band][source] if bands == 3 else 1.0)
            squares += difference**2
        total += math.sqrt(squares)
        pairs += 1
    return max(total / max(pairs, 1), 1.0)


@kernel
def cluster(
    rows: np.ndarray,
    mask: np.ndarray,
    shape: Any,
    grid: Any,
    mix: Any,
    weight: float,
    iterations: int,
    labels: np.ndarray,
) -> None:
    """Write each pixel's cell number into the flat `labels`, which has WIDTH spare entries at its end.

    Turn 0 averages each cell. The next turns move the centres by a sample of the pixels, and only the
    last labels them all.
    """
    (depth, height, width), (grid_z, grid_y, grid_x), bands = shape, grid, len(mix)
    planes = np.zeros((bands + 1, width + WIDTH), np.float32)  # One row's colours, then its x.
    for x in range(width + WIDTH):
        planes[bands, x] = (x + 0.5) * grid_x / width
    bounds = np.empty(grid_x + 1, np.int64)
    for cell in range(grid_x + 1):
        bounds[cell] = cell * width // grid_x
    centres = np.zeros((grid_z * grid_y * grid_x, bands + 3), np.float32)  # Colour, x, y, z.
    for cell in range(len(centres)):
        centres[cell, bands] = _FAR  # Stays so where the mask leaves a cell empty.
    sums = np.zeros((len(centres), bands + 4), np.float32)
    near = np.empty(((grid_x + 2) * 9, bands + 4), np.float32)
    near_cell = np.empty(len(near), np.int32)
    sampled = np.empty(width + WIDTH, np.int32)

    for turn in range(iterations + 2):
        last = turn == iterations + 1
        whole = last or (turn == 0 and mask.size > 0)
        step_z = 1 if whole else (depth // grid_z - 1) // _ROWS_A_CELL + 1
        step_y = 1 if whole else (height // grid_y - 1) // _ROWS_A_CELL + 1
        step_x = 1 if whole else (width // grid_x - 1) // _COLUMNS_A_CELL + 1
        phase = (0.5 + turn * 0.618) % 1  # Each turn samples other pixels.
        gathered, lines = -1, 0
        for z in range(int(phase * step_z), depth, step_z):
            for y in range(int(phase * step_y), height, step_y):
                row = z * height + y
                at_z, at_y = (z + 0.5) * grid_z / depth, (y + 0.5) * grid_y / height
                line = int(at_z) * grid_y + int(at_y)
                target = labels[row * width :] if last else sampled
                _read_row(rows[row], width, mix, weight, planes)
                if turn == 0:
                    for cell in range(grid_x):
                        for x in range(bounds[cell], bounds[cell + 1], WIDTH):
                            store(target, x, splat(np.int32(line * grid_x + cell)))
                else:
                    if line != gathered:
                        gathered, lines = line, _gather(centres, grid, line, mix, near, near_cell)
                    _assign_row(planes, at_z, at_y, bounds, near, near_cell, lines, mix, target)
                if mask.size:
                    for x in range(width):
                        target[x] = target[x] if mask[row, x] else OUTSIDE
                if not last:
                    _add_row(planes, at_z, at_y, int(phase * step_x), step_x, target, mix, sums)
        for cell in range(0 if last else len(centres)):
            if sums[cell, bands + 3]:
                share = np.float32(1) / sums[cell, bands + 3]
                for column in range(bands + 3):
                    centres[cell, column] = sums[cell, column] * share
            elif centres[cell, bands] != _FAR:
                # A centre between two colours wins neither. It starts again from the pixel under it.
                x = min(int(centres[cell, bands] * width / grid_x), width - 1)
                y = min(int(centres[cell, bands + 1] * height / grid_y), height - 1)
                row = min(int(centres[cell, bands + 2] * depth / grid_z), depth - 1) * height + y
                _read_row(rows[row, x * bands :], 1, mix, weight, planes)
                for band in range(bands):
                    centres[cell, band] = planes[band, 0]
            for column in range(bands + 4):
                sums[cell, column] = 0


@kernel
def _read_row(row: np.ndarray, width: int, mix: Any, weight: float, planes: np.ndarray) -> None:
    bands = len(mix)
    if bands == 3:
        for x in range(width):
            r, g, b = np.float32(row[3 * x]), np.float32(row[3 * x + 1]), np.float32(row[3 * x + 2])
            for band in range(3):
                planes[band, x] = (mix[band][0] * r + mix[band][1] * g + mix[band][2] * b) * weight
    else:
        for band in range(bands):
            for x in range(width):
                planes[band, x] = np.float32(row[np.uint64(x * bands + band)]) * weight


@kernel
def _gather(centres: np.ndarray, grid: Any, line: int, mix: Any, near: np.ndarray, near_cell: np.ndarray) -> int:
    """Copy the centres of the lines of cells around `line`, so that each cell's candidates are adjacent."""
    grid_z, grid_y, grid_x = grid
    cell_z, cell_y, slot = line // grid_y, line % grid_y, 0
    lines = (min(cell_z + 2, grid_z) - max(cell_z - 1, 0)) * (min(cell_y + 2, grid_y) - max(cell_y - 1, 0))
    for z in range(max(cell_z - 1, 0), min(cell_z + 2, grid_z)):
        for y in range(max(cell_y - 1, 0), min(cell_y + 2, grid_y)):
            for x in range(grid_x + 2):
                cell = np.uint64((z * grid_y + y) * grid_x + min(max(x - 1, 0), grid_x - 1))
                entry = np.uint64(x * lines + slot)
                near_cell[entry] = cell
                for column in range(len(mix) + 3):
                    near[entry, column] = centres[cell, column]
            slot += 1
    return lines


@kernel
def _assign_row(
    planes: np.ndarray,
    at_z: float,
    at_y: float,
    bounds: np.ndarray,
    near: np.ndarray,
    near_cell: np.ndarray,
    lines: int,
    mix: Any,
    target: np.ndarray,
) -> None:
    """Label one row. What a vector writes past its cell, the next cell writes again."""
    bands, stride = len(mix), planes.shape[1]
    for entry in range((len(bounds) + 1) * lines):
        down, deep = near[entry, bands + 1] - np.float32(at_y), near[entry, bands + 2] - np.float32(at_z)
        near[entry, bands + 3] = down * down + deep * deep
    for cell in range(len(bounds) - 1):
        for x in range(bounds[cell], bounds[cell + 1], WIDTH):
            best, choice = splat(np.float32(np.inf)), splat(np.int32(0))
            for trio in range(lines):
                for member in range(3):
                    slot = np.uint64(cell * lines + 3 * trio + member)
                    distance = splat(near[slot, bands + 3])
                    for band in range(bands + 1):
                        pixels = load(planes, band * stride + x)
                        distance = add_squared_difference(distance, pixels, splat(near[slot, band]))
                    choice = where_less(distance, best, splat(near_cell[slot]), choice)
                    best = where_less(distance, best, distance, best)
            store(target, x, choice)


@kernel
def _add_row(
    planes: np.ndarray,
    at_z: float,
    at_y: float,
    start: int,
    step: int,
    labels: np.ndarray,
    mix: Any,
    sums: np.ndarray,
) -> None:
    bands = len(mix)
    for column in range(start, planes.shape[1] - WIDTH, step):
        x = np.uint64(column)
        if labels[x] != OUTSIDE:
            cell = np.uint64(labels[x])
            for band in range(bands + 1):
                sums[cell, band] += planes[band, x]
            sums[cell, bands + 1] += np.float32(at_y)
            sums[cell, bands + 2] += np.float32(at_z)
            sums[cell, bands + 3] += np.float32(1)
