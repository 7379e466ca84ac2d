"""Read and write label maps."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from spixgraph.core.arrays import as_labels
from spixgraph.io.files import PathLike, naming, replacing
from spixgraph.io.images import TIFF_SUFFIXES, _is_tiff, _open
from spixgraph.io.tiff import read_tiff, read_tiff_note, write_tiff

COLOR_LABEL = 1 << 24
TRANSPARENT_LABEL = -1


def read_labels(path: PathLike, *, volume: bool = False, binarize: bool = False) -> np.ndarray:
    """Read a label map as integers `[H, W]`, or `[D, H, W]` for a volume.

    A palette file gives its indices and a grey one its levels. In a colour-coded file, a grey gives its
    level and any other colour `0x1RRGGBB`, so a colour has the same label in every file. Where an alpha
    channel is zero, the label is -1.
    """
    with naming(path):
        if _is_tiff(path, volume):
            return _labels_of(read_tiff(path, volume, as_shown=False))
        with _open(path) as file:
            if file.format in ("JPEG", "MPO"):
                raise ValueError("JPEG compression blurs labels into false ones. Save label maps as PNG.")
            return _labels_of(_stored(file))


def read_labels_and_palette(
    path: PathLike, *, volume: bool = False, binarize: bool = False
) -> tuple[np.ndarray, list[int] | None]:
    """What `read_labels` and `read_palette` give."""
    return read_labels(path, volume=volume, binarize=binarize), None if _is_tiff(path, volume) else read_palette(path)


def read_palette(path: PathLike) -> list[int] | None:
    """A palette file's red, green and blue for one index after another."""
    with naming(path), _open(path) as file:
        return file.getpalette()


def write_labels(path: PathLike, labels: Any, *, note: str | None = None, palette: list[int] | None = None) -> None:
    """Write a label map so that `read_labels` gives it back.

    A PNG takes values from 0 to 65535, or those of a colour-coded mask. A TIFF takes any.
    Both keep `note` as a comment. A PNG shows values below 256 in the colours of `palette`, which is flat RGB.
    """
    array, suffix = as_labels(labels), Path(path).suffix.lower()
    if suffix in TIFF_SUFFIXES:
        with replacing(path) as partial:
            write_tiff(partial, array, note)
        return
    if suffix != ".png" or array.ndim != 2 or (stored := _as_png(array)) is None:
        raise ValueError(f"cannot write {path}: use .png for 2-D labels from 0 to 65535, or else .tif.")
    text = PngImagePlugin.PngInfo()
    if note is not None:
        text.add_text("Comment", note)
    picture = Image.fromarray(stored)
    if palette and picture.mode == "L":
        picture.putpalette((palette + [0] * 768)[:768])  # A short one would make Pillow drop the labels' high bits.
    with replacing(path) as partial:
        picture.save(partial, "PNG", compress_level=1, pnginfo=text)


def write_depth(path: PathLike, depth: np.ndarray, *, note: str | None = None) -> None:
    """Write a depth map as a float TIFF, or rounded as a PNG."""
    if not _is_tiff(path, volume=False):
        write_labels(path, depth.round(), note=note)
        return
    with replacing(path) as partial:
        write_tiff(partial, depth, note)


def _as_png(labels: np.ndarray) -> np.ndarray | None:
    low, high = labels.min(), labels.max()
    if 0 <= low <= high <= 65535:
        return labels.astype(np.uint8 if high < 256 else np.uint16)
    color = np.where(labels < COLOR_LABEL, labels.astype(np.int64) * 0x010101, labels)
    bands = [color >> 16, color >> 8, color, *([255 * (labels != TRANSPARENT_LABEL)] if low < 0 else [])]
    stored = np.stack([band.astype(np.uint8) for band in bands], -1)
    return stored if np.array_equal(_labels_of(stored), labels) else None


def read_note(path: PathLike) -> str | None:
    """The note that `write_labels` left in a file, if it did."""
    try:
        if _is_tiff(path, volume=False):
            return read_tiff_note(path)
        with _open(path) as file:
            return file.info.get("Comment")
    except (OSError, ValueError):
        return None


def pil_labels(image: Image.Image, binarize: bool = False) -> np.ndarray:
    """What `read_labels` gives for the file behind a PIL image."""
    return _labels_of(_stored(ImageOps.exif_transpose(image)))


def _stored(image: Image.Image) -> np.ndarray:
    # A 1-bit file's white is the 255 of the same mask saved with 8 bits.
    return np.atleast_3d(np.array(image.convert("L") if image.mode == "1" else image))


def _labels_of(stored: np.ndarray) -> np.ndarray:
    channels = stored.shape[-1]
    if channels > 4 or (channels > 2 and stored.dtype != np.uint8):
        raise ValueError(f"a label map is grey, palette or 8-bit colour, not {channels} x {stored.dtype}.")
    labels = as_labels(stored[..., 0], "the label map")
    labels = labels.astype(np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64)
    if channels > 2:
        color = labels << 16 | stored[..., 1].astype(np.int32) << 8 | stored[..., 2]
        labels = np.where(color == labels * 0x010101, labels, color | COLOR_LABEL)
    if channels in (2, 4):
        labels[stored[..., -1] == 0] = TRANSPARENT_LABEL
    return labels
