"""From a sample to its record, in any thread or process."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from spixgraph.core.arrays import is_tensor, to_numpy
from spixgraph.core.fingerprint import describe
from spixgraph.core.overlap import counted, overlap
from spixgraph.core.values import ValueRange
from spixgraph.datasets.labels import recorded_ignore, remapped_names
from spixgraph.datasets.palettes import legend_of
from spixgraph.datasets.records import (
    Record,
    decode_graph,
    decode_runs,
    encode_graph,
    encode_overlaps,
    encode_pixels,
    narrow,
)
from spixgraph.datasets.samples import Conventions, Reading, Sample, with_spacing_of
from spixgraph.datasets.schema import Schema
from spixgraph.graph.moments import column_moments
from spixgraph.graph.recipe import Recipe, pixel_map
from spixgraph.graph.regions import Regions
from spixgraph.graph.targets import IGNORED, majorities, merge_shares
from spixgraph.io.inputs import missing_pixels, unmasked


class EmptyImageError(ValueError):
    """No pixel has data, as in a tile beyond a scene's edge."""


class Job(NamedTuple):
    """A sample to encode. Of an `earlier` record the superpixels still hold, and with its `schema` all but the
    `pre_transform` does."""

    sample: Sample
    stamp: str
    earlier: Record | None = None
    schema: Schema | None = None


class Encoded(NamedTuple):
    record: Record
    schema: Schema


@dataclass(frozen=True)
class Encoder:
    """A recipe with the choices about label maps and storage. `build` describes them."""

    recipe: Recipe
    ignore: tuple[int, ...] | None = None
    half: bool = False
    binarize: bool = False
    palette: Literal["indices", "colors"] | None = None
    remap: tuple[tuple[int, int], ...] = ()
    label_names: tuple[tuple[int, str], ...] = ()

    @property
    def reading(self) -> Reading:
        recipe = self.recipe
        return Reading(
            recipe.volume, recipe.selected_bands, recipe.channel_axis, self.binarize, self.palette, self.remap
        )

    def following(self, conventions: Conventions) -> "Encoder":
        """With a layout's void label, unless none is to be ignored, and with its names of classes."""
        ignore = self.ignore
        if conventions.ignore is not None and ignore != ():
            ignore = tuple(sorted({*conventions.ignore, *(ignore or ())}))
        names = remapped_names(conventions.label_names or {}, self.remap) | dict(self.label_names)
        return replace(self, ignore=ignore, label_names=tuple(sorted(names.items())))

    def to_dict(self) -> dict[str, Any]:
        own = {"half": self.half, "binarize": self.binarize, "palette": self.palette, "remap": describe(self.remap)}
        return self.recipe.to_dict() | {"ignore": recorded_ignore(self.ignore)} | own

    def __call__(self, job: Job) -> Encoded:
        if job.earlier is not None and job.schema is not None:
            values = job.earlier.details.get("values")
            return self._transformed(job.earlier, job.schema._replace(values=values and ValueRange(*values)))
        record, schema = self._graph(job)
        return Encoded(record, schema) if self.recipe.pre_transform is None else self._transformed(record, schema)

    def _graph(self, job: Job) -> Encoded:
        image, truths, palette, instances = self.reading(job.sample)
        recipe = with_spacing_of(job.sample, self.recipe)
        try:
            image, inside = unmasked(image)
        except ValueError as error:
            if (missing := missing_pixels(image)) is not None and missing.all():
                raise EmptyImageError(str(error)) from None
            raise
        image = recipe.conformed(image, inside)
        regions = recipe.cut(image, inside) if job.earlier is None else self._stored(recipe, job.earlier, image, inside)
        arrays = _arrays(recipe, regions)
        count, columns = arrays.pop("num_nodes"), arrays.pop("columns")

        blobs, details, labels = {"pixels": encode_pixels(regions.runs, inside is not None)}, dict[str, Any](), b""
        ignored = (IGNORED, *(self.ignore or ()))
        segments = tables = [overlap(regions.runs, count, truth, ignored) for truth in truths]
        if instances is not None:
            segments = [overlap(regions.runs, count, known_instances(instances, truths[0], ignored), IGNORED)]
            blobs["instances"] = encode_overlaps(segments)
        if tables:
            shares = merge_shares(majorities(segments, count), regions.edge_index)
            arrays["edge_mask"] = ~np.isnan(shares)
            votes = np.where(arrays["edge_mask"], shares, 0)
            arrays["edge_label"] = narrow(votes) if len(tables) == 1 else votes
            blobs["overlaps"] = encode_overlaps(tables)
        details |= {} if instances is None else {"instances": True}
        if len(tables) == 1:
            labels = tables[0].values.astype("<i8").tobytes()
            details |= {"unsigned": True} if tables[0].values.dtype == np.uint64 else {}
            details |= {"legend": legend_of(palette, tables[0].values.tolist())} if palette else {}
        values = None if recipe.eight_bit else ValueRange.of(image, inside)
        details |= {"values": values} if values else {}
        blobs["graph"] = encode_graph(arrays, self.half)
        return Encoded(
            Record(count, len(regions.edge_length), len(tables), _moments(arrays), labels, details, blobs),
            Schema(
                image.shape[-1],
                columns,
                columns,
                bool(tables),
                recipe.eight_bit or image.dtype == np.uint8,
                values,
                regions.histogram_bounds if recipe.has_histogram else None,
                palette,
            ),
        )

    @staticmethod
    def _stored(recipe: Recipe, record: Record, image: np.ndarray, inside: np.ndarray | None) -> Regions:
        runs = decode_runs(record.blobs["pixels"], list(image.shape[:-1]), record.nodes)
        regions, graph = recipe.regions_of(runs, image, inside), decode_graph(record.blobs["graph"], record.nodes)
        if "slot" in graph:
            regions.seeds = graph["slot"], tuple(graph["grid_shape"][0].tolist())
        return regions

    def _transformed(self, record: Record, schema: Schema) -> Encoded:
        """With what the `pre_transform` adds to the stored graph, in place of what any earlier one did."""
        arrays = decode_graph(record.blobs["graph"], record.nodes)
        blobs = {table: blob for table, blob in record.blobs.items() if table != "added"}
        details = {key: value for key, value in record.details.items() if key != "added"}
        columns = schema.recipe_columns
        if self.recipe.pre_transform is not None:
            from spixgraph.graph.pre_transform import pre_transformed
            from spixgraph.graph.region_graph import RegionGraph

            runs = decode_runs(blobs["pixels"], arrays["image_size"][0].tolist(), record.nodes)
            arrays = {key: each for key, each in arrays.items() if key not in ("edge_label", "edge_mask")}
            arrays |= pixel_map(runs.paint(), bool(runs.label.min() < 0))
            graph = RegionGraph.from_arrays(arrays | {"num_nodes": record.nodes, "columns": columns})
            graph = pre_transformed(graph, self.recipe.pre_transform)
            added, details["added"] = _added(arrays, graph)
            arrays, columns, blobs["added"] = arrays | added, graph.columns, encode_graph(added, self.half)
        record = record._replace(moments=_moments(arrays), details=details, blobs=blobs)
        return Encoded(record, schema._replace(columns=columns))


