"""A k-d tree over points in the plane, and distances to the k-th nearest neighbour.

The k-th distances from two places differ by no more than the distance between them.
So the points of a leaf all find theirs in one ring around its centre, and the disc
inside that ring is only counted, node by node.
"""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import kernel, lean_kernel
from xocluster.staircase.kernels.profiles import select

LEAF_SIZE = 32
MAX_DEPTH = 64
# The ring is widened by these, so that rounding and underflow lose no neighbour.
RELATIVE_SLACK = 1e-9
ABSOLUTE_SLACK = 1e-150
HALVE_EVERY = 4  # guesses, which bounds their number in a clumpy cloud
PLAIN_GUESSES = 6  # after these, the bounds close in on actual distances
ALL_BUT_SIGN = 2**63 - 1


class Tree(NamedTuple):
    """Points in tree order, and nodes in heap order (children 2i+1 and 2i+2)."""

    x: np.ndarray
    y: np.ndarray
    order: np.ndarray  # each point's position in the caller's arrays
    start: np.ndarray  # a node holds the points start:stop
    stop: np.ndarray
    box: np.ndarray  # per node: least x, greatest x, least y, greatest y


class Ring(NamedTuple):
    """Room for the points of a ring, and their squared distances from one place."""

    x: np.ndarray
    y: np.ndarray
    squared: np.ndarray


def build_tree(x: np.ndarray, y: np.ndarray) -> Tree:
    """Split at the median of the wider side until the leaves are small."""
    depth = max(0, int(np.ceil(np.log2(len(x) / LEAF_SIZE))))
    n_nodes = 2 ** (depth + 1) - 1
    tree = Tree(
        np.array(x, dtype=np.float64),
        np.array(y, dtype=np.float64),
        np.arange(len(x), dtype=np.int64),
        np.zeros(n_nodes, dtype=np.int64),
        np.full(n_nodes, len(x), dtype=np.int64),
        np.empty((n_nodes, 4)),
    )
    _split_nodes(*tree)
    return tree


@kernel
def _split_nodes(
    x: np.ndarray,
    y: np.ndarray,
    order: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    box: np.ndarray,
) -> None:
    for node in range(len(start)):
        first, last = start[node], stop[node]
        west = east = x[first]
        south = north = y[first]
        for i in range(first, last):
            west, east = min(west, x[i]), max(east, x[i])
            south, north = min(south, y[i]), max(north, y[i])
        box[node, 0], box[node, 1] = west, east
        box[node, 2], box[node, 3] = south, north
        left = 2 * node + 1
        if left >= len(start):
            continue
        middle = (first + last) // 2
        if east - west >= north - south:
            select(x, y, order, first, last - 1, middle)
        else:
            select(y, x, order, first, last - 1, middle)
        start[left], stop[left] = first, middle
        start[left + 1], stop[left + 1] = middle, last


@kernel
def nearest_squared(box: np.ndarray, node: int, x: float, y: float) -> float:
    """Squared distance from a point to the nearest part of a node's box."""
    dx = max(box[node, 0] - x, x - box[node, 1], 0.0)
    dy = max(box[node, 2] - y, y - box[node, 3], 0.0)
    return dx * dx + dy * dy


@kernel
def farthest_squared(box: np.ndarray, node: int, x: float, y: float) -> float:
    """Squared distance from a point to the farthest corner of a node's box."""
    dx = max(x - box[node, 0], box[node, 1] - x)
    dy = max(y - box[node, 2], box[node, 3] - y)
    return dx * dx + dy * dy


@kernel
def fill_squared_cores(
    tree: Tree, rank: int, first: int, last: int, out: np.ndarray
) -> None:
    """For the leaves ``first:last``, each point's squared distance to a neighbour.

    That is its `rank`-th nearest other point, and `rank` is less than their number.
    """
    x, y, box = tree.x, tree.y, tree.box
    ring = Ring(np.empty(len(x)), np.empty(len(x)), np.empty(len(x)))
    before_x, before_y = x[tree.start[first]], y[tree.start[first]]
    at_mid, doubt = 0.0, np.sqrt(farthest_squared(box, 0, before_x, before_y))
    for leaf in range(first, last):
        mid_x = (box[leaf, 0] + box[leaf, 1]) / 2
        mid_y = (box[leaf, 2] + box[leaf, 3]) / 2
        doubt += np.hypot(mid_x - before_x, mid_y - before_y)
        if doubt:
            sizes = _collect_ring(tree, mid_x, mid_y, np.sqrt(at_mid), doubt, ring)
            at_mid = _squared_at_rank(ring, sizes, mid_x, mid_y, rank, at_mid)
        before_x, before_y, doubt, squared = mid_x, mid_y, 0.0, at_mid
        across = 2 * np.sqrt(farthest_squared(box, leaf, mid_x, mid_y))
        if not across:  # rounded data can fill many leaves with one point
            out[tree.start[leaf] : tree.stop[leaf]] = at_mid
            continue
        sizes = _collect_ring(tree, mid_x, mid_y, np.sqrt(at_mid), across, ring)
        for i in range(tree.start[leaf], tree.stop[leaf]):
            out[i] = squared = _squared_at_rank(ring, sizes, x[i], y[i], rank, squared)


