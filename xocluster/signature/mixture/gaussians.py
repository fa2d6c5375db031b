"""Means and covariances that are gathered a chunk at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xocluster.errors import InputError, warn
from xocluster.parallel import run_tasks
from xocluster.signature.options import Options


class Moments(NamedTuple):
    """The number of rows, their mean, and their covariance (ddof=0)."""

    n_rows: int
    mean: np.ndarray
    covariance: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """Each column's standard deviation."""
        return np.sqrt(np.diag(self.covariance))


def moments_of(rows: np.ndarray) -> Moments:
    """The moments of one chunk; zeros if it is empty."""
    # A constant column must come out exactly so, which the plain mean does not give.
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


LEAST_LOG = -300.0  # of a probability; smaller numbers are slow to work with

ROUGH_TOLERANCE, MOST_ROUGH_STEPS = 1e-3, 100  # the first in a row's log-likelihood


class Mixture(NamedTuple):
    """Each cluster's weight, mean and covariance."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


class Statistics(NamedTuple):
    """Sums over rows, which add across chunks. Rows are taken from each mean."""

    log_likelihood: float
    counts: np.ndarray
    sums: np.ndarray
    scatters: np.ndarray


def posteriors(rows: np.ndarray, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probability of each cluster, and its log-likelihood."""
    from xocluster.signature.kernels.mixture import _log_densities, _whiteners

    factors = np.linalg.cholesky(mixture.covariances)
    log_roots = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    peaks = np.log(mixture.weights) - log_roots - rows.shape[1] / 2 * np.log(2 * np.pi)
    whiteners = _whiteners(factors, mixture.means)
    logs = _log_densities(np.ascontiguousarray(rows), whiteners, peaks)
    logs -= (best := logs.max(axis=0))
    shares = np.exp(logs.clip(LEAST_LOG)) * (logs > LEAST_LOG)
    shares /= (totals := shares.sum(axis=0))
    return shares.T, best + np.log(totals)


def expectation(rows: np.ndarray, mixture: Mixture) -> Statistics:
    """The sufficient statistics of one chunk."""
    from xocluster.signature.kernels.mixture import _weighted_moments

    rows = np.ascontiguousarray(rows)
    shares, likelihoods = posteriors(rows, mixture)
    moments = _weighted_moments(rows, shares.T, mixture.means)
    sums, scatters = moments[:, -1, :-1], moments[:, :-1, :-1]
    return Statistics(float(likelihoods.sum()), shares.sum(axis=0), sums, scatters)


def total(parts: list[Statistics]) -> Statistics:
    """The statistics of all the chunks together."""
    return Statistics(*(sum(field) for field in zip(*parts, strict=True)))  # type: ignore[arg-type]


def maximisation(found: Statistics, mixture: Mixture, regularization: float) -> Mixture:
    """The next mixture. `regularization` is added to each variance."""
    counts = found.counts + 10 * np.finfo(float).eps  # a cluster may have emptied
    shifts = found.sums / counts[:, None]
    covariances = found.scatters / counts[:, None, None]
    covariances -= shifts[:, :, None] * shifts[:, None, :]
    covariances += regularization * np.eye(shifts.shape[1])
    return Mixture(counts / counts.sum(), mixture.means + shifts, covariances)


def settled(
    rows: np.ndarray, mixture: Mixture, regularization: float
) -> tuple[float, Mixture]:
    """A rough run of EM from `mixture`, after its log-likelihood."""
    before = -np.inf
    for _ in range(MOST_ROUGH_STEPS):
        found = expectation(rows, mixture)
        mixture = maximisation(found, mixture, regularization)
        if found.log_likelihood - before < ROUGH_TOLERANCE * len(rows):
            break
        before = found.log_likelihood
    return found.log_likelihood, mixture


TOLERANCE = 1e-4  # in the log-likelihood of a profile

MAX_ITERATIONS = 500


class Fit(NamedTuple):
    """A mixture, and how well it describes the rows that it was fitted to."""

    mixture: "Mixture"
    log_likelihood: float
    bic: float


def _restart(
    rows: np.ndarray, n_clusters: int, regularization: float, seed: int
) -> tuple[float, "Mixture"]:
    """A rough fit from a k-means start, after its likelihood."""
    from sklearn.cluster import KMeans

    start = KMeans(n_clusters, n_init=1, random_state=seed).fit(rows)
    members = [rows[start.labels_ == number] for number in range(n_clusters)]
    covariances = np.array([moments_of(own).covariance for own in members])
    mixture = Mixture(
        np.bincount(start.labels_) / len(rows),
        np.array([own.mean(axis=0) for own in members]),
        covariances + regularization * np.eye(rows.shape[1]),
    )
    try:
        return settled(rows, mixture, regularization)
    except np.linalg.LinAlgError as error:
        raise InputError(
            f"A cluster's covariance is singular at regularization={regularization:g}. "
            "Raise it, or lower n_clusters."
        ) from error


def converge(chunks: Sequence[Any], start: "Mixture", regularization: float) -> Fit:
    """Run EM from `start`, summing each chunk's sufficient statistics."""
    following, before = start, -np.inf
    for _ in range(MAX_ITERATIONS):
        mixture = following
        found = total(run_tasks(expectation, ((chunk, mixture) for chunk in chunks)))
        n_rows = round(found.counts.sum())
        if abs(found.log_likelihood - before) < TOLERANCE * n_rows:
            break
        following = maximisation(found, mixture, regularization)
        before = found.log_likelihood
    else:
        warn(f"The mixture is unsettled after {MAX_ITERATIONS} steps. Change the seed.")
    n_clusters, width = mixture.means.shape
    n_free = n_clusters * (1 + width + width * (width + 1) // 2) - 1
    bic = -2 * found.log_likelihood + n_free * np.log(n_rows)
    return Fit(mixture, found.log_likelihood, float(bic))


def fit_mixture(
    rows: np.ndarray, chunks: list, options: Options, count: int, seed: int
) -> Fit:
    """Start on the sample `rows`, and converge on all the `chunks`."""
    if len(rows) < count:
        raise InputError(
            f"Only {len(rows)} of the profiles differ, too few for {count} regimes. "
            "Lower n_clusters."
        )
    seeds = np.random.SeedSequence(seed).generate_state(options.restarts).tolist()
    jobs = [(count, options.regularization, each) for each in seeds]
    _, start = max(run_tasks(_restart, jobs, rows), key=lambda found: found[0])
    return converge(chunks, start, options.regularization)
