"""The network that classifies nodes or whole graphs."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import scatter

from spixgraph.models.layers import DILATIONS, GraphLayer, Structure
from spixgraph.nn.edge_classifier import mlp
from spixgraph.nn.neighborhoods import Neighborhoods
from spixgraph.nn.standardize import Standardize

_EDGE_WIDTH = 16


class _EdgeMessages(nn.Module):
    """What nodes learn from their edges' features: a summary of their own, and whom to listen to in each layer."""

    def __init__(self, edge_channels: int, width: int, num_layers: int) -> None:
        super().__init__()
        self.standardize = Standardize(edge_channels)
        self.encoder = mlp(edge_channels, _EDGE_WIDTH, _EDGE_WIDTH + num_layers)
        self.summary = nn.Linear(_EDGE_WIDTH, width)
        self.heard = nn.ModuleList(nn.Linear(width, width) for _ in range(num_layers))

    def forward(self, edge_index: Tensor, edge_attr: Tensor | None, count: int) -> tuple[Tensor, Tensor]:
        """A summary `[N, width]`, and each edge's weight in each layer `[E, num_layers]`."""
        expected = edge_index.size(1), len(self.standardize.mean)
        if edge_attr is None or edge_attr.shape != expected:
            raise ValueError(f"this network needs edge_attr of shape {list(expected)}.")
        states, gates = self.encoder(self.standardize(edge_attr)).float().tensor_split([_EDGE_WIDTH], 1)
        return self.summary(scatter(states, edge_index[1], 0, count, "mean")).float(), gates.sigmoid()

    def hear(self, depth: int, h: Tensor, edge_index: Tensor, gates: Tensor) -> Tensor:
        messages = gates[:, depth, None] * h.index_select(0, edge_index[0])
        return self.heard[depth](scatter(messages, edge_index[1], 0, len(h), "mean"))


class ClassNet(nn.Module):
    """Residual graph layers on standardised features. Each also sees the mean of its graph's nodes.

    Args:
        layer: "offset", "sc", "dsc", "gcn", "sage" or "gat". Dilations cycle through 1, 2 and 4.
        whole_graphs: Give logits for each graph, from the mean and maximum of its nodes.
        num_slots: The cells in the seed grid, for "sc" and "dsc".
        dim: The number of columns of `pos`.
        dropout: The share of input columns that each training step hides.
        edge_channels: The columns of `edge_attr`, which then weigh what each node hears from each neighbour.
        node_channels, num_classes: The columns of `x`, and of the result.
        hidden_channels, num_layers: The width and the depth.
        num_bases: For our own layers. None gives "sc" and "dsc" full circulants.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> graph = sg.image_to_graph(image, 100)
        >>> network = sg.models.ClassNet(9, 5, edge_channels=2)
        >>> network(graph.x, graph.edge_index, graph.pos, edge_attr=graph.edge_attr).shape
        torch.Size([100, 5])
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
        edge_channels: int = 0,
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
        self.edges = _EdgeMessages(edge_channels, width, num_layers) if edge_channels else None

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        pos: Tensor | None,
        slot: Tensor | None = None,
        batch: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """Classify.

        Args:
            x, edge_index: `[N, node_channels]` and `[2, E]`.
            pos: `[N, dim]`, for the offset layer.
            slot: `[N]`, for sc and dsc.
            batch: `[N]`, each node's graph.
            edge_attr: `[E, edge_channels]`, if there are such.

        Returns:
            Float32 logits `[N, num_classes]`, or `[B, num_classes]` for whole graphs.
        """
        batch = edge_index.new_zeros(len(x)) if batch is None else batch
        structure = Structure(Neighborhoods(edge_index, len(x)), pos, slot)
        nodes = self.encoder(self.standardize(x)).float()
        if self.edges is not None:
            summary, gates = self.edges(edge_index, edge_attr, len(x))
            nodes = nodes + summary
        for depth, layer in enumerate(self.layers):
            h = self.norms[depth](nodes)
            context = self.contexts[depth](scatter(h, batch, reduce="mean")).float().index_select(0, batch)
            if self.edges is not None:
                context = context + self.edges.hear(depth, h, edge_index, gates)
            nodes = nodes + self.updates[depth](torch.cat([h, functional.gelu(layer(h, structure) + context)], 1))
        h = self.norms[-1](nodes)
        if self.whole_graphs:
            h = torch.cat([scatter(h, batch, reduce=reduce) for reduce in ("mean", "max")], 1)
        return self.head(h).float()
