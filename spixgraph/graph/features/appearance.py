"""Features of colour and texture."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product

import numpy as np

from spixgraph.core.arrays import feature_scale
from spixgraph.core.color import to_lab
from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE
from spixgraph.graph.moments import color_moments, extremes
from spixgraph.graph.regions import Computed, Regions

_WAVELENGTHS, _ORIENTATIONS = (3.0, 5.1), 4
LUMINANCE = np.array((0.2125, 0.7154, 0.0721), np.float32)


@cache
def _names(statistics: tuple[str, ...], bands: int) -> tuple[str, ...]:
    labels = "rgb" if bands == 3 else range(bands)
    return tuple(f"{statistic}_{band}" for statistic in statistics for band in labels)


def color(regions: Regions) -> Computed:
    return np.concatenate(regions.color, 1), _names(("mean", "std"), regions.image.shape[-1])


def color_extremes(regions: Regions) -> Computed:
    values = np.concatenate(extremes(regions.runs, regions.image, regions.count), 1)
    return values * feature_scale(regions.image), _names(("max", "min"), regions.image.shape[-1])


def lab(regions: Regions) -> Computed:
    moments = color_moments(regions.runs, to_lab(regions.photograph("lab")), regions.area)
    return np.concatenate(moments, 1), [f"lab_{kind}_{band}" for kind in ("mean", "std") for band in "lab"]


def parse_bins(text: str) -> int:
    if text and not (text.isdecimal() and 1 <= int(text) <= 256):
        raise ValueError(f"histogram has {text!r} bins. Pass 1 to 256, as in 'histogram:8'.")
    return int(text or 8)


def histogram(regions: Regions, bins: int) -> Computed:
    """Values beyond the bins count in the first or the last."""
    image = regions.image
    bands = image.shape[-1]
    given = regions.histogram_range or regions.histogram_bounds
    if len(given) not in (1, bands):
        raise ValueError(f"histogram_range has {len(given)} pairs, but the image has {bands} bands.")
    low, high = np.broadcast_to(given, (bands, 2)).T
    scale = feature_scale(image)
    steps = low / scale, bins * scale / (high - low)
    counts = _histogram(regions.labels.reshape(-1), image.reshape(-1, bands), regions.count, bins, *steps)
    names = [f"{band}_{each}" for band in _names(("histogram",), bands) for each in range(bins)]
    return counts / regions.area[:, None], names


@kernel
def _histogram(
    labels: np.ndarray, pixels: np.ndarray, count: int, bins: int, low: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    counts = np.zeros((count, pixels.shape[1] * bins), np.int32)
    for pixel in range(len(labels)):
        for band in range(0 if labels[pixel] == OUTSIDE else pixels.shape[1]):
            position = (pixels[pixel, band] - low[band]) * scale[band]
            counts[labels[pixel], band * bins + (int(min(position, bins - 1)) if position > 0 else 0)] += 1
    return counts


def contrast(regions: Regions) -> Computed:
    return distances(regions.color[0], regions.edge_index), ("contrast",)


@kernel
def distances(mean: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    """`[E, 1]`, Euclidean, between the rows of each edge's two nodes."""
    distance = np.empty((edge_index.shape[1], 1), np.float32)
    for edge in range(len(distance)):
        a, b, squares = np.uint64(edge_index[0, edge]), np.uint64(edge_index[1, edge]), 0.0
        for band in range(mean.shape[1]):
            squares += (np.float64(mean[a, band]) - mean[b, band]) ** 2
        distance[edge, 0] = np.sqrt(squares)
    return distance


