"""Image to segments."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
from torch import Tensor

from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.inputs import load_labels
from spixgraph.merge.hierarchy import Hierarchy, check_cut
from spixgraph.pipelines.trained import TrainedModel

_KINDS = {
    "merge": "graph_segmenter:GraphSegmenter",
    "fast": "scene_segmenter:SceneSegmenter",
    "accurate": "scene_segmenter:SceneSegmenter",
    "contours": "scene_segmenter:SceneSegmenter",
    "dmmss": "dmmss:DMMSSSegmenter",
}


class Segmenter(TrainedModel):
    """Cuts an image into superpixels, scores the edges between them and merges them.

    Example:
        >>> segmenter = Segmenter.from_pretrained("fast")  # Or "accurate", for the best result.
        >>> labels = segmenter(image)
    """

    @classmethod
    def _class_for(cls, task: str) -> Any:
        if task not in _KINDS:
            raise ValueError(f"this model was trained for {task!r}. Use Predictor, or `spixgraph predict`.")
        return resolve_name(f"spixgraph.pipelines.{_KINDS[task]}")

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
        return self.agglomerate(self.graph(image, mask=mask, superpixels=superpixels))

    def graph(self, image: Any, *, mask: Any = None, superpixels: Any = None) -> RegionGraph:
        """The graph of the superpixels, with all that the model needs to score it."""
        if superpixels is None:
            return self.recipe(image, mask)
        labels = load_labels(superpixels, self.recipe.volume)
        return replace(self.recipe, method=lambda _: labels, method_options={})(image, mask)

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        """The hierarchy of a graph from `graph`."""
        raise NotImplementedError

    def edge_probabilities(self, graph: RegionGraph) -> Tensor:
        """For each edge of a graph from `graph`, the probability that its regions belong together."""
        raise NotImplementedError
