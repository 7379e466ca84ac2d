"""NumPy's NPY. It holds one array, and no spacing or note."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from spixgraph.io.arrays.stored import Stored


@contextmanager
def opened(file: Path, key: str) -> Iterator[Stored]:
    with file.open("rb") as stream:
        yield in_stream(stream)


def in_stream(stream: IO[bytes]) -> Stored:
    def read() -> np.ndarray:
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)

    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return Stored(shape, dtype, read)


def write(path: Path, values: np.ndarray, note: str | None, source: Stored) -> None:
    with path.open("wb") as stream:
        np.save(stream, values, allow_pickle=False)
