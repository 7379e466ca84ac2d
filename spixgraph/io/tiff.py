"""TIFF files, whose tags say what their axes and values mean."""

import math
from typing import Any

import numpy as np

from spixgraph.core.arrays import check_size, size_text
from spixgraph.io.files import PathLike

_MAX_BYTES = 16 << 30
_WHITE_IS_ZERO, _PALETTE, _CMYK = 0, 3, 5
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2


def read_tiff(path: PathLike, volume: bool, as_shown: bool) -> np.ndarray:
    """The first series, upright and channels last: its colours if `as_shown`, else its stored values."""
    import tifffile  # Most programs read no TIFF, and need not wait for this.

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page, shape, axes = series.keyframe, series.shape, series.axes
        # Pages that were written one at a time are a series each.
        alike = [each for each in file.series if (each.shape, each.dtype) == (shape, series.dtype)]
        if len(alike) > 1:
            shape, axes = (len(alike), *shape), f"I{axes}"
        file.filehandle.seek(file.pages.next_page_offset)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise ValueError("it is truncated: its last page points to another that is missing.")
        channel_axes = _channel_axes(shape, axes, series.kind, volume)
        size = [length for axis, length in enumerate(shape) if axis not in channel_axes]
        check_size(size, "the image")
        if series.nbytes * len(alike) > _MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {_MAX_BYTES >> 30} GB. Cut it into tiles.")
        array = np.stack([each.asarray() for each in alike]) if len(alike) > 1 else series.asarray()
        array = np.moveaxis(array, channel_axes, range(-len(channel_axes), 0))
        array = array.reshape(*([math.prod(size[:-2])] if volume else []), *size[-2:], -1)
        orientation = int(page.tags.valueof("Orientation", 1))
        array = _colors(array, page) if as_shown else array
    if orientation > 4:
        array = array.swapaxes(-3, -2)
    flipped = {2: (-2,), 3: (-3, -2), 4: (-3,), 6: (-2,), 7: (-3, -2), 8: (-3,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(array, flipped))


def write_tiff(path: PathLike, values: np.ndarray, note: str | None) -> None:
    import tifffile

    tifffile.imwrite(path, values, photometric="minisblack", compression="zlib", metadata={"note": note})


def read_tiff_note(path: PathLike) -> str | None:
    import tifffile

    with tifffile.TiffFile(path) as file:
        return (file.shaped_metadata or [{}])[0].get("note")


def _channel_axes(shape: tuple[int, ...], axes: str, kind: str, volume: bool) -> list[int]:
    if volume and axes in ("CYX", "SYX"):  # What writers call the planes of an array that has no named axes.
        return []
    channels = [axis for axis, name in enumerate(axes) if name in "CS"]
    stacked = [axis for axis, name in enumerate(axes) if name not in "CSYX" and shape[axis] > 1]
    if len(stacked) <= volume:
        return channels
    # `tifffile.imwrite` keeps an array's shape but not the meaning of its axes.
    if kind == "shaped" and not channels and len(shape) == 3 + volume and shape[-1] < min(shape[-3:-1]):
        return [len(shape) - 1]
    raise ValueError(
        f"it is a stack of pages ({size_text(shape)}), which may be planes, bands or frames. Declare a "
        "volume with volume=True (--volume), or save bands as the samples of one page."
    )


def _colors(array: np.ndarray, page: Any) -> np.ndarray:
    if page.photometric == _PALETTE:
        table = page.colormap.T
        return (table >> 8 if table.max() > 255 else table).astype(np.uint8)[array[..., 0]]
    white = 2**page.bitspersample - 1 if array.dtype.kind in "bu" else 1
    if page.bitspersample < 8:
        array, white = array.astype(np.uint8) * np.uint8(255 // white), 255
    if page.photometric == _WHITE_IS_ZERO:
        return white - array
    if page.photometric == _CMYK:
        return _rounded((white - array[..., :3]) * (1 - array[..., 3:4] / np.float32(white)), array.dtype)
    extra = tuple(page.extrasamples)
    if extra in ((_ALPHA,), (_PREMULTIPLIED_ALPHA,)) and array.dtype.kind == "u" and array.shape[-1] > 1:
        # tifffile tags any fourth band as alpha, near-infrared too. A real one is mostly clear or opaque.
        opaque = array[..., -1] == white
        if page.is_shaped and not (opaque.any() and (opaque | (array[..., -1] == 0)).mean() > 0.5):
            return array
        color, alpha = array[..., :-1], array[..., -1:] / np.float32(white)
        return _rounded((color * alpha if extra == (_ALPHA,) else color) + white * (1 - alpha), array.dtype)
    return array


def _rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values.round().clip(0, np.iinfo(dtype).max).astype(dtype) if dtype.kind == "u" else values
