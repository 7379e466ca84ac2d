"""The 8-bit picture in an image, whatever range it was stored in."""

import numpy as np

from spixgraph.core.jit import kernel

# The ranges that pictures are commonly stored in, narrowest first.
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 4095), (0, 65535))
_SCATTER = np.arange(4096) * 0.6180339887 % 1  # Steps of the golden ratio follow no row or column.
_OTHER_UNIT = 8  # A band that varies this much less than another is taken to have another unit.
_NOISE = 0.8  # In noise, neighbours differ about as much as distant pixels do.


def to_uint8(image: np.ndarray, mask: np.ndarray | None = None, shared_scale: bool = False) -> np.ndarray:
    """A clean image on 0..255. Bands in different units get a scale each, unless `shared_scale`."""
    if image.dtype == np.uint8:
        return image
    pixels = _inside(image, mask)
    if shared_scale or (ranges := _own_ranges(pixels)) is None:
        return _stretched(image, *_usual_range(*_robust_range(pixels)))
    return np.stack([_stretched(image[..., band], *_usual_range(*each)) for band, each in enumerate(ranges)], -1)


def band_ranges(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """`[2, C]`: each band's low and high end. Bands in one unit share them, and stray pixels do not set them."""
    pixels = _inside(image, mask)
    return np.array(_own_ranges(pixels) or [_robust_range(pixels)] * image.shape[-1]).T


def as_photograph(picture: np.ndarray, user: str = "the model") -> np.ndarray:
    """A grey or RGB picture as RGB. `user` is what needs that."""
    if picture.ndim != 3 or picture.shape[-1] not in (1, 3):
        advice = " Choose red, green and blue, as in bands=(0, 1, 2) or --bands 0,1,2." * (picture.ndim == 3)
        raise ValueError(f"{user} needs a 2-D grey or RGB image, not shape {picture.shape}.{advice}")
    return picture if picture.shape[-1] == 3 else picture.repeat(3, -1)


def filled(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """The image with each pixel outside copied from the nearest one inside, so that filters see no rim."""
    if mask is None:
        return image
    from scipy.ndimage import distance_transform_edt

    return image[tuple(distance_transform_edt(~mask, return_distances=False, return_indices=True))]


def scattered(image: np.ndarray, mask: np.ndarray | None, count: int = len(_SCATTER)) -> np.ndarray:
    """`[count, C]` of the pixels inside, from all over the image."""
    pixels = _inside(image, mask)
    return pixels if len(pixels) <= count else pixels.take((_SCATTER[:count] * len(pixels)).astype(np.intp), 0)


def _inside(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return image.reshape(-1, image.shape[-1]) if mask is None else image[mask]


def _own_ranges(pixels: np.ndarray) -> list[tuple[float, float]] | None:
    """A range for each band if they are in different units, as elevation beside colours is."""
    if pixels.shape[1] == 1 or not len(structured := _in_other_units(pixels, _SCATTER[:256])):
        return None
    ranges = [_robust_range(band[:, None]) for band in pixels.T]
    span = max(high - low for low, high in ranges)  # Stretching a band of mere noise would drown the others.
    return [(low, high if own else low + span) for (low, high), own in zip(ranges, structured, strict=True)]


def _robust_range(pixels: np.ndarray) -> tuple[float, float]:
    values = np.sort(scattered(pixels, None), None).astype(np.float64)
    # Percentiles keep a few dead or saturated pixels from setting the scale.
    low, high = values.item(len(values) // 100), values.item(-1 - len(values) // 100)
    if low == high:
        low, high = float(pixels.min()), float(pixels.max())
    # What lies up to one span beyond the percentiles is highlights and shadows, not faults.
    span = high - low
    return (
        min(low, values.item(values.searchsorted(low - span))),
        max(high, values.item(values.searchsorted(high + span, "right") - 1)),
    )


def _usual_range(low: float, high: float) -> tuple[float, float]:
    for bottom, top in _USUAL_RANGES:
        if bottom <= low and high <= top and (low == high or 4 * (high - low) >= top - bottom):
            return bottom, top
    return (low, high) if low < high else (low - abs(low) - 1, high)


def _stretched(image: np.ndarray, low: float, high: float) -> np.ndarray:
    real = np.float32 if image.itemsize <= 4 and 1e-30 < high - low < 1e30 else np.float64
    return _quantise(image.ravel(), real(low), real(255 / (high - low))).reshape(image.shape)


@kernel
def _in_other_units(pixels: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Which bands show more than noise, if one of those would vanish on a shared scale. Otherwise it is empty."""
    count, bands = pixels.shape
    far, near, size = np.zeros(bands), np.zeros(bands), np.zeros(bands)
    for sample in range(1, len(fractions)):
        here, there = int(fractions[sample] * count), int(fractions[sample - 1] * count)
        for band in range(bands):
            value = np.float64(pixels[here, band])
            far[band] += abs(value - pixels[there, band])
            near[band] += abs(value - pixels[max(here - 1, 0), band])
            size[band] += abs(value)
    structured, widest, found = np.empty(bands, np.bool_), 0.0, False
    for band in range(bands):
        widest = max(widest, far[band])
    for band in range(bands):
        structured[band] = near[band] < _NOISE * far[band]
        # A photograph's colour can be nearly flat. Only one that is nearly black as well is in another unit.
        found |= structured[band] and _OTHER_UNIT * (2 * size[band] if bands == 3 else far[band]) < widest
    return structured[: bands * found]


@kernel
def _quantise(values: np.ndarray, low: float, scale: float) -> np.ndarray:
    levels = np.empty(len(values), np.uint8)
    for index in range(len(values)):
        level = (values[index] - low) * scale + np.float32(0.5)
        levels[index] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return levels
