"""One Argo profile file: which profiles it holds, and their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, as_text, conversion_for, unpacked
from xocluster.errors import InputError
from xocluster.io.argo.netcdf import opened, require_whole

CORE = ("PRES", "TEMP", "PSAL")
QUANTITY_OF = {
    "PRES": "pressure",
    "TEMP": "temperature",
    "PSAL": "practical_salinity",
    "DOXY": "oxygen",
    "NITRATE": "nitrate",
}
REQUIRED = ("PLATFORM_NUMBER", "CYCLE_NUMBER", "JULD", "LATITUDE", "LONGITUDE", "PRES")
ON_LEVELS = ("N_PROF", "N_LEVELS")
TIME_UNITS = "days since 1950-01-01"
LAST_DAY = 100_000  # This is in 2223, shortly before datetime64[ns] overflows.
NO_CYCLE = 99_999  # the fill value of CYCLE_NUMBER
# A profile's identifier has room for this many uses of one cycle number.
MOST_REPEATS = 50
BIOGEOCHEMICAL = "a B-file has no temperature; open the float's S-files instead"
NO_PROFILES = "holds no profiles"

PROFILE = np.dtype(
    [
        ("row", "i4"),
        ("platform_number", "i4"),
        ("cycle_number", "i4"),
        ("is_descending", "?"),
        ("repeat", "i1"),
        ("time", "f8"),
        ("latitude", "f8"),
        ("longitude", "f8"),
        ("time_qc", "i1"),
        ("position_qc", "i1"),
    ]
)


class Parameter(NamedTuple):
    """How a file describes one measured parameter."""

    long_name: str
    standard_name: str
    units: str
    dtype: str


class FileVersion(NamedTuple):
    """A file as it was when its profiles were listed."""

    path: Path
    stamp: tuple[int, int]  # its size and the time of its last change


@dataclass(frozen=True, slots=True)
class Listing:
    """What a file says of its primary profiles, without their values."""

    version: FileVersion
    profiles: np.ndarray  # of PROFILE
    parameters: Mapping[str, Parameter]
    modes: np.ndarray  # on (parameter, profile): R, A, D or blank
    n_levels: int
    is_synthetic: bool
    updated: str

    def mode(self, parameter: str) -> np.ndarray:
        """A parameter's data mode in each profile; blank where it is absent."""
        if parameter not in self.parameters:
            return np.zeros(len(self.profiles), "S1")
        return self.modes[list(self.parameters).index(parameter)]


def read_listing(path: Path) -> Listing | str:
    """What a file holds, or the reason to skip it."""
    with opened(path) as file:
        require_whole(path, file)
        variables = file.variables
        kind = _text(variables, "DATA_TYPE").lower()
        if kind.startswith("b-argo profile"):
            return BIOGEOCHEMICAL
        if "argo" in kind and "profile" not in kind:
            return NO_PROFILES
        if absent := [name for name in REQUIRED if name not in variables]:
            raise InputError(
                f"{path} is no Argo profile file, since it lacks {', '.join(absent)}. "
                "Leave it out, or open it with xarray.open_dataset."
            )
        profiles = _primary_profiles(variables)
        if not len(profiles):
            return "holds no primary profile"
        parameters = _parameters(variables)
        return Listing(
            FileVersion(path.absolute(), _stamp(path)),
            profiles,
            parameters,
            _modes(variables, list(parameters))[:, profiles["row"]],
            len(file.dimensions["N_LEVELS"]),
            "PARAMETER_DATA_MODE" in variables and "DATA_MODE" not in variables,
            _text(variables, "DATE_UPDATE"),
        )


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _primary_profiles(variables: Mapping[str, Any]) -> np.ndarray:
    floats = _texts(variables["PLATFORM_NUMBER"])
    cycles = _numbers(variables["CYCLE_NUMBER"])
    is_numbered = np.char.isdigit(floats) & (cycles >= 0) & (cycles < NO_CYCLE)
    if not is_numbered.all():
        raise ValueError(
            f"its profile {is_numbered.argmin() + 1} has no float or cycle number"
        )
    units = _attribute(variables["JULD"], "units")
    if units and units.removeprefix(TIME_UNITS).strip(" T0:.+UCZ"):
        raise ValueError(f"its JULD is in {units!r}, not {TIME_UNITS!r}")
    days = _numbers(variables["JULD"])
    table = np.zeros(len(floats), PROFILE)
    table["row"] = np.arange(len(table))
    table["platform_number"], table["cycle_number"] = floats.astype("i4"), cycles
    table["time"] = np.where(np.abs(days) < LAST_DAY, days, np.nan)
    for name in ("latitude", "longitude"):
        table[name] = _numbers(variables[name.upper()])
    for name, flag in (("time_qc", "JULD_QC"), ("position_qc", "POSITION_QC")):
        table[name] = _flags(variables[flag]) if flag in variables else 0
    if "DIRECTION" in variables:
        table["is_descending"] = _letters(variables["DIRECTION"]) == b"D"
    if "VERTICAL_SAMPLING_SCHEME" in variables:
        # Reference table 16. Older files leave it blank, and put the primary first.
        schemes = np.char.lower(_texts(variables["VERTICAL_SAMPLING_SCHEME"]))
        is_stated = np.char.startswith(schemes, b"primary")
        table = np.concatenate([table[is_stated], table[schemes == b""]])
    return _without_repeats(table)


