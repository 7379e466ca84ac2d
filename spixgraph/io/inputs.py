"""Any image or label map that a user may pass, as an array."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from PIL import Image

from spixgraph.core.arrays import as_bands, as_mask, clean_image, has_nan, is_tensor, select_bands, to_numpy
from spixgraph.io.axes import channels_last
from spixgraph.io.images import pil_pixels, read_image
from spixgraph.io.labels import pil_labels, read_labels

if TYPE_CHECKING:
    from torch import Tensor

# An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
ImageLike: TypeAlias = Union[np.ndarray, "Tensor", Image.Image, str, os.PathLike[str]]
# The same kinds, with one whole number or boolean for each pixel.
LabelsLike: TypeAlias = ImageLike


def load_masked(
    source: ImageLike,
    mask: LabelsLike | None = None,
    volume: bool = False,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """A clean channels-last array, and which pixels are inside `mask` and not missing. None is all of them."""
    return unmasked(load_image(source, volume, bands, channel_axis), mask)


def unmasked(image: np.ndarray, mask: LabelsLike | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """`load_masked` for what `load_image` gave."""
    inside = None if mask is None else as_mask(load_labels(mask, image.ndim == 4), image.shape[:-1])
    missing, image = missing_pixels(image), np.asarray(image)
    if missing is not None:
        inside = ~missing if inside is None else inside & ~missing
        if not inside.any():
            raise ValueError(f"every pixel of the {'image' if mask is None else 'mask'} is no-data, NaN or clear.")
    return clean_image(image, inside), inside


def missing_pixels(image: np.ndarray) -> np.ndarray | None:
    """Where any band is masked or NaN, if anywhere."""
    missing: Any = (
        np.ma.getmaskarray(image).any(-1) if type(image) is not np.ndarray and np.ma.is_masked(image) else None
    )
    if has_nan(values := np.asarray(image)):
        missing = np.isnan(values).any(-1) | (False if missing is None else missing)
    return missing


def load_image(
    source: ImageLike, volume: bool = False, bands: Sequence[int] | None = None, channel_axis: int | None = None
) -> np.ndarray:
    """A channels-last array, which is a masked one where the source marks pixels as missing."""
    if (
        type(source) is np.ndarray
        and channel_axis is None
        and source.ndim == 3
        and source.shape[-1] <= 4
        and not volume
    ):
        return select_bands(as_bands(source), bands)  # The checks below would take 3% of a thumbnail's time.
    if isinstance(source, str | os.PathLike):
        return as_bands(read_image(source, volume=volume, bands=bands, channel_axis=channel_axis), volume)
    if isinstance(source, Image.Image):
        return as_bands(pil_pixels(source, bands), volume)
    array = source if isinstance(source, np.ma.MaskedArray) else to_numpy(source)
    if array.ndim > 2 + volume:
        array = channels_last(array, 2 + volume, channel_axis, is_tensor(source))
    return select_bands(as_bands(array, volume), bands)


def load_labels(source: Any, volume: bool = False) -> Any:
    """The labels in a path or PIL image. Anything else is returned as it is."""
    if isinstance(source, str | os.PathLike):
        return read_labels(source, volume=volume)
    return pil_labels(source) if isinstance(source, Image.Image) else source
