"""Find image files, and write files so that a kill leaves the old or the new one whole."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from spixgraph.core.arrays import listed
from spixgraph.core.fingerprint import digest

PathLike = str | os.PathLike[str]

_PARTIAL = ".spixgraph-*.partial"
OVERLAY_SUFFIX, RESULT_NOTE = ".overlay.jpg", "spixgraph labels of"  # They mark what `segment` and `predict` write.
TRAINING_RECORD, TRAINING_PLOT = "run.json", "metrics.png"
TIFF_SUFFIXES = (".tif", ".tiff")
# These hold images, and just as often weights, embeddings or tables.
ARRAY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".zarr")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".gif", ".webp", ".avif"),
    *(".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *TIFF_SUFFIXES,
    # TIFFs by other names: maps, large files, slides and microscopes.
    *(".gtif", ".gtiff", ".geotiff", ".btf", ".tf2", ".tf8", ".ptif", ".ptiff"),
    *(".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".lsm", ".stk"),
    *(".nii", ".nii.gz", *ARRAY_SUFFIXES),
)
_CONTAINER = re.compile(r"\.(npz|h5|hdf5|zarr)(?=[/\\]|$)|\.(npy|nii|nii\.gz)$", re.IGNORECASE)


class Container(NamedTuple):
    """A file of arrays, or a Zarr folder, and the key of one of them or ""."""

    file: Path
    key: str
    suffix: str


def container_of(path: PathLike) -> Container | None:
    """The parts of a path such as `cells.h5/raw`. None for a picture."""
    text = os.fsdecode(path)
    for found in _CONTAINER.finditer(text):
        file, key, suffix = Path(text[: found.end()]), text[found.end() :].strip("/\\"), found[0].lower()
        # A plain folder may have such a name too.
        if not (key and Path(text).is_file()) and (suffix == ".zarr" or not file.is_dir()):
            return Container(file, key.replace(os.sep, "/"), suffix)
    return None


def is_folder(path: PathLike) -> bool:
    """Whether it is a folder of files. A Zarr folder counts as one file."""
    return Path(path).is_dir() and container_of(path) is None


def exists(path: PathLike) -> bool:
    """Whether there is a file or folder. A key inside a file is not looked up."""
    return Path(container.file if (container := container_of(path)) else path).exists()


def without_suffix(name: str) -> str:
    """`a` for `a.png`, and for `a.nii.gz`."""
    return name.rsplit(".", 2 if name.lower().endswith((".nii.gz", ".ome.zarr")) else 1)[0]


def is_array_file(name: str) -> bool:
    return name.lower().endswith(ARRAY_SUFFIXES)


def list_images(
    folder: PathLike, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, excluding: PathLike | None = None
) -> list[str]:
    """Find the images in a folder and in all folders below it. Hidden files and folders are skipped.

    A Zarr folder counts as one file. NPY, NPZ, HDF5 and Zarr can hold anything, so by default they count only
    if no other image is found.

    Args:
        folder: Where to look.
        suffixes: The endings that count, in lower case. The default is those that `read_image` takes.
        excluding: A folder to skip, such as one for results inside `folder`.

    Returns:
        Their sorted names, relative to `folder` and with `/` on every system.

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name in ("b.png", "a.JPG", "notes.txt"):
        ...         Path(folder, name).touch()
        ...     sg.io.list_images(folder)
        ['a.JPG', 'b.png']
    """
    found = walk(folder, excluding)
    images = sorted(prefix + name for prefix, names in found for name in names if name.lower().endswith(suffixes))
    return (suffixes is IMAGE_SUFFIXES and [name for name in images if not is_array_file(name)]) or images


def walk(folder: PathLike, excluding: PathLike | None = None) -> Iterator[tuple[str, list[str]]]:
    """Each folder that `list_images` looks in, as a prefix such as `a/b/` with its files. Parents come first."""
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"{folder} is not a folder.")
    if Path(folder).suffix.lower() == ".zarr":
        raise ValueError(f"{folder} is a Zarr store, which counts as one image. Pass the folder that holds it.")
    skipped = () if excluding is None else (os.path.realpath(excluding),)
    return _walk(os.path.realpath(folder), "", skipped)


def _walk(real: str, prefix: str, skipped: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    if real in skipped:  # Among them the folders above, which a link can lead back to.
        return
    files, folders = [], []
    with os.scandir(real) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir() and not entry.name.lower().endswith(".zarr"):
                folders.append((entry.name, os.path.realpath(entry) if entry.is_symlink() else entry.path))
            else:
                files.append(entry.name)
    if TRAINING_RECORD in files and TRAINING_PLOT in files:  # A run's folder may lie inside its data.
        files.remove(TRAINING_PLOT)
    yield prefix, files
    for name, path in sorted(folders):
        yield from _walk(path, f"{prefix}{name}/", (*skipped, real))


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name into any error from reading it."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(f"{path} does not exist.") from None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Decoders raise many kinds of error for damaged files.
        raise ValueError(f"cannot read {path}: {error}") from error


def failure_lines(failed: Mapping[Any, str]) -> str:
    """One line for each reason, with the files that failed for it."""
    by_reason: dict[str, list[str]] = {}
    for name in sorted(failed):
        by_reason.setdefault(failed[name], []).append(str(name))
    return "".join(f"\n  {listed(names, 50)}: {reason}" for reason, names in by_reason.items())


def check_folder(folder: Path) -> None:
    """Refuse a folder to write into where a file is."""
    if file := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise ValueError(f"{file} is a file, and the output needs a folder. Choose another name.")


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that becomes `path` once the block has written it, as a file or as a folder."""
    target = Path(path)
    make_folder(target.parent)
    partial = target.with_name(_PARTIAL.replace("*", uuid.uuid4().hex))  # Two writers must not share one.
    try:
        yield partial
        if partial.is_dir() and target.is_dir():  # No call swaps two folders, so for a moment there is neither.
            old = target.replace(partial.with_name(_PARTIAL.replace("*", uuid.uuid4().hex)))
            try:
                partial.replace(target)
            finally:
                if not target.exists():
                    old.replace(target)
            partial = old
        else:
            partial.replace(target)
    finally:
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keep other processes from writing into `folder`. A kill releases it."""
    make_folder(folder)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise ValueError(f"another process is writing into {folder}. Wait for it to finish.") from None
    with held:
        for left_by_a_kill in folder.glob(_PARTIAL):
            _remove(left_by_a_kill)
        yield


def file_digest(path: PathLike) -> str:
    """A hash of the content, also of a Zarr folder or of a path with a key."""
    if (parts := _parts(path)) is not None:
        return digest([(name, _content_digest(file)) for name, file in parts.items()])
    return _content_digest(path)


def file_stamp(path: PathLike) -> str:
    """The size, and after a colon a text that changes with any edit. It reads no content."""
    if (parts := _parts(path)) is None:
        return _state(path)
    states = {name: _state(file) for name, file in parts.items()}
    return f"{sum(int(state.partition(':')[0]) for state in states.values())}:{digest(states)}"


def _state(path: PathLike) -> str:
    # The change time shows edits that keep the size and the modification time, as `cp -p` does.
    state = os.stat(path)  # noqa: PTH116
    return f"{state.st_size}:{state.st_mtime_ns}:{state.st_ctime_ns}"


def _parts(path: PathLike) -> dict[str, Path] | None:
    """The files behind a Zarr folder or a path with a key, by name. None for a plain file."""
    if (container := container_of(path)) is None or not (container.key or container.file.is_dir()):
        return None
    root, key, _ = container
    if not root.is_dir():
        return {key: root}
    (root / key).stat()
    above = (root / key).parent.iterdir() if key else ()  # A pyramid keeps its levels' spacing there.
    files = sorted(file for file in (*above, *(root / key).rglob("*")) if file.is_file())
    return {file.relative_to(root).as_posix(): file for file in files}


def _content_digest(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def write_json(path: PathLike, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n")


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
