"""The foreground task: the thesis's network, learned from pixels."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.resize import resized_labels
from spixgraph.graph.targets import IGNORED
from spixgraph.metrics.classes import evaluate_foreground
from spixgraph.models.foreground_net import GRID_LAYERS, ForegroundNet
from spixgraph.models.layers import GRAPH_LAYERS
from spixgraph.pipelines.predictor import ForegroundPredictor, foreground_inputs
from spixgraph.superpixels.seeds import seed_grid
from spixgraph.training.labels import check_classes, classes_of
from spixgraph.training.pixels import LabelledImages, survey_images
from spixgraph.training.task import Task, scored_by


class ForegroundTask(Task):
    """Masks hold two labels, and the higher is the foreground."""

    pipeline = ForegroundPredictor
    recipe = "foreground"
    reads_images = True
    settings: ClassVar = {"epochs": 30, "batch_size": 4, "learning_rate": 1e-3, "weight_decay": 0.0}
    options: ClassVar = {"layer": "dsc", "num_bases": 9, "size": 256}
    choices: ClassVar = {"layer": (*GRAPH_LAYERS, *GRID_LAYERS)}

    def __init__(self, *shared: Any, size: int, **options: Any) -> None:
        super().__init__(*shared)
        found, mean, spread = survey_images(self.train, self.val)
        self.classes = sorted(found)
        if len(found) > 2:
            raise ValueError(
                f"{found[self.classes[1]]} has label {self.classes[1]}, which is outside the two classes "
                f"({min(found)}, {max(found)}). Pass it as --ignore, make the masks binary, or train nodes."
            )
        check_classes(self.classes)
        grid = self.train.recipe.grid_shape or seed_grid((size, size), self.train.recipe.n_segments)
        self.graph_recipe = replace(self.train.recipe, grid_shape=grid, bands=len(mean))
        network = {"bands": len(mean), "grid_shape": list(grid), **options}
        recipe = self.train.record(grid_shape=grid, bands=len(mean))
        self.config |= {"recipe": recipe, "classes": self.classes, "size": size, "network": network}
        self.model = ForegroundNet(**network)
        self.model.standardize.set(torch.from_numpy(mean), torch.from_numpy(spread))

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        size, images, targets = self.config["size"], [], []
        for index in indices:
            image, mask = self.train.varied(index, int(torch.randint(2, 2**31, ())))
            images.append(image)
            name = self.train.samples[index].name
            targets.append(classes_of(resized_labels(mask, (size, size)), self.classes, name, self.train.ignore))
        logits = model(*foreground_inputs(images, self.graph_recipe, size, self.device))
        target = torch.from_numpy(np.stack(targets)).to(self.device).float()
        weight = (target != IGNORED).float()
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
                yield (
                    predictor.foreground(image),
                    classes_of(mask, predictor.classes, images.samples[index].name, images.ignore),
                )

        return asdict(evaluate_foreground(pairs(), ignore=IGNORED))
