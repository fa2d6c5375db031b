"""Weighted k-means. Points are on (coordinate, point), so that loops vectorise."""

import numpy as np

from xocluster.kernels.compiling import kernel

LANES = 256  # points worked on side by side
MOST_STEPS = 200
SETTLED = 1e-5  # the relative fall in the misfit at which the steps stop


@kernel
def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, and its squared distance from that."""
    width, n_points = points.shape
    labels, least = np.zeros(n_points, np.int64), np.full(n_points, np.inf)
    squares = np.empty(LANES)
    for first in range(0, n_points, LANES):
        end = min(first + LANES, n_points)
        own_labels, own_least = labels[first:end], least[first:end]
        for k in range(len(centres)):
            squares[:] = 0.0
            for j in range(width):
                values, centre = points[j][first:end], centres[k, j]
                for lane in range(len(values)):
                    squares[lane] += (values[lane] - centre) ** 2
            for lane in range(len(own_least)):
                is_nearer = squares[lane] < own_least[lane]
                own_labels[lane] = k if is_nearer else own_labels[lane]
                own_least[lane] = squares[lane] if is_nearer else own_least[lane]
    return labels, least


@kernel
def scattered(points: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """A centre for each of the uniform `draws`, chosen as k-means++ does."""
    centres = np.empty((len(draws), len(points)))
    least, odds = np.ones(len(weights)), np.empty(len(weights))
    for k in range(len(draws)):
        total = 0.0
        for i in range(len(odds)):
            total += weights[i] * least[i]
            odds[i] = total
        chosen = 0  # NumPy's search would take long to compile.
        for i in range(len(odds)):
            chosen += odds[i] < draws[k] * total
        for j in range(len(points)):
            centres[k, j] = points[j, chosen]
        squares = nearest(points, centres[k : k + 1])[1]
        for i in range(len(least)):
            least[i] = min(least[i], squares[i]) if k else squares[i]
    return centres


@kernel
def settle(points: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> float:
    """Move the `centres` by Lloyd's steps, and give the weighted sum of squares."""
    sums, totals = np.zeros_like(centres), np.zeros(len(centres))
    before, misfit = np.full(len(weights), -1), np.inf
    for _ in range(MOST_STEPS):
        labels, squares = nearest(points, centres)
        earlier, misfit = misfit, 0.0
        for i in range(len(labels)):
            misfit += weights[i] * squares[i]
            new, old = labels[i], before[i]
            if new != old:  # Few points move, so the sums are kept up, not remade.
                for j in range(len(points)):
                    sums[new, j] += weights[i] * points[j, i]
                    sums[old, j] -= weights[i] * points[j, i] * (old >= 0)
                totals[new] += weights[i]
                totals[old] -= weights[i] * (old >= 0)
        for k in range(len(centres)):
            for j in range(len(points) if totals[k] > 1e-9 else 0):
                centres[k, j] = sums[k, j] / totals[k]
        if earlier - misfit <= SETTLED * misfit:
            break
        before = labels
    return misfit


def settled_starts(
    points: np.ndarray, weights: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The settled centres, and their misfit, from each row of `draws`."""
    centres, misfits = np.empty((*draws.shape, len(points))), np.empty(len(draws))
    for start in range(len(draws)):
        centres[start] = scattered(points, weights, draws[start])
        misfits[start] = settle(points, weights, centres[start])
    return centres, misfits
