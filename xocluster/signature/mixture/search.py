"""The best regimes of a given number, in all the floats and in resamples of them.

Real water is mostly a continuum. Gaussians of any shape fit one about equally well in
many ways, and other floats favour another. Round ones of one size, which are those of
k-means, cut it in much the same places each time.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from xocluster.parallel import run_tasks
from xocluster.signature.mixture.coverage import LEAST_PLATFORMS
from xocluster.signature.mixture.gaussians import (
    ROUGH,
    Mixture,
    converged,
    gaussians_of,
)
from xocluster.signature.mixture.training_set import TrainingSet
from xocluster.stats import thirds

N_CELLS = 400  # small groups of like profiles, which stand in for them in a search
TRIALS = 20  # on the cells, for each start that is then run on the profiles
ROUGH_ROWS = 3000  # profiles, on which the starts of EM are ranked
N_ROUNDS = 8  # of three refits; with fewer, a robustness of 0.95 allows no dissent
REFIT_EFFORT = 0.2  # the share of the `restarts` that a refit has


@dataclass(frozen=True)
class Search:
    """Shuffled rows with their weights, and the cell that each is in."""

    rows: np.ndarray
    weights: np.ndarray
    cells: np.ndarray
    ridge: float
    seed: int

    @classmethod
    def of(cls, training: TrainingSet) -> Self:
        """On all the `training` set."""
        from xocluster.signature.kernels.centres import nearest, scattered

        rows, weights, options = training.rows, training.weights, training.options
        points = np.ascontiguousarray(rows.T)
        draws = np.random.default_rng(options.seed).random(min(N_CELLS, len(rows)))
        cells = nearest(points, scattered(points, weights, draws))[0]
        return cls(rows, weights, cells, options.regularization, options.seed)

    def among(
        self, kept: np.ndarray | slice, weights: np.ndarray, seed: int
    ) -> "Search":
        """On some of the rows, with other `weights`."""
        return Search(self.rows[kept], weights, self.cells[kept], self.ridge, seed)

    def compact(self, count: int, restarts: int) -> tuple[Mixture, float]:
        """The Gaussians of the most compact groups, and their sum of squares."""
        from xocluster.signature.kernels.centres import settle

        starts, misfits = self._starts(count, TRIALS * restarts)
        ranked = np.unique((misfits / (misfits.max() or 1)).round(9), True)[1]
        starts, points = starts[ranked[:restarts]], np.ascontiguousarray(self.rows.T)
        misfits = np.array([settle(points, self.weights, start) for start in starts])
        return self._around(starts[misfits.argmin()]), misfits.min()

    def likeliest(self, guess: Mixture, restarts: int) -> Mixture:
        """The best that EM leads to, from a `guess` or from compact groups."""
        few = self.among(slice(ROUGH_ROWS), self.weights[:ROUGH_ROWS], self.seed)
        starts = [guess, *map(few._around, few._starts(len(guess.means), restarts)[0])]
        fits = [converged(few.rows, few.weights, s, self.ridge, ROUGH) for s in starts]
        best = max(fits, key=lambda fit: fit[1])[0]
        return converged(self.rows, self.weights, best, self.ridge)[0]

    def _starts(self, count: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The centres that k-means finds on the cells `n` times, and their misfits."""
        from xocluster.signature.kernels.centres import settled_starts

        totals = np.bincount(self.cells, self.weights)
        sums = np.array(
            [np.bincount(self.cells, self.weights * x) for x in self.rows.T]
        )
        means = np.ascontiguousarray(sums[:, totals > 0] / totals[totals > 0])
        draws = np.random.default_rng([self.seed, count]).random((n, count))
        return settled_starts(means, totals[totals > 0], draws)

    def _around(self, centres: np.ndarray) -> Mixture:
        """The Gaussian of the rows that are nearest to each centre."""
        from xocluster.signature.kernels.centres import nearest

        labels = nearest(np.ascontiguousarray(self.rows.T), centres)[0]
        is_member = labels == np.arange(len(centres))[:, None]
        return gaussians_of(self.rows, is_member * self.weights, self.ridge)


class Refit(NamedTuple):
    """Regimes that were found in some of the floats, numbered as those of all."""

    mixture: Mixture  # that labels profiles
    agreement: float  # the share of all the profiles that keep their label
    held_out_likelihood: float  # the other floats' part of the mean of all


def labelling(mixture: Mixture, covariance: str | None) -> Mixture:
    """The mixture that labels profiles, from that of the regimes' own Gaussians."""
    return mixture.rounded() if covariance == "round" else mixture


def refit(
    search: Search, training: TrainingSet, mixture: Mixture, covariance: str
) -> list[Refit]:
    """Find the regimes of `mixture` again, many times, in two thirds of the floats."""
    random, coverage = np.random.default_rng(search.seed), training.coverage
    units = coverage.platforms
    if units.max() + 1 < LEAST_PLATFORMS:  # The others have no usable profiles.
        units = np.arange(len(units))
    restarts = int(np.ceil(REFIT_EFFORT * training.options.restarts))
    jobs = [
        (kept, coverage.weights(kept), random.integers(2**32), restarts)
        for kept in thirds(units, N_ROUNDS, random)
    ]
    labels = labelling(mixture, covariance).labels(search.rows)
    return run_tasks(
        _refit, jobs, search, mixture, covariance, labels, coverage.cell_areas
    )


def _refit(
    search: Search,
    whole: Mixture,
    covariance: str,
    labels: np.ndarray,
    cell_areas: np.ndarray,
    kept: np.ndarray,
    weights: np.ndarray,
    seed: int,
    restarts: int,
) -> Refit:
    from scipy.optimize import linear_sum_assignment

    count, own = len(whole.means), search.among(kept, weights, seed)
    if covariance == "round":
        found = own.compact(count, restarts)[0]
    else:
        found = own.likeliest(whole, restarts)
    mixture = labelling(found, covariance)
    # Regimes are paired in the refit's own floats, since it knows no other water.
    found_labels = mixture.labels(search.rows)
    pairs = (labels * count + found_labels)[kept]
    shared = np.bincount(pairs, cell_areas[kept], count**2).reshape(count, count)
    partners = linear_sum_assignment(shared, maximize=True)[1]
    held_out = found.posteriors(search.rows[~kept])[1] * search.weights[~kept]
    return Refit(
        mixture.taken(partners),
        cell_areas[partners[labels] == found_labels].sum() / cell_areas.sum(),
        held_out.sum() / search.weights.sum(),
    )
