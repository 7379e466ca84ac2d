"""How the regions of a label map overlap the segments of a ground truth."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from spixgraph.core.arrays import to_numpy
from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE, Runs, encode, unique

Ignore = int | Sequence[int] | None


class Overlap(NamedTuple):
    """A sparse contingency table, sorted by segment and then by region."""

    region: np.ndarray  # [T]
    segment: np.ndarray  # [T], from 0 to K-1
    pixels: np.ndarray  # [T]
    values: np.ndarray  # [K], each segment's label in the ground truth: int64, or uint64 if one is 2**63 or more

    def majority(self, count: int) -> np.ndarray:
        """The segment that covers most of each region: the lowest in a tie, and -1 if there is none."""
        return _majority(self.region, self.segment, self.pixels, count)


def overlap(runs: Runs, count: int, truth: np.ndarray, ignore: Ignore = None) -> Overlap:
    """Masked pixels, and those whose ground truth is in `ignore`, are left out."""
    truth_runs = encode(truth)
    region, truth_run, length = _intersect(runs.stop, runs.label, truth_runs.stop)
    value = truth_runs.label[truth_run]
    kept = (region != OUTSIDE) & counted(value, ignore)
    if not kept.all():
        region, value, length = region[kept], value[kept], length[kept]
    values, segment = unique(value)
    keys, entry = unique(segment.astype(np.int64) * count + region)
    pixels = np.bincount(entry, length, len(keys)).astype(np.int64)
    return Overlap(keys % count, keys // count, pixels, values)


def counted(truth: np.ndarray, ignore: Ignore) -> np.ndarray:
    """Where the ground truth is none of the labels in `ignore`."""
    kept = np.ones(truth.shape, bool)
    for label in ignored_labels(ignore) or ():
        kept &= truth != label
    return kept


def ignored_labels(ignore: Ignore) -> tuple[int, ...] | None:
    if ignore is None:
        return None
    labels = ignore if isinstance(ignore, list | tuple | set | range) else to_numpy(ignore).reshape(-1).tolist()
    if not all(isinstance(each, Real) and each % 1 == 0 for each in labels):
        raise ValueError(f"ignore is {ignore!r}. Pass a label such as 255, a list of them, or [] for none.")
    return tuple(sorted({int(each) for each in labels}))


@kernel
def _intersect(stop: np.ndarray, label: np.ndarray, other_stop: np.ndarray) -> tuple[np.ndarray, ...]:
    size = len(stop) + len(other_stop)
    region, other_run, length = np.empty(size, np.int32), np.empty(size, np.int64), np.empty(size, np.float64)
    run, other, found, x, width = 0, 0, 0, np.int64(0), stop[-1]
    while run < len(stop):
        end = np.int64(min(stop[run], other_stop[other]))
        region[found], other_run[found], length[found] = label[run], other, end - x
        found += 1
        run += stop[run] == end
        other += other_stop[other] == end
        x = np.int64(0) if end == width else end
    return region[:found], other_run[:found], length[:found]


@kernel
def _majority(region: np.ndarray, segment: np.ndarray, pixels: np.ndarray, count: int) -> np.ndarray:
    winner, most = np.full(count, -1, np.int64), np.zeros(count, np.int64)
    for entry in range(len(region)):
        if pixels[entry] > most[region[entry]]:
            winner[region[entry]], most[region[entry]] = segment[entry], pixels[entry]
    return winner
