"""Node and edge features, by name.

A feature is a function from `Regions` and the text after the colon in its name to values `[rows, k]` and
k column names. Raise its version here with any change to its output.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import to_numpy
from spixgraph.graph.features import appearance, boundary, geometry, learned, pairing
from spixgraph.graph.regions import Computed, Regions


class Feature(NamedTuple):
    compute: Callable[..., Computed]
    version: int = 1
    argument: Callable[[str], Any] | None = None  # Parses the text after the colon.


def _distance(regions: Regions, spec: str) -> Computed:
    """The cosine distance between the two nodes, for each block of columns of a node feature."""
    values, names = compute(regions, "node", spec)
    blocks = [(name, len(list(run))) for name, run in groupby(name.rpartition("_")[0] or name for name in names)]
    bounds = np.cumsum([0, *(width for _, width in blocks)])
    distances = appearance.cosine_distances(np.ascontiguousarray(values, np.float32), bounds, regions.edge_index)
    return distances, [f"{name}_distance" for name, _ in blocks]


def _node_spec(text: str) -> str:
    parse("node", text)
    return text


FEATURES = {
    "node": {
        "color": Feature(appearance.color),
        "extremes": Feature(appearance.color_extremes),
        "lab": Feature(appearance.lab),
        "histogram": Feature(appearance.histogram, argument=appearance.parse_bins),
        "texture": Feature(appearance.texture),
        "backbone": Feature(appearance.backbone, argument=appearance.parse_backbone),
        "embedding": Feature(learned.embedding, argument=learned.parse_model),
        "centroid": Feature(geometry.centroid),
        "centroid_pixels": Feature(geometry.centroid_pixels),
        "area": Feature(geometry.area),
        "shape": Feature(geometry.shape),
    },
    "edge": {
        "length": Feature(geometry.length),
        "relative_length": Feature(geometry.relative_length),
        "offset": Feature(geometry.offset),
        "contrast": Feature(appearance.contrast),
        "distance": Feature(_distance, argument=_node_spec),
        "contour": Feature(learned.contour, argument=learned.parse_model),
        "embedding_distance": Feature(learned.embedding_distance, argument=learned.parse_model),
        "gradient": Feature(boundary.gradient),
        "sobel": Feature(boundary.sobel),
        "rag_boundary": Feature(boundary.rag_boundary),
        "contour_rate": Feature(pairing.contour_rate, argument=str),
        "texture_difference": Feature(pairing.texture_difference),
        "contact_rate": Feature(pairing.contact_rate),
        "smaller_area": Feature(pairing.smaller_area),
        "color_difference": Feature(pairing.color_difference),
    },
}


def parse(kind: str, spec: str) -> tuple[Feature, tuple[Any, ...]]:
    name, colon, text = spec.partition(":")
    feature = FEATURES[kind].get(name)
    if feature is None or (colon and feature.argument is None):
        raise ValueError(f"{spec!r} is not among the {kind} features. Choose from {', '.join(FEATURES[kind])}.")
    return feature, () if feature.argument is None else (feature.argument(text),)


def compute(regions: Regions, kind: str, spec: str | Callable[..., Any]) -> Computed:
    if not isinstance(spec, str):
        return _from_user(regions, kind, spec)
    if spec not in regions.computed:
        plain = FEATURES[kind].get(spec)
        feature, arguments = (plain, ()) if plain and plain.argument is None else parse(kind, spec)
        regions.computed[spec] = feature.compute(regions, *arguments)
    return regions.computed[spec]


def table(regions: Regions, kind: str, specs: Sequence[Any]) -> tuple[np.ndarray, tuple[str, ...]]:
    """All the node or edge features side by side, with their column names."""
    blocks, names = [], []
    for spec in specs:
        values, columns = compute(regions, kind, spec)
        blocks.append(values)
        names += list(columns)
    if not blocks:
        return np.empty((regions.count if kind == "node" else len(regions.edge_length), 0), np.float32), ()
    return np.concatenate(blocks, 1, dtype=np.float32), tuple(names)


def _from_user(regions: Regions, kind: str, function: Callable[..., Any]) -> Computed:
    if isinstance(function, boundary.Boundary):
        return function(regions)
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    rows, edges = (regions.count, ()) if kind == "node" else (len(regions.edge_length), (regions.edge_index,))
    # Copies, so that a function that writes into its arguments cannot damage the graph.
    image = regions.image.copy() if regions.has_image else None
    values = to_numpy(function(image, *(each.copy() for each in (regions.labels, *edges))))
    if values.ndim not in (1, 2) or len(values) != rows:
        raise ValueError(f"feature {name} returned shape {values.shape}. It must have one row for each {kind}: {rows}.")
    if not np.isfinite(values).all():
        raise ValueError(f"feature {name} returned NaN or an infinite value.")
    if values.ndim == 1:
        return values[:, None], [name]
    return values, [f"{name}_{column}" for column in range(values.shape[1])]
