"""PyG transforms."""

from typing import Unpack

from torch_geometric.transforms import BaseTransform

from spixgraph.core.fingerprint import digest
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.recipe_fields import MethodFields, lists_fields
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.inputs import ImageLike


@lists_fields(MethodFields.__annotations__)
class ToRegionGraph(BaseTransform):
    """Turns an image into its `RegionGraph`, for use as a torchvision dataset's `transform`.

    It takes what `image_to_graph` does: a tensor `[C, H, W]`, an array `[H, W, C]`, a PIL image or a path.

    Args:
        n_segments: The number of superpixels, by default 600 or the recipe's.
        recipe: A recipe to start from.
        **fields: Those are fields of `Recipe`.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> sg.transforms.ToRegionGraph(n_segments=100)(image).num_nodes
        100
    """

    def __init__(
        self, n_segments: int | None = None, *, recipe: Recipe | None = None, **fields: Unpack[MethodFields]
    ) -> None:
        count = {} if n_segments is None else {"n_segments": n_segments}
        self.recipe = (recipe or Recipe()).changed(**count, **fields)

    def __call__(self, image: ImageLike) -> RegionGraph:
        return self.forward(image)  # The base class would copy the whole image first.

    def forward(self, image: ImageLike) -> RegionGraph:
        """What calling the transform does.

        Args:
            image: As for `image_to_graph`.

        Returns:
            Its `RegionGraph`.
        """
        return self.recipe(image)

    def __repr__(self) -> str:
        # PyG compares this text to warn that a dataset was processed with another `pre_transform`.
        return f"ToRegionGraph(n_segments={self.recipe.n_segments}, recipe={digest(self.recipe.to_dict())})"
