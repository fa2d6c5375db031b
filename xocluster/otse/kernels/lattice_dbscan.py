"""DBSCAN for points evenly spaced along lines, with no neighbour lists.

A line is a row of a grid, or a profile on common levels. Each line lists those
within reach and how far along them it reaches, so counting is a stencil sum, and
linking joins whole runs of core points. A point's class is 0 if it is no candidate,
and else 1 or 2. The two classes are clustered apart, in one pass.
"""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import kernel, lean_kernel
from xocluster.kernels.union_find import find_root

NOISE = -1
# One integer counts both classes, the second in its upper half.
CLASS_BITS = 32
CLASS_MASK = 2**CLASS_BITS - 1


class Reach(NamedTuple):
    """Line i reaches ``lines[starts[i]:starts[i + 1]]``, itself among them."""

    starts: np.ndarray
    lines: np.ndarray
    widths: np.ndarray  # points to either side
    wraps: bool


def reach_of_pairs(
    line: np.ndarray,
    other: np.ndarray,
    squared: np.ndarray,
    n_lines: int,
    eps: float,
    wraps: bool,
) -> Reach:
    """From pairs of lines, by rising `line`, and their squared distances."""
    widths = np.sqrt(np.maximum(eps**2 - squared, 0) + 1e-9).astype(np.int32)
    starts = np.searchsorted(line, np.arange(n_lines + 1))
    return Reach(starts, other.astype(np.int32), widths, wraps)


def grid_reach(n_levels: int, n_rows: int, eps: float, wraps: bool) -> Reach:
    """For the rows of a grid, level by level."""
    shifts = np.mgrid[-int(eps) : int(eps) + 1, -int(eps) : int(eps) + 1].reshape(2, -1)
    down, north = shifts[:, (shifts**2).sum(axis=0) <= eps**2 + 1e-9]
    n_lines, squared = n_levels * n_rows, down**2 + north**2
    level, row = np.divmod(np.arange(n_lines, dtype=np.int32)[:, None], n_rows)
    inside = (-level <= down) & (down < n_levels - level)
    inside &= (-row <= north) & (north < n_rows - row)
    line, shift = np.nonzero(inside)
    other = line + (down * n_rows + north)[shift]
    return reach_of_pairs(line, other, squared[shift], n_lines, eps, wraps)


