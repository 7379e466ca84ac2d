"""The network of a merge model."""

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from spixgraph.nn.edge_classifier import EdgeClassifier, mlp
from spixgraph.nn.standardize import Standardize

# How regions differ within an image carries over to new scenes better than what the image shows.
_CENTRING = 0.7
_LANDMARKS = 200


class _Member(nn.Module):
    def __init__(self, node_channels: int, edge_channels: int, width: int, num_layers: int, embedding: int) -> None:
        super().__init__()
        self.classifier = EdgeClassifier(node_channels, edge_channels, width, num_layers)
        self.from_states = nn.Sequential(nn.LayerNorm(width), mlp(width, width, embedding))
        self.from_features = nn.Linear(node_channels, embedding, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> tuple[Tensor, Tensor]:
        logits, states = self.classifier.logits_and_states(x, edge_index, edge_attr)
        return logits.float(), self.from_states(states).float() + 0.3 * self.from_features(x).float()


class MergeNet(nn.Module):
    """An ensemble of `EdgeClassifier`s. Each also places the nodes so that distance predicts "same segment"."""

    def __init__(
        self,
        node_channels: int,
        edge_channels: int,
        hidden_channels: int = 64,
        num_layers: int = 3,
        embedding_channels: int = 32,
        members: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.standardize_nodes, self.standardize_edges = Standardize(node_channels, dropout), Standardize(edge_channels)
        sizes = node_channels, edge_channels, hidden_channels, num_layers, embedding_channels
        self.members = nn.ModuleList(_Member(*sizes) for _ in range(members))

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each member's merge logits `[members, E]` and places `[members, N, embedding_channels]`."""
        batch = edge_index.new_zeros(len(x)) if batch is None else batch
        shift = _CENTRING * (scatter(x, batch, reduce="mean") - self.standardize_nodes.mean)
        x, edge_attr = x - shift.index_select(0, batch), self.standardize_edges(edge_attr)
        outputs = [member(self.standardize_nodes(x), edge_index, edge_attr) for member in self.members]
        logits, places = zip(*outputs, strict=True)
        return torch.stack(logits), torch.stack(places)


def together(a: Tensor, b: Tensor) -> Tensor:
    """The probability `[members, A, B]` that two nodes lie in one segment, from their places."""
    squares = a.square().sum(2)[:, :, None] + b.square().sum(2)[:, None] - 2 * a @ b.mT
    return squares.clamp(min=0).mul(-4 / a.size(2)).exp()


def linear_embedding(places: Tensor) -> Tensor:
    """`[N, K]` whose dot products approximate the members' mean of `together`, by Nystroem's method.

    The mean over all pairs of two regions then needs only each region's mean row, and no N by N table.
    """
    step = -(-places.size(1) // _LANDMARKS)
    to_landmarks = together(places, places[:, ::step]).mean(0).cpu()
    values, vectors = torch.linalg.eigh(to_landmarks[::step].double())
    kept = values > 1e-3
    return to_landmarks @ (vectors[:, kept] / values[kept].sqrt()).float()
