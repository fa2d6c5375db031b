"""Kernels on profiles: their flats, and their running means."""

from typing import Any

import numpy as np

from xocluster.kernels.compiling import ZERO, kernel

# Water is flat if it changes by less than this share of what the mean gradient gives.
FLAT = 0.4
# Two flats are one if they differ by less than this share of it.
SAME = 0.15
# A change counts from this many standard deviations of the noise.
SIGMAS = 3.0
SPANS = (8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0)  # dbar, for the mean gradient
FINEST = 0.1  # dbar; closer samples are averaged
HOLE = 2.5  # samples are missing where the spacing is this many times that beside it
LEAST_HOLE = 1.0  # dbar
WIDEST_BRIDGE = 10.0  # dbar: a flat can go on beyond a hole up to this wide
LOWER_QUARTILE = 0.3186  # of the absolute value of a standard normal variable
COARSEST_ROUNDING = 0.0101  # a least change above this is not taken for rounding
COLUMNS = (
    *("start", "stop", "top", "bottom", "holes_above"),
    *("temperature", "salinity", "temperature_tilt", "salinity_tilt"),
    *("temperature_noise", "salinity_noise", "profile", "salinity_rounding"),
)
N_COLUMNS = len(COLUMNS)
# Lets a window end on a profile's last sample whatever the rounding, in dbar.
END_TOLERANCE = 1e-9


