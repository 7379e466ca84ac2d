"""Run a model over image files, and write a result and an overlay for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from spixgraph.export.coco import CocoFile
from spixgraph.export.georeference import is_georeferenced
from spixgraph.export.geotiff import write_geotiff
from spixgraph.export.segments import Segments
from spixgraph.export.vectors import write_polygons
from spixgraph.io.containers import own_spacing, write_like
from spixgraph.io.files import PathLike
from spixgraph.io.images import read_image
from spixgraph.io.writing import write_labels
from spixgraph.pipelines.destinations import REGION_FORMATS, Output, note_for, overlay_note, plan_outputs
from spixgraph.pipelines.predictor import Predictor
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.viz.pictures import draw_depth, draw_segments, save_picture

Model = Segmenter | Predictor


def write_outputs(
    model: Model,
    inputs: Sequence[PathLike],
    folder: PathLike,
    overwrite: bool = False,
    bands: Sequence[int] | None = None,
    file_format: str | None = None,
    coco_ids: PathLike | None = None,
    **cut: Any,
) -> tuple[int, dict[Path, str]]:
    """Returns the number of images, and why each that failed did so. One failure does not stop the others."""
    _check_format(model, file_format, coco_ids)
    outputs = plan_outputs(inputs, folder, overwrite, model.file_suffix, file_format)
    coco = CocoFile(outputs[0].result, coco_ids) if file_format == "coco" else None
    failed, volume, axis = {}, model.recipe.volume, model.recipe.channel_axis
    bands, model = model.recipe.selected_bands if bands is None else bands, model.for_loaded_images()
    for output in tqdm(outputs, unit="image", disable=len(outputs) == 1):
        try:
            image = read_image(output.source, volume=volume, bands=bands, channel_axis=axis)
            note, spaced = note_for(output.source), model.for_image(output.source)
            labels = spaced(image, **cut)
            if coco is not None:
                coco.add(output.name, _segments(model, labels, scores=_scores(spaced, image)), note, output.source)
            elif file_format in REGION_FORMATS:
                segments = _segments(
                    model, labels, image=image, spacing=model.recipe.spacing or own_spacing(output.source, volume)
                )
                write_polygons(output.result, segments, like=output.source, palette=_palette(model), note=note)
            else:
                _write_map(output, labels, model.record.palette, note)
            save_picture(output.overlay, _overlay(model, image, labels), note=overlay_note(output, note))
        except (ValueError, FileNotFoundError) as error:
            failed[output.source] = str(error)
    if coco:
        coco.write()
    return len(outputs), failed


def _check_format(model: Model, file_format: str | None, coco_ids: PathLike | None) -> None:
    if coco_ids is not None and file_format != "coco":
        raise ValueError("--coco-ids gives the ids for COCO JSON. Pass --format coco too.")
    if file_format in (None, "tif"):
        return
    if model.file_suffix != ".png" or (model.record.range and file_format != "png"):
        kind = "volumes" if model.recipe.volume else "depths"
        raise ValueError(f"--format {file_format} cannot hold this model's {kind}. Leave it out, or pass --format tif.")


def _classes(model: Model) -> list[Any]:
    return model.classes if isinstance(model, Predictor) else []


def _palette(model: Model) -> list[int] | None:
    return model.record.palette if _classes(model) else None


def _scores(model: Model, image: np.ndarray) -> np.ndarray | None:
    return model.probabilities(image).max(-1) if isinstance(model, Predictor) and model.classes else None


def _segments(model: Model, labels: np.ndarray, **more: Any) -> Segments:
    names = dict(zip(_classes(model), model.record.class_names, strict=False))
    return Segments(labels, semantic=bool(_classes(model)), names=names, **more)


def _write_map(output: Output, labels: np.ndarray, palette: list[int] | None, note: str) -> None:
    if output.result.suffix == ".png" and labels.dtype.kind != "f":
        write_labels(output.result, labels, note=note, palette=palette)
    elif output.result.suffix == ".tif" and labels.ndim == 2 and is_georeferenced(output.source):
        write_geotiff(output.result, labels, output.source, palette=palette, note=note)
    else:
        write_like(output.result, labels, output.source, note)


def _overlay(model: Model, image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of a volume, the middle plane."""
    if labels.dtype.kind == "f":
        return draw_depth(labels)
    shown = len(labels) // 2 if labels.ndim == 3 else ...
    return draw_segments(image[shown], labels[shown], palette=_palette(model))
