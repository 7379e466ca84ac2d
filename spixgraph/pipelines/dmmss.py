"""The segmenter that `train dmmss` makes (Huang, Ding and Huang, "Learning Based Superpixel Merging Model")."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.core.arrays import to_numpy
from spixgraph.core.lazy import cached_property
from spixgraph.core.runs import Runs, encode
from spixgraph.graph.features.pairing import cell_maxima, contour_map, given_contour_map, shrunk
from spixgraph.graph.patches import PatchCutter, edge_patches, regions_behind
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.graph.regions import Regions
from spixgraph.io.inputs import load_labels, load_masked
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.merge.two_stage import Gates, hierarchy_of, patch_scorer
from spixgraph.models.patch_net import TwoModels
from spixgraph.models.refine_net import RefineNet
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.superpixels import scenes
from spixgraph.superpixels.enlarge import redrawn
from spixgraph.superpixels.method import given_pieces


class DMMSSSegmenter(Segmenter):
    """Two networks judge patches of two regions, among the pairs that the gates let through.

    Its graphs carry `photograph` `[1, H, W, 3]` and `contours` `[1, h, w]`, and cannot be batched.
    """

    network: TwoModels

    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        own, folder = config["contours"], config["backbone_folder"]
        contours = None if isinstance(own, str) else RefineNet(**own, backbone_folder=folder and str(folder))
        return TwoModels(contours, **config["network"])

    @cached_property
    def gates(self) -> Gates:
        """Chosen on the validation images. Assign others to try them."""
        return Gates(**self.config["gates"])

    def hierarchy(self, image: Any, *, mask: Any = None, superpixels: Any = None, edge_map: Any = None) -> Hierarchy:
        """As `Segmenter.hierarchy`. `edge_map` `[H, W]`, from 0 to 1, stands in for the model's contours."""
        return self.agglomerate(self.graph(image, mask=mask, superpixels=superpixels, edge_map=edge_map))

    def graph(self, image: Any, *, mask: Any = None, superpixels: Any = None, edge_map: Any = None) -> RegionGraph:
        array, inside = load_masked(image, mask)
        photograph = Regions(encode(np.zeros(array.shape[:2], np.int32)), array, inside).photograph("DMMSS")
        if superpixels is None:
            runs = self._superpixels(photograph, inside)
        else:
            runs = given_pieces(load_labels(superpixels), photograph, inside)
        regions = self.recipe.regions_of(runs, photograph, inside)
        regions.filled = photograph
        graph = self.recipe.graph(regions)
        graph.photograph = torch.tensor(photograph)[None]
        contours = self.contours(regions) if edge_map is None else given_contour_map(regions, edge_map)
        graph.contours = torch.from_numpy(contours)[None]
        return graph

    def contours(self, regions: Regions) -> np.ndarray:
        if self.network.contours is None:
            return contour_map(regions, self.config["contours"], str(self.device))
        return scenes.look(self._own_contours, shrunk(regions.photograph("DMMSS"))).contours[0]

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        regions = regions_behind(graph, _photograph(graph))
        regions.filled = _photograph(graph)
        scorer = patch_scorer(PatchCutter(regions, self.config["size"]), self.network.classify)
        return hierarchy_of(Criteria.of(regions, to_numpy(graph.contours[0])), self.gates, scorer, regions.runs)

    def edge_probabilities(self, graph: RegionGraph) -> Tensor:
        """By the first model, whose training takes "merge" and "keep apart" to be equally likely."""
        patches = edge_patches(graph, _photograph(graph), self.config["size"])
        return self.network.classify(0, patches).to(graph.edge_index.device)

    @cached_property
    def _own_contours(self) -> nn.Module:
        network: Any = self.network.contours
        return network.folded()

    def _superpixels(self, photograph: np.ndarray, mask: np.ndarray | None) -> Runs:
        """A large photograph's are found on its small copy."""
        small = shrunk(photograph)
        if small is photograph:
            return self.recipe.regions(photograph, mask).runs
        found = self.recipe.regions(small, None if mask is None else cell_maxima(mask, small.shape[:2]))
        return redrawn(found.runs, small, photograph, mask, found.count)


def _photograph(graph: RegionGraph) -> np.ndarray:
    if "photograph" not in graph:
        raise ValueError("this graph does not carry its photograph. Make it with the segmenter's graph().")
    return to_numpy(graph.photograph[0])
