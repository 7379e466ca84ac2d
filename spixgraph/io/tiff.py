"""TIFF files: which pages are the image, and what their axes are."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from spixgraph.core.arrays import check_size, listed, size_text
from spixgraph.io.files import PathLike
from spixgraph.io.raster import Raster, check_bytes, upright
from spixgraph.io.tiff_spacing import Calibration, calibrated_notes, calibration
from spixgraph.io.tiff_tags import interpreted, lossy_codec, nodata_value


def read_tiff(stream: IO[bytes], volume: bool, page: int | None = None) -> Raster:
    """The main image. `page` is the one that a PIL image is on, and counts if it is a later one or in a stack."""
    with open_tiff(stream) as file:
        parts = [] if page else _main_series(file, strict=page is None)
        file.filehandle.seek(file.pages.next_page_offset)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise ValueError("it is truncated: its last page points to another that is missing.")
        if page is not None and (not parts or _channel_axes(parts, volume) is None):
            parts = [file.pages[page].aspage()]
        shape, tags, channel_axes = _layout(parts)[0], parts[0].keyframe, _channel_axes(parts, volume)
        if channel_axes is None:
            raise ValueError(
                f"it is a stack of pages ({size_text(shape)}), which may be planes, bands or frames. Declare a "
                "volume with volume=True (--volume), or save bands as the samples of one page."
            )
        size = [length for axis, length in enumerate(shape) if axis not in channel_axes]
        check_size(size, "the image")
        check_bytes(parts[0].nbytes * len(parts))
        if (nodata := nodata_value(tags)) is not None:
            tags.nodata = nodata  # It fills the tiles that a sparse file leaves out.
        array = np.stack([each.asarray() for each in parts]) if len(parts) > 1 else parts[0].asarray()
        array = np.moveaxis(array, channel_axes, range(-len(channel_axes), 0))
        array = array.reshape(*([math.prod(size[:-2])] if volume else []), *size[-2:], -1)
        orientation = int(tags.tags.valueof("Orientation", 1))
        raster = interpreted(upright(array, orientation), tags)
        if (mask := _mask(file, getattr(stream, "name", None), tuple(size[-2:]))) is not None:
            raster.outside = np.broadcast_to(
                upright(mask[..., None] == 0, orientation)[..., 0], raster.values.shape[:-1]
            )
        raster.codec, raster.encoded = lossy_codec(tags)
        raster.seal = _metadata(file).get("seal")
    return raster


def write_tiff(path: PathLike, values: np.ndarray, note: str | None, seal: str | None = None) -> None:
    import tifffile

    tifffile.imwrite(path, values, photometric="minisblack", compression="zlib", metadata={"note": note, "seal": seal})


def read_tiff_note(stream: IO[bytes]) -> str | None:
    with open_tiff(stream) as file:
        return _metadata(file).get("note")


def read_tiff_geometry(stream: IO[bytes]) -> tuple[bool, Calibration]:
    """Whether the main image is a stack of planes, and its spacing."""
    with open_tiff(stream) as file:
        is_stack = _channel_axes(_main_series(file, strict=True), volume=False) is None
        return is_stack, calibration(file, is_stack)


@contextmanager
def open_tiff(stream: IO[bytes]) -> Iterator[Any]:
    import tifffile  # Most programs read no TIFF, and need not wait for this.

    def is_news(record: logging.LogRecord) -> bool:
        return "GDAL_NODATA" not in record.getMessage()  # It objects to values that are valid, and that we read.

    stream.seek(0)
    tifffile.logger().addFilter(is_news)
    try:
        with tifffile.TiffFile(stream) as file:
            yield file
    finally:
        tifffile.logger().removeFilter(is_news)


def _metadata(file: Any) -> dict[str, Any]:
    return (file.shaped_metadata or [calibrated_notes(file)])[0]


def _size(series: Any) -> tuple[int, int]:
    sizes = dict(zip(series.axes, series.shape, strict=True))
    return sizes.get("Y", 1), sizes.get("X", 1)


def _main_series(file: Any, strict: bool) -> list[Any]:
    """The series that hold the image, and not its thumbnail, overviews or mask, or a slide's label."""
    if not file.series:
        raise ValueError("it is truncated or empty: it has no pages.")
    images = [each for each in file.series if not each.keyframe.is_mask] or file.series
    images = [each for each in images if each.name.lower() not in ("label", "macro", "thumbnail")] or images
    images = [each for each in images if not each.keyframe.is_reduced] or images
    main = max(images, key=lambda each: math.prod(_size(each)))
    (height, width), (first_height, first_width) = _size(main), _size(images[0])
    # Not every writer tags a thumbnail, but it has the image's proportions. Slide formats name their pages.
    similar = abs(first_height * width - first_width * height) <= height + width
    if not (similar and len(images[0]) <= len(main)) and main.kind in ("generic", "shaped", "ome"):
        if not strict:
            return []
        sizes = listed([size_text(_size(each)) for each in images])
        raise ValueError(f"it holds several images ({sizes}), and no tag says which is the main one. Save it alone.")
    # Pages that were written one at a time are a series each.
    return [each for each in images if (each.shape, each.dtype) == (main.shape, main.dtype)]


def _layout(parts: list[Any]) -> tuple[tuple[int, ...], str]:
    shape, axes = parts[0].shape, parts[0].axes
    return (shape, axes) if len(parts) == 1 else ((len(parts), *shape), f"I{axes}")


def _channel_axes(parts: list[Any], volume: bool) -> list[int] | None:
    """None for a stack with more axes than were declared."""
    shape, axes = _layout(parts)
    if volume and axes in ("CYX", "SYX"):  # What writers call the planes of an array that has no named axes.
        return []
    channels = [axis for axis, name in enumerate(axes) if name in "CS"]
    if not volume:  # Such as the last axis of an array [H, W, 1].
        channels += [axis for axis, name in enumerate(axes) if name not in "CSYX" and shape[axis] == 1]
    stacked = [axis for axis, name in enumerate(axes) if name not in "CSYX" and shape[axis] > 1]
    # `tifffile.imwrite` keeps an array's shape but not the meaning of its axes.
    unnamed = parts[0].keyframe.is_shaped and not channels and len(shape) == 3 + volume
    if unnamed and stacked and shape[-1] < min(shape[-3:-1]) and len(parts) == 1 and axes[0] == "Q":
        return [len(shape) - 1]
    return channels if len(stacked) <= volume else None


def _mask(file: Any, path: Any, size: tuple[int, ...]) -> np.ndarray | None:
    """GDAL's mask, which is 0 outside. It is a page of the file, or a file beside it."""
    for series in file.series:
        if series.keyframe.is_mask and series.keyframe.shape == size and len(file.series) > 1:
            return series.keyframe.asarray()
    if isinstance(path, str) and (beside := Path(f"{path}.msk")).is_file():
        with beside.open("rb") as stream:
            return read_tiff(stream, volume=False).values.min(-1)
    return None
