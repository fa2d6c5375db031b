"""Exact weighted Ward linkage, in memory that grows with the rows alone.

Clusters that are each other's nearest can all be merged at once, since a merge never
brings a cluster nearer to a third. Only those that lose their nearest then look for
another. Two screens spare nearly all the exact distances, and neither can hide a nearer
partner: boxes round tiles of similar clusters, and then products in single precision.
"""

from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from xocluster.kernels.compiling import kernel, lean_kernel
from xocluster.kernels.threads import map_in_threads, serial_blas
from xocluster.kernels.union_find import find_root
from xocluster.parallel import counted
from xocluster.r14c.kernels.clustering import equal_rows, squared_norms

TILE = 32  # clusters in a box
BOX_AXES = 8  # principal axes, along which the boxes lie
SEEKERS = 48  # clusters that look for their nearest together
TILES_PER_PRODUCT = 24
LEAST_FILLED = 0.8  # the share of the tiles' places; below it, they are laid anew


class _Clusters(NamedTuple):
    """Clusters in tiles. A place that a merge has left empty has a size of 0."""

    members: np.ndarray  # one row of each
    centres: np.ndarray
    coarse: np.ndarray  # the centres in single precision
    leading: np.ndarray  # the centres on the boxes' axes
    least_norms: np.ndarray  # squared, less all that `coarse` can lose in a product
    sizes: np.ndarray
    nearest: np.ndarray  # -1 if it must be sought
    costs: np.ndarray  # of merging with the nearest


