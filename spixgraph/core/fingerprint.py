"""Record settings as JSON, so that any change to them shows, a user's functions included."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from spixgraph.core.arrays import is_tensor, to_numpy
from spixgraph.core.behaviour import parts


def digest(value: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def array_digest(array: np.ndarray) -> str:
    content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
    return digest([array.dtype.str, array.shape, content])


def describe(value: Any, _seen: frozenset[int] = frozenset()) -> Any:
    """`value` as JSON. A function becomes its name and a hash of its code and of the values it refers to."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) or is_tensor(value):
        return {"array": array_digest(to_numpy(value))}
    if id(value) in _seen:
        return None
    seen = _seen | {id(value)}
    if isinstance(value, Mapping):
        return {str(key): describe(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(describe(item, seen)) for item in value)
    if isinstance(value, os.PathLike | bytes | range | slice | complex):
        return repr(value)
    name = getattr(value, "__qualname__", getattr(value, "__name__", type(value).__qualname__))
    return {"function": name, "fingerprint": digest(describe(parts(value), seen))}
