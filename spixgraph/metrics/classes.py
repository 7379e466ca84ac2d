"""Scores of class predictions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spixgraph.core.arrays import as_count, as_labels, check_same_size, to_numpy
from spixgraph.core.overlap import counted
from spixgraph.core.types import ArrayLike
from spixgraph.metrics.superpixels import boundary_recall

BETA_SQUARED = 0.3
_LEVELS = 256


def confusion(predicted: ArrayLike, truth: ArrayLike, num_classes: int, *, ignore: int | None = None) -> np.ndarray:
    """The confusion matrix of class predictions. Add up those of all images before scoring.

    Args:
        predicted: Classes from 0 to K - 1, of any shape.
        truth: The true classes, of the same shape.
        num_classes: K.
        ignore: A label of `truth` whose entries don't count, such as 255.

    Returns:
        Counts `[K, K]`, with a row for each true class and a column for each predicted one.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.confusion([0, 1, 1, 1], [0, 0, 1, 255], num_classes=2, ignore=255).tolist()
        [[1, 1], [0, 1]]
    """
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
    """Each class's intersection over union: hits / (hits + false alarms + misses).

    Args:
        counts: A matrix `[K, K]` from `confusion`.

    Returns:
        `[K]` from 0 to 1, with NaN for a class that is neither true nor predicted anywhere.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.class_iou(sg.metrics.confusion([0, 1, 1], [0, 0, 1], num_classes=3)).tolist()
        [0.5, 0.5, nan]
    """
    with np.errstate(invalid="ignore"):
        return counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())


def mean_iou(counts: np.ndarray) -> float:
    """The mean of `class_iou` over the classes that are true or predicted anywhere.

    Args:
        counts: A matrix `[K, K]` from `confusion`.

    Returns:
        A number from 0 to 1. Higher is better.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.mean_iou(sg.metrics.confusion([0, 1, 1], [0, 0, 1], num_classes=3))
        0.5
    """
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


def evaluate_foreground(pairs: Iterable[tuple[ArrayLike, ArrayLike]], *, ignore: int | None = None) -> ForegroundScores:
    """Score predictions of the foreground over a set of images.

    A pixel is predicted where its probability is at least 0.5. Precision P and recall R are averaged over the
    images, and F-beta is then `1.3 * P * R / (0.3 * P + R)`.

    Args:
        pairs: For each image, probabilities `[H, W]` and a true mask `[H, W]` that is 0 on the background.
        ignore: A label of the masks whose pixels don't count.

    Returns:
        A dataclass with `f_beta`, `precision`, `recall`, `boundary_recall` and `mae`, the share of wrong pixels.
        Its `precision_curve` and `recall_curve` list the 256 thresholds k / 256.

    Example:
        >>> import spixgraph as sg
        >>> probabilities, mask = [[0.9, 0.6, 0.2, 0.1]], [[1, 0, 0, 0]]
        >>> scores = sg.metrics.evaluate_foreground([(probabilities, mask)])
        >>> scores.precision, scores.recall, scores.mae
        (0.5, 1.0, 0.25)
    """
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
