"""From a folder of images and palette masks to a graph dataset, a node classifier and predicted masks.

The pictures are drawn here, in a temporary folder. With your own, these commands do the same:

    spixgraph build images -o graphs --masks masks --ignore 255 --segments 100
    spixgraph train nodes graphs -o model --epochs 10
    spixgraph predict model new -o predicted
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import spixgraph as sg

random = np.random.default_rng(0)
GRASS, POND, HOUSE, UNSURE = 0, 1, 2, 255
COLORS = np.zeros((256, 3), np.uint8)
COLORS[[GRASS, POND, HOUSE, UNSURE]] = (70, 140, 60), (50, 90, 170), (170, 80, 60), (110, 110, 100)


def draw_scene(image_path: Path, mask_path: Path) -> None:
    mask = Image.new("P", (96, 64), GRASS)
    mask.putpalette(COLORS.tobytes())
    pen, (pond, house) = ImageDraw.Draw(mask), random.integers(0, (60, 36), (2, 2))
    pen.ellipse([*pond, *pond + 34], POND)
    pen.rectangle([*house, *house + 26], HOUSE, outline=UNSURE)
    photo = Image.fromarray(random.normal(COLORS[np.array(mask)], 12).clip(0, 255).astype(np.uint8))
    for path, picture in ((image_path, photo), (mask_path, mask)):
        path.parent.mkdir(exist_ok=True)
        picture.save(path)


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    for index in range(20):
        draw_scene(root / "images" / f"{index}.jpg", root / "masks" / f"{index}.png")
    draw_scene(root / "new.jpg", root / "truth.png")

    sg.datasets.build(root / "images", root / "graphs", masks=root / "masks", ignore=UNSURE, n_segments=100)
    sg.training.train("nodes", root / "graphs", root / "model", epochs=10)
    predictor = sg.Predictor.from_pretrained(root / "model")
    sg.write_labels(root / "predicted.png", predictor(root / "new.jpg"))

    predicted, truth = sg.read_labels(root / "predicted.png"), sg.read_labels(root / "truth.png")
    print(f"mean IoU: {sg.metrics.mean_iou(sg.metrics.confusion(predicted, truth, 3, ignore=UNSURE)):.2f}")
