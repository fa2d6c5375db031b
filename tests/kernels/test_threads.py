"""Ctrl-C ends the work of every thread."""

import queue
import signal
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


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("runner", RUNNERS)
def test_ctrl_c_stops_tasks_that_would_never_end(runner, request):
    # A shell starts a job in the background with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    started, ended, both = [], queue.Queue(), threading.Barrier(2)

    def endless(item):
        started.append(item)
        try:
            if both.wait() == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                time.sleep(0.001)
                stop_if_asked()
        finally:
            ended.put(item)

    with dask.config.set(num_workers=2), pytest.raises(KeyboardInterrupt):
        RUNNERS[runner](endless, range(9))
    assert {ended.get(), ended.get()} == set(started)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_results_come_in_order_and_errors_are_raised(runner, n_threads):
    with dask.config.set(num_workers=n_threads):
        assert RUNNERS[runner](lambda n: n * n, range(99)) == [n * n for n in range(99)]
        with pytest.raises(ZeroDivisionError):
            RUNNERS[runner](lambda n: 1 / (n - 50), range(99))
