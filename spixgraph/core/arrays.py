"""Checks and conversions for the arrays that users pass in."""

import math
import operator
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

MAX_PIXELS = 250_000_000


def size_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def listed(items: Sequence[Any], most: int = 12) -> str:
    return ", ".join(map(str, items[:most])) + f", ... {len(items)} in all" * (len(items) > most)


def is_tensor(value: Any) -> bool:
    # Nothing is a tensor until torch has loaded, which another thread may be in the middle of.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def to_numpy(value: Any) -> np.ndarray:
    if is_tensor(value):
        narrow_float = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow_float else value).numpy(force=True)
    return np.asarray(value)


def as_count(value: Any, name: str) -> int:
    """`value` as an integer of at least 1."""
    try:
        count = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} is {value!r}. Pass a whole number of at least 1.") from None
    if not 1 <= count < 2**62:
        raise ValueError(f"{name} is {count}. Pass a whole number of at least 1{', and below 2**62' * (count > 1)}.")
    return count


def as_number(value: Any, name: str, least: float = 1e-3) -> float:
    """`value` as a float from `least` to a million."""
    if not isinstance(value, Real) or not least <= float(value) <= 1e6:
        raise ValueError(f"{name} is {value!r}. Pass a number from {least} to a million.")
    return float(value)


def check_size(shape: Sequence[int], name: str) -> None:
    pixels = math.prod(shape)
    if pixels == 0:
        raise ValueError(f"{name} is empty: its size is {size_text(shape)}.")
    if pixels > MAX_PIXELS:
        raise ValueError(
            f"{name} is {size_text(shape)}, over the limit of {MAX_PIXELS // 10**6} megapixels. "
            "Scale it down or cut it into tiles."
        )


def check_same_size(shape: Sequence[int], name: str, expected: Sequence[int], other: str) -> None:
    if tuple(shape) == tuple(expected):
        return
    advice = f"Pass a {name} of the {other}'s height and width."
    if tuple(shape) == tuple(expected)[::-1]:
        advice += (
            " The two are swapped: photographs are turned upright by their EXIF rotation when read,"
            f" so the {name} may need the same rotation."
        )
    raise ValueError(f"{name} is {size_text(shape)} but the {other} is {size_text(expected)}. {advice}")


def as_bands(image: Any, volume: bool = False) -> np.ndarray:
    """An array (channels last) or tensor (channels first) as `[H, W, C]`, or `[D, H, W, C]`."""
    array, axes = image if isinstance(image, np.ma.MaskedArray) else to_numpy(image), 3 if volume else 2
    if array.dtype.kind not in "buif":
        raise ValueError(f"image has dtype {array.dtype}. Pass an array of real numbers.")
    if array.ndim == axes:
        array = array[..., None]
    elif array.ndim != axes + 1:
        layout = "[D, H, W] or [D, H, W, C]" if volume else "[H, W] or [H, W, C], or volume=True for 3-D"
        raise ValueError(f"image has shape {array.shape}. Pass {layout}.")
    elif is_tensor(image):
        array = np.moveaxis(array, 0, -1)
    check_size(array.shape[:-1], "image")
    if array.shape[-1] == 0:
        raise ValueError("image is empty: it has no channels.")
    return array


def as_mask(mask: Any, shape: Sequence[int]) -> np.ndarray:
    array = mask.filled(0) if isinstance(mask, np.ma.MaskedArray) else to_numpy(mask)
    if array.shape in ((*shape, 1), (1, *shape)):
        array = array.reshape(shape)
    check_same_size(array.shape, "mask", shape, "image")
    inside = np.ascontiguousarray(array > 0)  # Transparent pixels of a file are -1.
    if not inside.any():
        raise ValueError("mask is empty: it excludes every pixel. It must be true where pixels count.")
    return inside


def has_nan(image: np.ndarray) -> bool:
    return image.dtype.kind == "f" and math.isnan(image.min())


