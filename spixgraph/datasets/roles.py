"""What each folder is among its siblings: images, label maps, a split or a class."""

from collections import defaultdict
from functools import cached_property

from spixgraph.core.arrays import listed
from spixgraph.datasets.naming import (
    DEPTH_WORDS,
    EVERYDAY_WORDS,
    GROUND_TRUTH_WORDS,
    IMAGE_WORDS,
    MAP_WORDS,
    MASK_WORDS,
    PHOTO_WORDS,
    composed,
    is_jpeg,
    map_word,
    stem,
    without_map_suffix,
    without_roles,
)
from spixgraph.datasets.tree import Folder

_AS_CLASSES = "rename it, or in Python pass a list of (image, class) pairs"


def find_maps(folder: Folder, depth: bool, chosen: str | None = None, given: bool = False) -> None:
    """Mark the folders of maps below `folder`, and the folders of their images.

    Args:
        folder: Where to look.
        depth: Depth maps are wanted, and not label maps.
        chosen: The name that the user says the wanted folders have.
        given: The wanted maps lie elsewhere.
    """
    siblings = _Siblings(folder, chosen)
    found = [each for each in siblings.candidates if siblings.holds_maps(each, only_if_plain=given)]
    for each in found:
        wanted = each.name == chosen if chosen or given else each.meaning.has(DEPTH_WORDS) == depth
        each.role = "maps" if wanted else "unused"
    # An empty `masks` is a fault to report, but `labels` full of text beside a full `masks` is not.
    if any(each.role == "maps" and _has_maps(each) for each in found):
        for each in found:
            each.role = each.role if _has_maps(each) else "unused"
    if found:
        for each in siblings.image_folders(found):
            each.role = "images"
    elif not (chosen or given):
        siblings.refuse_lookalikes()
    for child in folder.children:
        if child.children and child.role is None:
            find_maps(child, depth, chosen, given)


def _has_maps(folder: Folder) -> bool:
    return not folder.is_empty or any(each.maps for each in folder.below())


def _is_all_jpeg(folder: Folder) -> bool:
    return all(is_jpeg(file) for each in folder.below() for file in each.images)


def _ambiguous(maps: Folder, images: Folder) -> ValueError:
    return ValueError(
        f"{maps.location} has the file names of {images.name}, so it may hold label maps or be a class. For label "
        f"maps, pass {images.location} with --masks {maps.location}. For a class, {_AS_CLASSES}."
    )


def _holds_pair(folder: Folder) -> bool:
    return all(any(child.meaning.means(words) for child in folder.children) for words in (IMAGE_WORDS, MASK_WORDS))


def _keys(files: list[str]) -> set[str]:
    return {without_roles(without_map_suffix(stem(file))) for file in files}


def _keys_below(folder: Folder) -> set[str]:
    return {key for each in folder.below() for key in _keys(each.maps)}


