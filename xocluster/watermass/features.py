"""Tracers and predictors: what their names stand for, and their values."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import (
    QUANTITIES,
    Finder,
    Names,
    Resolver,
    attribute,
    conventional_names,
    find_name,
    units_of,
    variables_of,
)
from xocluster.errors import InputError
from xocluster.parallel import (
    Output,
    computed,
    elementwise,
    map_blocks,
    require_memory,
)
from xocluster.results import described, with_places

THETA, SALINITY, OXYGEN = "potential_temperature", "practical_salinity", "oxygen"
DENSITY = "sigma0"
DENSITY_NAMES = (DENSITY, "sigma_0", "sig0", "σ0", "σ₀", "sigma_theta", "σθ", "pden")
DISSOLVED = [name for name, spec in QUANTITIES.items() if spec.units == "umol kg-1"]
SAMPLES_AT_ONCE = 16_384
SYMBOLS = {"θ": THETA, "Θ": "conservative_temperature", "S": SALINITY}


def quantity_of(name: Any) -> str:
    """The quantity that a conventional name stands for; any other name as it is."""
    name = str(name).strip()
    plain = name.lower().replace(" ", "_")
    known = (each for each in QUANTITIES if plain in conventional_names(each))
    return SYMBOLS.get(name) or next(known, name)


def quantities_of(option: str, given: Any) -> list[str]:
    """An option that lists tracers or predictors, by their quantities."""
    listed = [given] if isinstance(given, str) else given
    found = [quantity_of(name) for name in listed] if np.iterable(listed) else []
    if not found or len(set(found)) < len(found):
        raise InputError(f"{option} must list names, each once, not {given!r}.")
    return found


class PerSample(NamedTuple):
    """A result variable: its dimensions beyond the samples', and what it is."""

    dims: tuple[str, ...]
    dtype: str
    long_name: str
    units: str = "1"


class Samples:
    """A Dataset's tracers in standard units. Others are taken as they stand.

    Attributes
    ----------
    unitless
        The dissolved tracers that had no units, and are taken to be in µmol/kg as
        end members are.
    """

    def __init__(self, ds: xr.Dataset, wanted: Iterable[str], names: Names | None):
        known = [name for name in wanted if name in QUANTITIES]
        finder = Finder(ds, known, names)
        self.unitless = set()
        for quantity in set(known) & set(DISSOLVED):
            for name in finder.find(quantity) or ():
                if not units_of(name, ds.variables[name]):
                    self.unitless.add(quantity)
                    ds = ds.assign({name: ds[name].assign_attrs(units="umol kg-1")})
        self.resolver = Resolver(ds, known, names)
        self.sizes = self.resolver.layout.sizes

    @property
    def names(self) -> dict[str, Any]:
        """The variables read so far, in the form that ``names=`` takes."""
        return self.resolver.used

    def __getitem__(self, tracer: str) -> xr.Variable:
        if tracer in QUANTITIES:
            return self.resolver.variable(tracer)
        ds, layout = self.resolver.ds, self.resolver.layout
        name = tracer if tracer in ds.variables else find_name(ds, tracer)
        if name is None or not layout.reaches(name):
            raise InputError(
                f"{tracer!r} is no known quantity, nor a variable on the samples: "
                f"{', '.join(filter(layout.reaches, variables_of(ds)))}. Rename it to "
                "one of these, or leave it out."
            )
        kept = self.resolver.unconverted(name)
        kept.attrs = {"long_name": tracer}
        if units := attribute(ds.variables[name], "units"):
            kept.attrs["units"] = units
        return kept

    def density(self) -> xr.Variable:
        """σ₀ in kg/m³: the Dataset's own, or else derived."""
        if name := find_name(self.resolver.ds, *DENSITY_NAMES):
            return self.resolver.unconverted(name) % 1000  # a whole density does too
        water = self["absolute_salinity"], self["conservative_temperature"]
        return elementwise(gsw.sigma0, *water)

    def map(
        self,
        work: Callable[..., Mapping[str, np.ndarray]],
        variables: Sequence[xr.Variable],
        outputs: Mapping[str, PerSample],
        sizes: Mapping[str, int],
        *common: Any,
    ) -> dict[str, xr.Variable]:
        """Call ``work(*common, rows)``, with a column for each of `variables`."""
        found = map_blocks(
            partial(_on_rows, work, list(outputs), len(common)),
            variables,
            self.sizes,
            [Output({d: sizes[d] for d in o.dims}, o.dtype) for o in outputs.values()],
            at_once=SAMPLES_AT_ONCE,
            common=common,
        )
        return {
            name: described(own.dims, own.data, each.long_name, each.units)
            for own, (name, each) in zip(found, outputs.items(), strict=True)
        }

    def rows(self, variables: Sequence[xr.Variable]) -> np.ndarray:
        """A row for each sample and a column for each variable, read once."""
        size = 24 * len(variables) * math.prod(self.sizes.values())
        require_memory(size, "The table of samples", "Select fewer samples")
        found = computed(
            dict(enumerate(each.set_dims(self.sizes) for each in variables))
        )
        return np.column_stack([each.values.ravel() for each in found.values()])


def _on_rows(work: Callable, outputs: list[str], n_common: int, *given: Any) -> list:
    found = work(*given[:n_common], np.stack(given[n_common:], axis=-1, dtype=float))
    return [found[name] for name in outputs]


def finished(
    ds: xr.Dataset, samples: Samples, result: xr.Dataset, **advice: str
) -> xr.Dataset:
    """Fractions as the caller gets them: with their places, and their gaps reported."""
    first = next(iter(result.values())).variable.isel(source=0)
    result = samples.resolver.losses(first, **advice).reported(result)
    return with_places(result, ds, samples.sizes)