def cycle_keys(profiles: np.ndarray) -> np.ndarray:
    """A number that is the same for one float's cycle in one direction."""
    cycles = profiles["platform_number"].astype("i8") * (NO_CYCLE + 1)
    cycles += profiles["cycle_number"]
    return cycles * 2 * MOST_REPEATS + profiles["is_descending"]


def _without_repeats(table: np.ndarray) -> np.ndarray:
    """Each cycle's first profile, and those that reuse its number on another day."""
    if len(table) < 2:
        return table
    keys = cycle_keys(table)
    distinct, counts = np.unique(keys, return_counts=True)
    is_kept = np.ones(len(table), bool)
    for key in distinct[counts > 1]:
        days: list[float] = []
        for place in np.flatnonzero(keys == key):
            day = table["time"][place]
            is_kept[place] = all(abs(day - other) > 1 for other in days)
            table["repeat"][place] = len(days)
            days += [day] if is_kept[place] else []
            if len(days) > MOST_REPEATS:
                raise ValueError(f"over {MOST_REPEATS} profiles share a cycle number")
    return table[is_kept][np.argsort(table["row"][is_kept])]


def _parameters(variables: Mapping[str, Any]) -> dict[str, Parameter]:
    """The parameters that can be adjusted. The others are intermediate readings."""
    parameters = {}
    for name, variable in variables.items():
        adjusted = variables.get(f"{name}_ADJUSTED")
        if name not in QUANTITY_OF and adjusted is None:
            continue
        forms = [variable] if adjusted is None else [variable, adjusted]
        if any(form.dimensions != ON_LEVELS for form in forms):
            if name in QUANTITY_OF:
                raise ValueError(f"its {name} does not lie on {ON_LEVELS}")
            continue
        units = [_attribute(form, "units") for form in forms]
        is_single = all(form.dtype == "f4" and not _is_packed(form) for form in forms)
        dtype = "f4" if is_single else "f8"
        if name in QUANTITY_OF:
            for stated in units:
                _require_standard_units(name, stated)
            parameters[name] = _shared_parameter("", "", "", dtype)
        else:
            if len(set(units) - {""}) > 1:
                raise ValueError(f"its {name} is in both {' and '.join(units)}")
            names = (
                _attribute(variable, key) for key in ("long_name", "standard_name")
            )
            parameters[name] = _shared_parameter(*names, max(units), dtype)
    return parameters


# Cached, so that thousands of files share one description in memory.
_shared_parameter = cache(Parameter)


@cache
def _require_standard_units(name: str, stated: str) -> None:
    quantity = QUANTITIES[QUANTITY_OF[name]]
    standard = conversion_for(quantity.units, quantity.conversions)
    if stated and conversion_for(stated, quantity.conversions) != standard:
        raise ValueError(f"its {name} is in {stated!r}, which is not Argo's unit")


def _modes(variables: Mapping[str, Any], parameters: list[str]) -> np.ndarray:
    modes = np.zeros((len(parameters), len(variables["JULD"])), "S1")
    if "PARAMETER_DATA_MODE" in variables:
        if "STATION_PARAMETERS" not in variables:
            raise ValueError("it has PARAMETER_DATA_MODE without STATION_PARAMETERS")
        # Each profile lists its parameters in a different order.
        listed = _texts(variables["STATION_PARAMETERS"])
        letters = _letters(variables["PARAMETER_DATA_MODE"])
        for mode, name in zip(modes, parameters, strict=True):
            rows, places = np.nonzero(listed == name.encode())
            mode[rows] = letters[rows, places]
    elif "DATA_MODE" in variables:
        modes[:] = _letters(variables["DATA_MODE"])
    elif any(f"{name}_ADJUSTED" in variables for name in parameters):
        raise ValueError("it has adjusted values, but no DATA_MODE to choose them by")
    return modes


