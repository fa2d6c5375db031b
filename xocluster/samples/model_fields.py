"""Synthetic model fields: a tilted thermocline, and reservoir ages through time."""

import numpy as np
import xarray as xr

from xocluster.io import AGE, LIBBY_MEAN_LIFE, MEAN_LIFE, age_coordinate, make_curve
from xocluster.options import positive_number, random_seed, whole_number
from xocluster.results import NOISE, NOT_ANALYSED
from xocluster.samples.describing import measured, require_sample_size, synthetic
from xocluster.version import __version__

# The thermocline. As in gridded Argo, the spacing jumps at 200 m and at 500 m.
DEPTHS = np.r_[0:200:10, 200:500:20, 500:1001:50].astype(float)
THERMOCLINE_STEP = 14.0  # K
LENS_TOP = 380.0  # m
LENS_BOTTOM = 460.0  # m
LENS_WARMING = 0.05  # K per metre of depth
LENS_RADIUS = 3.5  # degrees
LENS_DRIFT = 1.5  # degrees east each month
TEMPERATURE_NOISE = 0.01  # K, standard deviation


def thermocline(
    *, n_times: int | None = None, resolution: float = 1.0, seed: int = 0
) -> xr.Dataset:
    """A synthetic grid of temperature whose two structures are known.

    The thermocline deepens towards the north-east. Below it, water warms with depth
    in a lens that drifts across the date line. One corner is land.

    Parameters
    ----------
    n_times : int, optional
        Months. By default there is one field, with no time dimension.
    resolution : float
        In degrees.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    xarray.Dataset
        ``temperature`` (°C); ``true_structure``, 0 in the thermocline and 1 in the
        lens; and the thermocline's ``true_top`` and ``true_bottom`` (m).

    Examples
    --------
    >>> import xocluster as xoc
    >>> xoc.samples.thermocline().temperature.shape
    (46, 21, 31)
    """
    n_months = 1 if n_times is None else whole_number("n_times", n_times, least=1)
    step = positive_number("resolution", resolution)
    require_sample_size(
        n_months * len(DEPTHS) * 600 / step / step, "Raise resolution, or lower n_times"
    )
    random = np.random.default_rng(random_seed("seed", seed))
    axes = {
        "depth": DEPTHS,
        "latitude": np.arange(5, 25.001, step),
        "longitude": np.arange(165, 195.001, step),
    }
    month, depth, north, east = np.ix_(np.arange(n_months), *axes.values())
    tilt = (north - 5) / 40 + (east - 165) / 60
    top = 35 + 30 * tilt + 8 * np.sin(month * np.pi / 6)
    bottom = 150 + 90 * tilt + 0 * month
    temperature = 28 - THERMOCLINE_STEP * ((depth - top) / (bottom - top)).clip(0, 1)
    temperature = temperature - 0.008 * np.maximum(depth - bottom, 0)
    in_lens = np.hypot(north - 15, east - 180 - LENS_DRIFT * (month % 8)) <= LENS_RADIUS
    # Below the lens its warmth fades slowly, so that no third structure forms.
    rise = np.interp(
        depth, [LENS_TOP, LENS_BOTTOM, 2500], [0, LENS_BOTTOM - LENS_TOP, 0]
    )
    temperature = temperature + in_lens * (LENS_WARMING + 0.008) * rise
    temperature += random.normal(0, TEMPERATURE_NOISE, temperature.shape)
    truth = np.where((depth >= top) & (depth <= bottom), 0, NOISE)
    truth[in_lens & (depth >= LENS_TOP) & (depth <= LENS_BOTTOM)] = 1
    is_land = np.broadcast_to(north - 25 + 165 - east > -5, truth.shape)
    temperature[is_land], truth[is_land] = np.nan, NOT_ANALYSED

    dims = ("time", *axes)
    variables = {
        "temperature": measured(dims, temperature, "temperature"),
        "true_structure": xr.Variable(
            dims,
            truth.astype(np.int32),
            {"long_name": "structure that the generator made"},
        ),
    }
    for name, edge in (("top", top), ("bottom", bottom)):
        attrs = {"long_name": f"{name} of the generator's thermocline", "units": "m"}
        values = np.where(is_land[:, 0], np.nan, edge[:, 0])
        variables[f"true_{name}"] = xr.Variable(("time", *dims[2:]), values, attrs)
    axes["time"] = (
        np.datetime64("2020-01") + np.arange(n_months).astype("timedelta64[M]")
    ).astype("datetime64[ns]")
    coords = {name: measured(name, values, name) for name, values in axes.items()}
    sea = synthetic(variables, coords, "thermocline", f"thermocline(seed={seed})")
    return sea.isel(time=0, drop=True) if n_times is None else sea


