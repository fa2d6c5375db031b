"""Euclidean distances between rows, a block at a time."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import numpy as np

from xocluster.kernels.compiling import ZERO, kernel, lean_kernel
from xocluster.kernels.threads import map_in_threads, serial_blas
from xocluster.kernels.union_find import find_root
from xocluster.parallel import counted

BLOCK_VALUES = 1_000_000
LOST_VARIANCE = 1e-4
LEAST_SHORTENED, MOST_SHORTENED = 64, 2000  # steps, between which that pays


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Stretches of rows that each make about `BLOCK_VALUES` of this `width`."""
    step = max(BLOCK_VALUES // max(width, 1), 16)
    return (slice(first, first + step) for first in range(0, n_rows, step))


def squared_norms(rows: np.ndarray) -> np.ndarray:
    """Each row's squared length."""
    return np.einsum("ij,ij->i", rows, rows)


def distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """On (row, other), by dot products. Centre the data first, or digits are lost."""
    products = rows @ others.T
    _to_distances(products, squared_norms(rows), squared_norms(others))
    return products


def shortened(rows: np.ndarray) -> np.ndarray:
    """Centred rows on their leading principal axes, if that halves their length.

    Series of a run vary together, so a few axes keep nearly all of every distance.
    """
    if not LEAST_SHORTENED <= rows.shape[1] <= min(len(rows), MOST_SHORTENED):
        return rows
    variances, axes = np.linalg.eigh(rows.T @ rows)
    is_kept = variances.cumsum() > LOST_VARIANCE * variances.sum()
    return rows @ axes[:, is_kept] if 0 < is_kept.mean() <= 0.5 else rows


@kernel
def _to_distances(products: np.ndarray, own: np.ndarray, others: np.ndarray) -> None:
    for i in range(len(own)):
        for j in range(len(others)):
            products[i, j] = np.sqrt(max(own[i] + others[j] - 2 * products[i, j], 0.0))


@kernel
def two_nearest(
    rows: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its distances to that and the next, exactly."""
    nearest = np.zeros(len(rows), dtype=np.int32)
    first, second = np.full(len(rows), np.inf), np.full(len(rows), np.inf)
    columns, squares = centres.T.copy(), np.empty(len(centres))
    for i in range(len(rows)):
        squares[:] = 0.0
        for t in range(rows.shape[1]):
            for k in range(len(centres)):
                squares[k] += (rows[i, t] - columns[t, k]) ** 2
        for k in range(len(centres)):
            if squares[k] < first[i]:
                nearest[i], first[i], second[i] = k, squares[k], first[i]
            else:
                second[i] = min(second[i], squares[k])
    return nearest, np.sqrt(first), np.sqrt(second)


@kernel
def weighted_means(
    rows: np.ndarray, weights: np.ndarray, groups: np.ndarray, n: int
) -> np.ndarray:
    """The mean row of each of `n` groups; a negative group is left out."""
    sums, totals = np.zeros((n, rows.shape[1])), np.zeros((n, 1))
    for i in range(len(rows)):
        if groups[i] >= 0:
            totals[groups[i], 0] += weights[i]
            for t in range(rows.shape[1]):
                sums[groups[i], t] += weights[i] * rows[i, t]
    return sums / totals


@kernel
def squares_to(rows: np.ndarray, centres: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's squared distance to its group's centre."""
    squares = np.zeros(len(rows))
    for i in range(len(rows)):
        total, centre = 0.0, centres[groups[i]]
        for t in range(rows.shape[1]):
            total += (rows[i, t] - centre[t]) ** 2
        squares[i] = total
    return squares


def equal_rows(rows: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it."""
    keys = np.zeros(len(rows), dtype=np.uint64)
    _hash_rows(rows.view(np.uint64), keys)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first[which]


@kernel
def _hash_rows(bits: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(bits)):
        key = np.uint64(0)
        for word in bits[i]:
            key = (key ^ word) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(32)
        keys[i] = key


SAMPLE_SIZE = 700
N_SAMPLES = 4
STARTS = 3  # on each sample
CANDIDATES = 24  # for each cluster, nearest its geometric median
SIDE_BY_SIDE = 32  # candidates that are scored at once
MAX_ROUNDS = 30
LEAST_GAIN = 1e-12


def kmedoids(rows: np.ndarray, weights: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The positions of `k` medoids among centred `rows`, of which `k` must differ."""
    random, found = np.random.default_rng(seed), []
    size = min(len(rows), max(SAMPLE_SIZE, 10 * k))
    for _ in range(N_SAMPLES):
        sample = np.sort(random.choice(len(rows), size, replace=False))
        matrix, own = distances(rows[sample], rows[sample]), weights[sample]
        found.append(sample[searched(matrix, own, k, STARTS, random)])
    medoids = min(found, key=lambda each: _loss(rows, weights, each))
    return _improved(rows, weights, medoids, np.concatenate(found))


def searched(
    matrix: np.ndarray, weights: np.ndarray, k: int, n: int, random: np.random.Generator
) -> np.ndarray:
    """The best medoids that `n` swap searches find on a matrix of distances."""
    starts = [_spread_out(matrix, weights, k, random) for _ in range(n)]
    return starts[np.argmin([_swap_search(matrix, weights, each) for each in starts])]


def _loss(rows: np.ndarray, weights: np.ndarray, medoids: np.ndarray) -> float:
    return float(np.sum(weights * two_nearest(rows, rows[medoids])[1]))


def _spread_out(
    matrix: np.ndarray, weights: np.ndarray, k: int, random: np.random.Generator
) -> np.ndarray:
    """A start in which each medoid is drawn in proportion to its distance so far."""
    medoids, gap = [], np.ones(len(matrix))
    for _ in range(k):
        odds = np.cumsum(weights * gap)
        medoids.append(np.searchsorted(odds, random.random() * odds[-1]))
        gap = matrix[medoids].min(axis=0)
    return np.array(medoids)


@kernel
def _swap_search(matrix: np.ndarray, weights: np.ndarray, medoids: np.ndarray) -> float:
    """Make each swap that helps as it is found, until none does; give the loss.

    A medoid's distances are always read from its column. Rounding makes its row differ,
    and a swap with itself would then seem to help for ever.
    """
    n, k = len(matrix), len(medoids)
    nearest, first, second = _assigned(matrix, medoids)
    candidate = unimproved = ZERO
    while unimproved < n:
        changes = np.zeros((k + 1, min(SIDE_BY_SIDE, n - candidate)))
        _add_changes(matrix, candidate, weights, nearest, first, second, changes)
        for column in range(changes.shape[1]):
            best, shared = np.argmin(changes[:k, column]), changes[k, column]
            own, unimproved = changes[best, column], unimproved + 1
            if shared + own < -LEAST_GAIN * (abs(shared) + own):
                medoids[best], unimproved = candidate + column, 0
                nearest, first, second = _assigned(matrix, medoids)
                break
        candidate = (candidate + column + 1) % n
    return np.sum(weights * first)


@kernel
def _assigned(
    matrix: np.ndarray, medoids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nearest = np.zeros(len(matrix), dtype=np.int32)
    first, second = np.full(len(matrix), np.inf), np.full(len(matrix), np.inf)
    for i in range(len(matrix)):
        for k in range(len(medoids)):
            distance = matrix[i, medoids[k]]
            second[i] = min(second[i], max(distance, first[i]))
            if distance < first[i]:
                nearest[i], first[i] = k, distance
    return nearest, first, second


def central_rows(
    rows: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int, count: int
) -> list[np.ndarray]:
    """For each group, up to `count` of its rows nearest its geometric median."""
    pulls = weights
    for _ in range(3):  # Weiszfeld's steps
        gaps = np.sqrt(
            squares_to(rows, weighted_means(rows, pulls, groups, n_groups), groups)
        )
        pulls = weights / (gaps + 0.01 * gaps.mean() + np.finfo(float).tiny ** 0.5)
    order = np.lexsort([gaps, groups])
    ends = np.searchsorted(groups[order], np.arange(n_groups + 1))
    return [part[:count] for part in np.split(order, ends[1:-1])]


def _improved(
    rows: np.ndarray, weights: np.ndarray, medoids: np.ndarray, others: np.ndarray
) -> np.ndarray:
    k = len(medoids)
    for _ in range(MAX_ROUNDS + k):
        nearest, first, second = two_nearest(rows, rows[medoids])
        if len(empty := np.flatnonzero(np.bincount(nearest, minlength=k) == 0)):
            medoids[empty[0]] = np.argmax(weights * first)
            continue
        near = central_rows(rows, weights, nearest, k, CANDIDATES)
        candidates = np.unique(np.concatenate([*near, others]))
        changes = np.zeros((k + 1, len(candidates)))
        for part in blocks(len(rows), len(candidates)):
            gaps = distances(rows[part], rows[candidates])
            _add_changes(
                gaps,
                0,
                weights[part],
                nearest[part],
                first[part],
                second[part],
                changes,
            )
        changes, loss = changes[:k] + changes[k], float(np.sum(weights * first))
        best, gains = candidates[changes.argmin(axis=1)], changes.min(axis=1)
        trials = [
            np.where(gains < 0, best, medoids),
            np.where(np.arange(k) == gains.argmin(), best, medoids),
        ]
        better = (
            t for t in trials if _loss(rows, weights, t) < loss * (1 - LEAST_GAIN)
        )
        if gains.min() > -1e-9 * loss or (trial := next(better, None)) is None:
            break
        medoids = trial
    return medoids


@lean_kernel
def _add_changes(
    gaps: np.ndarray,
    start: int,
    weights: np.ndarray,
    nearest: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    changes: np.ndarray,
) -> None:
    """What each candidate from `start` on changes in place of each medoid.

    The last row of `changes` is what it changes in place of any.
    """
    shared = changes[-1]
    for i in range(len(gaps)):
        own, row = changes[nearest[i]], gaps[i, start:]
        weight, least, next_least = weights[i], first[i], second[i]
        for j in range(len(shared)):
            kept = min(row[j], least)
            shared[j] += weight * (kept - least)
            own[j] += weight * (min(row[j], next_least) - kept)


def medoids_of(
    rows: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """Each group's medoid, among its 512 most central rows."""
    medoids = np.empty(n_groups, dtype=np.int64)
    for group, near in enumerate(central_rows(rows, weights, groups, n_groups, 512)):
        near, members = np.sort(near), np.flatnonzero(groups == group)
        centre, costs = rows[near[0]], np.zeros(len(near))
        for part in blocks(len(members), len(near)):
            own = members[part]
            costs += weights[own] @ distances(rows[own] - centre, rows[near] - centre)
        medoids[group] = near[np.argmax(costs <= costs.min() * (1 + 1e-7))]
    return medoids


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
