"""Where the results for image files go, and which files there they may replace."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spixgraph.export.coco import read_coco_notes
from spixgraph.export.georeference import is_georeferenced
from spixgraph.export.vectors import SUFFIXES, read_polygons_note
from spixgraph.io.containers import suffix_like
from spixgraph.io.files import (
    OVERLAY_SUFFIX,
    RESULT_NOTE,
    PathLike,
    check_folder,
    container_of,
    exists,
    file_digest,
    is_folder,
    list_images,
    without_suffix,
)
from spixgraph.io.writing import read_note
from spixgraph.viz.pictures import read_picture_note

COCO_FILE = "coco.json"
REGION_FORMATS = ("coco", "geojson", "gpkg")


class Output(NamedTuple):
    source: Path
    name: str  # Below the folder that it was found in.
    result: Path
    overlay: Path


def plan_outputs(
    inputs: Sequence[PathLike], folder: PathLike, overwrite: bool, suffix: str, file_format: str | None = None
) -> list[Output]:
    """Where the results of these files and folders go. Refuses before any work if a file would be lost.

    A result may replace only an earlier result for the very same image, unless `overwrite` is set. Without a format,
    a plain picture's gets `suffix`.
    """
    named, is_shared = named_images(inputs, Path(folder)), file_format == "coco"
    stems = Counter(_as_compared(without_suffix(name)) for name in named.values())
    outputs, taken = [], {_as_compared(_file(source).resolve()): f"the input {source}" for source in named}
    for source, name in named.items():
        stem = name if stems[_as_compared(without_suffix(name))] > 1 else without_suffix(name)
        ending = f".{file_format}" if file_format else _own_suffix(source) or suffix
        result = Path(folder, COCO_FILE if is_shared else stem + ending)
        output, owner = Output(source, name, result, Path(folder, stem + OVERLAY_SUFFIX)), f"that of {source}"
        for path, whose in ((result, "the run's" if is_shared else owner), (output.overlay, owner)):
            if (other := taken.setdefault(_as_compared(path.resolve()), whose)) != whose:
                raise ValueError(f"the result of {source} would replace {other}. Choose another folder for it.")
        if not overwrite and (foreign := _foreign(output, is_shared)):
            raise _in_the_way(foreign, str(source))
        outputs.append(output)
    if is_shared and not overwrite and result.exists() and not read_coco_notes(result) <= set(map(note_for, named)):
        raise _in_the_way(result, "these images alone")
    return outputs


def named_images(inputs: Sequence[PathLike], output: Path) -> dict[Path, str]:
    """Each image, and its name below the folder that it was found in. `a.h5/raw` has the name `a.raw.h5`."""
    check_folder(output)
    named: dict[Path, str] = {}
    for given in map(Path, inputs):
        if not exists(given):
            raise FileNotFoundError(f"{given} does not exist.")
        if not is_folder(given):
            name = _file(given).name
            if (container := container_of(given)) and container.key:
                name = f"{without_suffix(name)}.{container.key.replace('/', '.')}{container.suffix}"
            named.setdefault(given, name)
            continue
        if given.resolve() == output.resolve():
            raise ValueError(f"{output} is both the input and the output. Choose another folder for the results.")
        names = list_images(given, excluding=output)
        if not names:
            raise ValueError(f"{given} holds no images.")
        named |= {given / name: name for name in names}
    return named


def note_for(source: Path) -> str:
    return f"{RESULT_NOTE} {file_digest(source)}"


def overlay_note(output: Output, note: str) -> str:
    """NPY holds no note, so the overlay vouches for its content."""
    return f"{note}, in {file_digest(output.result)}" if output.result.suffix == ".npy" else note


def _file(source: Path) -> Path:
    return container.file if (container := container_of(source)) else source


def _own_suffix(source: Path) -> str | None:
    with suppress(ValueError, FileNotFoundError):  # A damaged file fails in its turn.
        return suffix_like(source) or (".tif" if is_georeferenced(source) else None)
    return None


def _foreign(output: Output, is_shared: bool) -> Path | None:
    """A file in the way that no run on this image wrote."""
    result, overlay = output.result, output.overlay
    has_result = not is_shared and result.exists()
    if not has_result and not overlay.exists():
        return None
    note, drawn = note_for(output.source), read_picture_note(overlay) or ""
    if has_result and result.suffix == ".npy":
        return None if result.is_file() and drawn == overlay_note(output, note) else result
    if has_result and (read_polygons_note if result.suffix in SUFFIXES else read_note)(result) != note:
        return result
    if not overlay.exists() or drawn.startswith(note):
        return None
    # Overlays once had no note, and belonged to the label map beside them.
    maps = (overlay.with_name(overlay.name.removesuffix(OVERLAY_SUFFIX) + each) for each in (".png", ".tif"))
    return None if note in map(read_note, maps) else overlay


def _in_the_way(path: Path, source: str) -> ValueError:
    return ValueError(f"{path} exists, and is not a result for {source}. Choose another folder, or pass --overwrite.")


def _as_compared(path: PathLike) -> str:
    return unicodedata.normalize("NFC", str(path)).casefold()  # As the disks of macOS and Windows compare.