# The reservoir ages.
YOUNGEST = 10_000.0  # years BP
OLDEST = 20_900.0  # years BP
# The regions, oldest first. The columns, all in years, are the first sub-region's
# base age, and the height, date and width of the peak that is added to it.
REGIONS = np.array(
    [
        [1200, 300, 19_000, 2500],
        [900, 400, 16_000, 900],
        [600, 250, 12_300, 700],
        [350, 120, 14_300, 1500],
    ]
)
AGE_STEP = 130  # years of base age, from one sub-region to the next
SWING_STEP = 0.35  # The peak grows by this share from one sub-region to the next.
AGE_NOISE = 8  # years, standard deviation


def _air(calendar_age: np.ndarray) -> np.ndarray:
    """An invented atmospheric Δ¹⁴C, in ‰."""
    return (
        calendar_age / 48
        + 12 * np.sin(calendar_age / 170)
        + 4 * np.sin(calendar_age / 37)
    )


def atmosphere() -> xr.Dataset:
    """The invented atmosphere of `reservoir_ages`, as a synthetic calibration curve.

    Examples
    --------
    >>> import xocluster as xoc
    >>> list(xoc.samples.atmosphere())
    ['radiocarbon_age', 'error', 'delta14c', 'delta14c_error']
    """
    years = np.arange(0, 25_001, 10.0)
    ages = LIBBY_MEAN_LIFE * (years / MEAN_LIFE - np.log1p(_air(years) / 1000))
    attrs = {
        "source": "synthetic; not for dating",
        "history": f"xocluster {__version__}: samples.atmosphere()",
    }
    return make_curve(
        np.column_stack([years, ages, 10 + years / 600]), "Synthetic atmosphere", attrs
    )


def reservoir_ages(
    *, resolution: float = 5.0, n_times: int = 110, seed: int = 0
) -> xr.Dataset:
    """A synthetic transient run: four regions, each with three sub-regions.

    Each region's ages follow a different curve through time, and its sub-regions
    differ in that curve's mean and amplitude.

    Parameters
    ----------
    resolution : float
        Of the global grid, in degrees.
    n_times : int
        Steps of ``calendar_age``, from 20,900 to 10,000 years BP.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    xarray.Dataset
        ``delta14c`` and ``atmospheric_delta14c`` (‰), ``true_region`` and
        ``true_subregion``.

    Examples
    --------
    >>> import xocluster as xoc
    >>> xoc.samples.reservoir_ages().delta14c.shape
    (110, 36, 72)
    """
    step = positive_number("resolution", resolution)
    random = np.random.default_rng(random_seed("seed", seed))
    n_times = whole_number("n_times", n_times, least=2)
    # A time step is stored as float32, with no working arrays of that length.
    n_values = (n_times / 8 + 4) * 180 * 360 / step / step
    require_sample_size(n_values, "Raise resolution, or lower n_times")
    time = np.linspace(OLDEST, YOUNGEST, n_times)
    latitude = np.arange(-90 + step / 2, 90, step)
    longitude = np.arange(-180 + step / 2, 180, step)
    north, east = np.meshgrid(latitude, longitude, indexing="ij")
    wavy = north + 4 * np.sin(np.radians(3 * east))
    region = np.select([wavy < -35, wavy > 45, np.abs(east + 20) < 65], [0, 1, 2], 3)
    poleward = np.select(
        [region == 0, region == 1],
        [(-35 - wavy) / 36, (wavy - 45) / 33],
        (wavy + 35) / 80,
    )
    subregion = (3 * poleward).astype(int).clip(0, 2)
    is_land = (north < -75) | ((np.abs(east + 90) < 14) & (north > -50) & (north < 65))
    is_land |= (np.abs(east - 55) < 35) & (north > 0) & (north < 60)
    base = (
        REGIONS[region, 0]
        + AGE_STEP * subregion
        + random.normal(0, AGE_NOISE, subregion.shape)
    )
    swing = REGIONS[region, 1] * (1 + SWING_STEP * subregion)
    ocean = np.empty((len(time), *subregion.shape), dtype=np.float32)
    for field, year in zip(ocean, time, strict=True):
        shape = np.exp(-(((year - REGIONS[:, 2]) / REGIONS[:, 3]) ** 2))[region]
        age = base + swing * shape + random.normal(0, AGE_NOISE, subregion.shape)
        field[:] = np.where(
            is_land, np.nan, (1000 + _air(year)) * np.exp(-age / MEAN_LIFE) - 1000
        )
    dims = (AGE, "latitude", "longitude")
    variables = {
        "delta14c": measured(dims, ocean, "delta14c"),
        "atmospheric_delta14c": measured(AGE, _air(time), "atmospheric_delta14c"),
    }
    for name, truth in (("region", region), ("subregion", 3 * region + subregion)):
        values = np.where(is_land, NOT_ANALYSED, truth).astype(np.int32)
        variables[f"true_{name}"] = xr.Variable(
            dims[1:], values, {"long_name": f"{name} that the generator made"}
        )
    coords = {
        AGE: age_coordinate(time),
        "latitude": measured("latitude", latitude, "latitude"),
        "longitude": measured("longitude", longitude, "longitude"),
    }
    return synthetic(
        variables, coords, "radiocarbon run", f"reservoir_ages(seed={seed})"
    )
