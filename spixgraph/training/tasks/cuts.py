"""How the tasks that make a `Segmenter` score its hierarchies, and choose its threshold."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from spixgraph.core.overlap import Overlap, overlap
from spixgraph.core.runs import Runs
from spixgraph.graph.targets import IGNORED
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.metrics.benchmark import Benchmark, even_thresholds, summarise
from spixgraph.metrics.regions import score_groupings
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.training.data.images import LabelledImages

Judged = tuple[Hierarchy, Sequence[Overlap]]  # With each annotator's overlap with its leaves.


def of_images(segmenter: Segmenter, images: LabelledImages) -> Iterator[Judged]:
    for example in images:
        hierarchy = segmenter.hierarchy(example.image, mask=example.inside)
        yield hierarchy, tables_of(hierarchy.leaves, hierarchy.num_leaves, example.truths)


def tables_of(runs: Runs, count: int, truths: Sequence[np.ndarray]) -> list[Overlap]:
    return [overlap(runs, count, truth, IGNORED) for truth in truths]


def quality(result: Benchmark) -> np.ndarray:
    """One score at each threshold. On BSDS500, VI moves about three times as far as either of the others."""
    return result.covering.values + result.rand_index.values - result.variation_of_information.values / 3


def best_cut(judged: Iterable[Judged]) -> dict[str, float]:
    """The best threshold, its metrics, and its `quality` as "score"."""
    result = score_cuts(judged, even_thresholds())
    score = quality(result)
    # Neighbouring thresholds differ by chance on a small set, so the choice goes by their mean.
    smooth = np.convolve(np.pad(score, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    best = np.flatnonzero(smooth == smooth.max())
    chosen = int(best[len(best) // 2])  # Easy data has a plateau, and its middle is safest.
    return {"score": float(score[chosen]), **result.at(chosen)}


def report_cut(judged: Iterable[Judged], threshold: float) -> dict[str, float]:
    """The scores at a model's own threshold, then ODS and OIS over 99 thresholds."""
    result = score_cuts(judged, np.union1d(even_thresholds(), threshold))
    metrics = result.at(int(np.searchsorted(result.thresholds, threshold)))
    for name in ("covering", "rand_index", "variation_of_information"):
        metrics |= {f"{name}_ods": getattr(result, name).ods, f"{name}_ois": getattr(result, name).ois}
    small = {} if np.isnan(result.small_region_recall) else {"small_region_recall": result.small_region_recall}
    return metrics | {"covering_best": result.best_covering} | small


def score_cuts(judged: Iterable[Judged], thresholds: np.ndarray) -> Benchmark:
    scores = []
    for hierarchy, tables in judged:
        if labelled := [table for table in tables if len(table.pixels)]:
            scores.append(score_groupings(labelled, hierarchy.groupings(thresholds)))
    return summarise(scores, thresholds)
