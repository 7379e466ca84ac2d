"""What the labels in a dataset's masks mean: which are classes, and which are ignored."""

import operator
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from spixgraph.core.overlap import Overlap

VOID = 255
_ALWAYS_KEPT_BELOW, _CLASS_NUMBERS = 64, range(1, 25)

Ignore = int | Sequence[int] | None


def ignored_labels(ignore: Ignore) -> tuple[int, ...] | None:
    """`ignore` as sorted labels. None leaves the choice to `is_void`."""
    if ignore is None:
        return None
    try:
        return tuple(sorted({operator.index(each) for each in (ignore if isinstance(ignore, Iterable) else [ignore])}))
    except TypeError:
        raise ValueError(f"ignore is {ignore!r}. Pass a label such as 255, a list of them, or [] for none.") from None


def recorded_ignore(labels: Sequence[int] | None) -> int | list[int] | None:
    return None if labels is None else labels[0] if len(labels) == 1 else list(labels)


def is_void(labels: Collection[int]) -> bool:
    """Whether 255 stands beside class numbers. Among grey levels, colours or many objects it is one of them."""
    return (
        VOID in labels
        and all(each < VOID - 1 for each in labels if each != VOID)
        and any(each in labels for each in _CLASS_NUMBERS)
    )


def class_values(labels: Iterable[int]) -> list[int]:
    """The label of each class. Labels that are class numbers stay so; others, like 0 and 255, are counted up."""
    values = sorted(labels)
    if values and values[0] >= 0 and values[-1] < max(_ALWAYS_KEPT_BELOW, 2 * len(values)):
        return list(range(values[-1] + 1))
    return values


def without(table: Overlap, labels: Collection[int]) -> Overlap:
    """The table with these labels' pixels left out."""
    if not labels or all(kept := [value not in labels for value in table.values.tolist()]):
        return table
    entries = np.array(kept)[table.segment]
    segment = (np.cumsum(kept) - 1)[table.segment[entries]]
    return Overlap(table.region[entries], segment, table.pixels[entries], table.values[kept])
