"""The nodes within K hops of each node."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spixgraph.core.arrays import as_count
from spixgraph.core.jit import kernel
from spixgraph.nn.indices import check_edge_shape, checked_edges


class Mask(NamedTuple):
    """Which nodes each node hears, itself included."""

    edge_index: Tensor  # [2, E], as (source, target) and sorted by target
    first: Tensor  # [N + 1], each target's first edge


class Neighborhoods:
    """The nodes within K hops of each node, searched once and shared between layers.

    Pass it to `SuperpixelConv`, `DilatedSuperpixelConv` or `OffsetConv` in place of `edge_index`. Otherwise each
    layer searches the graph again.

    Args:
        edge_index: `[2, E]`, of one graph or a batch.
        num_nodes: The number of rows of `x`.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 1, 2]])
        >>> shared = sg.nn.Neighborhoods(graph.edge_index, graph.num_nodes)
        >>> x = torch.rand(3, 8)
        >>> for layer in (sg.nn.OffsetConv(8, 8, hops=2), sg.nn.OffsetConv(8, 4, hops=2)):
        ...     x = layer(x, shared, graph.pos)
        >>> x.shape
        torch.Size([3, 4])
    """

    def __init__(self, edge_index: Tensor, num_nodes: int) -> None:
        check_edge_shape(edge_index)
        if not torch.compiler.is_compiling() and not (isinstance(num_nodes, Integral) and 0 <= num_nodes < 2**31):
            raise ValueError(f"num_nodes is {num_nodes!r}. Pass the number of rows of x.")
        self.edge_index, self.num_nodes = edge_index, num_nodes
        self._masks: dict[tuple[int, bool], Mask] = {}

    def mask(self, hops: int, dilated: bool = False) -> Mask:
        """The pairs of nodes that are at most `hops` apart. Every node is also paired with itself.

        Args:
            hops: The most edges between the two nodes.
            dilated: Keep only the pairs that are exactly that far apart, and each node with itself.

        Returns:
            A named tuple: `edge_index` `[2, P]` as (source, target) and sorted by target, and `first` `[N + 1]`,
            where each target's pairs start.

        Example:
            >>> import spixgraph as sg
            >>> graph = sg.labels_to_graph([[0, 1, 2]])
            >>> sg.nn.Neighborhoods(graph.edge_index, 3).mask(2, dilated=True).edge_index.tolist()
            [[0, 2, 1, 2, 0], [0, 0, 1, 2, 2]]
        """
        key = as_count(hops, "hops"), bool(dilated) and hops > 1
        if key not in self._masks:
            search = _traceable_search if torch.compiler.is_compiling() else _search
            self._masks[key] = Mask(*search(self.edge_index, self.num_nodes, *key))
        return self._masks[key]


def _search(edge_index: Tensor, num_nodes: int, hops: int, dilated: bool) -> tuple[Tensor, Tensor]:
    edges = checked_edges(edge_index, num_nodes).contiguous().numpy(force=True)
    pairs, first = _breadth_first(edges, int(num_nodes), min(hops, num_nodes + 1), dilated)
    return torch.from_numpy(pairs).to(edge_index.device), torch.from_numpy(first).to(edge_index.device)


_traceable_search = torch.library.custom_op("spixgraph::search", _search, mutates_args=())


@_traceable_search.register_fake
def _shapes(edge_index: Tensor, num_nodes: int, hops: int, dilated: bool) -> tuple[Tensor, Tensor]:
    found = torch.library.get_ctx().new_dynamic_size()
    return edge_index.new_empty(2, found, dtype=torch.int64), edge_index.new_empty(num_nodes + 1, dtype=torch.int64)


@kernel
def _breadth_first(edges: np.ndarray, count: int, hops: int, dilated: bool) -> tuple[np.ndarray, np.ndarray]:
    start, sources = np.zeros(count + 2, np.uint32), np.empty(edges.shape[1], np.uint32)
    for edge in range(len(sources)):
        start[edges[1, edge] + 2] += 1
    for node in range(count):
        start[node + 2] += start[node + 1]
    for edge in range(len(sources)):
        sources[start[edges[1, edge] + 1]] = edges[0, edge]
        start[edges[1, edge] + 1] += 1

    first, heard = np.zeros(count + 1, np.int64), np.empty(len(sources) + count, np.uint32)
    seen_by, queue = np.full(count, -1, np.int32), np.empty(count + 1, np.uint32)
    for node in range(count):
        queue[0], seen_by[node] = node, node
        ring, end = 0, 1
        for _ in range(hops):
            before, ring = ring, end
            if before == ring:
                break
            for index in range(before, ring):
                for edge in range(start[queue[index]], start[queue[index] + 1]):
                    queue[end] = sources[edge]
                    end += seen_by[sources[edge]] != node
                    seen_by[sources[edge]] = node
        nearest = ring if dilated else 1
        first[node + 1] = first[node] + 1 + end - nearest
        if first[node + 1] > len(heard):
            heard = np.concatenate((heard, np.empty(first[node + 1], np.uint32)))
        heard[first[node]] = node
        for index in range(nearest, end):
            heard[first[node] + 1 + index - nearest] = queue[index]

    pairs = np.empty((2, first[count]), np.int64)
    for node in range(count):
        for edge in range(first[node], first[node + 1]):
            pairs[0, edge], pairs[1, edge] = heard[edge], node
    return pairs, first
