"""Graphs and hierarchies that we did not make give the right result or a `ValueError`, and never a crash."""

import copy
import pickle
from contextlib import suppress
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import boundary_lengths
from random_inputs import SEEDS, oddly_laid_out, random_labels, random_mask, random_shape
from torch_geometric import transforms
from torch_geometric.data import Batch

import spixgraph as sg
from spixgraph.core.runs import encode

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:There are not enough negative")

TRANSFORMS = {
    "RemoveIsolatedNodes": transforms.RemoveIsolatedNodes(),
    "ToUndirected": transforms.ToUndirected(),
    "ToUndirected mean": transforms.ToUndirected("mean"),
    "AddSelfLoops": transforms.AddSelfLoops(),
    "RandomLinkSplit": lambda graph: transforms.RandomLinkSplit(0.2, 0.2)(graph)[0],
    "RandomLinkSplit undirected": lambda graph: transforms.RandomLinkSplit(is_undirected=True)(graph)[0],
    "LargestConnectedComponents": transforms.LargestConnectedComponents(),
    "VirtualNode": transforms.VirtualNode(),
    "ToSparseTensor": transforms.ToSparseTensor(),
    "ToSparseTensor beside edges": transforms.ToSparseTensor(remove_edge_index=False),
    "RandomNodeSplit": transforms.RandomNodeSplit(num_val=0.2, num_test=0.2, key=None),
    "isolated for virtual": transforms.Compose([transforms.RemoveIsolatedNodes(), transforms.VirtualNode()]),
}
# These leave some calls nothing right to give. After the others, every call must work.
MAY_REFUSE = ("RemoveIsolatedNodes", "AddSelfLoops", "VirtualNode", "ToSparseTensor", "isolated for virtual")
ISLAND = np.array([[1, 0, 2, 2, 3], [0, 0, 4, 5, 3], [6, 6, 4, 7, 7]])  # Without label 0, node 0 is isolated.


