"""Superpixels from a CNN that is fitted to the one image (Suzuki's thesis, chapter 3)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from spixgraph.core.arrays import as_count
from spixgraph.core.picture import filled, to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike, load_masked
from spixgraph.superpixels.connect import connect
from spixgraph.superpixels.method import Method, need_plane
from spixgraph.superpixels.seeds import masked_count, mean_area

if TYPE_CHECKING:
    from torch import Tensor

_MOST_PROBABILITIES = 1 << 30


def rim(
    image: ImageLike,
    n_segments: int = 100,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    progress: bool = True,
    **options: Any,
) -> np.ndarray:
    """Superpixels that maximise mutual information. Arguments and result are as for `slic`.

    It takes seconds, and suits 25 to 100 superpixels. `n_segments` is an upper bound.

    Args:
        **options: `preset` is "quick", or "thesis" for the published network and 500 steps at full size,
            which needs a GPU. `balance`, `smoothness` and `reconstruction` are the thesis's lambda, alpha
            and beta: 2, 2 and 10. A lower `balance` gives fewer superpixels. Also `steps`, `seed`, `device`.
    """
    return RIM.label_map(image, n_segments, mask, bands, channel_axis, progress=progress, **options)


def rim_assignment(
    image: ImageLike,
    n_segments: int = 100,
    *,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Tensor:
    """`rim`'s probabilities `[1, N, H, W]`, for `bridge.assignments_to_graph`. Missing pixels have none."""
    from spixgraph.superpixels.rim_fitting import fit

    RIM.check_options(options)
    array, inside = load_masked(image, bands=bands, channel_axis=channel_axis)
    picture, count = filled(to_uint8(array, inside), inside), as_count(n_segments, "n_segments")
    if count * picture[..., 0].size > _MOST_PROBABILITIES:
        raise ValueError(f"{count} probabilities for each pixel are over the limit of 4 GB. Scale the image down.")
    settings: dict[str, Any] = (_find.__kwdefaults__ or {}) | options | {"progress": progress}
    probabilities = fit(picture, count, **settings).probabilities(picture.shape[:2])
    return probabilities if inside is None else probabilities * probabilities.new_tensor(inside)


def _find(
    picture: np.ndarray,
    count: int,
    mask: np.ndarray | None,
    *,
    preset: str = "quick",
    balance: float = 2.0,
    smoothness: float = 2.0,
    reconstruction: float = 10.0,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = False,
) -> Runs:
    from spixgraph.superpixels.rim_fitting import fit

    need_plane(picture, "rim")
    weights = balance, smoothness, reconstruction
    labels = fit(picture, masked_count(count, mask), preset, *weights, steps, seed, device, progress).labels()
    runs = numbered(resized_labels(labels, picture.shape[:2]), mask)[0]
    return connect(runs, picture, count, min_size=0.06 * mean_area(picture, count, mask))


RIM = Method(_find, version=1)