@kernel
def cosine_distances(values: np.ndarray, bounds: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    """For each edge and each block of columns `bounds[k] : bounds[k + 1]`. Zero vectors are all alike."""
    distance = np.empty((edge_index.shape[1], len(bounds) - 1), np.float32)
    for block in range(len(bounds) - 1):
        unit = values[:, bounds[block] : bounds[block + 1]].copy()
        for node in range(len(unit)):
            row = unit[node]
            scale = 1 / max(np.sqrt(np.dot(row, row)), 1e-12)
            for column in range(len(row)):
                row[column] *= scale
        for edge in range(len(distance)):
            a, b = unit[edge_index[0, edge]], unit[edge_index[1, edge]]
            distance[edge, block] = (np.dot(a, a) + np.dot(b, b)) / 2 - np.dot(a, b)
    return distance


def grey(regions: Regions) -> np.ndarray:
    """Luminance for RGB, as scikit-image weighs it, and otherwise the mean of the bands."""
    bands = regions.image.shape[-1]
    weights = LUMINANCE if bands == 3 else np.full(bands, 1 / bands, np.float32)
    return regions.filled @ (weights * np.float32(feature_scale(regions.image)))


def texture(regions: Regions) -> Computed:
    """Mean Log-Gabor magnitudes, each map over its maximum, as in DMMSS."""
    if len(regions.shape) != 2:
        raise ValueError("'texture' needs a 2-D image.")
    columns = {}
    for index, magnitude in enumerate(log_gabor_maps(grey(regions))):
        mean = color_moments(regions.runs, magnitude[..., None], regions.area)[0]
        peak = magnitude.max() if regions.mask is None else magnitude[regions.mask].max()
        columns[f"texture_{index // _ORIENTATIONS}_{index % _ORIENTATIONS}"] = mean / max(peak, 1e-4)
    return np.concatenate(list(columns.values()), 1), list(columns)


def log_gabor_maps(plane: np.ndarray) -> Iterator[np.ndarray]:
    """The magnitudes `[H, W]` at each orientation of each scale."""
    from scipy import fft

    # Mirrored margins keep opposite borders from meeting in the transform.
    height, width, margin = *plane.shape, 12
    extra = [(margin, fft.next_fast_len(size + 2 * margin) - size - margin) for size in plane.shape]
    spectrum = fft.fft2(np.pad(plane, extra, mode="symmetric"))
    for ring, wedge in product(*_log_gabor(*spectrum.shape)):
        response = fft.ifft2(spectrum * (ring * wedge), overwrite_x=True)
        yield np.abs(response[margin : margin + height, margin : margin + width])


@lru_cache(maxsize=2)
def _log_gabor(height: int, width: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    v, u = np.fft.fftfreq(height).astype(np.float32)[:, None], np.fft.fftfreq(width).astype(np.float32)
    radius, angle = np.hypot(u, v).clip(min=1e-12), np.arctan2(v, u)
    radial = [np.exp(-((np.log(radius * each) / np.log(np.float32(0.65))) ** 2) / 2) for each in _WAVELENGTHS]
    step = np.pi / _ORIENTATIONS
    turns = [(angle - each * step + np.pi) % (2 * np.pi) - np.pi for each in range(_ORIENTATIONS)]
    return radial, [np.exp(-((turn / (step / 1.3)) ** 2) / 2) for turn in turns]


def parse_backbone(text: str) -> tuple[str, float]:
    name, _, zoom = text.partition("@")
    if not name:
        raise ValueError("backbone needs a timm model's name, as in 'backbone:resnet18.a1_in1k'.")
    if zoom and not (zoom.replace(".", "", 1).isdecimal() and 0.25 <= float(zoom) <= 4):
        raise ValueError(f"the backbone's zoom is {zoom!r}. Pass 0.25 to 4, as in 'backbone:{name}@1.5'.")
    return name, float(zoom or 1)


def backbone(regions: Regions, choice: tuple[str, float]) -> Computed:
    import torch

    from spixgraph.models.backbone import load_backbone
    from spixgraph.nn.coarse_pooling import pool_coarse

    name, zoom = choice
    network = load_backbone(name, regions.networks.backbone_folder, regions.networks.device)
    maps = network(regions.photograph("backbone"), zoom)
    pooled = [pool_coarse(each, regions.runs, regions.count) for each in maps]
    names = [f"backbone{level}_{column}" for level, each in enumerate(maps) for column in range(len(each))]
    return torch.cat(pooled, 1).numpy(force=True), names
