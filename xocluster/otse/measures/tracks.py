"""Structures through time: their identities, their lives, and their paths."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr

from xocluster.cf import attribute, comparable_times, is_before_present
from xocluster.errors import InputError
from xocluster.otse.field import LONGEST_STEP, Field, Lattice, usual_steps_about
from xocluster.otse.measures.labelled import Step, Structures
from xocluster.otse.measures.summary import (
    Columns,
    baseline_of,
    descriptions,
    measuring,
    step_totals,
    times_at,
)
from xocluster.otse.options import MeasureOptions
from xocluster.parallel import Output, compute
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    cluster_coordinate,
    described,
    flag_attrs,
    make_labels,
    on_samples,
    with_places,
)

EVENTS = ("split", "merge")
DAY = 86_400.0  # s
# What is kept of each structure at each step, if it has them.
PATH = (
    *("centroid_latitude", "centroid_longitude", "centroid_y", "centroid_x"),
    *("centroid_depth", "area", "volume", "mean_intensity", "greatest_intensity"),
)


class Sighting(NamedTuple):
    """What one step shows of its structures."""

    is_analysed: np.ndarray  # for each flat cell
    cells: np.ndarray  # the flat cells that lie in structures
    rows: np.ndarray  # each one's structure, as a place among the `labels`
    volumes: np.ndarray  # of those cells
    labels: np.ndarray
    totals: np.ndarray  # a row for each of the labels


def _sighting(step: Step, baseline: np.ndarray) -> Sighting:
    cells, areas = step.cells, step.lattice.footprint.areas.ravel()
    labels, totals = step_totals(step, baseline)
    rows = np.zeros(labels.max(initial=0) + 1, np.int32)
    rows[labels] = np.arange(len(labels))
    return Sighting(
        # Labels that the user masked are no cloud.
        ((step.labels > NOT_ANALYSED) | ~np.isnan(step.values)).ravel(),
        cells.level * len(areas) + cells.column,
        rows[cells.label],
        cells.height * areas[cells.column],
        labels,
        totals,
    )


@dataclasses.dataclass
class Follower:
    """Takes the steps in order. Each cell keeps its identity until it is next seen.

    So a missing time, or a cloud, ends no track.
    """

    times: np.ndarray  # in usual steps
    min_overlap: float
    has_signs: bool
    measure: Callable[[np.ndarray], Columns]
    memory: np.ndarray  # of each identity
    last_seen: np.ndarray  # each flat cell's identity
    n_identities: int = 0
    # Each step's labels, their identities, and its events.
    steps: list[tuple[np.ndarray, ...]] = dataclasses.field(default_factory=list)
    # The measures of its structures, a few steps at a time.
    paths: list[Columns] = dataclasses.field(default_factory=list)

    def follow(self, sightings: np.ndarray) -> "Follower":
        """Take the next few steps."""
        for seen in sightings:
            self._take(seen)
        path = self.measure(np.concatenate([seen.totals for seen in sightings]))
        # Years of daily maps hold millions of rows.
        self.paths.append({k: path[k].astype(np.float32) for k in PATH if k in path})
        return self

    def _take(self, seen: Sighting) -> None:
        from xocluster.otse.kernels.extents import TOTALS
        from xocluster.otse.kernels.identities import NONE, inherit, overlaps

        if (most := self.n_identities + len(seen.labels)) >= len(self.memory):
            self.memory = np.resize(self.memory, 2 * most + 1)
        now, before = self.times[len(self.steps)], self.last_seen[seen.cells]
        identities, events, self.n_identities = inherit(
            overlaps(seen.rows, seen.volumes, before, self.memory),
            seen.totals[:, TOTALS.index("volume")],
            np.sign(seen.totals[:, TOTALS.index("gradient")]) * self.has_signs,
            self.memory,
            self.n_identities,
            (now - LONGEST_STEP, now),
            self.min_overlap,
        )
        self.last_seen[: len(seen.is_analysed)][seen.is_analysed] = NONE
        self.last_seen[seen.cells] = identities[seen.rows]
        self.steps.append((seen.labels, identities, events))


def track(structures: Structures, options: MeasureOptions) -> xr.Dataset:
    """The labels by identity, their lives and paths, and the splits and merges."""
    field, time = structures.field, _time(structures.field)
    known = descriptions(structures, options)
    order, moments = _in_order(time)
    usual = usual_steps_about(np.diff(moments))
    times = np.cumsum(np.r_[0, np.diff(moments) / usual])
    follower = _followed(structures, options, order, times)
    labels, identities, events = zip(*follower.steps, strict=True)
    attrs = structures.provenance({"min_overlap": options.min_overlap})
    numbers = dict(zip(order, zip(labels, identities, strict=True), strict=True))
    n_identities = follower.n_identities
    identity = _identity(
        structures, time, numbers, {"n_clusters": n_identities} | attrs
    )

    owners = np.concatenate(identities)
    by_owner = np.argsort(owners, kind="stable")
    steps = np.repeat(np.arange(len(order)), list(map(len, identities)))[by_owner]
    starts = np.searchsorted(owners[by_owner], np.arange(n_identities + 1))
    path = {
        name: np.concatenate([part.pop(name) for part in follower.paths])[by_owner]
        for name in list(follower.paths[0])
    }
    first, last = steps[starts[:-1]], steps[starts[1:] - 1]
    variables = {
        "identity": identity,
        "first_seen": times_at(time, order[first], "cluster", "first time"),
        "last_seen": times_at(time, order[last], "cluster", "last time"),
        "n_steps": described("cluster", np.diff(starts).astype("i4"), "steps seen"),
    }
    if _are_dates(time):
        ends = moments + np.r_[usual, usual[-1] if len(usual) else np.nan]
        days = (ends[last] - moments[first]) / DAY
        long_name = "time from the first step to the last, and one step more"
        variables["duration"] = described("cluster", days, long_name, "day")
    is_cold = structures.options.below is not None
    variables |= _lives(path, starts[:-1], known, is_cold)
    variables["path_cluster"] = described("path", owners[by_owner], "identity", "")
    variables["path_time"] = times_at(time, order[steps], "path", "time")
    for name in filter(known.__contains__, path):
        new_name = f"path_{name.removeprefix('centroid_')}"
        variables[new_name] = described("path", path[name], *known[name])
    variables |= _events(time, order, events)
    coords = {"cluster": cluster_coordinate(np.arange(n_identities), "identity")}
    title = f"Tracked {field.kind.name} structures"
    tracks = on_samples(field.ds, variables, title, attrs, coords)
    return with_places(tracks, field.ds, identity.sizes)


def _followed(
    structures: Structures,
    options: MeasureOptions,
    order: np.ndarray,
    times: np.ndarray,
) -> Follower:
    """A follower that has taken every step, in their `order`."""
    from xocluster.otse.kernels.identities import MEMORY, NONE

    field = structures.field
    follower = Follower(
        times,
        options.min_overlap,
        structures.has_values and structures.are_layers,
        measuring(structures),
        np.zeros(0, MEMORY),
        np.full(math.prod(field.sizes.values()), NONE, np.int32),
    )
    work = structures.on_steps(_sighting, baseline_of(structures, options))
    sightings = field.boxed(*work).data.reshape(-1)[order]
    if isinstance(sightings, np.ndarray):
        return follower.follow(sightings)
    # A chain of tasks takes the blocks in turn, so that few of them are held.
    follow, blocks = dask.delayed(Follower.follow), sightings.to_delayed(False)
    chain = reduce(follow, blocks, dask.delayed(follower, traverse=False))
    return compute(chain)[0]


def _identity(
    structures: Structures, time: xr.Variable, numbers: dict, attrs: dict[str, Any]
) -> xr.Variable:
    """The labels by identity, from each step's labels and the `numbers` for them."""
    field, steps = structures.field, xr.Variable(time.dims, np.arange(time.size))
    output = Output(field.sizes, np.int32)
    renamed = field.map(partial(_renamed, numbers), [structures.labels, steps], output)
    attrs = {"long_name": "structure, by its identity through time", **attrs}
    if "threshold" in (stated := structures.passed.array.attrs):
        attrs["threshold"] = stated["threshold"]
    renamed = field.on_samples(renamed, NOISE)
    return make_labels(renamed, field.ds, "identity", attrs).variable


