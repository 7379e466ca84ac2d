"""The merging procedure of DMMSS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import as_number, to_numpy
from spixgraph.core.runs import Runs
from spixgraph.core.types import ArrayLike
from spixgraph.graph.features.pairing import contour_map, given_contour_map
from spixgraph.graph.patches import PatchCutter, regions_behind
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.hierarchy import Hierarchy

if TYPE_CHECKING:
    from torch import Tensor

    from spixgraph.graph.region_graph import RegionGraph
    from spixgraph.io.files import PathLike
    from spixgraph.io.inputs import ImageLike

# From a model's number, pairs of regions `[2, P]` and each superpixel's region, to probabilities of "merge".
Scorer = Callable[[int, np.ndarray, np.ndarray], np.ndarray]

FIRST, SECOND, REST = range(3)
_HEIGHTS = (0.0, 0.25, 0.5, 1.0)
_USUAL_AREA = 0.01
_BACKGROUND_PAIRS, _SHARE_AT_ONCE = 512, 8


@dataclass(frozen=True)
class Gates:
    """The tests that a pair of regions must pass before `merge_in_two_stages` merges it. All are from 0 to 1.

    `train dmmss` chooses them on the validation images. Those named `first_` are the first stage's, and are fixed.
    The second stage's hold as given where the smaller region is 1% of the image.

    Attributes:
        first_score, score: The least probability of "merge" from the stage's model.
        first_level, level: The strength above which the edge map counts as a contour.
        first_contour_rate, contour_rate: The greatest share of the pair's boundary that may lie on long contours.
            The second adapts through `level`.
        first_contact_rate, contact_rate: The least length of that boundary, as a share of the shorter perimeter.
        first_area: The smaller region's greatest share of the image. 0 leaves out the first stage.
        area: In the second stage, a region below this share passes every gate.
        texture: The greatest distance between the regions' mean Log-Gabor responses.
        color: The greatest distance between their mean colours, in Lab over 100.
        adaptation: Where the smaller region is a share s of the image, the second stage's gates loosen by the
            factor `(0.01 / s) ** adaptation`. 0 keeps them fixed.
        model_weight: Pairs merge in the order of `w * (1 - probability) + (1 - w) * contour strength` for this w,
            divided by that factor.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> labels = np.tile([0, 0, 1, 1], (4, 1))
        >>> image = np.dstack([200 * labels] * 3).astype(np.uint8)
        >>> graph, no_edges = sg.labels_to_graph(labels), np.zeros((4, 4))
        >>> for gates in (sg.merge.Gates(), sg.merge.Gates(area=1.0)):  # The second lets every pair through.
        ...     print(sg.merge.merge_in_two_stages(graph, image, gates=gates, edge_map=no_edges).node_labels())
        [0 1]
        [0 0]
    """

    first_score: float = 0.5
    first_level: float = 0.07
    first_contour_rate: float = 0.3
    first_contact_rate: float = 0.07
    first_area: float = 0.003
    score: float = 0.25
    level: float = 0.25
    contour_rate: float = 0.5
    contact_rate: float = 0.08
    area: float = 0.003
    texture: float = 0.4
    color: float = 0.6
    adaptation: float = 0.18
    model_weight: float = 0.2

    def __post_init__(self) -> None:
        for field, value in zip(fields(self), astuple(self), strict=True):
            if as_number(value, field.name, least=0) > 1:
                raise ValueError(f"{field.name} is {value}. Pass a number from 0 to 1.")

    def looseness(self, criteria: Criteria) -> np.ndarray:
        return (_USUAL_AREA / criteria.smaller_area) ** self.adaptation

    def least_scores(self, stage: int, criteria: Criteria) -> np.ndarray:
        """The probability that each pair needs to merge. `merge_in_two_stages` asks for it in each round.

        Args:
            stage: 0 for the first, 1 for the second, or 2 for the merges above the default cut, which have no gates.
            criteria: What that function has measured of its P pairs of regions.

        Returns:
            `[P]`, infinite for the pairs that a gate stops.
        """
        if stage == REST:
            return np.zeros(len(criteria.length))
        if stage == FIRST:
            passes = (
                (criteria.contour_rate(FIRST, self.first_level) <= self.first_contour_rate)
                & (criteria.contact_rate >= self.first_contact_rate)
                & (criteria.smaller_area <= self.first_area)
            )
            return np.where(passes, self.first_score, np.inf)
        loose = self.looseness(criteria)
        passes = (
            (criteria.contour_rate(SECOND, self.level * loose) <= self.contour_rate)
            & (criteria.contact_rate >= self.contact_rate / loose)
            & (criteria.texture_difference <= self.texture * loose)
            & (criteria.color_difference <= self.color * loose)
        )
        return np.where(criteria.smaller_area < self.area, 0, np.where(passes, self.score / loose, np.inf))


class Stage(NamedTuple):
    """The regions that a stage leaves, and its merges `[M, 2]` in the order of their costs `[M]`, on 0..1."""

    criteria: Criteria
    merges: np.ndarray
    costs: np.ndarray


def merge_in_two_stages(
    graph: RegionGraph,
    image: ImageLike,
    classify: Callable[[int, Tensor], ArrayLike] | None = None,
    *,
    gates: Gates | None = None,
    contours: PathLike = "contours",
    edge_map: ArrayLike | None = None,
    size: int = 32,
) -> Hierarchy:
    """Merge regions as DMMSS does: first cautiously, then more boldly, with a classifier of patches behind gates.

    Paper: Huang, Ding and Huang, "Learning Based Superpixel Merging Model for Image Segmentation"

    Args:
        graph: One graph, with its pixel map.
        image: Its grey or RGB image.
        classify: From a stage's number, 0 or 1, and uint8 patches `[P, 3, size, size]` to probabilities `[P]` of
            "merge". Without it the gates decide alone.
        gates: Which pairs may merge. None means `Gates()`.
        contours: The name or folder of the model that finds contours, as for `superpixels.find_contours`.
        edge_map: Your own contour strengths `[H, W]` from 0 to 1, in place of that model's.
        size: The side of a patch, up to 128.

    Returns:
        A `Hierarchy`. The first stage ends at height 0.25, and the second at 0.5, the default cut. Above that, the
        remaining regions merge without gates.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> image = np.tile(np.array([0, 0, 200, 200], np.uint8), (4, 1))
        >>> graph = sg.labels_to_graph(np.tile([0, 1, 2, 3], (4, 1)))
        >>> sg.merge.merge_in_two_stages(graph, image, edge_map=np.zeros((4, 4))).node_labels(n_regions=2).tolist()
        [0, 0, 1, 1]
    """
    regions = regions_behind(graph, image)
    strength = contour_map(regions, contours) if edge_map is None else given_contour_map(regions, edge_map)
    scorer = None if classify is None else patch_scorer(PatchCutter(regions, size), classify)
    return hierarchy_of(Criteria.of(regions, strength), gates or Gates(), scorer, regions.runs)


def patch_scorer(cutter: PatchCutter, classify: Callable[[int, Tensor], ArrayLike]) -> Scorer:
    import torch

    def score(model: int, pairs: np.ndarray, owner: np.ndarray) -> np.ndarray:
        scores = to_numpy(classify(model, torch.from_numpy(cutter(pairs, owner)).movedim(-1, 1)))
        if scores.shape != pairs.shape[1:] or not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(f"the classifier must return {pairs.shape[1]} probabilities from 0 to 1, one a patch.")
        return scores

    return score


def hierarchy_of(criteria: Criteria, gates: Gates, scorer: Scorer | None, pixels: Runs | None = None) -> Hierarchy:
    merges, heights = [], []
    for stage in (FIRST, SECOND, REST):
        criteria, made, costs = run_stage(stage, criteria, gates, scorer)
        low, high = _HEIGHTS[stage : stage + 2]
        merges.append(made)
        heights.append(low + (high - low) * costs.clip(min=1e-6))
    return Hierarchy(np.concatenate(merges), np.concatenate(heights), len(criteria.owner), pixels, _HEIGHTS[REST])


def run_stage(stage: int, criteria: Criteria, gates: Gates, scorer: Scorer | None) -> Stage:
    """Merge in rounds, each time the pairs that are the cheapest of both their regions, until none may merge.

    Every pair is scored at the start. One whose regions have changed goes by the mean of the scores along its
    boundary until its turn comes. Then its new patch is scored, and decides.
    """

    def score(chosen: Any) -> np.ndarray:
        pairs = criteria.pairs[:, chosen]
        if scorer is None or not pairs.size:
            return np.ones(pairs.shape[1])
        return scorer(min(stage, SECOND), pairs, criteria.owner).astype(np.float64)

    weight = 0 if scorer is None else gates.model_weight
    verdict = score(slice(None))  # NaN where it is out of date.
    mean, reached = verdict.copy(), np.zeros(len(criteria.owner))
    merges, costs = [np.empty((0, 2), np.int64)], [np.empty(0)]
    while True:
        least = gates.least_scores(stage, criteria)
        cost = (weight * (1 - mean) + (1 - weight) * criteria.contour_strength) / gates.looseness(criteria)
        chosen = _mutual_best(criteria, cost, np.flatnonzero(np.isfinite(least) & ~(verdict < least)))
        if not len(chosen):
            break
        stale = chosen[np.isnan(verdict[chosen])]
        verdict[stale] = score(stale)
        chosen = chosen[verdict[chosen] >= least[chosen]]
        kept, gone = ends = criteria.kept_and_gone(chosen)
        # No merge may lie below those that made its regions.
        costs.append(np.maximum(cost[chosen], np.maximum(reached[kept], reached[gone])))
        np.maximum.at(reached, kept, costs[-1])
        merges.append(ends.T)

        changed = np.zeros(len(reached), bool)
        changed[ends] = True
        verdict[changed[criteria.pairs].any(0)] = np.nan
        evidence = mean * criteria.length
        criteria, index = criteria.merged(chosen)
        verdict, evidence = (np.bincount(index + 1, each, 1)[1:] for each in (verdict, evidence))
        mean = evidence / criteria.length
    order = np.argsort(height := np.concatenate(costs), kind="stable")
    return Stage(criteria, np.concatenate(merges)[order], np.tanh(height[order]))


def _mutual_best(criteria: Criteria, cost: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    # Ties go to the small regions, or a flat image would grow one region, by one superpixel a round.
    area = criteria.area[criteria.pairs[:, candidates]].sum(0)
    ranked = candidates[np.lexsort((candidates * 0.6180339887 % 1, area, cost[candidates]))]
    (a, b), rank = criteria.pairs[:, ranked], np.arange(len(ranked))
    best = np.full(len(criteria.owner), len(ranked))
    for end in (a, b):
        np.minimum.at(best, end, rank)
    chosen = (best[a] == rank) & (best[b] == rank)
    # A background would take one of its thousands of objects a round. So the cheapest eighth go at once.
    is_background = np.bincount(np.append(a, b), minlength=len(best)) > _BACKGROUND_PAIRS
    for region in np.flatnonzero(is_background):
        own = np.flatnonzero((a == region) | (b == region))
        own = own[: len(own) // _SHARE_AT_ONCE]
        other = a[own] + b[own] - region
        willing = (best[other] == own) & ~is_background[other]
        chosen[own[willing]] |= willing[0]
    return ranked[chosen]
