"""The variable to cluster as a stack of lattices, and the way back."""

import math
import uuid
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xocluster.cf import Losses, Names, Tally, coordinates_on
from xocluster.errors import InputError
from xocluster.geometry import (
    GAP_GROWTH,
    SURFACE_GAP,
    Fold,
    Grid,
    Plane,
    Profiles,
    as_profiles,
    find_grid,
    find_plane,
    unit_vectors,
    vertical_dim,
)
from xocluster.kernels.bridging import bridged
from xocluster.otse.field.variables import (
    TEMPERATURE,
    Clustered,
    Kind,
    on_its_dimensions,
    read_clustered,
)
from xocluster.otse.options import Options
from xocluster.parallel import (
    Output,
    block_shape,
    collected,
    is_lazy,
    map_blocks,
    require_memory,
    shared,
    stays_lazy,
)
from xocluster.results import NOT_ANALYSED, GivenLabels, aligned, made_by

if TYPE_CHECKING:
    from xocluster.otse.kernels.contrast import Order

# Stands in for a dimension that the input lacks.
LEVEL, COLUMN = "_level", "_column"
# A field of more cells is held in single precision, which is good to 2 µK.
MOST_IN_DOUBLE = 10_000_000
BYTES_PER_CELL = 16  # of the working arrays


@dataclass(frozen=True)
class Geometry:
    """What every time step shares. Its arrays have neighbours side by side.

    Scattered profiles are rows with one column each.
    """

    rows: np.ndarray  # the input's positions, in that order
    columns: np.ndarray  # likewise, without any that repeat others
    column_places: np.ndarray  # where each of the input's columns went
    areas: np.ndarray  # m²
    vectors: np.ndarray  # on the unit sphere
    wraps: bool = False
    has_areas: bool = False  # else `areas` only weigh the cells
    # The rows, and the columns, that are no neighbours of those before them.
    gaps: tuple[np.ndarray, np.ndarray] = (np.empty(0, int), np.empty(0, int))
    fold: Fold | None = None
    is_plane: bool = False
    scales: tuple[float, float] | None = None  # km and m, for scattered profiles


@dataclass(frozen=True)
class Lattice:
    """One time step. It takes arrays in the input's order, and sorts them."""

    geometry: Geometry
    depth: np.ndarray  # may have length 1 along rows or columns
    heights: np.ndarray | float = 1.0  # of the cells, in m; likewise
    kind: Kind = TEMPERATURE

    @cached_property
    def order(self) -> "Order":
        """The input's positions, from the top level down."""
        from xocluster.otse.kernels.contrast import Order

        levels = np.argsort(np.nansum(self.depth, axis=(1, 2)), kind="stable")
        return Order(levels, self.geometry.rows, self.geometry.columns)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of sorted arrays."""
        return tuple(map(len, self.order))

    def sorted(self, values: np.ndarray) -> np.ndarray:
        """Values with neighbours side by side; an axis of length 1 is spread."""
        for axis, positions in enumerate(self.order):
            length = values.shape[axis]
            if length > 1 and not np.array_equal(positions, np.arange(length)):
                values = values.take(positions, axis)
        return np.broadcast_to(values, self.shape)

    def restored(
        self, result: np.ndarray, values: np.ndarray, fill: float
    ) -> np.ndarray:
        """A sorted result, in the order of `values`, with `fill` in their gaps."""
        back = (*map(np.argsort, self.order[:2]), self.geometry.column_places)
        for axis, positions in enumerate(back):
            if not np.array_equal(positions, np.arange(result.shape[axis])):
                result = result.take(positions, axis)
        if self.geometry.fold or result.shape != self.shape:
            result[np.isnan(values)] = fill  # files often mask the cells that repeat
        return result

    def restored_maps(self, values: np.ndarray) -> np.ndarray:
        """Sorted values on (…, row, column), back in the input's order."""
        rows, columns = np.argsort(self.geometry.rows), self.geometry.column_places
        return values[..., rows, :][..., columns]

    @cached_property
    def thickness(self) -> np.ndarray:
        """The `heights`, sorted."""
        return self.sorted(np.atleast_3d(self.heights))

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """The change with depth per metre, sorted."""
        from xocluster.otse.kernels.contrast import vertical_gradient

        return vertical_gradient(values, self.spread_depth(values), self.order)

    def spread_depth(self, values: np.ndarray) -> np.ndarray:
        """Depth at every cell, in the input's order, without a copy."""
        return np.broadcast_to(self.depth, values.shape)


