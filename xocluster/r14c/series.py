"""Series with gaps: bridging short ones, and comparing records where both have ages."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Losses, Names, Tally, as_text, attribute, in_years
from xocluster.errors import InputError
from xocluster.geometry import (
    Grid,
    find_grid,
    level_bounds,
    stated_areas,
    unit_vectors,
    vertical_dim,
)
from xocluster.kernels.bridging import fill_gaps
from xocluster.parallel import (
    computed,
    is_lazy,
    on_cluster,
    require_memory,
    stays_lazy,
    store,
)
from xocluster.r14c.ages import AGES, BRIDGED, ERRORS, Ages, find_ages
from xocluster.r14c.options import Options

LONGEST_GAP = 2000.0  # years between two ages, by default
MOST_MISSING = 2  # steps in a row of a model's series, by default
# The fewest steps on which two records are compared, by `normalize`.
LEAST_SHARED = {None: 3, "anomaly": 3, "shape": 5}


class Bridging(NamedTuple):
    """Which gaps are filled, in series whose steps are at rising `years`."""

    years: np.ndarray
    max_gap: float
    holds_ends: bool  # whether an end's value stands for half of `max_gap` beyond it

    def fill(self, rows: np.ndarray) -> np.ndarray:
        """Interpolate in place, and say where."""
        reach = self.max_gap * (1 + 1e-9)  # so that rounding does not lengthen a gap
        return fill_gaps(self.years, rows, reach, holds_ends=self.holds_ends)


def known_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of what is not NaN; NaN, with no warning, where nothing is."""
    mean = np.asarray(values.mean(axis=axis))
    if not np.isnan(mean).any():
        return mean
    count = np.count_nonzero(~np.isnan(values), axis=axis)
    return np.nansum(values, axis=axis) / np.where(count > 0, count, np.nan)


def shared_distances(rows: np.ndarray, normalize: str | None) -> np.ndarray:
    """Between records, each pair normalised and compared on the steps that both have.

    They are scaled to the whole length. Two that share too few steps are as far apart
    as the shortest way through others, and infinitely far if there is none.
    """
    from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

    held = (~np.isnan(rows)).astype(float)
    values = np.nan_to_num(rows - known_mean(rows.ravel()))
    count = held @ held.T
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, square = values @ held.T / count, values**2 @ held.T / count
        product = values @ values.T / count
        if normalize:
            square, product = square - mean**2, product - mean * mean.T
        if normalize == "shape":
            is_flat = square <= 1e-12 * (square + mean**2)
            product = product / np.sqrt(
                np.where(is_flat | is_flat.T, np.nan, square * square.T)
            )
            square = np.ones_like(square)
        direct = np.sqrt(rows.shape[1] * (square + square.T - 2 * product).clip(0))
    is_known = (count >= min(LEAST_SHARED[normalize], rows.shape[1])) & ~np.isnan(
        direct
    )
    direct = np.where(is_known, direct, np.inf)
    np.fill_diagonal(direct, 0)
    around = shortest_path(csgraph_from_dense(direct, null_value=np.inf))
    return np.where(np.isfinite(direct), direct, around)


def comparable(distances: np.ndarray) -> np.ndarray:
    """The places of the largest set of records that all have distances."""
    is_linked = np.isfinite(distances)
    return np.flatnonzero(is_linked[is_linked.sum(axis=1).argmax()])


def as_points(distances: np.ndarray) -> np.ndarray:
    """Centred points that lie nearly at these distances, by classical scaling."""
    products = -(distances**2) / 2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(products)
    is_real = values >= 1e-12 * abs(values[-1])
    is_real[-1] = True
    points = vectors[:, is_real] * np.sqrt(values[is_real].clip(0))
    return np.ascontiguousarray(points)


