"""What kind of water the profiles hold, and how many regimes it has.

Distinct waters are separate clouds, each of which one Gaussian fits, and their number
is plain. A continuum shows by Gaussians that touch and yet differ greatly, or by
neighbours that are alike within one Gaussian. It has no number, and is cut for as long
as that pays.
"""

from typing import NamedTuple, Self

import numpy as np

from xocluster.errors import InputError, warn
from xocluster.parallel import run_tasks
from xocluster.signature.mixture.coverage import Coverage
from xocluster.signature.mixture.gaussians import (
    ROUGH,
    Mixture,
    converged,
    gaussians_of,
)
from xocluster.signature.mixture.search import ROUGH_ROWS, Search
from xocluster.signature.mixture.training_set import LEAST_PER_CLUSTER
from xocluster.signature.options import COUNTS, Covariance

SPARE_GAUSSIANS = 2  # that merging starts with, beyond the most regimes
# A gap is the distance between two Gaussians' means, over the sum of their spreads.
EVEN_GAP = 3**0.5  # that of an even spread's halves; a Gaussian's halves have 1.3
CLEAR_GAP = 2.5  # at which under one profile in a hundred is in doubt
WIDE_GAP = 4.5  # which a few dozen profiles of one sea do not show by chance
# Gaussians that overlap gain little log-likelihood for each member by being two. The
# parts of a real sea gain more than this, since it curves.
CONTINUUM_GAIN = 0.75
# Within a real sea's clouds, neighbouring profiles correlate by more than this, beyond
# chance. And many Gaussians gain more than this for each profile, over a few; on an
# even gradient they gain about 2.5.
NEIGHBOURS_ALIKE = 0.1
STRUCTURE_GAIN = 4.0
# A cloud's tail can pass for a water. So one needs either of these, to be counted.
LEAST_SHARE = 0.02
ENOUGH_PROFILES = 15
LEAST_FLOATS = 3  # whose profiles it also needs, unless all the gaps are wide
LEAST_TO_TELL = 100  # profiles; fewer may hide that their waters grade into each other
LEAST_EXPLAINED = 0.03  # the share of a continuum's variance, for each further regime
COUNTING_RESTARTS = 5  # for each number, so that close rivals are ranked rightly


