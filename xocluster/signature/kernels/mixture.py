"""The inner loops of expectation-maximisation, for full covariances."""

import numpy as np

from xocluster.kernels.compiling import kernel

LANES = 128  # rows worked on side by side
# A row adds nothing to a cluster in which its probability is below rounding.
NEGLIGIBLE = 1e-16


@kernel
def whiteners_of(factors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The inverses of Cholesky `factors`, padded, with a last column that centres."""
    n_clusters, width = means.shape
    whiteners = np.zeros((n_clusters, width, width + 4))
    for k in range(n_clusters):
        for i in range(width):
            row = whiteners[k, i]
            row[i], row[-1] = 1.0, -means[k, i]
            for j in range(i):
                factor, earlier = factors[k, i, j], whiteners[k, j]
                for column in range(len(row)):
                    row[column] -= factor * earlier[column]
            for column in range(len(row)):
                row[column] /= factors[k, i, i]
    return whiteners


@kernel
def log_densities(
    rows: np.ndarray, whiteners: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    """The log of each cluster's density times its weight, on (cluster, row)."""
    (n_rows, width), n_clusters = rows.shape, len(whiteners)
    logs, block = np.empty((n_clusters, n_rows)), np.zeros((width + 3, LANES))
    whitened, squares = np.empty(LANES), np.empty(LANES)
    for first in range(0, n_rows, LANES):
        count = min(LANES, n_rows - first)
        for lane in range(count):
            for j in range(width):
                block[j, lane] = rows[first + lane, j]
        for k in range(n_clusters):
            squares[:] = 0.0
            for i in range(width):
                whitened[:] = whiteners[k, i, -1]
                for j in range(0, i + 1, 4):  # Four at a time need fewer stores.
                    a, b = whiteners[k, i, j], whiteners[k, i, j + 1]
                    c, d = whiteners[k, i, j + 2], whiteners[k, i, j + 3]
                    for lane in range(LANES):
                        whitened[lane] += (
                            a * block[j, lane] + b * block[j + 1, lane]
                        ) + (c * block[j + 2, lane] + d * block[j + 3, lane])
                for lane in range(LANES):
                    squares[lane] += whitened[lane] * whitened[lane]
            for lane in range(count):
                logs[k, first + lane] = peaks[k] - squares[lane] / 2
    return logs


@kernel
def weighted_moments(
    rows: np.ndarray, shares: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Each cluster's weighted sums of products of the rows, less its mean."""
    n_clusters, width = means.shape
    moments = np.zeros((n_clusters, width, width))
    batch, members = np.empty((LANES, width)), np.empty(len(rows), np.uint32)
    for k in range(n_clusters):
        n_members = 0
        for row in range(len(rows)):
            members[n_members] = row
            n_members += shares[k, row] > NEGLIGIBLE
        for first in range(0, n_members, LANES):
            count = min(LANES, n_members - first)
            for place in range(count):
                row = members[first + place]
                root = np.sqrt(shares[k, row])
                for j in range(width):
                    batch[place, j] = root * (rows[row, j] - means[k, j])
            products = batch[:count].T @ batch[:count]
            for i in range(width):
                for j in range(width):
                    moments[k, i, j] += products[i, j]
    return moments
