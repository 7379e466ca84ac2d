"""The field's standard layouts, recognised by the files that define them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from spixgraph.datasets.naming import stem
from spixgraph.datasets.samples import Source
from spixgraph.datasets.tree import Folder
from spixgraph.io.files import PathLike

_FILES_TRIED, _BYTES_READ = 8, 1 << 16  # There may be a million such files, or one of a gigabyte.
_COCO_NAME = re.compile(r"(instances|panoptic|stuff|person_keypoints)_\w+\.json|.*\.coco\.json")
_YOLO_LINE = re.compile(r"\d+( +[01](\.\d*)?(e-\d+)?){4,} *(\r?\n|$)")


def _heads(folder: Folder, suffix: str) -> Iterator[tuple[str, str]]:
    """The names and beginnings of a folder's first few files of one kind."""
    for file in islice((file for file in folder.files if file.lower().endswith(suffix)), _FILES_TRIED):
        path = Path(folder.location, file)
        with suppress(OSError):
            if path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as opened:
                    yield file, opened.read(_BYTES_READ)


def _voc_folders(folder: Folder) -> str | None:
    found = filter(None, map(folder.find, ("SegmentationClass", "SegmentationObject", "ImageSets")))
    return next((each.name for each in found), None) if folder.children and folder.find("JPEGImages") else None


def _cityscapes(folder: Folder) -> str | None:
    if folder.name in ("gtFine", "gtCoarse"):
        return "."
    return next((file for file in folder.images[:_FILES_TRIED] if "_gtFine_" in file or "_gtCoarse_" in file), None)


def _voc_xml(folder: Folder) -> str | None:
    return next((file for file, head in _heads(folder, ".xml") if "<annotation" in head and "<object" in head), None)


def _coco(folder: Folder) -> str | None:
    for file, head in _heads(folder, ".json"):
        keys = set(re.findall(r'"(images|annotations|categories|file_name|image_id)"\s*:', head))
        if _COCO_NAME.fullmatch(file) or (len(keys) > 1 and keys & {"images", "annotations"}):
            return file
    return None


def _labelme(folder: Folder) -> str | None:
    found = (file for file, head in _heads(folder, ".json") if re.search(r'"shapes"\s*:\s*\[', head))
    return next(found, None)


def _yolo(folder: Folder) -> str | None:
    for file, head in _heads(folder, ".txt"):
        if _YOLO_LINE.match(head) and ("labels" in folder.location.lower() or stem(file) in map(stem, folder.images)):
            return file
    return None


Finder = Callable[[Folder], str | None]  # The file or folder in it that defines a layout.

# Their label maps would pair or build, with the wrong splits or labels.
WITH_LABEL_MAPS: dict[str, Finder] = {"Pascal VOC or DAVIS": _voc_folders, "Cityscapes": _cityscapes}
# Their annotations are text, which is harmless beside label maps that were drawn from it.
WITH_TEXT: dict[str, Finder] = {"COCO": _coco, "LabelMe": _labelme, "YOLO": _yolo, "Pascal VOC": _voc_xml}


def refuse_layouts(root: Folder, layouts: dict[str, Finder]) -> None:
    for folder in root.below():
        for layout, find in layouts.items():
            if (folder.files or layouts is WITH_LABEL_MAPS) and (found := find(folder)):
                raise ValueError(
                    f"{root.location} has the {layout} layout ({Path(folder.prefix, found)}), which is not read yet. "
                    + _advice(folder, find)
                )


def _advice(folder: Folder, find: Finder) -> str:
    pairs = 'in Python pass {"train": [(image, label map), ...], "val": [...]}'
    if find is _voc_folders:
        maps = next(filter(None, map(folder.find, ("SegmentationClass", "SegmentationObject", "Annotations"))), None)
        masks = f" with --masks {maps.location}" if maps and not maps.is_empty else ""
        return f"Pass {folder.location}/JPEGImages{masks}, which gives no splits. To keep its splits, {pairs}."
    if find is _cityscapes:
        return f"For graphs without labels, pass its leftImg8bit folder. For labels, {pairs}."
    return (
        f"Draw its annotations as label maps and pass those with --masks, or {pairs}. For graphs without labels, "
        "pass a folder that holds only the images, or in Python a list of their paths."
    )


LAYOUTS = ("folders", "voc", "sbd", "coco", "cityscapes", "labelme", "yolo", "csv", "vectors")


def open_layout(
    path: PathLike,
    masks: PathLike | None = None,
    *,
    layout: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    depth: bool = False,
) -> Source:
    """The samples in a folder or file, read by the layout that it has or that `layout` names."""
    from spixgraph.datasets.folders import FolderSource

    return FolderSource(path, masks, depth)