class Water(NamedTuple):
    """Mixtures of each size, and the number of distinct waters; None in a continuum."""

    mixtures: dict[int, Mixture]
    n_distinct: int | None

    @classmethod
    def of(cls, search: Search, coverage: Coverage, most: int) -> Self:
        """Fit more than `most` Gaussians, and merge them two at a time."""
        if len(search.rows) < most:
            raise InputError(
                f"Only {len(search.rows)} of the profiles differ, too few for {most} "
                "regimes. Lower n_clusters."
            )
        rows, ridge = search.rows[:ROUGH_ROWS], search.ridge
        alike = np.ones(len(rows))
        top = max(most, COUNTS[-1]) + SPARE_GAUSSIANS
        top = max(min(top, len(rows) // LEAST_PER_CLUSTER), most)
        mixture = search.compact(top, 1)[0]
        mixtures, likelihoods, pairs = {}, {}, {}
        for count in range(top, 0, -1):
            mixtures[count], likelihoods[count] = converged(
                rows, alike, mixture, ridge, ROUGH
            )
            if count > 1:
                pairs[count] = Pairs.of(mixtures[count], len(rows), ridge)
                shares = mixtures[count].posteriors(rows)[0]
                mixture = gaussians_of(rows, pairs[count].merged(shares), ridge)
        # A float or two can stand a little apart by their sensors' offsets alone.
        per_float = len(rows) / (coverage.platforms.max() + 1) * coverage.are_floats
        differ = [n for n in pairs if pairs[n].differ(LEAST_FLOATS * per_float)]
        n_distinct, n_clear, n_wide = (
            max((n for n in differ if pairs[n].gaps.min() > gap), default=1)
            for gap in (EVEN_GAP, CLEAR_GAP, WIDE_GAP)
        )
        touching = (pairs[n] for n in differ if n > n_clear)
        is_curved = any(pair.gains.min() > CONTINUUM_GAIN for pair in touching)
        has_more = max(likelihoods.values()) - likelihoods[n_wide] > STRUCTURE_GAIN
        is_graded = has_more and _are_alike(rows, mixtures[n_distinct], coverage)
        return cls(mixtures, None if is_curved or is_graded else n_distinct)

    def kind(self, n_profiles: int) -> str:
        """As a model's attrs say it."""
        if self.n_distinct is None:
            return "continuum"
        return "distinct" if n_profiles >= LEAST_TO_TELL else "too few profiles to tell"

    def covariance(self, count: int) -> Covariance:
        """Round, if `count` regimes must cut a cloud somewhere."""
        return "full" if count <= (self.n_distinct or 0) else "round"

    def best_count(self, search: Search, counts: list[int]) -> int:
        """The number of regimes, among rising `counts`."""
        if len(counts) == 1:
            return counts[0]
        if self.n_distinct is None:
            return _count_in_continuum(search, counts)
        if self.n_distinct > counts[-1]:
            warn(
                f"The profiles hold {self.n_distinct} or more distinct waters, but at "
                f"most {counts[-1]} regimes were tried. List more in n_clusters."
            )
        return max((n for n in counts if n <= self.n_distinct), default=counts[0])


def _are_alike(rows: np.ndarray, mixture: Mixture, coverage: Coverage) -> bool:
    """Whether neighbours stray from their regimes' centres in the same way."""
    strays = rows - mixture.means[mixture.labels(rows)]
    shared = np.sum(strays * strays[coverage.neighbours(len(rows))])
    return shared > (NEIGHBOURS_ALIKE + len(rows) ** -0.5) * np.sum(strays**2)


def _count_in_continuum(search: Search, counts: list[int]) -> int:
    jobs = [(count, COUNTING_RESTARTS) for count in (1, *counts)]
    (_, total), *fits = run_tasks(Search.compact, jobs, search)
    costs = []
    for count, (mixture, misfit) in zip(counts, fits, strict=True):
        sizes = np.bincount(mixture.rounded().labels(search.rows), minlength=count)
        is_last_resort = count == 1 or sizes.min() < LEAST_PER_CLUSTER
        costs.append((is_last_resort, misfit / total + LEAST_EXPLAINED * count))
    return counts[costs.index(min(costs))]


class Pairs(NamedTuple):
    """How every two Gaussians of a mixture differ."""

    sizes: np.ndarray  # of each Gaussian, in rows
    losses: np.ndarray  # of total log-likelihood, if the two were one
    gains: np.ndarray  # the same for each member, less what chance would give
    gaps: np.ndarray

    @classmethod
    def of(cls, mixture: Mixture, n_rows: int, ridge: float) -> Self:
        """For a mixture that was fitted to `n_rows`."""
        sizes, covariances = mixture.weights * n_rows, mixture.covariances
        a, b = np.triu_indices(len(sizes), 1)
        both, apart = sizes[a] + sizes[b], mixture.means[a] - mixture.means[b]
        p, q = sizes[a] / both, sizes[b] / both
        merged = np.einsum("n,ni,nj->nij", p * q, apart, apart)
        merged += p[:, None, None] * covariances[a] + q[:, None, None] * covariances[b]
        variances, logs = np.linalg.eigvalsh(merged), np.linalg.slogdet(covariances)[1]
        gains = (np.log(variances).sum(axis=1) - p * logs[a] - q * logs[b]) / 2
        gains += p * np.log(p) + q * np.log(q)
        # This is BIC's charge, for only those directions in which the pair varies.
        width = (1 - ridge / variances).sum(axis=1)
        charges = (1 + width) * (2 + width) / 4 * np.log(1 + both) / both
        # The gap is measured along Fisher's discriminant.
        pooled = covariances[a] + covariances[b]
        axes = np.linalg.solve(pooled, apart[..., None])[..., 0]
        spreads = sum(
            np.sqrt(np.einsum("ni,nij,nj->n", axes, covariances[side], axes))
            for side in (a, b)
        )
        gaps = (axes * apart).sum(axis=1) / (spreads + 1e-300)
        return cls(sizes, gains * both, gains - charges, gaps)

    def differ(self, least_unless_wide: float) -> bool:
        """Whether no two are merely the halves of one cloud."""
        least = np.clip(
            LEAST_SHARE * self.sizes.sum(), LEAST_PER_CLUSTER, ENOUGH_PROFILES
        )
        least = max(least, least_unless_wide * (self.gaps.min() < WIDE_GAP))
        is_large = self.sizes.min() > least - 0.5
        return is_large and self.gaps.min() > EVEN_GAP and self.gains.min() > 0

    def merged(self, shares: np.ndarray) -> np.ndarray:
        """The rows' `shares`, with the two Gaussians that differ least as one."""
        pairs = np.transpose(np.triu_indices(len(shares), 1))
        kept, dropped = pairs[self.losses.argmin()]
        shares[kept] += shares[dropped]
        return np.delete(shares, dropped, axis=0)


def best_mixture(
    search: Search, water: Water, count: int, covariance: Covariance, restarts: int
) -> Mixture:
    """The Gaussians of `count` regimes."""
    if covariance == "round":
        return search.compact(count, restarts)[0]
    return search.likeliest(water.mixtures[count], restarts)
