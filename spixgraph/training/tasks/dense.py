"""The tasks of chapter 5: an FCN learns each pixel's class or depth."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.bridge.graph_fcn import GRAPH_ARCHITECTURE, make_fcn
from spixgraph.core.arrays import unit_floats
from spixgraph.core.picture import filled
from spixgraph.core.resize import resized_labels
from spixgraph.graph.targets import IGNORED
from spixgraph.metrics.classes import confusion
from spixgraph.metrics.depth import evaluate_depth
from spixgraph.models.clustered_resnet import SEED_BRANCHES
from spixgraph.models.fcn import ARCHITECTURES, upsample
from spixgraph.models.record import ModelRecord
from spixgraph.nn.ordinal import ordinal_loss
from spixgraph.pipelines.dense import DepthPredictor, SemanticPredictor
from spixgraph.training.data.augmentation import Augmentation
from spixgraph.training.data.images import Example, LabelledImages, Survey
from spixgraph.training.options import Between, Count, OneOf, Settings, TaskOptions
from spixgraph.training.pixel_task import PixelTask
from spixgraph.training.tasks.labels import class_scores, classes_of, model_classes

_AUXILIARY_WEIGHT = 0.4
_FOR_DEPTH = tuple(name for name, (host, _) in ARCHITECTURES.items() if host == "dorn")
_FOR_CLASSES = (*(name for name in ARCHITECTURES if name not in _FOR_DEPTH), GRAPH_ARCHITECTURE)


@dataclass(frozen=True)
class FCNOptions(TaskOptions):
    """What `semantic` and `depth` share.

    Attributes:
        backbone, levels, seeds, deformable: As for `models.FCN`.
        crop: The side of the training crops, above the network's stride of 32.
    """

    backbone: str = "resnet18.a1_in1k"
    levels: Count = 2
    seeds: Annotated[str, OneOf(SEED_BRANCHES)] = "block"
    deformable: bool = False
    crop: Annotated[int, Between(33)] = 256


@dataclass(frozen=True)
class SemanticOptions(FCNOptions):
    """The options of `semantic`, beside those of `FCNOptions`. With `num_classes`, labels lie from 0 to one less."""

    architecture: Annotated[str, OneOf(_FOR_CLASSES)] = "hcfcn32s"
    num_classes: Count | None = None


@dataclass(frozen=True)
class DepthOptions(FCNOptions):
    """The options of `depth`, beside those of `FCNOptions`. The range of depths is cut into `bins`."""

    architecture: Annotated[str, OneOf(_FOR_DEPTH)] = "hcdorn"
    bins: Count = 68


class _DenseTask(PixelTask):
    """Each step sees square crops of images that are scaled at random, and mirrored half of the time."""

    settings = Settings(epochs=30, batch_size=8, learning_rate=1e-3, schedule="poly")
    augmentation: ClassVar[Augmentation]
    unknown: ClassVar[int]  # The target of pixels that have none.

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        network: Any = make_fcn(**record.network, download=False)
        return network.to(memory_format=torch.channels_last)

    def _make_fcn(self, outputs: int, survey: Survey) -> None:
        names = "architecture", "backbone", "levels", "seeds", "deformable"
        network = {"num_outputs": outputs, "bands": len(survey.mean)} | {
            key: getattr(self.options, key) for key in names
        }
        self._update(network=network, crop=self.options.crop)
        self.network = make_fcn(**self.record.network, backbone_folder=self.train.recipe.backbone_folder)
        self.network.standardize.set(torch.from_numpy(survey.mean), torch.from_numpy(survey.spread))
        self.background = torch.from_numpy(survey.mean).float()[:, None, None]

    def _target(self, example: Example, truth: np.ndarray, zoom: float) -> np.ndarray:
        raise NotImplementedError

    def _loss_at(self, logits: Tensor, stride: int, target: Tensor) -> Tensor:
        raise NotImplementedError

    def batch(self, indices: list[int]) -> list[Tensor]:
        return [torch.stack(each).to(self.device) for each in zip(*map(self._crop, indices), strict=True)]

    def loss(self, network: nn.Module, batch: list[Tensor]) -> Tensor:
        images, target = batch
        logits, auxiliary, _ = network(images, details=True)
        with torch.autocast(self.device.type, enabled=False):
            extra = self._loss_at(auxiliary, self.network.auxiliary_stride, target)
            return self._loss_at(logits, self.network.stride, target) + _AUXILIARY_WEIGHT * extra

    def _crop(self, index: int) -> tuple[Tensor, Tensor]:
        example, crop = self.train[index], self.options.crop
        variation = self.train.augmentation(self.augmentation).draw(example.truth.shape, crop)
        image, truth = variation.cut(filled(example.image, example.inside), bands=True), variation.cut(example.truth)
        size = [min(crop, max(round(side * variation.zoom), 1)) for side in truth.shape]
        pixels = self.background.repeat(1, crop, crop)
        values = torch.from_numpy(unit_floats(image))[None].movedim(-1, 1)
        pixels[:, : size[0], : size[1]] = functional.interpolate(values, size, mode="bilinear")[0]
        target = torch.from_numpy(self._target(example, resized_labels(truth, size), variation.zoom))
        return pixels, functional.pad(target, (0, crop - size[1], 0, crop - size[0]), value=self.unknown)


class SemanticTask(_DenseTask, name="semantic"):
    Options, predictor, metric = SemanticOptions, SemanticPredictor, "mean_iou"
    augmentation, unknown = Augmentation(zoom=(0.5, 2)), IGNORED

    def prepare(self, network: object) -> None:
        survey, count = self._survey(), self.options.num_classes
        self._update(**model_classes(survey.labels, survey.ignore or (), self.label_names, count))
        for label, name in survey.labels.items():
            classes_of(np.array([label]), self.record.classes, name)
        self._make_fcn(len(self.record.classes), survey)

    def _target(self, example: Example, truth: np.ndarray, zoom: float) -> np.ndarray:
        return classes_of(truth, self.record.classes, example.name)

    def _loss_at(self, logits: Tensor, stride: int, target: Tensor) -> Tensor:
        total = functional.cross_entropy(
            upsample(logits.contiguous(), stride, target.shape[1:]), target, reduction="sum"
        )
        return total / (target != IGNORED).sum().clamp(min=1)

    def evaluate(self, model: SemanticPredictor, data: LabelledImages) -> dict[str, Any]:
        def counts(example: Example) -> np.ndarray:
            wanted = classes_of(example.truth, model.classes, example.name)
            return confusion(model.class_map(example.image, example.inside), wanted, len(model.classes), ignore=IGNORED)

        return class_scores(map(counts, data), model.classes, model.record.class_names)


class DepthTask(_DenseTask, name="depth"):
    Options, predictor, metric, reads = DepthOptions, DepthPredictor, "-rel", "depth"
    augmentation, unknown = Augmentation(zoom=(1, 1.5)), 0

    def prepare(self, network: object) -> None:
        survey = self._survey()
        if not (extremes := survey.labels):
            raise ValueError("no training pixel has a depth above 0.")
        whole_numbers = 256 <= max(extremes) < 65536 and all(each % 1 == 0 for each in extremes)
        # Zooming in brings the scene nearer.
        self._update(range=(min(extremes) / self.augmentation.zoom[1], max(extremes)), whole_numbers=whole_numbers)
        self._make_fcn(self.options.bins, survey)

    def _target(self, example: Example, truth: np.ndarray, zoom: float) -> np.ndarray:
        return truth / np.float32(zoom)

    def _loss_at(self, logits: Tensor, stride: int, target: Tensor) -> Tensor:
        rows, columns = (
            (torch.arange(cells, device=target.device) * stride + stride // 2).clamp(max=side - 1)
            for cells, side in zip(logits.shape[2:], target.shape[1:], strict=True)
        )
        return ordinal_loss(logits, target[:, rows[:, None], columns], *self.record.range)

    def evaluate(self, model: DepthPredictor, data: LabelledImages) -> dict[str, Any]:
        return evaluate_depth((model.predict(filled(each.image, each.inside), None), each.truth) for each in data)
