"""The thesis's foreground comparison on ECSSD, with one budget for every network.

Each run resumes after a kill, and a finished one is only scored again.
"""

import argparse
from pathlib import Path

from common import data_folder

import spixgraph as sg

RUNS = {
    "CNN": {"layer": "cnn"},
    "dilated CNN": {"layer": "dilated_cnn"},
    "SC, P=9": {"layer": "sc"},
    "DSC, P=3": {"layer": "dsc", "num_bases": 3},
    "DSC, P=9": {"layer": "dsc"},
    "DSC, P=18": {"layer": "dsc", "num_bases": 18},
    "offset, P=9": {"layer": "offset"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, default=128, help="The thesis has 256.")
    parser.add_argument("--epochs", type=int, default=20, help="The thesis has 30.")
    parser.add_argument("--split", default="test")
    given = parser.parse_args()
    data, curves = data_folder("ECSSD"), {}
    for name, options in RUNS.items():
        folder = given.output / "-".join(map(str, options.values()))
        sg.training.train("foreground", data, folder, size=given.size, epochs=given.epochs, **options)
        scores = sg.training.evaluate(folder, data, split=given.split)
        print(f"{name:12}", *(f"{key} {scores[key]:.3f}" for key in ("boundary_recall", "mae", "f_beta")), flush=True)
        if "num_bases" not in options:
            curves[name] = scores["precision_curve"], scores["recall_curve"]
    sg.viz.plot_precision_recall(curves, given.output / "precision-recall.png")


if __name__ == "__main__":
    main()
