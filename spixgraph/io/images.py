"""Read images and label maps, and write label maps."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from spixgraph.core.arrays import check_size, select_bands
from spixgraph.io.files import PathLike, naming
from spixgraph.io.tiff import read_tiff

TIFF_SUFFIXES = (".tif", ".tiff")

# Raster formats only: Pillow opens PostScript by running it.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000")
_pillow_limit_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pillow_limit_lock.acquire,
        after_in_parent=_pillow_limit_lock.release,
        after_in_child=_pillow_limit_lock.release,
    )


def read_image(path: PathLike, *, volume: bool = False, bands: Sequence[int] | None = None) -> np.ndarray:
    """Read an image file as a viewer shows it: upright, and on white where it is transparent.

    Args:
        path: A JPEG, PNG, TIFF, BMP, GIF, PPM, WebP, AVIF or JPEG 2000 file.
        volume: Read the pages of a TIFF as the planes of a volume.

    Returns:
        `[H, W, C]` in the file's own dtype, with one channel for grey. `[D, H, W, C]` for a volume.
    """
    with naming(path):
        if _is_tiff(path, volume):
            return select_bands(read_tiff(path, volume, as_shown=True), bands)
        with _open(path) as file:
            return select_bands(np.array(_shown(file)), bands)


def pil_pixels(image: Image.Image, bands: Sequence[int] | None = None) -> np.ndarray:
    """What `read_image` gives for the file behind a PIL image."""
    return select_bands(_shown(ImageOps.exif_transpose(image)), bands)


def _is_tiff(path: PathLike, volume: bool) -> bool:
    is_tiff = os.fspath(path).lower().endswith(TIFF_SUFFIXES)
    if volume and not is_tiff:
        raise ValueError("a volume must be a TIFF file with one page a plane.")
    return is_tiff


@contextmanager
def _open(path: PathLike) -> Iterator[Image.Image]:
    # Pillow's size limit is global and below ours, so it is lifted just while the header is parsed.
    with Path(path).open("rb") as stream:
        with _pillow_limit_lock:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                file = Image.open(stream, formats=_FORMATS)
            except Image.UnidentifiedImageError:
                raise ValueError("it is not an image in a format that spixgraph reads.") from None
            finally:
                Image.MAX_IMAGE_PIXELS = limit
        check_size(file.size[::-1], "the image")
        ImageOps.exif_transpose(file, in_place=True)
        yield file


def _shown(image: Image.Image) -> np.ndarray:
    if not image.mode.startswith(("I", "F")):
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image, np.uint16 if image.mode == "I" and image.format == "PPM" else None))
