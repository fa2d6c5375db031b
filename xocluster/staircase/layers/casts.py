"""Each profile's instrument, its place in time, and the way that it was cast."""

import hashlib
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import (
    Layout,
    Names,
    as_text,
    checked_names,
    comparable_times,
    find_name,
)
from xocluster.errors import InputError
from xocluster.geometry import Profiles, platform_columns
from xocluster.results import described
from xocluster.staircase.hydrography import SALINITY, TEMPERATURE
from xocluster.staircase.steps import Steps

WAYS = UNKNOWN, UP, DOWN, ONE_WAY, OTHER_WAY = range(5)
# As open_itp, Argo and gliders write them, in lower case.
DIRECTIONS = {
    **dict.fromkeys(("up", "u", "upcast", "a", "ascending", "ascent"), UP),
    **dict.fromkeys(("down", "d", "dn", "downcast", "descending", "descent"), DOWN),
    **dict.fromkeys(("", "nan", "none", "unknown"), UNKNOWN),
}
MOSTLY = 0.8
# The salinity steps for which the lengths in salinity are set, and their unit there.
USUAL_STEPS, USUAL_UNIT = (0.01, 0.04), 0.001


@dataclass(frozen=True)
class Casts:
    """What is known of each profile, by its position in `Profiles`."""

    instrument: np.ndarray  # a place in `platforms`
    platforms: np.ndarray  # the instruments' own names or numbers
    original: np.ndarray  # the first profile with the very same values
    in_order: np.ndarray  # the originals that hold data, by instrument and time
    way: np.ndarray  # the same for an instrument's profiles that were cast alike
    is_down: np.ndarray  # where that is known
    unit: float  # of the lengths in salinity that align and group steps
    names: dict[str, str]  # the variables used

    def coordinates(self, profiles: Profiles) -> dict[Hashable, xr.Variable]:
        """What a table on the profiles' own dimensions says of them."""
        sizes = profiles.profile_sizes
        is_down = self.is_down.reshape(tuple(sizes.values()))
        about = "whether the profile is known to have been cast downward"
        return {"is_down_cast": described(tuple(sizes), is_down, about, "")}


def describe_casts(ds: xr.Dataset, steps: Steps, names: Names | None) -> Casts:
    """Read the instruments and directions, and find those that are not stated."""
    profiles, named = steps.profiles, checked_names(ds, names)
    instrument, platforms, platform = find_instruments(ds, profiles, names)
    way, direction = _stated_ways(ds, profiles, named.get("direction"))
    original, in_order = _originals_in_order(profiles, instrument)
    unit, is_down = salinity_unit(steps), way == DOWN
    starts, lag = steps.starts, lags(steps)
    stepped = in_order[np.isin(in_order, lag.index)]
    for _, group in pd.Series(stepped).groupby(instrument[stepped]):
        if (way[own := group.to_numpy()] == UNKNOWN).any():
            salinity = [
                steps["salinity"][starts[i] : starts[i + 1]] / unit for i in own
            ]
            way[own], is_down[own] = _filled(
                way[own], *find_ways(lag.loc[own], salinity)
            )
    way, is_down, used = way[original], is_down[original], platform | direction
    return Casts(instrument, platforms, original, in_order, way, is_down, unit, used)


