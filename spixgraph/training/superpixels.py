"""The tasks that train a superpixel method's network."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.picture import to_uint8
from spixgraph.core.runs import unique
from spixgraph.metrics.superpixels import asa, boundary_recall
from spixgraph.models.pixel_nets import PIXEL_NETS, with_positions
from spixgraph.nn.soft_slic import SoftSLIC, compactness_loss, reconstruction_loss
from spixgraph.pipelines.predictor import SuperpixelPredictor
from spixgraph.superpixels._ers import join
from spixgraph.superpixels.from_networks import affinities, network_input
from spixgraph.training.pixels import LabelledImages
from spixgraph.training.task import Task, scored_by

_MOST_VALIDATED = 25


class SSNTask(Task):
    """`ssn` and `hcssn`. An epoch takes eight crops of each image, each with one annotator's segments."""

    pipeline = SuperpixelPredictor
    recipe = "default"
    reads_images, repeats = True, 8
    settings: ClassVar = {"epochs": 4, "batch_size": 4, "learning_rate": 3e-3}
    options: ClassVar = {"width": 64, "crop": 128, "cell": 16}

    def __init__(self, *shared: Any, crop: int, cell: int, **options: Any) -> None:
        super().__init__(*shared)
        if crop < max(2 * cell, 8):
            raise ValueError(f"crop is {crop}. Pass at least 8, and at least two cells of {cell}.")
        self.name, self.crop, self.cell = self.config["task"], crop, cell
        self.config |= {"recipe": self.train.record(), "network": options, "crop": crop}
        self.model = PIXEL_NETS[self.name](**options)

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        inputs, segments = zip(*(self._crop(index % len(self.train)) for index in indices), strict=True)
        outputs = model(torch.cat(inputs).contiguous(memory_format=torch.channels_last).to(self.device))
        with torch.autocast(self.device.type, enabled=False):
            return self._loss(outputs, np.stack(segments))

    def _loss(self, outputs: Tensor, segments: np.ndarray) -> Tensor:
        features, labels = with_positions(outputs, self.cell), torch.from_numpy(segments).to(self.device)
        assignment = SoftSLIC(5)(features, self.cell)
        # The few segments that share one of 16 channels seldom touch.
        target = (functional.one_hot(labels % 16, 16) * (labels >= 0)[..., None]).float().movedim(-1, 1)
        compactness = compactness_loss(assignment, features[:, -2:].detach(), self.cell)
        return reconstruction_loss(assignment, target, self.cell) + 1e-5 * compactness

    def _crop(self, index: int) -> tuple[Tensor, np.ndarray]:
        """A network's input, and segments from 0 with -1 for the pixels that do not count."""
        number, annotator, mirror, *places = torch.randint(2**31, (5,)).tolist()
        image, truths = self.train.annotated(index, 2 + number)
        truth = truths[annotator % len(truths)]
        starts = [place % max(side - self.crop + 1, 1) for place, side in zip(places, truth.shape, strict=True)]
        window = tuple(slice(start, start + self.crop) for start in starts)
        picture, truth = to_uint8(image)[window], truth[window]
        if self.train.augmented and mirror % 2:
            picture, truth = picture.swapaxes(0, 1), truth.T
        segments = np.where(truth == self.train.ignore, -1, unique(truth.ravel())[1].reshape(truth.shape))
        padding = [(0, self.crop - side) for side in truth.shape]
        inputs = network_input(self.name, np.pad(picture, [*padding, (0, 0)], "edge"))
        return inputs, np.pad(segments, padding, constant_values=-1).astype(np.int64)

    def validate(self) -> dict[str, float]:
        chosen = self.val.every(-(-len(self.val) // _MOST_VALIDATED))
        return scored_by("asa", self.evaluate(SuperpixelPredictor(self.model, self.config), chosen))

    @staticmethod
    def evaluate(predictor: SuperpixelPredictor, images: LabelledImages) -> dict[str, Any]:
        """At the count of the model's recipe."""
        rows = []
        for image, truths in map(images.annotated, range(len(images))):
            labels = predictor(image)
            rows.append((asa(labels, truths, ignore=images.ignore), boundary_recall(labels, truths), labels.max() + 1))
        return dict(zip(("asa", "boundary_recall", "superpixels"), np.mean(rows, 0).tolist(), strict=True))


class LiteTask(SSNTask):
    settings: ClassVar = {"epochs": 8, "batch_size": 4, "learning_rate": 1e-2}
    options: ClassVar = {"width": 16, "crop": 128, "cell": 16}


class SEALTask(SSNTask):
    settings: ClassVar = {"epochs": 5, "batch_size": 4, "learning_rate": 5e-3}
    options: ClassVar = {"width": 32, "crop": 128, "cell": 16}

    def _loss(self, outputs: Tensor, segments: np.ndarray) -> Tensor:
        count = (self.crop // self.cell) ** 2
        found = [join(affinities(each), count, None, 0.5).paint() for each in outputs]
        targets = np.stack([segmentation_aware_targets(*pair) for pair in zip(found, segments, strict=True)], 1)
        same, weight = torch.from_numpy(targets).to(outputs)
        return functional.binary_cross_entropy_with_logits(outputs, same, weight)


def segmentation_aware_targets(superpixels: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """The target and the weight of each pixel's pair with the one below and the one right, as `[2, 2, H, W]`.

    A true boundary that a superpixel crosses weighs more: it shares the pixels that this superpixel leaks.
    """
    known = segments >= 0
    table = np.zeros((superpixels.max() + 1, segments.max() + 2))
    np.add.at(table, (superpixels[known], segments[known]), 1)
    leaked = table.sum(1) - table.max(1)

    def next_to(labels: np.ndarray) -> np.ndarray:
        padded = np.pad(labels, (0, 1), constant_values=-1)
        return np.stack([padded[1:, :-1], padded[:-1, 1:]])

    counted, same = known & (next_to(segments) >= 0), next_to(segments) == segments
    crossed = counted & ~same & (next_to(superpixels) == superpixels)
    crossings = np.bincount(superpixels.ravel(), crossed.sum(0).ravel())
    return np.stack([same, counted + crossed * (leaked / crossings.clip(min=1))[superpixels]])
