"""Train any task by its name."""

import math
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from numbers import Integral
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.store import is_store
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike, sole_writer
from spixgraph.models.layers import CIRCULANT_LAYERS
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.training.data import BuiltData, ImageData
from spixgraph.training.labels import mask_palette
from spixgraph.training.loop import Settings, fit, seed_torch
from spixgraph.training.pixels import PixelData
from spixgraph.training.processes import processes
from spixgraph.training.run import History, Run

TASKS = {
    "fast": "scenes:FastTask",
    "accurate": "scenes:AccurateTask",
    "contours": "scenes:ContourTask",
    "merge": "merge:MergeTask",
    "dmmss": "dmmss:DMMSSTask",
    "foreground": "foreground:ForegroundTask",
    "nodes": "classify:NodeTask",
    "graphs": "classify:GraphTask",
    "semantic": "dense:SemanticTask",
    "depth": "dense:DepthTask",
    "ssn": "superpixels:SSNTask",
    "hcssn": "superpixels:SSNTask",
    "ssn_lite": "superpixels:LiteTask",
    "seal": "superpixels:SEALTask",
}

# A task's default epochs suit a thousand examples. Fewer need more passes to make as much progress.
_LEAST_STEPS, _MOST_EPOCHS = 600, 60


def find_task(name: Any) -> Any:
    if name not in TASKS:
        raise ValueError(f"task is {name!r}. Choose from {', '.join(TASKS)}.")
    return resolve_name(f"spixgraph.training.{TASKS[name]}")


def train(
    task: str,
    data: Any,
    output: PathLike,
    *,
    masks: PathLike | None = None,
    recipe: Recipe | None = None,
    ignore: int | None = None,
    variants: int | None = None,
    seed: int = 0,
    backbone_folder: PathLike | None = None,
    device: str | None = None,
    progress: bool = True,
    **options: Any,
) -> History:
    """Train a model into the folder `output`. After a kill, the same call goes on to the same result.

    Args:
        task: "fast", "accurate" or "contours" fine-tune that model. The others are "merge", "dmmss", "nodes",
            "graphs", "foreground", "semantic", "depth", and the learned superpixel methods.
        data: A dataset that `build` wrote, or any source that it takes. Data without a `val` split gets
            a seeded one, which the model records. A `test` split is never used.
        output: The model's folder. It keeps the epoch that scored best on `val`.
        masks, recipe, ignore: As for `build`, when `data` is images. Each task has a default recipe.
        variants: How many mirrored, cropped and recoloured versions of each training image to learn from.
        backbone_folder: A folder with the backbone's `model.safetensors`, in place of the hub.
        device: By default CUDA where there is one.
        **options: Fields of `Settings`, and the task's own options from `docs/training.md`.

    Returns:
        The loss and the validation metrics of each epoch.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed is {seed!r}. Pass a whole number from 0.")
    kind, folder = find_task(task), Path(output)
    given = {each.name: options.pop(each.name) for each in fields(Settings) if each.name in options}
    settings = Settings(**(kind.settings | given), seed=seed)
    options = kind.with_defaults(options)

    weights = None if backbone_folder is None else str(backbone_folder)
    with processes(device) as group, ExitStack() as stack:
        plan: BuiltData | ImageData | PixelData
        if is_store(data):
            if any(each is not None for each in (masks, recipe, ignore, variants)):
                raise ValueError(f"{data} is already built. Masks, a recipe, ignore and variants apply to images.")
            plan = (
                PixelData.behind(data, seed, kind.reads_depth, weights) if kind.reads_images else BuiltData(data, seed)
            )
        else:
            recipe = replace(recipe or Recipe.named(kind.recipe), device=str(group.device))
            recipe = replace(recipe, backbone_folder=weights or recipe.backbone_folder)
            source = data, masks, recipe, ignore, kind.variants if variants is None else variants, seed
            one_grid = options.get("layer") in CIRCULANT_LAYERS
            plan = PixelData(*source, kind.reads_depth) if kind.reads_images else ImageData(*source, one_grid)
        if "epochs" not in given:
            enough = math.ceil(_LEAST_STEPS / math.ceil(kind.repeats * plan.examples / settings.batch_size))
            settings = replace(settings, epochs=max(settings.epochs, min(enough, _MOST_EPOCHS)))

        if group.is_first:
            stack.enter_context(sole_writer(folder))
        run = Run(folder, {"task": task, **plan.request, **asdict(settings), **options, "processes": group.count})
        if finished := group.on_first(lambda: run.finished):
            return finished
        group.on_first(run.start)
        group.on_first(lambda: plan.prepare(run.graphs, progress))
        graphs, val = plan.open(run.graphs)
        training = asdict(settings) | {"examples": len(graphs), "held_out": plan.split.held_out}
        record: dict[str, Any] = {"task": task, "training": training, "node_columns": (), "edge_columns": ()}
        if kind.pipeline is not Segmenter and (palette := mask_palette(data, masks)):
            record["palette"] = palette
        if isinstance(graphs, GraphFolder):
            record |= {
                "recipe": graphs.settings,
                "node_columns": graphs.columns.node,
                "edge_columns": graphs.columns.edge,
            }
        with torch.random.fork_rng(devices=[group.device] if group.device.type == "cuda" else []):
            seed_torch(group.device, seed)
            history = fit(kind(graphs, val, group.device, record, **options), run, settings, group, progress)
        group.on_first(lambda: run.finish(history))
    return history
