"""The profiles that are read, and the points that HDBSCAN sees in them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, Names, span_in_days
from xocluster.errors import InputError, warn
from xocluster.geometry import (
    EARTH_RADIUS,
    Profiles,
    ProfileSource,
    find_profiles,
    require_room_to_sort,
    unit_vectors,
)
from xocluster.results import described, on_samples, provenance
from xocluster.staircase.options import Options, Range

TEMPERATURE, SALINITY = "conservative_temperature", "practical_salinity"
# What they may be derived from, in which any rounding shows.
MEASURED = ("temperature", "potential_temperature", "absolute_salinity")
# A step in pressure longer than this share of the window is a gap.
GAP_SHARE = 0.25
# The greatest density ratios at which each kind of staircase is looked for.
DIFFUSIVE_LIMIT = 10.0  # βΔS/αΔΘ, both rising with depth
FINGER_LIMIT = 2.0  # αΔΘ/βΔS, both falling with depth
# Fewer favourable points than this, net, are what noise alone gives.
LEAST_EXCESS = 20
DECIMALS = 3
# Timmermans et al. (2008) traced layers this far, and for this long.
COHERENT_KM = 800
COHERENT_YEARS = 2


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


class Found(NamedTuple):
    """The layers that either method found."""

    labels: np.ndarray  # for every usable sample
    salinities: np.ndarray  # each layer's mean, rising
    attrs: dict[str, Any]
    parameters: dict[str, Any]


def report_left_out(
    profiles: Profiles,
    salinity_range: Range | None,
    mask: xr.Variable | None,
    lost: Mapping[str, np.ndarray],
) -> None:
    """Say if many were lost, of the samples in any range and in any `mask`.

    `lost` marks, by cause, the usable samples that the method itself left out.
    """
    asked, what = mask, "samples"
    if salinity_range:
        asked, what = _in_range(profiles, *salinity_range), "samples in the range"
        asked = asked if mask is None else asked & mask
    is_asked = True if asked is None else profiles.gather(asked)
    counts = {cause: np.count_nonzero(is_asked & lost[cause]) for cause in lost}
    profiles.tally(asked).report(counts, what)


def _in_range(profiles: Profiles, low: float, high: float) -> xr.Variable:
    """Which samples are in the range, or may be, on the caller's dimensions."""
    inside = (profiles[SALINITY] >= low) & (profiles[SALINITY] <= high)
    if not inside.any():
        return profiles.scatter(inside, True)
    # A sample without a salinity may be in the range if its pressure is.
    salinity, pressure = profiles.lost[SALINITY], profiles.lost["pressure"]
    span = profiles["pressure"][inside]
    is_beyond = np.isnan(salinity) & ((pressure < span.min()) | (pressure > span.max()))
    asked = profiles.scatter(inside, False)
    asked.values.flat[np.flatnonzero(profiles.losses.codes > 0)] = ~(
        is_beyond | (salinity < low) | (salinity > high)
    )
    return asked


def find_hydrography(ds: xr.Dataset, names: Names | None) -> ProfileSource:
    """The profiles of Θ and practical salinity that every call works from."""
    source = find_profiles(ds, (TEMPERATURE, SALINITY), names, MEASURED)
    require_room_to_sort(source.sample_sizes)  # also if lazy: one task holds them all
    return source


def read_hydrography(
    ds: xr.Dataset, names: Names | None
) -> tuple[Profiles, dict[str, Any]]:
    """The profiles and the variables used, without the unsorted values beside them."""
    source = find_hydrography(ds, names)
    return source.load(), source.names


def smooth(
    profiles: Profiles, quantity: str, window: float
) -> tuple[np.ndarray, np.ndarray]:
    """A quantity's departure from its running mean, and that mean's gradient."""
    from xocluster.staircase.kernels.boxcar import boxcar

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


def require_in_range(salinity: np.ndarray, salinity_range: Range) -> None:
    """Refuse a range that holds none of the samples."""
    low, high = salinity_range
    if not ((salinity >= low) & (salinity <= high)).any():
        raise InputError(
            f"No point lies in salinity_range=({low:g}, {high:g}). "
            f"{extent(salinity)} Choose a range within that, or None."
        )


def extent(salinity: np.ndarray) -> str:
    """A sentence that gives the data's own range."""
    return (
        f"The data's salinity runs from {salinity.min():.3f} to {salinity.max():.3f}."
    )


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


def warn_if_incoherent(profiles: Profiles, used: np.ndarray, advice: str) -> None:
    """Warn when the profiles `used` span more than layers are known to."""
    latitude, longitude, time = map(profiles.stamp, ("latitude", "longitude", "time"))
    spans = []
    if latitude is not None and longitude is not None:
        distance = _span_in_km(latitude.values[used], longitude.values[used])
        if distance > COHERENT_KM:
            spans.append(f"{distance:.0f} km")
    if (
        time is not None
        and (years := span_in_days(time[used]) / 365.25) > COHERENT_YEARS
    ):
        spans.append(f"{years:.1f} years")
    if spans:
        warn(
            f"The profiles span {' and '.join(spans)}, but layers are known to be "
            f"coherent only over {COHERENT_KM} km and {COHERENT_YEARS} years. {advice}."
        )


def _span_in_km(latitude: np.ndarray, longitude: np.ndarray) -> float:
    """The greatest distance between positions, by hopping to the farthest one."""
    known = ~np.isnan(latitude + longitude)
    if not known.any():
        return np.nan
    places = unit_vectors(latitude[known], longitude[known])
    cosine = 1.0
    for here in {*places.argmin(axis=0), *places.argmax(axis=0)}:
        for _ in range(3):
            cosines = places @ places[here]
            here = cosines.argmin()
            cosine = min(cosine, cosines[here])
    return EARTH_RADIUS / 1000 * float(np.arccos(max(cosine, -1.0)))
