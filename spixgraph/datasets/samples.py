"""One image with its targets, wherever it comes from."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from PIL import Image

from spixgraph.core.arrays import as_depth, as_truths, to_numpy
from spixgraph.core.fingerprint import array_digest, digest
from spixgraph.datasets.labels import remapped
from spixgraph.datasets.palettes import Palette, as_colors, remapped_palette
from spixgraph.graph.recipe import Recipe
from spixgraph.io.bsds import read_annotators
from spixgraph.io.files import file_digest, file_stamp
from spixgraph.io.images import read_image
from spixgraph.io.labels import pil_labels, read_labels_and_palette

# An image's class, the names of its several labels, or its numbers by their names.
GraphClass = str | int | tuple[str, ...] | dict[str, float] | None


@dataclass(frozen=True)
class Reading:
    """How a sample's files and arrays are read. `build` describes the fields."""

    volume: bool = False
    bands: tuple[int, ...] | None = None
    channel_axis: int | None = None
    binarize: bool = False
    palette: Literal["indices", "colors"] | None = None
    remap: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        if self.palette not in (None, "indices", "colors"):
            raise ValueError(f"palette is {self.palette!r}. Pass 'indices' or 'colors'.")

    def __call__(self, sample: "Sample") -> "Loaded":
        loaded = sample.load(self)
        if not self.remap:
            return loaded
        palette = loaded.palette and remapped_palette(loaded.palette, self.remap)
        return loaded._replace(truths=[remapped(each, self.remap) for each in loaded.truths], palette=palette)

    def truths(self, source: Any) -> tuple[list[np.ndarray], Palette | None]:
        """The label maps in a file, PIL image or array, and the palette whose indices they are."""
        if isinstance(source, Image.Image):
            labels, palette = pil_labels(source, self.binarize), source.getpalette()
        elif not isinstance(source, str | os.PathLike):
            labels, palette = to_numpy(source), None
            if self.binarize:
                labels = np.uint8(255) * (labels > labels.max(initial=0) / 2)
        elif os.fspath(source).lower().endswith(".mat"):
            return read_annotators(source), None
        else:
            labels, palette = read_labels_and_palette(source, volume=self.volume, binarize=self.binarize)
        if palette is None or self.binarize:
            return [labels], None
        return ([as_colors(labels, palette)], None) if self.palette == "colors" else ([labels], palette)


class Loaded(NamedTuple):
    image: np.ndarray  # Channels last, and a masked array if pixels are missing.
    truths: list[np.ndarray]  # A label map for each annotator, or one depth map.
    palette: Palette | None = None
    instances: np.ndarray | None = None  # The objects, where the one map in `truths` holds classes.


class Conventions(NamedTuple):
    """What a layout says of its masks. `ignore` is None where it says nothing of a void label."""

    layout: str = "folders"
    label_names: dict[int, str] | None = None
    palette: Palette | None = None
    ignore: tuple[int, ...] | None = None


class Sample(Protocol):
    """Samples are sent to worker threads and processes, which call `load`."""

    @property
    def name(self) -> str: ...

    @property
    def split(self) -> str | None: ...

    @property
    def graph_class(self) -> GraphClass: ...

    def stamp(self) -> str:
        """A text that changes whenever the content does."""

    def load(self, reading: Reading) -> Loaded: ...


class Source(Protocol):
    """Samples in the order of their names."""

    @property
    def has_truths(self) -> bool | None:
        """None where only the samples can tell."""

    @property
    def class_names(self) -> list[str] | None:
        """The names of classes that samples give as numbers."""

    @property
    def unused(self) -> dict[str, str]:
        """Why each file or folder of images that rightly gives no sample gives none."""

    @property
    def conventions(self) -> Conventions: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Sample]: ...

    def names(self) -> Iterator[str]: ...


@dataclass(frozen=True)
class FileSample:
    name: str
    split: str | None
    graph_class: GraphClass
    image: str
    truth: str | None
    depth: bool = False

    def stamp(self) -> str:
        return " ".join(file_stamp(path) for path in (self.image, self.truth) if path is not None)

    def load(self, reading: Reading) -> Loaded:
        image = read_image(self.image, volume=reading.volume, bands=reading.bands, channel_axis=reading.channel_axis)
        if self.truth is None:
            return Loaded(image, [])
        if self.depth:
            return Loaded(image, [as_depth(read_image(self.truth), image.shape[:-1])])
        truths, palette = reading.truths(self.truth)
        return Loaded(image, as_truths(truths, image.shape[:-1], "image"), palette)


@dataclass(frozen=True)
class ArraySample:
    """A sample that its source has read already."""

    name: str
    split: str | None
    graph_class: GraphClass
    loaded: Loaded
    spacing: tuple[float, ...] | None = None

    def stamp(self) -> str:
        image, truths, palette, instances = self.loaded
        masks = [np.ma.getmaskarray(image)] if np.ma.is_masked(image) else []
        masks += [] if instances is None else [instances]
        masks += [] if self.spacing is None else [np.array(self.spacing)]
        content = digest([array_digest(each) for each in (np.asarray(image), *truths, *masks)])
        return content if palette is None else f"{content} {digest(palette)}"

    def load(self, reading: Reading) -> Loaded:
        return self.loaded


@dataclass(frozen=True)
class BadSample:
    """A sample whose fault is already known. It fails where the others are read, and is reported alike."""

    name: str
    split: str | None
    reason: str
    graph_class: None = None

    def stamp(self) -> str:
        raise ValueError(self.reason)

    def load(self, reading: Reading) -> Loaded:
        raise ValueError(self.reason)


def content_stamp(sample: Sample) -> str:
    """Slower than a file's stamp, but the same for a copy of it."""
    if isinstance(sample, FileSample):
        return " ".join(file_digest(path) for path in (sample.image, sample.truth) if path is not None)
    return getattr(sample, "content_stamp", sample.stamp)()


def with_spacing_of(sample: Sample, recipe: Recipe) -> Recipe:
    """The recipe for this sample, which has its image's path or else knows what spacing that stated."""
    sample = getattr(sample, "original", sample)  # Of an augmented one.
    is_wanted = recipe.spacing is None and recipe.file_spacing != "ignore"
    return recipe.for_image(getattr(sample, "image", None), getattr(sample, "spacing", None) if is_wanted else None)


def mark(stamp: str) -> str:
    """The part of a stamp that survives copying: an image file's size, or an array's hash."""
    return re.split("[ :]", stamp)[0]