@dataclass(frozen=True)
class Field:
    """Values on any steps (times, members) and three `dims`."""

    ds: xr.Dataset
    values: xr.Variable
    kind: Kind
    depth: xr.Variable
    dims: tuple[Hashable, Hashable, Hashable]  # level, row, column
    geometry: Geometry
    stamps: dict[str, xr.Variable]  # north, east, and time if known
    sample_sizes: dict[Hashable, int]
    names: dict[str, Any]
    _: KW_ONLY
    thickness: xr.Variable
    box: xr.Variable | None = None  # the geometry, as dask holds it
    losses: Losses | None = None  # if they are still to be counted
    tally: Tally | None = None

    @property
    def steps(self) -> dict[Hashable, int]:
        """The dimensions along which fields are treated one by one."""
        return {d: n for d, n in self.values.sizes.items() if d not in self.dims}

    @property
    def sizes(self) -> dict[Hashable, int]:
        """The dimensions of one step."""
        return {dim: self.values.sizes[dim] for dim in self.dims}

    @property
    def has_levels(self) -> bool:
        """Whether there is more than one."""
        return self.values.sizes[self.dims[0]] > 1

    @property
    def is_lazy(self) -> bool:
        """Whether dask holds the values."""
        return is_lazy(self.values)

    def report_left_out(self, result: xr.Variable | None = None) -> None:
        """Say if many samples were lost, or are not analysed in `result`."""
        if self.tally is None:  # on dask input
            return
        n_left = 0
        if result is not None:
            n_left = self.tally.n_usable - int((result.values > NOT_ANALYSED).sum())
        cause = "have no neighbour with a value (try another stencil or step)"
        if self.geometry.scales:
            cause = (
                "lack a position, or a neighbour on the common levels (check scales)"
            )
        self.tally.report({cause: max(n_left, 0)})

    def require_levels(self, fix: str = "Pass it with its vertical dimension.") -> None:
        """Refuse a single level."""
        if not self.has_levels:
            raise InputError(
                f"The Dataset has a single level, and so no vertical structure. {fix}"
            )

    def labels(self, given: GivenLabels) -> xr.Variable:
        """Labels taken back, on the lattice."""
        values = given.on(self.ds, self.sample_sizes)
        return values.set_dims(dict(self.values.sizes))

    def given(self, option: str, array: xr.DataArray) -> xr.Variable:
        """Numbers on any of the samples' dimensions, for the lattice."""
        units, wanted = array.attrs.get("units"), self.kind.difference(2)
        if made_by(array) and array.dtype.kind == "f" and units not in (None, wanted):
            raise InputError(
                f"{option} is in {units}, but this variable's index is in {wanted}. "
                "Find it with the same variable=."
            )
        return aligned(self.ds, option, array, self.sample_sizes).astype(float)

    def on_samples(self, variable: xr.Variable, fill: float) -> xr.Variable:
        """A result on the lattice, on the caller's dimensions."""
        own = variable.isel({LEVEL: 0}, missing_dims="ignore")
        return own.transpose(
            *(dim for dim in self.sample_sizes if dim in own.dims), ...
        )

    def on_columns(self, variable: xr.Variable) -> xr.Variable:
        """A result for each column, on the caller's dimensions."""
        return self.on_samples(variable, np.nan)

    def of_columns(self, variable: xr.Variable) -> xr.Variable:
        """The inverse of `on_columns`."""
        return variable

    def coords(self, dims: Sequence[Hashable]) -> dict[Hashable, xr.Variable]:
        """The coordinates of a result for each column or step."""
        return coordinates_on(self.ds, dims)

    def map(
        self, work: Callable[..., Any], variables: Sequence[xr.Variable], output: Output
    ) -> xr.Variable:
        """``work(lattice, *arrays)`` for each step, giving that step's `output`."""
        return map_blocks(
            partial(_on_step, work, self.kind),
            [self.stacked(each) for each in (self.depth, self.thickness, *variables)],
            self.values.sizes,
            [output],
            whole=self.dims,
            at_once=1,
            common=[self.geometry if self.box is None else self.box],
        )[0]

    def collect(
        self, work: Callable[..., Any], variables: Sequence[xr.Variable]
    ) -> list[Any]:
        """``work(lattice, *arrays)`` for each step in turn, whatever it returns."""
        boxed = self.map(partial(_in_a_box, work), variables, Output({}, object))
        return list(np.ravel(boxed.values))

    def stacked(self, variable: xr.Variable) -> xr.Variable:
        """In chunks that each hold whole fields, and few of them."""
        variable = variable.to_base_variable()
        if not is_lazy(variable):
            return variable
        chunks = block_shape(dict(self.values.sizes), self.dims)
        return variable.chunk({dim: chunks[dim] for dim in variable.dims})

    def chunked(self) -> "Field":
        """The same field, held by dask."""
        return replace(self, values=self.values.chunk(name=uuid.uuid4().hex))

    def again(self, after: xr.Variable) -> "Field":
        """The same field, read anew once `after` is known, so that dask keeps none."""
        if not (self.is_lazy and is_lazy(after)):
            return self
        from dask.graph_manipulation import bind

        # Reads that are released before the geometry is ready would all pile up.
        box = shared(self.geometry, lazy=True)
        data = bind(self.values.data, [after.data, box.data], assume_layers=False)
        return replace(self, values=self.values.copy(deep=False, data=data), box=box)


