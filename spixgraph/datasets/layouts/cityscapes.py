"""Cityscapes: `leftImg8bit` with `gtFine` or `gtCoarse`, mapped to the 19 classes that its benchmark scores."""

import re
from dataclasses import dataclass

import numpy as np

from spixgraph.datasets.layouts.annotated import Annotated, Maps, Shape
from spixgraph.datasets.layouts.catalog import PLAIN, Catalog, Request
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder
from spixgraph.graph.targets import IGNORED
from spixgraph.io.labels import read_labels

VOID = 255
# By the id in `labelIds`, in the order of the training ids.
CLASSES = {
    7: ("road", 128, 64, 128),
    8: ("sidewalk", 244, 35, 232),
    11: ("building", 70, 70, 70),
    12: ("wall", 102, 102, 156),
    13: ("fence", 190, 153, 153),
    17: ("pole", 153, 153, 153),
    19: ("traffic light", 250, 170, 30),
    20: ("traffic sign", 220, 220, 0),
    21: ("vegetation", 107, 142, 35),
    22: ("terrain", 152, 251, 152),
    23: ("sky", 70, 130, 180),
    24: ("person", 220, 20, 60),
    25: ("rider", 255, 0, 0),
    26: ("car", 0, 0, 142),
    27: ("truck", 0, 0, 70),
    28: ("bus", 0, 60, 100),
    31: ("train", 0, 80, 100),
    32: ("motorcycle", 0, 0, 230),
    33: ("bicycle", 119, 11, 32),
}
_FIRST_THING, _FIRST_INSTANCE = 24, 1000
_TRAINING_IDS = np.full(256, VOID, np.uint8)
_TRAINING_IDS[list(CLASSES)] = range(len(CLASSES))
_MAP = re.compile(r"([^/]+)_gt(Fine|Coarse)_(\w+)\.png$")
_IMAGE = re.compile(r"([^/]+)_leftImg8bit\.\w+$")


@dataclass(frozen=True)
class CityscapesSample(Annotated):
    classes: str
    objects: str | None
    is_mapped: bool

    def files(self) -> tuple[str | None, ...]:
        return self.classes, self.objects

    def maps(self, shape: Shape) -> Maps:
        classes = read_labels(self.classes)
        classes = classes if self.is_mapped else _TRAINING_IDS.take(classes, mode="clip")
        if self.objects is None:
            return Maps(classes)
        objects = read_labels(self.objects)
        # People or vehicles that were outlined as a group have their class's id.
        return Maps(classes, np.where((objects >= _FIRST_THING) & (objects < _FIRST_INSTANCE), IGNORED, objects))


def recognise(root: Folder) -> bool:
    return any(_MAP.search(file) for each in root.below() for file in each.images[:4])


def read(request: Request) -> Catalog:
    catalog = Catalog(request, request.tree())
    if own := next((each for each in catalog.root.below() if "label_colors.txt" in each.files), None):
        raise ValueError(
            f"{own.location}/label_colors.txt gives other classes than Cityscapes'. Export them as COCO or Pascal VOC."
        )
    maps = {found.groups(): path for path in catalog.images if (found := _MAP.search(path))}
    images = {path: found[1] for path in catalog.images if (found := _IMAGE.search(path))}
    if not (maps and images):
        raise ValueError(
            f"{request.path} has no {'leftImg8bit' if maps else 'gtFine'} files. Pass the folder that holds "
            f"Cityscapes' leftImg8bit and gtFine. {PLAIN}"
        )
    catalog.claim(*maps.values())
    kinds = [(grade, kind) for grade in ("Fine", "Coarse") for kind in ("labelIds", "labelTrainIds")]
    withheld = set()
    for path, key in images.items():
        # `train_extra` has coarse labels only, and is no part of the benchmark's training set.
        split = "train_extra" if "/train_extra/" in f"/{path}" else catalog.split_at(path)
        grade, kind = next((each for each in kinds if (key, *each) in maps), (None, None))
        if split == "test" or (kind is None and split == "train_extra"):
            withheld.add(path)
        elif kind is not None:
            classes, objects = (maps.get((key, grade, each)) for each in (kind, "instanceIds"))
            files = catalog.location(path), catalog.location(str(classes)), objects and catalog.location(objects)
            catalog.add(CityscapesSample(path, split, *files, kind == "labelTrainIds"))

    def why_unused(path: str) -> str | None:
        if path in withheld:
            return "images without usable labels"
        return "other views or maps" if re.search(r"_\d{6}_\d{6}_", path) and path not in images else None

    names = {label: name for label, (name, *_) in enumerate(CLASSES.values())}
    palette = [value for each in CLASSES.values() for value in each[1:]]
    fault = "it has no gtFine_labelIds.png of its name. Unpack that, or move the image out of the source."
    return catalog.finish(Conventions("cityscapes", names, palette, (VOID,)), why_unused, fault)
