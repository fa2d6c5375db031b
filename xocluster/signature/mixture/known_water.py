"""The bounds beyond which a profile is in none of a model's regimes."""

from typing import NamedTuple, Self

import numpy as np

from xocluster.signature.mixture.gaussians import Mixture

# New floats stray farther than those of the fit. So the least log-likelihood lies
# `STRETCH` times as far below the fit's median as its `LOW_QUANTILE` does.
LOW_QUANTILE = 0.01
STRETCH = 3.0
TRIMMED = 0.002  # the share of the fit's bottom values that is ignored, at each end
MARGIN = 0.15  # the share of their span that is allowed beyond them
# A regime's radius is set likewise, by a quantile that a stray sea in it cannot move.
FAR_QUANTILE = 0.9
FAR_STRETCH = 5.0
STRAYING = 3.0  # standard deviations along every axis, for a model of format 1


class KnownWater(NamedTuple):
    """A bound that a model's format lacks passes all water."""

    least_log_likelihood: np.ndarray
    # Among many axes, the likelihood alone can pass water that is plainly too cold.
    # So each variable is bounded too, as a feature, at the bottom of the range.
    least_end: np.ndarray = np.array(-np.inf)
    greatest_end: np.ndarray = np.array(np.inf)
    # A Gaussian stretches to hold whatever it was given, however far from its centre.
    radius: np.ndarray = np.array([np.inf])

    @classmethod
    def of_fit(
        cls, rows: np.ndarray, labels: np.ndarray, ends: np.ndarray, mixture: Mixture
    ) -> Self:
        """From the training profiles, with their regimes and bottom values."""
        likelihoods = _left_out_likelihoods(rows, labels, mixture)
        least = _stretched(likelihoods, LOW_QUANTILE, STRETCH)
        seen = [np.quantile(ends, [TRIMMED, 1 - TRIMMED], axis=0)]
        distances = np.linalg.norm(rows - mixture.means[labels], axis=1)
        radius = np.full(
            len(mixture.means), _stretched(distances, FAR_QUANTILE, FAR_STRETCH)
        )
        for regime in np.unique(labels):
            seen.append(ends[labels == regime].mean(axis=0))
            own = _stretched(distances[labels == regime], FAR_QUANTILE, FAR_STRETCH)
            radius[regime] = max(radius[regime], own)
        low, high = np.vstack(seen).min(axis=0), np.vstack(seen).max(axis=0)
        margin = MARGIN * (high - low) + 1e-9 * np.maximum(-low, high)
        return cls(least, low - margin, high + margin, radius + 1e-9)

    @classmethod
    def of_mixture(cls, mixture: Mixture) -> Self:
        """From the mixture alone, since a model of format 1 kept no bounds."""
        volumes = np.linalg.slogdet(2 * np.pi * mixture.covariances)[1] / 2
        lowest_peak = np.min(np.log(mixture.weights) - volumes)
        return cls(lowest_peak - mixture.means.shape[1] * STRAYING**2 / 2)

    def includes(
        self,
        labels: np.ndarray,
        likelihoods: np.ndarray,
        ends: np.ndarray,
        distances: np.ndarray,
    ) -> np.ndarray:
        """Which profiles are within the bounds. `distances` are from their centres."""
        is_inside = ((ends >= self.least_end) & (ends <= self.greatest_end)).all(axis=1)
        is_near = distances <= self.radius.take(labels, mode="clip")
        return (likelihoods >= self.least_log_likelihood) & is_inside & is_near


def _stretched(values: np.ndarray, quantile: float, factor: float) -> np.ndarray:
    """The value `factor` times as far from the median as the `quantile` is."""
    median, outer = np.quantile(values, [0.5, quantile])
    return np.array(median + factor * (outer - median))


def _left_out_likelihoods(
    rows: np.ndarray, labels: np.ndarray, mixture: Mixture
) -> np.ndarray:
    """Each row's log-likelihood, as if the fit had lacked it."""
    likelihoods = mixture.posteriors(rows)[1]
    for regime in np.unique(labels):
        apart = rows[labels == regime] - mixture.means[regime]
        squared = np.sum(apart @ np.linalg.inv(mixture.covariances[regime]) * apart, 1)
        # This is the Sherman–Morrison formula, clipped for a regime's only member.
        left = (1 - (1 + squared) / len(apart)).clip(0.1)
        likelihoods[labels == regime] -= squared * (1 / left - 1) / 2
    return likelihoods
