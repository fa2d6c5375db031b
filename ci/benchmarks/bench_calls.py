"""The cost of every public call and plot, as `catalogue` lists them. Linux only."""

import ctypes
import gc
import inspect
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import get_args

import dask
import matplotlib as mpl
import pandas as pd
import xarray as xr
from dask.callbacks import Callback

import xocluster as xoc

from catalogue import FAMILIES
from harness import Measurement, measure, peak_gigabytes, record, timed

# The size of each run of a family, and whether it is chunked. The first warms up.
RUNS = {
    "warm": (0, False),
    "tiny": (0, False),
    "usual": (1, False),
    "large": (2, False),
    "tiny dask": (0, True),
    "usual dask": (1, True),
    "large dask": (2, True),
}
MOST_GROWTH = 15  # of the time, on ten times the input
NOTICED = 0.1  # s; the ratio to a shorter time is mostly noise
LONG = 1.0  # s; a call that takes this is also interrupted
N_SLOWEST = 2  # calls of each family, for the manual


def _cost(call):
    """The computed result; its CPU time, added memory, and tasks if it is lazy."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start, result = peak_gigabytes(), time.process_time(), call()
    tasks = []
    if dask.is_dask_collection(result):
        with Callback(pretask=lambda key, *_: tasks.append(key)):
            result = result.compute()
    seconds, added = time.process_time() - start, peak_gigabytes() - before
    return result, {"s": seconds, "GB": added, "tasks": len(tasks) or float("nan")}


def _time_to_stop(call, after):
    """From Ctrl-C until no thread works; NaN if the call ends first."""
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    start = time.perf_counter()
    with dask.config.set(num_workers=2), suppress(KeyboardInterrupt):
        timer.start()
        call()
        timer.cancel()
        return float("nan")
    while True:
        stopped, used = time.perf_counter(), time.process_time()
        time.sleep(0.05)
        if time.process_time() - used < 0.01:
            return stopped - start - after


def _whole(ds, **chunks):
    return ds


def _costs(family):
    mpl.use("Agg")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # even in the background
    rows = []
    for run, (size, is_lazy) in RUNS.items():
        if is_lazy and family.__name__ == "files":
            continue
        done = {}
        calls = family(size, xr.Dataset.chunk if is_lazy else _whole, done)
        gc.freeze()  # so that collections need not go through the samples
        for name, call in calls.items():
            done[name], cost = _cost(call)
            if run == "large" and cost["s"] > LONG:
                cost["stop"] = _time_to_stop(call, cost["s"] / 3)
            rows.append({"call": name, "run": run, **cost})
        gc.unfreeze()
    return pd.DataFrame(rows).pivot(index="call", columns="run").loc[list(calls)]


def _require_all(tables):
    """Refuse a catalogue that lacks a method, a kind of plot or a function."""
    listed = {
        (family.partition("_")[0], word)
        for family, table in tables.items()
        for name in table.index
        for word in (name.split()[0], name)
    }
    wanted = set()
    for method in ("staircase", "signature", "watermass", "otse", "r14c"):
        calls = [n for n in dir(getattr(xr.Dataset(), method)) if n[0] != "_"]
        kinds = get_args(import_module(f"xocluster.{method}.options").PlotKind)
        wanted |= {(method, n) for n in (*calls, *(f"plot {kind}" for kind in kinds))}
    functions = {n for n in xoc.__all__ if inspect.isfunction(getattr(xoc, n))}
    functions -= {"set_options", *(name for _, name in listed)}
    if lacking := [*(wanted - listed), *functions]:
        raise LookupError(f"catalogue.py lacks {lacking}.")


def _family_costs(family):
    return partial(_costs, family)


def slowest():
    """Every public call and plot, on synthetic samples of three sizes, on one thread.

    The command prints them all, eager and on dask. Here are each family's slowest at
    the largest size, and any whose time grows over 15-fold from a tenth of that size.
    Growth is the greater of the eager and the lazy, from 0.1 s or more. Times are
    eager and of the CPU, and memory is what the call adds.
    """
    tables = {}
    for family in FAMILIES:
        costs = timed(_family_costs, family, repeats=1, threads=1).result
        tables[family.__name__] = costs = costs.dropna(axis=1, how="all")
        shown = [
            (what, run)
            for what, run in costs
            if what in ("s", "stop") or "large" in run
        ]
        print(costs[shown].drop(columns=("s", "warm")).round(2).to_string(na_rep=""))
        seconds, is_large = costs["s"], costs["s"].columns.str.startswith("large")
        large = seconds.loc[:, is_large]
        usual = seconds[large.columns.str.replace("large", "usual")].to_numpy()
        growth = (large / usual.clip(NOTICED)).max(axis=1)
        slow = seconds["large"].nlargest(N_SLOWEST).index
        for name in slow.union(growth.index[growth > MOST_GROWTH], sort=False):
            found = Measurement(
                *costs.loc[name, [("s", "large"), ("GB", "large")]], None
            )
            note = f"grows {growth[name]:.0f}-fold"
            record(f"{family.__name__.replace('_', ' ')}: {name}", found, note=note)
    _require_all(tables)
    stops = pd.concat({name: costs.get("stop") for name, costs in tables.items()})[
        "large"
    ]
    note = f"of {stops.count()} calls that take over {LONG:g} s, on two threads"
    record(
        "The longest wait after Ctrl-C", Measurement(stops.max(), 0, None), note=note
    )


def _on_one_cast(name):
    bottles, table = xoc.samples.bottles(), xoc.samples.end_members()
    floats = xoc.samples.profiles(n_profiles=300)
    model = floats.signature.fit(n_clusters=3)
    station = bottles.drop_dims("source").isel(bottle=slice(24))
    cast = xoc.samples.staircase(n_profiles=6).isel(profile=[0])
    column = xoc.samples.thermocline().isel(latitude=[5], longitude=[5])
    call = {
        "watermass.fractions": lambda: station.watermass.fractions(end_members=table),
        "signature.cluster": partial(
            floats.isel(profile=[0]).signature.cluster, model=model
        ),
        "staircase.steps": cast.staircase.steps,
        "otse.thermocline": column.otse.thermocline,
    }[name]
    return lambda: call().sizes and None


def one_cast():
    """A call on one synthetic cast, which is nearly all fixed cost."""
    for name in (
        "watermass.fractions",
        "signature.cluster",
        "staircase.steps",
        "otse.thermocline",
    ):
        measure(f"`{name}`", _on_one_cast, name, repeats=100)


def compiling():
    """From an empty cache of kernels, and then from the cache that was filled."""
    first_calls = (
        "from xocluster.demo import DEMOS\n"
        "for demo in DEMOS.values(): demo.cluster(demo.sample())"
    )

    def run(label, folder, *arguments):
        start, settings = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
        subprocess.run([sys.executable, *arguments], env=settings, check=True)
        record(label, Measurement(time.perf_counter() - start, 0, None))

    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        run("A process that calls each method once", one, "-c", first_calls)
        run("`python -m xocluster.compile`", other, "-m", "xocluster.compile")
        run("That process, afterwards", other, "-c", first_calls)


COMPARISONS = [slowest, one_cast, compiling]
