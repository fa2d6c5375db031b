"""Where and when the profiles were taken: their floats, areas and seasons."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import COORDINATES, Names, Resolver, calendar_months
from xocluster.errors import warn
from xocluster.geometry import (
    EARTH_RADIUS,
    Columns,
    find_stacked_grid,
    place_tree,
    unit_vectors,
)

BOX_DEGREES = 10  # the side of the boxes that stand in for unknown platforms
LEAST_PLATFORMS = 3  # since a refit leaves out a third of them
LEAST_BOXES = 4  # With fewer, holding some out says little.
N_PERIODS = 10  # that stand in for platforms, if there are too few boxes

# Profiles share their area with those within about this part of the survey's radius.
# With half or twice as much, halves of the floats agree a little less.
NEIGHBOURHOOD = 0.07
LEAST_NEIGHBOURHOOD = 25_000 / EARTH_RADIUS  # radians: an eddy, or a station's scatter
CUBES_PER_REACH = 2  # that profiles are gathered in, to spare comparing every two
LONELIEST = 0.05  # this share weighs no more than the next, since fixes can be wrong

LATE_WINTER = (0, 1, 2)  # months from 0, in the north
SEASONAL_LAYER = 100  # dbar; a range that starts below this has no seasons to avoid
LEAST_TURNED = 10  # places that were seen in both seasons, and changed one way
SEASONAL_SHARE = 0.1  # of those places, that a regime must gain or lose to be told of
LONE_SHARE = 0.9  # of a regime, that one float must have to be told of
MANY_FLOATS = 10  # With fewer, it is no surprise that a float has a regime to itself.


def platforms_of(columns: Columns, names: Names | None) -> tuple[np.ndarray, str]:
    """A number for each profile's float, or what stands in for it; and which that is.

    Profiles from one float depend on one another, and so are left out together.
    """
    platforms = columns.platforms(names)
    if platforms and platforms[0].max() + 1 >= LEAST_PLATFORMS:
        return platforms
    latitude, longitude = _stamp(columns, "latitude"), _stamp(columns, "longitude")
    box = latitude // BOX_DEGREES * 360 + longitude % 360 // BOX_DEGREES
    if (codes := pd.factorize(box)[0]).max() + 1 >= LEAST_BOXES:
        return codes, f"{BOX_DEGREES}-degree box"
    ranks = pd.factorize(_stamp(columns, "time"), sort=True)[0]
    if ranks.max() + 1 >= N_PERIODS:
        return ranks * N_PERIODS // (ranks.max() + 1), "period"
    return np.arange(len(box)), "profile"


def _stamp(columns: Columns, quantity: str) -> np.ndarray:
    """Each profile's latitude, longitude or time; NaN if unknown."""
    stamp = columns.stamp(quantity)
    return _flat(columns, xr.Variable((), np.nan) if stamp is None else stamp)


def _flat(columns: Columns, variable: xr.Variable) -> np.ndarray:
    return variable.set_dims(columns.sizes).values.ravel()


def places_of(columns: Columns) -> np.ndarray:
    """Each profile's latitude and longitude, as two rows."""
    return np.array([_stamp(columns, q) for q in ("latitude", "longitude")], float)


def months_of(columns: Columns) -> np.ndarray | None:
    """Each profile's month from 0, or −1; None unless they have several times."""
    time = columns.stamp("time")
    if time is None or not time.ndim:
        return None
    time = time.compute()
    months = xr.Variable(time.dims, calendar_months(time))
    return _flat(columns, months.where(time.notnull(), -1))


def areas_of(columns: Columns) -> np.ndarray | None:
    """The area of each profile's cell, if the profiles are the columns of a grid."""
    if columns.is_table:
        return None
    names, dims = columns.source.names, tuple(columns.source.sample_sizes)
    measured = next((q for q in names if q not in (*COORDINATES, "profile")), None)
    grid, on_samples = find_stacked_grid(
        Resolver(columns.ds, [], names, dims), measured
    )
    return None if grid is None else _flat(columns, on_samples(grid.areas).fillna(0))


