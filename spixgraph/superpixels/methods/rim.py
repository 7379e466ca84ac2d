"""Superpixels from a CNN that is fitted to the one image (Suzuki's thesis, chapter 3)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from spixgraph.core.arrays import as_count
from spixgraph.core.picture import filled, to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike, load_masked
from spixgraph.superpixels.kernels.connect import connect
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
    preset: str = "quick",
    balance: float = 2.0,
    smoothness: float = 2.0,
    reconstruction: float = 10.0,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
) -> np.ndarray:
    """Superpixels that maximise mutual information, from a CNN that is fitted to this one image.

    It takes seconds, and suits 25 to 100 superpixels. See `Suzuki, ICASSP 2020 <https://arxiv.org/abs/2002.06765>`_.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The most superpixels.
        mask, bands, channel_axis: As for `slic`.
        preset: "quick", or "thesis" for the published network and 500 steps at full size, which needs a GPU.
        balance: The weight of even sizes, the paper's lambda. Lower gives fewer superpixels.
        smoothness, reconstruction: The weights of those two losses, the paper's alpha and beta.
        steps: Steps of fitting, in place of the preset's.
        seed: Fixes the network's first weights.
        device: Where the network is fitted. By default CUDA where there is one.
        progress: Show a progress bar.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> sg.superpixels.rim(image, 16, steps=2, progress=False).shape == image.shape[:2]
        True
    """
    weights = {"balance": balance, "smoothness": smoothness, "reconstruction": reconstruction}
    fitting = {"preset": preset, "steps": steps, "seed": seed, "device": device, "progress": progress}
    return RIM.label_map(image, n_segments, mask, bands, channel_axis, False, **weights, **fitting)


def rim_assignment(
    image: ImageLike,
    n_segments: int = 100,
    *,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    preset: str = "quick",
    balance: float = 2.0,
    smoothness: float = 2.0,
    reconstruction: float = 10.0,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
) -> Tensor:
    """`rim`'s soft clusters, for `bridge.assignments_to_graph`.

    Args:
        image, n_segments, bands, channel_axis: As for `rim`.
        preset, balance, smoothness, reconstruction, steps, seed, device, progress: As for `rim`.

    Returns:
        Probabilities `[1, N, H, W]`, which are all 0 at a missing pixel.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> sg.superpixels.rim_assignment(image, 16, steps=2, progress=False).shape[:2]
        torch.Size([1, 16])
    """
    from spixgraph.superpixels.methods.rim_fitting import fit

    weights = {"balance": balance, "smoothness": smoothness, "reconstruction": reconstruction}
    RIM.check_options(weights)
    array, inside = load_masked(image, bands=bands, channel_axis=channel_axis)
    picture, count = filled(to_uint8(array, inside), inside), as_count(n_segments, "n_segments")
    if count * picture[..., 0].size > _MOST_PROBABILITIES:
        raise ValueError(f"{count} probabilities for each pixel are over the limit of 4 GB. Scale the image down.")
    fitted = fit(picture, count, preset, balance, smoothness, reconstruction, steps, seed, device, progress)
    probabilities = fitted.probabilities(picture.shape[:2])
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
    from spixgraph.superpixels.methods.rim_fitting import fit

    need_plane(picture, "rim")
    weights = balance, smoothness, reconstruction
    labels = fit(picture, masked_count(count, mask), preset, *weights, steps, seed, device, progress).labels()
    runs = numbered(resized_labels(labels, picture.shape[:2]), mask)[0]
    return connect(runs, picture, count, min_size=0.06 * mean_area(picture, count, mask))


RIM = Method(_find, version=1)
