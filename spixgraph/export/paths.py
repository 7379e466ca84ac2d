"""Keep an export from replacing a file that it reads."""

from pathlib import Path

from spixgraph.io.files import PathLike


def check_not_input(path: PathLike, source: PathLike | None) -> None:
    if source is not None and Path(path).exists() and Path(path).samefile(source):
        raise ValueError(f"the result would replace the input {source}. Choose another name or folder for it.")
