"""What `model.json` says about a model."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from torch import nn

from spixgraph.models.folder import CONFIG, read_config, save_model


@dataclass(frozen=True)
class ModelRecord:
    """All that a model needs beside its weights. A field that a task has no use for keeps its default.

    Attributes:
        task: The name of the task that trained it.
        network: The arguments of its network.
        own_network: The network is the user's, and `network` holds only its three numbers of channels.
        recipe: How its graphs are made, as `Recipe.to_dict` gives it. None if it learned from ready graphs.
        node_columns, edge_columns: The names of the features that it reads.
        value_range: The fields of a `ValueRange`, if it learned from images that were not 8-bit.
        options: The task's options, for a task that learns from graphs.
        training: The settings, the number of examples, and any images that were held out.
        validation: The scores of the epoch that was kept.
        classes, class_names, palette: Each output's label; its name, if known; the masks' palette.
        graph_target: For whole graphs: "class", "labels" if several of `classes` can hold, or "numbers" to regress.
        target_mean, target_std: The network gives those numbers standardised by these.
        threshold, merging: A segmenter's default cut, and its arguments for `agglomerate`.
        calibration: A bias, and the weights of the edge features' log-odds.
        gates, contours: For DMMSS, the fields of `Gates`, and its contour model's name or arguments.
        size, crop: The side of the training images, or of their crops.
        range, whole_numbers: For depth, the nearest and farthest bin, and whether the maps held whole numbers.

    Example:
        >>> import spixgraph as sg
        >>> record = sg.Segmenter.from_pretrained("fast").record
        >>> record.task, record.threshold
        ('fast', 0.37)
    """

    task: str
    network: dict[str, Any] = field(default_factory=dict)
    own_network: bool = False
    recipe: dict[str, Any] | None = None
    node_columns: tuple[str, ...] = ()
    edge_columns: tuple[str, ...] = ()
    value_range: tuple[Any, ...] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)
    classes: tuple[Any, ...] = ()
    class_names: tuple[str, ...] = ()
    graph_target: str = "class"
    target_mean: tuple[float, ...] = ()
    target_std: tuple[float, ...] = ()
    palette: list[int] | None = None
    threshold: float = 0.5
    merging: dict[str, float] = field(default_factory=dict)
    calibration: tuple[float, ...] = ()
    gates: dict[str, float] = field(default_factory=dict)
    contours: str | dict[str, Any] | None = None
    size: int = 0
    crop: int = 0
    range: tuple[float, ...] = ()
    whole_numbers: bool = False

    @classmethod
    def read(cls, folder: Path) -> "ModelRecord":
        stored = read_config(folder)
        try:
            values: dict[str, Any] = {
                each.name: tuple(stored[each.name]) if each.default == () else stored[each.name]
                for each in fields(cls)
                if each.name in stored
            }
            return cls(**values)
        except TypeError as error:
            raise ValueError(f"{folder / CONFIG} is damaged: {error}") from error

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON values.

        Returns:
            The task, and the fields that differ from their defaults.
        """
        unset = vars(ModelRecord(""))
        return {name: value for name, value in vars(self).items() if value != unset[name] or name in _ALWAYS}

    def save(self, folder: Path, network: nn.Module, half: bool = False) -> None:
        save_model(
            folder,
            self.to_dict() | ({"threshold": self.threshold} if self.merging or self.gates else {}),
            network,
            half,
        )


_ALWAYS = ("network", "recipe", "node_columns", "edge_columns")
