"""The colour space that superpixels are compared in."""

from typing import Any

import numpy as np

# Lightness, red against green and yellow against blue: near enough to Lab, and linear in sRGB.
_OPPONENT = tuple(tuple(map(np.float32, row)) for row in ((0.3, 0.6, 0.1), (2.0, -2.0, 0.0), (0.75, 0.75, -1.5)))


def mixing(bands: int) -> Any:
    """The matrix from RGB to opponent colours; other images keep their bands and only its length counts.

    A tuple's length is part of its type, so kernels get a version for RGB with the band loops unrolled.
    """
    return _OPPONENT if bands == 3 else np.empty((bands, 3), np.float32)
