"""A marine age at every year, from reservoir ages at steps and the air between them.

The sea takes up a change in the air over decades to millennia, so it has the air's
wiggles only in part. What is left when that part is taken off is smooth enough to
interpolate. How that is done depends on what the steps are:

- "instants": the sea at one time, under this air. Its reservoir ages hold the wiggles
  that it lacks.
- "means": the same, averaged over each step.
- "smooth": a sea under an air without wiggles, as a fixed one is.
- "undamped": a sea that follows every wiggle of this air, as only invented ones do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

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
from xocluster.r14c.ages import BRIDGED, years_before_present
from xocluster.r14c.dating.measurements import COLLECTED
from xocluster.r14c.regions.summary import Regions
from xocluster.r14c.series import bridge_years, known_mean
from xocluster.results import cluster_coordinate, described

# The share of the surface's ¹⁴C that follows the air with each lag, in years. This
# gives Marine20's Holocene wiggles, and those of a circulation model.
LAGS = {20: 0.3, 200: 0.35, 1500: 0.35}
MILLENNIUM = 1000.0
SAME_AIR = 0.5  # ‰, by which a run's atmosphere may usually differ from the curve
# Twice the log of the odds at which the steps overrule what is otherwise assumed.
LEAST_EVIDENCE = 8.0
STEPS_AROUND = 4  # on each side, whose roughness tells how much lies between steps
FEW_STEPS = 1.3  # raises a variance that is taken from so few, as Student's t would
# The share of the damped wiggles by which one region's may differ from another's.
DAMPING_DOUBT = 0.4


class MarineAges(NamedTuple):
    """In conventional years."""

    age: np.ndarray
    variance: np.ndarray  # from what the steps do not show


class DampedAir:
    """The atmosphere's curve at every year, and the part of it that the sea follows."""

    def __init__(self, curve: xr.Dataset, step: float) -> None:
        self.curve, self.step = curve, step
        first, last = curve[AGE].values[[0, -1]]
        self.years = np.arange(np.floor(first), last + 1)
        self.age = np.interp(self.years, curve[AGE], curve.radiocarbon_age)
        self.damped = _damped(self.years, self.age)
        self.wiggles = self.age - self.damped

    def _remainder(self, times: np.ndarray, ages: np.ndarray, kind: str) -> np.ndarray:
        """Reservoir ages without the wiggles that steps of this `kind` hold."""
        if kind not in ("instants", "means"):
            return ages
        held = _running_mean(self.wiggles, self.step if kind == "means" else 0)
        return ages + np.interp(times, self.years, held)

    def kind_of(
        self, times: np.ndarray, ages: np.ndarray, own_air: np.ndarray | None
    ) -> str:
        """What a run's steps are, given its atmosphere's Δ¹⁴C if that is known."""
        if own_air is None:
            kinds = "instants", "means", "smooth"
        else:
            apart = own_air - np.interp(times, self.curve[AGE], self.curve.delta14c)
            is_same = np.median(abs(apart)) < SAME_AIR
            kinds = (
                ("instants", "means", "undamped")
                if is_same
                else ("smooth", "means", "instants")
            )
        return _smoothest(times, {k: self._remainder(times, ages, k) for k in kinds})

    def marine_ages(
        self, times: np.ndarray, ages: np.ndarray, kind: str, nodes: np.ndarray
    ) -> MarineAges:
        """The sea's age at `nodes`, from its reservoir `ages` at rising `times`."""
        years, remainder = self.years, self._remainder(times, ages, kind)
        followed = self.age if kind == "undamped" else self.damped
        variance = np.zeros_like(years)
        if kind == "smooth":
            # The run's ages stand as the mean over millennia. The deep sea's lag
            # would shift that mean, so it is an error.
            lag = _running_mean(self.wiggles, max(MILLENNIUM, self.step))
            followed = followed + lag
            lost = _running_mean((self.wiggles - lag) ** 2, MILLENNIUM)
            variance += lag**2 + DAMPING_DOUBT**2 * lost
        # With few steps their roughness says little, but the air's is known.
        unseen = followed - np.interp(years, times, np.interp(times, years, followed))
        unseen[(years < times[0]) | (years > times[-1])] = 0
        variance += DAMPING_DOUBT**2 * _running_mean(unseen**2, 2 * self.step)
        return MarineAges(
            np.interp(nodes, years, followed) + np.interp(nodes, times, remainder),
            np.interp(nodes, years, variance.clip(0))
            + _between_steps(times, remainder, nodes),
        )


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
    """For each inner step, the variance a year that its neighbours' miss implies."""
    before, after = np.diff(times)[:-1], np.diff(times)[1:]
    expected = (values[:-2] * after + values[2:] * before) / (before + after)
    return (values[1:-1] - expected) ** 2 * (before + after) / (before * after)


