import numpy as np
import pytest
from helpers import blocky_labels, scene
from scipy.io import loadmat
from skimage.metrics import variation_of_information

import spixgraph as sg
from spixgraph import metrics
from spixgraph.io.bsds import read_annotators


@pytest.mark.parametrize("seed", range(12))
def test_metrics_match_their_definitions(seed):
    labels = blocky_labels(seed)[:12, :12]
    truths = [np.resize(blocky_labels(seed + offset), labels.shape) for offset in (100, 200)]
    covered, agreeing = [], []
    for truth in truths:
        segments, regions = ([each == value for value in np.unique(each)] for each in (truth, labels))
        covered.append(sum(s.mean() * max((s & r).sum() / (s | r).sum() for r in regions) for s in segments))
        same = [each.ravel()[:, None] == each.ravel() for each in (truth, labels)]
        agreeing.append((same[0] == same[1])[np.triu_indices(labels.size, 1)].mean())
    splits, merges = np.mean([variation_of_information(truth, labels) for truth in truths], 0)
    assert metrics.covering(labels, truths) == pytest.approx(np.mean(covered))
    assert metrics.rand_index(labels, truths) == pytest.approx(np.mean(agreeing))
    assert metrics.split_variation_of_information(labels, truths) == pytest.approx((merges, splits))
    assert metrics.variation_of_information(labels, truths) == pytest.approx(merges + splits)


def test_merging_two_equal_segments_costs_one_bit_of_false_merges():
    assert metrics.split_variation_of_information([[5, 5]], [[0, 1]]) == (1, 0)


def test_ignored_pixels_do_not_count():
    assert metrics.covering([[0, 0, 1, 1]], [[3, 9, 9, 4]], ignore=9) == 1
    with pytest.raises(ValueError, match="ignored label"):
        metrics.covering([[0]], [[9]], ignore=9)


def test_a_hierarchy_scores_like_its_cuts():
    graphs = [sg.image_to_graph(scene(seed, noise=40)[0], 50) for seed in range(3)]
    hierarchies = [sg.agglomerate(graph, 1 - graph.edge_attr[:, 1]) for graph in graphs]
    truths = [[scene(seed)[1], scene(seed)[1] // 2] for seed in range(3)]
    fast = metrics.evaluate_hierarchies(hierarchies, truths, 9)
    slow = metrics.evaluate_partitions([[each.cut(t) for t in fast.thresholds] for each in hierarchies], truths)
    for name in ("covering", "rand_index", "variation_of_information"):
        np.testing.assert_allclose(getattr(fast, name).values, getattr(slow, name).values)
        assert getattr(fast, name).ois == pytest.approx(getattr(slow, name).ois)
    assert fast.covering.ods <= fast.covering.ois <= fast.best_covering == pytest.approx(slow.best_covering)


@pytest.mark.parametrize("kind", ["segs", "ucm2"])
def test_the_official_benchmarks_outputs(real_data, kind):
    root = real_data / "bsds-reference"
    files = sorted((root / kind).iterdir())
    stored = [loadmat(path)[kind] for path in files]
    if kind == "ucm2":
        stored = [[metrics.ucm2_partition(ucm2, k / 6) for k in range(1, 6)] for ucm2 in stored]
    partitions = [list(each.flat) if kind == "segs" else each for each in stored]
    result = metrics.evaluate_partitions(
        partitions, [read_annotators(root / "groundTruth" / path.name) for path in files]
    )
    cover, rand, vi = result.covering, result.rand_index, result.variation_of_information
    found = {
        "cover": ([cover.ods, cover.ois, result.best_covering], [1, 2, 3]),
        "RI_VOI": ([rand.ods, rand.ois, vi.ods, vi.ois], [1, 2, 4, 5]),
        "cover_th": (cover.values, 1),
        "RI_VOI_thr": (np.stack([rand.values, vi.values], 1), [1, 2]),
    }
    for name, (values, columns) in found.items():
        expected = np.loadtxt(root / f"expected_{kind}" / f"eval_{name}.txt")[..., columns]
        np.testing.assert_allclose(values, expected, atol=1e-5, rtol=0)


def test_small_region_recall_matches_brute_force():
    random, hierarchies, truths, matched = np.random.default_rng(0), [], [], []
    for seed in range(3):
        graph = sg.image_to_graph(scene(seed, noise=40)[0], 150)
        ours, *theirs = (sg.agglomerate(graph, random.random(graph.num_edges)) for _ in range(3))
        hierarchies.append(ours)
        truths.append([np.roll(each.cut(n_regions=50), 1, 0) for each in theirs])
        regions = [cut == label for cut in map(ours.cut, (0.2, 0.4)) for label in np.unique(cut)]
        segments = [truth == label for truth in truths[-1] for label in np.unique(truth)]
        matched += [any((s & r).sum() / (s | r).sum() > 0.5 for r in regions) for s in segments if s.mean() < 0.02]
    assert 0.1 < np.mean(matched) < 0.9
    assert metrics.evaluate_hierarchies(hierarchies, truths, [0.2, 0.4]).small_region_recall == np.mean(matched)
    cuts = [[each.cut(0.2), each.cut(0.4)] for each in hierarchies]
    assert metrics.evaluate_partitions(cuts, truths).small_region_recall == np.mean(matched)
    assert np.isnan(metrics.evaluate_partitions([[[[0, 1]]]], [[[0, 1]]]).small_region_recall)


def test_a_plain_contour_map_is_no_ucm2():
    with pytest.raises(ValueError, match=r"hierarchy\.ucm2\(\)"):
        sg.metrics.ucm2_partition(np.zeros((4, 6)), 0.5)
