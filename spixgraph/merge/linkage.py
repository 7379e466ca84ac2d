"""The kernel of greedy merging."""

import numpy as np

from spixgraph.core.jit import inline, kernel

_NONE = -1


@kernel
def link(
    ends: np.ndarray,
    boundary: np.ndarray,
    share: np.ndarray,
    vectors: np.ndarray,
    embedding_weight: float,
    size_power: float,
) -> tuple[np.ndarray, np.ndarray]:
    """`boundary` holds each pair's summed cost and length, and `vectors` the embeddings times `share`.

    Each region has a linked list of half-edges, 2 * edge + side. The shorter list always moves into the
    longer, so an edge moves at most log E times. The cheapest edge wins a tournament, which unlike a heap
    keeps neighbouring edges close in memory and holds no outdated entries.
    """
    count = len(share)
    head, following = np.full(count, _NONE), np.empty(2 * len(ends), np.int64)
    listed, degree, alive, entrants = np.full(count, 0), np.full(count, 0), np.full(len(ends), True), 1
    while entrants < len(ends):
        entrants *= 2
    cost, winner = np.full(entrants, np.inf), np.empty(2 * entrants, np.uint32)
    for edge in range(entrants):
        winner[entrants + edge] = edge

    def edge_between(a: int, b: int) -> int:
        """Searches the shorter list, and drops the dead edges that it passes."""
        a, b = (a, b) if degree[a] <= degree[b] else (b, a)
        before, half = _NONE, head[a]
        while half != _NONE and not (alive[half >> 1] and ends[half >> 1, 1 - (half & 1)] == b):
            if alive[half >> 1]:
                before = half
            elif before == _NONE:
                head[a] = following[half]
            else:
                following[before] = following[half]
            half = following[half]
        return half >> 1

    def price(edge: int) -> float:
        a, b, value = ends[edge, 0], ends[edge, 1], boundary[edge, 0] / boundary[edge, 1]
        if embedding_weight:
            value += embedding_weight * (1 - _dot(vectors, a, b) / (share[a] * share[b]) - value)
        if size_power:
            value *= (4 * share[a] * share[b] / (share[a] + share[b])) ** size_power
        return value

    def play(match: int) -> int:
        left, right = winner[np.uint64(2 * match)], winner[np.uint64(2 * match + 1)]
        return left if cost[left] <= cost[right] else right

    def set_cost(edge: int, value: float) -> None:
        cost[edge], match = value, (entrants + edge) >> 1
        while match:
            before, winner[match] = winner[match], play(match)
            match = 0 if before == winner[match] != edge else match >> 1

    for half in range(2 * len(ends)):
        region = ends[half >> 1, half & 1]
        following[half], head[region] = head[region], half
        listed[region] += 1
        degree[region] += 1
    for edge in range(len(ends)):
        cost[edge] = price(edge)
    for match in range(entrants - 1, 0, -1):
        winner[match] = play(match)

    reprice_all = embedding_weight != 0 or size_power != 0
    merges, heights, made = np.empty((count, 2), np.int64), np.empty(count), 0
    while cost[winner[1]] < np.inf:
        edge = int(winner[1])
        kept, gone = ends[edge, 0], ends[edge, 1]
        if listed[kept] < listed[gone]:
            kept, gone = gone, kept
        merges[made, 0], merges[made, 1], heights[made] = kept, gone, cost[edge]
        made += 1
        alive[edge] = False
        set_cost(edge, np.inf)
        listed[kept] += listed[gone]
        degree[kept] -= 1
        share[kept] += share[gone]
        for channel in range(vectors.shape[1]):
            vectors[kept, channel] += vectors[gone, channel]

        next_half = head[gone]
        while next_half != _NONE:
            half, next_half = next_half, following[next_half]
            moved = half >> 1
            if not alive[moved]:
                continue
            other = ends[moved, 1 - (half & 1)]
            twin = edge_between(kept, other)
            if twin == _NONE:
                degree[kept] += 1
                ends[moved, half & 1] = kept
                following[half], head[kept] = head[kept], half
            else:
                alive[moved] = False
                degree[other] -= 1
                set_cost(moved, np.inf)
                boundary[twin, 0] += boundary[moved, 0]
                boundary[twin, 1] += boundary[moved, 1]
                if not reprice_all:
                    set_cost(twin, price(twin))
        if reprice_all:
            next_half, head[kept] = head[kept], _NONE
            while next_half != _NONE:
                half, next_half = next_half, following[next_half]
                if alive[half >> 1]:
                    following[half], head[kept] = head[kept], half
                    set_cost(half >> 1, price(half >> 1))
    return merges[:made], heights[:made]


@inline
def _dot(vectors: np.ndarray, a: int, b: int) -> float:
    """Two sums, since one would wait for each addition."""
    even, odd, channels = 0.0, 0.0, vectors.shape[1]
    for pair in range(channels // 2):
        even += vectors[a, 2 * pair] * vectors[b, 2 * pair]
        odd += vectors[a, 2 * pair + 1] * vectors[b, 2 * pair + 1]
    return even + odd + (vectors[a, -1] * vectors[b, -1] if channels % 2 else 0.0)
