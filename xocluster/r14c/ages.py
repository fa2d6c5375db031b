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
    is_abiotic,
    is_cesm_radiocarbon,
    standardise,
)
from xocluster.errors import InputError, MissingQuantityError
from xocluster.io import AGE, MEAN_LIFE, checked_atmosphere
from xocluster.options import finite_number
from xocluster.parallel import (
    checked,
    elementwise,
    is_lazy,
    stays_lazy,
)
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


# DI¹⁴C over DIC, as a share of the standard's, in any ocean there has been.
LIKELY_RATIOS = (0.05, 3.0)
STANDARD_13C = 0.0112372  # ¹³C/¹²C of Pee Dee Belemnite
CONVENTIONAL_DELTA13C = -0.025  # to which Δ¹⁴C is normalised (Stuiver and Polach 1977)


def carbon_for(finder: Finder) -> dict[str, str]:
    """The DIC that goes with the DI¹⁴C, as ``names=``: abiotic only if that is."""
    ds, (tracer, *_) = finder.ds, finder.find("di14c") or ("",)
    abiotic = is_abiotic(ds, tracer)
    known = [name for group in finder.candidates("dic") for name in group]
    alike = [name for name in known if is_abiotic(ds, name) == abiotic]
    if known and not alike:
        raise InputError(
            f"Only one of {tracer!r} and {known[0]!r} is abiotic, so their ratio is no "
            "¹⁴C/C. Add the DIC that goes with the tracer; or, if this is it, pass "
            f"names={{'dic': {known[0]!r}}}."
        )
    same_shape = [name for name in alike if ds[name].dims == ds[tracer].dims]
    is_settled = not abiotic and alike[:1] == known[:1]  # by the usual ranking
    return {} if is_settled or not alike else {"dic": (same_shape or alike)[0]}


def ratio_to_standard(
    resolver: Resolver, form: str, standard_ratio: float, fractionated: bool | None
) -> xr.Variable:
    """1 + Δ¹⁴C/1000, from the quantity `form`."""
    measured, tracer = resolver.variable(form), resolver.source_name(form)
    if form == "delta14c":
        ratio = measured / 1000 + 1
    else:
        ratio = measured / resolver.variable("dic") / standard_ratio
        ratio = checked(ratio, _require_likely)
    if fractionated is None:
        fractionated = _fractionates(resolver, form, tracer)
    if not fractionated:
        return ratio
    if not (resolver.finder.find("di13c") and resolver.finder.find("dic")):
        raise InputError(
            f"{tracer!r} fractionates, so its ages would be about 430 years too young "
            "unless they are normalised with DI¹³C and DIC. Add those. If it is "
            "normalised already, assign reservoir_age(fractionated=False)."
        )
    share = resolver.variable("di13c") / resolver.variable("dic")
    return elementwise(_normalised, ratio, share)


def _fractionates(resolver: Resolver, form: str, tracer: str) -> bool:
    if is_cesm_radiocarbon(resolver.ds, tracer):
        return True
    if form == "delta14c" or is_abiotic(resolver.ds, tracer):
        return False
    if companion := resolver.finder.find("di13c"):
        raise InputError(
            f"The model carries {companion[0]!r}, so {tracer!r} may fractionate too, "
            "which changes its ages by about 430 years. See the model's manual, and "
            "assign ds.r14c.reservoir_age(fractionated=True), or False, to the Dataset."
        )
    return False


def _normalised(ratio: np.ndarray, share_of_13c: np.ndarray) -> np.ndarray:
    # Models hold ¹³C either as it is, near 0.011 of DIC, or over the standard's.
    delta13c = share_of_13c / np.where(share_of_13c < 0.1, STANDARD_13C, 1) - 1
    return ratio * (1 - 2 * (delta13c - CONVENTIONAL_DELTA13C))


def _require_likely(ratios: np.ndarray) -> None:
    if (
        len(ratios)
        and not LIKELY_RATIOS[0] < (usual := np.median(ratios)) < LIKELY_RATIOS[1]
    ):
        raise InputError(
            f"DI¹⁴C over DIC is typically {usual:.3g}, and should be near 1. If the "
            "model holds absolute amounts, pass its standard's ratio, such as "
            "reservoir_age(standard_ratio=1.176e-12), and assign the result to the "
            "Dataset."
        )
