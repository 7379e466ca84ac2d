"""Spacing, against label maps whose long pixels are repeated, and against scikit-image."""

import numpy as np
import pytest
import tifffile
import torch
from scipy.ndimage import gaussian_filter
from skimage.measure import regionprops
from torch_geometric.data import Batch

import spixgraph as sg
from spixgraph.superpixels.seeds import seed_grid

SPACING = (2.0, 0.5, 0.5)
NOISE = gaussian_filter(np.random.default_rng(0).normal(size=(40, 40, 40)), 2)[::4]
VOLUME = (255 * (NOISE - NOISE.min()) / np.ptp(NOISE)).astype(np.uint8)
GEOMETRY = {
    "node_features": ("centroid", "area", "shape"),
    "edge_features": ("length", "relative_length", "offset", "contact_rate"),
}


def save_stack(path, volume=VOLUME, depth=2.0):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, volume, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "spacing": depth})
    return path


def same(a, b):
    keys = [key for key, value in a.items() if torch.is_tensor(value)]
    return ("spacing" in a) == ("spacing" in b) and all(torch.equal(a[key], b[key]) for key in keys)


@pytest.mark.parametrize("edges", ["adjacency", "knn:3", "radius:9"])
@pytest.mark.parametrize("steps", [(3, 1), (1, 2), (4, 1, 1), (1, 3, 2)])
def test_features_equal_those_of_repeated_pixels(steps, edges):
    volume = len(steps) == 3
    fine = labels = sg.superpixels.slic(VOLUME[:6, :14, :16] if volume else VOLUME[0, :14], 12, volume=volume)
    for axis, times in enumerate(steps):
        fine = fine.repeat(times, axis)
    fields = GEOMETRY | {"volume": volume, "edges": edges, "ignore": 2}
    ours, theirs = (
        sg.labels_to_graph(labels, spacing=np.array(steps) / 10, **fields),
        sg.labels_to_graph(fine, **fields),
    )
    for key in ("edge_index", "x", "edge_attr"):
        torch.testing.assert_close(ours[key], theirs[key])
    plain = sg.labels_to_graph(labels, **fields)
    assert torch.equal(ours.pos, plain.pos) and torch.equal(ours.area, plain.area)
    assert edges != "adjacency" or torch.equal(ours.edge_length, plain.edge_length)


def test_a_ball_of_thick_slices_is_round_and_where_regionprops_has_it():
    z, y, x = np.ogrid[-20:21:4, -20:21, -20:21]
    ball = (z**2 + y**2 + x**2 < 18**2).astype(int)
    graph = sg.labels_to_graph(ball, volume=True, spacing=(4, 1, 1), node_features="shape", ignore=0)
    columns = dict(zip(graph.columns.node, graph.x[0].tolist(), strict=True))
    assert columns["moment_zz"] == pytest.approx(columns["moment_xx"], rel=0.06)
    assert graph.spaced_pos[0].tolist()[::-1] == pytest.approx(regionprops(ball, spacing=(4, 1, 1))[0].centroid)


@pytest.mark.parametrize("method", ["slic", "watershed", "grid"])
def test_supervoxels_are_cubes_in_space(tmp_path, method):
    find = getattr(sg.superpixels, method)
    labels = find(VOLUME, 64, volume=True, spacing=SPACING)
    spread = np.mean([each.coords_scaled.var(0) for each in regionprops(labels + 1, spacing=SPACING)], 0)
    spread = np.sqrt(spread + np.square(SPACING) / 12)
    assert spread.max() < 1.25 * spread.min()
    assert np.array_equal(find(save_stack(tmp_path / "a.tif"), 64, volume=True), labels)
    masked = find(VOLUME, 20, volume=True, spacing=SPACING, mask=VOLUME > 90)
    assert np.array_equal(masked >= 0, VOLUME > 90)


def test_slices_thicker_than_a_cell_get_one_each():
    assert seed_grid((5, 100, 100), 2000, (50.0, 1.0, 1.0)) == (5, 20, 20)


def test_equal_spacing_changes_nothing_and_the_unit_does_not_matter(tmp_path):
    recipe = sg.Recipe(30, volume=True, slots=True, **GEOMETRY)
    path, spaced = save_stack(tmp_path / "a.tif"), recipe.changed(spacing=(0.4, 0.1, 0.1))(VOLUME)
    assert same(recipe(VOLUME), recipe.changed(spacing=(0.3, 0.3, 0.3))(path))
    assert same(spaced, recipe(path)) and spaced.spacing.tolist() == [[4, 1, 1]]


