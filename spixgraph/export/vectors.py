"""Regions as polygons: in memory, as GeoJSON and as a GeoPackage."""

import io
import sqlite3
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from spixgraph.core.extras import need
from spixgraph.export.geojson import read_geojson_note, write_geojson
from spixgraph.export.georeference import Georeference, read_georeference
from spixgraph.export.outlines import Outlines, trace
from spixgraph.export.paths import check_not_input
from spixgraph.export.segments import Segments, SegmentsLike, as_segments
from spixgraph.io.files import PathLike, replacing

SUFFIXES = (".geojson", ".json", ".gpkg")

# A side that is straight in pixels bends under a projection. With a vertex this often, it stays clear of the next row.
_BENDING = 32
_DEGREE_DECIMALS = 10  # A hundredth of a millimetre, for a drone's pixels.


def polygons(regions: SegmentsLike, *, like: PathLike | None = None) -> np.ndarray:
    """Each region's exact outline, for shapely or GeoPandas. It needs the `geo` extra.

    The polygons are valid, have holes, and follow the pixels' sides. Neighbours have the same vertices on their border.

    Args:
        regions: A label map `[H, W]`, a `RegionGraph` or `Segments`.
        like: The image's file. If it is georeferenced, the coordinates are in its CRS. Otherwise they are pixels from
            the top left corner, with y down.

    Returns:
        N shapely geometries, one for each row of `region_table`. They are `Polygon`s, or all `MultiPolygon`s if any
        region has pieces that share no side.

    Example:
        >>> import spixgraph as sg
        >>> ring, centre = sg.export.polygons([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
        >>> ring.area, len(ring.interiors), centre.bounds
        (8.0, 1, (1.0, 1.0, 2.0, 2.0))
    """
    return _geometries(_outlines(as_segments(regions), like)[0])


def write_polygons(
    path: PathLike,
    regions: SegmentsLike,
    *,
    like: PathLike | None = None,
    palette: Sequence[int] | None = None,
    note: str | None = None,
) -> None:
    """Write the `polygons` of the regions, each with its row of `region_table`.

    A GeoPackage, or any georeference, needs the `geo` extra. A projected CRS adds the column "area_m2".

    Args:
        path: A `.gpkg` keeps the image's CRS. A `.geojson` or `.json` is in WGS 84, as RFC 7946 demands.
        regions: A label map `[H, W]`, a `RegionGraph`, or `Segments`, which adds classes, scores and colours.
        like: The image's file. Without a georeference, the coordinates are pixels from the top left corner, with y
            down. GeoJSON then has each class as QuPath's "classification" too.
        palette: Flat RGB for the classes from 0, for QuPath.
        note: A comment to keep in the file.

    Example:
        >>> import json, pathlib, tempfile
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.export.write_polygons(f"{folder}/cells.geojson", [[-1, 5, 5]])
        ...     (cell,) = json.loads(pathlib.Path(folder, "cells.geojson").read_text())["features"]
        >>> cell["properties"]["label"], cell["geometry"]["coordinates"]
        (5, [[[1, 0], [3, 0], [3, 1], [1, 1], [1, 0]]])
    """
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise ValueError(f"cannot write {path}: the name of a file of polygons ends in {', '.join(SUFFIXES)}.")
    check_not_input(path, like)
    segments, is_package = as_segments(regions), suffix == ".gpkg"
    outlines, georeference = _outlines(segments, like, in_degrees=not is_package)
    columns = dict(segments.columns)
    if (
        georeference is not None
        and georeference.kind == "transform"
        and georeference.crs
        and georeference.crs.is_projected
    ):
        columns["area_m2"] = (
            segments.area * abs(georeference.value.determinant) * georeference.crs.linear_units_factor[1] ** 2
        )
    if georeference is None and not is_package and segments.classes is not None:
        columns["classification"] = _for_qupath(segments, segments.classes, () if palette is None else palette)
    with replacing(path) as partial:
        if is_package:
            partial.write_bytes(_geopackage(outlines, columns, georeference, note))
        else:
            write_geojson(partial, outlines, columns, 0 if georeference is None else _DEGREE_DECIMALS, note)


