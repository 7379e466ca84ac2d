"""The tasks that train a superpixel method's network."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import to_numpy
from spixgraph.core.picture import filled, to_uint8
from spixgraph.graph.targets import IGNORED
from spixgraph.metrics.superpixels import asa, boundary_recall
from spixgraph.models.pixel_features import make_pixel_net, network_input
from spixgraph.models.pixel_nets import odds_apart, with_positions
from spixgraph.models.record import ModelRecord
from spixgraph.nn.soft_slic import SoftSLIC, compactness_loss, reconstruction_loss
from spixgraph.pipelines.superpixels import SuperpixelPredictor
from spixgraph.superpixels.methods.ers import join
from spixgraph.superpixels.methods.from_features import affinities
from spixgraph.training.data.augmentation import Augmentation
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.options import Count, Settings, TaskOptions
from spixgraph.training.pixel_task import PixelTask
from spixgraph.training.tasks.labels import segment_numbers

_MOST_VALIDATED, _CACHED_PIXELS, _ANNOTATORS = 16, 200_000_000, 4
_BOUNDARY_WEIGHT, _RECONSTRUCTION_WEIGHT, _LEAK_WEIGHT = 4, 0.5, 0.05


@dataclass(frozen=True)
class SSNOptions(TaskOptions):
    """The options of the learned superpixel methods.

    Attributes:
        width: The network's channels.
        crop, cell: The sides of the training crops, and of a superpixel in them.
    """

    width: Count = 64
    crop: Count = 64
    cell: Count = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop < max(2 * self.cell, 16):
            raise ValueError(f"crop is {self.crop}. Pass at least 16, and at least two cells of {self.cell}.")


@dataclass(frozen=True)
class LiteOptions(SSNOptions):
    width: Count = 16


@dataclass(frozen=True)
class SEALOptions(SSNOptions):
    width: Count = 32


class SSNTask(PixelTask, name="ssn"):
    """Learns from small crops, chosen mostly where segments meet. An epoch takes 32 of each image."""

    Options: ClassVar[Any] = SSNOptions
    settings = Settings(epochs=4, batch_size=8, learning_rate=3e-3, weight_decay=0.01)
    predictor, metric, repeats, labels_are_classes = SuperpixelPredictor, "asa", 32, False

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        return make_pixel_net(record)

    def prepare(self, network: object) -> None:
        self.crop, self.cell = self.options.crop, self.options.cell
        self._record_recipe(eight_bit=True)
        self._update(network={"width": self.options.width}, crop=self.crop)
        self.network, self.val = self.make_network(self.record), self.val.at_most(_MOST_VALIDATED)
        self._cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._room = _CACHED_PIXELS

    def batch(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        inputs, segments = zip(*(self._crop(index % len(self.train)) for index in indices), strict=True)
        pixels = torch.cat(inputs).contiguous(memory_format=torch.channels_last)
        return pixels.to(self.device), torch.from_numpy(np.stack(segments)).to(self.device)

    def loss(self, network: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
        features, labels = network(batch[0]), batch[1]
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
        _, image, inside, truths, _ = self.train[index]
        padding = [(0, max(self.crop - side, 0)) for side in image.shape[:2]]
        loaded = (
            np.pad(filled(to_uint8(image, inside), inside), [*padding, (0, 0)], "edge"),
            np.pad([segment_numbers(each) for each in truths], [(0, 0), *padding], constant_values=-1),
        )
        self._room -= loaded[1].size
        if self._room >= 0:
            self._cache[index] = loaded
        return loaded

    def _crop(self, index: int) -> tuple[Tensor, np.ndarray]:
        (picture, segments), random = self._load(index), np.random.default_rng(int(torch.randint(2**31, ())))
        drawn = self.train.augmentation(Augmentation(transpose=True)).draw(picture.shape[:2], self.crop)
        variations = [drawn._replace(offset=offset) for offset in random.random((3, 2))]
        middles = [each.cut(segments[0])[4:-4:4, 4:-4:4] for each in variations]
        variety = np.array([1 + (each != each[len(each) // 2, len(each) // 2]).sum() for each in middles])
        variation = variations[random.choice(3, p=variety / variety.sum())]
        annotators = np.resize(random.permutation(len(segments)), _ANNOTATORS)
        window = np.ascontiguousarray(variation.cut(picture, bands=True))
        return network_input(self.name, window), variation.cut(segments)[annotators]

    def evaluate(self, model: SuperpixelPredictor, data: LabelledImages) -> dict[str, Any]:
        """At the count of the model's recipe."""
        rows = []
        for _, image, inside, truths, _ in data:
            labels = model.predict(image, inside)
            rows.append((asa(labels, truths, ignore=IGNORED), boundary_recall(labels, truths), labels.max() + 1))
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


class HCSSNTask(SSNTask, name="hcssn"):
    pass


class LiteTask(SSNTask, name="ssn_lite"):
    Options, settings = LiteOptions, replace(SSNTask.settings, epochs=12, learning_rate=1e-2)

    def _method_loss(self, features: Tensor, segments: Tensor) -> Tensor:
        return features.new_zeros(())


class SEALTask(SSNTask, name="seal"):
    Options, settings = SEALOptions, replace(SSNTask.settings, epochs=7, learning_rate=7e-3)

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
