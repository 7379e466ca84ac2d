"""The rings around each region, along the sides of its pixels."""

from typing import NamedTuple

import numpy as np

from spixgraph.core.jit import inline, kernel
from spixgraph.core.runs import OUTSIDE, Runs
from spixgraph.superpixels.kernels.connect import split_pieces

_NEVER = 2**30  # As a spacing of further vertices: none.


class Outlines(NamedTuple):
    """Multipolygons as GeoArrow's ragged arrays. Outer rings have positive area, and holes negative."""

    points: np.ndarray  # [V, 2] as (x, y); each ring ends with its first point
    rings: np.ndarray  # [rings + 1] each ring's first point
    pieces: np.ndarray  # [pieces + 1] each piece's outer ring, which its holes follow
    regions: np.ndarray  # [N + 1] each region's first piece

    @property
    def is_multi(self) -> bool:
        return len(self.pieces) > len(self.regions)

    def reversed(self) -> "Outlines":
        last = np.repeat(self.rings[:-1] + self.rings[1:] - 1, np.diff(self.rings))
        return self._replace(points=self.points.take(last - np.arange(len(last)), 0))


def trace(runs: Runs, count: int, every: int | None = None) -> Outlines:
    """The outlines of regions 0 to `count` - 1, in pixels from the image's top left corner.

    Neighbours have the same vertices along their border. `every`, a power of two, puts further ones on straight sides,
    at its multiples.
    """
    pieces, region = split_pieces(runs.relabelled(runs.label - OUTSIDE))
    regions = np.searchsorted(region, np.arange(count + 1) - OUTSIDE)
    (height, width), lengths, every = runs.shape, runs.lengths(), every or _NEVER
    # A vertex is at one of a run's four corners or is a further one, in at most two rings for each. A run starts at
    # most one ring. Memory that is not written costs nothing.
    points = np.empty((9 * len(lengths) + 2 * height * (width // every), 2), np.int32)
    piece_map = pieces.label.repeat(lengths).reshape(runs.shape)
    found, piece = _trace(piece_map, (lengths.cumsum() - lengths)[runs.label != OUTSIDE], every - 1, points)
    # Reading order is kind to the cache, and finds a piece's outer ring before its holes.
    order = piece.argsort(kind="stable")
    sizes = np.diff(found)[order]
    rings = np.append(0, sizes.cumsum())
    points = points.take(np.repeat(found[order] - rings[:-1], sizes) + np.arange(rings[-1]), 0)
    first_ring = np.searchsorted(piece[order], np.arange(regions[0], len(region) + 1))
    return Outlines(points, rings, first_ring, regions - regions[0])


@inline
def _at(piece_map: np.ndarray, x: int, y: int) -> int:
    height, width = piece_map.shape
    return piece_map[np.uint64(y), np.uint64(x)] if 0 <= x < width and 0 <= y < height else OUTSIDE


@kernel
def _trace(
    piece_map: np.ndarray, starts: np.ndarray, low_bits: int, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Walk each ring from a run's left end, with its piece on the right. Gives where rings begin, and their pieces.

    Where a piece touches itself at a corner, the walk crosses over. So each ring has one connected outside, and never
    meets itself, which is what makes a polygon valid.
    """
    width = piece_map.shape[1]
    passed = np.zeros(piece_map.size, np.bool_)  # Each pixel's left side.
    rings, pieces = np.zeros(len(starts) + 1, np.int64), np.empty(len(starts), np.int64)
    ring, used = 0, 0
    for start in starts:
        if passed[start]:
            continue
        first_x, first_y = start % width, start // width
        x, y, dx, dy = first_x, first_y, 0, -1
        piece, beside = _at(piece_map, x, y), _at(piece_map, x - 1, y)
        while True:
            if dy < 0:
                passed[y * width + x] = True
            left = _at(piece_map, x + ((dx + dy - 1) >> 1), y + ((dy - dx - 1) >> 1))
            right = _at(piece_map, x + ((dx - dy - 1) >> 1), y + ((dy + dx - 1) >> 1))
            if left != beside or right != piece or not (x if dx else y) & low_bits:
                points[used, 0], points[used, 1] = x, y
                used += 1
            if left == piece:
                dx, dy = dy, -dx
            elif right != piece:
                dx, dy, beside = -dy, dx, right
            else:
                beside = left
            x, y = x + dx, y + dy
            if dy < 0 and x == first_x and y == first_y:
                break
        points[used, 0], points[used, 1] = points[rings[ring], 0], points[rings[ring], 1]
        pieces[ring], rings[ring + 1] = piece, used + 1
        ring, used = ring + 1, used + 1
    return rings[: ring + 1], pieces[:ring]
