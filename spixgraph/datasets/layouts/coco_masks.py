"""One image's COCO annotations, as the masks of pycocotools' `annToMask`."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from spixgraph.core.arrays import size_text
from spixgraph.core.extras import need
from spixgraph.datasets.layouts.annotated import Annotated, Maps, Shape, check_points
from spixgraph.datasets.layouts.rle import decompressed, painted
from spixgraph.graph.targets import IGNORED

Id = int | float | str | None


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
        objects = []
        for number, annotation in enumerate(self.annotations, 1):
            label, is_crowd, outline = self._parsed(annotation)
            lengths = _lengths(outline, shape, f"annotation {annotation.id}")
            objects.append((lengths, label, IGNORED if is_crowd else number))
        objects.sort(key=lambda each: (each[2] != IGNORED, -each[0][1::2].sum()))
        return Maps(*painted(shape, objects))


def _lengths(outline: list[list[float]] | _Rle, shape: Shape, what: str) -> np.ndarray:
    if not isinstance(outline, _Rle):
        return _from_polygons(outline, shape, what)
    if outline.size != shape:
        raise ValueError(
            f"{what} has RLE of {size_text(outline.size)}, but the image is {size_text(shape)}. Export it again."
        )
    counts = decompressed(outline.counts.encode()).tolist() if isinstance(outline.counts, str) else outline.counts
    if sum(counts) != (pixels := shape[0] * shape[1]) or min(counts) < 0:
        raise ValueError(f"{what} has RLE whose runs do not add up to the image's {pixels} pixels. Export it again.")
    return np.array(counts, np.int64)


def _from_polygons(polygons: list[list[float]], shape: Shape, what: str) -> np.ndarray:
    for each in polygons:
        if len(each) % 2:
            raise ValueError(f"{what} has a polygon of {len(each)} numbers. Write an x and a y for each point.")
        check_points(np.array(each), shape, what)
    polygons = [each for each in polygons if len(each) > 4]  # The others have no area, and would be read as boxes.
    coco = need("pycocotools.mask", "coco")
    return decompressed(coco.merge(coco.frPyObjects(polygons, *shape))["counts"] if polygons else b"")
