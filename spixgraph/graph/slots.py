"""Slots for regions that did not grow from a seed grid."""

import math

import numpy as np

from spixgraph.core.arrays import size_text
from spixgraph.core.spacing import Steps
from spixgraph.superpixels.seeds import seed_grid


def grid_for(shape: tuple[int, ...], count: int, steps: Steps = None) -> tuple[int, ...]:
    """A seed grid with at least `count` cells, and few more."""
    asked = count = min(count, math.prod(shape))
    while math.prod(grid := seed_grid(shape, asked, steps)) < count:
        asked += 1 + asked // 50
    return grid


def match_slots(pos: np.ndarray, shape: tuple[int, ...], grid: tuple[int, ...]) -> np.ndarray:
    """A different cell of `grid` for each centroid: its own, unless crowding moves it aside.

    The grid is halved again and again. Where a half holds more centroids than cells, those nearest the cut
    cross it.
    """
    if len(pos) > math.prod(grid):
        raise ValueError(
            f"there are {len(pos)} regions, but a {size_text(grid)} grid has only {math.prod(grid)} slots."
        )
    nodes, position = np.arange(len(pos)), (pos[:, ::-1] + 0.5) * grid / shape
    corner, size = np.zeros(position.shape, np.int64), np.tile(grid, (len(pos), 1))  # Of each centroid's block.
    while size.max() > 1:
        axis = size.argmax(1)
        side, cells, along = size[nodes, axis], size.prod(1), position[nodes, axis]
        block, half = np.ravel_multi_index(tuple(corner.T), grid), (side + 1) // 2
        members, room = np.bincount(block), cells // side * half
        inclined = np.bincount(block, along < corner[nodes, axis] + half)[block]
        staying = inclined.clip(members[block] - (cells - room), room)
        rank = np.lexsort((along, block)).argsort() - (members.cumsum() - members)[block]
        crosses = rank >= staying
        corner[nodes, axis] += crosses * half
        size[nodes, axis] = np.where(crosses, side - half, half)
    return np.ravel_multi_index(tuple(corner.T), grid)
