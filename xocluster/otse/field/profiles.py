"""Profiles on common levels as a field: scattered ones, or a record through time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import comparable_times
from xocluster.errors import InputError
from xocluster.geometry import (
    EARTH_RADIUS,
    GAP_GROWTH,
    SURFACE_GAP,
    Profiles,
    as_profiles,
    platform_columns,
    unit_vectors,
)
from xocluster.kernels.bridging import fill_gaps
from xocluster.otse.field.fields import LEVEL, Field
from xocluster.otse.field.lattice import Footprint
from xocluster.otse.field.pauses import LONGEST_STEP, usual_steps_about
from xocluster.otse.field.variables import ClusteredVariable
from xocluster.otse.options import Options
from xocluster.parallel import require_memory

ROW = "_row"
COLUMN = "_column"
BYTES_PER_CELL = 32
# A record's levels lie the greater of these apart, which passes over fine structure.
RECORD_SPACING = 5.0  # m
SPACING_SHARE = 0.1  # of the depth
LEAST_RECORD_LEVELS = 40  # so that those of shallow water are closer
MOST_BODY_LEVELS = 500  # A body's limit holds for each sample, so its levels are finer.
# Profiles are one platform's if nine in ten follow within this of the one before.
FARTHEST_NEXT = 300_000.0  # m
FASTEST = 15.0  # m/s
SHORTEST_PAUSE = 5 * 86_400.0  # s; a structure outlasts a visit to service its mooring
# A profile is a false start if it spans under this share of those about it.
FALSE_START = 0.25
NEIGHBOURS = 9  # profiles, itself among them
NO_RECORD = (
    "The Dataset is no grid of latitude and longitude, or of x and y in m, and no "
    "record of one mooring, glider or float. Select one platform; or for scattered "
    "profiles, say what counts as one step with scales=(horizontal km, vertical m), "
    "such as (150, 10). For part of a grid, keep both of its dimensions, as in "
    "ds.sel(lat=[0.5])."
)


@dataclass(frozen=True, kw_only=True)
class ProfileField(Field):
    """Profiles on common levels, as a single step.

    Each sample takes the result at the nearest level that its profile has.
    """

    profiles: Profiles
    nearest: np.ndarray  # the sample that is nearest to each cell

    def of_samples(self, variable: xr.Variable, fill: float) -> xr.Variable:
        if not variable.ndim:
            return variable
        samples = self.profiles.gather(variable)
        if samples.dtype.kind == "f":  # as the values are, which it is compared with
            values = _on_levels(self.profiles, samples, self.depth.values)[0]
        else:
            values = samples[self.nearest]
        values = values.reshape(self.values.shape)
        return xr.Variable(self.dims, np.where(self.values.isnull(), fill, values))

    def bridged(self, variable: xr.Variable) -> xr.Variable:
        seconds, columns = self.footprint.seconds, self.footprint.columns
        if seconds is None or not variable.ndim:
            return variable
        series, result = variable.values[:, 0, columns], variable.copy()
        fill_gaps(seconds, series, SHORTEST_PAUSE, holds_ends=False)
        result.values[:, 0, columns] = series
        return result

    def on_samples(self, variable: xr.Variable, fill: float) -> xr.Variable:
        levels, owners = self.depth.values, self.profiles.owners
        values = variable.set_dims(self.sizes).values.reshape(len(levels), -1)
        is_missing = np.isnan(self.values.values).reshape(values.shape)
        place = np.interp(self.profiles["depth"], levels, np.arange(len(levels)))
        nearest = place.round().astype(int)
        other = (nearest + np.sign(place - nearest)).astype(int)
        level = np.where(is_missing[nearest, owners], other, nearest)
        return self.profiles.scatter(values[level, owners], fill)

    def on_columns(self, variable: xr.Variable) -> xr.Variable:
        sizes = self.profiles.profile_sizes
        is_used = self.values.notnull().values.any(axis=0).ravel()
        fill = np.nan if variable.dtype.kind == "f" else variable.dtype.type(0)
        values = np.where(is_used, variable.values.ravel(), fill)
        values = values.reshape(tuple(sizes.values()))
        return xr.Variable(tuple(sizes), values, variable.attrs)

    def coords(self, dims: Sequence[Hashable]) -> dict[Hashable, xr.Variable]:
        coords = self.profiles.profile_coords
        return {name: v for name, v in coords.items() if set(v.dims) <= set(dims)}


def profile_field(
    ds: xr.Dataset, variable: ClusteredVariable, options: Options
) -> ProfileField:
    """Scattered profiles at their `scales`, or without any one platform's record."""
    resolver, scales = variable.resolver, options.scales
    if not scales and any(resolver.optional(q) is None for q in ("time", "depth")):
        raise InputError(NO_RECORD)
    needed = {"depth": resolver.variable("depth"), "values": variable.values}
    source = as_profiles(resolver, needed)
    profiles = source.load()
    north, east = profiles.stamp("latitude"), profiles.stamp("longitude")
    if scales and (north is None or east is None):
        raise InputError(
            "Scattered profiles need latitude and longitude. Name them with names=."
        )
    nowhere = np.full(len(profiles), np.nan)
    places = [nowhere if place is None else place.values for place in (north, east)]
    vectors, along = unit_vectors(*places), ROW if scales else COLUMN
    stamps = {
        "north": xr.Variable(along, places[0]),
        "east": xr.Variable(along, places[1]),
    }
    if resolver.optional("time") is not None:
        stamps["time"] = resolver.variable("time", as_stated=True)
    if scales:
        levels = _even_levels(profiles, scales[1])
        values, nearest = _on_levels(profiles, profiles["values"], levels)
        values[:, np.isnan(vectors).any(axis=1)] = np.nan
        footprint = _scattered_footprint(values, vectors, scales)
    else:
        time = profiles.stamp("time")
        assert time is not None
        footprint = _record_footprint(ds, profiles, time, vectors)
        levels, is_chain = _record_levels(profiles, is_body=options.is_body)
        footprint = replace(footprint, is_chain=is_chain)
        values, nearest = _on_levels(profiles, profiles["values"], levels)
        values[:, np.setdiff1d(np.arange(len(profiles)), footprint.columns)] = np.nan
        stated = profiles.profile_coords["time"].set_dims(profiles.profile_sizes)
        stamps["profile_time"] = xr.Variable(along, stated.values.ravel(), time.attrs)
    dims = (LEVEL, ROW, COLUMN)
    faces = np.r_[levels[0], (levels[1:] + levels[:-1]) / 2, levels[-1]]
    return ProfileField(
        ds=ds,
        sample_sizes=source.sample_sizes,
        names=source.names,
        values=xr.Variable((LEVEL, along), values).set_dims(dims),
        kind=variable.kind,
        dims=dims,
        depth=xr.Variable(LEVEL, levels),
        thickness=xr.Variable(LEVEL, np.diff(faces)),
        footprint=footprint,
        stamps=stamps,
        tally=profiles.tally(),
        profiles=profiles,
        nearest=nearest,
    )


