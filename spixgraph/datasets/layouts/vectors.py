"""Georeferenced rasters, labelled by the points, lines and polygons of vector files in any projection."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import listed
from spixgraph.core.extras import need
from spixgraph.datasets.layouts.annotated import Annotated, Maps, Shape, class_name
from spixgraph.datasets.layouts.catalog import PLAIN, Catalog, Request
from spixgraph.datasets.naming import map_word, stem
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder, scan
from spixgraph.graph.targets import IGNORED
from spixgraph.io.files import IMAGE_SUFFIXES, naming, walk

SUFFIXES = (".shp", ".gpkg", ".geojson", ".geojsonl", ".fgb", ".gml", ".kml", ".kmz", ".tab", ".mif")
_RASTERS = ("tif", "tiff", ".jp2")
_USUAL = "class class_name classname label category landcover land_cover class_id classid classvalue".split()


class _Grid(NamedTuple):
    crs: Any
    transform: Any
    shape: Shape
    bands: int


class _Layer(NamedTuple):
    name: str
    crs: Any
    tree: Any
    classes: list[Any]


@dataclass(frozen=True)
class VectorSample(Annotated):
    transform: tuple[float, ...]
    size: Shape
    shapes: tuple[
        tuple[str, int], ...
    ]  # Hexadecimal WKB in the raster's projection, with its label. The last is on top.

    def details(self) -> Any:
        return self.transform, self.shapes

    def drawn_on(self) -> Shape | None:
        return self.size

    def maps(self, shape: Shape) -> Maps:
        shapely, features = need("shapely", "geo"), need("rasterio.features", "geo")
        classes = np.full(shape, IGNORED, np.int32)
        if self.shapes:
            shapes = [(shapely.from_wkb(geometry), label) for geometry, label in self.shapes]
            features.rasterize(shapes, out=classes, transform=need("rasterio", "geo").Affine(*self.transform))
        return Maps(classes)


def files_in(root: Folder) -> list[Path]:
    return [Path(each.location, file) for each in root.below() for file in each.ending_in(SUFFIXES)]


def is_given(masks: Path) -> bool:
    """Whether `masks` is a vector file, or a folder of them and not of label maps."""
    if not masks.is_dir():
        return masks.is_file() and not masks.name.lower().endswith(IMAGE_SUFFIXES)
    has_maps = any(file.lower().endswith(IMAGE_SUFFIXES) for _, files in walk(masks) for file in files)
    return masks.suffix == ".gdb" or (not has_maps and bool(files_in(scan(masks, as_maps=True))))


def recognise(root: Folder) -> bool:
    """An outline of the study area, which has no classes, does not count."""
    files = files_in(root)
    if files and any(name.lower().endswith(_RASTERS) for folder in root.below() for name in folder.images):
        for file in files:
            with suppress(ValueError):  # Other programs use these suffixes too.
                if any(_attribute(fields, None) for _, fields in _fields(file)):
                    return True
    return False


def _fields(file: Path) -> list[tuple[str, list[str]]]:
    """The layers that have geometry, with their attributes."""
    pyogrio = need("pyogrio", "geo")
    with naming(file):
        layers = [name for name, kind in pyogrio.list_layers(file) if kind]
        return [(name, pyogrio.read_info(file, layer=name)["fields"].tolist()) for name in layers]


def _attribute(fields: list[str], column: Any) -> str | None:
    by_key = {each.lower(): each for each in fields}
    return next((by_key[key] for key in ([str(column).lower()] if column else _USUAL) if key in by_key), None)


def read(request: Request) -> Catalog:
    if unknown := sorted(request.columns.keys() - {"label"}):
        raise ValueError(f"a vector file has no {unknown[0]!r} column. Name the attribute with --column label=NAME.")
    path, masks = request.path, request.masks
    if request.root is None and not path.name.lower().endswith(IMAGE_SUFFIXES):  # The vector file is the source.
        path, masks = path.parent, path
    alone = [path.name] if path.is_file() else None
    root = request.root or (Folder(str(path.parent), "", "", alone, [], is_empty=False) if alone else scan(path))
    catalog = Catalog(request, root)
    is_one = masks is not None and (masks.is_file() or masks.suffix == ".gdb")
    files = [masks] if masks and is_one else files_in(scan(masks, as_maps=True) if masks else root)
    layers = _layers(catalog, files, request.columns.get("label"))
    labels = _labels({each for layer in layers for each in layer.classes})

    grids = {}
    for name in catalog.images:
        try:
            grids[name] = _grid(catalog.location(name))
        except (OSError, ValueError) as error:
            catalog.fail(name, catalog.split_at(name), str(error))
    drawn, is_touched = _label_rasters(grids, files), False
    for name in grids.keys() - drawn:
        grid, split = grids[name], catalog.split_at(name)
        try:
            shapes = _shapes(grid, layers, labels)
        except ValueError as error:
            catalog.fail(name, split, str(error))
            is_touched = True
        else:
            catalog.add(
                VectorSample(name, split, catalog.location(name), tuple(grid.transform)[:6], grid.shape, shapes)
            )
            is_touched |= bool(shapes)
    if grids and not is_touched:
        raise ValueError(f"nothing in {listed(files)} lies on a raster of {path}. Check the projections of both.")
    conventions = Conventions("vectors", {label: str(value) for value, label in labels.items()}, None, ())
    return catalog.finish(conventions, lambda name: "the labels as a raster" if name in drawn else None)


def _layers(catalog: Catalog, files: list[Path], column: Any) -> list[_Layer]:
    found = [(file, name, fields) for file in files for name, fields in _fields(file)]
    is_bare = column is None and not any(fields for *_, fields in found)  # Then each layer is a class.
    layers = []
    for file, name, fields in found:
        title = file.name if name == file.stem else f"{file.name} ({name})"
        if (attribute := _attribute(fields, column)) is None and not is_bare:
            catalog.unused[title] = "it has no attribute with the class."
            continue
        shapely, raw, crs = need("shapely", "geo"), need("pyogrio.raw", "geo"), need("rasterio.crs", "geo")
        with naming(file):
            about, _, wkb, values = raw.read(file, layer=name, columns=[attribute] if attribute else [], force_2d=True)
            projection = about["crs"] and crs.CRS.from_user_input(about["crs"])
        shapes = shapely.from_wkb(wkb, on_invalid="fix")
        classes = [_class(each) for each in values[0].tolist()] if attribute else [name] * len(shapes)
        kept = np.array([each is not None for each in classes], bool) & ~shapely.is_missing(shapes)
        if not kept.all():
            catalog.unused[title] = f"{(~kept).sum()} of its features have no class or no geometry."
        layers.append(_Layer(title, projection, shapely.STRtree(shapes[kept]), list(compress(classes, kept))))
    if not layers:
        fields = sorted({each for *_, own in found for each in own})
        raise ValueError(
            f"{listed(files) or 'the source'} has no vector layer with the attribute {column or 'class'!r}. Name one "
            f"of {listed(fields, 30) or 'its attributes'} with --column label=NAME. {PLAIN}"
        )
    return layers


def _class(value: Any) -> int | str | None:
    if isinstance(value, float):  # Whole numbers are read as floats where some are missing.
        return None if np.isnan(value) else int(value) if value.is_integer() else str(value)
    return value if value is None or type(value) is int else class_name(value) or None


def _labels(classes: set[Any]) -> dict[Any, int]:
    """Numbers are their own labels. Names count from 1, since 0 means no data to most GIS tools."""
    if all(isinstance(each, int) and 0 <= each < 2**31 for each in classes):
        return {each: each for each in sorted(classes)}
    order = {name: label for label, name in enumerate(sorted(set(map(str, classes))), 1)}
    return {each: order[str(each)] for each in sorted(classes, key=str)}


def _grid(path: str) -> _Grid:
    rasterio = need("rasterio", "geo")
    with naming(path), warnings.catch_warnings(action="ignore"), rasterio.open(Path(path)) as raster:
        return _Grid(raster.crs or None, raster.transform, raster.shape, raster.count)


def _label_rasters(grids: dict[str, _Grid], files: list[Path]) -> set[str]:
    """Those of one band that are named like the labels, and lie on the grid of another raster."""
    stems = {stem(each.name) for each in files}
    named = {name: stem(Path(name).name) for name, grid in grids.items() if grid.bands == 1}
    suspects = {name for name, own in named.items() if own in stems or map_word(own)}
    others = {(grid.transform, grid.shape) for name, grid in grids.items() if name not in suspects}
    return {name for name in suspects if (grids[name].transform, grids[name].shape) in others}


def _shapes(grid: _Grid, layers: list[_Layer], labels: dict[Any, int]) -> tuple[tuple[str, int], ...]:
    """What lies on a raster, from the largest to the smallest."""
    shapely, (height, width) = need("shapely", "geo"), grid.shape
    corners = need("rasterio.transform", "geo").xy(
        grid.transform, [0, 0, height, height], [0, width, width, 0], offset="ul"
    )
    outline = shapely.Polygon(np.column_stack(corners))
    found = []
    for layer in layers:
        if bool(layer.crs) != bool(grid.crs):
            lacking, advice = ("it", "gdal_edit -a_srs") if layer.crs else (layer.name, "ogr2ogr -a_srs")
            raise ValueError(f"{lacking} has no projection, so the labels cannot be placed. Set one with {advice}.")
        with naming(f"{layer.name} in the raster's projection"):
            near, shapes = _near(layer, outline, grid.crs)
        for index, shape in zip(near, shapes, strict=True):
            if outline.intersects(shape.envelope):
                found.append((-shape.area, -shape.length, shape.wkb_hex, labels[layer.classes[index]]))
    return tuple(each[2:] for each in sorted(found))


def _near(layer: _Layer, outline: Any, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    """The features around a raster, in its projection. Distant ones may have no place in it."""
    shapely, warp = need("shapely", "geo"), need("rasterio.warp", "geo")
    if layer.crs == crs:
        near = layer.tree.query(outline)
        return near, layer.tree.geometries[near]
    left, bottom, right, top = warp.transform_bounds(crs, layer.crs, *outline.bounds)
    spans = [(left, right)] if left <= right else [(left, 180), (-180, right)]  # It crosses the date line.
    near = np.unique(layer.tree.query([shapely.box(west, bottom, east, top) for west, east in spans])[1])
    shapes = layer.tree.geometries[near]
    return near, shapely.transform(shapes, lambda xy: np.column_stack(warp.transform(layer.crs, crs, *xy.T)))
