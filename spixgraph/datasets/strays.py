"""Which of a source's files are images. NPY, HDF5 and Zarr may as well hold weights or embeddings."""

from collections.abc import Iterable, Mapping

from spixgraph.datasets.naming import (
    DEPTH_WORDS,
    MASK_WORDS,
    read_name,
    stem,
    without_image_suffix,
    without_map_suffix,
    without_roles,
)
from spixgraph.io.files import IMAGE_SUFFIXES, OVERLAY_SUFFIX, RESULT_NOTE, is_array_file
from spixgraph.io.writing import read_note


def images_among(listing: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Each folder's sorted images, from its files by its prefix.

    Beside pictures, arrays count only as the other half of their pairs: as the label maps of pictures that have
    none, or as the images where all the pictures are label maps.
    """
    found = {
        prefix: sorted(f for f in files if f.lower().endswith(IMAGE_SUFFIXES)) for prefix, files in listing.items()
    }
    pictures = {prefix: [file for file in files if not is_array_file(file)] for prefix, files in found.items()}
    if pictures == found or not any(pictures.values()):
        return found
    sides = {_holds_maps(prefix) for prefix, files in pictures.items() if files}
    names = _names(file for files in pictures.values() for file in files)
    return {
        prefix: files if _holds_maps(prefix) not in sides and names & _names(files) else pictures[prefix]
        for prefix, files in found.items()
    }


def results_among(root: str, prefix: str, files: list[str], as_maps: bool) -> set[str]:
    """The files that `segment` or `predict` left in a folder. Among label maps, only their overlays are strays."""
    overlays = {file for file in files if file.endswith(OVERLAY_SUFFIX)}
    if not overlays or as_maps or _holds_maps(prefix):
        return overlays
    stems = {stem(file.removesuffix(OVERLAY_SUFFIX) + ".jpg") for file in overlays}
    return overlays | {file for file in files if stem(file) in stems and _is_result(f"{root}/{prefix}{file}")}


def _is_result(path: str) -> bool:
    """The image itself may lie beside its overlay."""
    return path.endswith((".geojson", ".gpkg")) or (read_note(path) or "").startswith(RESULT_NOTE)


def _holds_maps(prefix: str) -> bool:
    return any(read_name(name).has(MASK_WORDS | DEPTH_WORDS) for name in prefix.split("/"))


def _names(files: Iterable[str]) -> set[str]:
    return {without_roles(without_image_suffix(without_map_suffix(stem(file)))) for file in files}