def calls(graph, before, labels, image):
    """Each function that takes a graph, with a check of its result that rests on `original_label` alone."""
    names, count = graph.original_label.numpy(), graph.num_nodes
    owned = (labels == names[:, None, None]) & (before.label_map.numpy() >= 0)
    nodes = np.where(owned.any(0), owned.argmax(0), -1) if count else np.full(labels.shape, -1)
    pairs = [] if graph.edge_index is None else graph.edge_index.T.tolist()
    ones, lengths = torch.ones(len(pairs)), boundary_lengths(nodes)
    network = nx.empty_graph(count)
    network.add_edges_from((a, b) for a, b in pairs if a != b)

    def pool():
        means = [image[each].mean(0) if each.any() else np.zeros(3) for each in owned]
        np.testing.assert_allclose(sg.pool(image, graph), np.reshape(means, (-1, 3)), atol=1e-5)
        np.testing.assert_array_equal(sg.pool(torch.ones(1, 1, 1), graph)[:, 0].round(), owned.any((1, 2)))

    def unpool():
        np.testing.assert_array_equal(sg.unpool(torch.arange(count), graph, fill=-1), nodes)

    def agglomerate():
        hierarchy = sg.agglomerate(graph, ones, embedding=np.ones((count, 1)), size_power=0.1)
        assert hierarchy.cut(n_regions=1).max() + 1 == nx.number_connected_components(network)
        np.testing.assert_array_equal(hierarchy.cut(n_regions=count), nodes)
        assert set(np.unique(hierarchy.contours().round(9))) <= {0, np.inf}

    def merge_targets():
        truth = np.where(owned.any((1, 2)), names % 2, np.nan)
        expected = [1 - abs(truth[a] - truth[b]) for a, b in pairs]
        np.testing.assert_array_equal(sg.merge_targets(graph, labels % 2), expected)

    def convert():
        for converted in (sg.to_networkx(graph), sg.to_rag(graph)):
            assert nx.utils.edges_equal(converted.edges, network.edges)
            assert all(length == lengths[a, b] for a, b, length in converted.edges(data="edge_length"))
        if count:
            np.testing.assert_array_equal(sg.from_networkx(sg.to_networkx(graph)).label_map, nodes)

    def patches():
        assert sg.graph.edge_patches(graph, image, 4).shape == (len(pairs), 3, 4, 4)

    def classify():
        assert sg.nn.EdgeClassifier(9, 2, 4, 2)(graph.x, graph.edge_index, graph.edge_attr).isfinite().all()
        assert sg.nn.OffsetConv(9, 2)(graph.x, graph.edge_index, graph.pos).isfinite().all()

    def batch():
        first, second = Batch.from_data_list([graph, graph]).label_map
        np.testing.assert_array_equal(first, nodes)
        np.testing.assert_array_equal(second, np.where(nodes < 0, -1, nodes + count))

    def colors():
        assert sg.viz.mean_colors(graph)[nodes < 0].sum() == 0 or not count

    return pool, unpool, agglomerate, merge_targets, convert, patches, classify, batch, colors


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transformed_graph_gives_the_right_result_or_a_refusal(name):
    for seed in SEEDS[: len(SEEDS) // 6]:
        random = np.random.default_rng(seed)
        torch.manual_seed(seed)
        shape = np.minimum(random_shape(random), 8) + 2
        labels, mask = (random_labels(random, shape) + 1, random_mask(random, shape)) if seed else (ISLAND, ISLAND > 0)
        image = random.random((*labels.shape, 3), np.float32)
        before = sg.labels_to_graph(labels, image, mask=mask)
        try:
            graph = TRANSFORMS[name](before)
        except ValueError as error:
            assert "reduce='mean'" in str(error) or "Insufficient number of edges" in str(error)
            continue
        for call in calls(graph, before, labels, image):
            with suppress(*[ValueError] * (name in MAY_REFUSE)):
                call()


@pytest.fixture
def graph():
    return sg.labels_to_graph(ISLAND, np.dstack([ISLAND / 7] * 3), ignore=0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("RemoveIsolatedNodes", r"Use graph\.subgraph"),
        ("isolated for virtual", r"Use graph\.subgraph"),
        ("AddSelfLoops", "AddSelfLoops"),
        ("VirtualNode", "node 7 has no pixels"),
        ("ToSparseTensor", "remove_edge_index=False"),
        ("ToUndirected", "would double edge_attr"),
    ],
)
def test_a_refusal_names_the_way_out(graph, name, message):
    with pytest.raises(ValueError, match=message):
        changed = TRANSFORMS[name](graph)
        sg.agglomerate(changed, torch.ones(changed.num_edges))


def test_only_doubling_by_to_undirected_is_refused(graph):
    one_way = graph.edge_subgraph(graph.edge_index[0] < graph.edge_index[1])
    assert torch.equal(transforms.ToUndirected()(one_way).edge_length, graph.edge_length)
    for changed in (graph.clone().to("cpu"), graph.sort(), graph.subgraph(torch.arange(7))):
        changed.edge_length = 2 * changed.edge_length
        changed.edge_index = changed.edge_index.clone()
        changed.edge_attr = 2 * changed.edge_attr
    transforms.AddSelfLoops("edge_length", "add")(graph)
    graph.edge_attr = graph.edge_attr[:, :0]
    for doubled in (graph, graph.edge_subgraph(torch.arange(1, graph.num_edges))):
        with pytest.raises(ValueError, match="would double edge_length"):
            transforms.ToUndirected()(doubled)


def test_a_stale_pixel_map_does_not_reach_into_the_next_graph(graph):
    batch = Batch.from_data_list([transforms.RemoveIsolatedNodes()(graph), graph])
    with pytest.raises(ValueError, match="RemoveIsolatedNodes"):
        sg.pool(torch.ones(2, 1, 3, 5), batch)


