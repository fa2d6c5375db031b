"""Whole structures: their sizes and means, and their identities through time."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import is_before_present
from xocluster.errors import InputError
from xocluster.geometry import EARTH_RADIUS, places
from xocluster.otse.field import Field, Lattice
from xocluster.otse.options import MeasureOptions
from xocluster.otse.structures import Structures
from xocluster.parallel import Output
from xocluster.results import (
    NOISE,
    as_dataset,
    cluster_coordinate,
    described,
    flag_attrs,
    make_labels,
    on_samples,
    with_places,
)

ON_SPHERE = {
    "centroid_latitude": ("latitude of the centroid, northward", "degree"),
    "centroid_longitude": ("longitude of the centroid, eastward", "degree"),
}
ON_PLANE = {
    "centroid_y": ("y of the centroid", "m"),
    "centroid_x": ("x of the centroid", "m"),
}
EVENTS = ("split", "merge")


def _columns(field: Field) -> dict[str, tuple[str, str]]:
    """The long name and units of what `_measures` gives, in its order."""
    name, kind = field.kind.name, field.kind
    return {
        "n_samples": ("cells", "1"),
        "volume": ("volume", "m3"),
        "area": ("area seen from above", "m2"),
        **(ON_PLANE if field.footprint.is_plane else ON_SPHERE),
        "centroid_depth": ("depth of the centroid", "m"),
        "top": ("least depth", "m"),
        "bottom": ("greatest depth", "m"),
        f"mean_{name}": (f"mean {name}", kind.units),
        "mean_gradient": (f"mean change of {name} with depth", kind.gradient_units),
    }


def summary(structures: Structures) -> xr.Dataset:
    """The table along `cluster`, and along any steps."""
    field, kind = structures.field, structures.field.kind
    steps = field.collect(_measures, [field.values, structures.labels])
    clusters = np.unique(np.concatenate([step.index for step in steps]))
    values = np.stack([step.reindex(clusters).to_numpy(float) for step in steps])
    dims, shape = (*field.steps, "cluster"), (*field.steps.values(), len(clusters))
    table = {
        name: described(dims, values[..., place].reshape(shape), *description)
        for place, (name, description) in enumerate(_columns(field).items())
    }
    table["n_samples"] = table["n_samples"].fillna(0).astype(np.int32)
    signs = np.sign(np.nan_to_num(table["mean_gradient"].values))
    meanings = kind.by_sign("normal", "none", "inversion")
    table["sign"] = _flags(
        dims, signs, "sign of the mean change with depth", meanings, -1
    )
    if kind.units == "degree_C":
        table["mean_temperature"].attrs["units_metadata"] = "temperature: on_scale"
    if not structures.has_values:
        del table[f"mean_{kind.name}"], table["mean_gradient"], table["sign"]
    if not field.footprint.has_areas:  # profiles and sections fill no volume
        del table["volume"], table["area"]
    elif not field.has_levels:
        del table["volume"]
    coords = {k: v for k, v in field.coords(dims[:-1]).items() if k not in table}
    coords["cluster"] = cluster_coordinate(clusters, f"{kind.name} structure")
    title = f"{kind.name.capitalize()} structures"
    return as_dataset(table, coords, title, structures.provenance())


def _flags(
    dims: Any, values: Any, long_name: str, meanings: tuple, first: int = 0
) -> xr.Variable:
    attrs = {"long_name": long_name} | flag_attrs(meanings, np.int32, first)
    return xr.Variable(dims, values.astype(np.int32), attrs)


def _measures(lattice: Lattice, values: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """A row for each structure of one step, gathered level by level."""
    footprint, labels = lattice.footprint, lattice.sorted(labels)
    n, gradient = max(labels.max() + 1, 0), lattice.gradient(values)
    depth = lattice.sorted(lattice.depth)
    sums, (top, bottom) = np.zeros((9, n)), np.full((2, n), np.nan)
    seen = []  # each pair of a column and a structure in it, as one number
    plane = np.ix_(footprint.rows, footprint.columns)
    for k, level in enumerate(lattice.order.levels):
        inside = labels[k] >= 0
        label = labels[k][inside]
        volume = (lattice.thickness[k] * footprint.areas)[inside]
        has_gradient = ~np.isnan(gradient[k])  # which needs a vertical neighbour
        slope = np.nan_to_num(gradient[k])
        averaged = (depth[k], values[level][plane], slope, has_gradient)
        weights = (1 + 0 * volume, volume, *footprint.vectors[inside].T * volume)
        sums += [
            np.bincount(label, weight, n)
            for weight in (*weights, *(term[inside] * volume for term in averaged))
        ]
        np.fmin.at(top, label, depth[k][inside])
        np.fmax.at(bottom, label, depth[k][inside])
        is_new = inside & (labels[k] != labels[k - 1]) if k else inside
        seen.append(np.flatnonzero(is_new) * n + labels[k][is_new])
    column, cluster = np.divmod(np.unique(np.concatenate(seen)), max(n, 1))
    area = np.bincount(cluster, footprint.areas.ravel()[column], n)
    count, volume, x, y, z, *moments, volume_with_gradient = sums
    totals = np.array([volume, volume, volume_with_gradient])
    mean_depth, *means = moments / np.where(totals > 0, totals, np.nan)
    centroid = places(np.column_stack([x, y, z]))
    if footprint.is_plane:
        centroid = tuple(EARTH_RADIUS * np.array([y, x]) / np.where(z, z, np.nan))
    columns = (count, volume, area, *centroid, mean_depth, top, bottom, *means)
    return pd.DataFrame(np.column_stack(columns))[count > 0]


def track(structures: Structures, options: MeasureOptions) -> xr.Dataset:
    """The labels by identity, each identity's life, and the splits and merges."""
    field, labels = structures.field, structures.labels
    time = _time(field)
    (dim,) = time.dims
    order = _in_order(time)
    previous = np.empty_like(order)
    previous[order] = np.r_[order[0], order[:-1]]
    # Fronts have no sign, and labels that the user made need have none.
    has_signs = structures.has_values and structures.options.stencil == "vertical"
    values = [field.values] if has_signs else []
    overlaps = field.collect(_overlaps, [labels, labels.isel({dim: previous}), *values])
    overlaps = [overlaps[step] for step in order]
    tables, lives, events = _identities(overlaps, options.min_overlap)
    lookup = np.full((len(order), max(1, *map(len, tables))), NOISE, dtype=np.int32)
    for step, table in zip(order, tables, strict=True):
        lookup[step, : len(table)] = table
    step_numbers = xr.Variable(dim, np.arange(len(order)))
    renamed = field.map(
        partial(_renamed, lookup), [labels, step_numbers], Output(field.sizes, np.int32)
    )
    attrs = structures.provenance(options)
    long_name = "structure, by its identity through time"
    label_attrs = {"long_name": long_name, "n_clusters": len(lives), **attrs}
    renamed = field.on_samples(renamed, NOISE)
    identity = make_labels(renamed, field.ds, "identity", label_attrs).variable

    def when(new_dim: str, steps: Any, long_name: str) -> xr.Variable:
        kept = {k: v for k, v in time.attrs.items() if k in ("units", "calendar")}
        values = time.values[order[np.array(steps, dtype=int)]]
        return xr.Variable(new_dim, values, {"long_name": long_name, **kept})

    step, is_merge, source, target = np.array(events, dtype=np.int32).reshape(-1, 4).T
    variables = {
        "identity": identity,
        "first_seen": when("cluster", [life[0] for life in lives], "first time"),
        "last_seen": when("cluster", [life[1] for life in lives], "last time"),
        "event_time": when("event", step, "first time after the event"),
        "event_kind": _flags("event", is_merge, "kind of event", EVENTS),
        "event_from": described("event", source, "identity that gave water", ""),
        "event_to": described("event", target, "identity that took it", ""),
    }
    coords = {"cluster": cluster_coordinate(np.arange(len(lives)), "identity")}
    title = "Tracked temperature structures"
    tracks = on_samples(field.ds, variables, title, attrs, coords)
    return with_places(tracks, field.ds, identity.sizes)


