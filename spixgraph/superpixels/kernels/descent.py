"""The watershed of a contour map, by steepest descent."""

import numpy as np

from spixgraph.core.jit import kernel, root_of
from spixgraph.core.runs import Runs, contacts, encode, unique

# The height of the grid's ridges, as a contour probability. Any contour that matters is higher.
_GRID_HEIGHT = 0.003


def catchments(contours: np.ndarray, grid: tuple[int, ...], limit: int) -> Runs:
    """At most `limit` basins of the probabilities `[H, W]`. Where those are flat, the basins follow the grid."""
    rows, columns = (
        (_GRID_HEIGHT * ((np.arange(size) + 0.4) * cells / size % 1 - 0.5) ** 2 * 2).astype(np.float32)
        for size, cells in zip(contours.shape, grid, strict=True)
    )
    relief = _relief(np.pad(contours, 1, "edge"), rows, columns)
    labels, count = _descend(relief)
    runs = encode(labels)
    if count <= limit:
        return runs
    touching = contacts(runs)[0]
    passes, area = _passes(runs.first, runs.stop, runs.label, touching, relief, count)
    order = passes.argsort(kind="stable")
    ends = runs.label[touching[order, :2]]
    volume = _flood(ends, passes[order], area.copy())[0]
    # Only the basins that hold the most water before they spill are kept apart.
    spills = np.flatnonzero(volume >= 0)
    shallow = spills[volume[spills].argsort(kind="stable")[: count - limit]]
    return encode(unique(_flood(ends[shallow], passes[shallow], area)[1])[1][labels])


@kernel
def _relief(padded: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The contours, lightly smoothed, on the grid, inside a wall one pixel wide."""
    relief = np.full(padded.shape, np.inf, np.float32)
    for y in range(len(rows)):
        above, here, below, out = padded[y], padded[y + 1], padded[y + 2], relief[y + 1]
        for x in range(len(columns)):
            sides = above[x + 1] + below[x + 1] + here[x] + here[x + 2]
            corners = above[x] + above[x + 2] + below[x] + below[x + 2]
            smooth = np.float32(1 / 4) * here[x + 1] + np.float32(1 / 8) * sides + np.float32(1 / 16) * corners
            out[x + 1] = smooth + rows[y] + columns[x]
    return relief


@kernel
def _descend(relief: np.ndarray) -> tuple[np.ndarray, int]:
    """Each pixel's basin, and their number. A tie drains up or to the left, so nothing loops."""
    height, width = relief.shape[0] - 2, relief.shape[1] - 2
    drain = np.empty((height, width), np.int32)
    for y in range(height):
        above, here, below, out = relief[y], relief[y + 1], relief[y + 2], drain[y]
        for x in range(width):
            lowest, step = here[x + 1], np.int32(0)
            step, lowest = (np.int32(1), here[x + 2]) if here[x + 2] < lowest else (step, lowest)
            step, lowest = (np.int32(width), below[x + 1]) if below[x + 1] < lowest else (step, lowest)
            step, lowest = (np.int32(-1), here[x]) if here[x] <= lowest else (step, lowest)
            step = np.int32(-width) if above[x + 1] <= lowest else step
            out[x] = y * width + x + step
    flat = drain.reshape(-1).view(np.uint32)
    number, count = np.empty(len(flat), np.uint32), 0
    for pixel in range(len(flat)):
        number[pixel] = count
        count += flat[pixel] == pixel
    moved = True
    while moved:  # Each sweep follows a whole path in its own direction.
        moved = False
        for pixel in range(len(flat)):
            flat[pixel] = flat[flat[pixel]]
        for pixel in range(len(flat) - 1, -1, -1):
            moved |= flat[pixel] != flat[flat[pixel]]
            flat[pixel] = flat[flat[pixel]]
    for pixel in range(len(flat)):
        flat[pixel] = number[flat[pixel]]
    return drain, count


@kernel
def _passes(
    first: np.ndarray, stop: np.ndarray, label: np.ndarray, touching: np.ndarray, relief: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The height in the middle of each contact between runs, and each basin's area."""
    row, start, area = np.empty(len(stop), np.int64), np.empty(len(stop), np.int64), np.zeros(count, np.float32)
    for y in range(len(first) - 1):
        for run in range(first[y], first[y + 1]):
            row[run], start[run] = y, stop[run - 1] if run > first[y] else 0
            area[label[run]] += stop[run] - start[run]
    passes = np.empty(len(touching), np.float32)
    for contact in range(len(touching)):
        a, b = touching[contact, 0], touching[contact, 1]
        x = start[b] if row[a] == row[b] else max(start[a], start[b]) + touching[contact, 2] // 2
        passes[contact] = max(relief[row[a] + 1, x + (row[a] != row[b])], relief[row[b] + 1, x + 1])
    return passes, area


@kernel
def _flood(ends: np.ndarray, passes: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join basins in order. Returns the lesser volume at each pass, or -1 within one lake, and each basin's lake."""
    lake, volume = np.empty(len(area), np.int32), np.empty(len(ends), np.float32)
    for basin in range(len(area)):
        lake[basin] = basin
    for contact in range(len(ends)):
        a, b = root_of(lake, ends[contact, 0]), root_of(lake, ends[contact, 1])
        volume[contact] = -1
        if a != b:
            volume[contact] = min(area[a], area[b]) * (passes[contact] + _GRID_HEIGHT)
            lake[b], area[a] = a, area[a] + area[b]
    for basin in range(len(area)):
        lake[basin] = root_of(lake, basin)
    return volume, lake
