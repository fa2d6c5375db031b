"""Late minus early fractions along repeat sections, and what measurement explains."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES, TEMPERATURES, Names, two_periods, without_faults
from xocluster.errors import InputError, warn
from xocluster.geometry import Profiles, find_profiles, unbroken
from xocluster.kernels.bridging import bridged
from xocluster.parallel import computed, require_memory
from xocluster.results import (
    GIVEN,
    aligned,
    as_dataset,
    described,
    provenance,
    significance,
    with_limits,
)
from xocluster.stats import Estimate
from xocluster.watermass.by_name import GivenFractions, mass_coordinates
from xocluster.watermass.features import SampleGroups
from xocluster.watermass.omp.end_members import MIXING_SALINITIES
from xocluster.watermass.omp.fractions import Job, job_that_made
from xocluster.watermass.omp.mixing_model import MixingModel, Observed, solve
from xocluster.watermass.options import Options

MOST_STEPS_BRIDGED = 2.5  # along the section, in units of `resolution`
TRACK_WIDTH = 9.0  # degrees, the paper's bins; tracks farther apart are not repeats
SAME_RESIDUAL = 1e-4  # of the end members' spread
LEAST_MARGIN = 1e-4  # as closely as the solver settles a fraction

DEEP = 2000.0  # m; deeper water of a given temperature is taken not to change
NEIGHBOURS = 12  # early bottles that each late one is compared with
NEIGHBOUR_SCALES = np.array([2.0, 1000.0, 0.2])  # degrees, m and K that count alike
FARTHEST = 3.0  # the neighbours' median distance, on those scales
LEAST_BOTTLES = 10  # that an offset is measured from
DRAWS = 24  # of the noise of measurement
DEVIATIONS = 2  # of that noise, which the limits take in


class Accuracy(NamedTuple):
    """Of a tracer on a good cruise, in its standard units."""

    bottle: float  # the standard deviation of one measurement
    cruise: float  # the offset between two cruises, where it cannot be measured


ACCURACIES = {
    **dict.fromkeys(TEMPERATURES, Accuracy(0.001, 0.002)),
    **dict.fromkeys(MIXING_SALINITIES, Accuracy(0.001, 0.005)),
    "oxygen": Accuracy(0.4, 2.0),
    "nitrate": Accuracy(0.08, 0.6),
    "phosphate": Accuracy(0.008, 0.04),
    "silicate": Accuracy(0.4, 2.0),
    "alkalinity": Accuracy(1.2, 4.0),
    "dic": Accuracy(1.2, 4.0),
}
UNKNOWN = Accuracy(0.0, 0.0)


def longest_gap(depth: np.ndarray) -> np.ndarray:
    """The metres that are bridged between two bottles: 100, and half their depth."""
    return 100.0 + 0.5 * depth


@dataclass(frozen=True)
class Sections:
    """The casts of the sections that were repeated, and the grid that they share."""

    profiles: Profiles
    casts: pd.DataFrame  # latitude, longitude and group
    periods: dict[str, np.ndarray]  # the casts of each
    groups: list[float]
    along: str
    resolution: float
    nodes: np.ndarray
    depths: np.ndarray

    def samples(self, period: str, group: float) -> np.ndarray:
        """The usable samples of one section in one period."""
        is_chosen = self.periods[period] & (self.casts.group == group).to_numpy()
        return np.flatnonzero(is_chosen[self.profiles.owners])

    def gridded(self, samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The `rows` of `samples` on (depth, node), and lastly the other coordinate."""
        casts, starts = np.unique(self.profiles.owners[samples], return_index=True)
        if not len(casts):
            return np.full(
                (len(self.depths), len(self.nodes), rows.shape[1] + 1), np.nan
            )
        depth = self.profiles["depth"][samples]
        reach = longest_gap(self.depths)
        by_cast = zip(
            np.split(depth, starts[1:]), np.split(rows, starts[1:]), strict=True
        )
        columns = np.array([bridged(*cast, self.depths, reach) for cast in by_cast])
        places = self.casts.iloc[casts].reset_index(drop=True)
        return _on_nodes(places, columns, self.along, self.nodes, self.resolution)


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
            shifted = self.observed._replace(tracers=self.observed.tracers + shift)
            return solve(self.mixing, shifted, self.incomplete).fraction

        return np.stack([*map(solved, shifts)], axis=1) - solved(0)[:, None]

    def noise(self, seed: int) -> np.ndarray:
        """`DRAWS` sets of errors of measurement, on (draw, bottle, tracer)."""
        spread = [ACCURACIES.get(name, UNKNOWN).bottle for name in self.mixing.tracers]
        shape = (DRAWS, *self.observed.tracers.shape)
        # The bottles are sorted first, so that the caller's order does not matter.
        rank = np.lexsort([*self.observed.tracers.T, *self.place.T]).argsort()
        return np.random.default_rng(seed).normal(0, spread, shape)[:, rank]