def ward_linkage(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix for centred `rows`, whose weights average 1."""
    if not (weights > 0).all():  # The loop below would otherwise never end.
        raise ValueError("Ward's weights must be above 0.")
    same, members = equal_rows(rows), np.arange(len(rows))
    repeats = np.flatnonzero(same != members)
    merges = [np.column_stack([same[repeats], repeats, np.zeros(len(repeats))])]
    n_left = len(rows) - len(repeats)
    # An item counts on the bar when the next is taken.
    to_merge = counted(range(n_left), n_left - 1)
    next(to_merge)
    with serial_blas(), closing(to_merge):
        axes, sizes = _leading_axes(rows), np.bincount(same, weights, len(rows))
        unknown = np.full(len(rows), -1), np.zeros(len(rows))
        described = _screened(rows, axes)
        clusters = _tiled(_Clusters(members, rows, *described, sizes, *unknown))
        while n_left > 1:
            _find_nearest(clusters)
            merges.append(merged := _merge_pairs(clusters, axes))
            list(islice(to_merge, len(merged)))  # This moves the progress bar.
            n_left -= len(merged)
            if n_left < LEAST_FILLED * (len(clusters.sizes) - TILE):
                clusters = _tiled(clusters)
    table = np.vstack(merges)
    return _numbered(table[np.argsort(table[:, 2], kind="stable")])


def _leading_axes(rows: np.ndarray) -> np.ndarray:
    """Orthonormal columns near the first principal axes. Any would be as exact."""
    sample = rows[:: len(rows) // 2000 + 1]
    axes = np.random.default_rng(0).normal(size=(rows.shape[1], BOX_AXES))
    for _ in range(4):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    return axes


def _screened(
    centres: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the screens need: `coarse`, `leading` and `least_norms`."""
    single, n_terms = np.finfo(np.float32), centres.shape[1] + 4
    lost = n_terms * float(single.eps) / 2, n_terms * float(single.tiny)
    least_norms = squared_norms(centres) * (1 - lost[0]) - lost[1]
    return centres.astype(np.float32), centres @ axes, least_norms


def _tiled(clusters: _Clusters) -> _Clusters:
    """The clusters that are left, in an order that keeps each tile's box small."""
    left = np.flatnonzero(clusters.sizes)
    order = left[KDTree(clusters.leading[left], TILE // 2).indices]
    place = np.full(len(clusters.sizes) + 1, -1)  # The last keeps -1 as it is.
    place[order] = np.arange(len(order))
    padded = np.pad(order, (0, -len(order) % TILE), "edge")
    tiled = _Clusters(*(column[padded] for column in clusters))
    tiled.nearest[:] = place[tiled.nearest]
    tiled.sizes[len(order) :] = 0
    return tiled


def _merge_pairs(clusters: _Clusters, axes: np.ndarray) -> np.ndarray:
    """Merge those that are each other's nearest. Give their members and heights."""
    members, centres, coarse, leading, least_norms, sizes, nearest, costs = clusters
    left = np.flatnonzero(sizes)
    a = left[(nearest[nearest[left]] == left) & (left < nearest[left])]
    a = a if len(a) else left[[costs[left].argmin()]]  # Ties can leave none.
    b = nearest[a]
    total = sizes[a] + sizes[b]
    centres[a] += (centres[b] - centres[a]) * (sizes[b] / total)[:, None]
    coarse[a], leading[a], least_norms[a] = _screened(centres[a], axes)
    sizes[a], sizes[b] = total, 0
    nearest[np.isin(nearest, [a, b])] = -1
    nearest[a] = -1
    return np.column_stack([members[a], members[b], np.sqrt(2 * costs[a])])


def _find_nearest(clusters: _Clusters) -> None:
    """Fill in the cheapest partner of each cluster that has none."""
    lost = np.flatnonzero((clusters.nearest < 0) & (clusters.sizes > 0))
    tiles = clusters.coarse.reshape(-1, TILE, clusters.coarse.shape[1])
    # Nothing is cheaper than NaN, so empty places are passed over.
    inverses = 1 / np.where(clusters.sizes > 0, clusters.sizes, np.nan)
    boxes = _boxes(clusters.leading, inverses)

    def search(start: int) -> None:
        seekers = lost[start : start + SEEKERS]
        block, clusters.costs[seekers] = clusters.coarse[seekers], np.inf
        bounds = _least_costs(clusters.leading[seekers], inverses[seekers], *boxes)

        def search_in(chosen: np.ndarray) -> None:
            for first in range(0, len(chosen), TILES_PER_PRODUCT):
                part = chosen[first : first + TILES_PER_PRODUCT]
                products = block @ tiles[part].reshape(-1, block.shape[1]).T
                _keep_cheapest(clusters, inverses, seekers, part, bounds, products)

        # The seekers' own tiles give costs that rule out most of the others.
        search_in(home := np.unique(seekers // TILE))
        is_open = np.asarray((bounds <= clusters.costs[seekers, None]).any(axis=0))
        is_open[home] = False
        search_in(np.flatnonzero(is_open))

    list(map_in_threads(search, range(0, len(lost), SEEKERS)))


@kernel
def _boxes(leading: np.ndarray, inverses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each tile's two corners, on (axis, tile), and its greatest inverse size."""
    low = np.full((leading.shape[1], len(leading) // TILE), np.inf)
    high, softest = -low, np.zeros(low.shape[1])
    for i in range(len(leading)):
        if inverses[i] > 0:
            softest[i // TILE] = max(softest[i // TILE], inverses[i])
            for axis in range(len(low)):
                low[axis, i // TILE] = min(low[axis, i // TILE], leading[i, axis])
                high[axis, i // TILE] = max(high[axis, i // TILE], leading[i, axis])
    return low, high, softest


@kernel
def _least_costs(
    points: np.ndarray,
    inverses: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    softest: np.ndarray,
) -> np.ndarray:
    """On (point, tile), the least that a merge with any of the tile can cost."""
    bounds = np.zeros((len(points), len(softest)))
    for i in range(len(points)):
        for axis in range(len(low)):
            x = points[i, axis]
            for tile in range(len(softest)):
                gap = max(low[axis, tile] - x, x - high[axis, tile], 0.0)
                bounds[i, tile] += gap * gap
        for tile in range(len(softest)):
            bounds[i, tile] *= (1 - 1e-9) / (inverses[i] + softest[tile])
    return bounds


@lean_kernel
def _keep_cheapest(
    clusters: _Clusters,
    inverses: np.ndarray,
    seekers: np.ndarray,
    tiles: np.ndarray,
    bounds: np.ndarray,
    products: np.ndarray,
) -> None:
    """Note each seeker's cheapest partner so far, among the clusters of `tiles`."""
    members, centres, _, _, least_norms, _, nearest, costs = clusters
    for n in range(len(seekers)):
        i = seekers[n]
        norm, inverse, least = least_norms[i], inverses[i], costs[i]
        for m in range(len(tiles)):
            if bounds[n, tiles[m]] > least:
                continue
            first = tiles[m] * TILE
            row, norms, theirs = (
                products[n, m * TILE :],
                least_norms[first:],
                inverses[first:],
            )
            n_possible = 0  # A count vectorises, where the search below cannot.
            for k in range(TILE):
                n_possible += norm + norms[k] - 2 * row[k] <= least * (
                    inverse + theirs[k]
                )
            for k in range(TILE if n_possible else 0):
                j, softness = first + k, inverse + theirs[k]
                if norm + norms[k] - 2 * row[k] <= least * softness and j != i:
                    squared = 0.0
                    for t in range(centres.shape[1]):
                        squared += (centres[i, t] - centres[j, t]) ** 2
                    # Both break a tie alike, so an even chain pairs up at once.
                    cost, me = squared / softness, members[i]
                    if cost < least or (
                        cost == least and me ^ members[j] < me ^ members[nearest[i]]
                    ):
                        least, nearest[i] = cost, j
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
