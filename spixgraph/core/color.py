"""The colour spaces that superpixels are compared in."""

from typing import Any

import numpy as np

# Lightness, red against green and yellow against blue: near enough to Lab, and linear in sRGB.
_OPPONENT = tuple(tuple(map(np.float32, row)) for row in ((0.3, 0.6, 0.1), (2.0, -2.0, 0.0), (0.75, 0.75, -1.5)))


def to_lab(photograph: np.ndarray) -> np.ndarray:
    """CIE Lab over 100, so that it has about the range of the other features."""
    from skimage.color import rgb2lab

    lab = np.empty(photograph.shape, np.float32)
    rows = max(1, (1 << 16) // photograph.shape[1])  # Blocks keep its many temporary arrays in the cache.
    for top in range(0, len(lab), rows):
        lab[top : top + rows] = rgb2lab(photograph[top : top + rows] * np.float32(1 / 255)) / 100
    return lab


def mixing(bands: int) -> Any:
    """The matrix from RGB to opponent colours; other images keep their bands and only its length counts.

    A tuple's length is part of its type, so kernels get a version for RGB with the band loops unrolled.
    """
    return _OPPONENT if bands == 3 else np.empty((bands, 3), np.float32)
