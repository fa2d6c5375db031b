"""The paper's feature space, and how well mixed the water is inside its clusters.

HDBSCAN sees practical salinity and the anomaly Θ′, which is Θ less its running mean.
"""

from dataclasses import dataclass, replace

import gsw
import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES, Names
from xocluster.errors import InputError, warn
from xocluster.geometry import Profiles, ProfileSource
from xocluster.results import described, on_samples, provenance
from xocluster.staircase.hydrography import (
    SALINITY,
    STATE,
    TEMPERATURE,
    describe_extent,
    find_hydrography,
    is_within,
    report_left_out,
    require_in_range,
    warn_if_incoherent,
)
from xocluster.staircase.options import Options, Range

GAP_SHARE = 0.25  # of the window; samples that lie farther apart have a gap between
# The greatest density ratios at which each kind of staircase is looked for.
DIFFUSIVE_LIMIT = 10.0  # βΔS/αΔΘ, both rising with depth
FINGER_LIMIT = 2.0  # αΔΘ/βΔS, both falling with depth
# Favourable points must outnumber the rest by this many, since noise alone gives fewer.
LEAST_EXCESS = 20
BINS_PER_SALINITY = 1000  # so the default range is found to 0.001


@dataclass(frozen=True)
class Points:
    """Every usable sample of `profiles`, and which of them are analysed."""

    profiles: Profiles
    window: float
    anomaly: np.ndarray  # Θ′
    gradient: np.ndarray  # of smoothed Θ, along pressure
    analysed: np.ndarray
    salinity_range: Range | None  # None if no water favours double diffusion

    def report_left_out(self, mask: xr.Variable | None = None) -> None:
        """Warn if many of the samples within the range and the mask were left out."""
        cause = (
            f"lie within {self.window / 2:g} dbar of a gap or of a profile's end "
            "(lower window)"
        )
        lost = {cause: np.isnan(self.anomaly)} if self.salinity_range else {}
        report_left_out(self.profiles, self.salinity_range, mask, lost)

    def warn_if_incoherent(self) -> None:
        """Warn when the analysed profiles span more than layers are known to."""
        used = np.unique(self.profiles.owners[self.analysed])
        advice = "Cluster shorter stretches, and link them with xocluster.match_labels"
        warn_if_incoherent(self.profiles, used, advice)


def smooth(
    profiles: Profiles, quantity: str, window: float
) -> tuple[np.ndarray, np.ndarray]:
    """A quantity's departure from its running mean, and that mean's gradient."""
    from xocluster.staircase.kernels.profiles import boxcar

    pressure, offsets = profiles["pressure"], profiles.offsets
    return boxcar(pressure, profiles[quantity], offsets, window, GAP_SHARE * window)


def select_points(
    profiles: Profiles, window: float, salinity_range: Range | None
) -> Points:
    """Smooth each whole profile, then cut to the salinity range."""
    anomaly, gradient = smooth(profiles, TEMPERATURE, window)
    smoothed, salinity = ~np.isnan(anomaly), profiles[SALINITY]
    if not len(smoothed):
        profiles.tally().report()
    if not smoothed.any():
        raise InputError(_no_complete_window(profiles, window))
    salinity_range = salinity_range or _favourable_range(profiles, window, gradient)
    if salinity_range:
        require_in_range(salinity[smoothed], salinity_range)
        analysed = smoothed & is_within(salinity, salinity_range)
    else:
        warn(
            "No range of salinity favours double diffusion, so nothing was analysed. "
            "To search regardless, pass salinity_range. "
            + describe_extent(salinity[smoothed])
        )
        analysed = np.zeros_like(smoothed)
    return Points(profiles, window, anomaly, gradient, analysed, salinity_range)


def _no_complete_window(profiles: Profiles, window: float) -> str:
    pressure = profiles["pressure"]
    if not len(pressure):
        return (
            "No sample has a usable temperature, salinity and pressure. "
            "xocluster.resolve(ds) shows what was found and what was dropped."
        )
    steps = np.diff(pressure)[np.diff(profiles.owners) == 0]
    spacing = f"typically {np.median(steps):.3g} dbar apart" if len(steps) else "alone"
    return (
        f"No sample has a complete window of {window:g} dbar around it, free of gaps "
        f"above {GAP_SHARE * window:g} dbar. The samples lie between "
        f"{pressure.min():.4g} and {pressure.max():.4g} dbar, {spacing} in their "
        f"profiles. {describe_extent(profiles[SALINITY])} Choose a window of at least "
        f"{1 / GAP_SHARE:g} times their spacing that fits in the profiles."
    )


def _favourable_range(
    profiles: Profiles, window: float, theta_gradient: np.ndarray
) -> Range | None:
    """The salinities where points that favour double diffusion most outnumber the rest.

    Diffusive convection and salt fingers are tried apart, and the better wins.
    """
    smoothed = ~np.isnan(theta_gradient)
    pressure, theta, salinity = (profiles[quantity][smoothed] for quantity in STATE)
    alpha_over_beta = gsw.alpha_on_beta(gsw.SR_from_SP(salinity), theta, pressure)
    thermal = alpha_over_beta * theta_gradient[smoothed]
    haline = gsw.SR_from_SP(smooth(profiles, SALINITY, window)[1][smoothed])
    regimes = (
        (haline > thermal) & (haline < DIFFUSIVE_LIMIT * thermal),
        (thermal < haline) & (thermal > FINGER_LIMIT * haline),
    )
    bins = np.floor(salinity * BINS_PER_SALINITY).astype(np.int64)
    excess, first, last = max(
        _best_stretch(np.bincount(bins, weights=np.where(favourable, 1, -1)))
        for favourable in regimes
    )
    if excess < LEAST_EXCESS:
        return None
    return first / BINS_PER_SALINITY, last / BINS_PER_SALINITY


