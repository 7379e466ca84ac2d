import json
from functools import partial

import numpy as np
import pytest
import torch
from helpers import scene, scene_folder
from safetensors.torch import load_file

import spixgraph as sg
from spixgraph.datasets.building import open_source
from spixgraph.datasets.samples import Reading
from spixgraph.models.refine_net import RefineNet
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.run import Run
from spixgraph.training.tasks.refine import _logistic
from spixgraph.training.tasks.refine_batches import CropMaker
from spixgraph.training.tasks.refine_losses import boundary_votes

QUICK = {"crop": 64, "batch_size": 16, "epochs": 1, "progress": False}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    root = tmp_path_factory.mktemp("few")
    return scene_folder(scene_folder(root, 3, "train", height=24, width=32), 2, "val", 3, height=24, width=32)


@pytest.mark.parametrize("backbone", ["test_resnet", "mobilenetv3_small_050", "test_vit"])
def test_the_folded_network_gives_the_same_maps(backbone, backbone_folder, monkeypatch):
    monkeypatch.setattr("spixgraph.models.refine_net.has_bfloat16", lambda _: False)
    network = RefineNet(backbone, [8, 8, 8, 8, 8], backbone_folder=backbone_folder(backbone))
    photographs = 255 * torch.rand(2, 3, 45, 70)
    with torch.no_grad():
        for each in network.parameters():
            each += 0.05 * torch.randn_like(each)
        network(photographs)
        expected = network.eval()(photographs)
    torch.testing.assert_close(network.folded()(photographs), expected, rtol=1e-3, atol=1e-3)
    assert expected.contours.shape == (2, 2, 45, 70)


def test_boundary_votes_against_a_loop():
    segments = torch.from_numpy(np.random.default_rng(0).integers(0, 4, (3, 3, 4)).repeat(4, 1).repeat(3, 2))
    drawn, has_say = np.zeros((2, *segments.shape), bool)
    for a, y, x in np.ndindex(segments.shape):
        around = {*segments[a, max(y - 1, 0) : y + 2, x].tolist(), *segments[a, y, max(x - 1, 0) : x + 2].tolist()}
        has_say[a, y, x], drawn[a, y, x] = 0 not in around, 0 not in around and len(around) > 1
    near = [drawn[a, max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].any() for a, y, x in np.ndindex(drawn.shape)]
    votes, voters = boundary_votes(segments[None].float())
    np.testing.assert_array_equal(votes[0], [drawn.sum(0), (np.reshape(near, drawn.shape) & has_say).sum(0)])
    np.testing.assert_array_equal(voters[0, 0], has_say.sum(0))


def test_crops_keep_the_segments_on_their_pixels():
    truth = scene(0, 100, 140)[1]
    images = LabelledImages(
        list(open_source([(40 + 40 * truth, truth)], None, Reading())), sg.Recipe(), Reading(), (3,), augmented=True
    )
    torch.manual_seed(0)
    photographs, segments, inside, _ = CropMaker(images, [], 320, torch.device("cpu")).batch([0] * 8)
    assert set(segments.unique().tolist()) == {0, 1, 2, 3}
    assert not segments[~inside].any()
    for grey, labels in zip(photographs[:, 0], segments[:, 0], strict=True):
        for label in labels.unique()[1:]:
            values = grey[labels == label]
            if len(values) > 200:  # A sliver is mostly rim, which resizing blends.
                assert ((values - values.median()).abs() < 8).float().mean() > 0.8


def test_calibration_recovers_known_weights():
    evidence = torch.randn(500, 4, generator=torch.Generator().manual_seed(0))
    weights = torch.tensor([0.5, -1.5, 0.2, -0.7])
    found = _logistic(evidence, (evidence @ weights).sigmoid(), torch.full((500,), 1e4))
    assert found == pytest.approx(weights.tolist(), abs=0.01)


def test_fine_tuning_learns_the_users_idea_of_a_segment(cli, tmp_path):
    data = scene_folder(tmp_path / "data", 5, binary=True, height=24, width=32)
    options = "--epochs", 2, "--batch-size", 8, "--option", "crop=64"
    assert cli("train", "fast", data, "-o", tmp_path / "model", *options).status == 0
    image, truth = scene(20, 24, 32)
    before, after = (sg.Segmenter.from_pretrained(model)(image) for model in ("fast", tmp_path / "model"))
    assert sg.metrics.covering(after, truth == 0) > max(sg.metrics.covering(before, truth == 0), 0.8)
    recorded = json.loads((tmp_path / "model" / "model.json").read_text())["validation"]
    assert sg.training.evaluate(tmp_path / "model", data)["covering"] == pytest.approx(recorded["covering"])


def test_a_transformer_learns_from_a_teacher_and_stores_no_pretrained_weights(few, backbone_folder, tmp_path):
    folder, taught = backbone_folder("test_vit"), {"teacher": "fast", "unlabelled": few / "images" / "val"}
    history = sg.training.train(
        "accurate", few, tmp_path, start="test_vit", backbone_folder=folder, **taught, **QUICK | {"epochs": 2}
    )
    assert history[1]["loss"] < history[0]["loss"]
    stored = [key for key in load_file(tmp_path / "weights.safetensors") if ".pretrained." in key]
    assert {key.rpartition(".")[2] for key in stored} == {"up", "down"}
    assert sg.Segmenter.from_pretrained(tmp_path, backbone_folder=folder)(scene(0)[0], n_regions=3).max() == 2


def test_a_stopped_run_on_a_built_dataset_goes_on_to_the_same_weights(few, tmp_path, monkeypatch):
    sg.datasets.build(few, tmp_path / "graphs", progress=False)
    run = partial(sg.training.train, "fast", tmp_path / "graphs", **QUICK | {"epochs": 2})
    run(tmp_path / "whole")
    with monkeypatch.context() as patch:
        saved = Run.save_checkpoint
        patch.setattr(Run, "save_checkpoint", lambda *given: (saved(*given), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            run(tmp_path / "stopped")
    assert run(tmp_path / "stopped") == run(tmp_path / "whole")


def test_unlabelled_images_of_val_and_test_are_never_read(few, tmp_path):
    (tmp_path / "photos" / "test").mkdir(parents=True)
    (tmp_path / "photos" / "test" / "a.png").write_text("Reading this would fail.")
    history = sg.training.train(
        "fast", few, tmp_path / "model", teacher="fast", unlabelled=tmp_path / "photos", **QUICK
    )
    assert len(history) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": "photos"}, "need a teacher"),
        ({"start": "ssn"}, "trained for 'ssn'"),
        ({"start": "test_convnext"}, "ResNet, MobileNetV3"),
    ],
)
def test_bad_options_are_refused(few, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        sg.training.train("fast", few, tmp_path, **QUICK | options)
