"""What every layout's reader fills in: its samples, and what became of every other image below the source."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from spixgraph.core.arrays import listed
from spixgraph.datasets.folders import NO_SPLIT, UNREADABLE, relative_paths
from spixgraph.datasets.naming import MAP_WORDS, composed, furthest, read_name
from spixgraph.datasets.pairing import leaves
from spixgraph.datasets.roles import find_splits
from spixgraph.datasets.samples import BadSample, Conventions, Sample
from spixgraph.datasets.tree import Folder

Columns = Mapping[str, str | Sequence[str]]

PLAIN = "For graphs without labels, pass --layout folders."


class Request(NamedTuple):
    """What the user passed. `root` is the source's tree, if the source is a folder."""

    path: Path
    root: Folder | None
    masks: Path | None
    columns: Columns
    depth: bool

    def tree(self) -> Folder:
        if self.root is None:
            raise ValueError(f"{self.path} is a file, and this layout is a folder. Pass {self.path.parent}.")
        return self.root


def _is_among_maps(path: str) -> bool:
    return any(read_name(folder).means(MAP_WORDS) for folder in path.split("/")[:-1])


class Catalog:
    """A `Source`. A sample's name is its image's path from `root`.

    Attributes:
        images: The path of each image below `root`.
        unused: Why each file or folder that rightly gives no sample gives none.
    """

    class_names = None

    def __init__(self, request: Request, root: Folder) -> None:
        self.root, self.has_truths, self.conventions = root, True, Conventions()
        self.unused = root.unused_results()
        self.samples: dict[str, Any] = {}
        self._given = {"images": request.path, "masks": request.masks}
        find_splits(root)
        self._splits = {leaf.folder.prefix: leaf.split for leaf in leaves(root)}
        self.images = {each.prefix + file: None for each in root.below() for file in each.images}.keys()
        self._claimed: set[str] = set()

    def location(self, path: str) -> str:
        return f"{self.root.location}/{path}" if path in self.images else str(Path(self.root.location, path))

    def name_of(self, path: str) -> str:
        """Names become the paths of outputs, so they must not lead out of a folder."""
        if path in self.images:
            return path
        return "/".join(part for part in re.split(r"[/\\]", path) if part not in ("", "..") and not part.endswith(":"))

    def split_at(self, path: str) -> str | None:
        """The split that a file's folders name."""
        return self._splits.get(path[: path.rfind("/") + 1])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.images:
            file = composed(path.rpartition("/")[2])
            for key in {file, file.rpartition(".")[0]}:
                found[key].append(path)
        return found

    def spelled(self, path: str) -> str:
        """A path as the disk has it, where accents may be composed or not."""
        if path in self.images:
            return path
        path = composed(posixpath.normpath(path))
        return next((each for each in self._by_name.get(path.rpartition("/")[2], ()) if composed(each) == path), path)

    def locate(self, written: str, start: str = "", is_map: bool = False) -> str | None:
        """The image that a file in the folder `start` means. One outside `root` keeps a path that leads there.

        Paths are often written on another machine, from another folder, or without their suffix.
        """
        path = self.spelled(posixpath.join(start, written.replace("\\", "/")))
        if path in self.images:
            return path
        if os.path.isfile(self.location(path)):  # noqa: PTH113  A cell may be too long for a path.
            return path.removeprefix(f"{self.root.location}/")
        parts = [composed(each) for each in PureWindowsPath(written).parts if each != ".."]
        is_foreign, found = bool(PureWindowsPath(written).anchor), defaultdict(list)
        for each in self._by_name.get(parts[-1], ()) if parts else ():
            folders = composed(each).split("/")[:-1]
            shared = min(len(folders), len(parts) - 1)
            agrees = folders[len(folders) - shared :] == parts[len(parts) - 1 - shared : -1]
            if agrees and (shared or is_foreign or len(parts) == 1):  # `masks/a.png` never means `a.png`.
                found[shared].append(each)
        best = found[max(found)] if found else []
        if len(best) > 1:  # `a.png` may be in both `images` and `masks`.
            best = [each for each in best if _is_among_maps(each) == is_map] or best
        if len(best) > 1:
            raise ValueError(f"{written} could be {listed(best)}. Write its whole path.")
        return best[0] if best else None

    def claim(self, *paths: str) -> None:
        """These images are accounted for."""
        self._claimed.update(paths)

    def add(self, sample: Any) -> None:
        """Of an image that is listed twice, the entry that is furthest from training counts."""
        name = sample.name
        self._claimed.add(name)
        known = self.samples.setdefault(name, sample)
        if known is sample or known == sample:
            return
        if known.split == sample.split:
            reason = "it is listed twice, with different annotations. Keep one entry, or pass one annotation file."
            self.samples[name] = BadSample(name, sample.split, reason)
        elif furthest([known.split, sample.split]) == sample.split:
            self.samples[name] = sample

    def fail(self, name: str, split: str | None, reason: str) -> None:
        self.add(BadSample(name, split, reason))

    def finish(self, conventions: Conventions, why_unused: Callable[[str], str | None], fault: str = "") -> "Catalog":
        """Name every image that is left: as unused where `why_unused` gives a phrase, and otherwise with `fault`."""
        self.conventions = conventions
        if not self.samples:
            raise ValueError(f"{self._given['images']} holds no image with {conventions.layout} annotations. {PLAIN}")
        self._hold_out_copies()
        if any(each.split == "train" for each in self.samples.values()):
            for name, sample in self.samples.items():
                if sample.split is None and not isinstance(sample, BadSample):
                    self.samples[name] = BadSample(name, None, NO_SPLIT)
        for folder in self.root.below():
            left = defaultdict(list)
            for files, reason in ((folder.images, fault), (folder.unreadable, UNREADABLE)):
                for path in (folder.prefix + file for file in files):
                    if path in self._claimed:
                        continue
                    if why := why_unused(path):
                        left[why].append(path.removeprefix(folder.prefix))
                    else:
                        self.fail(path, self.split_at(path), reason)
            if left:
                reasons = (f"{why} ({listed(files, 3)})." for why, files in left.items())
                self.unused[folder.prefix or "./"] = " ".join(reasons)
        self.samples = dict(sorted(self.samples.items()))
        return self

    def _hold_out_copies(self) -> None:
        """One file may give several samples, which must not lie on both sides of a split."""
        good = [each for each in self.samples.values() if not isinstance(each, BadSample)]
        held: dict[str, str | None] = {}
        for each in good:
            if each.split in ("val", "test"):
                held[each.image] = furthest([held.get(each.image), each.split])
        for each in good:
            if (split := held.get(each.image, each.split)) != each.split:
                self.samples[each.name] = replace(each, split=split)

    def paths(self, seen_from: Path) -> dict[str, str] | None:
        return relative_paths(self._given, seen_from)

    def __len__(self) -> int:
        return len(self.samples)

    def names(self) -> Iterator[str]:
        return iter(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples.values())
