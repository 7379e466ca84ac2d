"""Node models on frozen DINOv2 features, scored on the pixels of ECSSD and CamVid. Each run resumes."""

import argparse
from pathlib import Path

from common import data_folder

import spixgraph as sg

FINER = ("color", "centroid", "shape", "backbone:vit_small_patch14_dinov2.lvd142m@2")
CAMVID = sg.Recipe(grid_shape=(48, 64), method_options={"iterations": 10}, node_features=FINER)
# The recipe, the ignored label, the epochs and the layers.
SETS = {
    "ECSSD": (sg.Recipe.named("dino", grid_shape=(32, 32)), None, 8, ("offset", "dsc", "sage")),
    "CamVid": (CAMVID, 11, 12, ("offset", "dsc")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    given = parser.parse_args()
    for name in given.sets:
        (recipe, ignore, epochs, layers), graphs = SETS[name], given.output / name
        sg.datasets.build(data_folder(name), graphs, recipe=recipe, edge_features=(), ignore=ignore, half=True)
        for layer in layers:
            model = given.output / f"{name}-{layer}"
            sg.training.train("nodes", graphs, model, layer=layer, epochs=epochs)
            for split in ("val", "test"):
                scores = sg.training.evaluate(model, graphs, split=split)
                shown = (f"{key} {scores[key]:.4f}" for key in ("mean_iou", "f_beta", "mae") if key in scores)
                print(name, layer, split, *shown, flush=True)


if __name__ == "__main__":
    main()