def read_values(
    version: FileVersion, rows: np.ndarray, modes: Mapping[str, np.ndarray]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The raw or adjusted values, as `modes` say, and the flags of some parameters."""
    span = slice(rows.min(), rows.max() + 1)
    is_run = np.array_equal(rows, np.arange(span.start, span.stop))
    picks = slice(None) if is_run else rows - span.start
    with opened(version.path) as file:
        if _stamp(version.path) != version.stamp:
            raise InputError(
                f"{version.path} has changed since open_argo listed its profiles. Call "
                "open_argo again."
            )

        def read(name: str) -> tuple[np.ndarray, np.ndarray | None]:
            flag = file.variables.get(f"{name}_QC")
            return (
                _numbers(file.variables[name], span)[picks],
                None if flag is None else _flags(flag, span)[picks],
            )

        arrays = {}
        for name, mode in modes.items():
            values, flags = read(name)
            flags = np.zeros(values.shape, "i1") if flags is None else flags
            is_adjusted = (mode == b"A") | (mode == b"D")
            if is_adjusted.any() and f"{name}_ADJUSTED" in file.variables:
                values = _adjust(values, flags, *read(f"{name}_ADJUSTED"), is_adjusted)
            arrays[name] = values, flags
    return arrays


def _adjust(
    raw: np.ndarray,
    flags: np.ndarray,
    adjusted: np.ndarray,
    adjusted_flags: np.ndarray | None,
    is_adjusted: np.ndarray,
) -> np.ndarray:
    """Use the adjusted profiles' values, as `resolve` does. This changes `flags`."""
    values = raw.astype(np.result_type(raw, adjusted), copy=False)
    is_replaced = is_adjusted[:, None]
    if adjusted_flags is None:
        np.copyto(flags, 0, where=is_replaced)
    else:
        has_value = ~np.isnan(adjusted)
        # A value that is missing and unflagged has simply not been adjusted.
        is_replaced = is_replaced & (has_value | (adjusted_flags != 0))
        np.copyto(flags, adjusted_flags, where=is_replaced)
        # A rejected value stays raw under its bad flag, so that it can be counted.
        is_replaced &= has_value | ~((flags == 3) | (flags == 4) | (flags == 9))
    np.copyto(values, adjusted, where=is_replaced)
    return values


def _attribute(variable: Any, name: str) -> str:
    return as_text(variable.getncattr(name)) if name in variable.ncattrs() else ""


def _is_packed(variable: Any) -> bool:
    return not {"scale_factor", "add_offset"}.isdisjoint(variable.ncattrs())


def _numbers(variable: Any, rows: slice = slice(None)) -> np.ndarray:
    """Floats, with NaN where missing. As in xarray, ``valid_min`` is not applied."""
    values = variable[rows]
    if _is_packed(variable):
        packed = xr.Variable(variable.dimensions, values, variable.__dict__)
        return unpacked(xr.Dataset({"packed": packed}), "packed").values
    values = values if values.dtype.kind == "f" else values.astype(float)
    for key in {"_FillValue", "missing_value"}.intersection(variable.ncattrs()):
        for fill in np.ravel(variable.getncattr(key)):
            np.copyto(values, np.nan, where=values == fill)
    return values


def _characters(variable: Any, rows: slice = slice(None)) -> np.ndarray:
    """One byte for each value, without the dimension "string1" that xarray adds."""
    values = np.asarray(variable[rows]).astype("S1", copy=False)
    return values[..., 0] if variable.dimensions[-1].lower() == "string1" else values


def _letters(variable: Any) -> np.ndarray:
    codes = _characters(variable).view("u1") & ~np.uint8(0x20)  # to upper case
    return np.where((codes >= ord("A")) & (codes <= ord("Z")), codes, 0).view("S1")


def _flags(variable: Any, rows: slice = slice(None)) -> np.ndarray:
    """Flags as digits. A blank marks nothing as bad, and so is 0."""
    if np.dtype(variable.dtype).kind in "fiu":
        return np.nan_to_num(_numbers(variable, rows)).astype("i1")
    digits = _characters(variable, rows).view("u1") - np.uint8(ord("0"))
    digits *= digits <= 9
    return digits.view("i1")


def _texts(variable: Any) -> np.ndarray:
    """Rows of characters as bytes without padding."""
    values = np.asarray(variable[...])
    if values.dtype == "S1":
        values = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
    # Padding may mix blanks with NULs, of which NumPy drops only the last.
    return np.char.strip(values.astype("S"), b"\0 ")


def _text(variables: Mapping[str, Any], name: str) -> str:
    return as_text(_texts(variables[name]).flat[0]) if name in variables else ""
