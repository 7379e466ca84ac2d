"""Annotation files as text."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from spixgraph.datasets.tree import Folder
from spixgraph.io.files import PathLike

MOST_BYTES = 2 << 30
_FILES_TRIED, _HEAD_BYTES = 8, 1 << 16  # There may be a million such files, or one of a gigabyte.

Content = TypeVar("Content")


def _bytes(path: PathLike, most: int) -> bytes:
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file.")
    if (size := Path(path).stat().st_size) > most:
        raise ValueError(f"{path} has {size >> 20} MiB, over the limit of {most >> 20} MiB. Split it.")
    return Path(path).read_bytes()


def _decoded(content: bytes, path: PathLike) -> str:
    try:
        return content.decode(json.detect_encoding(content))  # It reads the byte order mark of any text.
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not Unicode text: {error}. Save it as UTF-8.") from None


def read_text(path: PathLike, most: int = 1 << 28) -> str:
    return _decoded(_bytes(path, most), path)


def read_lines(path: PathLike) -> list[str]:
    """The lines that are not blank."""
    return [line for each in read_text(path).splitlines() if (line := each.strip())]


def read_typed(path: PathLike, kind: type[Content], what: str) -> Content:
    """A JSON file. What `kind` has no field for is skipped, and takes no memory."""
    content = _bytes(path, MOST_BYTES)
    text = content if json.detect_encoding(content) == "utf-8" else _decoded(content, path)
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not {what}: {error}. Mend it, or export it again.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not Unicode text. Save it as UTF-8.") from None


def head(path: PathLike) -> str:
    """A file's beginning, or nothing if it cannot be read."""
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                content = file.read(_HEAD_BYTES)
            return content.decode(json.detect_encoding(content), "replace")
    return ""


def heads(folder: Folder, suffix: str | tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The names and beginnings of a folder's first few files of one kind."""
    for file in islice(folder.ending_in(suffix), _FILES_TRIED):
        yield file, head(f"{folder.location}/{file}")
