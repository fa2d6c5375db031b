"""Gaussians with full covariances, fitted a chunk at a time.

A mixture is fitted by expectation-maximisation (EM). Rough runs from several starts
are tried on a sample, and the likeliest is then run on all the chunks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xocluster.errors import InputError, warn
from xocluster.parallel import run_tasks
from xocluster.signature.options import Options

LEAST_LOG = -300.0  # of a probability; smaller numbers are slow to work with
TOLERANCE = 1e-4  # the change in a row's log-likelihood at which EM stops
MOST_STEPS = 500
ROUGH_TOLERANCE = 1e-3  # the same, for a rough run
MOST_ROUGH_STEPS = 100


class Moments(NamedTuple):
    """The number of rows, their mean, and their covariance (ddof=0)."""

    n_rows: int
    mean: np.ndarray
    covariance: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """Each column's standard deviation."""
        return np.sqrt(np.diag(self.covariance))

    def of_first(self, n: int) -> "Moments":
        """The moments of the first `n` columns."""
        return Moments(self.n_rows, self.mean[:n], self.covariance[:n, :n])


def moments_of(rows: np.ndarray) -> Moments:
    """The moments of one chunk; zeros if it is empty."""
    # Counting from the first row gives a constant column a variance of exactly zero.
    origin = rows[:1].sum(axis=0)
    centred = rows - origin
    shift = centred.sum(axis=0) / max(len(rows), 1)
    centred -= shift
    return Moments(len(rows), origin + shift, centred.T @ centred / max(len(rows), 1))


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of all the chunks together."""
    counts = np.array([part.n_rows for part in parts])
    shares = counts / max(counts.sum(), 1)
    means = np.array([part.mean for part in parts])
    mean = shares @ means
    covariance = (means - mean).T * shares @ (means - mean)
    for share, part in zip(shares, parts, strict=True):
        covariance += share * part.covariance
    return Moments(int(counts.sum()), mean, covariance)


class Mixture(NamedTuple):
    """Each cluster's weight, mean and covariance."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


class MixtureFit(NamedTuple):
    """A mixture, and the total log-likelihood of the rows that it was fitted to."""

    mixture: Mixture
    log_likelihood: float

    def bic(self, n_rows: int) -> float:
        """The Bayesian information criterion."""
        n_clusters, width = self.mixture.means.shape
        n_free = n_clusters * (1 + width + width * (width + 1) // 2) - 1
        return float(-2 * self.log_likelihood + n_free * np.log(n_rows))


class SufficientStatistics(NamedTuple):
    """Sums over rows, which add across chunks. Rows count from each cluster's mean."""

    log_likelihood: float
    counts: np.ndarray
    sums: np.ndarray
    scatters: np.ndarray


def posteriors(rows: np.ndarray, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probability of each cluster, and its log-likelihood."""
    from xocluster.signature.kernels.mixture import log_densities, whiteners_of

    factors = np.linalg.cholesky(mixture.covariances)
    log_roots = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    peaks = np.log(mixture.weights) - log_roots - rows.shape[1] / 2 * np.log(2 * np.pi)
    whiteners = whiteners_of(factors, mixture.means)
    logs = log_densities(np.ascontiguousarray(rows), whiteners, peaks)
    logs -= (best := logs.max(axis=0))
    shares = np.exp(logs.clip(LEAST_LOG)) * (logs > LEAST_LOG)
    shares /= (totals := shares.sum(axis=0))
    return shares.T, best + np.log(totals)


def expectation(rows: np.ndarray, mixture: Mixture) -> SufficientStatistics:
    """The statistics of one chunk."""
    from xocluster.signature.kernels.mixture import weighted_moments

    rows = np.ascontiguousarray(rows)
    shares, likelihoods = posteriors(rows, mixture)
    moments = weighted_moments(rows, shares.T, mixture.means)
    sums, scatters = moments[:, -1, :-1], moments[:, :-1, :-1]
    return SufficientStatistics(likelihoods.sum(), shares.sum(axis=0), sums, scatters)


def total(parts: list[SufficientStatistics]) -> SufficientStatistics:
    """The statistics of all the chunks together."""
    return SufficientStatistics._make(map(sum, zip(*parts, strict=True)))


def maximisation(
    statistics: SufficientStatistics, mixture: Mixture, regularization: float
) -> Mixture:
    """The next mixture. `regularization` is added to each variance."""
    counts = statistics.counts + 10 * np.finfo(float).eps  # A cluster may be empty.
    shifts = statistics.sums / counts[:, None]
    covariances = statistics.scatters / counts[:, None, None]
    covariances -= shifts[:, :, None] * shifts[:, None, :]
    covariances += regularization * np.eye(shifts.shape[1])
    return Mixture(counts / counts.sum(), mixture.means + shifts, covariances)


def rough_fit(rows: np.ndarray, mixture: Mixture, regularization: float) -> MixtureFit:
    """A short run of EM from `mixture`, on rows in memory."""
    before = -np.inf
    for _ in range(MOST_ROUGH_STEPS):
        statistics = expectation(rows, mixture)
        mixture = maximisation(statistics, mixture, regularization)
        if statistics.log_likelihood - before < ROUGH_TOLERANCE * len(rows):
            break
        before = statistics.log_likelihood
    return MixtureFit(mixture, statistics.log_likelihood)


def fit_mixture(
    rows: np.ndarray, chunks: list[Any], options: Options, count: int, seed: int
) -> MixtureFit:
    """Start `count` Gaussians on the sample `rows`, and converge on the `chunks`."""
    if len(rows) < count:
        raise InputError(
            f"Only {len(rows)} of the profiles differ, too few for {count} regimes. "
            "Lower n_clusters."
        )
    seeds = np.random.SeedSequence(seed).generate_state(options.restarts).tolist()
    jobs = [(count, options.regularization, start_seed) for start_seed in seeds]
    starts = run_tasks(_fit_from_k_means, jobs, rows)
    following, before = max(starts, key=lambda fit: fit.log_likelihood).mixture, -np.inf
    for _ in range(MOST_STEPS):
        mixture = following
        statistics = total(run_tasks(expectation, ((c, mixture) for c in chunks)))
        n_rows = round(statistics.counts.sum())
        if abs(statistics.log_likelihood - before) < TOLERANCE * n_rows:
            break
        following = maximisation(statistics, mixture, options.regularization)
        before = statistics.log_likelihood
    else:
        warn(f"The mixture is unsettled after {MOST_STEPS} steps. Change the seed.")
    return MixtureFit(mixture, float(statistics.log_likelihood))


def _fit_from_k_means(
    rows: np.ndarray, count: int, regularization: float, seed: int
) -> MixtureFit:
    from sklearn.cluster import KMeans

    labels = KMeans(count, n_init=1, random_state=seed).fit(rows).labels_
    clusters = [rows[labels == number] for number in range(count)]
    covariances = np.array([moments_of(cluster).covariance for cluster in clusters])
    start = Mixture(
        np.bincount(labels) / len(rows),
        np.array([cluster.mean(axis=0) for cluster in clusters]),
        covariances + regularization * np.eye(rows.shape[1]),
    )
    try:
        return rough_fit(rows, start, regularization)
    except np.linalg.LinAlgError as error:
        raise InputError(
            f"A cluster's covariance is singular at regularization={regularization:g}. "
            "Raise it, or lower n_clusters."
        ) from error
