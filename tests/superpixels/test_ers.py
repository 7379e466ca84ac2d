import itertools

import networkx as nx
import numpy as np
import pytest
from helpers import assert_connected, scene
from scipy.stats import entropy

import spixgraph as sg
from spixgraph.core.runs import encode
from spixgraph.superpixels.kernels.ward import merge_alike
from spixgraph.superpixels.methods.ers import join
from spixgraph.superpixels.methods.mean_shift import filtered


def greedy(weights, count, balance):
    """The paper's objective from whole transition matrices, with every edge tried at every step."""
    whole = nx.Graph((a, b, {"weight": weight}) for (a, b), weight in weights.items())
    nodes = sorted(whole)
    strength = nx.to_numpy_array(whole, nodes).sum(1)

    def terms(edges):
        chosen = nx.Graph(whole.edge_subgraph(edges))
        chosen.add_nodes_from(nodes)
        moves = nx.to_numpy_array(chosen, nodes)
        rate = strength / strength.sum() @ entropy(moves + np.diag((strength - moves.sum(1)).clip(0)), axis=1, base=2)
        parts = list(nx.connected_components(chosen))
        return np.array([rate, entropy([len(part) for part in parts], base=2) - len(parts)]), parts

    first = np.array([terms([edge])[0] - terms([])[0] for edge in weights]).max(0)
    scale, edges = np.array([1, balance * count * first[0]]), []
    while len(parts := terms(edges)[1]) > count:
        joining = [(a, b) for a, b in weights if not any({a, b} <= part for part in parts)]
        edges.append(max(joining, key=lambda edge: terms([*edges, edge])[0] @ scale))
    return {frozenset(part) for part in parts}


@pytest.mark.parametrize(("seed", "count", "balance"), [(0, 2, 0.5), (1, 3, 0.5), (2, 5, 3), (3, 4, 0.01)])
def test_lazy_selection_equals_the_plain_greedy_one(seed, count, balance):
    random = np.random.default_rng(seed)
    down, right = random.random((3, 5)), random.random((4, 4))
    weights = {((y, x), (y + 1, x)): down[y, x] for y, x in np.ndindex(down.shape)}
    weights |= {((y, x), (y, x + 1)): right[y, x] for y, x in np.ndindex(right.shape)}
    labels = join([down, right], count, None, balance).paint()
    assert {frozenset(map(tuple, np.argwhere(labels == each))) for each in range(count)} == greedy(
        weights, count, balance
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (20, 31), (5, 6, 7)])
@pytest.mark.parametrize("count", [1, 7, 5000])
@pytest.mark.parametrize("top", [1, 256])
def test_the_count_is_exact(shape, count, top):
    image = np.random.default_rng(0).integers(0, top, shape, np.uint8)
    labels = sg.superpixels.ers(image, count, volume=len(shape) == 3)
    assert_connected(labels)
    assert labels.max() + 1 == min(count, image.size)


def test_the_count_is_exact_inside_a_mask():
    image, truth = scene(0)
    assert sg.superpixels.ers(image, 23, mask=truth > 0).max() == 22


@pytest.mark.parametrize(("bands", "radius"), [(1, 2.5), (3, 4), (5, 9)])
def test_mean_shift_filtering_matches_a_plain_loop(bands, radius):
    colors = np.random.default_rng(0).uniform(0, 12, (7, 19, bands)).astype(np.float32)
    points = np.dstack([np.stack(np.mgrid[:7, :19], -1) / radius, colors / 8]).reshape(-1, 2 + bands)
    expected = np.empty(colors.shape)
    for y, x in itertools.product(range(7), range(19)):
        mode = points[19 * y + x]
        for _ in range(20):
            squares = (points - mode) ** 2
            before, mode = mode, points[(squares[:, :2].sum(1) < 1 - 1e-9) & (squares[:, 2:].sum(1) < 1)].mean(0)
            if ((mode - before) ** 2).sum() < 0.003:
                break
        expected[y, x] = 8 * mode[2:]
    assert np.isclose(filtered(colors, radius, 8, None), expected, atol=1e-3).mean() > 0.97


def test_mean_shift_finds_flat_regions_and_drops_small_ones():
    image, truth = scene(0, noise=3)
    image[10:12, 10:12] = 255
    assert sg.metrics.covering(sg.superpixels.mean_shift(image, min_size=20), truth) > 0.99
    assert sg.superpixels.mean_shift(image, min_size=4).max() == 4


def test_merging_keeps_a_small_distinct_piece_and_joins_large_alike_ones():
    labels = np.array([[0, 0, 0, 1, 1, 1, 2, 3, 3, -1, 4]])
    features = np.array([0, 0.1, 9, 1, 1], np.float32)[labels, None]
    merged = merge_alike(encode(labels.astype(np.int32)), features, 4, 0).paint()
    assert merged.tolist() == [[0, 0, 0, 0, 0, 0, 2, 3, 3, -1, 4]]
    assert len(np.unique(merge_alike(encode(labels.astype(np.int32)), features, 1, 0).paint())) == 3
