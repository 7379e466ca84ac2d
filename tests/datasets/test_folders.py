import pytest
from helpers import save, scene, scene_folder

import spixgraph as sg
from spixgraph.datasets import GraphFolder


def build(images, output, **options):
    return sg.datasets.build(images, output, n_segments=20, progress=False, **options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "graphs"


def test_folders_give_splits_and_classes(tmp_path, out):
    for name in ("Train/dog/a.png", "Train/cat/deep/a.png", "valid/dog/a.jpg", "valid/dog/a.png", "test/é b.JPG"):
        save(tmp_path / "pets" / name, scene(0)[0])
    build(tmp_path / "pets", out)
    assert GraphFolder(out).graph_classes == ["cat", "dog"]
    assert [[graph.y.item() for graph in GraphFolder(out, split)] for split in ("train", "val", "test")] == [
        [0, 1],
        [1, 1],
        [-100],
    ]


def test_each_split_may_hold_its_own_images_and_masks(tmp_path, out):
    scene_folder(tmp_path / "data" / "train", 2, "field")
    scene_folder(tmp_path / "data" / "val", 1, "road")
    build(tmp_path / "data", out)
    graph = GraphFolder(out, "val")[0]
    assert (graph.name, graph.graph_y.tolist(), len(graph.y)) == ("val/road/000.png", [1], graph.num_nodes)


def test_a_split_with_another_name_is_built_too(tmp_path, out):
    for split in ("train", "dev"):
        scene_folder(tmp_path / "data" / split, 1)
    build(tmp_path / "data", out)
    assert (GraphFolder(out).splits, GraphFolder(out).graph_classes) == ({"dev": 1, "train": 1}, [])
