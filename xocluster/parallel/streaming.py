"""Large input that the caller has not chunked, and the limit on memory.

Such input is handed to dask a block at a time, and the result is collected before
the caller sees it. So code above this package meets only two kinds of array: those
in memory, and lazy ones.
"""

import math
import uuid
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.options import block_size, memory_limit
from xocluster.parallel.lazy import is_lazy
from xocluster.parallel.tasks import compute

Result = TypeVar("Result", xr.Dataset, xr.DataArray, xr.Variable)

STAY_LAZY = "Chunk the Dataset, so that the work stays lazy"
_STREAMED = "xocluster_streamed"  # marks a Dataset's encoding


class _Policy(NamedTuple):
    stays_lazy: bool
    blocks_in_memory: float


# Outside a call nothing would collect the result, so nothing is streamed.
_POLICY = ContextVar("streaming", default=_Policy(True, math.inf))  # noqa: B039


@contextmanager
def streaming(*, stays_lazy: bool, blocks_in_memory: float) -> Iterator[None]:
    """For one call, stream the variables that are larger than `blocks_in_memory`."""
    token = _POLICY.set(_Policy(stays_lazy, blocks_in_memory))
    try:
        yield
    finally:
        _POLICY.reset(token)


def stays_lazy() -> bool:
    """Whether the caller passed dask arrays, and so expects a lazy result."""
    return _POLICY.get().stays_lazy


def is_chunked(data: xr.Dataset | xr.DataArray) -> bool:
    """Whether dask holds any of its variables or coordinates."""
    return any(map(is_lazy, _variables(data)))


def _variables(data: xr.Dataset | xr.DataArray | xr.Variable) -> list[xr.Variable]:
    if isinstance(data, xr.Dataset):
        return list(data.variables.values())
    if isinstance(data, xr.DataArray):
        return [data.variable, *data.coords.variables.values()]
    return [data]


def block_shape(
    sizes: Mapping[Hashable, int], whole: Collection[Hashable] = ()
) -> dict[Hashable, int]:
    """Chunks of about one block, which cut the outer dimensions first."""
    room = block_size() // max(math.prod(sizes[dim] for dim in whole), 1)
    chunks = dict.fromkeys(whole, -1)
    for dim in reversed([dim for dim in sizes if dim not in whole]):
        chunks[dim] = max(min(sizes[dim], room), 1)
        room //= chunks[dim]
    return chunks


def needs_streaming(ds: xr.Dataset) -> bool:
    """Whether the Dataset is large, and dask does not hold it yet."""
    largest = max((variable.size for variable in ds.variables.values()), default=0)
    is_large = largest > _POLICY.get().blocks_in_memory * block_size()
    return is_large and not is_chunked(ds)


def streamed(
    ds: xr.Dataset, chunks: Mapping[Hashable, int] | None = None
) -> xr.Dataset:
    """The Dataset with its large variables in `chunks`, unread, if it needs that.

    The default chunks suit work that takes each sample alone. With no chunks at
    all, each variable is one piece, which is too large for `may_read`.
    """
    if not needs_streaming(ds):
        return ds
    import dask.array

    if chunks is None:
        largest = max(ds.variables.values(), key=lambda variable: variable.size)
        chunks = block_shape(largest.sizes)
    chunked = {}
    for name, variable in ds.variables.items():
        is_plain = isinstance(variable.dtype, np.dtype) and name not in ds.xindexes
        if is_plain and variable.size > block_size():
            shape = tuple(chunks.get(dim, -1) for dim in variable.dims)
            meta = np.empty((0,) * variable.ndim, variable.dtype)
            data = dask.array.from_array(
                _Window(variable), shape, name=False, meta=meta
            )
            chunked[name] = variable.copy(deep=False, data=data)
    result = ds.assign(chunked)
    result.encoding = {**ds.encoding, _STREAMED: bool(chunks)}
    return result


class _Window:
    """Shows dask a variable a block at a time. Given an array, dask would copy it."""

    def __init__(self, variable: xr.Variable, rows: np.ndarray | None = None) -> None:
        self._variable, self._rows = variable, rows
        self.shape = (
            variable.shape if rows is None else (len(rows), *variable.shape[1:])
        )
        self.dtype = variable.dtype
        self.ndim = variable.ndim

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        first = key[0] if self._rows is None else self._rows[key[0]]
        return self._variable[first, *key[1:]].values


def in_blocks(
    variable: xr.Variable, dim: Hashable, positions: xr.Variable, size: int
) -> xr.Variable:
    """``variable.isel({dim: positions})`` lazily, for `size` positions at a time.

    Unless dask holds the variable, each block reads it anew. So none of it is kept
    for a position that comes again.
    """
    import dask.array

    variable = variable.transpose(dim, ...)
    if is_lazy(variable):
        return variable.isel({dim: positions})
    meta = np.empty((0,) * variable.ndim, variable.dtype)
    chunks = (size, *variable.shape[1:])
    window = _Window(variable, positions.values)
    data = dask.array.from_array(window, chunks, name=False, meta=meta)
    return xr.Variable((*positions.dims, *variable.dims[1:]), data)


def may_read(ds: xr.Dataset, variable: xr.Variable) -> bool:
    """Whether a variable of `ds` may be read now, since the caller did not chunk it."""
    return not is_lazy(variable) or ds.encoding.get(_STREAMED, False)


def collected(result: Result) -> Result:
    """`result` in memory, computed in one pass, unless the call stays lazy."""
    if stays_lazy() or not any(map(is_lazy, _variables(result))):
        return result
    result = result.copy(deep=False)
    lazy = list(filter(is_lazy, _variables(result)))
    require_memory(sum(variable.nbytes for variable in lazy), "The result", STAY_LAZY)
    # dask's own compute would hold all the blocks, and then their joined copy too.
    arrays = [np.empty(variable.shape, variable.dtype) for variable in lazy]
    store(lazy, arrays)
    for variable, array in zip(lazy, arrays, strict=True):
        variable.data = array
    return result


def store(variables: Sequence[xr.Variable], targets: Sequence[Any]) -> None:
    """Compute lazy variables together, and put each block into its target."""
    import dask.array

    sources = [variable.data for variable in variables]
    unhashed: Any = [*map(_Target, targets)]
    stores = dask.array.store(sources, unhashed, lock=False, compute=False)
    # Only this process's own threads can write into its arrays.
    compute(stores, scheduler="threads")


class _Target:
    """Somewhere for dask to write. Given an array, it would hash all of it."""

    def __init__(self, array: Any) -> None:
        self._array, self._name = array, uuid.uuid4().hex

    def __setitem__(self, where: Any, block: np.ndarray) -> None:
        self._array[where] = block

    def __dask_tokenize__(self) -> str:
        return self._name


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse at once what would take more memory than `set_options` allows."""
    if not n_bytes <= memory_limit():
        raise InputError(
            f"{what} would take {_in_gigabytes(n_bytes)}, past the limit of "
            f"{_in_gigabytes(memory_limit())} in memory. {way_out}. On a larger "
            "machine, raise the limit with xocluster.set_options(memory_limit=...)."
        )


def _in_gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.2g} GB" if n_bytes < 1e10 else f"{n_bytes / 1e9:,.0f} GB"
