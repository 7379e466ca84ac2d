"""Image or label map to `RegionGraph`."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from spixgraph.core.arrays import as_labels, as_mask, check_same_size
from spixgraph.core.runs import numbered
from spixgraph.graph.recipe import Recipe, Spec
from spixgraph.io.inputs import load_image, load_labels, unmasked

if TYPE_CHECKING:
    from spixgraph.graph.region_graph import RegionGraph


def image_to_graph(
    image: Any, n_segments: int = 600, method: Spec = "slic", mask: Any = None, **options: Any
) -> RegionGraph:
    """Cut an image into superpixels, and return their graph.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: The number of superpixels.
        method: A method's name, or a function from the image to a label map.
        mask: `[H, W]`, true for the pixels to cover. The others affect nothing.
        **options: Any other field of `Recipe`, such as `connectivity` or `node_features`.
    """
    if options or not (isinstance(method, str) and type(n_segments) is int):
        return Recipe(n_segments, method, **options)(image, mask)
    return _plain_recipe(n_segments, method)(image, mask)


_plain_recipe = lru_cache(maxsize=64)(Recipe)  # Checking a recipe costs a tenth of a thumbnail's time.


def labels_to_graph(
    labels: Any,
    image: Any = None,
    connectivity: int = 1,
    *,
    mask: Any = None,
    ignore: int | None = None,
    **options: Any,
) -> RegionGraph:
    """The graph of any label map: one node for each label present, in sorted order.

    `graph.original_label[node]` is the node's label. A label need not be one connected piece.

    Args:
        labels: Integers `[H, W]`, or `[D, H, W]` with `volume=True`.
        image: Gives colour features. Without it, nodes have centroid and area, and edges their length.
        connectivity: 1 joins regions that share a side, 2 also those that share a corner.
        mask: `[H, W]`, true for the pixels that count.
        ignore: A label whose pixels are masked out, such as the -1 of a masked `slic`.
        **options: `edges`, `node_features`, `edge_features`, `slots`, `grid_shape` or `volume`, as in `Recipe`.
    """
    if unused := options.keys() & {"n_segments", "method", "method_options"}:
        raise TypeError(f"labels_to_graph finds no superpixels, so it takes no {unused.pop()}.")
    recipe = Recipe(connectivity=connectivity, **options)
    given = load_labels(labels, recipe.volume)
    array = as_labels(np.ma.filled(given, 0) if np.ma.is_masked(given) else given)
    if array.ndim != 2 + recipe.volume:
        raise ValueError(f"labels has shape {array.shape}. Pass [H, W], or [D, H, W] with volume=True.")
    inside = None if mask is None else as_mask(load_labels(mask, recipe.volume), array.shape)
    if ignore is not None or np.ma.is_masked(given):
        known = ~np.ma.getmask(given) & (array != ignore)
        inside = as_mask(known if inside is None else inside & known, array.shape)
    if image is None:
        geometric: dict[str, Any] = {"node_features": ("centroid", "area"), "edge_features": ("length",)}
        recipe = replace(recipe, **(geometric | options))
    else:
        image = load_image(image, recipe.volume, recipe.selected_bands, recipe.channel_axis)
        check_same_size(array.shape, "label map", image.shape[:-1], "image")
        image, inside = unmasked(image, inside)
        image = recipe.conformed(image, inside)
    runs, values = numbered(array, inside)
    graph = recipe.graph(recipe.regions_of(runs, image, inside))
    graph.original_label = torch.from_numpy(values)
    return graph