@kernel
def find_flats(
    pressure: np.ndarray,
    temperature: np.ndarray,
    salinity: np.ndarray,
    measured: tuple[np.ndarray, np.ndarray],
    offsets: np.ndarray,
) -> np.ndarray:
    """A row of `COLUMNS` for each flat. Profile i is ``offsets[i]:offsets[i + 1]``.

    A flat holds the samples ``start:stop``, and the water halfway to the next ones.
    Its tilts are the changes from its top to its bottom, and ``holes_above`` counts
    the holes since the flat before. The two values as `measured` show any rounding.
    """
    rows, n = np.empty(((offsets[-1] - offsets[0]) // 2, N_COLUMNS)), ZERO
    for profile in range(len(offsets) - 1):
        cast = slice(offsets[profile], offsets[profile + 1])
        rounded = _roundings(measured[0][cast], measured[1][cast])
        state = pressure[cast], temperature[cast], salinity[cast]
        for _ in range(_fill_flats(*state, rounded, rows[n:])):
            rows[n, 0], rows[n, 1] = rows[n, 0] + cast.start, rows[n, 1] + cast.start
            rows[n, 11], rows[n, 12], n = profile, rounded[1], n + 1
    return rows[:n].copy()


@kernel
def _fill_flats(
    pressure: np.ndarray,
    temperature: np.ndarray,
    salinity: np.ndarray,
    roundings: tuple[float, float],
    rows: np.ndarray,
) -> int:
    """Fill the first `rows` with the flats of one profile, and count them."""
    starts = _level_starts(pressure)
    if len(starts) < 4:  # too few levels for an estimate of the noise
        return 0
    p = _level_means(pressure, starts)
    t, s = _level_means(temperature, starts), _level_means(salinity, starts)
    t_noise, s_noise = _noise(t, roundings[0]), _noise(s, roundings[1])
    holes = _holes(p)
    widths = _changes(p)
    for i in range(len(holes)):
        widths[i] *= not holes[i]
    t_expected = _expected_change(p, t, widths, t_noise)
    s_expected = _expected_change(p, s, widths, s_noise)
    level = _without_inversions(t, s, _best_flats(p, s, holes, s_expected, s_noise))
    ends = _best_flats(p, level, holes, t_expected, t_noise)
    ends = _joined(ends, p, level, s, t_expected, s_expected, s_noise)
    previous = 0
    for row in range(len(ends)):
        a, b = ends[row]
        flat = slice(a, b + 1)
        top = p[a] - (widths[a - 1] if a and not holes[a - 1] else widths[a]) / 2
        is_open = b == len(holes) or holes[b]
        bottom = p[b] + widths[b - 1 if is_open else b] / 2
        rows[row, 0], rows[row, 1] = starts[a], starts[b + 1]
        rows[row, 2], rows[row, 3] = top, bottom
        rows[row, 4] = holes[previous:a].sum()
        rows[row, 5], rows[row, 6] = _median(t[flat]), _median(s[flat])
        rows[row, 7], rows[row, 8] = _tilt(t[flat]), _tilt(s[flat])
        rows[row, 9], rows[row, 10] = t_noise, s_noise
        previous = b
    return len(ends)


@kernel
def _roundings(temperature: np.ndarray, salinity: np.ndarray) -> tuple[float, float]:
    """The last digit to which each quantity was rounded; 0 if it was not.

    Values that only ever change together are an ideal staircase instead.
    """
    t, s = _changes(temperature), _changes(salinity)
    n_both = n_one = 0
    for i in range(len(t)):
        n_both += t[i] == 0 and s[i] == 0
        n_one += (t[i] == 0) != (s[i] == 0)
    if n_both and not n_one:
        return 0.0, 0.0
    return _common_factor(t), _common_factor(s)


@kernel
def _changes(values: np.ndarray) -> np.ndarray:
    """Their sizes, from each value to the next."""
    changes = np.empty(max(len(values) - 1, 0))
    for i in range(len(changes)):
        changes[i] = abs(values[i + 1] - values[i])
    return changes


@kernel
def _common_factor(changes: np.ndarray) -> float:
    least = np.inf
    for change in changes:
        if 0 < change < least:
            least = change
    if least > COARSEST_ROUNDING:
        return 0.0
    for change in changes:
        if change < 10 * least and abs(change / least - round(change / least)) > 0.1:
            return 0.0
    return least


@kernel
def _level_starts(pressure: np.ndarray) -> np.ndarray:
    """The first sample of each level, and the end. Levels are `FINEST` apart."""
    starts = np.empty(len(pressure) + 1, np.int64)
    n = 0
    for i in range(len(pressure)):
        if n == 0 or pressure[i] - pressure[starts[n - 1]] > 0.99 * FINEST:
            starts[n] = i
            n += 1
    starts[n] = len(pressure)
    return starts[: n + 1]


@kernel
def _level_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    means = np.empty(len(starts) - 1)
    for level in range(len(means)):
        total = 0.0
        for i in range(starts[level], starts[level + 1]):
            total += values[i]
        means[level] = total / (starts[level + 1] - starts[level])
    return means


@kernel
def _noise(values: np.ndarray, rounding: float) -> float:
    """A standard deviation, from the quietest quarter of the profile."""
    first, second = _changes(values), _changes(values[1:] - values[:-1])
    quiet = min(
        _ranked(first, len(first) // 4) / np.sqrt(2),
        _ranked(second, len(second) // 4) / np.sqrt(6),
    )
    return max(quiet / LOWER_QUARTILE, rounding / np.sqrt(12), 1e-6)


@kernel
def _holes(p: np.ndarray) -> np.ndarray:
    """Whether samples are missing between each level and the next."""
    widths = _changes(p)
    holes = np.zeros(len(widths), np.bool_)
    for i in range(len(widths)):
        last = len(widths) - 1
        least = min(
            widths[min(i + 1, last)], widths[min(i + 2, last)], widths[min(i + 3, last)]
        )
        if widths[i] > LEAST_HOLE and (widths[i] > HOLE * least or i == last):
            # Each side apart, since floats change their spacing with depth.
            above, below = widths[max(i - 3, 0) : i], widths[i + 1 : i + 4]
            usual = _median(above) if len(above) else 0.0
            usual = max(usual, _median(below) if len(below) else 0.0)
            holes[i] = widths[i] > HOLE * usual
    return holes


@kernel
def _expected_change(
    p: np.ndarray, values: np.ndarray, widths: np.ndarray, noise: float
) -> np.ndarray:
    """The integral of the mean gradient's size, down from the first level.

    That gradient is the lesser of those above and below, so that a bend is not
    flat. It is the greatest over `SPANS`, so that no layer is too thick to see.
    """
    n = len(p)
    gradient = np.zeros(n)
    for span in SPANS:
        above = below = 0
        for i in range(1, n - 1):
            while above < i - 1 and p[i] - p[above + 1] >= span:
                above += 1
            while below < n - 1 and (below <= i or p[below] - p[i] < span):
                below += 1
            up = (abs(values[i] - values[above]) - SIGMAS * noise) / (p[i] - p[above])
            down = (abs(values[below] - values[i]) - SIGMAS * noise) / (p[below] - p[i])
            gradient[i] = max(gradient[i], min(up, down))
    expected = np.zeros(n)
    for i in range(n - 1):
        expected[i + 1] = expected[i] + widths[i] * (gradient[i] + gradient[i + 1]) / 2
    return expected


@kernel
def _best_flats(
    p: np.ndarray, t: np.ndarray, holes: np.ndarray, expected: np.ndarray, noise: float
) -> np.ndarray:
    """The first and last level of the flats that gain the most together.

    A flat gains the change that it is allowed, less its range and a price for noise.
    """
    n = len(t)
    best, first = np.zeros(n + 1), np.full(n, -1)
    # Noise alone gives more levels a wider range.
    free = noise * np.minimum(np.sqrt(2 * np.log(np.arange(1, n + 1))), SIGMAS)
    for b in range(n):
        best[b + 1] = best[b]
        low = high = t[b]
        for a in range(b - 1, -1, -1):
            low, high = min(low, t[a]), max(high, t[a])
            allowed = FLAT * (expected[b] - expected[a])
            spare = allowed - max(high - low - free[b - a], 0)
            is_cut = holes[a] and p[a + 1] - p[a] > WIDEST_BRIDGE
            if is_cut or spare < -3 * SIGMAS * noise:
                break
            if best[a] + spare - SIGMAS * noise > best[b + 1]:
                best[b + 1], first[b] = best[a] + spare - SIGMAS * noise, a
    ends = np.empty((n, 2), np.int64)
    count, b = 0, n - 1
    while b >= 0:
        if first[b] >= 0:
            ends[count, 0], ends[count, 1] = first[b], b
            count, b = count + 1, first[b]
        b -= 1
    return ends[:count][::-1].copy()


@kernel
def _without_inversions(t: np.ndarray, s: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Temperature, held wherever it turns back within a flat of salinity.

    Thick layers that began as intrusions are uniform in salinity, but run against
    their staircase in temperature. That is no interface.
    """
    level = t.copy()
    for a, b in ends:
        sign = np.sign(s[min(2 * b - a, len(s) - 1)] - s[max(2 * a - b, 0)])
        if sign * _tilt(t[a : b + 1]) < 0:
            for i in range(a + 1, b + 1):
                if sign * (t[i] - level[i - 1]) < 0:
                    level[i] = level[i - 1]
    return level


@kernel
def _joined(
    ends: np.ndarray,
    p: np.ndarray,
    t: np.ndarray,
    s: np.ndarray,
    t_expected: np.ndarray,
    s_expected: np.ndarray,
    s_noise: float,
) -> np.ndarray:
    """The flats, joined where only a spike or a ripple parts them."""
    count = 0
    for row in range(len(ends)):
        c, d = ends[row]
        while count:
            a, b = ends[count - 1]
            if p[c] - p[b] > min(WIDEST_BRIDGE, (p[d] - p[a]) / 2):
                break
            t_jump = abs(_median(t[c : d + 1]) - _median(t[a : b + 1]))
            if t_jump > SAME * (t_expected[d] - t_expected[a]):
                break
            s_jump = abs(_median(s[c : d + 1]) - _median(s[a : b + 1]))
            if s_jump > SAME * (s_expected[d] - s_expected[a]) + s_noise:
                break
            count, c = count - 1, a
        ends[count, 0], ends[count, 1] = c, d
        count += 1
    return ends[:count]


@kernel
def _tilt(values: np.ndarray) -> float:
    """The change from end to end, by the medians of the halves, which spikes miss."""
    n, half = len(values), len(values) // 2
    change = _median(values[n - half :]) - _median(values[:half])
    return change * n / (n - half)


@kernel
def boxcar(
    pressure: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    window: float,
    max_step: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's departure from the centred mean, and that mean's gradient.

    The mean is the exact integral of the profile, joined by straight lines, over
    `window`. Profile i is ``offsets[i]:offsets[i + 1]``, by rising pressure. Both
    results are NaN where the window passes an end or a step above `max_step`.
    """
    anomaly, gradient = np.empty(len(values)), np.empty(len(values))
    area = np.empty(len(values))
    for profile in range(len(offsets) - 1):
        first, end = offsets[profile], offsets[profile + 1]
        for last in range(first + 1, end + 1):
            if last == end or pressure[last] - pressure[last - 1] > max_step:
                run = slice(first, last)
                outputs = area[run], anomaly[run], gradient[run]
                _smooth_run(pressure[run], values[run], window, *outputs)
                first = last
    return anomaly, gradient


@kernel
def _smooth_run(
    pressure: np.ndarray,
    values: np.ndarray,
    window: float,
    area: np.ndarray,
    anomaly: np.ndarray,
    gradient: np.ndarray,
) -> None:
    # Integrating departures from the first value keeps a uniform profile exact.
    base = values[0]
    area[0] = 0.0
    for i in range(1, len(values)):
        height = (values[i] + values[i - 1]) / 2 - base
        area[i] = area[i - 1] + height * (pressure[i] - pressure[i - 1])
    above = below = ZERO
    for i in range(len(values)):
        top, bottom = pressure[i] - window / 2, pressure[i] + window / 2
        if top < pressure[0] - END_TOLERANCE or bottom > pressure[-1] + END_TOLERANCE:
            anomaly[i] = gradient[i] = np.nan
            continue
        above, top_value, top_area = _advance(pressure, values, area, above, top)
        below, bottom_value, bottom_area = _advance(
            pressure, values, area, below, bottom
        )
        anomaly[i] = values[i] - base - (bottom_area - top_area) / window
        gradient[i] = (bottom_value - top_value) / window


@kernel
def _advance(
    pressure: np.ndarray, values: np.ndarray, area: np.ndarray, i: int, level: float
) -> tuple[int, float, float]:
    """Move on from sample i to the last above `level`; the value and area there."""
    while i < len(values) - 2 and pressure[i + 1] <= level:
        i += 1
    past, step = level - pressure[i], pressure[i + 1] - pressure[i]
    value = values[i]
    if step > 0:
        value += (values[i + 1] - values[i]) * past / step
    return i, value, area[i] + ((values[i] + value) / 2 - values[0]) * past


@kernel
def select(
    key: np.ndarray, other: Any, order: Any, low: int, high: int, at: int
) -> float:
    """Quickselect on ``key[low : high + 1]``; `other` and `order`, if given, follow.

    NumPy's median and sort would take seconds to compile.
    """
    while low < high:
        pivot = key[at]
        i, j = low, high
        while i <= j:
            while key[i] < pivot:
                i += 1
            while key[j] > pivot:
                j -= 1
            if i <= j:
                key[i], key[j] = key[j], key[i]
                if other is not None:
                    other[i], other[j] = other[j], other[i]
                    order[i], order[j] = order[j], order[i]
                i += 1
                j -= 1
        if j < at:
            low = i
        if at < i:
            high = j
    return key[at]


@kernel
def _ranked(values: np.ndarray, rank: int) -> float:
    """The value that sorting would put at `rank`; NaN if there is none."""
    if not len(values):
        return np.nan
    return select(values.copy(), None, None, 0, len(values) - 1, rank)


@kernel
def _median(values: np.ndarray) -> float:
    """The middle value, or the mean of the middle two."""
    n = len(values)
    return (_ranked(values, (n - 1) // 2) + _ranked(values, n // 2)) / 2
