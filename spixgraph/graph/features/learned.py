"""Features from the maps of a model such as `fast`. They share one forward pass, also with `basins`."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from spixgraph.graph.columns import Columns
from spixgraph.graph.features.boundary import along_boundaries
from spixgraph.graph.regions import Computed, Regions


def parse_model(text: str) -> str:
    if not text:
        raise ValueError("this feature needs a model, as in 'embedding:fast' or 'contour:runs/mine'.")
    return text


@lru_cache(maxsize=16)
def model_columns(model: str, channels: int = 0) -> Columns:
    """The names of `embedding`, and of `contour` with `embedding_distance`. Another model's mean something else."""
    prefix = Path(model).name
    return Columns(
        tuple(f"{prefix}_embedding_{channel}" for channel in range(channels)),
        tuple(f"{prefix}_{name}" for name in ("contour", "near_contour", "embedding_distance")),
    )


def embedding(regions: Regions, model: str) -> Computed:
    """Each region's mean embedding, in which distance predicts "same segment"."""
    if (key := ("embedding", model)) not in regions.computed:
        from spixgraph.nn.coarse_pooling import pool_coarse

        regions.computed[key] = pool_coarse(regions.networks.maps(model).embedding, regions.runs, regions.count).numpy()
    return regions.computed[key], model_columns(model, regions.computed[key].shape[1]).node


def embedding_distance(regions: Regions, model: str) -> Computed:
    """The mean squared difference of the two regions' embeddings."""
    import torch

    values = torch.from_numpy(embedding(regions, model)[0])
    source, target = (values.index_select(0, ends) for ends in torch.from_numpy(regions.edge_index))
    return (source - target).square().mean(1, keepdim=True).numpy(), model_columns(model).edge[2:]


def contour(regions: Regions, model: str) -> Computed:
    """Along the boundary, the mean probability of a contour at each pixel, and near it."""
    names = model_columns(model).edge[:2]
    return along_boundaries(regions, np.moveaxis(regions.networks.maps(model).contours, 0, -1), names)[0][:, ::4], names
