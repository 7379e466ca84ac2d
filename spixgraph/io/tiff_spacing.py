"""The spacing of ImageJ and OME TIFFs. A resolution tag alone is a printer's DPI, and is no spacing."""

import json
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from spixgraph.io.units import file_spacing, in_micrometres, is_length


class Calibration(NamedTuple):
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    is_imagej: bool = False


def calibration(file: Any, is_stack: bool) -> Calibration:
    if file.is_ome:
        pixels: Any = _ome(file, "Pixels")
        sizes = {} if pixels is None else pixels.attrib
        names = [f"PhysicalSize{axis}" for axis in ("ZYX" if is_stack else "YX")]
        steps = [float(sizes.get(name, 0)) for name in names]
        units = [sizes.get(f"{name}Unit", "µm") for name in names]
    elif file.is_imagej:
        notes, (x, y) = file.imagej_metadata, file.pages.first.resolution
        unit = notes.get("unit")
        # ImageJ leaves out a step of 1 between slices.
        depth = notes.get("spacing", 1.0 if unit and "slices" in notes else None)
        steps = [depth, y and 1 / y, x and 1 / x][1 - is_stack :]
        units = [notes.get("zunit", unit), notes.get("yunit", unit), unit][1 - is_stack :]
    else:
        return Calibration()
    spacing = file_spacing(steps, units)
    if spacing and file.pages.first.tags.valueof("Orientation", 1) >= 5:  # The image is read turned.
        spacing = (*spacing[:-2], spacing[-1], spacing[-2])
    return Calibration(spacing, units[-1], not file.is_ome)


def calibrated_notes(file: Any) -> dict[str, Any]:
    """The `notes` of `write_calibrated`, if it wrote the file."""
    text = getattr(_ome(file, "Description"), "text", "") if file.is_ome else (file.imagej_metadata or {}).get("Info")
    return json.loads(str(text)) if str(text).startswith('{"note": ') else {}


def _ome(file: Any, name: str) -> ElementTree.Element | None:
    try:
        return ElementTree.fromstring(file.ome_metadata).find(f"{{*}}Image/{{*}}{name}")
    except ElementTree.ParseError:  # tifffile reads the pages all the same.
        return None


def storable(labels: np.ndarray, like: Calibration) -> np.ndarray:
    """ImageJ's format has no signed or 32-bit integers, and OME's no 64-bit ones."""
    if labels.dtype.kind == "f":
        return labels.astype(np.float32)
    low, high = int(labels.min()), int(labels.max())
    for dtype in ["uint16"] * like.is_imagej + ["int32", "uint32"]:
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return labels.astype(dtype)
    raise ValueError(f"the labels run from {low} to {high}, and a TIFF with a spacing holds 32 bits. Renumber them.")


def write_calibrated(path: Path, values: np.ndarray, like: Calibration, notes: dict[str, Any]) -> None:
    """Write what `storable` gave in ImageJ's format if `like` has it and the values fit, or else in OME's."""
    import tifffile

    assert like.spacing is not None
    axes, spacing = "ZYX"[-values.ndim :], like.spacing[-values.ndim :]
    metadata: dict[str, Any] = {"axes": axes}
    if like.is_imagej and values.dtype in (np.uint16, np.float32):
        metadata |= {"Info": json.dumps(notes), **({"unit": like.unit} if like.unit else {})}
        metadata |= {"spacing": spacing[0]} if len(spacing) == 3 else {}
        options = {"imagej": True, "resolution": (1 / spacing[-1], 1 / spacing[-2])}
    else:
        metadata["Description"] = json.dumps(notes)
        for axis, step in zip(axes[::-1], spacing[::-1], strict=False):
            if like.is_imagej and like.unit and is_length(like.unit):  # OME spells units otherwise.
                step = in_micrometres(step, like.unit)
            elif like.unit and not like.is_imagej:
                metadata[f"PhysicalSize{axis}Unit"] = like.unit
            metadata[f"PhysicalSize{axis}"] = step
        options = {"ome": True}
    tifffile.imwrite(path, values, photometric="minisblack", compression="zlib", metadata=metadata, **options)
