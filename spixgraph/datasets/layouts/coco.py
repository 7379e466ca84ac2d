"""COCO's instances JSON: as it is published, and as Roboflow and CVAT export it."""

import json
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from spixgraph.core.arrays import listed
from spixgraph.core.extras import need
from spixgraph.datasets.layouts.annotated import BACKGROUND, BACKGROUND_NAMES, class_name
from spixgraph.datasets.layouts.catalog import PLAIN, Catalog, Request
from spixgraph.datasets.layouts.coco_masks import Annotation, CocoSample, Id, key_of
from spixgraph.datasets.layouts.text import head, heads, read_typed
from spixgraph.datasets.naming import GROUND_TRUTH_WORDS, composed, furthest, read_name, stem
from spixgraph.datasets.samples import Conventions
from spixgraph.datasets.tree import Folder, scan
from spixgraph.io.files import RESULT_NOTE

_NAME = re.compile(r"instances_[\w-]+\.json|.*\.coco\.json")
_OTHER_TASKS = ("captions_", "image_info_", "panoptic_", "person_keypoints_", "stuff_")
_KEYS = re.compile(r'"(images|annotations|categories|file_name|image_id|category_id)"\s*:')


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    height: Any = None
    width: Any = None


class _Category(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(lt=2**31 - 1)]
    name: Id = None
    supercategory: Any = None


class _Content(msgspec.Struct):
    images: list[_Image]
    annotations: list[Annotation] = []
    categories: list[_Category] = []


class _File(NamedTuple):
    name: str
    split: str | None
    content: _Content
    paths: list[str]  # Of its images, from the source.


def is_coco(name: str, start: str) -> bool:
    keys = set(_KEYS.findall(start))
    return bool(_NAME.fullmatch(name) or (len(keys) > 1 and keys & {"images", "annotations"}))


def is_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and is_coco(path.name, head(path))


def _has_objects(name: str, start: str) -> bool:
    """For files that the user did not name. Metadata, captions and our own results have COCO's keys too."""
    if not is_coco(name, start) or name.startswith("captions") or RESULT_NOTE in start:
        return False
    with suppress(ValueError, RecursionError):  # In a long file, the annotations may come later.
        json.loads(start)
        return bool(_NAME.fullmatch(name)) or '"category_id"' in start
    return True


def recognise(root: Folder) -> bool:
    return any(_has_objects(*each) for folder in root.below() for each in heads(folder, ".json"))


def read(request: Request) -> Catalog:
    need("pycocotools.mask", "coco")
    chosen = request.masks or (None if request.root else request.path)
    catalog, files = _chosen_file(request, chosen) if chosen else _found_files(request)
    names, labels = _labels([each.content for each in files])
    for file, own in zip(files, labels, strict=True):
        _add(catalog, file, own)

    def why_unused(path: str) -> str | None:
        folder = read_name(Path(path).parent.name)
        is_unlabelled = catalog.split_at(path) == "test" or folder.is_other_split or folder.has(frozenset(["panoptic"]))
        return "images that no annotation file lists" if chosen or is_unlabelled else None

    fault = "no annotation file lists it. Move it out of the source, or pass the JSON file to build what it lists."
    return catalog.finish(Conventions("coco", names, None, ()), why_unused, fault)


def _content(path: Path) -> _Content:
    content = read_typed(path, _Content, "a COCO instances file")
    if content.annotations and all(len(each.segmentation) <= len("null") for each in content.annotations):
        raise ValueError(f"{path} has no polygons or RLE, and boxes give no label maps. Export it with those. {PLAIN}")
    return content


def _chosen_file(request: Request, path: Path) -> tuple[Catalog, list[_File]]:
    """As with a folder, the name of the file that the user passes gives no split."""
    content = _content(path)
    if request.root:
        folders = [
            request.path,
            *_image_folders(request.path, path),
            *(Path(each.location) for each in request.root.below()),
        ]
    else:
        folders = _beside(path)
    if not (found := _images_of(content, folders)):
        raise _not_found(path, content)
    folder, names = found
    catalog = Catalog(request, request.root or scan(folder))
    return catalog, [_File(path.name, None, content, _paths(catalog, folder, names))]


def _found_files(request: Request) -> tuple[Catalog, list[_File]]:
    catalog, files = Catalog(request, root := request.tree()), []
    found = [each.prefix + file for each in root.below() for file in each.ending_in(".json")]
    found = [each for each in found if is_file(Path(catalog.location(each)))]
    wanted = [each for each in found if _has_objects(Path(each).name, head(catalog.location(each)))] or found
    wanted = [each for each in wanted if not Path(each).name.startswith(_OTHER_TASKS)] or wanted
    catalog.unused |= dict.fromkeys(sorted({*found} - {*wanted}), "it holds another task's annotations.")
    error = ValueError(f"{request.path} holds no COCO file. Pass the JSON file, or the folder above it.")
    for name in wanted:
        content = _content(path := Path(catalog.location(name)))
        own = read_name(stem(path.name).removeprefix("instances_").removesuffix(".coco"))
        is_split = own.split or own.ends_in_hint or len(wanted) > 1  # `test_tubes.json` alone is none.
        split = furthest([own.hint if is_split else None, catalog.split_at(name)])
        split = split if split in ("train", "val", "test") else None
        # The images of another split may have the same names.
        others = [each for each in root.below() if each.images]
        others = [each for each in others if not split or catalog.split_at(each.prefix) in (None, split)]
        folders = [each for each in _beside(path) if each.is_relative_to(root.location)]
        located = _images_of(content, folders) or _images_of(content, [Path(each.location) for each in others], True)
        if located and content.annotations:
            files.append(_File(name, split, content, _paths(catalog, *located)))
        else:
            catalog.unused[name] = "it has no annotations." if located else "none of its images is in the source."
            error = error if located else _not_found(path, content)
    if not files:
        raise error
    return catalog, files


