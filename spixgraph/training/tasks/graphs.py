"""The task for whole graphs: one class, several labels, or numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import listed
from spixgraph.datasets.origin import target_row
from spixgraph.graph.targets import IGNORED
from spixgraph.models.on_batches import checked_logits
from spixgraph.models.own_networks import NetworkFactory
from spixgraph.pipelines.predictor import Predictor
from spixgraph.training.data.ready import Graphs
from spixgraph.training.options import Settings
from spixgraph.training.tasks.nodes import ClassNetOptions, ClassTask

_NO_CLASSES = "the images have no classes. Keep each class in a folder of its own, or list them in a CSV manifest."


class GraphTask(ClassTask, name="graphs"):
    """Images are not varied by default, since a mirror image may be of another class."""

    Options = ClassNetOptions
    settings = Settings(epochs=20, batch_size=32, learning_rate=2e-3)
    whole_graphs = True

    def prepare(self, network: NetworkFactory | None) -> None:
        kind = self.train.graph_target
        given = self.train.graph_targets(kind)
        if all(each is None for each in given):
            raise ValueError(_NO_CLASSES)
        known = [each for each in (*given, *self.val.graph_targets(kind)) if each is not None]
        if kind == "class":
            classes = sorted(
                {each for each in known if _kind(each) == kind}, key=lambda each: (isinstance(each, str), each)
            )
        else:  # The outputs are in the order of the columns of `y`.
            found = (name for each in known if _kind(each) != "class" for name in each)
            classes = [*dict.fromkeys([*self.train.graph_class_values, *found])]
        names = dict(zip(self.train.graph_class_values, self.train.graph_classes, strict=True))
        if len(classes) < 1 + (kind == "class"):
            raise ValueError(f"the training images need at least two classes, and they have ({listed(classes)}).")
        self._update(graph_target=kind, class_names=tuple(names.get(each, str(each)) for each in classes))
        self._make_classifier(network, classes)
        self.targets = self._as_tensor(given)
        if kind == "numbers":
            mean = self.targets.nanmean(0).nan_to_num()
            spread = (self.targets - mean).square().nanmean(0).sqrt()
            spread = spread.where(spread > 0, 1)
            self._update(target_mean=tuple(mean.tolist()), target_std=tuple(spread.tolist()))
            self.targets = (self.targets - mean) / spread

    def batch(self, indices: list[int]) -> tuple[Any, Tensor]:
        return super().batch(indices), self.targets[indices].to(self.device)

    def loss(self, network: nn.Module, batch: tuple[Any, Tensor]) -> Tensor:
        graphs, targets = batch
        logits = checked_logits(network(graphs), len(targets), "graph", len(self.record.classes))
        if self.record.graph_target == "class":
            return functional.cross_entropy(logits, targets, reduction="sum") / (targets != IGNORED).sum().clamp(min=1)
        is_labels, known = self.record.graph_target == "labels", ~targets.isnan()
        error = functional.binary_cross_entropy_with_logits if is_labels else functional.smooth_l1_loss
        return error(logits[known], targets[known], reduction="sum") / known.sum().clamp(min=1)

    def scored(self, metrics: Mapping[str, Any]) -> dict[str, float]:
        # Small sets tie, and then the surer model is the better.
        main = {"class": "accuracy", "labels": "mean_average_precision", "numbers": "r2"}[self.record.graph_target]
        numbers = {name: each for name, each in metrics.items() if isinstance(each, float)}
        return {"score": metrics[main] - 1e-6 * metrics.get("cross_entropy", 0), **numbers}

    def evaluate(self, model: Predictor, data: Graphs) -> dict[str, Any]:
        kind = self.record.graph_target
        targets = self._as_tensor(data.graph_targets(kind))
        known = targets != IGNORED if kind == "class" else ~targets.isnan().all(1)
        if not known.any():
            raise ValueError(f"{_NO_CLASSES} If this split hides them, choose another with split= (--split).")
        logits, targets = (
            torch.cat([model.logits(batch).cpu() for _, batch in self.batches(data)])[known],
            targets[known],
        )
        if kind == "numbers":
            return _number_scores(model.numbers(logits).double(), targets.double(), model)
        return _class_scores(logits, targets) if kind == "class" else _label_scores(logits, targets)

    def _as_tensor(self, given: list[Any]) -> Tensor:
        """Each graph's index among the model's classes, or its row of labels or numbers with NaN where unknown."""
        ours, kind = {value: index for index, value in enumerate(self.record.classes)}, self.record.graph_target
        for each in (each for each in given if each is not None):
            is_row = _kind(each) == "numbers" and all(value in (0, 1) or np.isnan(value) for value in each.values())
            if _kind(each) != kind and not (is_row and kind == "labels"):
                raise ValueError(f"an image's target is {each!r:.60}, but the model's kind of target is {kind!r}.")
            if unknown := [name for name in ([each] if kind == "class" else each) if name not in ours]:
                raise ValueError(f"the class {unknown[0]!r} is outside the model's ({listed(self.record.classes)}).")
        if kind == "class":
            return torch.tensor([IGNORED if each is None else ours[each] for each in given])
        return torch.tensor([target_row(each, self.record.classes) for each in given], dtype=torch.float32)


def _kind(target: Any) -> str:
    return "labels" if isinstance(target, list) else "numbers" if isinstance(target, dict) else "class"


def _class_scores(logits: Tensor, classes: Tensor) -> dict[str, float]:
    seen = np.bincount(classes, minlength=logits.size(1))
    right = np.bincount(classes[logits.argmax(1) == classes], minlength=len(seen))
    return {
        "accuracy": float(right.sum() / seen.sum()),
        "balanced_accuracy": float((right[seen > 0] / seen[seen > 0]).mean()),
        "cross_entropy": functional.cross_entropy(logits, classes).item(),
    }


def _label_scores(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Means over the labels that some image has."""
    precisions, f1 = [], []
    known = ~labels.isnan()
    for column, rows in enumerate(known.T):
        scores, truth = logits[rows, column].numpy(), labels[rows, column].numpy() > 0
        if truth.any():
            # At each true image, the share of true ones among all that score at least as high.
            above = [len(each) - np.searchsorted(np.sort(each), scores[truth]) for each in (scores[truth], scores)]
            precisions.append((above[0] / above[1]).mean())
            f1.append(2 * (truth & (scores >= 0)).sum() / (truth.sum() + (scores >= 0).sum()))
    return {
        "mean_average_precision": float(np.mean(precisions or 0)),
        "macro_f1": float(np.mean(f1 or 0)),
        "cross_entropy": functional.binary_cross_entropy_with_logits(logits[known], labels[known]).item(),
    }


def _number_scores(predicted: Tensor, numbers: Tensor, model: Predictor) -> dict[str, Any]:
    """A column that is constant here is measured against its spread in training."""
    errors, variance = predicted - numbers, (numbers - numbers.nanmean(0)).square().nanmean(0)
    variance = variance.where(variance > 0, variance.new_tensor(model.record.target_std) ** 2)
    by_name = zip(model.classes, errors.abs().nanmean(0).tolist(), strict=True)
    return {
        "mae": errors.abs().nanmean().item(),
        "r2": (1 - errors.square().nanmean(0) / variance).nanmean().item(),
        "mae_of": {name: error for name, error in by_name if not np.isnan(error)},
    }
