"""The samples of a dataset in Python."""

import operator
from collections.abc import Iterator
from typing import Any

from spixgraph.core.arrays import as_depth, as_truths
from spixgraph.datasets.naming import split_of
from spixgraph.datasets.samples import ArraySample, BadSample, Loaded, Reading, Sample
from spixgraph.io.files import IMAGE_SUFFIXES
from spixgraph.io.inputs import load_image


class IndexedSource:
    """Any dataset with `len` and `[]`, or a mapping from split names to such datasets.

    An item is an image, or a pair of an image and its class, its label map, or a list of label maps.
    """

    has_truths = None

    def __init__(self, datasets: Any, reading: Reading, depth: bool = False) -> None:
        self.splits = dict(sorted(datasets.items())) if isinstance(datasets, dict) else {None: datasets}
        self.reading, self.depth, self.unused = reading, depth, dict[str, str]()
        for dataset in self.splits.values():
            if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
                raise ValueError(f"the source is a {type(dataset).__name__}. Pass a folder or an indexable dataset.")
        names = getattr(next(iter(self.splits.values()), None), "classes", None)
        self.class_names = None if names is None else [str(name) for name in names]

    def __len__(self) -> int:
        return sum(map(len, self.splits.values()))

    def _places(self) -> Iterator[tuple[str, str | None, Any, int]]:
        for key, dataset in self.splits.items():
            prefix, split = ("", None) if key is None else (f"{key}/", split_of(str(key)) or str(key))
            for index in range(len(dataset)):
                yield f"{prefix}{index:09d}", split, dataset, index

    def names(self) -> Iterator[str]:
        return (name for name, *_ in self._places())

    def __iter__(self) -> Iterator[Sample]:
        for name, split, dataset, index in self._places():
            try:
                sample: Sample = ArraySample(name, split, *self._read(dataset[index]))
            except Exception as error:  # The dataset is the user's code, and can raise anything.
                sample = BadSample(name, split, f"{type(error).__name__}: {error}")
            yield sample

    def _read(self, item: Any) -> tuple[str | int | None, Loaded]:
        parts: list[Any] = [*item, None] if isinstance(item, tuple | list) else [item, None]
        source, target = parts[:2]
        reading = self.reading
        # A copy: a dataset may reuse its buffer.
        image = load_image(source, reading.volume, reading.bands, reading.channel_axis).copy("K")
        if target is None or (isinstance(target, str) and not _names_a_file(target)):
            return target, Loaded(image, [])
        if self.depth:
            return None, Loaded(image, [as_depth(load_image(target), image.shape[:-1])])
        several = isinstance(target, list | tuple)
        if _is_number(target):
            return operator.index(target.item() if hasattr(target, "item") else target), Loaded(image, [])
        found = [reading.truths(each) for each in (target if several else [target])]
        # torchvision's transforms give a label map a leading channel.
        maps = [each[0] if each.ndim == image.ndim and len(each) == 1 else each for own, _ in found for each in own]
        truths = [each.copy() for each in as_truths(maps, image.shape[:-1], "image")]
        return None, Loaded(image, truths, found[0][1])


def _names_a_file(target: str) -> bool:
    """Any other text is a class."""
    return target.lower().endswith((*IMAGE_SUFFIXES, ".mat"))


def _is_number(target: Any) -> bool:
    return isinstance(target, int | float) or tuple(getattr(target, "shape", (0,))) in ((), (1,))
