"""Irregular proxy records on common steps of time (the paper's section 4)."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import (
    QUANTITIES,
    YEARS,
    Names,
    Resolver,
    as_text,
    conversion_for,
    units_of,
)
from xocluster.errors import InputError, warn
from xocluster.geometry import places, unit_vectors
from xocluster.io import AGE, LIBBY_MEAN_LIFE, age_coordinate, checked_atmosphere
from xocluster.parallel import require_memory
from xocluster.r14c.ages import (
    AGES,
    BRIDGED,
    ERRORS,
    Ages,
    find_ages,
    years_before_present,
)
from xocluster.r14c.series import Bridging, bridge_years
from xocluster.results import aligned, as_dataset, described, look_up, provenance

MOST_STEPS = 100_000
TIME_RANGE = (5000, 21_000)  # the paper's
CALENDAR_ERROR = re.compile(r"^cal.*(err|sig|unc|sd|std)", re.IGNORECASE)
MOST_NAMED = 12  # records, in a message


class Bins(NamedTuple):
    """The options of `binned`."""

    time_range: tuple[float, float]
    step: float
    min_count: int
    max_gap: float

    @property
    def nodes(self) -> np.ndarray:
        """The steps, in calendar years BP."""
        young, old = self.time_range
        if not 1 <= (n_steps := (old - young) / self.step) <= MOST_STEPS:
            raise InputError(
                f"time_range must span 1 to {MOST_STEPS} steps, not {n_steps:g}. "
                "Change step."
            )
        return young + self.step * np.arange(int(n_steps + 1e-9) + 1)


def binned(
    ds: xr.Dataset, records: Any, atmosphere: Any, bins: Bins, names: Names | None
) -> xr.Dataset:
    """Each record's mean in each bin, with its short gaps bridged."""
    nodes = bins.nodes
    if atmosphere is None:
        ages = _own_ages(ds, names)
        errors = ages.resolver.optional(ERRORS) if ages.measured == AGES else None
        if errors is not None:
            _require_units(ages.resolver, AGES, ERRORS)
    else:
        ages, errors = _from_dates(ds, checked_atmosphere(atmosphere), names)
    resolver, sizes = ages.resolver, ages.resolver.layout.sizes
    columns = {
        "record": aligned(ds, "records", look_up(ds, "records", records), sizes),
        "time": years_before_present(resolver),
        "age": ages.values,
        "error": xr.Variable((), 1.0) if errors is None else errors,
        **{
            k: xr.Variable((), np.nan) if (v := resolver.optional(k)) is None else v
            for k in ("latitude", "longitude")
        },
    }
    rows = pd.DataFrame(
        {k: v.set_dims(sizes).values.ravel() for k, v in columns.items()}
    )
    rows["error"] = rows.error.where(rows.error > 0)
    _report(ages, rows.dropna(subset="age"), bins)
    rows = rows.dropna(subset=["record", "time", "age", "error"])
    if rows.empty:
        raise InputError("No sample has a record, a time and an age. Check names=.")
    require_memory(
        40 * rows.record.nunique() * len(nodes), "The binned records", "Raise step"
    )
    titles, series, counts, vectors = [], [], [], []
    for title, record in rows.sort_values(["time", "age", "error"]).groupby("record"):
        titles.append(title if isinstance(title, int | float) else as_text(title))
        counts.append(int(record.time.between(*bins.time_range).sum()))
        series.append(_on_steps(record, bins))
        vectors.append(
            pd.DataFrame(unit_vectors(record.latitude, record.longitude)).mean()
        )
    values, spreads, in_bin = np.moveaxis(np.array(series), 1, 0)
    is_short = np.array(counts) < bins.min_count
    values[is_short] = spreads[is_short] = np.nan
    if is_short.any():
        warn(
            f"Left out {listed(np.array(titles)[is_short])}, with fewer than "
            f"{bins.min_count} dates in time_range. Lower min_count, or widen it."
        )
    about = QUANTITIES[AGES].attrs | (
        {"mean_life": ages.mean_life} if ages.mean_life else {}
    )
    dims, is_bridged = ("site", AGE), (in_bin == 0) & ~np.isnan(values)
    variables = {
        AGES: xr.Variable(dims, values, about),
        "n_dates": described(
            "site", np.array(counts, np.int32), "dates in the time range"
        ),
        "n_in_bin": described(dims, in_bin.astype(np.int32), "dates in the bin"),
        BRIDGED: described(dims, is_bridged, "the age is interpolated"),
    }
    if errors is not None:
        variables[ERRORS] = xr.Variable(dims, spreads, QUANTITIES[ERRORS].attrs)
    title_column = described("site", np.array(titles), "record", "")
    coords = {AGE: age_coordinate(nodes), "record": title_column}
    for name, own in zip(
        ("latitude", "longitude"), places(np.array(vectors)), strict=True
    ):
        coords[name] = xr.Variable("site", own, QUANTITIES[name].attrs)
    parameters = bins._asdict() | {
        "atmosphere": None if atmosphere is None else "given",
        "names": resolver.used,
    }
    attrs = provenance(parameters)
    return as_dataset(variables, coords, "Binned records", attrs)


def listed(titles: np.ndarray) -> str:
    """Records by name, for a message."""
    more = f" and {len(titles) - MOST_NAMED} more" * (len(titles) > MOST_NAMED)
    named = ", ".join(map(str, titles[:MOST_NAMED]))
    return f"the record{'s' * (len(titles) > 1)} {named}{more}"