def _smoothest(times: np.ndarray, series: dict[str, np.ndarray]) -> str:
    """The first of the `series`, unless another is plainly smoother."""
    sizes = {k: np.sqrt(_wander(times, v)).sum() + 1e-9 for k, v in series.items()}
    first, best = next(iter(sizes)), min(sizes, key=sizes.__getitem__)
    # Misses are taken as Laplace's, for abrupt events, and half as independent.
    evidence = (len(times) - 2) * np.log(sizes[first] / sizes[best])
    return best if evidence > LEAST_EVIDENCE else first


def _between_steps(
    times: np.ndarray, values: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """The variance of interpolating, if the values wander as those around them do."""
    from scipy.ndimage import uniform_filter1d

    if len(times) < 3:
        rates = np.full(2, np.diff(values)[0] ** 2 / np.diff(times)[0])
    else:
        around = uniform_filter1d(_wander(times, values), 2 * STEPS_AROUND + 1)
        rates = FEW_STEPS * np.pad(around.clip(0), 1, "edge")
    return np.interp(nodes, times, rates) * bridge_years(times, nodes)


# The spread of all regions together counts for as much as this many more series.
POOLED_SERIES = 4
LEVELLINGS = 100  # rounds of fitting a level to each record, and a mean to each time


class Steps(NamedTuple):
    """Each on (region, rising time), in the Dataset's own years; NaN if unknown."""

    central: np.ndarray
    variance: np.ndarray  # of a site's ages about `central`
    constant_part: np.ndarray | None  # of that, which its ΔR of today takes away


def curves(
    regions: Regions,
    cluster: Any,
    atmosphere: Any,
    series: str,
    mean_life: float | None,
    extra_error: Any,
) -> xr.Dataset:
    """The curve of one region or of several; of all the cells if `cluster` is None."""
    air, cells = checked_atmosphere(atmosphere), regions.cells
    times = np.sort(years_before_present(cells.ages.resolver).values.ravel())
    if len(times) < 2 or not np.diff(times).all():
        raise InputError("A curve needs two or more times, each once. Select those.")
    mean_life = _mean_life(cells.ages.mean_life, mean_life)
    if cluster is None:
        regions = regions.as_one()
    wanted = _wanted(0 if cluster is None else cluster, regions.clusters)
    series = "centroid" if cluster is None else series
    steps, scale = _steps(regions, times, series), LIBBY_MEAN_LIFE / mean_life
    require_memory(80 * np.ptp(air[AGE].values), "The air's years", "Check their units")
    damped = DampedAir(air, float(np.median(np.diff(times))))
    kind = _kind_of_steps(regions, damped, times, scale * known_mean(steps.central, 0))
    numbers, found = np.unique(wanted), []
    for number in numbers.tolist():
        place = np.searchsorted(regions.clusters, number)
        title = "Global mean curve" if cluster is None else f"Curve of region {number}"
        is_known = _known_steps(regions, steps.central[place], times, title)
        known = times[is_known]
        nodes = _nodes(air, known)
        central, spread, *constant = (
            scale**power * each[place, is_known]
            for each, power in zip(steps, (1, 2, 2), strict=True)
            if each is not None
        )
        marine = damped.marine_ages(known, central, kind, nodes)
        variance = marine.variance + np.interp(nodes, known, spread)
        variance += np.interp(nodes, air[AGE], air.error) ** 2
        variance += _extra(extra_error, nodes) ** 2
        own = make_curve(np.column_stack([nodes, marine.age, variance**0.5]), title, {})
        for part in constant:
            about = "part of the error's square that a known ΔR takes away"
            values = np.interp(nodes, known, part)
            own[CONSTANT_PART] = described(AGE, values, about, "year2")
        found.append(own)
    attrs = regions.given.provenance(
        cluster=None if cluster is None else wanted.values.tolist(),
        series=series,
        mean_life=mean_life,
        steps=kind,
        extra_error=float(extra_error) if np.ndim(extra_error) == 0 else "given",
    )
    attrs["comment"] = (
        f"On the atmosphere of: {air.title}\n{air.attrs.get('comment', '')}".strip()
    )
    if not wanted.ndim:
        return found[0].assign_attrs(attrs)
    require_memory(found[0].nbytes * wanted.size, "The curves", "List each region once")
    joined = xr.concat(found, "_region", join="outer")
    joined = joined.isel(_region=wanted.copy(data=np.searchsorted(numbers, wanted)))
    if wanted.dims == ("cluster",) and "cluster" not in wanted.coords:
        joined["cluster"] = cluster_coordinate(wanted.values, "region")
    return joined.assign_attrs(attrs, title="Curves of regions")


def _mean_life(stated: float | None, given: float | None) -> float:
    if given and stated not in (None, given):
        raise InputError(
            f"These ages use a mean life of {stated:g} years, and are converted from "
            "it. Omit mean_life."
        )
    if (found := given or stated) is None:
        raise InputError(
            "The Dataset's reservoir ages do not say which mean life they use. Pass "
            "mean_life=8033 for measured ages, or 8267 for true ones as in the paper."
        )
    return found


def _kind_of_steps(
    regions: Regions, air: DampedAir, times: np.ndarray, ages: np.ndarray
) -> str:
    """One kind for all the regions, from their mean `ages`."""
    cells, is_known = regions.cells, ~np.isnan(ages)
    if BRIDGED in cells.ds:
        return "means"
    if cells.ages.is_air_fixed:
        return "smooth"
    own = cells.ages.own_air
    rising = None if own is None else own.values[np.argsort(cells.step_ranks)][is_known]
    return air.kind_of(times[is_known], ages[is_known], rising)


def _wanted(cluster: Any, known: np.ndarray) -> xr.DataArray:
    if np.ndim(cluster) == 0:
        cluster = whole_number("cluster", cluster, least=-2)
    (wanted,) = options_by_item("cluster", cluster=cluster).values()
    if len(absent := np.setdiff1d(wanted, known)):
        far = " A site that is far from every cell has no region." * bool(absent[0] < 0)
        raise InputError(
            f"cluster must be one of {known.tolist()}, not {absent[0]:g}.{far}"
        )
    return wanted.astype(np.int32)


def _known_steps(
    regions: Regions, central: np.ndarray, times: np.ndarray, title: str
) -> np.ndarray:
    """Where the region has an age; a gap that was too long to bridge is refused."""
    is_known = ~np.isnan(central)
    known = times[is_known]
    if len(known) < 2:
        raise InputError(f"{title} would rest on one time alone. Give it more dates.")
    is_open = ~is_known & (times > known[0]) & (times < known[-1])
    if regions.cells.are_records and is_open.any():
        after = np.searchsorted(known, times[is_open][0])
        raise InputError(
            f"{title} has no record between {known[after - 1]:g} and {known[after]:g} "
            "cal BP. Select the times on one side of that gap, or raise max_gap in "
            "binned."
        )
    return is_known


def _nodes(air: xr.Dataset, times: np.ndarray) -> np.ndarray:
    """The years that both cover. A last step that is a mean reaches on to 1950."""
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


def _extra(error: Any, nodes: np.ndarray) -> np.ndarray:
    """The user's own error at the `nodes`, in years."""
    scale = years_per_unit("extra_error", error)
    if np.ndim(error) == 0:
        return np.full(len(nodes), scale * non_negative_number("extra_error", error))
    if (
        not isinstance(error, xr.DataArray)
        or error.dims != (AGE,)
        or AGE not in error.coords
        or not (error >= 0).all()
    ):
        raise InputError(
            f"extra_error must be a number from 0 up, or a DataArray of them on {AGE}."
        )
    error = error.sortby(AGE)
    return scale * np.interp(nodes, error[AGE] * years_per_unit(AGE, error[AGE]), error)


def _steps(regions: Regions, times: np.ndarray, series: str) -> Steps:
    """Each region's central ages, and all that may part a site's from them."""
    cells, everywhere = regions.cells, regions.everywhere
    medoids = regions.own_medoids if series == "medoid" else None
    rows, groups, weights = everywhere.rows, regions.groups, regions.weights
    # A bridged step is no evidence; the curve crosses it with an error of its own.
    everywhere.unbridge()
    central = regions.centroids()
    # A record's own level must not shift the mean where that record ends.
    for _ in range(LEVELLINGS if cells.are_records and np.isnan(rows).any() else 0):
        levels = np.nan_to_num(known_mean(rows - central[groups]))
        by_region = np.bincount(groups + 1, levels) / np.bincount(groups + 1).clip(1)
        levelled = rows - (levels - by_region[groups + 1])[:, None]
        central = regions.means(levelled.__getitem__)
    if medoids is not None:  # where the medoid has no age, it follows the others
        offset = known_mean(rows[medoids] - central)[:, None]
        central = np.where(np.isnan(rows[medoids]), central + offset, rows[medoids])

    def departures(part: slice) -> np.ndarray:
        return rows[part] - central[groups[part]]

    added = np.zeros_like(central)
    if cells.errors is not None:
        errors = np.nan_to_num(cells.beside(cells.errors, everywhere))
        of_mean = regions.means(lambda part: weights[part, None] * errors[part] ** 2)
        added = of_mean / regions.total_weights().clip(1e-300)
        if medoids is not None:
            added = np.where(np.isnan(rows[medoids]), added, errors[medoids] ** 2)
    if cells.between_runs is not None:
        runs = cells.beside(cells.between_runs, everywhere)
        added = added + regions.means(lambda part: runs[part])
    variance = _site_variance(regions, departures, medoids) + added
    if cells.are_records or times[0] >= times[1] - times[0]:
        return Steps(central, variance, None)
    is_today = (times >= 0) & (times <= max(COLLECTED[-1], times[0]))

    def left(part: slice) -> np.ndarray:
        own = departures(part)
        return own - np.nan_to_num(known_mean(own[:, is_today]))[:, None]

    constant = variance - added - _site_variance(regions, left, medoids)
    return Steps(central, variance, constant if is_today.any() else None)


def _site_variance(
    regions: Regions,
    departures: Callable[[slice], np.ndarray],
    medoids: np.ndarray | None,
) -> np.ndarray:
    """The expected square of a new site's departure; small regions borrow others'."""
    rows, weights = regions.everywhere.rows, regions.weights
    total = regions.total_weights()
    squared = regions.totals(lambda part: weights[part, None])
    squares = regions.totals(lambda part: departures(part) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        count = total**2 / squared  # of equal series, that would say as much
        freedom = np.where(count > 1 + 1e-9, count - 1, 0)
        if medoids is None:  # the mean lies nearer to its own series than to a new one
            own = squares / total * (count + 1) / freedom
        else:
            own = squares / (total - weights[medoids, None] * ~np.isnan(rows[medoids]))
    evidence = np.where(freedom > 0, own, 0) * freedom
    if freedom.any():
        usual = evidence.sum() / freedom.sum()
    else:  # no region has two series, so any two stand in
        apart = (rows[1:] - rows[:-1]).ravel() ** 2
        usual = np.nan_to_num(known_mean(apart)) if len(apart) else 0
    pooled = (evidence.sum(axis=0) + POOLED_SERIES * usual) / (
        freedom.sum(axis=0) + POOLED_SERIES
    )
    return (evidence + POOLED_SERIES * pooled) / (freedom + POOLED_SERIES)
