"""Regions and graphs drawn over their images, as uint8 RGB arrays."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from spixgraph.core.arrays import as_labels, check_same_size, to_numpy
from spixgraph.core.picture import to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.core.runs import OUTSIDE, numbered
from spixgraph.core.types import ArrayLike
from spixgraph.graph.reading import graph_edges, graph_rows, mean_columns, one_way
from spixgraph.io.files import PathLike, replacing
from spixgraph.io.inputs import ImageLike, load_image, unmasked
from spixgraph.io.pillow import open_image
from spixgraph.metrics.superpixels import boundaries
from spixgraph.viz.tints import region_tints

if TYPE_CHECKING:
    from spixgraph.graph.region_graph import RegionGraph

_YELLOW, _WHITE = (255, 230, 0), (255, 255, 255)
_GRAPH_SIDE = 1200


def draw_boundaries(image: ImageLike, labels: ArrayLike, color: tuple[int, int, int] = _YELLOW) -> np.ndarray:
    """Draw the outlines of a label map over its image.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        labels: The label map `[H, W]`.
        color: The outlines' red, green and blue, from 0 to 255.

    Returns:
        Uint8 RGB `[H, W, 3]`.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> picture = sg.viz.draw_boundaries(np.zeros((1, 4), np.uint8), [[0, 0, 1, 1]], color=(255, 0, 0))
        >>> picture[..., 0].tolist()
        [[0, 255, 0, 0]]
    """
    array = as_labels(labels)
    return _outlined(_background(image, array).copy(), array, color)


def draw_segments(image: ImageLike, labels: ArrayLike, *, palette: Sequence[int] | None = None) -> np.ndarray:
    """Draw each region over the image, outlined and tinted unlike its neighbours.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        labels: The label map `[H, W]`. Label -1 gets no tint.
        palette: Flat RGB for the labels from 0, such as a model's `record.palette`, to tint them with.

    Returns:
        Uint8 RGB `[H, W, 3]`.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> sg.viz.draw_segments(np.zeros((2, 3), np.uint8), [[0, 0, 1], [2, 2, 1]]).shape
        (2, 3, 3)
    """
    array = as_labels(labels)
    faded = (np.arange(256) * 165 // 255).astype(np.uint8)[_background(image, array)]
    runs, values = numbered(array)
    colors = region_tints(runs, len(values))
    if palette is not None:
        if len(palette) % 3 or np.ndim(palette) != 1:
            raise ValueError(f"palette has shape {np.shape(palette)}. Pass red, green and blue in turn, in one list.")
        has_color = (values >= 0) & (values < len(palette) // 3)
        colors[has_color] = np.reshape(palette, (-1, 3))[values[has_color]] / 255
    tints = (90 * colors * (values != OUTSIDE)[:, None]).astype(np.uint8)
    faded += tints[runs.label].repeat(runs.lengths(), 0).reshape(faded.shape)
    return _outlined(faded, array, _WHITE)


def draw_levels(image: ImageLike, levels: Sequence[RegionGraph | ArrayLike]) -> np.ndarray:
    """Draw the outlines of several segmentations of one image, one below the other.

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        levels: L graphs or label maps `[H, W]`, such as `bridge.levels_to_graphs` gives for one image.

    Returns:
        Uint8 RGB `[L * H, W, 3]`.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> fine, coarse = [[0, 1, 2, 3]], [[0, 0, 1, 1]]
        >>> sg.viz.draw_levels(np.zeros((1, 4), np.uint8), [fine, coarse]).shape
        (2, 4, 3)
    """
    maps = [to_numpy(getattr(each, "label_map", each)) for each in levels]
    return np.vstack([draw_boundaries(image, each[0] if each.ndim == 3 and len(each) == 1 else each) for each in maps])


def draw_contours(contours: ArrayLike) -> np.ndarray:
    """Draw contours on white: the stronger the darker, and the strongest black.

    Args:
        contours: Strengths `[H, W]`, such as `hierarchy.contours()`.

    Returns:
        Uint8 RGB `[H, W, 3]`.

    Example:
        >>> import spixgraph as sg
        >>> sg.viz.draw_contours([[0.0, 0.1, 0.5]])[..., 0].tolist()
        [[255, 204, 0]]
    """
    strength = to_numpy(contours).astype(np.float32)
    if strength.ndim != 2 or not strength.size or np.isnan(strength).any():
        raise ValueError(
            f"contours has shape {strength.shape}, or NaN. Pass a map [H, W], such as hierarchy.contours()."
        )
    strongest = strength.max(where=strength < np.inf, initial=0) or 1
    darkness = (strength.clip(0, strongest) * (255 / strongest)).round().astype(np.uint8)
    return np.dstack([255 - _thickened(darkness)] * 3)


def draw_depth(depth: ArrayLike) -> np.ndarray:
    """Draw near as bright and far as dark, over the map's own range.

    Args:
        depth: `[H, W]`. Pixels that are NaN, infinite or masked are drawn white.

    Returns:
        Uint8 RGB `[H, W, 3]`.

    Example:
        >>> import spixgraph as sg
        >>> sg.viz.draw_depth([[1.0, 2.0, float("nan")]])[0, 2].tolist()
        [255, 255, 255]
    """
    from matplotlib import colormaps

    values = np.ma.masked_invalid(depth if isinstance(depth, np.ma.MaskedArray) else to_numpy(depth))
    if values.ndim != 2 or not values.count():
        raise ValueError(f"depth has shape {values.shape}, or no finite value. Pass a map [H, W].")
    shades = colormaps["magma_r"].with_extremes(bad="white")
    low, high = float(values.min()), float(values.max())
    return shades((values - low) / (high - low or 1), bytes=True)[..., :3].copy()


def draw_graph(
    graph: RegionGraph,
    image: ImageLike | None = None,
    *,
    node_values: ArrayLike | str | None = None,
    edge_values: ArrayLike | str | None = None,
    cmap: str = "viridis",
) -> np.ndarray:
    """Draw a graph's nodes and edges over its image.

    Args:
        graph: One 2-D graph, with its pixel map.
        image: Its image. Without one, regions are filled with their mean colours.
        node_values: `[N]` values, or the name of a column or key, that colour the regions.
        edge_values: `[E]` values, or the name of a column or key, that colour the edges.
        cmap: A Matplotlib colour map. A bar at the side gives its scale.

    Returns:
        Uint8 RGB `[h, w, 3]`: the image scaled to 1,200 pixels along its longer side, and 110 wider for each bar.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 1, 1, 1, 2]])
        >>> sg.viz.draw_graph(graph, node_values="area").shape
        (200, 1310, 3)
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    labels = to_numpy(graph.label_map)
    if labels.ndim != 2:
        raise ValueError("only one 2-D graph can be drawn. Take one of a batch, or one plane of a volume.")
    pos, edge_index = graph_rows(graph, "pos"), graph_edges(graph)
    picture = mean_colors(graph) if image is None else _background(image, labels)
    nodes, edges = _values(graph, "node", node_values), _values(graph, "edge", edge_values)
    (height, width), zoom = labels.shape, _GRAPH_SIDE / max(labels.shape)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    labels = resized_labels(labels, size[::-1])
    picture = np.array(Image.fromarray(picture).resize(size, Image.Resampling.NEAREST if zoom > 3 else None))

    full_width = size[0] + 110 * ((nodes is not None) + (edges is not None))
    figure = Figure(((full_width + 0.01) / 100, (size[1] + 0.01) / 100), dpi=100)
    axes = figure.add_axes((0, 0, size[0] / full_width, 1))
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    axes.set_axis_off()
    axes.imshow(_outlined(picture, labels, (40, 40, 40)), extent=extent, aspect="auto", interpolation="nearest")
    scales: list[Any] = []
    if nodes is not None:
        painted = np.append(nodes, np.nan)[labels]
        scales.append(axes.imshow(painted, cmap, extent=extent, aspect="auto", alpha=0.75, interpolation="nearest"))
    once, spacing = one_way(edge_index), (size[0] * size[1] / max(graph.num_nodes, 1)) ** 0.5
    lines = LineCollection(list(pos[edge_index[:, once].T]), linewidths=min(spacing / 40, 2))
    if edges is None:
        lines.set(color="white", alpha=0.8)
    else:
        lines.set(array=edges[once], cmap=cmap, linewidth=min(spacing / 18, 3))
        scales.append(lines)
    axes.add_collection(lines)
    dot = min(spacing / 9, 6) ** 2
    axes.scatter(pos[:, 0], pos[:, 1], s=dot, c="white", edgecolors="black", linewidths=0.4, zorder=3)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    for index, scale in enumerate(scales):
        bar = figure.add_axes(((size[0] + 110 * index + 15) / full_width, 0.05, 18 / full_width, 0.9))
        figure.colorbar(scale, bar, label="edges" if scale is lines else "nodes")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def mean_colors(graph: RegionGraph) -> np.ndarray:
    """Fill each region with its mean colour.

    Args:
        graph: A graph with its pixel map. Without the "color" feature, all regions are grey.

    Returns:
        Uint8 RGB `[H, W, 3]`.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 1]], np.array([[10, 30, 200]], np.uint8))
        >>> sg.viz.mean_colors(graph)[..., 0].tolist()
        [[20, 20, 200]]
    """
    labels, means = to_numpy(graph.label_map), mean_columns(graph)
    if means is None or not len(means):
        return np.full((*labels.shape, 3), 160, np.uint8)
    colors = _as_rgb(means[None], None)[0]
    return np.vstack([colors, np.zeros(3, np.uint8)])[labels]


