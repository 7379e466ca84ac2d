"""Any image or label map that a user may pass, as an array."""

import os
from typing import Any

import numpy as np
from PIL import Image

from spixgraph.core.arrays import as_bands, as_mask, clean_image
from spixgraph.io.images import pil_pixels, read_image
from spixgraph.io.labels import pil_labels, read_labels


def load_masked(source: Any, mask: Any = None, volume: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
    """Any image and mask that a user may pass, as a clean channels-last array and booleans."""
    image = load_image(source, volume)
    inside = None if mask is None else as_mask(load_labels(mask, volume), image.shape[:-1])
    return clean_image(image, inside), inside


def load_image(source: Any, volume: bool = False) -> np.ndarray:
    """A path, PIL image, tensor or array, as a channels-last array."""
    if isinstance(source, str | os.PathLike):
        source = read_image(source, volume=volume)
    elif isinstance(source, Image.Image):
        source = pil_pixels(source)
    return as_bands(source, volume)


def load_labels(source: Any, volume: bool = False) -> Any:
    """The labels in a path or PIL image. Anything else is returned as it is."""
    if isinstance(source, str | os.PathLike):
        return read_labels(source, volume=volume)
    if isinstance(source, Image.Image):
        return pil_labels(source)
    return source
