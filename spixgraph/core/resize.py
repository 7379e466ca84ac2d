"""The one size at which learned features look at a photograph."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

WORKING_PIXELS = 481 * 321


def to_working_size(photograph: np.ndarray, multiple: int = 1, zoom: float = 1) -> np.ndarray:
    """Scale uint8 RGB to about `zoom` times a BSDS500 image's size, in multiples of `multiple`."""
    return resized(photograph, *working_size(photograph.shape, multiple, zoom))


def working_size(shape: Sequence[int], multiple: int = 1, zoom: float = 1) -> list[int]:
    height, width = shape[:2]
    pixels = round(WORKING_PIXELS * zoom**2)
    scale = math.sqrt(pixels / (height * width))
    longest = pixels // multiple**2  # Caps the long side where the short one is rounded up.
    return [multiple * min(max(round(side * scale / multiple), 1), longest) for side in (height, width)]


def resized_labels(labels: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Each new pixel takes the value under its centre."""
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(size, labels.shape, strict=True))
    return labels[rows][:, columns]


def resized(photograph: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.array(Image.fromarray(photograph).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))
