"""Each profile's instrument, its order in time, and the way that it was cast.

Where a record does not state the way, the sensors' lag shows it. A cast sees each step
a little like the water that it has just left. That rounds the corner by which it
enters, and offsets the step's salinity.
"""

import hashlib
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names, as_text, checked_names, comparable_times, find_name
from xocluster.errors import InputError
from xocluster.geometry import Profiles, platform_columns
from xocluster.staircase.hydrography import STATE, TEMPERATURE
from xocluster.staircase.steps import Steps

# ONE_WAY and OTHER_WAY are two groups of casts, either of which may be the up-casts.
WAYS = UNKNOWN, UP, DOWN, ONE_WAY, OTHER_WAY = range(5)
# The words of open_itp, Argo and gliders, in lower case.
DIRECTIONS = {
    **dict.fromkeys(("up", "u", "upcast", "a", "ascending", "ascent"), UP),
    **dict.fromkeys(("down", "d", "dn", "downcast", "descending", "descent"), DOWN),
    **dict.fromkeys(("", "nan", "none", "unknown"), UNKNOWN),
}
MOSTLY = 0.8  # the share of stated casts that must agree, to name the two groups
# Linking counts salinity in this unit, if the steps' jumps lie in the usual range.
USUAL_UNIT = 0.001
USUAL_JUMPS = (0.01, 0.04)

GREATEST_LAG = 0.1  # of an interface's jump; more is a spike
# The lag is plain if a typical profile's is this many standard errors; noise gives 0.9.
PLAIN_LAG = 1.8
# Two groups were cast alike if one's lag is over this share of the other's.
ALIKE_LAG = 0.3
SURELY = 3.0  # standard errors between two groups' lags
NEIGHBOURS = 8  # on each side, that a profile's offset is measured against
GREATEST_OFFSET = 12  # units of salinity
NO_OFFSET = 2  # units of salinity; neighbours that are this close agree
# Offsets tell the ways only if this share of neighbours in one group then agree.
LEAST_AGREEING = 0.6
ROUNDS = 4  # of refining each profile's offset


@dataclass(frozen=True)
class Casts:
    """What is known of each profile, by its position in `Profiles`."""

    instrument: np.ndarray  # an index into `platforms`
    platforms: np.ndarray  # the instruments' names or numbers
    original: np.ndarray  # the first profile with the very same values
    in_order: np.ndarray  # the originals that hold data, by instrument and time
    way: np.ndarray  # the same for an instrument's profiles that were cast alike
    is_down: np.ndarray  # true only for known down-casts
    unit: float  # of salinity, in which steps are shifted and grouped
    names: dict[str, str]  # the variables used


def describe_casts(ds: xr.Dataset, steps: Steps, names: Names | None) -> Casts:
    """Read the instruments and directions, and find those that are not stated."""
    profiles = steps.profiles
    instrument, platforms, platform_name = find_instruments(ds, profiles, names)
    way, direction_name = _stated_ways(ds, profiles, names)
    original, in_order = _originals_in_order(profiles, instrument)
    unit, is_down, lags = _salinity_unit(steps), way == DOWN, _lags(steps)
    salinities = np.split(steps["salinity"] / unit, steps.starts[1:-1])
    stepped = in_order[np.isin(in_order, lags.index)]
    for number in np.unique(instrument[stepped]):
        record = stepped[instrument[stepped] == number]
        if (way[record] == UNKNOWN).any():
            groups = _find_ways(lags.loc[record], [salinities[i] for i in record])
            way[record], is_down[record] = _completed(way[record], *groups)
    way, is_down = way[original], is_down[original]
    used = platform_name | direction_name
    return Casts(instrument, platforms, original, in_order, way, is_down, unit, used)


