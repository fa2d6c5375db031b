"""Array work that stays lazy on dask input and is immediate on any other."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from dask.utils import funcname

from xocluster.parallel.tasks import compute

Key = TypeVar("Key")

UNDECIDED = -1  # a decision that the values seen do not settle
PROBED_CHUNKS = 5  # that a decision on lazy values rests on
PROBED_VALUES = 100_000  # from each of those chunks
TAKEN_PER_TASK = 4_000_000  # values
_BOX = np.empty((), dtype=object)


def is_lazy(variable: xr.Variable) -> bool:
    """Whether dask holds the variable's values."""
    return variable.__dask_graph__() is not None  # Asking for its chunks is slow.


def elementwise(
    function: Callable[..., Any], *variables: xr.Variable, dtype: Any = np.float64
) -> xr.Variable:
    """Apply a function of plain arrays, broadcast by name; no attrs carry over."""
    dims = [*dict.fromkeys(dim for variable in variables for dim in variable.dims)]
    return xr.Variable(dims, on_blocks(function, variables, dims, dtype))


def on_blocks(
    function: Callable[..., Any],
    variables: Sequence[xr.Variable],
    dims: Sequence[Hashable],
    dtype: Any,
) -> Any:
    """``function(*arrays)`` now, or a dask array of it for each block.

    Each array is on `dims`, with length 1 along those that its variable lacks, unless
    it is a scalar. dask makes one task of a chain of these, as it cannot with those of
    ``xarray.apply_ufunc``.
    """
    lengths = {pair for v in variables for pair in zip(v.dims, v.shape, strict=True)}
    if len(lengths) > len(dict(lengths)):  # NumPy would stretch a length of 1.
        raise ValueError(f"The variables differ in length: {lengths}.")
    axes = [tuple(map(dims.index, variable.dims)) for variable in variables]
    work = partial(_broadcast, function, axes, len(dims))
    if not any(map(is_lazy, variables)):
        return work(*(variable.values for variable in variables))
    import dask.array

    # One chunk, so that dask cuts an array only where the lazy ones are cut.
    arrays = (
        v.data if is_lazy(v) else dask.array.from_array(v.values, -1) for v in variables
    )
    return dask.array.blockwise(
        work,
        tuple(range(len(dims))),
        *chain(*zip(arrays, axes, strict=True)),
        token=funcname(function),
        meta=np.empty((0,) * len(dims), dtype),
    )


def _broadcast(
    function: Callable[..., Any], axes: list[tuple], n_dims: int, *arrays: np.ndarray
) -> Any:
    def laid_out(array: np.ndarray, own: tuple[int, ...]) -> np.ndarray:
        if not own or own == tuple(range(n_dims)):
            return array
        lacking = [axis for axis in range(n_dims) if axis not in own]
        return np.expand_dims(array.transpose(np.argsort(own)), lacking)

    return function(*map(laid_out, arrays, axes))


def summed(
    function: Callable[..., np.ndarray],
    *variables: xr.Variable,
    sizes: Mapping[str, int],
    dtype: Any = np.float64,
) -> xr.Variable:
    """The sum over the blocks of ``function(*arrays)``, which lies on `sizes`."""
    dims = [*dict.fromkeys(dim for variable in variables for dim in variable.dims)]
    sums = on_blocks(function, variables, dims, dtype)
    if any(map(is_lazy, variables)):
        axes, shape = tuple(range(len(dims))), (*[1] * len(dims), *sizes.values())
        added = range(len(dims), len(shape))
        meta = np.empty((0,) * len(shape), dtype)
        by_block = sums.map_blocks(
            np.reshape, shape, new_axis=added, chunks=shape, meta=meta
        )
        sums = by_block.sum(axes)
    return xr.Variable(tuple(sizes), sums)


def shared(thing: object, *, lazy: bool) -> xr.Variable:
    """A scalar that holds `thing`, so that dask sends it to each worker once."""
    box = np.empty((), dtype=object)
    box[()] = thing
    if not lazy:
        return xr.Variable((), box)
    import dask.array

    task = dask.delayed(box, pure=False, traverse=False)
    return xr.Variable((), dask.array.from_delayed(task, (), object))


def reduced(
    function: Callable[[np.ndarray], Any], variable: xr.Variable
) -> xr.Variable:
    """A scalar that holds ``function(values)``, lazily if the variable is."""
    if not is_lazy(variable):
        return shared(function(variable.values), lazy=False)
    import dask.array

    task = dask.delayed(
        lambda values: shared(function(values), lazy=False).data, pure=False
    )
    return xr.Variable((), dask.array.from_delayed(task(variable.data), (), object))


def after(first: xr.Variable | None, variables: list[xr.Variable]) -> list[xr.Variable]:
    """The variables, to be read again only once a lazy `first` has been computed.

    Otherwise dask would hold every chunk that `first` needed until it is known.
    """
    if first is None or not is_lazy(first):
        return variables
    from dask.graph_manipulation import bind

    lazy = [variable.data for variable in variables if is_lazy(variable)]
    bound = iter(bind(lazy, first.data, assume_layers=False))
    return [
        v.copy(deep=False, data=next(bound)) if is_lazy(v) else v for v in variables
    ]


