"""The network of a merge model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.nn.edge_classifier import EdgeClassifier, mlp
from spixgraph.nn.standardize import Standardize


class MergeNet(nn.Module):
    """An `EdgeClassifier` on standardised features, with a second head that embeds the nodes.

    The dot product of two embeddings is the probability that their nodes lie in one segment, adjacent or
    not. Being linear, its mean over all pairs of two regions needs only each region's mean embedding.
    """

    def __init__(
        self,
        node_channels: int,
        edge_channels: int,
        hidden_channels: int = 96,
        num_layers: int = 3,
        embedding_channels: int = 64,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.standardize_nodes, self.standardize_edges = Standardize(node_channels), Standardize(edge_channels)
        self.dropout = dropout
        self.classifier = EdgeClassifier(node_channels, edge_channels, hidden_channels, num_layers)
        self.embed = nn.Sequential(
            nn.LayerNorm(hidden_channels), mlp(hidden_channels, hidden_channels, embedding_channels)
        )

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> tuple[Tensor, Tensor]:
        """Merge logits `[E]`, and non-negative embeddings `[N, embedding_channels]` of length 1."""
        x = self.standardize_nodes(x)
        if self.training and self.dropout:  # Whole columns: neighbours would fill in for single values.
            x = x * functional.dropout(torch.ones_like(x[:1]), self.dropout)
        logits, states = self.classifier.logits_and_states(x, edge_index, self.standardize_edges(edge_attr))
        return logits.float(), (self.embed(states).float().mul(4).log_softmax(1) / 2).exp()