def _in_a_box(work: Callable[..., Any], *arguments: Any) -> np.ndarray:
    return shared(work(*arguments), lazy=False).data


def _on_step(
    work: Callable[..., Any], kind: Kind, geometry: Geometry, *arrays: np.ndarray
) -> list[np.ndarray]:
    depth, thickness, *own = (array[0] for array in arrays)
    return [work(Lattice(geometry, depth, thickness, kind), *own)[None]]


def _geometry(grid: Grid) -> Geometry:
    rows, columns = grid.order.values()
    places = grid.originals[np.argsort(columns)]
    columns = columns[: grid.n_columns]
    row_gaps, column_gaps = (np.flatnonzero(each[:-1]) + 1 for each in grid.gaps)
    return Geometry(
        rows,
        columns,
        places,
        grid.areas.values[np.ix_(rows, columns)],
        np.nan_to_num(grid.vectors[:, : grid.n_columns]),
        wraps=not grid.gaps[1][-1],
        has_areas=grid.has_areas,
        gaps=(row_gaps, column_gaps),
        fold=grid.fold,
        is_plane=isinstance(grid, Plane),
    )


def grid_field(ds: xr.Dataset, read: Clustered, grid: Grid, *, count: bool) -> Field:
    """Values that lie on a grid, in memory unless the Dataset is chunked.

    With `count`, it also finds the samples that flags or impossible values rule out.
    """
    resolver, values = read.resolver, read.values
    losses, tally = resolver.losses(values) if count else None, None
    sizes, level = resolver.layout.sizes, vertical_dim(resolver, grid)
    # On a single level, volumes rank as areas do.
    depth, thickness = resolver.optional("depth"), xr.Variable((), 1.0)
    stamps = {"north": grid.north, "east": grid.east}
    if (time := resolver.optional("time")) is not None:
        stamps["time"] = time
    if level is None:
        others = [
            dim
            for dim in sizes
            if dim not in grid.dims and (time is None or dim not in time.dims)
        ]
        if depth is None and any(sizes[dim] > 1 for dim in others):
            resolver.variable("depth")  # which says why there is none
        level = LEVEL
        depth = xr.Variable((), np.nan) if depth is None else depth
        depth = depth.set_dims([LEVEL, *depth.dims])
    else:
        depth, thickness = resolver.variable("depth"), grid.thickness(level).fillna(1)
    dims = (level, *grid.dims)
    values = values.set_dims({level: 1} | sizes)
    n_cells = math.prod(values.sizes[dim] for dim in dims)
    if n_cells > MOST_IN_DOUBLE:
        values, thickness = values.astype(np.float32), thickness.astype(np.float32)
    size = BYTES_PER_CELL * n_cells
    require_memory(size, "One step", "Select a region, or coarsen the grid")
    if not stays_lazy():
        size = (4 + values.dtype.itemsize) * values.size
        require_memory(
            size, "The fields and their labels", "Chunk the Dataset along time"
        )
        if losses:
            values, tally = losses.collect(values)
        values, depth, thickness = map(collected, (values, depth, thickness))
    return Field(
        ds,
        values,
        read.kind,
        depth,
        dims,
        _geometry(grid),
        stamps,
        sizes,
        resolver.used,
        thickness=thickness,
        losses=losses,
        tally=tally,
    )


ROW = "_profile"


