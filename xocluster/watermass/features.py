"""Tracers, predictors and groups: what their names stand for, and their values."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import gsw
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xocluster.cf import (
    QUANTITIES,
    Finder,
    Names,
    Resolver,
    as_text,
    attribute,
    find_name,
    quantity_named_exactly,
    units_of,
    variables_of,
)
from xocluster.errors import InputError, MissingQuantityError
from xocluster.geometry import Profiles
from xocluster.parallel import Output, computed, elementwise, map_blocks, require_memory
from xocluster.results import (
    aligned,
    described_as,
    look_up,
    name_coordinates,
    text_variable,
)

THETA = "potential_temperature"
SALINITY = "practical_salinity"
OXYGEN = "oxygen"
DENSITY = "sigma0"
DENSITY_NAMES = (DENSITY, "sigma_0", "sig0", "σ0", "σ₀", "sigma_theta", "σθ", "pden")
DISSOLVED = [name for name, spec in QUANTITIES.items() if spec.units == "umol kg-1"]
SAMPLES_AT_ONCE = 16_384
SYMBOLS = {"θ": THETA, "Θ": "conservative_temperature", "S": SALINITY}


def quantity_of(name: Any) -> str:
    """The quantity that a conventional name stands for; any other name as it is."""
    name = str(name).strip()
    return SYMBOLS.get(name) or quantity_named_exactly(name) or name


def quantities_of(option: str, value: Any) -> list[str]:
    """An option that lists tracers or predictors, by their quantities."""
    listed = [value] if isinstance(value, str) else value
    quantities = [quantity_of(name) for name in listed] if np.iterable(listed) else []
    if not quantities or len(set(quantities)) < len(quantities):
        raise InputError(f"{option} must list names, each once, not {value!r}.")
    return quantities


def tracer_coordinates(
    tracers: Sequence[str], variables: Sequence[xr.Variable]
) -> dict[str, xr.Variable]:
    """The tracers along `constraint`, and the units of as many of the `variables`."""
    units = [variable.attrs.get("units", "") for variable in variables[: len(tracers)]]
    return name_coordinates(tracers, "tracer", "constraint") | {
        "tracer_units": text_variable("constraint", units, "its units")
    }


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

    def tracer(self, name: str, *, may_be_empty: bool) -> xr.Variable:
        """A tracer of the mixing problem; NaN if it holds no value, and need not."""
        try:
            return self[name]
        except MissingQuantityError:
            if may_be_empty and self.resolver.finder.candidates(name):
                return xr.Variable((), np.nan, QUANTITIES[name].attrs)
            raise

    def density(self, reference: int = 0) -> xr.Variable:
        """σ in kg/m³, at `reference` thousand dbar: the Dataset's own, or derived."""
        own = [f"sigma{reference}", f"sig{reference}"] if reference else DENSITY_NAMES
        if name := find_name(self.resolver.ds, *own):
            return self.resolver.unconverted(name) % 1000  # 1027 stands for 27.
        water = self["absolute_salinity"], self["conservative_temperature"]
        return elementwise(getattr(gsw, f"sigma{reference}"), *water)

    def map(
        self,
        work: Callable[..., Mapping[str, np.ndarray]],
        variables: Sequence[xr.Variable],
        outputs: Mapping[str, PerSample],
        sizes: Mapping[str, int],
        common: Any,
        at_once: int = SAMPLES_AT_ONCE,
    ) -> dict[str, xr.Variable]:
        """Call ``work(common, rows)``, with a column for each of `variables`."""
        mapped = map_blocks(
            partial(_on_rows, work, list(outputs)),
            variables,
            self.sizes,
            [Output({d: sizes[d] for d in o.dims}, o.dtype) for o in outputs.values()],
            at_once=at_once,
            common=[common],
        )
        return {
            name: described_as(variable, output.long_name, output.units)
            for variable, (name, output) in zip(mapped, outputs.items(), strict=True)
        }

    def rows(self, variables: Sequence[xr.Variable]) -> np.ndarray:
        """A row for each sample and a column for each variable, read once."""
        size = 24 * len(variables) * math.prod(self.sizes.values())
        require_memory(size, "The table of samples", "Select fewer samples")
        columns = computed(
            dict(enumerate(variable.set_dims(self.sizes) for variable in variables))
        )
        return np.column_stack(
            [variable.values.ravel() for variable in columns.values()]
        )


class SampleGroups(NamedTuple):
    """The group that each sample is in, such as its section."""

    codes: xr.DataArray  # the group's place in `names`; NaN for none
    names: np.ndarray
    title: str  # of the coordinate that holds the names in a result

    @classmethod
    def of(cls, ds: xr.Dataset, groups: xr.DataArray | str) -> Self:
        """From the option `groups`."""
        array = look_up(ds, "groups", groups)
        codes, names = pd.factorize(array.values.ravel(), sort=True)
        if names.dtype.kind not in "fiu":
            names = np.array([as_text(name) for name in names], dtype=str)
        codes = np.where(codes < 0, np.nan, codes).reshape(array.shape)
        is_taken = array.name in (None, "group", "source")
        title = "group_name" if is_taken else str(array.name)
        return cls(array.copy(data=codes), names, title)

    def of_casts(self, ds: xr.Dataset, profiles: Profiles) -> np.ndarray:
        """The code of each of the Dataset's casts."""
        codes = np.full(len(profiles), np.nan)
        by_sample = aligned(ds, "groups", self.codes, profiles.sample_sizes)
        codes[profiles.owners] = profiles.gather(by_sample)
        return codes

    def coordinates(self, codes: ArrayLike) -> dict[Any, xr.Variable]:
        """The names of some groups, and again as the index that aligns `group`."""
        names = self.names[np.asarray(codes, dtype=int)]
        variable = xr.Variable("group", names, {"long_name": "group of samples"})
        return {self.title: variable, "group": variable}


def _on_rows(work: Callable, outputs: list[str], common: Any, *columns: Any) -> list:
    results = work(common, np.stack(columns, axis=-1, dtype=float))
    return [results[name] for name in outputs]
