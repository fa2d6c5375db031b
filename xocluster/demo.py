"""``python -m xocluster.demo``: run each method on a synthetic sample."""

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import xarray as xr
from dask.system import CPU_COUNT

import xocluster as xoc


class Demo(NamedTuple):
    """How to run one accessor, and what to show of its result."""

    sample: Callable[[], xr.Dataset]
    cluster: Callable[[xr.Dataset], xr.DataArray]
    clusters_name: str  # what its clusters are called, in the plural
    columns: list[str]  # of the summary
    plots: tuple[str, ...]  # their kinds


def _one_section() -> xr.Dataset:
    bottles = xoc.samples.bottles()
    return bottles.isel(bottle=bottles.section == "A")


def _water_masses(bottles: xr.Dataset) -> xr.DataArray:
    fractions = bottles.watermass.fractions(end_members=xoc.samples.end_members())
    return bottles.watermass.cluster(fractions)


def _regions(run: xr.Dataset) -> xr.DataArray:
    return run.r14c.cluster(within=run.r14c.cluster(normalize="shape"))


DEMOS = {
    "staircase": Demo(
        xoc.samples.staircase,
        lambda itp: itp.staircase.cluster(),
        "layers",
        ["pressure", "conservative_temperature", "practical_salinity", "thickness"],
        ("ts", "shifted", "profiles", "time"),
    ),
    "signature": Demo(
        xoc.samples.profiles,
        lambda argo: argo.signature.cluster(n_clusters=5),
        "regimes",
        ["n_samples", "share"],
        ("map", "profiles", "ts", "commutators"),
    ),
    "watermass": Demo(
        _one_section,
        _water_masses,
        "water masses",
        ["n_samples", "potential_temperature", "practical_salinity", "depth"],
        ("ts", "section"),
    ),
    "otse": Demo(
        xoc.samples.thermocline,
        lambda sea: sea.otse.cluster(),
        "structures",
        ["n_samples", "top", "bottom", "mean_temperature", "mean_gradient"],
        ("section", "cdf", "top", "thickness"),
    ),
    "r14c": Demo(
        xoc.samples.reservoir_ages,
        _regions,
        "regions",
        ["n_samples", "mean_age", "parent"],
        ("map", "series"),
    ),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Cluster the samples, print the results, and write labels and figures."""
    parser = argparse.ArgumentParser(
        prog="python -m xocluster.demo", description=__doc__
    )
    parser.add_argument("method", nargs="?", choices=DEMOS, help="by default, all five")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("xocluster-demo"),
        help="folder for the NetCDF files and figures (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    print(
        "The first run compiles each method's inner loops for this machine, which takes"
        "\n5 to 15 seconds a method. They are kept on disk, so later runs are quick.",
        flush=True,
    )
    if options.method:
        print(*_run(options.method, options.output), sep="\n")
        return
    # A process compiles one thing at a time, so the methods run in several.
    n_processes = min(CPU_COUNT, len(DEMOS))
    with ProcessPoolExecutor(n_processes, get_context("spawn")) as pool:
        for lines in pool.map(_run, DEMOS, [options.output] * len(DEMOS)):
            print(*lines, sep="\n", flush=True)


def _run(name: str, folder: Path) -> list[str]:
    """Run one method, and give the lines to print."""
    demo = DEMOS[name]
    ds, stem = demo.sample(), folder / name
    labels = demo.cluster(ds)
    table = getattr(ds, name).summary(labels)[demo.columns].to_dataframe()
    ds.assign({labels.name: labels}).to_netcdf(stem.with_suffix(".nc"))
    lines = [
        f"\n.{name}: {ds.title}",
        f"Found {labels.n_clusters} {demo.clusters_name}.",
        table.to_string(float_format="{:.5g}".format),
        f"Wrote {stem}.nc",
    ]
    try:
        from matplotlib.figure import Figure
    except ImportError:
        return [*lines, "No figure: it needs Matplotlib, from the 'plot' extra."]
    figure = Figure(figsize=(11, 2 * len(demo.plots)), layout="constrained")
    figure.suptitle(f"{ds.title}: the {demo.clusters_name} found")
    axes = figure.subplots(len(demo.plots) // 2, 2)
    for kind, ax in zip(demo.plots, axes.flat, strict=True):
        getattr(ds, name).plot(labels, kind, ax)
    figure.savefig(stem.with_suffix(".png"), dpi=110)
    return [*lines, f"Wrote {stem}.png"]


if __name__ == "__main__":
    main()