def _time(field: Field) -> xr.Variable:
    """The times; without any, the one dimension of steps, such as months."""
    long = [dim for dim, size in field.steps.items() if size > 1]
    time = field.stamps.get("time")
    if time is None and len(long) == 1:
        time = field.ds[long[0]].variable.to_base_variable()
    if time is None or time.ndim != 1 or not set(long) <= set(time.dims):
        raise InputError(
            "track needs one dimension of time beside the grid, but the steps lie on "
            f"{tuple(field.steps)}. Select one ensemble member, or pass more times."
        )
    return time.compute()


def _in_order(time: xr.Variable) -> np.ndarray:
    """The steps from first to last. Names, such as those of seasons, stay as given."""
    if isinstance(time.values[0], str | bytes):
        return np.arange(time.size)
    # Ages before the present run backward.
    times = -time.values if is_before_present(time) else time.values
    return np.argsort(times, kind="stable")


def _renamed(
    lookup: np.ndarray, _: Lattice, labels: np.ndarray, step: np.ndarray
) -> np.ndarray:
    return np.where(labels >= 0, lookup[step.item()][labels.clip(0)], labels)


def _overlaps(
    lattice: Lattice,
    now: np.ndarray,
    before: np.ndarray,
    values: np.ndarray | None = None,
) -> tuple[pd.Series, np.ndarray]:
    """The volume that each structure shares with each earlier one, or with none.

    It also gives the sign of each structure's gradient, which is 0 without `values`.
    """
    now, before = lattice.sorted(now), lattice.sorted(before)
    inside = np.nonzero(now >= 0)
    volumes = lattice.thickness[inside] * lattice.footprint.areas[inside[1:]]
    slopes = 0 if values is None else np.nan_to_num(lattice.gradient(values)[inside])
    shared = pd.Series(volumes).groupby([now[inside], before[inside].clip(NOISE)]).sum()
    return shared, np.sign(np.bincount(now[inside], volumes * slopes))


