"""Multicut and mutex watershed beside agglomeration, on one model's edge probabilities for BSDS500.

Each method's threshold is chosen on val, by the rule that training uses.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from common import data_folder, race

import spixgraph as sg
from spixgraph.core.overlap import Overlap
from spixgraph.metrics.benchmark import Benchmark, even_thresholds, summarise
from spixgraph.metrics.regions import overlaps, score_groupings
from spixgraph.training.tasks.cuts import quality

THRESHOLDS = even_thresholds(49)
SOLVERS: dict[str, Callable[..., np.ndarray]] = {
    "average linkage": lambda graph, scores, threshold: sg.agglomerate(graph, scores).node_labels(threshold),
    "multicut": sg.merge.multicut,
    "multicut, greedy stage alone": partial(sg.merge.multicut, refine=False),
    "mutex watershed": sg.merge.mutex_watershed,
}


class Case(NamedTuple):
    graph: sg.RegionGraph  # Without features or pixels, which would fill the memory.
    probabilities: Any
    hierarchy: sg.Hierarchy
    tables: list[Overlap]


def cases(segmenter: sg.Segmenter, split: str, images: int | None) -> list[Case]:
    found = []
    for image, truths in islice(sg.datasets.BSDS500(data_folder("BSDS500"), split), images):
        graph = segmenter.graph(image)
        hierarchy = segmenter.agglomerate(graph)
        bare = sg.RegionGraph(edge_index=graph.edge_index, edge_length=graph.edge_length, num_nodes=graph.num_nodes)
        tables = overlaps(hierarchy.leaves, hierarchy.num_leaves, truths, None)
        found.append(Case(bare, segmenter.edge_probabilities(graph), hierarchy, tables))
    return found


def solve(solver: Callable[..., np.ndarray], case: Case, threshold: float) -> np.ndarray:
    return solver(case.graph, case.probabilities, threshold)


def score(method: Callable[[Case, float], np.ndarray], scored: Iterable[Case], thresholds: np.ndarray) -> Benchmark:
    groupings = ((case.tables, np.stack([method(case, each) for each in thresholds])) for case in scored)
    return summarise([score_groupings(*each) for each in groupings], thresholds)


def row(result: Benchmark) -> str:
    return "{threshold:9.2f} {covering:9.3f} {rand_index:6.3f} {variation_of_information:6.3f}".format(**result.at(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a shipped model's name, or a folder that `train` wrote")
    parser.add_argument("--split", default="val", choices=("train", "val", "test"), help="the split to report")
    parser.add_argument("--images", type=int, help="take only the first so many of each split")
    options = parser.parse_args()
    segmenter = sg.Segmenter.from_pretrained(options.model)
    val = cases(segmenter, "val", options.images)
    scored = val if options.split == "val" else cases(segmenter, options.split, options.images)

    print(f"{options.model}, {len(scored)} images of {options.split}. Times are from probabilities to node labels.")
    print(f"{'':30} threshold  covering    PRI     VI       ms")
    own = score(lambda case, at: case.hierarchy.node_labels(at), scored, np.array([segmenter.threshold]))
    print(f"{'the model as it is':30} {row(own)}")
    for name, solver in SOLVERS.items():
        method = partial(solve, solver)
        chosen = THRESHOLDS[[quality(score(method, val, THRESHOLDS)).argmax()]]
        milliseconds = race({name: partial(method, threshold=chosen[0])}, scored, 3)[name]
        print(f"{name:30} {row(score(method, scored, chosen))} {milliseconds:8.2f}", flush=True)


if __name__ == "__main__":
    main()
