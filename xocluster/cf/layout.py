"""The dimensions that a Dataset's samples lie on, CF's ragged arrays included."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf.producers import WOD_DEPTH_DIM, of_producers, position_dims
from xocluster.cf.variables import attribute, find_name, variables_of
from xocluster.errors import InputError
from xocluster.parallel import has_values, take

ABSENT = -1


class Ragged:
    """Brings the variables of a ragged Dataset onto one dimension of samples.

    Attributes
    ----------
    dim
        The dimension of samples. WOD gives each variable its own; they are all
        brought onto that of its depths, which every cast has.
    instances
        The dimensions that samples belong to, innermost first: profile, then
        trajectory or station.
    """

    def __init__(self, ds: xr.Dataset, measured_dim: Hashable) -> None:
        self._ds = ds
        self._counts = _marked(ds, "sample_dimension", "CF:ragged_row_count")
        self._indexes = {
            ds.variables[name].dims[0]: (name, parent)
            for parent, name in _marked(
                ds, "instance_dimension", "CF:ragged_row_index"
            ).items()
        }
        parent = self._parent(measured_dim)
        self._siblings = [dim for dim in self._counts if self._parent(dim) == parent]
        self.dim = WOD_DEPTH_DIM if WOD_DEPTH_DIM in self._siblings else measured_dim
        self.instances: list[Hashable] = []
        while parent is not None and parent not in self.instances:
            self.instances.append(parent)
            parent = self._parent(parent)
        self._positions: dict[Hashable, np.ndarray] = {}

    @property
    def dims(self) -> set[Hashable]:
        """Every dimension that can be brought onto the samples."""
        return {self.dim, *self._siblings, *self.instances}

    def spread(self, variable: xr.Variable, fill: Any) -> xr.Variable:
        """A variable's value at each sample, and `fill` where it has none."""
        for dim in self.dims.intersection(variable.dims) - {self.dim}:
            positions = xr.Variable(self.dim, self.positions(dim))
            variable = take(variable, dim, positions.clip(0))
            if (positions == ABSENT).any():
                variable = variable.where(positions != ABSENT, fill)
        return variable

    def positions(self, dim: Hashable) -> np.ndarray:
        """Each sample's position along `dim`, or `ABSENT`."""
        if dim not in self._positions:
            self._positions[dim] = self._locate(dim)
        return self._positions[dim]

    def _locate(self, dim: Hashable) -> np.ndarray:
        if dim in self._siblings:
            return self._sibling_positions(dim)
        depth = self.instances.index(dim)
        if depth == 0:
            return self._owners(self.dim)
        child = self.instances[depth - 1]
        inner = self.positions(child)
        return np.where(inner == ABSENT, ABSENT, self._owners(child)[inner])

    def _parent(self, dim: Hashable) -> Hashable | None:
        if dim in self._counts:
            return self._ds.variables[self._counts[dim]].dims[0]
        return self._indexes[dim][1] if dim in self._indexes else None

    def _owners(self, dim: Hashable) -> np.ndarray:
        """The instance of each position along `dim`."""
        if dim in self._counts:
            counts = self._row_sizes(dim)
            spare = self._ds.sizes[dim] - counts.sum()
            return np.repeat(np.r_[: len(counts), ABSENT], np.r_[counts, spare])
        name, parent = self._indexes[dim]
        owners = _integers(self._ds.variables[name], missing=ABSENT)
        if owners.max(initial=ABSENT) >= self._ds.sizes[parent]:
            raise InputError(
                f"{name!r} points as far as {owners.max()}, but {parent!r} has only "
                f"{self._ds.sizes[parent]} entries, counted from 0. Selecting along "
                f"{parent!r} breaks a ragged array: select along {dim!r} instead."
            )
        return np.maximum(owners, ABSENT)

    def _row_sizes(self, dim: Hashable) -> np.ndarray:
        name = self._counts[dim]
        counts = _integers(self._ds.variables[name], missing=0).clip(min=0)
        if counts.sum() != self._ds.sizes[dim] and not self._is_spare(
            dim, counts.sum()
        ):
            raise InputError(
                f"{name!r} adds up to {counts.sum()} samples, but {dim!r} has "
                f"{self._ds.sizes[dim]}. Selecting along one dimension breaks a "
                "ragged array: pass the whole Dataset, or select with "
                "xocluster.resolve(ds).where(...)."
            )
        return counts

    def _is_spare(self, dim: Hashable, n_used: int) -> bool:
        """Whether what lies past the last row is empty, as CF allows."""
        measured = [
            v
            for v in self._ds.data_vars.variables.values()
            if dim in v.dims and v.dtype.kind == "f"
        ]
        is_empty = not any(has_values(v[{dim: slice(n_used, None)}]) for v in measured)
        return n_used < self._ds.sizes[dim] and is_empty

    def _sibling_positions(self, dim: Hashable) -> np.ndarray:
        counts, full = self._row_sizes(dim), self._row_sizes(self.dim)
        if ((counts != full) & (counts != 0)).any():
            raise InputError(
                f"{self._counts[dim]!r} differs from {self._counts[self.dim]!r} in "
                "some casts, so values cannot be paired with depths. Each count "
                "must equal that of the depths or be 0; obtain the file again."
            )
        spare = self._ds.sizes[self.dim] - full.sum()
        is_held = np.repeat(np.r_[counts > 0, False], np.r_[full, spare])
        return np.where(is_held, np.cumsum(is_held) - 1, ABSENT)


