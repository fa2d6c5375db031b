"""Whether the sizes that a file states are still those of its grid's cells.

Interpolating, thinning and coarsening change the cells, and carry the old sizes along.
They act along an axis, so they put whole lines out: rows, columns or levels. A coast,
the sea floor or the tide changes some cells of a line, and leaves the others whole.
So each cell is compared with the grid, and each line is judged by its cells.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd

from xocluster.geometry.joins import LEAST_RECURRING

# Half of the 5% that must be noticed. Figures of the Earth differ by under 1%.
TOLERANCE = 0.025
# A line is too large if over this share of its cells is, whatever coasts it crosses.
LARGE_SHARE = 0.75
# It is too small if a lesser share than this is whole.
WHOLE_SHARE = 0.02
# One or two lines may be out at a wall, a pole, a flat floor or a gap in the axis.
LEAST_RUN = 3
# The share of the lines that a model's own distortions may put out.
STRAY_SHARE = 0.05
# Regridding scales a cell by one factor for each axis. Sizes are ragged if their
# median departs from that by more than this share.
RAGGED = 0.05
SHORE_WIDTH = 2  # cells: the one that is partly dry, and one that interpolation blurs
MOST_SEA_LEVEL = 3.0  # m, by which a free surface stretches or squeezes a column
VANISHED = 0.01  # m, the thickness under which a layer holds no water


class SizeFit(IntEnum):
    """What a grid says of stated sizes, from the best to the worst."""

    FITS = 0
    UNCLEAR = 1  # they could be stale, or those of cells that are partly dry
    STALE = 2


def fit_of_sizes(stated: np.ndarray, of_grid: np.ndarray) -> SizeFit:
    """Judge areas or widths, whose neighbours lie side by side along every axis."""
    axes = range(stated.ndim)
    ratios = _ratios(_without_shores(stated, of_grid, axes), of_grid, axes)
    return _judge(ratios, of_grid, axes, shore_axes=axes)


def fit_of_thickness(
    stated: np.ndarray,
    spacing: np.ndarray,
    depth: np.ndarray,
    areas: np.ndarray,
    *,
    is_of_volumes: bool,
    follows_cells: bool,
) -> SizeFit:
    """Judge thicknesses on (level, row, column), with the levels in any order.

    Volumes also go stale along rows and columns. Where the `depth` differs between
    columns it `follows_cells`, and so most cells of a level must match it.
    """
    if not (abs(stated - spacing) > TOLERANCE * spacing).any():
        return SizeFit.FITS
    order = np.argsort(np.fmax.reduce(depth, axis=(1, 2)))
    stated, depth = stated[order], depth[order]
    spacing = np.where(spacing > 0, spacing, np.nan)[order]
    axes = range(3 if is_of_volumes else 1)
    whole = stated
    if not follows_cells:
        stated = np.where(stated < VANISHED, np.nan, stated)
        whole = _without_shores(stated, spacing, axes)
    ratios = _ratios(whole, spacing, [0])
    is_explained = _stack_up(stated, depth) | (abs(ratios - 1) <= _tide(ratios, stated))
    ratios[is_explained & ~np.isnan(ratios)] = 1
    share = 0.5 if follows_cells else WHOLE_SHARE
    fit = _judge(ratios, spacing * areas, axes, shore_axes=axes[1:], whole_share=share)
    return SizeFit.STALE if follows_cells and fit == SizeFit.UNCLEAR else fit


def _ratios(stated: np.ndarray, of_grid: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """Each stated size over the grid's, by the layout that suits the cell best.

    The grid puts faces midway between centres. If centres lie midway between faces,
    its size is a quarter of each neighbour's and half of the cell's. Models do either,
    or something between.
    """
    blended = stated
    for axis in axes:
        lines = np.moveaxis(blended, axis, 0)
        if len(lines) > 1:
            padded = np.concatenate([lines[1:2], lines, lines[-2:-1]])
            blended = np.moveaxis((padded[:-2] + 2 * lines + padded[2:]) / 4, 0, axis)
    least, most = np.fmin(stated, blended), np.fmax(stated, blended)
    return np.clip(of_grid, least, most) / of_grid


def _without_shores(
    stated: np.ndarray, of_grid: np.ndarray, axes: Sequence[int]
) -> np.ndarray:
    """Blank the small cells beside land or on the floor, which may be partly dry."""
    is_shore = np.zeros(stated.shape, bool)
    for axis in axes:
        is_dry = np.isnan(np.moveaxis(stated, axis, 0))
        lines = np.moveaxis(is_shore, axis, 0)
        for n in range(1, SHORE_WIDTH + 1):
            lines[n:] |= is_dry[:-n]
            lines[:-n] |= is_dry[n:]
    return np.where(is_shore & (stated < (1 - TOLERANCE) * of_grid), np.nan, stated)


def _stack_up(stated: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The columns whose cells, stacked from the surface, hold their levels.

    A level may lie anywhere in its cell: at one place in all of them, or now higher
    and now lower. Among stale cells it drifts one way.
    """
    place = 1 - (np.nancumsum(stated, axis=0) - depth) / stated
    is_outside = abs(place - 0.5) > 0.5 + TOLERANCE
    is_steady = np.fmax.reduce(place) - np.fmin.reduce(place) < TOLERANCE
    moves = np.diff(place, axis=0)
    n_turns = np.sum(moves[1:] * moves[:-1] < -(TOLERANCE**2), axis=0)
    n_levels = np.sum(~np.isnan(place), axis=0)
    return ~is_outside.any(axis=0) & (is_steady | (n_turns > n_levels / 4))


