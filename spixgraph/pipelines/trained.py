"""What all trained models share: a network, and the recipe of the graphs that it reads."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from spixgraph.core.arrays import listed, size_text
from spixgraph.core.lazy import cached_property
from spixgraph.core.spacing import steps_of
from spixgraph.core.values import ValueRange
from spixgraph.graph.columns import Columns
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.recipe_changes import has_shared_scale, recipe_changes
from spixgraph.graph.recipe_records import RECORDED_FIELDS
from spixgraph.io.files import PathLike
from spixgraph.models.folder import SHIPPED, find_model
from spixgraph.models.loading import load_network
from spixgraph.models.own_networks import NetworkFactory, is_same_network, own_network
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.registry import find_task

_NO_SPACING = "the model learned without a spacing, and {}. Pass the images without spacing=, or train it again."
_EIGHT_BIT = ValueRange("uint8", 0, 1, 1)


class TrainedModel:
    """The base of `Segmenter` and `Predictor`.

    Attributes:
        network: The torch module, in evaluation mode.
        record: What `model.json` says of it.
        columns: The names of the features that it reads.
    """

    command: ClassVar[str]  # The class and the command that run this kind of model.
    learns_from_graphs: ClassVar[bool] = True  # Otherwise from pixels, and any superpixels suit it.

    def __init__(
        self,
        network: nn.Module,
        record: ModelRecord,
        recipe: Recipe | None = None,
        backbone_folder: PathLike | None = None,
        *,
        name: str = "model",
        strict: bool = True,
    ) -> None:
        self.network, self.record = network.eval(), record
        self.columns = Columns(tuple(record.node_columns), tuple(record.edge_columns))
        self._given_recipe, self._backbone_folder, self._name, self._strict = recipe, backbone_folder, name, strict

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: PathLike,
        *,
        backbone_folder: PathLike | None = None,
        device: str | None = None,
        recipe: Recipe | None = None,
        network: NetworkFactory | None = None,
        pre_transform: Callable[[Any], Any] | None = None,
        strict: bool = True,
    ) -> Self:
        """Load a shipped model by its name, or one from a folder that `train` wrote.

        No file holds code, so pass again any of your own that the model was trained with.

        Args:
            name_or_folder: "fast", "accurate", "dmmss" and so on, or a folder.
            backbone_folder: A folder with the backbone's `model.safetensors`, in place of the hub.
            device: By default CUDA where there is one.
            recipe: The recipe that it was trained with, if that holds functions of yours. For `fast` and the other
                models that learned from pixels, any other superpixels to use.
            network: The function that `train` was given as `network=`.
            pre_transform: The transform that its graphs were built with.
            strict: Refuse another recipe, and images whose values are in another unit, than it learned from.

        Returns:
            The model, ready to call on an image.
        """
        folder = find_model(name_or_folder)
        record = ModelRecord.read(folder)
        task = find_task(record.task)
        if task.predictor.command != cls.command:
            raise ValueError(f"this model was trained for {record.task!r}. Use {task.predictor.command}.")
        if record.own_network != (network is not None):
            raise ValueError(
                f"{folder} was trained with your own network, and no file holds code. Pass the same function again "
                "as network= (--network module:function)."
                if record.own_network
                else f"{folder} has a built-in network. Leave out network= (--network)."
            )
        make = task.make_network if network is None else lambda *_: own_network(network, record)
        loaded = load_network(folder, record, make, device, backbone_folder)
        if network is not None and strict and not is_same_network(record, network):
            raise ValueError(
                f"network= makes other layers, or another forward, than {folder} was trained with. "
                "If the change is meant, pass strict=False (--no-strict)."
            )
        if pre_transform is not None:
            recipe = replace(
                recipe or _recorded_recipe(record, strict, pre_transform=None), pre_transform=pre_transform
            )
        name = folder.name if folder.parent == SHIPPED else str(folder.absolute())
        model = task.predictor(loaded, record, recipe, backbone_folder, name=name, strict=strict)
        if recipe is not None:
            _ = model.recipe  # A wrong one is refused now, and not with the first image.
        return model

    @property
    def config(self) -> dict[str, Any]:
        """`record` as a dict."""
        return self.record.to_dict()

    @property
    def device(self) -> torch.device:
        """Where the network is."""
        return next(self.network.parameters()).device

    @property
    def file_suffix(self) -> str:
        """The kind of file that holds its results without loss."""
        return ".tif" if self.recipe.volume else ".png"

    @cached_property
    def recipe(self) -> Recipe:
        """How this model turns an image into a graph."""
        recorded, given = self._learned_recipe, self._given_recipe
        recipe = given or _recorded_recipe(self.record, self._strict)
        folder = recipe.backbone_folder if self._backbone_folder is None else str(self._backbone_folder)
        recipe = replace(recipe, backbone_folder=folder, device=str(self.device))
        if recorded is not None:
            recipe = _as_learned(recipe, recorded)
            if self._strict and self.learns_from_graphs:
                self._check_recipe(recipe.to_dict(), "the recipe")
        if self._strict and self.record.value_range:
            recipe = replace(recipe, value_range=ValueRange(*self.record.value_range))
        if self._ignores_spacing:
            recipe = replace(recipe, file_spacing="ignore")
        elif self._strict and self.record.training["spaced"]:
            recipe = replace(recipe, file_spacing="require")
        return self._completed(recipe)

    @property
    def _learned_recipe(self) -> dict[str, Any] | None:
        return self.record.recipe or self.record.training.get("origin")

    @property
    def _ignores_spacing(self) -> bool:
        """Models of pixels do, and those that were trained before there was a spacing, or on such a dataset."""
        recorded = self.record.recipe
        is_earlier = "spaced" not in self.record.training or (recorded is not None and "spacing" not in recorded)
        return is_earlier or not self.learns_from_graphs

    def for_image(self, image: object, spacing: Sequence[float] | None = None) -> Self:
        # This model with the spacing of one image, as in `Recipe.for_image`.
        if (recipe := self.recipe.for_image(image, spacing)) is self.recipe:
            return self
        if self._strict and self._ignores_spacing and steps_of(recipe.spacing):
            raise ValueError(_NO_SPACING.format(f"spacing is {spacing!r}"))
        model = copy.copy(self)
        model.recipe = recipe
        return model

    def for_source(self, channel_axis: int | None, spacing: Sequence[float] | None) -> Self:
        # This model for files whose axes or spacing the user has stated.
        model = copy.copy(self if spacing is None else self.for_image(None, spacing))
        if channel_axis is not None:
            model.recipe = replace(model.recipe, channel_axis=channel_axis)
        return model

    def for_loaded_images(self) -> Self:
        # This model for arrays whose bands are chosen already, and come last.
        model = copy.copy(self)
        model.recipe = self.recipe.after_loading()
        return model

    def _completed(self, recipe: Recipe) -> Recipe:
        return recipe

    @property
    def _reads_edges(self) -> bool:
        return self.record.own_network or bool(self.record.network.get("edge_channels"))

    def check_columns(self, columns: Columns | list[Columns], edges: bool = True) -> None:
        """Refuse graphs whose features are not those that the model was trained on.

        Args:
            columns: A graph's `columns`, or a batch's list of them.
            edges: Check those of the edges too.
        """
        for each in set(columns) if isinstance(columns, list) else [columns]:
            for kind in ("node", "edge")[: 1 + edges]:
                ours, theirs = getattr(self.columns, kind), getattr(each, kind)
                if len(ours) == len(theirs) and (self._learned_recipe or {}).get("pre_transform"):
                    pairs = zip(ours, theirs, strict=True)  # As a dataset's `transform`, it kept the columns' names.
                    theirs = tuple(own if name.startswith("transform_") else name for own, name in pairs)
                if ours != theirs and all(ours) and all(theirs):  # Ready graphs may have columns without names.
                    raise ValueError(
                        f"the {kind} columns are ({listed(theirs)}), but the model was trained on ({listed(ours)}). "
                        "Build the graphs with the model's recipe, or pass the images."
                    )

    def check_graphs(
        self, columns: Columns, settings: Mapping[str, Any] | None, values: ValueRange | None, as_stored: bool
    ) -> None:
        # Refuse a dataset whose graphs were not made as those that the model learned from.
        self.check_columns(columns, self._reads_edges)
        recorded = self._learned_recipe
        if not self._strict or settings is None or recorded is None:
            return
        self._check_recipe(settings, "the dataset")
        chosen = [each["bands"] for each in (recorded, settings)]
        if as_stored and any(isinstance(each, list) for each in chosen):
            ours, theirs = (each if isinstance(each, list) else list(range(each or 0)) for each in chosen)
            if ours and ours != theirs:
                raise ValueError(
                    f"the dataset has the bands {theirs} of its images, and the model learned from {ours}. "
                    "If those show the same, pass strict=False (--no-strict)."
                )
        if self.record.training.get("spaced") and "spacing" not in settings:
            raise ValueError("the model learned with a spacing, and the dataset has none. Build it into a new folder.")
        learned = ValueRange(*self.record.value_range) if self.record.value_range else None
        if recorded["eight_bit"] and not settings["eight_bit"] and not (values and values.is_unit):
            raise ValueError(
                f"the dataset's values are {values or 'not 8-bit'}, but the model learned from 8-bit images. "
                "Build it with eight_bit=True (--eight-bit), or pass the images."
            )
        if learned and (found := _EIGHT_BIT if settings["eight_bit"] else values):
            learned.check(found, "the images'")

    def _check_recipe(self, found: Mapping[str, Any], whose: str) -> None:
        unread = ("bands", "eight_bit", "spacing", *["edge_features"] * (not self._reads_edges))
        fields = {
            key: found[key] for key in (*RECORDED_FIELDS, "versions", "weights") if key in found and key not in unread
        }
        if changes := recipe_changes(self._learned_recipe or {}, fields):
            advice = (
                "Pass the weights that it was trained with."
                if changes.keys() <= {"weights", "versions"}
                else "Use the model's recipe, or pass strict=False (--no-strict) to run it on other graphs."
            )
            if "grid_shape" in changes and (grid := (self._learned_recipe or {})["grid_shape"]):
                advice = f"Build the graphs with --grid {size_text(grid)}."
            raise ValueError(
                f"{whose} differs from what the model learned from ({'; '.join(changes.values())}). {advice}"
            )

    def _as_batch(self, graph: Data) -> Batch:
        """A checked copy on the network's device, as training gave them to it."""
        if "columns" in graph:
            self.check_columns(graph.columns, self._reads_edges)
        for key, names in (("x", self.columns.node), ("edge_attr", self.columns.edge))[: 1 + self._reads_edges]:
            if (width := graph[key].size(-1) if key in graph else 0) != len(names):
                raise ValueError(f"the graph's {key} has {width} columns, but the model was trained on {len(names)}.")
        if self._strict and self._ignores_spacing and "spacing" in graph:
            raise ValueError(_NO_SPACING.format("the graph has one"))
        bare = copy.copy(graph)
        if not isinstance(bare, Batch):
            del bare["pixel_index"], bare["pixel_mask"]
            bare = Batch.from_data_list([bare])
        return bare.to(self.device)


def _recorded_recipe(record: ModelRecord, strict: bool, **changes: Any) -> Recipe:
    if record.recipe is None:
        raise ValueError("this model learned from ready graphs. Give it graphs, or pass their Recipe as recipe=.")
    unchecked = {"weights": {}, "versions": {"method": 0}, "shared_scale": has_shared_scale(record.recipe)}
    return Recipe.from_dict(record.recipe if strict else record.recipe | unchecked, **changes)


def _as_learned(recipe: Recipe, recorded: Mapping[str, Any]) -> Recipe:
    """The recipe with all that the training images settled."""
    # Format 1 recorded no range, since its bins covered 0..1 for all images.
    bounds = recorded.get("histogram_range", (0, 1) if recipe.has_histogram else None)
    return replace(
        recipe,
        bands=recipe.selected_bands or recorded["bands"],
        eight_bit=recorded["eight_bit"],
        histogram_range=recipe.histogram_range or bounds,
        grid_shape=recipe.grid_shape or recorded["grid_shape"],
        spacing=recipe.spacing or recorded.get("spacing"),
        shared_scale=has_shared_scale(recorded),
    )
