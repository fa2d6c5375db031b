"""One instrument's layers: shifting its profiles in salinity, and finding the peaks.

A layer is a peak in the share of the profiles that have a step at each salinity. The
steps are the rows that `linking` makes, in order of time and depth. Salinities and
widths are in units of `Casts.unit`, which is 0.001 for most staircases.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from xocluster.geometry import Profiles
from xocluster.results import NOISE
from xocluster.staircase.hydrography import salinity_ends
from xocluster.staircase.layers.casts import Casts

REACH = 14  # the greatest shift
SHIFTS = np.arange(-REACH, REACH + 1)
BLOCK = 40  # a shift is chosen for each stretch this long, and is smooth between them
BINS_PER_UNIT = 2
BACKGROUND = 15  # the width over which layers average out
WIDTHS = (2.0, 2.0, 1.3, 1.3, 1.3)  # of the others' steps, in each round
UNLAYERED = 0.3  # the share of steps that belong to no layer
NEIGHBOURS = 12  # on each side; the nth has a weight of 1/n
STIFFNESS = 0.5  # the price of a shift that differs by 1 from block to block
RESTRAINT = 0.001  # the price of a shift of 1
N_SEEDS = 12  # runs of profiles, the best of which starts the shifting
SEED_PROFILES = 40  # the shortest such run

# Layers are sought only if neighbouring profiles agree more often than by chance.
PROFILES_COMPARED = 3  # that follow each one
AGREEING_OFFSET = 3  # units of salinity, within which two profiles agree
ERRORS_ABOVE_CHANCE = 4.0  # standard errors, by which the agreement must pass chance

PEAK_WIDTH = 1.5
VALLEY = 12  # within which the count must fall, on both sides of a layer
LEAST_APART = 5  # between two layers
TOLERANCE = 4  # between a step and its layer
# A layer holds this share of the profiles more than the salinities beside it do.
LEAST_SHARE = 0.015
LEAST_Z = 3.0  # standard errors in that excess, for a widespread layer
RARE_Z = 4.2  # the same for the rarest layers
WIDESPREAD = 0.15  # the share from which a layer is widespread
# From 0 by chance to 1 if every step lies on a layer: the least fit that is labelled.
LEAST_FIT = 0.16
FIT_WIDTH = 2.0
AROUND = 10  # the width over which that chance is taken
NEIGHBOURS_WORTH = 10  # steps that the neighbours count as, in judging a profile's fit
# Two peaks are one layer that has drifted if few profiles hold both and they are close.
SELDOM = 0.1  # of the profiles that hold the rarer one
DRIFT_SHARE = 0.6  # of the jump across the interfaces beside them
STRAY_SHARE = 0.45  # of that jump, that a single step may lie from its layer


@dataclass(frozen=True)
class StepAxis:
    """Evenly spaced salinities, on which steps are counted."""

    low: float
    n_blocks: int

    @classmethod
    def around(cls, salinity: np.ndarray) -> "StepAxis":
        """An axis with room for any shift of `salinity`."""
        low = (salinity.min() // BLOCK - 2) * BLOCK
        return cls(low, int((salinity.max() - low) // BLOCK) + 3)

    @cached_property
    def values(self) -> np.ndarray:
        n_bins = self.n_blocks * BLOCK * BINS_PER_UNIT
        return self.low + np.arange(n_bins) / BINS_PER_UNIT

    def bins(self, salinity: np.ndarray) -> np.ndarray:
        return np.round((salinity - self.low) * BINS_PER_UNIT).astype(np.int64)

    def counts(self, salinity: np.ndarray, width: float) -> np.ndarray:
        """The steps at each salinity, each as a bell of height 1."""
        counts = np.bincount(self.bins(salinity), minlength=len(self.values))
        return smoothed(counts, width) * width * BINS_PER_UNIT * np.sqrt(2 * np.pi)

    def contrast(self, counts: np.ndarray) -> np.ndarray:
        """The log of how much likelier a step is at each salinity than nearby."""
        background = smoothed(counts, BACKGROUND)
        ratio = (counts + 0.5) / (background + 0.5)
        return np.log(UNLAYERED + (1 - UNLAYERED) * ratio)

    def scores(
        self, salinity: np.ndarray, row: np.ndarray, contrast: np.ndarray
    ) -> np.ndarray:
        """On (row, block, shift): how well the steps would then lie on the others."""
        cells = row * self.n_blocks + ((salinity - self.low) // BLOCK).astype(np.int64)
        bins, size = self.bins(salinity), (row.max() + 1) * self.n_blocks
        sums = [
            np.bincount(cells, contrast[bins - shift * BINS_PER_UNIT], size)
            for shift in SHIFTS
        ]
        return np.stack(sums, axis=-1).reshape(-1, self.n_blocks, len(SHIFTS))

    def best_shifts(self, scores: np.ndarray) -> np.ndarray:
        """On (row, block): the smooth shift that has the best `scores`."""
        from scipy.ndimage import gaussian_filter1d

        from xocluster.staircase.kernels.profiles import smoothest_paths

        costs = STIFFNESS * np.abs(SHIFTS[:, None] - SHIFTS) ** 1.5
        paths = smoothest_paths(scores - RESTRAINT * SHIFTS**2, costs)
        return gaussian_filter1d(SHIFTS[paths] * 1.0, 1, axis=1, mode="nearest")

    def at_steps(
        self, shifts: np.ndarray, salinity: np.ndarray, row: np.ndarray
    ) -> np.ndarray:
        """Shifts on (row, block), at each step's own salinity."""
        share, block = np.modf((salinity - self.low) / BLOCK - 0.5)
        block = block.astype(np.int64)
        return (1 - share) * shifts[row, block] + share * shifts[row, block + 1]


