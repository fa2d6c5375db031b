"""The one way in which kernels are compiled, and kept on disk for the next run."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache

Function = TypeVar("Function", bound=Callable)
# A counter that one kernel passes to another starts from this. Numba gives a plain 0
# a separate type, and would compile the other kernel a second time for it.
ZERO = cast(int, np.int64(0))
NO_FOLDER = (
    "xocluster can write to no folder for its compiled code, so each process compiles "
    "it anew. Set NUMBA_CACHE_DIR to one, or have whoever installed it run "
    "python -m xocluster.compile."
)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk and free of the GIL.

    Kernels stay serial, since ``parallel=True`` aborts Python under dask's
    threads, and exact, since ``fastmath`` breaks ``isnan``.
    """
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so need not count references.

    Counting them can cost more than the work, where small arrays are passed about.
    So can passing tuples of them, so it is inlined where another kernel calls it.
    """
    # `_nrt` is private, and numba has no public option in its place. Without it,
    # `watermass.fractions` takes a quarter longer (0.33 s against 0.26 s for 200,000
    # bottles, with numba 0.68). A test checks that it still acts.
    return _compiled(function, _nrt=False, forceinline=True)


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    options["no_cfunc_wrapper"] = True  # No kernel needs it, and it compiles slowly.
    dispatcher: Any = numba.njit(**options)(function)
    # `cache=True` sets this private attribute, and numba has no public way to choose
    # the class. If it were renamed, kernels would still run, but compile every time.
    dispatcher._cache = _KernelCache(function)
    return dispatcher


class _KernelCache(NullCache):
    """Numba's disk cache, whose failure costs a compilation and stops nothing.

    Numba passes over a folder that it cannot write. Here that is still read.
    """

    def __init__(self, function: Callable) -> None:
        # Each notes the source as it is now, which is what would be compiled.
        self._writable = _opened(FunctionCache, function)
        self._readable = _opened(_ReadOnlyCache, function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for cache in filter(None, [self._writable, self._readable]):
            try:
                if loaded := cache.load_overload(sig, target_context):
                    return loaded
            except Exception:  # Unpickling a damaged file raises many kinds.
                _empty_index(cache)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._writable is None:
            warnings.warn(NO_FOLDER, RuntimeWarning, stacklevel=1)
            return
        try:
            self._writable.save_overload(sig, data)
        except Exception:  # The disk is full, or the index is still damaged.
            # The index is written first, and may now name a file of older code.
            _empty_index(self._writable)


def _opened(kind: type[FunctionCache], function: Callable) -> FunctionCache | None:
    with suppress(RuntimeError):  # It has no folder.
        return kind(function)
    return None


def _empty_index(cache: FunctionCache) -> None:
    with suppress(OSError):
        cache.flush()


class _ReadOnlyFolders(CompileResultCacheImpl):
    """The folders that numba tries, with no test of writing there."""

    _locator_classes: Any = tuple(
        type(kind.__name__, (kind,), {"ensure_cache_path": lambda _: None})
        for kind in CompileResultCacheImpl._locator_classes
    )


class _ReadOnlyCache(FunctionCache):
    _impl_class = _ReadOnlyFolders
