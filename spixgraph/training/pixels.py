"""Images with their masks, for tasks that learn from pixels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count, clean_image, listed, unit_floats
from spixgraph.core.runs import encode
from spixgraph.datasets.augment import Variant
from spixgraph.datasets.building import open_source
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.samples import Reading, Sample
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike
from spixgraph.training.data import survey
from spixgraph.training.task import need_truths


@dataclass(frozen=True)
class LabelledImages:
    """Pairs of a clean image and its one mask or depth map, read when they are needed."""

    samples: list[Sample]
    recipe: Recipe
    ignore: int | None
    depth: bool = False
    augmented: bool = False

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.varied(index, 0)

    def varied(self, index: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        image, (truth, *others) = self.annotated(index, number)
        if others:
            raise ValueError(f"{self.samples[index].name} has several label maps, and this task takes one.")
        return image, np.where(truth == self.ignore, 0, truth) if self.depth else truth

    def annotated(self, index: int, number: int = 0) -> tuple[np.ndarray, list[np.ndarray]]:
        """The image and all its label maps, as the `Variant` with this number if they are augmented."""
        try:
            image, truths, _ = Variant(self.samples[index], None, number if self.augmented else 0).load(Reading())
            if not truths:
                raise ValueError("it has no label map.")
            return clean_image(image), truths
        except ValueError as error:
            raise ValueError(f"cannot use {self.samples[index].name}: {error}") from error

    def every(self, step: int) -> "LabelledImages":
        return replace(self, samples=self.samples[::step])

    def record(self, **changes: Any) -> dict[str, Any]:
        """The recipe as a model keeps it."""
        eight_bit = self.annotated(0)[0].dtype == np.uint8
        return replace(self.recipe, eight_bit=eight_bit, **changes).to_dict() | {"ignore": self.ignore}


def survey_images(train: LabelledImages, val: LabelledImages | None) -> tuple[dict[Any, str], np.ndarray, np.ndarray]:
    """Read every file before training.

    Returns:
        Each label, or each depth map's extremes and any one fraction, with an image that has it. Then
        each band's mean and spread on `train`.
    """
    found: dict[Any, str] = {}
    means, variances = [], []
    for images in (train, val) if val else (train,):
        for index, sample in enumerate(images.samples):
            image, truth = images[index]
            if images.depth:
                values = [float(extreme(truth[truth > 0])) for extreme in (np.min, np.max) if truth.any()]
                values += truth[truth % 1 > 0][:1].tolist()
            else:
                values = np.unique(encode(truth).label).tolist()
            for value in values:
                found.setdefault(value, sample.name)
            if images is train:
                pixels = unit_floats(image.reshape(-1, image.shape[-1])[:: 1 + truth.size // 1000])
                means.append(pixels.mean(0))
                variances.append(pixels.var(0))
    found.pop(train.ignore, None)
    if (bands := {len(each) for each in means}) != {1, 3} and len(bands) > 1:
        raise ValueError(f"the images have {listed(sorted(bands))} bands. They must all have as many.")
    mean, variance = (np.stack([np.resize(each, max(bands)) for each in rows]) for rows in (means, variances))
    return found, mean.mean(0), np.sqrt(variance.mean(0) + mean.var(0))


class PixelData:
    """Each step varies its images anew, unless `variants` is 1. Of the recipe, only the superpixels count."""

    def __init__(
        self,
        images: Any,
        masks: PathLike | None,
        recipe: Recipe,
        ignore: int | None,
        variants: int | None,
        seed: int,
        depth: bool = False,
    ) -> None:
        if recipe.volume:
            raise ValueError("this task takes 2-D images. For volumes, train nodes.")
        source = open_source(images, masks, Reading(), depth)
        need_truths(source.has_truths, depth)
        self.depth = depth
        self.samples, self.ignore, self.augmented = (
            list(source),
            ignore,
            variants is None or as_count(variants, "variants") > 1,
        )
        self.recipe = replace(recipe, node_features=(), edge_features=(), device="cpu")
        _, self.split, stamp = survey(self.samples, seed)
        self.examples = len(self.split.train)
        self.request = {"data": stamp, "recipe": self.recipe.to_dict() | {"ignore": ignore}, "varied": self.augmented}

    @classmethod
    def behind(cls, folder: PathLike, seed: int, depth: bool, backbone_folder: str | None) -> "PixelData":
        """The images that a dataset was built from, with its superpixels and its ignored label."""
        dataset = GraphFolder(folder)
        recipe = Recipe.from_dict(
            dataset.settings | {"node_features": (), "edge_features": ()}, backbone_folder=backbone_folder
        )
        images, masks = dataset.sources(depth)
        return cls(images, masks, recipe, dataset.settings["ignore"], None, seed, depth)

    def prepare(self, cache: Path, progress: bool) -> None:
        """Superpixels cost little beside the network, so nothing is cached."""

    def open(self, cache: Path) -> tuple[LabelledImages, LabelledImages]:
        train, val = ([self.samples[index] for index in part] for part in (self.split.train, self.split.val))
        return (
            LabelledImages(train, self.recipe, self.ignore, self.depth, self.augmented),
            LabelledImages(val, self.recipe, self.ignore, self.depth),
        )
