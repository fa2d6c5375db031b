"""Results as CF: described variables, on the caller's coordinates or their own."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from xocluster.cf import AS_CHARACTERS, bounds_of, coordinates_on, with_whole_stacks
from xocluster.errors import InputError
from xocluster.options import Swept
from xocluster.stats import CONFIDENCE, Estimate

Result = TypeVar("Result", xr.Dataset, xr.DataArray)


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


def described_as(values: xr.Variable, long_name: str, units: str = "1") -> xr.Variable:
    """`described`, for values that have their dimensions. Their attrs are dropped."""
    return described(values.dims, values.data, long_name, units)


def flag_attrs(meanings: Sequence[str], dtype: type, first: int = 0) -> dict[str, Any]:
    """The CF attributes that name a variable's codes, which count up from `first`."""
    words = (re.sub(r"[^A-Za-z0-9.+@-]", "_", meaning) for meaning in meanings)
    codes: np.ndarray = np.arange(first, first + len(meanings), dtype=dtype)
    return {"flag_values": codes, "flag_meanings": " ".join(words)}


def significance(dims: Any, estimate: Estimate) -> xr.Variable:
    """The variable ``significant``."""
    return described(dims, estimate.is_significant, "its limits exclude zero", "")


def with_limits(
    name: str, dims: Any, estimate: Estimate, long_name: str, units: str = "1"
) -> dict[str, xr.Variable]:
    """The variables of an estimate: `name`, and its ``_lower`` and ``_upper``."""
    variables = {name: described(dims, estimate.value, long_name, units)}
    for side, limit in (("lower", estimate.lower), ("upper", estimate.upper)):
        meaning = f"{side} {CONFIDENCE:.0%} limit of the {long_name}"
        variables[f"{name}_{side}"] = described(dims, limit, meaning, units)
    return variables


def text_variable(dim: str, texts: Sequence[str], long_name: str) -> xr.Variable:
    """A coordinate of names."""
    return xr.Variable(dim, np.array(texts, dtype=str), {"long_name": long_name})


def name_coordinates(
    names: Sequence[str], coordinate: str, dim: str
) -> dict[Any, xr.Variable]:
    """The names as `coordinate`, and again as the index that aligns `dim`."""
    long_name = coordinate.replace("_", " ")
    coords = {key: text_variable(dim, names, long_name) for key in (coordinate, dim)}
    coords[dim].encoding = dict(AS_CHARACTERS)
    return coords


def on_samples(
    ds: xr.Dataset,
    variables: Mapping[Any, xr.Variable],
    title: str,
    attrs: Mapping[str, Any],
    coords: Mapping[Any, Any] | None = None,
) -> xr.Dataset:
    """A result Dataset with the caller's coordinates, their bounds, and `coords`."""
    produced = {**variables, **(coords or {})}
    dims = {dim for variable in produced.values() for dim in variable.dims}
    carried = {k: v for k, v in coordinates_on(ds, dims).items() if k not in produced}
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
    for name, index in result.indexes.items():
        variable = result.variables[name]
        if "_FillValue" not in variable.attrs:
            variable.encoding["_FillValue"] = None
        if index.inferred_type == "string":
            variable.encoding = dict(AS_CHARACTERS)
    texts = [name for name, coord in result.coords.items() if coord.dtype.kind == "U"]
    return selectable(result, texts)


def selectable(result: Result, names: Collection[Hashable]) -> Result:
    """So that ``.sel`` takes these names, which needs an index before xarray 2026.1."""
    if int(xr.__version__.partition(".")[0]) < 2026:
        for name in names:
            coord = result[name]
            if coord.ndim != 1 or name in result.xindexes:
                continue
            # Two indexes on a dimension align only if they move its rows alike.
            index, others = coord.to_index(), coord.indexes.values()
            if index.is_unique and all(map(index.equals, others)):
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
            *description,
        )
        for (name, description), column in zip(scores.items(), columns, strict=True)
    }
    tried = {
        name: described(
            name,
            np.array(
                swept.values, np.int32 if isinstance(swept.values[0], int) else float
            ),
            *description,
        )
        for name, (swept, *description) in axes.items()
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
