"""The extent of cells: from their axes' bounds, or the places of their centres."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import LENGTH, Resolver, attribute, conversion_for
from xocluster.geometry.joins import GAP_STEPS, usual_steps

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
