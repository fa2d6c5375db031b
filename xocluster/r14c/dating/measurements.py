"""Radiocarbon dates and their curves, as users give them."""

import os
import zlib
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import attribute, coordinates_on, is_before_present, years_per_unit
from xocluster.errors import InputError
from xocluster.io import AGE, checked_curve, is_regional
from xocluster.options import options_by_item
from xocluster.r14c.options import METHOD
from xocluster.results import as_dataset, described, provenance, public_call

Curve = xr.Dataset | str | os.PathLike
PERCENT = ("%", "percent", "pmc")
MOST_F14C = 2.5  # above the bomb peak


def in_years(**given: Any) -> dict[str, Any]:
    """An age and its error, or an offset and its error, from the units they state."""
    scales = {name: years_per_unit(name, values) for name, values in given.items()}
    is_bare = {
        name: not getattr(values, "attrs", {}).get("units") and np.any(values != 0)
        for name, values in given.items()
    }
    if set(scales.values()) != {1} and (bare := [k for k in given if is_bare[k]]):
        raise InputError(
            f"Of {' and '.join(given)}, {bare[0]} states no units and the other is not "
            "in years. Give both in years, or state the units of both."
        )
    return {k: v if scales[k] == 1 else v * scales[k] for k, v in given.items()}


def as_fractions(**given: Any) -> dict[str, Any]:
    """F¹⁴C and its error, though they may state that they are percentages."""
    units = [str(getattr(v, "attrs", {}).get("units", "")) for v in given.values()]
    in_percent = [each.lower() in PERCENT for each in units]
    if any(in_percent) and not all(in_percent):
        raise InputError(
            "Only one of the F¹⁴C and its error is in percent. Give both as fractions."
        )
    return {k: v / 100 if all(in_percent) else v for k, v in given.items()}


def require_plausible(age: np.ndarray, error: np.ndarray, *, f14c: bool) -> None:
    """Refuse dates that are plainly on another scale than the one stated."""
    if (error <= 0).any() or np.isinf([age, error]).any():
        raise InputError("Each date must be finite, and its error above 0.")
    if f14c and (age > MOST_F14C).any():
        raise InputError(
            f"F¹⁴C reaches {np.nanmax(age):g}, and should lie near 0 to 1. Divide "
            "percent modern carbon by 100; or, for ages in years, omit f14c."
        )
    if not f14c and ((error < 1) & (abs(age) < 100)).any():
        raise InputError(
            "An age is under 100 with an error under 1, which no date in years is. For "
            "F¹⁴C, pass f14c=True to calibrate; for ka, multiply by 1000."
        )


def curves_by_date(option: str, given: Any) -> tuple[list[xr.Dataset], Any]:
    """The distinct curves, and each date's place among them."""
    if isinstance(given, list | tuple):
        keys = [
            id(each) if isinstance(each, xr.Dataset) else str(each) for each in given
        ]
        distinct = dict(zip(keys, given, strict=True))
        places = {key: place for place, key in enumerate(distinct)}
        curves = [checked_curve(option, each) for each in distinct.values()]
        return curves, [places[key] for key in keys]
    ages = given.get("radiocarbon_age") if isinstance(given, xr.Dataset) else None
    if ages is None or AGE not in ages.dims or ages.ndim == 1:
        return [checked_curve(option, given)], 0
    which = xr.zeros_like(ages.isel({AGE: 0}, drop=True), dtype=int).drop_attrs().load()
    found: dict[tuple, xr.Dataset] = {}
    for index in np.ndindex(which.shape):
        own = given.isel(dict(zip(which.dims, index, strict=True)))
        key = fingerprint(own), zlib.crc32(own.error.values.tobytes())
        if key not in found:  # curves that were joined are NaN beyond their own years
            found[key] = checked_curve(option, own.dropna(AGE, subset=[ages.name]))
        which.values[index] = list(found).index(key)
    return list(found.values()), which


def fingerprint(curve: xr.Dataset) -> str:
    """What tells one curve's ages from another's."""
    return f"{zlib.crc32(curve.radiocarbon_age.values.round(2).tobytes()):08x}"


# The attributes that give a ΔR's curve, and the mean calendar age of its shells.
RELATIVE_TO, SAMPLED = "relative_to", "mean_calendar_age"
RECENT = 1000  # years BP, within which a ΔR counts as today's
LAST_BEFORE_BOMBS = 1955
# Most shells of known age were collected in these years BP.
COLLECTED = np.arange(101.0)
LEAST_DELTA_R = -1200  # years; the sea would then be younger than the air


