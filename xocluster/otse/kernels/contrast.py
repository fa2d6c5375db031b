"""The contrast index on (level, row, column), and its strength about each column."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from xocluster.kernels.compiling import kernel, lean_kernel


class Order(NamedTuple):
    """The input's positions that put neighbours side by side. Results are so sorted."""

    levels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


@kernel
def vertical_contrast(
    values: np.ndarray, depth: np.ndarray, order: Order, step: int, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean squared difference to the cells above and below; and the zigzags.

    Unless `spacing` is 0, each difference is scaled to it. A zigzag is three
    differences in a row with alternating signs, which the next column does not share.
    Its size is the least of their squares, and each column gives its greatest.
    """
    levels, rows, columns = order
    n_levels, n_columns = len(levels), len(columns)
    index = np.empty((n_levels, len(rows), n_columns), dtype=np.float32)
    zigzags = np.zeros((len(rows), n_columns))
    # Row `step + k` holds the difference from level k to the next.
    changes = np.full((n_levels + 2 * step, n_columns), np.nan)
    section, z = np.empty((n_levels, n_columns)), np.empty((n_levels, n_columns))
    is_level = depth.strides[1] == depth.strides[2] == 0
    for j, row in enumerate(rows):
        _sorted_section(values, order, row, section)
        if j == 0 or not is_level:
            _sorted_section(depth, order, row, z)
        for k in range(n_levels - step):
            upper, lower, top, bottom = section[k], section[k + step], z[k], z[k + step]
            down = changes[step + k]
            for i in range(n_columns):
                scale = spacing / abs(bottom[i] - top[i]) if spacing else 1.0
                change = (lower[i] - upper[i]) * scale
                down[i] = change if abs(change) < np.inf else np.nan
        for k in range(n_levels):
            above, below, beyond = changes[k], changes[k + step], changes[k + 2 * step]
            means, greatest = index[k, j], zigzags[j]
            for i in range(n_columns):
                a, b = above[i] ** 2, below[i] ** 2
                means[i] = ((a if a == a else b) + (b if b == b else a)) / 2
            beside = below[1] if n_columns > 1 else 0.0
            for i in range(n_columns):
                a, b, c = above[i], below[i], beyond[i]
                if (a * b < 0) & (b * c < 0) & ~(b * beside > 0):
                    greatest[i] = max(greatest[i], min(a * a, b * b, c * c))
                beside = b
    return index, zigzags


@lean_kernel
def _sorted_section(
    values: np.ndarray, order: Order, row: int, out: np.ndarray
) -> None:
    """Copy one row's cells side by side, so that loops can take several at once."""
    for k in range(len(order.levels)):
        level = order.levels[k]
        for i in range(len(order.columns)):
            out[k, i] = values[level, row, np.uintp(order.columns[i])]


@kernel
def lateral_contrast(
    values: np.ndarray,
    depth: np.ndarray,
    scales: np.ndarray,
    step: int,
    reach: int,
    spacing: float,
    wraps: bool,
) -> np.ndarray:
    """The mean squared difference to the 8 neighbours, or with a `reach` of 1 the 26.

    Unless `spacing` is 0, a difference is the sum of its parts along each axis, with
    the vertical one scaled to `spacing` and the others by `scales`. Those are on
    (northward or eastward, row, column), for the way to the next neighbour.
    """
    n_levels, n_rows, n_columns = values.shape
    index = np.empty(values.shape, dtype=np.float32)
    for k, j, i in np.ndindex(values.shape):
        centre, total, count = np.float64(values[k, j, i]), 0.0, 0
        for row in range(
            j - step, j + step + 1 if centre == centre else j - step, step
        ):
            for near in range(i - step, i + step + 1, step):
                column = near % n_columns if wraps else near
                if not (0 <= row < n_rows and 0 <= column < n_columns):
                    continue
                lateral = 0.0
                if spacing and (row != j or near != i):
                    west = column if near < i else i
                    lateral = _lateral(
                        values, depth, scales, k, j, i, row, column, west
                    )
                for level in range(k - reach * step, k + reach * step + 1, step):
                    if not 0 <= level < n_levels or (level, row, near) == (k, j, i):
                        continue
                    other = np.float64(values[level, row, column])
                    change = lateral if spacing else other - centre
                    if spacing and level != k:
                        apart = abs(depth[level, row, column] - depth[k, row, column])
                        change += (other - values[k, row, column]) * spacing / apart
                    if np.isfinite(change):
                        total, count = total + change * change, count + 1
        index[k, j, i] = total / count
    return index


@kernel
def _lateral(
    values: np.ndarray,
    depth: np.ndarray,
    scales: np.ndarray,
    k: int,
    j: int,
    i: int,
    row: int,
    column: int,
    west: int,
) -> float:
    """The scaled difference to a neighbour at the same depth.

    That to a diagonal one is the mean of the two ways round the corner.
    """
    centre, z, south = np.float64(values[k, j, i]), depth[k, j, i], min(j, row)
    far = _at_depth(values, depth, k, row, column, z)
    if row == j:
        return (far - centre) * scales[1, j, west]
    if column == i:
        return (far - centre) * scales[0, south, i]
    corner = _at_depth(values, depth, k, j, column, z)
    one = (corner - centre) * scales[1, j, west]
    one += (far - corner) * scales[0, south, column]
    corner = _at_depth(values, depth, k, row, i, z)
    other = (corner - centre) * scales[0, south, i]
    other += (far - corner) * scales[1, row, west]
    return other if one != one else (one if other != other else (one + other) / 2)


@kernel
def _at_depth(
    values: np.ndarray, depth: np.ndarray, k: int, row: int, column: int, z: float
) -> float:
    """A column's value at depth `z`, which lies near level `k`.

    Along levels that follow the sea floor, stratification would pass for a front.
    """
    if len(values) == 1 or depth[k, row, column] == z:
        return np.float64(values[k, row, column])
    upper = min(k, len(values) - 2)
    while upper > 0 and depth[upper, row, column] > z:
        upper -= 1
    while upper < len(values) - 2 and depth[upper + 1, row, column] < z:
        upper += 1
    top, bottom = depth[upper, row, column], depth[upper + 1, row, column]
    share = max((z - top) / (bottom - top), 0.0)  # the top level reaches the surface
    if not share <= 1:
        return np.nan
    above, below = values[upper, row, column], values[upper + 1, row, column]
    return (1 - share) * above + share * below


@kernel
def vertical_gradient(
    values: np.ndarray, depth: np.ndarray, order: Order
) -> np.ndarray:
    """∂/∂depth, across the neighbouring levels, or to the one that has a value."""
    levels, rows, columns = order
    result = np.empty((len(levels), len(rows), len(columns)), dtype=np.float32)
    for k in range(len(levels)):
        level = levels[k]
        upper, lower = levels[max(k - 1, 0)], levels[min(k + 1, len(levels) - 1)]
        for j, row in enumerate(rows):
            for i, column in enumerate(columns):
                above = level if np.isnan(values[upper, row, column]) else upper
                below = level if np.isnan(values[lower, row, column]) else lower
                change = values[below, row, column] - values[above, row, column]
                change += 0 * values[level, row, column]  # NaN if the cell is missing
                apart = depth[below, row, column] - depth[above, row, column]
                result[k, j, i] = change / apart
    return result


@kernel
def gradient_classes(
    values: np.ndarray, order: Order, classes: np.ndarray
) -> np.ndarray:
    """One of three `classes` for each cell, as `vertical_gradient` is −, 0 or +."""
    levels, rows, columns = order
    result = np.empty((len(levels), len(rows), len(columns)), dtype=np.int8)
    falling, even, rising = classes[0], classes[1], classes[2]
    section = np.empty((len(levels), len(columns)))
    for j, row in enumerate(rows):
        _sorted_section(values, order, row, section)
        for k in range(len(levels)):
            upper, lower = section[max(k - 1, 0)], section[min(k + 1, len(levels) - 1)]
            middle, row_classes = section[k], result[k, j]
            for i in range(len(columns)):
                above, centre, below = upper[i], middle[i], lower[i]
                above = above if above == above else centre
                below = below if below == below else centre
                rise = below - above
                shift = (rise > 0) * (rising - even) + (rise < 0) * (falling - even)
                row_classes[i] = even + shift
    return result


@kernel
def column_extremes(index: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each column's count of indices, its least, and its greatest with a class."""
    extremes = np.zeros((3, *index.shape[1:]), dtype=np.float32)
    extremes[1] = np.inf
    for k, j in np.ndindex(index.shape[:2]):
        counts, least, greatest = extremes[0, j], extremes[1, j], extremes[2, j]
        for i in range(index.shape[2]):
            value = index[k, j, i]
            counts[i] += value == value
            least[i] = value if value < least[i] else least[i]
            is_greater = (classes[k, j, i] > 0) & (value > greatest[i])
            greatest[i] = value if is_greater else greatest[i]
    return extremes


def smoothed(places: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted means of `values` about each place; both are on (channel, place).

    `places` are on (axis, place), in steps of the mesh. The Gaussian is 1.15 wide.
    Values are shared among the nodes of a cubic mesh that is fixed to the Earth,
    blurred there, and read back. So the cost is linear in the places, and a place's
    result does not depend on how its file is cut, beyond a few widths.
    """
    places = places - np.floor(places.min(axis=1, keepdims=True))
    shape = places.max(axis=1).astype(int) + 2
    mesh = np.zeros((shape.prod(), len(values) + 1))
    _share_out(mesh, shape, places, values, weights)
    blurred = gaussian_filter(
        mesh.reshape(*shape, -1), (1, 1, 1, 0), mode="constant", truncate=2
    )
    return _read_back(blurred.reshape(mesh.shape), shape, places)


@kernel
def _share_out(
    mesh: np.ndarray,
    shape: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
) -> None:
    nodes, shares = np.empty(8, np.uintp), np.empty(8)
    for n in range(len(weights)):
        if not weights[n] > 0:
            continue
        _nodes_around(shape, places, n, nodes, shares)
        for channel in range(mesh.shape[1]):
            weighted = weights[n] * (values[channel, n] if channel < len(values) else 1)
            for corner in range(8):
                mesh[nodes[corner], channel] += shares[corner] * weighted


@kernel
def _read_back(mesh: np.ndarray, shape: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The sums about each place, over that of the weights, which comes last."""
    means = np.empty((mesh.shape[1] - 1, places.shape[1]))
    nodes, shares, weight = np.empty(8, np.uintp), np.empty(8), 1.0
    for n in range(places.shape[1]):
        _nodes_around(shape, places, n, nodes, shares)
        for channel in range(len(means), -1, -1):
            total = 0.0
            for corner in range(8):
                total += shares[corner] * mesh[nodes[corner], channel]
            if channel == len(means):
                weight = total
            else:
                means[channel, n] = total / weight
    return means


@lean_kernel
def _nodes_around(
    shape: np.ndarray, places: np.ndarray, n: int, nodes: np.ndarray, shares: np.ndarray
) -> None:
    """The eight nodes around one place, and each one's share of it."""
    x, y, z = places[0, n], places[1, n], places[2, n]
    for corner in range(8):
        a, b = int(x) + (corner & 1), int(y) + (corner >> 1 & 1)
        c = int(z) + (corner >> 2)
        nodes[corner] = (a * shape[1] + b) * shape[2] + c
        shares[corner] = (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c))
