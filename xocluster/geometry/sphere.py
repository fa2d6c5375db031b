"""Places and distances on the sphere."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from scipy.spatial import KDTree

EARTH_RADIUS = 6_371_000.0  # m
BREAK_DEGREES = 30  # The edge of a map is moved only if that saves this much width.


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Places as points on the unit sphere, along a new last axis."""
    north, east = np.radians(latitude), np.radians(longitude)
    across = np.cos(north)
    parts = across * np.cos(east), across * np.sin(east), np.sin(north)
    return np.stack(np.broadcast_arrays(*parts), -1)


def places(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latitude and longitude (−180 to 180) that vectors point to."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def kilometres(chord: np.ndarray) -> np.ndarray:
    """The distance along the Earth's surface between the ends of a unit chord."""
    return 2 * EARTH_RADIUS / 1000 * np.arcsin(np.minimum(chord / 2, 1))


def unbroken(longitude: xr.Variable) -> xr.Variable:
    """Longitudes moved by whole turns, so that no region is cut in two."""
    known = np.unique(longitude.values[~np.isnan(longitude.values)])
    turn = np.sort(known % 360)
    gaps = np.diff(turn, append=turn[:1] + 360)
    if not len(known) or np.ptp(known) <= 360 - gaps.max() + BREAK_DEGREES:
        return longitude
    west = turn[(gaps.argmax() + 1) % len(turn)]
    return (longitude - west) % 360 + west - 360 * (west > 180)


def place_tree(vectors: np.ndarray) -> tuple["KDTree", np.ndarray]:
    """A tree of the unit vectors that are known, and the row of each of its points.

    They are sorted, so that a tie falls to the same place however they were laid out.
    """
    from scipy.spatial import KDTree

    rows = np.flatnonzero(~np.isnan(vectors).any(axis=1))
    rows = rows[np.lexsort(vectors[rows].round(9).T)]
    return KDTree(vectors[rows]), rows
