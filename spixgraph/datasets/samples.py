"""One image with its targets, wherever it comes from."""

import operator
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from spixgraph.core.arrays import as_depth, as_truths, to_numpy
from spixgraph.core.fingerprint import array_digest, digest
from spixgraph.io.bsds import read_annotators
from spixgraph.io.files import file_digest
from spixgraph.io.images import read_image
from spixgraph.io.labels import read_labels
from spixgraph.io.inputs import load_image, load_labels

Loaded = tuple[np.ndarray, list[np.ndarray]]


class Sample(Protocol):
    """Samples are sent to worker threads and processes, which call `load`."""

    @property
    def name(self) -> str: ...

    @property
    def split(self) -> str | None: ...

    @property
    def graph_class(self) -> str | int | None: ...

    def stamp(self) -> str:
        """A text that changes whenever the content does."""

    def load(self, volume: bool = False) -> Loaded:
        """The image, and a label map for each annotator if there are any."""


class Source(Protocol):
    """Samples in the order of their names."""

    @property
    def has_truths(self) -> bool | None:
        """None where only the samples can tell."""

    @property
    def class_names(self) -> list[str] | None:
        """The names of classes that samples give as numbers."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Sample]: ...

    def names(self) -> Iterator[str]: ...


@dataclass(frozen=True)
class FileSample:
    name: str
    split: str | None
    graph_class: str | None
    image: str
    truth: str | None
    depth: bool = False

    def stamp(self) -> str:
        # The change time shows edits that keep the size and the modification time, as `cp -p` does.
        states = [os.stat(path) for path in (self.image, self.truth) if path is not None]  # noqa: PTH116
        return " ".join(f"{state.st_size}:{state.st_mtime_ns}:{state.st_ctime_ns}" for state in states)

    def load(self, volume: bool = False) -> Loaded:
        image = read_image(self.image, volume=volume)
        if self.truth is None:
            return image, []
        if self.depth:
            return image, [as_depth(read_image(self.truth), image.shape[:-1])]
        is_bsds = self.truth.lower().endswith(".mat")
        truths = read_annotators(self.truth) if is_bsds else [read_labels(self.truth, volume=volume)]
        return image, as_truths(truths, image.shape[:-1], "image")


@dataclass(frozen=True)
class ArraySample:
    name: str
    split: str | None
    graph_class: str | int | None
    image: np.ndarray
    truths: list[np.ndarray]

    def stamp(self) -> str:
        return digest([array_digest(each) for each in (self.image, *self.truths)])

    def load(self, volume: bool = False) -> Loaded:
        return self.image, self.truths


@dataclass(frozen=True)
class BadSample:
    """A sample whose fault is already known. It fails where the others are read, and is reported alike."""

    name: str
    split: str | None
    reason: str
    graph_class: None = None

    def stamp(self) -> str:
        raise ValueError(self.reason)

    def load(self, volume: bool = False) -> Loaded:
        raise ValueError(self.reason)


def content_stamp(sample: Sample) -> str:
    """Slower than a file's stamp, but the same for a copy of it."""
    if isinstance(sample, FileSample):
        return " ".join(file_digest(path) for path in (sample.image, sample.truth) if path is not None)
    return sample.stamp()


def mark(stamp: str) -> str:
    """The part of a stamp that survives copying: an image file's size, or an array's hash."""
    return re.split("[ :]", stamp)[0]


class IndexedSource:
    """Any dataset with `len` and `[]`, or a mapping from split names to such datasets.

    An item is an image, or a pair of an image and its class, its label map, or a list of label maps.
    """

    has_truths = None

    def __init__(self, datasets: Any, volume: bool = False, depth: bool = False) -> None:
        self.splits = dict(sorted(datasets.items())) if isinstance(datasets, dict) else {None: datasets}
        self.volume, self.depth = volume, depth
        for dataset in self.splits.values():
            if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
                raise ValueError(f"the source is a {type(dataset).__name__}. Pass a folder or an indexable dataset.")
        names = getattr(next(iter(self.splits.values()), None), "classes", None)
        self.class_names = None if names is None else [str(name) for name in names]

    def __len__(self) -> int:
        return sum(map(len, self.splits.values()))

    def _places(self) -> Iterator[tuple[str, str | None, int]]:
        for split, dataset in self.splits.items():
            for index in range(len(dataset)):
                yield f"{'' if split is None else f'{split}/'}{index:09d}", split, index

    def names(self) -> Iterator[str]:
        return (name for name, _, _ in self._places())

    def __iter__(self) -> Iterator[Sample]:
        for name, split, index in self._places():
            try:
                sample: Sample = self._sample(name, split, self.splits[split][index])
            except Exception as error:  # The dataset is the user's code, and can raise anything.
                sample = BadSample(name, split, f"{type(error).__name__}: {error}")
            yield sample

    def _sample(self, name: str, split: str | None, item: Any) -> ArraySample:
        source, target = (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)
        image = np.array(load_image(source, self.volume))  # A copy: a dataset may reuse its buffer.
        if target is None or isinstance(target, str):
            return ArraySample(name, split, target, image, [])
        if self.depth:
            return ArraySample(name, split, None, image, [as_depth(load_image(target), image.shape[:-1])])
        several = isinstance(target, list | tuple)
        maps = [to_numpy(load_labels(each, self.volume)) for each in (target if several else [target])]
        if not several and maps[0].ndim < 2 and maps[0].size == 1:
            return ArraySample(name, split, operator.index(maps[0].item()), image, [])
        # torchvision's transforms give a label map a leading channel.
        maps = [each[0] if each.ndim == image.ndim and len(each) == 1 else each for each in maps]
        return ArraySample(
            name, split, None, image, [each.copy() for each in as_truths(maps, image.shape[:-1], "image")]
        )
