"""What runs on the device of `--device` gives what the CPU gives."""

import copy
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from helpers import scene
from torch import distributed, nn

import spixgraph as sg
from spixgraph.models.hardware import has_bfloat16, pick_device
from spixgraph.models.seeding import seed_all
from spixgraph.nn.candidates import outside_grid
from spixgraph.training import processes as launching
from spixgraph.training.loop import Settings, fit
from spixgraph.training.run import Run
from spixgraph.training.task import Task

LAYERS = {
    "full": (lambda: sg.nn.SuperpixelConv(3, 4, 30, hops=2), "slot"),
    "bases": (lambda: sg.nn.SuperpixelConv(3, 4, 30, num_bases=5), "slot"),
    "dilated": (lambda: sg.nn.DilatedSuperpixelConv(3, 4, 30), "slot"),
    "offset": (lambda: sg.nn.OffsetConv(3, 4, hops=2), "pos"),
    "edges": (lambda: sg.nn.EdgeClassifier(3, 2, 8).eval(), "edge_attr"),
}


@pytest.fixture(autouse=True)
def seeded_and_without_tf32(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(scope="module")
def graph():
    image, truth = scene(0, 40, 50)
    return sg.image_to_graph(image, grid_shape=(5, 6), mask=truth != 0)


def assert_as_on_the_cpu(device, function, *inputs):
    """Compares results and gradients. `function` takes the device first."""
    found = []
    for where in (torch.device("cpu"), device):
        leaves = [each.detach().to(where).requires_grad_() for each in inputs]
        result = function(where, *leaves)
        assert result.device.type == where.type
        found.append([result, *torch.autograd.grad(result.square().mean(), leaves)])
    torch.testing.assert_close(*found, check_device=False, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", LAYERS)
def test_graph_layers(name, graph, device):
    make, key = LAYERS[name]
    layer = make()

    def run(where, x):
        return copy.deepcopy(layer).to(where)(x, graph.edge_index.to(where), graph[key].to(where))

    assert_as_on_the_cpu(device, run, torch.randn(graph.num_nodes, 3))


def test_clustering_layers(device):
    layer, fine = sg.nn.Clustering(3, 5, 8), torch.randn(2, 3, 10, 12)

    def cluster(where, fine, seeds):
        return sg.nn.decode(seeds, [copy.deepcopy(layer).to(where)(fine, seeds)])

    assert_as_on_the_cpu(device, cluster, fine, torch.randn(2, 5, 5, 6))
    assert_as_on_the_cpu(device, lambda _, features: sg.nn.SoftSLIC(2)(features, 4), fine)


@pytest.mark.parametrize(("reduce", "size"), [("mean", (40, 50)), ("max", (40, 50)), ("mean", (7, 9))])
def test_pooling(reduce, size, graph, device):
    def there_and_back(where, features):
        moved = graph.clone().to(where)
        return sg.unpool(sg.pool(features, moved, reduce), moved)

    assert_as_on_the_cpu(device, there_and_back, torch.randn(3, *size))


@pytest.mark.parametrize("soft", [True, False])
def test_the_bridge(soft, device):
    nine = torch.randn(2, 9, 10, 11).masked_fill(outside_grid((10, 11), 4, "cpu"), -torch.inf).softmax(1)

    def there_and_back(where, features):
        batch = sg.bridge.assignments_to_graph(nine.to(where), features, 4, soft=soft)
        assert batch.edge_index.device.type == where.type
        return sg.bridge.graph_to_pixels(batch.x, batch, nine.to(where), 4)

    assert_as_on_the_cpu(device, there_and_back, torch.randn(2, 3, 10, 11))


def test_models_and_training_default_to_the_device(device, monkeypatch):
    assert sg.Segmenter.from_pretrained("fast").device.type == device.type
    with launching.processes(None) as group:
        assert group.device == device
    monkeypatch.setenv("SPIXGRAPH_DEVICE", "cuda:99")
    assert pick_device("cpu").type == "cpu"
    with pytest.raises(ValueError, match="cuda:99"):
        sg.Segmenter.from_pretrained("fast")


def test_the_gpu_that_is_asked_for_is_seeded_queried_and_made_current(monkeypatch):
    current, used, second = [0], [], torch.device("cuda:1")

    @contextmanager
    def choose(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", choose)
    monkeypatch.setattr(launching, "pick_device", torch.device)
    for name in ("manual_seed", "is_bf16_supported"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: used.append(current[-1]))
    seed_all(second, 0)
    has_bfloat16(second)
    with launching.processes("cuda:1"):
        used.append(current[-1])
    assert (used, current) == ([1, 1, 1], [0])


@pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="this processor has no bfloat16 to switch off")
def test_bfloat16_follows_onednns_limit(monkeypatch):
    code = "from spixgraph.models.hardware import *; print(has_bfloat16(torch.device('cpu')), has_amx())"
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=limited, text=True) == "False False\n"
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE")
    assert not has_bfloat16(torch.device("cpu"))


def test_processes_do_not_exchange_buffers_at_each_step(tmp_path, monkeypatch):
    class Scaling(Task):
        def batch(self, indices):
            return torch.randn(4, 2)

        def loss(self, model, batch):
            assert not model.will_sync_module_buffers()
            return model(batch).sum()

        def validate(self):
            return {"score": 0.0}

    task = Scaling(sg.models.ModelRecord("scaling"), None, torch.device("cpu"))
    task.train, task.network = range(2), nn.BatchNorm1d(2)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        assert fit(task, Run(tmp_path, {}), Settings(1, 1, 0.1), launching.Processes(task.device, 0, 2), False)
    finally:
        distributed.destroy_process_group()