def save_picture(path: PathLike, picture: np.ndarray, *, note: str | None = None) -> None:
    """Write a picture to a file. For a label map, use `write_labels`.

    Args:
        path: Its suffix chooses the format: `.png`, `.jpg`, `.jpeg` or `.webp`.
        picture: Uint8 RGB `[H, W, 3]`, as the `draw_*` functions return it.
        note: A comment to keep in a JPEG file.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.viz.save_picture(f"{folder}/depth.png", sg.viz.draw_depth([[1.0, 2.0]]))
        ...     sg.read_image(f"{folder}/depth.png").shape
        (1, 2, 3)
    """
    formats = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
    if Path(path).suffix.lower() not in formats:
        raise ValueError(f"cannot write {path}: a picture's name ends in {', '.join(formats)}.")
    with replacing(path) as partial:
        kind = formats[Path(path).suffix.lower()]
        Image.fromarray(picture).save(partial, kind, quality=90, compress_level=1, comment=note)


def read_picture_note(path: PathLike) -> str | None:
    """The note that `save_picture` left in a file, if it did."""
    try:
        with Path(path).open("rb") as stream:
            file = open_image(stream, ("JPEG",))
            return None if file is None else file.info["comment"].decode()
    except (OSError, ValueError, KeyError):
        return None


