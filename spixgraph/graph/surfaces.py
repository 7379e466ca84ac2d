"""Boundaries of pixels that are not square, in sides of the finest pixel, or in a volume its faces."""

import numpy as np

from spixgraph.core.runs import Runs, contacts
from spixgraph.graph.adjacency import find_edges


def boundary_sizes(
    runs: Runs, steps: tuple[float, ...], connectivity: int, edge_index: np.ndarray, count: int
) -> np.ndarray:
    """`[E]`: like `edge_length`, with each pair of pixels weighted by the face between them."""
    pairs = contacts(runs, connectivity)[0]
    a, b = runs.label[pairs[:, :2].T].astype(np.int64)
    edges, sizes = find_edges(edge_index, np.r_[a, b], np.r_[b, a], count), np.tile(_sizes(runs, steps, pairs), 2)
    return np.bincount(edges, sizes, edge_index.shape[1] + 1)[:-1].astype(np.float32)


def surfaces(runs: Runs, steps: tuple[float, ...], count: int) -> np.ndarray:
    """`[N]`: like `perimeters`, weighted in the same way."""
    faces, same = _faces(steps), contacts(runs)[1]
    sides = np.bincount(runs.label + 1, 2 * (faces[-1] + faces[:-1].sum() * runs.lengths()), count + 1)[1:]
    return sides - 2 * np.bincount(runs.label[same[:, 0]], _sizes(runs, steps, same), count)


def _faces(steps: tuple[float, ...]) -> np.ndarray:
    """The size of the face that each axis crosses."""
    return np.prod(steps) / np.array(steps)


def _sizes(runs: Runs, steps: tuple[float, ...], pairs: np.ndarray) -> np.ndarray:
    """Pixels that meet at a corner count as crossing the first axis along which they differ."""
    rows = np.searchsorted(runs.first, pairs[:, :2].T, "right") - 1
    planes = rows // runs.shape[-2]
    return pairs[:, 2] * _faces(steps)[np.select([planes[0] != planes[1], rows[0] != rows[1]], [0, -2], -1)]
