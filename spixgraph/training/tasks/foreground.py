"""The foreground task: the thesis's network, learned from pixels."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.picture import filled
from spixgraph.core.resize import resized_labels
from spixgraph.graph.targets import IGNORED
from spixgraph.metrics.classes import evaluate_foreground
from spixgraph.models.foreground_net import GRID_LAYERS, ForegroundNet
from spixgraph.models.layers import GRAPH_LAYERS
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.foreground import ForegroundPredictor, foreground_inputs
from spixgraph.superpixels.seeds import seed_grid
from spixgraph.training.data.augmentation import CROP_AND_EXPOSURE
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.options import Count, OneOf, Settings, TaskOptions
from spixgraph.training.pixel_task import PixelTask
from spixgraph.training.tasks.labels import check_classes, classes_of

_LAYERS = (*GRAPH_LAYERS, *GRID_LAYERS)


@dataclass(frozen=True)
class ForegroundOptions(TaskOptions):
    """The options of `foreground`.

    Attributes:
        layer, num_bases: As for `models.ForegroundNet`.
        size: The side of the square that images are resized to.
    """

    layer: Annotated[str, OneOf(_LAYERS)] = "dsc"
    num_bases: Count | None = 9
    size: Count = 256


class ForegroundTask(PixelTask, name="foreground"):
    """Masks hold two labels, and the higher is the foreground."""

    Options, predictor, recipe, metric = ForegroundOptions, ForegroundPredictor, "foreground", "f_beta"
    settings = Settings(epochs=30, batch_size=4, learning_rate=1e-3, weight_decay=0.0)

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        return ForegroundNet(**record.network)

    def prepare(self, network: object) -> None:
        survey, (layer, num_bases, size) = self._survey(), asdict(self.options).values()
        classes = sorted(survey.labels)
        if len(classes) > 2:
            raise ValueError(
                f"{survey.labels[classes[1]]} has label {classes[1]}, which is outside the two classes "
                f"({classes[0]}, {classes[-1]}). Pass it as --ignore, pass --binarize, or train nodes."
            )
        check_classes(classes)
        grid = self.train.recipe.grid_shape or seed_grid((size, size), self.train.recipe.n_segments)
        self._record_recipe(grid_shape=grid)
        arguments = {"bands": len(survey.mean), "grid_shape": list(grid), "layer": layer, "num_bases": num_bases}
        names = tuple(self.label_names.get(each, str(each)) for each in classes if self.label_names)
        self._update(classes=tuple(classes), class_names=names, size=size, network=arguments)
        self.network = self.make_network(self.record)
        self.network.standardize.set(torch.from_numpy(survey.mean), torch.from_numpy(survey.spread))

    def batch(self, indices: list[int]) -> tuple[list[Tensor], Tensor]:
        size, images, targets = self.record.size, [], []
        for example in map(self.train.__getitem__, indices):
            variation = self.train.augmentation(CROP_AND_EXPOSURE).draw(example.truth.shape)
            images.append(variation.exposed(variation.cut(filled(example.image, example.inside), bands=True)))
            mask = resized_labels(variation.cut(example.truth), (size, size))
            targets.append(classes_of(mask, self.record.classes, example.name))
        target = torch.from_numpy(np.stack(targets)).to(self.device).float()
        return foreground_inputs(images, self.train.recipe, size, self.device), target

    def loss(self, network: nn.Module, batch: tuple[list[Tensor], Tensor]) -> Tensor:
        inputs, target = batch
        weight = (target != IGNORED).float()
        total = functional.binary_cross_entropy_with_logits(network(*inputs), target, weight, reduction="sum")
        return total / weight.sum().clamp(min=1)

    def evaluate(self, model: ForegroundPredictor, data: LabelledImages) -> dict[str, Any]:
        """At each image's own size."""
        pairs = (
            (model.foreground(each.image, each.inside), classes_of(each.truth, model.classes, each.name))
            for each in data
        )
        return asdict(evaluate_foreground(pairs, ignore=IGNORED))