def _best_stretch(scores: np.ndarray) -> tuple[float, int, int]:
    """The greatest sum of a slice of `scores`, and that slice's tightest ends."""
    totals = np.r_[0, np.cumsum(scores)]
    gains = totals - np.minimum.accumulate(totals)
    last = int(np.argmax(gains))
    first = last - int(np.argmin(totals[last::-1]))
    return gains[last], first, last


def features(ds: xr.Dataset, options: Options, names: Names | None) -> xr.Dataset:
    """Salinity and Θ′ where they are analysed, and NaN elsewhere."""
    source = find_hydrography(ds, names)
    dims, shape = tuple(source.sample_sizes), source.sample_sizes.values()
    if source.is_lazy:
        import dask.array

        # It is one task, since the range and a table's casts depend on all the data.
        task = dask.delayed(_both_axes)(source, options)
        axes = dask.array.from_delayed(task[0], (2, *shape), np.float64)
    else:
        axes, points = _both_axes(source, options)
        points.report_left_out()
        options = replace(options, salinity_range=points.salinity_range)
    long_name = "Conservative Temperature minus its running mean"
    variables = {
        SALINITY: xr.Variable(dims, axes[0], QUANTITIES[SALINITY].attrs),
        "temperature_anomaly": described(dims, axes[1], long_name, "K"),
    }
    attrs = provenance(options, names=source.names)
    return on_samples(ds, variables, "Staircase feature space", attrs)


def _both_axes(source: ProfileSource, options: Options) -> tuple[np.ndarray, Points]:
    profiles = source.load()
    points = select_points(profiles, options.window, options.salinity_range)
    axes = [
        profiles.scatter(np.where(points.analysed, values, np.nan), np.nan).values
        for values in (profiles[SALINITY], points.anomaly)
    ]
    return np.stack(axes), points


class Mixing:
    """Measures of how well mixed clusters are, from each sample to the next one down.

    HDBSCAN's leaves are the peaks of any point cloud, so it finds dozens in smooth
    profiles too. They are layers only if neighbouring samples within one differ less
    than they do in the smoothed profile.
    """

    def __init__(self, points: Points) -> None:
        profiles = points.profiles
        smoothed = ~np.isnan(points.anomaly)
        spacing = np.diff(profiles["pressure"])
        is_pair = smoothed[:-1] & smoothed[1:] & (np.diff(profiles.owners) == 0)
        self._upper = np.flatnonzero(is_pair & (spacing > 0))
        self._profile = profiles.owners
        self._n_profiles = np.count_nonzero(np.bincount(self._profile[points.analysed]))

        def changes(quantity: str, gradient: np.ndarray) -> tuple[np.ndarray, ...]:
            expected = (gradient[:-1] + gradient[1:]) / 2 * spacing
            return np.diff(profiles[quantity])[self._upper], expected[self._upper]

        # The ratio is of Θ, since any cluster is narrow in salinity, mixed or not.
        change, expected = changes(TEMPERATURE, points.gradient)
        self._ratio = np.divide(
            change, expected, np.ones_like(change), where=expected != 0
        )
        _, salinity_gradient = smooth(profiles, SALINITY, points.window)
        change, expected = changes(SALINITY, salinity_gradient)
        self._missing_change = (expected - change) * np.sign(expected)
        self._total_change = np.abs(expected[points.analysed[self._upper]]).sum()

    def _inside(self, labels: np.ndarray) -> np.ndarray:
        upper = labels[self._upper]
        return (upper >= 0) & (upper == labels[self._upper + 1])

    def gradient_ratio(self, labels: np.ndarray) -> float:
        """The median Θ gradient inside clusters over the smoothed one; 0 is mixed."""
        ratios = self._ratio[self._inside(labels)]
        return float(np.median(ratios)) if len(ratios) else np.nan

    def gradient_ratios(self, labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """`gradient_ratio` for each of `clusters`."""
        inside = self._inside(labels)
        groups = pd.Series(self._ratio[inside]).groupby(labels[self._upper][inside])
        return groups.median().reindex(clusters).to_numpy()

    def layering(self, labels: np.ndarray) -> float:
        """How many clusters there are that are both well mixed and widespread.

        A cluster adds the geometric mean of two shares: the part of the smoothed
        salinity change that it lacks, and the part of the profiles that hold it. So
        cutting a layer in two along the track gains nothing. Breaking it up leaves out
        some mixed water, and merging two takes in their interface, so both score less.
        """
        n_clusters = labels.max() + 1
        if n_clusters < 1 or not self._total_change:
            return 0.0
        inside = self._inside(labels)
        owners = labels[self._upper[inside]]
        kept_out = np.bincount(owners, self._missing_change[inside], n_clusters)
        holds = np.zeros((self._profile.max() + 1, n_clusters), dtype=bool)
        holds[self._profile[labels >= 0], labels[labels >= 0]] = True
        spread = holds.sum(axis=0) / self._n_profiles
        return float(np.sqrt(kept_out.clip(0) / self._total_change * spread).sum())
