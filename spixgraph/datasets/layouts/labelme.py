"""LabelMe: a JSON file of shapes for each image, drawn as LabelMe's own converter draws them."""

import base64
import io
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np
from PIL import Image, ImageDraw

from spixgraph.datasets.layouts.annotated import (
    BACKGROUND,
    BACKGROUND_NAMES,
    Annotated,
    Maps,
    Shape,
    check_points,
    class_name,
)
from spixgraph.datasets.layouts.catalog import Catalog, Request
from spixgraph.datasets.layouts.text import head, heads, read_lines, read_typed
from spixgraph.datasets.naming import furthest, stem
from spixgraph.datasets.samples import Conventions, Loaded, Reading
from spixgraph.datasets.tree import Folder
from spixgraph.graph.targets import IGNORED
from spixgraph.io.files import naming
from spixgraph.io.images import pil_pixels
from spixgraph.io.pillow import open_image

_KEY = re.compile(r'"shapes"\s*:\s*\[\s*[{\]]|"imageData"\s*:')  # The picture may fill the file's beginning.
_SPECIAL = dict.fromkeys(BACKGROUND_NAMES, 0) | {"__ignore__": IGNORED}
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_POINTS = {  # The fewest and the most that each shape has.
    **dict.fromkeys(("rectangle", "circle", "line", "mask"), (2, 2)),
    "polygon": (3, math.inf),
    "oriented_rectangle": (4, 4),
    "linestrip": (1, math.inf),
    "points": (1, math.inf),
    "point": (1, 1),
}


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class _Content(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_data: str | None = None
    image_height: int | None = None
    image_width: int | None = None


def _content(path: str) -> _Content:
    return read_typed(path, _Content, "a LabelMe file")


@dataclass(frozen=True)
class LabelMeSample(Annotated):
    """`image` is the JSON file itself where only that holds the picture."""

    file: str
    size: Shape | None
    labels: dict[str, int]  # Of the names that it uses.

    def files(self) -> tuple[str | None, ...]:
        return (self.file,)

    def details(self) -> Any:
        return self.labels

    def drawn_on(self) -> Shape | None:
        return self.size

    def picture(self, reading: Reading) -> Loaded:
        if self.image != self.file:
            return super().picture(reading)
        return Loaded(pil_pixels(_embedded(_content(self.file).image_data, "its imageData"), reading.bands), [])

    def maps(self, shape: Shape) -> Maps:
        classes, instances = np.zeros((2, *shape), np.int32)
        objects: dict[Any, int] = {}
        for number, each in enumerate(_content(self.file).shapes, 1):
            if (label := self.labels.get(class_name(each.label))) is None:
                raise ValueError(f"its shape {number} has the label {each.label!r}. Add that to labels.txt.")
            inside = _drawn(each, shape, f"its shape {number} ({each.label})")
            instance = number if each.group_id is None else objects.setdefault((label, each.group_id), number)
            np.copyto(classes, label, where=inside)
            np.copyto(instances, instance if label else 0, where=inside)
        return Maps(classes, instances)


def _embedded(text: str | None, what: str) -> Image.Image:
    with naming(what):
        if (image := open_image(io.BytesIO(base64.b64decode(text or "")))) is None:
            raise ValueError("it is no PNG or JPEG in base64. Save the file again in LabelMe.")
        return image


def _drawn(each: _Shape, shape: Shape, what: str) -> np.ndarray:
    kind, points = each.shape_type or "polygon", each.points
    if kind not in _POINTS:
        raise ValueError(f"{what} has the type {kind!r}. Use one of {', '.join(_POINTS)}.")
    if not _POINTS[kind][0] <= len(points) <= _POINTS[kind][1]:
        raise ValueError(f"{what} is a {kind} of {len(points)} points. Draw it again, or delete it.")
    check_points(np.array(points), shape, what)
    canvas = Image.new("L", shape[::-1])
    draw = ImageDraw.Draw(canvas)
    if kind == "mask":
        patch = pil_pixels(_embedded(each.mask, f"the mask of {what}")).any(-1)
        canvas.paste(Image.fromarray(np.asarray(patch, np.uint8)), (int(points[0][0]), int(points[0][1])))
    elif kind == "rectangle":
        draw.rectangle([*np.min(points, 0).tolist(), *np.max(points, 0).tolist()], 1, 1)
    elif kind in ("line", "linestrip"):
        draw.line(points, 1, _LINE_WIDTH)
    elif kind == "circle":
        draw.circle(points[0], math.dist(*points), 1, 1)
    elif kind in ("point", "points"):
        for point in points:
            draw.circle(point, _POINT_RADIUS, 1, 1)
    else:
        draw.polygon(points, 1, 1)
    return np.asarray(canvas).view(bool)


def is_labelme(start: str) -> bool:
    return bool(_KEY.search(start))


def recognise(root: Folder) -> bool:
    return any(is_labelme(start) for folder in root.below() for _, start in heads(folder, ".json"))


def read(request: Request) -> Catalog:
    catalog = Catalog(request, request.tree())
    found = []
    for folder in catalog.root.below():
        beside = {stem(file): folder.prefix + file for file in reversed(folder.images)}
        for file in folder.ending_in(".json"):
            if is_labelme(head(f"{folder.location}/{file}")):
                found.append(_entry(catalog, folder.prefix + file, beside.get(stem(file))))
    samples = [each for each in found if each is not None]
    names = _listed_names(catalog.root) or sorted({name for each in samples for name in each.labels})
    order = [BACKGROUND, *dict.fromkeys(name for name in names if name not in _SPECIAL)]
    labels = {name: label for label, name in enumerate(order)} | _SPECIAL
    for each in samples:
        catalog.add(replace(each, labels={name: labels[name] for name in each.labels if name in labels}))
    fault = "it has no LabelMe file. Annotate it, or move it out of the source."
    return catalog.finish(Conventions("labelme", dict(enumerate(order)), None, ()), lambda path: None, fault)


def _entry(catalog: Catalog, file: str, beside: str | None) -> LabelMeSample | None:
    """A file's sample, whose labels are not numbered yet."""
    location, split = catalog.location(file), catalog.split_at(file)
    try:
        content = _content(location)
        # A pair that was renamed keeps its old `imagePath`, which may now be another image's name.
        is_renamed = beside and Path(beside).stem != PureWindowsPath(content.image_path or "").stem
        image = None if is_renamed else catalog.locate(content.image_path or "", file[: file.rfind("/") + 1])
    except (OSError, ValueError) as error:
        catalog.fail(beside or file, split, str(error))
        return None
    image = image or beside
    if image is None and not content.image_data:
        catalog.unused[file] = f"its image, {content.image_path}, is not there."
        return None
    size = (content.image_height, content.image_width) if content.image_height and content.image_width else None
    name, split = image if image in catalog.images else file, furthest([split, catalog.split_at(image or file)])
    labels = dict.fromkeys(sorted({class_name(each.label) for each in content.shapes}), 0)
    return LabelMeSample(str(name), split, catalog.location(image or file), location, size, labels)


def _listed_names(root: Folder) -> list[str]:
    folder = next((each for each in root.below() if "labels.txt" in each.files), None)
    return list(map(class_name, read_lines(f"{folder.location}/labels.txt"))) if folder else []
