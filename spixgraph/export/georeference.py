"""Where an image file's pixels lie on the map."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import check_same_size
from spixgraph.core.extras import need
from spixgraph.io.decoding import is_tiff
from spixgraph.io.files import PathLike, container_of, naming
from spixgraph.io.tiff import open_tiff

# Tie points, a matrix, or rational polynomials; then the pixels' size, and the keys of the CRS.
_PLACING_TAGS = (33922, 34264, 50844)
_TAGS = (*_PLACING_TAGS, 33550, 34735, 34736, 34737)
_GEO_JP2 = (bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.root-instance")
_ORIENTATION = 274


class Georeference(NamedTuple):
    crs: Any  # rasterio's, or None
    kind: str  # As rasterio names it: "transform", "gcps" or "rpcs".
    value: Any

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Map coordinates `[V, 2]`, from pixels as (x, y) from the top left corner."""
        x, y = points.T
        if self.kind == "transform":  # Not by a matrix product, which may round one vertex in two ways.
            a, b, c, d, e, f = self.value[:6]
            return np.stack([a * x + b * y + c, d * x + e * y + f], 1)
        height = self.value.height_off if self.kind == "rpcs" else None
        return np.stack(need("rasterio.transform", "geo").xy(self.value, y, x, height, offset="ul"), 1)


def is_georeferenced(path: PathLike) -> bool:
    """Whether a file says so, or one beside it. This needs no extra, and a damaged file is not."""
    with suppress(OSError, ValueError):
        return bool(_own_tags(path)) or _needs_gdal(Path(path))
    return False


def read_georeference(path: PathLike, shape: tuple[int, ...]) -> Georeference | None:
    """That of an image whose labels have this shape, as GDAL reads it."""
    if not (_own_tags(path, shape) or _needs_gdal(Path(path))):
        return None
    rasterio = need("rasterio", "geo")
    with naming(path), warnings.catch_warnings(action="ignore"), rasterio.open(Path(path).absolute()) as file:
        size, (points, crs) = file.shape, file.gcps
        if not file.transform.is_identity:
            found = Georeference(file.crs, "transform", file.transform)
        elif points:
            found = Georeference(crs, "gcps", points)
        elif file.rpcs:
            found = Georeference(rasterio.CRS.from_epsg(4326), "rpcs", file.rpcs)
        else:
            return None
    check_same_size(shape, "label map", size, "georeferenced image")
    return found


def geotiff_tags(path: PathLike, shape: tuple[int, ...]) -> list[tuple[Any, ...]]:
    """The image's georeference as tifffile's `extratags`. Only one that lies outside a TIFF's tags needs the extra."""
    tags = _own_tags(path, shape)
    if not _needs_gdal(Path(path), bool(tags)) or (found := read_georeference(path, shape)) is None:
        return tags
    with need("rasterio", "geo").MemoryFile() as memory, warnings.catch_warnings(action="ignore"):
        placing = {"crs": found.crs, found.kind: found.value}
        memory.open(driver="GTiff", width=1, height=1, count=1, dtype="uint8", **placing).close()
        return _tags(memory, None)


def _own_tags(path: PathLike, shape: tuple[int, ...] | None = None) -> list[tuple[Any, ...]]:
    if container_of(path):
        return []
    with naming(path), Path(path).open("rb") as stream:
        return _tags(stream, shape) if is_tiff(stream) else []


def _tags(stream: Any, shape: tuple[int, ...] | None) -> list[tuple[Any, ...]]:
    with open_tiff(stream) as file:
        page = file.pages.first
        if not any(code in page.tags for code in _PLACING_TAGS):
            return []
        if shape is not None:
            if page.tags.valueof(_ORIENTATION, 1) != 1:
                raise ValueError("its Orientation tag turns the pixels, and not their georeference. Remove that tag.")
            check_same_size(shape[-2:], "label map", (page.imagelength, page.imagewidth), "georeferenced image")
        # Text as its bytes, since the keys point into it. Numbers as values, since the byte order may differ.
        return [
            tag.astuple() if isinstance(tag.value, str | bytes) else (tag.code, tag.dtype, tag.count, tag.value, True)
            for tag in page.tags
            if tag.code in _TAGS
        ]


def _needs_gdal(path: Path, has_tags: bool = False) -> bool:
    """Whether there is a georeference in a JPEG 2000 box, or in a file beside the image that GDAL would prefer."""
    with suppress(OSError):
        notes = Path(f"{path}.aux.xml").read_bytes()  # It often holds only statistics.
        if any(tag in notes for tag in (b"<GeoTransform", b"<GCPList", b"<SRS")):
            return True
    ending = path.suffix[1:]
    if has_tags or not ending or not path.is_file():
        return False
    if ending.lower() in ("jp2", "jpx", "jpf"):
        with path.open("rb") as stream:
            header = stream.read(1 << 16)
        if any(mark in header for mark in _GEO_JP2):
            return True
    world_files = (f".{ending[0]}{ending[-1]}w", f".{ending}w", ".wld")
    return any(path.with_suffix(case(each)).is_file() for each in world_files for case in (str.lower, str.upper))
