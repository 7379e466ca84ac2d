"""Write label maps and depth maps, with a note that says where they came from."""

from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from spixgraph.core.arrays import as_labels
from spixgraph.core.types import ArrayLike
from spixgraph.io.arrays import open_array, write_array
from spixgraph.io.decoding import is_tiff
from spixgraph.io.files import TIFF_SUFFIXES, PathLike, container_of, replacing
from spixgraph.io.labels import MISSING_LABEL, color_labels, seal_of
from spixgraph.io.pillow import SEAL, open_image
from spixgraph.io.raster import native
from spixgraph.io.sharpness import COLOR_LABEL
from spixgraph.io.tiff import read_tiff_note, write_tiff


def write_labels(
    path: PathLike, labels: ArrayLike, *, note: str | None = None, palette: list[int] | None = None
) -> None:
    """Write a label map so that `read_labels` gives it back.

    Args:
        path: A `.png` takes 2-D labels from -1 to 65535, or those of a colour-coded mask, and is clear at -1.
            A `.tif`, `.npy`, `.npz`, `.h5`, `.zarr`, `.nii` or `.nii.gz` takes any labels, and volumes.
        labels: Integers `[H, W]` or `[D, H, W]`.
        note: A comment to keep in the file. NPY holds none.
        palette: Flat RGB. A PNG whose labels fit 8 bits shows them in these colours.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.write_labels(f"{folder}/labels.png", [[-1, 0], [1, 300]])
        ...     sg.read_labels(f"{folder}/labels.png").tolist()
        [[-1, 0], [1, 300]]
    """
    array, suffix = native(as_labels(labels)), Path(path).suffix.lower()
    if container := container_of(path):
        write_array(container, array, note)
        return
    if suffix in TIFF_SUFFIXES:
        with replacing(path) as partial:
            write_tiff(partial, array, note, seal_of(array))
        return
    if suffix != ".png" or array.ndim != 2 or (found := _as_png(array)) is None:
        raise ValueError(f"cannot write {path}: use .png for 2-D labels from -1 to 65535, or else .tif.")
    stored, clear = found
    text = PngImagePlugin.PngInfo()
    text.add_text(SEAL, seal_of(stored[..., :3] if stored.ndim == 3 else stored))
    if note is not None:
        text.add_text("Comment", note)
    picture = Image.fromarray(stored)
    if palette and picture.mode == "L":
        picture.putpalette((palette + [0] * 768)[:768])  # A short one would make Pillow drop the labels' high bits.
    if clear is not None:
        picture.info["transparency"] = clear
    with replacing(path) as partial:
        picture.save(partial, "PNG", compress_level=1, pnginfo=text)


def write_depth(path: PathLike, depth: np.ndarray, *, note: str | None = None) -> None:
    """Write a depth map as a float TIFF, or rounded as a PNG, with 0 for NaN."""
    if Path(path).suffix.lower() not in TIFF_SUFFIXES:
        write_labels(path, np.nan_to_num(depth).round(), note=note)
        return
    with replacing(path) as partial:
        write_tiff(partial, depth, note)


def read_note(path: PathLike) -> str | None:
    """The note that `write_labels` left in a file, if it did."""
    try:
        if container := container_of(path):
            with open_array(container) as stored:
                return stored.note
        with Path(path).open("rb") as stream:
            if is_tiff(stream):
                return read_tiff_note(stream)
            return None if (file := open_image(stream)) is None else file.info.get("Comment")
    except Exception:  # Each library has its own errors for a file that is not its format.
        return None


def _as_png(labels: np.ndarray) -> tuple[np.ndarray, int | None] | None:
    """The pixels to store, and the unused level that stands for -1."""
    low, high = int(labels.min()), int(labels.max())
    if 0 <= low <= high <= 65535:
        return labels.astype(np.uint8 if high < 256 else np.uint16), None
    if low < MISSING_LABEL or high >= 2 * COLOR_LABEL:
        return None
    labels = labels.astype(np.int64)
    missing = labels == MISSING_LABEL
    if high <= 65535:
        unused = np.flatnonzero(np.bincount(labels[~missing], minlength=65536) == 0)
        if not len(unused):
            return None
        clear = int(unused[unused < 256][-1] if max(high, unused[0]) < 256 else unused[-1])
        return np.where(missing, clear, labels).astype(np.uint8 if max(high, clear) < 256 else np.uint16), clear
    color = np.where(labels < COLOR_LABEL, labels * 0x010101, labels)
    bands = [color >> 16, color >> 8, color, *([255 * ~missing] if low < 0 else [])]
    stored = np.stack([band.astype(np.uint8) for band in bands], -1)
    return (stored, None) if ((color_labels(stored) == labels) | missing).all() else None
