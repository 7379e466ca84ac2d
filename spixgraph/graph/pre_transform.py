"""A PyG transform as the last step of a recipe."""

import copy
import inspect
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.transforms import AddLaplacianEigenvectorPE, Compose
from xxhash import xxh32_intdigest

from spixgraph.graph.columns import Columns
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.models.seeding import seeded

_GENERATORS = threading.RLock()  # The global generators serve all threads.


def pre_transformed(graph: RegionGraph, transform: Callable[[Any], Any]) -> RegionGraph:
    """A copy with what the transform adds. New columns of `x` and `edge_attr` get names.

    Its random draws are seeded by the graph's edges and areas, which neither a device nor float16 storage changes.
    """
    name = getattr(transform, "__name__", type(transform).__name__)
    seed = xxh32_intdigest(graph.edge_index.numpy().tobytes() + graph.area.numpy().tobytes())
    try:
        with _GENERATORS, seeded(torch.device("cpu"), seed):
            result = _with_start_vector(transform, seed, len(graph.x))(graph.clone())
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"pre_transform {name} raised {type(error).__name__}: {error}") from error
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


def _with_start_vector(transform: Any, seed: int, nodes: int) -> Any:
    """SciPy's eigensolvers draw theirs from no global generator, so a copy of PyG's transform is given one."""
    if isinstance(transform, Compose):
        transform = copy.copy(transform)
        transform.transforms = [_with_start_vector(each, seed, nodes) for each in transform.transforms]
    elif isinstance(transform, AddLaplacianEigenvectorPE):
        from scipy.sparse.linalg import eigs

        start: dict[str, Any] = {"v0": np.random.default_rng(seed).uniform(-1, 1, nodes)}
        if "rng" in inspect.signature(eigs).parameters:  # From SciPy 1.17, for restarts.
            start["rng"] = seed
        transform = copy.copy(transform)
        transform.kwargs = start | transform.kwargs
    return transform
