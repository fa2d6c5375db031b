"""The steps of each profile: mixed layers that follow one another in a staircase."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gsw
import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES
from xocluster.geometry import Profiles
from xocluster.parallel import counted, require_memory
from xocluster.results import as_dataset, described
from xocluster.staircase.hydrography import SALINITY, TEMPERATURE

SURFACE = 20.0  # dbar: the deepest that the surface mixed layer begins
# Ordinary water has flats too. Runs of them are a staircase if they are this flat
# (as a share of their mean gradient)...
PLAINLY_MIXED = 0.05
# ...or if a profile has the worth of this many perfect ones where double diffusion
# forms layers: at these values of βΔS/αΔΘ, from salt fingers to diffusive convection.
LEAST_EVIDENCE, DENSITY_RATIOS = 2.2, (0.55, 15.0)
LEAST_SAMPLES = 8
PROFILES_PER_TASK = 100


@dataclass(frozen=True)
class Steps:
    """The steps of `profiles`, with a row for each, by profile and from the top.

    A row has its ``profile``, its samples ``start:stop``, its ``top`` and ``bottom``,
    and its median ``temperature`` and ``salinity``. ``is_linked`` says that one
    interface leads to the next row, and ``is_rising`` that salinity rises with depth.
    """

    profiles: Profiles
    rows: pd.DataFrame

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.rows[column].to_numpy()

    @cached_property
    def starts(self) -> np.ndarray:
        """Profile i has the rows ``starts[i]:starts[i + 1]``."""
        return np.searchsorted(self["profile"], np.arange(len(self.profiles) + 1))

    def left_out(self) -> dict[str, np.ndarray]:
        """The samples that could not be searched, by cause."""
        sizes = np.diff(self.profiles.offsets)
        cause = f"lie in profiles of under {LEAST_SAMPLES} samples, too few for steps"
        return {cause: np.repeat(sizes < LEAST_SAMPLES, sizes)}

    @cached_property
    def samples(self) -> np.ndarray:
        """The samples that lie in a step, in order."""
        sizes = self["stop"] - self["start"]
        skipped = self["start"] - (np.cumsum(sizes) - sizes)
        return np.arange(sizes.sum()) + np.repeat(skipped, sizes)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each step, at each of `samples`."""
        return np.repeat(values, self["stop"] - self["start"])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each step's mean of `values`, which are given for every usable sample."""
        rows = self.spread(np.arange(len(self)))
        sums = np.bincount(rows, values[self.samples], len(self))
        return sums / (self["stop"] - self["start"])


def find_steps(profiles: Profiles) -> Steps:
    """Find the flats of every profile, and keep those that form staircases."""
    from xocluster.kernels.threads import map_in_threads
    from xocluster.staircase.kernels.profiles import COLUMNS, find_flats, roundings

    pressure, theta, salinity = (
        profiles[q] for q in ("pressure", TEMPERATURE, SALINITY)
    )
    measured = [
        next(profiles[name] for name in choices if name in profiles.values)
        for choices in (
            ("temperature", "potential_temperature", TEMPERATURE),
            ("absolute_salinity", SALINITY),
        )
    ]

    def of_profile(profile: int) -> np.ndarray:
        own = slice(*profiles.offsets[profile : profile + 2])
        rounding = roundings(*(values[own] for values in measured))
        found = find_flats(pressure[own], theta[own], salinity[own], rounding)
        found[:, :2] += own.start
        return np.column_stack(
            [found, np.tile((profile, rounding[1]), (len(found), 1))]
        )

    def of_batch(first: int) -> np.ndarray:
        last = min(first + PROFILES_PER_TASK, len(profiles))
        return np.concatenate([of_profile(each) for each in range(first, last)])

    firsts = range(0, len(profiles), PROFILES_PER_TASK)
    found = counted(map_in_threads(of_batch, firsts), len(firsts))
    names = [*COLUMNS, "profile", "salinity_rounding"]
    flats = pd.DataFrame(
        np.concatenate([np.empty((0, len(names))), *found]), columns=names
    ).astype(dict.fromkeys(("profile", "start", "stop"), np.int64))
    is_surface = flats["top"] < np.minimum(SURFACE, flats["bottom"] - flats["top"])
    flats = flats[~is_surface].reset_index(drop=True)
    links = _links(flats)
    flats["is_linked"] = _in_staircases(links)
    follows = flats["is_linked"].shift(fill_value=False)
    flats["is_rising"] = (
        links["is_rising"].shift(fill_value=False).where(follows, links["is_rising"])
    )
    return Steps(profiles, flats[follows | flats["is_linked"]].reset_index(drop=True))


