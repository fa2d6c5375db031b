"""Mapping array code over samples, profiles or fields, in memory or lazily."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.kernels.threads import map_in_threads
from xocluster.options import block_size
from xocluster.parallel.lazy import is_lazy, on_blocks, shared
from xocluster.parallel.streaming import STAY_LAZY, block_shape, require_memory
from xocluster.parallel.tasks import counted

BLOCKS_PER_BATCH = 8  # enough for dask to read or compute several at once


class Output(NamedTuple):
    """One result of `map_blocks`."""

    sizes: Mapping[Any, int]  # of what each item gives
    dtype: Any = np.float64


def map_blocks(
    work: Callable[..., Sequence[np.ndarray]],
    variables: Sequence[xr.Variable],
    sizes: Mapping[Hashable, int],
    outputs: Sequence[Output],
    *,
    whole: Sequence[Hashable] = (),
    at_once: int,
    common: Sequence[Any] = (),
) -> list[xr.Variable]:
    """Call ``work(*common, *arrays)`` on the items of `variables`, lazily if they are.

    An item is one place along those `sizes` that are not `whole`: a sample, a
    profile or a field. Each array holds up to `at_once` items on (item, *whole),
    with length 1 along any that its variable lacks. `work` returns an array on
    (item, *sizes) for each of `outputs`. `common` goes to each worker once.
    """
    items = {dim: size for dim, size in sizes.items() if dim not in whole}
    added = {dim: size for output in outputs for dim, size in output.sizes.items()}
    if clash := set(items) & set(added):
        raise InputError(
            f"Results use the dimension {clash.pop()!r}. Rename the Dataset's."
        )
    variables = [variable.to_base_variable() for variable in variables]
    if absent := {
        d: n for d, n in items.items() if all(d not in v.dims for v in variables)
    }:
        variables[0] = variables[0].set_dims(absent | dict(variables[0].sizes))
    chunked = [variable.chunksizes for variable in variables if is_lazy(variable)]
    if any(len(chunks.get(dim, ())) > 1 for chunks in chunked for dim in whole):
        chunks = block_shape(sizes, whole)
        variables = [v.chunk({dim: chunks[dim] for dim in v.dims}) for v in variables]
    lazy = bool(chunked)
    if not lazy:
        item_bytes = sum(
            math.prod(o.sizes.values()) * np.dtype(o.dtype).itemsize for o in outputs
        )
        require_memory(item_bytes * math.prod(items.values()), "The result", STAY_LAZY)
    boxes = [c if isinstance(c, xr.Variable) else shared(c, lazy=lazy) for c in common]
    counts = len(boxes), len(items), len(whole), at_once
    of_block = partial(_map_one_block, work, outputs, *counts, lazy)
    results = on_blocks(of_block, [*boxes, *variables], [*items, *whole], object)
    if lazy or any(map(is_lazy, boxes)):
        results = [_part(results, len(items), *each) for each in enumerate(outputs)]
    return [
        xr.Variable((*items, *output.sizes), result)
        for output, result in zip(outputs, results, strict=True)
    ]


def _part(blocks: Any, n_item_dims: int, place: int, output: Output) -> Any:
    """One output, from a dask array whose blocks are each a list of them all."""
    import dask.array

    added = dict(enumerate(output.sizes.values(), blocks.ndim))
    return dask.array.blockwise(
        partial(_taken, blocks.ndim - n_item_dims, place),
        (*range(n_item_dims), *added),
        blocks,
        tuple(range(blocks.ndim)),
        new_axes=added,
        meta=np.empty((0,) * (n_item_dims + len(added)), output.dtype),
    )


def _taken(n_whole: int, place: int, results: list) -> np.ndarray:
    for _ in range(n_whole):  # dask lists the blocks along each, of which there is one.
        (results,) = results
    return results[place]


def _map_one_block(
    work: Callable[..., Sequence[np.ndarray]],
    outputs: Sequence[Output],
    n_common: int,
    n_item_dims: int,
    n_whole: int,
    at_once: int,
    is_task: bool,
    *arguments: np.ndarray,
) -> list[np.ndarray]:
    """Work through `at_once` items at a time, in threads unless this is dask's task."""
    common = [np.ravel(box)[0] for box in arguments[:n_common]]
    ones = (1,) * (n_item_dims + n_whole)
    arrays = [np.reshape(a, np.shape(a) or ones) for a in arguments[n_common:]]
    shape = np.broadcast_shapes(*(array.shape[:n_item_dims] for array in arrays))
    n_items = math.prod(shape)
    for place, array in enumerate(arrays):
        item_shape = array.shape[n_item_dims:]
        arrays[place] = np.broadcast_to(array, shape + item_shape).reshape(
            n_items, *item_shape
        )

    def fill(first: int) -> None:
        worked = work(*common, *(a[first : first + at_once] for a in arrays))
        for place, values in enumerate(worked):
            if n_items <= at_once:  # so that a large field is not copied
                results[place] = np.asarray(values, outputs[place].dtype)
            else:
                results[place][first : first + at_once] = values

    results = [np.empty((n_items, *o.sizes.values()), o.dtype) for o in outputs]
    starts = range(0, n_items, at_once)
    list(counted((map if is_task else map_in_threads)(fill, starts), len(starts)))
    return [
        r.reshape((*shape, *o.sizes.values()))
        for r, o in zip(results, outputs, strict=True)
    ]


def reduce_in_batches(
    work: Callable[[int, Iterator[np.ndarray]], np.ndarray],
    variable: xr.Variable,
    along: Hashable,
    *,
    n_results: int,
) -> list[xr.Variable]:
    """Reduce each series `along` a dimension that is too long for `map_blocks` to hold.

    ``work(n_series, batches)`` takes batches on (along, series), in order, and returns
    an array on (result, series). Each chunk is computed once, and then released.
    """
    from dask.array.core import slices_from_chunks

    variable = variable.transpose(along, ...)
    steps, *across = variable.chunks or [(1,), *((n,) for n in variable.shape[1:])]
    results, slabs = (
        np.empty((n_results, *variable.shape[1:])),
        slices_from_chunks(across),
    )

    def batches(slab: xr.Variable, n_series: int) -> Iterator[np.ndarray]:
        n_chunks = BLOCKS_PER_BATCH * block_size() // max(max(steps) * n_series, 1)
        size = max(steps) * max(n_chunks, 1)
        for first in range(0, len(slab), size):
            batch = slab[first : first + size].values
            yield batch.reshape(len(batch), n_series)

    for slices in counted(slabs, len(slabs)):
        target = results[:, *slices]
        slab = batches(variable[:, *slices], target[0].size)
        target[...] = work(target[0].size, slab).reshape(target.shape)
    return [xr.Variable(variable.dims[1:], result) for result in results]
