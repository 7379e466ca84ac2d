"""Where an image has contours."""

from typing import Any

import numpy as np
from PIL import Image

from spixgraph.core.picture import as_photograph, to_uint8
from spixgraph.io.inputs import load_masked
from spixgraph.superpixels.color import to_lab

_GRADIENT_SIGMA, _HALF_STRENGTH = 1.5, 0.06


def find_contours(image: Any, model: Any = "contours", *, device: str | None = None) -> np.ndarray:
    """Each pixel's contour strength, as float32 `[H, W]` from 0 to 1. The contours are not thinned.

    Args:
        model: "contours", "fast", "accurate", or a folder that training one of them wrote. "gradient" needs
            no weights.
        device: Where the network runs. By default CUDA where there is one.
    """
    picture = as_photograph(to_uint8(load_masked(image)[0]))
    if model == "gradient":
        from scipy.ndimage import gaussian_gradient_magnitude

        slope = np.linalg.norm(gaussian_gradient_magnitude(to_lab(picture), _GRADIENT_SIGMA, axes=(0, 1)), axis=-1)
        return slope / (slope + np.float32(_HALF_STRENGTH))
    from spixgraph.superpixels import scenes

    contours = scenes.look(scenes.load(model, device), picture).contours[0]
    return np.array(Image.fromarray(contours).resize(picture.shape[1::-1], Image.Resampling.BILINEAR))
