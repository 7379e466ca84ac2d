"""Random variations of a training image. Each task says how far they go."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spixgraph.datasets.samples import GraphClass, Loaded, Reading, Sample
from spixgraph.io.inputs import missing_pixels


class Variation(NamedTuple):
    """One draw of an `Augmentation`, for an image of `size`. It takes the image and its label maps alike."""

    size: Sequence[int]
    extent: np.ndarray  # The height and width that it shows, in the image's pixels.
    offset: np.ndarray  # Where that lies, from 0 at one end of each axis to 1 at the other.
    zoom: float
    turn: float
    mirror: bool
    transpose: bool
    color: np.ndarray  # The logarithms of the gamma, the contrast and the saturation, then of each band's gain.

    def cut(self, array: np.ndarray, bands: bool = False) -> np.ndarray:
        """Its window of `[..., H, W]`, or with `bands` of `[..., H, W, C]`, with no value changed."""
        sides = np.clip(np.ceil(self.extent), 1, self.size).astype(int)
        starts = (self.offset * (self.size - sides + 1)).astype(int)
        rows, columns = (slice(start, start + side) for start, side in zip(starts, sides, strict=True))
        window = array[..., rows, columns, :] if bands else array[..., rows, columns]
        window = np.flip(window, -1 - bands) if self.mirror else window
        return window.swapaxes(-2 - bands, -1 - bands) if self.transpose else window

    def affine(self) -> Tensor:
        """`[2, 3]` for `affine_grid`: the same view with its turn, which may reach beyond the image."""
        reach, (cos, sin) = (self.extent / self.size)[::-1, None], (math.cos(self.turn), math.sin(self.turn))
        rotation = np.array([[cos, -sin], [sin, cos]]) * (-1 if self.mirror else 1, 1)
        shift = (2 * self.offset[::-1, None] - 1) * np.abs(1 - reach)
        return torch.tensor(np.hstack([reach * rotation, shift]), dtype=torch.float32)

    def recolored(self, values: Tensor) -> Tensor:
        """Floats `[C, H, W]` on 0..255."""
        (gamma, contrast, saturation), gains = np.exp(self.color[:3]).tolist(), np.exp(self.color[3:])
        x = values if gamma == 1 else 255 * (values / 255) ** gamma
        x = x * x.new_tensor(np.resize(gains, len(x)))[:, None, None]
        x = x if saturation == 1 else x.mean(0, keepdim=True).lerp(x, saturation)
        return (x if contrast == 1 else x.mean().lerp(x, contrast)).clamp(0, 255)

    def exposed(self, image: np.ndarray) -> np.ndarray:
        """Its gamma and gains on `[..., C]`. Values that are not 8-bit may be measurements, and stay."""
        if image.dtype != np.uint8 or not self.color.any():
            return image
        curves = self.recolored(torch.arange(256.0).expand(image.shape[-1], 1, -1))[:, 0].round().byte().numpy()
        changed = np.stack([curve[np.asarray(image)[..., band]] for band, curve in enumerate(curves)], -1)
        return np.ma.array(changed, mask=image.mask) if isinstance(image, np.ma.MaskedArray) else changed


@dataclass(frozen=True)
class Augmentation:
    """Ranges to draw from evenly. Those of colours and of `stretch` are logarithms, on both sides of 0.

    Attributes:
        zoom: How much larger the image appears in a crop of fixed size.
        least_share: Without a crop's size, the least share of each side that a window keeps.
        turn: In radians. Most draws are much smaller.
        grey: The share of images that lose their colours.
    """

    zoom: tuple[float, float] = (1, 1)
    least_share: float = 1
    stretch: float = 0
    turn: float = 0
    mirror: bool = True
    transpose: bool = False
    gamma: float = 0
    contrast: float = 0
    saturation: float = 0
    brightness: float = 0
    tint: float = 0
    grey: float = 0

    def draw(self, size: Sequence[int], crop: int | None = None, seed: Sequence[int] | None = None) -> Variation:
        """By default from torch's generator, which the loop seeds for each step."""
        random = np.random.default_rng(int(torch.randint(2**31, ())) if seed is None else seed)
        zoom, (stretch, turn) = random.uniform(*self.zoom), random.uniform(-1, 1, 2)
        if crop is None:
            extent = random.uniform(self.least_share, 1, 2) * size
        else:
            extent = crop / zoom * np.exp(self.stretch * stretch * np.array([-1, 1]))
        color = random.uniform(-1, 1, 6) * (self.gamma, self.contrast, self.saturation, *[self.tint] * 3)
        color[3:] += self.brightness * random.uniform(-1, 1)
        color[2] -= 100 * (random.random() < self.grey)
        mirror, transpose = ((random.random(2) < 0.5) & (self.mirror, self.transpose)).tolist()
        return Variation(size, extent, random.random(2), zoom, self.turn * turn**3, mirror, transpose, color)

    def flipped(self, patches: Tensor) -> Tensor:
        """Many squares `[..., S, S, C]` at once, each mirrored and transposed by its own draw."""
        turns = torch.rand(3, *patches.shape[:-3], 1, 1, 1).to(patches.device) < 0.5
        if self.mirror:
            patches = torch.where(turns[0], patches.flip(-2), patches)
        if self.transpose:
            patches = torch.where(turns[1], patches.flip(-3), patches)
            patches = torch.where(turns[2], patches.transpose(-3, -2), patches)
        return patches.contiguous()


NONE = Augmentation(mirror=False)
CROP_AND_EXPOSURE = Augmentation(least_share=0.6, gamma=0.35, tint=0.1)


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
    def graph_class(self) -> GraphClass:
        return self.original.graph_class

    def stamp(self) -> str:
        return f"{self.original.stamp()} {self.seed}"

    def load(self, reading: Reading) -> Loaded:
        whole = self.original.load(reading)
        image, truths, palette, instances = whole
        if self.number == 0:
            return whole
        seed = self.seed, zlib.crc32(self.name.encode(errors="replace"))
        variation = (CROP_AND_EXPOSURE if self.number > 1 else NONE).draw(image.shape[-3:-1], seed=seed)
        variation = variation._replace(mirror=self.number % 2 == 1)
        window = variation.cut(image, bands=True)
        if (missing := missing_pixels(window)) is not None and missing.all():
            return whole
        objects = None if instances is None else variation.cut(instances)
        return Loaded(variation.exposed(window), [variation.cut(truth) for truth in truths], palette, objects)
