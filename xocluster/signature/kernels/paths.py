"""Profiles cut to a range of pressure, as paths laid end to end, and their signatures.

A signature is held without its leading 1: the terms of degree 1, then those of
degree 2, and so on, each degree in the order of its words.
"""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import kernel, lean_kernel

# These are the verdicts on a profile.
USABLE = 0
NO_DATA = 1
STARTS_TOO_DEEP = 2
TOO_SHALLOW = 3
LARGE_GAP = 4
LANES = 64  # paths worked on side by side, so that the innermost loop is vectorised


class PathRules(NamedTuple):
    """What a profile must cover to be usable, in dbar."""

    top: float
    bottom: float
    max_start: float  # below `top`
    has_top_cell: bool  # whether a first level stands for the water above it
    max_gap: float  # at the surface
    gap_growth: float  # per dbar
    has_no_gaps: bool = False  # between levels that lie next to each other


@kernel
def cut_paths(
    pressure: np.ndarray, values: np.ndarray, offsets: np.ndarray, rules: PathRules
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The points (pressure first) and offsets of the paths; their verdicts and extents.

    `values` has a row for each quantity. A rejected profile has no points. An extent
    is the pressures at which a profile starts, meets its first gap or ends, and ends.
    """
    n_profiles, width = len(offsets) - 1, len(values) + 1
    points = np.empty((len(pressure) + 2 * n_profiles, width))
    ends, verdicts = np.zeros_like(offsets), np.empty(n_profiles, np.int8)
    extents = np.full((n_profiles, 3), np.nan)
    longest = 0
    for profile in range(n_profiles):
        longest = max(longest, offsets[profile + 1] - offsets[profile])
    scratch = np.empty((longest, width))
    for profile in range(n_profiles):
        n_rows, is_rising = 0, True
        for i in range(offsets[profile], offsets[profile + 1]):
            total = scratch[n_rows, 0] = pressure[i]
            for j in range(1, width):
                scratch[n_rows, j] = values[j - 1, i]
                total += values[j - 1, i]
            if not np.isnan(total):
                is_rising &= n_rows == 0 or pressure[i] > scratch[n_rows - 1, 0]
                n_rows += 1
        rows = scratch[:n_rows] if is_rising else _sorted_means(scratch[:n_rows])
        levels = pressure[offsets[profile] : offsets[profile + 1]]
        verdicts[profile] = _verdict(rows, levels, rules, extents[profile])
        ends[profile + 1] = ends[profile]
        if verdicts[profile] == USABLE:
            ends[profile + 1] += _cut(rows, rules, points[ends[profile] :])
    return points[: ends[-1]], ends, verdicts, extents


@kernel
def _sorted_means(rows: np.ndarray) -> np.ndarray:
    """The rows by rising pressure, with those at one pressure averaged."""
    order = _stable_order(rows[:, 0])
    means, n_rows, first = np.empty_like(rows), 0, 0
    for end in range(1, len(rows) + 1):
        if end == len(rows) or rows[order[end], 0] > rows[order[first], 0]:
            for j in range(rows.shape[1]):
                total = 0.0
                for i in range(first, end):
                    total += rows[order[i], j]
                means[n_rows, j] = total / (end - first)
            n_rows, first = n_rows + 1, end
    return means[:n_rows]


@kernel
def _stable_order(keys: np.ndarray) -> np.ndarray:
    """By merging ever longer runs. NumPy's would take seconds to compile."""
    n, length = len(keys), 1
    order, merged = np.arange(n), np.arange(n)
    while length < n:
        for first in range(0, n, 2 * length):
            i, middle, end = first, min(first + length, n), min(first + 2 * length, n)
            j = middle
            for k in range(first, end):
                is_left = j == end or (i < middle and keys[order[i]] <= keys[order[j]])
                merged[k], i, j = (
                    order[i if is_left else j],
                    i + is_left,
                    j + (not is_left),
                )
        order, merged, length = merged, order, 2 * length
    return order


@kernel
def _verdict(
    rows: np.ndarray, levels: np.ndarray, rules: PathRules, extent: np.ndarray
) -> int:
    if not len(rows):
        return NO_DATA
    start, has_gap = rows[0, 0], False
    if rules.has_top_cell and len(rows) > 1:
        second = rows[1, 0]
        is_on_top = not (
            _any_between(levels, -np.inf, start) or _any_between(levels, start, second)
        )
        cell_top = start - (second - start) / 2
        if is_on_top and cell_top <= rules.max_start:
            start = cell_top
    extent[0], extent[1], extent[2] = start, rows[-1, 0], rows[-1, 0]
    for i in range(len(rows) - 1):
        above, below = rows[i, 0], rows[i + 1, 0]
        if below - above > rules.max_gap + rules.gap_growth * above and (
            not rules.has_no_gaps or _any_between(levels, above, below)
        ):
            extent[1] = min(extent[1], above)
            has_gap |= below > rules.top and above < rules.bottom
    if rows[-1, 0] < rules.bottom:
        return TOO_SHALLOW
    if start > rules.top + rules.max_start or rows[0, 0] >= rules.bottom:
        return STARTS_TOO_DEEP
    return LARGE_GAP if has_gap else USABLE


@kernel
def _any_between(levels: np.ndarray, above: float, below: float) -> bool:
    n_between = 0
    for level in levels:
        n_between += (above < level) & (level < below)
    return n_between > 0


@kernel
def _cut(rows: np.ndarray, rules: PathRules, path: np.ndarray) -> int:
    """Write the path, and give its length."""
    i = 0
    while rows[i, 0] <= rules.top:
        i += 1
    _interpolate(rows, i, rules.top, path[0])
    length = 1
    while rows[i, 0] < rules.bottom:
        for j in range(rows.shape[1]):
            path[length, j] = rows[i, j]
        i, length = i + 1, length + 1
    _interpolate(rows, i, rules.bottom, path[length])
    return length + 1


@kernel
def _interpolate(rows: np.ndarray, below: int, level: float, point: np.ndarray) -> None:
    """The point at `level`, just above the row `below`; the first row is held."""
    above = max(below - 1, 0)
    span = rows[below, 0] - rows[above, 0]
    share = (level - rows[above, 0]) / span if below else 0.0
    point[0] = level
    for j in range(1, len(point)):
        point[j] = rows[above, j] + share * (rows[below, j] - rows[above, j])


@kernel
def on_levels(
    points: np.ndarray, offsets: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Values on (path, quantity, level), for rising `levels` within the paths."""
    values = np.empty((len(offsets) - 1, points.shape[1] - 1, len(levels)))
    for path in range(len(values)):
        i, last = offsets[path] + 1, offsets[path + 1] - 1
        for k in range(len(levels)):
            while i < last and points[i, 0] < levels[k]:
                i += 1
            share = (levels[k] - points[i - 1, 0]) / (points[i, 0] - points[i - 1, 0])
            for j in range(1, points.shape[1]):
                step = points[i, j] - points[i - 1, j]
                values[path, j - 1, k] = points[i - 1, j] + share * step
    return values


@kernel
def with_top_averaged(
    points: np.ndarray, offsets: np.ndarray, base: float
) -> tuple[np.ndarray, np.ndarray]:
    """Paths that start at their mean above the pressure `base`, and go straight to it.

    `base` must lie within the paths. At their top, it changes nothing.
    """
    if len(points) and base <= points[0, 0]:
        return points, offsets
    width = points.shape[1]
    averaged = np.empty((len(points) + len(offsets), width))
    ends = np.zeros_like(offsets)
    for path in range(len(offsets) - 1):
        first, start = offsets[path], ends[path]
        below = first + 1
        while points[below, 0] < base:
            below += 1
        _interpolate(points, below, base, averaged[start + 1])
        averaged[start, 0] = points[first, 0]
        for j in range(1, width):
            # Counting from the base keeps a uniform layer exactly as it is.
            at_base, area = averaged[start + 1, j], 0.0
            for i in range(first, below):
                lower = points[i + 1, j] - at_base if i + 1 < below else 0.0
                step = min(points[i + 1, 0], base) - points[i, 0]
                area += (points[i, j] - at_base + lower) / 2 * step
            averaged[start, j] = at_base + area / (base - points[first, 0])
        ends[path + 1] = start + 2 + offsets[path + 1] - below
        for i in range(offsets[path + 1] - below):
            for j in range(width):
                averaged[start + 2 + i, j] = points[below + i, j]
    return averaged[: ends[-1]], ends


def degree_starts(width: int, order: int) -> np.ndarray:
    """Where each degree from 1 to `order` starts, and lastly the number of terms."""
    return np.cumsum([0, *(width**degree for degree in range(1, order + 1))])


def signatures(points: np.ndarray, offsets: np.ndarray, order: int) -> np.ndarray:
    """A row for each path ``points[offsets[i]:offsets[i + 1]]``."""
    if (points.shape[1], order) == (3, 3):
        return _of_three_to_order_three(points, offsets)
    by_length = np.argsort(np.diff(offsets), kind="stable")
    starts = degree_starts(points.shape[1], order)
    return _signatures(points, offsets, by_length, starts)


@kernel
def _of_three_to_order_three(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The usual case, from the 11 integrals that integration by parts cannot supply.

    With x counted from the path's start, and X its end, the term ij is ∫xᵢ dxⱼ, and the
    term ijk is that times Xₖ, less ∫xᵢxₖ dxⱼ.
    """
    result = np.empty((len(offsets) - 1, 39))
    end, second, third = np.empty(3), np.empty((3, 3)), np.empty((3, 3, 3))
    for path in range(len(result)):
        vertices = points[offsets[path] : offsets[path + 1]]
        x = y = z = x_dy = x_dz = y_dz = xy_dz = xz_dy = 0.0
        xx_dy = xx_dz = yy_dx = yy_dz = zz_dx = zz_dy = 0.0
        for n in range(1, len(vertices)):
            a = vertices[n, 0] - vertices[0, 0]
            b = vertices[n, 1] - vertices[0, 1]
            c = vertices[n, 2] - vertices[0, 2]
            dx, dy, dz, sx, sy, sz = a - x, b - y, c - z, a + x, b + y, c + z
            # Along a segment, x averages sx/2, x² averages xx/3, and xy averages xy/6.
            xx, yy, zz = a * sx + x * x, b * sy + y * y, c * sz + z * z
            near, far = sx + x, sx + a
            x_dy, x_dz, y_dz = x_dy + sx * dy, x_dz + sx * dz, y_dz + sy * dz
            xx_dy, xx_dz, yy_dx = xx_dy + xx * dy, xx_dz + xx * dz, yy_dx + yy * dx
            yy_dz, zz_dx, zz_dy = yy_dz + yy * dz, zz_dx + zz * dx, zz_dy + zz * dy
            xy_dz += (near * y + far * b) * dz
            xz_dy += (near * z + far * c) * dy
            x, y, z = a, b, c
        end[0], end[1], end[2] = x, y, z
        second[0, 1], second[0, 2], second[1, 2] = x_dy / 2, x_dz / 2, y_dz / 2
        # third[i, k, j] is ∫xᵢxₖ dxⱼ.
        third[0, 0, 1], third[0, 0, 2], third[1, 1, 0] = xx_dy / 3, xx_dz / 3, yy_dx / 3
        third[1, 1, 2], third[2, 2, 0], third[2, 2, 1] = yy_dz / 3, zz_dx / 3, zz_dy / 3
        third[0, 1, 2] = third[1, 0, 2] = xy_dz / 6
        third[0, 2, 1] = third[2, 0, 1] = xz_dy / 6
        third[1, 2, 0] = third[2, 1, 0] = x * y * z - (xy_dz + xz_dy) / 6
        _complete(end, second, third, result[path])
    return result


@lean_kernel
def _complete(
    end: np.ndarray, second: np.ndarray, third: np.ndarray, terms: np.ndarray
) -> None:
    """Find the other integrals by parts, and write the terms."""
    for i in range(3):
        terms[i] = end[i]
        second[i, i] = end[i] ** 2 / 2
        third[i, i, i] = end[i] ** 3 / 3
        for j in range(3):
            if j < i:
                second[i, j] = end[i] * end[j] - second[j, i]
            if j != i:
                rest = (end[i] ** 2 * end[j] - third[i, i, j]) / 2
                third[i, j, i] = third[j, i, i] = rest
    for i in range(3):
        for j in range(3):
            terms[3 + 3 * i + j] = second[i, j]
            for k in range(3):
                terms[12 + 9 * i + 3 * j + k] = second[i, j] * end[k] - third[i, k, j]


@kernel
def _signatures(
    points: np.ndarray, offsets: np.ndarray, by_length: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    result = np.empty((len(by_length), starts[-1]))
    terms, step = np.empty((starts[-1], LANES)), np.empty((points.shape[1], LANES))
    carried = np.empty_like(terms)
    for first in range(0, len(by_length), LANES):
        paths = by_length[first : first + LANES]
        terms[:] = 0.0
        for segment in range(1, offsets[paths[-1] + 1] - offsets[paths[-1]]):
            step[:] = 0.0  # A step of zero leaves a finished path as it is.
            for lane in range(len(paths)):
                i = offsets[paths[lane]] + segment
                if i < offsets[paths[lane] + 1]:
                    for j in range(len(step)):
                        step[j, lane] = points[i, j] - points[i - 1, j]
            _append(terms, step, starts, carried)
        for lane in range(len(paths)):
            for term in range(len(terms)):
                result[paths[lane], term] = terms[term, lane]
    return result


@kernel
def _append(
    terms: np.ndarray, step: np.ndarray, starts: np.ndarray, carried: np.ndarray
) -> None:
    """Multiply by exp(step), as Chen's identity has it, in Horner's form."""
    width, lanes = step.shape
    for degree in range(len(starts) - 1, 0, -1):
        for j in range(width):
            for lane in range(lanes):
                carried[j, lane] = step[j, lane] * (1 / degree)
        for lower in range(1, degree):
            factor = 1 / (degree - lower)
            for word in range(starts[lower - 1], starts[lower]):
                for j in range(width):
                    longer = (word + 1) * width + j
                    for lane in range(lanes):
                        held = terms[word, lane] + carried[word, lane]
                        carried[longer, lane] = held * step[j, lane] * factor
        for word in range(starts[degree - 1], starts[degree]):
            for lane in range(lanes):
                terms[word, lane] += carried[word, lane]


@kernel
def jacobians(paths: np.ndarray, turns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The derivatives of the signatures of `paths`, on (path, term, direction).

    `turns` is how each step changes along each direction, on (step, coordinate,
    direction). This is `_append` with the product rule applied to each step.
    """
    width, n_directions = turns.shape[1:]
    slopes = np.zeros((len(paths), starts[-1], n_directions))
    terms, carried, step = np.empty(starts[-1]), np.empty(starts[-1]), np.empty(width)
    carried_slopes = np.empty(slopes.shape[1:])
    for path in range(len(paths)):
        terms[:] = 0.0
        for i in range(len(turns)):
            for j in range(width):
                step[j] = paths[path, i + 1, j] - paths[path, i, j]
            _append_slopes(
                terms, slopes[path], step, turns[i], starts, carried, carried_slopes
            )
    return slopes


@lean_kernel
def _append_slopes(
    terms: np.ndarray,
    slopes: np.ndarray,
    step: np.ndarray,
    turn: np.ndarray,
    starts: np.ndarray,
    carried: np.ndarray,
    carried_slopes: np.ndarray,
) -> None:
    width, n = turn.shape
    for degree in range(len(starts) - 1, 1, -1):
        for j in range(width):
            carried[j] = terms[j] + step[j] / degree
            for k in range(n):
                carried_slopes[j, k] = slopes[j, k] + turn[j, k] * (1 / degree)
        for lower in range(1, degree):
            factor = 1 / (degree - lower)
            for word in range(starts[lower - 1], starts[lower]):
                held, held_slopes = carried[word] * factor, carried_slopes[word]
                for j in range(width):
                    longer, by = (word + 1) * width + j, step[j] * factor
                    own, turned = slopes[longer], turn[j]
                    if lower + 1 == degree:
                        terms[longer] += held * step[j]
                        for k in range(n):
                            own[k] += held_slopes[k] * by + held * turned[k]
                    else:
                        carried[longer] = terms[longer] + held * step[j]
                        onward = carried_slopes[longer]
                        for k in range(n):
                            onward[k] = own[k] + held_slopes[k] * by + held * turned[k]
    for j in range(width):
        terms[j] += step[j]
        for k in range(n):
            slopes[j, k] += turn[j, k]
