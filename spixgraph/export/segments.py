"""The regions of a label map, with all that an export says about each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from spixgraph.core.arrays import as_labels, check_same_size, size_text, to_numpy
from spixgraph.core.lazy import cached_property
from spixgraph.core.runs import OUTSIDE, encode, unique
from spixgraph.core.spacing import as_spacing, steps_of
from spixgraph.core.types import ArrayLike
from spixgraph.graph import features as named_features
from spixgraph.graph.reading import graph_rows, graph_runs
from spixgraph.graph.recipe import Spec
from spixgraph.graph.regions import Regions
from spixgraph.io.containers import own_spacing
from spixgraph.io.inputs import ImageLike, LabelsLike, load_image, load_labels, unmasked
from spixgraph.superpixels.kernels.connect import split_pieces

if TYPE_CHECKING:
    from spixgraph.graph.region_graph import RegionGraph

SegmentsLike: TypeAlias = Union["Segments", "RegionGraph", LabelsLike]

_OWN_COLUMNS = ("label", "class", "class_name", "score", "area", "area_m2", "x", "y", "z")


class Segments:
    """The N regions of a label map or a graph, with their classes, scores and features. Every export takes one.

    Regions are in the order of their labels, or of the graph's nodes. A region may lie in several pieces. Pixels that
    are -1, masked, or missing in the image belong to none.

    Args:
        labels: Integers `[H, W]` or `[D, H, W]`, a path, or a `RegionGraph`, whose `x` then gives the features.
        image: The image to compute features from.
        semantic: The labels are classes, as a `Predictor` gives them. Each connected piece is then a region.
        classes: Otherwise, each region's class `[N]`, as whole numbers.
        names: The classes' names, as a dict by class or a list from class 0 on.
        scores: Confidences `[N]`, or a map of the labels' shape, which is averaged over each region.
        features: Node features, as for `Recipe`. For a label map the default is "shape", and "color" with an image.
        ignore: Further labels that belong to no region, such as a background's.
        spacing: The distance between pixels along (y, x) or (z, y, x), which features of shape honour. By default the
            graph's, or that of the image's file.

    Example:
        >>> import spixgraph as sg
        >>> segments = sg.export.Segments([[1, 0, 1, 1]], semantic=True, names=["grass", "cow"], ignore=[0])
        >>> table = sg.export.region_table(segments)
        >>> table["class_name"].tolist(), table["area"].tolist()
        (['cow', 'cow'], [1, 2])
    """

    def __init__(
        self,
        labels: RegionGraph | LabelsLike,
        image: ImageLike | None = None,
        *,
        semantic: bool = False,
        classes: ArrayLike | None = None,
        names: Mapping[int, str] | Sequence[str] | None = None,
        scores: ArrayLike | None = None,
        features: Sequence[Spec] | None = None,
        ignore: Sequence[int] = (),
        spacing: Sequence[float] | None = None,
    ) -> None:
        graph: Any = labels if hasattr(labels, "edge_index") else None
        if semantic and (graph is not None or classes is not None):
            raise ValueError("semantic=True takes the classes from a label map. Pass no graph and no classes with it.")
        array = _label_map(labels) if graph is None else graph_runs(graph).paint()
        volume = array.ndim == 3
        if spacing is None:
            spacing = own_spacing(image, volume) if graph is None else graph.spacing
        self._image, self._steps = None, None if spacing is None else steps_of(as_spacing(spacing, volume))
        if image is not None:
            pixels = load_image(image, volume)
            check_same_size(array.shape, "label map", pixels.shape[:-1], "image")
            self._image, inside = unmasked(pixels)
            array = array if inside is None else np.where(inside, array, np.int64(OUTSIDE))

        runs = encode(array)
        values, number = unique(runs.label)
        runs = runs.relabelled(number)
        if semantic:
            runs, whole = split_pieces(runs)
            values = values[whole]
        known = values != OUTSIDE
        shown = (
            values if graph is None or "original_label" not in graph else graph_rows(graph, "original_label")[values]
        )
        kept = known & ~np.isin(shown, ignore)
        self.runs = runs.relabelled(np.where(kept, kept.cumsum() - 1, OUTSIDE).astype(np.int32)[runs.label])
        self.labels, self._nodes, self._graph = shown[kept], values[kept], graph
        self.area = np.bincount(self.runs.label + 1, runs.lengths())[1:].astype(np.int64)

        self.classes = self.labels if semantic else None if classes is None else self._classes(to_numpy(classes))
        self.scores = None if scores is None else self._scores(to_numpy(scores))
        pairs = names.items() if isinstance(names, Mapping) else enumerate(() if names is None else names)
        self.names = {int(label): str(name) for label, name in pairs}
        if features is None:
            features = ["color"] * (image is not None) + ["shape"] if graph is None or image is not None else []
        self._features = [features] if isinstance(features, str) or callable(features) else list(features)
        self._reads_x = graph is not None and not self._features and "x" in graph

    def __len__(self) -> int:
        return len(self.labels)

    def name_of(self, label: int) -> str:
        return self.names.get(label, str(label))

    def check_flat(self, kind: str) -> None:
        if len(self.runs.shape) != 2:
            raise ValueError(
                f"the labels are a volume of {size_text(self.runs.shape)}, and {kind} are 2-D. Export each plane."
            )

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        columns = {"label": self.labels}
        if self.classes is not None:
            names = [self.name_of(each) for each in self.classes.tolist()]
            columns |= {"class": self.classes, "class_name": np.array(names, object)}
        if self.scores is not None:
            columns["score"] = self.scores
        columns["area"] = self.area
        if not len(self):
            return columns
        inside = self.runs.label != OUTSIDE
        mask = None if inside.all() else inside.repeat(self.runs.lengths()).reshape(self.runs.shape)
        regions = Regions(self.runs, self._image, mask, steps=self._steps)
        columns |= dict(zip("xyz", regions.pos.T, strict=False))
        values, headings = self._x() if self._reads_x else named_features.table(regions, "node", self._features)
        for heading, column in zip(headings, values.T, strict=True):
            while heading in columns or heading in _OWN_COLUMNS:
                heading = f"feature_{heading}"
            columns[heading] = column
        return columns

    def _x(self) -> tuple[np.ndarray, Sequence[str]]:
        x = graph_rows(self._graph, "x")[self._nodes].reshape(len(self), -1)
        names = self._graph.columns.node if "columns" in self._graph else ()
        names = names if len(names) <= x.shape[1] else ()  # A transform may add columns, or replace them all.
        return x, [*names, *(f"x_{index}" for index in range(len(names), x.shape[1]))]

    def _classes(self, given: np.ndarray) -> np.ndarray:
        if given.shape != (len(self),) or (given.size and given.dtype.kind not in "biu"):
            raise ValueError(
                f"classes is {given.dtype} {list(given.shape)}. Pass a whole number for each region: {len(self)}. "
                "For a map of classes, pass it as the labels with semantic=True."
            )
        return given.astype(np.int64)

    def _scores(self, given: np.ndarray) -> np.ndarray:
        if given.shape not in ((len(self),), self.runs.shape) or given.dtype.kind not in "biuf":
            raise ValueError(
                f"scores is {given.dtype} {list(given.shape)}. Pass a number for each region, {len(self)}, or a map of "
                f"{size_text(self.runs.shape)}."
            )
        if given.ndim > 1:
            lengths = self.runs.lengths()
            sums = np.add.reduceat(given.ravel(), lengths.cumsum() - lengths, dtype=np.float64)
            given = np.bincount(self.runs.label + 1, sums)[1:] / self.area
        if not np.isfinite(given).all():
            raise ValueError("scores holds NaN or an infinite value. Pass a finite score for each region.")
        return given.astype(np.float64)


def as_segments(regions: SegmentsLike, image: ImageLike | None = None) -> Segments:
    if not isinstance(regions, Segments):
        return Segments(regions, image)
    if image is not None:
        raise ValueError("these Segments have their features already. Pass the image to Segments.")
    return regions


def region_table(regions: SegmentsLike, image: ImageLike | None = None) -> dict[str, np.ndarray]:
    """A row for each region, as columns that `pandas.DataFrame` takes.

    Args:
        regions: A label map, a `RegionGraph`, or `Segments`, which adds classes, scores and other features.
        image: The image of a label map or a graph, for the regions' colours.

    Returns:
        Arrays `[N]` by name: "label"; where known "class", "class_name" and "score"; "area" in pixels; the centroid
        "x", "y" and in a volume "z"; and then the features. A feature whose name is taken gets "feature_" before it.

    Example:
        >>> import spixgraph as sg
        >>> table = sg.export.region_table([[7, 7, 2], [7, 7, -1]])
        >>> [table[name].tolist() for name in ("label", "area", "x")]
        [[2, 7], [1, 4], [2.0, 0.5]]
    """
    return {name: column.copy() for name, column in as_segments(regions, image).columns.items()}


def _label_map(given: Any) -> np.ndarray:
    array = load_labels(given)
    if np.ma.is_masked(array):
        return np.where(array.mask, np.int64(OUTSIDE), as_labels(array.filled(0)))
    return as_labels(array)