@kernel
def _collect_ring(
    tree: Tree, mid_x: float, mid_y: float, radius: float, margin: float, ring: Ring
) -> tuple[int, int]:
    """List the points within `margin` of a circle; count those inside, and them."""
    x, y, start, stop, box = tree.x, tree.y, tree.start, tree.stop, tree.box
    ring_x, ring_y, first_leaf = ring.x, ring.y, len(start) // 2
    margin += (margin + radius) * RELATIVE_SLACK + ABSOLUTE_SLACK
    inner, outer = max(radius - margin, 0.0) ** 2, (radius + margin) ** 2
    n_inside = n_ring = 0
    stack, depth = np.zeros(MAX_DEPTH, dtype=np.int64), 1
    while depth:
        depth -= 1
        node = stack[depth]
        nearest = nearest_squared(box, node, mid_x, mid_y)
        if nearest > outer:
            continue
        farthest = farthest_squared(box, node, mid_x, mid_y)
        if farthest < inner:
            n_inside += stop[node] - start[node]
        elif node >= first_leaf or (nearest >= inner and farthest <= outer):
            # Unsigned indices and no branches make this loop several times quicker.
            for j in range(np.uint64(start[node]), np.uint64(stop[node])):
                squared = (x[j] - mid_x) ** 2 + (y[j] - mid_y) ** 2
                ring_x[np.uint64(n_ring)], ring_y[np.uint64(n_ring)] = x[j], y[j]
                n_inside += squared < inner
                n_ring += (squared >= inner) & (squared <= outer)
        else:
            stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node + 2
            depth += 2
    return n_inside, n_ring


@lean_kernel
def _squared_at_rank(
    ring: Ring, sizes: tuple[int, int], x: float, y: float, rank: int, guess: float
) -> float:
    """The squared distance of that `rank` from a place, by counting below guesses.

    A few counts take less time than one selection, since they vectorise.
    """
    (n_inside, n_ring), (ring_x, ring_y, squared) = sizes, ring
    for j in range(n_ring):
        squared[j] = (ring_x[j] - x) ** 2 + (ring_y[j] - y) ** 2
    values = squared[:n_ring]
    low, high, n_low, n_high, n_guesses = 0.0, np.inf, 0, 0, 0
    while low < high:
        count, n_guesses = n_inside + _count_within(values, guess), n_guesses + 1
        if count == rank:
            return _next_above(values, guess)
        if count == rank + 1:
            return _last_within(values, guess)
        # Equal distances can straddle the rank, so that no count hits it.
        is_stuck = n_guesses > PLAIN_GUESSES
        if count < rank:
            low, n_low = _next_above(values, guess) if is_stuck else guess, count
        else:
            high, n_high = _last_within(values, guess) if is_stuck else guess, count
        # In an even cloud, the count grows as the squared distance does.
        if high == np.inf:
            guess = low * (rank + 0.5) / (n_low + 0.5)
        elif n_guesses % HALVE_EVERY:
            guess = low + (high - low) * (rank + 0.5 - n_low) / (n_high - n_low)
        else:
            guess = (low + high) / 2
        guess = guess if guess < high else low
    return low


@lean_kernel
def _count_within(values: np.ndarray, limit: float) -> int:
    count = 0
    for j in range(len(values)):
        count += values[j] <= limit
    return count


@lean_kernel
def _next_above(values: np.ndarray, limit: float) -> float:
    """The least of the `values` above `limit`, of which there must be one.

    Positive floats sort as their bits do, and only integers' minima vectorise.
    Without its sign, a negative difference exceeds every positive one.
    """
    bits, past = values.view(np.int64), np.float64(limit).view(np.int64) + 1
    least = ALL_BUT_SIGN
    for j in range(len(bits)):
        least = min(least, (bits[j] - past) & ALL_BUT_SIGN)
    return np.int64(least + past).view(np.float64)


@lean_kernel
def _last_within(values: np.ndarray, limit: float) -> float:
    """Likewise, the greatest that is at most `limit`."""
    bits, last = values.view(np.int64), np.float64(limit).view(np.int64)
    least = ALL_BUT_SIGN
    for j in range(len(bits)):
        least = min(least, (last - bits[j]) & ALL_BUT_SIGN)
    return np.int64(last - least).view(np.float64)
