"""A file's spacing, and results that keep their input's container and geometry."""

import os
from pathlib import Path

import numpy as np

from spixgraph.core.arrays import as_labels, to_numpy
from spixgraph.core.types import ArrayLike
from spixgraph.io.arrays import open_array, write_array
from spixgraph.io.arrays.stored import Stored
from spixgraph.io.decoding import is_tiff
from spixgraph.io.files import TIFF_SUFFIXES, PathLike, container_of, naming, replacing
from spixgraph.io.labels import seal_of
from spixgraph.io.raster import native
from spixgraph.io.tiff import read_tiff_geometry
from spixgraph.io.tiff_spacing import Calibration, storable, write_calibrated
from spixgraph.io.writing import write_depth, write_labels

_PHOTOGRAPHS = (".png", ".jpg", ".jpeg")


def read_spacing(path: PathLike) -> tuple[float, ...] | None:
    """Read the distance between neighbouring pixels along each axis, from a file's header.

    Args:
        path: Any file that `read_image` takes. NIfTI, OME-Zarr, OME-TIFF and ImageJ's TIFF state a spacing. So do
            the attributes `element_size_um`, `resolution` and `voxel_size` in HDF5 and Zarr.

    Returns:
        (z, y, x) or (y, x), in the file's unit for x. None if the file states none.

    Example:
        >>> import tempfile
        >>> import numpy as np
        >>> import tifffile
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path, about = f"{folder}/stack.tif", {"axes": "ZYX", "spacing": 3}
        ...     tifffile.imwrite(path, np.zeros((5, 8, 8), np.uint8), imagej=True, resolution=(2, 2), metadata=about)
        ...     sg.io.read_spacing(path)
        (3.0, 0.5, 0.5)
    """
    return _header(path)[0].spacing


def own_spacing(image: object, volume: bool) -> tuple[float, ...] | None:
    """The spacing of an image that is given as a path, along the axes that it is read with."""
    if not isinstance(image, str | os.PathLike) or os.fspath(image).lower().endswith(_PHOTOGRAPHS):
        return None  # Opening a thumbnail twice would show in its time.
    spacing = read_spacing(image) or ()
    return spacing[-2 - volume :] if len(spacing) >= 2 + volume else None


def suffix_like(source: PathLike) -> str | None:
    """The suffix that keeps a result in the container of this input. None for a picture, which has no such need."""
    if container := container_of(source):
        return container.suffix
    with naming(source):
        return ".tif" if _tiff_geometry(source)[0] else None


def write_like(path: PathLike, labels: ArrayLike, source: PathLike, note: str | None = None) -> None:
    """Write a label map so that other tools lay it over the image that it came from.

    It gets the source's key, spacing, origin and affine, as far as its format holds them. An earlier file stays
    whole until the new one is.

    Args:
        path: Its suffix tells the format, as in `write_labels`. The source's own format keeps the most.
        labels: Integers `[H, W]` or `[D, H, W]`. Floats, such as depths, are written as they are.
        source: The image's file.
        note: A comment to keep in the file. NPY holds none.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> from tifffile import imwrite
        >>> with TemporaryDirectory() as folder:
        ...     source = f"{folder}/stack.tif"
        ...     imwrite(source, data.coins()[None].repeat(2, 0), imagej=True, metadata={"axes": "ZYX", "spacing": 3})
        ...     sg.io.write_like(f"{folder}/labels.tif", sg.superpixels.grid(source, 4, volume=True), source)
        ...     sg.io.read_spacing(f"{folder}/labels.tif")
        (3.0, 1.0, 1.0)
    """
    values = to_numpy(labels)
    is_float = values.dtype.kind == "f" and values.ndim in (2, 3)
    values, (header, like) = native(values if is_float else as_labels(values)), _header(source)
    if container := container_of(path):
        write_array(container, values, note, header)
    elif like.spacing and Path(path).suffix.lower() in TIFF_SUFFIXES:
        values = storable(values, like)
        with replacing(path) as partial:
            write_calibrated(partial, values, like, {"note": note, "seal": seal_of(values)})
    else:
        (write_depth if is_float else write_labels)(path, values, note=note)


def _header(path: PathLike) -> tuple[Stored, Calibration]:
    """A file's geometry, as arrays and as TIFFs need it."""
    with naming(path):
        if container := container_of(path):
            with open_array(container) as stored:
                return stored, Calibration(stored.spacing)
        like = _tiff_geometry(path)[1]
    return Stored((), np.dtype(np.uint8), lambda: np.empty(()), spacing=like.spacing), like


def _tiff_geometry(path: PathLike) -> tuple[bool, Calibration]:
    with Path(path).open("rb") as stream:
        return read_tiff_geometry(stream) if is_tiff(stream) else (False, Calibration())
