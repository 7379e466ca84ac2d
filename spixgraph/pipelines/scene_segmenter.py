"""The segmenters `fast` and `accurate`: one network's view of the image gives the superpixels and their scores."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.core.lazy import cached_property
from spixgraph.core.picture import to_uint8
from spixgraph.graph.features.boundary import along_boundaries
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.inputs import load_labels, load_masked
from spixgraph.merge.agglomeration import agglomerate
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.models.merge_net import linear_embedding
from spixgraph.models.refine_net import RefineNet
from spixgraph.nn.coarse_pooling import pool_coarse
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.superpixels import scenes
from spixgraph.superpixels.method import given_pieces

EDGE_COLUMNS = ("contour", "near_contour", "place_distance")


class SceneSegmenter(Segmenter):
    """A node's features are its mean place. An edge's are the mean contours along it, and its places' distance."""

    network: RefineNet

    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        folder = config["backbone_folder"]
        return RefineNet(**config["network"], backbone_folder=folder and str(folder))

    @cached_property
    def _folded(self) -> nn.Module:
        return self.network.folded()

    def graph(self, image: Any, *, mask: Any = None, superpixels: Any = None) -> RegionGraph:
        array, inside = load_masked(image, mask)
        picture = to_uint8(array, inside)
        view = scenes.look(self._folded, picture, inside)
        if superpixels is None:
            runs = scenes.superpixels(view, picture, self.recipe.n_segments, inside)
        else:
            runs = given_pieces(load_labels(superpixels), picture, inside)
        regions = self.recipe.regions_of(runs, picture, inside)
        graph = self.recipe.graph(regions)
        graph.x = pool_coarse(view.places, regions.runs, regions.count)
        contours = along_boundaries(regions, np.moveaxis(view.contours, 0, -1), EDGE_COLUMNS[:2])[0][:, ::4]
        source, target = (graph.x.index_select(0, ends) for ends in graph.edge_index)
        distance = (source - target).square().mean(1, keepdim=True)
        graph.edge_attr = torch.cat([torch.from_numpy(contours).float(), distance], 1)
        graph.columns = self.columns
        return graph

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        scores, embedding = self.edge_probabilities(graph), linear_embedding(graph.x[None])
        return replace(
            agglomerate(graph, scores, embedding=embedding, **self.config["merging"]), threshold=self.threshold
        )

    def edge_probabilities(self, graph: RegionGraph) -> Tensor:
        if "columns" not in graph or graph.columns != self.columns:
            raise ValueError("this model scores only graphs of its own features. Make one with segmenter.graph(image).")
        return (edge_evidence(graph) @ graph.edge_attr.new_tensor(self.config["calibration"])).sigmoid()


def edge_evidence(graph: RegionGraph) -> Tensor:
    """`[E, 4]`: a constant, and each edge feature as the odds of a boundary. Calibration weighs them."""
    contours, distance = graph.edge_attr.split(2, 1)
    apart = torch.cat([contours, 1 - (-4 * distance).exp()], 1)
    return torch.cat([torch.ones_like(distance), apart.logit(1e-4)], 1)