def change(
    ds: xr.Dataset,
    early_fractions: GivenFractions,
    late_fractions: GivenFractions | None,
    periods: dict[str, Any],
    groups: SampleGroups | None,
    options: Options,
    names: Names | None,
) -> xr.Dataset:
    """Both periods on one grid of depth and `along`, and their difference."""
    masses = early_fractions.masses
    if late_fractions and sorted(late_fractions.masses) != sorted(masses):
        raise InputError(
            f"late_fractions are of {late_fractions.masses}, but the early ones of "
            f"{masses}. Solve both for the same water masses."
        )
    fractions = {
        "early": early_fractions,
        "late": late_fractions.in_order(masses) if late_fractions else early_fractions,
    }
    source = find_profiles(ds, ["depth"], early_fractions.names(ds, names))
    sections = _sections(ds, source.load(), periods, groups, options, len(masses))
    rows, grids = {}, []
    for period in periods:
        rows[period] = _fractions(ds, sections, period, fractions[period], names)
        by_group = [sections.samples(period, group) for group in sections.groups]
        grids.append([sections.gridded(at, rows[period][at]) for at in by_group])
    both = np.array(grids)
    is_repeat = np.abs(both[1, ..., -1:] - both[0, ..., -1:]) <= TRACK_WIDTH
    early, late = np.where(is_repeat, both[..., :-1], np.nan)
    dims = ("group", "depth", options.along, "source")
    long_name = "late minus early fraction"
    variables = {
        "change": described(dims, late - early, long_name),
        "early": described(dims, early, "early fraction"),
        "late": described(dims, late, "late fraction"),
    }
    coords = mass_coordinates(masses)
    for name, values in (("depth", sections.depths), (options.along, sections.nodes)):
        coords[name] = xr.Variable(name, values, QUANTITIES[name].attrs)
    if jobs := _jobs(ds, sections, fractions, names):
        offsets, bias, margin = _measurement_effects(sections, jobs, rows)
        estimate = Estimate.within(late - early, margin)
        bias = np.where(np.isnan(estimate.value), np.nan, bias)
        what = "late minus early tracer in deep water"
        variables |= with_limits("change", dims, estimate, long_name) | {
            "bias": described(dims, bias, "change that the offsets alone would give"),
            "significant": significance(dims, estimate),
            "offset": described(("group", "constraint"), offsets, what, ""),
        }
        coords |= jobs["early"].tracer_coordinates()
    if groups:
        coords |= groups.coordinates(sections.groups)
    attrs = provenance(
        options,
        groups=groups and groups.title,
        late_fractions=late_fractions and GIVEN,
        names=source.names,
    )
    result = as_dataset(variables, coords, "Change in water-mass fractions", attrs)
    return result if groups else result.squeeze("group")


def _sections(
    ds: xr.Dataset,
    profiles: Profiles,
    periods: dict[str, Any],
    groups: SampleGroups | None,
    options: Options,
    n_masses: int,
) -> Sections:
    along, resolution = options.along, options.resolution
    depths = np.array(options.depths)
    latitude, longitude, time = map(profiles.stamp, ("latitude", "longitude", "time"))
    if latitude is None or longitude is None or time is None:
        raise InputError(
            "change needs latitude, longitude and time. Name them with names=."
        )
    casts = pd.DataFrame({"latitude": latitude.values, "group": 0.0})
    casts["has_time"] = time.notnull().values
    if groups is not None:
        codes = np.full(len(profiles), np.nan)
        by_sample = aligned(ds, "groups", groups.codes, profiles.sample_sizes)
        codes[profiles.owners] = profiles.gather(by_sample)
        casts["group"] = codes
    chosen = dict(zip(periods, two_periods(time, periods), strict=True))
    repeated = sorted(
        set.intersection(*(set(casts.group[c].dropna()) for c in chosen.values()))
    )
    if not repeated:
        raise InputError("No group has casts in both periods. Widen early or late.")
    used = casts.group.isin(repeated).to_numpy() & (chosen["early"] | chosen["late"])
    casts["longitude"] = unbroken(longitude.where(used)).values
    casts["is_placed"] = (
        casts.has_time & casts.latitude.notna() & longitude.notnull().values
    )
    first, last = casts[along][used].agg(["min", "max"]) / resolution
    size = 32 * (3 * len(repeated) + DRAWS) * len(depths) * n_masses * (last - first)
    require_memory(size, "The common grid", "Raise resolution, or give fewer depths")
    nodes = np.arange(np.floor(first), np.ceil(last) + 1) * resolution
    return Sections(profiles, casts, chosen, repeated, along, resolution, nodes, depths)


