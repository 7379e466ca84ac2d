"""Score a trained model on labelled data."""

import tempfile
from pathlib import Path
from typing import Any

from spixgraph.datasets.building import build_source, open_source
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import ignored_labels
from spixgraph.datasets.samples import Reading, mark
from spixgraph.datasets.store import is_store
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike
from spixgraph.models.folder import find_model, read_config
from spixgraph.training.data import Listed, VariedSource
from spixgraph.training.pixels import LabelledImages
from spixgraph.training.tasks import find_task


def evaluate(
    model: PathLike,
    data: Any,
    *,
    split: str | None = None,
    masks: PathLike | None = None,
    ignore: int | None = None,
    backbone_folder: PathLike | None = None,
    device: str | None = None,
    recipe: Recipe | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """The model's metrics, with the split that was scored and its number of images.

    Args:
        model: A shipped model's name, or a folder that `train` wrote.
        data: A dataset that `build` wrote, or any source that it takes.
        split: A split, or "all". By default `test`, or else `val`, or else the images that the model
            held out if it was trained on this data, or else all.
        masks, ignore: As for `build`. `ignore` defaults to the one that the model was trained with.
        backbone_folder, device, recipe: As for `from_pretrained`.
    """
    config = read_config(find_model(model))
    task = find_task(config.get("task"))
    trained = task.pipeline.from_pretrained(model, backbone_folder=backbone_folder, device=device, recipe=recipe)
    held_out = config["training"]["held_out"]
    if is_store(data):
        if masks is not None or ignore is not None:
            raise ValueError(f"{data} is already built. Masks and ignore apply to images.")
        built = GraphFolder(data, pixels=False)
        if not task.reads_images:
            split, chosen = _choose(built.samples(), split, held_out)
            return {"split": split, "images": len(chosen), **task.evaluate(trained, built[chosen])}
        (data, masks), ignore = built.sources(task.reads_depth), built.settings["ignore"]

    source = open_source(data, masks, Reading(trained.recipe.volume), task.reads_depth)
    samples = [(sample.name, sample.split, sample.stamp() if sample.name in held_out else "") for sample in source]
    split, chosen = _choose(samples, split, held_out)
    selected = VariedSource(source, {samples[index][0]: (split, 1) for index in chosen})
    ignore = config["recipe"]["ignore"] if ignore is None else ignore
    if task.reads_images:
        metrics = task.evaluate(trained, LabelledImages(list(selected), trained.recipe, ignore, task.reads_depth))
    else:
        with tempfile.TemporaryDirectory(prefix="spixgraph") as scratch:
            build_source(selected, Path(scratch), Encoder(trained.recipe, ignored_labels(ignore)), progress=progress)
            metrics = task.evaluate(trained, GraphFolder(scratch, pixels=False))
    return {"split": split, "images": len(chosen), **metrics}


def _choose(samples: list[Listed], split: str | None, held_out: dict[str, str]) -> tuple[str, list[int]]:
    present = {each for _, each, _ in samples if each}
    if split is None:
        split = next((each for each in ("test", "val") if each in present), None)
    if split in (None, "val") and "val" not in present and held_out:
        same = [index for index, (name, _, stamp) in enumerate(samples) if held_out.get(name) == mark(stamp)]
        if len(same) == len(held_out):
            return "held out", same
    if split in (None, "all"):
        return "all", list(range(len(samples)))
    if split not in present:
        raise ValueError(f"the data has no split {split!r}. Choose from {', '.join([*sorted(present), 'all'])}.")
    return split, [index for index, (_, each, _) in enumerate(samples) if each == split]
