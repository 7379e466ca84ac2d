"""When neighbouring leaves of a hierarchy join, and the contour maps that follow from it."""

import numpy as np

from spixgraph.core.jit import kernel


def join_steps(merges: np.ndarray, count: int, pairs: np.ndarray) -> np.ndarray:
    """For each pair `[2, P]` of different leaves, the merge that joins them, or M if none does."""
    return _join_steps(_forest(merges, count), pairs)


def contour_map(merges: np.ndarray, heights: np.ndarray, count: int, labels: np.ndarray, doubled: bool) -> np.ndarray:
    """The height at which each contour vanishes: `[H, W]`, or `[2H + 1, 2W + 1]` if `doubled`."""
    if labels.ndim != 2:
        raise ValueError(f"the hierarchy's pixels have shape {labels.shape}. Contour maps are defined in 2-D.")
    # Float64, since a rounded height would fall on the wrong side of a threshold that equals it.
    strengths = np.zeros([2 * side + 1 for side in labels.shape] if doubled else labels.shape)
    _draw(_forest(merges, count), np.append(heights, np.inf).astype(np.float64), labels, strengths, doubled)
    return strengths


@kernel
def _forest(merges: np.ndarray, count: int) -> np.ndarray:
    """Each leaf's parent, and the merge that gave it one. Smaller trees go under larger, so depth is log N."""
    forest, size = np.full((count, 2), len(merges)), np.ones(count, np.int64)
    root = np.arange(count)  # Of the region with each name.
    for step in range(len(merges)):
        large, small = root[merges[step, 0]], root[merges[step, 1]]
        if size[large] < size[small]:
            large, small = small, large
        forest[small, 0], forest[small, 1], root[merges[step, 0]] = large, step, large
        size[large] += size[small]
    for leaf in range(count):
        if forest[leaf, 1] == len(merges):
            forest[leaf, 0] = -1  # One root above all, reached at step M.
    return forest


@kernel
def _join_step(forest: np.ndarray, a: int, b: int) -> int:
    step = 0
    while a != b:
        if a < 0 or (b >= 0 and forest[b, 1] < forest[a, 1]):
            a, b = b, a
        a, step = forest[a, 0], forest[a, 1]
    return step


@kernel
def _join_steps(forest: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    steps = np.empty(pairs.shape[1], np.int64)
    for pair in range(len(steps)):
        steps[pair] = _join_step(forest, pairs[0, pair], pairs[1, pair])
    return steps


@kernel
def _draw(forest: np.ndarray, heights: np.ndarray, labels: np.ndarray, out: np.ndarray, doubled: bool) -> None:
    rows, columns = labels.shape
    last_a, last_b, height = -1, -1, 0.0
    for y in range(rows):
        for down in range(2 if y + 1 < rows else 1):
            right = 1 - down
            here, there = labels[y], labels[y + down, right:]
            for x in range(columns - right):
                a, b = here[x], there[x]
                if a == b or a < 0 or b < 0:
                    continue
                if a != last_a or b != last_b:
                    last_a, last_b, height = a, b, heights[_join_step(forest, a, b)]
                if not doubled:
                    out[y, x] = max(out[y, x], height)
                    continue
                # The side between the pixels, and the corners at its ends: an open corner joins all four pixels.
                for along in range(-1, 2):
                    row, column = 2 * y + 1 + down + along * right, 2 * x + 1 + right + along * down
                    out[row, column] = max(out[row, column], height)
        if doubled:
            for x in range(columns):
                if labels[y, x] < 0:
                    for row in range(2 * y, 2 * y + 3):
                        for column in range(2 * x, 2 * x + 3):
                            out[row, column] = np.inf
