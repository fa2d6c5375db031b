"""Work down one column: thinning, crossings, and the logistic fit."""

import numpy as np

from xocluster.kernels.compiling import kernel

LEAST_GROUPS = 20  # of samples, in a thinned profile
MOST_ITERATIONS = 200  # of a fit
LEAST_POINTS = 4  # for a fit


@kernel
def crossings(
    depth: np.ndarray,
    values: np.ndarray,
    start: float,
    first: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """Where each row, from its `first` value at `start`, leaves its two `bounds`.

    The result holds that depth and the depths of the samples about it, or NaN.
    """
    result = np.full((3, len(depth)), np.nan)
    for row in range(len(depth)):
        z, value = start, first[row]
        for k in range(depth.shape[1]):
            if not depth[row, k] > start:
                continue
            change = values[row, k] - first[row]
            if change < bounds[0, row] or change > bounds[1, row]:
                bound = first[row] + bounds[int(change > 0), row]
                share = (bound - value) / (values[row, k] - value)
                result[0, row] = z + share * (depth[row, k] - z)
                result[1, row], result[2, row] = z, depth[row, k]
                break
            z, value = depth[row, k], values[row, k]
    return result


@kernel
def thinned(
    depth: np.ndarray, values: np.ndarray, offsets: np.ndarray, least: float, width: int
) -> np.ndarray:
    """Depths and values on (2, profile, `width`), downward, and padded with NaN.

    Samples less than `least` below the first of a group are averaged with it. In
    shallow water that distance shrinks, so that there are `LEAST_GROUPS`.
    """
    result = np.full((2, len(offsets) - 1, width), np.nan)
    for row in range(len(offsets) - 1):
        samples = slice(offsets[row], offsets[row + 1])
        z, profile = depth[samples], values[samples]
        place, first, count, deepest = -1, -np.inf, 0, least * 1e-3
        for k in range(len(z)):
            deepest = z[k] if z[k] + 0 * profile[k] > deepest else deepest
        apart = min(least, deepest / LEAST_GROUPS)
        for k in _downward(z):
            if np.isnan(z[k] + profile[k]):
                continue
            if z[k] >= first + apart and place < width - 1:
                place, first, count = place + 1, z[k], 0
                result[:, row, place] = 0
            count += 1
            result[0, row, place] += (z[k] - result[0, row, place]) / count
            result[1, row, place] += (profile[k] - result[1, row, place]) / count
    return result


@kernel
def _downward(depth: np.ndarray) -> np.ndarray:
    deepest = -np.inf
    for z in depth:
        if z < deepest:
            return np.argsort(depth, kind="mergesort")
        deepest = z if z > deepest else deepest
    return np.arange(len(depth))


@kernel
def fit_logistics(x: np.ndarray, y: np.ndarray, start: np.ndarray) -> np.ndarray:
    """For each row, the a, b and R² of y = 1/(1 + exp(−a(x − b))); NaNs are skipped.

    `start` holds a first a and b for each row. The method is Levenberg–Marquardt.
    """
    result = np.full((len(y), 3), np.nan)
    for row in range(len(y)):
        known = ~np.isnan(x[row] + y[row])
        if known.sum() < LEAST_POINTS:
            continue
        known_x, known_y = x[row][known], y[row][known]
        a, b, damping = start[row, 0], start[row, 1], 1e-3
        cost, aa, ab, bb, along_a, along_b = _normal_equations(known_x, known_y, a, b)
        for _ in range(MOST_ITERATIONS):
            first, second = aa * (1 + damping), bb * (1 + damping)
            determinant = first * second - ab * ab
            next_a = a + (second * along_a - ab * along_b) / determinant
            next_b = b + (first * along_b - ab * along_a) / determinant
            trial = _normal_equations(known_x, known_y, next_a, next_b)
            gain = cost - trial[0]
            if gain > 0:
                a, b, damping = next_a, next_b, damping / 5
                cost, aa, ab, bb, along_a, along_b = trial
            else:
                damping *= 10
            if 0 < gain < 1e-12 * cost or damping > 1e8:
                break
        result[row, 0], result[row, 1] = a, b
        result[row, 2] = 1 - cost / (known_y.var() * len(known_y))
    return result


@kernel
def _normal_equations(
    x: np.ndarray, y: np.ndarray, a: float, b: float
) -> tuple[float, float, float, float, float, float]:
    cost = aa = ab = bb = along_a = along_b = 0.0
    for i in range(len(x)):
        curve = 1 / (1 + np.exp(-a * (x[i] - b)))
        residual, slope = y[i] - curve, curve * (1 - curve)
        by_a, by_b = slope * (x[i] - b), -slope * a
        cost += residual * residual
        aa, ab, bb = aa + by_a * by_a, ab + by_a * by_b, bb + by_b * by_b
        along_a, along_b = along_a + by_a * residual, along_b + by_b * residual
    return cost, aa, ab, bb, along_a, along_b
