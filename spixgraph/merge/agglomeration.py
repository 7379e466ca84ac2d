"""Greedy merging of adjacent regions."""

from typing import Any

import numpy as np

from spixgraph.core.arrays import to_numpy
from spixgraph.graph.targets import graph_runs
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.merge.linkage import link


def agglomerate(
    graph: Any, scores: Any, *, embedding: Any = None, embedding_weight: float = 0.25, size_power: float = 0.0
) -> Hierarchy:
    """Merge the cheapest pair of adjacent regions, again and again.

    A pair costs one minus the mean score along its boundary, weighted by length. That takes about
    E log E time. With `embedding` or `size_power`, each merge also prices the new region's other edges again.

    Args:
        graph: A `RegionGraph`, or any PyG `Data`. It is not changed.
        scores: `[E]`, higher for "merge": usually probabilities. An edge's two directions are averaged.
        embedding: `[N, K]`, whose dot products score any two nodes. Their mean over two regions, weighted
            by area, gives `embedding_weight` of the score.
        size_power: Scales the cost by `(4ab / (a + b)) ** size_power`, for shares a and b of the image,
            so that small regions merge first.
    """
    count = graph.num_nodes
    ends, boundary = paired(graph, 1 - finite_rows(scores, "scores", "edge", graph.edge_index.shape[1], ndim=1))
    area = to_numpy(graph.area).astype(np.float64) if "area" in graph else np.ones(count)
    vectors = np.empty((count, 0)) if embedding is None else finite_rows(embedding, "embedding", "node", count, ndim=2)
    share = area / area.sum()
    merges, heights = link(
        ends,
        boundary,
        share,
        np.ascontiguousarray(vectors * share[:, None]),
        0.0 if embedding is None else float(embedding_weight),
        float(size_power),
    )
    pixels = graph_runs(graph) if "pixel_index" in graph else None
    return Hierarchy(merges, np.maximum.accumulate(heights), count, pixels)


def paired(graph: Any, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of joined nodes once, `[P, 2]`, and for each its edge's value times its length, and that length."""
    count, edge_index = graph.num_nodes, to_numpy(graph.edge_index).astype(np.int64)
    if edge_index.size and not 0 <= edge_index.min() <= edge_index.max() < count:
        raise ValueError(f"edge_index names nodes outside 0..{count - 1}.")
    length = to_numpy(graph.edge_length).clip(min=1) if "edge_length" in graph else np.ones(len(values))
    low, high = edge_index.min(0), edge_index.max(0)
    proper = low != high
    keys, pair = np.unique((low * count + high)[proper], return_inverse=True)
    directions = np.bincount(pair)
    boundary = np.stack([np.bincount(pair, each[proper]) / directions for each in (values * length, length)], 1)
    return np.stack(np.divmod(keys, count), 1), boundary


def finite_rows(values: Any, name: str, row: str, rows: int, ndim: int) -> np.ndarray:
    array = to_numpy(values).astype(np.float64)
    if array.ndim != ndim or len(array) != rows:
        raise ValueError(
            f"{name} has shape {array.shape}. Pass one {('value', 'row')[ndim - 1]} for each {row}: {rows}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has NaN or an infinite value, at {row} {np.argwhere(~np.isfinite(array))[0, 0]}.")
    return array
