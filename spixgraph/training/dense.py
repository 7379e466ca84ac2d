"""The tasks of chapter 5: an FCN learns each pixel's class or depth."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import unit_floats
from spixgraph.core.resize import resized_labels
from spixgraph.datasets.labels import class_values
from spixgraph.graph.targets import IGNORED
from spixgraph.metrics.classes import confusion
from spixgraph.metrics.depth import evaluate_depth
from spixgraph.models.clustered_resnet import SEED_BRANCHES
from spixgraph.models.fcn import ARCHITECTURES, upsample
from spixgraph.nn.ordinal import ordinal_loss
from spixgraph.pipelines.graph_fcn import GRAPH_ARCHITECTURE, make_fcn
from spixgraph.pipelines.predictor import DepthPredictor, SemanticPredictor
from spixgraph.training.labels import check_classes, class_scores, classes_of
from spixgraph.training.pixels import LabelledImages, survey_images
from spixgraph.training.task import Task, scored_by

_AUXILIARY_WEIGHT = 0.4
_FOR_DEPTH = tuple(name for name, (host, _) in ARCHITECTURES.items() if host == "dorn")
_NETWORK = {"backbone": "resnet18.a1_in1k", "levels": 2, "seeds": "block", "deformable": False, "crop": 256}


class _DenseTask(Task):
    """Each step sees square crops of images that are scaled at random, and mirrored half of the time."""

    recipe = "default"
    reads_images = True
    settings: ClassVar = {"epochs": 30, "batch_size": 8, "learning_rate": 1e-3, "schedule": "poly"}
    scales: ClassVar[tuple[float, float]]
    unknown: ClassVar[int]  # The target of pixels that have none.

    def _make_model(self, outputs: int, mean: np.ndarray, spread: np.ndarray, crop: int, **options: Any) -> None:
        if crop <= 32:
            raise ValueError(f"crop is {crop}. Pass more than the network's stride, 32.")
        network = {"num_outputs": outputs, "bands": len(mean), **options}
        self.config |= {"recipe": self.train.record(bands=len(mean)), "network": network, "crop": crop}
        self.model = self.fcn = make_fcn(**network, backbone_folder=self.train.recipe.backbone_folder)
        self.fcn.standardize.set(torch.from_numpy(mean), torch.from_numpy(spread))
        self.background = torch.from_numpy(mean).float()[:, None, None]

    def _target(self, index: int, truth: np.ndarray, scale: float) -> np.ndarray:
        raise NotImplementedError

    def _loss_at(self, logits: Tensor, stride: int, target: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        images, target = (torch.stack(each).to(self.device) for each in zip(*map(self._crop, indices), strict=True))
        logits, auxiliary, _ = model(images, details=True)
        with torch.autocast(self.device.type, enabled=False):
            extra = self._loss_at(auxiliary, self.fcn.auxiliary_stride, target)
            return self._loss_at(logits, self.fcn.stride, target) + _AUXILIARY_WEIGHT * extra

    def _crop(self, index: int) -> tuple[Tensor, Tensor]:
        (image, truth), crop = self.train[index], self.config["crop"]
        zoom, mirror, *places = torch.rand(4).tolist()
        if not self.train.augmented:
            scale, mirror = 1.0, 0
        else:
            scale = self.scales[0] + zoom * (self.scales[1] - self.scales[0])
        sides = [min(side, math.ceil(crop / scale)) for side in truth.shape]
        starts = [
            int(place * (whole - side + 1)) for place, whole, side in zip(places, truth.shape, sides, strict=True)
        ]
        size = [min(crop, max(round(side * scale), 1)) for side in sides]
        window = tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))
        step = -1 if mirror > 0.5 else 1
        image, truth = image[window][:, ::step], truth[window][:, ::step]

        pixels = self.background.repeat(1, crop, crop)
        values = torch.from_numpy(unit_floats(image))[None].movedim(-1, 1)
        pixels[:, : size[0], : size[1]] = functional.interpolate(values, size, mode="bilinear")[0]
        target = torch.from_numpy(self._target(index, resized_labels(truth, size), scale))
        return pixels, functional.pad(target, (0, crop - size[1], 0, crop - size[0]), value=self.unknown)


class SemanticTask(_DenseTask):
    pipeline = SemanticPredictor
    options: ClassVar = {"architecture": "hcfcn32s", **_NETWORK, "num_classes": None}
    choices: ClassVar = {
        "architecture": (*(name for name in ARCHITECTURES if name not in _FOR_DEPTH), GRAPH_ARCHITECTURE),
        "seeds": SEED_BRANCHES,
    }
    scales, unknown = (0.5, 2.0), IGNORED

    def __init__(self, *shared: Any, num_classes: int | None, **options: Any) -> None:
        super().__init__(*shared)
        found, mean, spread = survey_images(self.train, self.val)
        classes = class_values(found) if num_classes is None else list(range(num_classes))
        for label, name in found.items():
            classes_of(np.array([label]), classes, name)
        check_classes(classes)
        self.config |= {"classes": classes}
        self._make_model(len(classes), mean, spread, **options)

    def _target(self, index: int, truth: np.ndarray, scale: float) -> np.ndarray:
        return classes_of(truth, self.config["classes"], self.train.samples[index].name, self.train.ignore)

    def _loss_at(self, logits: Tensor, stride: int, target: Tensor) -> Tensor:
        total = functional.cross_entropy(
            upsample(logits.contiguous(), stride, target.shape[1:]), target, reduction="sum"
        )
        return total / (target != IGNORED).sum().clamp(min=1)

    def validate(self) -> dict[str, float]:
        return scored_by("mean_iou", self.evaluate(SemanticPredictor(self.model, self.config), self.val))

    @staticmethod
    def evaluate(predictor: SemanticPredictor, images: LabelledImages) -> dict[str, Any]:
        def counts(index: int) -> np.ndarray:
            image, truth = images[index]
            wanted = classes_of(truth, predictor.classes, images.samples[index].name, images.ignore)
            return confusion(predictor.class_map(image), wanted, len(predictor.classes), ignore=IGNORED)

        return class_scores(map(counts, range(len(images))), predictor.classes)


class DepthTask(_DenseTask):
    pipeline = DepthPredictor
    reads_depth = True
    options: ClassVar = {"architecture": "hcdorn", **_NETWORK, "bins": 68}
    choices: ClassVar = {"architecture": _FOR_DEPTH, "seeds": SEED_BRANCHES}
    scales, unknown = (1.0, 1.5), 0

    def __init__(self, *shared: Any, bins: int, **options: Any) -> None:
        super().__init__(*shared)
        survey_images(self.val, None)
        extremes, mean, spread = survey_images(self.train, None)
        if not extremes:
            raise ValueError("no training pixel has a depth above 0.")
        # Zooming in brings the scene nearer.
        self.range = min(extremes) / self.scales[1], max(extremes)
        whole_numbers = 256 <= max(extremes) < 65536 and all(each % 1 == 0 for each in extremes)
        self.config |= {"range": self.range, "whole_numbers": whole_numbers}
        self._make_model(bins, mean, spread, **options)

    def _target(self, index: int, truth: np.ndarray, scale: float) -> np.ndarray:
        return truth / np.float32(scale)

    def _loss_at(self, logits: Tensor, stride: int, target: Tensor) -> Tensor:
        rows, columns = (
            (torch.arange(cells, device=target.device) * stride + stride // 2).clamp(max=side - 1)
            for cells, side in zip(logits.shape[2:], target.shape[1:], strict=True)
        )
        return ordinal_loss(logits, target[:, rows[:, None], columns], *self.range)

    def validate(self) -> dict[str, float]:
        metrics = self.evaluate(DepthPredictor(self.model, self.config), self.val)
        return {"score": -metrics["rel"], **metrics}

    @staticmethod
    def evaluate(predictor: DepthPredictor, images: LabelledImages) -> dict[str, Any]:
        return evaluate_depth((predictor(image), depth) for image, depth in map(images.__getitem__, range(len(images))))
