"""Ctrl-C ends the work of every thread."""

import queue
import threading
import time

import dask
import pytest

from xocluster.kernels.threads import map_in_threads, stop_if_asked
from xocluster.parallel import run_tasks

RUNNERS = {
    "threads": lambda work, items: list(map_in_threads(work, items)),
    "dask": lambda work, items: run_tasks(work, zip(items)),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_an_interrupt_stops_tasks_that_would_never_end(runner):
    """A task raises it, since Python can miss a signal sent as it starts to wait."""
    ended, together = queue.Queue(), threading.Barrier(3)

    def endless(item):
        together.wait()
        if item == 0:
            raise KeyboardInterrupt
        try:
            while True:
                time.sleep(0.001)
                stop_if_asked()
        finally:
            ended.put(item)

    with dask.config.set(num_workers=3), pytest.raises(KeyboardInterrupt):
        RUNNERS[runner](endless, range(3))
    assert {ended.get(), ended.get()} == {1, 2}


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_results_come_in_order_and_errors_are_raised(runner, n_threads):
    with dask.config.set(num_workers=n_threads):
        assert RUNNERS[runner](lambda n: n * n, range(99)) == [n * n for n in range(99)]
        with pytest.raises(ZeroDivisionError):
            RUNNERS[runner](lambda n: 1 / (n - 50), range(99))
