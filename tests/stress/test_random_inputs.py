"""Properties that hold for any input, on shapes, types and layouts that nobody would choose.

`make bounds` runs these and the other tests with Numba's bounds checks on.
"""

import numpy as np
import pytest
import torch
from helpers import assert_connected, assert_same_graph, boundary_lengths, column, dense_assignment, edges_of
from random_inputs import SEEDS, SIDES, oddly_laid_out, random_labels, random_mask, random_shape
from skimage import metrics
from torch.nn import functional

import spixgraph as sg
from spixgraph.graph.features import FEATURES
from spixgraph.superpixels.registry import METHODS

DTYPES = ("bool", "uint8", "int8", ">u2", "int32", "uint64", "float16", "float32", "float64")
VOLUME_METHODS = ("slic", "ers", "watershed", "grid")
ANY_BAND_METHODS = (*VOLUME_METHODS, "felzenszwalb", "quickshift", "mean_shift")


def random_image(random, shape, bands):
    dtype = np.dtype(random.choice(DTYPES))
    values = random.random((1000, bands))[random_labels(random, shape)]
    if dtype.kind == "f":
        values = (values - random.choice([0, 0.5])) * random.choice([1e-3, 1, 1e4])
    else:
        values = values > 0.5 if dtype.kind == "b" else values * min(np.iinfo(dtype).max, 2**40)
    return oddly_laid_out(random, values.astype(dtype))


def random_graph(random, volume=False):
    shape = random_shape(random, volume)
    return sg.labels_to_graph(random_labels(random, shape), mask=random_mask(random, shape), volume=volume)


# Fitting `rim` takes seconds, and it has no kernel of its own.
@pytest.mark.parametrize("method", [name for name in METHODS if name != "rim"])
def test_every_method_covers_the_mask_with_connected_regions(method):
    for seed in SEEDS:
        random, volume = np.random.default_rng(seed), method in VOLUME_METHODS and seed % 3 == 0
        shape, bands = random_shape(random, volume), (1, 2, 3, 7) if method in ANY_BAND_METHODS else (1, 3)
        image, mask = random_image(random, shape, random.choice(bands)), random_mask(random, shape)
        before, count = image.copy(), random.choice([1, 2, 7, 50, 10**6])
        graph = sg.image_to_graph(image, count, method, mask, volume=volume, channel_axis=-1)
        labels = graph.label_map.numpy()
        assert_connected(labels)
        np.testing.assert_array_equal(labels >= 0, True if mask is None else mask)
        np.testing.assert_array_equal(image, before)
        assert mask is not None or graph.num_nodes <= count
        assert_same_graph(graph, sg.image_to_graph(before, count, method, mask, volume=volume, channel_axis=-1))


@pytest.mark.parametrize("seed", SEEDS)
def test_seeded_superpixels_have_a_slot_each(seed):
    random, volume = np.random.default_rng(seed), seed % 3 == 0
    shape = random_shape(random, volume)
    grid = [random.integers(1, side + 1) for side in shape]
    image, mask = random_image(random, shape, random.choice([1, 3, 4])), random_mask(random, shape)
    slots = sg.image_to_graph(image, mask=mask, grid_shape=grid, volume=volume).slot
    assert 0 <= slots.min() <= slots.max() < np.prod(grid)
    assert mask is not None or len(slots.unique()) == len(slots)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_label_map_gives_its_edges_and_finite_features(seed):
    random, volume = np.random.default_rng(seed), seed % 3 == 0
    shape, connectivity = random_shape(random, volume), int(random.integers(1, 3 + volume))
    labels = (random_labels(random, shape) * random.choice([1, -1, 2**40])).astype(random.choice(["i1", "u2", "i8"]))
    image, mask = random_image(random, shape, random.choice([1, 3])), random_mask(random, shape)
    nodes = ["color", "extremes", "centroid", "area", *["shape", "lab", "texture"] * (not volume)]
    scaled = image.dtype in ("uint8", ">u2")
    nodes += ["histogram:3"] * bool(scaled or 0 <= image.min() <= image.max() <= 1)
    edges = [name for name, each in FEATURES["edge"].items() if each.argument is None and not volume] or ["length"]
    options = {"mask": mask, "volume": volume, "node_features": nodes, "edge_features": [*edges, "distance:color"]}
    graph = sg.labels_to_graph(oddly_laid_out(random, labels), image, connectivity, **options)

    numbered = graph.label_map.numpy()
    inside = numbered >= 0
    np.testing.assert_array_equal(graph.original_label.numpy()[numbered[inside]], labels[inside])
    lengths = dict(zip(map(tuple, graph.edge_index.T.tolist()), graph.edge_length.tolist(), strict=True))
    assert lengths == boundary_lengths(numbered, connectivity)
    assert graph.x.isfinite().all() and graph.edge_attr.isfinite().all()
    first_band = image[..., 0] / (np.iinfo(image.dtype).max if scaled else np.float64(1))
    means = np.bincount(numbered[inside], first_band[inside]) / graph.area.numpy()
    found = column(graph, graph.columns.node[0])
    np.testing.assert_allclose(found, means, rtol=1e-4, atol=1e-5 * np.abs(first_band).max())


