"""Running kernels, which release the GIL, side by side, until Ctrl-C stops them."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import Context
from functools import lru_cache
from threading import Lock, get_ident
from typing import Any, TypeVar

import dask.config
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds working arrays as long as the data, so memory grows with them.
MAX_THREADS = 8


class InterruptiblePool(ThreadPoolExecutor):
    """Threads that stop when their ``with`` block ends in an exception.

    Python gives Ctrl-C to the main thread alone, so it is passed on to those at work.
    """

    def __init__(self, n_threads: int) -> None:
        super().__init__(n_threads)
        self._working: set[int] = set()
        self._guard, self._is_stopped = Lock(), False

    def submit(self, function: Callable, /, *args: Any, **kwargs: Any) -> Future:
        """Start ``function(*args, **kwargs)`` when a thread is free."""

        def work() -> Any:
            try:
                with self._guard:
                    if self._is_stopped:
                        return None
                    self._working.add(get_ident())
                return function(*args, **kwargs)
            finally:
                with self._guard:
                    self._working.discard(get_ident())

        return super().submit(work)

    def __exit__(self, kind: Any, *_: object) -> None:
        with self._guard:
            self._is_stopped = kind is not None
            for thread in self._working if kind is KeyboardInterrupt else ():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )
        self.shutdown()


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield ``function(item)`` in order. dask's ``num_workers`` sets the threads."""
    if min(_n_threads(), len(items)) < 2:
        # A thread would have an empty context too.
        return (Context().run(function, item) for item in items)
    return stream_in_threads(function, items, ahead=8)


def stream_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 1
) -> Iterator[Result]:
    """Likewise, but only `ahead` items for each thread are taken before their turn."""
    started: deque[Future[Result]] = deque()
    with InterruptiblePool(_n_threads()) as pool:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > ahead * _n_threads():
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _n_threads() -> int:
    return dask.config.get("num_workers", None) or min(CPU_COUNT, MAX_THREADS)


def serial_blas() -> AbstractContextManager:
    """Hold BLAS to one thread, for work that already fills the cores."""
    return _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Cached, since the search is slow and only a new import can add a library."""
    return ThreadpoolController()
