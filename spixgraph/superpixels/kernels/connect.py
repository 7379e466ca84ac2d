"""Make every superpixel one connected piece, and bring their number down to a limit."""

import numpy as np

from spixgraph.core.color import mixing
from spixgraph.core.jit import kernel, root_of
from spixgraph.core.runs import OUTSIDE, Runs, contacts


def connect(runs: Runs, picture: np.ndarray, limit: int, min_size: float = 0) -> Runs:
    """Keep the `limit` largest connected pieces, and give each other to its nearest neighbour in colour.

    Pieces under `min_size` are not kept. An island of the mask that holds no kept piece becomes one more
    region. Regions are numbered in reading order.
    """
    return _connect(runs, picture, limit, False, min_size)[0]


def connect_by_seed(runs: Runs, picture: np.ndarray, limit: int) -> tuple[Runs, np.ndarray]:
    """`connect` with at most one piece kept for each label, and the label that each region grew from."""
    connected, piece, owner, number = _connect(runs, picture, limit, True)
    is_core = (piece != OUTSIDE) & (owner[piece] == piece)
    seeds = np.empty(number.max() + 1, np.int64)
    seeds[number[piece[is_core]]] = runs.label[is_core]
    return connected, seeds


def split_pieces(runs: Runs) -> tuple[Runs, np.ndarray]:
    """Each connected piece as a region, in the order of their labels, and those labels. Takes no mask."""
    piece, count = _find_pieces(runs.label, contacts(runs)[1])
    label = np.empty(count, np.int64)
    label[piece] = runs.label
    order = label.argsort(kind="stable")
    return runs.relabelled(order.argsort().astype(np.int32)[piece]), label[order]


def _connect(
    runs: Runs, picture: np.ndarray, limit: int, one_a_label: bool, min_size: float = 0
) -> tuple[Runs, np.ndarray, np.ndarray, np.ndarray]:
    """The regions; then each run's piece, the piece that each piece joined, and each piece's region."""
    different, same = contacts(runs)
    piece, count = _find_pieces(runs.label, same)
    rows = picture.reshape(-1, *picture.shape[-2:])
    area, color = _measure(runs.first, runs.stop, piece, count, rows, mixing(picture.shape[-1]))
    if one_a_label:
        area *= _largest_of_its_label(runs.label, piece, area)
    if min_size:
        area *= area >= min(min_size, area.max())
    owner = _absorb(different, piece, _largest(area, limit), color)
    first, stop, label, number = _renumber(runs.first, runs.stop, piece, owner)
    return Runs(runs.shape, first, stop, label), piece, owner, number


@kernel
def _largest_of_its_label(label: np.ndarray, piece: np.ndarray, area: np.ndarray) -> np.ndarray:
    best, chosen = np.full(label.max() + 1, OUTSIDE), np.zeros(len(area), np.bool_)
    for run in range(len(label)):
        if label[run] != OUTSIDE and (best[label[run]] == OUTSIDE or area[piece[run]] > area[best[label[run]]]):
            best[label[run]] = piece[run]
    for each in best:
        if each != OUTSIDE:
            chosen[each] = True
    return chosen


@kernel
def _find_pieces(label: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, int]:
    parent = np.empty(len(label), np.uint32)
    for run in range(len(label)):
        parent[run] = run
    for contact in range(len(same) - 1, -1, -1):  # Reading order, which keeps the trees flat.
        a, b = root_of(parent, parent[same[contact, 0]]), root_of(parent, same[contact, 1])
        parent[max(a, b)] = min(a, b)
    piece = np.empty(len(label), np.int32)
    count = 0
    for run in range(len(label)):  # A parent comes before its children.
        piece[run] = count if label[run] != OUTSIDE else OUTSIDE
        piece[run] = piece[parent[run]]
        count += (parent[run] == run) & (label[run] != OUTSIDE)
    return piece, count


