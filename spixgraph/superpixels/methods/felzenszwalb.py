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
    """Superpixels of uneven size that follow edges closely. Arguments and result are as for `slic`.

    Args:
        scale: Higher gives larger regions. By default it and `min_size` follow from `n_segments`.
        sigma: The smoothing before segmentation, in pixels.
        min_size: The smallest region, in pixels.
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
