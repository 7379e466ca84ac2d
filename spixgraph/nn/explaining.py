"""Edge masks of PyG's `Explainer`, for layers whose messages do not follow `edge_index` one for one."""

from __future__ import annotations

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import cumsum, scatter


class Explainable(MessagePassing):
    """PyG would lay the mask over the messages in their order. These layers weigh each message themselves."""

    def explain_message(self, inputs: Tensor) -> Tensor:
        return inputs


def edge_mask(layer: Explainable, edge_index: Tensor, x: Tensor) -> Tensor:
    """The explainer's weight `[E]` for each edge."""
    return MessagePassing.explain_message(layer, x.new_ones(edge_index.size(1), 1), x.size(0))[:, 0]


def pair_weights(weight: Tensor, edge_index: Tensor, pair_of_edge: Tensor, pairs: int) -> Tensor:
    """`[2 * pairs]`: the weight of each pair's edge upwards, and then downwards. A lone edge serves both ways."""
    way = pair_of_edge + pairs * (edge_index[0] > edge_index[1])
    means = scatter(weight, way, 0, 2 * pairs, "mean")
    return means.where(way.bincount(minlength=2 * pairs) > 0, means.roll(pairs))


def path_weights(weight: Tensor, edge_index: Tensor, heard: Tensor, count: int, hops: int) -> Tensor:
    """For each (source, target) of `heard`, the product of the weights along a shortest path.

    Where such paths fork, their products are averaged. A node hears itself with weight 1.
    """
    order = edge_index[1].argsort()
    degree = edge_index[1].bincount(minlength=count)
    first = cumsum(degree)
    # A key is target * count + source. Each ring holds the sources that are one hop further out.
    keys = ring = torch.arange(count, device=weight.device) * (count + 1)
    weights = ring_weights = weight.new_ones(count)
    for _ in range(hops):
        if not len(ring):
            break
        node = ring % count
        entry = torch.repeat_interleave(degree[node])
        edge = order[first[node][entry] + torch.arange(len(entry), device=entry.device) - cumsum(degree[node])[entry]]
        further = (ring - node)[entry] + edge_index[0, edge]
        new = ~torch.isin(further, keys)
        products = ring_weights[entry[new]] * weight[edge[new]]
        ring, index = further[new].unique(return_inverse=True)
        ring_weights = scatter(products, index, 0, len(ring), "mean")
        keys, weights = torch.cat([keys, ring]), torch.cat([weights, ring_weights])
    keys, order = keys.sort()
    return weights[order[torch.searchsorted(keys, heard[1] * count + heard[0])]]
