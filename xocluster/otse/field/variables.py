"""The variable that is clustered: its values, its units, and its least contrast."""

import re
from functools import partial
from typing import Any, NamedTuple

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import (
    COORDINATES,
    QUANTITIES,
    SALINITIES,
    TEMPERATURES,
    Finder,
    Names,
    Resolver,
    attribute,
    conventional_names,
    conversion_for,
    unpacked,
    variables_of,
)
from xocluster.errors import InputError
from xocluster.parallel import (
    decided,
    elementwise,
    is_lazy,
    may_read,
)
from xocluster.results import aligned

GIVEN = "_variable"  # the name under which a DataArray joins the Dataset
# An anomaly has varied values that are too cold, and is centred on 0 or often frozen.
TOO_COLD, MOST_TOO_COLD, CENTRED = (-8.0, -4.0), 5, 0.25
FROZEN, MOST_FROZEN = -3.0, 0.005


class Kind(NamedTuple):
    """What the values are."""

    name: str
    units: str
    least_change: float | None = None  # over 10 m, that is a contrast; None if unknown
    normal: int = -1  # the sign of its usual change with depth

    def difference(self, power: int = 1) -> str:
        """The units of its differences, or of their squares."""
        units = self.units.replace("degree_C", "K")
        if power == 1 or units == "1":
            return units
        if not re.fullmatch(r"[A-Za-z]+(-?\d)?( [A-Za-z]+(-?\d)?)*", units):
            return f"({units}){power}"
        terms = re.findall(r"([A-Za-z]+)(-?\d)?", units)
        return " ".join(f"{unit}{int(own or 1) * power}" for unit, own in terms)

    @property
    def gradient_units(self) -> str:
        """Those of its change with depth."""
        return f"{self.difference()} m-1".removeprefix("1 ")


# The least changes of these three alter density about equally.
TEMPERATURE = Kind("temperature", "degree_C", 0.05)
SALINITY = Kind("salinity", "1", 0.01, +1)
DENSITY = Kind("density", "kg m-3", 0.01, +1)
# Those of tracers are the same share of their range in the ocean, about 1 in 600.
LEAST_SHARE = 1 / 600
TRACERS = {
    "oxygen": (0.5, -1),
    "nitrate": (0.075, +1),
    "phosphate": (0.005, +1),
    "silicate": (0.25, +1),
    "alkalinity": (0.5, +1),
    "dic": (1.0, +1),
}
FAMILIES = {"temperature": TEMPERATURES, "salinity": SALINITIES}
MEASURED = [quantity for quantity in QUANTITIES if quantity not in COORDINATES]


class Clustered(NamedTuple):
    """The values on the samples, and the resolver that knows where those lie."""

    resolver: Resolver
    values: xr.Variable
    kind: Kind
    measured: str  # what the resolver knows their source by


def as_option(ds: xr.Dataset, variable: Any) -> Any:
    """An array that is just one of the Dataset's variables, as its name."""
    is_array = isinstance(variable, xr.DataArray)
    is_own = is_array and variable.variable is ds.variables.get(variable.name)
    return variable.name if is_own else variable


def on_its_dimensions(ds: xr.Dataset, variable: Any) -> xr.Dataset:
    """The Dataset at the level or time at which an array was selected."""
    for dim in ds.dims if isinstance(variable, xr.DataArray) else ():
        if dim in variable.coords and not variable[dim].ndim:
            if dim in ds.indexes and ds[dim].isin(variable[dim].values).sum() == 1:
                ds = ds.sel({dim: variable[dim].variable})
            else:
                ds = ds.drop_dims([dim]).assign_coords({dim: variable[dim].variable})
    return ds


def read_clustered(
    ds: xr.Dataset, variable: str | xr.DataArray, names: Names | None
) -> Clustered:
    """Read a quantity, a variable by its name, or an array as it stands."""
    if isinstance(variable, xr.DataArray):
        if variable.dtype.kind not in "fiub":
            raise InputError(f"variable holds {variable.dtype} values, not numbers.")
        own = aligned(ds, "variable", variable, ds.sizes).to_base_variable()
        own = own.astype(float) if own.dtype == bool else own
        kind = _kind_of(str(variable.name), own)
        kept = {k: v for k, v in own.attrs.items() if k == "cell_measures"}
        ds = ds.assign({GIVEN: xr.Variable(own.dims, own.data, kept)})
        return _as_it_stands(ds, GIVEN, kind, names)
    if variable in ds.variables and variable not in FAMILIES:
        if (quantity := Finder(ds, [], None).quantity_of(variable)) is None:
            kind = _kind_of(variable, ds.variables[variable])
            return _as_it_stands(ds, variable, kind, names)
        names, variable = {**(names or {}), quantity: variable}, quantity
    if variable == "density":
        resolver = Resolver(ds, TEMPERATURES[:1], names)
        water = map(resolver.variable, (SALINITIES[1], TEMPERATURES[2]))
        values = elementwise(gsw.sigma0, *water)
        return Clustered(resolver, values, DENSITY, TEMPERATURES[2])
    if variable not in (*FAMILIES, *MEASURED):
        raise InputError(
            "variable must be 'temperature', 'salinity', 'density', another quantity "
            f"such as 'oxygen', a DataArray, or a variable's name, not {variable!r}. "
            f"The Dataset's variables are: {', '.join(variables_of(ds))}."
        )
    kinds = FAMILIES.get(variable, (variable,))
    resolver = Resolver(ds, kinds[:1], names)
    return _read_quantity(resolver, held_kind(resolver, kinds), names)


