import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_connected, scene

import spixgraph as sg
from spixgraph.models.backbone import Backbone


def test_cuts_by_threshold_and_count(merge_model):
    segmenter, (image, truth) = sg.Segmenter.from_pretrained(merge_model), scene(30)
    hierarchy = segmenter.hierarchy(image)
    np.testing.assert_array_equal(segmenter(image), hierarchy.cut(threshold=segmenter.threshold))
    assert [segmenter(image, threshold=each).max() + 1 for each in (-1, 1)] == [hierarchy.num_leaves, 1]
    assert segmenter(image, n_regions=9).max() == 8
    masked = segmenter(image, mask=truth > 0)
    assert_connected(masked)
    np.testing.assert_array_equal(masked < 0, truth == 0)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 50), (7, 7, 1)])
def test_tiny_and_grey_images(merge_model, shape):
    assert (
        sg.Segmenter.from_pretrained(merge_model)(np.zeros(shape, np.uint8), n_regions=1).tolist()
        == np.zeros(shape[:2]).tolist()
    )


def test_damaged_and_newer_models_are_refused(merge_model, tmp_path):
    folder = shutil.copytree(merge_model, tmp_path / "model")
    config = json.loads((folder / "model.json").read_text())
    narrower = config["network"] | {"hidden_channels": 8}
    for change, message in (
        ({"version": 99}, "Upgrade"),
        ({"network": {}}, "damaged"),
        ({"network": narrower}, "does not fit"),
    ):
        (folder / "model.json").write_text(json.dumps(config | change))
        with pytest.raises(ValueError, match=message):
            sg.Segmenter.from_pretrained(folder)
    (folder / "weights.safetensors").write_bytes(b"\x80\x04 a pickle")
    with pytest.raises(ValueError, match="damaged"):
        sg.Segmenter.from_pretrained(folder)
    with pytest.raises(FileNotFoundError, match=r"neither a shipped model \(accurate"):
        sg.Segmenter.from_pretrained("acurate")


def test_a_model_stored_in_format_1_still_segments():
    segmenter = sg.Segmenter.from_pretrained(Path(__file__).parents[1] / "stored" / "merge-model-1")
    assert np.mean([sg.metrics.covering(segmenter(scene(seed)[0]), scene(seed)[1]) for seed in range(100, 105)]) > 0.9


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route\nand a long story")

    monkeypatch.setattr("spixgraph.models.backbone_files._download", offline)
    with pytest.raises(OSError, match=r"could not download.*--backbone-folder.*no route$"):
        Backbone("resnet18.a1_in1k", None, "cpu")
