"""Label maps as runs of equal labels along rows.

A superpixel map has about a tenth as many runs as pixels, so connectivity, adjacency, features and
storage all work on runs. A volume is its planes' rows one after another; an image is one plane.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from spixgraph.core.jit import kernel

OUTSIDE = -1


class Runs(NamedTuple):
    shape: tuple[int, ...]
    first: np.ndarray  # [rows + 1] uint32: each row's first run
    stop: np.ndarray  # [R] uint32: the column after each run
    label: np.ndarray  # [R]: int32 once numbered, with OUTSIDE for masked pixels

    def relabelled(self, label: np.ndarray) -> "Runs":
        return Runs(self.shape, self.first, self.stop, label)

    def paint(self) -> np.ndarray:
        """The label map, as int64."""
        labels = np.empty(self.shape, np.int64)
        _paint(self.first, self.stop, self.label, labels.reshape(-1, self.shape[-1]))
        return labels

    def lengths(self) -> np.ndarray:
        lengths = self.stop.astype(np.int64)
        lengths[1:] -= self.stop[:-1]
        starts = self.first[:-1]
        lengths[starts] = self.stop[starts]
        return lengths


def encode(labels: np.ndarray) -> Runs:
    """The runs of an integer label map, with its own values as labels."""
    dtype = np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64
    rows = np.ascontiguousarray(labels, dtype).reshape(-1, labels.shape[-1])
    first, stop, label = _encode(rows)
    wrapped = labels.dtype.kind == "u" and labels.itemsize == 8 and label.min() < 0
    return Runs(labels.shape, first, stop, label.view(np.uint64) if wrapped else label)


def numbered(labels: np.ndarray, mask: np.ndarray | None = None) -> tuple[Runs, np.ndarray]:
    """Runs labelled 0..N-1 in the order of the values, and those N values."""
    if mask is None:
        runs = encode(labels)
        values, number = unique(runs.label)
        return runs.relabelled(number), values
    values, number = unique(labels[mask])
    dense = np.full(labels.shape, OUTSIDE, np.int32)
    dense[mask] = number
    return encode(dense), values


def unique(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values, and the place of each entry among them. Values are int64, or uint64 if one needs it."""
    if len(labels) == 0:
        return np.empty(0, np.int64), np.empty(0, np.int32)
    low, high = int(labels.min()), int(labels.max())
    dtype = np.int64 if high < 2**63 else np.uint64
    if high - low > 4 * len(labels) + 1024 or dtype is np.uint64:
        values, number = np.unique(labels, return_inverse=True)
        return values.astype(dtype), number.astype(np.int32)
    # Labels are usually dense, and then a table beats sorting.
    offsets = np.subtract(labels, low, dtype=np.intp, casting="unsafe")
    present = np.zeros(high - low + 1, bool)
    present[offsets] = True
    return np.flatnonzero(present) + low, (np.cumsum(present, dtype=np.int32) - 1)[offsets]


@cache
def neighbour_offsets(ndim: int, connectivity: int) -> np.ndarray:
    """The (dz, dy, dx) of the neighbours that come before a pixel, its left one last."""
    if connectivity not in range(1, ndim + 1):
        choices = "1 (4 neighbours) or 2 (8)" if ndim == 2 else "1 (6 neighbours), 2 (18) or 3 (26)"
        raise ValueError(f"connectivity is {connectivity!r}. Pass {choices}.")
    steps = product((-1, 0) if ndim == 3 else (0,), (-1, 0, 1), (-1, 0, 1))
    return np.array([step for step in steps if step < (0, 0, 0) and np.count_nonzero(step) <= connectivity])


def contacts(runs: Runs, connectivity: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of runs that touch: those with different labels, and those with the same.

    Each row is (earlier run, later run, number of neighbouring pixel pairs). Masked runs touch nothing.
    """
    offsets = neighbour_offsets(len(runs.shape), connectivity)
    return _contacts(runs.first, runs.stop, runs.label, runs.shape[-2], offsets)


def perimeters(runs: Runs, count: int) -> np.ndarray:
    """How many pixel sides each region shows to other regions, the mask and the border."""
    # A run has two ends, and two sides a pixel along each other axis unless its own region covers them.
    sides = np.bincount(runs.label + 1, 2 + 2 * (len(runs.shape) - 1) * runs.lengths(), count + 1)[1:]
    same = contacts(runs)[1]
    return sides - 2 * np.bincount(runs.label[same[:, 0]], same[:, 2], count)


@kernel
def _encode(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width = rows.shape
    first = np.empty(height + 1, np.uint32)
    total = 0
    for y in range(height):
        first[y] = total
        total += 1
        for x in range(width - 1):
            total += rows[y, x] != rows[y, x + 1]
    first[height] = total
    stop, label = np.empty(total, np.uint32), np.empty(total, rows.dtype)
    for y in range(height):
        run = np.uint64(first[y])
        for x in range(width - 1):  # Always writing beats a branch that the processor cannot predict.
            stop[run] = x + 1
            run += np.uint64(rows[y, x] != rows[y, x + 1])
        stop[run] = width
        for each in range(first[y], first[y + 1]):
            label[each] = rows[y, np.uint32(stop[each] - 1)]
    return first, stop, label


@kernel
def _paint(first: np.ndarray, stop: np.ndarray, label: np.ndarray, rows: np.ndarray) -> None:
    width = rows.shape[1]
    for y in range(len(rows)):
        row, x = rows[y], np.int64(0)
        for run in range(first[y], first[y + 1]):
            value, end = label[run], np.int64(stop[run])
            if end + 16 <= width:  # Whole blocks are faster, and the next run covers the excess.
                for block in range(x, end, 16):
                    for lane in range(16):
                        row[np.uint64(block + lane)] = value
            else:
                for column in range(x, end):
                    row[column] = value
            x = end


@kernel
def _contacts(
    first: np.ndarray, stop: np.ndarray, label: np.ndarray, height: int, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # One buffer fills from both ends, with a spare row for the write that is not kept.
    found = np.empty(((2 * len(offsets) - 1) * len(stop) + 2, 3), np.uint32)
    one = np.uint64(1)
    front, back = np.uint64(0), np.uint64(len(found) - 1)
    width = np.int64(stop[-1])
    for row in range(len(first) - 1):
        for run in range(first[row] + 1, first[row + 1]):
            found[front, 0], found[front, 1], found[front, 2] = run - 1, run, 1
            a, b = label[np.uint64(run - 1)], label[np.uint64(run)]
            front += np.uint64((a != b) & ((a | b) >= 0))
        for offset in range(len(offsets) - 1):
            dz, dy, dx = offsets[offset, 0], offsets[offset, 1], offsets[offset, 2]
            other = row + dz * height + dy
            if other < 0 or not 0 <= row % height + dy < height:
                continue
            above, here = np.uint64(first[other]), np.uint64(first[row])
            x, last = max(0, -dx), min(width, width - dx)
            while x < last:
                above_stop, here_stop = np.int64(stop[above]) - dx, np.int64(stop[here])
                end = min(above_stop, here_stop)
                a, b = label[above], label[here]
                counts = (end > x) & ((a | b) >= 0)
                found[front, 0], found[front, 1], found[front, 2] = above, here, end - x
                found[back, 0], found[back, 1], found[back, 2] = above, here, end - x
                front += np.uint64(counts & (a != b))
                back -= np.uint64(counts & (a == b))
                above += np.uint64(above_stop == end)
                here += np.uint64(here_stop == end)
                x = end
    return found[:front], found[back + one :]
