"""A dataset's graphs mean the same however they are wrapped."""

import copy
import json

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch import nn
from torch.utils.data import ConcatDataset, Subset
from torch_geometric.data import Data
from torch_geometric.nn import APPNP, global_mean_pool

import spixgraph as sg
from spixgraph.datasets import GraphFolder, build
from spixgraph.training import evaluate

COLORS = np.array([[0, 0, 0], [40, 60, 50], [200, 60, 50], [50, 70, 210], [30, 220, 40]])
SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 4


def pair(seed, labels=(1, 2, 3, 4)):
    mask = np.random.default_rng(seed).permutation(np.resize(labels, 12)).reshape(3, 4).repeat(8, 0).repeat(8, 1)
    return COLORS[mask].astype(np.uint8), mask.astype(np.uint8)


def built(folder, labels=(1, 2, 3, 4), **options):
    rows = [
        dict(zip(("image", "mask"), pair(seed, labels), strict=True), split=each) for seed, each in enumerate(SPLITS)
    ]
    build(rows, folder, **{"n_segments": 12, "method": "grid", "progress": False, "ignore": 0} | options)
    return GraphFolder(folder)


def train(task, data, folder, **options):
    history = sg.training.train(task, data, folder, **{"epochs": 1, "progress": False} | options)
    return json.loads((folder / "model.json").read_text()) | {"history": history}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return built(tmp_path_factory.mktemp("graphs"))


@pytest.fixture(scope="module")
def model(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train("nodes", list(dataset), folder, epochs=30, learning_rate=1e-2)
    return folder


def with_transform(dataset, transform):
    return GraphFolder(dataset.folder, transform=transform)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda graphs: Subset(graphs, range(10)),
        lambda graphs: Subset(list(graphs), range(10)),
        lambda graphs: ConcatDataset([graphs[:5], graphs[5:]]),
        lambda graphs: [each.clone() for each in graphs],
        lambda graphs: with_transform(graphs, lambda graph: graph),
    ],
)
def test_wrapped_graphs_keep_their_splits_and_classes(dataset, wrap, tmp_path):
    record = train("nodes", wrap(dataset), tmp_path)
    assert (record["training"]["examples"], record["classes"]) == (4, [1, 2, 3, 4])


def test_graphs_without_a_split_join_the_training_ones(dataset, tmp_path):
    other = Data(**{key: value for key, value in dataset[0].items() if key != "name"})
    assert (
        train("nodes", [*(Data(**each.to_dict()) for each in dataset[:1]), other, other], tmp_path)["training"][
            "examples"
        ]
        == 2
    )
    with pytest.raises(ValueError, match="test split"):
        train("nodes", {"train": dataset, "val": dataset[4:6]}, tmp_path / "other")


def test_rows_keep_their_splits_in_a_table_called_train(tmp_path):
    rows = [{"image": pair(0)[0], "split": each} for each in ("train", "test")]
    assert build({"train": rows}, tmp_path, n_segments=4, progress=False).summary["splits"] == {"test": 1, "train": 1}


def test_a_list_scores_as_its_dataset_does(model, tmp_path):
    fewer = built(tmp_path, (2, 3, 4))
    assert evaluate(model, list(fewer)) == evaluate(model, fewer)
    assert evaluate(model, fewer)["accuracy"] > 0.9


def test_an_edited_y_is_the_target(dataset, tmp_path):
    def two_classes(graph):
        graph.y = (graph.y > 0).long()
        return graph

    def hidden(graph):
        graph.y = torch.full_like(graph.y, -100)
        return graph

    assert train("nodes", with_transform(dataset, two_classes), tmp_path / "two")["classes"] == [0, 1]
    with pytest.raises(ValueError, match="no classes"):
        train("nodes", [hidden(graph) for graph in dataset], tmp_path / "hidden")
    masked = [graph.update(Data(train_mask=graph.y > 0)) for graph in dataset]
    with pytest.raises(ValueError, match="train_mask"):
        train("nodes", masked, tmp_path / "masked")


