"""The tasks that train a superpixel method's network."""

from itertools import product
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import to_numpy
from spixgraph.core.picture import to_uint8
from spixgraph.core.runs import unique
from spixgraph.metrics.superpixels import asa, boundary_recall
from spixgraph.models.pixel_nets import PIXEL_NETS, odds_apart, with_positions
from spixgraph.nn.soft_slic import SoftSLIC, compactness_loss, reconstruction_loss
from spixgraph.pipelines.predictor import SuperpixelPredictor
from spixgraph.superpixels._ers import join
from spixgraph.superpixels.from_networks import affinities, network_input
from spixgraph.training.pixels import LabelledImages
from spixgraph.training.task import Task, scored_by

_MOST_VALIDATED, _CACHED_PIXELS, _ANNOTATORS = 16, 200_000_000, 4
_BOUNDARY_WEIGHT, _RECONSTRUCTION_WEIGHT, _LEAK_WEIGHT = 4, 0.5, 0.05


class SSNTask(Task):
    """Learns from small crops, chosen mostly where segments meet. An epoch takes 32 of each image."""

    pipeline = SuperpixelPredictor
    recipe = "default"
    reads_images, repeats = True, 32
    settings: ClassVar = {"epochs": 4, "batch_size": 8, "learning_rate": 3e-3, "weight_decay": 0.01}
    options: ClassVar = {"width": 64, "crop": 64, "cell": 16}

    def __init__(self, *shared: Any, crop: int, cell: int, **options: Any) -> None:
        super().__init__(*shared)
        if crop < max(2 * cell, 16):
            raise ValueError(f"crop is {crop}. Pass at least 16, and at least two cells of {cell}.")
        self.name, self.crop, self.cell = self.config["task"], crop, cell
        self.config |= {"recipe": self.train.record(), "network": options, "crop": crop}
        self.model = PIXEL_NETS[self.name](**options)
        self._cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._room = _CACHED_PIXELS

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        inputs, segments = zip(*(self._crop(index % len(self.train)) for index in indices), strict=True)
        features = model(torch.cat(inputs).contiguous(memory_format=torch.channels_last).to(self.device))
        labels = torch.from_numpy(np.stack(segments)).to(self.device)
        with torch.autocast(self.device.type, enabled=False):
            return _pair_loss(features.contiguous(), labels) + self._method_loss(features, labels[:, 0].long())

    def _method_loss(self, features: Tensor, segments: Tensor) -> Tensor:
        features = with_positions(features, self.cell)
        assignment = SoftSLIC(5)(features, self.cell)
        # The few segments that share one of 16 channels seldom touch.
        target = (functional.one_hot(segments % 16, 16) * (segments >= 0)[..., None]).float().movedim(-1, 1)
        compactness = compactness_loss(assignment, features[:, -2:].detach(), self.cell)
        return _RECONSTRUCTION_WEIGHT * reconstruction_loss(assignment, target, self.cell) + 1e-5 * compactness

    def _load(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The picture, and each annotator's segments from 0, with -1 for the pixels that do not count."""
        if index in self._cache:
            return self._cache[index]
        image, truths = self.train.annotated(index)
        numbers = [
            np.where(each == self.train.ignore, -1, unique(each.ravel())[1].reshape(each.shape)) for each in truths
        ]
        padding = [(0, max(self.crop - side, 0)) for side in image.shape[:2]]
        loaded = (
            np.pad(to_uint8(image), [*padding, (0, 0)], "edge"),
            np.pad(numbers, [(0, 0), *padding], constant_values=-1),
        )
        self._room -= loaded[1].size
        if self._room >= 0:
            self._cache[index] = loaded
        return loaded

    def _crop(self, index: int) -> tuple[Tensor, np.ndarray]:
        (picture, segments), random = self._load(index), np.random.default_rng(int(torch.randint(2**31, ())))
        corners = random.integers(np.subtract(picture.shape[:2], self.crop - 1), size=(3, 2))
        windows = [(slice(y, y + self.crop), slice(x, x + self.crop)) for y, x in corners]
        middles = [segments[0][each][4:-4:4, 4:-4:4] for each in windows]
        variety = np.array([1 + (each != each[len(each) // 2, len(each) // 2]).sum() for each in middles])
        window = windows[random.choice(3, p=variety / variety.sum())]
        picture, segments = (
            picture[window],
            segments[:, *window][np.resize(random.permutation(len(segments)), _ANNOTATORS)],
        )
        if self.train.augmented and random.random() < 0.5:
            picture, segments = picture[:, ::-1], segments[..., ::-1]
        if self.train.augmented and random.random() < 0.5:
            picture, segments = picture.swapaxes(0, 1), segments.swapaxes(1, 2)
        return network_input(self.name, np.ascontiguousarray(picture)), segments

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


def _pair_loss(features: Tensor, segments: Tensor) -> Tensor:
    """The cross-entropy of near pairs of pixels against the annotators' votes `[B, A, H, W]`.

    It teaches a network far sooner than the methods' own losses do.
    """
    total = features.new_zeros(())
    for axis, (least, beyond) in product((2, 3), ((1, 5), (5, 13))):
        step = int(torch.randint(least, beyond, ()))
        here, there = (segments.narrow(axis, start, segments.size(axis) - step) for start in (0, step))
        known = (here >= 0) & (there >= 0)
        same, apart = ((each & known).float().mean(1) for each in (here == there, here != there))
        total = total + _cross_entropy(odds_apart(features, axis, step), same, _BOUNDARY_WEIGHT * apart)
    return total / 4


def _cross_entropy(odds: Tensor, same: Tensor, apart: Tensor) -> Tensor:
    return (same * odds.log1p() + apart * odds.reciprocal().log1p()).mean()


class LiteTask(SSNTask):
    settings: ClassVar = SSNTask.settings | {"epochs": 12, "learning_rate": 1e-2}
    options: ClassVar = SSNTask.options | {"width": 16}

    def _method_loss(self, features: Tensor, segments: Tensor) -> Tensor:
        return features.new_zeros(())


class SEALTask(SSNTask):
    settings: ClassVar = SSNTask.settings | {"epochs": 7, "learning_rate": 7e-3}
    options: ClassVar = SSNTask.options | {"width": 32}

    def _method_loss(self, features: Tensor, segments: Tensor) -> Tensor:
        count = (self.crop // self.cell) ** 2
        found = [join(affinities(each), count, None, 0.5).paint() for each in features]
        leaks = [leak_weights(*pair) for pair in zip(found, to_numpy(segments), strict=True)]
        total = features.new_zeros(())
        for axis, weights in enumerate(zip(*leaks, strict=True), 2):
            apart = torch.from_numpy(np.stack(weights)).to(features)
            total = total + _cross_entropy(odds_apart(features, axis), torch.zeros_like(apart), apart)
        return _LEAK_WEIGHT * total / 2


def leak_weights(superpixels: np.ndarray, segments: np.ndarray) -> list[np.ndarray]:
    """The segmentation-aware weight of each pixel's pair with the next one, along each axis.

    The pixels that a superpixel leaks are shared out among the true boundaries that it crosses.
    """
    known = segments >= 0
    table = np.zeros((superpixels.max() + 1, segments.max() + 2))
    np.add.at(table, (superpixels[known], segments[known]), 1)
    pairs = (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])
    crossed = [
        known[a] & known[b] & (segments[a] != segments[b]) & (superpixels[a] == superpixels[b]) for a, b in pairs
    ]
    owners = [superpixels[a] for a, _ in pairs]
    crossings = sum(np.bincount(own[each], minlength=len(table)) for own, each in zip(owners, crossed, strict=True))
    share = (table.sum(1) - table.max(1)) / np.maximum(crossings, 1)
    return [each * share[own] for own, each in zip(owners, crossed, strict=True)]
