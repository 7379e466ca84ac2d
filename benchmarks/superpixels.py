"""Every superpixel method and its peers on BSDS500 test: quality and time against the achieved count.

Parts: `curves` (a sample of the images), `whole` (all of them, at about 600), `rim` (the thesis's claims),
`times` (run it on an idle machine) and `plot`. Each keeps its results in the output folder.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from common import bsds, race
from matplotlib.figure import Figure
from peers import fast_slic
from skimage import segmentation

import spixgraph as sg

COUNTS, RIM_COUNTS, SAMPLE = (25, 50, 100, 250, 600, 1200), (25, 50, 100), slice(None, None, 13)
METRICS = ("ASA", "boundary recall", "undersegmentation error", "compactness")
OURS = (
    "slic",
    "ssn_lite",
    "ssn",
    "hcssn",
    "seal",
    "ers",
    "mean_shift",
    "felzenszwalb",
    "quickshift",
    "watershed",
    "grid",
)


def seeds(image: np.ndarray, count: int) -> np.ndarray:
    method = cv2.ximgproc.createSuperpixelSEEDS(image.shape[1], image.shape[0], 3, 2 * count, 4)  # It gives about half.
    method.iterate(cv2.cvtColor(image, cv2.COLOR_RGB2LAB), 4)
    return method.getLabels()


def lsc(image: np.ndarray, count: int) -> np.ndarray:
    method = cv2.ximgproc.createSuperpixelLSC(
        cv2.cvtColor(image, cv2.COLOR_RGB2LAB), round((image[..., 0].size / count) ** 0.5)
    )
    method.iterate(10)
    method.enforceLabelConnectivity()
    return method.getLabels()


METHODS: dict[str, Callable] = {name: getattr(sg.superpixels, name) for name in OURS} | {
    "rim": partial(sg.superpixels.rim, progress=False),
    "fast-slic": lambda image, count: fast_slic(image, round(1.055 * count)),  # It gives fewer than it is asked for.
    "scikit-image slic": lambda image, count: segmentation.slic(image, count, compactness=20),
    "scikit-image felzenszwalb": lambda image, count: segmentation.felzenszwalb(
        image, 6000 / count, 0.8, 45000 // count
    ),
    "OpenCV SEEDS": seeds,
    "OpenCV LSC": lsc,
}


def scores(method: Callable, count: int, samples: list) -> dict[str, float]:
    rows = []
    for image, truths in samples:
        labels, metrics = method(image, count), sg.metrics
        against = [
            each(labels, truths) for each in (metrics.asa, metrics.boundary_recall, metrics.undersegmentation_error)
        ]
        rows.append([len(np.unique(labels)), *against, metrics.compactness(labels)])
    return dict(zip(("count", *METRICS), np.mean(rows, 0).round(4).tolist(), strict=True))


def counts_of(name: str) -> tuple[int, ...]:
    return RIM_COUNTS if name == "rim" else COUNTS


def curves(samples: list) -> dict:
    return {name: [scores(each, count, samples[SAMPLE]) for count in counts_of(name)] for name, each in METHODS.items()}


def whole(samples: list) -> dict:
    methods = {name: METHODS[name] for name in ("fast-slic", *OURS[:5])}
    methods["ssn, oversample=1"] = partial(sg.superpixels.ssn, oversample=1)
    return {name: scores(method, 600, samples) for name, method in methods.items()}


def rim(samples: list) -> dict:
    changes = [{}, {"reconstruction": 0}, *({"balance": each} for each in (0, 1, 3))]
    return {str(each): scores(partial(METHODS["rim"], **each), 100, samples[::40]) for each in changes}


def times(samples: list) -> dict:
    """Milliseconds on one thread. `rim` runs once, and its default also on all threads."""
    images, quick = [image for image, _ in samples[:2]], {name: each for name, each in METHODS.items() if name != "rim"}
    METHODS["rim"](images[0][:9, :9], 2)
    default = race({"rim": METHODS["rim"]}, images[:1], 1, warm_up=False)["rim"]
    torch.set_num_threads(1)
    found = [race({name: lambda x, f=f, n=n: f(x, n) for name, f in quick.items()}, images, 1) for n in COUNTS]
    rims = [race({"": lambda x, n=n: METHODS["rim"](x, n)}, images[:1], 1, warm_up=False)[""] for n in RIM_COUNTS]
    return {name: [each[name] for each in found] for name in quick} | {
        "rim": rims,
        "rim's default, all threads": default,
    }


def plot(folder: Path) -> None:
    quality, speed = (json.loads((folder / f"{part}.json").read_text()) for part in ("curves", "times"))
    figure = Figure((13, 8), dpi=80, layout="constrained")
    *charts, key = figure.subplots(2, 3).flat
    for axes, metric in zip(charts, (*METRICS, "milliseconds, one thread"), strict=True):
        axes.set(xscale="log", yscale="linear" if metric in METRICS else "log", xlabel="superpixels", title=metric)
        axes.grid(alpha=0.3)
        for place, (name, rows) in enumerate(quality.items()):
            values = [row[metric] for row in rows] if metric in METRICS else speed[name]
            style = ("-" if place < 10 else "-.") if name in (*OURS, "rim") else "--"
            axes.plot([row["count"] for row in rows], values, style, marker=".", color=f"C{place % 10}", label=name)
    key.legend(*charts[0].get_legend_handles_labels(), loc="center", handlelength=4)
    key.set_axis_off()
    figure.savefig(folder / "superpixels.png")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (curves, whole, rim, times)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--parts", nargs="+", default=[*parts, "plot"], choices=[*parts, "plot"])
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    for part in given.parts:
        if part == "plot":
            plot(given.output)
            continue
        results = parts[part](bsds())
        (given.output / f"{part}.json").write_text(json.dumps(results))
        print(f"\n{part}", *(f"  {name}: {value}" for name, value in results.items()), sep="\n")
