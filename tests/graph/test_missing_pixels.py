"""Missing pixels, chosen bands, axes, and bands in other units."""

import numpy as np
import pytest
import tifffile
import torch
from helpers import assert_same_graph, save, scene

import spixgraph as sg
from spixgraph.datasets import GraphFolder

IMAGE, TRUTH = scene(3)
INSIDE = np.hypot(*np.ogrid[-24:24, -32:32]) < 22
FLOATS = IMAGE.astype(np.float32)


def with_no_data(path, value, image=FLOATS, inside=INSIDE):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.where(inside[..., None], image, image.dtype.type(value))
    tags = [(42113, "s", 0, repr(float(value)), True)]
    tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig", extratags=tags)
    return path


@pytest.fixture
def holed(tmp_path):
    """The same floats, with their missing pixels marked in each way."""
    one_band = FLOATS.copy()
    one_band[~INSIDE, 1] = np.nan
    return [
        with_no_data(tmp_path / "a.tif", -9999),
        with_no_data(tmp_path / "b.tif", np.finfo(np.float32).min),
        one_band,
        torch.from_numpy(one_band).movedim(-1, 0),
        np.ma.array(FLOATS, mask=np.dstack([~INSIDE] * 3)),
    ]


def test_missing_pixels_give_what_a_mask_gives(holed):
    fast = sg.Segmenter.from_pretrained("fast")
    for function in (sg.superpixels.slic, sg.superpixels.find_contours, fast):
        expected = function(FLOATS, mask=INSIDE)
        for image in holed:
            np.testing.assert_array_equal(function(image), expected)
    for image in holed:
        assert_same_graph(sg.image_to_graph(image, 30), sg.image_to_graph(FLOATS, 30, mask=INSIDE))
        assert_same_graph(sg.labels_to_graph(TRUTH, image), sg.labels_to_graph(TRUTH, FLOATS, mask=INSIDE))


def test_a_white_disc_on_a_clear_ground(tmp_path):
    path = save(tmp_path / "a.png", np.dstack([np.full((48, 64, 3), 255), 255 * INSIDE]).astype(np.uint8))
    np.testing.assert_array_equal(sg.image_to_graph(path, 9).label_map >= 0, INSIDE)


def test_a_dataset_stores_masks_and_batches_them_with_whole_images(holed, tmp_path):
    items = [(FLOATS, TRUTH), *((image, TRUTH) for image in holed)]
    sg.datasets.build(items, tmp_path / "graphs", n_segments=30, progress=False)
    dataset, expected = GraphFolder(tmp_path / "graphs"), sg.image_to_graph(FLOATS, 30, mask=INSIDE)
    for graph in dataset[1:]:
        assert_same_graph(graph, expected, expected.keys())
        assert torch.equal(graph.y, sg.node_targets(expected, TRUTH))
    for order in ([0, 1, 2], [1, 0]):
        batch = next(iter(dataset[order].loader(3)))
        for place, index in enumerate(order):
            assert_same_graph(batch[place], dataset[index])
            assert torch.equal(batch.label_map[place] >= 0, dataset[index].label_map >= 0)


@pytest.mark.parametrize("task", ["nodes", "foreground"])
def test_training_and_predicting_leave_missing_pixels_out(task, tmp_path, cli):
    for seed in range(4):
        image, truth = scene(seed)
        scene_bands = np.dstack([np.full(truth.shape, 7), image]).astype(np.float32)
        with_no_data(tmp_path / f"data/images/{seed}.tif", -9999, scene_bands)
        save(tmp_path / f"data/masks/{seed}.png", np.where(INSIDE, truth % 2, 9).astype(np.uint8))
    size = ["--option=size=32"] if task == "foreground" else ["--recipe=default", "--variants=3"]
    options = "--segments=16", "--epochs=1", "--bands=1,2,3", *size
    assert cli("train", task, tmp_path / "data", "-o", tmp_path / "model", *options).status == 0
    predictor = sg.Predictor.from_pretrained(tmp_path / "model")
    assert predictor.classes == [0, 1]
    assert cli("predict", tmp_path / "model", tmp_path / "data/images", "-o", tmp_path / "out").status == 0
    written = sg.read_labels(next((tmp_path / "out").glob("3.[pt][ni][gf]")))
    np.testing.assert_array_equal(written, predictor(image.astype(np.float32), mask=INSIDE, bands=[0, 1, 2]))
    np.testing.assert_array_equal(written >= 0, INSIDE)
    np.testing.assert_allclose(predictor.probabilities(tmp_path / "data/images/3.tif").sum(-1), INSIDE, atol=1e-5)
    assert sg.training.evaluate(tmp_path / "model", tmp_path / "data", progress=False)["images"] == 1


