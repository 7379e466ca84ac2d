"""The tasks that classify nodes and whole graphs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch

from spixgraph.core.arrays import listed, to_numpy
from spixgraph.core.overlap import Overlap
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import class_values
from spixgraph.graph.targets import IGNORED
from spixgraph.models.class_net import ClassNet
from spixgraph.models.layers import CIRCULANT_LAYERS, GRAPH_LAYERS
from spixgraph.pipelines.predictor import GraphPredictor, NodePredictor, class_inputs
from spixgraph.training.labels import check_classes, class_scores, classes_of
from spixgraph.training.task import Task, need_truths, scored_by

_NETWORK = {"layer": "offset", "hidden_channels": 64, "num_layers": 3, "num_bases": 9}
_NODES_A_BATCH = 8192


class _ClassTask(Task):
    choices: ClassVar = {"layer": GRAPH_LAYERS}

    def _make_model(self, classes: Sequence[Any], **options: Any) -> None:
        recipe = self.train.settings
        if options["layer"] in CIRCULANT_LAYERS and recipe["grid_shape"] is None:
            raise ValueError(
                f"the layer {options['layer']} needs one seed grid for all images. Build the dataset with a grid, "
                "as in --grid 20x30, or choose the layer offset."
            )
        network = {
            "node_channels": len(self.train.columns.node),
            "num_classes": len(classes),
            "num_slots": math.prod(recipe["grid_shape"] or ()),
            "dim": 2 + recipe["volume"],
            **options,
        }
        self.config |= {"classes": list(classes), "network": network}
        self.model = ClassNet(**network)
        self.model.standardize.set(self.train.x_mean, self.train.x_std)

    def _batch(self, indices: list[int]) -> Any:
        return Batch.from_data_list([self.train[index] for index in indices])


class NodeTask(_ClassTask):
    """Semantic segmentation. A node learns the classes of all its pixels, and is scored on them."""

    pipeline = NodePredictor
    recipe = "dino"
    settings: ClassVar = {"epochs": 12, "batch_size": 2, "learning_rate": 2e-3}
    options: ClassVar = _NETWORK | {"dropout": 0.2, "balance": 0.3, "num_classes": None}

    def __init__(self, *shared: Any, balance: float, num_classes: int | None, **options: Any) -> None:
        super().__init__(*shared)
        _need_node_classes(self.train)
        found = self.train.node_labels_present() | self.val.node_labels_present()
        self.classes = class_values(found) if num_classes is None else list(range(num_classes))
        check_classes(self.classes)
        self._make_model(self.classes, **options)
        _class_pixels(self.val, self.classes)
        pixels = _class_pixels(self.train, self.classes)
        weight = np.maximum(pixels / pixels.sum(), 1e-4) ** -balance
        self.weight = torch.tensor(weight, dtype=torch.float32, device=self.device)

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        batch = self._batch(indices)
        targets = []
        for index, count, name in zip(indices, batch.ptr.diff().tolist(), batch.name, strict=True):
            table, classes = _labelled(self.train, index, self.classes, name)
            pixels = np.zeros((count, len(self.classes)), np.float32)
            pixels[table.region, classes] = table.pixels / max(table.pixels.sum(), 1)
            targets.append(pixels)
        target = torch.from_numpy(np.concatenate(targets)).to(self.device) * self.weight
        logits = model(*class_inputs(batch, self.device))
        return -(target * logits.log_softmax(1)).sum() / target.sum().clamp(min=1e-12)

    def validate(self) -> dict[str, float]:
        return scored_by("mean_iou", self.evaluate(NodePredictor(self.model, self.config), self.val))

    @staticmethod
    def evaluate(predictor: NodePredictor, dataset: GraphFolder) -> dict[str, Any]:
        """Exact pixel scores from the stored overlaps, with no pixel map."""
        _need_node_classes(dataset)
        size = len(predictor.classes)

        def confusions() -> Iterator[np.ndarray]:
            for indices, batch in _batches(dataset):
                predicted = to_numpy(predictor.logits(batch).argmax(1))
                for index, start, name in zip(indices, batch.ptr.tolist(), batch.name, strict=False):
                    table, classes = _labelled(dataset, index, predictor.classes, name)
                    pairs = classes * size + predicted[start + table.region]
                    yield np.bincount(pairs, table.pixels, size * size).reshape(size, size)

        return class_scores(confusions(), predictor.classes)


def _need_node_classes(dataset: GraphFolder) -> None:
    need_truths(dataset.has_truths)
    if not dataset.node_classes:
        raise ValueError("the label maps give no classes: they are all ignored, or several annotators' segments.")


def _labelled(dataset: GraphFolder, index: int, classes: list[int], name: str) -> tuple[Overlap, np.ndarray]:
    """A graph's table of pixels by node and label, and the class of each entry."""
    (table,) = dataset.overlaps(index)
    return table, classes_of(table.values, classes, name)[table.segment]


