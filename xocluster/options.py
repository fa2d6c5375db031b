"""The limits that `set_options` holds, and the checks of each call's options."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple, Self, get_args

import dask.config
import dask.utils
import numpy as np
import pandas as pd
import xarray as xr

from xocluster.errors import InputError

MOST_VALUES = 10_000  # in a list
Check = Callable[[str, Any], Any]  # from an option's name and value, to the value


def set_options(
    *, memory_limit: float | str | None = None, block_size: int | None = None
) -> AbstractContextManager:
    """Change the limits that all calls share, for good or within a ``with`` block.

    Neither changes a result. They are kept in dask's configuration, so a local
    cluster that is started afterwards has them too.

    Parameters
    ----------
    memory_limit : float or str, optional
        The most that a call may hold in memory, in bytes or as in ``"32 GB"``. Work
        that would take more is refused at once. At first it is 8 GB.
    block_size : int, optional
        How many values make a block. Large input that is not chunked is worked
        through a block at a time. At first it is a million.

    Returns
    -------
    context manager
        Leaving it puts the earlier limits back.

    Examples
    --------
    >>> import xocluster as xoc
    >>> with xoc.set_options(memory_limit="32 GB"):
    ...     sea = xoc.samples.thermocline()
    """
    settings: dict[str, float] = {}
    if memory_limit is not None:
        settings["xocluster.memory-limit"] = _bytes("memory_limit", memory_limit)
    if block_size is not None:
        settings["xocluster.block-values"] = whole_number(
            "block_size", block_size, least=1
        )
    return dask.config.set(settings)


def memory_limit() -> float:
    """The most bytes that a call may hold."""
    return dask.config.get("xocluster.memory-limit", 8e9)


def block_size() -> int:
    """How many values make a block."""
    return dask.config.get("xocluster.block-values", 1_000_000)


def _bytes(name: str, value: Any) -> float:
    try:
        n_bytes = dask.utils.parse_bytes(value) if isinstance(value, str) else value
    except ValueError:
        n_bytes = math.nan
    if not _number(n_bytes) > 0:
        raise InputError(
            f"{name} must be a number of bytes above 0, or a size such as '32 GB', "
            f"not {value!r}."
        )
    return _number(n_bytes)


def _number(value: Any) -> float:
    """`value` as a float, or NaN if it is not one real number."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return float(value) if is_number else math.nan


def whole_number(name: str, value: Any, *, least: int, most: float = math.inf) -> int:
    """Check that an option is an integer from `least` to `most`."""
    number = _number(value)
    if not (number.is_integer() and least <= number <= most):
        upper = f"to {most}" if most < math.inf else "up"
        raise InputError(
            f"{name} must be a whole number from {least} {upper}, not {value!r}."
        )
    return int(number)


def _ranged(what: str, is_within: Callable[[float], bool]) -> Check:
    def check(name: str, value: Any) -> float:
        if not (math.isfinite(number := _number(value)) and is_within(number)):
            raise InputError(f"{name} must be {what}, not {value!r}.")
        return number

    return check


finite_number = _ranged("a finite number", lambda _: True)
positive_number = _ranged("a number above 0", lambda number: number > 0)
non_negative_number = _ranged("a number from 0 up", lambda number: number >= 0)


def bounded(
    check: Check,
    *,
    least: float = -math.inf,
    most: float = math.inf,
    units: str = "",
    hint: str = "",
) -> Check:
    """A check of a number that must also lie from `least` to `most`."""
    span = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    span = f"at most {most:g}" if least == -math.inf else span
    span = f"in {units}, {span}" if units else span

    def check_bounds(name: str, value: Any) -> float:
        if not least <= (number := check(name, value)) <= most:
            raise InputError(f"{name} must be {span}, not {value!r}. {hint}".strip())
        return number

    return check_bounds


def interval(name: str, value: Any) -> tuple[float, float]:
    """Check that an option is a finite pair, the lower first."""
    ends = [_number(end) for end in value] if np.iterable(value) else []
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise InputError(
            f"{name} must be two finite numbers, (low, high), not {value!r}."
        )
    return ends[0], ends[1]


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Check that an option is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")
    return value


def choice(literal: Any) -> Check:
    """A check that an option is among the values of a `Literal`."""
    return partial(one_of, choices=get_args(literal))


def flag(name: str, value: Any) -> bool:
    """Check that an option is true or false, and not text that reads as either."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def swept(name: str, values: Any, check: Check) -> list[Any]:
    """The distinct values of a swept option, checked and rising."""
    listed = list(islice(values, MOST_VALUES + 1)) if np.iterable(values) else [values]
    if len(listed) > MOST_VALUES:
        raise InputError(f"{name} lists over {MOST_VALUES:,} values. Give fewer.")
    if not listed:
        raise InputError(f"{name} is empty; give at least one value.")
    return sorted({check(name, value) for value in listed})


def options_by_item(dim: str, **given: Any) -> dict[str, xr.DataArray]:
    """Numbers that are each one, or one for each item; lists lie along `dim`."""
    dims = next((v.dims for v in given.values() if getattr(v, "dims", ())), (dim,))

    def labelled(values: Any) -> xr.DataArray:
        if isinstance(values, pd.Series):
            values = values.astype(float).rename_axis(dims[0]).to_xarray()
        if not isinstance(values, xr.DataArray):
            filled: np.ndarray = np.ma.filled(
                np.ma.asarray(values, dtype=float), np.nan
            )
            values = xr.DataArray(filled, dims=dims[: filled.ndim])
        return values.astype(float)

    try:
        arrays = xr.broadcast(*xr.align(*map(labelled, given.values()), join="exact"))
        if not arrays[0].size:
            raise ValueError("there are none")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{', '.join(given)} must each be a number, or one for each {dim}, in the "
            f"same order: {error}"
        ) from error
    return dict(zip(given, arrays, strict=True))


def random_seed(name: str, value: Any) -> int:
    """Check that an option can seed NumPy and scikit-learn."""
    return whole_number(name, value, least=0, most=2**32 - 1)


def or_none(check: Check) -> Check:
    """A check that lets None pass."""
    return lambda name, value: (
        None if value is None else check(f"{name}, unless None,", value)
    )


def option(default: Any, check: Callable[..., Any], **limits: Any) -> Any:
    """A field of `CheckedOptions`. None needs no check where it is the default."""
    return field(default=default, metadata={"check": partial(check, **limits)})


class Swept(NamedTuple):
    """The values of one option in a sweep."""

    values: list[Any]  # checked, distinct and rising
    is_dimension: bool  # false for one value that was not given in a list


@dataclass(frozen=True)
class CheckedOptions:
    """The base of each method's `Options`, whose fields are made by `option`."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            if value is not None or entry.default is not None:
                checked = entry.metadata["check"](entry.name, value)
                object.__setattr__(self, entry.name, checked)

    @classmethod
    def among(cls, parameters: Mapping[str, Any], **replaced: Any) -> Self:
        """The options that a call was passed or a result records; else the defaults."""
        known = {entry.name for entry in fields(cls)}
        return cls(**{k: v for k, v in parameters.items() if k in known} | replaced)

    @classmethod
    def sweeping(cls, name: str, values: Any) -> Swept:
        """The values to try for one option."""
        checks = {entry.name: entry.metadata["check"] for entry in fields(cls)}
        return Swept(swept(name, values, checks[name]), np.iterable(values))