def held_kind(resolver: Resolver, kinds: tuple[str, ...] = TEMPERATURES) -> str:
    """The kind of temperature or salinity that the Dataset itself holds."""
    return next((kind for kind in kinds if resolver.finder.find(kind)), kinds[0])


def _read_quantity(resolver: Resolver, quantity: str, names: Names | None) -> Clustered:
    ds, units = resolver.ds, QUANTITIES[quantity].units
    kind = Kind(quantity, units, *TRACERS.get(quantity, ()))
    if quantity in (*TEMPERATURES, *SALINITIES):
        kind = (
            TEMPERATURE if quantity in TEMPERATURES else SALINITY._replace(units=units)
        )
    source = resolver.finder.find(quantity) or ()
    is_anomaly = len(source) == 1 and _says_anomaly(source[0], ds.variables[source[0]])
    passed = None
    if quantity in TEMPERATURES and source and not is_anomaly:
        raw = resolver.layout.place(unpacked(ds, source[0])).to_base_variable()
        if not may_read(ds, raw):  # too late to read it otherwise
            passed = decided(raw, partial(_require_water, source[0]))
        elif is_lazy(raw) or np.fmin.reduce(raw.values, None, initial=0) < TOO_COLD[1]:
            is_anomaly = bool(decided(raw, _looks_like_anomaly).values)
    if is_anomaly:
        own = _kind_of(source[0], ds.variables[source[0]])
        kind = TEMPERATURE._replace(units="K") if quantity in TEMPERATURES else own
        found = _as_it_stands(ds, source[0], kind, names, by_zeros=False)
        found.resolver.used[quantity] = source[0]
        return found
    values = resolver.variable(quantity)
    if passed is not None:
        values = elementwise(lambda own, _: own, values, passed)
    return Clustered(resolver, values, kind, quantity)


def _says_anomaly(name: str, variable: xr.Variable) -> bool:
    said = [attribute(variable, key) for key in ("long_name", "units_metadata")]
    return bool(re.search("anomal|: difference", " ".join([name, *said]).lower()))


def _looks_like_anomaly(values: np.ndarray) -> int:
    """Whether temperatures run on below freezing, as neither water nor fills do."""
    cold = values[(values < TOO_COLD[1]) & (values > TOO_COLD[0])]
    if len(np.unique(cold)) <= MOST_TOO_COLD:
        return 0
    is_often_ice = np.mean((values < FROZEN) & (values > TOO_COLD[0])) > MOST_FROZEN
    return int(is_often_ice or abs(np.median(values)) < CENTRED)


def _require_water(name: str, values: np.ndarray) -> int:
    if _looks_like_anomaly(values):
        raise InputError(
            f"{name!r} has many values below {TOO_COLD[1]:g} °C, which no water has. "
            f"If it is an anomaly, set ds[{name!r}].attrs['units_metadata'] = "
            "'temperature: difference'. If not, mask those values."
        )
    return 0


def _as_it_stands(
    ds: xr.Dataset, name: str, kind: Kind, names: Names | None, *, by_zeros: bool = True
) -> Clustered:
    resolver = Resolver(ds, [], names, ds.variables[name].dims)
    return Clustered(
        resolver, resolver.unconverted(name, by_zeros=by_zeros), kind, name
    )


def _kind_of(name: str, variable: xr.Variable) -> Kind:
    """What a variable is, by its units and its names."""
    units = attribute(variable, "units")
    words = f"{name} {attribute(variable, 'standard_name')}".lower()

    def has_units_of(quantity: str) -> bool:
        stated = conversion_for(units, QUANTITIES[quantity].conversions)
        return stated is not None and abs(stated.scale - 1) < 0.01

    def is_named(kind: Kind, quantities: tuple[str, ...]) -> bool:
        usual = (
            each for quantity in quantities for each in conventional_names(quantity)
        )
        return kind.name in words or name.lower() in usual

    if re.search("sea_water_(potential_)?density|sigma|^(rho|dens)", words) and (
        re.fullmatch(r"(kg ?(/ ?m\W*3|m\W*-3))?", units)
    ):
        return DENSITY
    if has_units_of(TEMPERATURES[0]) if units else is_named(TEMPERATURE, TEMPERATURES):
        in_kelvin = "k" in units.lower() or _says_anomaly(name, variable)
        return TEMPERATURE._replace(units="K") if in_kelvin else TEMPERATURE
    if is_named(SALINITY, SALINITIES) and (not units or has_units_of(SALINITIES[0])):
        return SALINITY
    return Kind("value", units or "1")