def _completed(
    stated: np.ndarray, is_one_way: np.ndarray, is_down: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One instrument's ways and down-casts: as stated, or else as they were found."""
    way = np.where(is_one_way, ONE_WAY, OTHER_WAY)
    for is_up in (is_one_way, ~is_one_way):
        # The stated ones may show which of the two groups is which.
        sides = (is_up[stated == UP], ~is_up[stated == DOWN])
        if all(len(side) and side.mean() > MOSTLY for side in sides):
            way, is_down = np.where(is_up, UP, DOWN), ~is_up
    is_stated = stated != UNKNOWN
    is_down = np.where(is_stated, stated == DOWN, is_down)
    return np.where(is_stated, stated, way), is_down


def as_up_casts_see(layer: np.ndarray, is_down: np.ndarray) -> np.ndarray:
    """Which samples give a layer its salinity: down-casts only if it has no others."""
    return ~is_down | (np.bincount(layer, ~is_down) == 0)[layer]


def find_instruments(
    ds: xr.Dataset, profiles: Profiles, names: Names | None
) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """Each profile's instrument, the instruments' names, and the variable read."""
    named = checked_names(ds, names).get("platform")
    for name in named or platform_columns(ds):
        if (values := profiles.per_profile(ds, name, required=bool(named))) is not None:
            codes, distinct = pd.factorize(values, sort=True)
            texts = [as_text(value).removesuffix(".0") for value in distinct]
            return codes + 1, np.array(["unknown", *texts]), {"platform": name}
    return np.zeros(len(profiles), dtype=np.int64), np.empty(0), {}


def _salinity_unit(steps: Steps) -> float:
    """`USUAL_UNIT`, scaled for staircases whose steps are unusually small or large."""
    jumps = np.abs(np.diff(steps["salinity"]))[steps["is_linked"][:-1]]
    typical = np.median(jumps) if len(jumps) else USUAL_JUMPS[0]
    return float(USUAL_UNIT * typical / np.clip(typical, *USUAL_JUMPS))


def _stated_ways(
    ds: xr.Dataset, profiles: Profiles, names: Names | None
) -> tuple[np.ndarray, dict[str, str]]:
    """Each profile's stated way, and the variable read.

    A variable that the caller did not name may hold another direction, such as a
    current's, and is then passed over.
    """
    named = checked_names(ds, names).get("direction")
    name = named[0] if named else find_name(ds, "direction", "cast_direction")
    stated = profiles.per_profile(ds, name, required=bool(named)) if name else None
    if name and stated is not None:
        codes, distinct = pd.factorize(stated)
        words = [re.sub("[ _-]", "", as_text(text).lower()) for text in distinct]
        if not (strange := [word for word in words if word not in DIRECTIONS]):
            ways = np.array([*map(DIRECTIONS.get, words), UNKNOWN])
            return ways[codes], {"direction": name}
        if named:
            raise InputError(
                f"{name!r} holds {strange[0]!r}, which is no direction of a cast. "
                "Write 'up' and 'down' in it, or leave it out of names."
            )
    return np.full(len(profiles), UNKNOWN), {}


def _originals_in_order(
    profiles: Profiles, instrument: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first copy of each profile, and those copies by instrument and time.

    Ties fall by number, and then by a hash of the values. A hash neither follows the
    caller's order nor makes neighbours of profiles that happen to be alike.
    """
    hashes = np.zeros(len(profiles), dtype=np.uint64)
    for profile in profiles.filled:
        cast = slice(*profiles.offsets[profile : profile + 2])
        columns = [profiles[quantity][cast] for quantity in STATE]
        digest = hashlib.blake2b(np.concatenate(columns).data, digest_size=8)
        hashes[profile] = int.from_bytes(digest.digest())
    keys = [hashes]
    if (number := profiles.stamp("profile")) is not None:
        keys.append(pd.factorize(number.values, sort=True)[0])
    if (time := profiles.stamp("time")) is not None:
        keys.append(comparable_times(time).values)
    order = np.lexsort((*keys, instrument))
    original = np.empty_like(order)
    original[order] = pd.Series(order).groupby(hashes[order]).transform("first")
    return original, order[(original[order] == order) & np.isin(order, profiles.filled)]


def _lags(steps: Steps) -> pd.DataFrame:
    """For each profile with steps, a lag that is positive if it was cast upward.

    It is how much more the corners above its interfaces are rounded than those below.
    """
    upper = np.flatnonzero(steps["is_linked"])
    theta, medians = steps.profiles[TEMPERATURE], steps["temperature"]
    above = theta[steps["stop"][upper] - 1] - medians[upper]
    below = medians[upper + 1] - theta[steps["start"][upper + 1]]
    lag = (above - below) / (medians[upper + 1] - medians[upper])
    lag = lag.clip(-GREATEST_LAG, GREATEST_LAG)
    groups = pd.Series(lag).groupby(steps["profile"][upper])
    return pd.DataFrame(
        {"lag": groups.mean(), "error": groups.sem() + 1e-4, "weight": groups.size()}
    )


def _find_ways(
    lags: pd.DataFrame, salinities: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Part one instrument's profiles in two, and say which are surely down-casts.

    They come in order of time, with their `lags` and their steps' `salinities`.
    """
    lag, error, weight = (lags[name].to_numpy() for name in ("lag", "error", "weight"))
    is_plain = np.average(np.abs(lag / error).clip(max=5), weights=weight) > PLAIN_LAG
    low, high = _two_means(lag, weight)
    if is_plain and low < ALIKE_LAG * high and high > ALIKE_LAG * low:
        return lag > (low + high) / 2, lag <= (low + high) / 2
    is_down = np.full(len(lag), is_plain and high < 0)
    if (is_saltier := _by_offsets(salinities)) is None:
        return lag > np.median(lag), is_down
    for lower in (is_saltier, ~is_saltier):
        if not is_plain and _is_surely_less(lag[lower], lag[~lower]):
            is_down = lower
    return is_saltier, is_down


def _two_means(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The centres of the two groups that k-means finds, the lower first."""
    low = high = float(np.average(values, weights=weights))
    for _ in range(10):
        is_high = values > (low + high) / 2
        if is_high.any() and not is_high.all():
            low, high = (
                float(np.average(values[side], weights=weights[side]))
                for side in (~is_high, is_high)
            )
    return low, high


def _is_surely_less(one: np.ndarray, other: np.ndarray) -> bool:
    if min(len(one), len(other)) < NEIGHBOURS:
        return False
    error = np.sqrt(one.var() / len(one) + other.var() / len(other))
    return bool(one.mean() + SURELY * error < other.mean())


def _by_offsets(salinities: list[np.ndarray]) -> np.ndarray | None:
    """Which profiles see the steps saltier than their neighbours do.

    None unless each group then agrees with itself: parting unrelated profiles by
    their own salinities would help to line them up.
    """
    from xocluster.staircase.kernels.profiles import pair_offsets

    n = len(salinities)
    starts = np.r_[0, np.cumsum([len(cast) for cast in salinities])]
    offsets, weights = pair_offsets(
        np.concatenate(salinities), starts, NEIGHBOURS, GREATEST_OFFSET
    )
    first, apart = np.nonzero(weights)
    if not len(first):
        return None
    # Each pair from both of its sides.
    one, other = np.r_[first, first + apart + 1], np.r_[first + apart + 1, first]
    offset = np.r_[offsets[first, apart], -offsets[first, apart]]
    weight = np.tile(weights[first, apart], 2)
    total = np.bincount(one, weight, n) + 1e-9
    bias = excess = np.bincount(one, weight * offset, n) / total
    half_gap = np.average(np.abs(excess), weights=total)
    # The excess is over neighbours of both ways, whose biases are added back.
    for _ in range(ROUNDS):
        neighbours_side = np.bincount(one, weight * np.sign(bias[other]), n) / total
        bias = excess + half_gap * neighbours_side
    is_saltier = bias >= 0
    alike = weight * (is_saltier[one] == is_saltier[other])
    agreeing = alike[np.abs(offset) <= NO_OFFSET].sum()
    return is_saltier if agreeing >= LEAST_AGREEING * alike.sum() else None
