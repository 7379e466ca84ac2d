"""DMMSS: what each part adds, and its speed.

python benchmarks/dmmss.py ablations [--model dmmss] [--other FOLDER]... [--split val] [--rows WORD,WORD]
python benchmarks/dmmss.py speed [--model dmmss]
"""

import argparse
import copy
from dataclasses import fields, replace
from functools import partial

import numpy as np
from common import bsds, data_folder, race, report
from scipy import sparse
from scipy.sparse.linalg import spsolve

import spixgraph as sg
from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.samples import Reading
from spixgraph.graph.features.pairing import contour_map
from spixgraph.graph.laplace import fill
from spixgraph.graph.patches import PatchCutter
from spixgraph.merge.two_stage import Gates
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.tasks.dmmss import case_of
from spixgraph.training.tasks.gates import Trials, in_threads

FIRST_GATES = [field.name for field in fields(Gates) if field.name.startswith("first_")]


def cases(segmenter, split, method=None):
    samples = [each for each in FolderSource(data_folder("BSDS500")) if each.split == split]
    images, recipe = (
        LabelledImages(samples, segmenter.recipe, Reading()),
        method and segmenter.recipe.changed(method=method),
    )
    return in_threads(partial(case_of, segmenter, images, recipe=recipe), range(len(images)))


def ablations(arguments):
    """Each changed system starts from the model's gates, and chooses its own on val."""
    model = sg.Segmenter.from_pretrained(arguments.model)
    splits = list(dict.fromkeys(["val", arguments.split]))
    usual = {}

    def row(name, segmenter=model, method=None, network=True, gates=model.gates, fixed=(), passes=arguments.passes):
        if not any(word in name for word in arguments.rows.split(",")):
            return
        found = usual if segmenter is model and method is None else {}
        for split in splits:
            if split not in found:
                found[split] = cases(segmenter, split, method)
        trials = {split: Trials(found[split], segmenter.network.classify if network else None) for split in splits}
        scores = trials[arguments.split](trials["val"].search(gates, passes, fixed) if passes else gates).at(0)
        print(
            f"| {name} | {scores['covering']:.3f} | {scores['rand_index']:.3f} "
            f"| {scores['variation_of_information']:.3f} |",
            flush=True,
        )

    print(f"| BSDS500 {arguments.split} | Covering | PRI | VI |\n|---|---|---|---|")
    row(f"As trained, on `{model.recipe.method}`", passes=0)
    for method in ("ssn", "seal", "mean_shift"):
        if method != model.recipe.method:
            row(f"`{method}` superpixels", method=method)
    gradient = copy.copy(model)
    gradient.contours = partial(contour_map, source="gradient")
    row("Gradient contours", gradient)
    for folder in arguments.other:
        other = sg.Segmenter.from_pretrained(folder)
        network = other.record.network
        row(f"Depth: {network['stages']} stages of `{network['backbone']}`", other, gates=other.gates, passes=0)
    row("One stage: the second alone", gates=replace(model.gates, first_area=0), fixed=FIRST_GATES)
    never = {"area": 0, "score": 1, "contact_rate": 1, "texture": 0, "color": 0}  # The second stage passes nothing.
    first = {"first_area": 1, "first_level": model.gates.level, "first_contour_rate": model.gates.contour_rate}
    fixed = [*never, "level", "contour_rate"]
    row("One stage: the first alone", gates=replace(model.gates, **never, **first), fixed=fixed)
    row("Gates alone, with no network", network=False)


def sparse_solve(patch, known):
    """Eq. 3 as SciPy's sparse system, with one factorisation for all three bands."""
    place = np.full(known.shape, -1)
    place[~known] = np.arange(count := np.count_nonzero(~known))
    degree, right, rows, columns = np.zeros(count), np.zeros((count, 3)), [], []
    steps = (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])
    for here, there in (*steps, *(each[::-1] for each in steps)):
        blank = ~known[here]
        inner, rim = blank & ~known[there], blank & known[there]
        degree[place[here][blank]] += 1
        right[place[here][rim]] += patch[there][rim]
        rows.append(place[here][inner])
        columns.append(place[there][inner])
    entries = np.concatenate([degree, -np.ones(sum(map(len, rows)))])
    matrix = sparse.csc_array((entries, [np.concatenate([np.arange(count), *each]) for each in (rows, columns)]))
    filled = patch.copy()
    filled[~known] = spsolve(matrix, right)
    return filled


def solve_batch(batch):
    values, member, sides = batch
    pieces = zip(*(np.split(each, np.cumsum(sides**2)[:-1]) for each in (values, member > 0)), sides, strict=True)
    filled = [a if b.all() else sparse_solve(a.reshape(n, n, 3), b.reshape(n, n)) for a, b, n in pieces]
    return np.concatenate([each.reshape(-1, 3) for each in filled])


def fill_batch(batch):
    values, member, sides = batch
    fill(filled := values.copy(), member > 0, np.stack([sides, sides], 1))
    return filled


def speed(arguments):
    model, images = sg.Segmenter.from_pretrained(arguments.model), [image for image, _ in bsds("val")[:10]]
    report("One image", race({"dmmss": model}, images, 3))
    for count in (100, model.recipe.n_segments):
        recipe = replace(model.recipe, n_segments=count)
        cutters = [PatchCutter(recipe.regions(image), model.record.size) for image in images[:3]]
        batches = [each.unfilled(each.edges, each.squares(each.edges)) for each in cutters]
        runners = {"spixgraph": fill_batch, "SciPy's spsolve": solve_batch}
        report(f"Inpainting an image's patches, with {count} superpixels", race(runners, batches, 3))
        error = max(np.abs(fill_batch(each) - solve_batch(each)).max() for each in batches)
        print(f"  They differ by at most {error:.5f} grey levels.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["ablations", "speed"])
    parser.add_argument("--model", default="dmmss")
    parser.add_argument("--other", action="append", default=[], help="A model of another depth.")
    parser.add_argument("--split", default="val")
    parser.add_argument("--rows", default="", help="Only the rows whose names hold one of these words.")
    parser.add_argument("--passes", type=int, default=2, help="Of each row's search for gates.")
    given = parser.parse_args()
    {"ablations": ablations, "speed": speed}[given.what](given)
