"""Rows of dicts, such as a Hugging Face dataset's."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from PIL import Image

from spixgraph.core.arrays import listed, to_numpy
from spixgraph.datasets.naming import split_of

ROLES = ("image", "mask", "instances", "label", "labels", "numbers", "split", "name")
ColumnNames = Mapping[str, str | Sequence[str]]  # The user's columns for each role.


class RowReader:
    """A role's column has the role's name, unless `columns` gives another."""

    def __init__(self, dataset: Any, first: Mapping[str, Any], columns: ColumnNames) -> None:
        if unknown := [role for role in columns if role not in ROLES]:
            raise ValueError(f"columns names the role {unknown[0]!r}. Choose from {', '.join(ROLES)}.")
        self.dataset, self.columns = dataset, dict[str, Any]({role: role for role in ROLES} | dict(columns))
        taken = {name for names in columns.values() for name in _as_list(names)}
        self.columns |= {role: "" for role in ROLES if role in taken and role not in columns}
        free = first.keys() - taken
        if not columns.keys() & {"mask", "instances"} and "mask" not in free and _is_picture(first.get("annotation")):
            self.columns["mask"] = "" if "annotation" in taken else "annotation"
        # Hugging Face's classifiers call the one class "labels".
        if (
            not columns.keys() & {"label", "labels"}
            and "label" not in free
            and isinstance(first.get("labels"), Integral)
        ):
            self.columns |= {"label": self.columns["labels"], "labels": ""}
        for role in ("image", *columns):
            for name in _as_list(self.columns[role]):
                if name not in first:
                    raise ValueError(
                        f"the rows have no column {name!r}. They have {listed([*first])}. Name the one to use, "
                        f'as in columns={{"{role}": "{next(iter(first), "img")}"}}.'
                    )
        if unread := first.keys() & {"superpixels", "boundaries"}:
            raise ValueError(f"the rows have a column {unread.pop()!r}, which cannot be built yet. Leave it out.")
        self.class_names, self._label_names = (self._names_of(role) for role in ("label", "labels"))

    @classmethod
    def of(cls, dataset: Any, columns: ColumnNames | None) -> "RowReader | None":
        """None if the dataset's items are no rows."""
        first = None
        with suppress(Exception):  # It is reported with its sample.
            first = dataset[0]
        if not isinstance(first, Mapping):
            if columns:
                raise ValueError("columns= names the keys of rows, but this dataset's items are no dicts.")
            return None
        return cls(dataset, first, columns or {})

    def _names_of(self, role: str) -> list[str] | None:
        """A Hugging Face dataset keeps the names of its class numbers among its features."""
        column = self.columns[role]
        feature = (getattr(self.dataset, "features", None) or {}).get(column) if isinstance(column, str) else None
        return getattr(getattr(feature, "feature", feature), "names", None)

    def names_and_splits(self) -> tuple[list[str] | None, list[str | None] | None]:
        """Rows without names are named by their images' paths, if they have such."""
        names, splits = self._column("name"), self._column("split")
        if names is None and (paths := self._column("image", str | os.PathLike)):
            paths = [Path(each).absolute() for each in paths]
            with suppress(ValueError):  # Several drives.
                shared = os.path.commonpath([each.parent for each in paths])
                names = [each.relative_to(shared).as_posix() for each in paths] if len({*paths}) == len(paths) else None
        return (
            names and [str(name) for name in names],
            splits and [None if each in (None, "") else split_of(str(each)) or str(each) for each in splits],
        )

    def _column(self, role: str, kind: Any = object) -> list[Any] | None:
        name, first = self.columns[role], self.dataset[0]
        if name not in first or not isinstance(first[name], kind):
            return None
        if hasattr(self.dataset, "column_names"):  # Its rows would decode every image.
            return list(self.dataset[name])
        values = [self.dataset[index].get(name) for index in range(len(self.dataset))]
        return values if all(isinstance(each, kind) for each in values) else None

    def roles(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The image, its maps, and its class, labels or numbers as "label"."""
        found = {role: row.get(self.columns[role]) for role in ("image", "mask", "instances")}
        targets = [each for each in (self._label(row), self._labels(row), self._numbers(row)) if each is not None]
        if len(targets) > 1:
            raise ValueError("it has more than one of label, labels and numbers. Keep one of them.")
        return found | {"label": targets[0] if targets else None}

    def _label(self, row: Mapping[str, Any]) -> Any:
        label = row.get(self.columns["label"])
        return None if self.class_names and isinstance(label, int) and label < 0 else label  # A hidden test label.

    def _labels(self, row: Mapping[str, Any]) -> list[str] | None:
        column, names = self.columns["labels"], self._label_names
        if not isinstance(column, str):
            return [name for name in column if row[name]]
        if (labels := row.get(column)) is None:
            return None
        values = [labels] if isinstance(labels, str) else to_numpy(labels).reshape(-1).tolist()
        return [names[each] if names and isinstance(each, int) else str(each) for each in values]

    def _numbers(self, row: Mapping[str, Any]) -> dict[str, float] | None:
        column = self.columns["numbers"]
        numbers = row.get(column) if isinstance(column, str) else {name: row[name] for name in column}
        if numbers is not None and not isinstance(numbers, Mapping):
            values = to_numpy(numbers).reshape(-1).tolist()
            numbers = {column: values[0]} if len(values) == 1 else {f"{column}_{n}": v for n, v in enumerate(values)}
        return (
            None
            if numbers is None
            else {str(name): math.nan if each is None else float(each) for name, each in numbers.items()}
        )


def _is_picture(value: Any) -> bool:
    return isinstance(value, Image.Image) or len(getattr(value, "shape", ())) > 1


def _as_list(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
