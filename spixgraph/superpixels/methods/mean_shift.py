"""Mean shift segmentation (Comaniciu and Meer, TPAMI 2002)."""

import math
from collections.abc import Sequence

import numpy as np

from spixgraph.core.arrays import as_number
from spixgraph.core.color import to_lab
from spixgraph.core.jit import kernel
from spixgraph.core.lanes import WIDTH, add_product, add_squared_difference, load, splat, store, total, where_less
from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.kernels.connect import connect
from spixgraph.superpixels.method import Method, need_plane
from spixgraph.superpixels.seeds import mean_area

_FAR, _MOST_SHIFTS = 1e6, 20


def mean_shift(
    image: ImageLike,
    n_segments: int = 600,
    *,
    spatial_radius: float = 7.0,
    color_radius: float = 5.0,
    min_size: float | None = None,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
) -> np.ndarray:
    """Superpixels whose pixels climb to about the same peak in the density of position and colour.

    Each pixel moves, again and again, to the mean of the pixels within both radii. Sizes vary widely: flat areas
    stay whole, and detailed ones are cut finely.

    Paper: Comaniciu and Meer, 2002, https://doi.org/10.1109/34.1000236

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The most superpixels. A smooth image gives fewer.
        spatial_radius: The radius in pixels. Time grows with its square.
        color_radius: The radius in Lab. Other bands than RGB go from 0 to 100. Higher gives larger regions.
        min_size: Regions of fewer pixels join their nearest neighbour in colour. By default 2% of the mean size.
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
        >>> sg.superpixels.mean_shift(image, n_segments=10)[0].tolist()
        [0, 0, 0, 1, 1, 1, 1, 1]
    """
    options = {"spatial_radius": spatial_radius, "color_radius": color_radius, "min_size": min_size}
    return MEAN_SHIFT.label_map(image, n_segments, mask, bands, channel_axis, False, **options)


def _find(
    picture: np.ndarray,
    count: int,
    mask: np.ndarray | None,
    *,
    spatial_radius: float = 7.0,
    color_radius: float = 5.0,
    min_size: float | None = None,
) -> Runs:
    from scipy.ndimage import label

    need_plane(picture, "mean_shift")
    bands = picture.shape[-1]
    colors = 100 * to_lab(picture) if bands == 3 else picture * np.float32(100 / 255 / math.sqrt(bands))
    modes = filtered(colors, as_number(spatial_radius, "spatial_radius"), as_number(color_radius, "color_radius"), mask)
    # Pixels stand at the even places of this map, and the places between them say whether they join.
    joined = np.zeros((2 * len(modes) - 1, 2 * modes.shape[1] - 1), bool)
    joined[::2, ::2] = True
    for axis, between in enumerate((joined[1::2, ::2], joined[::2, 1::2])):
        step = np.diff(modes, axis=axis)
        between[:] = np.einsum("yxc,yxc->yx", step, step) < (color_radius / 4) ** 2
    smallest = mean_area(picture, count, mask) / 50 if min_size is None else as_number(min_size, "min_size", least=0)
    return connect(numbered(label(joined)[0][::2, ::2], mask)[0], picture, count, smallest)


def filtered(colors: np.ndarray, spatial_radius: float, color_radius: float, mask: np.ndarray | None) -> np.ndarray:
    """The colour `[H, W, C]` of the mode that each pixel reaches under flat kernels."""
    if mask is not None:
        colors = np.where(mask[..., None], colors, np.float32(_FAR))
    reach = min(math.ceil(spatial_radius), max(colors.shape[:2]))
    planes = np.pad(np.moveaxis(colors, -1, 0), ((0, 0), (reach, reach), (reach, reach + WIDTH)), constant_values=_FAR)
    planes, modes = np.ascontiguousarray(planes, np.float32), colors.astype(np.float32, order="C")
    _climb(planes, reach, np.float32(spatial_radius**2), np.float32(color_radius**2), modes)
    return modes


@kernel
def _climb(planes: np.ndarray, reach: int, near: float, alike: float, modes: np.ndarray) -> None:
    (height, width, bands), (_, tall, wide), side = modes.shape, planes.shape, 2 * reach + 1
    span = side + -side % WIDTH
    offsets, weights = np.arange(span).astype(np.float32), np.empty(side * span, np.float32)
    zero, one = splat(np.float32(0)), splat(np.float32(1))
    for y in range(height):
        for x in range(width):
            at_y, at_x = np.float32(y), np.float32(x)
            for _ in range(_MOST_SHIFTS if modes[y, x, 0] != _FAR else 0):
                top, left = int(at_y + 0.5), int(at_x + 0.5)
                corner, members, rows, columns = top * wide + left, zero, zero, zero
                for row in range(side):
                    down = splat(np.float32(row - reach + top) - at_y)
                    for block in range(0, span, WIDTH):
                        across = add_product(splat(np.float32(left - reach) - at_x), load(offsets, block), one)
                        distance = zero
                        for band in range(bands):
                            values = load(planes, band * tall * wide + corner + row * wide + block)
                            distance = add_squared_difference(distance, values, splat(modes[y, x, band]))
                        apart = add_product(add_product(zero, down, down), across, across)
                        weight = where_less(apart, splat(near), where_less(distance, splat(alike), one, zero), zero)
                        store(weights, row * span + block, weight)
                        members = add_product(members, weight, one)
                        rows, columns = add_product(rows, weight, down), add_product(columns, weight, across)
                if total(members) == 0:
                    break
                share, moved = np.float32(1) / total(members), np.float32(0)
                for band in range(bands):
                    sums = zero
                    for row in range(side):
                        for block in range(0, span, WIDTH):
                            values = load(planes, band * tall * wide + corner + row * wide + block)
                            sums = add_product(sums, load(weights, row * span + block), values)
                    moved += (total(sums) * share - modes[y, x, band]) ** 2 / alike
                    modes[y, x, band] = total(sums) * share
                step_y, step_x = total(rows) * share, total(columns) * share
                at_y, at_x = at_y + step_y, at_x + step_x
                if moved + (step_y**2 + step_x**2) / near < 0.003:
                    break


MEAN_SHIFT = Method(_find, version=1)