def _filled(
    stated: np.ndarray, is_one_way: np.ndarray, is_down: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ways and down-casts of one instrument, where they are not stated as found."""
    found = np.where(is_one_way, ONE_WAY, OTHER_WAY)
    for is_up in (is_one_way, ~is_one_way):
        # The stated ones may show which of the two groups is which.
        sides = (is_up[stated == UP], ~is_up[stated == DOWN])
        if all(len(side) and side.mean() > MOSTLY for side in sides):
            found, is_down = np.where(is_up, UP, DOWN), ~is_up
    is_stated = stated != UNKNOWN
    return np.where(is_stated, stated, found), np.where(
        is_stated, stated == DOWN, is_down
    )


def as_up_casts_see(layer: np.ndarray, is_down: np.ndarray) -> np.ndarray:
    """The samples that are not of down-casts, and all of a layer that has no others."""
    return ~is_down | (np.bincount(layer, ~is_down) == 0)[layer]


def find_instruments(
    ds: xr.Dataset, profiles: Profiles, names: Names | None
) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """Each profile's place among the instruments, their names, and the variable."""
    named = checked_names(ds, names).get("platform")
    for name in named or platform_columns(ds):
        if (values := _of_profiles(ds, profiles, name, bool(named))) is not None:
            codes, distinct = pd.factorize(values, sort=True)
            texts = [as_text(each).removesuffix(".0") for each in distinct]
            return codes + 1, np.array(["unknown", *texts]), {"platform": name}
    return np.zeros(len(profiles), dtype=np.int64), np.empty(0), {}


def salinity_unit(steps: Steps) -> float:
    """`USUAL_UNIT`, scaled for staircases whose steps are unusually small or large."""
    jumps = np.abs(np.diff(steps["salinity"]))[steps["is_linked"][:-1]]
    typical = np.median(jumps) if len(jumps) else USUAL_STEPS[0]
    return float(USUAL_UNIT * typical / np.clip(typical, *USUAL_STEPS))


def _of_profiles(
    ds: xr.Dataset, profiles: Profiles, name: str, is_named: bool
) -> pd.Series | None:
    """A variable's value for each profile; None if it does not lie on the samples."""
    layout = Layout(ds, tuple(profiles.sample_sizes))
    if layout.reaches(name):
        values = profiles.at_tops(layout.place(ds.variables[name].compute()))
        filled = np.flatnonzero(np.diff(profiles.offsets))
        return pd.Series(values, filled).reindex(range(len(profiles)))
    if is_named:
        raise InputError(
            f"{name!r} lies on {ds[name].dims}, so it has no value for each profile. "
            f"Name a variable on {tuple(profiles.profile_sizes)}."
        )
    return None


def _stated_ways(
    ds: xr.Dataset, profiles: Profiles, named: Sequence[str] | None
) -> tuple[np.ndarray, dict[str, str]]:
    """A variable that was not named may hold some other direction, as a current's."""
    name = named[0] if named else find_name(ds, "direction", "cast_direction")
    if name and (stated := _of_profiles(ds, profiles, name, bool(named))) is not None:
        codes, distinct = pd.factorize(stated)
        words = [re.sub("[ _-]", "", as_text(each).lower()) for each in distinct]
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
    """Each profile's first copy, and those by instrument and time.

    Ties fall by number, and then by a hash of the values, which neither follows the
    caller's order nor makes neighbours of profiles that happen to be alike.
    """
    filled = np.flatnonzero(np.diff(profiles.offsets))
    hashes = np.zeros(len(profiles), dtype=np.uint64)
    for profile in filled:
        own = slice(*profiles.offsets[profile : profile + 2])
        columns = (profiles[name][own] for name in ("pressure", TEMPERATURE, SALINITY))
        digest = hashlib.blake2b(np.concatenate([*columns]).data, digest_size=8)
        hashes[profile] = int.from_bytes(digest.digest())
    keys = [hashes]
    if (number := profiles.stamp("profile")) is not None:
        keys.append(pd.factorize(number.values, sort=True)[0])
    if (time := profiles.stamp("time")) is not None:
        keys.append(comparable_times(time).values)
    order = np.lexsort((*keys, instrument))
    original = np.empty_like(order)
    original[order] = pd.Series(order).groupby(hashes[order]).transform("first")
    return original, order[(original[order] == order) & np.isin(order, filled)]


GREATEST_LAG = 0.1  # of an interface's jump; more is a spike
# The lag is plain if a typical profile's is this many standard errors; noise gives 0.9.
PLAIN_LAG = 1.8
# Two groups were cast alike if one's lag is over this share of the other's.
ALIKE_LAG = 0.3
SURELY = 3.0  # standard errors
NEIGHBOURS = 8  # on each side, that a profile's offset is measured against
GREATEST_OFFSET, NO_OFFSET = 12, 2  # in units of salinity
# Offsets tell the ways only if this share of like neighbours then have none.
LEAST_AGREEING = 0.6
ROUNDS = 4


def lags(steps: Steps) -> pd.DataFrame:
    """For each profile with steps, a lag that is positive if it was cast upward.

    It is how much more the corners above its interfaces are rounded than those below.
    """
    upper = np.flatnonzero(steps["is_linked"])
    theta, own = steps.profiles[TEMPERATURE], steps["temperature"]
    above = theta[steps["stop"][upper] - 1] - own[upper]
    below = own[upper + 1] - theta[steps["start"][upper + 1]]
    lag = (above - below) / (own[upper + 1] - own[upper])
    groups = pd.Series(lag.clip(-GREATEST_LAG, GREATEST_LAG)).groupby(
        steps["profile"][upper]
    )
    return pd.DataFrame(
        {"lag": groups.mean(), "error": groups.sem() + 1e-4, "weight": groups.size()}
    )


def find_ways(
    own: pd.DataFrame, salinities: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Part one instrument's profiles in two, and say which are surely down-casts.

    They come in order of time, with their `lags` and their steps' `salinities`.
    """
    lag, error, weight = (own[name].to_numpy() for name in ("lag", "error", "weight"))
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
    starts = np.r_[0, np.cumsum([len(each) for each in salinities])]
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
    own = excess = np.bincount(one, weight * offset, n) / total
    half_gap = np.average(np.abs(excess), weights=total)
    # The excess is over neighbours of both ways, whose own offsets are added back.
    for _ in range(ROUNDS):
        theirs = np.bincount(one, weight * np.sign(own[other]), n) / total
        own = excess + half_gap * theirs
    is_saltier = own >= 0
    alike = weight * (is_saltier[one] == is_saltier[other])
    agreeing = alike[np.abs(offset) <= NO_OFFSET].sum()
    return is_saltier if agreeing >= LEAST_AGREEING * alike.sum() else None
