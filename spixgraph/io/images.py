"""Read images as a viewer shows them, with their missing pixels masked."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from spixgraph.core.arrays import select_bands
from spixgraph.io.decoding import decode, decode_pil
from spixgraph.io.files import PathLike, naming
from spixgraph.io.raster import Raster, missing_pixels, rounded, union


def read_image(
    path: PathLike, *, volume: bool = False, bands: Sequence[int] | None = None, channel_axis: int | None = None
) -> np.ndarray:
    """Read an image file upright, with every stored bit, and with its missing pixels masked.

    Palettes, CMYK, YCbCr and Lab become RGB. Partly clear pixels are shown on white.

    Args:
        path: A JPEG, PNG, TIFF, HEIC, BMP, GIF, PPM, WebP, AVIF or JPEG 2000 file, or an array in NPY, NPZ,
            HDF5, Zarr or NIfTI. `file.h5/key` names one of several arrays.
        volume: Read a 3-D array, or the pages of a TIFF, as a volume.
        bands: The bands to keep, numbered from 0, in this order. Only these make a pixel missing.
        channel_axis: The axis of the bands, for an array whose file does not name its axes.

    Returns:
        `[H, W, C]` in the file's own dtype, with one channel for grey. `[D, H, W, C]` for a volume.
        If some pixel is fully clear, NaN, or no-data by GDAL's tag or mask, it is a `numpy.ma.MaskedArray`
        that masks all bands of those pixels.

    Example:
        >>> import spixgraph as sg
        >>> from skimage.data import data_dir
        >>> sg.read_image(f"{data_dir}/astronaut.png", bands=(2, 1)).shape
        (512, 512, 2)
    """
    with naming(path):
        return _shown(decode(path, volume, channel_axis), bands)


def pil_pixels(image: Image.Image, bands: Sequence[int] | None = None) -> np.ndarray:
    """What `read_image` gives for the file behind a PIL image."""
    with naming(getattr(image, "filename", "") or "the PIL image"):
        return _shown(decode_pil(image), bands)


def colors(raster: Raster) -> np.ndarray:
    """The raster's colours, or its bands of data, before any alpha."""
    values, white = raster.values, raster.white
    if raster.palette is not None:
        black = np.zeros((1, 3), np.uint8)  # What viewers show for an index beyond the palette.
        return np.concatenate([raster.palette, black]).take(values[..., 0], 0, mode="clip")
    if raster.inverted:
        part = values[..., : raster.inverted]
        values = np.concatenate(
            [~part if values.dtype.kind == "i" else white - part, values[..., raster.inverted :]], -1
        )
    if values.dtype == np.uint8 and white < 255:
        return rounded(np.arange(256) * (255 / white), values.dtype)[values]
    return values


def _shown(raster: Raster, bands: Sequence[int] | None) -> np.ndarray:
    image = select_bands(colors(raster), bands)
    if raster.alpha is raster.nodata is raster.outside is None and image.dtype.kind != "f":
        return image
    stored = raster.values if raster.palette is not None else select_bands(raster.values, bands)
    missing = union(missing_pixels(stored, raster.nodata), raster.outside)
    if raster.alpha is not None and raster.alpha.min() != raster.white:
        _put_on_white(image, raster.alpha, raster)
        missing = union(missing, raster.alpha <= 0)
    if missing is None:
        return image
    return np.ma.MaskedArray(image, np.repeat(missing[..., None], image.shape[-1], -1))


def _put_on_white(image: np.ndarray, alpha: np.ndarray, raster: Raster) -> None:
    white = 255 if image.dtype == np.uint8 else raster.white
    partly = (alpha > 0) & (alpha < raster.white)
    opacity = alpha[partly][:, None] / np.float32(raster.white)
    image[partly] = rounded(
        image[partly] * (1 if raster.premultiplied else opacity) + white * (1 - opacity), image.dtype
    )
    np.copyto(image, image.dtype.type(white), where=(alpha <= 0)[..., None])
