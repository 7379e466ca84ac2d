"""Libraries that only some users install."""

from importlib import import_module
from typing import Any


class MissingExtraError(ImportError):
    """It stops a whole job where one bad image would not, and a command prints it plainly."""


def need(module: str, extra: str) -> Any:
    """The module, or an error that names the command which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0].replace("_", "-")
        raise MissingExtraError(f'this needs {library}. In the source folder, run: pip install ".[{extra}]"') from error