def spread_sample(variable: xr.Variable, n_values: int) -> np.ndarray:
    """The values of enough chunks, spread through the array, to make `n_values`."""
    data = variable.data
    n_chunks = max(data.npartitions * n_values // max(data.size, 1), 2 * PROBED_CHUNKS)
    picks = np.unique(np.linspace(0, data.npartitions - 1, n_chunks).astype(int))
    chunks = (data.blocks[np.unravel_index(pick, data.numblocks)] for pick in picks)
    return np.concatenate([chunk.ravel() for chunk in compute(*chunks)])


def computed(variables: Mapping[Key, xr.Variable]) -> dict[Key, xr.Variable]:
    """The variables in memory, with what they share read only once."""
    arrays: Any = [variable.data for variable in variables.values()]
    if any(map(is_lazy, variables.values())):
        arrays = compute(*arrays)
    return {
        key: xr.Variable(variable.dims, array, variable.attrs)
        for (key, variable), array in zip(variables.items(), arrays, strict=True)
    }


def take(variable: xr.Variable, dim: Hashable, positions: xr.Variable) -> xr.Variable:
    """``variable.isel({dim: positions})``, without dask's task for every position."""
    if not is_lazy(variable) or variable.ndim > 1 or not positions.size:
        return variable.to_base_variable().isel({dim: positions})
    import dask.array

    blocks, meta = [], np.empty(0, variable.dtype)
    for first in range(0, positions.size, TAKEN_PER_TASK):
        wanted = positions.values[first : first + TAKEN_PER_TASK]
        stretch = variable.data[wanted.min() : wanted.max() + 1].rechunk(-1)
        offsets = dask.array.from_array(wanted - wanted.min(), chunks=-1)
        blocks.append(
            dask.array.map_blocks(
                np.take, stretch, offsets, chunks=offsets.chunks, meta=meta
            )
        )
    return xr.Variable(positions.dims, dask.array.concatenate(blocks))


def decided(variable: xr.Variable, decide: Callable[[np.ndarray], Any]) -> xr.Variable:
    """What `decide` makes of a variable's non-NaN values; it may raise.

    On dask input the decision is itself lazy, and rests on a few chunks spread
    through the array, so that what depends on it can still stream.
    """
    if not is_lazy(variable):
        return xr.Variable((), decide(present(variable.values)))
    import dask.array

    probes = [
        dask.array.blockwise(
            _probe, (), block, range(block.ndim), concatenate=True, meta=_BOX
        )
        for block in _probed_blocks(variable)
    ]
    decision = dask.array.map_blocks(
        partial(_on_probes, decide), *probes, meta=np.empty((), int)
    )
    return xr.Variable((), decision)


def _probed_blocks(variable: xr.Variable) -> list[Any]:
    data = variable.data if variable.ndim else variable.data[None]
    picks = np.unique(np.linspace(0, data.npartitions - 1, PROBED_CHUNKS).astype(int))
    # Cutting the probes from the array itself keeps dask from fusing each read with
    # the decision. If it did, it would read all of one variable before any other.
    return [data.blocks[np.unravel_index(pick, data.numblocks)] for pick in picks]


def is_probed(variable: xr.Variable) -> bool:
    """Whether `decided` sees only some of the variable's chunks."""
    return is_lazy(variable) and variable.data.npartitions > PROBED_CHUNKS


def checked(variable: xr.Variable, check: Callable[[np.ndarray], Any]) -> xr.Variable:
    """The variable, once `check` has seen its values, or on dask input some of them."""

    def on_probes(values: np.ndarray) -> int:
        check(values)
        return 0 if len(values) else UNDECIDED

    def on_block(block: np.ndarray, decision: np.ndarray) -> np.ndarray:
        if decision == UNDECIDED:
            check(present(block))
        return block

    result = elementwise(
        on_block, variable, decided(variable, on_probes), dtype=variable.dtype
    )
    result.attrs = variable.attrs
    return result


def as_decided(
    variable: xr.Variable,
    decide: Callable[[np.ndarray], int],
    change: Callable[[np.ndarray], np.ndarray],
) -> tuple[xr.Variable, bool | None]:
    """``change(values)`` if `decide` gives 1; and whether it did, if that is known yet.

    Where the chunks that are probed leave it `UNDECIDED`, each decides for itself.
    """
    decision = decided(variable, decide)
    if not is_lazy(decision):
        is_changed = bool(decision.values == 1)
        return elementwise(change, variable) if is_changed else variable, is_changed

    def on_block(block: np.ndarray, probed: np.ndarray) -> np.ndarray:
        verdict = decide(present(block)) if probed == UNDECIDED else probed
        return np.asarray(change(block) if verdict == 1 else block, dtype)

    dtype = np.result_type(variable.dtype, np.float32)
    return elementwise(on_block, variable, decision, dtype=dtype), None


def present(values: np.ndarray) -> np.ndarray:
    """The values that are not NaN."""
    return np.asarray(values)[~np.isnan(values)]


def _probe(block: np.ndarray) -> np.ndarray:
    values, box = present(block), np.empty((), dtype=object)
    box[()] = values[:: len(values) // PROBED_VALUES + 1].copy()
    return box


def _on_probes(decide: Callable[[np.ndarray], Any], *boxes: np.ndarray) -> np.ndarray:
    return np.array(decide(np.concatenate([box[()] for box in boxes])))


def has_values(variable: xr.Variable) -> bool:
    """Whether anything is not missing. Little is read if much of it is there."""
    if is_lazy(variable):
        is_there = variable.notnull()
        return any(block.any().compute() for block in _probed_blocks(is_there)) or (
            is_probed(variable) and bool(is_there.any())
        )
    if variable.size <= TAKEN_PER_TASK:
        return not np.all(pd.isna(variable.values))
    dim = next(dim for dim, size in variable.sizes.items() if size > 1)
    half = variable.sizes[dim] // 2
    return any(
        has_values(variable[{dim: part}]) for part in (slice(half), slice(half, None))
    )
