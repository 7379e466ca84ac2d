"""A PyG transform as the last step of a recipe."""

from collections.abc import Callable
from typing import Any

import torch

from spixgraph.graph.columns import Columns
from spixgraph.graph.region_graph import RegionGraph


def pre_transformed(graph: RegionGraph, transform: Callable[[Any], Any]) -> RegionGraph:
    """A copy with what the transform adds. New columns of `x` and `edge_attr` get names."""
    name = getattr(transform, "__name__", type(transform).__name__)
    result = transform(graph.clone())
    if not isinstance(result, RegionGraph):
        raise ValueError(f"pre_transform {name} returned a {type(result).__name__}. It must return the graph.")
    # Targets and pixel maps are kept by node and edge, and would no longer fit.
    if (
        any(key not in result for key in graph.keys())  # noqa: SIM118
        or not graph.num_nodes == result.num_nodes == len(result.x)
        or len(result.edge_attr) != len(graph.edge_attr)
        or not torch.equal(result.edge_index, graph.edge_index)
    ):
        raise ValueError(
            f"pre_transform {name} changes the nodes or edges, or removes a key. It may only add or change values. "
            "Pass it to GraphFolder as transform= instead."
        )
    names = []
    for key, before in (("x", graph.columns.node), ("edge_attr", graph.columns.edge)):
        values = result[key] = (result[key] if result[key].ndim > 1 else result[key][:, None]).flatten(1).float()
        kept = before if torch.equal(values[:, : len(before)], graph[key]) else ()
        names.append((*kept, *(f"transform_{column}" for column in range(len(kept), values.size(1)))))
    result.columns = Columns(*names)
    return result
