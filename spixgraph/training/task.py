"""What the tasks share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from spixgraph.core.arrays import as_count
from spixgraph.models.folder import save_model


class Task:
    """One thing to learn: its network, loss and metrics. The loop does the rest.

    Attributes:
        pipeline: The class that runs the trained model.
        recipe: The name of the default recipe for images.
        variants: The default number of versions of each training image, or None to go by the data's size.
        reads_images: It learns from pixels, and not from stored graphs.
        reads_depth: Its targets are depth maps.
        repeats: How many times an epoch takes each image.
        settings: Its defaults for `Settings`.
        options: Its own options, with their defaults.
        choices: What some of them can be.
    """

    pipeline: ClassVar[Any]
    recipe: ClassVar[str]
    variants: ClassVar[int | None] = None
    reads_images: ClassVar[bool] = False
    reads_depth: ClassVar[bool] = False
    repeats: ClassVar[int] = 1
    settings: ClassVar[dict[str, Any]]
    options: ClassVar[dict[str, Any]]
    choices: ClassVar[dict[str, tuple[str, ...]]] = {}

    model: nn.Module

    def __init__(self, train: Any, val: Any, device: torch.device, record: dict[str, Any]) -> None:
        self.train, self.val, self.device, self.config = train, val, device, record
        self.examples = self.repeats * len(train)

    @classmethod
    def with_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """All the options, checked before any long work."""
        given = {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
        for name, value in given.items():
            if name not in cls.options:
                raise ValueError(f"the task has no option {name!r}. It takes: {', '.join(cls.options)}.")
            if name in cls.choices:
                if value not in cls.choices[name]:
                    raise ValueError(f"{name} is {value!r}. Choose from {', '.join(cls.choices[name])}.")
            elif isinstance(cls.options[name], str | bool):
                if type(value) is not type(cls.options[name]):
                    raise ValueError(f"{name} is {value!r}. Pass a value like {cls.options[name]!r}.")
            elif isinstance(cls.options[name], float):
                if not isinstance(value, int | float) or not 0 <= value < 1:
                    raise ValueError(f"{name} is {value!r}. Pass a number from 0 to below 1.")
            elif value is not None or name not in ("num_bases", "num_classes"):
                as_count(value, name)
        return cls.options | dict(given)

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        """The loss on these training examples. All randomness must come from torch's generator."""
        raise NotImplementedError

    def pace(self, parameter: str) -> float:
        """This parameter's share of the learning rate."""
        return 1.0

    def validate(self) -> dict[str, float]:
        """Metrics on the validation data. The epoch with the highest "score" is kept."""
        raise NotImplementedError

    @staticmethod
    def evaluate(trained: Any, dataset: Any, /) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        save_model(folder, self.config | {"validation": metrics}, self.model)

    def finish(self, folder: Path) -> None:
        """Make any choices on the validation data that cost too much for each epoch. `folder` has the best one."""


def scored_by(name: str, metrics: Mapping[str, Any]) -> dict[str, float]:
    """The single numbers among `metrics`, with one of them as the score."""
    return {"score": metrics[name]} | {key: value for key, value in metrics.items() if isinstance(value, float)}


def need_truths(has_truths: bool | None, depth: bool = False) -> None:
    if has_truths is False:
        kind, folder = ("depth", "depth") if depth else ("label", "masks")
        raise ValueError(
            f"the data has no {kind} maps. Keep them in a folder `{folder}` beside `images`, or pass --masks."
        )
