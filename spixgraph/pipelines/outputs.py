"""Run a model over image files, and write a label map and an overlay for each."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from spixgraph.io.files import PathLike, check_folder, file_digest, list_images
from spixgraph.io.images import read_image
from spixgraph.io.writing import read_note, write_depth, write_labels
from spixgraph.pipelines.predictor import Predictor
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.viz.pictures import draw_depth, draw_segments, save_picture


class Output(NamedTuple):
    source: Path
    labels: Path
    overlay: Path


def plan_outputs(
    inputs: Sequence[PathLike], folder: PathLike, overwrite: bool = False, suffix: str = ".png"
) -> list[Output]:
    """Where the results of these files and folders go. Refuses before any work if a file would be lost.

    A result may replace only an earlier result for the very same image, unless `overwrite` is set.
    """
    named = named_images(inputs, Path(folder))
    stems = Counter(_as_compared(name.with_suffix("")) for name in named.values())
    outputs, taken = [], {_as_compared(source.resolve()): f"the input {source}" for source in named}
    for source, name in named.items():
        stem = name if stems[_as_compared(name.with_suffix(""))] > 1 else name.with_suffix("")
        output = Output(source, Path(folder, f"{stem}{suffix}"), Path(folder, f"{stem}.overlay.jpg"))
        for path in output[1:]:
            if (other := taken.setdefault(_as_compared(path.resolve()), f"that of {source}")) != f"that of {source}":
                raise ValueError(f"the result of {source} would replace {other}. Choose another folder for it.")
        existing = [path for path in output[1:] if path.exists()]
        if existing and not overwrite and read_note(output.labels) != _note(source):
            raise ValueError(
                f"{existing[0]} exists, and is not a result for {source}. Choose another folder, or pass --overwrite."
            )
        outputs.append(output)
    return outputs


def write_outputs(
    outputs: Sequence[Output],
    model: Segmenter | Predictor,
    bands: Sequence[int] | None = None,
    progress: bool = True,
    **cut: Any,
) -> dict[Path, str]:
    """Returns why each image that failed did so. One failure does not stop the others.

    The overlay of a volume shows its middle plane.
    """
    failed, volume = {}, model.recipe.volume
    bands, model = model.recipe.selected_bands if bands is None else bands, model.for_loaded_images()
    for output in tqdm(outputs, unit="image", disable=not progress or len(outputs) == 1):
        try:
            image = read_image(output.source, volume=volume, bands=bands)
            labels = model(image, **cut)
        except (ValueError, FileNotFoundError) as error:
            failed[output.source] = str(error)
            continue
        if labels.dtype.kind == "f":
            write_depth(output.labels, labels, note=_note(output.source))
            save_picture(output.overlay, draw_depth(labels))
            continue
        write_labels(output.labels, labels, note=_note(output.source), palette=model.record.palette)
        shown = len(labels) // 2 if volume else ...
        save_picture(output.overlay, draw_segments(image[shown], labels[shown]))
    return failed


def named_images(inputs: Sequence[PathLike], output: Path) -> dict[Path, Path]:
    """Each image, and its name below the folder that it was found in."""
    check_folder(output)
    named: dict[Path, Path] = {}
    for given in map(Path, inputs):
        if not given.exists():
            raise FileNotFoundError(f"{given} does not exist.")
        if not given.is_dir():
            named.setdefault(given, Path(given.name))
            continue
        if given.resolve() == output.resolve():
            raise ValueError(f"{output} is both the input and the output. Choose another folder for the results.")
        names = list_images(given, excluding=output)
        if not names:
            raise ValueError(f"{given} holds no images.")
        named |= {given / name: Path(name) for name in names}
    return named


def _as_compared(path: Path) -> str:
    return unicodedata.normalize("NFC", str(path)).casefold()  # As the disks of macOS and Windows compare.


def _note(source: Path) -> str:
    return f"spixgraph labels of {file_digest(source)}"
