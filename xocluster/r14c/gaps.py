"""Series with gaps: bridging short ones, and comparing records where both have ages."""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.bridging import fill_gaps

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
