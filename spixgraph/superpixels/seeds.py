"""The regular grid that superpixels start from."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from spixgraph.core.spacing import Steps


@lru_cache(maxsize=256)
def seed_grid(shape: tuple[int, ...], count: int, steps: Steps = None) -> tuple[int, ...]:
    """Cells along each axis: at most `count` in all, close to it, and about square in space."""
    if len(shape) == 1:
        return (max(1, min(shape[0], count)),)
    extent = shape if steps is None else tuple(size * step for size, step in zip(shape, steps, strict=True))
    density = (count / math.prod(extent)) ** (1 / len(shape))
    # Where one slice is thicker than a cell, its axis is settled first, and the others share the rest.
    axis = steps.index(max(steps)) if steps and max(steps) * density > 1 else extent.index(min(extent))
    others, other_steps = shape[:axis] + shape[axis + 1 :], steps and steps[:axis] + steps[axis + 1 :]
    ideal = extent[axis] * density
    choices = []
    for rounding, change in product((math.floor, math.ceil), (0, -1, 1)):
        cells = max(1, min(shape[axis], count, rounding(ideal) + change))
        rest = seed_grid(others, count // cells, other_steps)
        choices.append((*rest[:axis], cells, *rest[axis:]))

    def badness(grid: tuple[int, ...]) -> float:
        sides = [size / cells for size, cells in zip(extent, grid, strict=True)]
        return 8 * math.log(count / math.prod(grid)) ** 2 + math.log(max(sides) / min(sides)) ** 2 / 2

    return min(choices, key=badness)


def masked_count(count: int, mask: np.ndarray | None) -> int:
    """How many cells must cover the whole image for `count` of them to fall inside the mask."""
    return count if mask is None else count * mask.size // int(np.count_nonzero(mask))


def mean_area(picture: np.ndarray, count: int, mask: np.ndarray | None) -> float:
    return math.prod(picture.shape[:-1]) / masked_count(count, mask)
