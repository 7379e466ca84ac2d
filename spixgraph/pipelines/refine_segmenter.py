"""The segmenters `fast` and `accurate`: their network gives the superpixels and the features, which are calibrated."""

from dataclasses import replace

import torch
from torch import Tensor

from spixgraph.graph.features.learned import model_columns
from spixgraph.graph.recipe import Recipe, refine_recipe
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.models.refine_net import RefineNet
from spixgraph.pipelines.segmenter import Scores, Segmenter


class RefineSegmenter(Segmenter):
    learns_from_graphs = False
    network: RefineNet

    def _completed(self, recipe: Recipe) -> Recipe:
        own, options = refine_recipe(self._name), recipe.method_options
        return replace(
            recipe,
            method_options={**own.method_options, **options} if recipe.method == own.method else options,
            node_features=list(dict.fromkeys([*recipe.node_features, *own.node_features])),
            edge_features=list(dict.fromkeys([*recipe.edge_features, *own.edge_features])),
            loaded={**(recipe.loaded or {}), self._name: self.network.folded()},
        )

    def evidence(self, graph: RegionGraph) -> Tensor:
        """`[E, 4]`: a constant, and each edge feature as the log-odds of a boundary. Calibration weighs them."""
        contours, distance = self._own_columns(graph)[1].split(2, 1)
        apart = torch.cat([contours, 1 - (-4 * distance).exp()], 1)
        return torch.cat([torch.ones_like(distance), apart.logit(1e-4)], 1)

    def _score(self, graph: RegionGraph) -> Scores:
        evidence = self.evidence(graph)
        probabilities = (evidence @ evidence.new_tensor(self.record.calibration)).sigmoid()
        return Scores(probabilities, self._own_columns(graph)[0][None])

    def _own_columns(self, graph: RegionGraph) -> list[Tensor]:
        wanted, blocks = model_columns(self._name, self.network.embedding_channels), []
        for key, kind in (("x", "node"), ("edge_attr", "edge")):
            ours, theirs = getattr(wanted, kind), getattr(graph.columns, kind) if "columns" in graph else ()
            if not set(ours) <= set(theirs):
                raise ValueError(
                    "this model scores only graphs of its own features. Make one with segmenter.graph(image)."
                )
            blocks.append(graph[key] if ours == theirs else graph[key][:, [theirs.index(name) for name in ours]])
        return blocks
