"""The samples in a folder, with their splits, classes and label maps read from its layout."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from spixgraph.datasets.samples import BadSample, FileSample, Sample
from spixgraph.io.files import IMAGE_SUFFIXES, PathLike, list_images

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TRUTH_FOLDERS = ("masks", "labels", "annotations", "groundtruth")
_DEPTH_FOLDERS = ("depth", "depths")
BSDS_PLACES = (".", "data", "BSDS500/data", "BSR/BSDS500/data")


class FolderSource:
    """The images below a folder. `docs/datasets.md` shows the layouts.

    Args:
        images: A folder of images, or one that holds `images` beside `masks`, directly or in each split.
        masks: A folder of label maps, with the images' relative names and any suffix.
        depth: They are depth maps, and are looked for in `depth`.
    """

    class_names = None

    def __init__(self, images: PathLike, masks: PathLike | None = None, depth: bool = False) -> None:
        root = Path(images).absolute()
        self._given = {"images": images, "masks": masks}
        self._truths: dict[str, list[str]] = {}
        self._depth, beside = depth, _DEPTH_FOLDERS if depth else _TRUTH_FOLDERS
        self._pairs = _find_pairs(root, beside) if masks is None else {"": (root, Path(masks).absolute())}
        self.has_truths = any(truths for _, truths in self._pairs.values())
        names: list[str] = []
        for prefix, (image_folder, truth_folder) in self._pairs.items():
            if truth_folder is not None and truth_folder.resolve() == image_folder.resolve():
                raise ValueError(f"images and label maps are both in {images}. Keep them in two folders.")
            names += (prefix + name for name in list_images(image_folder, excluding=truth_folder))
            if truth_folder is not None:
                for name in list_images(truth_folder, (*IMAGE_SUFFIXES, ".mat"), excluding=image_folder):
                    self._truths.setdefault(_stem(prefix + name), []).append(f"{truth_folder}/{name}")
        if not names:
            raise ValueError(f"{images} holds no images.")
        self._names = sorted(names)

    def place(self, seen_from: Path) -> dict[str, str] | None:
        """The folders as relative paths, which survive moving a project and name no home folder."""
        start = seen_from.resolve()
        try:
            return {key: os.path.relpath(Path(path).resolve(), start) for key, path in self._given.items() if path}
        except ValueError:  # Another drive.
            return None

    def __len__(self) -> int:
        return len(self._names)

    def names(self) -> Iterator[str]:
        return iter(self._names)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._sample, self._names)

    def _sample(self, name: str) -> Sample:
        *folders, _ = name.split("/")
        prefix = "" if "" in self._pairs else f"{folders[0]}/"
        image_folder, truth_folder = self._pairs[prefix]
        split = _SPLITS.get(folders[0].lower()) if folders else None
        if prefix and split is None and any(each[:-1].lower() in _SPLITS for each in self._pairs):
            split = folders[0]
        graph_class = next((each for each in folders[bool(split or prefix) :] if each.lower() != "images"), None)
        truths = self._truths.get(_stem(name), [])
        if self.has_truths and len(truths) != 1:
            found = " and ".join(truths) or f"none in {truth_folder or image_folder}"
            return BadSample(name, split, f"it needs one label map of the same name; found {found}.")
        image = f"{image_folder}/{name.removeprefix(prefix)}"
        return FileSample(name, split, graph_class, image, truths[0] if truths else None, self._depth)


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition(".")[0])  # macOS and zip files decompose accents.


def _subfolders(folder: Path) -> dict[str, Path]:
    return {each.name.lower(): each for each in sorted(folder.iterdir()) if each.is_dir()} if folder.is_dir() else {}


def _pair_in(folder: Path, names: tuple[str, ...]) -> tuple[Path, Path] | None:
    found = _subfolders(folder)
    truths = [found[name] for name in names if name in found]
    if "images" not in found or not truths:
        return None
    if len(truths) > 1:
        raise ValueError(f"{folder} has both {truths[0].name} and {truths[1].name}. Keep one, or name it with --masks.")
    return found["images"], truths[0]


def _find_pairs(root: Path, names: tuple[str, ...]) -> dict[str, tuple[Path, Path | None]]:
    """Folders of images with their folders of label maps, by the prefix that their samples' names get."""
    for place in BSDS_PLACES:
        if pair := _pair_in(root / place, names):
            return {"": pair}
    folders = {f"{folder.name}/": folder for name, folder in _subfolders(root).items() if not name.startswith(".")}
    pairs = {prefix: _pair_in(folder, names) for prefix, folder in folders.items()}
    if not any(pairs.values()):
        return {"": (root, None)}
    # A split without label maps is still listed, so that its images are reported and not dropped.
    return {
        prefix: pair or (folders[prefix], None)
        for prefix, pair in pairs.items()
        if pair or prefix[:-1].lower() in _SPLITS
    }
