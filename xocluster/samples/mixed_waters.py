"""A synthetic southern ocean, mixed from five invented water masses."""

import gsw
import numpy as np
import xarray as xr

from xocluster.options import positive_number, random_seed, whole_number
from xocluster.samples.describing import measured, require_sample_size, synthetic

MASSES = ["surface", "mode", "intermediate", "deep", "bottom"]
# For each tracer: its value in each mass, its change per unit of remineralized
# phosphate, and the noise in measuring it.
TRACERS = {
    "potential_temperature": ([17.0, 9.0, 3.5, 2.0, -0.8], 0, 0.003),
    "practical_salinity": ([35.6, 34.6, 34.1, 34.8, 34.65], 0, 0.001),
    "oxygen": ([235.0, 275.0, 290.0, 205.0, 255.0], -155, 0.5),
    "nitrate": ([1.0, 14.0, 27.0, 27.0, 32.0], 16, 0.05),
    "phosphate": ([0.2, 1.05, 1.85, 1.85, 2.25], 1, 0.004),
    "alkalinity": ([2340.0, 2275.0, 2280.0, 2335.0, 2365.0], 0, 0.5),
}
SECTIONS = {"A": -150.0, "B": -30.0, "C": 60.0, "D": 140.0}  # °E
RISE = 0.004  # The waters rise by this share of their depth each year.


def _fractions(
    depth: np.ndarray, latitude: np.ndarray, longitude: np.ndarray, years: np.ndarray
) -> np.ndarray:
    """The masses' fractions, on a new last axis. Layers rise towards the pole."""
    sunk = depth * (1 + RISE * years) * (1 + 0.05 * np.sin(np.radians(longitude)))
    height = np.sqrt(sunk / 5000) + 0.3 * ((-30 - latitude) / 35) ** 2
    closeness = np.exp(
        -(((height[..., None] - [0.1, 0.3, 0.5, 0.73, 1.0]) / 0.11) ** 2)
    )
    return closeness / closeness.sum(axis=-1, keepdims=True)


def _truth(dims: tuple[str, ...], fractions: np.ndarray) -> xr.Variable:
    attrs = {"long_name": "fraction that the generator mixed", "units": "1"}
    return xr.Variable((*dims, "source"), fractions, attrs)


def _names() -> dict[str, xr.Variable]:
    names = xr.Variable("source", MASSES, {"long_name": "water mass"})
    return {"water_mass": names, "source": names}


def end_members() -> xr.Dataset:
    """The invented water masses that `bottles` and `monthly_grid` are mixed from.

    Examples
    --------
    >>> import xocluster as xoc
    >>> float(xoc.samples.end_members().oxygen.sel(water_mass="deep"))
    205.0
    """
    table = {
        tracer: measured("source", np.array(values), tracer)
        for tracer, (values, _, _) in TRACERS.items()
    }
    return synthetic(table, _names(), "end members", "end_members()")


