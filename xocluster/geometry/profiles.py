"""Profiles in any layout as one list of casts, and the way back."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import (
    QUANTITIES,
    Layout,
    Losses,
    Names,
    Resolver,
    Tally,
    as_text,
    attribute,
    comparable_times,
    coordinates_on,
    variables_of,
)
from xocluster.errors import InputError
from xocluster.geometry.casts import NO_CAST, STAMPS, id_columns, number_casts
from xocluster.parallel import compute, is_chunked, is_lazy, require_memory

# Samples lie farther apart at depth, so a step is a gap if it is over the sum of:
SURFACE_GAP = 75.0  # m or dbar
GAP_GROWTH = 1 / 3  # of its depth
BYTES_PER_SAMPLE = 80
IN_NO_CAST = "lie in no cast (number the casts, with names={'profile': ...})"
LEVEL_DIMS = {"level", "levels", "n_levels", "z", "depth", "pressure", "lev", "obs"}


@dataclass(frozen=True)
class Profiles:
    """The usable samples of every profile, end to end, by rising pressure.

    Samples at one pressure are ordered by their values, so that nothing depends
    on the order in which the caller had them.
    """

    values: dict[str, np.ndarray]  # for each quantity, a value per usable sample
    offsets: np.ndarray  # profile i is offsets[i]:offsets[i + 1], and may be empty
    positions: np.ndarray  # each usable sample's flat index in the caller's array
    sample_owners: np.ndarray  # the profile of every sample in that array, or −1
    sample_sizes: dict[Hashable, int]
    profile_sizes: dict[Hashable, int]
    profile_coords: dict[Hashable, xr.Variable]  # ids, and what is known of STAMPS
    stamps: dict[Hashable, xr.Variable]  # the same, with times amid their bounds
    losses: Losses  # of every sample in the caller's array, flattened
    lost: dict[str, np.ndarray]  # each quantity where a sample's code is a cause

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, quantity: str) -> np.ndarray:
        return self.values[quantity]

    @cached_property
    def owners(self) -> np.ndarray:
        """The profile of each usable sample."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @property
    def filled(self) -> np.ndarray:
        """The profiles that have any usable sample."""
        return np.flatnonzero(np.diff(self.offsets))

    def tally(self, chosen: xr.Variable | None = None) -> Tally:
        """Of all the samples, or of those `chosen` on the caller's dimensions."""
        if chosen is None:
            return self.losses.tally()
        codes = self.losses.codes[_flat(chosen, self.sample_sizes)]
        return replace(self.losses, codes=codes).tally()

    def gather(self, variable: xr.Variable) -> np.ndarray:
        """A variable on the caller's dimensions, at the usable samples."""
        return _flat(variable, self.sample_sizes)[self.positions]

    def scatter(self, values: np.ndarray, fill: Any) -> xr.Variable:
        """Values of the usable samples, back on the caller's dimensions."""
        full = np.full(tuple(self.sample_sizes.values()), fill, dtype=values.dtype)
        full.reshape(-1)[self.positions] = values
        return xr.Variable(tuple(self.sample_sizes), full)

    def at_tops(self, variable: xr.Variable) -> np.ndarray:
        """A variable at the top sample of each profile that has any."""
        tops = self.positions[self.offsets[self.filled]]
        spread = variable.set_dims(self.sample_sizes).values
        return spread[np.unravel_index(tops, spread.shape)]

    def per_profile(
        self, ds: xr.Dataset, name: str, *, required: bool
    ) -> pd.Series | None:
        """A variable's value for each profile; None if it is not on the samples."""
        layout = Layout(ds, tuple(self.sample_sizes))
        if layout.reaches(name):
            values = self.at_tops(layout.place(ds.variables[name].compute()))
            return pd.Series(values, self.filled).reindex(range(len(self)))
        if required:
            raise InputError(
                f"{name!r} lies on {ds[name].dims}, so it has no value for each "
                f"profile. Name a variable on {tuple(self.profile_sizes)}."
            )
        return None

    def stamp(self, quantity: str) -> xr.Variable | None:
        """Latitude, longitude or time for each profile, if known."""
        if (variable := self.stamps.get(quantity)) is None:
            return None
        return xr.Variable(
            "profile", _flat(variable, self.profile_sizes), variable.attrs
        )


