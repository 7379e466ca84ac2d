"""The patches that DMMSS classifies, with their labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from spixgraph.core.arrays import as_count, to_numpy
from spixgraph.core.resize import resized_labels
from spixgraph.core.types import ArrayLike
from spixgraph.graph.patches import PatchCutter, regions_behind
from spixgraph.graph.reading import graph_edges, one_way
from spixgraph.io.inputs import ImageLike
from spixgraph.metrics.superpixels import boundaries

if TYPE_CHECKING:
    from spixgraph.graph.region_graph import RegionGraph

_SIDE, _GAP, _CAPTION = 128, 6, 26


def draw_patches(graph: RegionGraph, image: ImageLike, merge: ArrayLike, columns: int = 8) -> np.ndarray:
    """Show what the DMMSS model sees: a row of patches whose regions stay apart, over a row of those that merge.

    Red is the boundary between the two regions, and white their border with what is inpainted.

    Args:
        graph: One graph, with its pixel map.
        image: Its grey or RGB image.
        merge: `[E]` targets or probabilities, where 0.5 or more means "merge". NaN leaves an edge out.
        columns: The most patches in a row, taken evenly from the edges.

    Returns:
        Uint8 RGB `[320, 134 * columns + 6, 3]`.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> labels = np.tile([0, 0, 1, 1], (4, 1))
        >>> image = np.dstack([200 * labels] * 3).astype(np.uint8)
        >>> graph = sg.labels_to_graph(labels, image)
        >>> sg.viz.draw_patches(graph, image, sg.merge_targets(graph, labels), columns=1).shape
        (320, 140, 3)
    """
    edge_index, values = graph_edges(graph), to_numpy(merge)
    if values.shape != edge_index.shape[1:]:
        raise ValueError(f"merge has shape {values.shape}. Pass one value for each edge: {edge_index.shape[1]}.")
    cutter, pitch = PatchCutter(regions_behind(graph, image), _SIDE), _SIDE + _GAP
    once = one_way(edge_index)
    sheet = Image.new("RGB", (as_count(columns, "columns") * pitch + _GAP, 2 * (_CAPTION + pitch)), "white")
    for row, (caption, belongs) in enumerate((("keep apart", values < 0.5), ("merge", values >= 0.5))):
        top, edges = row * (_CAPTION + pitch), once[belongs[once]]
        ImageDraw.Draw(sheet).text((_GAP, top + 4), caption, "black", font_size=16)
        shown = min(columns, len(edges))
        for column in range(shown):
            pair = edge_index[:, [edges[(2 * column + 1) * len(edges) // (2 * shown)]]]
            sheet.paste(Image.fromarray(_outlined(cutter, pair)), (_GAP + column * pitch, top + _CAPTION))
    return np.array(sheet)


def _outlined(cutter: PatchCutter, pair: np.ndarray) -> np.ndarray:
    patch, (_, member, (side,)) = cutter(pair)[0], cutter.unfilled(pair, cutter.squares(pair))
    member = resized_labels(member.reshape(side, side), (_SIDE, _SIDE))
    patch[boundaries(np.minimum(member, 1))] = 255
    patch[boundaries(member == 1) & boundaries(member == 2)] = 255, 0, 0
    return patch
