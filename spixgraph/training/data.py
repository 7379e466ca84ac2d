"""Training and validation graphs, from a built dataset or from images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count
from spixgraph.core.fingerprint import digest
from spixgraph.datasets.augment import Variant
from spixgraph.datasets.building import build_source, open_source
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import ignored_labels
from spixgraph.datasets.samples import Reading, Sample, Source, content_stamp, mark
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike
from spixgraph.superpixels.seeds import seed_grid

Listed = tuple[str, str | None, str]  # A sample's name, split and stamp.

_VALIDATION_SHARE = 0.15
# Small sets are varied up to about this many graphs, and large ones are varied enough as they are.
_WANTED_GRAPHS, _MOST_VARIANTS = 1200, 8


@dataclass(frozen=True)
class Split:
    """Positions in a list of samples. Samples of `test` are in neither part."""

    train: list[int]
    val: list[int]
    held_out: dict[str, str]  # The names and marks of `val`, if it was drawn here.


def split_samples(samples: list[Listed], seed: int) -> Split:
    splits = [split for _, split, _ in samples]
    trainable = "train" if "train" in splits else None
    train = [index for index, split in enumerate(splits) if split == trainable]
    val = [index for index, split in enumerate(splits) if split == "val"]
    if len(train) < (1 if val else 2):
        raise ValueError(f"the data has {len(train)} training images. It needs one to train on and one to validate.")
    if val:
        return Split(train, val, {})
    drawn = np.random.default_rng(seed).permutation(train)[: max(1, round(_VALIDATION_SHARE * len(train)))]
    val = sorted(drawn.tolist())
    return Split(sorted(set(train) - set(val)), val, {samples[index][0]: mark(samples[index][2]) for index in val})


class BuiltData:
    """A dataset that `spixgraph build` wrote."""

    def __init__(self, folder: PathLike, seed: int) -> None:
        self.folder = folder
        dataset = GraphFolder(folder)
        samples = dataset.samples()
        self.split = split_samples(samples, seed)
        self.examples = len(self.split.train)
        self.request = {"data": digest(samples), "recipe": dataset.settings}

    def prepare(self, cache: Path, progress: bool) -> None:
        """Its graphs are ready."""

    def open(self, cache: Path) -> tuple[GraphFolder, GraphFolder]:
        dataset = GraphFolder(self.folder, pixels=False)
        return dataset[self.split.train].with_own_statistics(), dataset[self.split.val]


class ImageData:
    """Images, whose graphs are built once into a cache, with seeded variants of those in `train`.

    With `one_grid`, a recipe that fixes no seed grid takes that of the first training image.
    """

    def __init__(
        self,
        images: Any,
        masks: PathLike | None,
        recipe: Recipe,
        ignore: int | None,
        variants: int | None,
        seed: int,
        one_grid: bool = False,
    ) -> None:
        source = open_source(images, masks, Reading(recipe.volume))
        names, self.split, stamp = survey(source, seed)
        if one_grid and recipe.grid_shape is None:
            first = next(islice(source, self.split.train[0], None)).load(Reading(recipe.volume))[0]
            recipe = replace(recipe, grid_shape=seed_grid(first.shape[:-1], recipe.n_segments))
        if variants is None:
            variants = min(max(_WANTED_GRAPHS // len(self.split.train), 1), _MOST_VARIANTS)
        plan = {names[index]: ("train", as_count(variants, "variants")) for index in self.split.train}
        self.source = VariedSource(source, plan | {names[index]: ("val", 1) for index in self.split.val}, seed)
        self.examples = variants * len(self.split.train)
        from_backbone = any(str(spec).startswith("backbone") for spec in recipe.node_features)
        self.encoder = Encoder(recipe, ignored_labels(ignore), half=from_backbone)
        self.request = {
            "data": stamp,
            "recipe": recipe.to_dict() | {"ignore": ignore},
            "variants": variants,
        }

    def prepare(self, cache: Path, progress: bool) -> None:
        build_source(self.source, cache, self.encoder, overwrite=True, progress=progress)

    def open(self, cache: Path) -> tuple[GraphFolder, GraphFolder]:
        return GraphFolder(cache, "train", pixels=False), GraphFolder(cache, "val", pixels=False)


def survey(samples: Iterable[Sample], seed: int) -> tuple[list[str], Split, str]:
    """The samples' names, their split, and a stamp that changes with any that training reads."""
    rows, contents = [], []
    for sample in samples:
        try:
            used = sample.split != "test"
            rows.append((sample.name, sample.split, sample.stamp() if used else ""))
            contents += [(sample.name, content_stamp(sample), sample.graph_class)] if used else []
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot train on {sample.name}: {error}") from error
    return [name for name, _, _ in rows], split_samples(rows, seed), digest(contents)


class VariedSource:
    """Some samples of a source: `plan` gives each one's split and number of variants, by its name."""

    def __init__(self, source: Source, plan: dict[str, tuple[str, int]], seed: int = 0) -> None:
        self.source, self.plan, self.seed = source, plan, seed
        self.has_truths, self.class_names = source.has_truths, source.class_names

    def __len__(self) -> int:
        return sum(count for _, count in self.plan.values())

    def __iter__(self) -> Iterator[Sample]:
        for sample in self.source:
            split, count = self.plan.get(sample.name, (None, 0))
            yield from (Variant(sample, split, number, self.seed) for number in range(count))

    def names(self) -> Iterator[str]:
        return (sample.name for sample in self)
