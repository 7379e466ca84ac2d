"""Polygons and export files against rasterio, GDAL and pycocotools: python benchmarks/exports.py [--rounds N]

Times are the process's CPU time. The maps are ragged cells, like superpixels.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from common import report
from pycocotools import mask
from rasterio import features, warp
from scipy import ndimage

import spixgraph as sg

CRS, TRANSFORM = "EPSG:32615", rasterio.Affine(10, 0, 462405, 0, -10, 1741815)


def cells(side: int, count: int) -> np.ndarray:
    """The pixels nearest to each of some random points, with borders that wander by a few pixels."""
    random, seeds = np.random.default_rng(0), np.zeros((side, side), np.int32)
    seeds.flat[random.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    nearest = ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)
    labels, along = seeds[tuple(nearest)] - 1, np.arange(side)
    for _ in range(2):
        shifts = ndimage.gaussian_filter1d(random.normal(0, 6, side), 3).round().astype(int)
        labels = np.stack([row[(along + shift).clip(0, side - 1)] for row, shift in zip(labels, shifts, strict=True)]).T
    return np.ascontiguousarray(labels)


def write_raster(path: Path, labels: np.ndarray) -> None:
    size = {"height": labels.shape[0], "width": labels.shape[1], "count": 1, "dtype": "int32", "nodata": -1}
    with rasterio.open(path, "w", crs=CRS, transform=TRANSFORM, compress="deflate", zlevel=1, tiled=True, **size) as to:
        to.write(labels, 1)


def their_geojson(path: Path, labels: np.ndarray, degrees: bool) -> None:
    shapes, values = zip(*features.shapes(labels, **{"transform": TRANSFORM} if degrees else {}), strict=True)
    shapes = warp.transform_geom(CRS, "EPSG:4326", shapes) if degrees else shapes
    rows = [{"type": "Feature", "properties": {"label": v}, "geometry": s} for s, v in zip(shapes, values, strict=True)]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": rows}))


def their_geopackage(path: Path, labels: np.ndarray) -> None:
    shapes, values = zip(*features.shapes(labels, transform=TRANSFORM), strict=True)
    geometry = shapely.to_wkb([shapely.geometry.shape(each) for each in shapes])
    path.unlink(missing_ok=True)
    pyogrio.raw.write(path, geometry, [np.array(values)], ["label"], geometry_type="Polygon", crs=CRS)


def their_coco(path: Path, labels: np.ndarray) -> None:
    columns = np.asfortranarray(labels)
    masks = [mask.encode((columns == each).view(np.uint8)) for each in range(labels.max() + 1)]
    numbers = zip(masks, mask.toBbox(masks).tolist(), strict=True)
    path.write_text(json.dumps([[each["counts"].decode(), int(mask.area(each)), box] for each, box in numbers]))


def seconds(runners: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The least of each runner's times. They take turns, so that drift hits all alike."""
    times = dict.fromkeys(runners, np.inf)
    for _ in range(rounds):
        for name, run in runners.items():
            start = time.process_time()
            run()
            times[name] = min(times[name], time.process_time() - start)
    return times


def compare(folder: Path, side: int, count: int, rounds: int) -> None:
    labels, scene, export = cells(side, count), folder / "scene.tif", sg.export
    write_raster(scene, labels)
    cases = {
        "polygons in memory": (lambda: export.polygons(labels), lambda: list(features.shapes(labels))),
        "GeoJSON in pixels": (
            lambda: export.write_polygons(folder / "a.geojson", labels),
            lambda: their_geojson(folder / "b.geojson", labels, False),
        ),
        "GeoJSON in WGS 84": (
            lambda: export.write_polygons(folder / "a.geojson", labels, like=scene),
            lambda: their_geojson(folder / "b.geojson", labels, True),
        ),
        "GeoPackage": (
            lambda: export.write_polygons(folder / "a.gpkg", labels, like=scene),
            lambda: their_geopackage(folder / "b.gpkg", labels),
        ),
        "GeoTIFF": (
            lambda: export.write_geotiff(folder / "a.tif", labels, scene),
            lambda: write_raster(folder / "b.tif", labels),
        ),
        "COCO JSON": (
            lambda: export.write_coco(folder / "a.json", {"a.png": labels}),
            lambda: their_coco(folder / "b.json", labels),
        ),
    }
    for title, (ours, theirs) in cases.items():
        # pycocotools reads the whole image once for each region.
        runners = {"spixgraph": ours} | ({} if title == "COCO JSON" and count > 1000 else {"the libraries": theirs})
        times = {name: 1000 * each for name, each in seconds(runners, rounds).items()}
        report(f"{title}, {side}x{side} with {count:,} regions", times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="for the large map")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), 400, 30, 20)
        compare(Path(folder), 6000, 50_000, rounds)
