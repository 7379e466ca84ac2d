"""The range of an image's values: what a model learned from, and what a histogram covers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import feature_scale
from spixgraph.core.picture import band_ranges, scattered

# Depths of 8, 12 and 16 bits lie a factor of 16 apart, and exposures seldom do.
_MOST_FACTOR, _MOST_FACTOR_ACROSS_TYPES = 10, 4
_FAR_PAST_ONE = 32  # No highlight of floats on 0..1 reaches this, and a dim picture on 0..255 does.

Bounds = tuple[tuple[float, float], ...]  # The low and high end for each band.


class ValueRange(NamedTuple):
    """The values of some images on the scale of features, without their extreme hundredths.

    Attributes:
        dtype: "uint8", "uint16", or "other" for the types whose values features take as they are.
        low: The lowest value, or 0 if none is negative.
        dimmest, brightest: The least and the greatest of the images' largest magnitudes. An image of only 0
            and 1 may be blank, so its `dimmest` is 0.
    """

    dtype: str
    low: float
    dimmest: float
    brightest: float

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray | None = None) -> "ValueRange":
        """Of one clean image."""
        values, scale = np.sort(scattered(image, mask, 256), None), feature_scale(image)
        low, high = values.item(len(values) // 100) * scale, values.item(-1 - len(values) // 100) * scale
        peak = max(-low, high)
        may_be_blank = peak == 1 and not (values % 1).any()  # Counts of 0 and 1.
        dtype = image.dtype.name if image.dtype.kind == "u" else "other"
        return cls(dtype, min(low, 0), 0 if may_be_blank else peak, peak)

    @classmethod
    def over(cls, ranges: Iterable["ValueRange"]) -> "ValueRange":
        """Of all these images, with the type that most of them have."""
        dtypes, lows, dimmest, brightest = zip(*ranges, strict=True)
        return cls(max(dict.fromkeys(dtypes), key=dtypes.count), min(lows), min(dimmest), max(brightest))

    @classmethod
    def usual(cls, ranges: Sequence["ValueRange"]) -> "ValueRange":
        """Of the images with the type, and then the unit, that most of these have."""
        dtype = cls.over(ranges).dtype
        ranges = [each for each in ranges if each.dtype == dtype]
        units = [each._unit for each in ranges if each._unit and each.dimmest]
        unit = max(units, key=units.count, default=None)
        return cls.over(each for each in ranges if each._unit in (None, unit) or not each.dimmest)

    @property
    def _unit(self) -> str | None:
        """Whether floats plainly span 0..1, or plainly reach past it. Dim ones do neither."""
        if self.dtype != "other":
            return None
        return "one" if self.is_unit else "more" if self.brightest > _FAR_PAST_ONE else None

    @property
    def is_unit(self) -> bool:
        """Whether it spans 0..1, as 8-bit pictures do."""
        return self.low > -0.05 and 1 / _MOST_FACTOR_ACROSS_TYPES < self.brightest < 1.05

    def admits(self, other: "ValueRange") -> bool:
        """Whether `other` can be in the same unit."""
        same_type = other.dtype == self.dtype
        if not same_type and not self.is_unit:
            return False
        if self.is_unit and other.dtype == "uint8":
            return True
        factor = _MOST_FACTOR if same_type else _MOST_FACTOR_ACROSS_TYPES
        return (
            other.brightest == 0 or self.dimmest / factor <= other.brightest <= self.brightest * factor
        ) and other.low >= self.low * factor - self.brightest / 2

    def mismatch(self, other: "ValueRange") -> str | None:
        """Why an image cannot share a dataset with images of this range."""
        in_two_units = other.dimmest and {self._unit, other._unit} == {"one", "more"}
        if not in_two_units and (other.dtype == self.dtype or self.admits(other)):
            return None
        return (
            f"its values are {other}, but those of the other images are {self}. Store them all alike, or bring each "
            "to 8 bits with eight_bit=True (--eight-bit)."
        )

    def check(self, other: "ValueRange", whose: str) -> None:
        """Refuse what a model that learned from this range would misread."""
        if not self.admits(other):
            raise ValueError(
                f"{whose} values are {other}, but the model learned from {self}. Convert them to that type and "
                "unit. If they are in it already, pass strict=False (--no-strict)."
            )

    def __str__(self) -> str:
        top = {"uint8": 255, "uint16": 65535}.get(self.dtype, 1)
        kind = "floats or signed integers" if self.dtype == "other" else self.dtype
        return f"{kind} from {self.low * top:.5g} to {self.brightest * top:.5g}"


def histogram_bounds(image: np.ndarray, mask: np.ndarray | None = None) -> Bounds:
    """What the bins cover in each band, on the scale of features. Ends are round, so like images share them."""
    bands = image.shape[-1]
    if image.dtype == np.uint8:
        return ((0.0, 1.0),) * bands
    scale = feature_scale(image)
    rounded = (_rounded(low, high, image.dtype.kind == "u") for low, high in band_ranges(image, mask).T.tolist())
    return tuple((low * scale, high * scale) for low, high in rounded)


def as_bounds(given: Any) -> Bounds:
    pairs = np.array(given, np.float64, ndmin=2)
    if pairs.shape[1:] != (2,) or not (np.isfinite(pairs).all() and (pairs[:, 0] < pairs[:, 1]).all()):
        raise ValueError(f"histogram_range is {given!r}. Pass (low, high), or such a pair for each band.")
    return tuple((low, high) for low, high in pairs.tolist())


def widest(first: Bounds, second: Bounds) -> Bounds:
    return tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(first, second, strict=True))


def _rounded(low: float, high: float, whole: bool) -> tuple[float, float]:
    if not whole and 0 <= low <= high <= 1:
        return 0, 1
    if 0 <= low <= high / 2:
        return 0, 2 ** math.ceil(math.log2(high + whole)) - whole if high else 1
    step = 2.0 ** math.floor(math.log2((high - low) or abs(high)) - 1)
    return math.floor(low / step) * step, (math.floor(high / step) + 1) * step