def _background(image: Any, labels: np.ndarray) -> np.ndarray:
    array = load_image(image)
    check_same_size(labels.shape, "label map", array.shape[:-1], "image")
    scaled_within = array.dtype != np.uint8 and (labels < 0).any() and (labels >= 0).any()
    return _as_rgb(array, labels >= 0 if scaled_within else None)


def _as_rgb(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """RGB as it is, and any other number of bands as their mean. Missing pixels are white."""
    array, inside = unmasked(image, mask)
    array = to_uint8(array, inside)
    if inside is not None:
        array = np.where(inside[..., None], array, np.uint8(255))
    return array if array.shape[-1] == 3 else array.mean(-1, np.float32, keepdims=True).astype(np.uint8).repeat(3, -1)


def _outlined(picture: np.ndarray, labels: np.ndarray, color: tuple[int, int, int]) -> np.ndarray:
    picture[_thickened(boundaries(labels))] = color
    return picture


def _thickened(lines: np.ndarray) -> np.ndarray:
    """Thicker on large images, to show when they are scaled down."""
    for _ in range(max(lines.shape) // 1500):
        lines[1:] = np.maximum(lines[1:], lines[:-1])
        lines[:, 1:] = np.maximum(lines[:, 1:], lines[:, :-1])
    return lines


def _values(graph: RegionGraph, kind: str, given: Any) -> np.ndarray | None:
    if given is None:
        return None
    table, rows = ("x", graph.num_nodes) if kind == "node" else ("edge_attr", graph.num_edges)
    if isinstance(given, str):
        names = getattr(graph.columns, kind) if "columns" in graph else ()
        if given not in names and given not in graph:
            raise ValueError(f"the graph has no {kind} column or key {given!r}. Its columns: {', '.join(names[:30])}.")
        if given in names and graph_rows(graph, table).shape[-1] < len(names):
            raise ValueError(f"{table} has been replaced, and has no column {given!r}. Pass the values themselves.")
        if given == "y":
            given = np.where(to_numpy(graph.y) < 0, np.nan, to_numpy(graph.y))
        else:
            given = graph_rows(graph, table)[:, names.index(given)] if given in names else graph[given]
    values = to_numpy(given)
    if values.shape != (rows,):
        raise ValueError(f"{kind}_values has shape {values.shape}. Pass one value for each {kind}: {rows}.")
    return values.astype(np.float64)
