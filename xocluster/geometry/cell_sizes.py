"""The extent of cells: from their axes' bounds, or the places of their centres."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import (
    LENGTH,
    Resolver,
    attribute,
    conversion_for,
    find_name,
    of_producers,
    parametric_thickness,
    unpacked,
    variables_of,
)
from xocluster.geometry.joins import GAP_STEPS, usual_steps
from xocluster.geometry.sphere import EARTH_RADIUS, unit_vectors
from xocluster.parallel import decided

# A step this many times the grid's usual one leads to a blanked position.
STRAY_STEPS = 20.0


def stated_bounds(resolver: Resolver, axis: str) -> np.ndarray | None:
    """The two ends of each cell of a resolved axis, if its file's still fit it."""
    ds = resolver.ds
    original = ds.variables[resolver.source_name(axis)]
    for key in ("bounds", "edges"):
        if (name := attribute(original, key)) in ds.variables and original.ndim == 1:
            stated = ds.variables[name].transpose(
                *original.dims, ..., missing_dims="ignore"
            )
            ends, centres = np.sort(stated.values.astype(float)), original.values
            if ends.ndim == 1:  # edges, which stay as they were when the axis is cut
                cell = np.searchsorted(ends, centres, side="right").clip(
                    1, len(ends) - 1
                )
                ends = np.column_stack([ends[cell - 1], ends[cell]])
            if ends.shape == (len(centres), 2) and _tile(ends, centres):
                return ends
    return None


def _tile(ends: np.ndarray, centres: np.ndarray) -> bool:
    """Whether cells hold their centres and abut, as after regridding they do not."""
    rising = ends[np.argsort(centres)]
    gaps = (rising[1:, 0] - rising[:-1, 1]) / np.diff(rising)[1:, 0]
    is_tiling = not len(gaps) or (gaps.min() > -0.01 and np.median(gaps) < 0.01)
    return bool(is_tiling and ((ends[:, 0] <= centres) & (centres <= ends[:, 1])).all())


