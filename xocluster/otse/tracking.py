"""Identities that persist through time, by the overlap of structures."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import is_before_present
from xocluster.errors import InputError
from xocluster.otse.field import Field, Lattice
from xocluster.otse.summary import Bodies
from xocluster.parallel import Output
from xocluster.results import (
    NOISE,
    cluster_coordinate,
    make_labels,
    on_samples,
    with_places,
)


def track(bodies: Bodies, min_overlap: float) -> xr.Dataset:
    """The labels by identity, each identity's life, and the splits and merges."""
    field = bodies.field
    time = _time(field)
    (dim,) = time.dims
    order = _in_order(time)
    previous = np.empty_like(order)
    previous[order] = np.r_[order[0], order[:-1]]
    labels = field.stacked(bodies.labels)
    # Fronts have no sign, and nor need the user's own labels.
    has_signs = bodies.has_values and bodies.options.stencil == "vertical"
    values = [field.values] if has_signs else []
    overlaps = field.collect(_overlaps, [labels, labels.isel({dim: previous}), *values])
    tables, lives, events = _identities([overlaps[step] for step in order], min_overlap)
    lookup = np.full((len(order), max(1, *map(len, tables))), NOISE, dtype=np.int32)
    for step, table in zip(order, tables, strict=True):
        lookup[step, : len(table)] = table
    step_numbers = xr.Variable(dim, np.arange(len(order)))
    renamed = field.map(
        partial(_renamed, lookup), [labels, step_numbers], Output(field.sizes, np.int32)
    )
    attrs = bodies.given.provenance(min_overlap=min_overlap)
    about = {
        "long_name": "structure, by its identity through time",
        "n_clusters": len(lives),
    }
    renamed = field.on_samples(renamed, NOISE)
    identity = make_labels(renamed, field.ds, "identity", about | attrs).variable

    def when(new_dim: str, steps: Any, long_name: str) -> xr.Variable:
        kept = {k: v for k, v in time.attrs.items() if k in ("units", "calendar")}
        values = time.values[order[np.array(steps, dtype=int)]]
        return xr.Variable(new_dim, values, {"long_name": long_name, **kept})

    step, is_merge, source, target = np.array(events, dtype=np.int32).reshape(-1, 4).T
    kinds = {"flag_values": np.array([0, 1], np.int32), "flag_meanings": "split merge"}
    variables = {
        "identity": identity,
        "first_seen": when("cluster", [life[0] for life in lives], "first time"),
        "last_seen": when("cluster", [life[1] for life in lives], "last time"),
        "event_time": when("event", step, "first time after the event"),
        "event_kind": xr.Variable(
            "event", is_merge, {"long_name": "kind of event", **kinds}
        ),
        "event_from": xr.Variable(
            "event", source, {"long_name": "identity that gave water"}
        ),
        "event_to": xr.Variable(
            "event", target, {"long_name": "identity that took it"}
        ),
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
    """The volume of each structure that lay in each earlier one or none; and signs."""
    now, before = lattice.sorted(now), lattice.sorted(before)
    inside = np.nonzero(now >= 0)
    volumes = lattice.thickness[inside] * lattice.geometry.areas[inside[1:]]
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