def test_a_photographs_model_runs_on_chosen_bands(tmp_path, cli):
    fast, four = sg.Segmenter.from_pretrained("fast"), np.dstack([IMAGE[..., ::-1], 60 * TRUTH])
    tifffile.imwrite(tmp_path / "a.tif", four)
    with pytest.raises(ValueError, match="--bands"):
        fast(four)
    np.testing.assert_array_equal(fast(np.moveaxis(four, -1, 0), bands=(2, 1, 0), channel_axis=0), fast(IMAGE))
    assert cli("segment", tmp_path / "a.tif", "-o", tmp_path / "out", "--bands", "2,1,0").status == 0
    np.testing.assert_array_equal(sg.read_labels(next((tmp_path / "out").glob("a.[pt][ni][gf]"))), fast(IMAGE))
    with pytest.raises(ValueError, match="band 4, but the image has 4"):
        sg.image_to_graph(four, bands=[4])


@pytest.mark.parametrize(
    ("image", "axis"),
    [(np.moveaxis(IMAGE, -1, 0), 0), (torch.from_numpy(IMAGE), -1), (torch.from_numpy(IMAGE).movedim(-1, 0)[None], 1)],
)
def test_swapped_axes_are_refused_until_they_are_named(image, axis):
    with pytest.raises(ValueError, match=r"C, H, W\].*channel_axis="):
        sg.image_to_graph(image, 30)
    assert_same_graph(sg.image_to_graph(image, 30, channel_axis=axis), sg.image_to_graph(IMAGE, 30))


@pytest.mark.parametrize("colours", [3, 2])
def test_elevation_does_not_drown_the_colours(colours):
    image, truth = scene(1, 96, 128)
    elevation = 30000 + 30000 * np.sin(np.add.outer(np.arange(96) / 19, np.arange(128) / 23))
    stack = np.dstack([image[..., :colours], elevation]).astype(np.uint16)
    assert sg.metrics.asa(sg.superpixels.slic(stack, 100), truth) > 0.98


def test_a_band_of_faint_noise_is_not_stretched():
    image, truth = scene(1, 96, 128)
    noise = np.random.default_rng(0).normal(100, 3, (96, 128, 5))
    assert sg.metrics.asa(sg.superpixels.slic(np.dstack([16.0 * image, noise]), 100), truth) > 0.98


def histogram_of(image, graph, top):
    nodes = graph.label_map.numpy()
    counts = [
        [np.histogram(band[nodes == node], 4, (0, top))[0] for band in image.T.mT] for node in range(nodes.max() + 1)
    ]
    return np.reshape(counts, (len(counts), -1)) / graph.area.numpy()[:, None]


def test_histograms_cover_the_datas_range_and_are_alike_across_a_dataset(tmp_path):
    dim, bright = (IMAGE * np.uint16(gain) for gain in (4, 16))
    graph = sg.image_to_graph(bright, 9, node_features="histogram:4")
    np.testing.assert_allclose(graph.x, histogram_of(bright, graph, 4095), rtol=1e-6)
    images = [dim] * 6 + [bright]
    assert sg.datasets.build(images, tmp_path, n_segments=9, node_features="histogram:4", progress=False).built == 7
    dataset = GraphFolder(tmp_path)
    for image, stored in zip(images, dataset, strict=True):
        np.testing.assert_allclose(stored.x, histogram_of(image, stored, 4095), rtol=1e-6)
    assert torch.equal(dataset.recipe(dim).x, dataset[0].x)
