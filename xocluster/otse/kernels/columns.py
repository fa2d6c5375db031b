"""Work down one column: a structure's layers, thinning, and the logistic fit."""

import numpy as np

from xocluster.kernels.compiling import kernel

# Water is no part of a layer if its gradient is under this share of the strongest both
# above and below it, as that of mode water is.
TROUGH = 0.75
LONGEST_GAP = 20.0  # m; fine structure leaves shorter ones within a layer
MOST_ITERATIONS = 200  # of a fit
LEAST_POINTS = 4  # for a fit


@kernel
def layer_maps(
    inside: np.ndarray,
    gradient: np.ndarray,
    depth: np.ndarray,
    strongest: bool,
    wanted: int,
) -> np.ndarray:
    """A layer's top, bottom, thickness, core depth and strength; and the layer count.

    The layer is the `strongest`, or without a gradient the thickest; or else the one
    `wanted`, counted as Python does.
    """
    maps = np.full((6, *inside.shape[1:]), np.nan)
    layers, below = np.empty((len(inside), 5)), np.empty(len(inside))
    for j, i in np.ndindex(inside.shape[1:]):
        n = _layers(inside[:, j, i], gradient[:, j, i], depth[:, j, i], below, layers)
        maps[5, j, i], chosen = n, wanted + n * (wanted < 0)
        for other in range(1, n if strongest else 0):
            best = layers[chosen, 4], layers[chosen, 2]
            if (layers[other, 4], layers[other, 2]) > best:
                chosen = other
        if 0 <= chosen < n:
            # A loop, since assigning a slice takes seconds to compile.
            for known in range(3 if layers[chosen, 4] < 0 else 5):
                maps[known, j, i] = layers[chosen, known]
    return maps


@kernel
def _layers(
    inside: np.ndarray,
    gradient: np.ndarray,
    depth: np.ndarray,
    below: np.ndarray,
    layers: np.ndarray,
) -> int:
    """Fill a row of `layers` for each layer, and return their number.

    A layer without a gradient has a strength of −1. `below` is working space.
    """
    peak = 0.0
    for k in range(len(inside) - 1, -1, -1):
        if inside[k] and abs(gradient[k]) > peak:
            peak = abs(gradient[k])
        below[k] = peak
    n, last, above = 0, 0, 0.0
    for k in range(len(inside)):
        strength = abs(gradient[k])
        if not inside[k] or strength < TROUGH * min(above, below[k]):
            continue
        if not n or (k > last + 1 and depth[k] - depth[last] > LONGEST_GAP):
            layers[n, 0], layers[n, 4] = depth[k], -1
            n += 1
        layer, last = layers[n - 1], k
        layer[1], layer[2] = depth[k], depth[k] - layer[0]
        if strength > layer[4]:
            layer[3], layer[4], above = depth[k], strength, max(above, strength)
    return n


@kernel
def thinned(
    depth: np.ndarray, values: np.ndarray, offsets: np.ndarray, least: float, width: int
) -> np.ndarray:
    """Depths and values on (2, profile, `width`), downward, and padded with NaN.

    Samples less than `least` below the first of a group are averaged with it.
    """
    result = np.full((2, len(offsets) - 1, width), np.nan)
    for row in range(len(offsets) - 1):
        samples = slice(offsets[row], offsets[row + 1])
        z, profile = depth[samples], values[samples]
        place, first, count = -1, -np.inf, 0
        for k in _downward(z):
            if np.isnan(z[k] + profile[k]):
                continue
            if z[k] >= first + least:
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
