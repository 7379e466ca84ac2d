"""Train any task."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Literal

import torch
from tqdm import tqdm

from spixgraph.core.arrays import as_count
from spixgraph.core.fingerprint import digest
from spixgraph.core.overlap import Ignore, ignored_labels
from spixgraph.core.spacing import steps_of
from spixgraph.datasets.building import Images, open_source
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.labels import as_label_names, as_remap, recorded_ignore, remapped_names
from spixgraph.datasets.palettes import remapped_palette
from spixgraph.datasets.rows import ColumnNames
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.recipe_fields import RecipeFields, lists_fields
from spixgraph.io.files import PathLike, sole_writer
from spixgraph.models.layers import CIRCULANT_LAYERS
from spixgraph.models.own_networks import NetworkFactory
from spixgraph.models.record import ModelRecord
from spixgraph.models.seeding import seeded
from spixgraph.pipelines.registry import find_task as find_task
from spixgraph.training.data.opening import ImageData, images_of
from spixgraph.training.data.ready import GraphData, Graphs
from spixgraph.training.data.splits import Listed, split_samples
from spixgraph.training.loop import fit
from spixgraph.training.options import Settings
from spixgraph.training.processes import processes
from spixgraph.training.run import History, Run
from spixgraph.training.task import Task

# A task's default epochs suit a thousand examples. Fewer need more passes to make as much progress.
_LEAST_STEPS, _MOST_EPOCHS = 600, 60
# Small sets are varied up to about this many graphs, and large ones are varied enough as they are.
_WANTED_GRAPHS, _MOST_VARIANTS = 1200, 8
_SETTINGS = [each.name for each in fields(Settings)]


@lists_fields(RecipeFields.__annotations__, is_open=True)
@lists_fields(_SETTINGS, Settings, is_open=True)
def train(
    task: str | type[Task],
    data: Images,
    output: PathLike,
    *,
    network: NetworkFactory | None = None,
    masks: PathLike | None = None,
    layout: str | None = None,
    columns: ColumnNames | None = None,
    recipe: Recipe | None = None,
    ignore: Ignore = None,
    remap: Mapping[int, int] | None = None,
    class_names: Mapping[int, str] | Sequence[str] | None = None,
    binarize: bool = False,
    palette: Literal["indices", "colors"] | None = None,
    variants: int | None = None,
    seed: int = 0,
    backbone_folder: PathLike | None = None,
    device: str | None = None,
    progress: bool = True,
    **options: object,
) -> History:
    """Train a model into the folder `output`. After a kill, the same call goes on to the same result.

    Args:
        task: "nodes", "graphs" or "merge" train a graph network. "fast", "accurate" or "contours" fine-tune that model.
            The others are "dmmss", "foreground", "semantic", "depth", "ssn", "hcssn", "ssn_lite" and "seal", and any
            `Task` of yours.
        data: Any source that `build` takes; a built dataset's folder or a `GraphFolder`; a sequence of graphs with
            `y` or `edge_label`; or a dict of these by split. Data without a `val` split gets a seeded one, which the
            model records. A `test` split is never used.
        output: The model's folder. It keeps the epoch that scored best on `val`.
        network: Your own network for a task on graphs, as `network(node_channels, edge_channels, out_channels)`. The
            module gets a PyG batch with the features as they are stored, and returns logits for each node, graph or
            edge. It trains in float32 unless you pass `mixed_precision=True`.
        masks, layout, columns, ignore, remap, class_names, binarize, palette: As for `build`, when `data` is images.
        recipe: Each task has a default; "dino" gives way to "default" for volumes and other bands than grey or RGB.
            With a sequence of graphs, it says how they were made, so that the model can take images.
        variants: How many mirrored, cropped and recoloured versions of each training image to learn from.
        seed: Fixes the first weights, the order, the augmentation and any drawn split.
        backbone_folder: A folder with the backbone's `model.safetensors`, in place of the hub.
        device: By default CUDA where there is one.
        progress: Show a progress bar and each epoch's scores.
        **options: The task's own, such as `layer`. `help(sg.training.find_task(name).Options)` lists them. The
            fields of `Settings` and `Recipe` above default to the task's.

    Returns:
        The loss and the validation metrics of each epoch.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> pairs = [(image, image[..., 0] // 128)] * 2
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     history = sg.training.train("nodes", pairs, folder, recipe=sg.Recipe(20), epochs=2, progress=False)
        >>> len(history), "mean_iou" in history[0]
        (2, True)
    """
    kind, folder = _task_class(task), Path(output)
    own = [each.name for each in fields(kind.Options)]
    given: dict[str, Any] = {name: options.pop(name) for name in _SETTINGS if name in options}
    changes: dict[str, Any] = {
        name: options.pop(name) for name in RecipeFields.__annotations__ if name in options and name not in own
    }
    settings = replace(kind.settings, **({"mixed_precision": False} if network else {}) | given | {"seed": seed})
    chosen = _check_options(kind, options, network)

    with processes(device) as group, ExitStack() as stack:
        stack.enter_context(seeded(group.device, settings.seed))  # A dataset's transform may be random.
        described, is_ours = recipe is not None or bool(changes), recipe is None and kind.recipe == "dino"
        changes |= {"device": str(group.device)} | (
            {"backbone_folder": str(backbone_folder)} if backbone_folder else {}
        )
        recipe = (recipe or Recipe.named(kind.recipe)).changed(**changes)
        encoder = Encoder(
            recipe, ignored_labels(ignore), False, binarize, palette, as_remap(remap), as_label_names(class_names)
        )
        opened = _open(kind, data, (masks, layout, columns), encoder, variants, described, stack)
        if isinstance(opened, ImageData):
            samples, stamp = opened.for_training()
            split = split_samples(samples, settings.seed)
            if is_ours and not opened.is_photograph(split.train[0]):  # Our recipe's backbone takes nothing else.
                opened.encoder = _encoding(opened.encoder, Recipe().changed(**changes))
            variants = _plan_images(kind, chosen, opened, split.train, variants)
            request = {"data": stamp, "recipe": opened.encoder.to_dict(), "variants": variants}
        else:
            samples = opened.samples()
            split, request = split_samples(samples, settings.seed), {"data": digest(samples), "recipe": opened.settings}
        if "epochs" not in given:
            examples = len(split.train) * (variants or 1 if kind.reads == "graphs" else kind.repeats)
            enough = math.ceil(_LEAST_STEPS / math.ceil(examples / settings.batch_size))
            settings = replace(settings, epochs=max(settings.epochs, min(enough, _MOST_EPOCHS)))

        if group.is_first:
            stack.enter_context(sole_writer(folder))
        request |= asdict(settings) | asdict(chosen) | kind.request(chosen)
        run = Run(folder, {"task": kind.name, **request, "processes": group.count}, network)
        if finished := group.on_first(lambda: run.finished):
            return finished
        group.on_first(run.start)

        record = ModelRecord(kind.name, training=asdict(settings) | {"held_out": split.held_out})
        if isinstance(opened, ImageData):  # What `evaluate` needs to read such a source again.
            named = remapped_names(opened.source.conventions.label_names or {}, encoder.remap)
            renamed = {named[label]: name for label, name in encoder.label_names if label in named}
            reading = {"columns": columns and dict(columns), "renamed": renamed}
            record = replace(record, training=record.training | {key: each for key, each in reading.items() if each})
        learner = kind(record, chosen, group.device)
        learner.resumed = run.record
        if isinstance(opened, GraphData):
            _give_graphs(learner, opened.graphs(split.train).with_own_statistics(), opened.graphs(split.val))
            if learner.record.recipe and not opened.is_exact:  # The model must not make graphs by that recipe unasked.
                training = learner.record.training | {"origin": learner.record.recipe}
                learner.record = replace(learner.record, recipe=None, training=training)
        elif kind.reads == "graphs":
            plan = dict.fromkeys(split.train, ("train", variants or 1)) | dict.fromkeys(split.val, ("val", 1))
            group.on_first(lambda: opened.build(run.graphs, plan, settings.seed, progress))
            parts = (stack.enter_context(GraphFolder(run.graphs, each, pixels=False)) for each in ("train", "val"))
            _give_graphs(learner, *parts)
        else:
            images, learner.val = opened.images(split.train, split.val, by_class=kind.labels_are_classes)
            learner.train = replace(images, augmented=variants != 1)
            learner.label_names, palette_given = dict(opened.encoder.label_names), opened.source.conventions.palette
            if palette_given and kind.labels_are_classes:
                learner.record = replace(record, palette=remapped_palette(palette_given, opened.encoder.remap))

        with seeded(group.device, settings.seed):
            learner.prepare(network)
            training = learner.record.training | {"examples": len(learner.train)}
            learner.record = replace(learner.record, training=training)
            if progress and group.is_first:
                _say_what_is_left_out(samples, learner.record, ignore)
            history = fit(learner, run, settings, group, progress)
        for part in (learner.train, learner.val):  # Windows cannot delete a file that is open.
            if isinstance(part, GraphFolder):
                part.close()
        group.wait()
        group.on_first(lambda: run.finish(history))
    return history


def _task_class(task: str | type[Task]) -> Any:
    if isinstance(task, str):
        return find_task(task)
    if not (isinstance(task, type) and issubclass(task, Task) and "name" in vars(task)):
        raise ValueError(f"task is {task!r}. Pass a name, or a class such as `class Mine(Task, name='mine')`.")
    return task


def _check_options(kind: type[Task], options: dict[str, Any], network: Callable[..., Any] | None) -> Any:
    if network is not None:
        if kind.reads != "graphs":
            raise ValueError(
                f"{kind.name} learns from pixels. network= is for nodes, graphs, merge and your own tasks."
            )
        if isinstance(network, torch.nn.Module) or not callable(network):
            raise ValueError(
                f"network is a {type(network).__name__}. Pass a function that makes the module, as in "
                "network=lambda node_channels, edge_channels, out_channels: MyNet(...)."
            )
        if unused := [name for name in options if name in kind.network_options]:
            raise ValueError(f"{unused[0]} is an option of our network. With network=, leave it out.")
    return kind.parse_options(options)


def _open(
    kind: type[Task],
    data: Any,
    source: tuple[PathLike | None, str | None, ColumnNames | None],
    encoder: Encoder,
    variants: int | None,
    described: bool,
    stack: ExitStack,
) -> ImageData | GraphData:
    graphs, recipe, depth = GraphData.open(data, stack), encoder.recipe, kind.reads == "depth"
    if graphs is not None:
        for_images = (
            *source,
            encoder.ignore,
            variants,
            encoder.palette,
            encoder.binarize or encoder.remap or encoder.label_names or None,
        )
        if any(each is not None for each in for_images):
            raise ValueError("the graphs are already built. Masks, ignore and variants apply to images.")
        if described:
            graphs.made_by(encoder)
        if kind.reads == "graphs":
            return graphs
        if graphs.settings is not None:
            superpixels = graphs.settings | {"node_features": (), "edge_features": (), "pre_transform": None}
            recipe = Recipe.from_dict(superpixels, device=recipe.device, backbone_folder=recipe.backbone_folder)
    if kind.reads != "graphs":
        if recipe.volume:
            raise ValueError("this task takes 2-D images. For volumes, train nodes.")
        if described and steps_of(recipe.spacing):
            raise ValueError("this task learns from pixels, and takes no spacing. Resample the images, or train nodes.")
        recipe = replace(recipe, node_features=(), edge_features=(), pre_transform=None, histogram_range=None)
        recipe = replace(recipe, spacing=None, file_spacing="ignore")
    encoder = replace(
        _encoding(encoder, recipe), palette=encoder.palette or (None if kind.labels_are_classes else "indices")
    )
    if graphs is None:
        images = ImageData(open_source(data, source[0], encoder.reading, depth, *source[1:]), encoder, depth)
    else:
        images = images_of(graphs, encoder, depth)
    kind.check_truths(images.source.has_truths)
    return images


def _encoding(encoder: Encoder, recipe: Recipe) -> Encoder:
    return replace(encoder, recipe=recipe, half=any(str(spec).startswith("backbone") for spec in recipe.node_features))


def _plan_images(
    kind: type[Task], options: Any, images: ImageData, train: list[int], variants: int | None
) -> int | None:
    """The number of variants. A layer that needs one seed grid gets that of the first training image."""
    variants = kind.variants if variants is None else as_count(variants, "variants")
    if kind.reads != "graphs":
        return variants
    recipe = images.encoder.recipe
    if getattr(options, "layer", None) in CIRCULANT_LAYERS and recipe.grid_shape is None:
        grid = images.seed_grid_of(train[0])
        images.encoder = replace(images.encoder, recipe=replace(recipe, grid_shape=grid))
    return variants or min(max(_WANTED_GRAPHS // len(train), 1), _MOST_VARIANTS)


def _give_graphs(task: Task, train: Graphs, val: Graphs) -> None:
    ranges = [each for each in (train.value_range(), val.value_range()) if each]
    ignored = recorded_ignore(train.ignored) if train.ignored else (train.settings or {}).get("ignore")
    task.train, task.val, task.label_names = train, val, train.label_names
    task.record = replace(
        task.record,
        recipe=train.settings and train.settings | {"ignore": ignored},
        training=task.record.training | {"spaced": all("spacing" in train[index] for index in range(len(train)))},
        node_columns=train.columns.node,
        edge_columns=train.columns.edge,
        value_range=ranges[0].over(ranges) if ranges else None,
        palette=train.palette if task.labels_are_classes else None,
    )


def _say_what_is_left_out(samples: list[Listed], record: ModelRecord, ignore: Ignore) -> None:
    if unread := sorted({split for _, split, _ in samples if split not in (None, "train", "val", "test")}, key=str):
        tqdm.write(f"Training does not read the split {' or '.join(map(str, unread))}.", sys.stderr)
    if ignore is None and (ignored := (record.recipe or {}).get("ignore")) not in (None, []):
        tqdm.write(f"Pixels with the label {ignored} count as unlabelled.", sys.stderr)
