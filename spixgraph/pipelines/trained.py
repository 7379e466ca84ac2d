"""What all trained models share: a network, and the recipe of the graphs that it reads."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import nn

from spixgraph.core.arrays import listed
from spixgraph.core.lazy import cached_property
from spixgraph.graph.columns import Columns
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike
from spixgraph.models.folder import CONFIG, find_model, load_weights, read_config
from spixgraph.models.hardware import pick_device


class TrainedModel:
    def __init__(
        self,
        network: nn.Module,
        config: dict[str, Any],
        recipe: Recipe | None = None,
        backbone_folder: PathLike | None = None,
    ) -> None:
        self.network, self.config = network.eval(), config
        self.columns = Columns(tuple(config["node_columns"]), tuple(config["edge_columns"]))
        self._given_recipe, self._backbone_folder = recipe, backbone_folder

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: PathLike,
        *,
        backbone_folder: PathLike | None = None,
        device: str | None = None,
        recipe: Recipe | None = None,
    ) -> Self:
        """Load a shipped model by its name, or one from a folder that `train` wrote.

        Args:
            backbone_folder: A folder with the backbone's `model.safetensors`, in place of the hub.
            device: By default CUDA where there is one.
            recipe: Needed only if the model's recipe holds functions of yours, which no file can.
        """
        folder = find_model(name_or_folder)
        config = read_config(folder)
        try:
            with torch.random.fork_rng(devices=[]):
                kind = cls._class_for(config["task"])
                network = kind._make_network(config | {"backbone_folder": backbone_folder})
                model = kind(network, config, recipe, backbone_folder)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"{folder / CONFIG} is damaged: {error!r}") from error
        load_weights(folder, model.network)
        model.network.to(pick_device(device))
        return model

    @classmethod
    def _class_for(cls, task: str) -> Any:
        """The class that runs models of this task, or an error if it is not one of ours."""
        raise NotImplementedError

    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def file_suffix(self) -> str:
        """The kind of file that holds its results without loss."""
        return ".tif" if self.config["recipe"]["volume"] else ".png"

    @cached_property
    def recipe(self) -> Recipe:
        """How this model turns an image into a graph."""
        recipe = self._given_recipe or Recipe.from_dict(self.config["recipe"])
        folder = recipe.backbone_folder if self._backbone_folder is None else str(self._backbone_folder)
        learned = {key: self.config["recipe"][key] for key in ("bands", "eight_bit")}
        return replace(recipe, **learned, backbone_folder=folder, device=str(self.device))

    def check_columns(self, columns: Columns | list[Columns], edges: bool = True) -> None:
        """Refuse graphs whose features are not those that the model was trained on."""
        for each in set(columns) if isinstance(columns, list) else [columns]:
            for kind in ("node", "edge")[: 1 + edges]:
                ours, theirs = getattr(self.columns, kind), getattr(each, kind)
                if ours != theirs:
                    raise ValueError(
                        f"the {kind} columns are ({listed(theirs)}), but the model was trained on ({listed(ours)}). "
                        "Build the graphs with the model's recipe, or pass the images."
                    )