def _not_found(path: Path, content: _Content) -> ValueError:
    examples = listed([each.file_name for each in content.images[:2]]) or "none"
    return ValueError(f"the images of {path} ({examples}) were not found. Pass their folder, with --masks {path}.")


def _image_folders(top: Path, path: Path) -> list[Path]:
    """Where in `top` the images of an annotation file usually lie."""
    subset = stem(path.name).removeprefix("instances_")
    return [top / each for each in (subset, f"images/{subset}", "", "images", "data", "JPEGImages")]


def _beside(path: Path) -> list[Path]:
    is_apart = read_name(path.parent.name).has(GROUND_TRUTH_WORDS)
    return _image_folders(path.parent, path) + (_image_folders(path.parent.parent, path) if is_apart else [])


def _images_of(content: _Content, folders: list[Path], sole: bool = False) -> tuple[Path, list[str]] | None:
    """The first folder that has the most of a file's images, and their names there."""
    written = [each.file_name.replace("\\", "/") for each in content.images]
    folders = [each for each in dict.fromkeys(folders) if each.is_dir()]
    for names in (written, [each.rpartition("/")[2] for each in written]):  # Folders may be another machine's.
        counts = [_count(folder, names) for folder in folders]
        best = [folder for folder, count in zip(folders, counts, strict=True) if count == max(counts) > 0]
        if sole and len(best) > 1:
            raise ValueError(f"{listed(best)} all hold {names[0]}. Pass one of them, with its JSON file as --masks.")
        if best:
            return best[0], names
    return None


def _count(candidate: Path, names: list[str]) -> int:
    """How many of these files are there. Listing a folder is quicker than asking for each."""
    by_folder = defaultdict(set)
    for name in names:
        folder, _, file = name.rpartition("/")
        by_folder[folder].add(composed(file))
    count = 0
    for folder, files in by_folder.items():
        with suppress(OSError):
            count += len(files.intersection(map(composed, os.listdir(f"{candidate}/{folder}"))))  # noqa: PTH208
    return count


def _paths(catalog: Catalog, folder: Path, names: list[str]) -> list[str]:
    start = f"{folder.as_posix()}/".removeprefix(f"{Path(catalog.root.location).as_posix()}/")
    return [catalog.spelled(start + name) for name in names]


def _labels(contents: list[_Content]) -> tuple[dict[int, str], list[dict[str, int]]]:
    """The labels' names, and each file's label for each category. A label is the category's id where it can be."""
    tables = [_categories(each) for each in contents]
    largest = max(tables, key=len)
    if all(each.items() <= largest.items() for each in tables) and min(largest, default=0) >= 0:
        shift = int(largest.get(0, BACKGROUND).lower() not in BACKGROUND_NAMES)
        names = {0: BACKGROUND} | {key + shift: name for key, name in sorted(largest.items())}
        return names, [{str(key): key + shift for key in each} for each in tables]
    order = list(dict.fromkeys([BACKGROUND, *(name for each in tables for _, name in sorted(each.items()))]))
    return dict(enumerate(order)), [{str(key): order.index(name) for key, name in each.items()} for each in tables]


def _categories(content: _Content) -> dict[int, str]:
    table = {each.id: class_name(each.name) or str(each.id) for each in content.categories}
    # Roboflow lists the project as category 0, above the classes.
    is_parent = any(each.id and class_name(each.supercategory) == table.get(0, ...) for each in content.categories)
    if is_parent and not any(key_of(each.category_id) == "0" for each in content.annotations):
        del table[0]
    return table


def _add(catalog: Catalog, file: _File, labels: dict[str, int]) -> None:
    by_id, annotations = defaultdict(list), defaultdict[str, list[Annotation]](list)
    for each in file.content.annotations:
        by_id[each.image_id].append(each)
    for key, several in by_id.items():
        annotations[key_of(key)] += several
    ids, missing = Counter(key_of(each.id) for each in file.content.images), []
    for image, path in zip(file.content.images, file.paths, strict=True):
        key, split = key_of(image.id), file.split or catalog.split_at(path)
        if path not in catalog.images and not os.path.isfile(catalog.location(path)):  # noqa: PTH113
            missing.append(image.file_name)
        elif ids[key] > 1:
            catalog.fail(path, split, f"another image in {file.name} has its id, {key}. Give each its own.")
        else:
            size = image.height, image.width
            catalog.add(
                CocoSample(catalog.name_of(path), split, catalog.location(path), size, annotations.get(key, []), labels)
            )
    notes = [f"these of its images are not there: {listed(missing, 5)}."] if missing else []
    if strays := sorted(annotations.keys() - ids.keys()):
        notes.append(f"it has annotations for image ids that it does not list: {listed(strays, 5)}.")
    if notes:
        catalog.unused[file.name] = " Also, ".join(notes)