def _tide(ratios: np.ndarray, stated: np.ndarray) -> np.ndarray | float:
    """The share by which sea level may stretch each column; 0 if all are alike."""
    uppermost = np.take_along_axis(ratios, np.isnan(ratios).argmin(axis=0)[None], 0)
    spread = np.fmax.reduce(uppermost, axis=None) - np.fmin.reduce(uppermost, axis=None)
    if not spread > TOLERANCE / 10:
        return 0.0
    return MOST_SEA_LEVEL / np.maximum(np.nansum(stated, axis=0), 2 * MOST_SEA_LEVEL)


def _judge(
    ratios: np.ndarray,
    of_grid: np.ndarray,
    axes: Sequence[int],
    *,
    shore_axes: Sequence[int] = (),
    whole_share: float = WHOLE_SHARE,
) -> SizeFit:
    """The worst that the lines across any of the `axes` say.

    A shore may lie at either end of the `shore_axes`.
    """

    def by_line(values: np.ndarray, axis: int) -> np.ndarray:
        return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)

    return max(
        _judge_lines(
            by_line(ratios, axis),
            by_line(of_grid, axis) if axis in shore_axes else None,
            whole_share,
        )
        for axis in axes
    )


def _judge_lines(
    ratios: np.ndarray, of_grid: np.ndarray | None, whole_share: float
) -> SizeFit:
    """Judge the ratios on (line, cell), which are NaN where they are unknown.

    The grid's sizes are given if the first or last lines could be a shore.
    """
    n_known = np.count_nonzero(~np.isnan(ratios), axis=1)
    n_large = np.count_nonzero(ratios > 1 + TOLERANCE, axis=1)
    n_whole = np.count_nonzero(ratios >= 1 - TOLERANCE, axis=1)
    known = np.flatnonzero(n_known)
    is_large = (n_large > LARGE_SHARE * n_known)[known]
    is_small = (n_whole < whole_share * n_known)[known]
    is_out = is_large | is_small
    if is_out.sum() <= STRAY_SHARE * len(known):
        return SizeFit.FITS
    runs = np.r_[_run_lengths(is_large), _run_lengths(is_small)]
    are_most_out = is_out.mean() > 0.5
    if not (are_most_out or runs.max() >= LEAST_RUN or len(runs) >= LEAST_RECURRING):
        return SizeFit.FITS
    if is_large.mean() > 0.5:
        return SizeFit.STALE
    if _are_ragged(ratios[known[is_out]]):
        return SizeFit.UNCLEAR if are_most_out else SizeFit.FITS
    if of_grid is None or are_most_out or is_large.any():
        return SizeFit.STALE
    is_shore = _could_be_shore(ratios[known], of_grid[known], is_out)
    return SizeFit.UNCLEAR if is_shore else SizeFit.STALE


def _could_be_shore(
    ratios: np.ndarray, of_grid: np.ndarray, is_small: np.ndarray
) -> bool:
    """Whether the small lines lie at the ends, and not where the grid's cells grow."""
    whole = np.flatnonzero(~is_small)
    if is_small[whole[0] : whole[-1]].any():
        return False
    nearest_whole = np.flatnonzero(is_small).clip(whole[0], whole[-1])
    growth = of_grid[is_small] / of_grid[nearest_whole]
    # Growth of the cells must explain less than half of the shortfall.
    return bool(pd.Series((growth**2 * ratios[is_small]).ravel()).median() < 1)


def _run_lengths(is_in_run: np.ndarray) -> np.ndarray:
    ends = np.flatnonzero(np.diff(is_in_run, prepend=False, append=False))
    return ends[1::2] - ends[::2]


def _are_ragged(ratios: np.ndarray) -> bool:
    """Whether the ratios are more than a factor for each line and each place in it."""
    logs = pd.DataFrame(np.log(ratios))
    logs = logs.sub(logs.median(axis=1), axis=0)
    return bool(np.nanmedian(abs(logs - logs.median()).to_numpy()) > RAGGED)