def test_graphs_with_and_without_a_spacing_share_a_batch():
    plain, spaced = (sg.image_to_graph(VOLUME[0], 9, spacing=each) for each in (None, (3, 1)))
    for graphs in ([plain, spaced], [spaced, plain], [plain, plain], [spaced]):
        batch = Batch.from_data_list(graphs)
        assert torch.equal(batch.spacing, torch.cat([each.spacing for each in graphs]))
        assert torch.equal(batch.spaced_pos, torch.cat([each.spaced_pos for each in graphs]))
        assert all(map(same, graphs, batch.to_data_list()))
    assert same(spaced, sg.from_networkx(sg.to_networkx(spaced)))


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0, 1), (np.nan, 1), "ab", 2, (1e-9, 1)])
def test_a_wrong_spacing_is_refused(spacing):
    with pytest.raises(ValueError, match="spacing is"):
        sg.Recipe(spacing=spacing)


def test_each_image_of_a_dataset_has_its_own(tmp_path):
    paths = [save_stack(tmp_path / "images" / f"{depth}.tif", depth=depth) for depth in (0.5, 1, 2)]
    for place, source in enumerate((tmp_path / "images", paths)):
        for features in (["area"], ["area", "shape"]):  # The second build keeps the superpixels.
            recipe = sg.Recipe(20, volume=True, node_features=features)
            sg.datasets.build(source, tmp_path / str(place), recipe=recipe, progress=False)
        with sg.datasets.GraphFolder(tmp_path / str(place)) as graphs:
            assert all(same(recipe(path), graph) for path, graph in zip(paths, graphs, strict=True))
            assert next(iter(graphs.loader(3))).spacing[:, 0].tolist() == [1, 2, 4]


def test_a_dataset_without_spacing_stays_so(tmp_path):
    recipe = sg.Recipe(20, volume=True)
    save_stack(tmp_path / "images/a.tif")
    sg.datasets.build(tmp_path / "images", tmp_path / "graphs", recipe=recipe.changed(file_spacing="ignore"))
    save_stack(tmp_path / "images/b.tif")
    assert sg.datasets.build(tmp_path / "images", tmp_path / "graphs", recipe=recipe).kept == 1
    with sg.datasets.GraphFolder(tmp_path / "graphs") as graphs:
        assert same(recipe(VOLUME), graphs[1]) and same(recipe(VOLUME), graphs.recipe(tmp_path / "images/b.tif"))


def test_a_model_sees_what_it_learned_from(tmp_path):
    path, truth = save_stack(tmp_path / "a.tif"), VOLUME // 128
    options = {"epochs": 1, "variants": 2, "progress": False}
    recipe = sg.Recipe(20, volume=True)
    sg.training.train("nodes", [(path, truth)] * 2, tmp_path / "new", recipe=recipe, **options)
    model = sg.Predictor.from_pretrained(tmp_path / "new")
    assert np.array_equal(model.probabilities(path), model.probabilities(VOLUME, spacing=SPACING))
    with pytest.raises(ValueError, match="states none"):
        model(VOLUME)
    graph = recipe(path)
    flat = graph.clone()
    del flat.spacing
    assert not torch.equal(model.logits(graph), model.logits(flat))

    blind = recipe.changed(file_spacing="ignore")  # Its record is that of an earlier release.
    sg.training.train("merge", [(path, truth)] * 2, tmp_path / "old", recipe=blind, **options)
    for given in (None, recipe):
        old = sg.Segmenter.from_pretrained(tmp_path / "old", recipe=given)
        assert "spacing" not in old.record.recipe and same(old.graph(path), recipe(VOLUME))
    for call in (lambda: old(VOLUME, spacing=SPACING), lambda: old.agglomerate(graph)):
        with pytest.raises(ValueError, match="learned without"):
            call()


def test_a_model_of_pixels_ignores_a_files_spacing_and_refuses_a_given_one(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[0], imagej=True, resolution=(1, 2))
    fast = sg.Segmenter.from_pretrained("fast")
    assert "spacing" not in fast.graph(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="learned without"):
        fast(VOLUME[0], spacing=(2, 1))


def test_the_commands_take_a_spacing_for_arrays_that_state_none(tmp_path, cli):
    for seed in range(2):
        truth = (np.mgrid[:6, :16, :16][1 + seed] > 7).astype(np.uint8)
        for folder, array in (("images", 200 * truth), ("masks", truth)):
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / "data" / folder / f"{seed}.npy", array)
    options = "--volume --spacing 3,1,1 --recipe default --segments 8 --epochs 1 --variants 1".split()
    assert cli("train", "nodes", tmp_path / "data", "-o", tmp_path / "model", *options).status == 0
    assert cli("evaluate", tmp_path / "model", tmp_path / "data", "--spacing", "3,1,1").status == 0
    images = tmp_path / "data/images"
    assert cli("predict", tmp_path / "model", images, "-o", tmp_path / "out", "--spacing", "1,1,2").status == 0
    expected = sg.Predictor.from_pretrained(tmp_path / "model")(np.load(images / "1.npy"), spacing=(1, 1, 2))
    np.testing.assert_array_equal(np.load(tmp_path / "out/1.npy"), expected)
