"""Additions that fail, random transforms, and what a build must not guess."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from helpers import assert_same_graph, scene

import spixgraph as sg
from spixgraph.core.picture import to_uint8
from spixgraph.datasets import BuildError, GraphFolder
from spixgraph.models.folder import SHIPPED

STORED = Path(__file__).parents[1] / "stored"


def build(images, output, **options):
    return sg.datasets.build(images, output, **{"n_segments": 20, "progress": False} | options)


def pictures(count):
    return [scene(number)[0] for number in range(count)]


def large_only(image, labels):
    return np.ones((labels.max() + 1, 1)) * (1 // int(labels.size > 4))


@pytest.mark.parametrize(
    "addition",
    [
        {"pre_transform": T.AddLaplacianEigenvectorPE(8)},
        {"node_features": ["color", "centroid", "area", "histogram:2", large_only]},
    ],
)
def test_an_addition_that_fails_on_one_graph_is_named_and_can_be_given_up(tmp_path, addition):
    images = [*pictures(7), scene(7)[0][:2, :2]]
    build(images, tmp_path)
    before = list(GraphFolder(tmp_path))
    for _ in range(2):
        with pytest.raises(BuildError, match=r"(?s)raised \w+Error.*run the earlier build") as caught:
            build(images, tmp_path, **addition)
        assert (list(caught.value.report.failed), caught.value.report.removed) == ([before[7].name], 0)
    with pytest.raises(ValueError, match="has not finished"):
        GraphFolder(tmp_path)
    report = build(images, tmp_path)
    assert (report.built, report.kept) == (7, 1)
    for graph, other in zip(GraphFolder(tmp_path), before, strict=True):
        assert_same_graph(graph, other)


def test_a_failed_addition_can_be_mended_and_then_is_protected(tmp_path):
    images = [*pictures(2), scene(2)[0][:2, :2]]
    build(images, tmp_path)
    with pytest.raises(BuildError):
        build(images, tmp_path, pre_transform=T.AddLaplacianEigenvectorPE(8))
    assert build(images, tmp_path, pre_transform=T.AddRandomWalkPE(2)).built == len(GraphFolder(tmp_path)) == 3
    with pytest.raises(ValueError, match="overwrite"):
        build(images, tmp_path)


def test_steps_can_be_appended_to_a_transform(tmp_path):
    images, steps = pictures(2), [T.AddRandomWalkPE(2), T.Distance(), T.LocalDegreeProfile()]
    for transform in (steps[0], T.Compose(steps[:2]), T.Compose(steps)):
        assert build(images, tmp_path, pre_transform=transform).built == 2
    with pytest.raises(ValueError, match="overwrite"):
        build(images, tmp_path, pre_transform=T.Compose(steps[1:]))


def noise(graph):
    graph.noise = torch.rand(1) + random.random() + np.random.rand()  # noqa: NPY002
    return graph


@pytest.mark.parametrize(("count", "half"), [(20, True), (150, False)])  # From 100 nodes, PyG calls ARPACK.
def test_a_random_transform_gives_each_image_one_graph(tmp_path, count, half):
    transform = T.Compose([T.AddLaplacianEigenvectorPE(4, "pe", is_undirected=True), noise])
    images, recipe = pictures(3), sg.Recipe(count, pre_transform=transform)
    state, numpy, python = torch.get_rng_state(), np.random.get_state()[1], random.getstate()  # noqa: NPY002
    sg.datasets.build(images, tmp_path, recipe=recipe, half=half, workers=2, progress=False)
    assert torch.equal(state, torch.get_rng_state())
    assert (numpy == np.random.get_state()[1]).all()  # noqa: NPY002
    assert python == random.getstate()
    graphs = list(GraphFolder(tmp_path))
    for graph, image in zip(graphs, images, strict=True):
        assert (graph.num_nodes >= 100) == (count == 150)
        assert torch.equal(graph.pe, recipe(image).pe)
        assert graph.noise == recipe(image).noise
    assert len({float(graph.noise) for graph in graphs}) == 3


@pytest.mark.parametrize("tests", [1, 6])
def test_held_out_images_do_not_widen_a_histogram(tmp_path, tests):
    dim = [image.astype(np.uint16) for image in pictures(6)]
    bright = [image * 200 for image in dim[:tests]]
    sources = {"a": {"train": dim}, "b": {"test": bright, "train": dim, "val": bright}, "c": {"test": dim + bright}}
    for name, source in sources.items():
        build(source, tmp_path / name, node_features=["histogram:4"])
    for graph, other in zip(GraphFolder(tmp_path / "a"), GraphFolder(tmp_path / "b", "train"), strict=True):
        assert torch.equal(graph.x, other.x)
    tops = [GraphFolder(tmp_path / name).recipe.histogram_range[0][1] * 65535 for name in sources]
    assert tops == pytest.approx([255, 255, 65535])


def test_a_recipe_of_format_1_keeps_one_scale_for_all_bands(tmp_path):
    image = np.dstack([scene(0)[0], scene(1)[0][..., :2]]).astype(np.uint16) * np.uint16([1, 1, 1, 200, 1])
    record = {key: value for key, value in sg.Recipe(20).to_dict().items() if key not in ("weights", "spacing")}
    old, expected = sg.Recipe.from_dict(record), sg.Recipe(20)(to_uint8(image, shared_scale=True)).label_map
    assert GraphFolder(STORED / "dataset-1").recipe.shared_scale
    assert torch.equal(old(image).label_map, expected)
    assert not torch.equal(sg.Recipe(20)(image).label_map, expected)
    build([image], tmp_path, recipe=old)
    assert torch.equal(GraphFolder(tmp_path).recipe(image).label_map, expected)
    assert build([image], tmp_path, recipe=old).kept == 1


def test_binary_masks_of_two_kinds_are_refused(tmp_path):
    pairs = [(image, (scene(0)[1] > 0) * np.uint8(top)) for image, top in zip(pictures(3), (1, 255, 1), strict=True)]
    for folder, answer, classes in (("a", {"binarize": True}, [0, 255]), ("b", {"ignore": 255}, [0, 1])):
        with pytest.raises(ValueError, match=r"0 has the label 1 and that of \d*1 has 255.*binarize=True.*ignore=255"):
            build(pairs, tmp_path / folder)
        assert build(pairs, tmp_path / folder, **answer).summary["node_classes"] == classes
    assert all(graph.y.max() == 1 for graph in GraphFolder(tmp_path / "a"))
    pairs[0][1][0, 0] = 255
    assert build(pairs, tmp_path / "c").summary["ignored"] == [255]


@pytest.mark.parametrize(("tops", "failed"), [((1, 255, 1, 255), 2), ((255,) * 5 + (1,), 1), ((1, 0.01, 0, 3), 0)])
def test_floats_in_two_units_are_refused(tmp_path, tops, failed):
    images = [scene(0)[0] * np.float32(top / 255) for top in tops]
    try:
        report = build(images, tmp_path)
    except BuildError as error:
        report = error.report
    assert (report.built, len(report.failed)) == (len(tops) - failed, failed)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_blank_fields_build_beside_bright_ones(tmp_path, dtype):
    image = scene(0)[0].astype(dtype)
    assert build([image * 100, image * 0, image // 128, image], tmp_path).built == 4


def test_a_tile_without_data_is_unused(tmp_path):
    pairs = [(scene(number)[0] / 255, scene(number)[1]) for number in range(6)]
    build(pairs, tmp_path / "graphs")
    pairs[1][0][:] = np.nan
    report = build(pairs, tmp_path / "graphs")
    assert (report.kept, report.removed, report.failed, len(GraphFolder(tmp_path / "graphs"))) == (5, 1, {}, 5)
    assert {int(name): "no-data" in why for name, why in report.unused.items()} == {1: True}
    sg.training.train("nodes", pairs, tmp_path / "model", n_segments=20, epochs=1, variants=2, progress=False)
    with pytest.raises(BuildError, match="no-data"):
        build(pairs[1:2], tmp_path / "none")


@pytest.mark.parametrize("uses", [{"node_features": ["embedding:mine"]}, {"method_options": {"model": "mine"}}])
def test_a_recorded_recipe_needs_the_model_that_it_was_made_with(tmp_path, monkeypatch, uses):
    shutil.copytree(SHIPPED / "fast", tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    record = (recipe := sg.Recipe(method="basins", **uses)).to_dict()
    assert sg.Recipe.from_dict(record) == recipe
    shutil.copy(SHIPPED / "contours/weights.safetensors", "mine")
    with pytest.raises(ValueError, match="mine has other weights"):
        sg.Recipe.from_dict(record)
    monkeypatch.chdir("mine")
    with pytest.raises(FileNotFoundError, match="Copy or link it there"):
        sg.Recipe.from_dict(record)
    assert sg.Recipe.from_dict(record, node_features=["color"], method_options={}).node_features == ("color",)
