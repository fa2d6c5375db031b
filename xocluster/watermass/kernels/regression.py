"""Least squares for a trend and a seasonal cycle, from sums that grow as times arrive.

A slope is the slowest change that a record can show, so its error is taken from the
next slowest: how much of the rest a few long cosines explain.
That needs no model of the noise, and quick noise cannot hide slow variability from it.
"""

import numpy as np

from xocluster import stats

HARMONICS = 3  # of the year
# A seasonal term that varies by less than this, at the times given, is left out.
LEAST_VARIATION = 0.15
# Half-waves over the record. More of them find weaker trends, and more false ones.
SLOW_WAVES = np.arange(2, 6)
N_SLOW = len(SLOW_WAVES)
LEAST_SHARE = 0.5  # of the times, that a series must have
LONGEST_GAP = 0.3  # of its span, that a series with limits may have
DEPENDENT = 1e-10  # A term that adds less than this share to the others is dropped.
ROUNDING = 1e-12  # of a series' sum of squares; smaller residuals are not believed
SERIES_AT_ONCE = 32_768
VALUES_AT_ONCE = 8 * SERIES_AT_ONCE


def design(years: np.ndarray) -> np.ndarray:
    """Columns for the slope, the mean, the seasons that show, and the slow waves."""
    angles = 2 * np.pi * np.outer(years, np.arange(1, HARMONICS + 1))
    waves = np.hstack([np.cos(angles), np.sin(angles)])
    shapes, sizes, _ = np.linalg.svd(waves - waves.mean(axis=0), full_matrices=False)
    seasons = shapes[:, sizes > LEAST_VARIATION * np.sqrt(len(years))]
    seasons = seasons[:, : (len(years) - 2) // 2] * np.sqrt(len(years))
    step = np.median(np.diff(years))
    elapsed = (years - years[0] + step / 2) / (np.ptp(years) + step)
    slow = np.cos(np.pi * np.outer(elapsed, SLOW_WAVES))
    return np.column_stack([years - years.mean(), np.ones(len(years)), seasons, slow])


def _of_patterns(terms: np.ndarray, packed: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each row of known times: its Gram matrix, any long gap, and its share of all.

    The slow waves cannot be seen across a long gap.
    """
    is_known = np.unpackbits(packed, axis=1, count=len(terms))
    gram = np.tensordot(is_known * 1.0, terms[:, :, None] * terms[:, None], 1)
    known = np.where(is_known, terms[:, 0], np.nan)
    last = np.fmax.accumulate(known, axis=1)
    span = last[:, -1] - np.fmin.reduce(known, axis=1)
    has_long_gap = np.fmax.reduce(np.diff(last), axis=1) > LONGEST_GAP * span
    return gram, has_long_gap, is_known.mean(axis=1)


class Regression:
    """The sums of many series that share their times, and may each have gaps."""

    def __init__(self, terms: np.ndarray, n_series: int) -> None:
        self._terms, self._n_added = terms, 0
        # Each series is taken from its first value, so that its sums keep their digits.
        self._first = np.full(n_series, np.nan)
        # The products of y with each term, and lastly with itself.
        self._sums = np.zeros((terms.shape[1] + 1, n_series))
        self._is_known = np.zeros((n_series, (len(terms) + 7) // 8), dtype=np.uint8)

    @staticmethod
    def bytes_per_series(terms: np.ndarray) -> int:
        return 8 * (terms.shape[1] + 6) + len(terms) // 8

    def add(self, values: np.ndarray) -> None:
        """The next times, on (time, series)."""
        times = np.arange(self._n_added, self._n_added + len(values))
        self._n_added += len(values)
        width = max(VALUES_AT_ONCE // len(values), 1)
        for start in range(0, values.shape[1], width):
            series = slice(start, start + width)
            y = np.array(values[:, series], dtype=float)
            is_known, first = np.isfinite(y), self._first[series]
            earliest = np.take_along_axis(y, is_known.argmax(axis=0)[None], 0)[0]
            np.copyto(first, earliest, where=~np.isfinite(first))
            y -= first
            y[~is_known] = 0
            self._sums[:-1, series] += self._terms[times].T @ y
            self._sums[-1, series] += np.einsum("ij,ij->j", y, y)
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
        # A batch at a time, since each pattern is as long as the record.
        batches = np.array_split(
            example, len(example) * len(terms) // VALUES_AT_ONCE + 1
        )
        described = (_of_patterns(terms, packed[batch]) for batch in batches)
        gram, has_long_gap, share = map(np.concatenate, zip(*described, strict=True))
        fitted, slow = slice(-N_SLOW), slice(-N_SLOW, None)
        inverse = np.linalg.pinv(gram[:, fitted, fitted], DEPENDENT, hermitian=True)
        # What is left of the slow waves after the fit, as unit shapes.
        overlap = gram[:, slow, fitted] @ inverse
        left = gram[:, slow, slow] - overlap @ gram[:, fitted, slow]
        sizes, shapes = np.linalg.eigh(left)
        is_left = sizes > DEPENDENT * len(terms)
        shapes = np.where(is_left[:, None], shapes / np.sqrt(sizes)[:, None], 0)
        to_slow = np.concatenate(
            [-shapes.swapaxes(1, 2) @ overlap, shapes.swapaxes(1, 2)], 2
        )
        sums, squares = self._sums[:-1, series], self._sums[-1, series]
        slope = np.einsum("ij,ji->i", inverse[pattern, 0], sums[fitted])
        variability = (np.einsum("ijk,ki->ji", to_slow[pattern], sums) ** 2).sum(axis=0)
        freedom = is_left.sum(axis=1)[pattern]
        variance = np.maximum(variability, ROUNDING * squares) / freedom
        error = np.sqrt(variance * inverse[pattern, 0, 0])
        error[has_long_gap[pattern]] = np.nan
        p_value = np.where(error != 0, stats.p_value(slope, error, freedom), 1)
        is_enough = share[pattern] >= LEAST_SHARE
        figures = [slope, error, stats.margin(error, freedom.clip(1)), p_value]
        return np.where(is_enough & (freedom > 0), figures, np.nan)