class _Siblings:
    """The folders in one folder. `mask` among them may hold label maps, or photographs of masks."""

    def __init__(self, parent: Folder, chosen: str | None) -> None:
        self.parent, self.chosen = parent, chosen
        self.candidates: list[Folder] = []
        self.others: list[Folder] = []
        for child in parent.children:
            if child.name == chosen or self._may_hold_maps(child):
                self.candidates.append(child)
            elif not child.is_empty:
                self.others.append(child)
        names = [each.meaning for each in self.others] if self.candidates else []
        self.tags, self.hints = {name.tag for name in names}, {name.hint for name in names} - {None}
        self.beside_images = any(name.means(IMAGE_WORDS) for name in names)
        self.beside_photos = any(name.has(IMAGE_WORDS | PHOTO_WORDS) for name in names)
        self.unexplained = [
            each
            for each, name in zip(self.others, names, strict=False)
            if not (name.hint or name.is_other_split or name.has(IMAGE_WORDS | PHOTO_WORDS))
        ]

    @staticmethod
    def _may_hold_maps(folder: Folder) -> bool:
        if folder.meaning.has(MAP_WORDS):
            return not any(map(_holds_pair, folder.below()))  # `masks_dataset` may wrap a whole dataset.
        files = (file for each in folder.below() for file in each.images)
        is_named = not folder.is_empty and not folder.meaning.means(IMAGE_WORDS)
        return is_named and all(map_word(stem(file), at_end=True) for file in files)

    @cached_property
    def _has_negation(self) -> bool:
        return any(each.meaning.is_negated for each in self.parent.children)

    @cached_property
    def _names(self) -> set[str]:
        return {each.name for each in self.others}

    @cached_property
    def _keys_by_hint(self) -> dict[str | None, set[str]]:
        keys: dict[str | None, set[str]] = defaultdict(set, {None: _keys(self.parent.images)})
        for each in self.others:
            keys[each.meaning.hint] |= _keys_below(each)
        return keys

    def _shares_names(self, folder: Folder) -> bool:
        own, hint = _keys_below(folder), folder.meaning.hint
        return any(
            not own.isdisjoint(keys)
            for other, keys in self._keys_by_hint.items()
            if hint in (None, other) or (other is None and self.beside_photos)
        )

    def holds_maps(self, folder: Folder, only_if_plain: bool) -> bool:
        name = folder.meaning
        if folder.name == self.chosen:
            return True
        if self.beside_images and name.means(MAP_WORDS if _has_maps(folder) else MASK_WORDS | DEPTH_WORDS):
            return True
        if only_if_plain or not _has_maps(folder):
            return False
        if name.means(GROUND_TRUTH_WORDS):
            return True
        if self._has_negation and not self.beside_images:  # `mask` beside `no_mask`.
            return False
        if name.means(MASK_WORDS) and not self.unexplained and (self.others or name.words & {"masks", "labels"}):
            return True
        if not (self.others or self.parent.images) or not self._shares_names(folder):
            return False
        has_twin = bool(name.tag) and name.tag in self.tags and name.has(MAP_WORDS)
        # `face_mask` beside `face` may be a class. `cat_masks` beside `cat`, or `case1_mask` beside `case1`, is not.
        if has_twin and ("mask" not in name.words or any(map(str.isdigit, name.tag))):
            return True
        mirrors = any(child.name in self._names for child in folder.children)
        if mirrors or self.beside_images or name.hint in self.hints or not self.unexplained:
            return True
        if name.has(EVERYDAY_WORDS) or (name.words & {"mask", "label"} and _is_all_jpeg(folder)):
            return False
        if self.beside_photos and len(self.unexplained) == 1:
            return True
        if name.means(MAP_WORDS) or has_twin or len(self.unexplained) == 1:
            raise _ambiguous(folder, self.unexplained[0])
        return False

    def refuse_lookalikes(self) -> None:
        """A folder that repeats the file names of `images` holds maps of some kind, whatever it is called."""
        plain = [each for each in self.others if not each.meaning.hint and not each.meaning.is_other_split]
        images = next((each for each in plain if each.meaning.means(IMAGE_WORDS | PHOTO_WORDS)), None)
        if images is None or len(plain) == 1:
            return
        is_certain = images.meaning.has(IMAGE_WORDS)
        if is_certain or (len(plain) == 2 and _is_all_jpeg(images)):
            suspects = [each for each in plain if each is not images and (is_certain or not _is_all_jpeg(each))]
            keys = _keys_below(images) if suspects else set()
            for each in suspects:
                if not each.meaning.has(IMAGE_WORDS) and 2 * len((own := _keys_below(each)) & keys) > len(own):
                    raise _ambiguous(each, images)

    def image_folders(self, maps: list[Folder]) -> list[Folder]:
        for words in (IMAGE_WORDS, PHOTO_WORDS):
            if found := [each for each in self.others if each.meaning.has(words)]:
                return found
        mirrored = any(child.name in self._names for each in maps for child in each.children)
        is_alone = len(self.others) == len(self.unexplained) == 1 and not mirrored
        return self.others if is_alone and not self.parent.images else []


