import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_learns(path, capsys):
    runpy.run_path(str(path))
    assert float(capsys.readouterr().out.split()[-1]) > 0.85