def _fractions(
    ds: xr.Dataset,
    sections: Sections,
    period: str,
    fractions: GivenFractions,
    names: Names | None,
) -> np.ndarray:
    """A row for each usable sample; NaN for a poor fit. Losses are reported."""
    profiles, casts = sections.profiles, sections.casts
    fraction, poor_fit = fractions.absent_as_zero().on(ds, profiles.sample_sizes, names)
    is_compared = sections.periods[period] | ~casts.has_time
    is_compared = (is_compared & casts.group.isin(sections.groups)).to_numpy()
    is_solved, is_poor = (
        flags.set_dims(profiles.sample_sizes).values.ravel()
        for flags in (fraction.notnull().all("source"), poor_fit)
    )
    owners, is_usable = profiles.sample_owners, np.zeros_like(is_solved)
    is_usable[profiles.positions] = casts.is_placed.to_numpy()[profiles.owners]
    counted = is_solved & (owners >= 0) & is_compared[owners]
    faults = {
        "are poor fits (widen tolerance in fractions)": is_poor[counted],
        "lack a depth, a position or a time (fill those in)": ~is_usable[counted],
    }
    without_faults(faults, f"{period} samples")
    fraction = fraction.where(~poor_fit).compute()
    masses = range(len(fractions.masses))
    return np.column_stack([profiles.gather(fraction.isel(source=i)) for i in masses])


def _jobs(
    ds: xr.Dataset,
    sections: Sections,
    fractions: dict[str, GivenFractions],
    names: Names | None,
) -> dict[str, Job]:
    """Each period's problem, if both can be solved again from the Dataset's tracers."""
    if not any(
        "misfit" in period.result or "redfield" in period.parameters
        for period in fractions.values()
    ):
        return {}
    early, late = (job_that_made(ds, period, names) for period in fractions.values())
    if early is None or late is None or early.mixing.tracers != late.mixing.tracers:
        warn(
            "The change has no limits, since the bottles cannot be solved again. For "
            "them, pass whole results of fractions(), with their attrs and the same "
            "tracers."
        )
        return {}
    jobs = {"early": early, "late": late}
    for name, job in jobs.items():
        if not _gives_residuals(sections, name, job, fractions[name]):
            warn(
                f"The change has no limits, since the {name} fractions were made from "
                "other values of the tracers. For them, call change() on the Dataset "
                "that they came from, with any adjustments in it."
            )
            return {}
    return jobs


def _gives_residuals(
    sections: Sections, period: str, job: Job, fractions: GivenFractions
) -> bool:
    """Whether solving a period's bottles again gives the residuals that they have."""
    profiles = sections.profiles
    samples = np.flatnonzero(sections.periods[period][profiles.owners])
    observed = Observed.split(job.mixing, _columns(profiles, job)[samples])
    again = solve(job.mixing, observed, job.parameters["incomplete"]).residual
    residual = fractions.result.residual.reset_coords(drop=True)
    for place, spread in enumerate(job.mixing.table.std(axis=0)):
        tracer = residual.isel(constraint=place, drop=True)
        stated = aligned(job.ds, "fractions", tracer, profiles.sample_sizes)
        apart = np.abs(profiles.gather(stated)[samples] - again[:, place])
        if np.mean(apart > SAME_RESIDUAL * spread) > 0.05:
            return False
    return True


