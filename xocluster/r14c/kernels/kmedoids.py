"""Weighted k-medoids without a matrix of all the distances.

A swap search runs on several samples. The best result is then improved by swaps
with a few candidates, each scored against all the rows.
"""

import numpy as np

from xocluster.kernels.compiling import ZERO, kernel, lean_kernel
from xocluster.r14c.kernels.distances import (
    blocks,
    distances,
    squares_to,
    two_nearest,
    weighted_means,
)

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
