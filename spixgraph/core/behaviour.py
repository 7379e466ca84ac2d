"""What decides how a function or an object behaves, for its fingerprint."""

import dataclasses
import enum
import functools
import inspect
import logging
import os
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from spixgraph.core.syntax import syntax_of

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[1]}{os.sep}",
)
_IMMUTABLE = 1 << 8  # The flag of types that are written in C.


def parts(value: Any) -> Any:
    """The values that stand for `value`. They are the same in every version of Python, given a function's source."""
    if inspect.isfunction(value):
        return _function_parts(value)
    if inspect.isclass(value):
        return _class_parts(value)
    if inspect.isbuiltin(value):
        return _package(value.__module__), None if inspect.ismodule(value.__self__) else value.__self__
    match value:
        case CodeType():
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        case enum.Enum():
            return type(value), value.name, value.value
        case functools.cached_property():
            return value.func
        case logging.Logger():
            return value.name
        case re.Pattern():
            return value.pattern, value.flags
        case deque():
            return list(value)
        case functools.partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case property():
            return value.fget
        case ModuleType():
            return None
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    if state := object.__getstate__(value):
        return type(value), state
    return type(value), None if "0x" in (text := repr(value)) else text  # A value that is written in C.


def _function_parts(function: FunctionType) -> Any:
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            cells[name] = cell.cell_contents
    module = function.__globals__.get("__name__")
    if _is_standard(module):
        return getattr(function, "__wrapped__", None) or (_package(module), cells or None)
    if code.co_filename.startswith(_INSTALLED):  # Its package's version stands for all that it calls.
        return _package(module), function.__module__, cells
    used = _used(function.__globals__ | cells, _names(code))
    return syntax_of(code) or code, function.__defaults__, function.__kwdefaults__, used


def _class_parts(kind: type) -> Any:
    module = sys.modules.get(kind.__module__)
    # A class that `exec` or a factory makes can name a library as its module, and still be the user's.
    if _is_installed(module) and (kind.__flags__ & _IMMUTABLE or getattr(module, kind.__name__, None) is kind):
        # The standard library's classes move between its modules.
        return None if _is_standard(kind.__module__) else (_package(kind.__module__), kind.__module__)
    members = {name: item for name, item in vars(kind).items() if _is_written(kind, name, item)}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return kind.__bases__, members, [(each.name, each.default_factory) for each in fields]


def _is_written(kind: type, name: str, item: Any) -> bool:
    """False for what Python adds to a class, an enumeration, a dataclass or a named tuple."""
    if issubclass(kind, enum.Enum) and name.startswith("_") and name.endswith("_") and not name.startswith("__"):
        return name == "_member_map_"
    if "_fields" in vars(kind) and name in ("__new__", "_make", "_replace", "_asdict"):
        return False
    if not name.startswith("__"):
        return not name.startswith("_abc")
    if name.startswith("__annotate") or not inspect.isfunction(item := inspect.unwrap(item)):
        return False
    return not (item.__code__.co_qualname.startswith("__create_fn__") or _is_standard(item.__globals__.get("__name__")))


def _is_standard(module: str | None) -> bool:
    root = (module or "").partition(".")[0]
    return root in sys.stdlib_module_names and _is_installed(sys.modules.get(root))


def _package(module: str | None) -> Any:
    root = (module or "").partition(".")[0]
    return root.lstrip("_") if _is_standard(root) else (root, getattr(sys.modules.get(root), "__version__", None))


def _is_installed(module: Any) -> bool:
    """A script in a notebook has no file, and neither has a module that is built in."""
    file = getattr(module, "__file__", None)
    return str(file).startswith(_INSTALLED) if file else getattr(module, "__name__", "") in sys.builtin_module_names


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
