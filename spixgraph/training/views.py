"""Batches of randomly warped and recoloured photographs with their annotators' segments, made on the device."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spixgraph.core.picture import to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.core.runs import unique
from spixgraph.datasets.samples import Sample
from spixgraph.io.images import load_masked
from spixgraph.superpixels.scenes import network_input
from spixgraph.training.pixels import LabelledImages

_CACHED_IMAGES = 1500
_ZOOM, _STRETCH, _TURN = (0.8, 1.5), 0.15, math.radians(12)
_BRIGHTNESS, _TINT, _CONTRAST, _SATURATION, _GREY_SHARE = 0.3, 0.08, 0.3, 0.4, 0.08


class Views:
    """Examples are numbered through `labelled` and then `unlabelled`."""

    def __init__(self, labelled: LabelledImages, unlabelled: Sequence[Sample], crop: int, device: torch.device) -> None:
        self.labelled, self.unlabelled, self.crop, self.device = labelled, unlabelled, crop, device
        self._load = lru_cache(_CACHED_IMAGES)(self._read)

    def __len__(self) -> int:
        return len(self.labelled) + len(self.unlabelled)

    def batch(self, indices: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Photographs `[B, 3, S, S]`, segments `[B, A, S, S]` from 1 or 0 for none, and where the image is."""
        loaded = [self._load(index % len(self)) for index in indices]
        varied = float(self.labelled.augmented)
        warps = self._warps(torch.tensor([picture.shape[:1:-1] for picture, _ in loaded]), varied)
        grids = functional.affine_grid(warps.to(self.device), [len(loaded), 1, self.crop, self.crop], False)
        segments = grids.new_zeros(len(loaded), max(1, *(each.size(1) for _, each in loaded)), self.crop, self.crop)
        photographs = []
        for (picture, truths), grid, out in zip(loaded, grids.split(1), segments, strict=True):
            photographs.append(functional.grid_sample(picture.float(), grid, "bilinear", "border", False))
            if truths.size(1):
                out[: truths.size(1)] = functional.grid_sample(truths.float(), grid, "nearest", "zeros", False)[0]
        inside = (grids.abs() <= 1).all(-1)[:, None]
        return self._recoloured(torch.cat(photographs), varied).where(inside, 115), segments, inside

    def _read(self, index: int) -> tuple[Tensor, Tensor]:
        if index < len(self.labelled):
            image, truths = self.labelled.annotated(index)
        else:
            image, truths = load_masked(self.unlabelled[index - len(self.labelled)].load()[0])[0], []
        picture = network_input(to_uint8(image))
        segments = np.zeros((len(truths), *picture.shape[:2]), np.int32)
        for truth, numbers in zip(truths, segments, strict=True):
            small = resized_labels(truth, numbers.shape)
            numbers[:] = (1 + unique(small.ravel())[1].reshape(small.shape)) * (small != self.labelled.ignore)
        tensors = torch.from_numpy(picture).movedim(-1, 0), torch.from_numpy(segments)
        return tensors[0][None].to(self.device), tensors[1][None].to(self.device)

    def _warps(self, sizes: Tensor, varied: float) -> Tensor:
        """`[B, 2, 3]` from a crop to its image, whose (width, height) is in `sizes`."""
        zoom, stretch, turn, mirror = torch.rand(4, len(sizes))
        zoom = (_ZOOM[0] * (_ZOOM[1] / _ZOOM[0]) ** zoom) ** varied
        stretch, turn = (_STRETCH * varied * (2 * stretch - 1)).exp(), _TURN * varied * (2 * turn - 1) ** 3
        reach = self.crop * torch.stack([stretch, 1 / stretch], 1) / (zoom[:, None] * sizes)
        rotation = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1).view(-1, 2, 2)
        rotation[:, :, 0] *= torch.where(mirror * varied > 0.5, -1, 1)[:, None]
        shift = (2 * torch.rand(len(sizes), 2) - 1) * (1 - reach).abs()
        return torch.cat([reach[..., None] * rotation, shift[..., None]], 2)

    def _recoloured(self, photographs: Tensor, varied: float) -> Tensor:
        draws = (varied * (2 * torch.rand(len(photographs), 7, 1, 1) - 1)).to(self.device)
        brightness, contrast, saturation, grey, tint = draws.split([1, 1, 1, 1, 3], 1)
        x = photographs * (_BRIGHTNESS * brightness + _TINT * tint).exp()
        x = x.mean(1, keepdim=True).lerp(x, (_SATURATION * saturation).exp() * (grey < 1 - 2 * _GREY_SHARE))
        return x.mean((1, 2, 3), keepdim=True).lerp(x, (_CONTRAST * contrast).exp()).clamp(0, 255)
