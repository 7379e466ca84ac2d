"""One sample as the bytes that the store keeps, and back. `docs/formats.md` describes them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load, save

from spixgraph.core.overlap import Overlap, overlap
from spixgraph.core.runs import Runs
from spixgraph.datasets.samples import Sample
from spixgraph.graph.columns import Columns
from spixgraph.graph.moments import column_moments
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.targets import majorities, merge_shares

_DTYPES = {
    **dict.fromkeys(("x", "edge_attr", "pos", "area", "edge_length", "edge_label"), np.float32),
    **dict.fromkeys(("edge_index", "image_size", "slot", "grid_shape"), np.int64),
}


class Layout(NamedTuple):
    """What all the graphs of a dataset must agree on."""

    bands: int
    columns: Columns
    has_truths: bool
    eight_bit: bool  # The first image's counts, and the others may differ.


class Record(NamedTuple):
    layout: Layout
    nodes: int
    edges: int
    annotators: int
    moments: bytes  # float64: the mean and the summed squared deviation of each column of x, then edge_attr
    values: bytes  # int64: the labels in the ground truth, if there is one annotator
    graph: bytes
    pixels: bytes
    overlaps: bytes | None


@dataclass(frozen=True)
class Encoder:
    """Turns samples into records, in any thread or process."""

    recipe: Recipe
    ignore: int | None
    half: bool

    def __call__(self, sample: Sample) -> Record:
        image, truths = sample.load(self.recipe.volume)
        regions = self.recipe.regions(image)
        arrays = self.recipe.arrays(regions)
        count, columns = arrays.pop("num_nodes"), arrays.pop("columns")
        moments = np.concatenate([column_moments(arrays["x"]), column_moments(arrays["edge_attr"])], 1)
        if not np.isfinite(moments).all():
            raise ValueError("its features overflow float32. Scale the image, or replace its no-data value.")
        for key in ("edge_index", "area", "edge_length"):
            arrays[key] = _narrow(arrays[key])
        if self.half and np.abs(arrays["x"]).max(initial=0) <= np.finfo(np.float16).max:
            arrays["x"] = arrays["x"].astype(np.float16)

        tables = [overlap(regions.runs, count, truth, self.ignore) for truth in truths]
        if tables:
            shares = merge_shares(majorities(tables, count), regions.edge_index)
            arrays["edge_mask"] = ~np.isnan(shares)
            votes = np.where(arrays["edge_mask"], shares, 0)
            arrays["edge_label"] = _narrow(votes) if len(tables) == 1 else votes
        return Record(
            Layout(regions.image.shape[-1], columns, bool(tables), regions.image.dtype == np.uint8),
            count,
            len(regions.edge_length),
            len(tables),
            moments.astype("<f8").tobytes(),
            tables[0].values.astype("<i8").tobytes() if len(tables) == 1 else b"",
            save(arrays),
            save({"length": _narrow(regions.runs.lengths()), "node": _narrow(regions.runs.label)}),
            _encode_overlaps(tables) if tables else None,
        )


def _narrow(whole_numbers: np.ndarray) -> np.ndarray:
    """Values of at least 0, in the smallest unsigned type."""
    return whole_numbers.astype(np.min_scalar_type(int(whole_numbers.max(initial=0))))


def _encode_overlaps(tables: list[Overlap]) -> bytes:
    fields = {
        f"{annotator}.{field}": array if field == "values" else _narrow(array)
        for annotator, table in enumerate(tables)
        for field, array in table._asdict().items()
    }
    return save(fields)


def decode_graph(blob: bytes, count: int) -> dict[str, Any]:
    stored = load(blob)
    edges = stored["edge_index"]
    if (
        not _names_nodes(edges, count)
        or not count == len(stored["x"]) == len(stored["pos"]) == len(stored["area"])
        or not edges.shape == (2, len(stored["edge_attr"])) == (2, len(stored["edge_length"]))
    ):
        raise ValueError("its edges do not fit its nodes")
    return {key: array.astype(_DTYPES.get(key, array.dtype), copy=False) for key, array in stored.items()}


def _names_nodes(indices: np.ndarray, count: int) -> bool:
    """In a batch, an index past the last node would silently name one of the next graph."""
    return indices.dtype.kind == "u" and indices.max(initial=0) < count


def decode_pixels(blob: bytes, shape: list[int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lengths and the nodes of the flat label map's runs."""
    stored = load(blob)
    lengths, nodes = stored["length"], stored["node"]
    # The painting kernel checks no bounds.
    if (
        lengths.dtype.kind != "u"
        or lengths.itemsize > 4
        or nodes.shape != lengths.shape
        or not _names_nodes(nodes, count)
        or lengths.sum() != math.prod(shape)
    ):
        raise ValueError("its pixel map does not fit its image")
    return lengths, nodes.astype(np.int64)


def paint_pixels(lengths: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    stop = np.cumsum(lengths, dtype=np.int64)
    return Runs((1, int(stop[-1])), np.array([0, len(stop)], np.uint32), stop, nodes).paint()[0]


def decode_overlaps(blob: bytes, count: int) -> list[Overlap]:
    stored = load(blob)
    tables = [
        Overlap(*(stored[f"{annotator}.{field}"].astype(np.int64) for field in Overlap._fields))
        for annotator in range(len(stored) // len(Overlap._fields))
    ]
    for region, segment, pixels, values in tables:
        in_range = ((region >= 0) & (region < count) & (segment >= 0) & (segment < len(values))).all()
        if not in_range or not region.shape == segment.shape == pixels.shape:
            raise ValueError("its ground truth does not fit its nodes")
    return tables
