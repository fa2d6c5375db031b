"""A Dataset's variables, attributes and coordinates, as NetCDF files deliver them."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.parallel import elementwise

# The encoding of an index of names. CF's coordinate variables are numbers, but an array
# of characters is one of its labels, and xarray still reloads that as an index.
AS_CHARACTERS = {"dtype": "S1"}
PACKING = {"scale_factor", "add_offset", "_FillValue", "missing_value"}
# CF's two attributes for the ends of cells, and Ferret's.
BOUNDS_ATTRIBUTES = ("bounds", "climatology", "edges")
# Attributes that name other variables, which a result does not carry.
LINKS = (
    *BOUNDS_ATTRIBUTES,
    "ancillary_variables",
    "cell_measures",
    "coordinates",
    "formula_terms",
    "geometry",
    "grid_mapping",
)
# A result records its samples' places in coordinates whose names start with this.
PLACE_PREFIX = "xocluster_"


def variables_of(ds: xr.Dataset) -> dict[str, xr.Variable]:
    """The Dataset's variables and coordinates by name."""
    return {
        name: value for name, value in ds.variables.items() if isinstance(name, str)
    }


def find_name(ds: xr.Dataset, *names: str) -> str | None:
    """The first of `names` that the Dataset has, in any letter case."""
    known = _by_lower_case(tuple(ds.variables))
    return next((known[name.lower()] for name in names if name.lower() in known), None)


@lru_cache(maxsize=64)
def _by_lower_case(names: tuple[Hashable, ...]) -> dict[str, str]:
    return {name.lower(): name for name in names if isinstance(name, str)}


def as_text(value: Any) -> str:
    """One value as a string without padding."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.strip(" \t\0")


def attribute(variable: xr.Variable | xr.Dataset, name: str) -> str:
    """An attribute as text, also where xarray has moved it to the encoding."""
    value = variable.attrs.get(name, variable.encoding.get(name))
    return "" if value is None else as_text(value)


def map_text(
    variable: xr.Variable, convert: Callable[[str], Any], dtype: Any
) -> xr.Variable:
    """Convert each distinct text once. A missing value counts as empty text."""
    return elementwise(partial(_converted, convert, dtype), variable, dtype=dtype)


def _converted(
    convert: Callable[[str], Any], dtype: Any, values: np.ndarray
) -> np.ndarray:
    if values.dtype == "S1":
        letters = [convert(as_text(bytes([code]))) for code in range(256)]
        return np.array(letters, dtype=dtype)[values.view(np.uint8)]
    distinct, lengths = _runs(np.ravel(values))
    codes, texts = pd.factorize(distinct)
    table = [convert(as_text(text)) for text in texts] + [convert("")]
    converted = np.array(table, dtype=dtype)[codes]
    if lengths is not None:
        converted = converted.repeat(lengths)
    return converted.reshape(np.shape(values))


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """One value of each run of the same object, and the runs' lengths if they help.

    xarray decodes flags as a few objects that repeat, and the bytes of an object array
    are their addresses. Comparing those resolves 7 million Argo samples in 0.5 s,
    where hashing every flag takes 0.9 s. ``!=`` is slower, and finds no runs of NaN.
    """
    if values.dtype != object or not len(values):
        return values, None
    addresses = np.frombuffer(values.tobytes(), np.uintp)
    starts = np.append(0, np.flatnonzero(addresses[1:] != addresses[:-1]) + 1)
    if len(starts) > len(values) / 2:
        return values, None
    return values[starts], np.diff(starts, append=len(values))


def unpacked(ds: xr.Dataset, name: str) -> xr.Variable:
    """A variable's values, also from a file opened without masking and scaling."""
    variable = ds.variables[name]
    if PACKING & variable.attrs.keys() and variable.dtype.kind in "fiu":
        alone = xr.Dataset({"values": variable.to_base_variable()})
        options = {
            "decode_times": False,
            "decode_timedelta": False,
            "decode_coords": False,
        }
        return xr.decode_cf(alone, **options).variables["values"]  # type: ignore[arg-type]
    return variable


def coordinates_on(
    ds: xr.Dataset | xr.DataArray, dims: Collection[Hashable]
) -> dict[Hashable, xr.Variable]:
    """The coordinates on `dims`, without their encoding or another result's places.

    A dimension that the caller stacked keeps its MultiIndex, so that results unstack.
    """
    coords = ds.coords.variables
    levels = [level for name in coords for level in _levels(name, coords[name])]
    return {
        name: _as_index(variable)
        if variable.dims == (name,) or name in levels
        else _without_links(variable)
        for name, variable in coords.items()
        if set(variable.dims) <= set(dims) and not str(name).startswith(PLACE_PREFIX)
    }


def with_whole_stacks(
    variables: Mapping[Any, Any], coords: Mapping[Any, Any]
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """A result's variables and coordinates, with no level of a MultiIndex displaced.

    A result may have a latitude itself, beside the caller's level of that name. If
    their values are equal it becomes that level. If not, the MultiIndex is left out.
    """
    merged = {**coords, **variables}
    variables, coords = dict(variables), dict(coords)
    for dim, stack in list(coords.items()):
        if not (levels := _levels(dim, stack)):
            continue
        whole = xr.Coordinates.from_pandas_multiindex(stack.to_index(), dim).variables
        ours = {n: xr.as_variable(merged.get(n, whole[n])) for n in levels}
        if all(ours[n].to_base_variable().equals(whole[n]) for n in levels):
            for name in levels:
                whole[name].attrs = ours[name].attrs
                variables.pop(name, None)
            coords |= whole
        else:
            del coords[dim]
            coords |= {n: _without_links(coords[n]) for n in levels if n in coords}
    return variables, coords


def _levels(name: Hashable, variable: Any) -> list[str]:
    """The levels of a stacked dimension's coordinate; none for any other variable."""
    is_index = isinstance(variable, xr.IndexVariable) and variable.dims == (name,)
    return list(variable.level_names or []) if is_index else []


def _without_links(variable: xr.Variable) -> xr.Variable:
    attrs = {k: v for k, v in variable.attrs.items() if k not in LINKS}
    return xr.Variable(variable.dims, variable.to_base_variable().data, attrs)


def _as_index(variable: xr.Variable) -> xr.Variable:
    """``ds.assign(result)`` puts this in place of the Dataset's, so its links stay."""
    carried = variable.copy(deep=False)
    kept = [*BOUNDS_ATTRIBUTES, "formula_terms"]
    if any(attribute(variable, key) for key in BOUNDS_ATTRIBUTES):
        kept += ["units", "calendar"]
    carried.encoding = {k: variable.encoding[k] for k in kept if k in variable.encoding}
    if "_FillValue" not in variable.attrs:
        carried.encoding["_FillValue"] = None
    if variable.encoding.get("dtype") == AS_CHARACTERS["dtype"]:
        carried.encoding = dict(AS_CHARACTERS)
    return carried
