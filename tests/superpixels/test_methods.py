from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_connected, blocky_labels, scene
from scipy import ndimage
from skimage import segmentation

import spixgraph as sg
from spixgraph.core.runs import encode
from spixgraph.superpixels import slic
from spixgraph.superpixels.kernels.connect import connect

METHODS = ["slic", "felzenszwalb", "quickshift", "watershed", "ers", "mean_shift", "grid"]


def error(labels, truth):
    return 1 - sg.metrics.asa(labels, truth)


def islands(shape):
    y, x = np.indices(shape)
    ring = np.abs(np.hypot(y - 24, x - 22) - 14) < 7
    return ring | ((y > 30) & (x > 50)) | ((y == 2) & (x == 60))


@pytest.mark.parametrize("method", METHODS)
def test_regions_are_connected_and_the_count_is_a_close_upper_bound(photograph, method):
    labels = getattr(sg.superpixels, method)(photograph, 200)
    assert_connected(labels)
    assert 170 <= labels.max() + 1 <= 200


@pytest.mark.parametrize("method", METHODS[:-1])
def test_methods_follow_edges_far_better_than_a_grid(method):
    image, truth = scene(1, 96, 128)
    assert error(getattr(sg.superpixels, method)(image, 100), truth) < error(sg.superpixels.grid(image, 100), truth) / 2


@pytest.mark.parametrize("seed", range(40))
def test_slic_on_random_shapes_bands_counts_and_masks(seed):
    random = np.random.default_rng(seed)
    volume = seed % 4 == 0
    shape = random.integers(1, 14 if volume else 70, 2 + volume)
    image = random.integers(0, random.choice([1, 3, 256]), (*shape, random.choice([1, 2, 3, 5])), np.uint8)
    mask = random.random(shape) < random.uniform(0.5, 1) if seed % 3 == 0 else None
    count = int(random.choice([1, 2, 7, 50, 10_000]))
    labels = slic(image, count, mask=mask, volume=volume)
    assert_connected(labels)
    np.testing.assert_array_equal(labels >= 0, True if mask is None else mask)
    assert labels.max() < count + (0 if mask is None else ndimage.label(mask)[1])


@pytest.mark.parametrize("count", [1, 2, 3, 5, 7, 10, 23, 75, 300])
@pytest.mark.parametrize("shape", [(28, 28), (321, 481), (3, 900), (1, 400)])
def test_the_count_is_close_on_flat_images_too(shape, count):
    assert 0.8 * count <= slic(np.zeros(shape, np.uint8), count).max() + 1 <= count


def test_a_flat_image_gives_the_seed_grid():
    np.testing.assert_array_equal(slic(np.zeros((6, 8)), 4), np.kron([[0, 1], [2, 3]], np.ones((3, 4))))


def test_slic_is_as_accurate_as_scikit_image():
    ours, theirs = 0, 0
    for seed in range(4):
        image, truth = scene(seed, 96, 128, noise=25)
        ours += error(slic(image, 100), truth)
        theirs += error(segmentation.slic(image, 100, compactness=30), truth)
    assert ours <= theirs + 0.002


def test_compactness_makes_regions_rounder(photograph):
    scores = [sg.metrics.compactness(slic(photograph, 200, compactness=each)) for each in (3, 10, 100)]
    assert scores == sorted(scores)


def test_grey_gives_the_same_quality_with_one_channel_or_three():
    truth = scene(3, 96, 128)[1]
    grey = (60 * truth + np.random.default_rng(0).integers(0, 20, truth.shape)).astype(np.uint8)
    assert error(slic(grey, 60), truth) < 0.002
    assert error(slic(np.dstack([grey] * 3), 60), truth) < 0.002


