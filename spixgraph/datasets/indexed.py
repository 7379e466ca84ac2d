"""The samples of a dataset in Python."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spixgraph.core.arrays import as_depth, as_truths, listed, to_numpy
from spixgraph.datasets.naming import split_of
from spixgraph.datasets.rows import ColumnNames, RowReader
from spixgraph.datasets.samples import ArraySample, BadSample, Conventions, GraphClass, Loaded, Reading, Sample
from spixgraph.io.containers import own_spacing
from spixgraph.io.files import IMAGE_SUFFIXES
from spixgraph.io.inputs import load_image


class IndexedSource:
    """Any dataset with `len` and `[]`, or a mapping from split names to such datasets.

    An item is an image; a pair of an image and its class, its label map or a list of label maps; or a row.
    """

    has_truths = None

    def __init__(
        self, datasets: Any, reading: Reading, depth: bool = False, columns: ColumnNames | None = None
    ) -> None:
        parts = dict(sorted(datasets.items())) if isinstance(datasets, Mapping) else {None: datasets}
        self.reading, self.depth, self.unused = reading, depth, dict[str, str]()
        self._parts: list[tuple[Any, RowReader | None, list[str], list[str | None]]] = []
        for key, dataset in parts.items():
            if isinstance(dataset, str | os.PathLike) or not (
                hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
            ):
                raise ValueError(f"the source is a {type(dataset).__name__}. Pass a folder or an indexable dataset.")
            rows = RowReader.of(dataset, columns)
            prefix, split = ("", None) if key is None else (f"{key}/", split_of(str(key)) or str(key))
            names, splits = rows.names_and_splits() if rows else (None, None)
            names = names or [f"{index:09d}" for index in range(len(dataset))]
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"several rows have the name {listed(repeated)}. Give each its own, or none.")
            # Hugging Face calls a whole table "train", though its rows may name their own splits.
            splits = [own if split in (None, "train") and own else split for own in splits or [None] * len(names)]
            self._parts.append((dataset, rows, [prefix + name for name in names], splits))
        first, rows = self._parts[0][:2] if self._parts else (None, None)
        classes = rows.class_names if rows else getattr(first, "classes", None)
        self.class_names = None if classes is None else [str(name) for name in classes]
        self.conventions = Conventions("rows" if rows else "items")

    def __len__(self) -> int:
        return sum(len(names) for _, _, names, _ in self._parts)

    def names(self) -> Iterator[str]:
        return (name for _, _, names, _ in self._parts for name in names)

    def __iter__(self) -> Iterator[Sample]:
        for dataset, rows, names, splits in self._parts:
            for index, (name, split) in enumerate(zip(names, splits, strict=True)):
                try:
                    item = dataset[index]
                    roles = rows.roles(item) if rows else _roles(item)
                    read = self._read(**roles)
                    sample: Sample = ArraySample(name, split, *read, own_spacing(roles["image"], self.reading.volume))
                except ImportError:
                    raise
                except Exception as error:  # The dataset is the user's code, and can raise anything.
                    sample = BadSample(name, split, f"{type(error).__name__}: {error}")
                yield sample

    def _read(
        self, image: Any, mask: Any = None, instances: Any = None, label: Any = None
    ) -> tuple[GraphClass, Loaded]:
        reading = self.reading
        # A copy: a dataset may reuse its buffer.
        pixels = load_image(_decoded(image), reading.volume, reading.bands, reading.channel_axis).copy("K")
        if mask is None and label is not None and _is_map(label):
            mask, label = label, None
        if mask is None:
            mask, instances = instances, None
        if mask is None:
            return _as_class(label), Loaded(pixels, [])
        if self.depth:
            return None, Loaded(pixels, [as_depth(load_image(_decoded(mask)), pixels.shape[:-1])])
        truths, palette = self._maps(mask, pixels)
        return _as_class(label), Loaded(
            pixels, truths, palette, None if instances is None else self._maps(instances, pixels)[0][0]
        )

    def _maps(self, given: Any, image: np.ndarray) -> tuple[list[np.ndarray], Any]:
        found = [
            self.reading.truths(_decoded(each)) for each in (given if isinstance(given, list | tuple) else [given])
        ]
        # torchvision's transforms give a label map a leading channel.
        maps = [each[0] if each.ndim == image.ndim and len(each) == 1 else each for own, _ in found for each in own]
        return [each.copy() for each in as_truths(maps, image.shape[:-1], "image")], found[0][1]


def _roles(item: Any) -> dict[str, Any]:
    return dict(zip(("image", "label"), item, strict=False)) if isinstance(item, tuple | list) else {"image": item}


def _decoded(value: Any) -> Any:
    """A Hugging Face dataset gives an image that it has not decoded as its bytes or its path."""
    if isinstance(value, Mapping) and value.keys() >= {"bytes", "path"}:
        return Path(value["path"]) if value["bytes"] is None else Image.open(io.BytesIO(value["bytes"]))
    return value


def _is_map(target: Any) -> bool:
    """Text that names no image file is a class."""
    if isinstance(target, str):
        return target.lower().endswith((*IMAGE_SUFFIXES, ".mat"))
    if isinstance(target, list | tuple):
        return len(target) > 0 and _is_map(target[0])
    if isinstance(target, Mapping):
        return "bytes" in target
    return isinstance(target, os.PathLike | Image.Image) or len(getattr(target, "shape", ())) > 1


def _as_class(label: Any) -> GraphClass:
    if label is None or isinstance(label, str | dict):
        return label
    if isinstance(label, list | tuple) and all(isinstance(each, str) for each in label):
        return tuple(sorted(set(label)))
    values = to_numpy(label)
    if values.size != 1 or values.dtype.kind not in "biu":
        raise ValueError(
            f"its target is {label!r:.60}, which is no class or label map. For several labels or numbers to regress, "
            'pass rows such as {"image": image, "labels": ["cat", "dog"]} or {"image": image, "numbers": {"age": 3.5}}.'
        )
    return int(values.item())
