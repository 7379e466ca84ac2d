import os
import shutil
import subprocess
import sys
from pathlib import Path

from spixgraph.core import jit

PROGRAM = """
from spixgraph.core.jit import kernel
from spixgraph.core.lanes import splat, total
from spixgraph.core.constants import START

@kernel
def sixteen_times(value):
    return START + total(splat(value))

print(sixteen_times(2.0))
"""


def test_an_upgrade_of_helpers_or_constants_leaves_no_stale_code(tmp_path):
    core = tmp_path / "spixgraph" / "core"
    core.mkdir(parents=True)
    for package in (core, core.parent):
        (package / "__init__.py").touch()
    for name in ("jit.py", "lanes.py"):
        shutil.copy(Path(jit.__file__).with_name(name), core)
    (core / "constants.py").write_text("START = 0")
    (tmp_path / "program.py").write_text(PROGRAM)

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "program.py"]
        return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)

    assert run() == 32
    (core / "lanes.py").write_text((core / "lanes.py").read_text().replace("builder.fadd", "builder.fmul"))
    assert run() == 2**16
    (core / "constants.py").write_text("START = 1")
    assert run() == 2**16 + 1
