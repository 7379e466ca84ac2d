"""A label map with everything that features are computed from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spixgraph.core.arrays import feature_scale
from spixgraph.core.lazy import cached_property
from spixgraph.core.picture import as_photograph, filled, to_uint8
from spixgraph.core.runs import Runs, perimeters
from spixgraph.core.spacing import Steps
from spixgraph.core.values import Bounds, histogram_bounds
from spixgraph.graph.adjacency import adjacency, nearby
from spixgraph.graph.moments import color_moments, geometry
from spixgraph.graph.surfaces import boundary_sizes, surfaces
from spixgraph.models.image_networks import ImageNetworks

Computed = tuple[np.ndarray, Sequence[str]]  # A feature's values `[rows, k]` and its k column names.


class Regions:
    """The regions of one image and the edges between them. What several features need is computed once.

    Attributes:
        area: `[N]` pixels.
        pos: `[N, D]` centroids in pixels, as (x, y) or (x, y, z).
        edge_index: `[2, E]`, sorted, in both directions.
        edge_length: `[E]` pairs of neighbouring pixels across each edge.
        seeds: Each region's cell in the seed grid, and that grid, if the method grew them from one.
        steps: The spacing, in units of its finest step. `spaced_pos`, `sizes`, `boundaries` and `perimeters` are
            measured in that unit.
    """

    def __init__(
        self,
        runs: Runs,
        image: np.ndarray | None,
        mask: np.ndarray | None,
        connectivity: int = 1,
        edges: str = "adjacency",
        networks: ImageNetworks | None = None,
        histogram_range: Bounds | None = None,
        steps: Steps = None,
    ) -> None:
        self.runs, self.shape, self.mask, self.connectivity = runs, runs.shape, mask, connectivity
        self._image, self.networks = image, networks or ImageNetworks(image, mask)
        self.histogram_range, self.steps = histogram_range, steps
        self.area, self.pos = geometry(runs)
        self.count = len(self.area)
        self.edge_index, self.edge_length = adjacency(runs, self.count, connectivity)
        if edges != "adjacency":
            self.edge_index, self.edge_length = nearby(edges, self.spaced_pos, self.edge_index, self.edge_length)
        self.seeds: tuple[np.ndarray, tuple[int, ...]] | None = None
        self.computed: dict[Any, Any] = {}

    @property
    def spaced_pos(self) -> np.ndarray:
        return self.pos if self.steps is None else self.pos * np.array(self.steps[::-1], np.float32)

    @property
    def sizes(self) -> np.ndarray:
        return self.area if self.steps is None else self.area * math.prod(self.steps)

    @property
    def boundaries(self) -> np.ndarray:
        return self.edge_length if self.steps is None else self._spaced_boundaries

    @cached_property
    def _spaced_boundaries(self) -> np.ndarray:
        assert self.steps is not None
        return boundary_sizes(self.runs, self.steps, self.connectivity, self.edge_index, self.count)

    @cached_property
    def perimeters(self) -> np.ndarray:
        return perimeters(self.runs, self.count) if self.steps is None else surfaces(self.runs, self.steps, self.count)

    @property
    def has_image(self) -> bool:
        return self._image is not None

    @property
    def image(self) -> np.ndarray:
        if self._image is None:
            raise ValueError("these features need an image. Pass one, or choose features of shape alone.")
        return self._image

    @cached_property
    def labels(self) -> np.ndarray:
        return self.runs.paint()

    @property
    def color(self) -> tuple[np.ndarray, np.ndarray]:
        """Each band's mean and standard deviation in each region."""
        if "moments" not in self.computed:
            scale = feature_scale(self.image)
            self.computed["moments"] = color_moments(self.runs, self.image, self.area, scale)
        return self.computed["moments"]

    @cached_property
    def histogram_bounds(self) -> Bounds:
        return histogram_bounds(self.image, self.mask)

    @cached_property
    def filled(self) -> np.ndarray:
        return filled(self.image, self.mask)

    def photograph(self, feature: str) -> np.ndarray:
        """The image as uint8 RGB, for features that are defined on photographs."""
        if "photograph" not in self.computed:
            self.computed["photograph"] = as_photograph(
                to_uint8(self.filled, self.mask, self.networks.shared_scale), repr(feature)
            )
        return self.computed["photograph"]