@kernel
def _measure(
    first: np.ndarray,
    stop: np.ndarray,
    piece: np.ndarray,
    count: int,
    rows: np.ndarray,
    mix: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's area, and its colour as sampled in the middle of its runs."""
    bands = len(mix)
    area = np.zeros(count, np.int32)
    color = np.zeros((count, bands), np.float32)
    for y in range(len(rows)):
        x = np.int64(0)
        for run in range(first[y], first[y + 1]):
            end = np.int64(stop[run])
            if piece[run] != OUTSIDE:
                index = np.uint32(piece[run])
                area[index] += end - x
                for band in range(bands):
                    color[index, band] += np.float32((end - x) * rows[y, np.uint64(x + end) >> 1, band])
            x = end
    for each in range(count):
        share = np.float32(1) / np.float32(area[each])
        if bands == 3:
            r, g, b = color[each, 0], color[each, 1], color[each, 2]
            for band in range(3):
                color[each, band] = mix[band][0] * r + mix[band][1] * g + mix[band][2] * b
        for band in range(bands):
            color[each, band] *= share
    return area, color


@kernel
def _largest(area: np.ndarray, limit: int) -> np.ndarray:
    """Which pieces are among the `limit` largest."""
    cutoff, too_high = 1, 2
    for piece in range(len(area)):
        too_high = max(too_high, area[piece] + 1)
    larger = 0
    while too_high - cutoff > 1:
        middle, count = (cutoff + too_high) // 2, 0
        for piece in range(len(area)):
            count += area[piece] >= middle
        if count >= limit:
            cutoff = middle
        else:
            too_high, larger = middle, count
    tied = 0
    for piece in range(len(area)):
        tied += area[piece] == cutoff
    # Ties are kept at even intervals, or all that lose would lie at the bottom of the image.
    kept, credit = np.empty(len(area), np.bool_), 0
    for piece in range(len(area)):
        kept[piece] = area[piece] > cutoff
        if area[piece] == cutoff:
            credit += limit - larger
            if credit >= tied:
                kept[piece], credit = True, credit - tied
    return kept


@kernel
def _absorb(touching: np.ndarray, piece: np.ndarray, kept: np.ndarray, color: np.ndarray) -> np.ndarray:
    """The piece that each piece ends up in, by Boruvka's rounds. Overwrites `touching`."""
    count, bands = color.shape
    remaining = np.uint64(0)
    for contact in range(len(touching)):
        a, b = np.uint32(piece[touching[contact, 0]]), np.uint32(piece[touching[contact, 1]])
        touching[remaining, 0], touching[remaining, 1] = a, b
        remaining += np.uint64(not (kept[a] & kept[b]))
    for contact in range(remaining):
        a, b, distance = touching[contact, 0], touching[contact, 1], np.float32(0)
        for band in range(bands):
            distance += (color[a, band] - color[b, band]) ** 2
        touching[contact, 2] = np.uint32(min(distance, np.float32(4e9)))

    owner, nearest = np.empty(count, np.uint32), np.empty(count, np.uint64)
    for each in range(count):
        owner[each] = each
    nobody, high = np.uint64(2**64 - 1), np.uint64(32)
    while remaining:
        for each in range(count):
            nearest[each] = nobody
        for contact in range(remaining):  # Distance above, neighbour below: one minimum finds both.
            a, b = touching[contact, 0], touching[contact, 1]
            key = np.uint64(touching[contact, 2]) << high
            nearest[a], nearest[b] = min(nearest[a], key | b), min(nearest[b], key | a)
        for each in range(count):
            if (nearest[each] != nobody) & (not kept[each]):
                owner[each] = root_of(owner, np.uint32(nearest[each]))
        for each in range(count):
            owner[each] = root_of(owner, owner[each])
        before, remaining = remaining, np.uint64(0)
        for contact in range(before):
            a, b = owner[touching[contact, 0]], owner[touching[contact, 1]]
            touching[remaining, 0], touching[remaining, 1] = a, b
            touching[remaining, 2] = touching[contact, 2]
            remaining += np.uint64((a != b) & (not (kept[a] & kept[b])))
    return owner


@kernel
def _renumber(
    first: np.ndarray, stop: np.ndarray, piece: np.ndarray, owner: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    number = np.full(len(owner) + 1, OUTSIDE, np.int32)  # The last entry serves masked runs.
    count = 0
    for each in range(len(owner)):
        if number[owner[each]] == OUTSIDE:
            number[owner[each]] = count
            count += 1
        number[each] = number[owner[each]]
    new_first, new_stop = np.empty(len(first), np.uint32), np.empty(len(stop), np.uint32)
    label, last = np.empty(len(stop), np.int32), -1
    for y in range(len(first) - 1):
        new_first[y], previous = last + 1, OUTSIDE - 1
        for run in range(first[y], first[y + 1]):
            region = number[piece[run]]
            last += region != previous
            new_stop[np.uint64(last)], label[np.uint64(last)] = stop[run], region
            previous = region
    new_first[-1] = last + 1
    return new_first, new_stop[: last + 1], label[: last + 1], number