@pytest.mark.parametrize(
    "wrap", [list, lambda graphs: Subset(graphs, [9]), lambda graphs: with_transform(graphs, copy.copy)]
)
def test_wrapping_hides_no_other_recipe(model, wrap, tmp_path):
    with pytest.raises(ValueError, match="n_segments"):
        evaluate(model, wrap(built(tmp_path, n_segments=48)))


@pytest.mark.parametrize(("change", "word"), [({"bands": [2, 1, 0]}, "bands"), ({"remap": {1: 2, 2: 1}}, "remap")])
def test_a_dataset_with_other_bands_or_labels_is_refused(model, change, word, tmp_path):
    other = built(tmp_path, **change)
    with pytest.raises(ValueError, match=word):
        evaluate(model, other)
    assert evaluate(model, other, strict=False)["accuracy"] < 0.9


def test_a_transform_that_changes_the_features_is_asked_for_again(dataset, tmp_path):
    def scaled(graph):
        graph.x = 10 * graph.x
        return graph

    train("nodes", with_transform(dataset, scaled), tmp_path)
    assert evaluate(tmp_path, with_transform(dataset, scaled))["images"] == 4
    with pytest.raises(ValueError, match="pre_transform"):
        evaluate(tmp_path, dataset)
    with pytest.raises(ValueError, match="pre_transform"):
        sg.Predictor.from_pretrained(tmp_path)(pair(0)[0])
    assert sg.Predictor.from_pretrained(tmp_path, pre_transform=scaled)(pair(0)[0]).shape == (24, 32)


def test_a_random_transform_is_an_augmentation_that_follows_the_seed(dataset, tmp_path):
    varied = with_transform(dataset, T.Compose([T.RandomFlip(0), T.RandomJitter(2)]))
    first, second = (train("nodes", varied, tmp_path / name)["history"] for name in "ab")
    assert first == second
    assert evaluate(tmp_path / "a", dataset)["images"] == 4


def test_nodes_need_no_edge_labels(dataset, tmp_path):
    assert train("nodes", with_transform(dataset, T.AddSelfLoops("edge_attr")), tmp_path)["history"]


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_transform_may_add_a_sparse_tensor_but_must_return_a_graph(dataset, tmp_path):
    sparse = with_transform(dataset, T.ToSparseTensor(attr=None, remove_edge_index=False))
    assert (
        train("nodes", list(sparse), tmp_path / "list")["history"]
        == train("nodes", sparse, tmp_path / "folder")["history"]
    )
    with pytest.raises(ValueError, match="returns a tuple"):
        train("nodes", with_transform(dataset, lambda graph: (graph, 1)), tmp_path / "pairs")


def test_the_recipe_of_a_dataset_may_be_stated(tmp_path):
    dataset = built(tmp_path / "graphs", half=True)
    assert train("nodes", dataset, tmp_path / "same", recipe=dataset.recipe)["recipe"]["half"]
    with pytest.raises(ValueError, match="n_segments 12 -> 30"):
        train("nodes", list(dataset), tmp_path / "other", recipe=sg.Recipe(30, "grid"))


def test_a_list_with_its_recipe_refuses_another_unit(tmp_path):
    recipe, graphs = sg.Recipe(12, "grid"), []
    for image, mask in map(pair, range(3)):
        graphs.append(recipe(image))
        graphs[-1].y = sg.node_targets(graphs[-1], mask)
    train("nodes", graphs, tmp_path, recipe=recipe)
    predictor = sg.Predictor.from_pretrained(tmp_path)
    assert (predictor(image) == predictor(image / 255)).all()
    with pytest.raises(ValueError, match="learned from"):
        predictor(image.astype(np.float32))


def plain(targets):
    edges = torch.tensor([[0, 1, 2], [1, 2, 0]])
    return [
        Data(x=torch.full((3, 1), float(index)), edge_index=edges, y=torch.tensor(y)) for index, y in enumerate(targets)
    ]


