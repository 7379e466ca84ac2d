"""A recipe's fields as the keywords of other functions."""

import inspect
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
    """Show in `help()` the keywords that a function's `**` takes: these fields of a dataclass.

    Args:
        is_open: It takes further keywords too.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        for each in fields(owner):
            if each.name in names and each.name not in signature.parameters:
                default = None if each.default is MISSING else each.default
                named.append(Parameter(each.name, Parameter.KEYWORD_ONLY, default=default, annotation=each.type))
        vars(function)["__signature__"] = signature.replace(parameters=named + [rest] * is_open)
        return function

    return decorate
