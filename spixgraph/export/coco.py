"""Regions as COCO's instances JSON, with run-length masks."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from spixgraph.core.arrays import listed
from spixgraph.core.extras import need
from spixgraph.core.runs import OUTSIDE, Runs, encode
from spixgraph.export.paths import check_not_input
from spixgraph.export.segments import Segments, SegmentsLike, as_segments
from spixgraph.io.files import PathLike, read_json, replacing

_REGION = {1: "region"}  # The one category of regions that have no class.


def write_coco(
    path: PathLike,
    images: Mapping[str, SegmentsLike] | Iterable[tuple[str, SegmentsLike]],
    *,
    like: PathLike | None = None,
) -> None:
    """Write the regions of some images as one COCO file. It needs the `coco` extra.

    Each region is an annotation with an exact mask, its "area", "bbox", "score" (1 if it has none) and "label".
    `COCO(path)` loads the file, and `COCOeval` takes that as the detections.

    Args:
        path: The JSON file to write.
        images: Each image's file name, and its label map, `RegionGraph` or `Segments`. A generator of such pairs keeps
            only one label map in memory.
        like: A COCO file of ground truth, whose ids to use. Images are matched by file name, and classes by name, or
            by id if they have no names. Classes that it lacks, such as the background, are left out. Regions without a
            class get its first category. Without it, an image's id is its name if all names are numbers, and a
            category's id is its class.

    Example:
        >>> import json, pathlib, tempfile
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.export.write_coco(f"{folder}/coco.json", {"000042.jpg": [[0, 1, 1], [0, 1, 1]]})
        ...     found = json.loads(pathlib.Path(folder, "coco.json").read_text())
        >>> [(each["image_id"], each["bbox"]) for each in found["annotations"]]
        [(42, [0, 0, 1, 2]), (42, [1, 0, 2, 2])]
    """
    file = CocoFile(path, like)
    for name, regions in images.items() if isinstance(images, Mapping) else images:
        file.add(str(name), as_segments(regions))
    file.write()


class CocoFile:
    """Gathers images, so that a run can go on after one that fails."""

    def __init__(self, path: PathLike, like: PathLike | None = None) -> None:
        self._masks = need("pycocotools.mask", "coco")
        self._truth = None if like is None else _Truth(like)
        check_not_input(path, like)
        self._path = path
        self._categories = {} if self._truth is None else dict(self._truth.categories)
        self._images: dict[Any, tuple[dict[str, Any], list[dict[str, Any]]]] = {}

    def __len__(self) -> int:
        return len(self._images)

    def add(self, name: str, segments: Segments, note: str | None = None, path: Path | None = None) -> None:
        """`path` may say more about which image of the ground truth this is."""
        segments.check_flat("COCO's masks")
        height, width = shape = segments.runs.shape
        image = {"file_name": name, "height": height, "width": width}
        if self._truth is not None:
            image |= self._truth.image(name if path is None else path.absolute().as_posix(), shape)
        if (key := image.get("id", name)) in self._images:
            raise ValueError(f"two images are {image['file_name']}. Give each its own name.")
        classes = [1] * len(segments) if segments.classes is None else segments.classes.tolist()
        if self._truth is not None:
            ids = self._truth.category_ids(segments)
        else:
            ids = {each: each for each in classes}
            named = {each: segments.name_of(each) for each in (*segments.names, *ids)}
            self._categories |= _REGION if segments.classes is None else named
        counts = [{"size": shape, "counts": each} for each in _run_lengths(segments.runs, len(segments))]
        masks = self._masks.frPyObjects(counts, height, width) if counts else []
        scores = np.ones(len(segments)) if segments.scores is None else segments.scores
        numbers = (each.tolist() for each in (segments.labels, segments.area, _boxes(segments), scores))
        annotations = [
            {"category_id": ids[kind], "label": label, "area": area, "bbox": box, "score": score, "iscrowd": 0}
            | {"segmentation": {"size": shape, "counts": mask["counts"].decode()}}
            for kind, mask, label, area, box, score in zip(classes, masks, *numbers, strict=True)
            if kind in ids
        ]
        self._images[key] = image | ({} if note is None else {"note": note}), annotations

    def write(self) -> None:
        images, annotations = [image for image, _ in self._images.values()], []
        for number, (image, regions) in zip(_image_ids(images), self._images.values(), strict=True):
            image.setdefault("id", number)
            annotations += [{"image_id": image["id"]} | each for each in regions]
        for number, each in enumerate(annotations, 1):  # COCOeval takes an id of 0 for no match.
            each["id"] = number
        categories = [{"id": number, "name": name} for number, name in sorted(self._categories.items())]
        content = {"info": {}, "licenses": [], "images": images, "categories": categories, "annotations": annotations}
        with replacing(self._path) as partial:
            partial.write_text(json.dumps(content, separators=(",", ":")) + "\n")


def read_coco_notes(path: Path) -> set[str | None]:
    """Each image's note. A file that is not ours has None among them."""
    try:
        return {each.get("note") for each in read_json(path)["images"]} or {None}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {None}


