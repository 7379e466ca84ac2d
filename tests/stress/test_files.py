"""Damaged and newer files are refused by name, and no command writes over its input."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import scene_folder
from safetensors.numpy import load, save

import spixgraph as sg

STORED = Path(__file__).parents[1] / "stored"
IMAGE = "data/images/000.png"
QUICK = "--recipe default --segments 9 --variants 1 --epochs 1"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command in a folder with `data`, its `graphs`, and the models `merge`, `nodes` and `classes`."""
    monkeypatch.chdir(tmp_path)
    sg.datasets.build(scene_folder(Path("data"), 3), "graphs", n_segments=9, progress=False)
    for name, task in (("merge", "merge"), ("nodes", "nodes"), ("classes", "graphs")):
        shutil.copytree(STORED / f"{task}-model-1", name)
    return lambda line: cli(*line.split())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"segment {IMAGE} --model merge -o data/images --overwrite", "would replace the input"),
        (f"segment {IMAGE} --model merge -o link --overwrite", "would replace the input"),
        (f"segment {IMAGE} --model merge -o {IMAGE}", "is a file"),
        ("segment data/images --model merge -o data/masks/../images --overwrite", "both the input and the output"),
        ("segment data/images --model merge -o data/masks", "is not a result"),
        ("predict nodes data/images -o link --overwrite", "both the input and the output"),
        ("predict nodes data/images -o data/masks", "is not a result"),
        (f"predict classes {IMAGE} predictions.csv -o . --overwrite", "would replace the input"),
        (f"predict classes {IMAGE} -o .", "exists"),
        (f"show {IMAGE} -o link/000.png --overwrite", "is the input"),
        (f"show graphs --image {IMAGE} -o {IMAGE} --overwrite", "is the input"),
        ("show graphs -o graphs/graphs.sqlite --overwrite", "a picture's name"),
        (f"build data -o {IMAGE} --overwrite", "is a file"),
        ("build graphs -o graphs --overwrite", "holds no images"),
        (f"train nodes data -o {IMAGE}/model {QUICK}", "is a file"),
        (f"train nodes data -o nodes {QUICK}", "training would replace"),
        (f"train nodes data -o . {QUICK}", "training would replace"),
        (f"demo --model merge -o {IMAGE}", "is a file"),
    ],
)
def test_an_output_in_the_place_of_an_input_is_refused(run, line, message):
    Path("link").symlink_to("data/images")
    Path("predictions.csv").write_text("the user's own")
    Path("run.json").write_text('["the user\'s own"]')
    before, result = contents(), run(line)
    assert (result.status, contents()) == (1, before)
    assert message in result.err


@pytest.mark.parametrize(
    "line",
    ["build data -o data/images", f"train nodes data -o data/masks {QUICK}", "train nodes graphs -o graphs --epochs 1"],
)
def test_writing_beside_the_inputs_changes_none(run, line):
    before = contents()
    assert [run(line).status, run(line).status] == [0, 0]
    assert before.items() <= contents().items()


def test_training_does_not_take_a_dataset_for_its_own_cache(run):
    shutil.copytree("graphs", "model/.graphs")
    assert "training would replace" in run("train nodes model/.graphs -o model --epochs 1").err
    assert len(sg.datasets.GraphFolder("model/.graphs")) == 3


def with_a_node_too_many(blob, key):
    arrays = load(blob)
    arrays[key].flat[0] = 9
    return save(arrays)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 3", "Upgrade"),
        ("PRAGMA application_id = 7", "not a spixgraph dataset"),
        ("DROP TABLE graph", "damaged"),
        ("DELETE FROM graph", "damaged"),
        ("DELETE FROM meta WHERE key = 'layout'", "damaged"),
        ("UPDATE meta SET json = substr(json, 1, 9)", "damaged"),
        ("UPDATE meta SET json = '{}' WHERE key = 'summary'", "damaged"),
        ("UPDATE sample SET nodes = 1", "damaged"),
        ("UPDATE graph SET data = spoiled(data, 'edge_index')", "damaged"),
        ("UPDATE overlaps SET data = spoiled(data, '0.region')", "damaged"),
    ],
)
def test_each_command_refuses_a_damaged_or_newer_dataset(run, statement, message):
    with closing(sqlite3.connect("graphs/graphs.sqlite")) as sql, sql:
        sql.create_function("spoiled", 2, with_a_node_too_many)
        sql.execute(statement)
    stored = Path("graphs/graphs.sqlite").read_bytes()
    for line in ("show graphs -o a.png", "train nodes graphs -o model --epochs 1"):
        result = run(line)
        assert result.status == 1
        assert message in result.err
    assert Path("graphs/graphs.sqlite").read_bytes() == stored


def test_a_pixel_of_no_node_and_a_file_cut_short_are_refused(run):
    path = Path("graphs/graphs.sqlite")
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.create_function("spoiled", 2, with_a_node_too_many)
        sql.execute("UPDATE pixels SET data = spoiled(data, 'node')")
    whole = path.read_bytes()
    for size in (len(whole), len(whole) // 2, 50):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="damaged"):
            list(sg.datasets.GraphFolder("graphs"))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda data: json.dumps(json.loads(data) | {"version": 99}).encode(), "Upgrade"),
        ("model.json", lambda data: data[:-9], "damaged"),
        ("model.json", lambda data: data.replace(b'"network"', b'"netw0rk"'), "damaged"),
        ("model.json", lambda data: b"[]", "does not describe"),
        ("weights.safetensors", lambda data: data[:-9], "damaged"),
        ("weights.safetensors", lambda data: b"", "damaged"),
        ("weights.safetensors", lambda data: save(dict(list(load(data).items())[1:])), "does not fit"),
    ],
)
def test_each_command_refuses_a_damaged_or_newer_model(run, name, change, message):
    for path in Path().glob(f"*/{name}"):
        path.write_bytes(change(path.read_bytes()))
    for line in (f"segment {IMAGE} --model merge -o out", f"predict nodes {IMAGE} -o out", "evaluate nodes data"):
        result = run(line)
        assert result.status == 1
        assert message in result.err
    assert not Path("out").exists()


def test_ray_without_its_extra_names_the_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert 'pip install ".[ray]"' in run("build data -o more --ray auto").err
