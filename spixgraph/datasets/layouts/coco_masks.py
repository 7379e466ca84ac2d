"""One image's COCO annotations, drawn by pycocotools."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from spixgraph.core.arrays import size_text
from spixgraph.core.extras import need
from spixgraph.datasets.layouts.annotated import Annotated, Maps, Shape, check_points
from spixgraph.graph.targets import IGNORED

Id = int | float | str | None
_COMPRESSED = re.compile(r"[0-o]*[0-O]")


class Annotation(msgspec.Struct, gc=False):
    """The outline stays text until its image is built. That saves most of the time and memory of opening a file."""

    id: Any = None
    image_id: Id = None
    category_id: Any = None
    iscrowd: Any = 0
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Rle(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


_OUTLINE = msgspec.json.Decoder(list[list[float]] | _Rle | None, strict=False)


def key_of(value: Any) -> str:
    """Some tools write an id as a number in one place and as text in another."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class CocoSample(Annotated):
    size: tuple[Any, Any]
    annotations: list[Annotation]
    labels: dict[str, int]  # By category.

    def drawn_on(self) -> Shape | None:
        try:
            return msgspec.convert(self.size, Shape, strict=False) if all(self.size) else None
        except msgspec.ValidationError:
            raise ValueError(f"its height and width are {self.size} in the JSON file. Write whole numbers.") from None

    def details(self) -> Any:
        return self.drawn_on(), msgspec.json.encode([self._parsed(each) for each in self.annotations]).decode()

    def _parsed(self, annotation: Annotation) -> tuple[int, bool, list[list[float]] | _Rle]:
        what = f"annotation {annotation.id}"
        if (label := self.labels.get(key_of(annotation.category_id))) is None:
            raise ValueError(f"{what} has the category {annotation.category_id!r}. Add that to the file's categories.")
        try:
            outline = _OUTLINE.decode(annotation.segmentation)
        except msgspec.DecodeError as error:
            raise ValueError(f"{what} has neither polygons nor RLE: {error}. Mend or delete it.") from None
        if not outline:
            raise ValueError(f"{what} has no segmentation, and a box does not say which pixels it means. Outline it.")
        return label, annotation.iscrowd not in (0, "0", "", None), outline

    def maps(self, shape: Shape) -> Maps:
        coco = need("pycocotools.mask", "coco")
        objects = []
        for number, annotation in enumerate(self.annotations, 1):
            label, is_crowd, outline = self._parsed(annotation)
            what = f"annotation {annotation.id}"
            rle = (_checked if isinstance(outline, _Rle) else _from_polygons)(coco, outline, shape, what)
            if rle is not None:
                objects.append((not is_crowd, -int(coco.area(rle)), number, label, rle))
        # RLE runs down the columns, so the maps are painted on their side.
        dtype = np.int16 if max(len(objects), *self.labels.values(), 0) < 1 << 15 else np.int64
        classes, instances = np.zeros((2, *shape[::-1]), dtype)
        for is_single, _, number, label, rle in sorted(objects, key=lambda each: each[:3]):
            left, top, width, height = map(int, coco.toBbox(rle))
            box = np.s_[left : left + width, top : top + height]
            inside = coco.decode(rle).T[box].view(bool)
            np.copyto(classes[box], label, where=inside)
            np.copyto(instances[box], number if is_single else IGNORED, where=inside)
        return Maps(classes.T, instances.T)


def _from_polygons(coco: Any, polygons: Any, shape: Shape, what: str) -> dict[str, Any] | None:
    for each in polygons:
        if len(each) % 2:
            raise ValueError(f"{what} has a polygon of {len(each)} numbers. Write an x and a y for each point.")
        check_points(np.array(each), shape, what)
    polygons = [each for each in polygons if len(each) > 4]  # The others have no area, and would be read as boxes.
    return coco.merge(coco.frPyObjects(polygons, *shape)) if polygons else None


def _checked(coco: Any, outline: Any, shape: Shape, what: str) -> dict[str, Any]:
    """pycocotools leaves the pixels after the last run uninitialised, so the runs must cover the image."""
    if outline.size != shape:
        raise ValueError(
            f"{what} has RLE of {size_text(outline.size)}, but the image is {size_text(shape)}. Export it again."
        )
    counts, pixels = outline.counts, shape[0] * shape[1]
    rle = {"size": list(shape), "counts": counts}
    if isinstance(counts, list):
        if sum(counts) == pixels and min(counts) >= 0:
            return coco.frPyObjects(rle, *shape)
    elif _COMPRESSED.fullmatch(counts) and _fits(coco, counts, pixels) and not _fits(coco, counts, pixels - 1):
        return rle
    raise ValueError(f"{what} has RLE whose runs do not add up to the image's {pixels} pixels. Export it again.")


def _fits(coco: Any, counts: str, pixels: int) -> bool:
    try:
        coco.decode({"size": [pixels, 1], "counts": counts})
    except ValueError:
        return False
    return True
