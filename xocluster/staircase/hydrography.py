"""The profiles that every call reads."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Names, span_in_days
from xocluster.errors import InputError, warn
from xocluster.geometry import (
    EARTH_RADIUS,
    Profiles,
    ProfileSource,
    find_profiles,
    require_room_to_sort,
    unit_vectors,
)
from xocluster.results import aligned
from xocluster.staircase.options import Range

TEMPERATURE, SALINITY = "conservative_temperature", "practical_salinity"
# What they may be derived from, in which any rounding shows.
MEASURED = ("temperature", "potential_temperature", "absolute_salinity")
# Timmermans et al. (2008) traced layers this far, and for this long.
COHERENT_KM = 800
COHERENT_YEARS = 2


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


def _chosen(ds: xr.Dataset, mask: xr.DataArray, profiles: Profiles) -> xr.Variable:
    given = aligned(ds, "mask", mask, profiles.sample_sizes).compute()
    values = profiles.gather(given)
    if (
        values.dtype.kind not in "bfiu"
        or not np.isin(np.nan_to_num(values), (0, 1)).all()
    ):
        raise InputError(
            "mask must be true (or 1) at the points to cluster and false (or 0) "
            "elsewhere. To make one from labels, compare them: labels >= 0."
        )
    if not (values == 1).any():
        raise InputError("mask is false at every usable sample, so none is clustered.")
    return given == 1


def salinity_ends(profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """Each profile's least and greatest salinity; NaN if it is empty."""
    low, high = np.full((2, len(profiles)), np.nan)
    filled = np.flatnonzero(np.diff(profiles.offsets))
    for ends, extreme in ((low, np.minimum), (high, np.maximum)):
        ends[filled] = extreme.reduceat(profiles[SALINITY], profiles.offsets[filled])
    return low, high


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


class Found(NamedTuple):
    """The layers that either method found."""

    labels: np.ndarray  # for every usable sample
    salinities: np.ndarray  # each layer's mean, rising
    attrs: dict[str, Any]
    parameters: dict[str, Any]
