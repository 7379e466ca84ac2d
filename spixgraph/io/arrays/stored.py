"""What an array file's header says, and its values as a raster."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from spixgraph.core.arrays import check_size, listed, size_text
from spixgraph.io.axes import FEW_BANDS, channels_last
from spixgraph.io.raster import Raster, check_bytes, native
from spixgraph.io.units import file_spacing

Found = TypeVar("Found")

NOTE, DEFAULT_KEY = "spixgraph_note", "labels"
_SPACING_ATTRIBUTES = ("element_size_um", "resolution", "voxel_size")  # Of Fiji and ilastik, CREMI, and funlib.
_AXIS_NAMES = {"channel": "c", "c^": "c", "band": "c", "time": "t", **{name: name for name in "tczyx"}}


@dataclass
class Stored:
    """An array that has not been read yet.

    Attributes:
        axes: A letter of "tczyx" for each axis, if the file names them.
        spacing: Along (z, y, x) or (y, x).
        attributes: Those that place the array in space.
        header: The format's own record of that.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]
    key: str = ""
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    note: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    header: Any = None

    def with_attributes(self, attributes: Mapping[str, Any]) -> "Stored":
        """Take the spacing and the note from the attributes of HDF5 or Zarr."""
        self.attributes = {name: attributes[name] for name in (*_SPACING_ATTRIBUTES, "offset") if name in attributes}
        self.note = attributes.get(NOTE)
        if name := next((name for name in _SPACING_ATTRIBUTES if name in attributes), None):
            steps = np.ravel(attributes[name]).tolist()
            order = "zyx"[-len(steps) :] if name == "element_size_um" else self.space(len(steps))
            if len(steps) == len(order) > 1:
                self.spacing = spacing_by_axis(order, steps)
                self.spacing = self.spacing and self.spacing[-len(self.shape) :]
        return self

    def space(self, count: int) -> str:
        """The last `count` of z, y and x, in the order that the file has them."""
        return "".join(sorted("zyx"[-count:], key=(self.axes or "zyx").find))

    def laid_out(self, values: np.ndarray) -> tuple[np.ndarray, str, dict[str, Any]]:
        """A result in this file's order of axes, that order, and the attributes that place it."""
        order = self.space(values.ndim)
        attributes = self.attributes or ({"resolution": self.steps(order)} if self.spacing else {})
        return values.transpose(["zyx"[-values.ndim :].index(name) for name in order]), order, attributes

    def steps(self, order: str) -> list[float]:
        """The spacing along these axes, and 1 where it is unknown."""
        known = dict(zip("xyz", reversed(self.spacing or ()), strict=False))
        return [known.get(name, 1.0) for name in order]


def named_axes(names: Iterable[Any] | None) -> str | None:
    """The letters of a file's axes, if we know them all."""
    letters = "".join(_AXIS_NAMES.get(str(name).lower(), "?") for name in names or ())
    return letters if "?" not in letters and letters.count("y") == letters.count("x") == 1 else None


def spacing_by_axis(axes: str, steps: Sequence[Any], units: Sequence[Any] | None = None) -> tuple[float, ...] | None:
    indices = [axes.index(name) for name in "zyx" if name in axes]
    return file_spacing([steps[index] for index in indices], units and [units[index] for index in indices])


def could_be_image(shape: Sequence[int] | None, dtype: np.dtype) -> bool:
    return len(shape or ()) >= 2 and dtype.kind in "buif"


def chosen(found: Mapping[str, Found], key: str, file: Any) -> tuple[str, Found]:
    """The array that `key` names, or the only one in the file or in the group that it names."""
    below = [name for name in found if name == key or not key or name.startswith(f"{key}/")]
    if len(below) == 1:
        return below[0], found[below[0]]
    if not found:
        raise ValueError("it holds no array of numbers with two or more axes. Links are not followed.")
    names = sorted(below or found)
    problem = "several arrays" if below else f"no array {key!r}, and links are not followed. It has these"
    raise ValueError(f"it holds {problem}: {listed(names)}. Name one, as in {file}/{names[0]}.")


def as_raster(stored: Stored, volume: bool, channel_axis: int | None) -> Raster:
    if not could_be_image(stored.shape, stored.dtype):
        raise ValueError(f"it holds {stored.dtype} of shape {stored.shape}. Save real numbers with two or more axes.")
    outline = _arranged(np.broadcast_to(np.uint8(0), stored.shape), stored, volume, channel_axis)
    check_size(outline.shape[:-1], "the image")
    check_bytes(outline.size * stored.dtype.itemsize)
    values = _arranged(stored.read(), stored, volume, channel_axis)
    kind = values.dtype.kind
    values = np.ascontiguousarray(native(values))
    return Raster(values, np.iinfo(values.dtype).max if kind == "u" else 1, is_array=True)


def _arranged(array: np.ndarray, stored: Stored, volume: bool, channel_axis: int | None) -> np.ndarray:
    """`[H, W, C]` or `[D, H, W, C]`."""
    if stored.axes is not None:
        return _by_name(array, stored.axes, volume)
    axes, shape = 2 + volume, array.shape
    if array.ndim == axes:
        return array[..., None]
    if array.ndim == axes + 1 and channel_axis is None:
        if len(array) == 1:
            return array[0, ..., None]
        has_few_last = shape[-1] <= 4 or shape[-1] <= min(FEW_BANDS, *(side // 2 for side in shape[-3:-1]))
        if not has_few_last or len(stored.spacing or ()) > axes:
            advice = "" if volume else "Declare a volume with volume=True (--volume). "
            raise ValueError(
                f"it has shape {shape}, and does not say which axis holds bands, if any. {advice}Pass "
                "channel_axis=0 (--channel-axis) if the bands come first, or channel_axis=-1 if they come last."
            )
    if array.ndim > axes:
        array = channels_last(array, axes, channel_axis)
    if array.ndim != axes + 1:
        layout = "[D, H, W] or [D, H, W, C]" if volume else "[H, W] or [H, W, C], or pass volume=True (--volume)"
        raise ValueError(f"it has shape {shape}. Save {layout}.")
    return array


def _by_name(array: np.ndarray, axes: str, volume: bool) -> np.ndarray:
    stacked = [length for name, length in zip(axes, array.shape, strict=True) if name in "tz" and length > 1]
    if len(stacked) > volume:
        advice = "Save each time point alone." if len(stacked) > 1 else "Declare a volume with volume=True (--volume)."
        raise ValueError(f"it is a stack ({size_text(array.shape)}, along {', '.join(axes)}). {advice}")
    array = array.transpose(sorted(range(array.ndim), key=lambda axis: "tzyxc".index(axes[axis])))
    height, width = (array.shape[sum(axes.count(name) for name in before)] for before in ("tz", "tzy"))
    return array.reshape(*((stacked or [1]) if volume else ()), height, width, -1)
