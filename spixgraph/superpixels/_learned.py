"""Superpixels from a trained network. They need a grey or RGB photograph, and load torch when first used."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spixgraph.core.runs import Runs
from spixgraph.io.files import file_digest
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method


def ssn(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> np.ndarray:
    """Superpixel Sampling Networks: differentiable SLIC on learned features. Otherwise as `slic`.

    Args:
        **options: `compactness` weighs the position, from about 0.5 to 4. `oversample` is how many
            seeds there are for each superpixel before the most alike pieces merge. `model` is a folder that
            `spixgraph train ssn` wrote in place of the shipped weights, and `device` is where it runs.
    """
    return _label_map("ssn", image, n_segments, mask, bands, channel_axis, options)


def hcssn(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> np.ndarray:
    """`ssn` with the thesis's clustering in place of the network's bilinear upsampling."""
    return _label_map("hcssn", image, n_segments, mask, bands, channel_axis, options)


def ssn_lite(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> np.ndarray:
    """A very small network that is trained like `ssn`, and whose features go into the kernel of `slic`."""
    return _label_map("ssn_lite", image, n_segments, mask, bands, channel_axis, options)


def seal(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> np.ndarray:
    """`ers` on affinities learned with a segmentation-aware loss. Options are `balance`, `model` and `device`."""
    return _label_map("seal", image, n_segments, mask, bands, channel_axis, options)


def basins(
    image: ImageLike,
    n_segments: int = 600,
    *,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    **options: Any,
) -> np.ndarray:
    """A watershed of learned contours: smooth outlines on the edges that people draw, and a grid elsewhere.

    Args:
        **options: `model` is "fast", "accurate", "contours", or a folder that training one of them wrote.
            `device` is where it runs.
    """
    return BASINS.label_map(image, n_segments, mask, bands, channel_axis, **options)


def _label_map(
    name: str, image: Any, n_segments: int, mask: Any, bands: Any, channel_axis: Any, options: dict[str, Any]
) -> np.ndarray:
    return LEARNED[name].label_map(image, n_segments, mask, bands, channel_axis, **options)


class _LearnedMethod(Method):
    def version_with(self, options: Mapping[str, Any]) -> int | str:
        """Other weights give other superpixels, even from the same folder."""
        if options.get("model") is None:
            return self.version
        from spixgraph.models.folder import WEIGHTS, find_model

        return f"{self.version}+{file_digest(find_model(options['model']) / WEIGHTS)}"


def _method(name: str, version: int, **defaults: Any) -> Method:
    def find(picture: np.ndarray, count: int, mask: np.ndarray | None, **options: Any) -> Runs:
        from spixgraph.superpixels import from_networks

        options = defaults | options
        network = from_networks.load(name, options.pop("model", None), options.pop("device", None))
        return from_networks.superpixels(name, network, picture, count, mask, **options)

    find.__kwdefaults__ = defaults | {"model": None, "device": None}
    return _LearnedMethod(find, version)


def _find_basins(
    picture: np.ndarray, count: int, mask: np.ndarray | None, *, model: Any = None, device: str | None = None
) -> Runs:
    from spixgraph.superpixels import scenes

    return scenes.superpixels(scenes.look(scenes.load(model or "fast", device), picture, mask), picture, count, mask)


# Raise a version with new shipped weights too.
BASINS = _LearnedMethod(_find_basins, 1)
LEARNED = {
    "ssn": _method("ssn", 1, compactness=1.25, oversample=2.0),
    "hcssn": _method("hcssn", 1, compactness=1.25, oversample=2.0),
    "ssn_lite": _method("ssn_lite", 1, compactness=1.75, oversample=2.0),
    "seal": _method("seal", 1, balance=0.5),
}
