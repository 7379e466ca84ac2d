"""Scores of class predictions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count, as_labels, check_same_size, to_numpy
from spixgraph.core.overlap import counted
from spixgraph.metrics.superpixels import boundary_recall

BETA_SQUARED = 0.3
_LEVELS = 256


def confusion(predicted: Any, truth: Any, num_classes: int, *, ignore: int | None = None) -> np.ndarray:
    """Counts `[true class, predicted class]`. Add those of all images before scoring."""
    found, wanted = to_numpy(predicted), to_numpy(truth)
    check_same_size(found.shape, "prediction", wanted.shape, "ground truth")
    num_classes, kept = as_count(num_classes, "num_classes"), counted(wanted, ignore)
    found, wanted = found[kept], wanted[kept]
    for name, classes in (("prediction", found), ("ground truth", wanted)):
        if len(outside := classes[(classes < 0) | (classes >= num_classes)]):
            raise ValueError(f"the {name} has label {outside[0]}, outside 0..{num_classes - 1}. Pass it as ignore=.")
        if classes.dtype.kind == "f" and (classes != np.floor(classes)).any():
            raise ValueError(f"the {name} holds NaN or fractions. Pass classes, such as the argmax of the scores.")
    found, wanted = found.astype(np.int64), wanted.astype(np.int64)
    return np.bincount(wanted * num_classes + found, minlength=num_classes**2).reshape(num_classes, num_classes)


def class_iou(counts: np.ndarray) -> np.ndarray:
    """Each class's intersection over union, or NaN if it is neither true nor predicted anywhere."""
    with np.errstate(invalid="ignore"):
        return counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())


def mean_iou(counts: np.ndarray) -> float:
    """The mean of `class_iou` over the classes that are true or predicted anywhere."""
    return float(np.nanmean(class_iou(counts)))


def binary_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From each image's 2x2 confusion, `[images, ..., 2, 2]`, with the foreground as class 1.

    Precision and recall are averaged over the images and then combined. An image without foreground has
    recall 1, and precision 1 if none is predicted either.
    """
    hits, true, predicted = counts[..., 1, 1], counts[..., 1, :].sum(-1), counts[..., 1].sum(-1)
    precision = np.where(true + predicted == 0, 1, hits / predicted.clip(min=1)).mean(0)
    recall = np.where(true == 0, 1, hits / true.clip(min=1)).mean(0)
    return {
        "f_beta": (1 + BETA_SQUARED) * precision * recall / np.maximum(BETA_SQUARED * precision + recall, 1e-12),
        "mae": ((true + predicted - 2 * hits) / counts.sum((-2, -1)).clip(min=1)).mean(0),
        "precision": precision,
        "recall": recall,
    }


@dataclass(frozen=True)
class ForegroundScores:
    """Scores of the prediction "probability at least 0.5", and curves over the thresholds k / 256."""

    f_beta: float
    mae: float
    precision: float
    recall: float
    boundary_recall: float
    precision_curve: list[float]
    recall_curve: list[float]


def evaluate_foreground(pairs: Iterable[tuple[Any, Any]], *, ignore: int | None = None) -> ForegroundScores:
    """Score pairs of probabilities `[H, W]` and a mask that is 0 on the background."""
    counts, recalls = [], []
    for given, mask in pairs:
        probability, labels = to_numpy(given), as_labels(mask, "mask")
        check_same_size(labels.shape, "mask", probability.shape, "prediction")
        if not 0 <= probability.min() <= probability.max() <= 1:
            raise ValueError("the prediction has values outside 0..1. Pass probabilities.")
        truth, known = labels != 0, counted(labels, ignore)
        level = np.minimum(probability * np.float32(_LEVELS), _LEVELS - 1).astype(np.int32)
        by_level = np.bincount((level * 2 + truth)[known], minlength=2 * _LEVELS).reshape(_LEVELS, 2)
        above = by_level[::-1].cumsum(0)[::-1]
        counts.append(np.stack([above[0] - above, above], -1))
        recalls.append(boundary_recall(probability >= 0.5, truth if known.all() else _filled(truth, known)))
    if not counts:
        raise ValueError("there are no images to score.")
    curves = binary_scores(np.stack(counts))
    return ForegroundScores(
        **{name: float(curve[_LEVELS // 2]) for name, curve in curves.items()},
        boundary_recall=float(np.mean(recalls)),
        precision_curve=curves["precision"].tolist(),
        recall_curve=curves["recall"].tolist(),
    )


def _filled(truth: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Ignored pixels take the nearest known label, so that their rim is no boundary."""
    from scipy.ndimage import distance_transform_edt

    return truth[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]
