"""Image to segments: a recipe, a scorer of edges, and a way to merge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.merge.agglomeration import agglomerate
from spixgraph.merge.hierarchy import Hierarchy, check_cut
from spixgraph.models.merge_net import linear_embedding
from spixgraph.models.on_batches import edge_logits
from spixgraph.pipelines.trained import TrainedModel


class Scores(NamedTuple):
    probabilities: Tensor  # [E], that an edge's regions belong together
    embedding: Tensor | None  # [members, N, K], which scores any pair of nodes


class Segmenter(TrainedModel):
    """Cuts an image into superpixels, scores the edges between them and merges them.

    Make one with `from_pretrained`.

    Args:
        network: The trained module.
        record: What its `model.json` holds.
        recipe, backbone_folder, strict: As for `from_pretrained`.
        name: What its recipe calls the network.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> segmenter = sg.Segmenter.from_pretrained("fast")  # Or "accurate", for the best result.
        >>> int(segmenter(image, n_regions=5).max())
        4
    """

    command = "Segmenter, or `spixgraph segment`"

    @property
    def threshold(self) -> float:
        """The default cut, chosen on the validation images."""
        return self.record.threshold

    def __call__(
        self,
        image: ImageLike,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        min_size: int | None = None,
        mask: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
        spacing: Sequence[float] | None = None,
    ) -> np.ndarray:
        """Segment an image.

        Args:
            image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
            threshold: Between 0 and 1; higher gives fewer regions.
            n_regions: Exactly this many regions, up to the number of superpixels.
            min_size: The fewest pixels in a region. Smaller ones join a neighbour, as in `Hierarchy.cut`.
            mask: `[H, W]`, true for the pixels to segment.
            bands: The bands to show the model, numbered from 0, such as a scene's red, green and blue.
            channel_axis: The axis of an array's or a tensor's bands, if it is not the usual one.
            spacing: The distance between pixels along (y, x) or (z, y, x). By default that of its recipe, or else
                the file's own. A model that learned without a spacing ignores a file's, and refuses this.

        Returns:
            Regions `[H, W]` from 0, and -1 outside the mask and at missing pixels. Each is connected, if the recipe's
            edges are adjacency.
        """
        check_cut(threshold, n_regions, min_size)
        hierarchy = self.hierarchy(image, mask=mask, bands=bands, channel_axis=channel_axis, spacing=spacing)
        return hierarchy.cut(threshold, n_regions, min_size=min_size)

    def hierarchy(
        self,
        image: ImageLike,
        *,
        mask: LabelsLike | None = None,
        superpixels: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
        spacing: Sequence[float] | None = None,
    ) -> Hierarchy:
        """Every level of the segmentation, to cut as often as needed.

        Args:
            image, mask, bands, channel_axis, spacing: As for calling the segmenter.
            superpixels: A label map to start from in place of the model's own, such as an FCN's clusters.

        Returns:
            A `Hierarchy`, whose default cut is at `threshold`.
        """
        return self.agglomerate(
            self.graph(
                image, mask=mask, superpixels=superpixels, bands=bands, channel_axis=channel_axis, spacing=spacing
            )
        )

    def graph(
        self,
        image: ImageLike,
        *,
        mask: LabelsLike | None = None,
        superpixels: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
        spacing: Sequence[float] | None = None,
    ) -> RegionGraph:
        """The graph of the superpixels, with all that the model needs to score it.

        Args:
            image, mask, superpixels, bands, channel_axis, spacing: As for `hierarchy`.

        Returns:
            What `recipe` gives.
        """
        recipe = self.for_image(image, spacing).recipe
        return recipe.graph(recipe.cut(*recipe.load(image, mask, bands, channel_axis), superpixels))

    def edge_probabilities(self, graph: RegionGraph) -> Tensor:
        """Score the edges.

        Args:
            graph: A graph from `graph`.

        Returns:
            For each edge `[E]`, the probability that its regions belong together.
        """
        return self._score(graph).probabilities

    def agglomerate(self, graph: RegionGraph) -> Hierarchy:
        """Score the edges, and merge.

        Args:
            graph: A graph from `graph`.

        Returns:
            Its `Hierarchy`.
        """
        probabilities, embedding = self._score(graph)
        rows = None if embedding is None else linear_embedding(embedding)
        return replace(
            agglomerate(graph, probabilities, embedding=rows, **self.record.merging), threshold=self.threshold
        )

    @torch.no_grad()
    def _score(self, graph: RegionGraph) -> Scores:
        batch = self._as_batch(graph)
        logits, embedding = edge_logits(self.network(batch), batch)
        return Scores(logits.sigmoid().mean(0).to(graph.edge_index.device), embedding)
