"""The images of `train` or `evaluate`, opened once. The task then asks for them, or for their graphs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from spixgraph.core.fingerprint import digest
from spixgraph.core.overlap import ignored_labels
from spixgraph.core.spacing import steps_of
from spixgraph.datasets.building import build_source, open_source
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.labels import as_remap
from spixgraph.datasets.samples import Sample, Source, content_stamp, with_spacing_of
from spixgraph.io.files import failure_lines
from spixgraph.superpixels.seeds import seed_grid
from spixgraph.training.data.augmentation import Variant
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.data.ready import GraphData
from spixgraph.training.data.splits import Listed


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

    def is_photograph(self, index: int) -> bool:
        try:
            shape = next(islice(self.source, index, None)).load(self.encoder.reading).image.shape
        except ValueError:  # The build names it, beside any other bad images.
            return not self.encoder.recipe.volume
        return len(shape) == 3 and shape[-1] in (1, 3)

    def seed_grid_of(self, index: int) -> tuple[int, ...]:
        sample = next(islice(self.source, index, None))
        size, recipe = sample.load(self.encoder.reading).image.shape[:-1], with_spacing_of(sample, self.encoder.recipe)
        return seed_grid(size, recipe.n_segments, steps_of(recipe.spacing))

    def images(self, *parts: Sequence[int], by_class: bool) -> list[LabelledImages]:
        wanted = {index for part in parts for index in part}
        samples = {index: sample for index, sample in enumerate(self.source) if index in wanted}
        shared = self.encoder.recipe, self.encoder.reading, self.encoder.ignore, self.depth, not by_class
        return [LabelledImages([samples[index] for index in part], *shared) for part in parts]

    def build(self, folder: Path, plan: Mapping[int, tuple[str, int]], seed: int, progress: bool) -> None:
        """The graphs of the samples at these indices, each with its split and its number of variants."""
        build_source(_Chosen(self.source, plan, seed), folder, self.encoder, overwrite=True, progress=progress)


class _Chosen:
    """The samples at some indices of a source, each with a split and its number of variants."""

    def __init__(self, source: Source, plan: Mapping[int, tuple[str | None, int]], seed: int = 0) -> None:
        self.source, self.plan, self.seed = source, plan, seed
        self.has_truths, self.class_names, self.unused = source.has_truths, source.class_names, dict[str, str]()
        self.conventions = source.conventions

    def __len__(self) -> int:
        return sum(count for _, count in self.plan.values())

    def __iter__(self) -> Iterator[Sample]:
        for index, sample in enumerate(self.source):
            split, count = self.plan.get(index, (None, 0))
            if count:
                yield sample if sample.split == split else Variant(sample, split)
            yield from (Variant(sample, split, number, self.seed) for number in range(1, count))

    def names(self) -> Iterator[str]:
        return (sample.name for sample in self)


def images_of(graphs: GraphData, encoder: Encoder, depth: bool) -> ImageData:
    """The images that a dataset was built from, read as it read them."""
    dataset = graphs.owners[0]
    if len(graphs.owners) > 1 or not graphs.is_stored:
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
    splits = {item.name: item.split for item in graphs.items}
    plan = {index: (splits[name], 1) for index, name in enumerate(source.names()) if name in splits}
    return ImageData(_Chosen(source, plan), encoder)
