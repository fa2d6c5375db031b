"""Labels joined again to their series: medoids, tables, offsets and look-ups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, Names, Tally
from xocluster.errors import InputError, warn
from xocluster.geometry import kilometres, unit_vectors
from xocluster.options import options_by_item
from xocluster.parallel import counted
from xocluster.r14c.options import METHOD, Options
from xocluster.r14c.regions.features import GAPPY, normalised
from xocluster.r14c.series import (
    BLOCK_ROWS,
    STEP,
    Cells,
    Series,
    find_cells,
    known_mean,
    shared_distances,
)
from xocluster.results import (
    NOT_ANALYSED,
    PARENT_ATTRIBUTE,
    GivenLabels,
    as_dataset,
    cluster_coordinate,
    described,
    on_samples,
    regridded,
    take_labels,
)

# A record that lacks more of its region's times than this is not made its medoid.
LEAST_COVER = 0.75
# By default, a site has a region within this many km of a cell, or this many cells.
LEAST_REACH, CELLS_REACHED = 500.0, 1.5


@dataclass(frozen=True)
class Regions:
    """A label for every cell of the map."""

    cells: Cells
    given: GivenLabels
    labels: np.ndarray  # flat

    @property
    def options(self) -> Options:
        """Those that made the labels."""
        return Options.among(self.given.parameters)

    @cached_property
    def everywhere(self) -> Series:
        """All the series that can be analysed, in a region or not."""
        series = self.cells.read()
        n_labelled = np.count_nonzero(self.labels[series.positions] >= 0)
        n_lost = np.count_nonzero(self.labels[series.gappy] >= 0)
        Tally(int(n_labelled), {GAPPY: int(n_lost)}).report(what="labelled series")
        return series

    @cached_property
    def weights(self) -> np.ndarray:
        """Those of `everywhere`: areas, unless the labels were made without."""
        return self.cells.weights(self.options.weights, self.everywhere.positions)

    @cached_property
    def clusters(self) -> np.ndarray:
        """The numbers of the regions that hold some series."""
        own = self.labels[self.everywhere.positions]
        if not (own >= 0).any():
            raise InputError(
                "No cell with an age at every time lies in a region. Pass other labels."
            )
        return np.unique(own[own >= 0])

    @cached_property
    def groups(self) -> np.ndarray:
        """For each series, its region's place in `clusters`, or −1."""
        own = self.labels[self.everywhere.positions]
        return np.where(own >= 0, np.searchsorted(self.clusters, own), -1)

    @property
    def parents(self) -> np.ndarray | None:
        """Each of `clusters`' parents, if they have any."""
        stated = self.given.array.attrs.get(PARENT_ATTRIBUTE)
        return (
            None
            if stated is None
            else np.atleast_1d(stated)[self.clusters].astype(np.int32)
        )

    def medoids(self, groups: np.ndarray, normalize: str | None) -> np.ndarray:
        """The row of each group's medoid, among series that are so normalised."""
        from xocluster.r14c.kernels.clustering import medoids_of

        found = []
        for group in counted(range(n_groups := groups.max() + 1), n_groups):
            members = np.flatnonzero(groups == group)
            rows = self.everywhere.rows[members]
            if self.cells.are_records and np.isnan(rows).any():
                found.append(members[_central_record(rows, normalize)])
                continue
            for first in range(0, len(rows), BLOCK_ROWS):
                block = rows[first : first + BLOCK_ROWS]
                block[:] = np.nan_to_num(normalised(block, normalize))
            found.append(
                members[medoids_of(rows, self.weights[members], 0 * members, 1)[0]]
            )
        return np.array(found)

    @cached_property
    def own_medoids(self) -> np.ndarray:
        """`medoids` of the regions, in the space that they were found in."""
        return self.medoids(self.groups, self.options.normalize)

    def as_one(self) -> "Regions":
        """Every series in region 0."""
        return replace(self, labels=np.zeros_like(self.labels))

    def totals(self, values_of: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Each region's weighted sum at each time, over the series with an age then."""
        from scipy.sparse import csr_array

        sums = np.zeros((len(self.clusters) + 1, self.everywhere.rows.shape[1]))
        for first in range(0, len(self.groups), BLOCK_ROWS):
            part = slice(first, first + BLOCK_ROWS)
            values, groups = values_of(part), self.groups[part] + 1
            members = csr_array(
                (self.weights[part], (groups, np.arange(len(groups)))),
                (len(sums), len(groups)),
            )
            sums += members @ np.where(np.isnan(self.everywhere.rows[part]), 0, values)
        return sums[1:]

    def total_weights(self) -> np.ndarray:
        """Of each region's series that have an age, at each time."""
        return self.totals(lambda _: np.ones(1))

    def means(self, values_of: Callable[[slice], np.ndarray]) -> np.ndarray:
        """As `totals`, over the `total_weights`."""
        sums, weight = self.totals(values_of), self.total_weights()
        return sums / np.where(weight > 0, weight, np.nan)

    def centroids(self) -> np.ndarray:
        """Each region's weighted mean series."""
        return self.means(self.everywhere.rows.__getitem__)

    def spreads(self, about: np.ndarray) -> np.ndarray:
        """Each region's RMS departure from its row of `about`, at each time."""
        rows, groups = self.everywhere.rows, self.groups
        return np.sqrt(self.means(lambda part: (rows[part] - about[groups[part]]) ** 2))


def _central_record(rows: np.ndarray, normalize: str | None) -> int:
    """Of the records that cover most times, that which lies nearest to the others."""
    cover = np.count_nonzero(~np.isnan(rows), axis=1)
    distances = shared_distances(rows, normalize)
    costs = known_mean(np.where(np.isfinite(distances), distances, np.nan))
    costs = np.where(cover >= LEAST_COVER * cover.max(), costs, np.inf)
    return int(np.argmax(np.where(costs <= costs.min() * (1 + 1e-7), cover, 0)))


def join_regions(
    ds: xr.Dataset, labels: object, names: Names | None, *, regrid: bool = False
) -> Regions:
    """Put the labels beside the Dataset's series; with `regrid`, from any map."""
    given = take_labels(METHOD, ds, labels, names)
    options = Options.among(given.parameters)
    cells = find_cells(ds, options, given.names, strict=not regrid)
    own = (
        regridded(given.array, ds, cells.sizes) if regrid else given.on(ds, cells.sizes)
    )
    return Regions(cells, replace(given, names=cells.names), cells.flat(own))


def whole_ocean(ds: xr.Dataset, names: Names | None) -> Regions:
    """The Dataset's series as one region, where no labels are given."""
    cells = find_cells(ds, Options(), names)
    given = GivenLabels("labels", xr.DataArray(), cells.names)
    return Regions(cells, given, np.zeros(cells.places.shape[1], dtype=np.int32))


def place_column(dims: Any, values: np.ndarray, quantity: str, of: str) -> xr.Variable:
    attrs = QUANTITIES[quantity].attrs | {"long_name": f"{quantity} of {of}"}
    return xr.Variable(dims, values, attrs)


def _reach(cells: Cells) -> float:
    """How far a site may lie from a cell, in km."""
    if cells.grid is None:
        return LEAST_REACH
    vectors = cells.grid.vectors
    steps = [np.linalg.norm(np.diff(vectors, axis=n), axis=-1) for n in (0, 1)]
    usual = max((np.nanmedian(each) for each in steps if each.size), default=0)
    return max(LEAST_REACH, CELLS_REACHED * float(kilometres(np.array(usual))))


def locate(
    regions: Regions, latitude: Any, longitude: Any, max_distance: float | None
) -> xr.Dataset:
    """The region of the nearest cell that is in one, for each site."""
    from scipy.spatial import KDTree

    north, east = options_by_item(
        "site", latitude=latitude, longitude=longitude
    ).values()
    if not (np.abs(north) <= 90).all() or not np.isfinite(east).all():
        raise InputError(
            "Each site needs a latitude from -90 to 90, and then a longitude."
        )
    places = regions.cells.places
    wet = np.flatnonzero(
        (regions.labels > NOT_ANALYSED) & ~np.isnan(places).any(axis=0)
    )
    if not len(wet):
        raise InputError("No labelled cell has a position. Name them with names=.")
    wet = wet[
        np.lexsort(unit_vectors(*places[:, wet]).round(9).T)
    ]  # so that ties fall alike
    chords, nearest = KDTree(unit_vectors(*places[:, wet])).query(
        unit_vectors(north.values, east.values)
    )
    cell, dims = wet[nearest], north.dims
    distance, reach = kilometres(chords), max_distance or _reach(regions.cells)
    if n_far := np.count_nonzero(distance > reach):
        warn(
            f"{n_far} of {distance.size} sites lie over {reach:.0f} km from every cell "
            "that was analysed, and so have no region (-2). Check their positions, or "
            "raise max_distance."
        )
    region = np.where(distance > reach, np.int32(NOT_ANALYSED), regions.labels[cell])
    variables = {
        "region": xr.Variable(dims, region, {"long_name": "region"}),
        "distance": described(dims, distance, "distance to the nearest wet cell", "km"),
        "cell_latitude": place_column(dims, places[0, cell], "latitude", "that cell"),
        "cell_longitude": place_column(dims, places[1, cell], "longitude", "that cell"),
    }
    attrs = regions.given.provenance(max_distance=reach)
    return as_dataset(variables, north.coords, "Regions of sites", attrs)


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
