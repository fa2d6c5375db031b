"""Labels joined again to their field, and the measures of each structure."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import EARTH_RADIUS, places
from xocluster.otse.field import Field, Lattice
from xocluster.otse.options import ARRAY, METHOD, Options
from xocluster.otse.scattered import any_field
from xocluster.otse.variables import as_option
from xocluster.results import (
    GivenLabels,
    as_dataset,
    cluster_coordinate,
    described,
    take_labels,
)

ON_SPHERE = {
    "centroid_latitude": ("latitude of the centroid, northward", "degree"),
    "centroid_longitude": ("longitude of the centroid, eastward", "degree"),
}
ON_PLANE = {
    "centroid_y": ("y of the centroid", "m"),
    "centroid_x": ("x of the centroid", "m"),
}


@dataclass(frozen=True)
class Bodies:
    """A label for every cell of a field."""

    field: Field
    labels: xr.Variable
    given: GivenLabels
    options: Options  # that made the labels
    has_values: bool  # false if they came from an array that was not passed again


def join_bodies(
    ds: xr.Dataset,
    labels: object,
    names: Names | None,
    variable: str | xr.DataArray | None = None,
) -> Bodies:
    """Find the variables that made `labels`, and put the labels beside them."""
    given = take_labels(METHOD, ds, labels, names)
    options = Options.of_labels(given)
    if not (has_values := variable is not None or options.variable != ARRAY):
        variable = xr.full_like(given.array, np.nan, np.float32).rename(None)
        variable.attrs = {}
    if variable is not None:
        options = replace(options, variable=as_option(ds, variable))
    field = any_field(ds, options, given.names)
    given = replace(given, names=field.names)
    return Bodies(field, field.labels(given), given, options, has_values)


def _columns(field: Field) -> dict[str, tuple[str, str]]:
    """The long name and units of what `_measures` gives, in its order."""
    kind = field.kind
    return {
        "n_cells": ("cells", "1"),
        "volume": ("volume", "m3"),
        "area": ("area seen from above", "m2"),
        **(ON_PLANE if field.geometry.is_plane else ON_SPHERE),
        "centroid_depth": ("depth of the centroid", "m"),
        "top": ("least depth", "m"),
        "bottom": ("greatest depth", "m"),
        f"mean_{kind.name}": (f"mean {kind.name}", kind.units),
        "mean_gradient": (
            f"mean change of {kind.name} with depth",
            kind.gradient_units,
        ),
    }


def summary(bodies: Bodies) -> xr.Dataset:
    """The table along `cluster`, and along any steps."""
    field, kind = bodies.field, bodies.field.kind
    steps = field.collect(_measures, [field.values, bodies.labels])
    clusters = np.unique(np.concatenate([step.index for step in steps]))
    values = np.stack([step.reindex(clusters).to_numpy(float) for step in steps])
    dims, shape = (*field.steps, "cluster"), (*field.steps.values(), len(clusters))
    table = {
        name: described(dims, values[..., place].reshape(shape), *about)
        for place, (name, about) in enumerate(_columns(field).items())
    }
    table["n_cells"] = table["n_cells"].fillna(0).astype(np.int32)
    table["n_samples"] = table["n_cells"].copy()
    table["sign"] = _signs(table["mean_gradient"], kind.normal)
    if kind.units == "degree_C":
        table["mean_temperature"].attrs["units_metadata"] = "temperature: on_scale"
    if not bodies.has_values:
        del table[f"mean_{kind.name}"], table["mean_gradient"], table["sign"]
    if not field.geometry.has_areas:  # profiles and sections fill no volume
        del table["volume"], table["area"]
    elif not field.has_levels:
        del table["volume"]
    coords = {
        k: v for k, v in field.coords(list(field.steps)).items() if k not in table
    }
    coords["cluster"] = cluster_coordinate(clusters, f"{kind.name} structure")
    title = f"{kind.name.capitalize()} structures"
    return as_dataset(table, coords, title, bodies.given.provenance())


def _signs(gradient: xr.Variable, normal: int) -> xr.Variable:
    meanings = ("normal", "none", "inversion")[::-normal]
    attrs = {
        "long_name": "sign of the mean change with depth",
        "flag_values": np.array([-1, 0, 1], np.int32),
        "flag_meanings": " ".join(meanings),
    }
    signs = np.sign(np.nan_to_num(gradient.values)).astype(np.int32)
    return xr.Variable(gradient.dims, signs, attrs)


def _measures(lattice: Lattice, values: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """A row for each structure of one step, gathered level by level."""
    geometry, labels = lattice.geometry, lattice.sorted(labels)
    n, gradient = max(labels.max() + 1, 0), lattice.gradient(values)
    depth = lattice.sorted(lattice.depth)
    sums = np.zeros((9, n))
    top = np.full(n, np.nan)
    bottom = np.full(n, np.nan)
    seen = []
    plane = np.ix_(geometry.rows, geometry.columns)
    for k, level in enumerate(lattice.order.levels):
        inside = labels[k] >= 0
        own, volume = labels[k][inside], (lattice.thickness[k] * geometry.areas)[inside]
        has_gradient = ~np.isnan(gradient[k])  # which needs a vertical neighbour
        slope = np.nan_to_num(gradient[k])
        averaged = (depth[k], values[level][plane], slope, has_gradient)
        weights = (1 + 0 * volume, volume, *geometry.vectors[inside].T * volume)
        sums += [
            np.bincount(own, w, n)
            for w in (*weights, *(m[inside] * volume for m in averaged))
        ]
        np.fmin.at(top, own, depth[k][inside])
        np.fmax.at(bottom, own, depth[k][inside])
        is_new = inside & (labels[k] != labels[k - 1]) if k else inside
        seen.append(np.flatnonzero(is_new) * n + labels[k][is_new])
    column, cluster = np.divmod(np.unique(np.concatenate(seen)), max(n, 1))
    area = np.bincount(cluster, geometry.areas.ravel()[column], n)
    totals = sums[[1, 1, 8]]
    means = sums[5:8] / np.where(totals > 0, totals, np.nan)
    centroid = places(sums[2:5].T)
    if geometry.is_plane:
        centroid = tuple(
            EARTH_RADIUS * sums[[3, 2]] / np.where(sums[4], sums[4], np.nan)
        )
    columns = (*sums[:2], area, *centroid, means[0], top, bottom, *means[1:])
    return pd.DataFrame(np.column_stack(columns))[sums[0] > 0]
