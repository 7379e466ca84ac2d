"""The kernel of greedy merging."""

import numpy as np

from spixgraph.core.jit import inline, kernel

_NONE = -1
_SHORT_LIST = 64  # Edges that are always searched, and always priced again.
_FIRST_CREDIT, _CREDIT_PER_MERGE = 2**19, 32  # Edges that may be priced again for regions with more.
_MOST_GROWTH = 1 + 1 / 16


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

    With an embedding or a size power, a merge changes the price of all the new region's edges, which is quadratic
    for a background that absorbs thousands of objects. So long lists are priced on a credit, which ordinary graphs
    never use up. Without credit a region keeps the prices of its untouched edges until it has grown by a sixteenth.
    """
    count = len(share)
    head, following = np.full(count, _NONE), np.empty(2 * len(ends), np.int64)
    listed, degree, alive, entrants = np.full(count, 0), np.full(count, 0), np.full(len(ends), True), 1
    while entrants < len(ends):
        entrants *= 2
    cost, winner = np.full(entrants, np.inf), np.empty(2 * entrants, np.uint32)
    for edge in range(entrants):
        winner[entrants + edge] = edge

    # Where two long lists meet, one region's edges go in here by their ends. Entries stay right while both live.
    table, in_table = {_NONE: _NONE}, np.full(count, False)

    def key(a: int, b: int) -> int:
        return min(a, b) * count + max(a, b)

    def search(a: int, b: int) -> int:
        """Walks the list of `a`, and drops the dead edges that it passes."""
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

    def edge_between(a: int, b: int) -> int:
        a, b = (a, b) if degree[a] <= degree[b] else (b, a)
        if degree[a] <= _SHORT_LIST:
            return search(a, b)
        if not in_table[a]:
            in_table[a], half = True, head[a]
            while half != _NONE:
                if alive[half >> 1]:
                    table[key(a, ends[half >> 1, 1 - (half & 1)])] = half >> 1
                half = following[half]
        if key(a, b) in table:  # Numba types the result of `get` as optional.
            return table[key(a, b)]
        return _NONE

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

    by_regions, credit, priced_at = embedding_weight != 0 or size_power != 0, _FIRST_CREDIT, share.copy()
    merges, heights, made = np.empty((count, 2), np.int64), np.empty(count), 0
    while cost[winner[1]] < np.inf:
        edge = int(winner[1])
        kept, gone = ends[edge, 0], ends[edge, 1]
        if listed[kept] < listed[gone]:
            kept, gone = gone, kept
        merges[made, 0], merges[made, 1], heights[made] = kept, gone, price(edge)
        made += 1
        alive[edge] = False
        set_cost(edge, np.inf)
        listed[kept] += listed[gone]
        degree[kept] -= 1
        share[kept] += share[gone]
        for channel in range(vectors.shape[1]):
            vectors[kept, channel] += vectors[gone, channel]

        reprice_all, edges = by_regions, degree[kept] + degree[gone]
        credit += _CREDIT_PER_MERGE
        if edges > _SHORT_LIST and reprice_all:
            if edges <= credit:
                credit -= edges
            else:
                reprice_all = share[kept] > _MOST_GROWTH * priced_at[kept]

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
                if in_table[kept] or in_table[other]:
                    table[key(kept, other)] = moved
                if not reprice_all and by_regions:
                    set_cost(moved, price(moved))
            else:
                alive[moved] = False
                degree[other] -= 1
                set_cost(moved, np.inf)
                boundary[twin, 0] += boundary[moved, 0]
                boundary[twin, 1] += boundary[moved, 1]
                if not reprice_all:
                    set_cost(twin, price(twin))
        if reprice_all:
            next_half, head[kept], priced_at[kept] = head[kept], _NONE, share[kept]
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
