"""The data of `train` or `evaluate`, opened once. The task then asks it for graphs or for images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from spixgraph.core.fingerprint import digest
from spixgraph.core.overlap import ignored_labels
from spixgraph.core.spacing import steps_of
from spixgraph.datasets.building import build_source, open_source
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import as_remap
from spixgraph.datasets.naming import split_of
from spixgraph.datasets.samples import Sample, Source, content_stamp, with_spacing_of
from spixgraph.datasets.store import is_store
from spixgraph.graph.recipe_changes import recipe_changes
from spixgraph.io.files import failure_lines
from spixgraph.superpixels.seeds import seed_grid
from spixgraph.training.data.augmentation import Variant
from spixgraph.training.data.graph_list import GraphList, Item
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.data.splits import Listed

Graphs = GraphFolder | GraphList


class ImageData:
    """Images, with the choices by which they are read."""

    def __init__(self, source: Source, encoder: Encoder, depth: bool = False) -> None:
        self.source, self.encoder, self.depth = source, encoder.following(source.conventions), depth

    def for_training(self) -> tuple[list[Listed], str]:
        """The samples, and a stamp that changes with any that training reads, but not with a copy."""
        rows, contents, faults = [], [], {}
        for sample in self.source:
            stamp = ""
            if sample.split in ("train", "val", None):
                try:
                    stamp = sample.stamp()
                    contents.append((sample.name, content_stamp(sample), sample.graph_class))
                except (OSError, ValueError) as error:
                    faults[sample.name] = str(error)
            rows.append((sample.name, sample.split, stamp))
        if faults:
            raise ValueError(f"cannot train on {len(faults)} of the images:{failure_lines(faults)}")
        return rows, digest(contents)

    def for_scoring(self, held_out: Mapping[str, str]) -> list[Listed]:
        return [(each.name, each.split, each.stamp() if each.name in held_out else "") for each in self.source]

    def seed_grid_of(self, place: int) -> tuple[int, ...]:
        sample = next(islice(self.source, place, None))
        size, recipe = sample.load(self.encoder.reading).image.shape[:-1], with_spacing_of(sample, self.encoder.recipe)
        return seed_grid(size, recipe.n_segments, steps_of(recipe.spacing))

    def images(self, *parts: Sequence[int], by_class: bool) -> list[LabelledImages]:
        wanted = {place for part in parts for place in part}
        samples = {place: sample for place, sample in enumerate(self.source) if place in wanted}
        shared = self.encoder.recipe, self.encoder.reading, self.encoder.ignore, self.depth, not by_class
        return [LabelledImages([samples[place] for place in part], *shared) for part in parts]

    def build(self, folder: Path, plan: Mapping[int, tuple[str, int]], seed: int, progress: bool) -> None:
        """The graphs of the samples at these places, each with its split and its number of variants."""
        build_source(_Chosen(self.source, plan, seed), folder, self.encoder, overwrite=True, progress=progress)


class _Chosen:
    """The samples at some places of a source, each with a split and its number of variants."""

    def __init__(self, source: Source, plan: Mapping[int, tuple[str | None, int]], seed: int = 0) -> None:
        self.source, self.plan, self.seed = source, plan, seed
        self.has_truths, self.class_names, self.unused = source.has_truths, source.class_names, dict[str, str]()
        self.conventions = source.conventions

    def __len__(self) -> int:
        return sum(count for _, count in self.plan.values())

    def __iter__(self) -> Iterator[Sample]:
        for place, sample in enumerate(self.source):
            split, count = self.plan.get(place, (None, 0))
            if count:
                yield sample if sample.split == split else Variant(sample, split)
            yield from (Variant(sample, split, number, self.seed) for number in range(1, count))

    def names(self) -> Iterator[str]:
        return (sample.name for sample in self)


class GraphData:
    """Ready graphs: built datasets or any sequences, alone or in a dict by split."""

    def __init__(self, parts: Mapping[Any, Any]) -> None:
        self.items: list[Item] = []
        self.parts = list(parts.values())
        for key, owner in parts.items():
            given, prefix = (None, "") if key is None else (split_of(str(key)) or str(key), f"{key}/")
            for place, (name, split, stamp) in enumerate(_listed(owner)):
                self.items.append(Item(owner, place, prefix + name, given or split, stamp))
        if not self.items:
            raise ValueError("the data holds no graphs.")
        self.is_stored = all(isinstance(each, GraphFolder) and each.transform is None for each in self.parts)
        self.settings = self.parts[0].settings if self.is_stored else None
        for other in self.parts[1:] if self.settings else ():
            if changes := recipe_changes(self.parts[0].settings, other.settings):
                raise ValueError(f"the datasets differ ({'; '.join(changes.values())}). Build them with one recipe.")

    @classmethod
    def open(cls, data: Any, stack: ExitStack) -> "GraphData | None":
        """None if `data` holds images."""
        parts = dict(data) if isinstance(data, Mapping) else {None: data}
        for key, part in parts.items():
            if is_store(part):
                parts[key] = stack.enter_context(GraphFolder(part, pixels=False))
            elif isinstance(part, GraphFolder):
                parts[key] = part if part.transform else part.without_pixels()
            elif not _holds_graphs(part):
                return None
        return cls(parts) if parts else None

    def samples(self) -> list[Listed]:
        if self.is_stored:
            return [(item.name, item.split, item.stamp) for item in self.items]
        return GraphList(self.items).samples()

    def graphs(self, places: Sequence[int]) -> Graphs:
        items = [self.items[place] for place in places]
        if self.is_stored and all(item.owner is items[0].owner for item in items):
            return items[0].owner[[item.place for item in items]]
        return GraphList(items, self.settings)

    def images(self, encoder: Encoder, depth: bool) -> ImageData:
        """The images that a dataset was built from, read as it read them."""
        dataset = self.parts[0]
        if len(self.parts) > 1 or not self.is_stored:
            raise ValueError("this task learns from pixels. Pass the images, or one dataset that `build` made of them.")
        settings, recipe = dataset.settings, encoder.recipe
        folders: tuple[Path, Path | None] = dataset.sources(depth)
        encoder = replace(
            encoder,
            recipe=replace(recipe, bands=settings["bands"]) if isinstance(settings["bands"], list) else recipe,
            ignore=encoder.ignore if settings["ignore"] is None else ignored_labels(settings["ignore"]),
            binarize=settings.get("binarize", False),
            palette=settings.get("palette") or encoder.palette,
            remap=as_remap(dict(settings.get("remap", ()))) or encoder.remap,
            label_names=tuple(dataset.label_names.items()),
        )
        source = open_source(*folders, encoder.reading, False, dataset.layout, dataset.source_columns)
        splits = {item.name: item.split for item in self.items}
        plan = {place: (splits[name], 1) for place, name in enumerate(source.names()) if name in splits}
        return ImageData(_Chosen(source, plan), encoder)


def _holds_graphs(part: Any) -> bool:
    try:
        return not isinstance(part, str | os.PathLike) and isinstance(part[0], Data)
    except Exception:  # It is the user's code. Opened as images, it is reported item by item.
        return False


def _listed(owner: Any) -> list[Listed]:
    if isinstance(owner, GraphFolder):
        return owner.samples()
    names = [str(getattr(owner[place], "name", "")) for place in range(len(owner))]
    # A dataset's graphs keep their splits when they are put in a list, or its test graphs would be trained on.
    splits = [next(filter(None, map(split_of, name.split("/")[:-1])), None) for name in names]
    if len(set(names)) < len(names) or not all(names):
        names = [f"{place:09d}" for place in range(len(names))]
    has_splits = all(splits)
    return [(name, split if has_splits else None, "") for name, split in zip(names, splits, strict=True)]