@pytest.mark.parametrize(
    ("targets", "kind", "classes"),
    [
        ([[3.0], [17.0], [-4.0], [2.0]], "numbers", ["0"]),
        ([[0.5], [1.5], [2.0], [3.0]], "numbers", ["0"]),
        ([[-1], [0], [1], [-100]], "class", [-1, 0, 1]),
        ([[[1.0] * 11 + [0.0]]] * 4, "labels", [str(column) for column in range(12)]),
        ([[[1.0, np.nan]], [[0.0, 1.0]]] * 2, "labels", ["0", "1"]),
    ],
)
def test_whole_graphs_targets_go_by_type_and_shape(targets, kind, classes, tmp_path):
    graphs = plain(targets)
    record = train("graphs", {"train": graphs, "val": graphs[2:]}, tmp_path, layer="sage")
    assert (record.get("graph_target", "class"), record["classes"]) == (kind, classes)


def test_the_nodes_y_is_no_target_of_a_whole_graph(tmp_path):
    with pytest.raises(ValueError, match="needs y with its class"):
        train("graphs", plain([[0, 1, 1]] * 4), tmp_path, layer="sage")


def test_a_list_keeps_the_names_of_whole_graphs_classes(tmp_path):
    build(
        [(pair(seed)[0], ("cat", "dog")[seed % 2]) for seed in range(6)], tmp_path / "g", n_segments=4, progress=False
    )
    dataset = GraphFolder(tmp_path / "g")
    assert train("graphs", dataset, tmp_path / "model")["classes"] == ["cat", "dog"]
    assert evaluate(tmp_path / "model", list(dataset), split="all") == evaluate(
        tmp_path / "model", dataset, split="all"
    )


class Pooled(nn.Module):
    def __init__(self, inputs, outputs, hops):
        super().__init__()
        self.spread, self.norm, self.out = APPNP(hops, 0.1), nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs)

    def forward(self, batch):
        return self.out(self.norm(global_mean_pool(self.spread(batch.x, batch.edge_index), batch.batch)))


def test_a_last_batch_of_one_and_a_network_with_other_arguments(tmp_path):
    graphs = plain([[0], [1]] * 3)
    data = {"train": graphs[:5], "val": graphs}
    train("graphs", data, tmp_path, network=lambda inputs, _, outputs: Pooled(inputs, outputs, 2), batch_size=4)

    def other(inputs, _, outputs):
        return Pooled(inputs, outputs, 11)

    with pytest.raises(ValueError, match=r"other settings \(network\)"):
        train("graphs", data, tmp_path, network=other, batch_size=4)
    with pytest.raises(ValueError, match="other layers"):
        evaluate(tmp_path, graphs, network=other)


@pytest.mark.parametrize("volume", [False, True])
def test_what_is_no_photograph_trains_by_default(volume, tmp_path):
    pairs = [(image[..., [0, 1, 2, 0, 1]], mask) for image, mask in map(pair, range(2))]
    if volume:
        pairs = [(np.stack([image[..., 0]] * 6), np.stack([mask] * 6)) for image, mask in pairs]
    record = train("nodes", pairs, tmp_path, volume=volume, n_segments=12, variants=1)
    assert record["recipe"]["node_features"] == ["color", "centroid", "area"]


@pytest.mark.parametrize(
    ("key", "columns"), [("label", {"mask": "label"}), ("annotation", None), ("labels", {"mask": "labels"})]
)
def test_a_mask_may_have_the_name_of_another_role(key, columns, tmp_path):
    rows = [{"image": image, key: mask} for image, mask in map(pair, range(3))]
    record = train("nodes", rows, tmp_path, columns=columns, recipe=sg.Recipe(12, "grid"), ignore=0, variants=1)
    assert record["classes"] == [1, 2, 3, 4]
    assert "mean_iou" in evaluate(tmp_path, rows, progress=False)


def test_one_number_under_labels_is_a_class(tmp_path):
    rows = [{"image": pair(0)[0], "labels": number} for number in (0, 1)]
    assert build(rows, tmp_path, n_segments=4, progress=False).summary["graph_target"] == "class"
