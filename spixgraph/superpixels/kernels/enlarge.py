"""A small copy's label map, redrawn on the edges of the whole photograph."""

import numpy as np

from spixgraph.core.jit import kernel
from spixgraph.core.picture import as_photograph
from spixgraph.core.runs import OUTSIDE, Runs, encode
from spixgraph.superpixels.kernels.connect import connect_by_seed

# Colours closer than this many levels leave the outline to the smooth spatial vote.
_ALIKE = 24.0


def redrawn(runs: Runs, small: np.ndarray, picture: np.ndarray, mask: np.ndarray | None, limit: int) -> Runs:
    """The superpixels of `small` at the picture's size and inside its mask, each still one piece."""
    if runs.shape != picture.shape[:2]:
        runs = enlarge(runs.paint() + 1, small, as_photograph(picture))  # Any outside of `runs` is one more label.
    if mask is not None:
        runs = encode(np.where(mask, runs.paint(), OUTSIDE).astype(np.int32))
    return connect_by_seed(runs, picture, limit)[0]


def enlarge(labels: np.ndarray, small: np.ndarray, photograph: np.ndarray) -> Runs:
    """Each pixel takes the label that is nearest in place and colour among its 4x4 pixels of `small`."""
    taps = [_taps(size, cells) for size, cells in zip(photograph.shape[:2], labels.shape, strict=True)]
    margin = ((2, 2), (2, 2))
    padded = np.pad(labels.astype(np.int32), margin, "edge"), np.pad(small, (*margin, (0, 0)), "edge")
    return encode(_vote(*padded, photograph, *taps[0], *taps[1]))


def _taps(size: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the first pixel of each span between two small pixels, and each pixel's cubic B-spline."""
    position = (np.arange(size) + 0.5) * cells / size + 0.5
    t = position % 1
    spline = [(1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, -3 * t**3 + 3 * t**2 + 3 * t + 1, t**3]
    return np.searchsorted(position, np.arange(cells + 2)), np.stack(spline, 1).astype(np.float32) / 6


@kernel
def _vote(
    labels: np.ndarray,
    small: np.ndarray,
    photograph: np.ndarray,
    row_starts: np.ndarray,
    row_weights: np.ndarray,
    column_starts: np.ndarray,
    column_weights: np.ndarray,
) -> np.ndarray:
    result = np.empty(photograph.shape[:2], np.int32)
    rivals, slot = np.empty(16, np.int32), np.empty((4, 4), np.uint64)
    color, by_column = np.empty((16, 4), np.float32), np.empty((16, 4), np.float32)
    for top in range(len(row_starts) - 1):
        for left in range(len(column_starts) - 1):
            # Only the labels of the four nearest small pixels compete, so no outline moves further than one.
            count = 0
            for corner in range(4):
                rivals[count] = labels[top + 1 + corner // 2, left + 1 + corner % 2]
                count += rivals[count] not in rivals[:count]
            rows = range(row_starts[top], row_starts[top + 1])
            columns = range(np.uint64(column_starts[left]), np.uint64(column_starts[left + 1]))
            if count == 1:
                for y in rows:
                    for x in columns:
                        result[y, x] = rivals[0]
                continue
            color[: count + 1] = 0
            for i in range(4):
                for j in range(4):
                    slot[i, j] = count
                    for rival in range(count):
                        if rivals[rival] == labels[top + i, left + j]:
                            slot[i, j] = rival
                    for band in range(3):
                        color[slot[i, j], band] += small[top + i, left + j, band]
                    color[slot[i, j], 3] += 1
            for rival in range(count):
                for band in range(3):
                    color[rival, band] /= color[rival, 3]
            for y in rows:
                by_column[: count + 1] = 0
                for i in range(4):
                    for j in range(4):
                        by_column[slot[i, j], j] += row_weights[y, i]
                for x in columns:
                    best, winner = np.float32(-1), rivals[0]
                    for rival in range(count):
                        near, apart = np.float32(0), np.float32(_ALIKE**2)
                        for j in range(4):
                            near += by_column[rival, j] * column_weights[x, j]
                        for band in range(3):
                            apart += (np.float32(photograph[y, x, band]) - color[rival, band]) ** 2
                        vote = near * near / apart
                        best, winner = (vote, rivals[rival]) if vote > best else (best, winner)
                    result[y, x] = winner
    return result
