"""Euclidean distances between rows, and weighted k-medoids."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from xocluster.kernels.compiling import ZERO, kernel, lean_kernel
from xocluster.kernels.threads import stop_if_asked

BLOCK_VALUES = 1_000_000  # distances that are held at once
LOST_VARIANCE = 1e-4  # the share that shortening the rows may lose
SHORTENED_STEPS = range(64, 2001)  # the lengths of rows for which shortening pays

N_SAMPLES = 4  # on which k-medoids searches
SAMPLE_SIZE = 700  # rows
STARTS = 3  # on each sample
CANDIDATES = 24  # for each cluster, nearest its geometric median
SIDE_BY_SIDE = 32  # candidates that are scored at once
MAX_ROUNDS = 30  # of swaps against all the rows, and one more for each cluster
LEAST_GAIN = 1e-12  # the share of the loss that a swap must save
MEDOID_CANDIDATES = 512  # central rows, among which a given region's medoid is sought


def _blocks(n_rows: int, width: int) -> Iterator[slice]:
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
    if rows.shape[1] not in SHORTENED_STEPS or rows.shape[1] > len(rows):
        return rows
    # Single precision is ample for the choice of axes.
    parts = (rows[part].astype("f4") for part in _blocks(*rows.shape))
    variances, axes = eigh(sum(part.T @ part for part in parts), driver="evd")
    is_kept = variances.cumsum() > LOST_VARIANCE * variances.sum()
    return rows @ axes[:, is_kept] if 0 < is_kept.mean() <= 0.5 else rows


@kernel
def _to_distances(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Turn dot products into distances in place, given both sides' squared norms."""
    for i in range(len(left)):
        for j in range(len(right)):
            products[i, j] = np.sqrt(max(left[i] + right[j] - 2 * products[i, j], 0.0))


