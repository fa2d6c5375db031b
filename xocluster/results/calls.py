"""The frame that every public call runs in, and the provenance that it records."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from datetime import date
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import cftime
import numpy as np
import xarray as xr

from xocluster.cf import Names, checked_names, family
from xocluster.errors import InputError
from xocluster.options import CheckedOptions
from xocluster.parallel import collected, is_chunked, progress_bar, streaming
from xocluster.version import __version__

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A variable of up to this many blocks is worked on whole, which is quicker.
BLOCKS_IN_MEMORY = 2
GIVEN = "given"  # how a result records an option that was data, such as a DataArray
MOST_RECORDED = 1000  # values in a list; a longer one counts as data


class _Call(NamedTuple):
    name: str
    references: str
    options: Mapping[str, Any]  # its keyword-only arguments, defaults included
    passed: Mapping[str, Any]  # those of them that the caller gave


_CALL: ContextVar[_Call] = ContextVar("call")


class Accessor:
    """The base of the five accessors. They hold the Dataset, and no other state."""

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds


class Method(NamedTuple):
    """An accessor's name, and the publication that it follows."""

    name: str
    references: str
    blocks_in_memory: float = BLOCKS_IN_MEMORY

    def call(
        self, function: Callable[Arguments, Result]
    ) -> Callable[Arguments, Result]:
        """Make a method of its accessor a `public_call`."""
        return public_call(self.references, self.name, self.blocks_in_memory)(function)

    def require_own(self, option: str, result: xr.DataArray | xr.Dataset) -> None:
        """Refuse another method's result. One that names no method is the user's."""
        if (maker := made_by(result)) not in (None, self.name):
            raise InputError(
                f"{option} came from .{maker}, not .{self.name}. Pass it to "
                f".{maker}; or, to treat its numbers as your own, clear its attrs."
            )


def public_call(
    references: str, accessor: str = "", blocks_in_memory: float = BLOCKS_IN_MEMORY
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator that runs a function in the frame of a call.

    Within the frame, large input is streamed, work counts on the progress bar, and
    `provenance` knows every option. The result comes back in memory, unless the
    caller passed dask arrays.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        name = f"{accessor}.{function.__name__}".lstrip(".")
        defaults = {
            key: parameter.default
            for key, parameter in inspect.signature(function).parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }

        @wraps(function)
        def framed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            passed = {key: kwargs[key] for key in defaults if key in kwargs}
            options = defaults | passed
            bar = (
                progress_bar(cast(bool | None, options.pop("progress")), name)
                if "progress" in options
                else nullcontext()
            )
            is_lazy = any(map(_is_dask_input, (*args, *kwargs.values())))
            token = _CALL.set(_Call(name, references, options, passed))
            try:
                with (
                    bar,
                    streaming(stays_lazy=is_lazy, blocks_in_memory=blocks_in_memory),
                ):
                    result: Any = function(*args, **kwargs)
                    is_xarray = isinstance(result, xr.Dataset | xr.DataArray)
                    return collected(result) if is_xarray else result
            finally:
                _CALL.reset(token)

        return framed

    return decorate


def _is_dask_input(argument: object) -> bool:
    data = argument._ds if isinstance(argument, Accessor) else argument
    # A model is read at once, however it was opened.
    return (
        isinstance(data, xr.Dataset | xr.DataArray)
        and "xocluster_model" not in data.attrs
        and is_chunked(data)
    )


def passed_options() -> Mapping[str, Any]:
    """The keyword-only arguments that the present call was given, for `among`."""
    return _CALL.get().passed


def provenance(
    *resolved: Mapping[str, Any] | CheckedOptions, **also_resolved: Any
) -> dict[str, Any]:
    """Attributes that say how the present call made its result.

    Every option of the call is recorded as it was passed, unless it was `resolved`
    to something more definite; later ones win. Of a method's `Options`, only the
    fields that this call takes count.
    """
    call = _CALL.get()
    parameters = {key: _recordable(value) for key, value in call.options.items()}
    for values in (*resolved, also_resolved):
        if isinstance(values, CheckedOptions):
            values = {k: v for k, v in vars(values).items() if k in call.options}
        parameters |= values
    return {
        "references": call.references,
        "history": f"xocluster {__version__}: {call.name}",
        "xocluster_version": __version__,
        "xocluster_parameters": json.dumps(parameters, default=_recordable),
    }


def _recordable(value: Any) -> Any:
    """An argument as JSON can hold it."""
    if isinstance(value, xr.DataArray) and not value.ndim and not is_chunked(value):
        value = value.values
    if isinstance(value, np.ndarray | np.generic) and value.size <= MOST_RECORDED:
        value = (value.astype(str) if value.dtype.kind in "Mm" else value).tolist()
    if isinstance(value, slice):
        value = value.start, value.stop
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, date | cftime.datetime):
        return value.isoformat()
    if isinstance(value, Mapping) and not isinstance(value, xr.Dataset):
        return {str(key): _recordable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range) and len(value) <= MOST_RECORDED:
        return [_recordable(item) for item in value]
    return GIVEN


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
    chosen = checked_names(ds, names)
    settled = {related for quantity in chosen for related in family(quantity)}
    remembered = {
        quantity: source
        for quantity, source in (parameters_of(result).get("names") or {}).items()
        if quantity not in settled and set(np.atleast_1d(source)) <= set(ds.variables)
    }
    return remembered | chosen