STORAGES = {
    "float 0..1": lambda image: image / 255,
    "float 0..255": lambda image: image.astype(np.float32),
    "float -1..1": lambda image: image / 127.5 - 1,
    "float16": lambda image: image.astype(np.float16),
    "uint16": lambda image: image.astype(np.uint16) * 257,
    "big-endian": lambda image: (image.astype(np.uint16) * 257).astype(">u2"),
    "12 bits": lambda image: (image * (4095 / 255)).round().astype(np.uint16),
    "int64": lambda image: image.astype(np.int64),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_the_usual_storages_of_a_picture_give_the_same_superpixels(photograph, storage):
    np.testing.assert_array_equal(slic(STORAGES[storage](photograph), 150), slic(photograph, 150))


@pytest.mark.parametrize(("scale", "offset", "faulty"), [(1e-6, 0, 1e9), (1, 1e4, 0), (4, 0, 65535), (0.1, 0, 255)])
def test_odd_ranges_and_faulty_pixels_do_not_set_the_scale(scale, offset, faulty):
    image, truth = scene(2, 96, 128)
    image = image * float(scale) + offset
    image[::31, ::41] = faulty
    assert error(slic(image, 100), truth) < 0.005


@pytest.mark.parametrize("bands", [5, 200])
def test_an_edge_in_one_band_of_many_is_found(bands):
    truth = scene(4)[1]
    image = np.zeros((*truth.shape, bands), np.float32)
    image[..., -1] = truth
    assert error(slic(image, 40), truth) < 0.002


def test_supervoxels_follow_a_ball():
    ball = np.linalg.norm(np.indices((24, 30, 36)).T - [11, 14, 19], axis=-1).T < 10
    for method in (slic, sg.superpixels.watershed):
        labels = method(ball * 1.0, 120, volume=True)
        assert_connected(labels)
        assert labels.shape == ball.shape
        assert error(labels, ball) < error(sg.superpixels.grid(ball, 120, volume=True), ball) / 2


@pytest.mark.parametrize("method", METHODS)
def test_pixels_outside_the_mask_have_no_effect(method):
    image, mask = scene(5)[0] / 255, islands((48, 64))
    find = getattr(sg.superpixels, method)
    labels = find(image, 30, mask=mask)
    assert_connected(labels)
    np.testing.assert_array_equal(labels >= 0, mask)
    np.testing.assert_array_equal(find(np.where(mask[..., None], image, np.nan), 30, mask=mask), labels)


def test_a_small_mask_gets_the_whole_count(photograph):
    mask = np.zeros(photograph.shape[:2], bool)
    mask[100:140, 50:110] = True
    assert slic(photograph, 50, mask=mask).max() + 1 == 50


def test_threads_give_the_same_result(photograph):
    with ThreadPoolExecutor(4) as pool:
        for labels in pool.map(slic, [photograph] * 8):
            np.testing.assert_array_equal(labels, slic(photograph))


def test_a_small_piece_joins_the_neighbour_nearest_in_colour():
    labels = np.array([[0, 0, 0, 1, 2, 2, 2]])
    picture = np.array([[0, 0, 0, 180, 200, 200, 200]], np.uint8)[..., None]
    assert connect(encode(labels.astype(np.int32)), picture, 2).paint().tolist() == [[0, 0, 0, 1, 1, 1, 1]]


@pytest.mark.parametrize("seed", range(10))
def test_each_piece_of_a_users_labels_becomes_a_node(seed):
    given = blocky_labels(seed)
    labels = sg.image_to_graph(np.zeros(given.shape), method=lambda image: given).label_map.numpy()
    assert_connected(labels)
    assert labels.max() + 1 == sum(ndimage.label(given == value)[1] for value in np.unique(given))
    assert error(labels, given) == 0


def test_a_users_function_gets_the_count_if_it_asks(photograph):
    graph = sg.image_to_graph(photograph, 30, segmentation.slic, method_options={"compactness": 1000})
    assert graph.num_nodes == segmentation.slic(photograph, 30, compactness=1000).max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.zeros((0, 4))}, "empty"),
        ({"image": np.full((2, 2), np.nan)}, "every pixel of the image is no-data, NaN or clear"),
        ({"image": np.array([[0, np.inf]])}, "infinite"),
        ({"image": np.zeros((2, 3, 4, 5))}, "volume=True"),
        ({"image": np.array([["a"]])}, "dtype"),
        ({"image": np.broadcast_to(np.uint8(0), (20000, 20000))}, "250 megapixels"),
        ({"n_segments": 0}, "n_segments is 0"),
        ({"n_segments": 2.5}, "whole number"),
        ({"compactness": 0}, "compactness is 0"),
        ({"mask": np.ones((3, 3))}, "mask is 3x3 but the image is 4x6"),
        ({"mask": np.zeros((4, 6))}, "excludes every pixel"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        slic(**{"image": np.zeros((4, 6))} | arguments)
