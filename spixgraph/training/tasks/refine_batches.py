"""Batches of varied photographs with their annotators' segments, made on the device."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from spixgraph.core.picture import filled, to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.datasets.samples import Sample
from spixgraph.io.inputs import unmasked
from spixgraph.models.maps import network_sized
from spixgraph.models.refine_net import EMBEDDING_STRIDE, FEATURE_STRIDE, RefineOutput
from spixgraph.training.data.augmentation import Augmentation
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.tasks.labels import segment_numbers

_CACHED_IMAGES = 2000  # Each takes about 1 MB, or 2.5 MB with a teacher's outputs.
_GREY = 115
_AUGMENTATION = Augmentation(
    zoom=(0.8, 1.5),
    stretch=0.15,
    turn=math.radians(12),
    brightness=0.3,
    tint=0.08,
    contrast=0.3,
    saturation=0.4,
    grey=0.08,
)


class Crops(NamedTuple):
    photographs: Tensor  # [B, 3, S, S]
    segments: Tensor  # [B, A, S, S], from 1, and 0 where an annotator has no say
    inside: Tensor  # [B, 1, S, S], where the image is
    teacher: RefineOutput | None  # Its outputs, warped alike.


class CropMaker:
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

    def batch(self, indices: Sequence[int]) -> Crops:
        pictures, truths, *taught = zip(*(self._load(index % len(self)) for index in indices), strict=True)
        variations = [self.labelled.augmentation(_AUGMENTATION).draw(each.shape[2:], self.crop) for each in pictures]
        warps = torch.stack([each.affine() for each in variations]).to(self.device)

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
        colored = [variation.recolored(each) for variation, each in zip(variations, warped(pictures), strict=True)]
        segments = pad_sequence(warped(truths, 1, "nearest", "zeros"), batch_first=True)
        maps = [torch.stack(warped(*each)) for each in zip(taught, (1, EMBEDDING_STRIDE, FEATURE_STRIDE), strict=False)]
        return Crops(torch.stack(colored).where(inside, _GREY), segments, inside, RefineOutput(*maps) if maps else None)

    def _read(self, index: int) -> tuple[Tensor, ...]:
        if index < len(self.labelled):
            _, image, inside, truths, _ = self.labelled[index]
        else:
            stored = self.unlabelled[index - len(self.labelled)].load(self.labelled.reading).image
            (image, inside), truths = unmasked(stored), []
        picture = network_sized(filled(to_uint8(image, inside), inside))
        segments = np.zeros((max(len(truths), 1), *picture.shape[:2]), np.int32)
        for truth, numbers in zip(truths, segments, strict=False):
            numbers[:] = 1 + segment_numbers(resized_labels(truth, numbers.shape))
        photograph = torch.from_numpy(picture).movedim(-1, 0)[None]
        taught = () if self.teacher is None else self.teacher(photograph.to(self.device))
        narrow = torch.from_numpy(segments.astype(np.min_scalar_type(segments.max())))[None]
        return photograph, narrow, *(each.half().cpu() for each in taught)
