"""Superpixels from a trained network's features. They load torch when first used."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spixgraph.core.runs import Runs
from spixgraph.io.files import PathLike
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import LearnedMethod, Method


def ssn(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    compactness: float = 1.25,
    oversample: float = 2.0,
    model: PathLike | None = None,
    device: str | None = None,
) -> np.ndarray:
    """Superpixel Sampling Networks: differentiable SLIC on learned features.

    See `Jampani et al., ECCV 2018 <https://arxiv.org/abs/1807.10174>`_.

    Args:
        image: A grey or RGB photograph: an array, a tensor, a PIL image or a path.
        n_segments: The most superpixels.
        mask, bands, channel_axis: As for `slic`.
        compactness: The weight of the position, from about 0.5 to 4.
        oversample: How many seeds there are for each superpixel, before the most alike pieces merge.
        model: A folder that `spixgraph train ssn` wrote, in place of the shipped weights.
        device: Where the network runs. By default CUDA where there is one.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> int(sg.superpixels.ssn(image, 50).max()) + 1
        50
    """
    options = {"compactness": compactness, "oversample": oversample, "model": model, "device": device}
    return LEARNED["ssn"].label_map(image, n_segments, mask, bands, channel_axis, False, **options)


def hcssn(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    compactness: float = 1.25,
    oversample: float = 2.0,
    model: PathLike | None = None,
    device: str | None = None,
) -> np.ndarray:
    """`ssn` with the clustering of Suzuki's thesis in place of the network's bilinear upsampling.

    Args:
        image: A grey or RGB photograph: an array, a tensor, a PIL image or a path.
        n_segments: The most superpixels.
        mask, bands, channel_axis: As for `slic`.
        compactness: The weight of the position, from about 0.5 to 4.
        oversample: How many seeds there are for each superpixel, before the most alike pieces merge.
        model: A folder that `spixgraph train hcssn` wrote, in place of the shipped weights.
        device: Where the network runs. By default CUDA where there is one.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> int(sg.superpixels.hcssn(image, 50).max()) + 1
        50
    """
    options = {"compactness": compactness, "oversample": oversample, "model": model, "device": device}
    return LEARNED["hcssn"].label_map(image, n_segments, mask, bands, channel_axis, False, **options)


def ssn_lite(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    compactness: float = 1.75,
    oversample: float = 2.0,
    model: PathLike | None = None,
    device: str | None = None,
) -> np.ndarray:
    """A very small network that is trained like `ssn`, and whose features go into the kernel of `slic`.

    Args:
        image: A grey or RGB photograph: an array, a tensor, a PIL image or a path.
        n_segments: The most superpixels.
        mask, bands, channel_axis: As for `slic`.
        compactness: The weight of the position, from about 0.5 to 4.
        oversample: How many seeds there are for each superpixel, before the most alike pieces merge.
        model: A folder that `spixgraph train ssn_lite` wrote, in place of the shipped weights.
        device: Where the network runs. By default CUDA where there is one.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> int(sg.superpixels.ssn_lite(image, 50).max()) + 1
        50
    """
    options = {"compactness": compactness, "oversample": oversample, "model": model, "device": device}
    return LEARNED["ssn_lite"].label_map(image, n_segments, mask, bands, channel_axis, False, **options)


def seal(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    balance: float = 0.5,
    model: PathLike | None = None,
    device: str | None = None,
) -> np.ndarray:
    """`ers` on affinities learned with a segmentation-aware loss (Tu et al., CVPR 2018).

    Args:
        image: A grey or RGB photograph: an array, a tensor, a PIL image or a path.
        n_segments: The most superpixels.
        mask, bands, channel_axis: As for `slic`.
        balance: Higher gives more even sizes, and lower follows edges more closely.
        model: A folder that `spixgraph train seal` wrote, in place of the shipped weights.
        device: Where the network runs. By default CUDA where there is one.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> int(sg.superpixels.seal(image, 50).max()) + 1
        50
    """
    options = {"balance": balance, "model": model, "device": device}
    return LEARNED["seal"].label_map(image, n_segments, mask, bands, channel_axis, False, **options)


def _method(function: Callable[..., np.ndarray], version: int) -> Method:
    name, keywords = function.__name__, function.__kwdefaults__ or {}
    defaults = {key: value for key, value in keywords.items() if key not in ("mask", "bands", "channel_axis")}

    def find(picture: np.ndarray, count: int, mask: np.ndarray | None, **options: Any) -> Runs:
        from spixgraph.models.pixel_features import shared_pixel_net
        from spixgraph.superpixels.methods.from_features import superpixels

        options = defaults | options
        network = shared_pixel_net(name, options.pop("model"), options.pop("device"))
        return superpixels(name, network, picture, count, mask, **options)

    find.__kwdefaults__ = defaults
    return LearnedMethod(find, version)


LEARNED = {each.__name__: _method(each, 1) for each in (ssn, hcssn, ssn_lite, seal)}  # New weights raise a version.
