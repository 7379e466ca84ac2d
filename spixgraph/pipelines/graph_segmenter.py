"""The segmenter that `train merge` makes: a graph network on any recipe's features."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from spixgraph.graph.region_graph import RegionGraph
from spixgraph.merge.agglomeration import agglomerate
from spixgraph.merge.hierarchy import Hierarchy
from spixgraph.models.merge_net import MergeNet, linear_embedding
from spixgraph.pipelines.segmenter import Segmenter


class GraphSegmenter(Segmenter):
    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        return MergeNet(**config["network"])

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        probabilities, places = self._score(graph)
        hierarchy = agglomerate(graph, probabilities, embedding=linear_embedding(places), **self.config["merging"])
        return replace(hierarchy, threshold=self.threshold)

    def edge_probabilities(self, graph: RegionGraph) -> Tensor:
        return self._score(graph)[0]

    @torch.no_grad()
    def _score(self, graph: RegionGraph) -> tuple[Tensor, Tensor]:
        if "columns" in graph:
            self.check_columns(graph.columns)
        logits, places = self.network(*(graph[key].to(self.device) for key in ("x", "edge_index", "edge_attr")))
        return logits.sigmoid().mean(0).to(graph.x.device), places
