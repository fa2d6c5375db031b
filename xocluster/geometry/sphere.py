"""Places and distances on the sphere."""

import numpy as np
import xarray as xr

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
