import numpy as np
import pytest
from helpers import run_python, save, scene
from PIL import Image

import spixgraph as sg


@pytest.fixture
def segment(cli, merge_model, tmp_path):
    return lambda *arguments, output=tmp_path / "out": cli("segment", *arguments, "-o", output, "--model", merge_model)


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))


def test_help_and_import_load_no_torch():
    code = "import sys, spixgraph.cli as c; c.app(['train', '--help'], standalone_mode=False); print(list(sys.modules))"
    printed = run_python(code)
    assert "--epochs" in printed
    assert "'torch'" not in printed
    assert "'numba'" not in printed


def test_a_second_process_compiles_nothing():
    sg.superpixels.slic(scene(0)[0])
    code = """
import numpy, numba.core.event, spixgraph
with numba.core.event.install_recorder("numba:compile") as compiled:
    spixgraph.superpixels.slic(numpy.zeros((9, 9, 3), "uint8"))
print(len(compiled.buffer))
"""
    assert run_python(code).strip() == "0"


def test_segment_writes_a_lossless_map_and_an_overlay(segment, merge_model, tmp_path):
    image = scene(40)[0]
    for name in ("a.png", "a.bmp", "x/b.v2.png", "y/b.v2.png"):
        save(tmp_path / "in" / name, image)
    assert segment(tmp_path / "in", "--regions", 7).status == 0
    stems = ("a.bmp", "a.png", "x/b.v2", "y/b.v2")
    assert written(tmp_path / "out") == [stem + end for stem in stems for end in (".overlay.jpg", ".png")]
    expected = sg.Segmenter.from_pretrained(merge_model)(image, n_regions=7)
    np.testing.assert_array_equal(sg.read_labels(tmp_path / "out/x/b.v2.png"), expected)


def test_segment_replaces_only_its_own_result_for_the_same_image(segment, tmp_path):
    first, second = (save(tmp_path / folder / "a.png", scene(seed)[0]) for seed, folder in enumerate("xy"))
    assert "would replace that of" in segment(first, second).err
    assert "would replace the input" in segment(first, "--overwrite", output=first.parent).err
    assert [segment(first).status, segment(first, "--threshold", 0.1).status] == [0, 0]
    assert "is not a result for" in segment(second).err
    assert segment(second, "--overwrite").status == 0
    np.testing.assert_array_equal(sg.read_image(first), scene(0)[0])


def test_results_inside_the_input_folder_are_not_taken_for_images(segment, tmp_path):
    save(tmp_path / "a.jpg", scene(0)[0])
    assert [segment(tmp_path).status, segment(tmp_path).status] == [0, 0]
    assert written(tmp_path / "out") == ["a.overlay.jpg", "a.png"]


def test_segment_names_bad_input_and_does_the_rest(segment, tmp_path):
    good, cut = (save(tmp_path / name, scene(0)[0]) for name in ("good.jpg", "cut.jpg"))
    cut.write_bytes(cut.read_bytes()[:900])
    for arguments, message in (
        ((tmp_path / "gone.jpg",), "gone.jpg does not exist"),
        ((good, "--regions", 0), "n_regions is 0"),
        ((good, "--regions", 2, "--threshold", 0.5), "Pass one of them"),
        ((cut, good), "truncated"),
    ):
        result = segment(*arguments)
        assert result.status == 1
        assert message in result.err
    assert written(tmp_path / "out") == ["good.overlay.jpg", "good.png"]


def test_demo_draws_three_pictures_of_each_photograph(cli, merge_model, tmp_path):
    result = cli("demo", "-o", tmp_path, "--model", merge_model)
    assert "coffee: 60 superpixels" in result.out
    assert len(written(tmp_path)) == 12
    assert Image.open(tmp_path / "coffee-segments.png").size == (600, 400)


def test_show_draws_an_image_or_a_stored_graph(cli, scenes, tmp_path):
    image, picture = scenes / "images/train/000.png", tmp_path / "a.png"
    assert "Drew 12 nodes" in cli("show", image, "-o", picture, "--segments", 12, "--boundaries").out
    expected = sg.viz.draw_boundaries(image, sg.superpixels.slic(image, 12))
    np.testing.assert_array_equal(sg.read_image(picture), expected)
    assert "is the input" in cli("show", image, "-o", image, "--overwrite").err
    cli("build", scenes, "-o", tmp_path / "graphs", "--segments", 9)
    arguments = "show", tmp_path / "graphs", "-o", picture, "--index", 2, "--nodes", "y", "--edges", "contrast"
    assert "--overwrite" in cli(*arguments).err
    assert cli(*arguments, "--overwrite").status == 0
    assert Image.open(picture).size == (1420, 900)
