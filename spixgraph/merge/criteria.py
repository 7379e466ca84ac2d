"""DMMSS's pairing criteria as sums, which stay exact as regions merge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spixgraph.core.color import to_lab
from spixgraph.core.runs import perimeters
from spixgraph.graph.features import appearance, pairing
from spixgraph.graph.regions import Regions

_STEPS = 20
_LEVELS = np.arange(_STEPS + 1, dtype=np.float32) / _STEPS
_AREA, _PERIMETER, _COLOR, _TEXTURE = 0, 1, slice(2, 5), slice(5, 13)
_LENGTH, _STRENGTH, _RATES = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Criteria:
    """Regions that are named by one of their superpixels, and the pairs of them that touch.

    Attributes:
        owner: `[N]`, each superpixel's region.
        regions: `[N, 13]`: share of the image and perimeter, then Lab and texture times that share.
        pairs: `[2, P]`, the lower name first.
        boundaries: `[P, K]`: the length, then the summed contour strength, then for each stage and level
            the length that lies on long contours.
    """

    owner: np.ndarray
    regions: np.ndarray
    pairs: np.ndarray
    boundaries: np.ndarray

    @classmethod
    def of(cls, regions: Regions, contours: np.ndarray) -> "Criteria":
        """`contours` is from `contour_map`. Colour and texture are measured at the same size."""
        import torch

        from spixgraph.nn.coarse_pooling import pool_coarse

        small = pairing.shrunk(regions.photograph("DMMSS"))
        textures = appearance.log_gabor_maps(small @ (appearance.LUMINANCE / 255))
        planes = np.stack([*np.moveaxis(to_lab(small), -1, 0), *(each / max(each.max(), 1e-4) for each in textures)])
        means = pool_coarse(torch.from_numpy(planes), regions.runs, regions.count).numpy()
        share = regions.area / np.prod(regions.shape)
        sums = np.column_stack([share, perimeters(regions.runs, regions.count), means * share[:, None]])

        thin, once = pairing.ridges(contours), regions.edge_index[0] < regions.edge_index[1]
        maps = [contours[..., None], *(pairing.long_contours(thin, each)[..., None] > _LEVELS for each in pairing.LONG)]
        along = np.column_stack([np.ones(len(once)), *(pairing.boundary_means(regions, each) for each in maps)])
        boundaries = (along * regions.edge_length[:, None])[once].astype(np.float32)
        return cls(np.arange(regions.count), sums, regions.edge_index[:, once], boundaries)

    @classmethod
    def side_by_side(cls, images: Sequence["Criteria"]) -> "Criteria":
        """Several images as one, whose superpixels follow one another."""
        starts = np.cumsum([0, *(len(each.owner) for each in images[:-1])])
        return cls(
            np.concatenate([each.owner + start for each, start in zip(images, starts, strict=True)]),
            np.concatenate([each.regions for each in images]),
            np.concatenate([each.pairs + start for each, start in zip(images, starts, strict=True)], 1),
            np.concatenate([each.boundaries for each in images]),
        )

    @property
    def area(self) -> np.ndarray:
        return self.regions[:, _AREA]

    @property
    def length(self) -> np.ndarray:
        return self.boundaries[:, _LENGTH]

    @property
    def contour_strength(self) -> np.ndarray:
        return self.boundaries[:, _STRENGTH] / self.length

    @property
    def smaller_area(self) -> np.ndarray:
        return self.area[self.pairs].min(0)

    @property
    def contact_rate(self) -> np.ndarray:
        return self.length / self.regions[:, _PERIMETER][self.pairs].min(0)

    @property
    def color_difference(self) -> np.ndarray:
        return self._difference(_COLOR)

    @property
    def texture_difference(self) -> np.ndarray:
        return self._difference(_TEXTURE)

    def contour_rate(self, stage: int, level: np.ndarray | float) -> np.ndarray:
        """With the edge map thresholded at `level`, which may differ from pair to pair."""
        position, rows = np.clip(level, 0, 1) * _STEPS, np.arange(len(self.boundaries))
        step = np.minimum(position.astype(np.int64), _STEPS - 1)
        below, above = (self.boundaries[rows, _RATES + stage * len(_LEVELS) + step + each] for each in (0, 1))
        return (below + (position - step) * (above - below)) / self.length

    def kept_and_gone(self, chosen: np.ndarray) -> np.ndarray:
        """These pairs `[2, M]`, turned so that a region which is in several of them comes first."""
        ends = self.pairs[:, chosen]
        return np.where(np.bincount(ends[1])[ends[1]] + np.isin(ends[1], ends[0]) > 1, ends[::-1], ends)

    def merged(self, chosen: np.ndarray) -> tuple["Criteria", np.ndarray]:
        """After merging pairs, in which only the kept region may recur. Also each old pair's new index, or -1."""
        from scipy.sparse import csr_array

        (kept, gone), count = self.kept_and_gone(chosen), len(self.owner)
        name, regions = np.arange(count), self.regions.copy()
        name[gone] = kept
        a, b = name[self.pairs]
        np.add.at(regions, kept, regions[gone])
        np.subtract.at(regions[:, _PERIMETER], a[a == b], 2 * self.length[a == b])
        left, index = np.flatnonzero(a != b), np.full(len(a), -1)
        keys = (np.minimum(a, b) * count + np.maximum(a, b))[left]
        order = np.argsort(keys, kind="stable")
        keys, left = keys[order], left[order]
        first = np.diff(keys, prepend=-1) > 0
        index[left] = first.cumsum() - 1
        rows = np.append(np.flatnonzero(first), len(left))
        gather = csr_array((np.ones(len(left), np.float32), left, rows), (len(rows) - 1, len(a)))
        pairs = np.stack(np.divmod(keys[first], count))
        return Criteria(name[self.owner], regions, pairs, gather @ self.boundaries), index

    def _difference(self, columns: slice) -> np.ndarray:
        return appearance.distances(self.regions[:, columns] / self.area[:, None], self.pairs)[:, 0]
