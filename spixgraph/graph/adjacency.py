"""Which regions are joined by an edge."""

import math

import numpy as np

from spixgraph.core.jit import kernel
from spixgraph.core.runs import Runs, contacts


def adjacency(runs: Runs, count: int, connectivity: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted edges `[2, E]` between touching regions, both ways, and the pixel pairs across each."""
    return _edges(contacts(runs, connectivity)[0], runs.label, count)


def parse_edges(edges: str) -> tuple[str, float]:
    kind, _, argument = str(edges).partition(":")
    if edges == "adjacency":
        return kind, 0
    try:
        reach = {"knn": int, "radius": float}[kind](argument)
    except (KeyError, ValueError):
        reach = 0
    if not 0 < reach < math.inf:
        raise ValueError(f"edges is {edges!r}. Pass 'adjacency', or a rule such as 'knn:8' or 'radius:30'.")
    return kind, reach


def nearby(
    edges: str, pos: np.ndarray, touching: np.ndarray, touching_length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Edges by the distance between centroids. Their length is 0 where the regions don't touch."""
    from scipy.spatial import KDTree

    (kind, reach), count, tree = parse_edges(edges), len(pos), KDTree(pos)
    if kind == "radius":
        a, b = tree.query_pairs(reach, output_type="ndarray").T
    else:
        found = tree.query(pos, min(int(reach) + 1, count))[1].reshape(count, -1)
        # Regions can share a centroid, so a node is not always its own first answer.
        others = found != np.arange(count)[:, None]
        others &= others.cumsum(1) <= reach
        a, b = np.nonzero(others)[0], found[others]
    edge_index = np.stack(np.divmod(np.unique(np.concatenate([a * count + b, b * count + a])), count))
    return edge_index, np.append(touching_length, np.float32(0))[
        find_edges(touching, edge_index[0], edge_index[1], count)
    ]


def find_edges(edge_index: np.ndarray, a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Where each pair (a, b) stands among sorted edges, or E if it is not one."""
    keys, wanted = edge_index[0] * count + edge_index[1], a * count + b
    index = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[index] == wanted, index, len(keys))


@kernel
def _edges(touching: np.ndarray, label: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    # Counting sorts throughout: linear time, however the labels fall.
    start = np.zeros(count + 2, np.uint32)
    for contact in range(len(touching)):
        a, b = label[touching[contact, 0]], label[touching[contact, 1]]
        touching[contact, 0], touching[contact, 1] = min(a, b), max(a, b)
        start[np.uint32(max(a, b) + 2)] += 1
    for region in range(count):
        start[region + 2] += start[region + 1]
    lower = np.empty((len(touching), 2), np.uint32)
    for contact in range(len(touching)):
        bucket = np.uint32(touching[contact, 1] + 1)
        lower[start[bucket], 0], lower[start[bucket], 1] = touching[contact, 0], touching[contact, 2]
        start[bucket] += 1

    # Add up each pair's contacts, leaving the pairs at the front of `touching`, by their higher region.
    total, pairs = np.zeros(count, np.uint32), np.uint64(0)
    cursor = np.zeros(count + 1, np.int64)
    for high in range(count):
        begin = pairs
        for contact in range(start[high], start[high + 1]):
            low = lower[contact, 0]
            touching[pairs, 0] = low
            pairs += np.uint64(total[low] == 0)
            total[low] += lower[contact, 1]
        for pair in range(begin, pairs):
            low = touching[pair, 0]
            touching[pair, 1], touching[pair, 2], total[low] = high, total[low], 0
            cursor[low + 1] += 1
            cursor[high + 1] += 1
    for region in range(count):
        cursor[region + 1] += cursor[region]

    # A node's edges to higher nodes fill the end of its row; mirroring them in order fills the front.
    edge_index, length = np.empty((2, cursor[count]), np.int64), np.empty(cursor[count], np.float32)
    upper = cursor[1:].copy()
    for pair in range(np.int64(pairs) - 1, -1, -1):
        low = touching[pair, 0]
        upper[low] -= 1
        edge = upper[low]
        edge_index[0, edge], edge_index[1, edge], length[edge] = low, touching[pair, 1], touching[pair, 2]
    front = cursor[:-1].copy()
    for node in range(count):
        for edge in range(upper[node], cursor[node + 1]):
            other = edge_index[1, edge]
            mirror = front[other]
            edge_index[0, mirror], edge_index[1, mirror], length[mirror] = other, node, length[edge]
            front[other] += 1
    return edge_index, length