def bottles(*, n_stations: int = 30, seed: int = 0) -> xr.Dataset:
    """Synthetic bottles with six tracers and known fractions, as a flat table.

    Four sections from 65°S to 30°S are sailed in 2008 and again in 2018, by when
    the waters have risen by 4%.

    Parameters
    ----------
    n_stations : int
        On each cruise. A station has 24 bottles.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    xarray.Dataset
        θ, salinity, and oxygen, nitrate, phosphate and alkalinity in µmol/kg; with
        ``section``, ``station``, ``true_fraction`` and ``true_remineralization``.

    Examples
    --------
    >>> import xocluster as xoc
    >>> xoc.samples.bottles().true_fraction.shape
    (5760, 5)
    """
    n_stations = whole_number("n_stations", n_stations, least=2)
    require_sample_size(192 * len(MASSES) * n_stations, "Lower n_stations")
    random = np.random.default_rng(random_seed("seed", seed))
    visit, section, station, bottle = np.indices(
        (2, len(SECTIONS), n_stations, 24)
    ).reshape(4, -1)
    depth = 5000 * ((bottle + random.random(len(bottle))) / 24) ** 2
    latitude = -65 + 35 * station / (n_stations - 1)
    longitude = np.array(list(SECTIONS.values()))[section]
    fractions = _fractions(depth, latitude, longitude, 10 * visit)
    remineralized = 0.25 * np.exp(-(((depth - 1200) / 900) ** 2))
    variables = {
        name: measured(
            "bottle",
            fractions @ values
            + ratio * remineralized
            + random.normal(0, noise, len(depth)),
            name,
        )
        for name, (values, ratio, noise) in TRACERS.items()
    }
    variables |= {
        "section": xr.Variable(
            "bottle", np.array(list(SECTIONS))[section], {"long_name": "section"}
        ),
        "station": xr.Variable(
            "bottle",
            np.arange(len(depth), dtype=np.int32) // 24,
            {"long_name": "station"},
        ),
        "true_fraction": _truth(("bottle",), fractions),
        "true_remineralization": xr.Variable(
            "bottle",
            remineralized,
            {"long_name": "phosphate that the generator added", "units": "umol kg-1"},
        ),
    }
    time = np.array(["2008-02-01", "2018-02-01"], dtype="datetime64[ns]")[visit]
    places = {
        "depth": depth,
        "latitude": latitude,
        "longitude": longitude,
        "time": time,
    }
    coords = {name: measured("bottle", values, name) for name, values in places.items()}
    return synthetic(variables, coords | _names(), "bottles", f"bottles(seed={seed})")


def monthly_grid(
    *, n_months: int = 24, resolution: float = 5.0, seed: int = 0
) -> xr.Dataset:
    """The ocean of `bottles` as a synthetic monthly T/S grid, from January 2020.

    Parameters
    ----------
    n_months : int
        The length of the record.
    resolution : float
        Degrees of latitude between rows; columns are three times as far apart.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    xarray.Dataset
        In-situ ``temperature`` (°C), ``salinity`` and ``true_fraction``, with a
        continent in the north.

    Examples
    --------
    >>> import xocluster as xoc
    >>> xoc.samples.monthly_grid(n_months=2).temperature.shape
    (2, 20, 8, 24)
    """
    n_months = whole_number("n_months", n_months, least=1)
    resolution = positive_number("resolution", resolution)
    n_cells = 20 * 4200 / resolution / resolution
    require_sample_size(
        n_months * n_cells * len(MASSES), "Raise resolution, or lower n_months"
    )
    random = np.random.default_rng(random_seed("seed", seed))
    axes = {
        "time": np.datetime64("2020-01") + np.arange(n_months).astype("timedelta64[M]"),
        "depth": np.round(5000 * ((np.arange(20) + 0.5) / 20) ** 2),
        "latitude": np.arange(-65, -29.99, resolution),
        "longitude": np.arange(0, 360, 3 * resolution, dtype=float),
    }
    month, depth, north, east = np.ix_(np.arange(n_months), *list(axes.values())[1:])
    fractions = _fractions(depth, north, east, 12 + month / 12)
    is_land = np.broadcast_to(
        (north > -50) & (np.abs(east - 295) < 12), fractions.shape[:-1]
    )
    fractions[is_land] = np.nan
    theta, salinity = (
        fractions @ values + random.normal(0, noise, is_land.shape)
        for values, _, noise in list(TRACERS.values())[:2]
    )
    pressure = gsw.p_from_z(-depth, north)
    absolute = gsw.SA_from_SP(salinity, pressure, east, north)
    temperature = gsw.t_from_CT(absolute, gsw.CT_from_pt(absolute, theta), pressure)
    variables = {
        "temperature": measured(tuple(axes), temperature, "temperature"),
        "salinity": measured(tuple(axes), salinity, "practical_salinity"),
        "true_fraction": _truth(tuple(axes), fractions),
    }
    axes["time"] = axes["time"].astype("datetime64[ns]")
    coords = {name: measured(name, values, name) for name, values in axes.items()}
    return synthetic(
        variables, coords | _names(), "monthly grid", f"monthly_grid(seed={seed})"
    )
