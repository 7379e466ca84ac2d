"""Classify image files into one table."""

import csv
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from spixgraph.io.files import PathLike, replacing
from spixgraph.pipelines.destinations import named_images
from spixgraph.pipelines.predictor import Predictor

TABLE = "predictions.csv"


def write_classes(
    predictor: Predictor,
    inputs: Sequence[PathLike],
    folder: PathLike,
    overwrite: bool = False,
    bands: Sequence[int] | None = None,
    progress: bool = True,
) -> tuple[int, dict[Path, str]]:
    """Returns the number of images, and why each that failed did so."""
    table, sources, failed = Path(folder, TABLE), named_images(inputs, Path(folder)), {}
    if table.exists() and any(source.exists() and table.samefile(source) for source in sources):
        raise ValueError(f"the result would replace the input {table}. Choose another folder for it.")
    if table.exists() and not overwrite:
        raise ValueError(f"{table} exists. Choose another folder, or pass --overwrite.")
    with replacing(table) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        names = [_as_text(str(each)) for each in predictor.record.class_names or predictor.classes]
        writer.writerow(["image", *(["class", "probability"] if predictor.record.graph_target == "class" else names)])
        for source in tqdm(sources, unit="image", disable=not progress or len(sources) == 1):
            try:
                cells = _cells(predictor, source, bands, names)
            except (ValueError, FileNotFoundError) as error:
                failed[source] = str(error)
                continue
            writer.writerow([_as_text(str(source)), *cells])
    return len(sources), failed


def _cells(predictor: Predictor, source: Path, bands: Sequence[int] | None, names: Sequence[str]) -> list[str]:
    """The likeliest class and its probability; or each label's probability; or each number."""
    if predictor.record.graph_target == "numbers":
        return [f"{each:.7g}" for each in predictor(source, bands=bands).values()]
    probabilities = predictor.probabilities(source, bands=bands)
    if predictor.record.graph_target == "labels":
        return [f"{each:.4f}" for each in probabilities]
    return [names[int(probabilities.argmax())], f"{probabilities.max():.4f}"]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
