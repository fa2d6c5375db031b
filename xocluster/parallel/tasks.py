"""Independent tasks on dask's threads or its cluster, and the progress bar."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.system import CPU_COUNT

from xocluster.kernels.threads import InterruptiblePool, serial_blas, stop_if_asked
from xocluster.options import flag

Item = TypeVar("Item")

# A list of the present call's bar. A loop takes it out while it counts, so that the
# loops within it do not count too.
_IDLE_BAR: ContextVar[list[Any]] = ContextVar("idle_bar")


def run_tasks(
    function: Callable[..., Item], jobs: Iterable[tuple], *common: Any
) -> list[Item]:
    """``function(*common, *job)`` for each job; `common` goes to each worker once."""
    sent = [dask.delayed(argument, pure=False, traverse=False) for argument in common]
    tasks = [dask.delayed(function, pure=False)(*sent, *job) for job in jobs]
    with serial_blas():
        return list(compute(*tasks))


def on_cluster() -> bool:
    """Whether a dask.distributed client is running the tasks."""
    scheduler = dask.base.get_scheduler()
    return getattr(scheduler, "__module__", "").startswith("distributed.")


@contextmanager
def progress_bar(progress: bool | None, label: str) -> Iterator[None]:
    """Show a bar: always, never, or (None) on long work that someone can watch."""
    from tqdm.auto import tqdm

    style: dict[str, Any] = {"disable": None, "delay": 2, "leave": False}
    if progress is not None:
        style = {"disable": not flag("progress", progress)}
    with tqdm(total=0, desc=label, unit="step", **style) as bar:
        token = _IDLE_BAR.set([] if bar.disable else [bar])
        try:
            yield
        finally:
            _IDLE_BAR.reset(token)
        if not bar.total:  # the work was one step
            bar.total = 1
            bar.update()


def counted(items: Iterable[Item], total: int) -> Generator[Item, None, None]:
    """The items, each counted on the bar unless an outer loop is counting.

    In a thread, Ctrl-C ends the loop at the next item.
    """
    if not (idle := _IDLE_BAR.get([])):
        for item in items:
            stop_if_asked()
            yield item
        return
    bar = idle.pop()
    bar.total += total
    try:
        for item in items:
            yield item
            bar.update()
    finally:
        idle.append(bar)


def compute(*collections: Any, scheduler: str | None = None) -> tuple:
    """``dask.compute``, whose local tasks count on the bar and stop at Ctrl-C."""
    get = dask.base.get_scheduler(scheduler=scheduler)
    settings: dict[str, Any] = {"scheduler": scheduler}
    if (idle := _IDLE_BAR.get([])) and (scheduler or not on_cluster()):
        bar = idle[0]

        def start(_: Any, state: dict) -> None:
            bar.total += len(state["ready"]) + len(state["waiting"])

        settings["callbacks"] = [(None, start, None, lambda *_: bar.update(), None)]
    if get not in (None, dask.threaded.get) or dask.config.get("pool", None):
        return dask.compute(*collections, **settings)
    with InterruptiblePool(dask.config.get("num_workers", None) or CPU_COUNT) as pool:
        return dask.compute(*collections, pool=pool, **settings)
