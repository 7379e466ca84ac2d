"""`fast` and `accurate`: their quality on BSDS500 and ECSSD, their time, and fine-tuning on CamVid."""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import torch
from common import bsds, data_folder, peak_megabytes, race, report
from peers import merged_slic
from PIL import Image
from skimage import segmentation

import spixgraph as sg

MODELS = ("fast", "accurate")


def felzenszwalb(image: np.ndarray) -> np.ndarray:
    return segmentation.felzenszwalb(image, 300, 0.8, 200)


def show(name: str, scores: dict[str, float]) -> None:
    print(f"{name}:", ", ".join(f"{key} {value:.4f}" for key, value in scores.items()), flush=True)


def quality(split: str, output: Path) -> None:
    images, truths = zip(*bsds(split), strict=True)
    calibrations = {}
    for name in MODELS:
        segmenter = sg.Segmenter.from_pretrained(name)
        hierarchies, edges = [], []
        for image, annotators in zip(images, truths, strict=True):
            graph = segmenter.graph(image)
            hierarchies.append(segmenter.agglomerate(graph))
            edges.append([segmenter.edge_probabilities(graph), sg.merge_targets(graph, annotators), graph.edge_length])
        show(name, sg.metrics.evaluate_hierarchies(hierarchies, truths, [segmenter.threshold]).at(0))
        result = sg.metrics.evaluate_hierarchies(hierarchies, truths, 99)
        for metric in ("covering", "rand_index", "variation_of_information"):
            show(f"  {metric}", {"ODS": getattr(result, metric).ods, "OIS": getattr(result, metric).ois})
        probabilities, targets, lengths = map(torch.cat, zip(*edges, strict=True))
        calibrations[name] = sg.metrics.calibration(probabilities, targets, weights=lengths)
        others = {"best covering": result.best_covering, "small regions": result.small_region_recall}
        show("  others", others | {"calibration error": calibrations[name].error})
    sg.viz.plot_reliability(calibrations, output / "reliability.png")
    show("felzenszwalb", sg.metrics.evaluate_partitions(([felzenszwalb(each)] for each in images), truths).at(0))
    pairs = [([one], each[:place] + each[place + 1 :]) for each in truths for place, one in enumerate(each)]
    show("each annotator against the others", sg.metrics.evaluate_partitions(*zip(*pairs, strict=True)).at(0))


def objects(split: str, output: Path) -> None:
    """ECSSD val, whatever the split: its test holds photographs of BSDS500 train."""
    root, segmenters = data_folder("ECSSD"), [sg.Segmenter.from_pretrained(name) for name in MODELS]
    errors = []
    for path in sorted((root / "images" / "val").iterdir()):
        image, truth = sg.read_image(path), sg.read_labels(root / "masks" / "val" / f"{path.stem}.png")
        theirs = segmentation.felzenszwalb(image, 300, 0.8, 1000)
        maps = [*(each(image, n_regions=len(np.unique(theirs))) for each in segmenters), theirs]
        errors.append([1 - sg.metrics.asa(labels, truth) for labels in maps])
    means = np.mean(errors, 0)
    for name, error in zip((*MODELS, "felzenszwalb"), means, strict=True):
        show(f"ECSSD val, {name}", {"1 - ASA": error, "share": error / means[-1]})


def speed(split: str, output: Path) -> None:
    images = [image for image, _ in bsds(split)[::5]]
    fast, accurate = (sg.Segmenter.from_pretrained(name) for name in MODELS)
    report("One image", race({"fast": fast, "felzenszwalb": felzenszwalb}, images, 3))
    report("One image", race({"accurate": accurate, "slic, rag_mean_color and merging": merged_slic}, images, 1))
    hierarchies, truths = zip(*((fast.hierarchy(image), each) for image, each in bsds("train")), strict=True)
    scoring = {"evaluate_hierarchies": lambda _: sg.metrics.evaluate_hierarchies(hierarchies, truths, 99)}
    report(f"Scoring {len(truths)} hierarchies at 99 thresholds", race(scoring, [None], 1))
    small = next(image for image in images if image.shape[0] == 321)[:, :428]
    np.save(output / "large.npy", large := np.array(Image.fromarray(small).resize((4000, 3000))))
    report("12 megapixels", race({"fast": fast}, [large], 3))
    setup = f"import numpy, spixgraph as sg; a = numpy.load({str(output / 'large.npy')!r})"
    peak = peak_megabytes(setup, "sg.Segmenter.from_pretrained('fast')(a)")[1]
    print(f"  the whole process's peak: {peak:.0f} MB")


def fine_tuning(split: str, output: Path) -> None:
    """On 20 evenly spaced frames of CamVid train, of which the task holds out 3."""
    root, twenty = data_folder("CamVid"), output / "twenty"
    for kind in ("images", "masks"):
        (twenty / kind).mkdir(parents=True, exist_ok=True)
        for path in sorted((root / kind / "train").iterdir())[::18][:20]:
            shutil.copyfile(path, twenty / kind / path.name)
    for name in MODELS:
        start = time.perf_counter()
        sg.training.train(name, twenty, output / name, ignore=11, progress=False)
        print(f"Fine-tuning {name} took {time.perf_counter() - start:.0f} s")
        for title, model in (("shipped", name), ("fine-tuned", output / name)):
            scores = sg.training.evaluate(model, root, split=split, ignore=11)
            show(f"  {title}", {key: value for key, value in scores.items() if isinstance(value, float)})


def main() -> None:
    parts = {each.__name__: each for each in (quality, objects, speed, fine_tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--split", default="test", choices=["val", "test"])
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        parts[name](given.split, given.output)


if __name__ == "__main__":
    main()
