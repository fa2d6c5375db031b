"""Reservoir ages, from whichever form of radiocarbon a Dataset holds (Eqs. 5 and 6)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import (
    QUANTITIES,
    Finder,
    Losses,
    Names,
    Resolver,
    calendar_years_bp,
    checked_names,
    standardise,
)
from xocluster.errors import InputError, MissingQuantityError
from xocluster.io import AGE, MEAN_LIFE, checked_atmosphere
from xocluster.options import finite_number
from xocluster.parallel import (
    elementwise,
    is_lazy,
    stays_lazy,
)
from xocluster.r14c.tracers import carbon_for, ratio_to_standard
from xocluster.results import aligned, as_array, look_up, parameters_of, provenance

AGES, DELTA, ATMOSPHERE = "reservoir_age", "delta14c", "atmospheric_delta14c"
ERRORS, BRIDGED = "reservoir_age_error", "bridged"  # as `binned` gives them
FORMS = (AGES, DELTA, "di14c")
FIXED_AIR = "fixed_atmosphere"  # among the parameters of reservoir ages
LEAST_SWING = 1.0  # ‰, of an atmosphere that is not fixed


@dataclass(frozen=True)
class Ages:
    """Reservoir ages in years, and where they came from."""

    resolver: Resolver
    values: xr.Variable
    measured: str  # the quantity
    mean_life: float | None  # None if the Dataset's own ages do not say
    air: xr.Variable | None = None  # the Δ¹⁴C that they were worked out with

    @cached_property
    def own_air(self) -> xr.Variable | None:
        """The run's atmospheric Δ¹⁴C at each time, or at all, if it is known."""
        air = self.air if self.air is not None else self.resolver.optional(ATMOSPHERE)
        if air is None:
            return None
        time = self.resolver.optional("time")
        others = [dim for dim in air.dims if time is None or dim not in time.dims]
        return air.mean(others).compute()

    @property
    def is_air_fixed(self) -> bool:
        """Whether the run's atmosphere is known never to change."""
        if self.air is None:
            own = self.resolver.ds[self.resolver.source_name(AGES)]
            if parameters_of(own).get(FIXED_AIR):
                return True
        air = self.own_air
        return air is not None and bool(air.max() - air.min() < LEAST_SWING)

    def losses(self) -> Losses:
        """Why samples that hold radiocarbon have no age."""
        otherwise = "have no atmosphere, or no radiocarbon left (check atmosphere)"
        return self.resolver.losses(self.values, otherwise=otherwise)


def find_ages(
    ds: xr.Dataset,
    names: Names | None,
    atmosphere: Any = None,
    mean_life: float = MEAN_LIFE,
    standard_ratio: float = 1.0,
    fractionated: bool | None = None,
) -> Ages:
    """The Dataset's own ages, unless an `atmosphere` is given to work them out with."""
    named: dict[str, Any] = dict(checked_names(ds, names))
    forms = sorted(FORMS[atmosphere is not None :], key=lambda form: form not in named)
    form = next((each for each in forms if Finder(ds, [each], named).find(each)), None)
    if form is None:
        wanted = (
            "Δ¹⁴C or DI¹⁴C"
            if atmosphere is not None
            else "reservoir age, Δ¹⁴C or DI¹⁴C"
        )
        raise InputError(
            f"No {wanted} with values was found. Name it, as in names={{'delta14c': "
            "...}; the other keys are 'reservoir_age', and 'di14c' with 'dic'."
        )
    if form == "di14c" and "dic" not in named:
        named |= carbon_for(Finder(ds, [form], named))
    resolver = Resolver(ds, [form], named)
    if form == AGES:
        stated = ds[resolver.source_name(form)].attrs.get("mean_life")
        mean = None if stated is None else float(stated)
        return Ages(resolver, resolver.variable(form), form, mean)
    ocean = ratio_to_standard(resolver, form, standard_ratio, fractionated)
    air = _atmosphere(resolver, atmosphere)
    values = elementwise(partial(_age, mean_life), ocean, air)
    dims = [dim for dim in resolver.layout.dims if dim in values.dims]
    return Ages(resolver, values.transpose(*dims), form, mean_life, air)


