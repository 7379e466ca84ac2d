"""What a TIFF page's tags say about its samples: colour, opacity, no-data and compression."""

import re
from typing import Any

import numpy as np
from PIL import Image

from spixgraph.io.raster import Raster, missing_pixels, native, rounded, with_alpha

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _MASK, _INKS, _YCBCR, _CIELAB, _ICCLAB = 0, 1, 2, 3, 4, 5, 6, 8, 9
_AS_STORED = (_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _MASK, 34892, 51177, 52527)  # Last, DNG's raw, depth and mask.
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2
_GEO_TAGS = (33550, 33922, 34264, 34735, 42112, 42113)
_MOSAIC_MAKERS = re.compile(r"\bODM\b|OpenDroneMap|Pix4D|Agisoft|DroneDeploy|DJI", re.IGNORECASE)
_CODECS = {
    **dict.fromkeys((6, 7, 33007, 34892), "JPEG"),
    **dict.fromkeys((33003, 33004, 33005, 34712), "JPEG 2000"),
    **dict.fromkeys((34927, 50001), "WebP"),
    **dict.fromkeys((22610, 34934), "JPEG XR"),
    **dict.fromkeys((50002, 52546), "JPEG XL"),
    32909: "PixarLog",
    34887: "LERC",
    48124: "Jetraw",
}


def interpreted(values: np.ndarray, page: Any) -> Raster:
    """The page's samples, channels last, as grey, palette, RGB or bands of data."""
    values = native(values)
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8 * values.itemsize  # As for RGB565.
    white = 2**bits - 1 if values.dtype.kind == "u" else 1
    # Otherwise the samples are a volume's planes, or further pages are bands too.
    whole = values.shape[-1] == page.samplesperpixel
    band = _alpha_band(page) if whole and values.dtype.kind in "uf" else None
    doubtful = band is not None and _tags_any_fourth_band(page)
    raster = with_alpha(values, white, None if doubtful else band)
    raster.doubtful_alpha, raster.nodata = doubtful, nodata_value(page)
    raster.premultiplied = band is not None and _PREMULTIPLIED_ALPHA in page.extrasamples
    photometric = page.tags.valueof("PhotometricInterpretation", _GREY)
    if photometric == _PALETTE and raster.values.shape[-1] == 1:
        table = page.colormap.T  # Some writers store 8 bits where 16 belong; libtiff tells them apart like this.
        raster.palette = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    elif photometric == _WHITE_IS_ZERO:
        raster.inverted = 1 if whole else values.shape[-1]
    elif photometric not in _AS_STORED and whole and (colors := _as_rgb(raster, page)) is not None:
        if photometric == _INKS:
            raster.outside, raster.nodata = missing_pixels(raster.values, raster.nodata), None
        raster.values = np.concatenate([colors, raster.values[..., 4 if photometric == _INKS else 3 :]], -1)
    return raster


def nodata_value(page: Any) -> float | None:
    """GDAL's no-data value, if the page's dtype can hold it."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).strip().replace(",", ".")
    try:
        value = int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return None
    if page.dtype.kind == "f":
        most = float(np.finfo(page.dtype).max)
        return float(np.clip(value, -most, most) if np.isfinite(float(value)) else value)
    limits = np.iinfo(np.uint8 if page.dtype.kind == "b" else page.dtype)
    return int(value) if limits.min <= value <= limits.max and value == int(value) else None


def lossy_codec(page: Any) -> tuple[str | None, bytes]:
    """The page's compression if it can lose detail, and its largest tile or strip."""
    codec, notes = _CODECS.get(page.compression), str(page.tags.valueof("GDAL_METADATA", ""))
    # GDAL notes which it was. For LERC it notes only a loss, and tifffile notes nothing.
    exact = ">LOSSLESS<" in notes or (codec == "LERC" and '"MAX_Z_ERROR"' not in notes and not _by_tifffile(page))
    if codec is None or exact:
        return None, b""
    largest = int(np.argmax(page.databytecounts))
    page.parent.filehandle.seek(page.dataoffsets[largest])
    return codec, page.parent.filehandle.read(page.databytecounts[largest])


def _alpha_band(page: Any) -> int | None:
    extra = tuple(page.extrasamples)
    if len(extra) >= page.samplesperpixel:
        return None
    if _PREMULTIPLIED_ALPHA in extra:
        return extra.index(_PREMULTIPLIED_ALPHA) - len(extra)
    return -1 if extra[-1:] == (_ALPHA,) and extra.count(_ALPHA) == 1 else None


def _by_tifffile(page: Any) -> bool:
    return page.is_shaped or page.software.startswith("tifffile")


def _tags_any_fourth_band(page: Any) -> bool:
    """Whether the writer would have called this band alpha had it been near-infrared or a stain."""
    if page.photometric != _RGB or tuple(page.extrasamples) != (_ALPHA,) or _MOSAIC_MAKERS.search(page.software):
        return False
    if _by_tifffile(page) or page.is_ome or any(code in page.tags for code in _GEO_TAGS):
        return True
    # GDAL's other files: it states the sample format, which Pillow omits, and no resolution, which editors state.
    return "SampleFormat" in page.tags and "XResolution" not in page.tags and page.bitspersample == 8


def _as_rgb(raster: Raster, page: Any) -> np.ndarray | None:
    """None where the samples are best left as they are."""
    values, white, photometric = raster.values, raster.white, page.photometric
    codec = _CODECS.get(page.compression)
    if photometric == _INKS:
        if page.tags.valueof("InkSet", 1) != 1 or values.shape[-1] < 4:  # Other inks than CMYK.
            return None
        return rounded((white - values[..., :3]) * (1 - values[..., 3:4] / np.float32(white)), values.dtype)
    if photometric == _YCBCR:
        if values.shape[-1] < 3 or (codec == "JPEG" and page.planarconfig == 1 and not page.extrasamples):
            return None  # Grey, or libjpeg has made it RGB.
        if codec in (None, "JPEG") and values.dtype.kind == "u":
            return rounded(_from_ycbcr(values[..., :3], white, page.tags), values.dtype)
    if photometric in (_CIELAB, _ICCLAB) and page.bitspersample == 8 and values.shape[-1] >= 3:
        signed = values[..., :3].view(np.uint8) ^ np.array([0, 128, 128], np.uint8) * (photometric == _ICCLAB)
        picture = Image.frombytes("LAB", (values.shape[-2], signed[..., 0, 0].size), signed.tobytes())
        return np.asarray(picture.convert("RGB")).reshape(signed.shape)
    name = getattr(photometric, "name", f"photometric interpretation {photometric}")
    raise ValueError(f"its colours are stored as {page.bitspersample}-bit {name}. Convert it to RGB.")


def _from_ycbcr(values: np.ndarray, white: float, tags: Any) -> np.ndarray:
    """TIFF 6.0, section 21."""

    def ratios(name: str, default: tuple[float, ...]) -> np.ndarray:
        pairs = np.array(tags.valueof(name, ()), np.float32)
        return pairs[::2] / pairs[1::2] if len(pairs) else np.array(default, np.float32)

    middle = (white + 1) / 2
    black, full = ratios("ReferenceBlackWhite", (0, white, middle, white, middle, white)).reshape(3, 2).T
    red, green, blue = ratios("YCbCrCoefficients", (0.299, 0.587, 0.114))
    y, cb, cr = np.moveaxis(
        (values - black) * (np.array([white, middle - 1, middle - 1], "f4") / (full - black)), -1, 0
    )
    r, b = y + cr * (2 - 2 * red), y + cb * (2 - 2 * blue)
    return np.stack([r, (y - red * r - blue * b) / green, b], -1)
