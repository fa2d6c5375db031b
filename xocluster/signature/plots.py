"""Figures of the regimes. A regime has the same colour in all of them."""

from dataclasses import replace
from typing import TYPE_CHECKING, assert_never, get_args

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.options import one_of
from xocluster.plotting import (
    AXIS_LABELS,
    Panel,
    axes_or_new,
    axis_label,
    colours,
    draw_scaled_sweep,
    draw_sweep,
    finish_ts_diagram,
    label_style,
    legend,
    point_downward,
    scatter_labels,
)
from xocluster.results import NOISE, take_table
from xocluster.signature.options import ALIASES, SALINITY_AND_TEMPERATURE, PlotKind
from xocluster.signature.regimes import Regimes, join_regimes
from xocluster.signature.shares import shares
from xocluster.signature.summary import PERCENTILES, percentiles_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SWEPT = {"n_clusters": "Number of regimes", "order": "Order"}
MOST_POINTS = 50_000  # in a plane of commutators
CURVES_SHOWN = 25  # for each regime


def plot(
    ds: xr.Dataset,
    result: xr.DataArray | xr.Dataset | str,
    kind: PlotKind,
    ax: "Axes | None",
    variable: str | None,
    names: Names | None,
) -> "Axes":
    """Draw labels, or the scores of a sweep."""
    one_of("kind", kind, get_args(PlotKind))
    if variable is not None:
        one_of("With variable, kind", kind, ["profiles"])
    if kind == "sweep":
        table = take_table(result, "bic", kind, "sweep")
        draw_scaled_sweep(ax := axes_or_new(ax), table, SWEPT)
        return ax
    if kind == "bic":
        _bic(take_table(result, "bic", kind, "sweep").bic, ax := axes_or_new(ax))
        return ax
    regimes, ax = join_regimes(ds, result, names, [variable or ""]), axes_or_new(ax)
    match kind:
        case "map":
            _map(regimes, ax)
        case "months":
            _monthly_shares(regimes, ax)
        case "profiles" | "salinity":
            quantity = "salinity" if kind == "salinity" else variable or "temperature"
            _percentile_profiles(regimes, ALIASES.get(quantity, quantity), ax)
        case "ts":
            _temperature_salinity(regimes, ax)
        case "commutators":
            _commutators(regimes, "[P,T]", "[P,S]", ax)
        case "commutators_pt_st":
            _commutators(regimes, "[P,T]", "[S,T]", ax)
        case "commutators_ps_st":
            _commutators(regimes, "[P,S]", "[S,T]", ax)
        case _:
            assert_never(kind)
    return ax


def _map(regimes: Regimes, ax: "Axes") -> None:
    """Where each regime lies."""
    stamp = regimes.columns.stamp
    panel = Panel.map(regimes.labels.sizes, stamp("latitude"), stamp("longitude"))
    values, style = label_style(ax, panel.arrange(regimes.labels), "Regime")
    panel.fill(ax, values, **style)


def _monthly_shares(regimes: Regimes, ax: "Axes") -> None:
    """Each month's shares, stacked."""
    table, attrs = shares(regimes)
    if "monthly_share" not in table:
        raise InputError(
            "This plot needs profiles of several times. Name them in names=."
        )
    clusters = regimes.clusters
    unknown = np.nan_to_num(table["monthly_unknown_share"].values)
    heights = np.nan_to_num(table["monthly_share"].values) * (1 - unknown)
    if unknown.any():
        heights, clusters = np.vstack([heights, unknown]), np.r_[clusters, NOISE]
    bottoms = heights.cumsum(axis=0) - heights
    for height, bottom, colour in zip(heights, bottoms, colours(clusters), strict=True):
        ax.bar(np.arange(1, 13), height, bottom=bottom, color=colour)
    ax.set_xticks(np.arange(1, 13), list("JFMAMJJASOND"))
    ax.set(xlabel="Month", ylabel=f"Share, by {attrs['weighted_by']}", ylim=(0, 1))
    legend(ax, clusters, "Regime", ["none" if n < 0 else str(n) for n in clusters])


def _percentile_profiles(regimes: Regimes, quantity: str, ax: "Axes") -> None:
    """Each regime's median profile, within its 5th and 95th percentiles."""
    table, pressure = percentiles_of(regimes, quantity), regimes.options.pressures
    if "level" not in table.dims:
        raise InputError(
            f"{quantity!r} does not vary with depth. Pass another variable."
        )
    shown = table.values[:, np.isin(PERCENTILES, [5, 50, 95])]
    for (low, median, high), colour in zip(
        shown, colours(regimes.clusters), strict=True
    ):
        ax.fill_betweenx(pressure, low, high, color=colour, alpha=0.15, lw=0)
        ax.plot(median, pressure, color=colour)
    label = axis_label(table.attrs["long_name"], table.attrs.get("units"))
    ax.set(xlabel=AXIS_LABELS.get(quantity, label), ylabel=AXIS_LABELS["pressure"])
    legend(ax, regimes.clusters, "Regime")
    point_downward(ax)


def _temperature_salinity(regimes: Regimes, ax: "Axes") -> None:
    """Each regime's median curve, over some of its profiles."""
    labels = regimes.labels.values.ravel()
    levels = _without_tracers(regimes).features("levels").reshape(len(labels), 2, -1)
    clusters = regimes.clusters
    for cluster, colour in zip(clusters, colours(clusters), strict=True):
        curves = levels[labels == cluster]
        shown = curves[:: len(curves) // CURVES_SHOWN + 1].transpose(1, 2, 0)
        ax.plot(*shown, color=colour, linewidth=0.4, alpha=0.4)
        ax.plot(*np.nanmedian(curves, axis=0), color=colour, linewidth=2.5, zorder=3)
    finish_ts_diagram(ax, "practical_salinity", "temperature")
    legend(ax, clusters, "Regime")


def _commutators(regimes: Regimes, x: str, y: str, ax: "Axes") -> None:
    """One plane of the paper's Fig. 2, whose commutators are twice the log's terms."""
    labels = regimes.labels.values.ravel()
    shown = np.flatnonzero(labels >= 0)[:: len(labels) // MOST_POINTS + 1]
    terms = _without_tracers(regimes).features("log")[shown, -3:].T
    commutators = dict(zip(("[P,S]", "[P,T]", "[S,T]"), 2 * terms, strict=True))
    scatter_labels(ax, commutators[x], commutators[y], labels[shown], 5)
    ax.set(xlabel=f"{x}, scaled", ylabel=f"{y}, scaled")
    legend(ax, np.unique(labels[shown]), "Regime")


def _without_tracers(regimes: Regimes) -> Regimes:
    """The same labels, with salinity and temperature alone."""
    for quantity in SALINITY_AND_TEMPERATURE:
        _require(regimes, quantity)
    options = replace(regimes.options, variables=None, units=None)
    return replace(
        regimes, columns=regimes.columns.only(SALINITY_AND_TEMPERATURE), options=options
    )


def _require(regimes: Regimes, quantity: str) -> None:
    if quantity not in regimes.options.quantities:
        raise InputError(
            f"This plot needs regimes that were found with {quantity}, but these have "
            f"{regimes.options.quantities}. Pass one of those as variable=, with "
            "kind='profiles'."
        )


def _bic(bic: xr.DataArray, ax: "Axes") -> None:
    """BIC above each order's least, since that of two orders cannot be compared."""
    least = bic.min([dim for dim in bic.dims if dim == "n_clusters"])
    draw_sweep(ax, {"": bic - least}, SWEPT)
    ax.set_ylabel("BIC above its least")
    ax.legend()
