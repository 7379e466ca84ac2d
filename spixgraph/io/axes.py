"""Which axis of an array holds its bands."""

import numpy as np

FEW_BANDS, _MOST_USUAL_BANDS = 16, 256


def channels_last(array: np.ndarray, axes: int, channel_axis: int | None, from_tensor: bool = False) -> np.ndarray:
    shape, (space, advice) = array.shape, ("D, H, W", "") if axes == 3 else ("H, W", " For 3-D, pass volume=True.")
    if channel_axis is not None:
        if channel_axis not in range(-array.ndim, array.ndim):
            raise ValueError(f"channel_axis is {channel_axis!r}, but the image has shape {shape}. Pass 0 or -1.")
        array = np.moveaxis(array, channel_axis, -1)
        return array[0] if array.ndim == axes + 2 and len(array) == 1 else array
    if array.ndim == axes + 2 and len(array) == 1:
        raise ValueError(
            f"image has shape {shape}, which looks like a batch of one, [1, C, {space}] or [1, {space}, C]. Pass "
            f"image[0], or name the axis of the bands with channel_axis=1 or -1.{advice}"
        )
    if array.ndim > axes + 1:
        return array
    first, last = f"[C, {space}]", f"[{space}, C]"
    if _first_axis_looks_like_bands(shape[::-1] if from_tensor else shape):
        kind, usual, likely = ("a tensor", first, last) if from_tensor else ("an array", last, first)
        raise ValueError(
            f"image has shape {shape}, which looks like {likely}, but {kind} is read as {usual}. Pass channel_axis=0 "
            f"if the bands come first, or channel_axis=-1 if they come last.{advice}"
        )
    return np.moveaxis(array, 0, -1) if from_tensor else array


def _first_axis_looks_like_bands(shape: tuple[int, ...]) -> bool:
    first, last = shape[0], shape[-1]
    if last <= 4 or first >= (shortest := min(shape[1:])):
        return False
    return (first <= FEW_BANDS and max(2 * first, 8) <= shortest) or last == shape[-2] or last > _MOST_USUAL_BANDS
