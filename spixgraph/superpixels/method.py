"""What all superpixel methods share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count, as_labels, as_number, check_same_size
from spixgraph.core.picture import to_uint8
from spixgraph.core.runs import Runs, numbered
from spixgraph.core.spacing import Steps, as_spacing, steps_of
from spixgraph.io.containers import own_spacing
from spixgraph.io.files import PathLike, file_digest
from spixgraph.io.inputs import ImageLike, LabelsLike, load_masked
from spixgraph.models.image_networks import ImageNetworks
from spixgraph.superpixels.kernels.connect import connect


@dataclass(frozen=True)
class Method:
    """A way to find superpixels.

    Attributes:
        find: From a uint8 picture, a count, a mask or None, and keyword options, to labelled runs. They
            may be in pieces, and too many.
        version: Recorded in recipes. Raise it with any change to the output.
        from_grid: `find` with a seed grid in place of the count, and each run labelled by its seed.
        takes_steps: `find` takes the `Steps` after the mask. Other methods treat all axes alike.
    """

    find: Callable[..., Any]
    version: int
    from_grid: Callable[..., Runs] | None = None
    takes_steps: bool = False

    def version_with(self, options: Mapping[str, Any]) -> int | str:
        return self.version

    def check_options(self, options: Mapping[str, Any]) -> None:
        known = self.find.__kwdefaults__ or {}
        if unknown := options.keys() - known.keys():
            raise ValueError(f"the method has no option {unknown.pop()!r}. It takes: {', '.join(known) or 'none'}.")
        for name, value in options.items():
            if isinstance(known[name], float) or (name in ("scale", "min_size", "kernel_size") and value is not None):
                as_number(value, name, least=0)

    def runs(
        self,
        image: np.ndarray,
        count: int,
        mask: np.ndarray | None,
        options: Mapping[str, Any],
        networks: ImageNetworks,
        steps: Steps = None,
    ) -> Runs:
        """Connected superpixels of a clean image, numbered from 0."""
        if "device" in (self.find.__kwdefaults__ or {}) and options.get("device") is None:
            options = {**options, "device": networks.device}
        picture, count = to_uint8(image, mask, networks.shared_scale), as_count(count, "n_segments")
        return connect(self.find(picture, count, mask, *[steps] * self.takes_steps, **options), picture, count)

    def label_map(
        self,
        source: ImageLike,
        n_segments: int,
        mask: LabelsLike | None,
        bands: Sequence[int] | None,
        channel_axis: int | None,
        volume: bool = False,
        spacing: Any = None,
        **options: Any,
    ) -> np.ndarray:
        self.check_options(options)
        image, inside = load_masked(source, mask, volume, bands, channel_axis)
        if spacing is None and self.takes_steps:
            spacing = own_spacing(source, volume)
        steps = None if spacing is None else steps_of(as_spacing(spacing, volume))
        return self.runs(image, n_segments, inside, options, ImageNetworks(image, inside, None), steps).paint()


class LearnedMethod(Method):
    def version_with(self, options: Mapping[str, Any]) -> int | str:
        """Other weights give other superpixels, even from the same folder."""
        return self.version if options.get("model") is None else f"{self.version}+{weights_digest(options['model'])}"


def weights_digest(model: PathLike) -> str:
    from spixgraph.models.folder import WEIGHTS, find_model

    return file_digest(find_model(model) / WEIGHTS)


def need_plane(picture: np.ndarray, method: str) -> None:
    if picture.ndim != 3:
        raise ValueError(f"{method} works on 2-D images. For a volume use slic, ers, watershed or grid.")


class UserMethod(Method):
    """A user's function. It sees the image in its own dtype, and each piece of its labels becomes a region."""

    def check_options(self, options: Mapping[str, Any]) -> None:
        """The function checks its own."""

    def runs(
        self,
        image: np.ndarray,
        count: int,
        mask: np.ndarray | None,
        options: Mapping[str, Any],
        networks: ImageNetworks,
        steps: Steps = None,
    ) -> Runs:
        parameters = inspect.signature(self.find).parameters
        known = {"n_segments": count, "mask": mask, **({"spacing": steps} if steps else {})}
        wanted = {name: value for name, value in known.items() if name in parameters}
        return given_pieces(self.find(image.copy(), **{**wanted, **options}), image, mask, "the method's result")


def given_pieces(labels: Any, image: np.ndarray, mask: np.ndarray | None, name: str = "superpixels") -> Runs:
    """Each connected piece of a user's label map as a region."""
    labels = as_labels(labels, name)
    check_same_size(labels.shape, "label map", image.shape[:-1], "image")
    return connect(numbered(labels, mask)[0], to_uint8(image, mask), labels.size)
