"""A region's calibration curve, with an error that covers any site in the region.

A curve needs a marine age at every year, and a run gives reservoir ages at its steps.
The sea takes up a change in the air over decades to millennia, so it has the air's
wiggles only in part. What is left when that part is taken off is smooth enough to
interpolate. How that is done depends on the kind of the steps:

- "instants": the sea at one time, under this air. Its reservoir ages hold the wiggles
  that it lacks.
- "means": the same, averaged over each step.
- "smooth": a sea under an air without wiggles, as a fixed one is.
- "undamped": a sea that follows every wiggle of this air, as only invented ones do.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import years_per_unit
from xocluster.errors import InputError
from xocluster.io import (
    AGE,
    CONSTANT_PART,
    LIBBY_MEAN_LIFE,
    MEAN_LIFE,
    checked_atmosphere,
    make_curve,
)
from xocluster.options import non_negative_number, options_by_item, whole_number
from xocluster.parallel import require_memory
from xocluster.r14c.ages import years_before_present
from xocluster.r14c.dating.measurements import COLLECTION_YEARS, require_within_reach
from xocluster.r14c.options import CentralSeries, CurveOptions
from xocluster.r14c.regions.summary import LabelledField, ValuesOfRows
from xocluster.r14c.series import BRIDGED, AgeField, known_mean, walk_variance
from xocluster.results import GIVEN, cluster_coordinate, described

StepKind = Literal["instants", "means", "smooth", "undamped"]

# The spread of all regions together counts for as much as this many more series.
POOLED_SERIES = 4
LEVELLINGS = 100  # rounds of fitting a level to each record, and a mean to each time
# The share of the surface's ¹⁴C that follows the air with each lag, in years. This
# gives Marine20's Holocene wiggles, and those of a circulation model.
LAGS = {20: 0.3, 200: 0.35, 1500: 0.35}
# The share of the damped wiggles by which one region's may differ from another's.
DAMPING_ERROR = 0.4
MILLENNIUM = 1000.0  # years
SAME_AIR = 0.5  # ‰; a run's atmosphere is the curve's if it is usually this near
# Twice the log of the odds at which the steps overrule the kind that is assumed.
LEAST_EVIDENCE = 8.0
STEPS_AROUND = 4  # on each side, whose roughness tells how much lies between steps
FEW_STEPS_FACTOR = 1.3  # raises a variance taken from so few, as Student's t would


class RegionHistories(NamedTuple):
    """Arrays on (region, rising time), in the Dataset's years; NaN where unknown."""

    central: np.ndarray  # the reservoir ages that stand for the region
    variance: np.ndarray  # of a site's ages about those
    constant_part: np.ndarray | None  # of that, which the site's ΔR of today takes away


def curves(
    regions: LabelledField, cluster: Any, atmosphere: Any, options: CurveOptions
) -> xr.Dataset:
    """The curve of one region or of several; of all the cells if `cluster` is None."""
    air, field = checked_atmosphere(atmosphere), regions.field
    times = np.sort(years_before_present(field.ages.resolver).values.ravel())
    if len(times) < 2 or not np.diff(times).all():
        raise InputError("A curve needs two or more times, each once. Select those.")
    mean_life = _mean_life(field.ages.mean_life, options.mean_life)
    series, scale = options.series, LIBBY_MEAN_LIFE / mean_life
    if is_global := cluster is None:
        regions = replace(regions, labels=np.zeros_like(regions.labels))
        cluster, series = 0, "centroid"
    wanted = _wanted_regions(cluster, regions.clusters)
    central, variance, constant_part = _histories(regions, times, series)
    require_memory(80 * np.ptp(air[AGE].values), "The air's years", "Check their units")
    damped = DampedAir(air, float(np.median(np.diff(times))))
    kind = damped.kind_of_steps(field, times, scale * known_mean(central, 0))

    def curve_of(number: int) -> xr.Dataset:
        title = "Global mean curve" if is_global else f"Curve of region {number}"
        row = np.searchsorted(regions.clusters, number)
        steps = _steps_with_ages(field, central[row], times, title)
        known, nodes = times[steps], _nodes(air, times[steps])
        age, total = damped.marine_ages(known, scale * central[row, steps], kind, nodes)
        total += np.interp(nodes, known, scale**2 * variance[row, steps])
        total += np.interp(nodes, air[AGE], air.error) ** 2
        total += _extra_error(options.extra_error, nodes) ** 2
        curve = make_curve(np.column_stack([nodes, age, total**0.5]), title, {})
        if constant_part is not None:
            part = np.interp(nodes, known, scale**2 * constant_part[row, steps])
            meaning = "part of the error's square that a known ΔR takes away"
            curve[CONSTANT_PART] = described(AGE, part, meaning, "year2")
        return curve

    numbers = np.unique(wanted)
    distinct = [curve_of(number) for number in numbers]
    attrs = regions.passed.provenance(
        cluster=None if is_global else wanted.values.tolist(),
        atmosphere=GIVEN,
        series=series,
        mean_life=mean_life,
        steps=kind,
    )
    comment = f"On the atmosphere of: {air.title}\n{air.attrs.get('comment', '')}"
    attrs["comment"] = comment.strip()
    if not wanted.ndim:
        return distinct[0].assign_attrs(attrs)
    n_bytes = distinct[0].nbytes * wanted.size
    require_memory(n_bytes, "The curves", "List each region once")
    joined = xr.concat(distinct, "_region", join="outer")
    joined = joined.isel(_region=wanted.copy(data=np.searchsorted(numbers, wanted)))
    if wanted.dims == ("cluster",) and "cluster" not in wanted.coords:
        joined["cluster"] = cluster_coordinate(wanted.values, "region")
    return joined.assign_attrs(attrs, title="Curves of regions")


