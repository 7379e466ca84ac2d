"""The one size at which learned features look at a photograph."""

import math

import numpy as np
from PIL import Image

WORKING_PIXELS = 481 * 321


def to_working_size(photograph: np.ndarray, multiple: int = 1) -> np.ndarray:
    """Scale uint8 RGB to about the area of a BSDS500 image, with sides that are multiples of `multiple`."""
    height, width = photograph.shape[:2]
    zoom = math.sqrt(WORKING_PIXELS / (height * width))
    longest = WORKING_PIXELS // multiple**2  # Caps the long side where the short one is rounded up.
    size = [multiple * min(max(round(side * zoom / multiple), 1), longest) for side in (height, width)]
    return resized(photograph, *size)


def resized(photograph: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.array(Image.fromarray(photograph).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))