def _measurement_effects(
    sections: Sections, jobs: dict[str, Job], fractions: dict[str, np.ndarray]
) -> tuple[np.ndarray, ...]:
    """For each group: the offsets, and on the grid their bias and the whole margin."""
    profiles, by_group = sections.profiles, []
    along = sections.casts[sections.along].to_numpy()[profiles.owners]
    places = np.column_stack([along, profiles["depth"]])
    columns = {name: _columns(profiles, job) for name, job in jobs.items()}
    for group in sections.groups:
        bottles, samples = {}, {}
        for name, job in jobs.items():
            usable = sections.samples(name, group)
            usable = usable[~np.isnan(fractions[name][usable]).any(axis=1)]
            samples[name] = usable
            observed = Observed.split(job.mixing, columns[name][usable])
            incomplete = job.parameters["incomplete"]
            bottles[name] = Bottles(job.mixing, incomplete, observed, places[usable])
        offsets = _deep_offsets(bottles["early"], bottles["late"])
        # Either cruise may be the one that is off, and their noise is independent.
        (if_early, early_noise), (if_late, late_noise) = (
            _effects(sections, samples[name], bottles[name], offsets, sign, seed)
            for name, sign, seed in (("early", 1, 2), ("late", -1, 0))
        )
        bias = np.where(np.abs(if_early) > np.abs(if_late), if_early, if_late)
        margin = np.abs(bias) + np.sqrt(early_noise + late_noise) + LEAST_MARGIN
        by_group.append((offsets, bias, margin))
    return tuple(map(np.array, zip(*by_group, strict=True)))


def _columns(profiles: Profiles, job: Job) -> np.ndarray:
    variables = computed(dict(enumerate(job.variables))).values()
    return np.stack([*map(profiles.gather, variables)], axis=1, dtype=float)


def _effects(
    sections: Sections,
    samples: np.ndarray,
    bottles: Bottles,
    offsets: np.ndarray,
    sign: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """On the grid: the bias if this period has the offsets, and a squared margin."""
    shifts = sign * _possible_offsets(offsets, bottles.mixing.tracers)
    effects = bottles.effects([*shifts, *bottles.noise(seed)])
    grid = sections.gridded(samples, effects.reshape(-1, math.prod(effects.shape[1:])))
    grid = grid[..., :-1].reshape(*grid.shape[:2], *effects.shape[1:])
    bias, assumed, noise = np.split(grid, [1, len(shifts)], axis=2)
    # The two periods share an assumed offset.
    squared = (assumed**2).sum(axis=2) / 2 + DEVIATIONS**2 * (noise**2).mean(axis=2)
    return sign * bias[:, :, 0], squared


def _on_nodes(
    casts: pd.DataFrame, columns: np.ndarray, along: str, nodes: np.ndarray, step: float
) -> np.ndarray:
    """On (depth, node): the fractions, and lastly the track's other coordinate."""
    across = "longitude" if along == "latitude" else "latitude"
    bins = np.round(casts[along].to_numpy() / step)
    spans = casts[across].groupby(bins).agg(np.ptp)
    if (spans > TRACK_WIDTH).mean() > 0.5:
        raise InputError(
            f"At most values of {along}, the casts lie over {TRACK_WIDTH:g}° apart, so "
            f"they are not one section along it. Pass groups=, or along={across!r}."
        )
    # Where a cruise leaves its line, a bin holds casts that are far apart.
    on_line = np.isin(bins, spans.index[spans <= TRACK_WIDTH])
    levels = []
    for fractions in columns.swapaxes(0, 1):
        rows = pd.DataFrame(np.column_stack([casts[along], fractions, casts[across]]))
        means = rows[on_line].dropna().groupby(pd.Series(bins)).mean().to_numpy()
        levels.append(
            bridged(means[:, 0], means[:, 1:], nodes, MOST_STEPS_BRIDGED * step)
        )
    return np.array(levels)


def _deep_offsets(early: Bottles, late: Bottles) -> np.ndarray:
    """Each tracer's median of late minus early in deep water; NaN if that is too rare.

    Bottles are compared at equal temperature, so that water that has moved up, down or
    along its line of mixing shows no offset.
    """
    from scipy.spatial import KDTree

    tracers = early.mixing.tracers
    offsets = np.full(len(tracers), np.nan)
    thermal = [k for k, name in enumerate(tracers) if name.endswith("temperature")][:1]
    scale = NEIGHBOUR_SCALES[: 2 + len(thermal)]
    for k in set(range(len(tracers))) - set(thermal):
        (before, old), (after, new) = (
            _deep(bottles, k, thermal) for bottles in (early, late)
        )
        if min(len(old), len(new)) < NEIGHBOURS:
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


def _possible_offsets(offsets: np.ndarray, tracers: list[str]) -> np.ndarray:
    """A row for the measured offsets together, then one for each that is assumed."""
    assumed = [ACCURACIES.get(name, UNKNOWN).cruise for name in tracers]
    return np.vstack([np.nan_to_num(offsets), np.diag(assumed * np.isnan(offsets))])