def find_splits(folder: Folder, within: str | None = None) -> None:
    """Give each folder below `folder`, which lies in the split `within`, the split or class that it names."""
    children = [each for each in folder.children if not each.is_empty or _has_maps(each)]
    for each in children:
        # Archives often repeat a folder, as in `cars_train/cars_train`.
        each.split = each.meaning.split or (folder.split if each.name == folder.name else None)
    if any(each.meaning.hint for each in children):
        _read_hints(children, within)
        _settle_train(children, within)
    for each in children:
        if not (each.split or each.role or each.meaning.means(IMAGE_WORDS)):
            each.group = composed(each.name) if each.group is None else each.group
        if each.children:
            find_splits(each, each.split or within)


def _is_unexplained(folder: Folder) -> bool:
    name = folder.meaning
    return not (folder.split or folder.role or name.is_other_split or name.means(IMAGE_WORDS))


def _read_hints(folders: list[Folder], within: str | None) -> None:
    """`cars_test` is a split beside `cars_train`, and `test_tube` is a class beside `beaker`."""
    hinted = [each for each in folders if each.meaning.hint]
    rest = [each for each in folders if not each.meaning.hint and _is_unexplained(each)]
    hints = defaultdict(set)
    for each in hinted:
        hints[each.meaning.subject].add(each.meaning.hint)
    split_subjects = {subject for subject, found in hints.items() if subject and len(found) > 1}
    unsplit_subjects = set() if within else {each.meaning.subject for each in rest}
    held_out = {each.meaning.subject for each in hinted if each.meaning.hint != "train"} & unsplit_subjects
    trains = {each.meaning.subject for each in hinted if each.meaning.hint == "train" and not each.role}
    all_are_splits = (
        not (rest or within)
        and len(trains) < 2
        and len({each.meaning.hint for each in hinted}) > 1
        and (any(each.split for each in hinted) or all(each.meaning.ends_in_hint for each in hinted))
    )
    for each in hinted:
        name = each.meaning
        # `cats_test` beside `cats`. One `test_tube` beside `tube` proves nothing.
        is_held_out_part = (
            name.hint != "train" and name.subject in held_out and (name.ends_in_hint or len(held_out) > 1)
        )
        if all_are_splits or name.subject in split_subjects or is_held_out_part:
            each.split = name.hint
        if is_held_out_part or (name.subject in split_subjects and len(split_subjects) > 1):  # As in `train_cats`.
            each.group = "_".join(name.subject)

    names = {each.name.lower() for each in folders}
    evaluation = frozenset(("eval", "evaluation"))
    has_val = any(each.split == "val" and not each.meaning.has(evaluation) for each in hinted)
    has_train = any(each.split == "train" and not each.meaning.is_trainval for each in hinted)
    for each in hinted:
        if each.name.lower() == "valid" and "invalid" in names:
            each.split = None
        elif has_val and each.split == "val" and each.meaning.has(evaluation):
            each.split = "test"
        elif has_val and has_train and each.split and each.meaning.is_trainval:  # It repeats the images of `val`.
            each.split = "trainval"


def _settle_train(folders: list[Folder], within: str | None) -> None:
    """`train` is a class beside `car` and `boat`. Where it is a split, so is every folder beside it."""
    others = [each for each in folders if _is_unexplained(each)]
    held_out = any(each.split in ("val", "test") for each in folders)
    train = next((each for each in folders if each.split and each.name.lower() in ("train", "training")), None)
    if train and within:
        if others or (within != "train" and not held_out):
            train.split = None
    elif train and others:
        is_flat = not any(_is_unexplained(each) and not each.is_empty for each in train.children)
        if is_flat and not held_out and (train.images or len(others) > 1):
            train.split = None
        elif len(others) > 1 and (is_flat or not held_out):
            raise ValueError(
                f"{train.location} may be a split, or a class like {listed([each.name for each in others])}. For a "
                f"split, move those folders into a split, or pass that folder alone. For a class, {_AS_CLASSES}."
            )
    if not within and any(each.split == "train" and each.role in (None, "images") for each in folders):
        for each in folders:
            if not (each.split or each.role or each.meaning.means(IMAGE_WORDS)):
                each.split = each.meaning.hint or each.name
