"""Images with each kind of georeference, as GDAL writes them."""

import warnings

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.control import GroundControlPoint

_NORTH_UP = Affine(30, 0, 462405, 0, -30, 6741815)
PLACES = {
    "north up": ("EPSG:32615", _NORTH_UP),
    "south up": ("EPSG:32715", Affine(0.01, 0, 462405, 0, 0.01, 1741815)),
    "turned": ("EPSG:3857", _NORTH_UP @ Affine.rotation(25)),
    "degrees": ("EPSG:4326", Affine(1e-4, 0, -0.001, 0, -1e-4, 0.001)),
    "feet": ("EPSG:2263", Affine(2, 0, 1e6, 0, -2, 2e5)),
    "control points": ("EPSG:32615", _NORTH_UP),
    "pixel is point": ("EPSG:32615", _NORTH_UP),
    "beside a png": ("EPSG:32615", _NORTH_UP),
}


def save_scene(folder, place, image, **changes):
    (crs, transform), (height, width, count) = PLACES[place], image.shape
    options = {"crs": crs, "transform": transform, "driver": "PNG" if "png" in place else "GTiff"}
    if place == "control points":
        corners = [(0, 0), (width, 0), (0, height), (width, height)]
        options |= {"transform": None, "gcps": [GroundControlPoint(y, x, *transform @ (x, y)) for x, y in corners]}
    folder.mkdir(exist_ok=True)
    path = folder / ("scene.png" if "png" in place else "scene.tif")
    size = {"width": width, "height": height, "count": count, "dtype": image.dtype}
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, "w", **size, **options | changes) as file:
        if place == "pixel is point":
            file.update_tags(AREA_OR_POINT="Point")
        file.write(np.moveaxis(image, -1, 0))
    return path


def placing(path):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        points, crs = file.gcps
        return file.crs, file.transform, crs, [(p.row, p.col, p.x, p.y) for p in points], file.rpcs
