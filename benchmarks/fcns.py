"""Train and score the FCNs of chapter 5: five on CamVid with equal steps, and a short run of each other."""

import argparse
from pathlib import Path

import numpy as np
from common import data_folder

import spixgraph as sg

COMPARED = {
    "fcn32s": {"architecture": "fcn32s"},
    "atrousfcn": {"architecture": "atrousfcn"},
    "hcfcn32s": {"architecture": "hcfcn32s"},
    "hcfcn32s-4": {"architecture": "hcfcn32s", "levels": 4},
    "hcfcn_graph": {"architecture": "hcfcn_graph"},
}
SHORT = {name: {"architecture": name} for host in ("fpn", "pspnet", "deeplabv3") for name in (host, f"hc{host}")}
SHORT["hcfcn32s-short"] = {"architecture": "hcfcn32s"}
SHORT["hcfcn32s-dcn"] = {"architecture": "hcfcn32s", "deformable": True}
THIN = {"pole": "2", "sign": "6", "pedestrian": "9", "bicyclist": "10"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output, camvid = parser.parse_args().output, data_folder("CamVid")
    for name, options in COMPARED.items():
        sg.training.train("semantic", camvid, output / name, ignore=11, epochs=15, **options)
        scores = sg.training.evaluate(output / name, camvid, split="test")
        thin = {title: round(scores["iou"][label], 3) for title, label in THIN.items()}
        print(f"{name}: test mIoU {scores['mean_iou']:.3f}, {thin}, their mean {np.mean([*thin.values()]):.3f}")
    for name, options in SHORT.items():
        history = sg.training.train("semantic", camvid, output / name, ignore=11, epochs=2, crop=192, **options)
        print(f"{name}: val mIoU by epoch", [round(row["mean_iou"], 3) for row in history])
    for name in ("dorn", "hcdorn"):
        history = sg.training.train("depth", data_folder("7scenes"), output / name, epochs=16, architecture=name)
        print(f"{name}: first epoch {history[0]}, best {max(history, key=lambda row: row['score'])}")


if __name__ == "__main__":
    main()
