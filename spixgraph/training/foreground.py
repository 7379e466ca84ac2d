"""The foreground task: the thesis's network, learned from pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import feature_scale, listed
from spixgraph.core.runs import encode
from spixgraph.metrics.classes import evaluate_foreground
from spixgraph.models.foreground_net import GRID_LAYERS, ForegroundNet
from spixgraph.models.layers import GRAPH_LAYERS
from spixgraph.pipelines.predictor import ForegroundPredictor, foreground_inputs
from spixgraph.superpixels.seeds import seed_grid
from spixgraph.training.pixels import LabelledImages
from spixgraph.training.task import Task, scored_by

_UNLABELLED = -1


class ForegroundTask(Task):
    """Masks hold two labels, and the higher is the foreground."""

    pipeline = ForegroundPredictor
    recipe = "foreground"
    reads_images = True
    settings: ClassVar = {"epochs": 30, "batch_size": 4, "learning_rate": 1e-3, "weight_decay": 0.0}
    options: ClassVar = {"layer": "dsc", "num_bases": 9, "size": 256}
    layers = (*GRAPH_LAYERS, *GRID_LAYERS)

    def __init__(self, *shared: Any, size: int, **options: Any) -> None:
        super().__init__(*shared)
        self.classes, mean, spread = _survey(self.train, self.val)
        grid = self.train.recipe.grid_shape or seed_grid((size, size), self.train.recipe.n_segments)
        self.graph_recipe = replace(self.train.recipe, grid_shape=grid, bands=len(mean))
        network = {"bands": len(mean), "grid_shape": list(grid), **options}
        recipe = self.graph_recipe.to_dict() | {"ignore": self.train.ignore}
        self.config |= {"recipe": recipe, "classes": self.classes, "size": size, "network": network}
        self.model = ForegroundNet(**network)
        self.model.standardize.set(torch.from_numpy(mean), torch.from_numpy(spread))

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        size, images, targets = self.config["size"], [], []
        for index in indices:
            image, mask = self.train.varied(index, int(torch.randint(2, 2**31, ())))
            rows, columns = ((2 * np.arange(size) + 1) * side // (2 * size) for side in mask.shape)
            images.append(image)
            targets.append(_binary(mask[rows][:, columns], self.classes, self.train, index))
        logits = model(*foreground_inputs(images, self.graph_recipe, size, self.device))
        target = torch.from_numpy(np.stack(targets)).to(self.device).float()
        weight = (target != _UNLABELLED).float()
        total = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
        return total / weight.sum().clamp(min=1)

    def validate(self) -> dict[str, float]:
        predictor = ForegroundPredictor(self.model, self.config, self.graph_recipe)
        return scored_by("f_beta", self.evaluate(predictor, self.val))

    @staticmethod
    def evaluate(predictor: ForegroundPredictor, images: LabelledImages) -> dict[str, Any]:
        """At each image's own size."""

        def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for index in range(len(images)):
                image, mask = images[index]
                yield predictor.foreground(image), _binary(mask, predictor.classes, images, index)

        return asdict(evaluate_foreground(pairs(), ignore=_UNLABELLED))


def _binary(mask: np.ndarray, classes: Sequence[int], images: LabelledImages, index: int) -> np.ndarray:
    unlabelled = mask == images.ignore
    if len(others := mask[(mask != classes[0]) & (mask != classes[1]) & ~unlabelled]):
        raise _too_many(images.samples[index].name, others[0], classes)
    return np.where(unlabelled, np.int8(_UNLABELLED), mask == classes[1])


def _too_many(name: str, label: int, classes: Sequence[int]) -> ValueError:
    return ValueError(
        f"{name} has label {label}, which is outside the two classes ({listed(classes)}). "
        "Pass it as --ignore, make the masks binary, or train nodes."
    )


def _survey(train: LabelledImages, val: LabelledImages) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Read every file before training: the two labels, and each band's mean and spread on `train`."""
    labels, means, variances = set[int](), [], []
    for images in (train, val):
        for index in range(len(images)):
            image, mask = images[index]
            labels |= set(np.unique(encode(mask).label).tolist()) - {images.ignore}
            if len(labels) > 2:
                raise _too_many(images.samples[index].name, sorted(labels)[-2], (min(labels), max(labels)))
            if images is train:
                pixels = image.reshape(-1, image.shape[-1])[:: 1 + mask.size // 1000] * feature_scale(image)
                means.append(pixels.mean(0))
                variances.append(pixels.var(0))
    if len(labels) < 2:
        raise ValueError(f"the masks hold only the label {listed(sorted(labels))}. They need two.")
    if (bands := {len(each) for each in means}) != {1, 3} and len(bands) > 1:
        raise ValueError(f"the images have {listed(sorted(bands))} bands. They must all have as many.")
    mean, variance = (np.stack([np.resize(each, max(bands)) for each in rows]) for rows in (means, variances))
    return sorted(labels), mean.mean(0), np.sqrt(variance.mean(0) + mean.var(0))
