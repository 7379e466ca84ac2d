"""Round trips with networkx and scikit-image's `RAG`."""

from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from spixgraph.core.arrays import as_labels, to_numpy
from spixgraph.core.runs import OUTSIDE, numbered
from spixgraph.core.types import ArrayLike
from spixgraph.graph.moments import geometry
from spixgraph.graph.reading import graph_edges, graph_rows, mean_columns, one_way
from spixgraph.graph.recipe import pixel_map
from spixgraph.graph.region_graph import RegionGraph

if TYPE_CHECKING:
    from skimage.graph import RAG


def to_networkx(graph: RegionGraph, *, flat: bool = False) -> nx.Graph:
    """Convert a graph to networkx, with every key as an attribute of a node, an edge or the graph.

    Args:
        graph: One graph, not a batch.
        flat: Keep only single numbers, as GraphML, GML and JSON need. Each column becomes an attribute, such
            as `x_area`, `edge_attr_length` or `pos_0`, and the pixel map is left out.

    Returns:
        An undirected `networkx.Graph` on the nodes 0..N-1. Rows are Python numbers and lists. An edge has the values
        of its direction from the lower node.

    Example:
        >>> import spixgraph as sg
        >>> network = sg.to_networkx(sg.labels_to_graph([[0, 0, 1], [2, 2, 1]]))
        >>> list(network.edges), network.nodes[0]["area"]
        ([(0, 1), (0, 2), (1, 2)], 2.0)
    """
    network = _fill(nx.Graph(), graph)
    if flat:
        network.graph.clear()
        names = {"x": graph.columns.node, "edge_attr": graph.columns.edge} if "columns" in graph else {}
        for record in (*network.nodes.values(), *network.edges.values()):
            for key in [key for key, value in record.items() if isinstance(value, list)]:
                row, columns = np.ravel(record.pop(key)).tolist(), names.get(key, ())
                # Users replace `x` and `edge_attr`, and the names then no longer fit.
                named = zip(columns, row, strict=True) if len(columns) == len(row) else enumerate(row)
                record |= {f"{key}_{name}": value for name, value in named}
    return network


def to_rag(graph: RegionGraph, mode: str = "distance", sigma: float = 255.0) -> "RAG":
    """Convert a graph to a scikit-image `RAG` like that of `rag_mean_color`, for the functions in `skimage.graph`.

    Colours are the `mean_*` columns times 255, which are an 8-bit image's own values. A graph that came from a
    `RAG` keeps that one's colours and counts.

    Args:
        graph: One graph with the "color" feature.
        mode: The edges' `weight`: "distance" between the colours, for `merge_hierarchical` and
            `cut_threshold`, or "similarity", `exp(-distance ** 2 / sigma)`, for `cut_normalized`.
        sigma: For "similarity": higher makes distant colours count as more alike.

    Returns:
        A `RAG` to use with `graph.label_map.numpy()`. Each edge also has its boundary length as "count".

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> from skimage.graph import cut_threshold
        >>> graph = sg.labels_to_graph([[0, 1, 2]], np.array([[10, 20, 200]], np.uint8))
        >>> cut_threshold(graph.label_map.numpy(), sg.to_rag(graph), 50).tolist()
        [[0, 0, 1]]
    """
    from skimage.graph import RAG

    if mode not in ("distance", "similarity"):
        raise ValueError(f"mode is {mode!r}. Pass 'distance' or 'similarity'.")
    rag, means = _fill(RAG(), graph), mean_columns(graph)
    if means is None and "mean_color" not in graph:
        raise ValueError(
            "the graph has no mean colours. Build it from an image with the 'color' feature, as with "
            "labels_to_graph(labels, image), or use to_networkx."
        )
    colors = graph_rows(graph, "mean_color").astype(np.float64) if means is None else 255 * means.astype(np.float64)
    areas = graph_rows(graph, "pixel_count" if "pixel_count" in graph and "area" not in graph else "area")
    for node, values in rag.nodes(data=True):
        area = int(areas[node])
        values |= {
            "labels": [node],
            "pixel count": area,
            "mean color": colors[node],
            "total color": colors[node] * area,
        }
    for a, b, values in rag.edges(data=True):
        distance = float(np.linalg.norm(colors[a] - colors[b]))
        weight = distance if mode == "distance" else float(np.exp(-(distance**2) / sigma))
        values["weight"] = weight
        if (count := values.get("edge_length", values.get("edge_count"))) is not None:
            values["count"] = count
    return rag


