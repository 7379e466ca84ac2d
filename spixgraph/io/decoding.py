"""Give each file to a decoder that keeps its values.

Pillow reads most files. It cuts colour to 8 bits and stretches other depths, so those files go elsewhere.
"""

import io
import os
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from spixgraph.core.arrays import check_size
from spixgraph.io.arrays import open_array
from spixgraph.io.arrays.stored import as_raster
from spixgraph.io.files import PathLike, container_of
from spixgraph.io.jpeg2000 import read_jpeg2000
from spixgraph.io.pillow import FORMATS, from_pillow, large_metadata, open_image, orientation
from spixgraph.io.raster import Raster, upright, with_alpha
from spixgraph.io.tiff import read_tiff

_DEEP_PNG = ("RGB;16B", "RGBA;16B", "LA;16B")
_SHALLOW_PNG = {"L;2": 3, "L;4": 15}
# Formats in which a PIL image can hold less than its file does.
_READ_AGAIN = ("TIFF", "PNG", "PPM", "WEBP", "AVIF", "JPEG2000", "HEIF")


def decode(path: PathLike, volume: bool = False, channel_axis: int | None = None) -> Raster:
    """The raster in a file. A picture's content tells its format, not its name."""
    if container := container_of(path):
        with open_array(container) as stored:
            return as_raster(stored, volume, channel_axis)
    with Path(path).open("rb") as stream:
        if is_tiff(stream):
            return read_tiff(stream, volume)
        if volume:
            raise ValueError("a volume must be a TIFF file with one page a plane, or NPY, HDF5, Zarr or NIfTI.")
        return _decode(stream, open_image(stream))


def decode_pil(image: Image.Image) -> Raster:
    """What `decode` gives for a PIL image's file, or the image's own pixels if they are no longer the file's."""
    name = image.format if isinstance(image, ImageFile.ImageFile) else None
    if name not in _READ_AGAIN or (stream := _source(image)) is None:
        return from_pillow(image)
    with stream:
        twin = open_image(stream, (name,))
        if twin is None or (name in ("PNG", "PPM") and _is_plain(twin)):
            return from_pillow(image)
        is_first = image.tell() == twin.tell()
        if not (is_first or name == "TIFF") or not _is_unchanged(image, twin):
            return from_pillow(image)
        if name == "TIFF":
            return read_tiff(stream, volume=False, page=image.tell())
        raster = _decode(stream, open_image(stream))
    raster.frames = 1  # The image stands for its frame.
    return raster


def is_tiff(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return stream.read(4) in TiffImagePlugin.PREFIXES


def _decode(stream: IO[bytes], file: Any) -> Raster:
    if file is None:
        return _unknown_to_pillow(_content(stream))
    if file.format == "JPEG2000":
        return read_jpeg2000(_content(stream), file)
    # The further pictures of a camera's JPEG are previews.
    frames = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)
    if file.format == "AVIF":
        raster = _avif(_content(stream), file)
    elif _is_plain(file):
        raster = from_pillow(file)
    else:
        raster = _png(stream, file) if file.format == "PNG" else _netpbm(stream, file)
    if file.format == "WEBP":
        raster.codec, raster.encoded = "WebP", _content(stream)
    raster.frames = frames
    return raster


def _is_plain(file: Any) -> bool:
    """Whether Pillow gives the values of a file that it has just opened."""
    if file.format == "PNG":
        return not file.tile or file.tile[0].args not in (*_DEEP_PNG, *_SHALLOW_PNG)
    return file.format != "PPM" or file.mode not in ("L", "I", "RGB") or (file.mode != "I" and _maxval(file) == 255)


