"""Which label map belongs to which image."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from spixgraph.datasets.naming import (
    DEPTH_WORDS,
    MAP_WORDS,
    composed,
    furthest,
    is_jpeg,
    map_word,
    stem,
    without_image_suffix,
    without_map_suffix,
    without_roles,
)
from spixgraph.datasets.tree import Folder

ORPHAN = "it is a label map, and no image has its name."

Key = Callable[[str], str]
# From the strictest way for an image's stem and a map's stem to agree, to the loosest.
_KEYS: tuple[tuple[Key, Key], ...] = (
    (str, str),
    (str, without_map_suffix),
    (without_image_suffix, without_map_suffix),
    (lambda name: "/" if map_word(name) else without_roles(name), without_roles),  # No stem has a slash.
)
_SHORTEST_MAP_WORDS = [word for word in MAP_WORDS if not any(other in word for other in MAP_WORDS - {word})]


@dataclass(eq=False, slots=True)
class Leaf:
    """A folder with files of its own, and what became of them.

    Attributes:
        path: The folders from the source down to it.
        images: Its files that are samples.
        maps: The paths of each image's label maps.
        searched: Where those were looked for.
        faults: Why a file is no sample and no label map.
        unused: How many of its files are maps of a kind that is not asked for.
    """

    path: tuple[Folder, ...]
    images: list[str]
    maps: dict[str, list[str]] = field(default_factory=dict)
    searched: str | None = None
    faults: dict[str, str] = field(default_factory=dict)
    unused: int = 0

    @property
    def folder(self) -> Folder:
        return self.path[-1]

    @property
    def split(self) -> str | None:
        return furthest([each.split for each in self.path])

    def level_of(self, role: str) -> int | None:
        return next((level for level, each in enumerate(self.path) if each.role == role), None)


def leaves(folder: Folder, above: tuple[Folder, ...] = ()) -> Iterator[Leaf]:
    path = (*above, folder)
    if folder.images or folder.files:
        yield Leaf(path, folder.images)
    for child in folder.children:
        yield from leaves(child, path)


def match(images: list[str], maps: list[str], exact: bool = True) -> dict[str, list[str]]:
    """The maps of each image that has any. Images are file names, and maps may be paths."""
    found: dict[str, list[str]] = {}
    for image_key, map_key in _KEYS if exact else _KEYS[1:]:
        if not (images and maps):
            break
        offered = defaultdict(list)
        for each in maps:
            offered[map_key(stem(each.rpartition("/")[2]))].append(each)
        stems = [stem(image) for image in images]
        keys = stems if image_key is str else list(map(image_key, stems))
        # `a.jpg` and `a.png` may share a map, but `img_1` and `photo_1` may not.
        rivals = Counter(() if image_key is str else dict(zip(stems, keys, strict=True)).values())
        taken = {key for key in keys if key in offered and (not rivals or rivals[key] == 1)}
        found.update((image, offered[key]) for image, key in zip(images, keys, strict=True) if key in taken)
        images = [image for image in images if image not in found]
        maps = [each for key, several in offered.items() if key not in taken for each in several]
    return found


def pair_beside(leaf: Leaf, depth: bool) -> None:
    """Pair files such as `x.jpg` and `x_mask.png` in one folder."""
    text = "/".join(leaf.images).lower()
    if len(leaf.images) < 2 or not any(word in text for word in _SHORTEST_MAP_WORDS):
        return
    for at_end in (True, False):
        words = {file: word for file in leaf.images if (word := map_word(stem(file), at_end))}
        images = [file for file in leaf.images if file not in words]
        wanted = [file for file, word in words.items() if (word in DEPTH_WORDS) == depth]
        found = match(images, wanted, exact=False)
        others = match(images, [file for file, word in words.items() if (word in DEPTH_WORDS) != depth], exact=False)
        used = {file for pairs in (found, others) for files in pairs.values() for file in files}
        # `face.jpg` and `face_mask.jpg` among many photographs are two more.
        if not all(map(is_jpeg, used)) or 0 < len(images) <= 2 * len(used):
            leaf.images, leaf.unused = images, sum(map(len, others.values()))
            leaf.maps = {image: [f"{leaf.folder.location}/{file}" for file in files] for image, files in found.items()}
            leaf.faults |= dict.fromkeys(words.keys() - used, ORPHAN)
            return


def pair_apart(photographs: list[Leaf], maps: list[Leaf], given: Folder | None = None) -> None:
    """Pair the files of folders that correspond. `given` is a folder of maps that mirrors the whole source."""
    shelves: dict[Hashable, list[Leaf]] = defaultdict(list)
    anchors: dict[Folder | None, Folder] = {}  # The folders that hold a folder of maps. None stands for the source.
    for leaf in maps:
        level = leaf.level_of("maps") or 0
        anchor, top, tail = None if given else leaf.path[level - 1], leaf.path[level], leaf.path[level + 1 :]
        if leaf.folder.maps:
            anchors[anchor] = top
            groups = tuple(each.group for each in tail if each.group and not each.meaning.means(MAP_WORDS))
            shelves[anchor, "tag", top.meaning.tag, _names(tail)].append(leaf)
            shelves[anchor, "split", leaf.split, groups].append(leaf)

    paired = {anchor for anchor in anchors if anchor and any(each.role == "images" for each in anchor.children)}
    wishes = {leaf: _addresses(leaf, anchors, paired) for leaf in photographs}
    users: dict[Leaf, list[Leaf]] = {}
    for rank in range(4):
        taken = set(users)
        for leaf, addresses in wishes.items():
            if leaf.searched is None and (found := [e for e in shelves.get(addresses[rank], ()) if e not in taken]):
                _pair_folders(leaf, found)
                for each in found:
                    users.setdefault(each, []).append(leaf)
    for leaf in maps:
        _check_claims(leaf, users.get(leaf, []))


def _names(path: tuple[Folder, ...]) -> tuple[str, ...]:
    return tuple(composed(each.name) for each in path)


def _addresses(leaf: Leaf, anchors: dict[Folder | None, Folder], paired: set[Folder]) -> list[Hashable]:
    """Where the maps of a folder's images may lie, from the closest likeness to the loosest."""
    level = max((level for level, each in enumerate(leaf.path) if each in anchors), default=0)
    anchor, below = None if None in anchors else leaf.path[level], leaf.path[level + 1 :]
    first = below[0] if below else None
    if anchor in paired and not (first and (first.role or first.split)):
        return [None] * 4  # It lies beside `images`, whose maps those are.
    groups = tuple(each.group for each in below if each.group)
    return [
        (anchor, "tag", (), _names(below)) if anchor is None or not (first and first.role) else None,
        (anchor, "tag", first.meaning.tag, _names(below[1:])) if first else None,
        (anchor, "split", leaf.split, groups),
        (anchor, "split", None, groups),
    ]


