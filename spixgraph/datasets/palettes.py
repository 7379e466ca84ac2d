"""The palettes of a dataset's masks, which must give each label one colour."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spixgraph.core.fingerprint import digest
from spixgraph.io.labels import COLOR_LABEL

Palette = list[int]  # Red, green and blue for one index after another.
Legend = dict[str, Any]  # A mask's palette as JSON: a digest of all of it, and the labels in use with their colours.

_ADVICE = (
    "If colours name the classes, pass palette='colors' (--palette colors). If the indices do, or the labels name "
    "objects, pass palette='indices'."
)


def as_colors(labels: np.ndarray, palette: Palette) -> np.ndarray:
    """The labels that the same picture would have as a colour-coded file."""
    colors = np.array(_colors(palette), np.int32)
    table = np.where(colors == (colors >> 16) * 0x010101, colors >> 16, colors | COLOR_LABEL)
    return np.where(labels < 0, labels, table.take(labels, mode="clip"))


def remapped_palette(palette: Palette, remap: Sequence[tuple[int, int]]) -> Palette:
    """A new label takes the colour of the lowest label that `remap` turns into it."""
    colors, new = np.reshape(palette, (-1, 3)), dict(remap)
    moved = np.zeros((256, 3), int)
    for label in reversed(range(len(colors))):
        if 0 <= (target := new.get(label, label)) < 256 and (label in new or target not in new.values()):
            moved[target] = colors[label]
    return moved.ravel().tolist()


def legend_of(palette: Palette, labels: Sequence[int]) -> Legend:
    colors = _colors(palette)
    return {"digest": digest(colors), "colors": [(each, colors[each]) for each in labels if 0 <= each < len(colors)]}


def _colors(palette: Palette) -> list[int]:
    return (np.reshape(palette, (-1, 3)) @ (1 << 16, 1 << 8, 1)).tolist()


class Palettes:
    """Compares each mask with those before it."""

    def __init__(self) -> None:
        self._by_label: dict[int, tuple[int, str, str]] = {}  # The colour, and the first digest and mask with it.
        self._by_color: dict[int, tuple[int, str, str]] = {}
        self._color_coded: str | None = None

    def conflict(self, name: str, labels: Sequence[int], legend: Legend | None) -> str | None:
        """Why this mask's labels cannot mean what the others' do. A mask without a conflict is remembered."""
        if legend is None:
            if not any(each >> 24 == 1 for each in labels[-1:]):
                return None
            if self._by_label:
                return (
                    f"its mask has colours, but that of {next(iter(self._by_label.values()))[2]} a palette. {_ADVICE}"
                )
            self._color_coded = self._color_coded or name
            return None
        if self._color_coded:
            return f"its mask has a palette, but that of {self._color_coded} colours. {_ADVICE}"
        for label, color in legend["colors"]:
            for known, key, value in ((self._by_label, label, color), (self._by_color, color, label)):
                other, whole, owner = known.get(key, (value, "", ""))
                if other != value and whole != legend["digest"]:
                    return f"its mask's palette has #{color:06x} for label {label}, unlike that of {owner}. {_ADVICE}"
        for label, color in legend["colors"]:
            self._by_label.setdefault(label, (color, legend["digest"], name))
            self._by_color.setdefault(color, (label, legend["digest"], name))
        return None

    def joined(self, first: Palette | None) -> Palette | None:
        """The first mask's palette, with the colours of the labels that only others use."""
        if not self._by_label:
            return first
        palette = list(first or ())
        palette += [0] * (3 * max(self._by_label) + 3 - len(palette))
        for label, (color, *_) in self._by_label.items():
            palette[3 * label : 3 * label + 3] = color.to_bytes(3)
        return palette