def _identities(
    overlaps: list[tuple[pd.Series, np.ndarray]], min_overlap: float
) -> tuple[list[np.ndarray], list[list[int]], list[tuple]]:
    """Each step's identities, each identity's first and last step, and the events."""
    tables: list[np.ndarray] = []
    lives: list[list[int]] = []
    events = []
    earlier: np.ndarray = np.zeros(0)
    for step, (shared, signs) in enumerate(overlaps):
        ranked = shared.sort_values(ascending=False, kind="stable")
        nows, befores = (ranked.index.get_level_values(n).to_numpy(int) for n in (0, 1))
        volumes = np.bincount(nows, ranked.to_numpy())
        had_one = (befores >= 0) & (step > 0)
        pairs = np.c_[nows, befores][had_one]
        smaller = np.minimum(volumes[pairs[:, 0]], earlier[pairs[:, 1]])
        is_alike = signs[pairs[:, 0]] * overlaps[step - 1][1][pairs[:, 1]] >= 0
        is_linked = is_alike & (ranked.to_numpy()[had_one] >= min_overlap * smaller)
        links = pairs[is_linked].tolist()
        heirs: dict[int, int] = {}  # the greatest overlaps pass their identities on
        passed_on = set()
        for now, before in links:
            if now not in heirs and before not in passed_on:
                heirs[now] = before
                passed_on.add(before)
        table = np.full(len(volumes), NOISE)
        for now in np.unique(nows).tolist():
            table[now] = tables[-1][heirs[now]] if now in heirs else len(lives)
            if now not in heirs:
                lives.append([step, step])
            lives[table[now]][1] = step
        for now, before in links:
            if now not in heirs or before not in passed_on:
                events.append((step, now in heirs, tables[-1][before], table[now]))
        tables.append(table)
        earlier = volumes
    return tables, lives, events
