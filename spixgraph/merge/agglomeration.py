"""Greedy merging of adjacent regions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from spixgraph.core.arrays import as_number, to_numpy
from spixgraph.core.types import ArrayLike
from spixgraph.graph.reading import graph_edges, graph_rows, graph_runs
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.merge.linkage import link

if TYPE_CHECKING:
    from torch_geometric.data import Data

_LARGEST = 1e50  # Sums and products of such values stay finite.


def agglomerate(
    graph: Data,
    scores: ArrayLike,
    *,
    embedding: ArrayLike | None = None,
    embedding_weight: float = 0.25,
    size_power: float = 0.0,
) -> Hierarchy:
    """Merge the cheapest pair of adjacent regions, again and again.

    A pair costs one minus the mean score along its boundary, weighted by length. That takes about
    E log E time. With `embedding` or `size_power`, a merge changes the costs of all the new region's edges.
    They are exact, but for a background that absorbs thousands of objects: its costs are renewed in batches.

    Args:
        graph: A `RegionGraph`, or any PyG `Data`. It is not changed.
        scores: `[E]`, higher for "merge": usually probabilities. An edge's two directions are averaged.
        embedding: `[N, K]`, whose dot products score any two nodes. Two regions get the mean over their nodes,
            weighted by area.
        embedding_weight: The share of a pair's score that comes from `embedding`. The rest is from its boundary.
        size_power: Scales the cost by `(4ab / (a + b)) ** size_power`, for shares a and b of the image,
            so that small regions merge first.

    Returns:
        A `Hierarchy` to cut at any level. A merge's height is the highest cost up to it.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 1, 2]])  # Its edges are 0-1, 1-0, 1-2 and 2-1.
        >>> hierarchy = sg.agglomerate(graph, [0.75, 0.75, 0.25, 0.25])
        >>> hierarchy.heights.tolist(), hierarchy.cut(0.5).tolist()
        ([0.25, 0.75], [[0, 0, 1]])
    """
    count, edges = graph.num_nodes, graph_edges(graph)
    pixels = graph_runs(graph) if "pixel_index" in graph else None
    ends, boundary = paired(graph, edges, 1 - finite_rows(scores, "scores", "edge", edges.shape[1], ndim=1))
    weight = 0.0 if embedding is None else as_number(float(embedding_weight), "embedding_weight", -10)
    power = as_number(float(size_power), "size_power", -10)
    vectors = np.empty((count, 0)) if embedding is None else finite_rows(embedding, "embedding", "node", count, ndim=2)
    share = _shares(graph) if weight or power else np.ones(count) / count
    merges, heights = link(
        ends,
        boundary,
        share,
        np.ascontiguousarray(vectors * share[:, None]),
        weight,
        power,
    )
    return Hierarchy(merges, np.maximum.accumulate(heights), count, pixels)


def _shares(graph: Any) -> np.ndarray:
    area = _sizes(graph, "area", "node", graph.num_nodes)
    if len(empty := np.flatnonzero(area <= 1e-15 * area.max(initial=0))):
        raise ValueError(
            f"node {empty[0]} has area {area[empty[0]]:g}, but embedding and size_power weigh by area. "
            "Drop such nodes with graph.subgraph(graph.area > 0)."
        )
    return area / area.sum()


def _sizes(graph: Any, key: str, row: str, rows: int) -> np.ndarray:
    return finite_rows(graph_rows(graph, key), key, row, rows, ndim=1) if key in graph else np.ones(rows)


def paired(graph: Any, edge_index: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of joined nodes once, `[P, 2]`, and for each its edge's value times its length, and that length."""
    count, length = graph.num_nodes, _sizes(graph, "edge_length", "edge", len(values)).clip(min=1)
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
    if not (usable := np.abs(array) <= _LARGEST).all():
        raise ValueError(f"{name} has NaN, or a value beyond {_LARGEST:g}, at {row} {np.argwhere(~usable)[0, 0]}.")
    return array
