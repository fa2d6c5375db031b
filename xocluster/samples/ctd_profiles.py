"""Synthetic CTD profiles: through an Arctic staircase, and from drifting floats."""

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES
from xocluster.options import positive_number, random_seed, whole_number
from xocluster.results import NOISE, NOT_ANALYSED
from xocluster.samples.describing import measured, require_sample_size, synthetic

# The staircase.
TOP = 200.0  # dbar, of the first layer
MARGIN = 12.5  # dbar of smooth water above and below: half the default window
INTERFACE = 0.6  # dbar between two layers
HEAVE = 6.0  # dbar, standard deviation
DRIFT = 0.018  # °C along a layer, standard deviation
LATERAL_DENSITY_RATIO = -1.0
TEMPERATURE_NOISE = 5e-4  # K, standard deviation
SALINITY_NOISE = 4e-4  # standard deviation
SHARE_WITH_GAPS = 0.1  # of the profiles
SINKING = 2.0  # dbar per year, from deployment to deployment
WARMING = 0.005  # K per year, likewise
CALIBRATION_ERROR = 0.003  # in salinity, at most


def staircase(
    *,
    n_profiles: int = 120,
    n_layers: int = 24,
    spacing: float = 0.25,
    n_deployments: int = 1,
    seed: int = 0,
) -> xr.Dataset:
    """Synthetic Arctic profiles through a staircase whose layers are known.

    The layers heave, vary in thickness, and drift in temperature along the track
    with a lateral density ratio of −1. The sensors are noisy, and a tenth of the
    profiles have a gap.

    Parameters
    ----------
    n_profiles : int
        Profiles in each deployment, six hours apart.
    n_layers : int
        Layers, from 2 to 60. They are 2.5 to 7 dbar thick on average.
    spacing : float
        Distance between samples, in dbar.
    n_deployments : int
        Instruments, up to 200, which are numbered in ``platform`` if there are several.
        They start a year apart, in different places and with different small errors
        in salinity. Meanwhile the layers sink 2 dbar and warm 0.005 K a year.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    xarray.Dataset
        ``temperature`` (°C, in situ), ``salinity`` and ``pressure`` (dbar) on
        (profile, level). ``true_layer`` numbers the layers from the top, with −1
        between and beyond them and −2 where there is no data.

    Examples
    --------
    >>> import xocluster as xoc
    >>> int(xoc.samples.staircase(n_layers=12).true_layer.max())
    11
    """
    n_per_deployment = whole_number("n_profiles", n_profiles, least=1)
    n_deployments = whole_number("n_deployments", n_deployments, least=1, most=200)
    n_profiles = n_per_deployment * n_deployments
    n_layers = whole_number("n_layers", n_layers, least=2, most=60)
    spacing = positive_number("spacing", spacing)
    n_levels = (80 + 3 * n_layers) / spacing  # a rough count
    require_sample_size(2 * n_profiles * n_levels, "Raise spacing, or lower n_profiles")
    random = np.random.default_rng(random_seed("seed", seed))

    def wander(*shape: int) -> np.ndarray:
        """Series along the track that vary smoothly, with unit variance."""
        periods = np.geomspace(5, 200, 12)
        phases = random.uniform(0, 2 * np.pi, (*shape, len(periods)))
        steps = np.arange(n_profiles).reshape(-1, *[1] * phases.ndim)
        return np.sin(2 * np.pi * steps / periods + phases).sum(-1) / np.sqrt(6)

    thickness = np.linspace(3, 6, n_layers) * random.uniform(0.85, 1.15, n_layers)
    bottom = TOP + np.cumsum(thickness + INTERFACE)
    salinity = 34.2 + np.cumsum(random.uniform(0.012, 0.018, n_layers))
    temperature = -0.7 + np.cumsum(random.uniform(0.04, 0.055, n_layers))
    alpha_over_beta = gsw.alpha_on_beta(gsw.SR_from_SP(salinity), temperature, bottom)
    drift = DRIFT * (0.95 * wander(1) + 0.3 * wander(n_layers))
    temperature = temperature + drift
    salinity = salinity + gsw.SP_from_SR(
        LATERAL_DENSITY_RATIO * alpha_over_beta * drift
    )
    bottom = bottom + HEAVE * wander(1) + 0.25 * wander(n_layers).clip(-2, 2)
    year, cast = np.divmod(np.arange(n_profiles), n_per_deployment)
    # These sines scatter the deployments, and are zero for the first one.
    north, east, error = np.sin(np.outer((2.4, 4.1, 5.3), year))
    bottom += (SINKING * year - 15 * north)[:, None]
    temperature += WARMING * year[:, None]
    salinity += CALIBRATION_ERROR * error[:, None]
    top = np.column_stack([bottom[:, 0] - thickness[0], bottom[:, :-1] + INTERFACE])

    start, end = top[:, :1] - MARGIN, bottom[:, -1:] + MARGIN
    levels = np.arange(0, (end - start).max(), spacing)
    pressure = start + levels + random.uniform(0, spacing, (n_profiles, 1))
    theta, salt, truth = np.array(
        [
            _stepped_profile(*layers)
            for layers in zip(pressure, top, bottom, temperature, salinity, strict=True)
        ]
    ).transpose(1, 0, 2)

    latitude = 76.5 + 2 * north + np.cumsum(random.normal(0, 0.01, n_profiles))
    longitude = -140 + 8 * east + np.cumsum(random.normal(0, 0.04, n_profiles))
    absolute = gsw.SA_from_SP(salt, pressure, longitude[:, None], latitude[:, None])
    in_situ = gsw.t_from_CT(absolute, theta, pressure)
    in_situ += random.normal(0, TEMPERATURE_NOISE, in_situ.shape)
    salt += random.normal(0, SALINITY_NOISE, salt.shape)

    has_gap = random.random((n_profiles, 1)) < SHARE_WITH_GAPS
    middle = random.uniform(start, end)
    gap = has_gap & (np.abs(pressure - middle) < random.uniform(1, 6, (n_profiles, 1)))
    gap |= pressure > end
    in_situ[gap], salt[gap], truth[gap] = np.nan, np.nan, NOT_ANALYSED

    dims = ("profile", "level")
    hours = (8766 * year + 6 * cast).astype("timedelta64[h]")
    time = np.datetime64("2020-01-01", "ns") + hours
    platform = ("profile", year.astype(np.int32) + 1, {"long_name": "instrument"})
    return synthetic(
        {
            "temperature": measured(dims, in_situ, "temperature"),
            "salinity": measured(dims, salt, "practical_salinity"),
            "true_layer": (
                dims,
                truth.astype(np.int32),
                {
                    "long_name": "layer that the generator made",
                    "lateral_density_ratio": LATERAL_DENSITY_RATIO,
                },
            ),
        },
        {
            "profile": (
                "profile",
                np.arange(1, n_profiles + 1, dtype=np.int32),
                {"long_name": "profile number", "cf_role": "profile_id"},
            ),
            "pressure": (
                dims,
                pressure,
                QUANTITIES["pressure"].attrs | {"axis": "Z", "positive": "down"},
            ),
            "latitude": measured("profile", latitude, "latitude"),
            "longitude": measured("profile", longitude, "longitude"),
            "time": measured("profile", time, "time"),
            **({"platform": platform} if n_deployments > 1 else {}),
        },
        "thermohaline staircase",
        f"staircase(seed={seed})",
    ).assign_attrs(featureType="profile")


