"""Tables of the regions: a row for each, and each cell's offset from them."""

import numpy as np
import xarray as xr

from xocluster.r14c.cells import BLOCK_ROWS, STEP
from xocluster.r14c.gaps import known_mean
from xocluster.r14c.regions import Regions, place_column
from xocluster.results import cluster_coordinate, described, on_samples


def summary(regions: Regions) -> xr.Dataset:
    """The table along `cluster`."""
    cells, series, groups = regions.cells, regions.everywhere, regions.groups
    centroids, medoids = regions.centroids(), regions.own_medoids
    north, east = cells.places[:, series.positions[medoids]]
    table = {
        "n_cells": described(
            "cluster", np.bincount(groups + 1)[1:].astype(np.int32), "cells"
        ),
        "mean_age": described(
            "cluster", known_mean(centroids), "mean reservoir age", "year"
        ),
        "medoid_latitude": place_column("cluster", north, "latitude", "the medoid"),
        "medoid_longitude": place_column("cluster", east, "longitude", "the medoid"),
    }
    table["n_samples"] = table["n_cells"].copy()
    if cells.areas is not None and (cells.grid is None or cells.grid.has_areas):
        areas = np.bincount(groups + 1, cells.areas[series.positions])[1:]
        table["area"] = described("cluster", areas, "area", "m2")
    if regions.parents is not None:
        table["parent"] = xr.Variable(
            "cluster", regions.parents, {"long_name": "region that it is part of"}
        )
    is_bridged = cells.interpolated(series)
    through_time = {
        "medoid": (series.rows[medoids], "reservoir age at the medoid", "year"),
        "centroid": (centroids, "mean reservoir age", "year"),
        "spread": (regions.spreads(centroids), "its standard deviation", "year"),
        "bridged_share": (
            regions.means(is_bridged.__getitem__),
            "share of the ages that were interpolated",
            "1",
        ),
    }
    for name, (values, *about) in through_time.items():
        own = described(("cluster", cells.step), values[:, cells.step_ranks], *about)
        table[name] = own.isel({STEP: 0}, missing_dims="ignore")
    coords = {"cluster": cluster_coordinate(regions.clusters, "region")}
    return on_samples(
        cells.ds,
        table,
        "Reservoir-age regions",
        regions.given.provenance(),
        coords,
    )


def _references(regions: Regions) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By name: the series that stand in for the regions', and each region's own."""
    rows, n = regions.everywhere.rows, len(regions.clusters)
    held = regions.weights @ ~np.isnan(rows) if regions.cells.are_records else len(rows)
    known = np.nan_to_num(rows) if regions.cells.are_records else rows
    mean = regions.weights @ known / np.where(held > 0, held, np.nan)
    found = {"global_mean": (mean[None], np.zeros(n, dtype=int))}
    if regions.parents is not None:
        parent = np.unique(regions.parents, return_inverse=True)[1]
        groups = np.where(regions.groups >= 0, parent[regions.groups], -1)
        normalize = (regions.given.parameters.get("within") or {}).get("normalize")
        found["parent_medoid"] = rows[regions.medoids(groups, normalize)], parent
    return found | {"region_medoid": (rows[regions.own_medoids], np.arange(n))}


def offsets(regions: Regions) -> xr.Dataset:
    """How far each cell's ages lie from those that would stand in for them."""
    cells = regions.cells
    rows = regions.everywhere.rows
    references = _references(regions)
    inside = np.flatnonzero(regions.groups >= 0)
    measures = {
        "offset": ("mean size of the offset through time", "year"),
        "offset_with_delta_r": ("the same, once delta_r is taken off", "year"),
        "delta_r": ("mean offset through time, cell minus reference", "year"),
        "variance": ("variance of the offset through time", "year2"),
        "offset_range": ("greatest less least offset through time", "year"),
    }
    found = np.empty((len(measures), len(references), len(inside)))
    for place, (series, which) in enumerate(references.values()):
        for first in range(0, len(inside), BLOCK_ROWS):
            own = inside[part := slice(first, first + BLOCK_ROWS)]
            gaps = rows[own] - series[which[regions.groups[own]]]
            mean = known_mean(gaps)
            left = gaps - mean[:, None]
            found[:, place, part] = (
                known_mean(np.abs(gaps)),
                known_mean(np.abs(left)),
                mean,
                known_mean(left**2),
                np.fmax.reduce(gaps, axis=1) - np.fmin.reduce(gaps, axis=1),
            )
    positions, variables = regions.everywhere.positions[inside], {}
    for (name, about), values in zip(measures.items(), found, strict=True):
        maps = np.stack(
            [cells.to_map(each, positions, np.nan).values for each in values]
        )
        variables[name] = described(("comparison", *cells.sizes), maps, *about)
        if name in ("offset", "offset_with_delta_r"):
            weights = regions.weights[inside] * ~np.isnan(values)
            mean = np.average(np.nan_to_num(values), axis=1, weights=weights)
            variables[f"mean_{name}"] = described(
                "comparison", mean, f"mean of {name}", "year"
            )
    about = {"long_name": "what stands in for the cell's ages"}  # type: ignore[assignment]
    coords = {"reference": xr.Variable("comparison", list(references), about)}
    return on_samples(
        cells.ds,
        variables,
        "Reservoir-age offsets",
        regions.given.provenance(),
        coords,
    )
