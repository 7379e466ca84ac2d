"""Writes docs/api.md from the docstrings. Run it after changing a public name, signature or summary."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import spixgraph

PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

Every public name after `import spixgraph as sg`, with its signature and summary. `help(name)` explains the arguments.
`python docs/make_api.py` writes this page from the docstrings.
"""


def public_names() -> dict[str, dict[str, Any]]:
    """Each module's objects by name. An object stands only under the first module that exports it."""
    modules = {"sg": spixgraph} | {f"sg.{name}": each for name, each in _exports(spixgraph) if inspect.ismodule(each)}
    found: dict[str, dict[str, Any]] = {}
    for title, module in modules.items():
        seen = {id(each) for objects in found.values() for each in objects.values()}
        found[title] = {name: each for name, each in _exports(module) if callable(each) and id(each) not in seen}
    return found


def _exports(module: ModuleType) -> list[tuple[str, Any]]:
    names = getattr(module, "__all__", None) or [
        name for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__
    ]
    return [(name, getattr(module, name)) for name in sorted(names, key=str.lower) if not name.startswith("_")]


def summary(thing: Any) -> str:
    """The first paragraph, from the source: `__doc__` may be inherited, or made up by a dataclass."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    return " ".join((ast.get_docstring(definition) or "").partition("\n\n")[0].split())


def _signature(function: Any) -> str:
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name not in ("self", "cls")]
    return str(inspect.Signature(bare))


def _members(kind: type) -> Iterator[str]:
    """The methods and properties that the package defines and documents, and how a layer is called."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("spixgraph"):
            members |= vars(base)
    for name, member in members.items():
        is_property = isinstance(member, property | cached_property)
        function = next((getattr(member, key) for key in ("fget", "func", "__func__") if hasattr(member, key)), member)
        if not inspect.isfunction(function) or (name.startswith("_") and name != "__call__"):
            continue
        if function.__doc__ or name == "forward":
            text = f": {summary(function)}" if function.__doc__ else ""
            yield f"  - `.{name}{'' if is_property else _signature(function)}`{text}"


def render() -> str:
    lines = [HEADER]
    for title, objects in public_names().items():
        lines += [f"## {title}", ""] if objects else []
        for name, thing in objects.items():
            is_class = inspect.isclass(thing)
            lines.append(f"- **`{name}`**`{_signature(thing.__init__ if is_class else thing)}`: {summary(thing)}")
            lines += _members(thing) if is_class else []
        lines += [""] if objects else []
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
