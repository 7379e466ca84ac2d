"""Where an image has contours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from spixgraph.core.picture import as_photograph, filled, to_uint8
from spixgraph.io.inputs import ImageLike, LabelsLike, load_masked
from spixgraph.superpixels.color import to_lab

_GRADIENT_SIGMA, _HALF_STRENGTH = 1.5, 0.06


def find_contours(
    image: ImageLike,
    model: Any = "contours",
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    device: str | None = None,
) -> np.ndarray:
    """Each pixel's contour strength, as float32 `[H, W]` from 0 to 1. The contours are not thinned.

    Args:
        model: "contours", "fast", "accurate", or a folder that training one of them wrote. "gradient" needs
            no weights.
        mask, bands, channel_axis: As for `slic`. Pixels outside the mask, and missing ones, get 0.
        device: Where the network runs. By default CUDA where there is one.
    """
    array, inside = load_masked(image, mask, bands=bands, channel_axis=channel_axis)
    strength = _strength(as_photograph(filled(to_uint8(array, inside), inside)), model, device)
    return strength if inside is None else strength * inside


def _strength(picture: np.ndarray, model: Any, device: str | None) -> np.ndarray:
    if model == "gradient":
        from scipy.ndimage import gaussian_gradient_magnitude

        slope = np.linalg.norm(gaussian_gradient_magnitude(to_lab(picture), _GRADIENT_SIGMA, axes=(0, 1)), axis=-1)
        return slope / (slope + np.float32(_HALF_STRENGTH))
    from spixgraph.superpixels import scenes

    contours = scenes.look(scenes.load(model, device), picture).contours[0]
    return np.array(Image.fromarray(contours).resize(picture.shape[1::-1], Image.Resampling.BILINEAR))
