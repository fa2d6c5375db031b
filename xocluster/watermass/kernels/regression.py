"""Least squares for a trend and a seasonal cycle, in series that may each have gaps.

The fit needs only sums over time, so a long series can be summed in batches. The
error allows for residuals that follow a first-order autoregression, by the effective
sample size n(1 − r)/(1 + r). Values lie on (time, *series).
"""

from typing import NamedTuple

import numpy as np

from xocluster import stats

HARMONICS = 3  # of the year
# A seasonal term that varies by less than this, at the times given, is left out.
LEAST_VARIATION = 0.15
GAP_STEPS = 1.5  # a step this many times the median one is a gap
LEAST_SHARE = 0.5  # of the times, that a series must have
LEAST_PAIRED = 0.25  # of its values, that must follow another for it to have an error
ROUNDING = 1e-12  # of a series' sum of squares; smaller residuals are not believed
VALUES_AT_ONCE = 65_536
# A series' sums are its products with each term, and then these three.
COUNT = -3
SQUARES = -2  # of the values less the origin, so that they keep their digits
ORIGIN = -1  # one of the values
MEAN = 1  # the place of the constant term


class Design(NamedTuple):
    """What all the series share."""

    terms: np.ndarray  # on (time, term): the slope, the mean, and the seasons
    follows: np.ndarray  # whether each time follows the one before without a gap


