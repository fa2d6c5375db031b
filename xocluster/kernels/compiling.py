"""The one way in which kernels are compiled, and kept on disk for the next run."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable)
# A counter that one kernel passes to another starts from this. Numba gives a plain 0
# a separate type, and would compile the other kernel a second time for it.
ZERO = cast(int, np.int64(0))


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
    with suppress(RuntimeError):  # There is no folder that can be written.
        dispatcher._cache = _HealingCache(function)
    return dispatcher


class _HealingCache(FunctionCache):
    """Numba's disk cache, whose failure costs a compilation and stops nothing."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file raises many kinds.
            self._empty_index()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # The disk is full, or the index is still damaged.
            # The index is written first, and may now name a file of older code.
            self._empty_index()

    def _empty_index(self) -> None:
        with suppress(OSError):
            self.flush()