def test_a_subgraph_of_a_batch_pools_each_image(graph):
    part = Batch.from_data_list([graph, graph]).subgraph(torch.tensor([1, 2, 13]))
    assert sg.pool(torch.tensor([3.0, 5.0]).view(2, 1, 1, 1), part)[:, 0].tolist() == pytest.approx([3, 3, 5])


@pytest.mark.parametrize("subset", [[0, 0], [-1], [7], [0.5], [True], [[0]]])
def test_a_subgraph_needs_different_nodes_of_the_graph(graph, subset):
    with pytest.raises(ValueError, match="subset"):
        graph.subgraph(torch.tensor(subset))


DAMAGE = {
    "far too large": lambda value: value + 2**32,
    "too large": lambda value: value + 1,
    "negative": lambda value: value.long() - 3,
    "shorter": lambda value: value[..., :-1],
    "fractions": lambda value: value + 0.5,
    "another axis": lambda value: value[None],
    "missing": lambda value: None,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("key", ["pixel_index", "pixel_mask", "image_size", "edge_index"])
def test_a_damaged_key_is_refused(graph, key, damage):
    image, scores = np.dstack([ISLAND] * 3), torch.ones(graph.num_edges)
    graph[key] = DAMAGE[damage](graph[key])
    uses = [lambda: sg.agglomerate(graph, scores).cut(), lambda: sg.viz.draw_patches(graph, image, scores)]
    if (key, damage) != ("edge_index", "shorter"):
        uses += [lambda: sg.merge_targets(graph, ISLAND), lambda: sg.graph.edge_patches(graph, image)]
    if key == "edge_index":
        uses += [lambda: sg.nn.EdgeClassifier(9, 2)(graph.x, graph.edge_index, graph.edge_attr)]
        uses += [lambda: sg.to_networkx(graph)]
    else:
        uses += [lambda: sg.pool(image, graph), lambda: sg.unpool(graph.x, graph), lambda: sg.viz.draw_graph(graph)]
        uses += [lambda: sg.merge.merge_in_two_stages(graph, image, edge_map=ISLAND / 7)]
    for use in uses:
        with pytest.raises(ValueError, match=r"Pass|Build|Use|use|Open|pass"):
            use()


@pytest.mark.parametrize(("key", "value"), [("area", 0), ("area", np.nan), ("area", -1), ("edge_length", np.inf)])
def test_sizes_that_would_give_no_costs_are_refused(graph, key, value):
    graph[key][2] = value
    with pytest.raises(ValueError, match=key):
        sg.agglomerate(graph, torch.ones(graph.num_edges), size_power=0.5)


@pytest.mark.parametrize("options", [{"size_power": np.nan}, {"embedding_weight": np.inf}])
def test_weights_that_would_give_no_costs_are_refused(graph, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sg.agglomerate(graph, torch.ones(graph.num_edges), embedding=graph.x, **options)


def replayed(merges, count):
    """Each leaf's region after each merge, or None if a merge names a region that is not there."""
    levels = [list(range(count))]
    for kept, gone in merges:
        if kept == gone or not {kept, gone} <= set(levels[-1]):
            return None
        levels.append([kept if each == gone else each for each in levels[-1]])
    return np.array(levels)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hand_made_hierarchy_is_replayed_or_refused(seed):
    random = np.random.default_rng(seed)
    shape = random_shape(random)
    pixels = sg.labels_to_graph(random_labels(random, shape) % 12, mask=random_mask(random, shape)).label_map.numpy()
    count = pixels.max() + 1
    order = random.permutation(count)
    merges = np.array([(random.choice(order[step + 1 :]), order[step]) for step in range(count - 1)], np.int8)
    merges = merges.reshape(-1, 2)[: random.integers(count // 2, count + 1)]
    heights = np.sort(random.random(len(merges)))
    for changed in range(6):
        if changed and merges.size:
            merges.flat[random.integers(merges.size)] = random.integers(-1, count + 1)
        if (levels := replayed(merges.tolist(), count)) is None:
            with pytest.raises(ValueError, match="keeps its name"):
                sg.Hierarchy(merges, heights, count, pixels)
            continue
        hierarchy = sg.Hierarchy(oddly_laid_out(random, merges), heights.tolist(), count, pixels)
        expected = np.zeros(shape)
        for made, (names, height) in enumerate(zip(levels, [*heights, np.inf], strict=True)):
            painted = np.append(names, -1)[pixels]
            for cut in (hierarchy.cut(n_regions=count - made), hierarchy.cut(n_regions=count - made, must_link=[])):
                assert len(set(zip(cut.flat, painted.flat, strict=True))) == len({*cut.flat}) == len({*painted.flat})
            for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
                expected[here][(painted[here] != painted[there]) & (painted[here] >= 0) & (painted[there] >= 0)] = (
                    height
                )
        np.testing.assert_array_equal(hierarchy.contours(), expected)
        assert nx.is_forest(hierarchy.tree())


RUNS = encode(np.array([[0, 1], [2, 2]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"merges": [[0, 1], [1, 0]]}, r"merge 1 is \[1, 0\]"),
        ({"merges": [[0, 1], [3, 2]]}, "keeps its name"),  # As SciPy's linkage names regions.
        ({"merges": [[0.0, 1.0], [0.0, 2.0]]}, "dtype float64"),
        ({"merges": [0, 1, 0, 2]}, r"Pass \[M, 2\]"),
        ({"heights": [0.2, 0.1]}, "height 1 is 0.1"),
        ({"heights": [np.nan, 0.1]}, "height 0 is nan"),
        ({"heights": [0.1, 0.2, 0.3]}, "one number for each merge"),
        ({"num_leaves": -1}, "num_leaves is -1"),
        ({"num_leaves": 10**12}, "num_leaves is"),
        ({"threshold": np.nan}, "threshold is NaN"),
        ({"pixels": [[0, 1], [2, 3]]}, r"3 is outside -1\.\.2"),
        ({"pixels": [[0, 1], [2, -2]]}, "-2 is outside"),
        ({"pixels": [[0, 1], [1, 1]]}, "node 2 has no pixels"),
        ({"pixels": RUNS._replace(shape=(2, 1))}, "do not fill"),
        ({"pixels": RUNS._replace(shape=(9, 2))}, "do not fill"),
        ({"pixels": RUNS._replace(first=np.array([0, 7, 3]))}, "do not fill"),
        ({"pixels": RUNS._replace(stop=np.array([900, 2, 2]))}, "do not fill"),
        ({"pixels": RUNS._replace(label=np.array([0, 1]))}, "do not fill"),
    ],
)
def test_a_hierarchy_names_its_fault(change, message):
    fields = {"merges": [[0, 1], [0, 2]], "heights": [0.1, 0.2], "num_leaves": 3, "pixels": RUNS}
    with pytest.raises(ValueError, match=message):
        sg.Hierarchy(**(fields | change))


def test_a_hierarchy_cannot_be_damaged_after_its_check():
    merges = np.array([[0, 1]])
    made = sg.Hierarchy(merges, [0.1], 3, RUNS)
    merges[:] = 10**9
    for hierarchy in (made, copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        hierarchy.leaves.stop[:] = 10**9
        for array in (hierarchy.merges, hierarchy.pixels.label):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 10**9
        assert hierarchy.cut().tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("groupings", [[[0, -5, 1]], [[0, 1]]])
def test_the_benchmark_checks_a_hierarchy_of_another_class(groupings):
    other = SimpleNamespace(leaves=RUNS, num_leaves=3, groupings=lambda _: np.array(groupings))
    with pytest.raises(ValueError, match="each leaf's region"):
        sg.metrics.evaluate_hierarchies([other], [RUNS.paint()], [0.5])
