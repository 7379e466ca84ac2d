"""NumPy's NPZ, a zip file of NPY files. The note is the zip file's comment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from spixgraph.io.arrays.npy import in_stream
from spixgraph.io.arrays.stored import DEFAULT_KEY, Stored, chosen, could_be_image


@contextmanager
def opened(file: Path, key: str) -> Iterator[Stored]:
    with ZipFile(file) as archive:
        arrays = {name[:-4]: in_stream(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
        key, stored = chosen({name: e for name, e in arrays.items() if could_be_image(e.shape, e.dtype)}, key, file)
        stored.key, stored.note = key, archive.comment.decode(errors="replace") or None
        yield stored


def write(path: Path, values: np.ndarray, note: str | None, source: Stored) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = (note or "").encode()
        with archive.open(f"{source.key or DEFAULT_KEY}.npy", "w", force_zip64=True) as stream:
            np.save(stream, values, allow_pickle=False)
