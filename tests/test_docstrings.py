"""`help()` is enough: each public name explains its arguments and its result, and has an example that runs."""

import contextlib
import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest

API = runpy.run_path(Path(__file__).parents[1] / "docs" / "make_api.py")
NAMES = {f"{title}.{name}": each for title, names in API["public_names"]().items() for name, each in names.items()}


def members(kind):
    """The public methods and properties that the package documents, and a layer's `forward`, as functions."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("spixgraph")]
    for name, member in {name: each for base in ours for name, each in vars(base).items()}.items():
        function = next((getattr(member, key) for key in ("fget", "func", "__func__") if hasattr(member, key)), member)
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and inspect.isfunction(function) and (function.__doc__ or name == "forward"):
            yield name, function, hasattr(member, "fget") or hasattr(member, "func")


MEMBERS = [
    (f"{title}.{name}", function, kind, is_property)
    for title, kind in NAMES.items()
    if inspect.isclass(kind)
    for name, function, is_property in members(kind)
]
METHODS = {name: function for name, function, _, is_property in MEMBERS if not is_property}
LAYER_OF = {name: kind for name, _, kind, _ in MEMBERS if name.endswith(".forward")}
CALLABLES = NAMES | METHODS
DOCUMENTED = NAMES | {name: function for name, function, _, _ in MEMBERS}


def docstring(thing):
    return inspect.cleandoc(thing.__doc__ or "")


def examples(name):
    """With no globals, so that an example has to import and make all that it uses."""
    return doctest.DocTestParser().get_doctest(docstring(DOCUMENTED[name]), {}, name, None, 0)


def section(text, title):
    return "".join(re.findall(rf"^{title}:\n((?: .*\n?|\n)*)", text, re.MULTILINE))


def shapes(name):
    """A layer may describe what `forward` takes and gives under its own `Shapes:`."""
    return section(docstring(LAYER_OF[name]), "Shapes") if name in LAYER_OF else ""


def parameters(thing):
    function = thing.__init__ if inspect.isclass(thing) else thing
    return [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if examples(name).examples])
def test_the_example_runs(name, tmp_path):
    if "`multicut` extra" in docstring(DOCUMENTED[name]):
        pytest.importorskip("bioimage_cpp")
    report = []
    with contextlib.chdir(tmp_path):
        result = doctest.DocTestRunner(verbose=False).run(examples(name), out=report.append)
    assert not result.failed, "".join(report)
    assert not list(tmp_path.iterdir()), "an example writes into a temporary folder, not into the reader's own"


@pytest.mark.parametrize("name", NAMES)
def test_it_has_an_example(name):
    assert any(not each.options.get(doctest.SKIP) for each in examples(name).examples)


@pytest.mark.parametrize("name", CALLABLES)
def test_it_explains_each_parameter(name):
    text = docstring(CALLABLES[name])
    entries = re.findall(r"^    ([\w*, ]+):", section(text, "(?:Args|Attributes)"), re.MULTILINE)
    mentioned = re.findall(r"\w+", " ".join([*entries, *re.findall(r"`(\w+)[`=]", text), shapes(name)]))
    assert [each.name for each in parameters(CALLABLES[name]) if each.name not in mentioned] == []


@pytest.mark.parametrize("name", [name for name, each in CALLABLES.items() if not inspect.isclass(each)])
def test_it_says_what_it_returns(name):
    gives_nothing = inspect.signature(CALLABLES[name]).return_annotation in (None, "None")
    assert gives_nothing or section(docstring(CALLABLES[name]), "(?:Returns|Yields)") or "->" in shapes(name)


@pytest.mark.parametrize("name", CALLABLES)
def test_its_parameters_have_real_types(name):
    vague = re.compile(r"(typing\.)?Any( \| None)?|(typing\.)?Optional\[(typing\.)?Any\]")
    given = parameters(CALLABLES[name])
    assert [each.name for each in given if each.annotation is each.empty or vague.fullmatch(str(each.annotation))] == []


def test_no_docstring_sends_its_reader_to_a_markdown_file():
    assert [name for name, each in DOCUMENTED.items() if re.search(r"\w\.md\b", docstring(each))] == []