def _marked(ds: xr.Dataset, *attributes: str) -> dict[Hashable, str]:
    """For each dimension that one of `attributes` names, the variable that does."""
    return {
        attribute(variable, key): name
        for name, variable in variables_of(ds).items()
        for key in attributes
        if variable.ndim == 1 and attribute(variable, key) in ds.dims
    }


def _integers(variable: xr.Variable, *, missing: int) -> np.ndarray:
    return np.nan_to_num(variable.values, nan=missing).astype(np.int64)


class Layout:
    """The dimensions of the measured variable, and how other variables reach them.

    Attributes
    ----------
    dims
        The dimensions of the samples, in the caller's order.
    ragged
        The structure of a ragged array; None for any other layout.
    """

    def __init__(self, ds: xr.Dataset, measured_dims: tuple[Hashable, ...]) -> None:
        self._ds = ds
        self.dims = measured_dims
        self.ragged: Ragged | None = None
        self._reachable = set(measured_dims)
        aliases = position_dims(ds) | _mask_dims(ds, measured_dims)
        # Other names for the samples' dimensions.
        self._aliases = {
            k: v for k, v in aliases.items() if v in self.dims and k not in self.dims
        }
        if len(measured_dims) == 1:
            ragged = Ragged(ds, measured_dims[0])
            if ragged.instances:
                self.ragged, self.dims = ragged, (ragged.dim,)
                self._reachable = ragged.dims

    @property
    def sizes(self) -> dict[Hashable, int]:
        """The length of each dimension of the samples."""
        return {dim: self._ds.sizes[dim] for dim in self.dims}

    def reaches(self, name: str) -> bool:
        """Whether a variable has one value for each sample."""
        sizes = self._ds.variables[name].sizes
        return all(
            self._aliases.get(dim, dim) in self._reachable or size == 1
            for dim, size in sizes.items()
        )

    def place(self, variable: xr.Variable, fill: Any = np.nan) -> xr.Variable:
        """A variable that `reaches` the samples, on their dimensions alone."""
        if self._aliases.keys() & variable.dims:
            dims = [self._aliases.get(dim, dim) for dim in variable.dims]
            variable = xr.Variable(
                dims, variable.to_base_variable().data, variable.attrs
            )
        if self.ragged:
            variable = self.ragged.spread(variable, fill)
        single = {dim: 0 for dim in variable.dims if dim not in self.dims}
        return variable.isel(single) if single else variable.copy(deep=False)


def _mask_dims(ds: xr.Dataset, dims: tuple[Hashable, ...]) -> dict[Hashable, Hashable]:
    """Match a sea mask's other dimensions to those of the samples, by their sizes."""
    if not (mask := find_name(ds, *of_producers("sea_mask"))):
        return {}
    mask_dims = ds.variables[mask].dims
    aliases = {}
    for dim in (d for d in mask_dims if d not in dims and ds.sizes[d] > 1):
        alike = [d for d in dims if d not in mask_dims and ds.sizes[d] == ds.sizes[dim]]
        if len(alike) > 1:
            alike = [d for d in alike if "time" not in str(d).lower()]
        # Levels that were put in another order no longer match the mask's.
        if len(alike) == 1 and all(
            d not in ds.indexes or pd.Index(abs(ds[d].values)).is_monotonic_increasing
            for d in alike
            if ds[d].dtype.kind in "fiu"
        ):
            aliases[dim] = alike[0]
    return aliases if len(set(aliases.values())) == len(aliases) else {}
