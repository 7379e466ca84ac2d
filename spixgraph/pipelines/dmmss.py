"""The segmenter that `train dmmss` makes (Huang, Ding and Huang, "Learning Based Superpixel Merging Model")."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from spixgraph.core.arrays import to_numpy
from spixgraph.core.lazy import cached_property
from spixgraph.core.picture import as_photograph, filled, to_uint8
from spixgraph.core.runs import Runs
from spixgraph.graph.features.pairing import cell_maxima, contour_map, given_contour_map, shrunk
from spixgraph.graph.patches import PatchCutter, edge_patches, regions_behind
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.graph.regions import Regions
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.merge.two_stage import Gates, hierarchy_of, patch_scorer
from spixgraph.models.maps import predict_maps
from spixgraph.models.patch_net import TwoModels
from spixgraph.pipelines.segmenter import Scores, Segmenter
from spixgraph.superpixels.kernels.enlarge import redrawn


class DMMSSSegmenter(Segmenter):
    """Two networks judge patches of two regions, among the pairs that the gates let through.

    Its graphs carry `photograph` `[1, H, W, 3]` and `contours` `[1, h, w]`, and cannot be batched.
    """

    learns_from_graphs = False
    network: TwoModels

    @cached_property
    def gates(self) -> Gates:
        """Chosen on the validation images. Assign others to try them."""
        return Gates(**self.record.gates)

    def hierarchy(self, image: ImageLike, **arguments: Any) -> Hierarchy:
        """As `Segmenter.hierarchy`, with the arguments of `graph`."""
        return self.agglomerate(self.graph(image, **arguments))

    def graph(
        self,
        image: ImageLike,
        *,
        mask: LabelsLike | None = None,
        superpixels: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
        spacing: Sequence[float] | None = None,
        edge_map: np.ndarray | None = None,
    ) -> RegionGraph:
        """As `Segmenter.graph`. `edge_map` `[H, W]`, from 0 to 1, stands in for the model's contours."""
        array, inside = self.for_image(image, spacing).recipe.load(image, mask, bands, channel_axis)
        photograph = as_photograph(filled(to_uint8(array, inside), inside), "DMMSS")
        if superpixels is None and (small := shrunk(photograph)) is not photograph:
            regions = self.recipe.regions_of(self._enlarged(small, photograph, inside), photograph, inside)
        else:
            seen = photograph if inside is None else photograph * inside[..., None]
            regions = self.recipe.cut(seen, inside, superpixels)
        regions.filled = photograph
        graph = self.recipe.graph(regions)
        graph.photograph = torch.tensor(photograph)[None]
        contours = self.contours(regions) if edge_map is None else given_contour_map(regions, edge_map)
        graph.contours = torch.from_numpy(contours)[None]
        return graph

    def contours(self, regions: Regions) -> np.ndarray:
        if self.network.contours is None:
            return contour_map(regions, self.record.contours, str(self.device))
        return predict_maps(self._own_contours, shrunk(regions.photograph("DMMSS"))).contours[0]

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        regions = regions_behind(graph, _photograph(graph))
        regions.filled = _photograph(graph)
        scorer = patch_scorer(PatchCutter(regions, self.record.size), self.network.classify)
        return hierarchy_of(Criteria.of(regions, to_numpy(graph.contours[0])), self.gates, scorer, regions.runs)

    def _score(self, graph: RegionGraph) -> Scores:
        """By the first model, whose training takes "merge" and "keep apart" to be equally likely."""
        patches = edge_patches(graph, _photograph(graph), self.record.size)
        return Scores(self.network.classify(0, patches).to(graph.edge_index.device), None)

    @cached_property
    def _own_contours(self) -> nn.Module:
        network: Any = self.network.contours
        return network.folded()

    def _enlarged(self, small: np.ndarray, photograph: np.ndarray, mask: np.ndarray | None) -> Runs:
        """A large photograph's superpixels are found on its small copy."""
        found = self.recipe.after_loading().regions(small, None if mask is None else cell_maxima(mask, small.shape[:2]))
        return redrawn(found.runs, small, photograph, mask, found.count)


def _photograph(graph: RegionGraph) -> np.ndarray:
    if "photograph" not in graph:
        raise ValueError("this graph does not carry its photograph. Make it with the segmenter's graph().")
    return to_numpy(graph.photograph[0])
