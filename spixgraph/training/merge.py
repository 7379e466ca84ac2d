"""The merge task: which neighbouring superpixels lie in one segment."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch

from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.graph.targets import majorities
from spixgraph.models.merge_net import MergeNet, together
from spixgraph.pipelines.graph_segmenter import GraphSegmenter
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.training.cuts import Judged, best_cut, report_cut
from spixgraph.training.task import Task, need_truths

_ANCHORS, _NEARNESS, _PAIR_WEIGHT = 64, 4, 0.3
_MERGING = {"embedding_weight": 0.4, "size_power": 0.1}


class MergeTask(Task):
    """Trains `MergeNet`, and chooses the default threshold on the validation images."""

    pipeline = Segmenter
    recipe = "dino"
    settings: ClassVar = {"epochs": 4, "batch_size": 1, "learning_rate": 2e-3, "weight_decay": 0.3}
    options: ClassVar = {"hidden_channels": 64, "num_layers": 3, "embedding_channels": 32, "members": 4, "dropout": 0.3}

    def __init__(self, *shared: Any, **options: Any) -> None:
        super().__init__(*shared)
        train = self.train
        need_truths(train.has_truths)
        network = {"node_channels": len(train.columns.node), "edge_channels": len(train.columns.edge), **options}
        self.config |= {"network": network, "merging": _MERGING}
        self.model = MergeNet(**network)
        self.model.standardize_nodes.set(train.x_mean, train.x_std)
        self.model.standardize_edges.set(train.edge_attr_mean, train.edge_attr_std)

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        batch = Batch.from_data_list([self.train[index] for index in indices]).to(self.device)
        logits, places = model(batch.x, batch.edge_index, batch.edge_attr, batch.batch)
        with torch.autocast(self.device.type, enabled=False):
            weight = batch.edge_length.clamp(min=1).sqrt() * batch.edge_mask
            edges = functional.binary_cross_entropy_with_logits(
                logits, batch.edge_label.expand_as(logits), reduction="none"
            )
            sizes = batch.ptr.diff().tolist()
            pairs = sum(map(self._pair_loss, indices, places.split(sizes, 1), batch.pos.split(sizes)))
        return (edges @ weight).mean() / weight.sum().clamp(min=1) + _PAIR_WEIGHT * pairs / len(indices)

    def _pair_loss(self, index: int, places: Tensor, pos: Tensor) -> Tensor:
        """The cross-entropy between a few random nodes and all nodes. Near pairs, which merge first, count more."""
        segments = torch.from_numpy(majorities(self.train.overlaps(index), len(pos)).T).to(self.device)
        anchors = torch.randint(len(pos), (_ANCHORS,)).to(self.device)
        labelled = (segments >= 0).float()
        voters = labelled[:, anchors].T @ labelled
        votes = sum((each[anchors, None] == each) * known for each, known in zip(segments, labelled, strict=True))
        squares = torch.cdist(pos[anchors], pos).square()
        weight = voters.clamp(max=1) / (1 + _NEARNESS * squares / squares.mean().clamp(min=1e-6))
        probability = together(places[:, anchors], places).mul(0.9998).add(0.0001)
        share = (votes / voters.clamp(min=1)).expand_as(probability)
        return functional.binary_cross_entropy(probability, share, weight / weight.mean().clamp(min=1e-6))

    def validate(self) -> dict[str, float]:
        segmenter = GraphSegmenter(self.model, self.config | {"threshold": 0.5})
        return best_cut(_of_graphs(segmenter, self.val))

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.config |= {"threshold": metrics["threshold"]}
        super().save(folder, metrics)

    @staticmethod
    def evaluate(segmenter: Segmenter, dataset: GraphFolder) -> dict[str, float]:
        return report_cut(_of_graphs(segmenter, dataset), segmenter.threshold)


def _of_graphs(segmenter: Segmenter, dataset: GraphFolder) -> Iterator[Judged]:
    """The stored overlaps give exact pixel scores, with no pixel map."""
    need_truths(dataset.has_truths)
    return ((segmenter.agglomerate(dataset[index]), dataset.overlaps(index)) for index in range(len(dataset)))