def _own_ages(ds: xr.Dataset, names: Names | None) -> Ages:
    try:
        return find_ages(ds, names)
    except InputError as error:
        raise InputError(
            f"{error} For measured radiocarbon ages, pass binned(atmosphere=...)."
        ) from None


def _from_dates(
    ds: xr.Dataset, air: xr.Dataset, names: Names | None
) -> tuple[Ages, xr.Variable]:
    """Measured ages less the atmosphere's, and the errors of those differences."""
    resolver = Resolver(ds, ["radiocarbon_age"], names)
    measured, time = (
        resolver.variable("radiocarbon_age"),
        years_before_present(resolver),
    )
    first, last = air[AGE].values[[0, -1]]

    def of_air(name: str, years: xr.Variable) -> xr.Variable:
        return xr.Variable(
            years.dims, np.interp(years.values, air[AGE], air[name], np.nan, np.nan)
        )

    values = measured - of_air("radiocarbon_age", time)
    ages = Ages(resolver, values, "radiocarbon_age", LIBBY_MEAN_LIFE)
    if (error := resolver.optional("radiocarbon_age_error")) is None:
        raise InputError(
            "The dates' errors were not found, and they weight the bins. Name them, as "
            "in names={'radiocarbon_age_error': ...}."
        )
    _require_units(resolver, "radiocarbon_age", "radiocarbon_age_error")
    variance = error**2 + of_air("error", time) ** 2
    if (doubt := resolver.optional("calendar_age_error")) is None:
        if unread := [k for k in ds.variables if CALENDAR_ERROR.search(str(k))]:
            raise InputError(
                f"{unread[0]!r} may be the calendar ages' error. If it is one standard "
                f"deviation, pass names={{'calendar_age_error': {unread[0]!r}}}; "
                "otherwise drop it."
            )
    else:
        _require_units(resolver, "time", "calendar_age_error")
        # The slope across the calendar age's own error, which no one wiggle sets.
        older, younger = (
            of_air("radiocarbon_age", (time + each).clip(first, last))
            for each in (doubt, -doubt)
        )
        variance = variance + ((older - younger) / 2) ** 2
    return ages, variance**0.5


def _require_units(resolver: Resolver, *quantities: str) -> None:
    """Refuse an age in ka beside an error with no units, which may be in either."""
    names = [resolver.source_name(each) for each in quantities]
    age, error = (units_of(name, resolver.ds.variables[name]) for name in names)
    to_years = conversion_for(age, YEARS)
    if to_years and to_years.scale != 1 and not error:
        raise InputError(
            f"{names[0]!r} is in {age}, and its error {names[1]!r} states no units. "
            f"Set ds[{names[1]!r}].attrs['units'] to 'ka' or 'years'."
        )


def _on_steps(record: pd.DataFrame, bins: Bins) -> np.ndarray:
    """Rows of weighted means, their errors, and the dates in each bin."""
    young, nodes = bins.time_range[0], bins.nodes
    centres, place = np.unique(
        np.floor((record.time - young) / bins.step + 0.5), return_inverse=True
    )
    years, weights = young + bins.step * centres, record.error.to_numpy() ** -2
    counts, totals = np.bincount(place), np.bincount(place, weights)
    means = np.bincount(place, weights * record.age) / totals
    misfit = np.bincount(place, weights * (record.age - means[place]) ** 2)
    # Dates that disagree give a less certain mean than their errors alone would.
    variances = np.maximum(misfit / np.maximum(counts - 1, 1), 1) / totals
    every = np.union1d(nodes, years)
    filled = np.searchsorted(every, years)
    table = np.full((2, len(every)), np.nan)
    table[:, filled] = means, variances
    Bridging(every, bins.max_gap, holds_ends=False).fill(table)
    if len(years) > 1:  # across a gap, the age may wander as it does between bins
        rate = np.mean(np.diff(means) ** 2 / np.diff(years))
        table[1] += rate * bridge_years(years, every)
    in_bin = np.bincount(filled, counts, len(every))
    return np.array([table[0], np.sqrt(table[1]), in_bin])[
        :, np.searchsorted(every, nodes)
    ]


def _report(ages: Ages, dates: pd.DataFrame, bins: Bins) -> None:
    """Say if many dates are lost. Those outside a range that was asked for are not."""
    is_known = dates.record.notna() & dates.time.notna()
    inside = is_known & dates.time.between(*bins.time_range)
    if is_known.any() and not inside.any():
        raise InputError(
            f"No date lies in time_range={bins.time_range}. They run from "
            f"{dates.time.min():g} to {dates.time.max():g} cal BP."
        )
    is_usable = inside & dates.error.notna()
    counts = dates.record[is_usable].value_counts()
    if is_usable.any() and counts.max() < bins.min_count:
        raise InputError(
            f"No record has over {counts.max()} dates in time_range={bins.time_range}. "
            "Lower min_count, or widen the range."
        )
    causes = {
        "lack a record or a time (fill those in)": (~is_known).sum(),
        "lack an error above 0 (fill it in)": (inside & ~is_usable).sum(),
    }
    if bins.time_range == TIME_RANGE:
        causes["lie outside the default time_range (give your own)"] = (
            is_known & ~inside
        ).sum()
    ages.losses().tally().report(causes, "dates")
