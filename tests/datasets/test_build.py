import os
import pickle
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from helpers import PALETTE, assert_same_graph, save, scene, scene_folder
from PIL import Image
from torch_geometric.loader import DataLoader

import spixgraph as sg
from spixgraph.datasets import BuildError, GraphFolder


def build(images, output, **options):
    return sg.datasets.build(images, output, **{"n_segments": 20, "progress": False} | options)


def names(dataset):
    return [graph.name for graph in dataset]


@pytest.fixture
def root(tmp_path):
    return scene_folder(tmp_path / "data", 4)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "graphs"


def test_stored_graphs_equal_direct_ones_without_the_sources(root, out):
    build(root, out)
    shutil.rmtree(root)
    dataset = GraphFolder(out)
    assert names(dataset) == ["000.png", "001.png", "002.png", "003.png"]
    for seed, graph in enumerate(dataset):
        image, truth = scene(seed)
        direct = dataset.recipe(image)
        assert_same_graph(graph, direct, direct.keys())
        counts = np.stack([np.bincount(truth[graph.label_map == node], minlength=4) for node in range(graph.num_nodes)])
        np.testing.assert_array_equal(graph.y, counts.argmax(1))
        np.testing.assert_allclose(graph.y_share, counts / counts.sum(1, keepdims=True), rtol=1e-6)
        assert torch.equal(graph.edge_label, sg.merge_targets(direct, truth))


def test_statistics_come_from_the_training_split(scenes, out):
    build(scenes, out)
    dataset, train = GraphFolder(out, "val"), GraphFolder(out, "train", pixels=False)
    assert dataset.splits == {"test": 3, "train": 12, "val": 4}
    assert "pixel_index" not in train[0]
    for subset, owner in ((train, dataset), (train[2:5], train[2:5].with_own_statistics())):
        for key in ("x", "edge_attr"):
            values = torch.cat([graph[key] for graph in subset])
            torch.testing.assert_close(getattr(owner, f"{key}_mean"), values.mean(0))
            torch.testing.assert_close(getattr(owner, f"{key}_std"), values.std(0, correction=0))
    with pytest.raises(ValueError, match="It has: test, train, val"):
        GraphFolder(out, "dev")


def test_slices_copies_and_workers_see_the_right_graphs(root, out):
    build(root, out)
    dataset = GraphFolder(out)
    assert dataset[-1].name == "003.png"
    assert names(pickle.loads(pickle.dumps(dataset[2:]))) == ["002.png", "003.png"]
    assert next(iter(DataLoader(dataset[1:], batch_size=3, num_workers=1))).name == names(dataset)[1:]


def build_with_masks(tmp_path, masks, **options):
    for index, mask in enumerate(masks):
        save(tmp_path / "images" / f"{index}.jpg", np.zeros((2, 4), np.uint8))
        save(tmp_path / "images" / "truth" / f"{index}.png", np.array([mask] * 2, np.uint8).repeat(2, 1))
    build(tmp_path / "images", tmp_path / "graphs", masks=tmp_path / "images" / "truth", n_segments=2, **options)
    return GraphFolder(tmp_path / "graphs")


@pytest.mark.parametrize(
    ("masks", "classes", "targets"),
    [
        ([[0, 255], [255, 255]], [0, 255], [[0, 1], [1, 1]]),
        ([[0, 3], [3, 1]], [0, 1, 2, 3], [[0, 3], [3, 1]]),
        ([PALETTE[[0, 1]], PALETTE[[1, 2]]], [0x128B43C, 0x1323CD2, 0x1C82828], [[2, 0], [0, 1]]),
    ],
)
def test_the_meaning_of_mask_values_is_decided_for_the_whole_dataset(tmp_path, masks, classes, targets):
    dataset = build_with_masks(tmp_path, masks)
    assert (dataset.node_classes, dataset.num_classes) == (classes, len(classes))
    assert [graph.y.tolist() for graph in dataset] == targets


def test_an_ignored_label_is_no_class_and_masks_its_edges(tmp_path):
    dataset = build_with_masks(tmp_path, [[1, 255], [255, 255], [1, 1]], ignore=255)
    assert [graph.y.tolist() for graph in dataset] == [[1, -100], [-100, -100], [1, 1]]
    assert [graph.edge_mask.tolist() for graph in dataset] == [[False] * 2, [False] * 2, [True] * 2]


@pytest.mark.parametrize("grey", ["000", "002"])
def test_a_grey_image_among_colour_ones_gets_three_bands(root, out, grey):
    save(root / "images" / f"{grey}.png", scene(0)[0][..., 0])
    assert build(root, out).built == 4
    assert {graph.x.size(1) for graph in GraphFolder(out)} == {9}
    assert build(root, out).kept == 4