def _content(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    return stream.read()


def _channels(values: np.ndarray, white: int, turn: int = 1) -> Raster:
    """Grey or RGB, each with or without alpha."""
    values = upright(np.atleast_3d(values), turn)
    return with_alpha(values, white, -1 if values.shape[-1] in (2, 4) else None)


def _png(stream: IO[bytes], file: Any) -> Raster:
    layout = file.tile[0].args
    if white := _SHALLOW_PNG.get(layout):
        raster = from_pillow(file)
        raster.values, raster.white = raster.values // (255 // white), white
        if raster.alpha is not None:
            raster.alpha //= 255 // white
        return raster
    import imagecodecs

    turn = orientation(file)
    raster = _channels(imagecodecs.png_decode(_content(stream)), 65535, turn)
    raster.keyed = layout == "RGB;16B"
    return raster


def _maxval(file: Any) -> int:
    tile = file.tile[0]
    return tile.args[-1] if tile.codec_name != "raw" else 65535 if file.mode == "I" else 255


def _netpbm(stream: IO[bytes], file: Any) -> Raster:
    # Pillow keeps the samples only of a grey file of full range, so they are handed to it as one.
    tile, white, (width, height) = file.tile[0], _maxval(file), file.size
    dtype = np.min_scalar_type(white)
    magic = "P2" if tile.codec_name == "ppm_plain" else "P5"
    header = f"{magic} {width * len(file.getbands())} {height} {np.iinfo(dtype).max}\n".encode()
    grey = open_image(io.BytesIO(header + _content(stream)[tile.offset :]))
    return Raster(np.array(grey, dtype).reshape(height, width, -1), white)


def _avif(content: bytes, file: Any) -> Raster:
    # The third byte of the AV1 configuration has one flag for 10 bits and another for 12.
    (flags,) = struct.unpack_from("B", content, content.index(b"av1C") + 6)
    if not flags & 0x40:
        return from_pillow(file)
    import imagecodecs

    raster = _channels(imagecodecs.avif_decode(content, 0), 4095 if flags & 0x20 else 1023, orientation(file))
    raster.codec = "AVIF"
    return raster


def _unknown_to_pillow(content: bytes) -> Raster:
    import imagecodecs
    import pillow_heif

    if pillow_heif.is_supported(content):
        file = pillow_heif.open_heif(content, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        check_size(file.size[::-1], "the image")
        raster = _channels(np.array(file)[:, : file.size[0]], 2 ** file.info["bit_depth"] - 1)  # libheif turns it.
        raster.codec, raster.premultiplied = "HEIC", file.premultiplied_alpha
        return raster
    if imagecodecs.jpeg2k_check(content):  # It has more than four bands.
        return read_jpeg2000(content, None)
    if content.startswith(b"\xff\xd8\xff"):  # A JPEG of more than 8 bits.
        return _deep_jpeg(content)
    raise ValueError(f"it is not an image in a format that spixgraph reads: TIFF, HEIC, {', '.join(FORMATS)}.")


def _deep_jpeg(content: bytes) -> Raster:
    import imagecodecs

    if not content.rstrip(b"\0").endswith(b"\xff\xd9"):  # libjpeg would fill the rest with grey.
        raise ValueError("it is a truncated JPEG.")
    exif = Image.Exif()
    exif.load(content[: 1 << 16].partition(b"Exif\0\0")[2])
    values = upright(np.atleast_3d(imagecodecs.jpeg8_decode(content)), exif.get(ExifTags.Base.Orientation, 1))
    check_size(values.shape[:-1], "the image")
    return Raster(values, np.iinfo(values.dtype).max, codec="JPEG")


def _source(image: Any) -> IO[bytes] | None:
    """A stream of our own on the file behind a PIL image, if that is still there."""
    path = Path(os.fsdecode(image.filename))
    # Loading drops `fp`, and formats with frames keep it as `_fp`. WebP puts its pixels in `fp`.
    for stream in (image.fp, getattr(image, "_fp", None)) if image.format != "WEBP" or not image.filename else ():
        if stream is not None and issubclass(type(stream), io.IOBase) and not stream.closed:
            position = stream.tell()
            copy = io.BytesIO(_content(stream))
            stream.seek(position)
            copy.name = path.as_posix()
            return copy
    return path.open("rb") if path.is_file() else None


def _is_unchanged(image: Any, twin: ImageFile.ImageFile) -> bool:
    """Whether nobody has drawn on the image, resized it or replaced its file since it was opened."""
    if image.tell() >= getattr(twin, "n_frames", 1):
        return False
    twin.seek(image.tell())
    if (image.mode, image.size) != (twin.mode, twin.size):
        return False
    if image.tile or (image.format in ("AVIF", "HEIF") and image.fp):  # It has not been loaded.
        return True
    with large_metadata:
        return image.tobytes() == twin.tobytes() and image.getpalette() == twin.getpalette()
