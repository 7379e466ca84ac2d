"""Open files with Pillow, and take the pixels of its images."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from spixgraph.core.arrays import check_size
from spixgraph.io.raster import Raster

SEAL = "spixgraph labels"

# Raster formats only: Pillow opens PostScript by running it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000")
_CODECS = {"JPEG": "JPEG", "MPO": "JPEG", "AVIF": "AVIF", "HEIF": "HEIC"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class _Lifted:
    """Pillow's limits are global, so they are lifted only while some thread is inside this block."""

    def __init__(self, module: Any, **limits: int | None) -> None:
        self._globals, self._limits = vars(module), limits
        self._lock, self._inside = threading.Lock(), 0
        self._before: dict[str, int | None] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._reset
            )

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = {name: self._globals[name] for name in self._limits}
                self._globals.update(self._limits)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._globals.update(self._before)

    def _reset(self) -> None:
        if self._inside:  # Those threads do not exist in a forked child.
            self._globals.update(self._before)
            self._inside = 0
        self._lock.release()


_any_size = _Lifted(Image, MAX_IMAGE_PIXELS=None)
# An editor's history or a colour profile can pass Pillow's 1 MB, before the pixels or after them.
large_metadata = _Lifted(PngImagePlugin, MAX_TEXT_CHUNK=1 << 28, MAX_TEXT_MEMORY=1 << 29)


def open_image(stream: IO[bytes], formats: tuple[str, ...] = FORMATS) -> Any:
    """The file with only its header read, under our size limit. None if Pillow does not know it."""
    try:
        with _any_size, large_metadata:
            file = Image.open(stream, formats=formats)
    except Image.UnidentifiedImageError:
        return None
    check_size(file.size[::-1], "the image")
    return file


def _reading(image: Image.Image) -> AbstractContextManager[None]:
    return large_metadata if image.format == "PNG" else nullcontext()


def orientation(image: Image.Image) -> int:
    with _reading(image):
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
    return value if value in _TURNS else 1


def from_pillow(image: Image.Image) -> Raster:
    """The pixels that a PIL image holds."""
    with _reading(image):
        image.load()
    turn, codec, seal = orientation(image), _CODECS.get(image.format or ""), image.info.get(SEAL)
    if turn in _TURNS:
        image = image.transpose(_TURNS[turn])
    if image.mode in ("La", "RGBa"):
        image = image.convert(image.mode.upper())
    raster = Raster(_values(image), codec=codec, seal=seal, keyed=image.mode not in ("LA", "PA", "RGBA"))
    if image.mode in ("P", "PA"):
        raster.palette = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    elif image.mode == "1":
        raster.white = 1
    elif raster.values.itemsize > 1:
        raster.white = 1 if image.mode == "F" else 65535
    if not raster.keyed:
        raster.alpha = np.asarray(image.getchannel("A"))
    elif image.has_transparency_data and raster.palette is not None:
        raster.alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    elif image.has_transparency_data:
        key = np.minimum(image.info["transparency"], raster.white)
        raster.alpha = (raster.values != key).any(-1) * raster.values.dtype.type(raster.white)
    return raster


def _values(image: Image.Image) -> np.ndarray:
    if image.mode in ("LA", "PA"):
        image = image.getchannel(0)
    elif len(image.getbands()) > 1 and image.mode != "RGB":
        image = image.convert("RGB")
    values = np.atleast_3d(np.array(image))
    if image.mode == "1":
        return values.astype(np.uint8)
    return values.astype(values.dtype.newbyteorder("="), copy=False)
