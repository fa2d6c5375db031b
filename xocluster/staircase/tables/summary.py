"""The table with a row for each layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gsw
import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES, comparable_times
from xocluster.results import NOT_ANALYSED, as_dataset, cluster_coordinate, described
from xocluster.staircase.anomaly import Mixing
from xocluster.staircase.hydrography import SALINITY, TEMPERATURE, salinity_ends
from xocluster.staircase.layers.casts import find_instruments
from xocluster.staircase.tables.by_profile import Layers

OUTLIER_Z = 2
PROPERTIES = {"pressure": "dbar", TEMPERATURE: "K", SALINITY: "1"}  # units of spread


def summary(layers: Layers) -> xr.Dataset:
    """The table along `cluster`."""

    column, counts = partial(described, "cluster"), layers.profile_counts
    thickness = layers.profile_extent()["thickness"]
    table = {
        "n_samples": column(counts.sum(axis=0, dtype=np.int32), "samples in the layer"),
        "n_points": column(counts.sum(axis=0, dtype=np.int32), "points in the layer"),
        "n_profiles": column(
            (counts > 0).sum(axis=0, dtype=np.int32), "profiles that hold the layer"
        ),
        "support": column(
            support(layers),
            "share that hold the layer, of the profiles at its salinity",
        ),
        "thickness": column(np.nanmean(thickness, axis=0), "mean thickness", "dbar"),
    }
    for quantity, units in PROPERTIES.items():
        values = layers.grouped(quantity)
        name = QUANTITIES[quantity].long_name
        means, spread = values.mean().to_numpy(), values.std(ddof=0).to_numpy()
        table[quantity] = xr.Variable("cluster", means, QUANTITIES[quantity].attrs)
        table[f"{quantity}_std"] = column(
            spread, f"standard deviation of {name}", units
        )
        table[f"{quantity}_inter_cluster_range"] = column(
            (values.max() - values.min()).to_numpy()
            / _nearest_neighbour_gaps(layers, means),
            f"inter-cluster range of {name}",
        )
    published = published_ratios(layers)
    outlier = _is_outlier(table[f"{SALINITY}_inter_cluster_range"].values)
    outlier |= _is_outlier(published)
    ratio, error = lateral_ratios(layers)
    table |= {
        "lateral_density_ratio": column(ratio, "lateral density ratio"),
        "lateral_density_ratio_error": column(
            error, "cautious error of the lateral density ratio"
        ),
        "lateral_density_ratio_published": column(
            published, "lateral density ratio with α and β taken at each point"
        ),
        "gradient_ratio": column(
            Mixing(layers.points).gradient_ratios(layers.labels, layers.clusters),
            "temperature gradient inside the layer over the smoothed one",
        ),
        "outlier": xr.Variable(
            "cluster",
            outlier,
            {"long_name": "outlier in the salinity range or the published ratio"},
        ),
    }
    fit = _quadratic_fit(table["pressure"].values[~outlier], published[~outlier])
    attrs = fit | layers.given.provenance()
    coords = {"cluster": cluster_coordinate(layers.clusters, "staircase layer")}
    return as_dataset(table, coords, "Staircase layers", attrs)


def support(layers: Layers) -> np.ndarray:
    """Of the analysed profiles that reach a layer's salinity, the share with it."""
    salinity, holds = layers.means(SALINITY), layers.profile_counts > 0
    low, high = (ends[:, None] for ends in salinity_ends(layers.profiles))
    owners = layers.profiles.owners[layers.labels != NOT_ANALYSED]
    is_analysed = np.bincount(owners, minlength=len(holds))[:, None] > 0
    passes = is_analysed & (low <= salinity) & (salinity <= high)
    return holds.sum(axis=0) / (holds | passes).sum(axis=0)


def _nearest_neighbour_gaps(layers: Layers, means: np.ndarray) -> np.ndarray:
    """The denominator of Eq. 3.3. Neighbours are on one side of a salinity maximum."""
    order = np.argsort(layers.means(SALINITY), kind="stable")
    sides = pd.Series(means).iloc[order].groupby(layers.rises()[order])
    gaps = np.fmin(sides.diff().abs(), sides.diff(-1).abs()).sort_index()
    return gaps.where(gaps > 0).to_numpy()


def _is_outlier(values: np.ndarray) -> np.ndarray:
    known = values[~np.isnan(values)]
    if not len(known):
        return np.zeros(len(values), dtype=bool)
    return np.abs(values - known.mean()) > OUTLIER_Z * known.std()


def _quadratic_fit(pressure: np.ndarray, ratio: np.ndarray) -> dict[str, Any]:
    """Coefficients, highest power first, and R²; NaN unless a point is to spare."""
    known = ~np.isnan(ratio)
    pressure, ratio = pressure[known], ratio[known]
    coefficients, r_squared = np.full(3, np.nan), np.nan
    if len(np.unique(pressure)) > 3 and np.ptp(ratio):
        coefficients = np.polyfit(pressure, ratio, 2)
        r_squared = 1 - np.var(ratio - np.polyval(coefficients, pressure)) / np.var(
            ratio
        )
    return {"ratio_fit_coefficients": coefficients, "ratio_fit_r2": float(r_squared)}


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