def design(years: np.ndarray) -> Design:
    """The terms to fit, with as much of the seasons as these times show."""
    angles = 2 * np.pi * np.outer(years, np.arange(1, HARMONICS + 1))
    waves = np.hstack([np.cos(angles), np.sin(angles)])
    shapes, sizes, _ = np.linalg.svd(waves - waves.mean(axis=0), full_matrices=False)
    seasons = shapes[:, sizes > LEAST_VARIATION * np.sqrt(len(years))]
    seasons = seasons[:, : (len(years) - 2) // 2] * np.sqrt(len(years))
    terms = np.column_stack([years - years.mean(), np.ones(len(years)), seasons])
    steps = np.diff(years)
    return Design(terms, np.r_[False, steps < GAP_STEPS * np.median(steps)])


def fitted(design: Design, series: np.ndarray) -> list[np.ndarray]:
    """What `solved` gives, for whole series on (series, time)."""
    values = series.T
    return solved(design, sums(design, 0, values, values[:1]), known_times(values))


def known_times(values: np.ndarray) -> np.ndarray:
    """Which values are finite, with eight times to a byte."""
    # np.packbits gives the same, but is slow along the first axis.
    packed = np.zeros(((len(values) + 7) // 8, *values.shape[1:]), np.uint8)
    for bit in range(8):
        is_known = np.isfinite(values[bit::8])
        packed[: len(is_known)] |= is_known * np.uint8(128 >> bit)
    return packed


def sums(
    design: Design, start: int, values: np.ndarray, previous: np.ndarray
) -> np.ndarray:
    """The sums of `values` that begin at time `start`, just after the row `previous`.

    They lie on (lag, sum, *series). Lag 0 is over the known values, and lag 1 over
    the pairs of neighbours in time.
    """
    times = start + np.arange(len(values))
    follows = design.follows[times]
    now = design.terms[times].T
    # Each value of a pair is multiplied by the terms of the other's time.
    of_later, of_earlier = design.terms[times - 1].T * follows / 2, now * follows / 2
    weights = np.zeros((2, len(now), len(times) + 1))
    weights[:, :, 1:] = now, of_later
    weights[1, :, :-1] += of_earlier
    rows, before = values.reshape(len(times), -1), previous.reshape(1, -1)
    totals = np.empty((2, len(now) + 3, rows.shape[1]))
    width = VALUES_AT_ONCE // len(times) + 1
    for first in range(0, rows.shape[1], width):
        part = np.s_[..., first : first + width]
        y, total = np.concatenate([before[part], rows[part]], dtype=float), totals[part]
        is_gap = ~np.isfinite(y)
        y[is_gap] = 0
        total[:, :COUNT] = weights @ y
        total[0, COUNT], total[1, COUNT] = len(times), follows.sum()
        total[:, COUNT, is_gap.all(axis=0)] = 0
        # Take out the pairs that lack a value, in the few series that have gaps.
        gappy = is_gap.any(axis=0) & ~is_gap.all(axis=0)
        gaps, rest = is_gap[:, gappy], y[:, gappy]
        total[1][:COUNT, gappy] -= of_later @ (rest[1:] * gaps[:-1]) + of_earlier @ (
            rest[:-1] * gaps[1:]
        )
        total[0, COUNT, gappy] -= gaps[1:].sum(axis=0)
        total[1, COUNT, gappy] -= (gaps[1:] | gaps[:-1])[follows].sum(axis=0)
        total[:, ORIGIN] = y[0]
        total[:, ORIGIN, gappy] = rest[gaps.argmin(axis=0), np.arange(gappy.sum())]
        y -= total[0, ORIGIN]
        y[is_gap] = 0
        total[0, SQUARES] = np.einsum("ij,ij->j", y[1:], y[1:])
        total[1, SQUARES] = np.einsum("i,ij,ij->j", follows * 1.0, y[1:], y[:-1])
    return totals.reshape(*totals.shape[:2], *values.shape[1:])


def merged(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The `sums` of two batches of time together."""
    totals = one + other
    totals[:, ORIGIN] = np.where(one[0, COUNT] > 0, one[0, ORIGIN], other[0, ORIGIN])
    shift, count = other[0, ORIGIN] - totals[0, ORIGIN], other[:, COUNT]
    excess = other[:, MEAN] - count * other[0, ORIGIN]
    totals[:, SQUARES] += shift * (2 * excess + count * shift)
    return totals


def solved(design: Design, totals: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Each series' slope, its standard error, its margin and its p-value."""
    terms, packed = design.terms, np.ascontiguousarray(known.T)
    # Series with the same gaps, as most have, share their matrices.
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, example, pattern = np.unique(keys, return_index=True, return_inverse=True)
    is_known = np.unpackbits(packed[example], axis=1, count=len(terms)) > 0
    is_pair = is_known & np.roll(is_known, 1, axis=1) & design.follows
    plain, lagged = (
        np.tensordot(weights * 1.0, terms[:, :, None] * other[:, None], 1)
        for weights, other in ((is_known, terms), (is_pair, np.roll(terms, 1, 0)))
    )
    inverse = np.linalg.pinv(plain, 1e-10, hermitian=True)
    n_terms = np.einsum("ijk,ijk->i", inverse, plain).round()[pattern]
    n, n_pairs = is_known.sum(axis=1)[pattern], is_pair.sum(axis=1)[pattern]
    # From here on, the values count from their origin.
    of_ones = np.array([plain[:, MEAN], (lagged[:, MEAN] + lagged[..., MEAN]) / 2])
    shifts = of_ones.swapaxes(1, 2)[..., pattern] * totals[0, ORIGIN]
    total_squares, total_products = totals[:, SQUARES]
    sums, lagged_sums = (totals[:, :COUNT] - shifts) * (total_squares > 0)
    fit = np.einsum("ijk,ki->ji", inverse[pattern], sums)
    squares = np.maximum(total_squares - (fit * sums).sum(0), ROUNDING * total_squares)
    products = total_products - 2 * (fit * lagged_sums).sum(axis=0)
    products += np.einsum("ji,ijk,ki->i", fit, lagged[pattern], fit)
    with np.errstate(divide="ignore", invalid="ignore"):
        r = np.nan_to_num(products / n_pairs / (squares / n), posinf=0, neginf=0)
        # Fitting takes some of the autocorrelation out of the residuals.
        r = np.clip(r + (2 + 6 * r.clip(0)) / n, 0, (n - 3) / (n + 3))
        inflation = (1 + r) / (1 - r)
        error = np.sqrt(squares / (n - n_terms) * inverse[pattern, 0, 0] * inflation)
        freedom = np.maximum((n - n_terms) / inflation, 1)
        # With few neighbours in time, the autocorrelation is unknown.
        error[n_pairs < LEAST_PAIRED * n] = np.nan
        p_value = np.where(error != 0, stats.p_value(fit[0], error, freedom), 1)
    figures = [fit[0], error, stats.margin(error, freedom), p_value]
    is_enough = (n >= LEAST_SHARE * len(terms)) & (n > n_terms + 1)
    return [np.where(is_enough, figure, np.nan) for figure in figures]
