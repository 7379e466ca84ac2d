"""The networks that one image's superpixels and features share. Importing this loads no torch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from spixgraph.core.lazy import cached_property
from spixgraph.core.picture import to_uint8
from spixgraph.io.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from spixgraph.models.maps import Maps


class ImageNetworks:
    """Where networks run on one clean image, and what they have predicted for it so far.

    Args:
        loaded: Folded networks by the names of their models, which are then not read from their folders.
        shared_scale: As in `Recipe`.
    """

    def __init__(
        self,
        image: np.ndarray | None,
        mask: np.ndarray | None,
        device: str | None = "cpu",
        backbone_folder: str | None = None,
        loaded: Mapping[str, nn.Module] | None = None,
        shared_scale: bool = False,
    ) -> None:
        self._image, self._mask, self._loaded = image, mask, loaded or {}
        self.device, self.backbone_folder, self.shared_scale = device, backbone_folder, shared_scale
        self._maps: dict[str, Maps] = {}

    @cached_property
    def picture(self) -> np.ndarray:
        if self._image is None:
            raise ValueError("these features need an image. Pass one, or choose features of shape alone.")
        return to_uint8(self._image, self._mask, self.shared_scale)

    def maps(self, model: PathLike, device: str | None = None) -> Maps:
        """The contours and the embedding of a model such as "fast", from one forward pass."""
        if (name := str(model)) not in self._maps:
            from spixgraph.models.maps import predict_maps, shared_refine_net

            network = self._loaded.get(name) or shared_refine_net(model, device or self.device, self.backbone_folder)
            self._maps[name] = predict_maps(network, self.picture, self._mask)
        return self._maps[name]
