"""Least squares for a trend and a seasonal cycle, from sums that grow as times arrive.

The error allows for residuals that follow a first-order autoregression, by the
effective sample size n(1 − r)/(1 + r).
"""

import numpy as np

from xocluster import stats

HARMONICS = 3  # of the year
# A seasonal term that varies by less than this, at the times given, is left out.
LEAST_VARIATION = 0.15
GAP_STEPS = 1.5  # a step this many times the median one is a gap
LEAST_SHARE = 0.5  # of the times, that a series must have
LEAST_PAIRED = 0.25  # of its values, that must follow another for it to have an error
ROUNDING = 1e-12  # of a series' sum of squares; smaller residuals are not believed
SERIES_AT_ONCE = 32_768


def design(years: np.ndarray) -> np.ndarray:
    """Columns for the slope, the mean, and what these times show of the seasons."""
    angles = 2 * np.pi * np.outer(years, np.arange(1, HARMONICS + 1))
    waves = np.hstack([np.cos(angles), np.sin(angles)])
    shapes, sizes, _ = np.linalg.svd(waves - waves.mean(axis=0), full_matrices=False)
    seasons = shapes[:, sizes > LEAST_VARIATION * np.sqrt(len(years))]
    seasons = seasons[:, : (len(years) - 2) // 2] * np.sqrt(len(years))
    return np.column_stack([years - years.mean(), np.ones(len(years)), seasons])


def is_consecutive(years: np.ndarray) -> np.ndarray:
    """Whether each time follows the one before it without a gap."""
    steps = np.diff(years)
    return np.r_[False, steps < GAP_STEPS * np.median(steps)]


class Regression:
    """The sums of many series that share their times, and may each have gaps."""

    def __init__(self, terms: np.ndarray, follows: np.ndarray, n_series: int) -> None:
        self._terms, self._follows, self._n_added = terms, follows, 0
        # Each series is taken from its first value, so that squares keep their digits.
        self._first = np.full(n_series, np.nan)
        self._last = np.full(n_series, np.nan)
        # The products of y with each term and with itself: at lag 0, then at lag 1.
        self._sums = np.zeros((2, terms.shape[1] + 1, n_series))
        self._is_known = np.zeros((n_series, (len(terms) + 7) // 8), dtype=np.uint8)

    @staticmethod
    def bytes_per_series(terms: np.ndarray) -> int:
        return 16 * (terms.shape[1] + 3) + len(terms) // 8

    def add(self, values: np.ndarray) -> None:
        """The next times, on (time, series)."""
        times = np.arange(self._n_added, self._n_added + len(values))
        self._n_added += len(values)
        now, before = self._terms[times].T, self._terms[times - 1].T
        width = max(SERIES_AT_ONCE * 8 // len(values), 1)
        for start in range(0, values.shape[1], width):
            series = slice(start, start + width)
            y = np.array(values[:, series], dtype=float)
            is_known, first = np.isfinite(y), self._first[series]
            earliest = np.take_along_axis(y, is_known.argmax(axis=0)[None], 0)[0]
            np.copyto(first, earliest, where=~np.isfinite(first))
            y -= first
            y[~is_known] = np.nan
            earlier = np.vstack([self._last[series], y[:-1]])
            self._last[series] = y[-1]
            is_pair = is_known & ~np.isnan(earlier) & self._follows[times, None]
            earlier[~is_pair] = y[~is_known] = 0
            later = y * is_pair
            plain, lagged = self._sums[:, :, series]
            plain[:-1] += now @ y
            plain[-1] += np.einsum("ij,ij->j", y, y)
            lagged[:-1] += (now @ earlier + before @ later) / 2
            lagged[-1] += np.einsum("ij,ij->j", later, earlier)
            for time, row in zip(times, is_known, strict=True):
                self._is_known[series, time // 8] |= row * np.uint8(128 >> time % 8)

    def solved(self) -> np.ndarray:
        """The slope, its standard error, its margin and its p-value, on (4, series)."""
        figures = np.empty((4, len(self._first)))
        for start in range(0, len(self._first), SERIES_AT_ONCE):
            series = slice(start, start + SERIES_AT_ONCE)
            with np.errstate(divide="ignore", invalid="ignore"):
                figures[:, series] = self._solved(series)
        return figures

    def _solved(self, series: slice) -> np.ndarray:
        terms, packed = self._terms, self._is_known[series]
        # Series with the same gaps, as most have, share their matrices.
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, example, pattern = np.unique(keys, return_index=True, return_inverse=True)
        is_known = np.unpackbits(packed[example], axis=1, count=len(terms)) > 0
        is_pair = is_known & np.roll(is_known, 1, axis=1) & self._follows
        plain, lagged = (
            np.tensordot(weights * 1.0, terms[:, :, None] * other[:, None], 1)
            for weights, other in ((is_known, terms), (is_pair, np.roll(terms, 1, 0)))
        )
        inverse = np.linalg.pinv(plain, 1e-10, hermitian=True)
        n_terms = np.einsum("ijk,ijk->i", inverse, plain).round()[pattern]
        n, n_pairs = is_known.sum(axis=1)[pattern], is_pair.sum(axis=1)[pattern]
        sums, lagged_sums = self._sums[:, :, series]
        fit = np.einsum("ijk,ki->ji", inverse[pattern], sums[:-1])
        squares = np.maximum(sums[-1] - (fit * sums[:-1]).sum(0), ROUNDING * sums[-1])
        products = lagged_sums[-1] - 2 * (fit * lagged_sums[:-1]).sum(axis=0)
        products += (fit * np.einsum("ijk,ki->ji", lagged[pattern], fit)).sum(axis=0)
        r = np.nan_to_num(products / n_pairs / (squares / n), posinf=0, neginf=0)
        # Fitting takes some of the autocorrelation out of the residuals.
        r = np.clip(r + (2 + 6 * r.clip(0)) / n, 0, (n - 3) / (n + 3))
        inflation = (1 + r) / (1 - r)
        error = np.sqrt(squares / (n - n_terms) * inverse[pattern, 0, 0] * inflation)
        freedom = np.maximum((n - n_terms) / inflation, 1)
        # With few neighbours in time, the autocorrelation is unknown.
        error[n_pairs < LEAST_PAIRED * n] = np.nan
        p_value = np.where(error != 0, stats.p_value(fit[0], error, freedom), 1)
        is_enough = (n >= LEAST_SHARE * len(terms)) & (n > n_terms + 1)
        figures = [fit[0], error, stats.margin(error, freedom), p_value]
        return np.where(is_enough, figures, np.nan)
