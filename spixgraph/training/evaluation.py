"""Score a trained model on labelled data."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from spixgraph.datasets.building import Images
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import VOID, Ignore, ignored_labels
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike
from spixgraph.models.folder import find_model
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.registry import find_task
from spixgraph.pipelines.trained import NetworkFactory
from spixgraph.training.data.opening import GraphData, Graphs, ImageData
from spixgraph.training.data.splits import scored_samples


def evaluate(
    model: PathLike,
    data: Images,
    *,
    split: str | None = None,
    masks: PathLike | None = None,
    ignore: Ignore = None,
    binarize: bool | None = None,
    palette: Literal["indices", "colors"] | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    backbone_folder: PathLike | None = None,
    device: str | None = None,
    recipe: Recipe | None = None,
    network: NetworkFactory | None = None,
    pre_transform: Callable[[Any], Any] | None = None,
    strict: bool = True,
    progress: bool = True,
) -> dict[str, Any]:
    """Score a model. Graphs that were made otherwise than those that it learned from are refused.

    Args:
        model: A shipped model's name, or a folder that `train` wrote.
        data: Anything that `train` takes.
        split: A split, or "all". By default `test`, or else `val`, or else the images that the model
            held out if it was trained on this data, or else all.
        masks, ignore, binarize, palette, bands, channel_axis: As for `build`. By default as the model was trained.
        backbone_folder, device, recipe, network, pre_transform, strict: As for `from_pretrained`.
        progress: Show a progress bar while graphs are built.

    Returns:
        The task's metrics, with the "split" that was scored and its number of "images".

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> scores = sg.training.evaluate("fast", [(image, image[..., 0] // 128)])
        >>> scores["images"], 0 < scores["covering"] <= 1
        (1, True)
    """
    record = ModelRecord.read(find_model(model))
    kind, learned = find_task(record.task), record.recipe or {}
    code: dict[str, Any] = {"recipe": recipe, "network": network, "pre_transform": pre_transform, "strict": strict}
    trained = kind.predictor.from_pretrained(model, backbone_folder=backbone_folder, device=device, **code)
    task, held_out = kind(record, kind.Options(**record.options), trained.device), record.training["held_out"]
    ignored = ignored_labels(learned.get("ignore") if ignore is None else ignore)
    if ignored is None and record.classes:
        ignored = () if VOID in record.classes else (VOID,)

    with ExitStack() as stack:
        ready = GraphData.open(data, kind.labels_are_classes, stack)
        if ready is not None and any(each is not None for each in (masks, ignore, binarize, palette, bands)):
            raise ValueError("the graphs are already built. Masks, ignore and bands apply to images.")
        graphs: Graphs
        if ready is not None and kind.reads == "graphs":
            split, chosen = scored_samples(ready.samples(), split, held_out)
            graphs = ready.graphs(chosen)
        else:
            encoder = Encoder(
                replace(
                    trained.recipe, bands=trained.recipe.bands if bands is None else bands, channel_axis=channel_axis
                ),
                ignored,
                binarize=bool(learned.get("binarize")) if binarize is None else binarize,
                palette=palette or learned.get("palette") or (None if kind.labels_are_classes else "indices"),
            )
            depth = kind.reads == "depth"
            images = ImageData.open(data, masks, encoder, depth) if ready is None else ready.images(encoder, depth)
            kind.check_truths(images.source.has_truths)
            split, chosen = scored_samples(images.for_scoring(held_out), split, held_out)
            if kind.reads != "graphs":
                metrics = task.evaluate(trained.for_loaded_images(), *images.images(chosen))
                return {"split": split, "images": len(chosen), **metrics}
            # One blank image is no reason to refuse, so the values are checked for the whole set.
            images.encoder = replace(encoder, recipe=replace(encoder.recipe, value_range=None))
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spixgraph")))
            images.build(scratch, dict.fromkeys(chosen, ("test", 1)), 0, progress)
            graphs = stack.enter_context(GraphFolder(scratch, pixels=False))
        trained.check_graphs(graphs.columns, graphs.settings, graphs.value_range())
        if isinstance(graphs, GraphFolder):
            _check_palette(record, graphs)
            graphs = graphs if ignored is None else graphs.ignoring(ignored)
        return {"split": split, "images": len(chosen), **task.evaluate(trained, graphs)}


def _check_palette(record: ModelRecord, graphs: GraphFolder) -> None:
    if record.palette and graphs.palette and graphs.settings.get("palette") is None:
        for label in sorted(graphs.node_labels_present() & set(record.classes)):
            ours, theirs = (each[3 * label : 3 * label + 3] for each in (record.palette, graphs.palette))
            if ours and theirs and ours != theirs:
                raise ValueError(
                    f"the masks' palette has the colour {theirs} for label {label}, and the model's has {ours}. "
                    "If the indices are the same classes, pass palette='indices' (--palette indices)."
                )
