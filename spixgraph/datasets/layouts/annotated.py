"""An image whose label maps are drawn or decoded from a layout's annotations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spixgraph.core.arrays import as_truths, size_text
from spixgraph.core.fingerprint import digest
from spixgraph.datasets.naming import composed
from spixgraph.datasets.palettes import Palette
from spixgraph.datasets.samples import FileSample, Loaded, Reading
from spixgraph.graph.targets import IGNORED
from spixgraph.io.files import file_digest
from spixgraph.io.pillow import open_image, orientation
from spixgraph.io.raster import upright

BACKGROUND = "background"
BACKGROUND_NAMES = (BACKGROUND, "_background_", "__background__")

Shape = tuple[int, int]


class Maps(NamedTuple):
    classes: np.ndarray
    instances: np.ndarray | None = None
    palette: Palette | None = None


@dataclass(frozen=True)
class Annotated:
    """A `Sample`. Each layout says what its maps depend on, and how to make them."""

    name: str
    split: str | None
    image: str
    graph_class: ClassVar[None] = None

    def files(self) -> tuple[str | None, ...]:
        """The files that hold its annotations and no other image's."""
        return ()

    def details(self) -> Any:
        """Whatever else its maps depend on, as JSON values."""

    def drawn_on(self) -> Shape | None:
        """The height and width that its annotations state."""
        return None

    def maps(self, shape: Shape) -> Maps:
        raise NotImplementedError

    def picture(self, reading: Reading) -> Loaded:
        return self._plain(self.image).load(reading)

    def stamp(self) -> str:
        return " ".join([*(self._plain(path).stamp() for path in self._paths()), digest(self.details())])

    def content_stamp(self) -> str:
        return " ".join([*map(file_digest, self._paths()), digest(self.details())])

    def load(self, reading: Reading) -> Loaded:
        if reading.volume or reading.binarize:
            option = "volume" if reading.volume else "binarize"
            raise ValueError(f"--{option} does not go with a layout's annotations. Drop it, or pass --layout folders.")
        loaded = self.picture(reading)
        shape = loaded.image.shape[0], loaded.image.shape[1]
        stated = self.drawn_on() or shape
        turn = 1 if stated == shape else self._turn(stated, shape)
        classes, instances, palette = self.maps(stated)
        found = [upright(each[..., None], turn)[..., 0] for each in (classes, instances) if each is not None]
        classes, *objects = as_truths(found, shape, "image")
        return loaded._replace(truths=[classes], palette=palette, instances=objects[0] if objects else None)

    def _paths(self) -> list[str]:
        return [self.image, *filter(None, self.files())]

    def _plain(self, path: str) -> FileSample:
        return FileSample(self.name, self.split, None, path, None)

    def _turn(self, stated: Shape, shape: Shape) -> int:
        """The EXIF rotation, for annotations that were drawn on the pixels as they are stored."""
        with Path(self.image).open("rb") as stream:
            turn = orientation(file) if (file := open_image(stream)) else 1
        if turn < 5 or stated != shape[::-1]:
            raise ValueError(
                f"its annotations were drawn on an image of {size_text(stated)}, but it is {size_text(shape)}. "
                "Use the image that was annotated, or export the annotations again."
            )
        return turn


def class_name(written: Any) -> str:
    return "" if written is None else composed(str(written)).strip()


def with_objects(classes: np.ndarray, objects: np.ndarray, void: int | None = None) -> np.ndarray:
    """A map of instances, from one that is 0 outside the objects. There each class is one instance."""
    as_truths([objects], classes.shape, "class map")
    instances = np.where(objects > 0, objects.astype(np.int64) + int(classes.max()), classes)
    return instances if void is None else np.where(objects == void, IGNORED, instances)


def check_points(points: np.ndarray, shape: Shape, what: str) -> None:
    """Rasterisers take time and memory for every step of an outline, inside the image or not."""
    if not (np.abs(points) <= 16 * max(*shape, 256)).all():
        raise ValueError(f"{what} has a point at {np.abs(points).max():g}, far outside the image. Mend or delete it.")
