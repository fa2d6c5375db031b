"""What the cruises' own errors could add to a change in fractions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xocluster.watermass.omp.end_members import TEMPERATURES
from xocluster.watermass.omp.mixing_model import MixingModel, Observed, solve

DEEP = 2000.0  # m; water below it is taken not to change, for its temperature
# A late bottle is compared with this many early ones, nearest in these units.
NEIGHBOURS, FARTHEST = 12, 3.0
DEGREES, METRES, KELVINS = 2.0, 1000.0, 0.2
LEAST_BOTTLES = 10
DRAWS = 24


class Accuracy(NamedTuple):
    """Of a tracer on a good cruise, in its standard units."""

    bottle: float  # the standard deviation of one measurement
    cruise: float  # the offset between two cruises, where it cannot be measured


ACCURACIES = {
    **dict.fromkeys(("temperature", *TEMPERATURES), Accuracy(0.001, 0.002)),
    **dict.fromkeys(
        ("practical_salinity", "absolute_salinity"), Accuracy(0.001, 0.005)
    ),
    "oxygen": Accuracy(0.4, 2.0),
    "nitrate": Accuracy(0.08, 0.6),
    "phosphate": Accuracy(0.008, 0.04),
    "silicate": Accuracy(0.4, 2.0),
    "alkalinity": Accuracy(1.2, 4.0),
    "dic": Accuracy(1.2, 4.0),
}
UNKNOWN = Accuracy(0.0, 0.0)


@dataclass(frozen=True)
class Bottles:
    """Those of one section in one period, and the problem that they were put to."""

    mixing: MixingModel
    incomplete: bool
    observed: Observed
    place: np.ndarray  # degrees along the section, and depth

    def effects(self, shifts: list[np.ndarray]) -> np.ndarray:
        """On (bottle, shift, mass): how the fractions move with each shift."""

        def solved(shift: np.ndarray | float) -> np.ndarray:
            own = self.observed._replace(tracers=self.observed.tracers + shift)
            return solve(self.mixing, own, self.incomplete).fraction

        return np.stack([*map(solved, shifts)], axis=1) - solved(0)[:, None]

    def noise(self, seed: int) -> np.ndarray:
        """`DRAWS` sets of errors of measurement, on (draw, bottle, tracer)."""
        spread = [ACCURACIES.get(name, UNKNOWN).bottle for name in self.mixing.tracers]
        shape = (DRAWS, *self.observed.tracers.shape)
        # Dealt in an order of the bottles' own, so that the caller's does not matter.
        rank = np.lexsort([*self.observed.tracers.T, *self.place.T]).argsort()
        return np.random.default_rng(seed).normal(0, spread, shape)[:, rank]


def deep_offsets(early: Bottles, late: Bottles) -> np.ndarray:
    """Each tracer's median of late minus early in deep water; NaN if that is too rare.

    Bottles are compared at equal temperature, so that water that has moved up, down or
    along its line of mixing shows no offset.
    """
    from scipy.spatial import KDTree

    tracers = early.mixing.tracers
    offsets = np.full(len(tracers), np.nan)
    thermal = [k for k, name in enumerate(tracers) if name.endswith("temperature")][:1]
    scale = np.array([DEGREES, METRES, KELVINS])[: 2 + len(thermal)]
    for k in set(range(len(tracers))) - set(thermal):
        (before, old), (after, new) = (
            _deep(each, k, thermal) for each in (early, late)
        )
        if min(len(old), len(new)) < max(NEIGHBOURS, LEAST_BOTTLES):
            continue
        before, after = before / scale, after / scale
        distance, nearest = KDTree(before).query(after, NEIGHBOURS)
        # A line through the neighbours, in temperature or else in depth.
        x, y = before[nearest, -1] - after[:, -1:], old[nearest]
        centred = x - x.mean(axis=1, keepdims=True)
        slope = (centred * y).sum(axis=1) / ((centred**2).sum(axis=1) + 1e-3)
        differences = new - (y.mean(axis=1) - slope * x.mean(axis=1))
        if (is_near := np.median(distance, axis=1) < FARTHEST).sum() >= LEAST_BOTTLES:
            offsets[k] = np.median(differences[is_near])
    return offsets


def _deep(
    bottles: Bottles, k: int, thermal: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The deep bottles' places and temperatures, and their values of tracer `k`."""
    rows = np.column_stack([bottles.place, bottles.observed.tracers[:, [*thermal, k]]])
    rows = rows[~np.isnan(rows).any(axis=1) & (rows[:, 1] >= DEEP)]
    return rows[:, :-1], rows[:, -1]


def possible_offsets(offsets: np.ndarray, tracers: list[str]) -> np.ndarray:
    """A row for the measured offsets together, then one for each that is assumed."""
    assumed = [ACCURACIES.get(name, UNKNOWN).cruise for name in tracers]
    return np.vstack([np.nan_to_num(offsets), np.diag(assumed * np.isnan(offsets))])
