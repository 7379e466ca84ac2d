"""Choose a source's reader."""

from collections.abc import Callable, Mapping
from pathlib import Path

from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.layouts import cityscapes, coco, labelme, lrgb, manifest, sbd, vectors, voc, yolo
from spixgraph.datasets.layouts.catalog import PLAIN, Columns, Request
from spixgraph.datasets.layouts.legends import conventions_in
from spixgraph.datasets.layouts.text import head, heads
from spixgraph.datasets.samples import Source
from spixgraph.datasets.tree import Folder, scan
from spixgraph.io.files import PathLike

_READERS: dict[str, Callable[[Request], Source]] = {
    "voc": voc.read,
    "sbd": sbd.read,
    "cityscapes": cityscapes.read,
    "coco": coco.read,
    "labelme": labelme.read,
    "yolo": yolo.read,
    "csv": manifest.read,
    "vectors": vectors.read,
    "lrgb": lrgb.read,
}
LAYOUTS = ("folders", *_READERS)

# The plain reader would pair these label maps, with the wrong splits or labels.
_BY_FOLDERS = {"voc": voc.recognise, "sbd": sbd.recognise, "cityscapes": cityscapes.recognise}
# These give way to label maps, which were usually drawn from them.
_BY_TEXT = {"coco": coco.recognise, "labelme": labelme.recognise, "yolo": yolo.recognise, "vectors": vectors.recognise}
_BY_SUFFIX = {"coco": (".json",), "yolo": yolo.SUFFIXES, "csv": manifest.SUFFIXES, "vectors": vectors.SUFFIXES}


def open_layout(
    path: PathLike,
    masks: PathLike | None = None,
    *,
    layout: str | None = None,
    columns: Columns | None = None,
    depth: bool = False,
) -> Source:
    """The samples in a folder or an annotation file. `docs/sources.md` shows the layouts.

    Args:
        path: A folder, a COCO file, a YOLO dataset's YAML file, a CSV manifest or a vector file.
        masks: A folder of label maps, a COCO file, or a vector file or a folder of them.
        layout: One of `LAYOUTS`. By default the files say which.
        columns: The user's name for each role's column in a manifest, or for `label` in a vector file.
        depth: The maps are depth maps.
    """
    if layout is not None and layout not in LAYOUTS:
        raise ValueError(f"layout is {layout!r}. Pass one of {', '.join(LAYOUTS)}.")
    if not Path(path).exists():
        raise FileNotFoundError(f"{path} is not a folder or a file.")
    request = Request(
        Path(path).absolute(), None, None if masks is None else Path(masks).absolute(), columns or {}, depth
    )
    if layout is None and request.masks is not None:
        layout = _of_masks(request.path, request.masks)
    if layout != "folders" and not request.path.is_file():
        request = request._replace(root=scan(Path(path).absolute()))
    if layout is None and request.root is not None:
        layout = _named_by_columns(request) or _recognised(request.root, _BY_FOLDERS, path)
        found = layout or _plain_or_text(path, request.root, depth)
        if isinstance(found, FolderSource):
            _check(request, "folders")
            return found
        layout = found
    layout = layout or _of_file(request.path)
    _check(request, layout)
    return FolderSource(path, masks, depth) if layout == "folders" else _READERS[layout](request)


def _check(request: Request, layout: str) -> None:
    for option, is_given, layouts in (
        ("--column", request.columns, ("csv", "vectors")),
        ("--masks", request.masks, ("folders", "coco", "csv", "vectors")),
        ("training on depth", request.depth, ("folders", "csv")),
    ):
        if is_given and layout not in layouts:
            raise ValueError(
                f"{option} goes with --layout {' or '.join(layouts)}, and {request.path} is read as {layout}."
            )


def _of_masks(path: Path, masks: Path) -> str:
    if coco.is_file(masks):
        return "coco"
    if vectors.is_given(masks):
        return "vectors"
    return _of_file(path) if path.is_file() else "folders"


def _of_file(path: Path) -> str:
    if path.suffix.lower() == ".json" and labelme.is_labelme(head(path)):
        return "labelme"
    for layout, suffixes in _BY_SUFFIX.items():
        if path.name.lower().endswith(suffixes):
            return layout
    raise ValueError(
        f"{path} is not a folder, a COCO file, a YOLO dataset's YAML file, a CSV manifest or a vector file. "
        "Pass its folder, or name its layout with --layout."
    )


def _named_by_columns(request: Request) -> str | None:
    root = request.tree()
    if manifest.recognise(root):
        return "csv"
    if request.columns and vectors.files_in(root):
        return "vectors"
    return "csv" if request.columns and any(root.ending_in(manifest.SUFFIXES)) else None


def _recognised(root: Folder, layouts: Mapping[str, Callable[[Folder], bool]], path: PathLike) -> str | None:
    found = [layout for layout, recognise in layouts.items() if recognise(root)]
    if len(found) > 1:
        raise ValueError(f"{path} has the files of {' and '.join(found)}. Choose one, as in --layout {found[0]}.")
    return found[0] if found else None


def _plain_or_text(path: PathLike, root: Folder, depth: bool) -> FolderSource | str:
    """The plain reader, or the name of the layout whose annotations lie beside the images."""
    _refuse_videos(root)
    plain: FolderSource | ValueError
    try:
        plain = FolderSource(path, None, depth, root)
    except ValueError as error:  # It stands only if no other layout explains the folder.
        plain = error
    if isinstance(plain, FolderSource) and (plain.is_paired or depth):
        plain.conventions = plain.conventions if depth else conventions_in(root)
        return plain
    if layout := _recognised(root, _BY_TEXT, path):
        root.forget()
        return layout
    _refuse_boxes(root)
    if isinstance(plain, ValueError):
        raise plain
    return plain


def _refuse_videos(root: Folder) -> None:
    for folder in root.below():
        if (
            folder.children
            and folder.find("JPEGImages")
            and (folder.find("ImageSets") or folder.find("SegmentationObject"))
        ):
            maps = folder.find("SegmentationObject") or folder.find("Annotations")
            masks = f" with --masks {maps.location}" if maps and not maps.is_empty else ""
            raise ValueError(
                f"{folder.location} has the layout of DAVIS, or of Pascal VOC without SegmentationClass. Pass "
                f"{folder.location}/JPEGImages{masks}, which gives no splits, or list the splits in a CSV manifest."
            )


def _refuse_boxes(root: Folder) -> None:
    for folder in root.below():
        for file, start in heads(folder, ".xml"):
            if "<annotation" in start and ("<object" in start or "<image" in start):
                raise ValueError(
                    f"{folder.location}/{file} has Pascal VOC's boxes or CVAT's XML, which give no label maps. Export "
                    f"the outlines as COCO, or as VOC's segmentation masks. {PLAIN}"
                )
