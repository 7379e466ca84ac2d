"""The choice of DMMSS's gates on labelled images."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from spixgraph.core.arrays import to_numpy
from spixgraph.core.overlap import Overlap
from spixgraph.graph.patches import PatchCutter
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.merge.two_stage import FIRST, SECOND, Gates, Stage, run_stage
from spixgraph.metrics.benchmark import Benchmark
from spixgraph.training.tasks.cuts import quality, score_cuts

_LEAST_GAIN = 0.001  # Less is chance, on a hundred images.
_THREAD_PATCHES = 32  # Fewer are not worth a thread.


class Case(NamedTuple):
    """One image's superpixels, and each annotator's overlap with them."""

    criteria: Criteria
    cutter: PatchCutter
    tables: Sequence[Overlap]


def in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """On as many threads as torch has. Each takes whole items, so its own torch calls stay serial."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(work, items))
    finally:
        torch.set_num_threads(threads)


class Trials:
    """Scores gates on a set of images. They merge side by side, and no patch is classified twice."""

    def __init__(self, cases: Sequence[Case], classify: Callable[[int, Any], Any] | None) -> None:
        self.cases, self.classify = cases, classify
        self.start = Criteria.side_by_side([case.criteria for case in cases])
        self.bounds = np.cumsum([0, *(len(case.criteria.owner) for case in cases)])
        self._marks = np.random.default_rng(0).integers(2**63, size=self.bounds[-1], dtype=np.uint64)
        self._scores: list[dict[int, float]] = [{}, {}]
        self._first: dict[tuple[float, ...], Stage] = {}

    def __call__(self, gates: Gates) -> Benchmark:
        """The scores where the second stage stops."""
        scorer = None if self.classify is None else self._score
        key = tuple(getattr(gates, name) for name in _NAMES if name.startswith(("first_", "model_", "adaptation")))
        if key not in self._first:
            self._first[key] = run_stage(FIRST, self.start, gates, scorer)
        first = self._first[key]
        merges = np.concatenate([first.merges, run_stage(SECOND, first.criteria, gates, scorer).merges])
        judged = []
        for case, low, high in zip(self.cases, self.bounds, self.bounds[1:], strict=False):
            own = merges[(low <= merges[:, 0]) & (merges[:, 0] < high)] - low
            judged.append((Hierarchy(own, np.zeros(len(own)), high - low), case.tables))
        return score_cuts(judged, np.array([0.5]))

    def search(self, gates: Gates, passes: int, fixed: Iterable[str] = ()) -> Gates:
        """Scale one gate at a time for as long as that helps, by smaller steps in each pass."""
        unused = ("first_score", "score", "model_weight") if self.classify is None else ()
        best = quality(self(gates))[0]
        for step in 1.6 ** (1 / np.arange(1, passes + 1)):
            for name in (each for each in _NAMES if each not in (*fixed, *unused)):
                for factor in (step, 1 / step):
                    before = gates
                    while (value := min(round(float(getattr(gates, name) * factor), 5), 1.0)) != getattr(gates, name):
                        tried = replace(gates, **{name: value})
                        if (found := quality(self(tried))[0]) < best + _LEAST_GAIN:
                            break
                        gates, best = tried, found
                    if gates != before:
                        break
        return gates

    def _score(self, model: int, pairs: np.ndarray, owner: np.ndarray) -> np.ndarray:
        marks = np.zeros(len(owner), np.uint64)  # The sum of its superpixels' random marks identifies a region.
        np.add.at(marks, owner, self._marks)
        keys, known = marks[pairs[0]] + marks[pairs[1]] * np.uint64(0x9E3779B97F4A7C15), self._scores[model]
        scores = np.array([known.get(key, np.nan) for key in keys.tolist()])
        new = np.flatnonzero(np.isnan(scores))
        new = new[np.argsort(pairs[0, new], kind="stable")]
        ends = np.searchsorted(pairs[0, new], self.bounds)

        def cut(images: np.ndarray) -> list[np.ndarray]:
            return [
                self.cases[image].cutter(
                    pairs[:, new[ends[image] : ends[image + 1]]] - self.bounds[image],
                    owner[self.bounds[image] : self.bounds[image + 1]] - self.bounds[image],
                )
                for image in images
            ]

        if len(new) and self.classify:
            images = np.flatnonzero(np.diff(ends))
            groups = np.array_split(images, min(len(images), 1 + len(new) // _THREAD_PATCHES))
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                patches = np.concatenate([each for group in pool.map(cut, groups) for each in group])
            scores[new] = to_numpy(self.classify(model, torch.from_numpy(patches).movedim(-1, 1)))
            known.update(zip(keys[new].tolist(), scores[new].tolist(), strict=True))
        return scores


# The second stage's come first: they matter most, and leave the first stage's result as it is.
_NAMES = sorted((field.name for field in fields(Gates)), key=lambda name: name.startswith("first_"))
