"""Exact weighted Ward linkage, in memory that grows with the rows alone.

Clusters that are each other's nearest can all be merged at once, since a merge
never brings a cluster nearer to a third. Only those that lose their nearest then
look for another.
"""

from contextlib import closing
from itertools import islice

import numpy as np

from xocluster.kernels.compiling import kernel
from xocluster.kernels.threads import map_in_threads, serial_blas
from xocluster.kernels.union_find import find_root
from xocluster.parallel import counted
from xocluster.r14c.kernels.distances import equal_rows, squared_norms

ROWS_PER_TASK, COLUMNS_PER_PRODUCT = 256, 1024


def ward_linkage(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix for centred `rows`, whose weights average 1."""
    if not (weights > 0).all():  # no merge would then have a cost, or ever be made
        raise ValueError("Ward's weights must be above 0.")
    same = equal_rows(rows)
    members = np.flatnonzero(same == np.arange(len(rows)))
    repeats = np.flatnonzero(same != np.arange(len(rows)))
    merges = [np.column_stack([same[repeats], repeats, np.zeros(len(repeats))])]
    centres, sizes = rows[members], np.bincount(same, weights)[members]
    nearest, costs = np.full(len(members), -1), np.zeros(len(members))
    # An item counts on the bar when the next is taken.
    to_merge = counted(range(len(members)), len(members) - 1)
    next(to_merge)
    with serial_blas(), closing(to_merge):
        while len(members) > 1:
            _find_nearest(centres, sizes, nearest, costs)
            own = np.arange(len(members))
            a = np.flatnonzero((nearest[nearest] == own) & (own < nearest))
            a = a if len(a) else np.array([costs.argmin()])  # rounding can make a ring
            b = nearest[a]
            list(islice(to_merge, len(a)))  # moves the progress bar
            step, total = centres[b] - centres[a], sizes[a] + sizes[b]
            heights = np.sqrt(2 * sizes[a] * sizes[b] / total * squared_norms(step))
            merges.append(np.column_stack([members[a], members[b], heights]))
            centres[a] += step * (sizes[b] / total)[:, None]
            sizes[a] = total
            place = np.cumsum(kept := ~np.isin(own, b)) - 1
            place[a] = place[b] = -1
            nearest = place[nearest]
            nearest[a] = -1
            members, centres, sizes = members[kept], centres[kept], sizes[kept]
            nearest, costs = nearest[kept], costs[kept]
    found = np.vstack(merges)
    return _numbered(found[np.argsort(found[:, 2], kind="stable")])


def _find_nearest(
    centres: np.ndarray, sizes: np.ndarray, nearest: np.ndarray, costs: np.ndarray
) -> None:
    """Fill in the cheapest partner of each cluster that has none."""
    lost = np.flatnonzero(nearest < 0)
    norms, inverses = squared_norms(centres), 1 / sizes

    def search(start: int) -> None:
        own = lost[start : start + ROWS_PER_TASK]
        block, costs[own] = centres[own], np.inf
        for first in range(0, len(centres), COLUMNS_PER_PRODUCT):
            products = block @ centres[first : first + COLUMNS_PER_PRODUCT].T
            _keep_cheapest(products, own, first, norms, inverses, nearest, costs)

    list(map_in_threads(search, range(0, len(lost), ROWS_PER_TASK)))


@kernel
def _keep_cheapest(
    products: np.ndarray,
    own: np.ndarray,
    first: int,
    norms: np.ndarray,
    inverses: np.ndarray,
    nearest: np.ndarray,
    costs: np.ndarray,
) -> None:
    their_norms, their_inverses = norms[first:], inverses[first:]
    for place, i in enumerate(own):
        row, norm, inverse, least = products[place], norms[i], inverses[i], costs[i]
        for j in range(len(row)):
            squared = norm + their_norms[j] - 2 * row[j]
            softness = inverse + their_inverses[j]
            if squared < least * softness and first + j != i:
                least, nearest[i] = squared / softness, first + j
        costs[i] = least


@kernel
def _numbered(merges: np.ndarray) -> np.ndarray:
    """From merges of one member with another, to SciPy's numbering of clusters."""
    n = len(merges) + 1
    linkage = np.empty((n - 1, 4))
    parent = np.arange(2 * n - 1)
    counts = np.ones(2 * n - 1)
    for i in range(n - 1):
        a = find_root(parent, int(merges[i, 0]))
        b = find_root(parent, int(merges[i, 1]))
        parent[a] = parent[b] = n + i
        counts[n + i] = counts[a] + counts[b]
        linkage[i, 0], linkage[i, 1] = min(a, b), max(a, b)
        linkage[i, 2], linkage[i, 3] = merges[i, 2], counts[n + i]
    return linkage


@kernel
def cut_tree(linkage: np.ndarray, k: int) -> np.ndarray:
    """A label for each row, from 0, where the tree has `k` branches."""
    n = len(linkage) + 1
    labels, n_labels = np.full(2 * n - 1, -1, dtype=np.int32), 0
    for node in range(2 * n - k - 1, -1, -1):
        if labels[node] < 0:
            labels[node], n_labels = n_labels, n_labels + 1
        if node >= n:
            labels[int(linkage[node - n, 0])] = labels[node]
            labels[int(linkage[node - n, 1])] = labels[node]
    return labels[:n]
