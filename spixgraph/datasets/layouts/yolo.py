"""YOLO's polygons: a text file for each image, with `data.yaml` for the splits and the names."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml
from PIL import Image, ImageDraw

from spixgraph.core.arrays import listed
from spixgraph.datasets.layouts.annotated import BACKGROUND, Annotated, Maps, Shape
from spixgraph.datasets.layouts.catalog import PLAIN, Catalog, Request
from spixgraph.datasets.layouts.text import heads, read_lines, read_text
from spixgraph.datasets.naming import furthest, split_of, stem
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder, scan

SUFFIXES = (".yaml", ".yml")
_LINE = re.compile(r"\s*\d+(\.0*)?(?P<numbers>([ \t]+-?[01](\.\d*)?(e-\d+)?){4,})[ \t]*(\r?\n|$)")
_NAMES = re.compile(r"^names *:", re.MULTILINE)
_MOST_CLASSES, _MOST_YAML_BYTES = 1 << 16, 1 << 22


@dataclass(frozen=True)
class YoloSample(Annotated):
    file: str | None  # An image without one has no objects.
    count: int

    def files(self) -> tuple[str | None, ...]:
        return (self.file,)

    def maps(self, shape: Shape) -> Maps:
        objects = [self._object(line, shape) for line in (read_lines(self.file) if self.file else ())]
        objects.sort(key=lambda each: -_area(each[1]))
        canvas = Image.new("I", shape[::-1])
        for number, (_, points) in enumerate(objects, 1):
            ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), number, number)
        instances = np.asarray(canvas)
        return Maps(np.array([0, *(label for label, _ in objects)], np.int32)[instances], instances)

    def _object(self, line: str, shape: Shape) -> tuple[int, np.ndarray]:
        what = f"{self.file} has the line {line[:40]!r}"
        try:
            label, *numbers = map(float, line.split())
        except ValueError:
            raise ValueError(f"{what}. Write a class's number, then x and y for each point.") from None
        if len(numbers) < 6 or len(numbers) % 2:
            raise ValueError(f"{what}, which is no polygon. Write x and y for three points or more; a box is not read.")
        if not (label.is_integer() and 0 <= label < self.count):
            raise ValueError(f"{what}, but the classes are 0 to {self.count - 1}. Add its class to the names.")
        points = np.reshape(numbers, (-1, 2))
        if not (np.abs(points - 0.5) <= 1).all():
            raise ValueError(f"{what}. Divide x by the image's width and y by its height.")
        return int(label) + 1, points * shape[::-1]


def _area(points: np.ndarray) -> float:
    x, y = points.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def _lines(root: Folder) -> list[re.Match[str]]:
    """The lines that begin each folder's first few label files."""
    found: list[re.Match[str]] = []
    for folder in root.below():
        for file, start in heads(folder, ".txt"):
            if _LINE.match(start) and ("labels" in folder.location.lower() or stem(file) in map(stem, folder.images)):
                found += filter(None, map(_LINE.match, start.splitlines()))
    return found


def recognise(root: Folder) -> bool:
    return bool(_lines(root))


def read(request: Request) -> Catalog:
    file = _settings_file(request.root) if request.root else request.path
    settings = _settings(file) if file else {}
    catalog = Catalog(request, request.root or scan(_home(request.path, settings)))
    lines = _lines(catalog.root)
    if "kpt_shape" in settings or (lines and all(len(each["numbers"].split()) < 6 for each in lines)):
        raise ValueError(f"{request.path} has YOLO boxes or keypoints, and label maps need polygons. {PLAIN}")
    names, splits = _names(catalog.root, settings, file), _splits(catalog, settings, file)
    texts = {each.prefix + name for each in catalog.root.below() for name in each.ending_in(".txt")}
    files = {path: next((each for each in _label_files(path) if each in texts), None) for path in catalog.images}
    splits = splits or {path: catalog.split_at(path) for path in files}
    labelled = {splits[path] for path, found in files.items() if found and path in splits}
    folders = {Path(path).parent for path, found in files.items() if found}
    for path, found in files.items():
        # Without a label file it has no objects, unless nothing shows that anyone looked at it.
        if found or (splits.get(path, "") in labelled and (splits[path] or Path(path).parent in folders)):
            location = found and catalog.location(found)
            split = splits.get(path) or (catalog.split_at(path) if catalog.split_at(path) != "train" else None)
            catalog.add(YoloSample(path, split, catalog.location(path), location, len(names) or _MOST_CLASSES))
    label_names = {0: BACKGROUND} | {number + 1: name for number, name in enumerate(names)} if names else None
    return catalog.finish(
        Conventions("yolo", label_names, None, ()),
        lambda path: "images of a split without label files" if splits.get(path) == "test" else None,
        "neither it nor the images of its split have label files. Annotate them, or move them out of the source.",
    )