@dataclass(frozen=True)
class ProfileSource:
    """Resolved quantities, still unread on dask input, and how they form profiles."""

    values: dict[str, xr.Variable]  # the vertical first
    stamps: dict[str, xr.Variable]
    sample_sizes: dict[Hashable, int]
    names: dict[str, Any]  # the variables used, in the form that names= takes
    profile_sizes: dict[Hashable, int] | None  # None for a flat table
    profile_coords: dict[Hashable, xr.Variable]
    ids: dict[str, xr.Variable]  # for a flat table or ragged array
    losses: Losses
    has_shared_levels: bool = False  # as a grid has, whose steps are no gaps

    @property
    def is_lazy(self) -> bool:
        """Whether dask holds any of the quantities."""
        return any(map(is_lazy, self.values.values()))

    @property
    def level(self) -> Hashable | None:
        """The dimension that runs down each profile; None for rows of samples."""
        if self.profile_sizes is None or self.ids:
            return None
        return next(dim for dim in self.sample_sizes if dim not in self.profile_sizes)

    def load(self) -> Profiles:
        """Read the values, once, and sort them into profiles."""
        require_room_to_sort(self.sample_sizes)
        parts = self.values, self.stamps, self.ids, {"codes": self.losses.codes}
        # dask.compute keeps its arguments alive until the garbage is next collected.
        if any(is_lazy(variable) for part in parts for variable in part.values()):
            parts = compute(*parts)
        values, stamps, ids, losses = parts
        source = replace(self, values=values, stamps=stamps, ids=ids)
        return _sort(source, losses["codes"])


def require_room_to_sort(sizes: Mapping[Hashable, int]) -> None:
    """Refuse more samples than can be held as `Profiles`."""
    size = BYTES_PER_SAMPLE * math.prod(sizes.values())
    require_memory(size, "The profiles", "Select fewer profiles or levels")


def find_profiles(
    ds: xr.Dataset,
    quantities: Sequence[str],
    names: Names | None,
    if_read: Sequence[str] = (),
    vertical: str = "pressure",
) -> ProfileSource:
    """Resolve the `vertical` and `quantities`, and see how the samples form profiles.

    A quantity may also be a variable's name. Those of `if_read` that the
    quantities were derived from are kept too.
    """
    known = [name for name in quantities if name in QUANTITIES]
    resolver = Resolver(ds, known, names, None if known else ds[quantities[0]].dims)
    if not is_chunked(resolver.ds):
        require_room_to_sort(resolver.layout.sizes)
    values = {
        name: resolver.variable(name) if name in known else resolver.unconverted(name)
        for name in quantities
    }
    values = {vertical: resolver.variable(vertical), **values}
    values |= {q: resolver.variable(q) for q in if_read if q in resolver.used}
    return as_profiles(resolver, values)


def as_profiles(resolver: Resolver, values: dict[str, xr.Variable]) -> ProfileSource:
    """How samples form profiles. The first of their `values` is pressure or depth."""
    ds, vertical = resolver.ds, next(iter(values.values()))
    losses = resolver.losses(*values.values())
    stamps = {q: v for q in STAMPS if (v := resolver.optional(q)) is not None}
    layout, ids = resolver.layout, {}
    used, sizes = resolver.used, layout.sizes
    _require_profiles(ds, vertical, resolver)
    profile_sizes: dict[Hashable, int] | None
    named = resolver.finder.named.get("profile")
    is_track = _feature_type(ds) == "trajectory" and (
        "time" in stamps and stamps["time"].ndim == len(sizes)
    )
    if len(sizes) > 1 and not is_track:
        level = _level_dim(ds, resolver, vertical, stamps)
        profile_sizes = {dim: size for dim, size in sizes.items() if dim != level}
    elif layout.ragged and not named and not is_track:
        instance = layout.ragged.instances[0]
        profile_sizes = {instance: ds.sizes[instance]}
        ids = {"instance": xr.Variable(layout.dims, layout.ragged.positions(instance))}
    else:
        profile_sizes = None
        columns = named or id_columns(ds, layout)
        ids = {name: layout.place(ds.variables[name]) for name in columns}
        if named:
            used["profile"] = list(named)
        elif stamps and not any(
            variable.ndim for variable in (*stamps.values(), *ids.values())
        ):
            profile_sizes, ids = {}, {}  # one cast, or one column of a grid
    coords = coordinates_on(ds, profile_sizes) if profile_sizes is not None else {}
    is_array = profile_sizes is not None and not ids
    is_shared = is_array and _has_shared_levels(resolver, stamps, bool(profile_sizes))
    return ProfileSource(
        values, stamps, sizes, used, profile_sizes, coords, ids, losses, is_shared
    )


