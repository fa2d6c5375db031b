"""Mixtures of Gaussians, and their fit by expectation-maximisation (EM)."""

from typing import NamedTuple

import numpy as np

from xocluster.errors import InputError
from xocluster.kernels.threads import stop_if_asked

LEAST_LOG = -300.0  # of a probability; smaller numbers are slow to work with
TOLERANCE = 1e-4  # the gain in a row's log-likelihood at which EM stops
ROUGH = 1e-3  # the same, for a run that only has to rank its start
MOST_STEPS = 500


class Moments(NamedTuple):
    """The rows' mean, and their covariance (ddof=0)."""

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """Each column's standard deviation."""
        return np.sqrt(np.diag(self.covariance))

    def of(self, columns: slice) -> "Moments":
        """The moments of some `columns`."""
        return Moments(self.mean[columns], self.covariance[columns, columns])


def moments_of(rows: np.ndarray, weights: np.ndarray) -> Moments:
    """The weighted moments."""
    shares = weights / weights.sum()
    # Counting from the first row gives a constant column a variance of exactly zero.
    centred = rows - rows[0]
    centred -= (shift := shares @ centred)
    centred *= np.sqrt(shares)[:, None]
    return Moments(rows[0] + shift, centred.T @ centred)


class Mixture(NamedTuple):
    """Each cluster's weight, mean and covariance. A round one's covariance is 1 × 1."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def rounded(self) -> "Mixture":
        """With one weight and one variance, so that the nearest mean is likeliest."""
        n_clusters, width = self.means.shape
        variance = self.weights @ np.einsum("kii->k", self.covariances) / width
        equal = np.full(n_clusters, 1 / n_clusters)
        return Mixture(equal, self.means, np.full((n_clusters, 1, 1), variance))

    def taken(self, clusters: np.ndarray) -> "Mixture":
        """With its clusters in another order."""
        return Mixture(*(part[clusters] for part in self))

    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        """The log of each cluster's density times its weight, on (cluster, row)."""
        from scipy.spatial.distance import cdist

        from xocluster.signature.kernels.mixture import log_densities, whiteners_of

        width, log_weights = rows.shape[1], np.log(self.weights)
        if self.covariances.shape[-1] == 1:
            variances = self.covariances[:, 0]
            peaks = log_weights[:, None] - width / 2 * np.log(2 * np.pi * variances)
            return peaks - cdist(self.means, rows, "sqeuclidean") / (2 * variances)
        factors = np.linalg.cholesky(self.covariances)
        log_roots = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        peaks = log_weights - log_roots - width / 2 * np.log(2 * np.pi)
        whiteners = whiteners_of(factors, self.means)
        return log_densities(np.ascontiguousarray(rows), whiteners, peaks)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """Each row's likeliest cluster."""
        return self.log_densities(rows).argmax(axis=0)

    def posteriors(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities on (cluster, row), and each row's log-likelihood."""
        logs = self.log_densities(rows)
        logs -= (best := logs.max(axis=0))
        shares = np.exp(logs.clip(LEAST_LOG)) * (logs > LEAST_LOG)
        shares /= (totals := shares.sum(axis=0))
        return shares, best + np.log(totals)

    def bic(self, log_likelihood: float, n_rows: int) -> float:
        """The Bayesian information criterion, from the rows' total log-likelihood."""
        n_clusters, width = self.means.shape
        n_free = n_clusters * (1 + width + width * (width + 1) // 2) - 1
        return float(-2 * log_likelihood + n_free * np.log(n_rows))


def gaussians_of(rows: np.ndarray, shares: np.ndarray, ridge: float) -> Mixture:
    """A Gaussian for each row of weights in `shares`; `ridge` adds to its variances."""
    from xocluster.signature.kernels.mixture import weighted_moments

    counts = shares.sum(axis=1) + 10 * np.finfo(float).eps  # A cluster may be empty.
    means = shares @ rows / counts[:, None]
    covariances = weighted_moments(rows, shares, means) / counts[:, None, None]
    covariances += ridge * np.eye(rows.shape[1])
    return Mixture(counts / counts.sum(), means, covariances)


def converged(
    rows: np.ndarray,
    weights: np.ndarray,
    mixture: Mixture,
    ridge: float,
    tolerance: float = TOLERANCE,
) -> tuple[Mixture, float]:
    """The mixture that EM leads to, and the rows' mean log-likelihood under it."""
    before = -np.inf
    for _ in range(MOST_STEPS):
        stop_if_asked()
        try:
            shares, likelihoods = mixture.posteriors(rows)
        except np.linalg.LinAlgError as error:
            raise InputError(
                f"A cluster's covariance is singular at regularization={ridge:g}. "
                "Raise it, or lower n_clusters."
            ) from error
        likelihood = float(weights @ likelihoods / weights.sum())
        if abs(likelihood - before) < tolerance:
            break
        mixture, before = gaussians_of(rows, shares * weights, ridge), likelihood
    return mixture, likelihood