def _mean_life(stated: float | None, passed: float | None) -> float:
    if passed and stated not in (None, passed):
        raise InputError(
            f"These ages use a mean life of {stated:g} years, and are converted from "
            "it. Omit mean_life."
        )
    if (mean_life := passed or stated) is None:
        raise InputError(
            "The Dataset's reservoir ages do not say which mean life they use. Pass "
            "mean_life=8033 for measured ages, or 8267 for true ones as in the paper."
        )
    return mean_life


def _wanted_regions(cluster: Any, known: np.ndarray) -> xr.DataArray:
    if np.ndim(cluster) == 0:
        cluster = whole_number("cluster", cluster, least=-2)
    (wanted,) = options_by_item("cluster", cluster=cluster).values()
    if len(absent := np.setdiff1d(wanted, known)):
        far = " A site that is far from every cell has no region." * bool(absent[0] < 0)
        raise InputError(
            f"cluster must be one of {known.tolist()}, not {absent[0]:g}.{far}"
        )
    return wanted.astype(np.int32)


def _steps_with_ages(
    field: AgeField, central: np.ndarray, times: np.ndarray, title: str
) -> np.ndarray:
    """The steps at which a region has an age. A gap that `binned` left is refused."""
    if len(steps := np.flatnonzero(~np.isnan(central))) < 2:
        raise InputError(f"{title} would rest on one time alone. Give it more dates.")
    if field.holds_records and len(gaps := np.flatnonzero(np.diff(steps) > 1)):
        young, old = times[steps[gaps[0] : gaps[0] + 2]]
        raise InputError(
            f"{title} has no record between {young:g} and {old:g} cal BP. Select the "
            "times on one side of that gap, or raise max_gap in binned."
        )
    return steps


def _nodes(air: xr.Dataset, times: np.ndarray) -> np.ndarray:
    """The years that both cover. A run that ends within a step of 1950 reaches it."""
    youngest = 0 if 0 < times[0] < times[1] - times[0] else times[0]
    first, last = air[AGE].values[[0, -1]]
    nodes = np.union1d(air[AGE], [youngest, *times])
    nodes = nodes[(nodes >= max(youngest, first)) & (nodes <= min(times[-1], last))]
    if len(nodes) < 2:
        raise InputError(
            f"The data run from {times[0]:g} to {times[-1]:g} cal BP, and share no "
            "span with the atmosphere's curve. Check the times and their units."
        )
    return nodes


def _extra_error(error: Any, nodes: np.ndarray) -> np.ndarray:
    """The option `extra_error` at the `nodes`, in years."""
    scale = years_per_unit("extra_error", error)
    if np.ndim(error) == 0:
        values = np.full(len(nodes), non_negative_number("extra_error", error))
    elif (
        isinstance(error, xr.DataArray)
        and error.dims == (AGE,)
        and AGE in error.coords
        and (error >= 0).all()
    ):
        error = error.sortby(AGE)
        values = np.interp(nodes, error[AGE] * years_per_unit(AGE, error[AGE]), error)
    else:
        raise InputError(
            f"extra_error must be a number from 0 up, or a DataArray of them on {AGE}."
        )
    require_within_reach(extra_error=scale * values)
    return scale * values


# Each region's ages at the steps.


