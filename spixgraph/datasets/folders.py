"""The samples in a folder, with their splits, classes and label maps read from its layout."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from spixgraph.datasets.naming import IMAGE_WORDS, read_name, stem, without_roles
from spixgraph.datasets.pairing import ORPHAN, Leaf, leaves, pair_apart, pair_beside
from spixgraph.datasets.roles import find_maps, find_splits
from spixgraph.datasets.samples import BadSample, Conventions, FileSample, Sample
from spixgraph.datasets.tree import Folder, scan
from spixgraph.io.files import PathLike

BSDS_FOLDERS = (".", "data", "BSDS500/data", "BSR/BSDS500/data")
_BSDS_EXTRAS = ("bench", "documentation", "grouping", "ucm2")
NO_SPLIT = "it is in no split, so training would leave it out. Move it into one, or out of the source."
UNREADABLE = "its format cannot be read. Convert it to PNG or TIFF, or move it out of the source."


class _Entry(NamedTuple):
    """What the samples of one folder share."""

    leaf: Leaf
    split: str | None
    graph_class: str | None


class FolderSource:
    """The images below a folder. `docs/sources.md` shows the layouts.

    Each image is a sample, a sample's label map, a `BadSample` with the reason, or counted in `unused`.

    Args:
        images: A folder of images, or one that holds them with their label maps.
        masks: A folder of label maps, with the images' relative names and any suffix.
        depth: They are depth maps, and are looked for in `depth`.
        tree: What `scan` gives for `images`, if that is at hand.

    Attributes:
        is_paired: Some image has a label map.
        unused: Why each folder or label map that is rightly left out is left out, by its relative path.
    """

    class_names, conventions = None, Conventions()

    def __init__(
        self, images: PathLike, masks: PathLike | None = None, depth: bool = False, tree: Folder | None = None
    ) -> None:
        self._given, self._depth = {"images": images, "masks": masks}, depth
        self._entries: dict[str, _Entry | BadSample] = {}
        if masks is None:
            root, given, chosen = tree or scan(Path(images).absolute()), None, None
        else:
            root, given, chosen = _scan(Path(images).absolute(), Path(masks).absolute())
        self.unused = root.unused_results()
        data = root if masks is not None else _bsds_data(root)
        find_maps(data, depth, chosen, given is not None)
        find_splits(data)
        found = list(leaves(data))
        given_maps = list(leaves(given)) if given else []
        photographs = self._pair(found, given, given_maps)
        self.is_paired = any(leaf.maps for leaf in photographs)
        if masks is not None and not (given or chosen or self.is_paired):
            raise ValueError(
                f"images and label maps are both in {images}. Keep them in two folders, or name them as x_mask.png."
            )
        self._maps = given or next((each for each in data.below() if each.role == "maps"), None)
        self.has_truths = self.is_paired or self._maps is not None
        self._add_samples(photographs)
        for leaf in found:
            self._add_faults(leaf)
        for leaf in given_maps:
            self._add_faults(leaf, f"{Path(leaf.path[0].location).name}/")
        if data is not root:
            self._add_outside(root, data)
        if not self._entries or root.is_empty:
            raise ValueError(f"{images} holds no images.")
        self._names = sorted(self._entries)

    def _pair(self, found: list[Leaf], given: Folder | None, given_maps: list[Leaf]) -> list[Leaf]:
        """The folders of photographs, with their label maps."""
        photographs, maps = [], list(given_maps)
        for leaf in found:
            if (level := leaf.level_of("unused")) is not None:
                if leaf.images:
                    self.unused[leaf.path[level].prefix] = "it holds other maps than those asked for."
            elif leaf.level_of("maps") is not None:
                maps.append(leaf)
            elif leaf.images:
                photographs.append(leaf)
        if given:
            find_splits(given)
        if maps:
            pair_apart(photographs, maps, given)
        for leaf in photographs:
            if leaf.searched is None and not given:
                pair_beside(leaf, self._depth)
            if leaf.unused:
                self.unused[leaf.folder.prefix or "./"] = f"{leaf.unused} files are other maps than those asked for."
        return photographs

    def _add_samples(self, photographs: list[Leaf]) -> None:
        splits = [leaf.split for leaf in photographs]
        has_train = "train" in splits
        for leaf, split in zip(photographs, splits, strict=True):
            if has_train and split is None:
                leaf.faults |= dict.fromkeys(leaf.images, NO_SPLIT)
        usable = [leaf for leaf in photographs if leaf.maps or not self.has_truths]
        classes = _classes([leaf for leaf in usable if len(leaf.faults) < len(leaf.folder.images)])
        # Paired folders come first, so that a stray file never takes a sample's name.
        for leaf, split in sorted(zip(photographs, splits, strict=True), key=lambda each: not each[0].maps):
            entry, prefix = _Entry(leaf, split, classes.get(leaf)), _name_prefix(leaf)
            for file in leaf.images:
                if file not in leaf.faults:
                    name = prefix + file
                    self._entries[self._free(leaf.folder.prefix + file) if name in self._entries else name] = entry

    def _add_faults(self, leaf: Leaf, start: str = "") -> None:
        if leaf.level_of("unused") is None:
            for file, fault in (dict.fromkeys(leaf.folder.unreadable, UNREADABLE) | leaf.faults).items():
                if fault == ORPHAN:  # Leaving an image out by deleting it is no fault.
                    self.unused[start + leaf.folder.prefix + file] = fault
                else:
                    self._add_bad(start + leaf.folder.prefix + file, leaf.split, fault)

    def _add_outside(self, folder: Folder, data: Folder) -> None:
        if folder.name in _BSDS_EXTRAS:
            self.unused |= {} if folder.is_empty else {folder.prefix: "it comes with BSDS500, and is not its data."}
        elif folder is not data:
            for file in folder.images + folder.unreadable:
                self._add_bad(folder.prefix + file, None, f"it lies outside BSDS500. Pass {data.location} alone.")
            for child in folder.children:
                self._add_outside(child, data)

    def _add_bad(self, path: str, split: str | None, reason: str) -> None:
        name = self._free(path)
        self._entries[name] = BadSample(name, split, reason)

    def _free(self, path: str) -> str:
        return self._free(f"./{path}") if path in self._entries else path

    def paths(self, seen_from: Path) -> dict[str, str] | None:
        return relative_paths(self._given, seen_from)

    def __len__(self) -> int:
        return len(self._names)

    def names(self) -> Iterator[str]:
        return iter(self._names)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._sample, self._names)

    def _sample(self, name: str) -> Sample:
        entry = self._entries[name]
        if isinstance(entry, BadSample):
            return entry
        (leaf, split, graph_class), file = entry, name.rpartition("/")[2]
        truths = leaf.maps.get(file, ())
        if self.has_truths and len(truths) != 1:
            found = " and ".join(truths) or (f"none in {leaf.searched}" if leaf.searched else "none")
            return BadSample(
                name,
                split,
                f"it needs one label map of the same name; found {found}. "
                "Give it one, or pass only the labelled images' folder, with --masks.",
            )
        image = f"{leaf.folder.location}/{file}"
        return FileSample(name, split, graph_class, image, truths[0] if truths else None, self._depth)


def relative_paths(given: Mapping[str, PathLike | None], seen_from: Path) -> dict[str, str] | None:
    """Relative paths survive moving a project, and name no home folder."""
    start = seen_from.resolve()
    try:
        return {key: os.path.relpath(Path(path).resolve(), start) for key, path in given.items() if path}
    except ValueError:  # Another drive.
        return None


def _scan(images: Path, masks: Path) -> tuple[Folder, Folder | None, str | None]:
    """The source, and `masks` as a tree that mirrors it, or as the name of each such folder within it."""
    if masks.is_dir() and masks.resolve() == images.resolve():
        return scan(images), None, None
    root, given = scan(images, excluding=masks), scan(masks, excluding=images, as_maps=True)
    if images.resolve() in masks.resolve().parent.parents:
        parent = root.find(masks.resolve().parent.relative_to(images.resolve()).as_posix())
        if parent and not parent.is_empty:
            return scan(images, as_maps=True), None, masks.resolve().name
    return root, given, None


def _bsds_data(root: Folder) -> Folder:
    """BSDS500's own folder, if the source holds it. Its archive has other images, and so may a folder of downloads."""
    found = (root.find(folder) for folder in BSDS_FOLDERS)
    return next((each for each in found if each and each.find("images") and each.find("groundTruth")), root)


