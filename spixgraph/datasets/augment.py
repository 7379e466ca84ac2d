"""Seeded variations of a training image."""

import zlib
from dataclasses import dataclass

import numpy as np

from spixgraph.datasets.samples import Loaded, Reading, Sample

_SMALLEST_CROP = 0.6


@dataclass(frozen=True)
class Variant:
    """Number 0 is the sample itself and 1 its mirror image. Later ones are also cropped and recoloured."""

    original: Sample
    split: str | None
    number: int = 0
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.original.name}#{self.number}" if self.number else self.original.name

    @property
    def graph_class(self) -> str | int | None:
        return self.original.graph_class

    def stamp(self) -> str:
        return f"{self.original.stamp()} {self.seed}"

    def load(self, reading: Reading) -> Loaded:
        image, truths, palette = self.original.load(reading)
        rows, columns = slice(None), slice(None)
        if self.number > 1:
            random = np.random.default_rng([self.seed, zlib.crc32(self.name.encode(errors="replace"))])
            rows, columns = (_crop(size, random) for size in image.shape[-3:-1])
            image = _recoloured(image, random)
        mirror = -1 if self.number % 2 else 1
        return Loaded(
            image[..., rows, columns, :][..., ::mirror, :],
            [truth[..., rows, columns][..., ::mirror] for truth in truths],
            palette,
        )


def _crop(size: int, random: np.random.Generator) -> slice:
    length = max(1, round(size * random.uniform(_SMALLEST_CROP, 1)))
    start = int(random.integers(size - length + 1))
    return slice(start, start + length)


def _recoloured(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A change of exposure and white balance. Values that are not 8-bit may be measurements, and stay."""
    if image.dtype != np.uint8:
        return image
    gamma, gains = np.exp(random.normal(0, 0.2)), np.exp(random.normal(0, 0.06, image.shape[-1]))
    curves = (255 * (np.arange(256) / 255) ** gamma * gains[:, None]).round().clip(0, 255).astype(np.uint8)
    return np.stack([curve[image[..., band]] for band, curve in enumerate(curves)], -1)
