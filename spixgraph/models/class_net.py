"""The network that classifies nodes or whole graphs."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import scatter

from spixgraph.models.layers import DILATIONS, GraphLayer, Structure
from spixgraph.nn.edge_classifier import mlp
from spixgraph.nn.neighborhoods import Neighborhoods
from spixgraph.nn.standardize import Standardize


class ClassNet(nn.Module):
    """Residual graph layers on standardised features. Each also sees the mean of its graph's nodes.

    Args:
        layer: "offset", "sc", "dsc", "gcn", "sage" or "gat". Dilations cycle through 1, 2 and 4.
        whole_graphs: Give logits for each graph, from the mean and maximum of its nodes.
        num_slots: The cells in the seed grid, for "sc" and "dsc".
        dim: The number of columns of `pos`.
        dropout: The share of input columns that each training step hides.
    """

    def __init__(
        self,
        node_channels: int,
        num_classes: int,
        layer: str = "offset",
        hidden_channels: int = 64,
        num_layers: int = 3,
        num_bases: int | None = 9,
        dropout: float = 0.0,
        whole_graphs: bool = False,
        num_slots: int = 1,
        dim: int = 2,
    ) -> None:
        super().__init__()
        width, depths = hidden_channels, range(num_layers)
        self.whole_graphs = whole_graphs
        self.standardize = Standardize(node_channels, dropout)
        self.encoder = mlp(node_channels, 2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(num_layers + 1))
        self.layers = nn.ModuleList(
            GraphLayer(layer, width, DILATIONS[depth % len(DILATIONS)], num_bases, num_slots, dim) for depth in depths
        )
        self.contexts = nn.ModuleList(nn.Linear(width, width) for _ in depths)
        self.updates = nn.ModuleList(mlp(2 * width, 2 * width, width) for _ in depths)
        self.head = mlp(2 * width, 2 * width, num_classes) if whole_graphs else nn.Linear(width, num_classes)

    def forward(
        self, x: Tensor, edge_index: Tensor, pos: Tensor, slot: Tensor | None = None, batch: Tensor | None = None
    ) -> Tensor:
        """Float32 logits `[N, num_classes]`, or `[B, num_classes]` for whole graphs."""
        batch = edge_index.new_zeros(len(x)) if batch is None else batch
        structure = Structure(Neighborhoods(edge_index, len(x)), pos, slot)
        nodes = self.encoder(self.standardize(x)).float()
        for depth, layer in enumerate(self.layers):
            h = self.norms[depth](nodes)
            context = self.contexts[depth](scatter(h, batch, reduce="mean")).float().index_select(0, batch)
            nodes = nodes + self.updates[depth](torch.cat([h, functional.gelu(layer(h, structure) + context)], 1))
        h = self.norms[-1](nodes)
        if self.whole_graphs:
            h = torch.cat([scatter(h, batch, reduce=reduce) for reduce in ("mean", "max")], 1)
        return self.head(h).float()
