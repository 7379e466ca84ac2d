"""Images with their masks, for tasks that learn from pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import listed, unit_floats
from spixgraph.core.picture import scattered
from spixgraph.core.runs import encode
from spixgraph.core.values import ValueRange
from spixgraph.datasets.encoder import known_instances
from spixgraph.datasets.labels import VOID, BinaryMasks, is_void
from spixgraph.datasets.palettes import Palette, Palettes, legend_of
from spixgraph.datasets.samples import Reading, Sample
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.targets import IGNORED
from spixgraph.io.inputs import unmasked
from spixgraph.training.data.augmentation import NONE, Augmentation

_VOTERS = 5


class Example(NamedTuple):
    """A conformed image and its pixels that count. Where nothing is known, a label is `IGNORED` and depth 0."""

    name: str
    image: np.ndarray
    inside: np.ndarray | None
    truths: list[np.ndarray]
    palette: Palette | None

    @property
    def truth(self) -> np.ndarray:
        if len(self.truths) > 1:
            raise ValueError(f"{self.name} has several label maps, and this task takes one.")
        return self.truths[0]


@dataclass(frozen=True)
class LabelledImages:
    """Samples that are read when they are needed."""

    samples: list[Sample]
    recipe: Recipe
    reading: Reading
    ignore: tuple[int, ...] | None = None
    depth: bool = False
    prefers_instances: bool = False
    augmented: bool = False

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Example:
        sample = self.samples[index]
        try:
            stored, truths, palette, instances = self.reading(sample)
            if not truths:
                raise ValueError("it has no label map.")
            image, inside = unmasked(stored)
            image = self.recipe.conformed(image, inside)
        except ValueError as error:
            raise ValueError(f"cannot use {sample.name}: {error}") from error
        if instances is not None and self.prefers_instances:
            objects = known_instances(instances, truths[0], (IGNORED, *(self.ignore or ())))
            return Example(sample.name, image, inside, [replace(self, ignore=())._known(objects, inside)], None)
        return Example(sample.name, image, inside, [self._known(each, inside) for each in truths], palette)

    def _known(self, truth: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        unknown = np.zeros((), bool) if inside is None else ~inside
        for label in self.ignore or ():
            unknown = unknown | (truth == label)
        if not unknown.any():
            return truth
        signed = truth if self.depth else truth.astype(np.int32 if np.can_cast(truth.dtype, np.int32) else np.int64)
        return np.where(unknown, signed.dtype.type(0 if self.depth else IGNORED), signed)

    def at_most(self, count: int) -> "LabelledImages":
        return replace(self, samples=self.samples[:: -(-len(self) // count)])

    def augmentation(self, wanted: Augmentation) -> Augmentation:
        return wanted if self.augmented else NONE


class Survey(NamedTuple):
    labels: dict[Any, str]  # Each label, or the training depths' extremes and any fraction, with an image that has it.
    ignore: tuple[int, ...] | None
    palette: Palette | None
    values: ValueRange | None  # None where all images are brought to 8 bits.
    mean: np.ndarray  # Of each band, on `train`.
    spread: np.ndarray


def survey_images(train: LabelledImages, val: LabelledImages) -> Survey:
    """Read every file before training, and refuse those that do not fit the others."""
    first = [train[index] for index in range(min(len(train), _VOTERS))]
    eight_bit = train.recipe.eight_bit or 2 * sum(each.image.dtype == np.uint8 for each in first) >= len(first)
    usual = None if eight_bit else ValueRange.usual([ValueRange.of(each.image, each.inside) for each in first])
    found, palettes, ranges, moments = dict[Any, str](), Palettes(), [], []
    binary = BinaryMasks()
    for images in (train, val):
        for example in replace(images, recipe=replace(images.recipe, eight_bit=eight_bit)):
            labels: Any = _depths(example.truth) if images.depth else np.unique(encode(example.truth).label).tolist()
            conflict = None
            if not images.depth:
                conflict = palettes.conflict(
                    example.name, labels, legend_of(example.palette, labels) if example.palette else None
                )
                conflict = None if images.reading.palette else conflict
                binary.add(example.name, labels)
            if usual:
                ranges.append(ValueRange.of(example.image, example.inside))
                conflict = conflict or usual.mismatch(ranges[-1])
            if conflict:
                raise ValueError(f"cannot use {example.name}: {conflict}")
            if images is train or not images.depth:
                found = dict.fromkeys(labels, example.name) | found
            if images is train:
                pixels = unit_floats(scattered(example.image, example.inside, 1000))
                moments.append((pixels.mean(0), pixels.var(0)))
    found.pop(IGNORED, None)
    ignore = train.ignore
    if ignore is None and (doubt := binary.doubt()):
        raise ValueError(doubt)
    if ignore is None and not train.depth and is_void(found):
        ignore = (VOID,)
        del found[VOID]
    if (bands := {len(mean) for mean, _ in moments}) != {1, 3} and len(bands) > 1:
        raise ValueError(f"the images have {listed(sorted(bands))} bands. They must all have as many.")
    mean, variance = (np.stack([np.resize(each, max(bands)) for each in rows]) for rows in zip(*moments, strict=True))
    spread = np.sqrt(variance.mean(0) + mean.var(0))
    return Survey(
        found,
        ignore,
        palettes.joined(first[0].palette),
        ValueRange.over(ranges) if usual else None,
        mean.mean(0),
        spread,
    )


def _depths(depth: np.ndarray) -> list[float]:
    known = depth[depth > 0]
    return [float(known.min()), float(known.max()), *known[known % 1 > 0][:1].tolist()] if len(known) else []