def _name_prefix(leaf: Leaf) -> str:
    """A sample's name leaves out `images` beside `masks`, so that it is the same under `masks=`."""
    level = leaf.level_of("images")
    if level is None or leaf.path[level].split or not leaf.path[level].meaning.means(IMAGE_WORDS):
        return leaf.folder.prefix
    parent, images = leaf.path[level - 1 : level + 1]
    start = "" if parent.prefix[:-1] in BSDS_FOLDERS else parent.prefix
    return start + leaf.folder.prefix.removeprefix(images.prefix)


def _classes(photographs: list[Leaf]) -> dict[Leaf, str]:
    """Each folder's class: the first folder on its path that is no split, role or wrapper."""
    whole, after_split = {}, {}
    for leaf in photographs:
        if len(leaf.maps) == 1 and leaf.searched is None and not without_roles(stem(leaf.images[0])):
            continue  # The folder names one sample, as in `case1/image.png` beside `case1/mask.png`.
        path = leaf.path[leaf.level_of("images") or 0 :]  # What holds `images` and `masks` is a site or a wrapper.
        whole[leaf] = [each.group for each in path if each.group]
        if splits := [index for index, each in enumerate(path) if each.split]:
            after_split[leaf] = [each.group for each in path[splits[-1] :] if each.group]
    is_above_splits = bool(after_split) and not any(after_split.values())
    groups = {leaf: names for leaf, names in (whole if is_above_splits else whole | after_split).items() if names}
    for level in range(max(map(len, groups.values()), default=0)):
        found = {leaf: names[level] for leaf, names in groups.items() if len(names) > level}
        if len(set(found.values())) > 1:
            return found
    # One name throughout is a class only where it could not be a wrapper.
    return {
        leaf: names[0]
        for leaf, names in groups.items()
        if not (leaf in after_split and is_above_splits) and not read_name(names[0]).is_structural
    }
