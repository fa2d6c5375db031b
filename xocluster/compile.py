"""``python -m xocluster.compile``: compile the kernels now, for all later processes.

A kernel is compiled for the types that it is called with, so this makes small calls
that between them reach each in its usual forms.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from dask.system import CPU_COUNT

import xocluster as xoc
from xocluster.kernels.compiling import NO_FOLDER


def staircase() -> None:
    """Both routes, and the tables."""
    on = xoc.samples.staircase(n_profiles=30, n_layers=8).staircase
    on.summary(on.cluster())
    on.cluster(min_points=60)
    on.census()


def watermass() -> None:
    """Mixtures, forests and repeat sections."""
    on = xoc.samples.bottles(n_stations=8).watermass
    mix = on.fractions(end_members=xoc.samples.end_members())
    on.predict(on.fit(mix, trees=2))
    on.change(mix, early=(2005, 2010), late=(2015, 2020), groups="section")


def signature() -> None:
    """The usual path and any other, and the way back to profiles."""
    on = xoc.samples.profiles(n_profiles=200).signature
    model = on.fit(n_clusters=3, pressure_range=(0, 1900))
    on.summary(on.cluster(model=model))
    on.features(order=2)
    model.signature.reconstruct(on.features(pressure_range=(0, 1900)))


def otse() -> None:
    """Each stencil, the measures, and scattered profiles."""
    sea = xoc.samples.thermocline(n_times=2, resolution=2)
    for on in (sea.chunk(time=1).otse, sea.otse):  # Their arrays are laid out apart.
        labels = on.cluster().compute()
        for measure in (on.summary, on.surfaces, on.track):
            measure(labels).compute()
        on.sweep()
    on.cluster(stencil="horizontal")
    on.cluster(stencil="full")
    on.cluster(above=20)
    on.thermocline()
    on.thermocline(method="sigmoid")
    on.mixed_layer()
    xoc.samples.profiles(n_profiles=200).otse.cluster(scales=(2000, 10))


def r14c() -> None:
    """Each way to part a run."""
    on = xoc.samples.reservoir_ages(resolution=12).r14c
    on.summary(on.cluster())
    on.sweep(n_clusters=[2, 3], method="ward")


def _quietly(calls: Callable[[], None]) -> str:
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", NO_FOLDER)
    calls()
    return f".{calls.__name__} is compiled."


def main(arguments: Sequence[str] | None = None) -> None:
    """Fill the cache, with a process for each method."""
    argparse.ArgumentParser(
        "python -m xocluster.compile", description=__doc__
    ).parse_args(arguments)
    methods = [staircase, watermass, signature, otse, r14c]
    with ProcessPoolExecutor(
        min(CPU_COUNT, len(methods)), get_context("spawn")
    ) as pool:
        try:
            for line in pool.map(_quietly, methods):
                print(line, flush=True)
        except RuntimeWarning:
            sys.exit("No folder can be written. Set NUMBA_CACHE_DIR to one that can.")


if __name__ == "__main__":
    main()