def _age(mean_life: float, ocean: np.ndarray, air: np.ndarray) -> np.ndarray:
    ocean, air = (np.where(each > 0, each, np.nan) for each in (ocean, air / 1000 + 1))
    return -mean_life * np.log(ocean / air)


def _atmosphere(resolver: Resolver, given: Any) -> xr.Variable:
    """Atmospheric Δ¹⁴C in ‰, on some of the samples' dimensions."""
    ds, sizes = resolver.ds, resolver.layout.sizes
    if given is None:
        try:
            return resolver.variable(ATMOSPHERE)
        except MissingQuantityError:
            raise InputError(
                "The Dataset does not give the atmosphere's Δ¹⁴C, and none is assumed. "
                "Use ds.assign(reservoir_age=ds.r14c.reservoir_age(atmosphere=...)), "
                "with a number in ‰, a series or a variable's name."
            ) from None
    if isinstance(given, xr.Dataset):
        curve, time = checked_atmosphere(given), years_before_present(resolver)
        if time.min() < curve[AGE].values[0] or time.max() > curve[AGE].values[-1]:
            raise InputError(
                "The atmosphere's curve does not cover the data's times. Select fewer."
            )
        return xr.Variable(
            time.dims, np.interp(time.values, curve[AGE], curve.delta14c)
        )
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        given = given.rename_axis(resolver.variable("time").dims).to_xarray()
    if not isinstance(given, str | xr.DataArray):
        if not np.iterable(given):
            given = xr.DataArray(finite_number("atmosphere", given))
        elif np.asarray(given).shape == (time := resolver.variable("time")).shape:
            given = xr.DataArray(np.asarray(given, dtype=float), dims=time.dims)
        else:
            raise InputError(
                f"atmosphere has {np.asarray(given).size} values, but there are "
                f"{time.size} times."
            )
    values = aligned(ds, "atmosphere", look_up(ds, "atmosphere", given), sizes)
    return standardise(values, ATMOSPHERE, "atmosphere", values)[0]


def years_before_present(resolver: Resolver) -> xr.Variable:
    """The times as calendar years before 1950, if that is what they are."""
    time = resolver.variable("time").compute()
    return calendar_years_bp(time, resolver.source_name("time"))


def reservoir_age(
    ds: xr.Dataset,
    atmosphere: Any,
    mean_life: float,
    standard_ratio: float,
    fractionated: bool | None,
    names: Names | None,
) -> xr.DataArray:
    """The ages on the caller's own samples."""
    ages = find_ages(ds, names, atmosphere, mean_life, standard_ratio, fractionated)
    if ages.mean_life is None and mean_life != MEAN_LIFE:
        raise InputError(
            "The Dataset's own reservoir ages do not say which mean life they use, so "
            "they cannot be converted. State it in their attrs['mean_life']."
        )
    if ages.mean_life not in (None, mean_life):
        rescaled = ages.values * mean_life / ages.mean_life
        ages = replace(ages, values=rescaled, mean_life=mean_life)
    is_plain = atmosphere is None or np.isscalar(atmosphere)
    parameters: dict[str, Any] = {
        "atmosphere": np.asarray(atmosphere).item() if is_plain else "given",
        "mean_life": ages.mean_life,
        "standard_ratio": standard_ratio,
        "fractionated": fractionated,
    }
    # A curve needs to know this of ages that were assigned to another Dataset.
    must_wait = stays_lazy() and (ages.air is None or is_lazy(ages.air))
    parameters[FIXED_AIR] = not must_wait and ages.is_air_fixed
    parameters["names"] = ages.resolver.used
    attrs = QUANTITIES[AGES].attrs | provenance(parameters)
    if ages.mean_life:
        attrs["mean_life"] = ages.mean_life
    return as_array(ds, ages.losses().reported(ages.values), AGES, attrs)
