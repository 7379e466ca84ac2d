"""Record settings as JSON, so that any change to them shows, a user's functions included."""

import functools
import hashlib
import inspect
import json
import os
import sys
import sysconfig
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np

from spixgraph.core.arrays import is_tensor, to_numpy

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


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
    return {"function": name, "fingerprint": digest(describe(_parts(value), seen))}


def _parts(value: Any) -> Any:
    """What decides how a function or an object behaves."""
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.ismodule(value):
        return None
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if inspect.isfunction(value):
        code = value.__code__
        cells = inspect.getclosurevars(value).nonlocals
        if code.co_filename.startswith(_INSTALLED):  # Its package's version stands for all that it calls.
            package = sys.modules.get(value.__module__.partition(".")[0])
            return value.__module__, getattr(package, "__version__", None), cells
        used = {name: value.__globals__[name] for name in _names(code) if name in value.__globals__}
        return code, value.__defaults__, value.__kwdefaults__, cells, used
    if inspect.isclass(value):
        return {name: item for name, item in vars(value).items() if inspect.isfunction(item)}
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    return type(value), getattr(value, "__dict__", None)


def _names(code: CodeType) -> list[str]:
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)]
    return [*code.co_names, *inner]
