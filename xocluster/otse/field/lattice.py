"""A grid laid out so that cells that are side by side are neighbours on the sphere."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from xocluster.otse.field.fields import Geometry

BLANK = -1


@dataclass(frozen=True)
class Sheet:
    """The sorted cells, with blank lines in each gap and copies beyond a fold.

    A grid with neither is its own sheet, and nothing is copied.
    """

    cells: np.ndarray | None = None  # the flat number of the cell at each place
    homes: np.ndarray | None = None  # the flat number of each cell's own place

    @classmethod
    def of(cls, geometry: "Geometry", margin: int) -> Self:
        """One on which a reach of `margin` cells crosses no gap, and spans the fold."""
        (n_rows, n_columns), fold = geometry.areas.shape, geometry.fold
        if fold is None and not any(map(len, geometry.gaps)):
            return cls()
        cells = own = np.arange(n_rows * n_columns).reshape(n_rows, n_columns)
        if fold is not None:
            rows = np.arange(n_rows + margin)
            last_gap = geometry.gaps[0].max(initial=0)
            twins = (fold.pivot - rows[:, None]) * n_columns + fold.mirror
            twins[(twins < last_gap * n_columns) | (fold.mirror < 0)] = BLANK
            cells = np.pad(own, [(0, margin), (0, 0)], constant_values=BLANK)
            cells = np.where(fold.repeats(len(rows)), twins, cells)
            own = np.where(cells[:n_rows] == BLANK, own, cells[:n_rows])
        places = []
        for axis, gaps in enumerate(geometry.gaps):
            positions = np.arange(own.shape[axis])
            places.append(
                positions + margin * np.searchsorted(gaps, positions, "right")
            )
            cells = np.insert(cells, np.repeat(gaps, margin), BLANK, axis)
        return cls(
            cells, (places[0][:, None] * cells.shape[1] + places[1]).ravel()[own]
        )

    def spread(self, values: np.ndarray, blank: float) -> np.ndarray:
        """Sorted values on (…, row, column), laid out on the sheet."""
        if self.cells is None:
            return values
        spread = values.reshape(*values.shape[:-2], -1).take(self.cells, -1)
        spread[..., self.cells == BLANK] = blank
        return spread

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Values on the sheet, back on the sorted cells."""
        if self.homes is None:
            return values
        return values.reshape(*values.shape[:-2], -1).take(self.homes, -1)

    @property
    def copies(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat places that repeat a cell, and those cells' own."""
        if self.cells is None or self.homes is None:
            return np.empty(0, int), np.empty(0, int)
        places = np.flatnonzero(self.cells != BLANK)
        homes = self.homes.ravel()[self.cells.ravel()[places]]
        return places[places != homes], homes[places != homes]
