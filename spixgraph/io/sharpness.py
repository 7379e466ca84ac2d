"""Tell label maps from masks that were blurred: resized smoothly, anti-aliased, or once saved with loss."""

import struct
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_labels
from spixgraph.io import jpeg2000
from spixgraph.io.raster import Raster

COLOR_LABEL = 1 << 24
BINARIZE = "If it is a binary mask, pass binarize=True (--binarize)."

_LEAST_CONTRAST = 32  # Blur between closer values cannot be told from classes.
_MOST_RUNS = 4096


def check_lossless(raster: Raster) -> None:
    """Refuse a label map whose compression has, or may have, changed its values."""
    if raster.codec is None or (raster.codec == "WebP" and _is_lossless_webp(raster.encoded)):
        return
    if raster.codec == "JPEG 2000" and jpeg2000.is_lossless(raster.encoded):
        return
    raise ValueError(
        f"lossy {raster.codec} compression blurs labels into false ones. {BINARIZE} Otherwise save the original as PNG."
    )


def _is_lossless_webp(content: bytes) -> bool:
    at = 12
    while (chunk := struct.unpack_from("<4sI", content, at))[0] not in (b"VP8 ", b"VP8L"):
        at += 24 if chunk[0] == b"ANMF" else 8 + chunk[1] + chunk[1] % 2  # A frame holds chunks of its own.
    return chunk[0] == b"VP8L"


def check_sharp(labels: Any, name: str = "the mask", palette: Any = None) -> None:
    """Refuse a mask whose edges were blurred into false labels.

    Such a mask has a few labels that fill areas, and more that occur only in scattered slivers, as steps
    from one area's value to the next or as ripples around them. Class, instance and superpixel maps do not.

    Args:
        labels: Integers `[H, W]` or `[D, H, W]`, as `read_labels` gives them.
        name: What the error calls the mask.
        palette: The colours that the labels index, as flat RGB.

    Raises:
        ValueError: If the mask is blurred.

    Example:
        >>> check_sharp([[0, 0, 255], [0, 128, 255]])
    """
    labels = as_labels(labels, name)
    if _is_blurred(labels.reshape(-1, labels.shape[-1]), None if palette is None else np.reshape(palette, (-1, 3))):
        raise ValueError(
            f"{name} has {len(np.unique(labels))} values, most of them only along its edges: it was resized smoothly, "
            f"anti-aliased or saved with lossy compression. {BINARIZE} Otherwise export it again without smoothing, "
            "and resize it by nearest neighbour."
        )


def _is_blurred(labels: np.ndarray, palette: np.ndarray | None) -> bool:
    flat, width = labels.ravel(), labels.shape[1]
    if palette is None and int(flat.max()) - int(flat.min()) < _LEAST_CONTRAST:
        return False
    # Runs of equal pixels are far fewer than pixels. Each is judged by its middle.
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    starts, ends = edges[:-1], edges[1:]
    if len(starts) > _MOST_RUNS:
        chosen = (np.arange(_MOST_RUNS) * 0.6180339887 % 1 * len(starts)).astype(np.intp)  # A stride could alias.
        starts, ends = starts[chosen], ends[chosen]
    middles, lengths = (starts + ends) // 2, ends - starts
    values = flat[middles]
    above, below = (flat.take(middles + step, mode="clip") for step in (-width, width))
    thick = (lengths > 2) & (above == values) & (below == values)
    if thick.mean() > 0.85:
        return False
    present, number = np.unique(values, return_inverse=True)
    area = np.bincount(number, lengths)
    solid = np.bincount(number, lengths * thick) > area / 2
    strays = np.count_nonzero(~solid)
    if strays < 3 or strays <= solid.sum() or area[solid].sum() < area.sum() / 4:
        return False

    stray = ~solid[number]
    colored = present.min() >= -1 and COLOR_LABEL <= present.max() < 2 * COLOR_LABEL
    around = flat.take(middles[stray] + np.array([[0], [-1], [-width], [1], [width]]), mode="clip")
    anchors = present[solid][np.argsort(-area[solid])[:32]]
    tones, anchors, every = (_tones(each, palette, colored) for each in (around, anchors, present))
    contrast = np.ptp(every, axis=0).max()
    if contrast < _LEAST_CONTRAST:
        return False
    ends = every[every.sum(-1).argsort()[[0, -1]]]
    if not colored and palette is None:  # Superpixels have numbers close to their neighbours', all over the range.
        anchors = ends
    elif len(anchors) == 1:  # The objects are too thin to be solid.
        anchors = np.concatenate([anchors, ends])
    steps = _is_step(tones)
    if (steps | _is_ripple(tones, anchors, contrast)).mean() < 0.7:
        return False
    # Along a short or straight edge, the false values need not recur. Numbered objects would use every level.
    spread = np.count_nonzero(np.ptp(tones[0], axis=0) > contrast / 4)
    binary = solid.sum() <= 2 and not ends[0].any() and ends[1].max() == 255 and len(present) < 170
    blends = colored and spread > 1 and strays >= 32
    return bool(spread and (binary or blends) and steps.mean() > 1 / 3) or _are_scattered(labels, present[~solid])


def _tones(labels: np.ndarray, palette: np.ndarray | None, colored: bool) -> np.ndarray:
    """Each label's grey level or colour, along a new last axis."""
    if palette is not None:
        return palette.take(labels, 0, mode="clip").astype(float)
    if colored:
        packed = np.where(labels < COLOR_LABEL, labels * 0x010101, labels)
        return (packed[..., None] >> np.array([16, 8, 0], packed.dtype) & 255).astype(float)
    return labels[..., None].astype(float)


def _is_step(tones: np.ndarray) -> np.ndarray:
    """Whether each pixel lies between its two neighbours, across or down."""
    rise, further = tones[0] - tones[1:3], tones[3:] - tones[0]
    return ((rise * further >= 0).all(-1) & (rise * further > 0).any(-1)).any(0)


def _is_ripple(tones: np.ndarray, anchors: np.ndarray, contrast: float) -> np.ndarray:
    """Whether each pixel is, like its neighbours, close to one of the solid labels."""
    nearest = np.abs(tones[0, :, None] - anchors).max(-1).argmin(1)
    close = np.abs(tones - anchors[nearest]).max(-1) < contrast / 6
    ripple = close[0] & (close[1:].sum(0) >= 2) & (close & (tones != tones[0]).any(-1)).any(0)
    # Ripples lie on both sides of an edge. Thin classes 1 to 20 beside a void of 255 lie on one.
    rippled = [each for each in range(len(anchors)) if len(np.unique(tones[0, ripple & (nearest == each)], axis=0)) > 1]
    return ripple & (len(rippled) > 1 and np.ptp(anchors[rippled], axis=0).max() > contrast / 2)


def _are_scattered(labels: np.ndarray, strays: np.ndarray) -> bool:
    """Whether the strays recur from place to place. A thin object or a superpixel is one piece."""
    from skimage.measure import label

    where = np.isin(labels, strays)
    numbered = np.zeros(labels.shape, np.int32)
    numbered[where] = np.searchsorted(strays, labels[where]) + 1
    return label(numbered, return_num=True)[1] >= 1.5 * len(strays)
