"""What a decoder found in a file: the stored values, and what the file says they mean."""

from dataclasses import dataclass

import numpy as np

_MAX_BYTES = 16 << 30


@dataclass
class Raster:
    """Upright pixels, before they are taken as a picture or as labels."""

    values: np.ndarray  # [H, W, C] or [D, H, W, C], without alpha.
    white: float = 255  # Full brightness, and full opacity.
    alpha: np.ndarray | None = None
    premultiplied: bool = False
    keyed: bool = False  # The alpha belongs to values, as with tRNS, and is no channel of its own.
    doubtful_alpha: bool = False  # The last band is tagged as alpha by a writer that tags any fourth band so.
    palette: np.ndarray | None = None  # uint8 [N, 3]
    inverted: int = 0  # In this many leading bands, 0 is white.
    nodata: float | None = None
    outside: np.ndarray | None = None  # From a mask page.
    frames: int = 1
    codec: str | None = None  # A compression that can lose detail.
    encoded: bytes = b""  # A stream in that codec, whose header may say that nothing was lost.
    seal: str | None = None  # What `write_labels` left.
    is_array: bool = False  # Its format holds numbers and not pictures, so no editor has blurred them.


def check_bytes(count: int) -> None:
    if count > _MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {_MAX_BYTES >> 30} GB. Cut it into tiles.")


def native(array: np.ndarray) -> np.ndarray:
    """The array in a dtype that every format and kernel takes."""
    return array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="), copy=False)


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """A channels-last array, turned as an EXIF or TIFF orientation says."""
    if 5 <= orientation <= 8:
        array = array.swapaxes(-3, -2)
    flipped = {2: (-2,), 3: (-3, -2), 4: (-3,), 6: (-2,), 7: (-3, -2), 8: (-3,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(array, flipped))


def with_alpha(values: np.ndarray, white: float, band: int | None = -1) -> Raster:
    """A raster whose alpha is this band of `values`, if any."""
    if band is None:
        return Raster(values, white)
    return Raster(np.delete(values, band, -1), white, values[..., band])


def rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else values.round().clip(0, np.iinfo(dtype).max)).astype(dtype)


def missing_pixels(values: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Where a band is NaN or holds `nodata`. None if the dtype and the tags rule that out."""
    floats = values.dtype.kind == "f"
    missing = np.isnan(values).any(-1) if floats and np.isnan(values.min()) else None
    if nodata is None:
        return missing
    if floats and np.isclose(abs(nodata), float(np.finfo(values.dtype).max), rtol=1e-5):
        held = values * (1 if nodata > 0 else -1) >= abs(nodata) * (1 - 1e-5)  # The tag often has too few digits.
    else:
        with np.errstate(over="ignore"):
            held = values == nodata
    # Pure red has bands of 0 and 255, and is no hole.
    held = held.all(-1) if nodata == 0 or values.itemsize == 1 else held.any(-1)
    return union(held, missing)


def union(*masks: np.ndarray | None) -> np.ndarray | None:
    """Where any of the masks is true, or None if that is nowhere."""
    found = [mask for mask in masks if mask is not None and mask.any()]
    return np.logical_or.reduce(found) if found else None
