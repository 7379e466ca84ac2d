"""Random shapes, label maps and masks for the property tests."""

import os

import numpy as np

SEEDS = range(int(os.environ.get("SPIXGRAPH_SEEDS", 24)))
SIDES = (1, 1, 2, 3, 5, 15, 16, 17, 33)  # Around the width of a vector.


def random_shape(random, volume=False):
    return (*[int(random.integers(1, 4))] * volume, *random.choice(SIDES[: -2 if volume else None], 2).tolist())


def oddly_laid_out(random, array):
    """The same values: as they are, column by column, backwards in memory, or read-only."""
    return [
        array,
        np.asfortranarray(array),
        array[::-1].copy()[::-1],
        np.broadcast_to(array, array.shape),
    ][random.integers(4)]


def random_labels(random, shape):
    """From one region to one a pixel, in blocks of any size."""
    labels = random.integers(0, random.choice([1, 2, 6, 1000]), shape)
    return labels[np.ix_(*(np.arange(side) // random.choice([1, 2, 9]) for side in shape))]


def random_mask(random, shape):
    if random.random() < 0.5:
        return None
    mask = random.random(1000)[random_labels(random, shape)] < random.choice([0, 0.5, 0.9])
    mask.flat[random.integers(mask.size)] = True
    return oddly_laid_out(random, mask)
