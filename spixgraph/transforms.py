"""PyG transforms."""

from typing import Any

from torch_geometric.transforms import BaseTransform

from spixgraph.core.fingerprint import digest
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.region_graph import RegionGraph


class ToRegionGraph(BaseTransform):
    """Turns an image into its `RegionGraph`, for use as a torchvision dataset's `transform`.

    It takes what `image_to_graph` does: a tensor `[C, H, W]`, an array `[H, W, C]`, a PIL image or a path.

    Args:
        n_segments: The number of superpixels, by default 600 or the recipe's.
        recipe: A recipe to start from.
        **options: Any other field of `Recipe`.
    """

    def __init__(self, n_segments: int | None = None, *, recipe: Recipe | None = None, **options: Any) -> None:
        if n_segments is not None:
            options["n_segments"] = n_segments
        self.recipe = (recipe or Recipe()).changed(**options)

    def __call__(self, image: Any) -> RegionGraph:
        return self.forward(image)  # The base class would copy the whole image first.

    def forward(self, image: Any) -> RegionGraph:
        return self.recipe(image)

    def __repr__(self) -> str:
        # PyG compares this text to warn that a dataset was processed with another `pre_transform`.
        return f"ToRegionGraph(n_segments={self.recipe.n_segments}, recipe={digest(self.recipe.to_dict())})"
