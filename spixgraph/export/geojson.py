"""GeoJSON text. GDAL's and GEOS's writers take several times as long as all the rest of an export."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spixgraph.core.jit import inline, kernel
from spixgraph.export.outlines import Outlines

_OPEN, _CLOSE, _COMMA, _POINT, _MINUS, _ZERO = b"[],.-0"
_HEAD = '{"type":"FeatureCollection","note":%s,"features":[\n'


def write_geojson(
    path: Path, outlines: Outlines, columns: Mapping[str, np.ndarray], decimals: int, note: str | None
) -> None:
    """One feature a line, with this many decimals in each coordinate."""
    points = np.rint(outlines.points * 10.0**decimals) if decimals else outlines.points
    points = points.astype(np.int64)
    digits = max(len(str(np.abs(points).max(initial=0))), decimals + 1)
    text = np.empty(len(points) * (2 * digits + 10), np.uint8)  # With signs, commas and brackets.
    ends = _coordinates(points, *outlines[1:], decimals, text).tolist()
    kind, inset = ("MultiPolygon", 0) if outlines.is_multi else ("Polygon", 1)
    fields = ",".join(json.dumps(name).replace("%", "%%") + ":%s" for name in columns)
    start = f'{{"type":"Feature","properties":{{{fields}}},"geometry":{{"type":"{kind}","coordinates":'
    with path.open("wb", buffering=1 << 20) as file:
        file.write((_HEAD % json.dumps(note)).encode())
        for region, row in enumerate(zip(*map(_texts, columns.values()), strict=True)):
            file.write(b",\n" * (region > 0) + (start % row).encode())
            file.write(text.data[ends[region] + inset : ends[region + 1] - inset])
            file.write(b"}}")
        file.write(b"\n]}\n")


def read_geojson_note(path: Path) -> Any:
    with path.open("rb") as file:
        return json.loads(file.readline(4096) + b"]}")["note"]


def _texts(column: np.ndarray) -> Iterator[str]:
    if column.dtype.kind in "iu":
        return map(str, column.tolist())
    if column.dtype.kind != "f":
        return map(json.dumps, column.tolist())
    # With a point always, or GDAL takes a column of round numbers for integers.
    form = ".7" if column.itemsize <= 4 else ""
    return (format(value, form) if math.isfinite(value) else "null" for value in column.tolist())


@inline
def _put(text: np.ndarray, at: int, character: int) -> int:
    text[np.uint64(at)] = character
    return at + 1


@inline
def _number(text: np.ndarray, at: int, value: int, decimals: int) -> int:
    if value < 0:
        at = _put(text, at, _MINUS)
    rest, ten = np.uint64(abs(value)), np.uint64(10)
    digits, limit = 1, ten
    while limit <= rest or digits <= decimals:
        digits, limit = digits + 1, limit * ten
    end = at + digits + (decimals > 0)
    for index in range(end - 1, at - 1, -1):
        if decimals and index == end - 1 - decimals:
            _put(text, index, _POINT)
        else:
            _put(text, index, np.uint64(_ZERO) + rest % ten)
            rest //= ten
    return end


@kernel
def _coordinates(
    points: np.ndarray, rings: np.ndarray, pieces: np.ndarray, regions: np.ndarray, decimals: int, text: np.ndarray
) -> np.ndarray:
    """Write each region's nested lists, and give where each ends. A closing bracket takes the last comma's place."""
    ends, at = np.zeros(len(regions), np.int64), 0
    for region in range(len(regions) - 1):
        at = _put(text, at, _OPEN)
        for piece in range(regions[region], regions[region + 1]):
            at = _put(text, at, _OPEN)
            for ring in range(pieces[piece], pieces[piece + 1]):
                at = _put(text, at, _OPEN)
                for point in range(rings[ring], rings[ring + 1]):
                    at = _put(text, at, _OPEN)
                    for axis in range(2):
                        at = _put(text, _number(text, at, points[point, axis], decimals), _COMMA)
                    at = _put(text, _put(text, at - 1, _CLOSE), _COMMA)
                at = _put(text, _put(text, at - 1, _CLOSE), _COMMA)
            at = _put(text, _put(text, at - 1, _CLOSE), _COMMA)
        at = _put(text, at - 1, _CLOSE)
        ends[region + 1] = at
    return ends
