"""How well probabilities match what happens."""

from dataclasses import dataclass

import numpy as np

from spixgraph.core.arrays import as_count, to_numpy
from spixgraph.core.types import ArrayLike


@dataclass(frozen=True)
class Calibration:
    """What `calibration` finds, in equal bins from 0 to 1. An empty bin has NaN for `predicted` and `observed`.

    Attributes:
        predicted: `[bins]`, each bin's mean probability.
        observed: `[bins]`, each bin's mean target.
        share: `[bins]`, each bin's share of the weight.
        error: The expected calibration error, `sum(share * abs(predicted - observed))`. Lower is better.

    Example:
        >>> import spixgraph as sg
        >>> result = sg.metrics.calibration([0.25, 0.25, 0.75, 0.75], [0, 0, 1, 0], bins=2)
        >>> result.predicted.tolist(), result.observed.tolist()
        ([0.25, 0.75], [0.0, 0.5])
    """

    predicted: np.ndarray
    observed: np.ndarray
    share: np.ndarray
    error: float


def calibration(
    probabilities: ArrayLike, targets: ArrayLike, *, weights: ArrayLike | None = None, bins: int = 10
) -> Calibration:
    """Compare probabilities with how often their events happen. For a set of images, concatenate them.

    Args:
        probabilities: From 0 to 1, of any shape, such as one for each edge.
        targets: Of the same shape: 0 or 1, or shares such as those of `merge_targets`. NaN leaves an entry out.
        weights: One for each entry, such as `graph.edge_length`. With None, all count alike.
        bins: How many equal bins the probabilities are sorted into.

    Returns:
        A `Calibration`, which `viz.plot_reliability` draws. Its `error` is 0 if every bin is right on average.

    Example:
        >>> import spixgraph as sg
        >>> sg.metrics.calibration([0.75, 0.75, 0.75, 0.75], [1, 1, 0, 0]).error
        0.25
    """
    bins, found = as_count(bins, "bins"), to_numpy(probabilities).astype(np.float64)
    wanted = to_numpy(targets).astype(np.float64)
    weight = np.ones(found.shape) if weights is None else to_numpy(weights).astype(np.float64)
    for name, values in (("targets", wanted), ("weights", weight)):
        if values.shape != found.shape:
            raise ValueError(f"{name} has shape {values.shape}. Pass one for each probability: {found.shape}.")
    found, wanted, weight = (each[~np.isnan(wanted)] for each in (found, wanted, weight))
    for name, values in (("probabilities", found), ("targets", wanted)):
        if len(beyond := values[~((values >= 0) & (values <= 1))]):
            raise ValueError(f"{name} has the value {beyond[0]:g}. Pass numbers from 0 to 1.")
    if len(beyond := weight[~((weight >= 0) & (weight < np.inf))]):
        raise ValueError(f"weights has the value {beyond[0]:g}. Pass finite numbers of at least 0.")
    if not weight.any():
        raise ValueError("there is nothing to score: no entry has both a target and a weight above 0.")
    index = np.minimum(found * bins, bins - 1).astype(np.int64)
    total, predicted, observed = (np.bincount(index, weight * each, bins) for each in (1, found, wanted))
    error = float(np.abs(predicted - observed).sum() / total.sum())
    with np.errstate(invalid="ignore"):
        return Calibration(predicted / total, observed / total, total / total.sum(), error)