def _on_levels(
    profiles: Profiles, samples: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from xocluster.kernels.levels import on_levels

    depth, reach = profiles["depth"].astype(float), SURFACE_GAP + GAP_GROWTH * levels
    return on_levels(depth, samples.astype(float), profiles.offsets, levels, reach)


def _even_levels(profiles: Profiles, spacing: float) -> np.ndarray:
    n_levels = max(int(profiles["depth"].max(initial=0) / spacing) + 2, 2)
    size = BYTES_PER_CELL * n_levels * len(profiles)
    require_memory(size, "The common levels", "Raise the vertical scale")
    return spacing * np.arange(n_levels, dtype=float)


def _scattered_footprint(
    values: np.ndarray, vectors: np.ndarray, scales: tuple[float, float]
) -> Footprint:
    """A row for each profile, in an order that does not depend on the caller's."""
    rows = np.lexsort([np.nansum(values, axis=0), *vectors.T])
    column, weights = np.zeros(1, dtype=np.int64), np.ones((len(rows), 1))
    vectors = np.nan_to_num(vectors[rows, None])
    return Footprint(rows, column, column, weights, vectors, scales=scales)


def _record_levels(profiles: Profiles, *, is_body: bool) -> tuple[np.ndarray, bool]:
    """The levels, and whether they are those of a chain of sensors."""
    own = np.sort(pd.unique(profiles["depth"])).astype(float)
    longest = np.diff(profiles.offsets).max()
    if longest < 2 or len(own) < 2 or own[-1] <= 0:
        raise InputError("The record has a single level, and so no vertical structure.")
    spacing, levels = min(RECORD_SPACING, own[-1] / LEAST_RECORD_LEVELS), [0.0]
    while levels[-1] < own[-1]:
        levels.append(levels[-1] + max(spacing, SPACING_SHARE * levels[-1]))
    if len(own) <= 2 * longest and (is_body or len(own) <= len(levels)):
        return own, True
    if is_body:
        n_levels = np.clip(2 * longest, len(levels), MOST_BODY_LEVELS)
        # They are closest at the top, as samples and gradients are.
        return own[-1] * np.linspace(0, 1, n_levels) ** 2, False
    return np.array(levels), False


def _record_footprint(
    ds: xr.Dataset, profiles: Profiles, time: xr.Variable, vectors: np.ndarray
) -> Footprint:
    """One row of the profiles that hold data, in order of time, with its pauses."""
    seconds = comparable_times(time).values
    filled = profiles.filled[~np.isnan(seconds[profiles.filled])]
    columns = filled[np.argsort(seconds[filled], kind="stable")]
    tops, bottoms = profiles.offsets[columns], profiles.offsets[columns + 1] - 1
    heights = profiles["depth"][bottoms] - profiles["depth"][tops]
    around = pd.Series(heights).rolling(NEIGHBOURS, 1, center=True).median()
    columns = columns[heights >= FALSE_START * around.to_numpy()]
    seconds, vectors = seconds[columns], vectors[columns]
    steps = np.diff(seconds)
    apart = EARTH_RADIUS * np.linalg.norm(np.diff(vectors, axis=0), axis=1)
    is_jump = (steps == 0) | (apart > np.minimum(FARTHEST_NEXT, FASTEST * steps))
    named = (profiles.per_profile(ds, n, required=False) for n in platform_columns(ds))
    are_several = any(ids is not None and ids.nunique() > 1 for ids in named)
    if not len(steps) or is_jump.mean() > 0.1 or are_several:
        raise InputError(NO_RECORD)
    usual = usual_steps_about(steps)
    is_pause = steps > np.maximum(LONGEST_STEP * usual, SHORTEST_PAUSE)
    spans = np.pad(np.where(is_pause, usual, steps), 1, "edge")
    places = np.zeros(len(profiles), np.int64)  # Those left out are masked later.
    places[columns] = np.arange(len(columns))
    row, weights = np.zeros(1, np.int64), (spans[None, 1:] + spans[None, :-1]) / 2
    footprint = Footprint(row, columns, places, weights, np.nan_to_num(vectors[None]))
    gaps = (np.empty(0, int), np.flatnonzero(is_pause) + 1)
    return replace(footprint, gaps=gaps, seconds=seconds)
