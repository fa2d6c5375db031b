"""The table with a row for each layer."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES
from xocluster.results import NOT_ANALYSED, as_dataset, cluster_coordinate, described
from xocluster.staircase.casts import salinity_ends
from xocluster.staircase.features import SALINITY, TEMPERATURE
from xocluster.staircase.lateral import lateral_ratios, published_ratios
from xocluster.staircase.layers import Layers
from xocluster.staircase.mixing import Mixing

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
