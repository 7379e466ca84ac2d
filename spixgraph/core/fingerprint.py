"""Record settings as JSON, so that any change to them shows, a user's functions included."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spixgraph.core.arrays import is_tensor, to_numpy
from spixgraph.core.behaviour import format_1_parts, parts


def digest(value: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def array_digest(array: np.ndarray) -> str:
    content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
    return digest([array.dtype.str, array.shape, content])


def describe(value: Any) -> Any:
    """`value` as JSON. A function becomes its name and a hash of its code and of the values it refers to."""
    return _described(value, parts, frozenset())


def upgraded(recorded: Any, value: Any) -> Any:
    """`describe(value)` if `recorded` is how format 1 described it under this Python, and otherwise `recorded`."""
    now = describe(value)
    return now if recorded == now or recorded == _described(value, format_1_parts, frozenset()) else recorded


def _described(value: Any, parts_of: Callable[[Any], Any], above: frozenset[int]) -> Any:
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) or is_tensor(value):
        return {"array": array_digest(to_numpy(value))}
    if id(value) in above:
        return None
    seen = above | {id(value)}
    if isinstance(value, Mapping):
        return {str(key): _described(item, parts_of, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item, parts_of, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(_described(item, parts_of, seen)) for item in value)
    if isinstance(value, os.PathLike | bytes | range | slice | complex):
        return repr(value)
    name = getattr(value, "__qualname__", getattr(value, "__name__", type(value).__qualname__))
    return {"function": name, "fingerprint": digest(_described(parts_of(value), parts_of, seen))}
