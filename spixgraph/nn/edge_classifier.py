"""A network that says which neighbouring regions belong together."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from spixgraph.nn.explaining import Explainable, edge_mask, pair_weights
from spixgraph.nn.indices import checked_edges


def mlp(in_channels: int, hidden_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_channels, hidden_channels), nn.GELU(), nn.Linear(hidden_channels, out_channels))


class EdgeClassifier(Explainable):
    r"""Scores each edge, symmetrically in its two nodes. A positive logit means "merge".

    Each round updates the state e of every pair of neighbours, and then the state h of every node:

    .. math::
        e_{ij} \leftarrow e_{ij} + f(e_{ij}, h_i + h_j, |h_i - h_j|), \qquad
        h_i \leftarrow h_i + g(h_i, \operatorname{mean}_j e_{ij}, \operatorname{mean}_j \sigma(w e_{ij}) h_j)

    where f and g are small MLPs. The two directions of an edge are one pair: their features are averaged and
    their logits are equal.

    Args:
        node_channels: The columns of `x`.
        edge_channels: The columns of `edge_attr`. With 0, none need be passed.
        hidden_channels: The width of the states.
        num_layers: The number of rounds.

    Shapes:
        x `[N, node_channels]`, edge_index `[2, E]`, edge_attr `[E, edge_channels]` -> logits `[E]`

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 1, 2]])  # Its edges are 0-1, 1-0, 1-2 and 2-1.
        >>> classifier = sg.nn.EdgeClassifier(graph.num_node_features, graph.num_edge_features)
        >>> classifier(graph.x, graph.edge_index, graph.edge_attr).shape
        torch.Size([4])
    """

    def __init__(self, node_channels: int, edge_channels: int, hidden_channels: int = 96, num_layers: int = 3) -> None:
        super().__init__(aggr="mean")
        width = hidden_channels
        self.node_channels, self.edge_channels = node_channels, edge_channels
        self.node_encoder = mlp(node_channels, width, width)
        self.edge_encoder = mlp(edge_channels + 1, width, width)
        self.node_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(num_layers))
        self.edge_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(num_layers))
        self.edge_updates = nn.ModuleList(mlp(3 * width, width, width) for _ in range(num_layers))
        self.gates = nn.ModuleList(nn.Linear(width, 1) for _ in range(num_layers - 1))
        self.node_updates = nn.ModuleList(mlp(3 * width, width, width) for _ in range(num_layers - 1))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.LayerNorm):
                module.reset_parameters()

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        return self.logits_and_states(x, edge_index, edge_attr)[0]

    def logits_and_states(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None) -> tuple[Tensor, Tensor]:
        """Score the edges, and also give the nodes' final states, for a head of your own.

        Args:
            x: `[N, node_channels]`.
            edge_index: `[2, E]`.
            edge_attr: `[E, edge_channels]`, or None if that is 0.

        Returns:
            The logits `[E]` and the states `[N, hidden_channels]`.

        Example:
            >>> import torch
            >>> import spixgraph as sg
            >>> classifier = sg.nn.EdgeClassifier(3, 0, hidden_channels=8)
            >>> logits, states = classifier.logits_and_states(torch.rand(2, 3), torch.tensor([[0, 1], [1, 0]]), None)
            >>> states.shape
            torch.Size([2, 8])
        """
        edge_index = checked_edges(edge_index, x.size(0))
        if edge_attr is None:
            edge_attr = x.new_empty(edge_index.size(1), 0)
        expected = (self.node_channels,), (edge_index.size(1), self.edge_channels)
        if (x.shape[1:], edge_attr.shape) != expected:
            raise ValueError(
                f"x is {list(x.shape)} and edge_attr {list(edge_attr.shape)}, but this classifier "
                f"takes [N, {self.node_channels}] and {list(expected[1])}. Pass a row for each edge."
            )
        low, high = torch.minimum(*edge_index), torch.maximum(*edge_index)
        keys, pair_of_edge = torch.unique(low * len(x) + high, return_inverse=True)
        pairs = torch.stack([keys // len(x), keys % len(x)])
        both_ways = torch.cat([pairs, pairs.flip(0)], 1)
        weight = None
        if self.explain:
            weight = pair_weights(edge_mask(self, edge_index, x), edge_index, pair_of_edge, len(keys))[:, None]

        attributes = scatter(edge_attr, pair_of_edge, 0, len(keys), "mean")
        # The constant column lets a graph have no edge features at all.
        edges = self.edge_encoder(torch.cat([attributes, attributes.new_ones(len(keys), 1)], 1))
        nodes = self.node_encoder(x)
        for layer, update in enumerate(self.edge_updates):
            h = self.node_norms[layer](nodes)
            edges = edges + update(self.edge_updater(pairs, h=h, state=self.edge_norms[layer](edges)))
            if layer < len(self.node_updates):
                state, gate = edges.repeat(2, 1), self.gates[layer](edges).sigmoid().repeat(2, 1)
                if weight is not None:
                    state, gate = weight * state, weight * gate
                heard = self.propagate(both_ways, h=h, state=state, gate=gate)
                nodes = nodes + self.node_updates[layer](torch.cat([h, heard], 1))
        return self.head(edges).squeeze(1).index_select(0, pair_of_edge), nodes

    def edge_update(self, h_i: Tensor, h_j: Tensor, state: Tensor) -> Tensor:
        return torch.cat([state, h_i + h_j, (h_i - h_j).abs()], 1)

    def message(self, h_j: Tensor, state: Tensor, gate: Tensor) -> Tensor:
        return torch.cat([state, gate * h_j], 1)
