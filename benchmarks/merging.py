"""`accurate` on BSDS500 test beside scikit-image, and the time to score 200 hierarchies at 99 thresholds."""

import time

import numpy as np
from common import bsds, race, report
from skimage import segmentation

import spixgraph as sg


def felzenszwalb(image: np.ndarray) -> np.ndarray:
    return segmentation.felzenszwalb(image, 300, 0.8, 200)


def people(truths: tuple[list[np.ndarray], ...]) -> dict[str, float]:
    """Each annotator against the others of the same image."""
    pairs = [([one], each[:place] + each[place + 1 :]) for each in truths for place, one in enumerate(each)]
    return sg.metrics.evaluate_partitions(*zip(*pairs, strict=True)).at(0)


def main() -> None:
    images, truths = zip(*bsds(), strict=True)
    segmenter = sg.Segmenter.from_pretrained("accurate")
    report("One image", race({"accurate": segmenter, "scikit-image's felzenszwalb": felzenszwalb}, images[:20], 1))
    hierarchies = [segmenter.hierarchy(image) for image in images]
    print("\nCovering, PRI and VI at the default setting")
    for name, maps in (("accurate", (each.cut() for each in hierarchies)), ("felzenszwalb", map(felzenszwalb, images))):
        scores = sg.metrics.evaluate_partitions(([labels] for labels in maps), truths).at(0)
        print(f"  {name}:", ", ".join(f"{key} {value:.4f}" for key, value in scores.items() if key != "threshold"))
    print("  annotators:", people(truths))

    start = time.perf_counter()
    result = sg.metrics.evaluate_hierarchies(hierarchies, truths, 99)
    print(f"\nScoring {len(images)} hierarchies at 99 thresholds took {time.perf_counter() - start:.2f} s")
    for name in ("covering", "rand_index", "variation_of_information"):
        print(f"  {name}: ODS {getattr(result, name).ods:.4f}, OIS {getattr(result, name).ois:.4f}")
    print(f"  best covering: {result.best_covering:.4f}")


if __name__ == "__main__":
    main()
