"""Options as frozen dataclasses, checked against their annotations."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from os import PathLike, fspath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints


class Between(NamedTuple):
    least: float
    most: float = math.inf


class OneOf(NamedTuple):
    choices: tuple[str, ...]


Count = Annotated[int, Between(1)]
Dropout = Annotated[float, Between(0, 0.99)]


@dataclass(frozen=True)
class TaskOptions:
    """The base of a task's options. Each value is checked against its field's type, and numbers are converted to it.

    Example:
        >>> from dataclasses import dataclass
        >>> import spixgraph as sg
        >>> @dataclass(frozen=True)
        ... class Options(sg.training.TaskOptions):
        ...     margin: float = 0.5
        >>> Options(margin=1).margin
        1.0
    """

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for name in (each.name for each in fields(self)):
            object.__setattr__(self, name, _checked(getattr(self, name), name, hints[name]))


@dataclass(frozen=True)
class Settings(TaskOptions):
    """How to optimise. Each task has its own defaults.

    Attributes:
        epochs: Passes over the training data.
        batch_size: Examples a step, in each process.
        learning_rate: The peak rate, after a short warm-up.
        weight_decay: For the matrices and filters. Biases and norms have none.
        optimizer: "adamw", with gradients clipped to length 1; plain "adam"; or "sgd" with momentum 0.9.
        schedule: How the rate falls: "cosine"; "poly" as (1 - progress) ** 0.9; or "halving" after each
            eighth of the epochs.
        seed: Fixes the first weights, the order, the augmentation and any drawn split.
        patience: Stop after this many epochs without a better validation score.
        mixed_precision: Compute in bfloat16 on hardware that has it.

    Example:
        >>> import spixgraph as sg
        >>> sg.training.Settings(epochs=20, batch_size=8, learning_rate=2e-3).optimizer
        'adamw'
    """

    epochs: Count
    batch_size: Count
    learning_rate: Annotated[float, Between(1e-30, 1e6)]
    weight_decay: Annotated[float, Between(0, 1e6)] = 0.05
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    schedule: Literal["cosine", "poly", "halving"] = "cosine"
    seed: Annotated[int, Between(0)] = 0
    patience: Count | None = None
    mixed_precision: bool = True


def _checked(value: Any, name: str, hint: Any) -> Any:
    if get_origin(hint) in (Union, UnionType):
        kinds = [each for each in get_args(hint) if each is not NoneType]
        if (value is None and NoneType in get_args(hint)) or len(kinds) > 1:
            return value
        hint = kinds[0]
    kind, rule = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, None)
    choices = rule.choices if isinstance(rule, OneOf) else get_args(kind) if get_origin(kind) is Literal else None
    if choices is not None and value not in choices:
        raise ValueError(f"{name} is {value!r}. Choose from {', '.join(map(str, choices))}.")
    if kind in (int, float):
        return _number(value, name, kind, rule if isinstance(rule, Between) else Between(-math.inf))
    if kind is str and isinstance(value, PathLike):
        return fspath(value)
    if kind in (str, bool) and not isinstance(value, kind):
        raise ValueError(f"{name} is {value!r}. Pass {'a text' if kind is str else 'true or false'}.")
    return value


def _number(value: Any, name: str, kind: type, bounds: Between) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if is_number and bounds.least <= value <= bounds.most and (kind is float or value % 1 == 0):
        return kind(value)
    limits = f" from {bounds.least:g}" * math.isfinite(bounds.least) + f" to {bounds.most:g}" * math.isfinite(
        bounds.most
    )
    raise ValueError(f"{name} is {value!r}. Pass a {'whole ' * (kind is int)}number{limits}.")
