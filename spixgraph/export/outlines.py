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
    rings, first_ring = _trace(piece_map, lengths.cumsum() - lengths, pieces.label, regions[0], every - 1, points)
    return Outlines(points[: rings[-1]], rings, first_ring, regions - regions[0])


@inline
def _at(piece_map: np.ndarray, x: int, y: int) -> int:
    height, width = piece_map.shape
    return piece_map[np.uint64(y), np.uint64(x)] if 0 <= x < width and 0 <= y < height else OUTSIDE


@kernel
def _trace(
    piece_map: np.ndarray, starts: np.ndarray, piece_of: np.ndarray, skipped: int, low_bits: int, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Walk around each piece but the first `skipped`, with the piece on the right. Every ring passes a run's left end.

    Where a piece touches itself at a corner, the walk crosses over. So each ring has one connected outside, and never
    meets itself, which is what makes a polygon valid.
    """
    count, width = piece_of.max() + 1, piece_map.shape[1]
    head, following = np.full(count, -1), np.empty(len(starts), np.int64)
    for run in range(len(starts) - 1, -1, -1):
        following[run], head[piece_of[run]] = head[piece_of[run]], run
    passed = np.zeros(piece_map.size, np.bool_)  # Each pixel's left side.
    rings, first_ring = np.empty(len(starts) + 1, np.int64), np.empty(count - skipped + 1, np.int64)
    ring, used = 0, 0
    for piece in range(skipped, count):
        first_ring[piece - skipped], run = ring, head[piece]
        while run >= 0:
            start, run = starts[run], following[run]
            if passed[start]:
                continue
            rings[ring] = used
            first_x, first_y = start % width, start // width
            x, y, dx, dy = first_x, first_y, 0, -1
            beside = _at(piece_map, x - 1, y)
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
            ring, used = ring + 1, used + 1
    rings[ring], first_ring[-1] = used, ring
    return rings[: ring + 1], first_ring
