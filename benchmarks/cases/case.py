"""What a row is, and the inputs that rows share."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from skimage import data

import spixgraph as sg

SCRATCH = tempfile.TemporaryDirectory(prefix="spixgraph")


class Case(NamedTuple):
    name: str
    peer: str
    prepare: Callable[[Any], tuple[Callable[[], Any], Callable[[], Any]]]


def fresh_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


@dataclass
class Photo:
    height: int
    width: int
    count: int

    @property
    def size(self) -> int:
        return self.height * self.width

    @cached_property
    def image(self) -> np.ndarray:
        """A photograph, or several side by side so that a large image has real detail."""
        if self.height <= 400:
            return np.array(Image.fromarray(data.coffee()).resize((self.width, self.height)))
        row = np.hstack([data.coffee(), data.astronaut()[:400], data.rocket()[:400]])
        return np.pad(row, ((0, self.height), (0, self.width), (0, 0)), "symmetric")[: self.height, : self.width].copy()

    @cached_property
    def graph(self) -> Any:
        return sg.image_to_graph(self.image, self.count)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.graph.label_map.numpy()

    @cached_property
    def hierarchy(self) -> Any:
        return sg.agglomerate(self.graph, 1 - self.graph.edge_attr[:, 1])

    @cached_property
    def truth(self) -> np.ndarray:
        return np.roll(self.hierarchy.cut(n_regions=20), 2, 0)

    @cached_property
    def file(self) -> Path:
        path = fresh_folder() / "photo.jpg"
        Image.fromarray(self.image).save(path, quality=90)
        return path


@cache
def photos() -> dict[str, Photo]:
    return {
        "64x64": Photo(64, 64, 100),
        "600x400": Photo(400, 600, 600),
        "1.2 MP": Photo(949, 1265, 1000),
        "12 MP": Photo(3000, 4000, 10_000),
    }


def with_nodes(count: int) -> Photo:
    side = 8 * math.isqrt(count)
    return Photo(side, side, count)