def _stepped_profile(
    pressure: np.ndarray,
    top: np.ndarray,
    bottom: np.ndarray,
    temperature: np.ndarray,
    salinity: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Θ, salinity and the true layer, with smooth water at both ends."""
    edges = np.column_stack([top, bottom]).ravel()
    reach = 2 * MARGIN
    knots = np.r_[edges[0] - reach, edges, edges[-1] + reach]

    def along(layers: np.ndarray, above: float, below: float) -> np.ndarray:
        values = np.r_[layers[0] + above, np.repeat(layers, 2), layers[-1] + below]
        return np.interp(pressure, knots, values)

    piece = np.searchsorted(edges, pressure)
    truth = np.where(piece % 2 == 1, piece // 2, NOISE)
    return along(temperature, -0.3, 0.18), along(salinity, -0.1, 0.06), truth


# The floats' regimes, from warm to cold. The columns are latitude; surface and deep
# temperature (°C); the thermocline's depth and width (dbar); surface and deep salinity;
# and the salinity anomaly at mid-depth.
REGIMES = np.array(
    [
        [30, 22.0, 3.6, 650, 330, 36.6, 35.0, -0.1],
        [-30, 20.0, 2.5, 480, 330, 35.6, 34.7, -0.5],
        [3, 28.5, 2.6, 130, 170, 34.6, 34.6, 0.3],
        [-47, 10.0, 2.2, 520, 380, 34.4, 34.6, -0.3],
        [-61, 1.8, 0.3, 600, 500, 33.9, 34.7, 0.1],
    ]
)
# How much each column varies within a regime.
SPREADS = np.array([0, 1.0, 0.12, 25, 15, 0.1, 0.012, 0.03])
CYCLES = 20  # of each float
SHARE_CUT_SHORT = 0.03  # of the profiles


def profiles(
    *, n_profiles: int = 2000, n_levels: int = 100, seed: int = 0
) -> xr.Dataset:
    """Synthetic float profiles to 2000 dbar, whose regimes are known.

    Each float stays in one of five regimes for 20 cycles. Levels differ from
    profile to profile, the sensors are noisy, and 3% of profiles stop at 1000 dbar.

    Parameters
    ----------
    n_profiles : int
        How many profiles to make.
    n_levels : int
        How many samples each has.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    xarray.Dataset
        ``temperature`` (°C, in situ), ``salinity`` and ``pressure`` (dbar) on
        (profile, level), and ``platform_number``. ``true_regime`` runs from warm
        to cold, with −2 for the short profiles.

    Examples
    --------
    >>> import xocluster as xoc
    >>> int(xoc.samples.profiles().true_regime.max())
    4
    """
    n_profiles = whole_number("n_profiles", n_profiles, least=1)
    n_levels = whole_number("n_levels", n_levels, least=30)
    require_sample_size(2 * n_profiles * n_levels, "Lower n_profiles or n_levels")
    random = np.random.default_rng(random_seed("seed", seed))
    platform, cycle = np.divmod(np.arange(n_profiles), CYCLES)
    regime = platform % len(REGIMES)
    float_offsets = random.normal(size=(platform[-1] + 1, len(SPREADS)))[platform]
    noise = 0.4 * float_offsets + random.normal(size=float_offsets.shape)
    north, warm, cold, middle, width, fresh, deep, bulge = (
        REGIMES[regime] + SPREADS * noise
    ).T[:, :, None]

    steps = np.arange(n_levels) + random.uniform(0, 0.9, (n_profiles, n_levels))
    pressure = 3 + 2000 * (steps / (n_levels - 1)) ** 1.6
    upper = (1 + np.exp(-2 * middle / width)) / (
        1 + np.exp(2 * (pressure - middle) / width)
    )
    temperature = cold + (warm - cold) * (0.85 * upper + 0.15 * np.exp(-pressure / 900))
    salinity = deep + (fresh - deep) * upper
    salinity += bulge * np.exp(-(((pressure - 1.5 * middle) / (1.2 * width)) ** 2))
    temperature += random.normal(0, 0.01, pressure.shape)
    salinity += random.normal(0, 0.002, pressure.shape)
    is_short = random.random(n_profiles) < SHARE_CUT_SHORT
    for values in (temperature, salinity, pressure):
        values[is_short[:, None] & (pressure > 1000)] = np.nan

    latitude = north[:, 0] + 3 * float_offsets[:, 0]
    latitude += random.normal(0, 0.5, n_profiles)
    longitude = (platform * 137.5 + cycle * 0.8) % 360 - 180
    time = np.datetime64("2020-01-01", "ns") + cycle * np.timedelta64(10, "D")
    dims = ("profile", "level")
    truth = np.where(is_short, NOT_ANALYSED, regime).astype(np.int32)
    variables = {
        "temperature": measured(dims, temperature, "temperature"),
        "salinity": measured(dims, salinity, "practical_salinity"),
        "platform_number": (
            "profile",
            platform.astype(np.int32),
            {"long_name": "float"},
        ),
        "true_regime": (
            "profile",
            truth,
            {"long_name": "regime that the generator made"},
        ),
    }
    coords = {
        "pressure": (
            dims,
            pressure,
            QUANTITIES["pressure"].attrs | {"positive": "down"},
        ),
        "latitude": measured("profile", latitude, "latitude"),
        "longitude": measured("profile", longitude, "longitude"),
        "time": measured("profile", time, "time"),
    }
    return synthetic(variables, coords, "float profiles", f"profiles(seed={seed})")
