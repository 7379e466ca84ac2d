"""Thousands of objects that touch one background. Work is counted, and never timed."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import spixgraph as sg
from spixgraph.graph.patches import regions_behind
from spixgraph.merge import linkage
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.two_stage import Gates, hierarchy_of


class Counted(np.ndarray):
    reads = 0

    def __getitem__(self, index):
        self.reads += 1
        return super().__getitem__(index)


def dish(objects, backgrounds):
    """Pairs and areas. Each object touches every background, and the backgrounds touch each other."""
    count = backgrounds + objects
    ends = np.array([(a, b) for a in range(backgrounds) for b in range(a + 1, count)])
    return ends, np.append(np.full(backgrounds, objects), np.random.default_rng(0).uniform(0.5, 1.5, objects))


def by_matrices(ends, costs, area, embedding, weight, power):
    """The heights of exact merging."""
    total, length = np.zeros((2, len(area), len(area)))
    total[*ends.T], length[*ends.T] = costs, 1
    total, length, share = total + total.T, length + length.T, area / area.sum()
    vectors, (a, b) = embedding * share[:, None], ends.T.copy()
    while len(a):
        apart = 1 - (vectors[a] * vectors[b]).sum(1) / (share[a] * share[b])
        size = 4 * share[a] * share[b] / (share[a] + share[b])
        prices = ((1 - weight) * total[a, b] / length[a, b] + weight * apart) * size**power
        kept, gone = a[prices.argmin()], b[prices.argmin()]
        for each in (total, total.T, length, length.T, share, vectors):
            each[kept] += each[gone]
        a[a == gone], b[b == gone] = kept, kept
        a, b = a[a != b], b[a != b]
        yield prices.min()


@pytest.mark.parametrize(("backgrounds", "power"), [(1, 0.1), (2, 0.0)])
def test_an_edge_is_visited_a_few_times_however_many_objects_there_are(backgrounds, power, monkeypatch):
    monkeypatch.setattr(linkage, "_FIRST_CREDIT", 0)
    ends, area = dish(1000, backgrounds)
    boundary = np.stack([np.random.default_rng(0).random(len(ends)), np.ones(len(ends))], 1)
    if backgrounds == 2:  # The edge that every merge looks for stays to the last, at the far end of both lists.
        boundary[0] = 1e6, 1
    counted = ends.view(Counted)
    merges, _ = linkage.link.py_func(counted, boundary, area / area.sum(), np.empty((len(area), 0)), 0.0, power)
    assert len(merges) == len(area) - 1
    assert counted.reads < (150 if power else 30) * len(ends)


@pytest.mark.parametrize(
    ("graph", "weight", "power", "error"),
    [
        ("dense", 0, 0, 0),
        ("dense", 0.3, 0.1, 0),
        ("dishes", 0, 0, 0),
        ("dishes", 0.3, 0.1, 0),
        ("large", 0.3, 0.1, 0.005),
    ],
)
def test_heights_are_exact_or_for_a_large_dish_close(graph, weight, power, error):
    random = np.random.default_rng(1)
    ends, area = dish(*{"dense": (60, 140), "dishes": (400, 3), "large": (2000, 1)}[graph])
    ends = ends[random.random(len(ends)) < (0.6 if graph == "dense" else 1)]
    costs, embedding = random.random(len(ends)), random.random((len(area), 3)) / 2
    data = Data(edge_index=torch.from_numpy(ends.T), area=torch.from_numpy(area), num_nodes=len(area))
    found = sg.agglomerate(data, 1 - costs, embedding=embedding, embedding_weight=weight, size_power=power)
    exact = np.maximum.accumulate([*by_matrices(ends, costs, area, embedding, weight, power)])
    np.testing.assert_allclose(found.heights, exact, atol=error)


@pytest.mark.parametrize("background", [0, 10**6])
def test_two_stages_take_a_backgrounds_objects_in_batches(background, monkeypatch):
    monkeypatch.setattr("spixgraph.merge.two_stage._BACKGROUND_PAIRS", 32)
    labels, random = np.full((120, 160), background), np.random.default_rng(0)
    labels[1::4, 1::4], labels[1::4, 2::4] = np.arange(1, 2401).reshape(2, 30, 40)
    image = random.integers(100, 140, (120, 160, 3), np.uint8)
    regions = regions_behind(sg.labels_to_graph(labels), image)
    rounds, merged = [], Criteria.merged
    monkeypatch.setattr(Criteria, "merged", lambda *given: rounds.append(merged(*given)) or rounds[-1])
    contours = random.random(labels.shape, np.float32) / 10
    hierarchy = hierarchy_of(Criteria.of(regions, contours), Gates(), None, regions.runs)
    assert len(hierarchy.heights) == 2400
    assert len(rounds) < 200
    last = rounds[-1][0]
    assert last.regions[last.owner[0], :2] == pytest.approx([1, 2 * (120 + 160)])  # Its area and its perimeter.
    assert hierarchy.node_labels(n_regions=500).max() == 499
