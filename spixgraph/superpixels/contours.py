"""Where an image has contours."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from spixgraph.core.color import to_lab
from spixgraph.core.picture import as_photograph, filled, to_uint8
from spixgraph.io.files import PathLike
from spixgraph.io.inputs import ImageLike, LabelsLike, load_masked
from spixgraph.models.image_networks import ImageNetworks

_GRADIENT_SIGMA, _HALF_STRENGTH = 1.5, 0.06


def find_contours(
    image: ImageLike,
    model: PathLike = "contours",
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    device: str | None = None,
) -> np.ndarray:
    """Each pixel's contour strength. The contours are not thinned.

    Args:
        image: A grey or RGB photograph: an array, a tensor, a PIL image or a path.
        model: "contours", "fast", "accurate", or a folder that training one of them wrote. "gradient" needs
            no weights.
        mask, bands, channel_axis: As for `slic`. Pixels outside the mask, and missing ones, get 0.
        device: Where the network runs. By default CUDA where there is one.

    Returns:
        Float32 `[H, W]`, from 0 to 1.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> sg.superpixels.find_contours(image, "gradient").shape == image.shape[:2]
        True
    """
    array, inside = load_masked(image, mask, bands=bands, channel_axis=channel_axis)
    strength = _strength(as_photograph(filled(to_uint8(array, inside), inside)), model, device)
    return strength if inside is None else strength * inside


def _strength(picture: np.ndarray, model: PathLike, device: str | None) -> np.ndarray:
    if model == "gradient":
        from scipy.ndimage import gaussian_gradient_magnitude

        slope = np.linalg.norm(gaussian_gradient_magnitude(to_lab(picture), _GRADIENT_SIGMA, axes=(0, 1)), axis=-1)
        return slope / (slope + np.float32(_HALF_STRENGTH))
    contours = ImageNetworks(picture, None, device).maps(model).contours[0]
    return np.array(Image.fromarray(contours).resize(picture.shape[1::-1], Image.Resampling.BILINEAR))
