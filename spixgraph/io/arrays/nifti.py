"""NIfTI 1 and 2, by nibabel. Voxel (i, j, k) is `[k, j, i]`. Nothing is turned, so the affine stays true."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from spixgraph.core.extras import need
from spixgraph.io.arrays.stored import NOTE, Stored
from spixgraph.io.units import file_spacing

_COMMENT, _NOTE_PREFIX = 6, f"{NOTE} ".encode()  # The header's own text field has only 80 bytes.


@contextmanager
def opened(file: Path, key: str) -> Iterator[Stored]:
    nibabel = need("nibabel", "bio")
    image = nibabel.load(file, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise ValueError(f"it is a {type(image).__name__}, and no image on a grid.")
    dtype, colors = image.get_data_dtype(), image.get_data_dtype().names or ()

    def read() -> np.ndarray:
        if colors:
            return structured_to_unstructured(np.asarray(image.dataobj))
        is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
        return np.asarray(image.dataobj, np.float32 if is_scaled and dtype.itemsize <= 2 else None)

    shape, space = (*image.shape, *[len(colors)] * bool(colors)), "xyz"[: len(image.shape)]
    spacing = file_spacing(nibabel.affines.voxel_sizes(image.affine).tolist()[: len(space)][::-1])
    axes, kind = space.ljust(len(shape), "c"), dtype[0] if colors else dtype
    yield Stored(shape, kind, read, "", axes, spacing, _note(image.header), header=image)


def _note(header: Any) -> str | None:
    texts = (each.content for each in header.extensions if each.get_code() == _COMMENT)
    return next((text.removeprefix(_NOTE_PREFIX).decode() for text in texts if text.startswith(_NOTE_PREFIX)), None)


def write(path: Path, values: np.ndarray, note: str | None, source: Stored) -> None:
    nibabel = need("nibabel", "bio")
    if values.dtype.kind in "iu" and values.itemsize == 8:  # Many of the field's tools read no 64-bit integers.
        narrow = values.astype(np.int32)
        values = narrow if np.array_equal(narrow, values) else values
    if isinstance(like := source.header, nibabel.Nifti1Image):
        voxels = values.T[..., None] if values.ndim == 2 < len(like.shape) else values.T
        image = type(like)(voxels, like.affine, dtype=values.dtype)
        image.header.set_qform(like.header.get_qform(), int(like.header["qform_code"]))
        image.header.set_sform(like.header.get_sform(), int(like.header["sform_code"]))
        image.header.set_xyzt_units(like.header.get_xyzt_units()[0])
    else:
        kind = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
        image = kind(values.T, np.diag([*source.steps("xyz"), 1]), dtype=values.dtype)
    if note is not None:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(_COMMENT, _NOTE_PREFIX + note.encode()))
    path.write_bytes(image.to_bytes())


def compress(path: Path) -> None:
    """nibabel would go by the suffix, which a partial file does not have."""
    path.write_bytes(gzip.compress(path.read_bytes(), 1, mtime=0))
