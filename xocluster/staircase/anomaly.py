"""The profiles that are read, and the points that HDBSCAN sees in them."""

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
    TEMPERATURE,
    extent,
    find_hydrography,
    report_left_out,
    require_in_range,
    warn_if_incoherent,
)
from xocluster.staircase.options import Options, Range

# A step in pressure longer than this share of the window is a gap.
GAP_SHARE = 0.25
# The greatest density ratios at which each kind of staircase is looked for.
DIFFUSIVE_LIMIT = 10.0  # βΔS/αΔΘ, both rising with depth
FINGER_LIMIT = 2.0  # αΔΘ/βΔS, both falling with depth
# Fewer favourable points than this, net, are what noise alone gives.
LEAST_EXCESS = 20
DECIMALS = 3


@dataclass(frozen=True)
class Points:
    """Every usable sample of `profiles`, and which of them are analysed."""

    profiles: Profiles
    window: float
    anomaly: np.ndarray  # Θ′
    gradient: np.ndarray  # of smoothed Θ, along pressure
    analysed: np.ndarray
    salinity_range: Range | None  # None: no double diffusion anywhere

    def restricted_to(self, chosen: np.ndarray) -> "Points":
        """The same points, of which only the `chosen` are analysed."""
        return replace(self, analysed=self.analysed & chosen)

    def report_left_out(self, mask: xr.Variable | None = None) -> None:
        """Say if many were lost, of the samples in the range and in any `mask`."""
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
    if salinity_range is None:
        columns = (salinity, profiles[TEMPERATURE], profiles["pressure"])
        gradients = (smooth(profiles, SALINITY, window)[1], gradient)
        salinity_range = double_diffusive_range(
            *(column[smoothed] for column in (*columns, *gradients))
        )
    if salinity_range is None:
        warn(
            "No range of salinity favours double diffusion, so nothing was analysed. "
            f"To search regardless, pass salinity_range. {extent(salinity[smoothed])}"
        )
        return Points(
            profiles, window, anomaly, gradient, np.zeros_like(smoothed), None
        )
    low, high = salinity_range
    analysed = smoothed & (salinity >= low) & (salinity <= high)
    require_in_range(salinity[smoothed], salinity_range)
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
        f"profiles. {extent(profiles[SALINITY])} Choose a window of at least "
        f"{1 / GAP_SHARE:g} times their spacing that fits in the profiles."
    )


def double_diffusive_range(
    salinity: np.ndarray,
    temperature: np.ndarray,
    pressure: np.ndarray,
    salinity_gradient: np.ndarray,
    temperature_gradient: np.ndarray,
) -> tuple[float, float] | None:
    """The salinities where favourable points most outnumber the rest, if any do.

    Diffusive convection and salt fingers are tried apart, and the better wins.
    The gradients are those of the smoothed profiles, along pressure.
    """
    alpha_over_beta = gsw.alpha_on_beta(gsw.SR_from_SP(salinity), temperature, pressure)
    thermal = alpha_over_beta * temperature_gradient
    haline = gsw.SR_from_SP(salinity_gradient)
    regimes = (
        (haline > thermal) & (haline < DIFFUSIVE_LIMIT * thermal),
        (thermal < haline) & (thermal > FINGER_LIMIT * haline),
    )
    bins = np.floor(salinity * 10**DECIMALS).astype(np.int64)
    excess, first, last = max(
        _best_stretch(np.bincount(bins, weights=np.where(favourable, 1, -1)))
        for favourable in regimes
    )
    if excess < LEAST_EXCESS:
        return None
    return first / 10**DECIMALS, last / 10**DECIMALS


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
    sizes = source.sample_sizes
    window = options.window
    salinity_range = options.salinity_range
    if source.is_lazy:
        import dask.array

        # One task: the salinity range and a table's casts depend on all the data.
        task = dask.delayed(_both_axes)(source, window, salinity_range)
        axes = dask.array.from_delayed(task[0], (2, *sizes.values()), np.float64)
    else:
        axes, points = _both_axes(source, window, salinity_range)
        points.report_left_out()
        salinity_range = points.salinity_range
    about = "Conservative Temperature minus its running mean"
    variables = {
        SALINITY: xr.Variable(tuple(sizes), axes[0], QUANTITIES[SALINITY].attrs),
        "temperature_anomaly": described(tuple(sizes), axes[1], about, "K"),
    }
    parameters = {
        "salinity_range": salinity_range,
        "window": window,
        "names": source.names,
    }
    attrs = provenance(parameters)
    return on_samples(ds, variables, "Staircase feature space", attrs)


def _both_axes(
    source: ProfileSource, window: float, salinity_range: Range | None
) -> tuple[np.ndarray, Points]:
    profiles = source.load()
    points = select_points(profiles, window, salinity_range)
    axes = [
        profiles.scatter(np.where(points.analysed, values, np.nan), np.nan).values
        for values in (profiles[SALINITY], points.anomaly)
    ]
    return np.stack(axes), points


# Real staircases give a gradient ratio of 0 to 0.7, and smooth water 0.9 to 1.1.
STEEPEST_LAYERS = 0.8


class Mixing:
    """The changes from each sample to the next one down, where both are smoothed."""

    def __init__(self, points: Points) -> None:
        profiles = points.profiles
        smoothed = ~np.isnan(points.anomaly)
        spacing = np.diff(profiles["pressure"])
        is_pair = smoothed[:-1] & smoothed[1:] & (np.diff(profiles.owners) == 0)
        self._upper = np.flatnonzero(is_pair & (spacing > 0))
        self._profile = profiles.owners
        self._n_profiles = np.count_nonzero(np.bincount(self._profile[points.analysed]))

        def changes(
            quantity: str, gradient: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            expected = (gradient[:-1] + gradient[1:]) / 2 * spacing
            return np.diff(profiles[quantity])[self._upper], expected[self._upper]

        # Θ, not salinity: a cluster is narrow in salinity by its very making.
        change, expected = changes(TEMPERATURE, points.gradient)
        self._ratio = np.divide(
            change, expected, np.ones_like(change), where=expected != 0
        )
        change, expected = changes(
            SALINITY, smooth(profiles, SALINITY, points.window)[1]
        )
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

        Each adds the geometric mean of two shares: that of the smoothed salinity
        change which it keeps out, and that of the profiles which hold it. Cutting
        a layer in two along the track gains nothing. Breaking it up loses, as less
        of it is then inside, and so does merging two, as their interface is.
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
