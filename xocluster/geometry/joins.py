"""Gaps, which part neighbouring cells of a grid, and folds, which join distant ones."""

from functools import partial
from typing import NamedTuple

import numpy as np

# A step this many times as long as those around it crosses a dropped row or column.
GAP_STEPS = 1.8
STEPS_AROUND = 3  # on each side
LEAST_RECURRING = 4  # times, for odd steps to be a pattern and not gaps
# Cells across a seam or a fold meet if they lie within this many steps of each other.
SEAM_STEPS = 1.5
COINCIDING = 0.05  # steps, within which two cells are one
LEAST_MEETING = 4  # probed cells that must meet their images across a fold
LEAST_SHARE = 0.8  # of the cells along a gap or a fold, that must show it
N_PROBES = 16  # lines that are searched for gaps


def usual_steps(steps: np.ndarray, *, is_ring: bool = False) -> np.ndarray:
    """The lengths of an axis's steps, where a gap counts as a step like those near."""
    if len(steps) < 2:
        return steps
    padded = (
        np.pad(steps, STEPS_AROUND, "wrap")
        if is_ring
        else np.pad(steps.astype(float), STEPS_AROUND, constant_values=np.nan)
    )
    windows = np.lib.stride_tricks.sliding_window_view(padded, STEPS_AROUND)
    # The lower median, so that a gap near an end is not judged by the next gap.
    n_known = np.count_nonzero(~np.isnan(windows), axis=1)
    medians = np.sort(windows)[np.arange(len(windows)), (n_known - 1) // 2]
    around = np.fmax(medians[: len(steps)], medians[-len(steps) :])
    if not is_ring:  # where steps may also grow towards an end
        around[[0, -1]] = np.fmax(around[[0, -1]], steps[[1, -2]])
    # Two steps hardly show what is usual.
    is_gap = (steps > GAP_STEPS ** (1 + (len(steps) == 2)) * around) & (around > 0)
    # Picking the nearest cells at a new spacing doubles a step at regular intervals.
    doubled = np.flatnonzero(is_gap & (steps < 2.2 * around))
    if (
        len(doubled) >= LEAST_RECURRING
        and np.ptp(np.diff(doubled)) <= np.diff(doubled).min()
    ):
        is_gap[doubled] = False
    return np.where(is_gap, around, steps)


def gaps_along(vectors: np.ndarray, axis: int, *, is_ring: bool) -> np.ndarray:
    """For each row or column, whether the next is no neighbour of it."""
    lines = np.moveaxis(vectors, axis, 1)
    lines = lines[:: len(lines) // N_PROBES + 1]
    lengths = np.linalg.norm(np.roll(lines, -1, axis=1) - lines, axis=-1)
    lengths = np.where(lengths > 0, lengths, np.nan)[:, : None if is_ring else -1]
    is_long = [steps > usual_steps(steps, is_ring=is_ring) for steps in lengths]
    # Blanked land makes long steps too, but a gap runs through the whole grid.
    is_gap = np.sum(is_long, axis=0) > LEAST_SHARE * np.sum(lengths > 0, axis=0)
    return is_gap if is_ring else np.r_[is_gap, True]


class Fold(NamedTuple):
    """A tripolar grid's northern edge, beyond which its own rows go on, mirrored.

    Cell (row, column) is also cell ``(pivot - row, mirror[column])``.
    """

    pivot: int
    mirror: np.ndarray  # −1 where the other side was cut off

    def repeats(self, n_rows: int) -> np.ndarray:
        """The cells that the grid holds a second time."""
        row, column = np.ogrid[:n_rows, : len(self.mirror)]
        is_later = (2 * row > self.pivot) | (
            (2 * row == self.pivot) & (column > self.mirror)
        )
        return is_later & (self.mirror >= 0)


def find_fold(vectors: np.ndarray, *, wraps: bool) -> Fold | None:
    """The fold along the last row of cells, if that row runs back along itself."""
    n_rows, n_columns = vectors.shape[:2]
    if n_rows < 3:
        return None
    columns = np.arange(n_columns)
    probes = columns[:: n_columns // (4 * N_PROBES) + 1]
    # Models repeat two rows, one, half of one, or none.
    for pivot in range(2 * n_rows - 4, 2 * n_rows):
        meet = partial(_meet, vectors, pivot)
        apart = meet(probes[:, None], columns[None])
        # A column and its mirror image have the same sum all along the fold.
        sums = (probes + apart.argmin(axis=1))[np.isfinite(apart.min(axis=1))]
        if len(sums) < LEAST_MEETING:
            continue
        mirror = np.bincount(sums % n_columns if wraps else sums).argmax() - columns
        mirror = mirror % n_columns if wraps else mirror
        has_twin = (mirror >= 0) & (mirror < n_columns)
        if np.isfinite(meet(columns[has_twin], mirror[has_twin])).mean() >= LEAST_SHARE:
            return Fold(pivot, np.where(has_twin, mirror, -1))
    return None


def _meet(
    vectors: np.ndarray, pivot: int, columns: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """How far the last row's cells are from their images; infinite for no image.

    An image coincides with its cell, or is its neighbour if no row repeats; and the
    columns of the two run towards each other.
    """
    last = len(vectors) - 1
    row = min(pivot - last, last)
    heading = vectors[last, columns] - vectors[last - 1, columns]
    their_heading = vectors[row, others] - vectors[max(row - 1, 0), others]
    apart = np.linalg.norm(vectors[last, columns] - vectors[row, others], axis=-1)
    reach = np.linalg.norm(heading, axis=-1) * (
        SEAM_STEPS if pivot > 2 * last else COINCIDING
    )
    is_facing = np.sum(heading * their_heading, axis=-1) < 0
    return np.where(is_facing & (apart <= reach), apart, np.inf)
