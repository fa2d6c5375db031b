"""From radiocarbon dates to calendar ages."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import coordinates_on
from xocluster.errors import InputError
from xocluster.io import AGE, CONSTANT_PART, LIBBY_MEAN_LIFE
from xocluster.options import flag, options_by_item, positive_number, swept
from xocluster.parallel import counted, require_memory
from xocluster.r14c.age_table import RESULTS, AgeTable
from xocluster.r14c.dates import (
    Curve,
    as_fractions,
    curves_by_date,
    in_years,
    require_plausible,
)
from xocluster.r14c.kernels.posterior import YearlyCurve
from xocluster.r14c.local_offsets import reference_of
from xocluster.r14c.options import METHOD
from xocluster.results import as_dataset, described, provenance, public_call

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
