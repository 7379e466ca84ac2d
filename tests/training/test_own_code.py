"""Users' networks, graphs and tasks."""

import inspect
import json
from dataclasses import dataclass, fields

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from helpers import scene, scene_folder, stripes
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv, global_mean_pool

import spixgraph as sg
from spixgraph.datasets import GraphFolder
from spixgraph.training import evaluate, train
from spixgraph.training.run import Run

QUICK = {"epochs": 4, "learning_rate": 0.03, "progress": False}


class Nodes(nn.Module):
    def __init__(self, node_channels, edge_channels, out_channels):
        super().__init__()
        self.conv, self.out = SAGEConv(-1, 16), nn.Linear(16, out_channels)
        self.tied = self.out

    def forward(self, batch):
        return self.out(self.conv(batch.x, batch.edge_index).relu())


class Edges(nn.Linear):
    def __init__(self, node_channels, edge_channels, out_channels):
        super().__init__(1, out_channels)

    def forward(self, batch):
        return super().forward(20 * batch.edge_attr[:, 1:])[:, 0]


class Graphs(Nodes):
    def forward(self, batch):
        return global_mean_pool(super().forward(batch), batch.batch)


@pytest.fixture(scope="module")
def built(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    sg.datasets.build(scenes, folder, n_segments=40, progress=False)
    return folder


def test_a_users_network_trains_resumes_and_predicts(built, tmp_path, monkeypatch):
    history = train("nodes", GraphFolder(built), tmp_path / "whole", network=Nodes, **QUICK)
    with monkeypatch.context() as patch:
        saved = Run.save_checkpoint
        patch.setattr(Run, "save_checkpoint", lambda *given: (saved(*given), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            train("nodes", built, tmp_path / "stopped", network=Nodes, **QUICK)
    assert train("nodes", built, tmp_path / "stopped", network=Nodes, **QUICK) == history
    for other in (Graphs, None):
        with pytest.raises(ValueError, match="network"):
            train("nodes", built, tmp_path / "whole", network=other, mixed_precision=False, **QUICK)

    image, truth = scene(50)
    assert (sg.Predictor.from_pretrained(tmp_path / "whole", network=Nodes)(image) == truth).mean() > 0.9
    assert evaluate(tmp_path / "whole", built, split="val", network=Nodes)["mean_iou"] == max(
        row["mean_iou"] for row in history
    )
    with pytest.raises(ValueError, match="network="):
        sg.Predictor.from_pretrained(tmp_path / "whole")
    assert "Nodes" not in (tmp_path / "whole/model.json").read_text()


def test_a_users_merge_network_through_the_commands(built, scenes, tmp_path, cli, monkeypatch):
    (tmp_path / "my_edge_nets.py").write_text(f"from torch import nn\n{inspect.getsource(Edges)}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")  # Restores the path afterwards.
    own = "--network", "my_edge_nets:Edges"
    assert cli("train", "merge", built, "-o", "model", *own, "--epochs=4", "--learning-rate=0.1").status == 0
    assert json.loads(cli("evaluate", "model", built, *own, "--json").out)["covering"] > 0.9
    assert cli("segment", scenes / "images/test", "-o", "out", "--model=model", *own).status == 0
    assert sg.metrics.covering(sg.read_labels("out/016.png"), scene(16)[1]) > 0.9
    assert "cannot be imported" in cli("evaluate", "model", built, "--network=my_edge_nets:Other").err


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("nodes", {"network": Graphs}, r"returned shape \[2, 4\].*a row for each node"),
        ("nodes", {"network": Nodes(1, 1, 1)}, "function that makes the module"),
        ("nodes", {"network": Nodes, "layer": "gcn"}, "option of our network"),
        ("semantic", {"network": Nodes}, "learns from pixels"),
        ("nodes", {"n_segments": 5}, "already built"),
    ],
)
def test_bad_requests_say_what_to_pass(built, tmp_path, task, options, message):
    with pytest.raises(ValueError, match=message):
        train(task, built, tmp_path, **QUICK | options)


def bare(seed):
    image, truth = scene(seed)
    graph = sg.image_to_graph(image, 40)
    targets = {"y": sg.node_targets(graph, truth), "edge_label": sg.merge_targets(graph, truth)}
    return Data(graph.x, graph.edge_index, graph.edge_attr, **targets)


def test_plain_graphs_with_targets(tmp_path):
    data, (image, truth) = {"train": [bare(seed) for seed in range(8)], "val": [bare(8)]}, scene(50)
    train("nodes", data, tmp_path / "nodes", layer="sage", balance=1, hidden_channels=16.0, **QUICK)
    predictor = sg.Predictor.from_pretrained(tmp_path / "nodes")
    right = (predictor.logits(bare(50)).argmax(1) == bare(50).y).float().mean()
    assert (
        evaluate(tmp_path / "nodes", [bare(50)])["accuracy"] == pytest.approx(float(right)) == pytest.approx(1, abs=0.1)
    )
    with pytest.raises(ValueError, match="recipe="):
        predictor(image)
    train("merge", data, tmp_path / "merge", n_segments=40, recipe=sg.Recipe(), members=1, epochs=4, progress=False)
    assert sg.metrics.covering(sg.Segmenter.from_pretrained(tmp_path / "merge")(image), truth) > 0.85


def test_a_list_of_a_datasets_graphs_keeps_its_test_split_out(built, tmp_path):
    train("nodes", list(GraphFolder(built)), tmp_path, network=Nodes, **QUICK | {"epochs": 1})
    assert sg.Predictor.from_pretrained(tmp_path, network=Nodes).record.training["examples"] == 12
    with pytest.raises(ValueError, match="never reads the split test"):
        train("nodes", GraphFolder(built, "test"), tmp_path / "other")


def test_edge_features_reach_the_built_in_networks(tmp_path):
    def graph(seed):
        made = sg.image_to_graph(stripes(0, True), 9)
        made.edge_attr[:, 1], made.y = seed % 2, torch.tensor([seed % 2])
        return made

    train("graphs", [graph(seed) for seed in range(20)], tmp_path, **QUICK | {"epochs": 15, "learning_rate": 5e-3})
    assert evaluate(tmp_path, [graph(0), graph(1)], split="all")["accuracy"] == 1


def test_a_pre_transform_is_part_of_what_a_model_learned(scenes, tmp_path):
    walk = T.AddRandomWalkPE(2, None)
    options = {"recipe": sg.Recipe(20), "variants": 1, "pre_transform": walk, "network": Nodes}
    train("nodes", scenes, tmp_path, **options, **QUICK | {"epochs": 1})
    assert sg.Predictor.from_pretrained(tmp_path, network=Nodes, pre_transform=walk)(scene(0)[0]).shape == (48, 64)
    with pytest.raises(ValueError, match="pre_transform="):
        sg.Predictor.from_pretrained(tmp_path, network=Nodes)(scene(0)[0])
    with pytest.raises(ValueError, match="differs"):
        sg.Predictor.from_pretrained(tmp_path, network=Nodes, pre_transform=T.AddLaplacianEigenvectorPE(2, None))


class Redness(sg.training.Task, name="redness"):
    @dataclass(frozen=True)
    class Options(sg.training.TaskOptions):
        gain: float = 1.0

    def loss(self, network, batch):
        return (network(batch)[:, 0] - self.options.gain * batch.x[:, 0]).square().mean()


def test_a_users_task(tmp_path):
    data = scene_folder(tmp_path / "data", 6) / "images"
    history = train(Redness, data, tmp_path / "model", n_segments=20, gain=2, epochs=25, progress=False)
    image = scene(50)[0]
    assert np.abs(sg.Predictor.from_pretrained(tmp_path / "model")(image)[..., 0] - image[..., 0] / 127.5).mean() < 0.25
    assert evaluate(tmp_path / "model", data, progress=False)["loss"] == pytest.approx(
        -max(row["score"] for row in history)
    )
    with pytest.raises(ValueError, match="built-in task"):
        type("Mine", (sg.training.Task,), {}, name="nodes")


def test_help_lists_the_keywords_that_a_recipe_has():
    internal = {"value_range", "loaded", "file_spacing", "shared_scale"}
    for function in (sg.image_to_graph, sg.datasets.build, sg.transforms.ToRegionGraph.__init__, train):
        assert {each.name for each in fields(sg.Recipe)} - internal <= inspect.signature(function).parameters.keys()
