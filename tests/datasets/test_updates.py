"""Damage, mending, and adding to a built dataset."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from helpers import assert_same_graph, save, scene, scene_folder

import spixgraph as sg
from spixgraph.datasets import BuildError, GraphFolder, store
from spixgraph.superpixels.method import Method

STORED = Path(__file__).parents[1] / "stored"


def build(images, output, **options):
    return sg.datasets.build(images, output, **{"n_segments": 20, "progress": False} | options)


@pytest.fixture
def root(tmp_path):
    return scene_folder(scene_folder(tmp_path / "data", 2, "train"), 1, "val", 2)


def contents(folder):
    with GraphFolder(folder) as whole, GraphFolder(folder, "train") as train:
        return [*whole, *train], whole.x_mean.tolist()


def test_a_flipped_bit_never_changes_a_graph_and_the_same_build_mends_it(root, tmp_path):
    build(root, tmp_path / "good")
    (expected, mean), data = contents(tmp_path / "good"), (tmp_path / "good/graphs.sqlite").read_bytes()
    random, named = np.random.default_rng(0), 0
    used = np.flatnonzero(np.frombuffer(data, np.uint8))
    for trial, place in enumerate(random.choice(used[used >= 100], 60)):
        folder = tmp_path / str(trial)
        folder.mkdir()
        (folder / "graphs.sqlite").write_bytes(data[:place] + bytes([data[place] ^ 1 << trial % 8]) + data[place + 1 :])
        try:
            found = contents(folder)
        except ValueError as error:
            named += ".png in" in str(error)
            build(root, folder)
            found = contents(folder)
        assert found[1] == mean
        for graph, other in zip(found[0], expected, strict=True):
            assert_same_graph(graph, other)
    assert named > 30


def test_only_the_damaged_graph_is_built_again(root, tmp_path):
    build(root, tmp_path)
    with closing(sqlite3.connect(tmp_path / "graphs.sqlite")) as sql, sql:
        sql.execute("UPDATE graph SET data = (SELECT data FROM graph WHERE id = 1) WHERE id = 2")
    with pytest.raises(ValueError, match=r"train/001\.png .* is damaged"):
        GraphFolder(tmp_path)[1]
    report = build(root, tmp_path)
    assert (report.built, report.kept, report.set_aside) == (1, 2, None)


def test_a_file_that_is_no_database_is_set_aside(root, tmp_path):
    (tmp_path / "graphs.sqlite").write_bytes(b"something else" * 100)
    assert Path(build(root, tmp_path).set_aside).read_bytes() == b"something else" * 100


def test_a_large_graph_is_stored_in_parts(root, tmp_path, monkeypatch):
    build(root, tmp_path / "whole")
    monkeypatch.setattr(store, "_PART_BYTES", 700)
    build(root, tmp_path / "parts")
    monkeypatch.undo()
    with closing(sqlite3.connect(tmp_path / "parts/graphs.sqlite")) as sql:
        assert sql.execute("SELECT max(length(data)) FROM graph").fetchone() == (700,)
    for graph, other in zip(GraphFolder(tmp_path / "parts"), GraphFolder(tmp_path / "whole"), strict=True):
        assert_same_graph(graph, other)


@pytest.mark.parametrize("name", ["a b#c?d%41", "é"])
def test_any_folder_name_opens(root, tmp_path, name):
    build(root, tmp_path / name)
    assert len(GraphFolder(f"/{tmp_path / name}")) == 3  # Two leading slashes, as in a UNC path.


def test_a_datasets_own_recipe_leaves_nothing_to_do(root, tmp_path):
    build(root, tmp_path, node_features=["color", "histogram"])
    report = sg.datasets.build(root, tmp_path, recipe=GraphFolder(tmp_path).recipe, progress=False)
    assert (report.built, report.kept) == (0, 3)


def test_a_build_in_which_no_mask_matched_says_so_when_opened(root, tmp_path):
    save(tmp_path / "others/x.png", scene(0)[1])
    with pytest.raises(BuildError):
        build(root / "images", tmp_path / "graphs", masks=tmp_path / "others")
    with pytest.raises(ValueError, match="needs one label map"):
        GraphFolder(tmp_path / "graphs")


def test_building_into_format_1_makes_its_graphs_again(tmp_path):
    folder = shutil.copytree(STORED / "dataset-1", tmp_path / "graphs")
    for place in ("train/flags/a.png", "val/maps/b.png"):
        save(tmp_path / "data/images" / place, np.zeros((2, 6), np.uint8))
        save(tmp_path / "data/masks" / place, np.ones((2, 6), np.uint8))
    with closing(sqlite3.connect(folder / "graphs.sqlite")) as sql, sql:
        sql.execute("""REPLACE INTO meta VALUES ('sources', '{"images": "../data"}')""")
    old = GraphFolder(folder)
    options = {"recipe": old.recipe, "ignore": old.settings["ignore"], "progress": False}
    assert [sg.datasets.build(tmp_path / "data", folder, **options).built for _ in range(2)] == [2, 0]
    assert GraphFolder(folder)[0].y.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="Open it again"):
        old[0]


def test_a_dataset_stored_in_format_2_opens_whole():
    whole, holed = dataset = GraphFolder(STORED / "dataset-2")
    assert (whole.label_map.tolist(), holed.label_map.tolist()) == ([[0, 0, 1, 1, 2, 2]] * 2, [[-1, 0, 1, 1, 2, 2]] * 2)
    assert (whole.y.tolist(), whole.edge_label.tolist()) == ([1, 1, -100], [0, 0, 0, 0])
    assert whole.x[:, 0].tolist() == pytest.approx([0, 0.2, 1])
    assert (whole.walk[:, 1].tolist(), dataset.node_class_names) == ([0.5, 1, 0.5], ["road", "car"])


@pytest.mark.parametrize("options", [{}, {"grid_shape": (4, 5)}])
def test_features_and_transforms_are_added_without_cutting_again(root, tmp_path, monkeypatch, options):
    save(root / "images/train/000.png", np.dstack([scene(0)[0], np.uint8(255) * (scene(0)[1] > 0)]))
    features = {"node_features": ["color", "centroid", "area", "shape"]}
    steps = [features, features | {"pre_transform": T.AddRandomWalkPE(3)}]
    expected = [build(root, tmp_path / str(number), **options, **step) for number, step in enumerate(steps)]
    build(root, tmp_path / "grown", **options)
    monkeypatch.setattr(Method, "runs", None)
    monkeypatch.setattr("spixgraph.graph.recipe.connect_by_seed", None)
    for number, step in enumerate(steps):
        assert build(root, tmp_path / "grown", **options, **step).summary == expected[number].summary
        for graph, fresh in zip(GraphFolder(tmp_path / "grown"), GraphFolder(tmp_path / str(number)), strict=True):
            assert_same_graph(graph, fresh)
        monkeypatch.setattr("spixgraph.datasets.samples.read_image", None)  # A transform needs no images.
    assert build(root, tmp_path / "grown", **options, **step).kept == 3

    changed = features | options | {"pre_transform": T.AddRandomWalkPE(2, None)}
    with pytest.raises(ValueError, match="pre_transform"):
        build(root, tmp_path / "grown", **changed)
    build(root, tmp_path / "grown", overwrite=True, **changed)
    dataset = GraphFolder(tmp_path / "grown", "train")
    assert "random_walk_pe" not in dataset[0]
    assert dataset.columns.node[-3:] == ("moment_yy", "transform_13", "transform_14")
    torch.testing.assert_close(dataset[1].x[:, -2:], T.AddRandomWalkPE(2)(fresh := dataset[1]).random_walk_pe)
    torch.testing.assert_close(dataset.x_mean, torch.cat([dataset[0].x, fresh.x]).mean(0))


def test_a_stopped_addition_resumes(root, tmp_path, monkeypatch):
    build(root, tmp_path)
    add, options = store.Store.add, {"pre_transform": T.AddRandomWalkPE(3), "workers": 1}
    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "add", lambda self, row: (add(self, row), self.sql.commit(), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            build(root, tmp_path, **options)
    with pytest.raises(ValueError, match="has not finished"):
        GraphFolder(tmp_path)
    assert build(root, tmp_path, **options).kept == 1
    assert [graph.random_walk_pe.size(1) for graph in GraphFolder(tmp_path)] == [3] * 3


def test_a_transform_that_fails_everywhere_loses_nothing(root, tmp_path):
    build(root, tmp_path)
    with pytest.raises(BuildError, match="changes the nodes or edges"):
        build(root, tmp_path, pre_transform=T.VirtualNode())
    assert build(root, tmp_path).kept == len(GraphFolder(tmp_path)) == 3
