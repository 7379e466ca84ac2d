import networkx as nx
import numpy as np
import pytest
import torch
from helpers import scene
from scipy.linalg import circulant
from torch.nn import functional
from torch_geometric.data import Batch

import spixgraph as sg
from spixgraph.nn import DilatedSuperpixelConv, Neighborhoods, OffsetConv, SuperpixelConv, superpixel_conv

LAYERS = {
    "full": lambda: SuperpixelConv(3, 4, 30, hops=2),
    "bases": lambda: SuperpixelConv(3, 4, 30, num_bases=5),
    "dilated full": lambda: DilatedSuperpixelConv(3, 4, 30, bias=False),
    "dilated bases": lambda: DilatedSuperpixelConv(3, 4, 30, hops=3, num_bases=2),
    "offset": lambda: OffsetConv(3, 4, hops=2),
    "dilated offset": lambda: OffsetConv(3, 4, hops=2, dilated=True),
}


@pytest.fixture(params=LAYERS)
def conv(request):
    torch.manual_seed(0)
    layer = LAYERS[request.param]().double()
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)
    return layer


@pytest.fixture(params=["kernels", "messages"])
def each_path(request, monkeypatch):
    monkeypatch.setattr(superpixel_conv, "use_kernels", lambda tensor: request.param == "kernels")


def graph_of(seed, grid=(5, 6)):
    image, truth = scene(seed, 40 + seed, 50)
    graph = sg.image_to_graph(image, grid_shape=grid, mask=truth != seed % 5)
    graph.x, graph.pos = graph.x[:, :3].double(), graph.pos.double()
    return graph


def apply(conv, graph, x=None, edge_index=None):
    place = graph.slot if hasattr(conv, "num_slots") else graph.pos
    return conv(graph.x if x is None else x, graph.edge_index if edge_index is None else edge_index, place)


def dense(conv, graph, x):
    """Eq. 4.23, 4.27, 4.28 and 4.31 with whole matrices."""
    eye = np.eye(graph.num_nodes, dtype=int)
    adjacency = eye.copy()
    adjacency[tuple(graph.edge_index.flip(0))] = 1
    within, nearer = (np.linalg.matrix_power(adjacency, hops) > 0 for hops in (conv.hops, conv.hops - 1))
    mask = torch.tensor(eye + within - nearer if conv.dilated else within).double()
    if isinstance(conv, OffsetConv):
        offset, heard = graph.pos[None] - graph.pos[:, None], mask.sum(1)
        reach = ((offset.norm(dim=2) * mask).sum(1) / (heard - 1)).nan_to_num(1)
        bases = conv.bases(conv.hidden(offset / reach[:, None, None]).relu()) / heard.sqrt()[:, None, None]
        matrices = torch.einsum("ijp,pcd->ijcd", bases, conv.weight)
    else:
        table = conv.weight if conv.bases is None else torch.einsum("mp,pcd->mcd", conv.bases, conv.weight)
        matrices = table[torch.tensor(circulant(np.arange(conv.num_slots)).T)[graph.slot][:, graph.slot]]
    return torch.einsum("ijcd,ij,jc->id", matrices, mask, x) + (0 if conv.bias is None else conv.bias)


@pytest.mark.parametrize("seed", range(3))
def test_values_and_gradients_match_the_dense_formula(conv, each_path, seed):
    graph = graph_of(seed)
    if seed == 2:  # One-way edges, repeats and self-loops.
        graph.edge_index = torch.randint(graph.num_nodes, (2, 60))
    x = graph.x.T.contiguous().T.requires_grad_()
    found, expected = apply(conv, graph, x), dense(conv, graph, x)
    torch.testing.assert_close(found, expected)
    upstream = torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, *conv.parameters()], upstream) for y in (found, expected)))


@pytest.mark.parametrize(("channels", "bases"), [(2, None), (16, 9), (37, 4)])
def test_on_a_pixel_grid_it_is_conv2d(channels, bases):
    torch.manual_seed(0)
    height, width = 5, 7
    graph = sg.labels_to_graph(np.arange(height * width).reshape(height, width), connectivity=2, slots=True)
    conv, image = SuperpixelConv(channels, 3, height * width, num_bases=bases), torch.randn(channels, height, width)
    table = conv.weight if bases is None else torch.einsum("mp,pcd->mcd", conv.bases, conv.weight)
    taps = torch.tensor([[(dy * width + dx) % (height * width) for dx in (-1, 0, 1)] for dy in (-1, 0, 1)])
    expected = functional.conv2d(image, table[taps].permute(3, 2, 0, 1), conv.bias, padding=1)
    torch.testing.assert_close(conv(image.flatten(1).T, graph.edge_index, graph.slot), expected.flatten(1).T)


