"""The names of the classes in plain folders of label maps, where a tool left them in a file."""

from contextlib import suppress
from pathlib import Path

import msgspec

from spixgraph.datasets.layouts.annotated import class_name
from spixgraph.datasets.layouts.table import read_table
from spixgraph.datasets.layouts.text import read_typed
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder


class _Description(msgspec.Struct):
    labels: dict[str, int | str]


def _of_roboflow(path: Path) -> dict[int, str]:
    return {int(label): class_name(name) for _, (label, name) in read_table(path, ["pixel_value"])[1]}


def _of_nnunet(path: Path) -> dict[int, str]:
    """Version 1 and the Medical Segmentation Decathlon put the label first, and version 2 the name."""
    labels = read_typed(path, _Description, "nnU-Net's dataset.json").labels
    pairs = labels.items() if all(map(str.isdecimal, labels)) else zip(labels.values(), labels, strict=True)
    return {int(label): class_name(name) for label, name in pairs}


_READERS = {"_classes.csv": _of_roboflow, "dataset.json": _of_nnunet}


def conventions_in(root: Folder) -> Conventions:
    """Files that disagree name nothing."""
    found = []
    for folder in root.below():
        for file in _READERS.keys() & folder.files:
            with suppress(OSError, ValueError):  # Other programs use these names too.
                found.append(_READERS[file](Path(folder.location, file)))
    if not found or not found[0] or found.count(found[0]) < len(found):
        return Conventions()
    ignored = tuple(label for label, name in found[0].items() if name == "ignore")
    return Conventions(label_names=found[0], ignore=ignored or None)