def bridge_years(times: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The variance at `nodes` of a walk of 1 a year that is known at `times`."""
    after = np.searchsorted(times, nodes).clip(1, len(times) - 1)
    early, late = nodes - times[after - 1], times[after] - nodes
    beyond = -np.minimum(early, late)
    return np.where(beyond > 0, beyond, early * late / (early + late))


STEP = "_step"  # stands in for time, in a single slice
BLOCK_ROWS = 8192
MOST_RECORDS = 300  # more series than this are the cells of a model
ENSEMBLE_DIM = re.compile(
    "(member|ensemble|ens|reali[sz]ation|number|run|model|source|experiment|simulation"
    "|case)(s|_id|_member)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Series:
    """Whole series, and records with any age, in an order of their own."""

    rows: np.ndarray  # on (cell, time)
    positions: np.ndarray  # each cell's flat index in the map
    gappy: np.ndarray  # likewise, of those that lack some of the times
    tally: Tally | None  # of cells, if it was asked for
    bridged: tuple[np.ndarray, np.ndarray]  # the row and step of each filled age

    def unbridge(self) -> None:
        """Empty the gaps again."""
        self.rows[self.bridged] = np.nan


@dataclass(frozen=True)
class Cells:
    """Ages on `step` and the dimensions of the map, still unread on dask input."""

    ds: xr.Dataset
    ages: Ages
    values: xr.Variable
    step: Hashable
    grid: Grid | None
    max_gap: float | None = None
    between_runs: xr.Variable | None = None  # an ensemble's variance about `values`

    @property
    def sizes(self) -> dict[Hashable, int]:
        """The dimensions of the map."""
        return {dim: n for dim, n in self.values.sizes.items() if dim != self.step}

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the map."""
        return tuple(self.sizes.values())

    @property
    def names(self) -> dict[str, Any]:
        """The variables used, in the form that ``names=`` takes."""
        return self.ages.resolver.used

    @cached_property
    def are_records(self) -> bool:
        """Whether these are proxy records, which need not have the same times."""
        is_few = math.prod(self.sizes.values()) <= MOST_RECORDS or BRIDGED in self.ds
        return self.grid is None and self.areas is None and is_few

    @cached_property
    def titles(self) -> np.ndarray:
        """Each record's name, or else its number."""
        own = [v for v in self.ds.variables.values() if v.dims == tuple(self.sizes)]
        named = [
            self.ds.variables[k]
            for k in ("record", *self.sizes)
            if k in self.ds.variables
        ]
        texts = [v for v in own if v.dtype.kind in "OSUT"]
        for variable in (*named, *texts):
            if variable.dims == tuple(self.sizes):
                return np.array([as_text(each) for each in self.flat(variable)])
        return np.arange(self.places.shape[1]).astype(str)

    @property
    def errors(self) -> xr.Variable | None:
        """The standard deviations of the ages, if the Dataset states them."""
        found = (
            self.ages.resolver.optional(ERRORS) if self.ages.measured == AGES else None
        )
        return (
            found
            if found is not None and set(found.dims) <= set(self.values.dims)
            else None
        )

    @cached_property
    def bridging(self) -> Bridging:
        """By default, two missing steps; and none that `binned` left missing."""
        time, longest = self.stamp("time"), LONGEST_GAP
        try:
            if time is None or not time.ndim:
                raise InputError(
                    "max_gap is in years, and there are no times. Omit it."
                )
            years = in_years(time.compute())[np.argsort(self.step_ranks)]
            years = abs(years - years[0])
        except InputError:
            if self.max_gap:
                raise
            years, longest = (
                np.arange(self.values.sizes[self.step], dtype=float),
                np.inf,
            )
        usual = np.median(np.diff(years)) if len(years) > 1 else 0
        default = (
            0 if BRIDGED in self.ds else min((MOST_MISSING + 1.1) * usual, longest)
        )
        max_gap = default if self.max_gap is None else self.max_gap
        return Bridging(years, max_gap, holds_ends=not self.are_records)

    def beside(self, variable: xr.Variable, series: Series) -> np.ndarray:
        """Another variable on the cells and steps, laid out as the rows of `series`."""
        sizes = self.sizes | {self.step: self.values.sizes[self.step]}
        rows = variable.set_dims(sizes).values.reshape(-1, sizes[self.step])
        return rows[np.ix_(series.positions, np.argsort(self.step_ranks))]

    def interpolated(self, series: Series) -> np.ndarray:
        """Which ages of the `series` were bridged, here or by `binned`."""
        found = np.zeros(series.rows.shape, dtype=bool)
        found[series.bridged] = True
        if self.are_records and BRIDGED in self.ds:
            found |= self.beside(self.ds.variables[BRIDGED], series) == 1
        return found

    def stamp(self, quantity: str) -> xr.Variable | None:
        """Latitude, longitude or time, if known."""
        found = self.ages.resolver.optional(quantity)
        own = {self.step} if quantity == "time" else set(self.sizes)
        return found if found is not None and set(found.dims) <= own else None

    def flat(self, variable: xr.Variable) -> np.ndarray:
        """A variable's value in each cell of the map."""
        return variable.set_dims(self.sizes).values.ravel()

    @cached_property
    def places(self) -> np.ndarray:
        """A row of latitudes and one of longitudes; NaN if unknown."""
        stamps = (self.stamp(name) for name in ("latitude", "longitude"))
        return np.array(
            [self.flat(xr.Variable((), np.nan) if s is None else s) for s in stamps]
        )

    @cached_property
    def originals(self) -> np.ndarray:
        """Each cell's flat index, or that of the cell which it repeats."""
        index = xr.Variable(
            tuple(self.sizes),
            np.arange(self.places.shape[1]).reshape(self.shape),
        )
        if self.grid is None:
            return self.flat(index)
        order = self.grid.order[self.grid.dims[1]]
        return self.flat(
            index.isel(
                {self.grid.dims[1]: order[self.grid.originals][np.argsort(order)]}
            )
        )

    @cached_property
    def areas(self) -> np.ndarray | None:
        """Each cell's area in m², on a grid or where the Dataset states them."""
        if self.grid is not None:
            return self.flat(self.grid.areas)
        stated = stated_areas(self.ages.resolver, self.ages.measured, self.sizes)
        return None if stated is None else self.flat(stated)

    def weights(self, option: str | None, positions: np.ndarray) -> np.ndarray:
        """The weight of the cells at `positions`, with a mean of 1."""
        if option is None or self.areas is None or not self.areas.max() > 0:
            return np.ones(len(positions))
        weights = np.maximum(self.areas[positions], 1e-9 * self.areas.max())
        return weights / weights.mean()

    def to_map(
        self, values: np.ndarray, positions: np.ndarray, fill: Any
    ) -> xr.Variable:
        """Values of some cells, on the caller's dimensions."""
        full = np.full(self.places.shape[1], fill, dtype=values.dtype)
        full[positions] = values
        return xr.Variable(tuple(self.sizes), full[self.originals].reshape(self.shape))

    def place_coords(self) -> dict[str, xr.Variable]:
        """Positions that the Dataset holds as data, for labels to carry with them."""
        stamps = {name: self.stamp(name) for name in ("latitude", "longitude")}
        return {
            f"cell_{name}": xr.Variable(
                v.dims, v.values, {"long_name": name, "units": v.attrs["units"]}
            )
            for name, v in stamps.items()
            if v is not None
            and self.ages.resolver.source_name(name) not in self.ds.coords
        }

    @cached_property
    def step_ranks(self) -> np.ndarray:
        """Each step's place among the rising times, and so in `read`'s rows."""
        time = self.stamp("time")
        if time is None or not time.ndim:
            return np.arange(self.values.sizes[self.step])
        return np.argsort(np.argsort(time.values, kind="stable"))

    def losses(self) -> Losses:
        """Why cells that hold radiocarbon have no age at any time."""
        own = self.ages.losses()
        return own.over([dim for dim in own.codes.dims if dim not in self.sizes])

    def read(self, *, count: bool = False) -> Series:
        """Read the ages once, straight into their rows, and `count` the cells lost."""
        n_cells, n_steps = math.prod(self.sizes.values()), self.values.sizes[self.step]
        require_memory(
            8 * n_cells * n_steps, "The series", "Coarsen the grid, or average in time"
        )
        order = np.lexsort(unit_vectors(*self.places).round(9).T)
        target = _Target(np.argsort(order).reshape(self.shape), self.step_ranks)
        values = self.values.transpose(*self.sizes, self.step)
        losses = self.losses() if count else None
        counts = losses.counts if losses else xr.Variable("none", [0])
        if is_lazy(values) and not (on_cluster() and stays_lazy()):
            store(
                [values, counts.chunk()], [target, into := np.empty(counts.shape, int)]
            )
            counts = xr.Variable(counts.dims, into)
        else:
            values, counts = computed({0: values, 1: counts}).values()
            target[(slice(None),) * values.ndim] = values.values
        tally = losses.tally(counts) if losses else None
        rows, n_kept, gappy = target.rows, 0, []
        bridged = [np.empty((2, 0), dtype=int)]
        for first in range(0, n_cells, BLOCK_ROWS):
            block = rows[first : first + BLOCK_ROWS]
            own = order[first : first + BLOCK_ROWS]
            n_ages = (~np.isnan(block)).sum(axis=1) * (self.originals[own] == own)
            if len(part := np.flatnonzero((n_ages > 0) & (n_ages < n_steps))):
                is_filled = self.bridging.fill(filled := block[part])
                block[part] = filled
                n_ages[part] += is_filled.sum(axis=1)
                row, step = np.nonzero(is_filled)
                bridged.append(np.array([own[part][row], step]))
            is_kept = n_ages > 0 if self.are_records else n_ages == n_steps
            gappy.append(own[(n_ages > 0) & ~is_kept])
            kept = slice(n_kept, n_kept := n_kept + is_kept.sum())
            rows[kept], order[kept] = block[is_kept], own[is_kept]
        rows, order = rows[:n_kept], order[:n_kept]
        if self.grid is None:  # records may share a place, or have none
            again = np.lexsort([*rows.T, *np.nan_to_num(self.places[:, order])])
            rows, order = rows[again], order[again]
        row_of = np.full(n_cells, -1)
        row_of[order] = np.arange(n_kept)
        cell, step = np.hstack(bridged)
        is_used = row_of[cell] >= 0
        where = row_of[cell][is_used], step[is_used]
        return Series(rows, order, np.concatenate(gappy), tally, where)


class _Target:
    """Takes blocks of (map..., time), and puts each value in its row and column."""

    def __init__(self, row_of: np.ndarray, column_of: np.ndarray) -> None:
        self.row_of, self.column_of = row_of, column_of
        self.rows = np.empty((row_of.size, len(column_of)))

    def __setitem__(self, where: tuple[slice, ...], block: np.ndarray) -> None:
        self.rows[self.row_of[where[:-1]][..., None], self.column_of[where[-1]]] = block


def find_cells(
    ds: xr.Dataset, options: Options, names: Names | None, *, strict: bool = True
) -> Cells:
    """The Dataset's ages at the top level, or their mean over `depth_range`.

    An ensemble gives the mean of its runs. Unless `strict`, a Dataset without levels
    is taken as it is.
    """
    ages, depth_range = find_ages(ds, names), options.depth_range
    resolver, values = ages.resolver, ages.values
    grid, time = find_grid(resolver, ages.measured), resolver.optional("time")
    if grid is not None and (level := vertical_dim(resolver, grid)) is not None:
        values = _over_depth(ages, level, depth_range)
    elif strict and depth_range is not None:
        raise InputError("depth_range needs a grid with depth levels; omit it.")
    if (
        grid is None
        and time is not None
        and time.ndim
        and set(time.dims) == set(values.dims)
    ):
        raise InputError(
            "Each sample has its own time, as in proxy records. Put them on common "
            "steps first, with ds.r14c.binned(...)."
        )
    north = resolver.optional("latitude")
    placed = grid.dims if grid else () if north is None else north.dims
    steps = time.dims if time is not None and time.ndim else ()
    runs = [
        d for d in values.dims if d not in (*placed, *steps) and _is_ensemble(ds, d)
    ]
    between_runs = None
    if math.prod(values.sizes[d] for d in runs) > 1 and values.ndim > len(runs) + len(
        steps
    ):
        between_runs = values.var(runs, ddof=1, skipna=False)
        values = values.mean(runs, skipna=False)
    others = [
        d for d in values.dims if d not in (*placed, *steps) and values.sizes[d] > 1
    ]
    if len(others) > (not placed):
        raise InputError(
            f"The ages lie on {values.dims}, and {others[0]!r} is neither a place nor "
            f"the time. Select one, as in .isel({others[0]}=0); or name it with "
            "names={'time': ...}; or, if it lists an ensemble's runs, rename it member."
        )
    step = steps[0] if steps else STEP
    spare = {d: 0 for d in values.dims if d not in (*placed, *steps, *others)}
    values = values.to_base_variable().isel(spare)
    if step not in values.dims:
        values = values.set_dims({step: ds.sizes.get(step, 1)} | dict(values.sizes))
    if between_runs is not None:
        between_runs = between_runs.isel(spare)
    return Cells(ds, ages, values, step, grid, options.max_gap, between_runs)


def _is_ensemble(ds: xr.Dataset, dim: Hashable) -> bool:
    stated = (
        attribute(ds.variables[dim], "standard_name") if dim in ds.variables else ""
    )
    return stated == "realization" or bool(ENSEMBLE_DIM.fullmatch(str(dim)))


def _over_depth(
    ages: Ages, level: Hashable, depth_range: tuple[float, float] | None
) -> xr.Variable:
    depth = ages.resolver.variable("depth")
    if depth_range is None:
        column = depth.mean([dim for dim in depth.dims if dim != level])
        return ages.values.isel({level: int(np.nanargmin(column.values))})
    top, bottom = level_bounds(ages.resolver, level)
    inside = (bottom.clip(*depth_range) - top.clip(*depth_range)).fillna(0)
    if not is_lazy(inside) and not (inside > 0).any():
        raise InputError(
            f"No level lies in depth_range={depth_range}; they run from "
            f"{float(depth.min()):g} to {float(depth.max()):g} m."
        )
    total = inside.where(ages.values.notnull(), 0).sum([level])
    mean = (ages.values * inside).sum([level]) / total.where(total > 0)
    return mean.transpose(*(dim for dim in ages.values.dims if dim != level))