def _label_files(image: str) -> list[str]:
    beside = f"/{image.rpartition('.')[0]}.txt"
    return ["/labels/".join(beside.rsplit("/images/", 1))[1:], beside[1:]]


def _settings_file(root: Folder) -> Path | None:
    found = [
        Path(each.location, file)
        for each in root.below()
        for file, start in heads(each, SUFFIXES)
        if _NAMES.search(start)
    ]
    if len(found) > 1:
        raise ValueError(f"{listed(found)} could each describe the dataset. Pass one of them as the source.")
    return found[0] if found else None


def _settings(file: Path) -> dict[str, Any]:
    try:  # This loader builds only text, lists and dicts, so a class named `no` keeps its name.
        settings = yaml.load(read_text(file, _MOST_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{file} is not YAML: {' '.join(str(error).split())}. Mend it.") from None
    if not isinstance(settings, dict):
        raise ValueError(f"{file} is no YOLO dataset's file. Write its train, val and names.")
    return settings


def _home(file: Path, settings: dict[str, Any]) -> Path:
    stated = settings.get("path")
    home = Path(os.path.normpath(file.parent / stated)) if isinstance(stated, str) else file.parent
    return home if home.is_dir() else file.parent


def _names(root: Folder, settings: dict[str, Any], file: Path | None) -> list[str]:
    if (names := settings.get("names")) is None:
        lists = [
            f"{each.location}/{name}" for each in root.below() for name in each.ending_in(("classes.txt", ".names"))
        ]
        return read_lines(lists[0]) if lists else []
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise ValueError(f"the names in {file} are no list of classes. Write a list, or number them from 0.")
    return names


def _splits(catalog: Catalog, settings: dict[str, Any], file: Path | None) -> dict[str, str | None]:
    """The split of each image that the settings list."""
    members = defaultdict[str, set[str]](set)
    for key, value in settings.items():
        for entry in (value if isinstance(value, list) else [value]) if (split := split_of(key)) else ():
            if file and split and isinstance(entry, str) and entry:
                members[split] |= _listed(catalog, entry, file, _home(file, settings))
    if members["val"] == members["train"]:  # YOLO demands a `val`, so datasets without one repeat `train`.
        del members["val"]
    everything = set().union(*members.values())
    return {path: furthest([split for split, own in members.items() if path in own]) for path in everything}


def _listed(catalog: Catalog, entry: str, file: Path, home: Path) -> set[str]:
    """The images of a folder or a list. Roboflow's paths start a folder too high, and others on another machine."""
    parts = [each for each in PureWindowsPath(entry).parts[bool(PureWindowsPath(entry).anchor) :] if each != ".."]
    tails = [parts[start:] for start in range(len(parts) or 1) if not start or parts[start:] != ["images"]]
    candidates = (
        top.joinpath(*tail)
        for tail in tails
        for top in (home, file.parent)
        if top.is_relative_to(catalog.root.location)
    )
    if (found := next((each for each in candidates if each.exists()), None)) is None:
        catalog.unused[entry] = f"{file.name} names it, and it is not there."
        return set()
    start = os.path.relpath(found, catalog.root.location).replace(os.sep, "/")
    if found.is_dir():
        return {path for path in catalog.images if start == "." or path.startswith(f"{start}/")}
    return {path for line in read_lines(found) if (path := catalog.locate(line, start[: start.rfind("/") + 1]))}