def _lives(
    path: Columns, starts: np.ndarray, known: dict[str, tuple[str, str]], is_cold: bool
) -> dict[str, xr.Variable]:
    """The sizes and intensities of whole lives, whose `path` begins at the `starts`."""
    lives = {}
    for name in ("area", "volume"):
        if name in known:
            greatest, (long_name, units) = (
                np.fmax.reduceat(path[name], starts),
                known[name],
            )
            lives[f"greatest_{name}"] = described(
                "cluster", greatest, f"greatest {long_name}", units
            )
    if "mean_intensity" in known:
        weighted = np.nan_to_num(path["mean_intensity"]) * path["volume"]
        weights = ~np.isnan(path["mean_intensity"]) * path["volume"]
        weighted, weights = (
            np.add.reduceat(each, starts, dtype=float) for each in (weighted, weights)
        )
        extreme = np.fmin if is_cold else np.fmax
        intensities = {
            "mean_intensity": weighted / np.where(weights > 0, weights, np.nan),
            "greatest_intensity": extreme.reduceat(path["greatest_intensity"], starts),
        }
        lives |= {k: described("cluster", v, *known[k]) for k, v in intensities.items()}
    return lives


def _events(
    time: xr.Variable, order: np.ndarray, events: tuple[np.ndarray, ...]
) -> dict[str, xr.Variable]:
    steps = np.repeat(order, list(map(len, events)))
    is_merge, source, target = np.concatenate(events).T
    kinds = {"long_name": "kind of event"} | flag_attrs(EVENTS, np.int32)
    return {
        "event_time": times_at(time, steps, "event", "first time after the event"),
        "event_kind": xr.Variable("event", is_merge, kinds),
        "event_from": described("event", source, "identity that gave water", ""),
        "event_to": described("event", target, "identity that took it", ""),
    }


