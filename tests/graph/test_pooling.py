import numpy as np
import pytest
import torch
from helpers import blocky_labels
from torch.nn import functional
from torch_geometric.data import Batch

import spixgraph as sg
from spixgraph.core.runs import encode
from spixgraph.nn import pooling
from spixgraph.nn.coarse_pooling import pool_coarse
from spixgraph.nn.pooling import pool_pixels

REDUCTIONS = {"mean": torch.mean, "max": torch.amax}


@pytest.fixture(params=["kernels", "scatter", "torch-scatter"])
def each_path(request, monkeypatch):
    if request.param == "torch-scatter":
        pytest.importorskip("torch_scatter")
    if request.param != "kernels":
        monkeypatch.setattr(pooling, "use_kernels", lambda tensor: False)
        monkeypatch.setattr(pooling, "HAS_TORCH_SCATTER", request.param == "torch-scatter")


def by_loop(features, graph, reduce):
    return torch.stack([REDUCTIONS[reduce](features[:, graph.label_map == node], 1) for node in range(graph.num_nodes)])


def random_graph(seed, axes=2):
    labels = blocky_labels(seed, axes)
    torch.manual_seed(seed)
    mask = (torch.rand(labels.shape) < 0.8).numpy() | (labels == labels.flat[0])
    return sg.labels_to_graph(labels, mask=mask if seed % 2 else None, volume=axes == 3)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_values_and_gradients_match_a_loop(each_path, seed, reduce):
    graph = random_graph(seed, 2 + (seed > 5))
    features = torch.randn(3, *graph.label_map.shape, requires_grad=True)
    pooled, expected = sg.pool(features, graph, reduce), by_loop(features, graph, reduce)
    torch.testing.assert_close(pooled, expected)
    weights = torch.randn_like(pooled)
    torch.testing.assert_close(*(torch.autograd.grad(each, features, weights)[0] for each in (pooled, expected)))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_coarser_map_pools_as_if_it_were_resized(seed, reduce):
    graph = random_graph(seed, 2 + (seed > 8))
    size = graph.label_map.shape
    features = torch.randn(3, *[(side + 1) // 2 for side in size], dtype=torch.float64, requires_grad=True)
    mode = "nearest-exact" if reduce == "max" else ["bilinear", "trilinear"][len(size) - 2]
    pooled = sg.pool(features, graph, reduce)
    expected = by_loop(functional.interpolate(features[None], size, mode=mode)[0], graph, reduce)
    torch.testing.assert_close(pooled, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), features)[0] for each in (pooled, expected)))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_batch_pools_like_its_graphs(each_path, reduce):
    mixed, equal = [random_graph(1), random_graph(3)], [random_graph(5)] * 2
    maps = [torch.randn(2, *graph.label_map.shape) for graph in mixed]
    cases = [(mixed, maps), (mixed, torch.randn(2, 4, 1, 2)), (equal, torch.randn(2, 4, *equal[0].label_map.shape))]
    for graphs, features in cases:
        expected = torch.cat([sg.pool(each, graph, reduce) for each, graph in zip(features, graphs, strict=True)])
        torch.testing.assert_close(sg.pool(features, Batch.from_data_list(graphs), reduce), expected)


def test_unpool_paints_and_fills(each_path):
    graph = sg.labels_to_graph([[0, 1], [1, 9]], ignore=9)
    assert sg.unpool(torch.tensor([5, 7]), graph, fill=-1).tolist() == [[5, 7], [7, -1]]
    assert sg.unpool(torch.tensor([[1.0, 2], [3, 4]]), graph).tolist() == [[[1, 3], [3, 0]], [[2, 4], [4, 0]]]
    assert sg.unpool(torch.arange(4.0), Batch.from_data_list([graph] * 2)).tolist() == [
        [[0, 1], [1, 0]],
        [[2, 3], [3, 0]],
    ]
    mixed = Batch.from_data_list([graph, sg.labels_to_graph([[0, 9, 0]], ignore=9)])
    assert [each.tolist() for each in sg.unpool(torch.arange(3.0), mixed)] == [[[0, 1], [1, 0]], [[2, 0, 2]]]


def test_gradcheck_through_pool_and_unpool(each_path):
    graph = sg.labels_to_graph([[0, 0, 1], [2, 9, 1]], ignore=9)
    features = torch.randn(2, 3, 2, dtype=torch.float64).permute(2, 0, 1).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: sg.unpool(sg.pool(x, graph) * sg.pool(x, graph, "max"), graph), features)
    assert torch.autograd.gradgradcheck(lambda x: sg.unpool(sg.pool(x, graph) ** 2, graph), features)


def test_narrow_types_are_summed_in_float32(each_path):
    graph = sg.labels_to_graph(np.zeros((40, 40), int))
    for features in (torch.full((1, 40, 40), 200, dtype=torch.bfloat16), np.full((40, 40), 200, np.uint8)):
        assert sg.pool(features, graph).tolist() == [[200]]


def test_nan_is_not_hidden_by_the_maximum():
    graph = sg.labels_to_graph([[0, 0], [0, 0]])
    assert sg.pool(torch.tensor([[[torch.nan, 1], [2, 3]]]), graph, "max").isnan().all()


def test_maps_that_do_not_fit_are_refused():
    graph = sg.labels_to_graph(np.zeros((4, 6), int))
    with pytest.raises(ValueError, match="feature map is 6x4 but the image is 4x6"):
        sg.pool(torch.zeros(1, 6, 4), graph)
    with pytest.raises(ValueError, match="2 feature maps for 1 graphs"):
        sg.pool(torch.zeros(2, 1, 4, 6), graph)
    with pytest.raises(ValueError, match="one row for each node: 1"):
        sg.unpool(torch.zeros(2), graph)


@pytest.mark.parametrize("size", [(2, 3), (4, 6)])
def test_pooling_works_under_compile(size):
    graph = sg.labels_to_graph(np.kron([[0, 1], [2, 2]], np.ones((2, 3), int)))
    features = torch.arange(2.0 * size[0] * size[1]).view(2, *size).requires_grad_()
    results = [pool(features, graph) for pool in (sg.pool, torch.compile(sg.pool, backend="eager"))]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), features) for each in results))


def test_a_coarse_map_puts_no_float64_on_its_device():
    class NoFloat64(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert not (isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64)
            return result

    with NoFloat64():
        assert pool_coarse(torch.ones(3, 1, 2, device="meta"), encode(np.eye(4, dtype=int)), 2).shape == (2, 3)


@pytest.mark.parametrize("labels", [torch.zeros(1, 9, 9), torch.full((1, 2, 2), 2), torch.full((1, 2, 2), -2)])
def test_label_maps_that_do_not_fit_are_refused(labels):
    with pytest.raises(ValueError, match="label"):
        pool_pixels(torch.ones(1, 3, 2, 2), labels.long(), 2)
