"""A graph's keys as checked arrays. A transform or a user may have changed some keys and not the others."""

from typing import Any

import numpy as np

from spixgraph.core.arrays import to_numpy
from spixgraph.core.indices import as_indices
from spixgraph.core.runs import Runs, encode


def graph_edges(graph: Any) -> np.ndarray:
    """`edge_index` as int64 `[2, E]`, between nodes that the graph has."""
    if getattr(graph, "edge_index", None) is None:
        raise ValueError("the graph has no edge_index. With ToSparseTensor, pass remove_edge_index=False.")
    edges = as_indices(graph.edge_index, "edge_index", graph.num_nodes, "To drop nodes, use graph.subgraph(nodes).")
    if edges.ndim != 2 or len(edges) != 2:
        raise ValueError(f"edge_index has shape {edges.shape}. Pass [2, E].")
    return edges


def graph_rows(graph: Any, key: str) -> np.ndarray:
    """A key with a row for each node, or for each edge if its name says so."""
    if key not in graph:
        raise ValueError(f"the graph has no {key}. Build it with image_to_graph or labels_to_graph.")
    kind, rows = ("edges", graph.edge_index.shape[1]) if key.startswith("edge_") else ("nodes", graph.num_nodes)
    values = to_numpy(graph[key])
    if values.shape[:1] != (rows,):
        raise ValueError(
            f"{key} has shape {values.shape}, but the graph has {rows} {kind}. A transform such as AddSelfLoops "
            f"changes the {kind} and leaves {key} as it was. Pass the graph from before that."
        )
    return values


def graph_runs(graph: Any) -> Runs:
    """The pixel map of one graph."""
    if not hasattr(graph, "flat_labels"):
        raise ValueError(f"this is a {type(graph).__name__}. Pass a RegionGraph with its pixel map.")
    labels = graph.flat_labels()
    if len(graph.image_size) != 1:
        raise ValueError("this is a batch of several graphs. Pass one at a time, as in batch[0].")
    return encode(to_numpy(labels).astype(np.int32).reshape(graph.image_size[0].tolist()))


def one_way(edges: np.ndarray) -> np.ndarray:
    """The indices of one edge for each pair of different nodes, from the lower node if there is such an edge."""
    low, high, count = edges.min(0), edges.max(0), edges.max(initial=0) + 1
    order = np.argsort(edges[0] > edges[1], kind="stable")
    indices = order[np.unique((low * count + high)[order], return_index=True)[1]]
    return indices[(low != high)[indices]]


def mean_columns(graph: Any) -> np.ndarray | None:
    """The `mean_*` columns `[N, C]` of `x`, if it has any."""
    names = graph.columns.node if "columns" in graph and "x" in graph else ()
    indices = [index for index, name in enumerate(names) if name.startswith("mean_")]
    if not indices:
        return None
    x = graph_rows(graph, "x")
    return x[:, indices] if x.ndim == 2 and x.shape[1] >= len(names) else None
