import numpy as np
import pytest
from helpers import assert_connected, boundary_lengths, scene
from random_inputs import SEEDS
from skimage import measure

import spixgraph as sg


def random_hierarchy(random, masked=False):
    labels = random.integers(1, 5, random.integers(2, 10, 2))
    inside = random.random(labels.shape) > 0.3 * masked
    inside[0, 0] = True
    graph = sg.labels_to_graph(measure.label(labels * inside, connectivity=1), mask=inside)
    table = random.random((graph.num_nodes,) * 2)
    return sg.agglomerate(graph, np.maximum(table, table.T)[tuple(graph.edge_index.numpy())])


def sizes(labels):
    return np.bincount(labels[labels >= 0])


def test_a_small_region_joins_by_the_hierarchy_and_not_by_size_or_length():
    pixels = [[0, 0, 0, 0, 2, 2], [0, 0, 0, 1, 2, 2], [0, 0, 0, 0, 2, 2]]
    hierarchy = sg.Hierarchy([[2, 1], [0, 2]], [0.6, 0.9], 3, pixels)
    assert hierarchy.node_labels(0.1, min_size=2).tolist() == [0, 1, 1]
    assert hierarchy.node_labels(0.1, min_size=2, cannot_link=[((3, 1), (5, 0))]).tolist() == [0, 0, 1]
    assert hierarchy.graph(0.1, min_size=7).area.tolist() == [11, 7]
    # Here the neighbours have joined each other by the time it joins them, or it never does.
    for merges in ([[0, 2], [0, 1]], [[0, 2]]):
        late = sg.Hierarchy(merges, [0.6, 0.9][: len(merges)], 3, pixels)
        assert late.node_labels(0.1, min_size=2).tolist() == [0, 0, 1]


@pytest.mark.parametrize("seed", SEEDS)
def test_only_islands_stay_small_and_large_regions_stay_apart(seed):
    random = np.random.default_rng(seed)
    hierarchy, least, threshold = random_hierarchy(random, seed % 2), int(random.integers(1, 9)), random.random() / 2
    plain, labels = hierarchy.cut(threshold), hierarchy.cut(threshold, min_size=least)
    assert_connected(labels)
    assert all(sizes(labels)[a] >= least for a, _ in boundary_lengths(labels))
    pairs = np.unique(np.stack([plain, labels])[:, plain >= 0], axis=1)
    assert len(pairs[0]) == plain.max() + 1
    large = pairs[1, sizes(plain) >= least]
    assert len(set(large)) == len(large)
    np.testing.assert_array_equal(hierarchy.cut(threshold, min_size=1), plain)


@pytest.mark.parametrize("seed", SEEDS)
def test_n_regions_counts_what_is_left(seed):
    random = np.random.default_rng(seed)
    hierarchy, least = random_hierarchy(random), int(random.integers(1, 5))
    most = hierarchy.cut(-1.0, min_size=least).max() + 1
    for count in (1, 2, 3, most, most + 1, 1000):
        labels = hierarchy.cut(n_regions=count, min_size=least)
        assert labels.max() + 1 == min(count, most)
        assert sizes(labels).min() >= least


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("level", [{"threshold": 0.2}, {"n_regions": 4}])
def test_links_come_before_the_size(seed, level):
    random = np.random.default_rng(seed)
    hierarchy = random_hierarchy(random)
    points = random.integers(0, hierarchy.pixels.shape[::-1], (3, 2, 2))
    links = {"must_link": points[:1], "cannot_link": points[1:]}
    try:
        hierarchy.cut(**level, **links)
    except ValueError:
        return
    labels = hierarchy.cut(**level, **links, min_size=6)
    ends = labels[points[..., 1], points[..., 0]]
    assert np.equal(*ends.T).tolist() == [True, False, False]
    assert labels.max() < level.get("n_regions", np.inf)
    barred = {frozenset(each) for each in ends[1:]}
    assert all(sizes(labels)[a] >= 6 or {a, b} in barred for a, b in boundary_lengths(labels))


def test_a_segmenter_takes_it(merge_model):
    labels = sg.Segmenter.from_pretrained(merge_model)(scene(0)[0], threshold=0, min_size=200)
    assert labels.max() > 0
    assert sizes(labels).min() >= 200


def test_bad_sizes_are_named():
    with pytest.raises(ValueError, match=r"min_size is 0\.5"):
        sg.Hierarchy([[0, 1]], [0.5], 2, [[0, 1]]).cut(min_size=0.5)
    with pytest.raises(ValueError, match="no pixel map"):
        sg.Hierarchy([[0, 1]], [0.5], 2).node_labels(min_size=2)
