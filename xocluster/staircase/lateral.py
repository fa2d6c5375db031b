"""The lateral density ratio: βδS/αδΘ along a layer, the paper's Eq. 3.2."""

from collections.abc import Callable

import gsw
import numpy as np

from xocluster.cf import comparable_times
from xocluster.staircase.casts import find_instruments
from xocluster.staircase.features import SALINITY, TEMPERATURE
from xocluster.staircase.layers import Layers

N_PARTS = 5  # of a layer's profiles, which are left out in turn
# A ratio is unknown if its error is over both this much and this share of it.
MOST_ERROR, MOST_SHARE = 1.0, 0.5


def published_ratios(layers: Layers) -> np.ndarray:
    """Each layer's ratio through all its points, with α and β taken at each."""
    salinity, temperature = layers.values(SALINITY), layers.values(TEMPERATURE)
    _, alpha, beta = gsw.specvol_alpha_beta(
        gsw.SR_from_SP(salinity), temperature, layers.values("pressure")
    )
    haline, thermal = beta * salinity, alpha * temperature
    members = (layers.columns == column for column in range(len(layers.clusters)))
    return np.array([_total_slope(haline[each], thermal[each]) for each in members])


def lateral_ratios(layers: Layers) -> np.ndarray:
    """The ratios through each profile's layer means, and their errors, as two rows."""
    salinity, temperature, pressure = map(
        layers.means, (SALINITY, TEMPERATURE, "pressure")
    )
    _, alpha, beta = gsw.specvol_alpha_beta(
        gsw.SR_from_SP(salinity), temperature, pressure
    )
    # gsw's β is per g/kg, so the salinity that it multiplies is too.
    haline = (beta * gsw.SR_from_SP(layers.profile_means(SALINITY))).T
    thermal = (alpha * layers.profile_means(TEMPERATURE)).T
    present = layers.profile_sums(layers.is_trusted).T > 0
    time = layers.profiles.stamp("time")
    seconds = (
        np.full(len(layers.profiles), np.nan)
        if time is None
        else comparable_times(time).values
    )
    instrument = find_instruments(layers.ds, layers.profiles, layers.given.names)[0]
    found = [
        _with_error(x[rows], y[rows], seconds[rows], instrument[rows])
        for x, y, rows in zip(haline, thermal, present, strict=True)
    ]
    return np.reshape(found, (-1, 2)).T


def _total_slope(haline: np.ndarray, thermal: np.ndarray) -> float:
    """Δhaline/Δthermal along the total-least-squares line."""
    if len(haline) < 2 or not np.ptp(thermal):
        return np.nan
    (across, mixed), (_, along) = np.cov(haline - haline[0], thermal)
    return float(np.tan(np.arctan2(2 * mixed, along - across) / 2))


def _with_error(
    haline: np.ndarray, thermal: np.ndarray, seconds: np.ndarray, instrument: np.ndarray
) -> tuple[float, float]:
    """The total slope and its error; NaN if the points do not fix a line.

    Noise in salinity steepens that slope without limit, but not the ordinary one. A
    sensor's drift or offset tilts both, but hardly that of the unsteady changes from
    cast to cast. So the error reaches to the far ends of those two slopes' intervals.
    """
    if len(np.unique(thermal)) < N_PARTS:
        return np.nan, np.nan
    in_turn = np.lexsort((haline, thermal, seconds))
    points = np.c_[thermal, haline][in_turn]
    originals = np.sort(np.unique(points, axis=0, return_index=True)[1])
    points, kept = points[originals], in_turn[originals]
    changes = _unsteady_changes(points, seconds[kept], instrument[kept])
    ratio = _total_slope(points[:, 1], points[:, 0])
    ends = _interval(_slope_through_mean, points)
    if len(changes) >= N_PARTS:
        ends = np.r_[ends, _interval(_slope_through_zero, changes)]
    error = np.abs(ends - ratio).max()
    is_known = error <= max(MOST_ERROR, MOST_SHARE * abs(ratio))
    return (ratio, error) if is_known else (np.nan, np.nan)


def _unsteady_changes(
    points: np.ndarray, seconds: np.ndarray, instrument: np.ndarray
) -> np.ndarray:
    """The changes between each instrument's casts, less their steady rate in time.

    A steady drift in salinity cannot be told from a ratio where the water also warms
    steadily, so only what is left says anything.
    """
    found = [np.empty((0, 2))]
    for each in np.unique(instrument):
        own = (instrument == each) & ~np.isnan(seconds)
        changes, waits = np.diff(points[own], axis=0), np.diff(seconds[own])[:, None]
        if len(changes) > 1:
            found.append(changes - waits @ np.linalg.lstsq(waits, changes, None)[0])
    return np.concatenate(found)


def _slope_through_zero(points: np.ndarray) -> float:
    x, y = points.T
    return x @ y / (x @ x) if x.any() else np.nan


def _slope_through_mean(points: np.ndarray) -> float:
    return _slope_through_zero(points - points.mean(axis=0))


def _interval(slope: Callable[[np.ndarray], float], points: np.ndarray) -> np.ndarray:
    """The 95% interval of a slope through (thermal, haline) rows, by the jackknife."""
    from scipy.special import stdtrit

    # Neighbours on the track share their errors, and are alike in temperature too.
    points = points[np.argsort(points[:, 0], kind="stable")]
    part = np.arange(len(points)) * N_PARTS // len(points)
    spread = np.std([slope(points[part != each]) for each in range(N_PARTS)])
    reach = stdtrit(N_PARTS - 1, 0.975) * np.sqrt(N_PARTS - 1) * spread
    return slope(points) + np.array([-reach, reach])