def _has_shared_levels(
    resolver: Resolver, stamps: Mapping[str, xr.Variable], are_several: bool
) -> bool:
    """Whether profiles lie on one axis, or on a grid's levels; one cast has its own."""
    ds, used = resolver.ds, resolver.used
    source = used.get("pressure", used.get("depth"))
    if not isinstance(source, str):
        return source is None  # the levels have a formula
    if ds.variables[source].ndim == 1:
        return are_several or ("pressure" not in used and source in ds.dims)
    places = {d for axis in STAMPS[:2] if axis in stamps for d in stamps[axis].dims}
    return len(places) == 2 and "pressure" not in used and not _feature_type(ds)


def _feature_type(ds: xr.Dataset) -> str:
    return attribute(ds, "featureType").lower()


def _require_profiles(
    ds: xr.Dataset, pressure: xr.Variable, resolver: Resolver
) -> None:
    # Pressure that is derived from one depth still varies with latitude.
    measured = pressure if "pressure" in resolver.used else resolver.variable("depth")
    if not measured.ndim:
        raise InputError(
            "The Dataset has a single level, so it holds no profiles. Pass it with its "
            "vertical dimension."
        )
    is_series = resolver.layout.ragged and _feature_type(ds) == "timeseries"
    if is_series and "profile" not in resolver.finder.named:
        raise InputError(
            "The Dataset holds time series at fixed depths (featureType timeSeries), "
            "not profiles. If some variable groups its samples into profiles, name it "
            "with names={'profile': ...}."
        )


def _level_dim(
    ds: xr.Dataset,
    resolver: Resolver,
    pressure: xr.Variable,
    stamps: Mapping[str, xr.Variable],
) -> Hashable:
    """The dimension that runs down each profile of an array."""
    variables = variables_of(ds)
    numbering = [
        variables[name]
        for name in resolver.finder.named.get("profile", ())
        or id_columns(ds, resolver.layout)
    ]
    per_profile = [
        variable
        for variable in (*stamps.values(), *numbering)
        if variable.ndim < pressure.ndim
    ]
    horizontal = {dim for variable in per_profile for dim in variable.dims}
    options = [dim for dim in pressure.dims if dim not in horizontal]
    marked = [
        dim
        for dim in options
        if str(dim).lower() in LEVEL_DIMS
        or (dim in variables and {"positive", "formula_terms"} & set(ds[dim].attrs))
    ]
    for narrowed in (options, marked, [dim for dim in options if ds.sizes[dim] > 1]):
        if len(narrowed) == 1:
            return narrowed[0]
    raise InputError(
        f"Pressure lies on {pressure.dims}, and nothing says which of them runs down a "
        "profile. Rename that one, as in ds.rename_dims(...='level')."
    )


def _flat(variable: xr.Variable, sizes: Mapping[Hashable, int]) -> np.ndarray:
    return variable.set_dims(dict(sizes)).values.reshape(-1)


