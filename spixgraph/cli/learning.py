"""Commands that train and score models."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from spixgraph.cli import options

Data = Annotated[Path, Argument(help="Any source that `build` takes, or a dataset that it wrote.")]


def train(
    task: Annotated[
        str,
        Argument(
            help="fast or accurate to fine-tune; merge, dmmss, contours, nodes, graphs, foreground, semantic, depth; "
            "or a method like ssn."
        ),
    ],
    data: Data,
    output: options.Output,
    masks: options.Masks = None,
    layout: options.Layout = None,
    column: options.Columns = None,
    ignore: options.Ignore = None,
    remap: options.Remap = None,
    class_names: options.ClassNames = None,
    binarize: options.Binarize = False,
    palette: options.Palette = None,
    network: options.Network = None,
    layer: Annotated[
        str | None, Option(help="offset, sc, dsc, gcn, sage or gat; for foreground also cnn or dilated_cnn.")
    ] = None,
    architecture: Annotated[
        str | None, Option(help="For semantic: hcfcn32s, hcfpn, hcpspnet, hcdeeplabv3 and others. For depth: hcdorn.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Passes over the training data.")] = None,
    batch_size: Annotated[int | None, Option(help="Examples a step, in each process.")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    patience: Annotated[int | None, Option(help="Stop after this many epochs without a better score.")] = None,
    seed: Annotated[int, Option(help="Fixes the weights, the order, the variants and any drawn split.")] = 0,
    variants: Annotated[int | None, Option(help="Augmented versions of each training image.")] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A task's option, such as dropout=0.1. Repeatable.")
    ] = None,
    recipe: options.RecipeName = None,
    segments: options.Segments = None,
    grid: options.Grid = None,
    method: options.Method = None,
    method_option: options.MethodOptions = None,
    node_features: options.NodeFeatures = None,
    edge_features: options.EdgeFeatures = None,
    edges: options.Edges = None,
    connectivity: options.Connectivity = None,
    volume: options.Volume = False,
    spacing: options.Spacing = None,
    channel_axis: options.ChannelAxis = None,
    bands: options.Bands = None,
    eight_bit: options.EightBit = False,
    backbone_folder: options.BackboneFolder = None,
    device: options.Device = None,
) -> None:
    """Train a model. After a kill, the same command goes on from where it stopped."""
    from spixgraph import training
    from spixgraph.models.record import ModelRecord

    make = options.function(network)  # First, since its module may define the task.
    changes = options.recipe_fields(
        n_segments=segments,
        grid_shape=grid,
        method=method,
        node_features=node_features,
        edge_features=edge_features,
        edges=edges,
        connectivity=connectivity,
        volume=volume or None,
        spacing=spacing,
        channel_axis=channel_axis,
        bands=bands,
        eight_bit=eight_bit or None,
    )
    chosen = options.make_recipe(recipe) if recipe else None
    if method_option:
        usual = options.make_recipe(recipe or training.find_task(task).recipe, method_option, method=method)
        changes["method_options"] = usual.method_options
    settings = options.given(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, patience=patience)
    settings |= options.given(layer=layer, architecture=architecture) | {
        **options.source_options(masks, layout, column, ignore, remap),
        "class_names": class_names and class_names.split(","),
        "binarize": binarize,
        "palette": palette,
        "network": make,
        "variants": variants,
        "seed": seed,
        "device": device,
    }
    settings |= changes | {"recipe": chosen, "backbone_folder": backbone_folder}
    further = options.assignments(option)
    if misplaced := further.keys() & {"task", "data", "output", "recipe", "masks", "ignore", "device", "network"}:
        raise ValueError(f"{misplaced.pop()} is an argument of its own, and not an --option.")
    history = training.train(task, data, output, **(settings | further))
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the first process speaks for all.
        return
    echo(f"{output} holds the best of {len(history)} epochs. On the validation data:")
    _print_metrics(ModelRecord.read(output).validation)


def evaluate(
    model: Annotated[str, Argument(help="A shipped model's name, or a folder that `train` wrote.")],
    data: Data,
    split: Annotated[str | None, Option(help="train, val, test or all. By default test, or else val.")] = None,
    masks: options.Masks = None,
    layout: options.Layout = None,
    column: options.Columns = None,
    ignore: options.Ignore = None,
    remap: options.Remap = None,
    binarize: options.Binarize = False,
    palette: options.Palette = None,
    bands: options.Bands = None,
    channel_axis: options.ChannelAxis = None,
    spacing: options.Spacing = None,
    network: options.Network = None,
    strict: options.Strict = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    backbone_folder: options.BackboneFolder = None,
    device: options.Device = None,
) -> None:
    """Score a model on labelled data."""
    from spixgraph.training import evaluation

    choices = options.source_options(masks, layout, column, ignore, remap) | {"network": options.function(network)}
    choices |= {"bands": options.numbers(bands, "--bands"), "binarize": binarize or None, "palette": palette}
    choices |= {"channel_axis": channel_axis, "spacing": options.spacing(spacing)}
    metrics = evaluation.evaluate(
        model, data, split=split, backbone_folder=backbone_folder, device=device, strict=strict, **choices
    )
    if as_json:
        echo(json.dumps(metrics))
    else:
        _print_metrics(metrics)


def _print_metrics(metrics: dict[str, Any]) -> None:
    width = max(map(len, metrics))
    for name, value in metrics.items():
        if isinstance(value, dict):
            echo(f"{name:{width}}  {', '.join(f'{key}: {each:.3f}' for key, each in value.items())}")
        elif not isinstance(value, list):
            echo(f"{name:{width}}  {f'{value:.4f}' if isinstance(value, float) else value}")
