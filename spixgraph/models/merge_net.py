"""The network of a merge model."""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from spixgraph.core.arrays import to_numpy
from spixgraph.core.jit import kernel
from spixgraph.nn.edge_classifier import EdgeClassifier, mlp
from spixgraph.nn.standardize import Standardize

# How regions differ within an image carries over to new scenes better than what the image shows.
_CENTRING = 0.7
_MOST_RANK, _UNEXPLAINED = 192, 0.1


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
    """An ensemble of `EdgeClassifier`s. Each also embeds the nodes, so that distance predicts "same segment".

    Args:
        node_channels, edge_channels: The columns of `x` and `edge_attr`.
        hidden_channels, num_layers: Each classifier's width and depth.
        embedding_channels: The size of each embedding.
        members: The number of classifiers.
        dropout: The share of the nodes' columns that each training step hides.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> graph = sg.image_to_graph(image, 100)
        >>> logits, embedding = sg.models.MergeNet(9, 2, members=3)(graph.x, graph.edge_index, graph.edge_attr)
        >>> logits.shape == (3, graph.num_edges), embedding.shape
        (True, torch.Size([3, 100, 32]))
    """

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
        """Score the edges.

        Args:
            x, edge_index, edge_attr: `[N, node_channels]`, `[2, E]` and `[E, edge_channels]`.
            batch: `[N]`, each node's graph.

        Returns:
            Each member's merge logits `[members, E]` and embedding `[members, N, embedding_channels]`.
        """
        batch = edge_index.new_zeros(len(x)) if batch is None else batch
        shift = _CENTRING * (scatter(x, batch, reduce="mean") - self.standardize_nodes.mean)
        x, edge_attr = x - shift.index_select(0, batch), self.standardize_edges(edge_attr)
        outputs = [member(self.standardize_nodes(x), edge_index, edge_attr) for member in self.members]
        logits, embeddings = zip(*outputs, strict=True)
        return torch.stack(logits), torch.stack(embeddings)


def same_segment_probability(a: Tensor, b: Tensor) -> Tensor:
    """The probability `[members, A, B]` that two nodes lie in one segment, from their embeddings."""
    squares = a.square().sum(2)[:, :, None] + b.square().sum(2)[:, None] - 2 * a @ b.mT
    return squares.clamp(min=0).mul(-4 / a.size(2)).exp()


def linear_embedding(embedding: Tensor) -> np.ndarray:
    """`[N, K]` whose dot products approximate the members' mean of `same_segment_probability`.

    The mean over all pairs of two regions then needs only each region's mean row, and no N by N table.
    """
    return _pivoted_cholesky(to_numpy((embedding * (4 / embedding.size(2)) ** 0.5).mT.contiguous()), _MOST_RANK).T


@kernel
def _pivoted_cholesky(embedding: np.ndarray, most: int) -> np.ndarray:
    """Each row explains the node that is worst explained so far, so a small object gets a row of its own."""
    members, channels, count = embedding.shape
    rows, rest = np.zeros((most, count), np.float32), np.ones(count, np.float32)
    for rank in range(most):
        pivot, row = rest.argmax(), rows[rank]
        if rest[pivot] < _UNEXPLAINED:
            return rows[:rank]
        for member in range(members):
            squares = np.zeros(count, np.float32)
            for channel in range(channels):
                values, centre = embedding[member, channel], embedding[member, channel, pivot]
                for node in range(count):
                    squares[node] += (values[node] - centre) ** 2
            for node in range(count):
                row[node] += np.exp(-squares[node]) / np.float32(members)
        for earlier in rows[:rank]:
            weight = earlier[pivot]
            for node in range(count):
                row[node] -= weight * earlier[node]
        scale = np.float32(1) / np.sqrt(rest[pivot])
        for node in range(count):
            row[node] *= scale
            rest[node] -= row[node] ** 2
    return rows
