"""JPEG 2000, whose decoders do not report the bit depth, which band is alpha, or whether detail was lost."""

import struct
from typing import Any

import numpy as np

from spixgraph.core.arrays import check_size
from spixgraph.io.pillow import from_pillow
from spixgraph.io.raster import Raster, with_alpha

_CODESTREAM, _CODING_STYLE = b"\xff\x4f\xff\x51", 0xFF52
_OPACITY, _PREMULTIPLIED = 1, 2


def read_jpeg2000(content: bytes, file: Any) -> Raster:
    """`file` is the same content as Pillow opened it, if Pillow could."""
    import imagecodecs

    start = content.index(_CODESTREAM)
    right, bottom, left, top = struct.unpack_from(">4I", content, start + 8)
    check_size((bottom - top, right - left), "the image")
    if file is not None and file.mode in ("P", "PA", "CMYK"):
        raster = from_pillow(file)
    else:
        values = np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False))
        band, kind = _alpha(content[:start]) if values.dtype.kind == "u" else (None, 0)
        raster = with_alpha(values, 2 ** _bits(content, start) - 1, band)
        raster.premultiplied = kind == _PREMULTIPLIED
    raster.codec, raster.encoded = "JPEG 2000", content
    return raster


def is_lossless(content: bytes) -> bool:
    import imagecodecs

    stream, at = content[content.index(_CODESTREAM) :], 2
    while (segment := struct.unpack_from(">HH", stream, at))[0] != _CODING_STYLE:
        at += 2 + segment[1]
    mixed, levels, reversible = struct.unpack_from(">BB3xB", stream, at + 8)
    if not reversible:
        return False
    # A reversible stream may have been cut to a rate, which no header records. Its pixels then need more room.
    values = imagecodecs.jpeg2k_decode(stream, planar=False)
    settings: dict[str, Any] = {"resolutions": levels + 1, "bitspersample": _bits(stream, 0), "mct": bool(mixed)}
    again = imagecodecs.jpeg2k_encode(values, codecformat="j2k", planar=False, reversible=True, **settings)
    return len(again) <= 1.1 * len(stream) + 16


def _bits(content: bytes, start: int) -> int:
    return (content[start + 42] & 0x7F) + 1


def _alpha(header: bytes) -> tuple[int | None, int]:
    """The band that the channel definitions call opacity, and of which kind."""
    if definitions := header.partition(b"cdef")[2]:
        (count,) = struct.unpack_from(">H", definitions)
        for band, kind, _ in struct.iter_unpack(">3H", definitions[2 : 2 + 6 * count]):
            if kind in (_OPACITY, _PREMULTIPLIED):
                return band, kind
    return None, 0
