"""What the name of one folder or file says, without a look at its neighbours."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from spixgraph.io.files import without_suffix

_SPLITS = {
    **dict.fromkeys("train training".split(), "train"),
    **dict.fromkeys("val valid validation validate validating eval evaluation".split(), "val"),
    **dict.fromkeys("test tests testing holdout heldout".split(), "test"),
}
_SHORT_SPLITS = {"tr": "train", "va": "val", "ts": "test", "te": "test"}  # As in `imagesTr` and `DUTS-TE`.
_OTHER_SPLITS = frozenset("dev extra unlabeled unlabelled pred predict prediction predictions inference".split())

IMAGE_WORDS = frozenset("image images img imgs".split())
# These mean "images" only beside label maps. Elsewhere, `photos` beside `drawings` is a class.
PHOTO_WORDS = frozenset(
    "photo photos picture pictures pics frame frames input inputs rgb raw original originals data src source "
    "scans slices tiles patches sat color im".split()
)
GROUND_TRUTH_WORDS = frozenset("gt gts groundtruth annot annots annotations".split())  # Never a class.
MASK_WORDS = GROUND_TRUTH_WORDS | {"mask", "masks", "label", "labels"}
DEPTH_WORDS = frozenset(("depth", "depths"))
# These mean "label maps" only beside images. Elsewhere, `manual` beside `automatic` is a class.
EVERYDAY_WORDS = frozenset("ann truth truths target targets manual matte mattes".split())
_RARER_WORDS = "annotation anno annos seg segs segmentation segmentations segmaps labelmaps lbl lbls msk trimap trimaps"
MAP_WORDS = MASK_WORDS | DEPTH_WORDS | EVERYDAY_WORDS | frozenset(_RARER_WORDS.split())
_ROLE_WORDS = IMAGE_WORDS | PHOTO_WORDS | MAP_WORDS
_COLLECTIONS = frozenset("set sets dataset datasets split splits subset dir folder files samples map maps".split())
_QUALIFIERS = frozenset(
    "part batch fold stage phase task public private final new old easy hard challenge unseen hidden full all mini "
    "external internal independent blind additional ood small large only and jpeg jpg png tif tiff hr lr".split()
)
_FILLERS = _ROLE_WORDS | _COLLECTIONS | _QUALIFIERS | _OTHER_SPLITS | frozenset("abcdefghijklmnopqrstuvwxyz")
_NEGATIONS = frozenset("no non not without nomask unmasked".split())

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_a-zA-Z]+")
_PHRASES = {r"\bground ?truths?\b|\b\d (st|nd) manual\b": "groundtruth", r"\b(hold|held) out\b": "holdout"}
_KNOWN = "|".join(sorted({*_SPLITS, *_SHORT_SPLITS, *_ROLE_WORDS, *_COLLECTIONS, "jpeg"}, key=len, reverse=True))
_JOINED = re.compile(f"({_KNOWN})({_KNOWN})??({_KNOWN})??|(train|test)([abc])")  # `trainannot`, but not `testudo`.


@dataclass(frozen=True, slots=True)
class Name:
    """A folder's name, as words.

    Attributes:
        words: All of them, in lower case.
        subject: Those that the layout does not explain, such as `station` in `train_station`.
        tag: What a folder of images shares with its folder of label maps, such as `train` and `2017`.
        hint: The split that one of the words names.
        ends_in_hint: No subject follows that word, as in `cars_test`.
        split: The split that the whole name plainly means.
    """

    words: frozenset[str]
    subject: tuple[str, ...]
    tag: tuple[str, ...]
    hint: str | None
    ends_in_hint: bool
    split: str | None

    def has(self, words: frozenset[str]) -> bool:
        return not self.words.isdisjoint(words)

    def means(self, words: frozenset[str]) -> bool:
        return self.has(words) and not self.subject

    @property
    def is_negated(self) -> bool:
        return self.has(_NEGATIONS)

    @property
    def is_other_split(self) -> bool:
        return self.means(_OTHER_SPLITS)

    @property
    def is_trainval(self) -> bool:
        return self.hint == "train" and any(_SPLITS.get(word) == "val" for word in self.words)

    @property
    def is_structural(self) -> bool:
        return self.means(IMAGE_WORDS | PHOTO_WORDS | _COLLECTIONS)


def split_of(name: str) -> str | None:
    """The split that a folder's name or a dict's key plainly means: "train", "val", "test" or None.

    `Train Set`, `test_images`, `val2017` and `imagesTs` mean one. `testudo` and `train_station` do not.
    """
    return read_name(name).split


def furthest(splits: Sequence[str | None]) -> str | None:
    """Of several splits that hold one image, the one that is furthest from training."""
    named = (each for each in ("test", "val", "trainval", "train") if each in splits)
    return next(named, None) or next(filter(None, splits), None)


@lru_cache(maxsize=4096)
def read_name(name: str) -> Name:
    words = _words(name)
    table = _SPLITS if any(word in _SPLITS for word in words) else _SHORT_SPLITS
    named = {table[word] for word in words if word in table}
    # `trainval` is for training. `train_test` can only be a folder that holds both.
    hint = None if {"train", "test"} <= named else next((s for s in ("train", "test", "val") if s in named), None)
    if hint and len(words) == 2:  # `X_train` and `y_train`.
        words = [{"x": "input", "y": "target"}.get(word, word) for word in words]
    subject = tuple(word for word in words if not (word in _FILLERS or word in table or word.isdigit()))
    after = set(words[max((index for index, word in enumerate(words) if word in table), default=0) + 1 :])
    ends_in_hint = hint is not None and after.isdisjoint(subject)
    if table is _SHORT_SPLITS:
        is_plain = not subject and not _ROLE_WORDS.isdisjoint(words)
    else:  # `ISIC_Test_Input` is held out wherever it lies, but `toy_train_images` may be a class.
        is_plain = not subject or (hint != "train" and ends_in_hint and bool(after & (_ROLE_WORDS | _COLLECTIONS)))
    tag = tuple(word for word in words if word not in _ROLE_WORDS)
    return Name(frozenset(words), subject, tag, hint, ends_in_hint, hint if is_plain else None)


def _words(name: str) -> list[str]:
    text = " ".join(_WORD.findall(composed(name))).lower()
    for phrase, word in _PHRASES.items():
        text = re.sub(phrase, word, text)
    words: list[str] = []
    for word in text.split():
        joined = _JOINED.fullmatch(word)
        words += filter(None, joined.groups()) if joined else [word]
    return words


def composed(name: str) -> str:
    if name.isascii():
        return name
    # An ASCII locale lists UTF-8 names as escaped bytes. macOS and zip files decompose accents.
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="surrogateescape"))


def stem(file: str) -> str:
    return composed(without_suffix(file))


def is_jpeg(file: str) -> bool:
    """JPEG suits photographs and not label maps, which settles what names leave open."""
    return file.lower().endswith((".jpg", ".jpeg"))


def _any_of(words: frozenset[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True)).replace("manual", r"manual\d?")


_IN_FILE_NAME = re.compile(rf"(?<![a-z])({_any_of(_ROLE_WORDS)})(?![a-z])", re.IGNORECASE)
_MAP_IN_FILE_NAME = re.compile(rf"(?<![a-z])({_any_of(MAP_WORDS)})(?![a-z])", re.IGNORECASE)
_MAP_SUFFIX = re.compile(rf"[-_. ]({_any_of(MAP_WORDS)})$", re.IGNORECASE)
_SHORT_MAP_SUFFIX = re.compile(r"_(L|lab|1stHO)$")  # CamVid's and CHASE's. Too short to tell a map from an image.
_IMAGE_SUFFIX = re.compile(rf"_({_any_of(frozenset(_SPLITS))}|0000)$")  # DRIVE's, and nnU-Net's first channel.
_SEPARATORS = re.compile(r"[-_. ]+")


def map_word(name: str, at_end: bool = False) -> str | None:
    """The word by which a file's stem says that it is a map, as in `x_mask` or `gt_x`."""
    found = (_MAP_SUFFIX if at_end else _MAP_IN_FILE_NAME).search(name)
    return found[1].lower() if found else None


def without_map_suffix(name: str) -> str:
    return _SHORT_MAP_SUFFIX.sub("", _MAP_SUFFIX.sub("", name))


def without_image_suffix(name: str) -> str:
    return _IMAGE_SUFFIX.sub("", name)


def without_roles(name: str) -> str:
    """What `img_7` shares with `mask_7`."""
    return _SEPARATORS.sub("_", _IN_FILE_NAME.sub("", name)).strip("_")