def _class_pixels(dataset: GraphFolder, classes: list[int]) -> np.ndarray:
    pixels = np.zeros(len(classes))
    for index, (name, _, _) in enumerate(dataset.samples()):
        table, of_entry = _labelled(dataset, index, classes, name)
        pixels += np.bincount(of_entry, table.pixels, len(classes))
    if not pixels.any():
        raise ValueError("every pixel of the training or validation images is ignored.")
    return pixels


class GraphTask(_ClassTask):
    """Image classification."""

    pipeline = GraphPredictor
    recipe = "default"
    variants = 1  # A mirror image or a crop may be of another class.
    settings: ClassVar = {"epochs": 20, "batch_size": 32, "learning_rate": 2e-3}
    options: ClassVar = _NETWORK | {"dropout": 0.0}

    def __init__(self, *shared: Any, **options: Any) -> None:
        super().__init__(*shared)
        _need_graph_classes(self.train)
        present = sorted({*self.train.graph_classes_present(), *self.val.graph_classes_present()})
        names = [self.train.graph_classes[each] for each in present]
        if len(present) < 2:
            raise ValueError(f"the training images need at least two classes, and they have ({listed(names)}).")
        self.config |= {"class_names": names}
        self.present = torch.tensor(present)
        self._make_model([self.train.graph_class_values[each] for each in present], whole_graphs=True, **options)

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        batch = self._batch(indices)
        given, logits = _graph_classes(batch), model(*class_inputs(batch, self.device))
        classes = torch.searchsorted(self.present, given).masked_fill(given == IGNORED, IGNORED).to(self.device)
        return functional.cross_entropy(logits, classes, reduction="sum") / (classes != IGNORED).sum().clamp(min=1)

    def validate(self) -> dict[str, float]:
        metrics = self.evaluate(GraphPredictor(self.model, self.config), self.val)
        # Small sets tie in accuracy, and the surer model is the better.
        return scored_by("accuracy", metrics) | {"score": metrics["accuracy"] - 1e-6 * metrics["cross_entropy"]}

    @staticmethod
    def evaluate(predictor: GraphPredictor, dataset: GraphFolder) -> dict[str, Any]:
        _need_graph_classes(dataset)
        ours = {value: place for place, value in enumerate(predictor.classes)}
        theirs = dataset.graph_class_values
        seen, right, loss = np.zeros(len(ours)), np.zeros(len(ours)), 0.0
        for _, batch in _batches(dataset):
            given = _graph_classes(batch)
            values = [theirs[each] for each in given[given != IGNORED].tolist()]
            if unknown := [value for value in values if value not in ours]:
                raise ValueError(f"the class {unknown[0]!r} is outside the model's ({listed(predictor.classes)}).")
            classes, logits = torch.tensor([ours[each] for each in values]).long(), predictor.logits(batch)
            logits = logits[given != IGNORED]
            seen += np.bincount(classes, minlength=len(ours))
            right += np.bincount(classes[logits.argmax(1) == classes], minlength=len(ours))
            loss += functional.cross_entropy(logits, classes, reduction="sum").item()
        if not seen.any():
            raise ValueError("none of the images to score has a class.")
        return {
            "accuracy": float(right.sum() / seen.sum()),
            "balanced_accuracy": float((right[seen > 0] / seen[seen > 0]).mean()),
            "cross_entropy": float(loss / seen.sum()),
        }


def _need_graph_classes(dataset: GraphFolder) -> None:
    if not dataset.graph_classes:
        raise ValueError("the images have no classes. Keep each class in a folder of its own.")


def _graph_classes(batch: Any) -> Tensor:
    return batch.graph_y if "graph_y" in batch else batch.y


def _batches(dataset: GraphFolder) -> Iterator[tuple[range, Any]]:
    """Small graphs many at a time, and large ones alone."""
    graphs, nodes = [], 0
    for index in range(len(dataset)):
        graphs.append(dataset[index])
        nodes += graphs[-1].num_nodes
        if nodes >= _NODES_A_BATCH or index == len(dataset) - 1:
            yield range(index + 1 - len(graphs), index + 1), Batch.from_data_list(graphs)
            graphs, nodes = [], 0
