"""How each layer changes through the years, apart from how it changes with place."""

from itertools import product

import numpy as np
import xarray as xr

from xocluster.cf import MOST_LEFT_OUT, QUANTITIES, Tally, in_seconds
from xocluster.errors import InputError, warn
from xocluster.geometry import unit_vectors
from xocluster.results import as_dataset, cluster_coordinate, described
from xocluster.staircase.hydrography import SALINITY, TEMPERATURE
from xocluster.staircase.steps import GRAVITY, HEAT_CAPACITY
from xocluster.staircase.tables.by_profile import Layers

SECONDS_PER_YEAR = 365.25 * 86_400
PASCALS_PER_DBAR = 1e4
LEAST_DEPLOYMENTS = 3
FOR_A_QUADRATIC = 8  # deployments: its six terms, time, and one to spare
# Of the spread in time that place leaves, this share must lie between deployments.
LEAST_BETWEEN = 0.5
CONFIDENCE = 0.95
# Profiles of one deployment share its errors, so many count little more than this.
INDEPENDENT_PROFILES = 10
UNITS = {"pressure": "dbar", TEMPERATURE: "K", SALINITY: "1", "thickness": "dbar"}


def trends(layers: Layers, degree: int | None) -> xr.Dataset:
    """The table along `cluster`."""
    casts = layers.casts
    years, places = _years(layers), _places(layers, degree != 0)
    is_used = _fitted(layers, ~np.isnan(years + places.sum(axis=1)))
    values = [layers.profile_means(name) for name in UNITS if name != "thickness"]
    values.append(layers.profile_extent()["thickness"])
    slopes, errors = np.full((2, len(UNITS), len(layers.clusters)), np.nan)
    n_deployments, thickness = np.zeros((2, len(layers.clusters)))
    for column, own in enumerate(is_used.T):
        deployment = np.unique(casts.instrument[own], return_inverse=True)[1]
        n_deployments[column] = n = deployment.max(initial=-1) + 1
        if n >= LEAST_DEPLOYMENTS:
            series = np.column_stack([each[own, column] for each in values])
            power = degree if degree is not None else 2 if n >= FOR_A_QUADRATIC else 1
            terms = _polynomial(places[own], power)
            fit = _fit(terms, years[own], series, deployment)
            slopes[:, column], errors[:, column] = fit
            thickness[column] = series[:, -1].mean()
    if slopes.size and np.isnan(slopes).all():
        raise InputError(_no_trends(int(n_deployments.max(initial=0))))
    is_held = n_deployments >= LEAST_DEPLOYMENTS
    if (n_lost := np.isnan(slopes[0, is_held]).sum()) > MOST_LEFT_OUT * is_held.sum():
        warn(
            f"Left out {n_lost} of the {is_held.sum()} layers that enough deployments "
            "hold: where those were explains when they were. Add deployments."
        )

    table: dict[str, xr.Variable] = {}
    for name, slope, error in zip(UNITS, slopes, errors, strict=True):
        what = QUANTITIES[name].long_name if name in QUANTITIES else name
        units = f"{UNITS[name]} year-1".removeprefix("1 ")
        table |= _with_error(name, slope, error, f"change per year in {what}", units)
    # A dbar of water has the same mass whatever its density.
    watts = thickness * PASCALS_PER_DBAR / GRAVITY * HEAT_CAPACITY / SECONDS_PER_YEAR
    warming = list(UNITS).index(TEMPERATURE)
    heat, error = slopes[warming] * watts, errors[warming] * watts
    table |= _with_error(
        "heat_stored", heat, error, "heat stored in the layer", "W m-2"
    )
    counts = {"n_deployments": n_deployments, "n_profiles": is_used.sum(axis=0)}
    for name, count in counts.items():
        table[name] = described("cluster", count.astype(np.int32), f"{name[2:]} fitted")
    coords = {
        "cluster": cluster_coordinate(layers.clusters, "staircase layer"),
        "layer_salinity": xr.Variable(
            "cluster", layers.means(SALINITY), QUANTITIES[SALINITY].attrs
        ),
    }
    names = dict(layers.given.names) | casts.names
    attrs = layers.given.provenance(degree=degree, names=names)
    return as_dataset(table, coords, "Trends of staircase layers", attrs)