@kernel
def core_points(classes: np.ndarray, reach: Reach, min_points: int) -> np.ndarray:
    """The classes of points with `min_points` of their own class within reach."""
    n_lines, length = classes.shape
    cores, counts = np.zeros_like(classes), np.empty(length, dtype=np.int64)
    is_used = np.array([classes[line].any() for line in range(n_lines)])
    for line in range(n_lines):
        if not is_used[line]:
            continue
        counts[:] = 0
        for pair in range(reach.starts[line], reach.starts[line + 1]):
            if not is_used[reach.lines[pair]]:
                continue
            other, width = classes[reach.lines[pair]], reach.widths[pair]
            # Round a short ring, no point may be met twice.
            back = min(width, (length - 1) // 2 if reach.wraps else length - 1)
            ahead = min(width, length // 2 if reach.wraps else length - 1)
            for shift in range(-back, ahead + 1):
                cut = shift % length
                if shift >= 0 or reach.wraps:
                    _add(counts[: length - cut], other[cut:])
                if shift < 0 or reach.wraps:
                    _add(counts[length - cut :], other[:cut])
        for i in range(length):
            is_second = classes[line, i] == 2
            count = counts[i] >> CLASS_BITS if is_second else counts[i] & CLASS_MASK
            cores[line, i] = classes[line, i] * (count >= min_points)
    return cores


@kernel
def _add(counts: np.ndarray, classes: np.ndarray) -> None:
    for i in range(len(counts)):
        counts[i] += (classes[i] & 1) + ((classes[i] & 2) << (CLASS_BITS - 1))


@kernel
def link_cores(
    cores: np.ndarray,
    reach: Reach,
    copies: np.ndarray,
    originals: np.ndarray,
    n_levels: int,
) -> np.ndarray:
    """Each core point's cluster, in the order of their first points; else `NOISE`.

    On each level, the points at the flat `copies` are those at the `originals`.
    """
    n_lines, length = cores.shape
    runs, starts = _number_runs(cores)
    spans = _spans(cores, runs, starts[-1])
    parent, turns = np.arange(len(spans)).astype(np.int32), int(reach.wraps)
    for line in range(n_lines):
        for pair in range(reach.starts[line], reach.starts[line + 1]):
            other, width = reach.lines[pair], reach.widths[pair]
            if other < line:
                continue
            for turn in range(-turns, turns + 1):
                _link_lines(spans, starts, parent, line, other, width, turn * length)
    for level in runs.reshape(n_levels, -1):
        for place, copy in enumerate(copies):
            if level[copy] != NOISE:
                _join(parent, level[copy], level[originals[place]])
    n_clusters = 0
    for run in range(len(spans)):  # A parent comes earlier, and so is numbered by now.
        is_first = parent[run] == run
        parent[run] = n_clusters if is_first else parent[parent[run]]
        n_clusters += is_first
    renumber(runs, parent)
    return runs


@lean_kernel
def _join(parent: np.ndarray, run: int, other_run: int) -> None:
    a, b = find_root(parent, run), find_root(parent, other_run)
    parent[max(a, b)] = min(a, b)


@kernel
def _number_runs(cores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's run, and the number at which each line's runs start."""
    runs, starts = np.empty(cores.shape, np.int32), np.zeros(len(cores) + 1, np.int64)
    n_runs = 0
    for line in range(len(cores)):
        before = 0
        for i in range(cores.shape[1]):
            n_runs += (cores[line, i] != 0) & (cores[line, i] != before)
            before = cores[line, i]
            runs[line, i] = n_runs - 1 if before else NOISE
        starts[line + 1] = n_runs
    return runs, starts


@kernel
def _spans(cores: np.ndarray, runs: np.ndarray, n_runs: int) -> np.ndarray:
    """Each run's first point, last point and class."""
    spans, latest = np.empty((n_runs, 3), np.int32), NOISE
    for line in range(len(cores)):
        for i in range(cores.shape[1]):
            if not cores[line, i]:
                continue
            if runs[line, i] != latest:
                latest = runs[line, i]
                spans[latest, 0], spans[latest, 2] = i, cores[line, i]
            spans[latest, 1] = i
    return spans


@lean_kernel
def _link_lines(
    spans: np.ndarray,
    starts: np.ndarray,
    parent: np.ndarray,
    line: int,
    other: int,
    width: int,
    shift: int,
) -> None:
    """Join the runs of two lines that come within `width`, once one is shifted."""
    first, end = starts[other], starts[other + 1]
    for run in range(starts[line], starts[line + 1]):
        while first < end and spans[first, 1] + shift < spans[run, 0] - width:
            first += 1
        for other_run in range(first, end):
            if spans[other_run, 0] + shift > spans[run, 1] + width:
                break
            if spans[other_run, 2] == spans[run, 2]:
                _join(parent, run, other_run)


@kernel
def renumber(labels: np.ndarray, numbers: np.ndarray) -> None:
    """Put ``numbers[label]`` in place of each label that is not negative."""
    flat = labels.reshape(-1)
    for i in range(len(flat)):
        if flat[i] >= 0:
            flat[i] = numbers[flat[i]]


@kernel
def attach_borders(
    labels: np.ndarray, classes: np.ndarray, cores: np.ndarray, reach: Reach
) -> None:
    """Give every other candidate the lowest label of the core points in reach."""
    n_lines, length = labels.shape
    for line in range(n_lines):
        for i in range(length):
            if not classes[line, i] or cores[line, i]:
                continue
            for pair in range(reach.starts[line], reach.starts[line + 1]):
                other, width = reach.lines[pair], reach.widths[pair]
                for near in range(i - width, i + width + 1):
                    if not 0 <= near < length:
                        if not reach.wraps:
                            continue
                        near %= length
                    label = labels[other, near]
                    is_alike = cores[other, near] == classes[line, i]
                    if is_alike and not 0 <= labels[line, i] <= label:
                        labels[line, i] = label


def ranks(
    labels: np.ndarray,
    thickness: np.ndarray,
    areas: np.ndarray,
    limits: np.ndarray,
    min_size: int,
) -> np.ndarray:
    """Each label's place by falling volume, or `NOISE` if it has too few cells.

    A cell counts for less as its limit is below that at the top of its column, so that
    a weak layer comes after a strong one. Volumes that round alike stay in their order.
    """
    volumes, counts = np.zeros((2, labels.max() + 1))
    _add_cells(labels, thickness, areas, limits, volumes, counts)
    order = np.argsort(-volumes.astype(np.float32), kind="stable")
    kept, places = order[counts[order] >= min_size], np.full(len(order), NOISE, "i4")
    places[kept] = np.arange(len(kept))
    return places


@kernel
def _add_cells(
    labels: np.ndarray,
    thickness: np.ndarray,
    areas: np.ndarray,
    limits: np.ndarray,
    volumes: np.ndarray,
    counts: np.ndarray,
) -> None:
    for k in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            for i in range(labels.shape[2]):
                if labels[k, j, i] >= 0:
                    share = min(limits[k, j, i] / limits[0, j, i], 1.0) ** 2
                    volumes[labels[k, j, i]] += share * thickness[k, j, i] * areas[j, i]
                    counts[labels[k, j, i]] += 1
