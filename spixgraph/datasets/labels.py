"""What the labels in a dataset's masks mean: which are classes, and which are ignored."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from spixgraph.core.overlap import Overlap
from spixgraph.core.runs import encode, unique
from spixgraph.graph.targets import IGNORED

VOID = 255
_ALWAYS_KEPT_BELOW, _CLASS_NUMBERS = 64, range(1, 25)


def recorded_ignore(labels: Sequence[int] | None) -> int | list[int] | None:
    return None if labels is None else labels[0] if len(labels) == 1 else list(labels)


def is_void(labels: Collection[int]) -> bool:
    """Whether 255 stands beside class numbers. Among grey levels, colours or many objects it is one of them."""
    return (
        VOID in labels
        and all(each < VOID - 1 for each in labels if each != VOID)
        and any(each in labels for each in _CLASS_NUMBERS)
    )


class BinaryMasks:
    """Tells masks of 0 and 1 among masks of 0 and 255, whose foreground `is_void` would take for unlabelled."""

    def __init__(self) -> None:
        self._files: dict[frozenset[int], str] = {}  # The first with each set of labels, up to a few sets.

    def add(self, name: str, labels: Iterable[int]) -> None:
        if len(self._files) < 3 and (found := frozenset(labels) - {0, IGNORED}):
            self._files.setdefault(found, name)

    def doubt(self) -> str | None:
        """What to ask of a user who has not said which labels to ignore."""
        ones, voids = frozenset({1}), frozenset({VOID})
        if self._files.keys() != {ones, voids}:
            return None
        return (
            f"the mask of {self._files[ones]} has the label 1 and that of {self._files[voids]} has {VOID}, and none "
            f"has both. If both mean foreground, pass binarize=True (--binarize). If {VOID} means unlabelled, pass "
            f"ignore={VOID} (--ignore {VOID})."
        )


def class_values(labels: Iterable[int], ignored: Collection[int] = ()) -> list[int]:
    """The label of each class. Labels that are class numbers stay so; others, like 0 and 255, are counted up."""
    values = sorted(labels)
    if values and values[0] >= 0 and values[-1] < max(_ALWAYS_KEPT_BELOW, 2 * len(values)):
        return [label for label in range(values[-1] + 1) if label not in ignored]
    return values


def as_remap(remap: Mapping[int, int] | None) -> tuple[tuple[int, int], ...]:
    try:
        return tuple(sorted((int(str(old)), int(str(new))) for old, new in dict(remap or {}).items()))
    except (TypeError, ValueError):
        raise ValueError(f"remap is {remap!r}. Pass each old label with its new one, as in {{7: 0, 8: 1}}.") from None


def as_label_names(names: Mapping[int, str] | Sequence[str] | None) -> tuple[tuple[int, str], ...]:
    if isinstance(names, str):
        raise ValueError(f"class_names is {names!r}. Pass a list of names from label 0, or a dict by label.")
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names or ())
    return tuple(sorted((int(label), str(name)) for label, name in pairs))


def remapped(labels: np.ndarray, remap: Sequence[tuple[int, int]]) -> np.ndarray:
    """Each label changes once. Those that `remap` does not name stay."""
    runs, new = encode(labels), dict(remap)
    values, index = unique(runs.label)
    return runs.relabelled(np.array([new.get(each, each) for each in values.tolist()]).astype(np.int64)[index]).paint()


def remapped_names(names: Mapping[int, str], remap: Sequence[tuple[int, int]]) -> dict[int, str]:
    """A class that joins several is named after them all."""
    joined, new = dict[int, list[str]](), dict(remap)
    for label, name in sorted(names.items()):
        joined.setdefault(new.get(label, label), []).append(name)
    return {label: "+".join(parts) for label, parts in joined.items()}


def without(table: Overlap, labels: Collection[int]) -> Overlap:
    """The table with these labels' pixels left out."""
    if not labels or all(kept := [value not in labels for value in table.values.tolist()]):
        return table
    entries = np.array(kept)[table.segment]
    segment = (np.cumsum(kept) - 1)[table.segment[entries]]
    return Overlap(table.region[entries], segment, table.pixels[entries], table.values[kept])
