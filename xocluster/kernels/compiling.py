"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable)
# For counters that one kernel passes to another. Numba gives a plain 0 a type of its
# own, and would compile the other kernel a second time for it.
ZERO = cast(int, np.int64(0))


def _compiled(function: Function, **more: Any) -> Function:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", **more}
    options["no_cfunc_wrapper"] = True  # which no kernel needs, and is slow to compile
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the home folder can be written
        return cast(Function, numba.njit(**options)(function))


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
    return _compiled(function, _nrt=False, forceinline=True)
