"""A recipe's fields as the keywords of other functions."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, fields
from inspect import Parameter
from typing import Any, TypedDict, TypeVar

from spixgraph.graph.recipe import Recipe, Spec

Function = TypeVar("Function", bound=Callable[..., Any])


class GraphFields(TypedDict, total=False):
    """The fields that apply once there are regions."""

    edges: str
    node_features: Sequence[Spec]
    edge_features: Sequence[Spec]
    slots: bool
    grid_shape: Sequence[int] | None
    volume: bool
    bands: int | Sequence[int] | None
    eight_bit: bool
    backbone_folder: str | None
    device: str
    channel_axis: int | None
    histogram_range: Sequence[Any] | None
    spacing: Sequence[float] | None
    pre_transform: Callable[[Any], Any] | None


class FurtherFields(GraphFields, total=False):
    """All but the count and the method."""

    method_options: Mapping[str, Any]
    connectivity: int


class MethodFields(FurtherFields, total=False):
    """All but the count."""

    method: Spec


class RecipeFields(MethodFields, total=False):
    n_segments: int


def lists_fields(names: Collection[str], owner: type = Recipe, is_open: bool = False) -> Callable[[Function], Function]:
    """Show in `help()` the keywords that a function's or a class's `**` takes: these fields of a dataclass.

    Args:
        is_open: It takes further keywords too.
    """

    def decorate(function: Function) -> Function:
        called = vars(function)["__init__"] if inspect.isclass(function) else function
        signature = inspect.signature(called)
        *named, rest = signature.parameters.values()
        given = len(named)
        for each in fields(owner):
            if each.name in names and each.name not in signature.parameters:
                default = None if each.default is MISSING else each.default
                named.append(Parameter(each.name, Parameter.KEYWORD_ONLY, default=default, annotation=each.type))
        function.__doc__ = _with_entries(function.__doc__, owner, [each.name for each in named[given:]])
        vars(called)["__signature__"] = signature.replace(parameters=named + [rest] * is_open)
        return function

    return decorate


def _with_entries(text: str | None, owner: type, names: list[str]) -> str | None:
    """The docstring with the owner's own words for these fields, before its entry for `**`."""
    if text is None:
        return None
    entries = re.findall(r"^    (\w+)(:.*(?:\n        .*)*)", inspect.getdoc(owner) or "", re.MULTILINE)
    listed = "".join(f"    {name}{words}\n" for name, words in entries if name in names)
    before, stars, after = inspect.cleandoc(text).partition("    **")
    return before + listed + stars + after
