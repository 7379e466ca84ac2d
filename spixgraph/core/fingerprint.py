"""Record settings as JSON, so that any change to them shows, a user's functions included."""

import functools
import hashlib
import inspect
import json
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from spixgraph.core.arrays import is_tensor, to_numpy

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[1]}{os.sep}",
)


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
        return (
            code,
            value.__defaults__,
            value.__kwdefaults__,
            cells,
            _used(value.__globals__ | dict(cells), _names(code)),
        )
    if inspect.isclass(value):
        own = [each for each in value.__mro__ if each is value or not _is_installed(sys.modules.get(each.__module__))]
        return [{name: item for name, item in vars(each).items() if _matters(name, item)} for each in own]
    if isinstance(value, property):
        return value.fget
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    return type(value), getattr(value, "__dict__", None)


def _is_installed(module: Any) -> bool:
    """A script in a notebook has no file, and neither has a module that is built in."""
    file = getattr(module, "__file__", None)
    return file.startswith(_INSTALLED) if file else getattr(module, "__name__", "") in sys.builtin_module_names


def _matters(name: str, item: Any) -> bool:
    return inspect.isfunction(item) or not name.startswith(("__", "_abc"))


def _used(scope: Mapping[str, Any], names: list[str], seen: tuple[Any, ...] = ()) -> dict[str, Any]:
    """The values with these names, also inside the user's own modules, as in `helpers.SCALE`."""
    used = {name: scope[name] for name in names if name in scope}
    for name, item in used.items():
        if inspect.ismodule(item) and not _is_installed(item) and item not in seen:
            used[name] = _used(vars(item), names, (*seen, item))
    return used


def _names(code: CodeType) -> list[str]:
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)]
    return [*code.co_names, *code.co_freevars, *inner]
