"""Quick shift (Vedaldi and Soatto, ECCV 2008), from scikit-image."""

import math
from collections.abc import Sequence

import numpy as np

from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method, need_plane
from spixgraph.superpixels.seeds import mean_area

# The time a pixel grows with the square of the kernel; wider ones add little once small pieces are absorbed.
_WIDEST_KERNEL = 3.0


def quickshift(
    image: ImageLike,
    n_segments: int = 600,
    *,
    ratio: float = 0.5,
    kernel_size: float | None = None,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
) -> np.ndarray:
    """Superpixels around the peaks in the density of position and colour, by scikit-image's quick shift.

    Each pixel links to the nearest one of higher density. Long links are cut, and each tree is a superpixel.

    Paper: Vedaldi and Soatto, 2008, https://doi.org/10.1007/978-3-540-88693-8_52

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The most superpixels. The largest regions stay, and each other joins its most alike neighbour.
        ratio: The weight of colour against position, from 0 to 1.
        kernel_size: The width of the density estimate in pixels. By default it follows from `n_segments`.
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
        >>> sg.superpixels.quickshift(image, n_segments=2)[0].tolist()
        [0, 0, 0, 1, 1, 1, 1, 1]
    """
    return QUICKSHIFT.label_map(image, n_segments, mask, bands, channel_axis, ratio=ratio, kernel_size=kernel_size)


def _find(
    picture: np.ndarray, count: int, mask: np.ndarray | None, *, ratio: float = 0.5, kernel_size: float | None = None
) -> Runs:
    from skimage import segmentation

    need_plane(picture, "quickshift")
    side = math.sqrt(mean_area(picture, count, mask))
    width = min(max(side / 8, 1), _WIDEST_KERNEL) if kernel_size is None else kernel_size
    rgb = picture.shape[-1] == 3
    values = picture / 255 if rgb else picture * (100 / 255)  # Other bands get the range of Lab.
    labels = segmentation.quickshift(values, ratio, width, max(side / 2, 1.5), convert2lab=rgb, rng=0)
    return numbered(labels, mask)[0]


QUICKSHIFT = Method(_find, version=1)
