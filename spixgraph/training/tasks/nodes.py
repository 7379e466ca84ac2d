"""The task that classifies nodes, and what it shares with that for whole graphs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.core.arrays import to_numpy
from spixgraph.core.overlap import Overlap
from spixgraph.models.layers import CIRCULANT_LAYERS, GRAPH_LAYERS
from spixgraph.models.on_batches import ClassNetOnBatches, checked_logits
from spixgraph.models.own_networks import NetworkFactory
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.predictor import Predictor
from spixgraph.training.data.ready import Graphs
from spixgraph.training.options import Between, Count, Dropout, OneOf, Settings, TaskOptions
from spixgraph.training.task import Task
from spixgraph.training.tasks.labels import class_scores, classes_of, model_classes


@dataclass(frozen=True)
class ClassNetOptions(TaskOptions):
    """The options of `graphs`, which are those of `models.ClassNet`.

    Attributes:
        layer: "offset", "sc", "dsc", "gcn", "sage" or "gat".
        hidden_channels, num_layers: The network's width and depth.
        num_bases: For our own layers. None gives "sc" and "dsc" full circulants.
        dropout: The share of the nodes' columns that each step hides.
    """

    layer: Annotated[str, OneOf(GRAPH_LAYERS)] = "offset"
    hidden_channels: Count = 64
    num_layers: Count = 3
    num_bases: Count | None = 9
    dropout: Dropout = 0.0


@dataclass(frozen=True)
class NodeOptions(ClassNetOptions):
    """The options of `nodes`, beside those of `ClassNetOptions`.

    Attributes:
        balance: Weights each class by `frequency ** -balance`. 0 turns weighting off, and 1 is inverse frequency.
        num_classes: The labels must then lie from 0 to one less.
    """

    dropout: Dropout = 0.2
    balance: Annotated[float, Between(0, 2)] = 0.3
    num_classes: Count | None = None


class ClassTask(Task):
    network_options = tuple(each.name for each in fields(ClassNetOptions))

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        return ClassNetOnBatches(**record.network)

    def _make_classifier(self, network: NetworkFactory | None, classes: Sequence[Any]) -> None:
        first = self.train[0]
        grid = (self.record.recipe or {}).get("grid_shape")
        if self.record.recipe is None and "grid_shape" in first:
            grid = first.grid_shape[0].tolist()
        if network is None and self.options.layer in CIRCULANT_LAYERS and grid is None:
            raise ValueError(
                f"the layer {self.options.layer} needs one seed grid for all images. Build the dataset with a grid, "
                "as in --grid 20x30, or choose the layer offset."
            )
        self._update(classes=tuple(classes))
        dim = 2 if first.pos is None else first.pos.size(1)
        arguments = {"num_classes": len(classes), "num_slots": math.prod(grid or ()), "dim": dim}
        self._make_graph_network(network, len(classes), arguments)


class NodeTask(ClassTask, name="nodes"):
    """Semantic segmentation. A node learns the classes of all its pixels, and is scored on them."""

    Options = NodeOptions
    settings = Settings(epochs=12, batch_size=2, learning_rate=2e-3)
    recipe, variants, metric, needs_truths = "dino", None, "mean_iou", True

    def prepare(self, network: NetworkFactory | None) -> None:
        self._need_classes(self.train)
        found, count = self.train.node_labels_present() | self.val.node_labels_present(), self.options.num_classes
        self._update(**model_classes(found, self.train.ignored, self.label_names, count))
        self._make_classifier(network, self.record.classes)
        self._class_pixels(self.val)
        pixels = self._class_pixels(self.train)
        weight = np.maximum(pixels / pixels.sum(), 1e-4) ** -self.options.balance
        self.weight = torch.tensor(weight, dtype=torch.float32, device=self.device)

    def batch(self, indices: list[int]) -> tuple[Any, Tensor]:
        graphs, targets = super().batch(indices), []
        for index, count, name in zip(indices, graphs.ptr.diff().tolist(), graphs.name, strict=True):
            table, classes = self._labelled(self.train, index, name)
            pixels = np.zeros((count, len(self.weight)), np.float32)
            pixels[table.region, classes] = table.pixels / max(table.pixels.sum(), 1)
            targets.append(pixels)
        return graphs, torch.from_numpy(np.concatenate(targets)).to(self.device) * self.weight

    def loss(self, network: nn.Module, batch: tuple[Any, Tensor]) -> Tensor:
        graphs, target = batch
        logits = checked_logits(network(graphs), len(target), "node", target.size(1))
        return -(target * logits.log_softmax(1)).sum() / target.sum().clamp(min=1e-12)

    def evaluate(self, model: Predictor, data: Graphs) -> dict[str, Any]:
        """Exact pixel scores from the stored overlaps, with no pixel map."""
        self._need_classes(data)
        size = len(model.classes)

        def confusions() -> Iterator[np.ndarray]:
            for indices, batch in self.batches(data):
                predicted = to_numpy(model.logits(batch).argmax(1))
                for index, start, name in zip(indices, batch.ptr.tolist(), batch.name, strict=False):
                    table, classes = self._labelled(data, index, name)
                    pairs = classes * size + predicted[start + table.region]
                    yield np.bincount(pairs, table.pixels, size * size).reshape(size, size)

        return class_scores(confusions(), model.classes, model.record.class_names)

    def _need_classes(self, graphs: Graphs) -> None:
        self.check_truths(graphs.has_truths)
        if not graphs.node_classes:
            raise ValueError("the label maps give no classes: they are all ignored, or several annotators' segments.")

    def _labelled(self, graphs: Graphs, index: int, name: str) -> tuple[Overlap, np.ndarray]:
        """A graph's table of pixels by node and label, and the class of each entry."""
        (table,) = graphs.overlaps(index, classes=True)
        return table, classes_of(table.values, self.record.classes, name)[table.segment]

    def _class_pixels(self, graphs: Graphs) -> np.ndarray:
        pixels = np.zeros(len(self.record.classes))
        for index, (name, _, _) in enumerate(graphs.samples()):
            table, of_entry = self._labelled(graphs, index, name)
            pixels += np.bincount(of_entry, table.pixels, len(pixels))
        if not pixels.any():
            raise ValueError("every pixel of the training or validation images is ignored.")
        return pixels
