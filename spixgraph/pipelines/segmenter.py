"""Image to segments."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.images import load_labels
from spixgraph.merge.agglomeration import agglomerate
from spixgraph.merge.hierarchy import Hierarchy, check_cut
from spixgraph.models.merge_net import MergeNet, linear_embedding
from spixgraph.pipelines.trained import TrainedModel


class Segmenter(TrainedModel):
    """Cuts an image into superpixels, scores the edges between them and merges them.

    Example:
        >>> segmenter = Segmenter.from_pretrained("accurate")
        >>> labels = segmenter(image)
    """

    @classmethod
    def _class_for(cls, task: str) -> Any:
        if task != "merge":
            raise ValueError(f"this model was trained for {task!r}. Use Predictor, or `spixgraph predict`.")
        return cls

    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        return MergeNet(**config["network"])

    @property
    def threshold(self) -> float:
        """The default cut, chosen on the validation images."""
        return self.config["threshold"]

    def __call__(
        self, image: Any, threshold: float | None = None, n_regions: int | None = None, *, mask: Any = None
    ) -> np.ndarray:
        """The label map `[H, W]`, with regions from 0. Each is connected, if the recipe's edges are adjacency.

        Args:
            image: An array, tensor, PIL image or path.
            threshold: Between 0 and 1; higher gives fewer regions.
            n_regions: Exactly this many regions, up to the number of superpixels.
            mask: `[H, W]`, true for the pixels to segment. The others get -1.
        """
        check_cut(threshold, n_regions)
        return self.hierarchy(image, mask=mask).cut(threshold, n_regions)

    def hierarchy(self, image: Any, *, mask: Any = None, superpixels: Any = None) -> Hierarchy:
        """Every level of the segmentation, to cut as often as needed.

        Args:
            superpixels: A label map to start from in place of the model's own, such as an FCN's clusters.
        """
        if superpixels is None:
            return self.agglomerate(self.recipe(image, mask))
        labels = load_labels(superpixels, self.recipe.volume)
        return self.agglomerate(replace(self.recipe, method=lambda _: labels, method_options={})(image, mask))

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        """The hierarchy of a graph that has this model's columns."""
        probabilities, places = self._score(graph)
        hierarchy = agglomerate(graph, probabilities, embedding=linear_embedding(places), **self.config["merging"])
        return replace(hierarchy, threshold=self.threshold)

    def edge_probabilities(self, graph: RegionGraph) -> Tensor:
        """For each edge, the probability that its regions belong together."""
        return self._score(graph)[0]

    @torch.no_grad()
    def _score(self, graph: RegionGraph) -> tuple[Tensor, Tensor]:
        if "columns" in graph:
            self.check_columns(graph.columns)
        logits, places = self.network(*(graph[key].to(self.device) for key in ("x", "edge_index", "edge_attr")))
        return logits.sigmoid().mean(0).to(graph.x.device), places
