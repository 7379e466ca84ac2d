"""Score a trained model on labelled data."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from spixgraph.core.arrays import listed
from spixgraph.core.overlap import Ignore, ignored_labels
from spixgraph.datasets.building import Images, open_source
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import VOID, as_label_names, as_remap
from spixgraph.datasets.rows import ColumnNames
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike
from spixgraph.models.folder import find_model
from spixgraph.models.own_networks import NetworkFactory
from spixgraph.models.record import ModelRecord
from spixgraph.models.seeding import seeded
from spixgraph.pipelines.registry import find_task
from spixgraph.training.data.opening import ImageData, images_of
from spixgraph.training.data.ready import GraphData, Graphs
from spixgraph.training.data.splits import scored_samples


def evaluate(
    model: PathLike,
    data: Images,
    *,
    split: str | None = None,
    masks: PathLike | None = None,
    layout: str | None = None,
    columns: ColumnNames | None = None,
    ignore: Ignore = None,
    remap: Mapping[int, int] | None = None,
    binarize: bool | None = None,
    palette: Literal["indices", "colors"] | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    spacing: Sequence[float] | None = None,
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
        masks, layout, columns, channel_axis, spacing: As for `build`.
        ignore, remap, binarize, palette, bands: As for `build`. By default as the model was trained. Where the data and
            the model both name their classes, those are matched by name.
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
    kind, learned = find_task(record.task), record.recipe or record.training.get("origin", {})
    code: dict[str, Any] = {"recipe": recipe, "network": network, "pre_transform": pre_transform, "strict": strict}
    trained = kind.predictor.from_pretrained(model, backbone_folder=backbone_folder, device=device, **code)
    task, held_out = kind(record, kind.Options(**record.options), trained.device), record.training["held_out"]
    ignored = ignored_labels(learned.get("ignore") if ignore is None else ignore)
    if ignored is None and record.classes:
        ignored = () if VOID in record.classes else (VOID,)

    with ExitStack() as stack:
        stack.enter_context(seeded(trained.device, 0))  # A dataset's transform may be random.
        ready = GraphData.open(data, stack)
        if ready is not None and any(
            each is not None for each in (masks, layout, columns, ignore, remap, binarize, palette, bands, spacing)
        ):
            raise ValueError("the graphs are already built. Masks, ignore and bands apply to images.")
        graphs: Graphs
        if ready is not None and kind.reads == "graphs":
            split, chosen = scored_samples(ready.samples(), split, held_out)
            graphs = ready.graphs(chosen)
        else:
            trained = trained.for_source(channel_axis, spacing)
            encoder = Encoder(
                _with_bands(trained.recipe, bands),
                ignored,
                binarize=bool(learned.get("binarize")) if binarize is None else binarize,
                palette=palette or learned.get("palette") or (None if kind.labels_are_classes else "indices"),
                remap=as_remap(dict(learned.get("remap", ())) if remap is None else remap),
            )
            depth = kind.reads == "depth"
            if ready is None:
                opening = partial(open_source, data, masks, encoder.reading, depth, layout)
                source = None
                if columns is None and "columns" in record.training:
                    with suppress(ValueError):  # This source may have other columns, or none.
                        source = opening(record.training["columns"])
                images = ImageData(opening(columns) if source is None else source, encoder, depth)
            else:
                images = images_of(ready, encoder, depth)
            encoder = images.encoder = _matched_by_name(images.encoder, images.source.conventions.label_names, record)
            kind.check_truths(images.source.has_truths)
            split, chosen = scored_samples(images.for_scoring(held_out), split, held_out)
            if kind.reads != "graphs":
                metrics = task.evaluate(
                    trained.for_loaded_images(), *images.images(chosen, by_class=kind.labels_are_classes)
                )
                return {"split": split, "images": len(chosen), **metrics}
            # One blank image is no reason to refuse, so the values are checked for the whole set.
            images.encoder = replace(encoder, recipe=replace(encoder.recipe, value_range=None))
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spixgraph")))
            images.build(scratch, dict.fromkeys(chosen, ("test", 1)), 0, progress)
            graphs = stack.enter_context(GraphFolder(scratch, pixels=False))
        trained.check_graphs(graphs.columns, graphs.settings, graphs.value_range(), ready is not None)
        if ready is not None and strict and graphs.settings and learned:
            _check_labels(learned, graphs.settings)
        if ready is not None:
            _check_names(record, graphs.label_names)
        if isinstance(graphs, GraphFolder):
            if _label_names(record) and (
                new := (graphs.node_labels_present() & graphs.label_names.keys()) - {*record.classes, *(ignored or ())}
            ):
                raise ValueError(
                    f"the data has the class {graphs.label_names[min(new)]!r}, and the model has only "
                    f"({listed(record.class_names)}). Remap that class, or ignore it."
                )
            _check_palette(record, graphs)
            graphs = graphs if ignored is None else graphs.ignoring(ignored)
        return {"split": split, "images": len(chosen), **task.evaluate(trained, graphs)}


def _with_bands(recipe: Recipe, bands: Sequence[int] | None) -> Recipe:
    chosen, wanted = recipe if bands is None else replace(recipe, bands=bands), recipe.after_loading().bands
    if wanted not in (None, chosen.after_loading().bands):
        raise ValueError(f"bands is {bands!r}, but the model takes {wanted}. Name that many.")
    return chosen


def _label_names(record: ModelRecord) -> dict[int, str]:
    return {} if record.network.get("whole_graphs") else dict(zip(record.classes, record.class_names, strict=False))


def _matched_by_name(encoder: Encoder, stored: Mapping[int, str] | None, record: ModelRecord) -> Encoder:
    """A layout such as LabelMe numbers the classes that it happens to hold, so the model's numbers may differ."""
    ours, renamed = {name: label for label, name in _label_names(record).items()}, record.training.get("renamed", {})
    theirs, first = {label: renamed.get(name, name) for label, name in encoder.label_names}, dict(encoder.remap)
    if not stored or len(ours) < len(record.classes) or not ours.keys() & theirs.values():
        return encoder
    spare = 1 + max(VOID, *ours.values(), *theirs)
    second = {
        label: ours.get(name, spare + label) for label, name in theirs.items() if label not in (encoder.ignore or ())
    }
    remap = {label: second.get(first.get(label, label), first.get(label, label)) for label in {*stored, *first}}
    names = {second[label]: theirs[label] for label in second}
    return replace(
        encoder,
        remap=as_remap({old: new for old, new in remap.items() if old != new}),
        label_names=as_label_names(names),
    )