def _histories(
    regions: LabelledField, times: np.ndarray, series: CentralSeries
) -> RegionHistories:
    """Each region's central ages, and how far a site's may lie from them."""
    medoids = regions.medoids if series == "medoid" else None
    rows, groups = regions.series.rows, regions.groups
    # A bridged age is no evidence. The curve crosses the gap, with an error for that.
    rows[regions.series.bridged] = np.nan
    central = _central_ages(regions, medoids)

    def departures(part: slice) -> np.ndarray:
        return rows[part] - central[groups[part]]

    stated = _stated_variance(regions, medoids)
    variance = _site_variance(regions, departures, medoids) + stated
    is_today = (times >= 0) & (times <= max(COLLECTION_YEARS[-1], times[0]))
    reaches_today = times[0] < times[1] - times[0] and is_today.any()
    if regions.field.holds_records or not reaches_today:
        return RegionHistories(central, variance, None)

    def without_delta_r(part: slice) -> np.ndarray:
        offsets = departures(part)
        return offsets - np.nan_to_num(known_mean(offsets[:, is_today]))[:, None]

    remaining = _site_variance(regions, without_delta_r, medoids)
    return RegionHistories(central, variance, variance - stated - remaining)


def _central_ages(regions: LabelledField, medoids: np.ndarray | None) -> np.ndarray:
    """Each region's medoid series, or without `medoids` its mean."""
    rows, groups = regions.series.rows, regions.groups
    central = regions.means(rows)
    if regions.field.holds_records and np.isnan(rows).any():
        # A record that lies high or low must not make the mean jump where it ends.
        sizes = np.bincount(groups + 1).clip(1)
        for _ in range(LEVELLINGS):
            levels = np.nan_to_num(known_mean(rows - central[groups]))
            levels -= (np.bincount(groups + 1, levels) / sizes)[groups + 1]
            central = regions.means(rows - levels[:, None])
    if medoids is None:
        return central
    # Where the medoid has no age, it follows the mean at its usual offset.
    offset = known_mean(rows[medoids] - central)[:, None]
    return np.where(np.isnan(rows[medoids]), central + offset, rows[medoids])


def _stated_variance(regions: LabelledField, medoids: np.ndarray | None) -> np.ndarray:
    """What the ages' stated errors and an ensemble's spread add to each region's."""
    field, series, weights = regions.field, regions.series, regions.weights
    variance = np.zeros((len(regions.clusters), field.n_steps))
    errors = field.ages.errors
    if errors is not None and set(errors.dims) <= set(field.values.dims):
        squares = np.nan_to_num(field.as_rows(errors, series)) ** 2
        variance = regions.means(lambda part: weights[part, None] * squares[part])
        variance /= regions.total_weights().clip(1e-300)
        if medoids is not None:
            is_missing = np.isnan(series.rows[medoids])
            variance = np.where(is_missing, variance, squares[medoids])
    if field.ensemble_variance is not None:
        variance += regions.means(field.as_rows(field.ensemble_variance, series))
    return variance


