"""Reading the profiles, choosing among their samples, and putting labels on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import Names, span_in_days
from xocluster.errors import InputError, warn
from xocluster.geometry import (
    Profiles,
    ProfileSource,
    find_profiles,
    kilometres,
    require_room_to_sort,
    unit_vectors,
)
from xocluster.results import (
    NOT_ANALYSED,
    SALINITY_ATTRIBUTE,
    aligned,
    look_up,
    make_labels,
)
from xocluster.staircase.options import Range

TEMPERATURE = "conservative_temperature"
SALINITY = "practical_salinity"
STATE = ("pressure", TEMPERATURE, SALINITY)
# Θ and salinity may be derived from these, which still show any rounding.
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
    """The sorted profiles, and the names of the variables that they came from."""
    source = find_hydrography(ds, names)
    return source.load(), source.names


def take_mask(
    ds: xr.Dataset, mask: xr.DataArray | str | None, profiles: Profiles
) -> tuple[xr.Variable | None, str | None]:
    """The caller's mask on the samples' dimensions, and the name to record for it."""
    if mask is None:
        return None, None
    mask = look_up(ds, "mask", mask)
    variable = aligned(ds, "mask", mask, profiles.sample_sizes).compute()
    values = profiles.gather(variable)
    is_numeric = values.dtype.kind in "bfiu"
    if not is_numeric or not np.isin(np.nan_to_num(values), (0, 1)).all():
        raise InputError(
            "mask must be true (or 1) at the points to cluster and false (or 0) "
            "elsewhere. To make one from labels, compare them: labels >= 0."
        )
    if not (values == 1).any():
        raise InputError("mask is false at every usable sample, so none is clustered.")
    return variable == 1, str(mask.name or "unnamed")


def salinity_ends(profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """Each profile's least and greatest salinity; NaN if it is empty."""
    low, high = np.full((2, len(profiles)), np.nan)
    filled = profiles.filled
    for ends, extreme in ((low, np.minimum), (high, np.maximum)):
        ends[filled] = extreme.reduceat(profiles[SALINITY], profiles.offsets[filled])
    return low, high


def is_within(salinity: np.ndarray, salinity_range: Range) -> np.ndarray:
    """Where salinity lies in the range, ends included."""
    return (salinity >= salinity_range[0]) & (salinity <= salinity_range[1])


def require_in_range(salinity: np.ndarray, salinity_range: Range) -> None:
    """Refuse a range that holds none of the samples."""
    if not is_within(salinity, salinity_range).any():
        low, high = salinity_range
        raise InputError(
            f"No point lies in salinity_range=({low:g}, {high:g}). "
            f"{describe_extent(salinity)} Choose a range within that, or None."
        )


def describe_extent(salinity: np.ndarray) -> str:
    """A sentence that gives the data's range of salinity."""
    return (
        f"The data's salinity runs from {salinity.min():.3f} to {salinity.max():.3f}."
    )


def report_left_out(
    profiles: Profiles,
    salinity_range: Range | None,
    mask: xr.Variable | None,
    lost: Mapping[str, np.ndarray],
) -> None:
    """Warn if many of the samples within the range and the mask were left out.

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
    inside = is_within(profiles[SALINITY], (low, high))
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
        distance = _span_in_km(unit_vectors(latitude.values, longitude.values)[used])
        if distance > COHERENT_KM:
            spans.append(f"{distance:.0f} km")
    years = 0 if time is None else span_in_days(time[used]) / 365.25
    if years > COHERENT_YEARS:
        spans.append(f"{years:.1f} years")
    if spans:
        warn(
            f"The profiles span {' and '.join(spans)}, but layers are known to be "
            f"coherent only over {COHERENT_KM} km and {COHERENT_YEARS} years. {advice}."
        )


def _span_in_km(places: np.ndarray) -> float:
    """The greatest distance between unit vectors, by hopping to the farthest one."""
    places = places[~np.isnan(places).any(axis=1)]
    if not len(places):
        return np.nan
    longest = 0.0
    for here in {*places.argmin(axis=0), *places.argmax(axis=0)}:
        for _ in range(3):
            chords = np.linalg.norm(places - places[here], axis=1)
            here, longest = chords.argmax(), max(longest, chords.max())
    return float(kilometres(np.asarray(longest)))


def layer_labels(
    ds: xr.Dataset,
    profiles: Profiles,
    labels: np.ndarray,
    salinities: np.ndarray,
    attrs: dict[str, Any],
) -> xr.DataArray:
    """The result of `cluster`, from each sample's label and each layer's mean."""
    attrs = {"long_name": "staircase layer", "n_clusters": len(salinities), **attrs}
    if len(salinities):
        attrs[SALINITY_ATTRIBUTE] = salinities
    return make_labels(profiles.scatter(labels, NOT_ANALYSED), ds, "layer", attrs)
