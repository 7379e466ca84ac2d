"""Pascal VOC: `JPEGImages` beside `SegmentationClass`, also as CVAT and LabelMe export it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spixgraph.core.arrays import listed
from spixgraph.datasets.layouts.annotated import Annotated, Maps, Shape, with_objects
from spixgraph.datasets.layouts.catalog import PLAIN, Catalog, Request
from spixgraph.datasets.layouts.text import read_lines
from spixgraph.datasets.naming import composed, furthest, split_of, stem
from spixgraph.datasets.pairing import ORPHAN
from spixgraph.datasets.palettes import Palette, as_colors
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder
from spixgraph.io.labels import color_labels, read_labels_and_palette

VOID, _VOID_COLOR = 255, (224, 224, 192)
NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "
    "pottedplant sheep sofa train tvmonitor"
).split()
# A label's bits are dealt to red, green and blue in turn, from the highest bit down.
PALETTE = [
    sum((label >> 3 * bit + band & 1) << 7 - bit for bit in range(3)) for label in range(256) for band in range(3)
]
_LABEL_MAP_LINE = re.compile(r"(.+?): *(\d+), *(\d+), *(\d+) *(:.*)?")


@dataclass(frozen=True)
class VocSample(Annotated):
    classes: str
    objects: str | None
    count: int | None  # Of the classes, if they are known.
    colors: tuple[int, ...]  # Each class's, as `read_labels` gives it.
    by_color: bool  # Palette masks too, whose indices may be in any order.

    def files(self) -> tuple[str | None, ...]:
        return self.classes, self.objects

    def details(self) -> Any:
        return self.count, self.colors, self.by_color

    def maps(self, shape: Shape) -> Maps:
        classes, palette = read_labels_and_palette(self.classes)
        if self.count is not None:
            if palette is None or self.by_color:
                classes = self._numbered(as_colors(classes, palette) if palette else classes)
            if (highest := classes.max(where=classes != VOID, initial=0)) >= self.count:
                label = highest if highest < 1 << 24 else f"#{highest & 0xFFFFFF:06x}"
                raise ValueError(
                    f"its mask has the label {label}, which none of the {self.count} classes has. Name the classes "
                    "in labelmap.txt beside JPEGImages, one a line, as in cat:64,0,0."
                )
            classes, palette = np.where(classes < 0, VOID, classes), None
        if self.objects is None:
            return Maps(classes, None, palette)
        return Maps(classes, with_objects(classes, read_labels_and_palette(self.objects)[0], VOID), palette)

    def _numbered(self, labels: np.ndarray) -> np.ndarray:
        table = {_coded(_VOID_COLOR)[0]: VOID} | {color: label for label, color in enumerate(self.colors)}
        values = np.unique(labels)
        return np.array([table.get(each, each) for each in values.tolist()], np.int32)[np.searchsorted(values, labels)]


def _coded(palette: Iterable[int]) -> tuple[int, ...]:
    return tuple(color_labels(np.array(list(palette), np.uint8).reshape(-1, 3)).tolist())


def _homes(root: Folder) -> list[Folder]:
    return [
        each for each in root.below() if each.children and each.find("JPEGImages") and each.find("SegmentationClass")
    ]


def recognise(root: Folder) -> bool:
    return bool(_homes(root))


def read(request: Request) -> Catalog:
    root = request.tree()
    catalog, homes = Catalog(request, root), _homes(root)
    if not homes:
        raise ValueError(f"{request.path} has no JPEGImages beside SegmentationClass, as Pascal VOC does. {PLAIN}")
    legends = [_legend(home) for home in homes]
    if len(homes) > 1 and not (all(home.split for home in homes) and legends.count(legends[0]) == len(homes)):
        raise ValueError(
            f"{request.path} holds {listed([home.prefix for home in homes])}, which may share images between their "
            f"splits. Pass one, such as {homes[-1].location}."
        )
    names, palette, by_color = legends[0]
    count, colors = (len(names), _coded(palette[: 3 * len(names)])) if names else (None, ())

    def sample(name: str, split: str | None, image: str, classes: str, objects: str | None) -> Annotated:
        return VocSample(name, split, image, classes, objects, count, colors, by_color)

    for home in homes:
        lists = home.find("ImageSets/Segmentation") or home.find("ImageSets")
        files = [f"{lists.location}/{file}" for file in lists.ending_in(".txt")] if lists else []
        add_listed(catalog, home, ("JPEGImages", "SegmentationClass", "SegmentationObject"), files, sample)
    inside = tuple(home.prefix for home in homes)
    return catalog.finish(
        Conventions("voc", dict(enumerate(names)), palette, (VOID,)) if names else Conventions("voc"),
        lambda path: "images without a class map" if path.startswith(inside) else None,
        f"it lies outside Pascal VOC's folder. Pass {homes[0].location} alone.",
    )


def add_listed(
    catalog: Catalog, home: Folder, folders: tuple[str, str, str], lists: list[str], sample: Callable[..., Annotated]
) -> None:
    """Add the images of the first folder, with the classes of the second and the objects of the third."""
    images, classes, objects = (_by_key(home.find(name)) for name in folders)
    splits = defaultdict(list)
    for file in lists:
        for line in read_lines(file):
            key = composed(line.strip('"').replace("\\", "/"))
            name = stem(Path(file).name)
            splits[key if key in images else stem(key)].append(split_of(name) or (name if len(lists) > 1 else None))
    for key, paths in images.items():
        found, split = classes.get(key, []), furthest([*splits.get(key, ()), catalog.split_at(paths[0])])
        for path in paths:
            if len(found) == 1:
                instances = catalog.location(objects[key][0]) if key in objects else None
                catalog.add(sample(path, split, catalog.location(path), catalog.location(found[0]), instances))
            elif found or (key in splits and split in ("train", "val")):  # The labels of `test` are not published.
                reason = f"it needs one class map in {folders[1]}; found {listed(found) or 'none'}. Give it one."
                catalog.fail(path, split, reason)
        catalog.claim(*found, *objects.get(key, ()))
    for key in classes.keys() - images.keys():
        catalog.claim(*classes[key], *objects.get(key, ()))
        catalog.unused[classes[key][0]] = ORPHAN


def _by_key(top: Folder | None) -> dict[str, list[str]]:
    """The files below a folder, by the names that split lists give them."""
    found = defaultdict(list)
    for folder in top.below() if top else ():
        for file in folder.maps:
            if not file.endswith(".npy"):  # LabelMe's script saves each map as an array too.
                found[stem(folder.prefix.removeprefix(top.prefix if top else "") + file)].append(folder.prefix + file)
    return dict(found)


def _legend(home: Folder) -> tuple[list[str], Palette, bool]:
    """The classes' names and colours, and whether the colours say which class a pixel has."""
    if "labelmap.txt" in home.files:
        path = f"{home.location}/labelmap.txt"
        names, palette = list[str](), list[int]()
        for line in (each for each in read_lines(path) if not each.startswith("#")):
            if not (found := _LABEL_MAP_LINE.fullmatch(line)) or max(map(int, found.groups()[1:4])) > 255:
                raise ValueError(f"{path} has the line {line!r}. Write a name and a colour, as in cat:64,0,0.")
            names.append(found[1])
            palette += map(int, found.groups()[1:4])
        if len(set(_coded(palette))) < len(names) or len(names) > VOID:
            raise ValueError(f"{path} needs a colour of its own for each class, and at most {VOID} classes.")
        return names, palette, True
    if "class_names.txt" in home.files:
        return [each for each in read_lines(f"{home.location}/class_names.txt") if each != "__ignore__"], PALETTE, False
    # Many datasets borrow the layout for classes of their own.
    first = next(iter(_by_key(home.find("SegmentationClass"))), "")
    is_pascal = "voc" in Path(home.location).name.lower() or re.fullmatch(r"20\d\d_\d{6}", first)
    return NAMES if is_pascal else [], PALETTE, False
