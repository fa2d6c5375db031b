"""Figures of the regimes. A regime has the same colour in all of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.plotting import (
    colours,
    draw_map,
    draw_sweep,
    label_style,
    legend,
    point_downward,
)
from xocluster.results import NOISE
from xocluster.signature.channels import USUAL, attrs_of
from xocluster.signature.summary import Regimes, shares, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AXIS_LABELS = {
    "temperature": "Temperature (°C)",
    "practical_salinity": "Practical salinity",
}
MOST_POINTS = 50_000
CURVES_SHOWN = 25  # for each regime


def regime_map(regimes: Regimes, ax: "Axes") -> None:
    """Where each regime lies."""
    place = (regimes.columns.stamp(each) for each in ("latitude", "longitude"))
    values, style = label_style(ax, regimes.labels, "Regime")
    draw_map(ax, values, *place, **style)


def monthly_shares(regimes: Regimes, ax: "Axes") -> None:
    """Each month's shares, stacked."""
    table, weighting = shares(regimes)
    if "monthly_share" not in table:
        raise InputError(
            "This plot needs profiles of several times. Name them in names=."
        )
    clusters = np.unique(regimes.labels.values[regimes.labels.values >= 0])
    unknown = np.nan_to_num(table["monthly_unknown_share"].values)
    heights = np.nan_to_num(table["monthly_share"].values) * (1 - unknown)
    if unknown.any():
        heights, clusters = np.vstack([heights, unknown]), np.r_[clusters, NOISE]
    bottoms = heights.cumsum(axis=0) - heights
    for height, bottom, colour in zip(heights, bottoms, colours(clusters), strict=True):
        ax.bar(np.arange(1, 13), height, bottom=bottom, color=colour)
    ax.set_xticks(np.arange(1, 13), list("JFMAMJJASOND"))
    ax.set(xlabel="Month", ylabel=f"Share, by {weighting}", ylim=(0, 1))
    legend(ax, clusters, "Regime", ["none" if n < 0 else str(n) for n in clusters])


def percentile_profiles(quantity: str, regimes: Regimes, ax: "Axes") -> None:
    """Each regime's median profile, within its 5th and 95th percentiles."""
    if quantity not in regimes.options.quantities:  # it may be the Dataset's own name
        read = regimes.columns.source.names
        quantity = next((q for q in read if quantity in np.ravel(read[q])), quantity)
    _require(regimes, quantity)
    table = summary(regimes)[quantity]
    for bands, colour in zip(table, colours(table.cluster.values), strict=True):
        low, median, high = bands.sel(percentile=[5, 50, 95]).values
        ax.fill_betweenx(
            table.pressure, low, high, color=colour, alpha=0.15, linewidth=0
        )
        ax.plot(median, table.pressure, color=colour)
    about = attrs_of(quantity, regimes.options.units)
    label = about["long_name"] + (f" ({about['units']})" if "units" in about else "")
    ax.set(xlabel=AXIS_LABELS.get(quantity, label), ylabel="Pressure (dbar)")
    legend(ax, table.cluster.values, "Regime")
    point_downward(ax)


def temperature_salinity(regimes: Regimes, ax: "Axes") -> None:
    """Each regime's median curve, over some of its profiles."""
    regimes = _of_water(regimes)
    labels = regimes.labels.values.ravel()
    levels = regimes.features("levels").reshape(len(labels), 2, -1)
    clusters = np.unique(labels[labels >= 0])
    for cluster, colour in zip(clusters, colours(clusters), strict=True):
        own = levels[labels == cluster]
        shown = own[:: len(own) // CURVES_SHOWN + 1].transpose(1, 2, 0)
        ax.plot(*shown, color=colour, linewidth=0.4, alpha=0.4)
        ax.plot(*np.nanmedian(own, axis=0), color=colour, linewidth=2.5, zorder=3)
    ax.set(xlabel=AXIS_LABELS["practical_salinity"], ylabel=AXIS_LABELS["temperature"])
    legend(ax, clusters, "Regime")


def commutators(x: str, y: str, regimes: Regimes, ax: "Axes") -> None:
    """One plane of the paper's Fig. 2, whose commutators are twice the log's terms."""
    regimes = _of_water(regimes)
    labels = regimes.labels.values.ravel()
    shown = np.flatnonzero(labels >= 0)[:: len(labels) // MOST_POINTS + 1]
    brackets = 2 * regimes.features("log")[shown, -3:].T
    named = dict(zip(("[P,S]", "[P,T]", "[S,T]"), brackets, strict=True))
    ax.scatter(
        named[x], named[y], s=5, c=colours(labels[shown]), linewidths=0, rasterized=True
    )
    ax.set(xlabel=f"{x}, scaled", ylabel=f"{y}, scaled")
    legend(ax, np.unique(labels[shown]), "Regime")


def _of_water(regimes: Regimes) -> Regimes:
    """The same labels, with salinity and temperature alone."""
    for quantity in USUAL:
        _require(regimes, quantity)
    options = replace(regimes.options, variables=None, units=None)
    return replace(regimes, columns=regimes.columns.only(USUAL), options=options)


def _require(regimes: Regimes, quantity: str) -> None:
    if quantity not in regimes.options.quantities:
        raise InputError(
            f"This plot needs regimes that were found with {quantity}, but these have "
            f"{regimes.options.quantities}. Pass one of those as variable=, with "
            "kind='profiles'."
        )


def bic(scores: xr.Dataset, ax: "Axes") -> None:
    """BIC above its least, along the sweep; orders are not comparable."""
    for line in scores.bic.expand_dims([d for d in ("order",) if d not in scores.dims]):
        ax.plot(
            line.n_clusters, line - line.min(), "o-", label=f"order={line.order.item()}"
        )
    ax.set(xlabel="Number of regimes", ylabel="BIC above its least")
    ax.locator_params(axis="x", integer=True)
    ax.legend()


OF_REGIMES: dict[str, Callable[[Regimes, "Axes"], None]] = {
    "map": regime_map,
    "months": monthly_shares,
    "profiles": partial(percentile_profiles, "temperature"),
    "salinity": partial(percentile_profiles, "practical_salinity"),
    "ts": temperature_salinity,
    "commutators": partial(commutators, "[P,T]", "[P,S]"),
    "commutators_pt_st": partial(commutators, "[P,T]", "[S,T]"),
    "commutators_ps_st": partial(commutators, "[P,S]", "[S,T]"),
}


OF_SWEEPS: dict[str, Callable[[xr.Dataset, "Axes"], None]] = {
    "sweep": lambda scores, ax: draw_sweep(ax, scores, "n_clusters", "order"),
    "bic": bic,
}
