"""From the labels in masks to a model's classes, and those classes' scores."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from spixgraph.core.arrays import listed
from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.graph_folder import MOST_CLASSES_WITH_SHARES, GraphFolder
from spixgraph.datasets.samples import FileSample
from spixgraph.datasets.store import is_store
from spixgraph.graph.targets import IGNORED
from spixgraph.io.files import PathLike
from spixgraph.io.labels import read_palette
from spixgraph.metrics.classes import binary_scores, class_iou, mean_iou


def mask_palette(data: Any, masks: PathLike | None) -> list[int] | None:
    """The palette of the first mask, if it is a file that has one and can still be found."""
    with suppress(OSError, ValueError):
        if isinstance(data, str | os.PathLike):
            first = next(iter(FolderSource(*(GraphFolder(data).sources() if is_store(data) else (data, masks)))))
            return read_palette(first.truth) if isinstance(first, FileSample) and first.truth else None
    return None


def check_classes(labels: Sequence[int]) -> None:
    if len(labels) < 2:
        raise ValueError(f"the masks need at least two labels, and they hold ({listed(labels)}).")
    if len(labels) > MOST_CLASSES_WITH_SHARES:
        raise ValueError(
            f"the masks have {len(labels)} labels, over the limit of {MOST_CLASSES_WITH_SHARES} classes. "
            "If they name objects and not classes, train merge."
        )


def classes_of(labels: np.ndarray, classes: Sequence[int], name: str, ignore: int | None = None) -> np.ndarray:
    """Each label's place among the sorted `classes`, or `IGNORED`. `name` is the image that has them."""
    place = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    ignored = labels == ignore
    if len(unknown := labels[(np.take(classes, place) != labels) & ~ignored]):
        raise ValueError(
            f"{name} has label {unknown[0]}, which is outside the classes ({listed(classes)}). "
            f"If it means unlabelled, pass --ignore {unknown[0]} with the images."
        )
    return np.where(ignored, IGNORED, place)


def class_scores(confusions: Iterable[np.ndarray], classes: Sequence[int]) -> dict[str, Any]:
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
        "iou": {str(label): float(iou) for label, iou in zip(classes, class_iou(counts), strict=True) if iou >= 0},
    }
