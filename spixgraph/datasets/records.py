"""One sample as the bytes that the store keeps, and back. `docs/formats.md` describes them."""

import math
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load, save

from spixgraph.core.overlap import Overlap
from spixgraph.core.runs import OUTSIDE, Runs

_DTYPES = {
    **dict.fromkeys(("x", "edge_attr", "pos", "area", "edge_length", "edge_label"), np.float32),
    **dict.fromkeys(("edge_index", "image_size", "slot", "grid_shape"), np.int64),
}


class Record(NamedTuple):
    nodes: int
    edges: int
    annotators: int
    moments: bytes  # float64: the mean and the summed squared deviation of each column of x, then edge_attr
    labels: bytes  # 64 bits each: those in the ground truth, if there is one annotator
    details: dict[str, Any]  # What only some samples have, as JSON.
    blobs: dict[str, bytes]  # By their table.

    def label_values(self) -> list[int]:
        return np.frombuffer(self.labels, "<u8" if self.details.get("unsigned") else "<i8").tolist()


def narrow(whole_numbers: np.ndarray) -> np.ndarray:
    """Values of at least 0, in the smallest unsigned type."""
    return whole_numbers.astype(np.min_scalar_type(int(whole_numbers.max(initial=0))))


def encode_graph(arrays: dict[str, np.ndarray], half: bool) -> bytes:
    stored = arrays | {key: narrow(arrays[key]) for key in ("edge_index", "area", "edge_length") if key in arrays}
    if half and "x" in arrays and np.abs(arrays["x"]).max(initial=0) <= np.finfo(np.float16).max:
        stored["x"] = arrays["x"].astype(np.float16)
    return save(stored)


def decode_graph(blob: bytes, count: int, added: bytes | None = None) -> dict[str, Any]:
    stored = load(blob) if added is None else load(blob) | load(added)
    edges = stored["edge_index"]
    if (
        not _below(edges, count)
        or not count == len(stored["x"]) == len(stored["pos"]) == len(stored["area"])
        or not edges.shape == (2, len(stored["edge_attr"])) == (2, len(stored["edge_length"]))
    ):
        raise ValueError("its edges do not fit its nodes")
    return {key: array.astype(_DTYPES.get(key, array.dtype), copy=False) for key, array in stored.items()}


def _below(indices: np.ndarray, count: int) -> bool:
    """In a batch, an index past the last node would silently name one of the next graph."""
    return indices.dtype.kind == "u" and indices.max(initial=0) < count


def encode_pixels(runs: Runs, masked: bool) -> bytes:
    stored = {"length": narrow(runs.lengths()), "node": narrow(runs.label.clip(min=0) if masked else runs.label)}
    return save(stored | {"inside": runs.label != OUTSIDE} if masked else stored)


def decode_pixels(blob: bytes, shape: list[int], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The lengths and the nodes of the flat label map's runs, and with a mask which of them lie inside it."""
    stored = load(blob)
    lengths, nodes, inside = stored["length"], stored["node"], stored.get("inside")
    # The painting kernel checks no bounds.
    if (
        lengths.dtype.kind != "u"
        or lengths.itemsize > 4
        or nodes.shape != lengths.shape
        or not _below(nodes, count)
        or lengths.sum() != math.prod(shape)
        or not (inside is None or (inside.shape, inside.dtype) == (nodes.shape, bool))
    ):
        raise ValueError("its pixel map does not fit its image")
    return lengths, nodes.astype(np.int64), inside


def decode_runs(blob: bytes, shape: list[int], count: int) -> Runs:
    """What `encode_pixels` was given."""
    lengths, nodes, inside = decode_pixels(blob, shape, count)
    ends, width = np.cumsum(lengths, dtype=np.int64), shape[-1]
    first = np.searchsorted(ends, np.arange(0, ends[-1] + 1, width), "right").astype(np.uint32)
    label = nodes if inside is None else np.where(inside, nodes, OUTSIDE)
    return Runs(tuple(shape), first, ((ends - 1) % width + 1).astype(np.uint32), label.astype(np.int32))


def paint_pixels(lengths: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    stop = np.cumsum(lengths, dtype=np.int64)
    return Runs((1, int(stop[-1])), np.array([0, len(stop)], np.uint32), stop, nodes).paint()[0]


def encode_overlaps(tables: list[Overlap]) -> bytes:
    fields = {
        f"{annotator}.{field}": array if field == "values" else narrow(array)
        for annotator, table in enumerate(tables)
        for field, array in table._asdict().items()
    }
    return save(fields)


def decode_overlaps(blob: bytes, count: int) -> list[Overlap]:
    stored, tables = load(blob), []
    for annotator in range(len(stored) // len(Overlap._fields)):
        region, segment, pixels, values = (stored[f"{annotator}.{field}"] for field in Overlap._fields)
        fits = region.shape == segment.shape == pixels.shape
        if not fits or (len(region) and not (_below(region, count) and _below(segment, len(values)))):
            raise ValueError("its ground truth does not fit its nodes")
        tables.append(Overlap(region.astype(np.int64), segment.astype(np.int64), pixels.astype(np.int64), values))
    return tables
