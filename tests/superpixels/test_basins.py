import numpy as np
import pytest
from helpers import assert_connected, scene
from scipy import ndimage
from skimage import data

import spixgraph as sg
from spixgraph.core.resize import resized, resized_labels
from spixgraph.superpixels.kernels.descent import _descend, catchments
from spixgraph.superpixels.kernels.enlarge import enlarge


@pytest.mark.parametrize("seed", range(12))
def test_each_pixel_joins_the_basin_that_it_drains_to(seed):
    random = np.random.default_rng(seed)
    relief = np.pad(random.random(random.integers(1, 15, 2), np.float32), 1, constant_values=np.inf)
    labels, count = _descend(relief)
    floors = {}
    for start in np.ndindex(labels.shape):
        at, lowest = None, (start[0] + 1, start[1] + 1)
        while lowest != at:
            y, x = at = lowest
            lowest = min([at, (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)], key=relief.__getitem__)
        assert floors.setdefault(labels[start], at) == at
    assert len(set(floors.values())) == count


@pytest.mark.parametrize("seed", range(20))
def test_basins_are_connected_and_within_the_limit_on_plateaus_too(seed):
    random = np.random.default_rng(seed)
    contours = random.integers(0, 1 + seed % 3, random.integers(1, 30, 2)).astype(np.float32)
    limit = int(random.integers(1, 40))
    labels = catchments(contours, (2, 3), limit).paint()
    assert_connected(labels)
    assert labels.max() < limit


def test_the_strong_contours_outlast_the_noise():
    truth = scene(3, 96, 128)[1]
    drawn = ndimage.morphological_gradient(truth, 3) > 0
    contours = 0.8 * ndimage.gaussian_filter(drawn.astype(np.float32), 1)
    contours += 0.05 * np.random.default_rng(0).random(truth.shape, np.float32)
    assert sg.metrics.asa(catchments(contours, (3, 4), 12).paint(), truth) > 0.99


@pytest.mark.parametrize("size", [(60, 80), (61, 81), (200, 240), (477, 633)])
def test_enlarged_outlines_follow_the_photograph(size):
    image, truth = scene(1, *size)
    labels = resized_labels(truth, (60, 80))
    wrong = (enlarge(labels, resized(image, 60, 80), image).paint() != truth).sum()
    assert wrong <= 0.2 * (resized_labels(labels, size) != truth).sum() + 5


def test_basins_follow_an_object_with_a_known_outline():
    inside = ~data.horse()
    image = np.where(inside[..., None], data.coffee()[:328, :400], data.rocket()[:328, :400])
    labels = sg.superpixels.basins(image, 100)
    assert_connected(labels)
    assert labels.max() < 100
    assert sg.metrics.asa(labels, inside) > 0.98


def test_basins_beat_slic_on_photographs(real_data):
    dataset, methods = sg.datasets.BSDS500(real_data / "BSDS500", "val"), (sg.superpixels.basins, sg.superpixels.slic)
    rows = [[sg.metrics.asa(each(dataset[at][0], 200), dataset[at][1]) for each in methods] for at in range(0, 100, 10)]
    assert np.greater(*np.mean(rows, 0))


@pytest.mark.parametrize("model", ["gradient", "contours", "fast"])
def test_contours_lie_on_the_boundaries(model):
    image, truth = scene(2, 240, 320)
    contours, drawn = sg.superpixels.find_contours(image, model), ndimage.morphological_gradient(truth, 3) > 0
    assert contours.dtype == np.float32
    assert 0 <= contours.min() <= contours.max() <= 1
    assert contours[drawn].mean() > 3 * contours[~drawn].mean()
