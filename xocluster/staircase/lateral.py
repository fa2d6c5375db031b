"""The lateral density ratio: βδS/αδΘ along a layer, the paper's Eq. 3.2."""

import gsw
import numpy as np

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
    found = [
        _with_error(x[rows], y[rows])
        for x, y, rows in zip(haline, thermal, present, strict=True)
    ]
    return np.reshape(found, (-1, 2)).T


def _total_slope(haline: np.ndarray, thermal: np.ndarray) -> float:
    """Δhaline/Δthermal along the total-least-squares line."""
    if len(haline) < 2 or not np.ptp(thermal):
        return np.nan
    (across, mixed), (_, along) = np.cov(haline - haline[0], thermal)
    return float(np.tan(np.arctan2(2 * mixed, along - across) / 2))


def _with_error(haline: np.ndarray, thermal: np.ndarray) -> tuple[float, float]:
    """The total slope and its error; NaN if the points do not fix a line.

    That slope takes both axes to be as noisy, and noise in salinity alone steepens it
    without limit. So the error reaches to the far end of the ordinary slope's interval.
    """
    from scipy.special import stdtrit

    if len(np.unique(thermal)) < N_PARTS:
        return np.nan, np.nan
    thermal, haline = np.unique(np.c_[thermal, haline], axis=0).T
    # Neighbours on the track share their errors, and are alike in temperature too.
    part = np.arange(len(thermal)) * N_PARTS // len(thermal)
    others = [
        _ordinary_slope(haline[part != k], thermal[part != k]) for k in range(N_PARTS)
    ]
    reach = stdtrit(N_PARTS - 1, 0.975) * np.sqrt(N_PARTS - 1) * np.std(others)
    ratio = _total_slope(haline, thermal)
    error = abs(ratio - _ordinary_slope(haline, thermal)) + reach
    is_known = error <= max(MOST_ERROR, MOST_SHARE * abs(ratio))
    return (ratio, error) if is_known else (np.nan, np.nan)


def _ordinary_slope(haline: np.ndarray, thermal: np.ndarray) -> float:
    (_, mixed), (_, along) = np.cov(haline - haline[0], thermal)
    return mixed / along
