"""Image or label map to `RegionGraph`."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Unpack

import numpy as np

from spixgraph.core.arrays import as_labels, as_mask, check_same_size
from spixgraph.core.overlap import Ignore, counted
from spixgraph.core.runs import numbered
from spixgraph.graph.recipe import Recipe, Spec
from spixgraph.graph.recipe_fields import FurtherFields, GraphFields, lists_fields
from spixgraph.io.inputs import ImageLike, LabelsLike, load_image, load_labels, unmasked

if TYPE_CHECKING:
    from spixgraph.graph.region_graph import RegionGraph


@lists_fields(FurtherFields.__annotations__)
def image_to_graph(
    image: ImageLike,
    n_segments: int = 600,
    method: Spec = "slic",
    mask: LabelsLike | None = None,
    **fields: Unpack[FurtherFields],
) -> RegionGraph:
    """Cut an image into superpixels, and return their graph.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The number of superpixels.
        method: A method's name, or a function from the image to a label map.
        mask: `[H, W]`, true for the pixels to cover. The others affect nothing, and neither do pixels that are NaN,
            no-data, masked or clear.
        **fields: Those are fields of `Recipe`.

    Returns:
        A PyG graph with `x` `[N, F]`, `edge_index` `[2, E]`, `edge_attr` `[E, G]`, `pos` and a pixel map.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> graph = sg.image_to_graph(image, n_segments=100)
        >>> graph.x.shape, graph.label_map.shape == image.shape[:2]
        (torch.Size([100, 9]), True)
    """
    if fields or not (isinstance(method, str) and type(n_segments) is int):
        return Recipe(n_segments, method, **fields)(image, mask)
    return _plain_recipe(n_segments, method)(image, mask)


_plain_recipe = lru_cache(maxsize=64)(Recipe)  # Checking a recipe costs a tenth of a thumbnail's time.


@lists_fields(GraphFields.__annotations__)
def labels_to_graph(
    labels: LabelsLike,
    image: ImageLike | None = None,
    connectivity: int = 1,
    *,
    mask: LabelsLike | None = None,
    ignore: Ignore = None,
    **fields: Unpack[GraphFields],
) -> RegionGraph:
    """The graph of any label map: one node for each label present, in sorted order.

    `graph.original_label[node]` is the node's label. A label need not be one connected piece.

    Args:
        labels: Integers `[H, W]`, or `[D, H, W]` with `volume=True`.
        image: Gives colour features. Without it, nodes have centroid and area, and edges their length.
        connectivity: 1 joins regions that share a side, 2 also those that share a corner.
        mask: `[H, W]`, true for the pixels that count.
        ignore: A label, or several, whose pixels are masked out, such as the -1 of a masked `slic`.
        **fields: Those are fields of `Recipe`.

    Returns:
        The same kind of graph as `image_to_graph`.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> sg.labels_to_graph(np.array([[7, 7], [2, 9]])).original_label.tolist()
        [2, 7, 9]
    """
    if unused := fields.keys() & {"n_segments", "method", "method_options"}:
        raise TypeError(f"labels_to_graph finds no superpixels, so it takes no {unused.pop()}.")
    recipe = Recipe(connectivity=connectivity, **fields)
    given = load_labels(labels, recipe.volume)
    array = as_labels(np.ma.filled(given, 0) if np.ma.is_masked(given) else given)
    if array.ndim != 2 + recipe.volume:
        raise ValueError(f"labels has shape {array.shape}. Pass [H, W], or [D, H, W] with volume=True.")
    inside = None if mask is None else as_mask(load_labels(mask, recipe.volume), array.shape)
    if ignore is not None or np.ma.is_masked(given):
        known = ~np.ma.getmask(given) & counted(array, ignore)
        inside = as_mask(known if inside is None else inside & known, array.shape)
    pixels = None
    if image is None:
        geometric: GraphFields = {"node_features": ("centroid", "area"), "edge_features": ("length",)}
        recipe = recipe.changed(**geometric | fields)
    else:
        pixels = load_image(image, recipe.volume, recipe.selected_bands, recipe.channel_axis)
        check_same_size(array.shape, "label map", pixels.shape[:-1], "image")
        pixels, inside = unmasked(pixels, inside)
        pixels = recipe.conformed(pixels, inside)
    recipe = recipe.for_image(image if isinstance(image, str | os.PathLike) else labels)
    runs, values = numbered(array, inside)
    return recipe.graph(recipe.regions_of(runs, pixels, inside), original_label=values)
