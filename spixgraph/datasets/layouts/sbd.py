"""The Semantic Boundaries Dataset: Pascal VOC's classes on more images, in MATLAB files."""

from dataclasses import dataclass

import numpy as np

from spixgraph.datasets.layouts import voc
from spixgraph.datasets.layouts.annotated import Annotated, Maps, Shape, with_objects
from spixgraph.datasets.layouts.catalog import PLAIN, Catalog, Request
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder
from spixgraph.io.files import naming


@dataclass(frozen=True)
class SbdSample(Annotated):
    classes: str
    objects: str | None

    def files(self) -> tuple[str | None, ...]:
        return self.classes, self.objects

    def maps(self, shape: Shape) -> Maps:
        classes = _segmentation(self.classes, "GTcls")
        return Maps(classes, with_objects(classes, _segmentation(self.objects, "GTinst")) if self.objects else None)


def _segmentation(path: str, variable: str) -> np.ndarray:
    from scipy.io import loadmat

    with naming(path):
        content = loadmat(path, variable_names=[variable])
        if variable not in content:
            raise ValueError(f"it has no variable {variable}, as the files of SBD do.")
        return content[variable]["Segmentation"][0, 0].astype(np.int32)


def _home(root: Folder) -> Folder | None:
    for each in root.below():
        if (classes := each.find("cls")) and each.find("img") and any(classes.ending_in(".mat")):
            return each
    return None


def recognise(root: Folder) -> bool:
    return _home(root) is not None


def read(request: Request) -> Catalog:
    root = request.tree()
    if (home := _home(root)) is None:
        raise ValueError(f"{request.path} has no img beside cls, as SBD does. {PLAIN}")
    catalog = Catalog(request, root)
    lists = [f"{home.location}/{file}" for file in ("train.txt", "val.txt", "test.txt") if file in home.files]
    voc.add_listed(catalog, home, ("img", "cls", "inst"), lists, SbdSample)
    return catalog.finish(
        Conventions("sbd", dict(enumerate(voc.NAMES)), voc.PALETTE, (voc.VOID,)),
        lambda path: "images without a class map" if path.startswith(home.prefix) or "_RELEASE/" in path else None,
        f"it lies outside SBD's folder. Pass {home.location} alone.",
    )
