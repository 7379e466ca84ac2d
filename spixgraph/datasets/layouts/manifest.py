"""A CSV file that lists images with their masks, splits, classes, labels or numbers."""

import re
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from spixgraph.core.arrays import listed
from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.layouts import table
from spixgraph.datasets.layouts.catalog import Catalog, Columns, Request
from spixgraph.datasets.layouts.table import column_key
from spixgraph.datasets.layouts.text import head
from spixgraph.datasets.naming import composed, split_of
from spixgraph.datasets.samples import Conventions, FileSample
from spixgraph.datasets.tree import Folder, scan

SUFFIXES = (".csv", ".tsv")
_USUAL = {
    "image": "image file path image_path image_file image_name img img_path filename file_name filepath file_path",
    "mask": "mask mask_path mask_file mask_name segmentation",
    "split": "split subset set",
    "label": "label class category class_name",
    "labels": "labels tags",
    "numbers": "",
    "name": "",
}
_DEPTH = "depth depth_path depth_file"
_TARGETS = ("label", "labels", "numbers")
_IMAGE_WORD = re.compile("image|img|file|path")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,8})(\.0)?")  # pandas writes 2.0 in a column with gaps. 007 is a name.


def recognise(root: Folder) -> bool:
    """A list of files with their sizes or checksums has this name too, and says nothing of the images."""
    others = " ".join(_USUAL[role] for role in ("mask", "split", *_TARGETS)).split() + _DEPTH.split()
    for file in root.files:
        if file.lower() in ("manifest.csv", "manifest.tsv"):
            for line in head(f"{root.location}/{file}").splitlines():
                keys = {column_key(cell.strip('" ')) for cell in re.split(f"[{table.DELIMITERS}]", line)}
                if keys.intersection(others) and any(map(_IMAGE_WORD.search, keys)):
                    return True
    return False


def read(request: Request) -> Catalog:
    path = _file(request.root) if request.root else request.path
    if unknown := sorted(request.columns.keys() - _USUAL.keys()):
        raise ValueError(f"a manifest's column cannot be its {unknown[0]!r}. The roles are {', '.join(_USUAL)}.")
    usual = _USUAL | ({"mask": _DEPTH} if request.depth else {})
    image = _names(request.columns.get("image", usual["image"].split()))
    header, rows = table.read_table(path, [column_key(each) for each in image])
    if not rows:
        raise ValueError(f"{path} has a header and no rows. Write a row for each image.")
    manifest = _Manifest(Catalog(request, request.root or scan(path.parent)), path, header, rows, request, usual)
    for line, row in rows:
        manifest.add(line, row)
    manifest.catalog.has_truths = "mask" in manifest.indices or bool(manifest.paired)
    return manifest.catalog.finish(Conventions("csv"), lambda _: f"images that {path.name} does not list")


def _file(root: Folder) -> Path:
    files = list(root.ending_in(SUFFIXES))
    files = [each for each in files if each.lower().startswith("manifest.")] or files
    if len(files) != 1:
        raise ValueError(f"{root.location} holds {listed(files) or 'no CSV file'}. Pass one manifest as the source.")
    return Path(root.location, files[0])