def _links(flats: pd.DataFrame) -> pd.DataFrame:
    """From each flat to the next: whether a double-diffusive interface leads there.

    Its ``tilt`` is the gradient within the two, as a share of that between them.
    """
    from xocluster.staircase.kernels.profiles import FLAT, SIGMAS

    upper, lower = flats, flats.shift(-1)
    jumps = lower - upper
    both = upper["bottom"] - upper["top"] + lower["bottom"] - lower["top"]
    scale = (jumps["top"] + jumps["bottom"]) / 2 / both
    exists = (
        (jumps["profile"] == 0)
        & (lower["holes_above"] == 0)
        & (lower["top"] - upper["bottom"] <= both)
        & (jumps["temperature"] * jumps["salinity"] > 0)
    )
    tilts = {}
    for name in ("temperature", "salinity"):
        noise = SIGMAS * upper[f"{name}_noise"]
        change = upper[f"{name}_tilt"] + lower[f"{name}_tilt"]
        tilts[name] = (change * scale / jumps[name]).abs()
        beyond_noise = (change - change.clip(-noise, noise)) * scale / jumps[name]
        exists &= (jumps[name].abs() > noise) & (beyond_noise < FLAT)
    state = (upper[name].to_numpy() for name in ("temperature", "bottom"))
    alpha_over_beta = gsw.alpha_on_beta(
        gsw.SR_from_SP(upper["salinity"].to_numpy()), *state
    )
    haline = gsw.SR_from_SP(jumps["salinity"].to_numpy())
    tilt = np.fmax(tilts["temperature"], tilts["salinity"])
    return pd.DataFrame(
        {
            "profile": upper["profile"],
            "exists": exists,
            "is_rising": jumps["salinity"] > 0,
            "ratio": haline / (alpha_over_beta * jumps["temperature"]),
            "tilt": tilt,
            "evidence": (1 - tilts["temperature"] / FLAT).clip(lower=0),
        }
    )


def _in_staircases(links: pd.DataFrame) -> pd.Series:
    """The links of runs that join three flats or more, and are beyond chance."""
    kind = links[["exists", "is_rising"]]
    links = links.assign(run=(kind != kind.shift()).any(axis=1).cumsum())
    runs = (
        links[links["exists"]]
        .groupby("run")
        .agg(
            profile=("profile", "first"),
            is_rising=("is_rising", "first"),
            size=("ratio", "size"),
            ratio=("ratio", "median"),
            tilt=("tilt", "mean"),
            evidence=("evidence", "sum"),
        )
    )
    runs = runs[runs["size"] > 1]
    likely = runs[runs["ratio"].between(*DENSITY_RATIOS)]
    evidence = likely.groupby(["profile", "is_rising"])["evidence"].transform("sum")
    kept = likely.index[evidence >= LEAST_EVIDENCE]
    return links["run"].isin(kept.union(runs.index[runs["tilt"] < PLAINLY_MIXED]))


def step_table(
    steps: Steps, coords: Mapping[Any, xr.Variable], attrs: Mapping[str, Any]
) -> xr.Dataset:
    """The table on the profiles' own dimensions and `step`."""
    profiles = steps.profiles
    own = {"top": steps["top"], "bottom": steps["bottom"]}
    own["thickness"] = steps["bottom"] - steps["top"]
    own |= {q: steps.means(profiles[q]) for q in ("pressure", TEMPERATURE, SALINITY)}
    below = {name: np.roll(values, -1) for name, values in own.items()}
    own |= interfaces(own, below, steps["is_linked"])

    shape = (len(own), len(profiles), np.diff(steps.starts).max(initial=0))
    require_memory(8 * math.prod(shape), "The steps", "Select fewer profiles")
    padded, place = np.full(shape, np.nan), steps.rows.groupby("profile").cumcount()
    padded[:, steps["profile"], place] = list(own.values())
    table = on_profiles(profiles, "step", dict(zip(own, padded, strict=True)))
    numbers = np.arange(shape[-1], dtype=np.int32)
    step = described("step", numbers, "step, counted from the top", "")
    coords = {**coordinates(profiles), **coords, "step": step}
    return as_dataset(table, coords, "Staircase steps", attrs)


