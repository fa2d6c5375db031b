"""Profiles that a model gives: for features, for its centroids, or at random."""

from functools import partial
from typing import Any

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import coordinates_on
from xocluster.errors import InputError
from xocluster.kernels.threads import serial_blas
from xocluster.parallel import Output, counted, map_blocks, require_memory
from xocluster.results import as_dataset, described, parameters_of
from xocluster.signature.mixture.decoder import first_guess, fitted_profiles
from xocluster.signature.mixture.model import Model
from xocluster.signature.options import SALINITY_AND_TEMPERATURE, Options

ROWS_AT_ONCE = 256


def reconstruct(model: Model, features: xr.DataArray | None) -> xr.Dataset:
    """A profile for each row of `features`, or for each centroid."""
    decode = partial(_decoded, model, is_drawn=features is None)
    if features is None:
        regimes = {"cluster": model.cluster_coordinate()}
        centroids = model.scaling.backward(model.mixture.means)
        features = xr.DataArray(centroids, regimes, ("cluster", "feature"))
    else:
        _require_same_path(model.options, features)
    n_quantities, n_levels = len(model.options.quantities), len(model.options.pressures)
    output = Output({"quantity": n_quantities, "level": n_levels})
    rows = features.variable
    with serial_blas():
        (values,) = map_blocks(
            decode,
            [rows],
            rows.sizes,
            [output],
            whole=["feature"],
            at_once=ROWS_AT_ONCE,
        )
    coords = coordinates_on(features, values.dims[:-2])
    return _as_profiles(model, values, coords, "Reconstructed profiles")


def _decoded(model: Model, features: np.ndarray, *, is_drawn: bool) -> list[np.ndarray]:
    # Every log-signature is some path's, but a mean or a draw is no profile's, and
    # fitting it closely would invent wiggles.
    is_loose = is_drawn and model.options.basis == "log"
    decode = first_guess if is_loose else fitted_profiles
    return [decode(features, model.decoder, model.options)]


def _require_same_path(options: Options, features: Any) -> None:
    """Refuse features that were not made with the model's options."""
    recorded = parameters_of(features) if isinstance(features, xr.DataArray) else {}
    span = tuple(recorded.get("pressure_range", options.pressure_range) or ())
    made_with = Options.recorded(recorded) if recorded else options
    is_path = options.basis != "levels"
    terms = getattr(features, "coords", {}).get("term")
    if (
        terms is None
        or terms.values.tolist() != options.terms()
        or span != options.pressure_range
        or made_with.quantities != options.quantities
        or (made_with.surface_layer != options.surface_layer and is_path)
        or (recorded.get("units") or options.units) != options.units
    ):
        raise InputError(
            "features must be a DataArray like the model's own: from "
            f"signature.features(order={options.order}, "
            f"pressure_range={options.pressure_range}, "
            f"surface_layer={options.surface_layer:g}, "
            f"{'' if options.levels is None else 'levels=the same, '}"
            f"basis={options.basis!r}, variables={options.quantities})"
            + (f", with the units {options.units}." if options.units else ".")
        )


def sample(model: Model, n: int, seed: int) -> xr.Dataset:
    """Profiles drawn from the mixture, each made statically stable."""
    size = 32 * n * (len(model.options.terms()) + len(model.options.terms("levels")))
    require_memory(size, "The profiles", "Lower n, and draw again with other seeds")
    random = np.random.default_rng(seed)
    weights, means, covariances = model.mixture
    regime = random.choice(model.n_clusters, n, p=weights / weights.sum())
    draws = random.standard_normal((n, means.shape[1]))
    for cluster, covariance in enumerate(covariances):
        # The regularization is spread that no real profile has.
        variances, axes = np.linalg.eigh(covariance)
        spreads = np.sqrt((variances - model.options.regularization).clip(0))
        is_member = regime == cluster
        draws[is_member] = means[cluster] + draws[is_member] @ (axes * spreads @ axes.T)
    parts = np.array_split(model.scaling.backward(draws), 1 + n // ROWS_AT_ONCE)
    values = np.concatenate(
        [_decoded(model, part, is_drawn=True)[0] for part in counted(parts, len(parts))]
    )
    if set(SALINITY_AND_TEMPERATURE) <= set(quantities := model.options.quantities):
        water = [quantities.index(name) for name in SALINITY_AND_TEMPERATURE]
        for profile in counted(values, n):
            salinity, temperature = profile[water]
            profile[water] = stabilised(salinity, temperature, model.options.pressures)
    variable = xr.Variable(("profile", "quantity", "level"), values)
    drawn = described("profile", regime.astype(np.int32), "regime drawn from", "")
    title = "Synthetic profiles, drawn from a Gaussian mixture"
    # The key "seed" holds that of the fit.
    return _as_profiles(model, variable, {"regime": drawn}, title, sample_seed=seed)


def stabilised(
    salinity: np.ndarray, temperature: np.ndarray, pressure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The profile after convection: no colder than ice, and mixed where unstable."""
    absolute = gsw.SR_from_SP(salinity.clip(0))
    theta = gsw.CT_from_t(absolute, temperature, pressure)
    theta = np.maximum(theta, gsw.CT_freezing_poly(absolute, pressure, 0))
    thickness, middle = np.gradient(pressure), (pressure[1:] + pressure[:-1]) / 2
    joined = np.zeros(len(middle), dtype=bool)  # whether a level mixes with the next
    while True:
        parcel = np.r_[0, np.cumsum(~joined)]
        mass = np.bincount(parcel, thickness)
        absolute = (np.bincount(parcel, absolute * thickness) / mass)[parcel]
        theta = (np.bincount(parcel, theta * thickness) / mass)[parcel]
        above = gsw.rho(absolute[:-1], theta[:-1], middle)
        unstable = ~joined & (above > gsw.rho(absolute[1:], theta[1:], middle))
        if not unstable.any():
            return gsw.SP_from_SR(absolute), gsw.t_from_CT(absolute, theta, pressure)
        joined |= unstable


def _as_profiles(
    model: Model, values: xr.Variable, coords: dict, title: str, **resolved: int
) -> xr.Dataset:
    options, variables = model.options, {}
    for place, quantity in enumerate(options.quantities):
        profiles = values.isel(quantity=place)
        profiles.attrs = options.attrs_of(quantity)
        variables[quantity] = profiles
    coords = coords | {"pressure": options.pressure_coordinate()}
    return as_dataset(variables, coords, title, model.provenance(**resolved))
