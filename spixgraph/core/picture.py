"""The 8-bit picture in an image, whatever range it was stored in."""

import numpy as np

from spixgraph.core.jit import kernel

# The ranges that pictures are commonly stored in, narrowest first.
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 4095), (0, 65535))
_SCATTER = np.arange(4096) * 0.6180339887 % 1  # Steps of the golden ratio follow no row or column.


def to_uint8(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """A clean image on 0..255."""
    if image.dtype == np.uint8:
        return image
    low, high = _picture_range(image.reshape(-1, image.shape[-1]) if mask is None else image[mask])
    real = np.float32 if image.itemsize <= 4 and 1e-30 < high - low < 1e30 else np.float64
    return _quantise(image.reshape(-1), real(low), real(255 / (high - low))).reshape(image.shape)


def as_photograph(picture: np.ndarray, user: str = "the model") -> np.ndarray:
    """A grey or RGB picture as RGB. `user` is what needs that."""
    if picture.ndim != 3 or picture.shape[-1] not in (1, 3):
        raise ValueError(f"{user} needs a 2-D grey or RGB image, not shape {picture.shape}.")
    return picture if picture.shape[-1] == 3 else picture.repeat(3, -1)


def _picture_range(pixels: np.ndarray) -> tuple[float, float]:
    sample = pixels if len(pixels) <= len(_SCATTER) else pixels.take((_SCATTER * len(pixels)).astype(np.intp), 0)
    values = np.sort(sample, None).astype(np.float64)
    # Percentiles keep a few dead or saturated pixels from setting the scale.
    low, high = values.item(len(values) // 100), values.item(-1 - len(values) // 100)
    if low == high:
        low, high = float(pixels.min()), float(pixels.max())
    # What lies up to one span beyond the percentiles is highlights and shadows, not faults.
    span = high - low
    low = min(low, values.item(values.searchsorted(low - span)))
    high = max(high, values.item(values.searchsorted(high + span, "right") - 1))
    for bottom, top in _USUAL_RANGES:
        if bottom <= low and high <= top and (span == 0 or 4 * (high - low) >= top - bottom):
            return bottom, top
    return (low, high) if span else (low - abs(low) - 1, high)


@kernel
def _quantise(values: np.ndarray, low: float, scale: float) -> np.ndarray:
    levels = np.empty(len(values), np.uint8)
    for place in range(len(values)):
        level = (values[place] - low) * scale + np.float32(0.5)
        levels[place] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return levels