GRAVITY = 9.81  # m/s²
HEAT_CAPACITY = 3991.86795711963  # J/(kg K), which defines Conservative Temperature
THERMAL_DIFFUSIVITY = 1.4e-7  # m²/s
VISCOSITY = 1.8e-6  # m²/s, near 0 °C
# The long name and units of each column that is no measured quantity.
COLUMNS = {
    "n_points": ("points in the layer", "1"),
    "top": ("pressure at the top", "dbar"),
    "bottom": ("pressure at the bottom", "dbar"),
    "thickness": ("layer thickness", "dbar"),
    "interface_thickness": ("thickness of the interface below", "dbar"),
    "temperature_step": ("Conservative Temperature, layer below minus this", "K"),
    "salinity_step": ("practical salinity, layer below minus this", "1"),
    "density_ratio": ("βΔS/αΔΘ across the interface below", "1"),
    "turner_angle": ("Turner angle of the interface below", "degree"),
    "heat_flux": ("upward heat flux through the diffusive interface below", "W m-2"),
}


def coordinates(profiles: Profiles) -> dict[Hashable, xr.Variable]:
    """The profiles' own, but for any that a column would clash with."""
    taken = {*COLUMNS, "pressure", TEMPERATURE, SALINITY, "step"}
    return {k: v for k, v in profiles.profile_coords.items() if k not in taken}


def on_profiles(
    profiles: Profiles, dim: str, columns: Mapping[str, np.ndarray]
) -> dict[str, xr.Variable]:
    """Columns on (profile, `dim`), described, on the profiles' own dimensions."""
    dims, table = (*profiles.profile_sizes, dim), {}
    for name, values in columns.items():
        values = values.reshape(*profiles.profile_sizes.values(), values.shape[1])
        table[name] = (
            described(dims, values, *COLUMNS[name])
            if name in COLUMNS
            else xr.Variable(dims, values, QUANTITIES[name].attrs)
        )
    return table


def interfaces(
    upper: Mapping[str, np.ndarray],
    lower: Mapping[str, np.ndarray],
    exists: np.ndarray,
) -> dict[str, np.ndarray]:
    """The interface between layers with an extent, Θ and S, where it `exists`."""
    warming, salting, sinking = (
        np.where(exists, lower[name] - upper[name], np.nan)
        for name in (TEMPERATURE, SALINITY, "pressure")
    )
    density, alpha, beta = gsw.rho_alpha_beta(
        gsw.SR_from_SP(upper[SALINITY] + salting / 2),
        upper[TEMPERATURE] + warming / 2,
        upper["pressure"] + sinking / 2,
    )
    # gsw's β is per g/kg, so the salinity that it multiplies is too.
    thermal, haline = alpha * warming, beta * gsw.SR_from_SP(salting)
    ratio = haline / np.where(thermal != 0, thermal, np.nan)
    is_diffusive = (warming > 0) & (alpha > 0) & (ratio > 1)
    flux = np.full(ratio.shape, np.nan)
    flux[is_diffusive] = _kelley_flux(
        *(each[is_diffusive] for each in (warming, ratio, alpha, density))
    )
    thickness = np.maximum(lower["top"] - upper["bottom"], 0)
    return {
        "interface_thickness": np.where(exists, thickness, np.nan),
        "temperature_step": warming,
        "salinity_step": salting,
        "density_ratio": ratio,
        "turner_angle": np.degrees(np.arctan2(-thermal - haline, haline - thermal)),
        "heat_flux": flux,
    }


def _kelley_flux(
    warming: np.ndarray, ratio: np.ndarray, alpha: np.ndarray, density: np.ndarray
) -> np.ndarray:
    """The 4/3 law of Kelley (1990), in W/m²."""
    factor = 0.0032 * np.exp(4.8 / ratio**0.72)
    speed = np.cbrt(GRAVITY * alpha * warming * THERMAL_DIFFUSIVITY**2 / VISCOSITY)
    return factor * density * HEAT_CAPACITY * speed * warming
