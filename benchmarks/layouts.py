"""Building from COCO JSON against PNG masks, and opening a file of COCO's full size against pycocotools.

SPIXGRAPH_DATA=... python benchmarks/layouts.py [masks] [large]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import data_folder, report

import spixgraph as sg
from spixgraph.datasets.layouts import open_layout
from spixgraph.datasets.samples import Reading

IMAGES, OBJECTS = 118_000, 860_000
FILE = "annotations/instances_train2017.json"

# Each is a whole process, with its imports. Ours stops when the first graph is stored.
_MEASURE = """
import os, sys, time
def stop(*_, **__):
    peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(time.process_time(), int(peak) * 1024 / 1e6, flush=True)
    os._exit(0)
"""
_OPENERS = {
    "spixgraph, to the first graph": """
import spixgraph as sg
from spixgraph.datasets.store import Store
Store.add = stop
sg.datasets.build(sys.argv[1], sys.argv[2], progress=False)
""",
    "pycocotools, to open the file": f"""
from pycocotools.coco import COCO
coco = COCO(sys.argv[1] + "/{FILE}")
stop()
""",
}


def against_masks(scratch: Path, rounds: int = 9) -> None:
    source, plain = data_folder("COCO"), scratch / "plain"
    shutil.copytree(source / "train2017", plain / "images")
    for sample in open_layout(source):
        sg.write_labels(plain / "masks" / f"{Path(sample.name).stem}.png", sample.load(Reading()).truths[0])
    times: dict[str, list[float]] = {"PNG masks of the classes": [], "COCO JSON, with classes and objects": []}
    for _ in range(rounds + 1):
        for name, folder in zip(times, (plain, source), strict=True):
            start = time.process_time()
            built = sg.datasets.build(folder, scratch / "graphs", workers=1, progress=False).built
            times[name].append(1000 * (time.process_time() - start) / built)
            shutil.rmtree(scratch / "graphs")
    report("Building, CPU time an image", {name: float(np.median(each[1:])) for name, each in times.items()})


def repeated(root: Path) -> None:
    """The sample, repeated to the size of `train2017`. Its images are links."""
    source = data_folder("COCO").absolute()
    content = json.loads((source / FILE).read_text())
    originals, objects = content["images"], content["annotations"]
    (root / "train2017").mkdir(parents=True)
    (root / FILE).parent.mkdir()
    images = [originals[number % len(originals)] for number in range(IMAGES)]
    for number, each in enumerate(images):
        (root / f"train2017/{number:012}.jpg").symlink_to(source / "train2017" / each["file_name"])
    content["images"] = [each | {"id": number, "file_name": f"{number:012}.jpg"} for number, each in enumerate(images)]
    places, copies = {each["id"]: place for place, each in enumerate(originals)}, IMAGES // len(originals)
    content["annotations"] = []
    for number in np.random.default_rng(0).choice(copies * len(objects), OBJECTS, replace=False).tolist():
        copy, each = number // len(objects), objects[number % len(objects)]
        content["annotations"].append(
            each | {"id": number, "image_id": copy * len(originals) + places[each["image_id"]]}
        )
    (root / FILE).write_text(json.dumps(content))


def large_file(scratch: Path, rounds: int = 3) -> None:
    repeated(root := scratch / "large")
    results: dict[str, list[list[float]]] = {name: [] for name in _OPENERS}
    for number in range(rounds):
        for name, code in _OPENERS.items():
            command = [sys.executable, "-c", _MEASURE + code, str(root), str(scratch / f"first-{number}")]
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            results[name].append([float(each) for each in printed.split()[-2:]])
    title = f"{IMAGES} images and {OBJECTS} objects in {(root / FILE).stat().st_size / 1e6:.0f} MB"
    for column, (what, unit) in enumerate((("CPU time", "s"), ("peak memory", "MB"))):
        report(f"{title}: {what}", {name: float(np.median(each, 0)[column]) for name, each in results.items()}, unit)


if __name__ == "__main__":
    cases = {"masks": against_masks, "large": large_file}
    for case in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[case](Path(folder))
