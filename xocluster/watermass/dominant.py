"""The dominant water mass of each sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, Names, Tally, coordinates_on
from xocluster.geometry import find_grid, vertical_dim
from xocluster.parallel import computed, elementwise, streamed
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    as_dataset,
    cluster_coordinate,
    described,
    make_labels,
    provenance,
    take_labels,
)
from xocluster.watermass.by_name import GivenFractions
from xocluster.watermass.features import SALINITY, THETA, Samples
from xocluster.watermass.omp.end_members import flag_meanings, name_coordinate
from xocluster.watermass.options import METHOD


def dominant(
    ds: xr.Dataset, fractions: GivenFractions, names: Names | None = None
) -> xr.DataArray:
    """Labels, numbered in the order of the table of end members."""
    fractions = fractions.streamed()
    given, masses = fractions.given, fractions.masses
    dims = [dim for dim in given.fraction.dims if dim != "source"]
    sizes = {dim: ds.sizes[dim] for dim in dims if dim in ds.sizes}
    fraction, poor_fit = fractions.on(ds, sizes, names)
    is_outside = fractions.flag(ds, "outside_training", sizes)
    # Ties go by name, so that the table's order does not settle them.
    by_name = np.argsort(masses)
    first = fraction.isel(source=by_name).fillna(-1).argmax("source")
    labels = elementwise(by_name.take, first, dtype=int).where(~poor_fit, NOISE)
    labels = labels.where(fraction.notnull().all("source"), NOT_ANALYSED)
    labels = labels.where(~is_outside, NOISE)
    parameters = fractions.parameters | {"water_masses": masses}
    attrs = {
        "long_name": "dominant water mass",
        "n_clusters": len(masses),
        "flag_values": np.arange(len(masses), dtype=np.int32),
        "flag_meanings": flag_meanings(masses),
        **provenance(parameters),
    }
    return make_labels(labels, ds, "dominant", attrs)


@dataclass(frozen=True)
class Dominance:
    """Labels joined again to their samples."""

    samples: Samples
    labels: xr.Variable
    masses: list[str]
    given: GivenLabels


def join_dominance(ds: xr.Dataset, labels: object, names: Names | None) -> Dominance:
    """Find the variables that made `labels`, and put the labels beside them."""
    given = take_labels(METHOD, ds, labels, names)
    wanted = [THETA, SALINITY, *tracers_used(given.parameters)]
    samples = Samples(ds, wanted, given.names)
    values = given.on(ds, samples.sizes)
    masses = (
        given.parameters.get("water_masses")
        or given.array.attrs.get("flag_meanings", "").split()
        or [str(number) for number in range(int(values.max()) + 1)]
    )
    return Dominance(samples, values, masses, given)


def tracers_used(parameters: dict[str, Any]) -> list[str]:
    return [name for name in parameters.get("weights", ()) if name != "mass"]


def summary(found: Dominance) -> xr.Dataset:
    """The table along `cluster`. On a grid, cells count by their volume."""
    samples, numbers = found.samples, np.arange(len(found.masses))
    fields = {name: samples[name] for name in tracers_used(found.given.parameters)}
    for name in (THETA, SALINITY, "depth"):
        if (variable := samples.resolver.optional(name)) is not None:
            fields[name] = variable
    sizes, weighting, space = _cell_sizes(samples)
    labels = streamed(xr.Dataset({"labels": found.labels})).variables["labels"]
    member = labels == xr.Variable("cluster", numbers)
    weight = member * sizes
    dims = list(samples.sizes)
    table: dict[Any, xr.Variable] = {"n_samples": member.sum(dims).astype(np.int32)}
    table["share"] = weight.sum(dims) / weight.sum().where(member.any())
    about = {
        "n_samples": ("samples that it dominates", "1"),
        "share": ("its share", "1"),
    }
    if weighting == "volume":
        table["volume"] = weight.sum([dim for dim in dims if dim in space])
        about["volume"] = ("volume that it dominates", "m3")
    for name, values in sorted(fields.items()):
        # From the means of powers, since a second pass would keep every chunk.
        table[name], squares = (
            xr.DataArray(values**power)
            .weighted(xr.DataArray(weight))
            .mean(dims)
            .variable
            for power in (1, 2)
        )
        table[f"{name}_std"] = (squares - table[name] ** 2).clip(0) ** 0.5
        units = values.attrs.get("units", "1").replace("degree_C", "K")
        about[f"{name}_std"] = (
            f"standard deviation of {values.attrs['long_name']}",
            units,
        )
    gaps = {name: ((labels >= 0) & fields[name].isnull()).sum() for name in fields}
    table = computed(table | {(name,): n for name, n in gaps.items()})
    _report({name: table.pop((name,)) for name in gaps}, table["n_samples"], found)
    variables = {
        name: described(v.dims, v.data, *about[name])
        if name in about
        else xr.Variable(v.dims, v.data, _plain(name, fields[name]))
        for name, v in table.items()
    }
    coords = coordinates_on(
        samples.resolver.ds, variables.get("volume", member[(0,) * member.ndim]).dims
    )
    coords = {name: each for name, each in coords.items() if name not in variables}
    coords["cluster"] = cluster_coordinate(numbers, "dominant water mass")
    coords["water_mass"] = name_coordinate(found.masses, "cluster")
    attrs = {"weighted_by": weighting} | found.given.provenance()
    return as_dataset(variables, coords, "Dominant water masses", attrs)


def _report(
    gaps: dict[str, xr.Variable], counts: xr.Variable, found: Dominance
) -> None:
    """Say if a tracer that the labels rest on is now missing from many of them."""
    used = (
        []
        if found.given.parameters.get("incomplete")
        else tracers_used(found.given.parameters)
    )
    if name := max(used, key=lambda each: int(gaps[each]), default=None):
        cause = f"have no usable {name} for its mean (check its flags and values)"
        Tally(int(counts.sum())).report({cause: gaps[name]}, "labelled samples")


def _plain(name: str, values: xr.Variable) -> dict[str, Any]:
    return QUANTITIES[name].attrs if name in QUANTITIES else values.attrs


def _cell_sizes(samples: Samples) -> tuple[xr.Variable, str, tuple]:
    """What each sample counts for, that measure's name, and its dimensions of space."""
    resolver = samples.resolver
    measured = None if resolver.optional(THETA) is None else THETA
    if (grid := find_grid(resolver, measured)) is None:
        return xr.Variable((), 1.0), "number", ()
    level = vertical_dim(resolver, grid)
    if level is None or samples.sizes[level] < 2:
        return grid.areas, "area", grid.dims
    measure = "volume" if grid.has_areas else "area"
    return grid.areas * grid.thickness(level).fillna(0), measure, (*grid.dims, level)
