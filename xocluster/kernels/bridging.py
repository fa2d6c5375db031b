"""Linear interpolation that neither extrapolates nor crosses a gap."""

import numpy as np


def bridged(
    x: np.ndarray, rows: np.ndarray, nodes: np.ndarray, reach: np.ndarray | float
) -> np.ndarray:
    """`rows` at the `nodes`, from rising `x`; NaN between two over `reach` apart.

    A row that lacks any value is passed over.
    """
    is_known = ~np.isnan(rows).any(axis=1)
    x, rows = x[is_known].astype(float), rows[is_known].astype(float)
    if not len(x):
        return np.full((len(nodes), rows.shape[1]), np.nan)
    before = np.searchsorted(x, nodes, side="right") - 1
    after = np.searchsorted(x, nodes, side="left")
    reach = np.where((before >= 0) & (after < len(x)), reach, -np.inf)
    after %= len(x)
    values = _bridge(nodes, x[before], x[after], rows[before].T, rows[after].T, reach)
    return np.ascontiguousarray(values.T)


def fill_gaps(
    x: np.ndarray, series: np.ndarray, reach: float, *, holds_ends: bool
) -> np.ndarray:
    """Bridge in place the gaps in each of the `series` along rising `x`, and say where.

    With `holds_ends`, a first or last value stands for half of `reach` beyond it.
    """
    is_missing, n_steps = np.isnan(series), len(x)
    steps = np.arange(n_steps)
    last_known = np.maximum.accumulate(np.where(is_missing, -1, steps), axis=-1)
    backwards = np.where(is_missing, n_steps, steps)[:, ::-1]
    next_known = np.minimum.accumulate(backwards, axis=-1)[:, ::-1]
    row, step = np.nonzero(is_missing & ~is_missing.all(axis=-1, keepdims=True))
    before, after = last_known[row, step], next_known[row, step]
    is_end = (before < 0) | (after == n_steps)
    before = np.where(before < 0, after, before)
    after = np.where(after == n_steps, before, after)
    is_held = holds_ends & (2 * abs(x[step] - x[before]) <= reach)
    reaches = np.where(is_end & ~is_held, -np.inf, reach)
    series[row, step] = _bridge(
        x[step], x[before], x[after], series[row, before], series[row, after], reaches
    )
    return is_missing & ~np.isnan(series)


def _bridge(
    x: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    at_start: np.ndarray,
    at_stop: np.ndarray,
    reach: np.ndarray | float,
) -> np.ndarray:
    """The line between two points at `x`; NaN if they lie over `reach` apart."""
    span = stop - start
    slope = (at_stop - at_start) / np.where(span > 0, span, np.inf)
    return np.where(span <= reach, slope * (x - start) + at_start, np.nan)
