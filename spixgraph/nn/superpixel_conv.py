"""Convolutions over superpixels (Suzuki's thesis, chapter 4), and a variant that needs no slots."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from spixgraph.core.arrays import as_count
from spixgraph.nn.basis_sums import basis_sums
from spixgraph.nn.explaining import Explainable, edge_mask, path_weights
from spixgraph.nn.indices import in_range, is_integer
from spixgraph.nn.neighborhoods import Mask, Neighborhoods
from spixgraph.nn.pooling import use_kernels


class _MaskedConv(Explainable):
    """Sums along a K-hop mask, with `matrices` channel-mixing matrices to choose or blend from."""

    def __init__(
        self, in_channels: int, out_channels: int, matrices: int, hops: int, dilated: bool, bias: bool
    ) -> None:
        super().__init__(aggr="add")
        self.in_channels = as_count(in_channels, "in_channels")
        self.out_channels = as_count(out_channels, "out_channels")
        self.hops, self.dilated = as_count(hops, "hops"), dilated
        self.weight = nn.Parameter(torch.empty(matrices, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None

    def _reset_mixing(self, terms: int) -> None:
        super().reset_parameters()
        nn.init.normal_(self.weight, std=(self.in_channels * terms) ** -0.5)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def _mask(self, x: Tensor, edge_index: Tensor | Neighborhoods) -> tuple[Mask, Tensor | None]:
        """Who hears whom, and under an explainer the weight `[E, 1]` of each such pair."""
        if x.ndim != 2 or x.size(1) != self.in_channels:
            raise ValueError(f"x is {list(x.shape)}, but this layer takes [N, {self.in_channels}].")
        shared = edge_index if isinstance(edge_index, Neighborhoods) else Neighborhoods(edge_index, x.size(0))
        if shared.num_nodes != x.size(0):
            raise ValueError(f"x has {len(x)} rows, but the neighbourhoods are those of {shared.num_nodes} nodes.")
        mask = shared.mask(self.hops, self.dilated)
        if not self.explain:
            return mask, None
        edges = shared.edge_index.long()
        return mask, path_weights(edge_mask(self, edges, x), edges, mask.edge_index, len(x), self.hops)[:, None]

    def _blend(self, x: Tensor, mask: Mask, bases: Tensor, explained: Tensor | None) -> Tensor:
        """Sum once for each column of `bases` `[E, P]`, and then mix the channels."""
        exact = torch.promote_types(x.dtype, torch.float32)
        bases = bases if explained is None else bases * explained
        if use_kernels(x):
            sums = basis_sums(x.to(exact), bases.to(exact), mask).flatten(1)
        else:
            sums = self.propagate(mask.edge_index, x=x.to(exact), bases=bases.to(exact), offset=None)
        return self._biased(sums.to(self.weight.dtype) @ self.weight.flatten(0, 1))

    def _biased(self, out: Tensor) -> Tensor:
        return out if self.bias is None else out + self.bias

    def message(self, x_j: Tensor, bases: Tensor | None, offset: Tensor | None) -> Tensor:
        if bases is not None:
            x_j = (bases[:, :, None] * x_j[:, None]).flatten(1)
        if offset is None:
            return x_j
        if torch.compiler.is_compiling():  # Fused, so the matrices are never gathered.
            return (x_j[:, :, None] * self.weight[offset]).sum(1)
        # Edges come sorted by offset, so each matrix that is used multiplies one block of them.
        used, sizes = torch.unique_consecutive(offset, return_counts=True)
        blocks = zip(x_j.split(sizes.tolist()), self.weight.index_select(0, used), strict=True)
        return torch.cat([block @ matrix for block, matrix in blocks]).to(self.weight.dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, hops={self.hops})"


class SuperpixelConv(_MaskedConv):
    r"""A convolution over superpixels, with its own weights for each direction in their seed grid.

    .. math::
        x'_i = b + \sum_{j:\, d(i, j) \le K} x_j C_{(s_j - s_i) \bmod M}, \qquad C_m = \sum_p B_{mp} T_p

    for hop distance d and slots s. A node's slot is its cell in the seed grid, counted row by row. A difference of
    slots means one direction only if all graphs share that grid, so build them with the same `grid_shape=`.

    Paper: Suzuki, "Convolutional Neural Networks with Superpixels", 2021, eq. 4.23 and 4.31

    Args:
        in_channels: The columns of `x`.
        out_channels: The columns of the result.
        num_slots: M, the number of cells in the seed grid.
        hops: K, how many edges away a neighbour may be.
        num_bases: P, the number of matrices that all M offsets blend, which saves weights. Then `bases` is B
            `[M, P]` and `weight` is T `[P, in, out]`. With None, `weight` is C `[M, in, out]`.
        bias: Add the learned b.

    Shapes:
        x `[N, in_channels]`, edge_index `[2, E]` or a `Neighborhoods`, slot `[N]` -> `[N, out_channels]`

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> graph = sg.image_to_graph(np.zeros((16, 16, 3), np.uint8), grid_shape=(4, 4))
        >>> layer = sg.nn.SuperpixelConv(graph.num_node_features, 8, num_slots=16, num_bases=4)
        >>> layer(graph.x, graph.edge_index, graph.slot).shape
        torch.Size([16, 8])
    """

    _dilated = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_slots: int,
        hops: int = 1,
        num_bases: int | None = None,
        bias: bool = True,
    ) -> None:
        num_slots = as_count(num_slots, "num_slots")
        matrices = num_slots if num_bases is None else as_count(num_bases, "num_bases")
        super().__init__(in_channels, out_channels, matrices, hops, self._dilated, bias)
        self.num_slots, self.num_bases = num_slots, num_bases
        self.bases = None if num_bases is None else nn.Parameter(torch.empty(num_slots, num_bases))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        # Superpixels have about six neighbours, and 6k lie k hops away.
        heard = 1 + (6 * self.hops if self.dilated else 3 * self.hops * (self.hops + 1))
        self._reset_mixing(self.num_bases or heard)
        if self.bases is not None:
            nn.init.normal_(self.bases, std=heard**-0.5)

    def forward(self, x: Tensor, edge_index: Tensor | Neighborhoods, slot: Tensor) -> Tensor:
        mask, explained = self._mask(x, edge_index)
        slot = self._checked(slot, x.size(0))
        offset = slot.index_select(0, mask.edge_index[0]) - slot.index_select(0, mask.edge_index[1])
        offset = offset + (offset < 0) * self.num_slots
        if self.bases is not None:
            return self._blend(x, mask, self.bases.index_select(0, offset), explained)
        offset, order = offset.sort(stable=True)
        explained = None if explained is None else explained[order]
        return self._biased(self.propagate(mask.edge_index[:, order], x=x, bases=explained, offset=offset))

    def _checked(self, slot: Tensor, count: int) -> Tensor:
        if not is_integer(slot) or slot.shape != (count,):
            raise ValueError(f"slot must be {count} integers, one for each node. Build the graph with grid_shape=.")
        return in_range(
            slot, "slot", self.num_slots, "Pass the number of cells in the graph's grid_shape as num_slots."
        )


class DilatedSuperpixelConv(SuperpixelConv):
    r"""`SuperpixelConv` over the node itself and the ring of nodes exactly `hops` away, which sees further for less.

    .. math::
        x'_i = b + \sum_{j:\, d(i, j) \in \{0, K\}} x_j C_{(s_j - s_i) \bmod M}

    for hop distance d and slots s. Build all graphs with the same `grid_shape=`, which gives them `slot`.

    Paper: Suzuki, "Convolutional Neural Networks with Superpixels", 2021, eq. 4.27

    Args:
        in_channels: The columns of `x`.
        out_channels: The columns of the result.
        num_slots: M, the number of cells in the seed grid.
        hops: K, the ring's distance in edges.
        num_bases: Blend the M matrices C from this many, which saves weights. With None, each is learned.
        bias: Add the learned b.

    Shapes:
        x `[N, in_channels]`, edge_index `[2, E]` or a `Neighborhoods`, slot `[N]` -> `[N, out_channels]`

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> graph = sg.image_to_graph(np.zeros((16, 16, 3), np.uint8), grid_shape=(4, 4))
        >>> layer = sg.nn.DilatedSuperpixelConv(graph.num_node_features, 8, num_slots=16, hops=2)
        >>> layer(graph.x, graph.edge_index, graph.slot).shape
        torch.Size([16, 8])
    """

    _dilated = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_slots: int,
        hops: int = 2,
        num_bases: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, num_slots, hops, num_bases, bias)


class OffsetConv(_MaskedConv):
    r"""A convolution over superpixels whose weights depend on where each neighbour's centroid lies.

    .. math::
        x'_i = b + n_i^{-1/2} \sum_{j} \sum_k f_k\left(\frac{p_j - p_i}{r_i}\right) x_j T_k

    The sum is over n nodes j: node i and its neighbours, whose mean distance from it is r. A small MLP f turns the
    offset between centroids p into a blend of the matrices T. Unlike `SuperpixelConv` it needs no slots, and does
    not depend on the order of the nodes or the scale of the image.

    Args:
        in_channels: The columns of `x`.
        out_channels: The columns of the result.
        hops: How many edges away a neighbour may be.
        num_bases: The number of matrices T.
        bias: Add the learned b.
        dilated: Use only the node itself and those exactly `hops` away.
        dim: 2, or 3 for a volume.

    Shapes:
        x `[N, in_channels]`, edge_index `[2, E]` or a `Neighborhoods`, pos `[N, dim]` -> `[N, out_channels]`

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 1], [2, 2, 1]])
        >>> sg.nn.OffsetConv(graph.num_node_features, 8)(graph.x, graph.edge_index, graph.pos).shape
        torch.Size([3, 8])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hops: int = 1,
        num_bases: int = 9,
        bias: bool = True,
        *,
        dilated: bool = False,
        dim: int = 2,
    ) -> None:
        super().__init__(in_channels, out_channels, as_count(num_bases, "num_bases"), hops, dilated, bias)
        self.dim = dim
        self.hidden, self.bases = nn.Linear(dim, 16), nn.Linear(16, num_bases)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self._reset_mixing(len(self.weight))
        nn.init.normal_(self.hidden.weight, std=1.5)
        nn.init.normal_(self.hidden.bias, std=0.5)
        nn.init.normal_(self.bases.weight, std=0.2)
        nn.init.zeros_(self.bases.bias)

    def forward(self, x: Tensor, edge_index: Tensor | Neighborhoods, pos: Tensor) -> Tensor:
        mask, explained = self._mask(x, edge_index)
        if not isinstance(pos, Tensor) or pos.shape != (x.size(0), self.dim):
            raise ValueError(f"pos must be the nodes' centroids, [{len(x)}, {self.dim}].")
        source, target = mask.edge_index[0], mask.edge_index[1]
        pos = pos.to(torch.promote_types(pos.dtype, torch.float32))
        offset, heard = pos.index_select(0, source) - pos.index_select(0, target), mask.first.diff().to(pos.dtype)
        reach = torch.zeros_like(heard).index_add(0, target, offset.norm(dim=1)) / (heard - 1).clamp(min=1)
        offset = offset / reach.clamp(min=1e-12).index_select(0, target)[:, None]
        bases = self.bases(self.hidden(offset.to(self.weight.dtype)).relu())
        return self._blend(x, mask, bases * heard.rsqrt().index_select(0, target)[:, None], explained)
