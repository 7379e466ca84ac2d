"""The merge task: which neighbouring superpixels lie in one segment."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.graph.targets import majorities
from spixgraph.models.merge_net import same_segment_probability
from spixgraph.models.on_batches import MergeNetOnBatches, edge_logits, positions
from spixgraph.models.own_networks import NetworkFactory
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.training.data.ready import Graphs
from spixgraph.training.options import Count, Dropout, Settings, TaskOptions
from spixgraph.training.task import Task
from spixgraph.training.tasks.cuts import Judged, best_cut, report_cut

_ANCHORS, _NEARNESS, _PAIR_WEIGHT = 64, 4, 0.3
_MERGING = {"embedding_weight": 0.4, "size_power": 0.1}


@dataclass(frozen=True)
class MergeOptions(TaskOptions):
    """The options of `merge`, which are those of `models.MergeNet`.

    Attributes:
        hidden_channels, num_layers: The width and depth of each edge classifier.
        embedding_channels: The size of the embedding that scores any pair of nodes.
        members: The classifiers in the ensemble.
        dropout: The share of the nodes' columns that each step hides.
    """

    hidden_channels: Count = 64
    num_layers: Count = 3
    embedding_channels: Count = 32
    members: Count = 4
    dropout: Dropout = 0.3


class MergeTask(Task, name="merge"):
    """Trains a scorer of edges, and chooses the default threshold on the validation images."""

    Options, predictor = MergeOptions, Segmenter
    settings = Settings(epochs=4, batch_size=1, learning_rate=2e-3, weight_decay=0.3)
    recipe, variants, needs_truths, labels_are_classes = "dino", None, True, False
    network_options = tuple(each.name for each in fields(MergeOptions))

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        return MergeNetOnBatches(**record.network)

    def prepare(self, network: NetworkFactory | None) -> None:
        self.check_truths(self.train.has_truths)
        self.train.overlaps(0)  # Refuses graphs without edge labels.
        self._update(merging=_MERGING)
        self._make_graph_network(network, 1, {})

    def batch(self, indices: list[int]) -> tuple[Any, list[int]]:
        return super().batch(indices), indices

    def loss(self, network: nn.Module, batch: tuple[Any, list[int]]) -> Tensor:
        graphs, indices = batch
        logits, embedding = edge_logits(network(graphs), graphs)
        with torch.autocast(self.device.type, enabled=False):
            weight = graphs.edge_mask * (graphs.edge_length.clamp(min=1).sqrt() if "edge_length" in graphs else 1.0)
            targets = graphs.edge_label.expand_as(logits)
            edges = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
            loss = (edges @ weight).mean() / weight.sum().clamp(min=1)
            if embedding is None:
                return loss
            sizes = graphs.ptr.diff().tolist()
            pos = positions(graphs).float() if "pos" in graphs else weight.new_zeros(graphs.num_nodes, 1)
            pairs = sum(map(self._pair_loss, indices, embedding.split(sizes, 1), pos.split(sizes)))
        return loss + _PAIR_WEIGHT * pairs / len(indices)

    def _pair_loss(self, index: int, embedding: Tensor, pos: Tensor) -> Tensor:
        """The cross-entropy between a few random nodes and all nodes. Near pairs, which merge first, count more."""
        segments = torch.from_numpy(majorities(self.train.overlaps(index), len(pos)).T).to(self.device)
        anchors = torch.randint(len(pos), (_ANCHORS,)).to(self.device)
        labelled = (segments >= 0).float()
        voters = labelled[:, anchors].T @ labelled
        votes = sum((each[anchors, None] == each) * known for each, known in zip(segments, labelled, strict=True))
        squares = torch.cdist(pos[anchors], pos).square()
        weight = voters.clamp(max=1) / (1 + _NEARNESS * squares / squares.mean().clamp(min=1e-6))
        probability = same_segment_probability(embedding[:, anchors], embedding).mul(0.9998).add(0.0001)
        share = (votes / voters.clamp(min=1)).expand_as(probability)
        return functional.binary_cross_entropy(probability, share, weight / weight.mean().clamp(min=1e-6))

    def validate(self) -> dict[str, float]:
        return best_cut(self._judged(self.trained(), self.val))

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self._update(threshold=metrics["threshold"])
        super().save(folder, metrics)

    def evaluate(self, model: Segmenter, data: Graphs) -> dict[str, float]:
        return report_cut(self._judged(model, data), model.threshold)

    def _judged(self, segmenter: Segmenter, graphs: Graphs) -> Iterator[Judged]:
        """The stored overlaps give exact pixel scores, with no pixel map."""
        self.check_truths(graphs.has_truths)
        return ((segmenter.agglomerate(graphs[index]), graphs.overlaps(index)) for index in range(len(graphs)))