@kernel
def two_nearest(
    rows: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its distances to that and the next, exactly."""
    nearest = np.zeros(len(rows), dtype=np.int32)
    first, second = np.full(len(rows), np.inf), np.full(len(rows), np.inf)
    squares, last = np.empty(len(centres) + 3), len(centres) - 1
    for i in range(len(rows)):
        # Four sums at once, so that none waits for its last addition.
        for k in range(0, len(centres), 4):
            row, a, b = rows[i], centres[k], centres[min(k + 1, last)]
            c, d = centres[min(k + 2, last)], centres[min(k + 3, last)]
            to_a = to_b = to_c = to_d = 0.0
            for t in range(len(row)):
                to_a, to_b = to_a + (row[t] - a[t]) ** 2, to_b + (row[t] - b[t]) ** 2
                to_c, to_d = to_c + (row[t] - c[t]) ** 2, to_d + (row[t] - d[t]) ** 2
            squares[k], squares[k + 1] = to_a, to_b
            squares[k + 2], squares[k + 3] = to_c, to_d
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


# Weighted k-medoids, without a matrix of all the distances. A swap search runs on
# several samples. The best result is then improved by swaps with a few candidates, each
# scored against all the rows.


def kmedoids(rows: np.ndarray, weights: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The positions of `k` medoids among centred `rows`, of which `k` must differ."""
    random, trials = np.random.default_rng(seed), []
    size = min(len(rows), max(SAMPLE_SIZE, 10 * k))
    for _ in range(N_SAMPLES):
        sample = np.sort(random.choice(len(rows), size, replace=False))
        matrix = distances(rows[sample], rows[sample])
        trials.append(sample[best_medoids(matrix, weights[sample], k, STARTS, random)])
    best = min(trials, key=lambda medoids: _loss(rows, weights, medoids))
    return _improved(rows, weights, best, np.concatenate(trials))


def best_medoids(
    matrix: np.ndarray, weights: np.ndarray, k: int, n: int, random: np.random.Generator
) -> np.ndarray:
    """The best medoids that `n` swap searches find on a matrix of distances."""
    starts = [_spread_out(matrix, weights, k, random) for _ in range(n)]
    return starts[np.argmin([_swap_search(matrix, weights, start) for start in starts])]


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
            specific, unimproved = changes[best, column], unimproved + 1
            if shared + specific < -LEAST_GAIN * (abs(shared) + specific):
                medoids[best], unimproved = candidate + column, 0
                nearest, first, second = _assigned(matrix, medoids)
                break
        candidate = (candidate + column + 1) % n
    return np.sum(weights * first)


@kernel
def _assigned(
    matrix: np.ndarray, medoids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `two_nearest`, from a matrix of distances."""
    nearest = np.zeros(len(matrix), dtype=np.int32)
    first, second = np.full(len(matrix), np.inf), np.full(len(matrix), np.inf)
    for i in range(len(matrix)):
        for k in range(len(medoids)):
            distance = matrix[i, medoids[k]]
            second[i] = min(second[i], max(distance, first[i]))
            if distance < first[i]:
                nearest[i], first[i] = k, distance
    return nearest, first, second


def _central_rows(
    rows: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int, count: int
) -> list[np.ndarray]:
    """For each group, up to `count` of its rows nearest its geometric median."""
    pulls = weights
    for _ in range(3):  # Weiszfeld's steps
        centres = weighted_means(rows, pulls, groups, n_groups)
        gaps = np.sqrt(squares_to(rows, centres, groups))
        pulls = weights / (gaps + 0.01 * gaps.mean() + np.finfo(float).tiny ** 0.5)
    order = np.lexsort([gaps, groups])
    ends = np.searchsorted(groups[order], np.arange(n_groups + 1))
    return [part[:count] for part in np.split(order, ends[1:-1])]


def _improved(
    rows: np.ndarray, weights: np.ndarray, medoids: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Swap medoids for central rows or for `others`, while that lowers the loss."""
    k = len(medoids)
    for _ in range(MAX_ROUNDS + k):
        stop_if_asked()
        nearest, first, second = two_nearest(rows, rows[medoids])
        if len(empty := np.flatnonzero(np.bincount(nearest, minlength=k) == 0)):
            medoids[empty[0]] = np.argmax(weights * first)
            continue
        near = _central_rows(rows, weights, nearest, k, CANDIDATES)
        candidates = np.unique(np.concatenate([*near, others]))
        changes = np.zeros((k + 1, len(candidates)))
        for part in _blocks(len(rows), len(candidates)):
            gaps = distances(rows[part], rows[candidates])
            assigned = nearest[part], first[part], second[part]
            _add_changes(gaps, 0, weights[part], *assigned, changes)
        changes, loss = changes[:k] + changes[k], float(np.sum(weights * first))
        best, gains = candidates[changes.argmin(axis=1)], changes.min(axis=1)
        if gains.min() > -1e-9 * loss:
            break
        # Try every helpful swap at once, and failing that the best one alone.
        for is_swapped in (gains < 0, np.arange(k) == gains.argmin()):
            trial = np.where(is_swapped, best, medoids)
            if _loss(rows, weights, trial) < loss * (1 - LEAST_GAIN):
                medoids = trial
                break
        else:
            break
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
    """Add how the loss changes if each candidate from `start` on replaces each medoid.

    The last row of `changes` is the part that is the same whichever it replaces.
    """
    shared = changes[-1]
    for i in range(len(gaps)):
        specific, row = changes[nearest[i]], gaps[i, start:]
        weight, least, next_least = weights[i], first[i], second[i]
        for j in range(len(shared)):
            kept = min(row[j], least)
            shared[j] += weight * (kept - least)
            specific[j] += weight * (min(row[j], next_least) - kept)


def medoid(rows: np.ndarray, weights: np.ndarray) -> int:
    """Of the most central rows, the one whose distances to all sum to the least."""
    one_group = np.zeros(len(rows), dtype=np.int64)
    near = np.sort(_central_rows(rows, weights, one_group, 1, MEDOID_CANDIDATES)[0])
    centre, costs = rows[near[0]], np.zeros(len(near))
    for part in _blocks(len(rows), len(near)):
        costs += weights[part] @ distances(rows[part] - centre, rows[near] - centre)
    return near[np.argmax(costs <= costs.min() * (1 + 1e-7))]
