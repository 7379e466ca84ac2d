"""Graph-based segmentation (Felzenszwalb and Huttenlocher, IJCV 2004), from scikit-image."""

import warnings
from collections.abc import Sequence

import numpy as np

from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method, need_plane
from spixgraph.superpixels.seeds import mean_area


def felzenszwalb(
    image: ImageLike,
    n_segments: int = 600,
    *,
    scale: float | None = None,
    sigma: float = 0.8,
    min_size: int | None = None,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
) -> np.ndarray:
    """Superpixels of uneven size that follow edges closely, by scikit-image's graph-based segmentation.

    Two regions join if the colour step between them is no larger than the steps that hold each together, plus
    `scale` over its area.

    Paper: Felzenszwalb and Huttenlocher, 2004, https://doi.org/10.1023/B:VISI.0000022288.19776.77

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The most superpixels. The largest regions stay, and each other joins its most alike neighbour.
        scale: Higher gives larger regions. By default a 32nd of the mean area that `n_segments` implies.
        sigma: The smoothing before segmentation, in pixels.
        min_size: The smallest region, in pixels. By default a fifth of that mean area.
        mask: `[H, W]`, true for the pixels to cover. Each island of it gets at least one superpixel.
            Pixels that are NaN, no-data, masked or clear are outside too.
        bands: The bands to use, numbered from 0. By default all.
        channel_axis: The axis of an array's or a tensor's bands, if it is not the usual one.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask. Each superpixel is one connected piece.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> image = np.tile(np.array([0, 0, 0, 200, 200, 200, 200, 200], np.uint8), (4, 1))
        >>> sg.superpixels.felzenszwalb(image, n_segments=2, sigma=0.0)[0].tolist()
        [0, 0, 0, 1, 1, 1, 1, 1]
    """
    return FELZENSZWALB.label_map(
        image, n_segments, mask, bands, channel_axis, scale=scale, sigma=sigma, min_size=min_size
    )


def _find(
    picture: np.ndarray,
    count: int,
    mask: np.ndarray | None,
    *,
    scale: float | None = None,
    sigma: float = 0.8,
    min_size: int | None = None,
) -> Runs:
    from skimage import segmentation

    need_plane(picture, "felzenszwalb")
    area = mean_area(picture, count, mask)
    scale, min_size = area / 32 if scale is None else scale, int(area / 5) if min_size is None else min_size
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Got image with third dimension")  # Bands are what we mean.
        labels = segmentation.felzenszwalb(picture, scale, sigma, int(min_size))
    return numbered(labels, mask)[0]


FELZENSZWALB = Method(_find, version=1)
