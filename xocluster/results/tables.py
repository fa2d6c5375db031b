"""What every result carries: the caller's coordinates, and its provenance."""

import json
import re
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from xocluster.cf import (
    Names,
    bounds_of,
    checked_names,
    coordinates_on,
    family,
    with_whole_stacks,
)
from xocluster.errors import InputError
from xocluster.options import Swept
from xocluster.version import __version__

Result = TypeVar("Result", xr.Dataset, xr.DataArray)


def provenance(
    call: str, parameters: Mapping[str, Any], references: str
) -> dict[str, Any]:
    """Attributes that say how a result was made."""
    return {
        "references": references,
        "history": f"xocluster {__version__}: {call}",
        "xocluster_version": __version__,
        "xocluster_parameters": json.dumps(parameters),
    }


class Method(NamedTuple):
    """An accessor's name, and the publication that it follows."""

    name: str
    references: str

    def provenance(self, call: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Attributes for the result of one of its calls."""
        return provenance(f"{self.name}.{call}", parameters, self.references)

    def require_own(self, option: str, result: xr.DataArray | xr.Dataset) -> None:
        """Refuse another method's result. One that names no method is the user's."""
        if (maker := made_by(result)) not in (None, self.name):
            raise InputError(
                f"{option} came from .{maker}, not .{self.name}. Pass it to "
                f".{maker}; or, to treat its numbers as your own, clear its attrs."
            )


def made_by(result: xr.DataArray | xr.Dataset) -> str | None:
    """The accessor that made a result, from the first line of its history."""
    call = re.match(r"xocluster \S+: (\w+)\.", str(result.attrs.get("history", "")))
    return call[1] if call and "xocluster_parameters" in result.attrs else None


def parameters_of(result: xr.DataArray | xr.Dataset) -> dict[str, Any]:
    """The options that made a result; empty if it does not say."""
    return json.loads(result.attrs.get("xocluster_parameters", "{}"))


def remembered_names(
    ds: xr.Dataset, result: xr.DataArray | xr.Dataset, names: Names | None
) -> Names:
    """`names`, and for other quantities the variables in `ds` that made `result`."""
    given = checked_names(ds, names)
    settled = {related for quantity in given for related in family(quantity)}
    remembered = {
        quantity: source
        for quantity, source in parameters_of(result).get("names", {}).items()
        if quantity not in settled and set(np.atleast_1d(source)) <= set(ds.variables)
    }
    return remembered | given


def described(
    dims: Any, values: np.ndarray, long_name: str, units: str = "1"
) -> xr.Variable:
    """A variable of a table. Its temperatures are differences, and so in K."""
    attrs = (
        {"long_name": long_name, "units": units} if units else {"long_name": long_name}
    )
    if units.split(" ")[0] == "K":
        attrs["units_metadata"] = "temperature: difference"
    return xr.Variable(dims, values, attrs)


def on_samples(
    ds: xr.Dataset,
    variables: Mapping[Any, xr.Variable],
    title: str,
    attrs: Mapping[str, Any],
    coords: Mapping[Any, Any] | None = None,
) -> xr.Dataset:
    """A result Dataset with the caller's coordinates, their bounds, and `coords`."""
    own = {**variables, **(coords or {})}
    dims = {dim for variable in own.values() for dim in variable.dims}
    carried = {k: v for k, v in coordinates_on(ds, dims).items() if k not in own}
    for name in carried.keys() & dims:
        for bounds in bounds_of(ds, name):
            carried[bounds] = ds.variables[bounds].copy(deep=False)
            carried[bounds].encoding = {"_FillValue": None}
    return as_dataset(variables, coords or {}, title, attrs, carried)


def as_dataset(
    variables: Mapping[Any, Any],
    coords: Mapping[Any, Any],
    title: str,
    attrs: Mapping[str, Any],
    carried: Mapping[Any, Any] | None = None,
) -> xr.Dataset:
    """A result that is ready to be written as CF, with any `carried` coordinates."""
    attrs = {"Conventions": "CF-1.11", "title": title, **attrs}
    result = xr.Dataset(
        *with_whole_stacks(variables, {**(carried or {}), **coords}), attrs
    )
    for name in result.xindexes:
        variable = result.variables[name]
        if "_FillValue" not in variable.attrs:
            variable.encoding["_FillValue"] = None
    texts = [name for name, each in result.coords.items() if each.dtype.kind == "U"]
    return selectable(result, texts)


def selectable(result: Result, names: Collection[Hashable]) -> Result:
    """So that ``.sel`` takes these names, which needs an index before xarray 2026.1."""
    if int(xr.__version__.partition(".")[0]) < 2026:
        for name in names:
            own = result[name]
            # Those releases cannot align a dimension that has two indexes.
            if own.ndim == 1 and not own.xindexes and own.to_index().is_unique:
                result = result.set_xindex([name])
    return result


def sweep_table(
    values: Any,
    scores: Mapping[str, tuple[str, str]],
    axes: Mapping[str, tuple[Swept, str, str]],
    title: str,
    attrs: Mapping[str, Any],
    coords: Mapping[Any, Any] | None = None,
    steps: Collection[Hashable] = (),
) -> xr.Dataset:
    """The result of a sweep, from `values` on (*steps, *axes, score).

    Each of `scores` and `axes` comes with its long name and units.
    """
    columns = np.moveaxis(np.array(values), -1, 0)
    variables = {
        name: described(
            (*steps, *axes),
            column.astype(np.int32) if name == "n_clusters" else column,
            *about,
        )
        for (name, about), column in zip(scores.items(), columns, strict=True)
    }
    tried = {
        name: described(
            name,
            np.array(own.values, np.int32 if isinstance(own.values[0], int) else float),
            *about,
        )
        for name, (own, *about) in axes.items()
    }
    table = as_dataset(variables, tried | dict(coords or {}), title, attrs)
    return table.squeeze([name for name in axes if not axes[name][0].is_dimension])


def as_array(
    ds: xr.Dataset, values: xr.Variable, name: str, attrs: Mapping[str, Any]
) -> xr.DataArray:
    """A result on the caller's own dimensions and coordinates."""
    coords = coordinates_on(ds, values.dims)
    return xr.DataArray(values.data, coords, values.dims, name, dict(attrs))


def take_table(table: Any, variable: str, kind: str, call: str) -> xr.Dataset:
    """Take back the result of `call` to plot it; it is known by a `variable`."""
    if not isinstance(table, xr.Dataset) or variable not in table:
        raise InputError(f"kind={kind!r} takes the Dataset that {call}() returns.")
    return table
