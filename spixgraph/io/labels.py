"""Read label maps."""

import zlib

import numpy as np
from PIL import Image

from spixgraph.core.arrays import as_labels
from spixgraph.io.decoding import decode, decode_pil
from spixgraph.io.files import PathLike, naming
from spixgraph.io.images import colors
from spixgraph.io.raster import Raster, missing_pixels, union, with_alpha
from spixgraph.io.sharpness import BINARIZE, COLOR_LABEL, check_lossless, check_sharp

MISSING_LABEL = -1

_ONE_MAP = "Save the classes as one channel, such as mask.argmax(-1), with write_labels."


def read_labels(path: PathLike, *, volume: bool = False, binarize: bool = False) -> np.ndarray:
    """Read a label map as integers.

    A palette file gives its indices and a grey one its stored levels, or 0 and 255 for 1 bit. In a colour-coded
    file, a grey gives its level and any other colour `0x1RRGGBB`, so a colour has the same label in every file.
    Clear and no-data pixels give -1, but 0 and 255 stay labels even where a tag calls that value clear or no-data.
    A mask that was blurred, by smooth resizing or by lossy compression, is refused.

    Args:
        path: A file in any format that `read_image` takes.
        volume: Read a 3-D array, or the pages of a TIFF, as a volume.
        binarize: Cut the mask halfway between its darkest and brightest value, into 0 and 255.
            This reads a blurred binary mask.

    Returns:
        `[H, W]`, or `[D, H, W]` for a volume. It is int32, or int64 or uint64 for a file of wider values.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.write_labels(f"{folder}/mask.png", [[0, 20], [200, 250]])
        ...     sg.read_labels(f"{folder}/mask.png", binarize=True).tolist()
        [[0, 0], [255, 255]]
    """
    return read_labels_and_palette(path, volume=volume, binarize=binarize)[0]


def read_labels_and_palette(
    path: PathLike, *, volume: bool = False, binarize: bool = False
) -> tuple[np.ndarray, list[int] | None]:
    """What `read_labels` gives, and the flat RGB palette that those labels index, if there is one."""
    with naming(path):
        raster = decode(path, volume)
        return _labels(raster, binarize), None if binarize else _flat_palette(raster)


def pil_labels(image: Image.Image, binarize: bool = False) -> np.ndarray:
    """What `read_labels` gives for the file behind a PIL image."""
    with naming(getattr(image, "filename", "") or "the PIL image"):
        return _labels(decode_pil(image), binarize)


def seal_of(values: np.ndarray) -> str:
    """Vouches that these stored values are labels. Editors copy metadata, so it depends on them."""
    return f"{zlib.crc32(np.ascontiguousarray(values).data):08x}"


def color_labels(rgb: np.ndarray) -> np.ndarray:
    red = rgb[..., 0].astype(np.int32)
    color = red << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
    return np.where(color == red * 0x010101, red, color | COLOR_LABEL)


def _flat_palette(raster: Raster) -> list[int] | None:
    return None if raster.palette is None else raster.palette.ravel().tolist() or None


def _labels(raster: Raster, binarize: bool) -> np.ndarray:
    if raster.frames > 1:
        raise ValueError(f"it is an animation of {raster.frames} frames. Save one frame, or a volume as a TIFF.")
    if raster.doubtful_alpha and raster.values.dtype == np.uint8:  # Labels have no near-infrared.
        split = with_alpha(raster.values, raster.white)
        raster.values, raster.alpha = split.values, split.alpha
    values = raster.values
    if values.shape[-1] not in (1, 3):
        raise ValueError(f"it has {values.shape[-1]} channels, as if one for each class. {_ONE_MAP}")
    nodata = None if raster.nodata in (0, 255) else raster.nodata
    missing = union(missing_pixels(values, nodata), raster.outside)
    if binarize:
        return _with_missing(_binarized(raster, missing), missing)
    sealed = raster.is_array or (raster.seal is not None and raster.seal == seal_of(values))
    if not sealed:
        check_lossless(raster)
        _check_alpha_is_no_class(raster)
    labels = _one_band(values if missing is None else np.where(missing[..., None], 0, values))
    if raster.white == 1 and values.dtype == np.uint8 and raster.palette is None:
        labels = labels * np.uint8(255)  # The same mask saved with 8 bits.
    if raster.alpha is not None:
        clear = raster.alpha == 0
        # A background is often made clear just to lay the mask over its image.
        missing = union(missing, clear & (labels != 0) & (labels != 255) if raster.keyed and not sealed else clear)
    result = _with_missing(labels, missing)
    if not sealed:  # The stored dtype is narrower, and so quicker to check.
        check_sharp(labels if missing is None else result, "it", _flat_palette(raster))
    return result


def _one_band(values: np.ndarray) -> np.ndarray:
    first = values[..., 0]
    if values.shape[-1] == 3:
        if values.dtype == np.uint8:
            return color_labels(values)
        if values[..., 1:].any() and (values[..., 1:] != values[..., :1]).any():
            raise ValueError(f"it has 3 channels of {values.dtype}, and colour-coded masks have 8 bits. {_ONE_MAP}")
    if first.dtype.kind == "f" and (first != np.floor(first)).any():
        raise ValueError(f"it holds fractions, as a mask does that was resized smoothly. {BINARIZE}")
    return as_labels(first, "the label map")


def _check_alpha_is_no_class(raster: Raster) -> None:
    """A mask with a channel for each of two or four classes has its last one saved as alpha."""
    if raster.alpha is None or raster.keyed or raster.alpha.all():
        return
    on, clear = raster.values != 0, raster.alpha == 0
    if not on[clear].any() or ((raster.values != raster.values.max()) & on).any():
        return
    alone = on.sum(-1) == 1
    barely_visible, one_hot = raster.alpha.max() <= 1 < raster.white, not on[~clear].any() and on.sum(-1).max() == 1
    # Classes may overlap. An editor leaves one colour under clear pixels, not several pure ones.
    if barely_visible or one_hot or on[clear & alone].any(0).sum() > 1:
        channels = raster.values.shape[-1] + 1
        raise ValueError(f"its {channels} channels look like one for each class, with the last as alpha. {_ONE_MAP}")


def _binarized(raster: Raster, missing: np.ndarray | None) -> np.ndarray:
    level = (raster.values if raster.palette is None else colors(raster)).max(-1).astype(np.float64)
    known = np.ones(level.shape, bool) if missing is None else ~missing
    if raster.alpha is not None and raster.alpha.min() < raster.alpha.max():
        drawn_in_black = not level[raster.alpha > 0].any()
        level = raster.alpha * (1.0 if drawn_in_black else level)
    elif raster.alpha is not None and not raster.alpha.any():
        level[:] = 0
    low, high = level.min(where=known, initial=np.inf), level.max(where=known, initial=-np.inf)
    if low >= high:  # All background or all object. Compression can lift black a little.
        low, high = 0, raster.white if raster.codec else 0
    return (level > (low + high) / 2) * np.uint8(255)


def _with_missing(labels: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    if labels.dtype == np.uint64 and labels.max() >= 2**63:
        if missing is None:
            return labels
        raise ValueError("it has labels of 2**63 or more, which leave no -1 for its missing pixels. Renumber them.")
    labels = labels.astype(np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64, copy=False)
    if missing is not None:
        labels[missing] = MISSING_LABEL
    return labels