def read_polygons_note(path: Path) -> str | None:
    """The note that `write_polygons` left. None for any other file, and for a GeoPackage with further layers."""
    try:
        if path.suffix.lower() != ".gpkg":
            return read_geojson_note(path)
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            ((note,),) = database.execute("SELECT description FROM gpkg_contents")
        return note
    except (OSError, ValueError, KeyError, sqlite3.Error):
        return None


def _outlines(
    segments: Segments, like: PathLike | None, in_degrees: bool = False
) -> tuple[Outlines, Georeference | None]:
    segments.check_flat("polygons")
    georeference = None if like is None else read_georeference(like, segments.runs.shape)
    bends = georeference is not None and (in_degrees or georeference.kind != "transform")
    outlines = trace(segments.runs, len(segments), _BENDING if bends else None)
    if georeference is None or not len(segments):
        return outlines, georeference
    points = georeference.placed(outlines.points)
    if in_degrees:
        points = _in_degrees(points, outlines.rings, georeference.crs, like)
    x, y = (points[: outlines.rings[1]] - points[0]).T
    outlines = outlines._replace(points=points)
    return outlines if x[:-1] @ y[1:] > x[1:] @ y[:-1] else outlines.reversed(), georeference


def _in_degrees(points: np.ndarray, rings: np.ndarray, crs: Any, source: PathLike | None) -> np.ndarray:
    advice = "Write a GeoPackage (--format gpkg), which keeps the image's own coordinates."
    if not crs or not (crs.is_projected or crs.is_geographic):
        raise ValueError(f"GeoJSON is in WGS 84, and {source} does not say where on Earth its map lies. {advice}")
    transformer = need("pyproj", "geo").Transformer
    try:
        degrees = np.stack(transformer.from_crs(crs.to_wkt(), "OGC:CRS84", always_xy=True).transform(*points.T), 1)
    except RuntimeError as error:
        raise ValueError(f"the CRS of {source} has no way to WGS 84: {error}. {advice}") from error
    if not np.isfinite(degrees).all():
        raise ValueError(f"some pixels of {source} lie off the Earth, and GeoJSON is in WGS 84. {advice}")
    if (np.delete(np.abs(np.diff(degrees[:, 0])), rings[1:-1] - 1) > 180).any():
        raise ValueError(f"{source} crosses the antimeridian, which would tear GeoJSON's polygons. {advice}")
    return degrees


def _geometries(outlines: Outlines) -> np.ndarray:
    shapely = need("shapely", "geo")
    if not len(outlines.points):
        return np.empty(0, object)
    kind = shapely.GeometryType["MULTIPOLYGON" if outlines.is_multi else "POLYGON"]
    return shapely.from_ragged_array(kind, np.asarray(outlines.points, np.float64), outlines[1 : 3 + outlines.is_multi])


def _geopackage(
    outlines: Outlines, columns: Mapping[str, np.ndarray], georeference: Georeference | None, note: str | None
) -> memoryview:
    """Made in memory, since GDAL reads meanings into a file's name."""
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        need("pyogrio.raw", "geo").write(
            content,
            need("shapely", "geo").to_wkb(_geometries(outlines)),
            [np.ascontiguousarray(each) for each in columns.values()],
            list(columns),
            layer="regions",
            driver="GPKG",
            geometry_type="MultiPolygon" if outlines.is_multi else "Polygon",
            crs=georeference.crs.to_wkt() if georeference is not None and georeference.crs else None,
            layer_options={"DESCRIPTION": note or ""},
        )
    return content.getbuffer()


def _for_qupath(segments: Segments, classes: np.ndarray, palette: Sequence[int]) -> np.ndarray:
    values, index = np.unique(classes, return_inverse=True)
    kinds = []
    for each in values.tolist():
        color = [int(level) for level in palette[3 * each : 3 * each + 3]] if each >= 0 else []
        kinds.append({"name": segments.name_of(each)} | ({"color": color} if color else {}))
    return np.array(kinds, object)[index]