def _site_variance(
    regions: LabelledField, departures: ValuesOfRows, medoids: np.ndarray | None
) -> np.ndarray:
    """The expected square of a new site's departure. Small regions borrow others'."""
    rows, weights = regions.series.rows, regions.weights
    total = regions.total_weights()
    squared_weights = regions.totals(lambda part: weights[part, None])
    squares = regions.totals(lambda part: departures(part) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        n_effective = total**2 / squared_weights
        freedom = np.where(n_effective > 1 + 1e-9, n_effective - 1, 0)
        if medoids is None:  # A mean lies nearer to its members than to a new site.
            variance = squares / total * (n_effective + 1) / freedom
        else:
            of_medoid = weights[medoids, None] * ~np.isnan(rows[medoids])
            variance = squares / (total - of_medoid)
    evidence = np.where(freedom > 0, variance, 0) * freedom
    if freedom.any():
        overall = evidence.sum() / freedom.sum()
    else:  # No region has two series, so the differences between regions stand in.
        apart = np.diff(rows, axis=0).ravel() ** 2
        overall = np.nan_to_num(known_mean(apart)) if len(apart) else 0
    pooled = evidence.sum(axis=0) + POOLED_SERIES * overall
    pooled /= freedom.sum(axis=0) + POOLED_SERIES
    return (evidence + POOLED_SERIES * pooled) / (freedom + POOLED_SERIES)


# The years between the steps.


class DampedAir:
    """The atmosphere's curve at every year, and the part of it that the sea follows."""

    def __init__(self, curve: xr.Dataset, step: float) -> None:
        self.curve, self.step = curve, step
        first, last = curve[AGE].values[[0, -1]]
        self.years = np.arange(np.floor(first), last + 1)
        self.age = np.interp(self.years, curve[AGE], curve.radiocarbon_age)
        self.damped = _damped(self.years, self.age)
        self.wiggles = self.age - self.damped

    def kind_of_steps(
        self, field: AgeField, times: np.ndarray, ages: np.ndarray
    ) -> StepKind:
        """The likeliest kind, unless another makes the mean `ages` plainly smoother."""
        if BRIDGED in field.ds:
            return "means"
        if field.ages.is_air_fixed:
            return "smooth"
        is_known = ~np.isnan(ages)
        times, ages = times[is_known], ages[is_known]
        kinds: list[StepKind] = ["instants", "means", "smooth"]
        if (history := field.ages.air_history) is not None:
            apart = history.values[field.time_order][is_known]
            apart = apart - np.interp(times, self.curve[AGE], self.curve.delta14c)
            if np.median(abs(apart)) < SAME_AIR:
                kinds = ["instants", "means", "undamped"]
            else:
                kinds = ["smooth", "means", "instants"]
        roughness = [
            np.sqrt(_wander(times, self._remainder(times, ages, kind))).sum() + 1e-9
            for kind in kinds
        ]
        # The misses are taken to follow Laplace's distribution, which allows for abrupt
        # events, and half of them to be independent.
        evidence = (len(times) - 2) * np.log(roughness[0] / min(roughness))
        return kinds[np.argmin(roughness) if evidence > LEAST_EVIDENCE else 0]

    def marine_ages(
        self, times: np.ndarray, ages: np.ndarray, kind: StepKind, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sea's age at `nodes`, from its reservoir `ages` at rising `times`.

        The variance that comes with it is that of what the steps do not show.
        """
        years, remainder = self.years, self._remainder(times, ages, kind)
        followed = self.age if kind == "undamped" else self.damped
        variance = np.zeros_like(years)
        if kind == "smooth":
            # The run's ages stand as the mean over millennia. The deep sea's lag
            # would shift that mean, so it is an error.
            lag = _running_mean(self.wiggles, max(MILLENNIUM, self.step))
            followed = followed + lag
            lost = _running_mean((self.wiggles - lag) ** 2, MILLENNIUM)
            variance += lag**2 + DAMPING_ERROR**2 * lost
        # With few steps their roughness says little, but the air's is known.
        unseen = followed - np.interp(years, times, np.interp(times, years, followed))
        unseen[(years < times[0]) | (years > times[-1])] = 0
        variance += DAMPING_ERROR**2 * _running_mean(unseen**2, 2 * self.step)
        between = _interpolation_variance(times, remainder, nodes)
        return (
            np.interp(nodes, years, followed) + np.interp(nodes, times, remainder),
            np.interp(nodes, years, variance.clip(0)) + between,
        )

    def _remainder(
        self, times: np.ndarray, ages: np.ndarray, kind: StepKind
    ) -> np.ndarray:
        """Reservoir ages without the wiggles that steps of this `kind` hold."""
        if kind not in ("instants", "means"):
            return ages
        wiggles = _running_mean(self.wiggles, self.step if kind == "means" else 0)
        return ages + np.interp(times, self.years, wiggles)


def _damped(years: np.ndarray, air_age: np.ndarray) -> np.ndarray:
    """The age of carbon that follows the air by `LAGS`, and does not decay."""
    from scipy.signal import lfilter

    ratio = np.exp(years / MEAN_LIFE - air_age / LIBBY_MEAN_LIFE)[::-1]
    mixed = np.zeros_like(ratio)
    for lag, share in LAGS.items():
        kept = np.exp(-1 / lag)
        mixed += share * lfilter([1 - kept], [1, -kept], ratio, zi=[kept * ratio[0]])[0]
    return LIBBY_MEAN_LIFE * (years / MEAN_LIFE - np.log(mixed[::-1]))


def _running_mean(yearly: np.ndarray, width: float) -> np.ndarray:
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(yearly, 2 * int(min(width, len(yearly)) / 2) + 1)


def _wander(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A walk's variance a year, from each inner step's miss of its neighbours' line."""
    before, after = np.diff(times)[:-1], np.diff(times)[1:]
    expected = (values[:-2] * after + values[2:] * before) / (before + after)
    return (values[1:-1] - expected) ** 2 * (before + after) / (before * after)


def _interpolation_variance(
    times: np.ndarray, values: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """The variance at `nodes`, if the values wander there as they do around them."""
    from scipy.ndimage import uniform_filter1d

    if len(times) < 3:
        rates = np.full(2, np.diff(values)[0] ** 2 / np.diff(times)[0])
    else:
        around = uniform_filter1d(_wander(times, values), 2 * STEPS_AROUND + 1)
        rates = FEW_STEPS_FACTOR * np.pad(around.clip(0), 1, "edge")
    return np.interp(nodes, times, rates) * walk_variance(times, nodes)
