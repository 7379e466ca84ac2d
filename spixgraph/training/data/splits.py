"""Which samples a model learns from, is chosen on, and is scored on."""

from typing import NamedTuple

import numpy as np

from spixgraph.datasets.samples import mark

Listed = tuple[str, str | None, str]  # A sample's name, split and stamp.

_VALIDATION_SHARE = 0.15


class Split(NamedTuple):
    """Indices in a list of samples. Samples of `test` are in neither part."""

    train: list[int]
    val: list[int]
    held_out: dict[str, str]  # The names and marks of `val`, if it was drawn here.


def split_samples(samples: list[Listed], seed: int) -> Split:
    splits = [split for _, split, _ in samples]
    wanted = "train" if "train" in splits else None, "val"
    train, val = ([index for index, each in enumerate(splits) if each == split] for split in wanted)
    if len(train) < (1 if val else 2):
        others = sorted({each for each in splits if each not in (None, "train", "val")})
        raise ValueError(
            f"the data has {len(train)} training images. It needs one to train on and one to validate."
            + f" Training never reads the split {' or '.join(map(str, others))}." * bool(others)
        )
    if val:
        return Split(train, val, {})
    drawn = np.random.default_rng(seed).permutation(train)[: max(1, round(_VALIDATION_SHARE * len(train)))]
    val = sorted(drawn.tolist())
    return Split(sorted(set(train) - set(val)), val, {samples[index][0]: mark(samples[index][2]) for index in val})


def scored_samples(samples: list[Listed], split: str | None, held_out: dict[str, str]) -> tuple[str, list[int]]:
    """The name of the part that `evaluate` scores, and its indices."""
    present = {each for _, each, _ in samples if each}
    if split is None:
        split = next((each for each in ("test", "val") if each in present), None)
    if split in (None, "val") and "val" not in present and held_out:
        same = [index for index, (name, _, stamp) in enumerate(samples) if held_out.get(name) == mark(stamp)]
        if len(same) == len(held_out):
            return "held out", same
    if split in (None, "all"):
        return "all", list(range(len(samples)))
    if split not in present:
        raise ValueError(f"the data has no split {split!r}. Choose from {', '.join([*sorted(present), 'all'])}.")
    return split, [index for index, (_, each, _) in enumerate(samples) if each == split]