def clean_image(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """A finite, contiguous image in a dtype that the kernels take, with zeros outside the mask."""
    if not image.dtype.isnative:
        image = image.astype(image.dtype.newbyteorder("="))
    if mask is not None:
        image = np.where(mask[..., None], image, image.dtype.type(0))
    if image.dtype.kind == "f" and not (math.isfinite(image.min()) and math.isfinite(image.max())):
        where = np.unravel_index(np.argmin(np.isfinite(image)), image.shape)
        value = "NaN" if np.isnan(image[where]) else "an infinite value"
        raise ValueError(
            f"image has {value} at pixel {tuple(map(int, where[:-1]))}, band {where[-1]}. "
            "Replace it, or pass a mask that excludes it."
        )
    if image.dtype not in (np.uint8, np.uint16, np.float32, np.float64):
        image = image.astype(np.float32 if image.dtype.itemsize <= 2 else np.float64)
    if image.shape[-1] == 3 and image.strides[-1] > image.strides[-2] > 0 and not image.flags.c_contiguous:
        # A tensor's planes: NumPy would copy three values at a time, and this copies whole rows.
        interleaved = np.empty(image.shape, image.dtype)
        for band in range(3):
            interleaved[..., band] = image[..., band]
        return interleaved
    return np.ascontiguousarray(image)


def as_labels(labels: Any, name: str = "labels") -> np.ndarray:
    """A 2-D or 3-D integer array."""
    array = to_numpy(labels)
    if array.ndim not in (2, 3):
        raise ValueError(f"{name} has shape {array.shape}. Pass a label map of shape [H, W].")
    check_size(array.shape, name)
    if array.dtype.kind == "f":
        if not (np.abs(array) < 2**63).all() or (array != np.floor(array)).any():
            raise ValueError(f"{name} holds NaN or fractions. Pass a map of whole numbers.")
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise ValueError(f"{name} has dtype {array.dtype}. Pass a map of whole numbers.")
    return array


def as_truths(truths: Any, shape: Sequence[int], other: str) -> list[np.ndarray]:
    """One label map, or a sequence of them, as a list of maps of `shape`."""
    if len(truths) == 0:
        raise ValueError("truths is empty. Pass a label map for each annotator.")
    single = to_numpy(truths[0]).ndim == len(shape) - 1
    maps = [as_labels(truth, "ground truth") for truth in ([truths] if single else truths)]
    for truth in maps:
        check_same_size(truth.shape, "ground truth", shape, other)
    return maps


def feature_scale(image: np.ndarray) -> float:
    """The factor from stored values to feature values.

    It depends on the dtype alone, so that features stay comparable between the images of a dataset.
    """
    return 1 / (256**image.itemsize - 1) if image.dtype.kind == "u" else 1.0


def unit_floats(image: np.ndarray) -> np.ndarray:
    """A new float32 image on the scale of features."""
    return np.multiply(image, feature_scale(image), dtype=np.float32, order="C")


def as_depth(depth: Any, shape: Sequence[int]) -> np.ndarray:
    """Float32 `[H, W]`, with 0 where the depth is unknown: not finite, not above 0, or 16 bits' 65535."""
    array = np.ma.filled(as_bands(depth), 0)
    if array.shape[-1] != 1:
        raise ValueError(f"the depth map has {array.shape[-1]} bands. Pass one, as a 16-bit PNG or a float TIFF.")
    check_same_size(array.shape[:-1], "depth map", shape, "image")
    limit = 65535 if array.dtype.kind == "u" and array.itemsize == 2 else np.inf
    return np.where((array > 0) & (array < limit), array, 0).astype(np.float32)[..., 0]


def as_band_numbers(bands: Any) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, bands))
    except TypeError:
        numbers = ()
    if not numbers or min(numbers) < 0:
        raise ValueError(f"bands is {bands!r}. Pass band numbers from 0, as in (2, 1, 0).")
    return numbers


def select_bands(image: np.ndarray, bands: Sequence[int] | None) -> np.ndarray:
    """These bands of a channels-last image, in this order. None is all of them."""
    if bands is None:
        return image
    numbers, count = as_band_numbers(bands), image.shape[-1]
    if max(numbers) >= count:
        raise ValueError(f"bands names band {max(numbers)}, but the image has {count}, numbered from 0 to {count - 1}.")
    return image.take(numbers, -1)
