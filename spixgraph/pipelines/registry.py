"""The one table of tasks. Training fills it, and loading a model looks up the model's task in it."""

from importlib import import_module
from typing import Any

# Each module adds its tasks when it is imported, so a program loads only those that it uses.
_BUILT_IN = {
    **dict.fromkeys(("fast", "accurate", "contours"), "refine"),
    "merge": "merge",
    "dmmss": "dmmss",
    "foreground": "foreground",
    "nodes": "nodes",
    "graphs": "graphs",
    **dict.fromkeys(("semantic", "depth"), "dense"),
    **dict.fromkeys(("ssn", "hcssn", "ssn_lite", "seal"), "superpixels"),
}
_TASKS: dict[str, Any] = {}


def register_task(name: str, task: type) -> None:
    """A later task replaces one of the same name, as when a notebook's cell runs again. Ours cannot be replaced."""
    if name in _BUILT_IN and task.__module__ != _module_of(name):
        raise ValueError(f"{name!r} is a built-in task. Choose another name.")
    _TASKS[name] = task


def find_task(name: str) -> Any:
    """Look up a task, for instance to read the `help` of its `Options`.

    Args:
        name: As `train` takes it.

    Returns:
        Its subclass of `Task`.

    Example:
        >>> import spixgraph as sg
        >>> sg.training.find_task("nodes").Options().layer
        'offset'
    """
    if name in _BUILT_IN:
        import_module(_module_of(name))
    if name not in _TASKS:
        raise ValueError(
            f"task is {name!r}. Choose from {', '.join(_BUILT_IN | _TASKS)}, or first import the module that "
            "defines your Task."
        )
    return _TASKS[name]


def _module_of(name: str) -> str:
    return f"spixgraph.training.tasks.{_BUILT_IN[name]}"
