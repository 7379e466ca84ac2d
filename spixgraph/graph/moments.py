"""Sums over the pixels of each region."""

import numpy as np

from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE, Runs


def geometry(runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    """Areas `[N]` and centroids `[N, D]`, with x first."""
    return _geometry(runs.first, runs.stop, runs.label, runs.shape[-2], len(runs.shape))


def color_moments(runs: Runs, image: np.ndarray, area: np.ndarray, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations `[N, C]` of `image * scale`."""
    rows = image.reshape(-1, *image.shape[-2:])
    sums = _byte_sums if image.dtype == np.uint8 else _sums
    return _mean_and_spread(sums(runs.first, runs.stop, runs.label, rows, len(area)), area, scale)


def extremes(runs: Runs, image: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Maxima and minima `[N, C]`."""
    return _extremes(runs.first, runs.stop, runs.label, image.reshape(-1, *image.shape[-2:]), count)


@kernel
def column_moments(table: np.ndarray) -> np.ndarray:
    """`[2, k]`: each column's mean, and its summed squared deviation from that."""
    moments = np.zeros((2, table.shape[1]))
    for row in range(len(table)):
        for column in range(table.shape[1]):
            moments[0, column] += table[row, column]
    for column in range(table.shape[1]):
        moments[0, column] /= max(len(table), 1)
    for row in range(len(table)):
        for column in range(table.shape[1]):
            moments[1, column] += (table[row, column] - moments[0, column]) ** 2
    return moments


@kernel
def _geometry(
    first: np.ndarray, stop: np.ndarray, label: np.ndarray, height: int, axes: int
) -> tuple[np.ndarray, np.ndarray]:
    count = 0
    for run in range(len(label)):
        count = max(count, label[run] + 1)
    sums = np.zeros((count + 1, 4), np.int64)  # The last row takes masked runs.
    for row in range(len(first) - 1):
        z, y, x = row // height, row % height, np.int64(0)
        for run in range(first[row], first[row + 1]):
            region, end = label[run], np.int64(stop[run])
            sums[region, 0] += (end - x) * (end + x - 1) >> 1
            sums[region, 1] += (end - x) * y
            sums[region, 2] += (end - x) * z
            sums[region, 3] += end - x
            x = end
    area, pos = np.empty(count, np.int64), np.empty((count, axes), np.float32)
    for region in range(count):
        area[region] = sums[region, 3]
        for axis in range(axes):
            pos[region, axis] = sums[region, axis] / sums[region, 3]
    return area, pos


@kernel
def _sums(first: np.ndarray, stop: np.ndarray, label: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """For each region and band: the sum and the sum of squares about an origin, and that origin."""
    bands = rows.shape[2]
    sums, seen = np.zeros((count, bands, 3)), np.zeros(count, np.bool_)
    for y in range(len(rows)):
        start = np.uint32(0)
        for run in range(first[y], first[y + 1]):
            region = label[run]
            for band in range(0 if region == OUTSIDE else bands):
                if not seen[region]:  # Measuring from the first pixel keeps a small spread on large values.
                    sums[region, band, 2] = rows[y, start, band]
                origin, total, squares = sums[region, band, 2], 0.0, 0.0
                for x in range(start, stop[run]):
                    value = rows[y, x, band] - origin
                    total += value
                    squares += value * value
                sums[region, band, 0] += total
                sums[region, band, 1] += squares
            seen[region] |= region != OUTSIDE
            start = stop[run]
    return sums


@kernel
def _byte_sums(first: np.ndarray, stop: np.ndarray, label: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """`_sums` for uint8, where running totals are exact and spare the loop over each run."""
    height, width, bands = rows.shape
    sums = np.zeros((count + 1, bands, 3), np.int64)
    running = np.zeros((width + 1, 2), np.int64)
    for y in range(height):
        for band in range(bands):
            total = squares = np.int64(0)
            for x in range(width):
                value = np.int64(rows[y, x, band])
                total += value
                squares += value * value
                running[x + 1, 0], running[x + 1, 1] = total, squares
            start = np.uint32(0)
            for run in range(first[y], first[y + 1]):
                sums[label[run], band, 0] += running[stop[run], 0] - running[start, 0]
                sums[label[run], band, 1] += running[stop[run], 1] - running[start, 1]
                start = stop[run]
    return sums


@kernel
def _mean_and_spread(sums: np.ndarray, area: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    shape = len(area), sums.shape[1]
    mean, spread = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for region in range(shape[0]):
        for band in range(shape[1]):
            offset = sums[region, band, 0] / area[region]
            mean[region, band] = (sums[region, band, 2] + offset) * scale
            spread[region, band] = np.sqrt(max(sums[region, band, 1] / area[region] - offset**2, 0.0)) * scale
    return mean, spread


@kernel
def _extremes(
    first: np.ndarray, stop: np.ndarray, label: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    bands = rows.shape[2]
    high, low = np.full((count + 1, bands), -np.inf), np.full((count + 1, bands), np.inf)
    for y in range(len(rows)):
        start = np.uint32(0)
        for run in range(first[y], first[y + 1]):
            for band in range(bands):
                top = bottom = rows[y, start, band]
                for x in range(start, stop[run]):
                    top, bottom = max(top, rows[y, x, band]), min(bottom, rows[y, x, band])
                high[label[run], band] = max(high[label[run], band], top)
                low[label[run], band] = min(low[label[run], band], bottom)
            start = stop[run]
    return high[:count], low[:count]