def _check_labels(learned: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    for key in ("remap", "binarize"):
        ours, theirs = (each.get(key) or None for each in (learned, settings))
        if ours != theirs:
            raise ValueError(
                f"the dataset was built with {key} {theirs}, and the model learned with {ours}. Pass the images. "
                "If the labels mean the same already, pass strict=False (--no-strict)."
            )


def _check_names(record: ModelRecord, theirs: Mapping[int, str]) -> None:
    ours = _label_names(record)
    if others := [label for label in ours.keys() & theirs.keys() if ours[label] != theirs[label]]:
        raise ValueError(
            f"label {others[0]} is {theirs[others[0]]!r} in the dataset, and {ours[others[0]]!r} in the model. "
            "Pass the images, whose classes are then matched by name."
        )


def _check_palette(record: ModelRecord, graphs: GraphFolder) -> None:
    if record.palette and graphs.palette and not graphs.label_names and graphs.settings.get("palette") is None:
        for label in sorted(graphs.node_labels_present() & set(record.classes)):
            ours, theirs = (each[3 * label : 3 * label + 3] for each in (record.palette, graphs.palette))
            if ours and theirs and ours != theirs:
                raise ValueError(
                    f"the masks' palette has the colour {theirs} for label {label}, and the model's has {ours}. "
                    "If the indices are the same classes, pass palette='indices' (--palette indices)."
                )
