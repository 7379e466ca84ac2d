import ast
import linecache
import re
import runpy
from fractions import Fraction
from pathlib import Path

import pytest

from spixgraph.core.fingerprint import describe

EXAMPLES = Path(__file__).with_name("fingerprinted.py")
SOURCE = (
    "import math\nSCALE = 2\ndef feature(x, power=1):\n    return [SCALE * math.sqrt(each) ** power for each in x]\n"
)


def from_file(path, source):
    path.write_text(source)
    return runpy.run_path(path)["feature"]


def from_notebook(source, monkeypatch):
    name, scope = f"<cell {hash(source)}>", {}
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)
    return scope["feature"]


def without_source(source):
    exec(source, scope := {})
    return scope["feature"]


def test_fingerprints_are_those_of_python_3_11_to_3_14(capsys):
    """Datasets store them, so a change here is a change of format."""
    runpy.run_path(EXAMPLES, run_name="__main__")
    expected = "5a99e2 f742d2 4b76c3 550588 c7fed4 df579c 7a22a8 69bf1b 7c8f78 6dd7f7 93291d 77f8c8 74234e b6630f"
    assert capsys.readouterr().out.split() == expected.split()


def test_where_a_function_is_written_does_not_matter(tmp_path, monkeypatch):
    moved = "# A comment.\n" + SOURCE.replace("):\n", ') -> list:\n    """Words."""\n')
    first = describe(from_file(tmp_path / "a.py", SOURCE))
    assert first == describe(from_file(tmp_path / "b.py", moved)) == describe(from_notebook(SOURCE, monkeypatch))


@pytest.mark.parametrize(
    "edit", [("= 2", "= 3"), ("=1", "=2"), ("sqrt", "exp"), (" * ", " + "), ("in x]", "in x if x]")]
)
def test_any_edit_shows(edit, tmp_path, monkeypatch):
    for make in (
        lambda source: from_file(tmp_path / f"{hash(source)}.py", source),
        lambda source: from_notebook(source, monkeypatch),
        without_source,
    ):
        assert describe(make(SOURCE)) == describe(make(SOURCE)) != describe(make(SOURCE.replace(*edit)))


def test_code_that_runs_is_not_mistaken_for_its_edited_file(tmp_path):
    running = from_file(tmp_path / "a.py", SOURCE.replace(" * ", " - "))
    edited = from_file(tmp_path / "a.py", SOURCE.replace(" * ", " / "))
    assert describe(running) != describe(edited)


def test_a_class_without_source_or_module():
    source = "class feature:\n    def __call__(self, x):\n        return x + 1"
    assert describe(without_source(source)()) != describe(without_source(source.replace("1", "2"))())


@pytest.mark.parametrize("make", [Fraction, lambda n: re.compile("a" * n), lambda n: {0: n}.get])
def test_values_without_a_dict_count(make):
    assert describe(make(1)) == describe(make(1)) != describe(make(2))