def from_networkx(source: nx.Graph, labels: ArrayLike | None = None) -> RegionGraph:
    """Convert a networkx graph or a scikit-image `RAG`, with nodes in sorted order, not in insertion order.

    Args:
        source: An undirected graph with at least one node and no parallel edges.
        labels: The label map `[H, W]` whose values the nodes are. It gives the pixel map, `pos` and `area`.
            A node with a list of `labels`, as merging a `RAG` leaves them, gets all those pixels.

    Returns:
        A `RegionGraph`. Numeric attributes that all nodes or all edges have become keys; an edge's start with
        `edge_`. So a `RAG`'s "mean color" becomes `mean_color`, and its "weight" becomes `edge_weight`.

    Example:
        >>> import networkx as nx
        >>> import spixgraph as sg
        >>> graph = sg.from_networkx(nx.Graph([(7, 3, {"weight": 0.5})]), labels=[[7, 7, 3]])
        >>> graph.label_map.tolist(), graph.edge_weight.tolist()
        ([[1, 1, 0]], [0.5, 0.5])
    """
    if source.is_directed() or source.is_multigraph() or len(source) == 0:
        raise ValueError("from_networkx takes an undirected graph with at least one node and no parallel edges.")
    nodes = sorted(source)
    number = {node: index for index, node in enumerate(nodes)}
    ways = sorted((number[a], number[b]) for a in nodes for b in source[a] if a != b)
    values = dict(source.graph)
    empty_edge_keys = values.pop("edge_keys", {})
    values |= _stacked([source.nodes[node] for node in nodes], "")
    values |= _stacked([source[nodes[a]][nodes[b]] for a, b in ways], "edge_") if ways else empty_edge_keys
    values |= {"edge_index": np.array(ways, np.int64).reshape(-1, 2).T.copy(), "num_nodes": len(nodes)}
    members = {label: number[node] for node in nodes for label in source.nodes[node].get("labels", [node])}
    if labels is not None:
        values.pop("pixel_mask", None)
        values |= _pixels(as_labels(labels), members, len(nodes))
    elif "pixel_index" in values:
        stored = RegionGraph.from_arrays({key: values.pop(key) for key in _PIXEL_KEYS if key in values})
        stored.num_nodes = 2**31  # The pixel map also names the nodes that have since been removed or merged.
        values |= _pixels(stored.label_map.numpy(), members, len(nodes), must_cover=False)
    return RegionGraph.from_arrays(values)


_PIXEL_KEYS = ("pixel_index", "pixel_mask", "image_size")


def _fill(target: nx.Graph, graph: RegionGraph) -> nx.Graph:
    if not isinstance(graph, Data):
        raise TypeError(f"this is a {type(graph).__name__}. Pass a graph, such as a hierarchy's graph(n_regions=...).")
    if "ptr" in graph:
        raise ValueError("this is a batch of graphs. Pass one at a time, as in batch[0].")
    edges = graph_edges(graph)
    once, by_node, by_edge = one_way(edges), {}, {}
    if isinstance(graph, RegionGraph) and "pixel_index" in graph:
        graph.flat_labels()  # A stale pixel map must not be handed on.
    for key, value in graph.items():
        if key in ("edge_index", "num_nodes"):
            continue
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            target.graph[key] = value
        # RandomLinkSplit's edge_label belongs to edge_label_index, whose edges are not the graph's.
        elif key.startswith("edge_") and not key.endswith("_index") and f"{key}_index" not in graph:
            by_edge[key] = graph_rows(graph, key)[once]
        elif graph.is_node_attr(key) and "edge_" not in key:
            by_node[key] = value.tolist()
        else:
            target.graph[key] = to_numpy(value).copy()
    if not len(once):  # With no edge to carry them, the edge keys' shapes would be lost.
        target.graph["edge_keys"] = by_edge
    for node in range(graph.num_nodes):
        nx.Graph.add_node(target, node, **{key: rows[node] for key, rows in by_node.items()})
    edge_rows = {key: value.tolist() for key, value in by_edge.items()}
    for edge, (a, b) in enumerate(edges[:, once].T.tolist()):
        nx.Graph.add_edge(target, a, b, **{key: rows[edge] for key, rows in edge_rows.items()})
    if hasattr(target, "max_id"):  # A RAG numbers merged nodes from here.
        target.max_id = graph.num_nodes - 1
    return target


def _stacked(records: list[dict[str, Any]], prefix: str) -> dict[str, np.ndarray]:
    values = {}
    for name in records[0]:
        rows: list[Any] = [record.get(name) for record in records]
        if name == "labels" or len({np.shape(row) for row in rows}) > 1:
            continue
        array, key = np.array(rows), str(name).replace(" ", "_")
        if array.dtype.kind in "biuf":
            values[prefix + key.removeprefix(prefix)] = array.astype(np.float32) if array.dtype.kind == "f" else array
    return values


def _pixels(labels: np.ndarray, members: dict[Any, int], count: int, must_cover: bool = True) -> dict[str, Any]:
    runs, present = numbered(labels)
    node = np.array([members.get(label, OUTSIDE) for label in present.tolist()], np.int32)
    strangers = present[(node == OUTSIDE) & (present != OUTSIDE)]
    if must_cover and len(strangers):
        raise ValueError(f"the label map has label {strangers[0]}, which is no node of the graph.")
    if len(np.setdiff1d(np.arange(count), node)):
        raise ValueError("the graph has a node without pixels in the label map.")
    runs = runs.relabelled(node[runs.label])
    area, pos = geometry(runs)
    sizes = {"image_size": np.array([labels.shape]), "pos": pos, "area": area.astype(np.float32)}
    return sizes | pixel_map(runs.paint(), bool((node == OUTSIDE).any()))
