"""Radiocarbon dates and their curves, as users give them."""

import os
import zlib
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import years_per_unit
from xocluster.errors import InputError
from xocluster.io import AGE, checked_curve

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