class _Truth:
    """The ids in a user's ground truth."""

    def __init__(self, path: PathLike) -> None:
        content, self._path = read_json(path), path
        self._by_stem: dict[str, list[tuple[tuple[str, ...], dict[str, Any]]]] = {}
        try:
            self.categories = {each["id"]: str(each["name"]) for each in content["categories"]}
            for each in content["images"]:
                name = _posix(each["file_name"])
                image = {key: each[key] for key in ("id", "file_name", "height", "width")}
                self._by_stem.setdefault(name.stem, []).append((name.parts, image))
        except (KeyError, TypeError, AttributeError):
            self.categories = {}
        if not self.categories:
            raise ValueError(f"{path} does not list images and categories. Pass a COCO file such as instances.json.")

    def image(self, name: str, shape: Sequence[int]) -> dict[str, Any]:
        """The one with this stem. Of several, that whose path ends most alike."""
        parts, found = _posix(name).parts[::-1], self._by_stem.get(_posix(name).stem, [])
        alike = [[a == b for a, b in zip(parts, other[::-1], strict=False)] + [False] for other, _ in found]
        depth = [each.index(False) for each in alike]
        best = [image for (_, image), each in zip(found, depth, strict=True) if each == max(depth)]
        if len(best) != 1:
            raise ValueError(f"{self._path} lists {len(best) or 'no'} images of this name. It must list exactly one.")
        if (size := (best[0]["height"], best[0]["width"])) != tuple(shape):
            raise ValueError(
                f"it is {shape[0]}x{shape[1]} when upright, but {size[0]}x{size[1]} in {self._path}. "
                "Pass the image that was annotated."
            )
        return best[0]

    def category_ids(self, segments: Segments) -> dict[int, Any]:
        if segments.classes is None:
            return {1: next(iter(self.categories))}
        by_name = {name: number for number, name in self.categories.items()}
        ids = {label: by_name[name] for label, name in segments.names.items() if name in by_name}
        if not segments.names:
            return {number: number for number in self.categories}
        if not ids:
            raise ValueError(
                f"the classes ({listed(list(segments.names.values()))}) are not among the categories of {self._path} "
                f"({listed(list(by_name))}). Give them the same names."
            )
        return ids


def _posix(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _image_ids(images: Sequence[Mapping[str, Any]]) -> Sequence[int]:
    """COCO's own files are named by their ids."""
    stems = [_posix(each["file_name"]).stem for each in images]
    numbers = [int(stem) for stem in stems if stem.isdecimal() and len(stem) < 16]
    return numbers if len(set(numbers)) == len(images) else range(1, len(images) + 1)


def _run_lengths(runs: Runs, count: int) -> list[np.ndarray]:
    """For each region, the lengths of the gaps and of its runs in turn, down one column after another."""
    down = encode(runs.label.repeat(runs.lengths()).reshape(runs.shape).T.reshape(1, -1))
    order = np.argsort(down.label, kind="stable")[np.count_nonzero(down.label == OUTSIDE) :]
    stop, length = down.stop[order].astype(np.int64), down.lengths()[order]
    first = np.searchsorted(down.label[order], np.arange(count + 1))
    before = np.roll(stop, 1)
    before[first[:-1]] = 0
    lengths, rest = np.stack([stop - length - before, length], 1).ravel(), down.shape[1] - stop[first[1:] - 1]
    lengths = np.insert(lengths, 2 * first[1:], rest).astype(np.uint32)
    bounds = pairwise((2 * first + np.arange(count + 1)).tolist())
    return [lengths[start : end - (not gap)] for (start, end), gap in zip(bounds, rest.tolist(), strict=True)]


def _boxes(segments: Segments) -> np.ndarray:
    """`[N, 4]`: left, top, width and height."""
    runs = segments.runs
    row, stop = np.repeat(np.arange(runs.shape[0]), np.diff(runs.first)), runs.stop.astype(np.int64)
    sides = np.full((4, len(segments) + 1), np.iinfo(np.int64).max)  # The last column serves the pixels outside.
    for side, values in zip(sides, (stop - runs.lengths(), row, -stop, -row - 1), strict=True):
        np.minimum.at(side, runs.label, values)
    return np.concatenate([sides[:2, :-1], -sides[2:, :-1] - sides[:2, :-1]]).T
