"""Multicut and mutex watershed on edge probabilities, solved by bioimage-cpp."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from spixgraph.core.extras import need
from spixgraph.core.types import ArrayLike
from spixgraph.graph.reading import graph_edges
from spixgraph.merge.agglomeration import finite_rows, paired

if TYPE_CHECKING:
    from torch_geometric.data import Data

_SUREST = 1e-6  # Probabilities of 0 and 1 would have infinite odds.


def multicut(graph: Data, probabilities: ArrayLike, threshold: float = 0.5, *, refine: bool = True) -> np.ndarray:
    """Split a graph into regions, so that the edges that are cut attract as little as possible in all.

    An edge attracts by its log-odds, shifted by `threshold`, times its length. The problem is NP-hard: the
    solver contracts edges greedily, then moves nodes by Kernighan and Lin's method. This needs the `multicut` extra.

    Args:
        graph: A `RegionGraph`, or any PyG `Data`.
        probabilities: `[E]`, for "merge". An edge's two directions are averaged.
        threshold: An edge attracts if one minus its probability is below this. Higher gives fewer regions.
        refine: Run the second stage, whose time grows faster than the graph.

    Returns:
        Each node's region `[N]`, which `unpool` paints. Regions are connected, and numbered in the order of the nodes.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 1, 2]])  # Its edges are 0-1, 1-0, 1-2 and 2-1.
        >>> sg.merge.multicut(graph, [0.9, 0.9, 0.2, 0.2]).tolist()
        [0, 0, 1]
    """
    library = need("bioimage_cpp.graph", "multicut")
    ends, attraction, length = _attractions(graph, probabilities, threshold)
    solvers = library.multicut
    problem = library.UndirectedGraph.from_unique_edges(graph.num_nodes, ends)
    solver = solvers.KernighanLinMulticut() if refine else solvers.GreedyAdditiveMulticut()
    return _regions(solver.optimize(solvers.MulticutObjective(problem, attraction * length)), ends)


def mutex_watershed(graph: Data, probabilities: ArrayLike, threshold: float = 0.5) -> np.ndarray:
    """Split a graph into regions by letting its surest edges decide first.

    An edge that attracts joins its regions, unless one that repels has already set them apart for good. This needs
    the `multicut` extra.

    Paper: Wolf et al., 2020, https://arxiv.org/abs/1904.12654

    Args:
        graph: A `RegionGraph`, or any PyG `Data`.
        probabilities: `[E]`, for "merge". An edge's two directions are averaged.
        threshold: An edge attracts if one minus its probability is below this. Higher gives fewer regions.

    Returns:
        Each node's region `[N]`, which `unpool` paints. Regions are connected, and numbered in the order of the nodes.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 1, 2]])  # Its edges are 0-1, 1-0, 1-2 and 2-1.
        >>> sg.merge.mutex_watershed(graph, [0.9, 0.9, 0.2, 0.2]).tolist()
        [0, 0, 1]
    """
    library = need("bioimage_cpp.graph", "multicut")
    ends, attraction, _ = _attractions(graph, probabilities, threshold)
    attracts = attraction > 0
    problem = library.UndirectedGraph.from_unique_edges(graph.num_nodes, ends[attracts])
    cluster = library.mutex_watershed.mutex_watershed_clustering
    return _regions(cluster(problem, attraction[attracts], ends[~attracts], -attraction[~attracts]), ends)


def _attractions(graph: Data, probabilities: ArrayLike, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from scipy.special import logit

    if not 0 < threshold < 1:
        raise ValueError(f"threshold is {threshold}. Pass a number above 0 and below 1.")
    edges = graph_edges(graph)
    values = finite_rows(probabilities, "probabilities", "edge", edges.shape[1], ndim=1)
    if len(beyond := values[(values < 0) | (values > 1)]):
        raise ValueError(f"probabilities has the value {beyond[0]:g}, outside 0..1. Pass the sigmoid of logits.")
    ends, boundary = paired(graph, edges, values)
    summed, length = boundary.T
    return ends, logit((summed / length).clip(_SUREST, 1 - _SUREST)) + logit(threshold), length


def _regions(labels: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Moving nodes can leave one label in several pieces."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    a, b = ends[np.equal(*labels[ends.T])].T
    joined = coo_array((np.ones(len(a), bool), (a, b)), (len(labels), len(labels)))
    return connected_components(joined, directed=False)[1].astype(np.int64)