class Coverage:
    """The floats, places and months of the profiles at some flat `positions`."""

    def __init__(
        self,
        columns: Columns,
        positions: np.ndarray,
        names: Names | None,
        by_area: bool,
    ) -> None:
        platforms, self.resampled_by = platforms_of(columns, names)
        self.platforms = pd.factorize(platforms[positions])[0]
        self.vectors = unit_vectors(*places_of(columns)[:, positions])
        self.are_floats = self.resampled_by in columns.ds.variables
        self.time_ranks = pd.factorize(_stamp(columns, "time")[positions], sort=True)[0]
        months = months_of(columns)
        self.months = None if months is None else months[positions]
        areas = areas_of(columns) if by_area else None
        # What each profile counts for in a share; 1 unless it is a cell.
        self.cell_areas = np.ones(len(positions)) if areas is None else areas[positions]
        self.are_scattered = by_area and areas is None
        known = self.vectors[~np.isnan(self.vectors).any(axis=1)]
        apart = np.linalg.norm(known - known.sum(axis=0) / max(len(known), 1), axis=1)
        radius = np.median(apart) if len(known) else 0
        self.reach = max(NEIGHBOURHOOD * radius, LEAST_NEIGHBOURHOOD)

    def weights(self, kept: np.ndarray) -> np.ndarray:
        """The area that each `kept` profile stands for, with a mean of 1.

        Floats crowd in some seas, and would otherwise draw the regimes to them.
        """
        areas = self.cell_areas[kept]
        if self.are_scattered:
            bins, nearness = self._bins
            is_placed = bins[kept] >= 0
            own = bins[kept][is_placed]
            shared = 1 / (nearness @ np.bincount(own, minlength=nearness.shape[0]))[own]
            areas = np.full(len(is_placed), np.median(shared) if len(own) else 1.0)
            areas[is_placed] = shared
            areas = areas.clip(None, np.quantile(areas, 1 - LONELIEST))
        return areas / areas.mean()

    @cached_property
    def _bins(self) -> tuple[np.ndarray, Any]:
        """Each profile's small cube of space, or −1; and how near every two are."""
        from scipy.spatial import KDTree

        is_placed = ~np.isnan(self.vectors).any(axis=1)
        points = self.vectors[is_placed] / self.reach
        corners = np.rint(points * CUBES_PER_REACH)
        own = np.unique(corners, axis=0, return_inverse=True)[1].ravel()
        bins = np.full(len(is_placed), -1)
        bins[is_placed] = own
        # A cube stands at its profiles' mean, so that its edges hardly matter.
        sums = np.column_stack([np.bincount(own, axis) for axis in points.T])
        tree = KDTree(sums / np.bincount(own)[:, None])
        nearness = tree.sparse_distance_matrix(tree, 3, output_type="coo_matrix")
        nearness.data = np.exp(-(nearness.data**2) / 2)
        return bins, nearness

    def neighbours(self, n: int) -> np.ndarray:
        """For each of the first `n` profiles, the nearest of them; in time, if tied."""
        from scipy.spatial import KDTree

        vectors, ranks = np.nan_to_num(self.vectors[:n]), self.time_ranks[:n]
        # The profiles are shuffled, so their own order settles the last ties by chance.
        in_turn = np.argsort(np.argsort(ranks, kind="stable")) / len(ranks)
        points = np.column_stack([vectors, 1e-6 * in_turn])
        return KDTree(points).query(points, [2])[1][:, 0]

    def warn_of_lone_floats(self, labels: np.ndarray) -> None:
        """Warn of regimes that one float makes up, since its sensor may be at fault."""
        if not self.are_floats or self.platforms.max() + 1 < MANY_FLOATS:
            return
        counts = np.zeros((labels.max() + 1, self.platforms.max() + 1))
        np.add.at(counts, (labels, self.platforms), 1)
        if lone := np.flatnonzero(counts.max(1) > LONE_SHARE * counts.sum(1)).tolist():
            warn(
                f"Each of the regimes {lone} comes from one float. Check its sensors, "
                "and drop it if they have drifted."
            )

    def warn_of_seasons(self, labels: np.ndarray, top: float) -> None:
        """Warn if the places of one regime in summer have another in winter."""
        if self.months is None or top >= SEASONAL_LAYER:
            return
        months = (self.months + 6 * (self.vectors[:, 2] < 0)) % 12
        is_used = (self.months >= 0) & ~np.isnan(self.vectors).any(1)
        in_winter = is_used & np.isin(months, LATE_WINTER)
        in_summer = is_used & np.isin(months - 6, LATE_WINTER)
        tree, rows = place_tree(self.vectors[in_winter])
        _, nearest = tree.query(
            self.vectors[in_summer], distance_upper_bound=2 * self.reach
        )
        if not (is_paired := nearest < len(rows)).any():
            return
        pairs = np.zeros((labels.max() + 1,) * 2)
        seasons = (
            labels[in_summer][is_paired],
            labels[in_winter][rows[nearest[is_paired]]],
        )
        np.add.at(pairs, seasons, 1 / np.count_nonzero(is_paired))
        # Eddies carry places both ways alike, so only the net change is the seasons'.
        turned = pairs - pairs.T
        lost = turned.sum(axis=1)
        lost *= lost > pairs.sum(axis=1) / 2
        if lost.max() > max(SEASONAL_SHARE, LEAST_TURNED / np.count_nonzero(is_paired)):
            summer = lost.argmax()
            warn(
                f"Regimes {summer} and {turned[summer].argmax()} look like one water "
                "in two seasons: the first in summer, and the second in winter. To "
                "divide the water by place alone, start pressure_range below the "
                "seasonal layer, as in (200, 1000)."
            )