def test_gradcheck(conv):
    graph = graph_of(4, (2, 4))
    place, names = graph.pos if isinstance(conv, OffsetConv) else graph.slot, dict(conv.named_parameters())

    def run(x, *values):
        return torch.func.functional_call(conv, dict(zip(names, values, strict=True)), (x, graph.edge_index, place))

    assert torch.autograd.gradcheck(run, (graph.x.requires_grad_(), *names.values()), fast_mode=True)


def test_a_batch_equals_its_graphs_with_lone_nodes_among_them(conv, each_path):
    lone, bare = graph_of(1, (1, 1)), graph_of(2).edge_subgraph(torch.arange(0))
    graphs = [graph_of(0), lone, graph_of(3), bare]
    batch = Batch.from_data_list(graphs)
    torch.testing.assert_close(apply(conv, batch), torch.cat([apply(conv, graph) for graph in graphs]))
    for graph in (lone, bare):
        torch.testing.assert_close(apply(conv, graph), dense(conv, graph, graph.x))


def test_shared_neighbourhoods_are_searched_once(conv):
    graph = graph_of(0)
    shared = Neighborhoods(graph.edge_index, graph.num_nodes)
    assert torch.equal(apply(conv, graph, edge_index=shared), apply(conv, graph))
    assert shared.mask(conv.hops, conv.dilated) is shared.mask(conv.hops, conv.dilated)


@pytest.mark.parametrize("seed", range(10))
def test_masks_match_networkx(seed):
    graph, hops = nx.gnm_random_graph(12, 3 * seed + 1, seed, directed=True), (1, 2, 3, 5, 40)[seed % 5]
    apart = {(a, b): steps for a, row in nx.shortest_path_length(graph) for b, steps in row.items()}
    shared = Neighborhoods(torch.tensor(list(graph.edges)).T, 12)
    for dilated, wanted in ((False, range(hops + 1)), (True, (0, hops))):
        found = sorted(map(tuple, shared.mask(hops, dilated).edge_index.T.tolist()))
        assert found == sorted(pair for pair, steps in apart.items() if steps in wanted)


def test_offset_conv_ignores_node_order_shift_and_scale():
    graph, conv = graph_of(0), OffsetConv(3, 4, hops=2).double()
    order = torch.randperm(graph.num_nodes)
    moved = conv(graph.x[order], order.argsort()[graph.edge_index], 7 * graph.pos[order] + 100)
    torch.testing.assert_close(moved, apply(conv, graph)[order])


def test_a_million_slots_need_no_square_table():
    conv, slot = SuperpixelConv(1, 1, 10**6, bias=False), torch.tensor([0, 999_999])
    found = conv(torch.tensor([[1.0], [0.0]]), torch.tensor([[0], [1]]), slot)
    assert found.flatten().tolist() == conv.weight[:2].flatten().tolist()


def test_mixed_precision_stays_close(conv):
    graph = graph_of(0)
    expected = apply(conv, graph).float()
    with torch.autocast("cpu", torch.bfloat16):
        found = apply(conv.float(), graph, graph.x.bfloat16())
    torch.testing.assert_close(found.float(), expected, atol=0.05, rtol=0.02)


@pytest.mark.parametrize(("name", "backend"), [("bases", "inductor"), ("full", "aot_eager"), ("offset", "aot_eager")])
def test_compiles_to_one_graph(name, backend):
    conv = LAYERS[name]().double()
    compiled = torch.compile(conv, fullgraph=True, dynamic=True, backend=backend)
    for graph in (graph_of(0), graph_of(1)):
        found, expected = apply(compiled, graph), apply(conv, graph)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), conv.weight) for y in (found, expected)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slot": torch.tensor([0, 4])}, r"slot 4 is outside 0\.\.3"),
        ({"slot": torch.tensor([-1, 0])}, "slot -1 is outside"),
        ({"slot": None}, "grid_shape="),
        ({"x": torch.ones(2, 5)}, r"takes \[N, 1\]"),
        ({"edge_index": torch.tensor([[0], [2]])}, r"outside 0\.\.1"),
        ({"edge_index": Neighborhoods(torch.tensor([[0], [2]]), 3)}, "those of 3 nodes"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    good = {"x": torch.ones(2, 1), "edge_index": torch.tensor([[0], [1]]), "slot": torch.tensor([0, 1])}
    with pytest.raises(ValueError, match=message):
        SuperpixelConv(1, 1, 4)(**(good | change))