def _time(field: Field) -> xr.Variable:
    """The times; without any, the one dimension of steps, such as months."""
    if field.footprint.seconds is not None:
        raise InputError(
            "A record's structures run through time already. For their first and last "
            "times, use summary."
        )
    long = [dim for dim, size in field.steps.items() if size > 1]
    time = field.stamps.get("time")
    if time is None and len(long) == 1:
        time = field.ds[long[0]].variable.to_base_variable()
    if (
        time is None
        or time.ndim != 1
        or not set(long) <= set(time.dims) <= set(field.steps)
    ):
        raise InputError(
            "track needs one dimension of time beside the grid, but the steps lie on "
            f"{tuple(field.steps)}. Select one ensemble member, or pass more times."
        )
    return time.compute()


def _are_names(time: xr.Variable) -> bool:
    return isinstance(time.values[0], str | bytes)


def _are_dates(time: xr.Variable) -> bool:
    is_decoded = time.dtype.kind == "M" or hasattr(time.values[0], "calendar")
    return is_decoded or " since " in attribute(time, "units")


def _in_order(time: xr.Variable) -> tuple[np.ndarray, np.ndarray]:
    """The steps from first to last, and their moments, in seconds if they are dates.

    Names, such as those of seasons, stay as they are given.
    """
    if _are_names(time):
        moments = np.arange(float(time.size))
    elif is_before_present(time):  # Such ages run backward.
        moments = -time.values.astype(float)
    else:
        moments = comparable_times(time).values
    order = np.argsort(moments, kind="stable")
    if not (np.diff(moments[order]) > 0).all():
        raise InputError(
            f"Some of the times along {time.dims[0]!r} repeat or are missing. Drop "
            f"those steps, as with ds.drop_duplicates({time.dims[0]!r})."
        )
    return order, moments[order]


def _renamed(
    lookup: dict, _: Lattice, labels: np.ndarray, step: np.ndarray
) -> np.ndarray:
    from xocluster.otse.kernels.lattice_dbscan import renumber

    present, identities = lookup[step.item()]
    numbers, renamed = np.zeros(present.max(initial=0) + 1, np.int32), labels.copy()
    numbers[present] = identities
    renumber(renamed, numbers)
    return renamed