@pytest.mark.parametrize("seed", SEEDS)
def test_cuts_are_nested_and_merge_only_neighbours(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, volume=seed % 3 == 0)
    options = {"embedding": random.normal(size=(graph.num_nodes, 3)), "size_power": 0.5} if seed % 2 else {}
    hierarchy = sg.agglomerate(graph, random.integers(0, 3, graph.num_edges) / 2, **options)
    assert (np.diff(hierarchy.heights) >= 0).all()
    finer = np.arange(graph.num_nodes)
    for count in range(graph.num_nodes - 1, graph.num_nodes - min(len(hierarchy.merges), 5) - 1, -1):
        coarser = hierarchy.node_labels(n_regions=count)
        assert coarser.max() + 1 == count == len(set(zip(finer, coarser, strict=True))) - 1
        assert any(finer[a] != finer[b] and coarser[a] == coarser[b] for a, b in edges_of(graph))
        finer = coarser
    whole = hierarchy.node_labels(n_regions=1)
    assert all(whole[a] == whole[b] for a, b in edges_of(graph))
    np.testing.assert_array_equal(hierarchy.cut(n_regions=1), np.append(whole, -1)[graph.label_map])


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_match_a_table_of_overlaps(seed):
    random = np.random.default_rng(seed)
    shape = random_shape(random)
    labels, truth = random_labels(random, shape), random_labels(random, shape)
    table = metrics.contingency_table(labels, truth).toarray()
    labels, truths = oddly_laid_out(random, labels), [oddly_laid_out(random, truth)]
    assert sg.metrics.asa(labels, truths) == pytest.approx(table.max(1).sum() / table.sum())
    expected = metrics.variation_of_information(labels, truth).sum()
    assert sg.metrics.variation_of_information(labels, truths) == pytest.approx(expected, abs=1e-9)
    graph, winner = sg.labels_to_graph(labels), table.argmax(1)
    a, b = winner[graph.original_label[graph.edge_index].numpy()]
    np.testing.assert_array_equal(sg.merge_targets(graph, truths), a == b)


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling_and_its_gradient_match_a_loop_over_nodes(seed):
    random = np.random.default_rng(seed)
    graph, reduce = random_graph(random), ("mean", "max")[seed % 2]
    labels = graph.label_map
    size = labels.shape if seed % 4 else [random.integers(1, side + 1) for side in labels.shape]
    features = torch.tensor(random.normal(size=(random.choice([1, 17]), *size)), requires_grad=True)
    resized = functional.interpolate(features[None], labels.shape, mode="bilinear")[0]
    reduced = torch.mean if reduce == "mean" else torch.amax
    expected = torch.stack([reduced(resized[:, labels == node], 1) for node in range(graph.num_nodes)])
    pooled = sg.pool(features, graph, reduce)
    torch.testing.assert_close(pooled, expected, atol=1e-5, rtol=0)
    gradients = [torch.autograd.grad(each.square().sum(), features)[0] for each in (pooled, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(sg.unpool(pooled, graph), pooled[labels].permute(2, 0, 1) * (labels >= 0))


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_over_nine_seeds_match_the_dense_assignment(seed):
    random = np.random.default_rng(seed)
    size, cell, channels = random.integers(1, 8, 2), tuple(random.integers(1, 9, 2).tolist()), random.choice(SIDES)
    nine, fine = (torch.tensor(random.normal(size=(2, depth, *size))) for depth in (9, channels))
    dense = dense_assignment(nine, cell)
    coarse = sg.nn.pixels_to_seeds(nine, fine, cell)
    torch.testing.assert_close(coarse.flatten(2), torch.einsum("bnyx,bcyx->bcn", dense, fine))
    painted = sg.nn.seeds_to_pixels(nine, coarse, cell)
    torch.testing.assert_close(painted, torch.einsum("bnyx,bcn->bcyx", dense, coarse.flatten(2)))
    torch.testing.assert_close((sg.nn.seed_products(fine, coarse, cell) * nine).sum(), coarse.square().sum())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_node_hears_just_the_nodes_within_its_hops(seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    count, hops, channels = (int(random.choice(each)) for each in (SIDES, (1, 2, 40), SIDES))
    edge_index = torch.tensor(random.integers(0, count, (2, random.choice([0, count, 3 * count]))))  # Loops and twins.
    x = torch.randn(count, channels, dtype=torch.float64, requires_grad=True)
    conv = sg.nn.SuperpixelConv(channels, 3, count, hops).double()
    conv(x, edge_index, torch.arange(count))[0].sum().backward()
    heard = {0}
    for _ in range(hops):
        heard |= {source for source, target in edge_index.T.tolist() if target in heard}
    assert set(x.grad.abs().sum(1).nonzero()[:, 0].tolist()) == heard