@dataclass(frozen=True)
class Scattered(Field):
    """Each sample takes the result at the nearest level that its profile has."""

    profiles: Profiles

    def labels(self, given: GivenLabels) -> xr.Variable:
        return self._on_levels(given.on(self.ds, self.sample_sizes), NOT_ANALYSED)

    def given(self, option: str, array: xr.DataArray) -> xr.Variable:
        own = super().given(option, array)
        return self._on_levels(own, np.nan) if own.ndim else own

    def _on_levels(self, variable: xr.Variable, fill: float) -> xr.Variable:
        own = self.profiles.gather(variable)
        levels, depth = self.depth.values, self.profiles["depth"]
        values = np.full(self.values.shape, fill, dtype=own.dtype)
        for row, (first, end) in enumerate(pairwise(self.profiles.offsets)):
            if end > first:
                nearest = np.interp(levels, depth[first:end], np.arange(first, end))
                values[:, row, 0] = own[nearest.round().astype(int)]
        return xr.Variable(self.dims, values).where(self.values.notnull(), fill)

    def on_samples(self, variable: xr.Variable, fill: float) -> xr.Variable:
        values = variable.set_dims(self.sizes).values[:, :, 0]
        place = np.interp(
            self.profiles["depth"], self.depth.values, np.arange(len(values))
        )
        nearest, owners = place.round().astype(int), self.profiles.owners
        other = (nearest + np.sign(place - nearest)).astype(int)
        is_missing = np.isnan(self.values.values[nearest, owners, 0])
        return self.profiles.scatter(
            values[np.where(is_missing, other, nearest), owners], fill
        )

    def on_columns(self, variable: xr.Variable) -> xr.Variable:
        sizes = self.profiles.profile_sizes
        return xr.Variable(tuple(sizes), variable.values.reshape(tuple(sizes.values())))

    def of_columns(self, variable: xr.Variable) -> xr.Variable:
        return xr.Variable(ROW, variable.values.ravel())

    def coords(self, dims: Sequence[Hashable]) -> dict[Hashable, xr.Variable]:
        own = self.profiles.profile_coords
        return {name: v for name, v in own.items() if set(v.dims) <= set(dims)}


def grid_of(read: Clustered) -> Grid | None:
    """The grid that the values lie on, in degrees or in metres."""
    resolver, measured = read.resolver, read.measured
    return find_grid(resolver, measured) or find_plane(resolver, measured)


def any_field(
    ds: xr.Dataset, options: Options, names: Names | None, *, count: bool = False
) -> Field:
    """The Dataset's grid, or with `scales` its scattered profiles."""
    if "threshold" in ds.coords:  # from saved labels, and it would hide a result's own
        ds = ds.drop_vars("threshold")
    ds = on_its_dimensions(ds, options.variable)
    read, scales = read_clustered(ds, options.variable, names), options.scales
    if (grid := grid_of(read)) is not None:
        if scales is not None:
            raise InputError("scales is for scattered profiles. Omit it for a grid.")
        return grid_field(ds, read, grid, count=count)
    if scales is None:
        raise InputError(
            "The Dataset is no grid of latitude and longitude, or of x and y in m. "
            "For scattered profiles, say what counts as one step with "
            "scales=(horizontal km, vertical m), such as (150, 10). For a section of a "
            "grid, keep both of its dimensions, as in ds.sel(lat=[0.5])."
        )
    return _scattered(ds, read, scales, count)


def _scattered(
    ds: xr.Dataset, read: Clustered, scales: tuple[float, float], count: bool
) -> Scattered:
    values = {"depth": read.resolver.variable("depth"), "values": read.values}
    source = as_profiles(read.resolver, values)
    profiles = source.load()
    north, east = profiles.stamp("latitude"), profiles.stamp("longitude")
    if north is None or east is None:
        raise InputError(
            "Scattered profiles need latitude and longitude. Name them with names=."
        )
    depth, offsets = profiles["depth"], profiles.offsets
    n_levels = max(int(depth.max(initial=0) / scales[1]) + 2, 2)
    require_memory(
        24 * n_levels * len(profiles), "The common levels", "Raise the vertical scale"
    )
    levels = scales[1] * np.arange(n_levels)
    reach = SURFACE_GAP + GAP_GROWTH * levels
    columns = np.stack(
        [
            bridged(depth[a:b], profiles["values"][a:b, None], levels, reach)
            for a, b in pairwise(offsets)
        ],
        axis=1,
    )
    vectors = unit_vectors(north.values, east.values)
    columns[:, np.isnan(vectors).any(axis=1)] = np.nan
    rows = np.lexsort([np.nansum(columns[..., 0], axis=0), *vectors.T])
    only = np.zeros(1, dtype=np.int64)
    geometry = Geometry(
        rows,
        only,
        only,
        np.ones((len(rows), 1)),
        np.nan_to_num(vectors[rows, None]),
        scales=scales,
    )
    stamps = {
        "north": xr.Variable(ROW, north.values),
        "east": xr.Variable(ROW, east.values),
    }
    dims = (LEVEL, ROW, COLUMN)
    return Scattered(
        ds,
        xr.Variable(dims, columns),
        read.kind,
        xr.Variable(LEVEL, levels),
        dims,
        geometry,
        stamps,
        source.sample_sizes,
        source.names,
        profiles,
        thickness=xr.Variable((), 1.0),
        tally=profiles.tally() if count else None,
    )
