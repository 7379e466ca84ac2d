import numpy as np
import pytest
import torch
from helpers import assert_connected, scene

import spixgraph as sg
from spixgraph.models import pixel_features
from spixgraph.models.folder import SHIPPED

LEARNED = ["ssn", "hcssn", "ssn_lite", "seal"]


@pytest.mark.parametrize("name", LEARNED)
def test_any_size_count_and_mask_gives_connected_regions(name, photograph):
    method = getattr(sg.superpixels, name)
    for image, count in (
        (photograph, 200),
        (photograph[:37, :53, 0], 9),
        (photograph[:3], 20),
        (photograph[:1, :1], 1),
    ):
        labels = method(image, count)
        assert_connected(labels)
        assert 0.8 * count <= labels.max() + 1 <= count
    image, truth = scene(0)
    labels = sg.image_to_graph(image, 30, name, truth > 0).label_map.numpy()
    np.testing.assert_array_equal(labels, method(np.where(truth[..., None] > 0, image, 9), 30, mask=truth > 0))
    np.testing.assert_array_equal(labels < 0, truth == 0)
    with pytest.raises(ValueError, match="needs a 2-D grey or RGB image"):
        method(np.zeros((9, 9, 5)))
    assert sum(path.stat().st_size for path in (SHIPPED / name).iterdir()) < 2_000_000


@pytest.mark.parametrize("name", LEARNED)
def test_the_shipped_weights_beat_slic_on_some_of_bsds500_val(name, real_data):
    dataset = sg.datasets.BSDS500(real_data / "BSDS500", "val")
    samples = [dataset[index] for index in range(1, 100, 25)]
    learned, plain = (
        sum(1 - sg.metrics.asa(method(image, 300), truths) for image, truths in samples)
        for method in (getattr(sg.superpixels, name), sg.superpixels.slic)
    )
    assert learned < 0.92 * plain


@pytest.mark.parametrize("name", LEARNED)
def test_tiles_leave_no_seams(name, photograph, monkeypatch):
    network, picture = pixel_features.shared_pixel_net(name, None, "cpu"), photograph[:140, :132]
    monkeypatch.setattr(pixel_features, "_TILE", 64)
    monkeypatch.setattr(pixel_features, "has_bfloat16", lambda device: False)
    with torch.no_grad():
        whole = network(pixel_features.network_input(name, picture))
    torch.testing.assert_close(pixel_features.predict_features(name, network, picture), whole, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["hcssn", "ssn_lite", "seal"])
def test_a_method_trains_and_its_folder_is_a_method_option(name, scenes, tmp_path):
    options = {"width": 8, "crop": 32, "cell": 8, "epochs": 1, "recipe": sg.Recipe(20), "progress": False}
    history = sg.training.train(name, scenes, tmp_path, **options)
    assert history[-1]["asa"] > 0.93
    recipe, (image, truth) = sg.Recipe(20, name, {"model": str(tmp_path)}), scene(40)
    np.testing.assert_array_equal(recipe(image).label_map, sg.Predictor.from_pretrained(tmp_path)(image))
    assert sg.metrics.asa(recipe(image).label_map, truth) > 0.93
    assert recipe.to_dict()["versions"] != sg.Recipe(20, name).to_dict()["versions"]
    with pytest.raises(ValueError, match="not for 'ssn'"):
        sg.superpixels.ssn(image, model=tmp_path)


def test_rim_is_seeded_follows_edges_and_goes_through_the_bridge():
    (image, truth), state = scene(1, 24, 32), torch.get_rng_state()
    with torch.inference_mode():
        labels = sg.superpixels.rim(image, 12, steps=40)
    assert torch.equal(torch.get_rng_state(), state)
    assert_connected(labels)
    assert labels.max() < 12
    assert sg.metrics.asa(labels, truth) > sg.metrics.asa(sg.superpixels.grid(image, 12), truth) + 0.05
    np.testing.assert_array_equal(labels, sg.Recipe(12, "rim", {"steps": 40})(image).label_map)
    assert not np.array_equal(labels, sg.superpixels.rim(image, 12, steps=40, seed=1))
    assignment = sg.superpixels.rim_assignment(image, 12, steps=40)
    batch = sg.bridge.assignments_to_graph(assignment, torch.ones(1, 1, 24, 32))
    assert sg.metrics.asa(batch.label_map[0], labels) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 30, 5), (9, 9, 3)])
def test_rim_on_flat_and_tiny_images(shape):
    assert_connected(sg.superpixels.rim(np.zeros(shape), 4, steps=2, preset="thesis"))
