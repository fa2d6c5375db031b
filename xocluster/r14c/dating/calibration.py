"""The probability of each calendar year, given one date as F¹⁴C and a curve."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import coordinates_on
from xocluster.errors import InputError, warn
from xocluster.io import AGE, CONSTANT_PART, LIBBY_MEAN_LIFE, age_coordinate
from xocluster.options import flag, options_by_item, positive_number, swept
from xocluster.parallel import counted, require_memory
from xocluster.r14c.dating.measurements import (
    Curve,
    as_fractions,
    curves_by_date,
    in_years,
    reference_of,
    require_plausible,
)
from xocluster.r14c.options import METHOD
from xocluster.results import as_dataset, described, provenance, public_call

REACH = 7.0  # standard deviations, beyond which a year's probability is under 1e-10


class Posterior(NamedTuple):
    """The probabilities of consecutive years, which sum to 1."""

    youngest: int
    probability: np.ndarray

    @property
    def years(self) -> np.ndarray:
        """In calendar years BP."""
        return self.youngest + np.arange(len(self.probability))

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """For each share, the first year by which that much probability is reached."""
        return self.youngest + np.searchsorted(self.probability.cumsum()[:-1], shares)

    def intervals(self, levels: list[float]) -> list[np.ndarray]:
        """For each level, the likeliest years as rows of oldest, youngest and share."""
        ranked = np.sort(self.probability)[::-1]
        totals, found = np.append(0, self.probability.cumsum()), []
        is_inside = np.zeros(len(ranked) + 2, dtype=bool)
        for least in ranked[np.searchsorted(ranked.cumsum()[:-1], levels)]:
            is_inside[1:-1] = self.probability >= least
            starts, ends = (
                np.flatnonzero(is_inside[1:] != is_inside[:-1]).reshape(-1, 2).T
            )
            first = self.youngest
            rows = [first + ends - 1, first + starts, totals[ends] - totals[starts]]
            found.append(np.array(rows).T[::-1])
        return found

    def binned(self, step: float) -> tuple[int, np.ndarray]:
        """In bins that are centred on multiples of `step`; with the first multiple."""
        ends = self.youngest - 0.5 + np.arange(len(self.probability) + 1)
        if step == 1:
            return self.youngest, self.probability
        first, last = np.floor(ends[[0, -1]] / step + 0.5).astype(int)
        edges = step * (np.arange(first, last + 2) - 0.5)
        return first, np.diff(
            np.interp(edges, ends, np.r_[0, self.probability.cumsum()])
        )


class YearlyCurve:
    """A curve as F¹⁴C, at every whole year that it spans."""

    def __init__(self, years: np.ndarray, f14c: np.ndarray, errors: np.ndarray) -> None:
        self.first, self.last = int(np.ceil(years[0])), int(np.floor(years[-1]))
        each = np.arange(self.first, self.last + 1)
        self.f14c, errors = (np.interp(each, years, own) for own in (f14c, errors))
        self.variances = errors**2
        # Bounds that never turn back, so that a date's years are found by bisection.
        self._lowest = -np.minimum.accumulate(self.f14c - REACH * errors)
        self._highest = -np.maximum.accumulate((self.f14c + REACH * errors)[::-1])[::-1]

    def excess(self, year: int, f14c: float, error: float) -> float:
        """How many standard deviations the date lies above the curve at a year."""
        place = year - self.first
        return (f14c - self.f14c[place]) / np.sqrt(self.variances[place] + error**2)

    def posterior(self, f14c: float, error: float) -> tuple[Posterior | None, float]:
        """With the fewest standard deviations between the date and the curve."""
        start = np.searchsorted(self._lowest, -(f14c + REACH * error))
        end = np.searchsorted(self._highest, -(f14c - REACH * error), "right")
        if start >= end:
            return None, np.inf
        precision = 1 / (self.variances[start:end] + error**2)
        squares = (self.f14c[start:end] - f14c) ** 2 * precision
        least = squares.min()
        density = np.exp((least - squares) / 2) * np.sqrt(precision)
        return Posterior(self.first + int(start), density / density.sum()), least**0.5


# In standard deviations: a date this near an end of the curve may lie beyond it.
NEAR_END = 3.0
# One this near the old end has only a bound, as laboratories treat one near background.
AT_OLD_END = 2.0
# Each result's dimensions beyond the dates', its long name, and its units.
RESULTS = {
    "median_age": ((), "median calendar age before 1950", "year"),
    "mean_age": ((), "mean calendar age", "year"),
    "mode_age": ((), "likeliest calendar age", "year"),
    "standard_deviation": ((), "standard deviation of the calendar age", "year"),
    "percentile_age": (("percentile",), "calendar age at the percentile", "year"),
    "oldest": (("confidence",), "start of the first interval", "year"),
    "youngest": (("confidence",), "end of the last interval", "year"),
    "interval_oldest": (("confidence", "interval"), "start of the interval", "year"),
    "interval_youngest": (("confidence", "interval"), "end of the interval", "year"),
    "interval_probability": (("confidence", "interval"), "its probability", "1"),
    "older_than": ((), "least age of a date that may be older than the curve", "year"),
    "off_curve": ((), "the curve gives the date no age", "1"),
    "reaches_1950": ((), "the date may be later than 1950, which is ruled out", "1"),
    "probability": ((AGE,), "probability of the calendar age", "1"),
}
STATISTICS = ("median_age", "mean_age", "mode_age", "standard_deviation")


class AgeTable:
    """The `RESULTS`, filled in a date at a time; without a `step`, no probabilities."""

    def __init__(
        self, n: int, levels: list[float], percentiles: list[float], step: float | None
    ) -> None:
        require_memory(
            8 * n * (len(percentiles) + 50 * len(levels)),
            "The ages",
            "Give fewer dates",
        )
        self.levels, self.percentiles, self.step = levels, percentiles, step
        self.shares = np.array([50, *percentiles]) / 100
        self.statistics = np.full((n, len(STATISTICS) + len(percentiles)), np.nan)
        self.older_than = np.full(n, np.nan)
        self.off_curve, self.reaches_1950 = np.zeros((2, n), dtype=bool)
        self.intervals: dict[int, list[np.ndarray]] = {}
        self.bins: dict[int, tuple[int, np.ndarray]] = {}
        self.span = np.inf, -np.inf  # of the bins

    def add(self, date: int, curve: YearlyCurve, f14c: float, error: float) -> None:
        """Calibrate one date."""
        found, misfit = curve.posterior(f14c, error)
        above_old_end = curve.excess(curve.last, f14c, error)
        young_end = min(max(curve.first, 0), curve.last)
        may_be_younger = curve.excess(young_end, f14c, error) > -NEAR_END
        # Most curves end at 1950, and that end is the calendar's and not their own.
        self.reaches_1950[date] = may_be_younger and curve.first <= 0
        is_cut = may_be_younger and curve.first > 0
        if above_old_end < NEAR_END and not is_cut:
            # Years beyond the curve could only raise this bound.
            least = np.array(1 - self.levels[-1])
            self.older_than[date] = found.quantiles(least) if found else curve.last
        if not found or is_cut or misfit > NEAR_END or above_old_end < AT_OLD_END:
            self.off_curve[date] = True
            return
        years, (median, *others) = found.years, found.quantiles(self.shares)
        mean, mode = years @ found.probability, years[found.probability.argmax()]
        deviation = np.sqrt((years - mean) ** 2 @ found.probability)
        self.statistics[date] = median, mean, mode, deviation, *others
        self.intervals[date] = found.intervals(self.levels)
        for rows in self.intervals[date]:
            if rows[0, 0] == curve.last:
                rows[0, 0] = np.inf
        if self.step:
            ends = (years[[0, -1]] + [-0.5, 0.5]) / self.step
            self.span = min(self.span[0], ends[0]), max(self.span[1], ends[1])
            require_memory(
                12 * len(self.older_than) * (self.span[1] - self.span[0]),
                "The probabilities",
                "Pass probability=False, or raise step",
            )
            self.bins[date] = found.binned(self.step)

    def report(self, curves: list[xr.Dataset]) -> None:
        """Warn of the dates that reach an end, and raise if none has a result."""
        is_bounded = ~np.isnan(self.older_than)
        least, most = (
            extreme(float(extreme(each.radiocarbon_age.values)) for each in curves)
            for extreme in (min, max)
        )
        reach = f"the curve, which spans {least:.0f} to {most:.0f} radiocarbon years"
        if not self.intervals and not is_bounded.any():
            later = " They may be later than 1950." * bool(self.reaches_1950.any())
            raise InputError(
                f"No date lies well within {reach}.{later} Check the curve and delta_r."
            )
        faults = {
            f"the old end of {reach}; see older_than": is_bounded,
            f"{reach}; see off_curve": self.off_curve & ~is_bounded,
            "1950; see reaches_1950": self.reaches_1950,
        }
        for fault, where in faults.items():
            if where.any():
                warn(f"{where.sum()} of {len(where)} dates may lie beyond {fault}.")

    def finished(self) -> tuple[dict[str, np.ndarray], dict[str, xr.Variable]]:
        """Columns with a row for each date, and the coordinates of their other axes."""
        n = len(self.older_than)
        most = max((len(r) for own in self.intervals.values() for r in own), default=1)
        intervals = np.full((3, n, len(self.levels), most), np.nan)
        for date, own in self.intervals.items():
            for place, rows in enumerate(own):
                intervals[:, date, place, : len(rows)] = rows.T
        columns = dict(zip(STATISTICS, self.statistics.T, strict=False)) | {
            "percentile_age": self.statistics[:, len(STATISTICS) :],
            "oldest": np.fmax.reduce(intervals[0], axis=-1),
            "youngest": np.fmin.reduce(intervals[1], axis=-1),
            "interval_oldest": intervals[0],
            "interval_youngest": intervals[1],
            "interval_probability": intervals[2],
            "older_than": self.older_than,
            "off_curve": self.off_curve,
            "reaches_1950": self.reaches_1950,
        }
        axes = {
            "confidence": (self.levels, "probability held", "1"),
            "percentile": (self.percentiles, "probability of a younger age", "%"),
        }
        coords = {k: described(k, np.array(v), *more) for k, (v, *more) in axes.items()}
        if self.step:
            low = min((first for first, _ in self.bins.values()), default=0)
            high = max((first + len(p) for first, p in self.bins.values()), default=1)
            columns["probability"] = table = np.full((n, high - low), np.nan)
            while self.bins:
                date, (first, own_bins) = self.bins.popitem()
                table[date] = np.pad(
                    own_bins, (first - low, high - first - len(own_bins))
                )
            coords[AGE] = age_coordinate(self.step * np.arange(low, high))
        return columns, coords


PERCENTILES = (2.5, 16, 84, 97.5)
OWN_DIMS = {AGE, "confidence", "interval", "percentile"}


@public_call(METHOD.references)
def calibrate(
    age: Any,
    error: Any,
    curve: Curve | Sequence[Curve],
    *,
    f14c: bool = False,
    delta_r: Any = None,
    delta_r_error: Any = 0,
    delta_r_curve: Curve | Sequence[Curve] | None = None,
    confidence: Iterable[float] = (0.683, 0.954),
    percentiles: Iterable[float] = PERCENTILES,
    probability: bool = True,
    step: float = 1.0,
    progress: bool | None = None,
) -> xr.Dataset:
    """Turn radiocarbon dates into calendar ages.

    The work is done in F¹⁴C, the fraction of modern carbon, where errors are normal.

    Parameters
    ----------
    age : float, or list or DataArray of them
        Conventional radiocarbon ages. They are in years, unless a DataArray states
        other units. Masked dates give NaN.
    error : float, or one for each date
        Their standard deviations, in the same units.
    curve : xarray.Dataset or path, or one for each date
        From :func:`read_curve` or ``r14c.curve``. For a curve for each date, give a
        list, or a Dataset that also lies along the dates' dimension.
    f14c : bool
        Whether `age` and `error` are F¹⁴C instead. It may then be 0 or less.
    delta_r : float, or one for each date, optional
        The site's offset from a curve, in years. Unless :func:`delta_r` gave it, it is
        taken to come from shells of AD 1850–1950.
    delta_r_error : float, or one for each date
        Its standard deviation, in years.
    delta_r_curve : xarray.Dataset or path, optional
        The curve that `delta_r` is relative to: Marine20 for one from the marine
        database. It is converted by the two curves' difference in AD 1850–1950. A
        regional `curve` needs this, unless :func:`delta_r` gave the offset from it.
    confidence : list of float
        The probability that each set of highest-density intervals is to hold.
    percentiles : list of float
        Where to give ``percentile_age``, from 0 (young) to 100 (old).
    probability : bool
        False leaves out the probabilities, which take most of the memory.
    step : float
        The width of the probabilities' bins, in years. It changes nothing else.
    progress : bool, optional
        Force the progress bar on or off.

    Returns
    -------
    xarray.Dataset
        In years before 1950: ``median_age``, ``mean_age``, ``mode_age``,
        ``standard_deviation``, ``percentile_age``, and the ``probability`` of each
        ``calendar_age``. For each ``confidence``, the outer limits ``oldest`` and
        ``youngest``, and the intervals between them: ``interval_oldest``,
        ``interval_youngest`` and ``interval_probability``.

        A date that may pass the curve's old end is ``older_than`` a bound, at the
        greatest confidence. One that the curve gives no age is NaN and ``off_curve``.
        A young date is taken to be from before 1950; if it may not be, it is marked
        ``reaches_1950``.

    Raises
    ------
    InputError
        If no date gets an age or a bound.

    Examples
    --------
    >>> import xocluster as xoc
    >>> date = xoc.calibrate(12000, 40, xoc.samples.atmosphere())
    >>> round(float(date.probability.sum()), 6)
    1.0
    """
    f14c, step = flag("f14c", f14c), positive_number("step", step)
    bins = step if flag("probability", probability) else None
    levels = swept("confidence", confidence, positive_number)
    percentiles = swept("percentiles", percentiles, positive_number)
    if levels[-1] >= 1 or percentiles[-1] >= 100:
        raise InputError(
            "confidence must lie below 1, as 0.954 does, and percentiles below 100."
        )
    curves, which = curves_by_date("curve", curve)
    reference = reference_of(delta_r, delta_r_error, delta_r_curve, curves, which)
    _require_paired(age, which)
    delta_r = 0 if delta_r is None else delta_r
    given = options_by_item(
        "date",
        **(as_fractions if f14c else in_years)(age=age, error=error),
        **in_years(delta_r=delta_r, delta_r_error=delta_r_error),
        curve=which,
        **{"delta_r_curve": reference.which} if reference else {},
    )
    dims, shape = given["age"].dims, given["age"].shape
    if taken := OWN_DIMS & set(dims):
        raise InputError(
            f"The result uses the dimension {taken.pop()!r}. Rename the dates' own."
        )
    dates = pd.DataFrame({name: each.values.ravel() for name, each in given.items()})
    require_plausible(dates.age.to_numpy(), dates.error.to_numpy(), f14c=f14c)
    if (dates.delta_r_error < 0).any():
        raise InputError("delta_r_error must not be below 0.")
    if reference:
        for (own, theirs), rows in dates.groupby(["curve", "delta_r_curve"]):
            change = reference.change_to(curves[int(own)], int(theirs))
            dates.loc[rows.index, "delta_r"] += change
    table = AgeTable(len(dates), levels, percentiles, bins)
    is_local = reference is not None and reference.is_recent
    _fill(table, dates.assign(**_corrected(dates, f14c)), curves, is_local)
    table.report(curves)
    columns, coords = table.finished()
    about: dict[str, Any] = dict(RESULTS)
    for name in ("age", "error", "delta_r", "delta_r_error"):
        key = name
        if is_ratio := f14c and name in ("age", "error"):
            key = {"age": "f14c", "error": "f14c_error"}[name]
        told = "relative to the date's curve" if name == "delta_r" else "as given"
        columns[key] = dates[name].to_numpy()
        about[key] = (), f"{key}, {told}", "1" if is_ratio else "year"
    variables = {
        name: described(
            dims + about[name][0],
            data.reshape(shape + data.shape[1:]),
            *about[name][1:],
        )
        for name, data in columns.items()
    }
    carried = coordinates_on(given["age"], dims)
    coords |= {str(k): v for k, v in carried.items() if k not in {*columns, *coords}}
    parameters = {
        "curve": "; ".join(dict.fromkeys(each.title for each in curves)),
        "delta_r_curve": reference
        and "; ".join(dict.fromkeys(each.title for each in reference.curves)),
        "f14c": f14c,
        "step": step,
    }
    attrs = provenance(parameters)
    return as_dataset(variables, coords, "Calibrated radiocarbon dates", attrs)


def _require_paired(age: Any, which: Any) -> None:
    """Refuse to put every date on every curve."""
    dates, curves = (set(getattr(each, "dims", ())) for each in (age, which))
    if dates and not curves <= dates:
        raise InputError(
            f"The dates lie along {sorted(dates)}, and their curves along "
            f"{sorted(curves)}. Rename one, so that each date has its own curve."
        )


def _corrected(dates: pd.DataFrame, f14c: bool) -> dict[str, pd.Series]:
    """Each date's F¹⁴C with its ΔR taken off, and the error of that."""
    measured = dates.age if f14c else np.exp(-dates.age / LIBBY_MEAN_LIFE)
    error = dates.error if f14c else measured * dates.error / LIBBY_MEAN_LIFE
    factor = np.exp(dates.delta_r / LIBBY_MEAN_LIFE)
    doubt = measured * dates.delta_r_error / LIBBY_MEAN_LIFE
    return {"f14c": factor * measured, "f14c_error": factor * np.hypot(error, doubt)}


def _fill(
    table: AgeTable, dates: pd.DataFrame, curves: list[xr.Dataset], is_local: bool
) -> None:
    """Calibrate the dates, a curve at a time; `is_local` if their ΔR is known."""
    known = dates.dropna().sort_values("curve", kind="stable")
    place = yearly = None
    for date in counted(known.itertuples(), len(known)):
        if yearly is None or date.curve != place:
            curve = curves[int(place := date.curve)]
            years = curve[AGE].values
            require_memory(64 * np.ptp(years), "The curve's years", "Check their units")
            ratios = np.exp(-curve.radiocarbon_age.values / LIBBY_MEAN_LIFE)
            errors = curve.error.values
            if is_local and CONSTANT_PART in curve:
                left = errors**2 - curve[CONSTANT_PART].values
                errors = np.sqrt(np.where(left >= 0, left, errors**2))
            yearly = YearlyCurve(years, ratios, ratios * errors / LIBBY_MEAN_LIFE)
        table.add(date.Index, yearly, date.f14c, date.f14c_error)