def _fitted(layers: Layers, is_known: np.ndarray) -> np.ndarray:
    """On (profile, layer): what is held, is no repeat, and has a time and place."""
    is_original = np.isin(np.arange(len(layers.profiles)), layers.casts.in_order)
    is_held = (layers.profile_sums(layers.is_trusted) > 0) & is_original[:, None]
    holds_any = is_held.any(axis=1)
    cause = "have no time or no position (pass degree=0 to need no position)"
    lost = {cause: (holds_any & ~is_known).sum()}
    Tally(int(holds_any.sum())).report(lost, "profiles")
    return is_held & is_known[:, None]


def _no_trends(n_deployments: int) -> str:
    if n_deployments < LEAST_DEPLOYMENTS:
        return (
            f"Trends need a layer in at least {LEAST_DEPLOYMENTS} deployments, to tell "
            "time from place and from a sensor's error, and the most are "
            f"{n_deployments}. Number them in a 'platform' coordinate, or pass "
            "names={'platform': ...}."
        )
    return (
        "Where the deployments were explains when they were, so a trend cannot be told "
        "from a difference between places. Add deployments; or, if the layers differ "
        "little between these places, pass a lower degree, such as degree=0."
    )


def _with_error(
    name: str, value: np.ndarray, error: np.ndarray, long_name: str, units: str
) -> dict[str, xr.Variable]:
    about = f"half the {CONFIDENCE:.0%} confidence interval of the {long_name}"
    return {
        name: described("cluster", value, long_name, units),
        f"{name}_error": described("cluster", error, about, units),
    }


def _years(layers: Layers) -> np.ndarray:
    if (time := layers.profiles.stamp("time")) is None:
        raise InputError(
            "Trends need each profile's time. Name it with names={'time': ...}."
        )
    return in_seconds(time).values / SECONDS_PER_YEAR


def _places(layers: Layers, are_fitted: bool) -> np.ndarray:
    """Each profile's unit vector; all the same where place is not fitted."""
    north, east = map(layers.profiles.stamp, ("latitude", "longitude"))
    if not are_fitted:
        return np.zeros((len(layers.profiles), 3))
    if north is None or east is None:
        raise InputError(
            "Trends are fitted together with position, and the profiles have none. "
            "Name it with names=, or pass degree=0 if they are all of one place."
        )
    return unit_vectors(north.values, east.values)


def _polynomial(places: np.ndarray, degree: int) -> np.ndarray:
    """Its terms, on the plane that touches the sphere amid the `places`."""
    plane = np.linalg.svd(places.mean(axis=0, keepdims=True))[2][1:]
    # At least 60 km, so that a mooring's watch circle is no gradient to extrapolate.
    x, y = plane @ places.T / max(np.abs(plane @ places.T).max(), 0.01)
    powers = product(range(degree + 1), repeat=2)
    return np.column_stack([x**i * y**j for i, j in powers if i + j <= degree])


def _fit(
    terms: np.ndarray, years: np.ndarray, series: np.ndarray, deployment: np.ndarray
) -> np.ndarray:
    """The slope of each series in time, beside the `terms` of place, and its error."""
    from scipy.stats import t as student

    sizes = np.bincount(deployment)
    n, k = len(sizes), terms.shape[1]
    roots = np.sqrt(1 / (sizes + INDEPENDENT_PROFILES))[deployment, None]
    varying = np.column_stack([years, series])
    columns = roots * np.column_stack([terms, varying - varying.mean(axis=0)])

    def slopes(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the normal equations; and the fit of time itself to place."""
        inverse = np.linalg.pinv(products[:k, :k], 1e-10, hermitian=True)
        time_by_place = inverse @ products[:k, k]
        beyond = products[k, k:] - time_by_place @ products[:k, k:]
        is_told = beyond[0] > 1e-9 * products[k, k]
        return beyond[1:] / (beyond[0] if is_told else np.nan), time_by_place

    whole, time_by_place = slopes(products := columns.T @ columns)
    # The jackknife: one fit without each deployment.
    parts = (columns[deployment == each] for each in range(n))
    others = np.array([slopes(products - own.T @ own)[0] for own in parts])
    spread = np.sqrt((n - 1) * ((others - whole) ** 2).mean(axis=0))
    error = student.ppf((1 + CONFIDENCE) / 2, n - 1) * spread
    # A slope within deployments is the season's or the sensor's, and all share it.
    time = columns[:, k] - columns[:, :k] @ time_by_place
    between = (np.bincount(deployment, time) ** 2 / sizes).sum()
    is_trend = (between > LEAST_BETWEEN * (time @ time)) & ~np.isnan(error)
    return np.where(is_trend, [whole, error], np.nan)
