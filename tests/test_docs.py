"""The manual's samples run, its names and links lead somewhere, and the API reference is current."""

import re
import runpy
import shlex
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pytest
import typer
from helpers import save, scene, scene_folder
from scipy.io import savemat

import spixgraph as sg
from spixgraph.cli import app
from spixgraph.datasets.store import is_store

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
API = runpy.run_path(ROOT / "docs" / "make_api.py")

# The `accurate` model, the `dino` recipe, and training from images, whose defaults start from a backbone.
NEEDS_HUB = re.compile(r"accurate|dino|backbone|train\W+(?!\w+\W+graphs\b)")
# Only parsed: several processes, a cluster, the shipped models' own training, and `demo`, which has its own test.
TOO_LARGE = re.compile(r"torchrun|--ray|train \w+ \S*BSDS500|spixgraph demo")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    """The page's shell lines that run spixgraph, with each `for` loop written out."""
    lines = []
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        loop = re.match(r"for (\w+) in (.*); do (.*); done", line)
        lines += [loop[3].replace(f"${loop[1]}", each) for each in loop[2].split()] if loop else [line]
    return [line for line in lines if arguments(line) is not None]


def arguments(line):
    words = shlex.split(line, comments=True)
    return words[words.index("spixgraph") + 1 :] if "spixgraph" in words and "pip" not in words else None


def runnable(page):
    return [line for line in commands(page) if not TOO_LARGE.search(line)]


def pages_with(samples):
    return [
        pytest.param(page, found, id=page.stem, marks=[pytest.mark.hub] * bool(NEEDS_HUB.search("\n".join(found))))
        for page in PAGES
        if (found := samples(page))
    ]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """Tiny data under the names that the samples use, and training that stops after one short epoch."""
    monkeypatch.chdir(tmp_path)
    for folder in (".", "streets", "labelled"):
        for split, start, count in (("train", 0, 3), ("val", 3, 1)):
            scene_folder(tmp_path / folder, count, split, start)
    for seed, name in enumerate(("photo.jpg", "photos/a.jpg", "new-photos/a.jpg")):
        save(tmp_path / name, scene(seed)[0])
    for seed, split in enumerate(("train", "val", "test")):
        image, truth = scene(seed)
        save(tmp_path / "BSDS500" / "images" / split / f"{seed}.jpg", image)
        (folder := tmp_path / "BSDS500" / "groundTruth" / split).mkdir(parents=True)
        savemat(folder / f"{seed}.mat", {"groundTruth": np.array([[{"Segmentation": truth + 1}]], object)})

    def briefly(task, data, output, train=sg.training.train, **options):
        short = {"epochs": 1} if is_store(data) else {"epochs": 1, "variants": 1}
        return train(task, data, output, **(options | short | ({"crop": 64} if task == "semantic" else {})))

    monkeypatch.setattr(sg.training, "train", briefly)
    monkeypatch.setattr(sg.superpixels, "rim_assignment", partial(sg.superpixels.rim_assignment, steps=5))


@pytest.mark.parametrize(("page", "samples"), pages_with(lambda page: blocks(page, "python")))
def test_python_samples_run(page, samples, users_folder):
    names = {}
    for number, sample in enumerate(samples, 1):
        exec(compile(sample, f"{page.name}, sample {number}", "exec"), names)


@pytest.mark.parametrize(("page", "lines"), pages_with(runnable))
def test_shell_samples_run(page, lines, users_folder, cli):
    if not any(line.startswith("spixgraph build") for line in lines):
        sg.datasets.build("images", "graphs", masks="masks", n_segments=30, progress=False)
    for line in lines:
        result = cli(*arguments(line))
        assert not result.status, f"{line}\n{result.err}"


@pytest.mark.parametrize("line", [line for page in PAGES for line in commands(page) if TOO_LARGE.search(line)])
def test_the_other_shell_samples_parse(line):
    name, *rest = arguments(line)
    given = typer.main.get_command(app).commands[name].make_context(name, rest).params
    if name == "train":
        known = {
            *sg.training.find_task(given["task"]).Options.__dataclass_fields__,
            *sg.training.Settings.__dataclass_fields__,
        }
        assert {each.partition("=")[0] for each in given["option"] or ()} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_names_and_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for name in re.findall(r"`sg\.([\w.]*\w)", text):
        reduce(getattr, name.split("."), sg)
    for path in re.findall(r"`((?:examples|benchmarks|docs|tests|spixgraph)/[\w/]+\.py)", text):
        assert (ROOT / path).exists(), path
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path


def test_every_public_name_has_a_docstring():
    found = {f"{title}.{name}": each for title, names in API["public_names"]().items() for name, each in names.items()}
    assert {"sg.Hierarchy", "sg.nn.OffsetConv", "sg.transforms.ToRegionGraph"} <= found.keys()
    assert [name for name, each in found.items() if not API["summary"](each)] == []


def test_the_api_reference_is_current():
    assert API["PAGE"].read_text("utf-8") == API["render"](), "run: python docs/make_api.py"