@public_call(METHOD.references)
def delta_r(age: Any, error: Any, year: Any, curve: Curve) -> xr.Dataset:
    """The local offset from a curve, from shells whose year of death is known.

    Parameters
    ----------
    age : float, or list or DataArray of them
        The shells' conventional radiocarbon ages, in years.
    error : float, or one for each shell
        Their standard deviations.
    year : float, or one for each shell
        The year AD in which each died, up to 1955. A DataArray whose units are
        ``years BP`` or ``ka BP`` gives calendar ages instead.
    curve : xarray.Dataset or path
        Marine20, a curve from ``r14c.curve``, or any other.

    Returns
    -------
    xarray.Dataset
        Each shell's ``delta_r`` and ``delta_r_error``, in years. That error leaves out
        the ``curve_error``, since :func:`calibrate` adds it. ``pooled_delta_r`` is the
        weighted mean. ``pooled_delta_r_error`` is the greater of that mean's error and
        the shells' standard deviation, since the next shell will scatter as these do.
        ``chi_square``, with one degree of freedom fewer than the shells, tests whether
        they agree within their errors.

    Examples
    --------
    >>> import xocluster as xoc
    >>> shells = xoc.delta_r([510, 550], 30, 1900, xoc.samples.atmosphere())
    >>> round(float(shells.pooled_delta_r_error))
    28
    """
    curve = checked_curve("curve", curve)
    if getattr(getattr(year, "dtype", None), "kind", "") == "M":
        raise InputError("year must be a number. Pass the dates' .dt.year.")
    given = options_by_item("shell", **in_years(age=age, error=error), year=year)
    measured, errors, years = (each.values for each in given.values())
    require_plausible(measured, errors, f14c=False)
    if isinstance(year, xr.DataArray) and (
        is_before_present(year.variable)
        or attribute(year.variable, "units") in ("ka", "kyr")
    ):
        years = 1950 - years * years_per_unit("year", year)
    if (years > LAST_BEFORE_BOMBS).any():
        raise InputError(
            f"year reaches {np.nanmax(years):g}, but must be a year AD up to "
            f"{LAST_BEFORE_BOMBS}, before bomb radiocarbon. For a calendar age BP, "
            "pass 1950 less that age."
        )
    calendar_ages = np.maximum(1950 - years, 0)
    expected, curve_errors = (
        _at(curve, name, calendar_ages, "the shells' years")
        for name in ("radiocarbon_age", "error")
    )
    offsets = measured - expected
    if (offsets < LEAST_DELTA_R).any():
        raise InputError(
            f"A ΔR would be {np.nanmin(offsets):.0f} years. Check that year is AD and "
            "not BP, and that the curve is that of the shells' region."
        )
    is_known = ~np.isnan(offsets + errors)
    if not is_known.any():
        raise InputError("No shell has an age, an error and a year. Fill them in.")
    mean, pooled_error, chi_square = _pooled(offsets[is_known], errors[is_known])
    dims = given["age"].dims
    variables = {
        "delta_r": described(dims, offsets, "offset from the curve", "year"),
        "delta_r_error": described(dims, errors, "its standard deviation", "year"),
        "curve_error": described(dims, curve_errors, "that of the curve", "year"),
        "pooled_delta_r": described((), mean, "weighted mean offset", "year"),
        "pooled_delta_r_error": described((), pooled_error, "its error", "year"),
        "chi_square": described((), chi_square, "scatter about the mean offset"),
    }
    for name in ("delta_r", "pooled_delta_r"):
        variables[name].attrs[RELATIVE_TO] = _name_of(curve)
        variables[name].attrs[SAMPLED] = calendar_ages[is_known].mean()
    attrs = provenance(curve=curve.title)
    coords = coordinates_on(given["age"], dims)
    return as_dataset(variables, coords, "Local reservoir offsets", attrs)


def _pooled(offsets: np.ndarray, errors: np.ndarray) -> np.ndarray:
    weights, n = errors**-2, len(offsets)
    mean = np.average(offsets, weights=weights)
    chi_square = weights @ (offsets - mean) ** 2
    variance = max(1, chi_square * n / max(n - 1, 1)) / weights.sum()
    return np.array([mean, np.sqrt(variance), chi_square])


def _name_of(curve: xr.Dataset) -> str:
    return f"{curve.title} ({fingerprint(curve)})"


def _at(curve: xr.Dataset, name: str, years: np.ndarray, what: str) -> np.ndarray:
    first, last = curve[AGE].values[[0, -1]]
    if (years < first).any() or (years > last).any():
        raise InputError(
            f"{curve.title} spans {first:g} to {last:g} cal BP, and so lacks {what}, "
            f"{np.nanmin(years):g} to {np.nanmax(years):g}. Use a curve that covers "
            "them, or a ΔR from samples within its span."
        )
    return np.interp(years, curve[AGE], curve[name])


class Reference(NamedTuple):
    """What a ΔR is relative to."""

    curves: list[xr.Dataset]
    which: Any  # each date's place among them
    years: np.ndarray  # in which its shells lived

    @property
    def is_recent(self) -> bool:
        """Whether it is the site's offset of today."""
        return bool(self.years.mean() < RECENT)

    def change_to(self, curve: xr.Dataset, place: int) -> float:
        """What to add to a ΔR from one of the `curves`, to make it one from `curve`."""
        if fingerprint(self.curves[place]) == fingerprint(curve):
            return 0.0
        about = "the years in which shells were collected"
        theirs, own = (
            _at(each, "radiocarbon_age", self.years, about)
            for each in (self.curves[place], curve)
        )
        return float(np.mean(theirs - own))


def reference_of(
    offsets: Any, errors: Any, given: Any, curves: list[xr.Dataset], which: Any
) -> Reference | None:
    """From `given`, or else from a ΔR that remembers; None if that is not needed."""
    if offsets is None:
        if given is not None:
            raise InputError("delta_r_curve needs a delta_r. Give both, or neither.")
        return None
    attrs = offsets.attrs if isinstance(offsets, xr.DataArray) else {}
    if given is not None:
        curves, which = curves_by_date("delta_r_curve", given)
    elif RELATIVE_TO not in attrs:
        if (np.any(offsets) or np.any(errors)) and any(map(is_regional, curves)):
            raise InputError(
                "A regional curve holds much of a site's offset already, so a ΔR from "
                "Marine20 would count it twice. Say which curve delta_r is relative "
                "to, and it is converted: delta_r_curve=marine20 for one from the "
                "marine database, or this same curve."
            )
        return None
    stated = attrs.get(RELATIVE_TO)
    if stated and not all(stated.endswith(f"({fingerprint(c)})") for c in curves):
        raise InputError(
            f"delta_r is relative to {stated}, which is not this curve. Pass that one "
            "as delta_r_curve to convert it, or work it out against this one."
        )
    years = np.array([attrs[SAMPLED]]) if SAMPLED in attrs else COLLECTED
    return Reference(curves, which, years)
