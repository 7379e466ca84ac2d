"""Where an image has contours."""

from typing import Any

import numpy as np

from spixgraph.core.picture import to_uint8
from spixgraph.io.images import load_masked
from spixgraph.superpixels.color import to_lab

_GRADIENT_SIGMA, _HALF_STRENGTH = 1.5, 0.06


def find_contours(image: Any, model: Any = "gradient", *, device: str | None = None) -> np.ndarray:
    """Each pixel's contour strength, as float32 `[H, W]` from 0 to 1."""
    from scipy.ndimage import gaussian_gradient_magnitude

    picture = to_uint8(load_masked(image)[0])
    lab = to_lab(picture if picture.shape[-1] == 3 else picture.repeat(3, -1))
    slope = np.linalg.norm(gaussian_gradient_magnitude(lab, _GRADIENT_SIGMA, axes=(0, 1)), axis=-1)
    return slope / (slope + np.float32(_HALF_STRENGTH))