def _names(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _column_indices(path: Path, header: list[str], columns: Columns, usual: dict[str, str]) -> dict[str, list[int]]:
    """The columns of each role that has any."""
    keys, indices = [column_key(each) for each in header], {}
    for role, names in columns.items():
        for name in _names(names):
            if keys.count(column_key(name)) != 1:
                raise ValueError(f"{path} needs one column {name!r} for the {role}. It has {listed(header, 30)}.")
        indices[role] = [keys.index(column_key(name)) for name in _names(names)]
    taken = {index for each in indices.values() for index in each}
    has_target = not indices.keys().isdisjoint(_TARGETS)
    for role, names in usual.items():
        if role not in indices and not (has_target and role in _TARGETS):
            indices[role] = [index for index, key in enumerate(keys) if key in names.split() and index not in taken]
        if len(indices.get(role, ())) > 1 and not (role in columns and role in ("labels", "numbers")):
            found = [header[index] for index in indices[role]]
            raise ValueError(f"{listed(found)} in {path} could each be the {role}. Pass --column {role}={found[0]}.")
    indices = {role: each for role, each in indices.items() if each}
    if len(targets := [role for role in _TARGETS if role in indices]) > 1:
        raise ValueError(f"{path} gives both {' and '.join(targets)}. Name one, as in --column {targets[0]}=NAME.")
    if "image" not in indices:
        raise ValueError(f"{path} has no column left for the images. Name it with --column image=NAME.")
    return indices


def _in_folders(catalog: Catalog, request: Request, indices: dict[str, list[int]]) -> dict[str, FileSample]:
    """Each image's label map and class as the folders give them, for a manifest that has no column of masks."""
    if "mask" in indices and request.masks:
        raise ValueError("the manifest has a column of masks, and --masks names others. Drop one of the two.")
    if "mask" in indices or not (request.masks or request.root or indices.keys().isdisjoint(_TARGETS)):
        return {}
    start, samples = f"{catalog.root.location}/", []
    with nullcontext() if request.masks else suppress(ValueError):  # The folders need no layout of their own.
        samples = [each for each in FolderSource(start, request.masks, request.depth) if isinstance(each, FileSample)]
    if request.masks and not any(each.truth for each in samples):
        raise ValueError(f"no label map in {request.masks} pairs with an image. List them in a column named mask.")
    return {each.image.removeprefix(start): each for each in samples}


class _Manifest:
    def __init__(
        self,
        catalog: Catalog,
        path: Path,
        header: list[str],
        rows: list[tuple[int, list[str]]],
        request: Request,
        usual: dict[str, str],
    ) -> None:
        self.catalog, self.file, self.header, self.depth = catalog, path.name, header, request.depth
        self.indices = _column_indices(path, header, request.columns, usual)
        plain, start = _in_folders(catalog, request, self.indices), f"{catalog.root.location}/"
        self.paired = {image: each.truth.removeprefix(start) for image, each in plain.items() if each.truth}
        self.classes = {image: each.graph_class for image, each in plain.items()}
        for _, row in rows:
            row += [""] * (len(header) - len(row))  # Some writers drop the empty cells at a row's end.
        numbers = [row[index] for _, row in rows for index in self.indices.get("numbers", ())]
        self.decimal_commas = table.has_decimal_commas(numbers)
        classes = [row[index] for _, row in rows for index in self.indices.get("label", ())]
        self.is_numbered = all(map(_WHOLE.fullmatch, filter(None, classes)))
        if len(indices := self.indices.get("labels", [])) == 1:
            cells = [row[indices[0]] for _, row in rows]
            spaced = next((each for each in cells if " " in each), None)
            if spaced and not any(map(table.SEPARATORS.search, cells)):
                raise ValueError(
                    f"{spaced!r} in {path} may be one label or several. Put ; between labels, or for one class an "
                    f"image pass --column label={header[indices[0]]}."
                )

    def add(self, line: int, row: list[str]) -> None:
        catalog, cells = self.catalog, {role: row[indices[0]] for role, indices in self.indices.items()}
        name = cells.get("name") or cells["image"] or f"line {line}"
        split = split_of(cells["split"]) or cells["split"].lower() or None if "split" in cells else None
        try:
            image = self._located(cells["image"], "image")
            catalog.claim(image)
            name = catalog.name_of(cells.get("name") or image)
            split = split if "split" in cells else catalog.split_at(image)
            mask = self._located(cells["mask"], "mask") if "mask" in cells else self.paired.get(image)
            if self.paired and mask is None:
                raise ValueError("it has no label map of its name. Give it one, or list the masks in a column.")
            catalog.claim(mask or image)
            if any(row[len(self.header) :]):
                raise ValueError("it has more cells than the header. Put quotes around a cell that has a comma.")
            files = catalog.location(image), mask and catalog.location(mask)
            catalog.add(FileSample(name, split, self._target(row, image), *files, self.depth))
        except ValueError as error:
            catalog.fail(name, split, f"line {line} of {self.file}: {error}")

    def _located(self, written: str, role: str) -> str:
        if not written or (path := self.catalog.locate(written, is_map=role == "mask")) is None:
            raise ValueError(f"its {role} {written[:200]!r} is not there. Write its path from the manifest's folder.")
        return path

    def _target(self, row: list[str], image: str) -> Any:
        if (role := next((each for each in _TARGETS if each in self.indices), None)) is None:
            return self.classes.get(image)
        cells = {self.header[index]: row[index] for index in self.indices[role]}
        if role == "numbers":
            return {column: table.as_number(cell, column, self.decimal_commas) for column, cell in cells.items()}
        if len(cells) > 1:
            return tuple(column for column, cell in cells.items() if table.as_truth(cell, column))
        (cell,) = cells.values()
        if role == "labels":
            return table.as_labels(cell)
        return int(float(cell)) if cell and self.is_numbered else composed(cell) or None
