"""A source's folders and files, listed once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spixgraph.datasets.naming import Name, read_name
from spixgraph.datasets.strays import images_among, results_among
from spixgraph.io.files import OVERLAY_SUFFIX, walk

# Files that are images beyond doubt.
_OTHER_IMAGE_SUFFIXES = tuple(
    ".heic .heif .hif .jxl .jpe .jif .mpo .j2k .jpx .jpf .jxr .apng .tga .pcx .pnm .pam .pfm .dib .dds .qoi .sgi .ras "
    ".exr .hdr .psd .xcf .svg .dng .cr2 .cr3 .nef .arw .orf .raf .rw2 .pef .srw .dcm .dicom .nrrd .mha "
    ".mhd .mrc .czi .nd2 .lif .lsm .oib .svs .ndpi .mrxs .scn .vsi .btf .gtif .gtiff .fits .ecw .sid .ntf".split()
)


@dataclass(eq=False, slots=True)
class Folder:
    """One folder. `roles.py` fills in what it means.

    Attributes:
        location: Its absolute path.
        prefix: Its path from the source, such as `a/b/`.
        images: Its own image files, sorted.
        files: Its other files.
        has_results: It also holds results of `segment` or `predict`, which are among neither.
        is_empty: No image lies in it or below it.
        role: Whether it holds the images of a pair of folders, their maps, or maps that are not asked for.
        split: The split that its own name gives.
        group: The class that its own name can give.
    """

    location: str
    prefix: str
    name: str
    images: list[str]
    files: list[str]
    children: list["Folder"] = field(default_factory=list)
    has_results: bool = False
    is_empty: bool = True
    role: Literal["images", "maps", "unused"] | None = None
    split: str | None = None
    group: str | None = None

    @property
    def meaning(self) -> Name:
        return read_name(self.name)

    @property
    def maps(self) -> list[str]:
        """Its files that could be label maps."""
        return self.images + list(self.ending_in(".mat"))

    @property
    def unreadable(self) -> list[str]:
        return list(self.ending_in(_OTHER_IMAGE_SUFFIXES))

    def ending_in(self, suffixes: str | tuple[str, ...]) -> Iterator[str]:
        """Those of its other files that end so, in upper or lower case."""
        return (file for file in self.files if file.lower().endswith(suffixes))

    def unused_results(self) -> dict[str, str]:
        reason = "they are results of segment or predict. To train on their label maps, pass --masks."
        return {f"{each.prefix}*{OVERLAY_SUFFIX}": reason for each in self.below() if each.has_results}

    def forget(self) -> None:
        """Undo what `roles.py` filled in."""
        for each in self.below():
            each.role = each.split = each.group = None

    def below(self) -> Iterator["Folder"]:
        """Itself, and every folder in it."""
        yield self
        for child in self.children:
            yield from child.below()

    def find(self, path: str) -> "Folder | None":
        """The folder at a relative path, in upper or lower case."""
        first, _, rest = path.lower().partition("/")
        child = self if first == "." else next((each for each in self.children if each.name.lower() == first), None)
        return child.find(rest) if child and rest else child


def scan(root: Path, excluding: Path | None = None, as_maps: bool = False) -> Folder:
    """`as_maps` says that the user named label maps in it, which may be a model's results."""
    folders: dict[str, Folder] = {}
    start = str(root)
    listing = dict(walk(root, excluding))
    results = {prefix: results_among(start, prefix, files, as_maps) for prefix, files in listing.items()}
    listing |= {prefix: [each for each in listing[prefix] if each not in own] for prefix, own in results.items() if own}
    for prefix, images in images_among(listing).items():
        files = listing[prefix]
        others = sorted(set(files).difference(images)) if len(images) < len(files) else []
        above, slash, name = prefix[:-1].rpartition("/")
        folders[prefix] = folder = Folder(f"{start}/{prefix}"[:-1], prefix, name, images, others)
        folder.has_results = bool(results[prefix])
        if prefix:
            folders[above + slash].children.append(folder)
    for folder in reversed(folders.values()):
        folder.is_empty = not (folder.images or folder.unreadable) and all(each.is_empty for each in folder.children)
    return folders[""]
