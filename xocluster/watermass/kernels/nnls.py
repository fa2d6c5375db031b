"""Least squares under sign constraints, by Lawson and Hanson's active set.

It minimises xᵀGx − 2cᵀx for small G. The factors of the free columns grow by a
row as each joins, and nothing is allocated while solving.
"""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import ZERO, lean_kernel

# A pivot below this share of its diagonal marks a column that depends on others.
DEPENDENT = 1e-13
ROUNDING = 1e-15


class Workspace(NamedTuple):
    """A problem and its solution so far."""

    gram: np.ndarray
    target: np.ndarray  # c
    signs: np.ndarray  # +1 or −1 for each unknown; 0 holds it at zero
    x: np.ndarray
    free: np.ndarray  # the columns not held at zero, in the order that they joined
    lower: np.ndarray  # L of their LDLᵀ
    pivots: np.ndarray  # the reciprocals of D
    forward: np.ndarray  # L⁻¹c
    trial: np.ndarray
    gains: np.ndarray


def workspace(n_unknowns: int) -> Workspace:
    """Room to solve problems of this size."""
    square, line = (n_unknowns, n_unknowns), n_unknowns
    shapes = (square, line, line, line, line, square, line, line, line, line)
    arrays = [np.zeros(shape) for shape in shapes]
    arrays[4] = arrays[4].astype(np.uint32)
    return Workspace(*arrays)


@lean_kernel
def extend(w: Workspace, size: int, column: int, least: float) -> bool:
    """Make `column` the next free one, unless it depends on the `size` before it."""
    pivot, value = w.gram[column, column], w.target[column]
    for i in range(size):
        product = w.gram[column, w.free[i]]
        for j in range(i):
            product -= w.trial[j] * w.lower[i, j]
        w.trial[i] = product
        w.lower[size, i] = product * w.pivots[i]
        pivot -= product * w.lower[size, i]
        value -= w.lower[size, i] * w.forward[i]
    if not pivot > least * w.gram[column, column]:
        return False
    w.free[size], w.pivots[size], w.forward[size] = column, 1 / pivot, value
    return True


@lean_kernel
def solve(w: Workspace, size: int) -> int:
    """Go on from `size` free columns to the optimum; give their number there."""
    n = len(w.x)
    for i in range(size):
        if w.x[w.free[i]] * w.signs[w.free[i]] <= 0:  # its sign has been changed
            size = _descend(w, _drop(w, size, i))
            break
    for _ in range(6 * n):
        scale = 0.0
        for j in range(n):
            w.gains[j] = w.target[j]
        for i in range(size):
            column = w.free[i]
            value = w.x[column]
            scale += abs(value) * w.gram[column, column]
            for j in range(n):
                w.gains[j] -= w.gram[column, j] * value
        for j in range(n):
            w.gains[j] *= w.signs[j] if w.x[j] == 0 else 0.0
        while True:
            best, most = ZERO - 1, ROUNDING * scale
            for j in range(n):
                # Among equal gains, as at the start, the shortest column fits best.
                if w.gains[j] > most or (
                    w.gains[j] == most
                    and best >= 0
                    and w.gram[j, j] < w.gram[best, best]
                ):
                    best, most = j, w.gains[j]
            if best < 0:
                return size
            if extend(w, size, best, DEPENDENT) and w.forward[size] * w.signs[best] > 0:
                break
            w.gains[best] = 0.0
        size = _descend(w, size + 1)
    return size


@lean_kernel
def _descend(w: Workspace, size: int) -> int:
    """Move to the free columns' optimum, dropping those that reach zero on the way."""
    while True:
        step, blocking = 1.0, ZERO - 1
        for i in range(size - 1, -1, -1):
            value = w.forward[i] * w.pivots[i]
            for j in range(i + 1, size):
                value -= w.lower[j, i] * w.trial[j]
            w.trial[i], now = value, w.x[w.free[i]]
            if value * w.signs[w.free[i]] <= 0 and now / (now - value) <= step:
                step, blocking = now / (now - value), i
        for i in range(size):
            w.x[w.free[i]] += step * (w.trial[i] - w.x[w.free[i]])
        if blocking < 0:
            return size
        size = _drop(w, size, blocking)


@lean_kernel
def _drop(w: Workspace, size: int, first: int) -> int:
    """Hold the free column `first` at zero, and any later one of the wrong sign."""
    w.x[w.free[first]], kept = 0.0, first
    for i in range(first + 1, size):
        column = w.free[i]
        if w.x[column] * w.signs[column] >= 0 and extend(w, kept, column, DEPENDENT):
            kept += 1
        else:
            w.x[column] = 0.0
    return kept