def test_volumes_and_many_bands(tmp_path):
    volume = np.random.default_rng(0).integers(0, 4000, (6, 10, 12), np.uint16)
    for name, array in (("3d/images/a.tif", volume), ("3d/masks/a.tif", volume // 2000), ("bands/a.tif", volume.T)):
        (tmp_path / name).parent.mkdir(parents=True)
        tifffile.imwrite(tmp_path / name, array)
    with pytest.raises(BuildError, match="volume"):
        build(tmp_path / "3d", tmp_path / "a")
    build(tmp_path / "3d", tmp_path / "a", volume=True)
    direct = sg.image_to_graph(volume, 20, volume=True)
    assert_same_graph(GraphFolder(tmp_path / "a")[0], direct, direct.keys())
    build(tmp_path / "bands", tmp_path / "b")
    assert GraphFolder(tmp_path / "b").columns.node[:6] == tuple(f"mean_{band}" for band in range(6))


class Labelled(list):
    classes = ("zebra", "ant", "mole")


def test_indexable_datasets(tmp_path):
    image, truth = scene(0)
    tensor = torch.from_numpy(image).permute(2, 0, 1) / 255
    pairs = Labelled([(Image.fromarray(image), 1), (tensor, torch.tensor(0))])
    build({"train": pairs, "test": Labelled(pairs[:1])}, tmp_path / "classes")
    dataset = GraphFolder(tmp_path / "classes", "train")
    assert (dataset.graph_classes, [graph.y.item() for graph in dataset]) == (["zebra", "ant", "mole"], [1, 0])

    masked = [(image, Image.fromarray(truth)), (tensor, torch.from_numpy(truth)[None])]
    build(masked, tmp_path / "masks")
    assert_same_graph(*GraphFolder(tmp_path / "masks"), ["y", "edge_label"])
    masked[1] = (image[::-1], truth)
    report = build(masked, tmp_path / "masks")
    assert (report.built, report.kept) == (1, 1)

    build([(image, [truth, truth * 0])], tmp_path / "annotators")
    assert set(GraphFolder(tmp_path / "annotators")[0].edge_label.tolist()) == {0.5, 1}


def test_added_changed_and_removed_sources_are_noticed(root, out, tmp_path):
    for seed in range(4):
        (root / "images" / f"00{seed}.png").unlink()
        save(root / "images" / f"00{seed}.bmp", scene(seed)[0])
    build(root, out)
    opened = GraphFolder(out)
    (root / "images/000.bmp").unlink()
    before = (root / "images/001.bmp").stat()
    os.utime(save(root / "images/001.bmp", scene(9)[0]), ns=(before.st_atime_ns, before.st_mtime_ns))
    save(root / "masks/002.png", scene(8)[1] + 3)
    scene_folder(root, 1, start=7)
    report = build(root, out)
    assert (report.built, report.kept, report.removed) == (3, 1, 1)
    build(root, tmp_path / "fresh", workers=1)
    for updated, fresh in zip(GraphFolder(out), GraphFolder(tmp_path / "fresh"), strict=True):
        assert_same_graph(updated, fresh)
    with pytest.raises(ValueError, match="Open it again"):
        opened[1]


def test_another_recipe_or_source_neither_serves_nor_destroys_the_old_graphs(root, out, tmp_path):
    build(root, out)
    for images, options, reason in (
        (root, {"n_segments": 10}, "n_segments 20 -> 10"),
        (root, {"ignore": 0}, "ignore None -> 0"),
        (root / "images", {}, "masks True -> False"),
        (scene_folder(tmp_path / "other", 1, start=50), {}, "other images"),
    ):
        with pytest.raises(ValueError, match=f"{reason}.*--overwrite"):
            build(images, out, **options)
    with pytest.raises(BuildError):
        build(root, out, volume=True, overwrite=True)
    assert [graph.num_nodes for graph in GraphFolder(out)] == [20] * 4
    build(root, out, n_segments=10, overwrite=True)
    assert max(graph.num_nodes for graph in GraphFolder(out)) in (9, 10)


def test_a_new_version_of_an_algorithm_is_another_recipe(root, out, monkeypatch):
    from spixgraph.graph.features import FEATURES

    build(root, out)
    monkeypatch.setitem(FEATURES["node"], "area", FEATURES["node"]["area"]._replace(version=99))
    with pytest.raises(ValueError, match="another recipe"):
        build(root, out)


def test_bad_files_are_named_and_the_rest_are_built(root, out, cli):
    assert cli("build", root, "-o", out).status == 0
    cut = root / "images/000.png"
    cut.write_bytes(cut.read_bytes()[:500])
    (root / "masks/001.png").unlink()
    save(root / "masks/002.png", np.zeros((5, 5), np.uint8))
    result = cli("build", root, "-o", out)
    assert result.status == 1
    assert "0 built, 1 up to date, 3 removed, 3 failed" in result.out
    for named in ("000.png: cannot read", "001.png: it needs one label map", "002.png: ground truth is 5x5"):
        assert named in result.err
    assert names(GraphFolder(out)) == ["003.png"]


def test_the_command_passes_on_every_choice(root, out, cli):
    options = "--segments 30 --method watershed --method-option compactness=2 --edges knn:3 --half --workers 1"
    result = cli(
        "build", root / "images", "-o", out, "--masks", root / "masks", "--node-features", "lab, area", *options.split()
    )
    assert "holds 4 graphs" in result.out
    recipe = sg.Recipe(30, "watershed", {"compactness": 2}, edges="knn:3", node_features=("lab", "area"), bands=3)
    assert GraphFolder(out).recipe == recipe.changed(eight_bit=True)
    assert torch.equal(GraphFolder(out)[0].x, recipe(scene(0)[0]).x.half().float())


def test_newer_and_damaged_stores_are_refused(root, out):
    build(root, out)
    with sqlite3.connect(out / "graphs.sqlite") as sql:
        sql.execute("UPDATE pixels SET data = substr(data, 1, 200)")
    with pytest.raises(ValueError, match=r"000\.png .* is damaged"):
        GraphFolder(out)[0]
    sql.execute("PRAGMA user_version = 99")
    sql.close()
    for attempt in (lambda: GraphFolder(out), lambda: build(root, out, overwrite=True)):
        with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
            attempt()
    (out / "graphs.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(ValueError, match="damaged"):
        GraphFolder(out)


def test_a_dataset_stored_in_format_1_opens_whole():
    dataset = GraphFolder(Path(__file__).parents[1] / "stored" / "dataset-1", "train")
    (graph,) = dataset
    assert graph.name == "train/flags/a.png"
    assert graph.label_map.tolist() == [[0, 0, 1, 1, 2, 2]] * 2
    assert graph.edge_index.tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]
    assert graph.x[:, 0].tolist() == pytest.approx([0, 0.2, 1])
    assert graph.pos.tolist() == [[0.5, 0.5], [2.5, 0.5], [4.5, 0.5]]
    assert graph.edge_attr.flatten().tolist() == pytest.approx([2, 0.2, 2, 0.2, 2, 0.8, 2, 0.8])
    assert (graph.y.tolist(), graph.graph_y.tolist()) == ([1, 1, -100], [0])
    assert graph.y_share.tolist() == [[0.25, 0.75], [0, 1], [0, 0]]
    assert (graph.edge_label.tolist(), graph.edge_mask.tolist()) == ([1, 1, 0, 0], [True, True, False, False])
    assert (dataset.splits, dataset.graph_classes) == ({"train": 1, "val": 1}, ["flags", "maps"])
    assert dataset.recipe == sg.Recipe(3, "grid", bands=1, eight_bit=True)
    assert dataset.x_mean[0] == pytest.approx(0.4)


def test_another_source_with_the_same_names_destroys_nothing(root, out, tmp_path):
    build(root / "images", out, masks=root / "masks")
    (tmp_path / "wrong").mkdir()
    others = scene_folder(tmp_path / "others", 1, noise=0)
    for images, masks in ((root / "images", tmp_path / "wrong"), (others / "images", others / "masks")):
        with pytest.raises(ValueError, match="other images or masks"):
            build(images, out, masks=masks)
    assert len(GraphFolder(out)) == 4
    build([scene(seed)[0] for seed in range(4)], tmp_path / "arrays")
    with pytest.raises(ValueError, match="other images or masks"):
        build([scene(9)[0]], tmp_path / "arrays")


def test_an_odd_first_file_fails_alone(root, out):
    tifffile.imwrite(
        root / "images/0.tif", np.zeros((9, 9, 5), np.uint8), photometric="minisblack", planarconfig="contig"
    )
    with pytest.raises(sg.datasets.BuildError) as raised:
        build(root / "images", out)
    assert (raised.value.report.built, list(raised.value.report.failed)) == (4, ["0.tif"])


@pytest.mark.parametrize("workers", [0, 1])
def test_our_loader_gives_the_stock_loaders_batches(root, out, workers):
    scene_folder(root, 2, start=9, height=31)
    build(root, out)
    dataset = GraphFolder(out)[[5, 0, 3, 4, 1]]
    for ours, stock in zip(dataset.loader(3, num_workers=workers), DataLoader(dataset, 3), strict=True):
        assert_same_graph(ours, stock)
        assert_same_graph(ours[1], stock[1])