def _sort(source: ProfileSource, codes: xr.Variable) -> Profiles:
    sizes = source.sample_sizes
    columns = {name: _flat(variable, sizes) for name, variable in source.values.items()}
    owners, profile_sizes = _owners(source, next(iter(columns.values())))
    usable = owners != NO_CAST
    for column in columns.values():
        usable &= ~np.isnan(column)
    positions = np.flatnonzero(usable)
    causes = (*source.losses.causes, IN_NO_CAST)
    sample_codes = _flat(codes, sizes).copy()
    sample_codes[(sample_codes == 0) & ~usable] = len(causes)
    positions = in_order(positions, owners, list(columns.values()))
    n_profiles = int(np.prod(list(profile_sizes.values())))
    offsets = np.searchsorted(owners[positions], np.arange(n_profiles + 1))
    stamps = _profile_coords(source, owners, profile_sizes, positions, offsets)
    coords = dict(stamps)
    if "time" in source.profile_coords:  # as stated, so that results line up with it
        coords["time"] = source.profile_coords["time"].copy()
        coords["time"].attrs = stamps["time"].attrs | coords["time"].attrs
    return Profiles(
        {name: column[positions] for name, column in columns.items()},
        offsets,
        positions,
        owners,
        sizes,
        profile_sizes,
        coords,
        stamps,
        Losses(xr.Variable("sample", sample_codes), causes),
        {name: column[sample_codes > 0] for name, column in columns.items()},
    )


def in_order(
    positions: np.ndarray, owners: np.ndarray, columns: list[np.ndarray]
) -> np.ndarray:
    """`positions` by profile, and then by each of the `columns`, pressure first."""
    owner = owners[positions]
    if (owner[1:] < owner[:-1]).any():
        order = np.argsort(owner, kind="stable")
        positions, owner = positions[order], owner[order]
    # Most profiles are in order already, and sorting them all would take much memory.
    is_amiss = (np.diff(columns[0][positions]) <= 0) & (owner[1:] == owner[:-1])
    amiss = np.flatnonzero(np.isin(owner, owner[1:][is_amiss], kind="table"))
    unsorted = positions[amiss]
    positions[amiss] = unsorted[
        np.lexsort([key[unsorted] for key in (*columns[::-1], owners)])
    ]
    return positions


def _owners(
    source: ProfileSource, pressure: np.ndarray
) -> tuple[np.ndarray, dict[Hashable, int]]:
    """Each sample's profile, and the dimensions that the profiles lie on."""
    sizes, profile_sizes = source.sample_sizes, source.profile_sizes
    if profile_sizes is None:
        # Times of an unknown unit give the order, but show no pause.
        stamps = {
            name: comparable_times(stamp, unknown=1e-6) if name == "time" else stamp
            for name, stamp in source.stamps.items()
        }
        owners = number_casts(
            {name: _flat(column, sizes) for name, column in source.ids.items()},
            {name: _flat(column, sizes) for name, column in stamps.items()},
            pressure,
            trusted="profile" in source.names,
        )
        return owners, {"profile": int(owners.max(initial=NO_CAST)) + 1}
    if source.ids:
        return source.ids["instance"].values, profile_sizes
    shape = tuple(profile_sizes.values())
    numbers = np.arange(int(np.prod(shape))).reshape(shape)
    return _flat(xr.Variable(tuple(profile_sizes), numbers), sizes), profile_sizes


def _profile_coords(
    source: ProfileSource,
    owners: np.ndarray,
    profile_sizes: dict[Hashable, int],
    positions: np.ndarray,
    offsets: np.ndarray,
) -> dict[Hashable, xr.Variable]:
    """Stamps and ids for each profile; those of its top sample where they vary."""
    rows = np.full(len(offsets) - 1, -1)
    owned = np.flatnonzero(owners != NO_CAST)
    rows[owners[owned]] = owned
    filled = np.diff(offsets) > 0
    rows[filled] = positions[offsets[:-1][filled]]
    shape, dims = tuple(profile_sizes.values()), tuple(profile_sizes)
    coords = dict(source.profile_coords)
    columns = source.stamps | (source.ids if source.profile_sizes is None else {})
    for name, column in columns.items():
        if not set(column.dims) <= set(dims) or source.profile_sizes is None:
            values = _flat(column, source.sample_sizes)[rows].reshape(shape)
            attrs = column.attrs if name in STAMPS else {"long_name": name}
            if name not in STAMPS and values.dtype.kind in "OS":
                values = np.array([as_text(value) for value in values], dtype=str)
            column = xr.Variable(dims, values, attrs)
            if (rows < 0).any():
                column = column.where(rows.reshape(shape) >= 0)
        coords[name] = column
    return coords
