"""Prints the fingerprints of many kinds of function. Every version of Python must print the same."""

import abc
import collections
import contextlib
import dataclasses
import enum
import functools
import logging
import operator
import re
from math import sqrt
from os.path import join
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from spixgraph.core.fingerprint import describe

LOG, WORD, SCALE = logging.getLogger("mine"), re.compile("a+"), 2


class Mode(enum.Enum):
    SUM = 1
    MEAN = 2


class Pair(NamedTuple):
    low: int
    high: int = 3


class Base(abc.ABC):
    @abc.abstractmethod
    def __call__(self, image): ...


@dataclasses.dataclass(frozen=True)
class Feature(Base):
    mode: Mode = Mode.SUM
    bins: list = dataclasses.field(default_factory=list)

    @functools.cached_property
    def size(self) -> int:
        return len(self.bins)

    @staticmethod
    def pair():
        return Pair(1)

    def __call__(self, image: list) -> float:
        return super().__call__(image) or self.size * self.pair().high


@contextlib.contextmanager
def quiet():
    yield LOG


@functools.lru_cache
def helper(value, power=2):
    """Indented
    over two lines.
    """
    return sqrt(value) ** power


def plain(image, labels, *, key=operator.itemgetter(0)):
    def inner(row: list) -> float:
        return mean(row)

    with quiet(), contextlib.suppress(KeyError):
        while labels:
            labels = [SCALE * helper(each) for each in labels[1:] if each not in {1, 2}]
    return f"{image!r:>{SCALE}} é{{}}{labels=}", inner, join, Path("a"), WORD, collections.Counter()


EXAMPLES = [plain, Feature(), Feature().__call__, functools.partial(plain, 1), mean, max, join, {1: 2}.get]
EXAMPLES += [lambda x: x + 1, lambda x: x + 2, lambda x: lambda y: x, (lambda x: lambda y: x)(1), Path, Mode.MEAN]

if __name__ == "__main__":
    print(*(describe(each)["fingerprint"][:6] for each in EXAMPLES))