def _arrays(recipe: Recipe, regions: Regions) -> dict[str, Any]:
    """Whatever a user's feature raises is one image's failure."""
    try:
        return recipe.arrays(regions)
    except (ValueError, MemoryError):
        raise
    except Exception as error:
        if not any(map(callable, (*recipe.node_features, *recipe.edge_features))):
            raise
        raise ValueError(f"a feature raised {type(error).__name__}: {error}") from error


def known_instances(instances: np.ndarray, classes: np.ndarray, ignored: tuple[int, ...]) -> np.ndarray:
    """With `IGNORED` where the class is ignored."""
    known = counted(classes, ignored)
    if known.all():
        return instances
    return np.where(known, instances.astype(np.int32 if np.can_cast(instances.dtype, np.int32) else np.int64), IGNORED)


def _added(before: dict[str, np.ndarray], graph: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays that are new or changed, and the new numbers and texts."""
    arrays, plain = {}, {}
    for key, value in graph.items():
        if key in ("num_nodes", "columns"):
            continue
        if isinstance(value, str | int | float):
            plain[key] = value
        elif not (isinstance(value, np.ndarray) or (is_tensor(value) and str(value.layout) == "torch.strided")):
            raise ValueError(f"pre_transform adds {key}, a {type(value).__name__}. A dataset stores dense tensors.")
        elif key not in before or not np.array_equal(before[key], to_numpy(value)):
            if key in before and key not in ("x", "edge_attr", "pos"):
                raise ValueError(f"pre_transform changes {key}. It may change x, edge_attr and pos, and add keys.")
            arrays[key] = to_numpy(value).copy("C")
    return arrays, plain


def _moments(arrays: dict[str, np.ndarray]) -> bytes:
    moments = np.concatenate([column_moments(arrays["x"]), column_moments(arrays["edge_attr"])], 1)
    if not np.isfinite(moments).all():
        raise ValueError("its features overflow float32 or are NaN. Scale the image, or tag its no-data value.")
    return moments.astype("<f8").tobytes()