def _pair_folders(leaf: Leaf, maps: list[Leaf]) -> None:
    tops = list({each.path[each.level_of("maps") or 0]: None for each in maps})
    if len(tops) > 1:
        raise ValueError(
            f"{tops[0].location} and {tops[1].name} could both hold the label maps. "
            f"Choose one, as in --masks {tops[0].location}."
        )
    leaf.searched = maps[0].folder.location
    if os.path.samefile(leaf.searched, leaf.folder.location):  # noqa: PTH121
        raise ValueError(f"{leaf.searched} is a link to the images. Keep the label maps in a folder of their own.")
    leaf.maps = match(leaf.images, [f"{each.folder.location}/{file}" for each in maps for file in each.folder.maps])


def _check_claims(maps: Leaf, users: list[Leaf]) -> None:
    """Name the maps that no image has, and the images in different folders that have the same one."""
    claims = Counter[str]()
    for user in users:
        claims.update({path for paths in user.maps.values() for path in paths})
    start = f"{maps.folder.location}/"
    maps.faults |= {file: ORPHAN for file in maps.folder.images if start + file not in claims}
    for user in users if len(users) > 1 else ():
        for image, paths in user.maps.items():
            if claims[paths[0]] > 1:
                user.faults[image] = (
                    f"an image in another folder has its name, so a label map in {maps.folder.location} could be "
                    "either's. Give the label maps the images' subfolders, or pass one folder of images with --masks."
                )