def cell_ends(centres: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of each cell along the last axis, half a step from its centre.

    A cell that has a step on one side only reaches as far on the other.
    """
    beyond = np.full((*centres.shape[:-1], 1), np.nan, np.result_type(steps, "f4"))
    halves = np.concatenate([beyond, steps / 2, beyond], axis=-1)
    before, after = halves[..., :-1], halves[..., 1:]
    return (
        centres - np.where(np.isnan(before), after, before),
        centres + np.where(np.isnan(after), before, after),
    )


def cell_edges(centres: np.ndarray, turn: float = 0) -> np.ndarray:
    """The edges that cells share, and so one more than the centres along every axis.

    With a `turn`, such as 360 for longitudes, each step goes the shorter way round.
    An edge beside a missing centre is missing. A lone cell is 1 wide.
    """
    for axis in range(centres.ndim):
        lines = np.moveaxis(centres, axis, -1)
        if lines.shape[-1] == 1:
            edges = lines + np.array([-0.5, 0.5]) * (np.ptp(lines) == 0)
        else:
            steps = np.diff(lines)
            steps = (steps + turn / 2) % turn - turn / 2 if turn else steps
            starts, stops = cell_ends(lines, steps)
            stops[..., :-1][np.isnan(steps)] = np.nan
            edges = np.concatenate([starts[..., :1], stops], axis=-1)
        centres = np.moveaxis(edges, -1, axis)
    return centres


def axis_ends(centres: np.ndarray) -> np.ndarray:
    """The ends of a rising axis's cells, on (cell, 2). None reaches into a gap."""
    if len(centres) == 1:
        return cell_edges(centres)[None]
    return np.column_stack(cell_ends(centres, usual_steps(np.diff(centres))))


def curvilinear_areas(vectors: np.ndarray) -> np.ndarray:
    """Areas on the unit sphere, from the steps to each centre's neighbours."""
    across, along = (_centred_steps(vectors, axis) for axis in (0, 1))
    areas = np.linalg.norm(np.cross(across, along), axis=-1)
    if np.isnan(areas).all():  # a single row or column, whose cells count as squares
        areas = np.fmax(*(np.sum(each**2, axis=-1) for each in (across, along)))
    # A channel one cell wide, between blanked land, is like the rest of its row.
    table = pd.DataFrame(areas.T)
    return (
        table.fillna(table.median())
        .fillna(table.stack().median())
        .fillna(1)
        .to_numpy()
        .T
    )


def _centred_steps(vectors: np.ndarray, axis: int) -> np.ndarray:
    steps = np.diff(vectors, axis=axis, prepend=np.nan, append=np.nan)
    lengths = np.linalg.norm(steps, axis=-1, keepdims=True)
    usual = pd.Series(lengths[lengths > 0]).median()
    lengths[(lengths == 0) | (lengths > STRAY_STEPS * usual)] = np.nan
    sides = [np.delete(each, end, axis) for each in (steps, lengths) for end in (-1, 0)]
    shorter = np.fmin(*sides[2:])
    is_sound = [length <= GAP_STEPS * shorter for length in sides[2:]]
    total = sum(
        np.where(sound, step, 0) for sound, step in zip(is_sound, sides, strict=False)
    )
    return total / np.where(np.isnan(shorter), np.nan, 1.0 * is_sound[0] + is_sound[1])


def stated_level_ends(resolver: Resolver) -> np.ndarray | None:
    """The depths in metres of each level's top and bottom, if the file has them."""
    original = resolver.ds.variables[resolver.source_name("depth")]
    to_metres = conversion_for(attribute(original, "units") or "m", LENGTH)
    ends = stated_bounds(resolver, "depth")
    if resolver.variable("depth").ndim == 1 and to_metres and ends is not None:
        return np.sort(np.abs(ends) * to_metres.scale)
    return None


def level_bounds(
    resolver: Resolver, level: Hashable
) -> tuple[xr.Variable, xr.Variable]:
    """The depths in metres of each cell's top and bottom."""
    depth = resolver.variable("depth")
    if (ends := stated_level_ends(resolver)) is not None:
        return xr.Variable(depth.dims, ends[:, 0]), xr.Variable(depth.dims, ends[:, 1])
    return xr.apply_ufunc(
        _level_ends,
        depth.to_base_variable(),
        input_core_dims=[[level]],
        output_core_dims=[[level]] * 2,
        dask="parallelized",
        output_dtypes=[float] * 2,
        dask_gufunc_kwargs={"allow_rechunk": True},
        keep_attrs=False,
    )


def _level_ends(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halfway to the next level, and as far beyond the end ones, but not above 0."""
    order = np.argsort(depth, axis=-1, kind="stable")
    rising = np.take_along_axis(depth, order, -1)
    top, bottom = cell_ends(rising, np.diff(rising.astype(float)))
    top = np.maximum(top, np.minimum(rising, 0))
    back = np.argsort(order, axis=-1)
    return np.take_along_axis(top, back, -1), np.take_along_axis(bottom, back, -1)


MOST_MISFIT = 1.5


def stated_areas(
    resolver: Resolver, measured: str | None, dims: Collection[Hashable]
) -> xr.Variable | None:
    """The areas in m² that the `measured` quantity's ``cell_measures`` names."""
    return _on(dims, _size(resolver, [_linked(resolver, measured, "area")], 2))


def model_areas(resolver: Resolver, dims: Collection[Hashable]) -> xr.Variable | None:
    """The areas in m² of a model's grid variables, which nothing need link to."""
    names = _names(resolver, "cell_area", "cell_area")
    if (areas := _size(resolver, names, 2)) is not None:
        return _on(dims, areas)
    for rule, power in (("cell_sides", 1), ("inverse_sides", -1)):
        sides = [_size(resolver, [name], power) for name in _names(resolver, rule)]
        if len(found := [side**power for side in sides if side is not None]) == 2:
            return _on(dims, found[0] * found[1])
    return None


def corner_areas(resolver: Resolver, dims: Collection[Hashable]) -> xr.Variable | None:
    """The areas in m² within each cell's four corners, from CF's ``bounds``."""
    ds, corners = resolver.ds, []
    for axis in ("latitude", "longitude"):
        name = attribute(ds.variables[resolver.source_name(axis)], "bounds")
        if name not in ds.variables or not set(dims) < set(ds[name].dims):
            return None
        corners.append(unpacked(ds, name).transpose(*dims, ...).values.astype(float))
    if any(each.shape[2:] != (4,) for each in corners):
        return None
    a, b, c, d = np.moveaxis(unit_vectors(*corners), 2, 0)
    # The diagonals span the most, in whichever order the corners are listed.
    pairs = ((c - a, d - b), (b - a, d - c), (d - a, c - b))
    spans = [np.linalg.norm(np.cross(*pair), axis=-1) for pair in pairs]
    return _on(dims, xr.Variable(dims, EARTH_RADIUS**2 * np.max(spans, axis=0) / 2))


def stated_thickness(
    resolver: Resolver,
    measured: str | None,
    level: Hashable,
    areas: xr.Variable,
    spacing: xr.Variable,
) -> xr.Variable:
    """Each cell's own volume over its area, in m; or else the levels' `spacing`."""
    linked = _linked(resolver, measured, "volume")
    names = [linked, *_names(resolver, "cell_volume", "ocean_volume")]
    own = _size(resolver, names, 3, level)
    if own is not None and set(areas.dims) <= set(own.dims):
        test = fit_the_axes if linked is None else are_unchanged
        return _if_fitting(own / areas.where(areas > 0), spacing, test)
    own = _size(resolver, _names(resolver, "thickness", "cell_thickness"), 1, level)
    if own is not None:
        return _if_fitting(own, spacing)
    own = _size(resolver, _names(resolver, "level_thickness"), 1, level)
    own = (
        parametric_thickness(resolver.ds, resolver.layout, level)
        if own is None
        else own
    )
    own = spacing if own is None else _if_fitting(own, spacing)
    share = _size(resolver, _names(resolver, "wet_share"), 0, level)
    return own if share is None else own * share.fillna(1)


def fit_the_axes(ratios: np.ndarray) -> bool:
    """Whether stated sizes are the cells', from their ratios to those of the axes.

    Thinning and regridding leave the old ones behind.
    """
    return not len(ratios) or bool(1 / MOST_MISFIT < np.median(ratios) < MOST_MISFIT)


def are_unchanged(ratios: np.ndarray) -> bool:
    """The laxer test for sizes that a variable links to: not all off by one factor."""
    if not len(ratios):
        return True
    low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    is_off = 1e-4 < median < 1 / MOST_MISFIT or 2 * MOST_MISFIT < median < 1e4
    return not (is_off and high < 1.1 * low)


def _if_fitting(
    own: xr.Variable,
    spacing: xr.Variable,
    test: Callable[[np.ndarray], bool] = fit_the_axes,
) -> xr.Variable:
    ratios = own / spacing.where(spacing > 0)
    fits = decided(ratios, lambda values: int(test(values)))
    return own.where(fits == 1).fillna(spacing)


def _linked(resolver: Resolver, measured: str | None, measure: str) -> str | None:
    if measured is None:
        return None
    source = resolver.ds.variables[resolver.source_name(measured)]
    named = re.search(rf"{measure}:\s*(\S+)", attribute(source, "cell_measures"))
    return named[1] if named and named[1] in resolver.ds.variables else None


def _names(resolver: Resolver, rule: str, standard_name: str = "") -> list[str | None]:
    """The variables that producers use for `rule`, then those that CF describes."""
    described = [
        name
        for name, variable in variables_of(resolver.ds).items()
        if standard_name and attribute(variable, "standard_name") == standard_name
    ]
    return [*(find_name(resolver.ds, each) for each in of_producers(rule)), *described]


def _size(
    resolver: Resolver,
    names: Iterable[str | None],
    power: int,
    along: Hashable | None = None,
) -> xr.Variable | None:
    """The first variable that fits the samples, in metres to the `power`."""
    for name in filter(None, names):
        if not resolver.layout.reaches(name):
            continue
        own = resolver.layout.place(unpacked(resolver.ds, name)).to_base_variable()
        length = re.sub(
            r"[\s^*]*-?\d$", "", attribute(resolver.ds[name].variable, "units")
        )
        to_metres = conversion_for(length if length and power else "m", LENGTH)
        if to_metres and (along is None or along in own.dims):
            own = own.astype(float)
            return own.where((own > 0) & (own < np.inf)) * to_metres.scale**power
    return None


def _on(dims: Collection[Hashable], areas: xr.Variable | None) -> xr.Variable | None:
    """Areas in memory, with 0 for those that are missing; None if all of them are."""
    if areas is None or not set(dims) <= set(areas.dims):
        return None
    # Joining a model's files along time repeats its grid.
    areas = (
        areas.fillna(0).max([dim for dim in areas.dims if dim not in dims]).compute()
    )
    return areas if areas.any() else None
