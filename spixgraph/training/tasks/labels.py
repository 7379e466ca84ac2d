"""From the labels in masks to a model's classes, and those classes' scores."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spixgraph.core.arrays import listed
from spixgraph.core.runs import unique
from spixgraph.datasets.graph_folder import MOST_CLASSES_WITH_SHARES
from spixgraph.datasets.labels import class_values
from spixgraph.graph.targets import IGNORED
from spixgraph.metrics.classes import binary_scores, class_iou, mean_iou


def segment_numbers(truth: np.ndarray) -> np.ndarray:
    """The labels counted up from 0, and -1 where they are `IGNORED`."""
    values, numbers = unique(truth.ravel())
    known = values != IGNORED
    return np.where(known, known.cumsum() - 1, -1).astype(np.int32)[numbers].reshape(truth.shape)


def model_classes(
    found: Iterable[int], ignored: Collection[int], names: Mapping[int, str], count: int | None = None
) -> dict[str, Any]:
    """The record's `classes` and `class_names`. Classes that the source names count even if no image has them."""
    classes = sorted({*found, *names} - {*ignored, IGNORED}) if names else class_values(found, ignored)
    classes = classes if count is None else list(range(count))
    check_classes(classes)
    return {"classes": tuple(classes), "class_names": tuple(names.get(each, str(each)) for each in classes if names)}


def check_classes(labels: Sequence[int]) -> None:
    if len(labels) < 2:
        raise ValueError(f"the masks need at least two labels, and they hold ({listed(labels)}).")
    if len(labels) > MOST_CLASSES_WITH_SHARES:
        raise ValueError(
            f"the masks have {len(labels)} labels, over the limit of {MOST_CLASSES_WITH_SHARES} classes. "
            "If they name objects and not classes, train merge."
        )


def classes_of(labels: np.ndarray, classes: Sequence[int], name: str) -> np.ndarray:
    """Each label's index among the sorted `classes`, or `IGNORED`. `name` is the image that has them."""
    index = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    ignored = labels == IGNORED
    if len(unknown := labels[(np.take(classes, index) != labels) & ~ignored]):
        raise ValueError(
            f"{name} has label {unknown[0]}, which is outside the classes ({listed(classes)}). "
            f"If it means unlabelled, pass --ignore {unknown[0]} with the images."
        )
    return np.where(ignored, IGNORED, index)


def class_scores(confusions: Iterable[np.ndarray], classes: Sequence[int], names: Sequence[str] = ()) -> dict[str, Any]:
    """From the sum of the images' confusion matrices. Two classes also get the foreground scores."""
    counts, by_image = np.zeros((len(classes), len(classes))), []
    for own in confusions:
        counts += own
        by_image += [own] * (len(classes) == 2)
    if not counts.any():
        raise ValueError("every pixel of the images to score is ignored.")
    binary = binary_scores(np.stack(by_image)) if by_image else {}
    return {
        "mean_iou": mean_iou(counts),
        "accuracy": float(counts.trace() / counts.sum()),
        **{name: float(value) for name, value in binary.items()},
        "iou": {
            str(label): float(iou) for label, iou in zip(names or classes, class_iou(counts), strict=True) if iou >= 0
        },
    }
