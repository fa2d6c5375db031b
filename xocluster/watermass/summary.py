"""One row for each water mass, from the samples that it dominates."""

from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, Tally, coordinates_on
from xocluster.geometry import find_grid, vertical_dim
from xocluster.parallel import computed, streamed
from xocluster.results import as_dataset, cluster_coordinate, described
from xocluster.watermass.cluster import Dominance, tracers_used
from xocluster.watermass.features import SALINITY, THETA, Samples
from xocluster.watermass.members import name_coordinate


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
