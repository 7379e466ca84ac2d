import csv
import json
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from helpers import command, scene, scene_folder
from safetensors.torch import load_file

import spixgraph as sg
from spixgraph.training import evaluate, train


def test_a_trained_model_segments_new_images(merge_model):
    segmenter = sg.Segmenter.from_pretrained(merge_model)
    assert np.mean([sg.metrics.covering(segmenter(scene(seed)[0]), scene(seed)[1]) for seed in range(100, 105)]) > 0.9


def test_the_best_epoch_is_kept_and_scores_the_same_again(merge_model, scenes):
    with (merge_model / "metrics.csv").open() as file:
        best = max(csv.DictReader(file), key=lambda row: float(row["score"]))
    again = evaluate(merge_model, scenes, split="val", progress=False)
    for name in ("threshold", "covering", "variation_of_information"):
        assert again[name] == pytest.approx(float(best[name]))
    files = {path.name for path in merge_model.iterdir()} - {".lock"}
    assert files == {"model.json", "weights.safetensors", "run.json", "metrics.csv", "metrics.png"}


def test_evaluate_gives_the_metrics_of_the_label_maps(merge_model, scenes, cli):
    printed = json.loads(cli("evaluate", merge_model, scenes, "--json").out)
    segmenter = sg.Segmenter.from_pretrained(merge_model)
    assert (printed["split"], printed["images"]) == ("test", 3)
    for metric in (sg.metrics.covering, sg.metrics.rand_index, sg.metrics.variation_of_information):
        expected = np.mean([metric(segmenter(scene(seed)[0]), scene(seed)[1]) for seed in (16, 17, 18)])
        assert printed[metric.__name__] == pytest.approx(expected)


def test_a_killed_run_resumes_to_the_same_weights(scenes, tmp_path, cli):
    arguments = ["train", "merge", scenes, *"--recipe default --segments 40 --variants 2 --epochs 5 -o".split()]
    with subprocess.Popen(command(*arguments, tmp_path / "killed"), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "epoch 1 " not in cli(*arguments, tmp_path / "killed").err
    assert "epoch 1 " in cli(*arguments, tmp_path / "whole").err
    for name in ("weights.safetensors", "metrics.csv"):
        assert (tmp_path / "killed" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_another_run_never_replaces_a_model(merge_model, scenes, tmp_path):
    before, same = (merge_model / "weights.safetensors").stat().st_mtime_ns, {"recipe": sg.Recipe(60), "variants": 2}
    assert len(train("merge", scenes, merge_model, epochs=4, **same)) == 4
    with pytest.raises(ValueError, match=r"other settings \(seed\)"):
        train("merge", scenes, merge_model, epochs=4, seed=1, **same)
    assert (merge_model / "weights.safetensors").stat().st_mtime_ns == before
    shutil.copy(merge_model / "model.json", tmp_path)
    with pytest.raises(ValueError, match="files that training would replace"):
        train("merge", scenes, tmp_path, **same)


def test_a_built_dataset_with_the_users_own_superpixels_and_features(tmp_path):
    def blocks(image):
        return np.add.outer(np.arange(image.shape[0]) // 8 * 100, np.arange(image.shape[1]) // 8)

    def medians(image, labels):
        return [np.median(image[labels == node], 0) for node in range(labels.max() + 1)]

    recipe = sg.Recipe(method=blocks, node_features=medians, edge_features=())
    sg.datasets.build(scene_folder(tmp_path / "data", 12), tmp_path / "graphs", recipe=recipe, progress=False)
    state = torch.get_rng_state()
    train("merge", tmp_path / "graphs", tmp_path / "model", epochs=6, progress=False)
    assert torch.equal(torch.get_rng_state(), state)
    held_out = json.loads((tmp_path / "model/model.json").read_text())["training"]["held_out"]
    scores = evaluate(tmp_path / "model", tmp_path / "graphs")
    assert (scores["split"], scores["images"], len(held_out)) == ("held out", 2, 2)
    assert scores["covering"] > 0.7

    kept = [graph.x for graph in sg.datasets.GraphFolder(tmp_path / "graphs") if graph.name not in held_out]
    stored_mean = load_file(tmp_path / "model/weights.safetensors")["standardize_nodes.mean"]
    torch.testing.assert_close(stored_mean, torch.cat(kept).mean(0))

    image, truth = scene(99)
    assert sg.metrics.covering(sg.Segmenter.from_pretrained(tmp_path / "model", recipe=recipe)(image), truth) > 0.7
    with pytest.raises(ValueError, match="recipe="):
        sg.Segmenter.from_pretrained(tmp_path / "model")(image)
    with pytest.raises(ValueError, match=r"node columns are \(mean_r"):
        sg.Segmenter.from_pretrained(tmp_path / "model").agglomerate(sg.image_to_graph(image))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fly {data}", "Choose from fast, "),
        ("merge {data}/missing", "is not a folder"),
        ("merge {data}/images --recipe default --variants 1", "no label maps"),
        ("merge {data} --epochs 0", "epochs is 0"),
        ("merge {data} --option depth=3", "no option 'depth'"),
        ("merge {data} --device abacus", "device is 'abacus'"),
        ("merge {data} --backbone-folder {data}", "model.safetensors does not exist"),
    ],
)
def test_bad_requests_name_their_cause(scenes, tmp_path, cli, arguments, message):
    result = cli("train", *arguments.format(data=scenes).split(), "-o", tmp_path)
    assert result.status == 1
    assert result.err.count(message) == 1
