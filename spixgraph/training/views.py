"""Batches of randomly warped and recoloured photographs with their annotators' segments, made on the device."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from spixgraph.core.picture import to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.core.runs import unique
from spixgraph.datasets.samples import Reading, Sample
from spixgraph.io.inputs import load_masked
from spixgraph.models.refine_net import FEATURE_STRIDE, PLACE_STRIDE, Scene
from spixgraph.superpixels.scenes import as_seen
from spixgraph.training.pixels import LabelledImages

_CACHED_IMAGES = 2000  # Each takes about 1 MB, or 2.5 MB with what a teacher saw.
_GREY = 115
_ZOOM, _STRETCH, _TURN = (0.8, 1.5), 0.15, math.radians(12)
_BRIGHTNESS, _TINT, _CONTRAST, _SATURATION, _GREY_SHARE = 0.3, 0.08, 0.3, 0.4, 0.08


class Batch(NamedTuple):
    photographs: Tensor  # [B, 3, S, S]
    segments: Tensor  # [B, A, S, S], from 1, and 0 where an annotator has no say
    inside: Tensor  # [B, 1, S, S], where the image is
    taught: Scene | None  # The teacher's scene, warped alike.


class Views:
    """Examples are numbered through `labelled` and then `unlabelled`. A teacher sees each whole and unchanged."""

    def __init__(
        self,
        labelled: LabelledImages,
        unlabelled: Sequence[Sample],
        crop: int,
        device: torch.device,
        teacher: nn.Module | None = None,
    ) -> None:
        self.labelled, self.unlabelled, self.crop = labelled, unlabelled, crop
        self.device, self.teacher = device, teacher
        self._load = lru_cache(_CACHED_IMAGES)(self._read)

    def __len__(self) -> int:
        return len(self.labelled) + len(self.unlabelled)

    def batch(self, indices: Sequence[int]) -> Batch:
        pictures, truths, *lessons = zip(*(self._load(index % len(self)) for index in indices), strict=True)
        varied = float(self.labelled.augmented)
        warps = self._warps(torch.tensor([each.shape[:1:-1] for each in pictures]), varied).to(self.device)

        @cache
        def grids(stride: int) -> Tensor:
            return functional.affine_grid(warps, [len(warps), 1, *[self.crop // stride] * 2], False)

        def warped(
            maps: Sequence[Tensor], stride: int = 1, mode: str = "bilinear", rim: str = "border"
        ) -> list[Tensor]:
            pairs = zip(maps, grids(stride).split(1), strict=True)
            return [
                functional.grid_sample(each.to(self.device).float(), grid, mode, rim, False)[0] for each, grid in pairs
            ]

        inside = (grids(1).abs() <= 1).all(-1)[:, None]
        photographs = self._recoloured(torch.stack(warped(pictures)), varied).where(inside, _GREY)
        segments = pad_sequence(warped(truths, 1, "nearest", "zeros"), batch_first=True)
        taught = [torch.stack(warped(*each)) for each in zip(lessons, (1, PLACE_STRIDE, FEATURE_STRIDE), strict=False)]
        return Batch(photographs, segments, inside, Scene(*taught) if taught else None)

    def _read(self, index: int) -> tuple[Tensor, ...]:
        if index < len(self.labelled):
            image, truths = self.labelled.annotated(index)
        else:
            image, truths = load_masked(self.unlabelled[index - len(self.labelled)].load(Reading())[0])[0], []
        picture = as_seen(to_uint8(image))
        segments = np.zeros((max(len(truths), 1), *picture.shape[:2]), np.int32)
        for truth, numbers in zip(truths, segments, strict=False):
            small = resized_labels(truth, numbers.shape)
            numbers[:] = (1 + unique(small.ravel())[1].reshape(small.shape)) * (small != self.labelled.ignore)
        photograph = torch.from_numpy(picture).movedim(-1, 0)[None]
        lessons = () if self.teacher is None else self.teacher(photograph.to(self.device))
        narrow = torch.from_numpy(segments.astype(np.min_scalar_type(segments.max())))[None]
        return photograph, narrow, *(each.half().cpu() for each in lessons)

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