def smoothed(curves: np.ndarray, width: float) -> np.ndarray:
    """Curves on a `StepAxis`, averaged under a bell of that standard deviation."""
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(curves * 1.0, width * BINS_PER_UNIT)


def _profiles_of(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each step's profile, numbered in order, and each profile's way of casting."""
    _, first, profile = np.unique(rows["place"], return_index=True, return_inverse=True)
    return profile, rows["way"].to_numpy()[first]


def _among_neighbours(values: np.ndarray, way: np.ndarray) -> np.ndarray:
    """For each profile, a weighted sum over its like neighbours, but not itself."""
    from scipy.ndimage import convolve1d

    apart = np.abs(np.arange(-NEIGHBOURS, NEIGHBOURS + 1))
    weights = (apart > 0) / np.maximum(apart, 1)
    sums = np.empty(values.shape)
    for one_way in np.unique(way):
        alike = way == one_way
        sums[alike] = convolve1d(values[alike] * 1.0, weights, axis=0, mode="constant")
    return sums


def shifted_salinities(rows: pd.DataFrame) -> np.ndarray:
    """The salinities of one instrument's steps, each moved by its profile's shift.

    That shift is what suits the profile's neighbours in time that were cast the same
    way. What suits the profile itself would line up any profiles, even unrelated ones.
    """
    salinity, (profile, way) = rows["salinity"].to_numpy(), _profiles_of(rows)
    axis = StepAxis.around(salinity)
    others = salinity[_seed(axis, salinity, profile, way)]
    for width in WIDTHS:
        contrast = axis.contrast(axis.counts(others, width))
        scores = _among_neighbours(axis.scores(salinity, profile, contrast), way)
        shifts = axis.best_shifts(scores)
        others = salinity - axis.at_steps(shifts - shifts.mean(0), salinity, profile)
    return others


def _seed(
    axis: StepAxis, salinity: np.ndarray, profile: np.ndarray, way: np.ndarray
) -> np.ndarray:
    """The steps of the run of like profiles that agree the best as they stand."""

    def agreement(chosen: np.ndarray) -> float:
        contrast = axis.contrast(axis.counts(salinity[chosen], WIDTHS[-1]))
        return contrast[axis.bins(salinity[chosen])].sum()

    middles = np.unique(np.linspace(0, len(way), N_SEEDS).astype(int))
    reach = max(SEED_PROFILES, len(way) // N_SEEDS) // 2
    runs = (
        (way[profile] == one_way) & (np.abs(profile - middle) <= reach)
        for one_way in np.unique(way)
        for middle in middles
    )
    return max(runs, key=agreement)


class Coverage(NamedTuple):
    """The range of salinity of each profile, and its instrument."""

    low: np.ndarray
    high: np.ndarray
    instrument: np.ndarray

    @classmethod
    def of(cls, profiles: Profiles, casts: Casts) -> Self:
        low, high = (ends[casts.in_order] for ends in salinity_ends(profiles))
        return cls(
            low / casts.unit, high / casts.unit, casts.instrument[casts.in_order]
        )

    def by(self, rows: pd.DataFrame) -> "Coverage":
        """The coverage of the instruments that have any of the steps."""
        is_present = np.isin(self.instrument, rows["instrument"].unique())
        return Coverage(*(column[is_present] for column in self))

    def at(self, salinity: np.ndarray) -> np.ndarray:
        """How many profiles pass through each salinity."""
        begun, ended = (np.sort(ends).searchsorted(salinity) for ends in self[:2])
        return begun - ended


def neighbours_agree(rows: pd.DataFrame) -> bool:
    """Whether like profiles that follow one another see their steps alike, unshifted.

    Unrelated profiles do not, though some peaks arise among any steps.
    """
    from xocluster.staircase.kernels.profiles import pair_offsets

    rows = rows.sort_values("way", kind="stable")
    starts = np.flatnonzero(np.diff(rows["place"], prepend=-1, append=-1))
    offsets, weights = pair_offsets(
        np.array(rows["salinity"]), starts, PROFILES_COMPARED, REACH
    )
    chance = (2 * AGREEING_OFFSET + 1) / (2 * REACH + 1)
    gain = (weights * ((np.abs(offsets) <= AGREEING_OFFSET) - chance)).sum()
    error = np.sqrt(chance * (1 - chance) * (weights**2).sum())
    return bool(gain > ERRORS_ABOVE_CHANCE * error)


def find_peaks(
    rows: pd.DataFrame, coverage: Coverage, least_share: float = LEAST_SHARE
) -> np.ndarray:
    """The salinities at which many more profiles have a step than do nearby."""
    from scipy import signal

    axis = StepAxis.around(positions := rows["shifted"].to_numpy())
    counts = axis.counts(positions, PEAK_WIDTH)
    peaks = signal.find_peaks(counts, 1, distance=LEAST_APART * BINS_PER_UNIT)[0]
    peaks = peaks[counts[peaks] >= LEAST_Z**2 / 2]  # as no lower one could pass
    excess = signal.peak_prominences(counts, peaks, 2 * VALLEY * BINS_PER_UNIT + 1)[0]
    salinity, error = axis.values[peaks], np.sqrt(counts[peaks] - excess / 2)
    share = excess / np.maximum(coverage.at(salinity), 1)
    least_z = np.interp(share, (0, WIDESPREAD), (RARE_Z, LEAST_Z))
    return salinity[(share >= least_share) & (excess >= least_z * error)]


def find_crowds(
    rows: pd.DataFrame, coverage: Coverage, least_share: float
) -> np.ndarray:
    """The salinities at which many profiles have a step, sharp peaks or not."""
    from scipy import signal

    axis = StepAxis.around(positions := rows["shifted"].to_numpy())
    least = least_share * np.maximum(coverage.at(axis.values), 1)
    counts = axis.counts(positions, FIT_WIDTH)
    crowds = signal.find_peaks(counts, least, distance=2 * TOLERANCE * BINS_PER_UNIT)
    return axis.values[crowds[0]]


def nearest(peaks: np.ndarray, salinity: np.ndarray) -> np.ndarray:
    """The place in `peaks` of the one nearest to each salinity."""
    return np.searchsorted((peaks[1:] + peaks[:-1]) / 2, salinity)


def layers_at(peaks: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Each step's layer among `peaks`; none where its profile does not fit them."""
    if not len(peaks):
        return np.full(len(rows), NOISE)
    peak = nearest(peaks, salinity := rows["shifted"].to_numpy())
    is_near = np.abs(salinity - peaks[peak]) <= TOLERANCE
    fits = _fits(peaks, rows)
    is_held = is_near & fits
    # What is left of a peak that lay mostly in profiles that do not fit is no layer.
    is_held &= (np.bincount(peak, is_held) >= np.bincount(peak, is_near) / 2)[peak]
    is_held |= fits & _have_strayed(peaks, rows, is_held)
    layer = merge_drifted(peaks, rows, np.where(is_held, peak, NOISE))
    return np.where(_is_thickest_run(rows, layer), layer, NOISE)


def _fits(peaks: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Whether each step's profile, with its neighbours, lies on the `peaks`.

    Half of any steps lie near one by chance, as where the staircase has broken up.
    """
    axis = StepAxis.around(salinity := rows["shifted"].to_numpy())
    apart = axis.values - peaks[nearest(peaks, axis.values)]
    closeness, at = np.exp(-0.5 * (apart / FIT_WIDTH) ** 2), axis.bins(salinity)
    chance = smoothed(closeness, AROUND)[at]
    is_judged = chance > 0.05  # steps far from every peak say nothing
    gain, room = (closeness[at] - chance) * is_judged, (1 - chance) * is_judged
    profile, way = _profiles_of(rows)
    profile_gain, profile_room = np.bincount(profile, gain), np.bincount(profile, room)
    nearby_gain = _among_neighbours(profile_gain, way)
    nearby_room = _among_neighbours(profile_room, way)
    nearby_fit = nearby_gain / (nearby_room + 1)
    fit = profile_gain + NEIGHBOURS_WORTH * nearby_fit
    fit /= profile_room + NEIGHBOURS_WORTH
    # Among neighbours that do not fit, one that does is lucky.
    is_lucky = (nearby_room > profile_room) & (nearby_fit < LEAST_FIT / 2)
    # An instrument's steps must also, as a whole, lie on them beyond doubt.
    instrument = pd.factorize(rows["instrument"])[0]
    error = np.sqrt(np.bincount(instrument, gain**2))
    is_sure = np.bincount(instrument, gain) >= LEAST_Z * error
    return ((fit >= LEAST_FIT) & ~is_lucky)[profile] & is_sure[instrument]


def _have_strayed(
    peaks: np.ndarray, rows: pd.DataFrame, is_held: np.ndarray
) -> np.ndarray:
    """Steps beyond the tolerance that can only be their profile's piece of a layer.

    A thick layer may change its salinity alone, which no smooth shift follows.
    """
    peak = nearest(peaks, salinity := rows["shifted"].to_numpy())
    apart = pd.Series(np.abs(salinity - peaks[peak]))
    usual = rows.loc[is_held, ["least_jump", "thickness"]].groupby(peak[is_held])
    jump, thickness = usual.median().reindex(peak).to_numpy().T
    return (
        (apart == apart.groupby([rows["place"].to_numpy(), peak]).transform("min"))
        & (apart < np.minimum(STRAY_SHARE * jump, REACH))
        & (np.abs(np.log2(rows["thickness"].to_numpy() / thickness)) < 1)
    ).to_numpy()


def merge_drifted(
    peaks: np.ndarray, rows: pd.DataFrame, layer: np.ndarray
) -> np.ndarray:
    """Join close peaks that profiles hold in turn: they are one layer that drifted."""
    place, numbers = rows["place"].to_numpy(), np.arange(len(peaks))
    thickness = rows["thickness"]
    for upper in np.flatnonzero(np.diff(peaks) < REACH):
        one, other = layer == upper, layer == upper + 1
        n_both = np.isin(place[one], place[other]).sum()
        if n_both < SELDOM * min(one.sum(), other.sum()):
            thin, thick = sorted(thickness[held].median() for held in (one, other))
            drift = peaks[upper + 1] - peaks[numbers[upper]]
            jump = rows["least_jump"][one | other].median()
            if drift < DRIFT_SHARE * jump and thick < 2 * thin:
                numbers[upper + 1] = numbers[upper]
    return np.where(layer < 0, NOISE, numbers[layer])


def _is_thickest_run(rows: pd.DataFrame, layer: np.ndarray) -> np.ndarray:
    """A profile may pass a salinity twice, but holds its layer only once."""
    is_next = (np.diff(rows.index) == 1) & rows["is_linked"].to_numpy()[:-1]
    run = np.r_[0, np.cumsum(~is_next | (np.diff(layer) != 0))]
    thickness = pd.Series(np.bincount(run, rows["thickness"])[run])
    groups = thickness.groupby([rows["place"].to_numpy(), layer])
    return run == run[groups.transform("idxmax")]
