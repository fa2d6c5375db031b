"""Profiles that a model gives: for features, for its centroids, or at random."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, coordinates_on
from xocluster.errors import InputError
from xocluster.parallel import Output, counted, map_blocks, require_memory
from xocluster.results import as_dataset, parameters_of
from xocluster.signature.mixture.decoder import first_guess, fitted_profiles
from xocluster.signature.mixture.model import Model, regime_coordinate
from xocluster.signature.options import N_LEVELS, USUAL, Options, attrs_of

ROWS_AT_ONCE = 256


def pressure_coordinate(options: Options) -> xr.Variable:
    """The standard levels."""
    attrs = QUANTITIES["pressure"].attrs | {"positive": "down"}
    return xr.Variable("level", options.levels, attrs)


def reconstruct(model: Model, features: Any) -> xr.Dataset:
    """A profile for each row of `features`, or for each centroid."""
    decode = partial(_decoded, model, is_drawn=features is None)
    if features is None:
        regimes = {"cluster": regime_coordinate(np.arange(model.n_clusters))}
        centroids = model.scaling.backward(model.mixture.means)
        features = xr.DataArray(centroids, regimes, ("cluster", "feature"))
    else:
        _require_own_features(model.options, features)
    output = Output({"quantity": len(model.options.quantities), "level": N_LEVELS})
    rows = features.variable
    (values,) = map_blocks(
        decode, [rows], rows.sizes, [output], whole=["feature"], at_once=ROWS_AT_ONCE
    )
    coords = coordinates_on(features, values.dims[:-2])
    attrs = model.provenance()
    return _as_profiles(model, values, coords, "Reconstructed profiles", attrs)


def _decoded(model: Model, features: np.ndarray, *, is_drawn: bool) -> list[np.ndarray]:
    # Every log-signature is some path's, but a mean or a draw is no profile's, and
    # fitting it closely would invent wiggles.
    is_loose = is_drawn and model.options.basis == "log"
    decode = first_guess if is_loose else fitted_profiles
    return [decode(features, model.decoder, model.options)]


def _require_own_features(options: Options, features: Any) -> None:
    made = parameters_of(features) if isinstance(features, xr.DataArray) else {}
    span = tuple(made.get("pressure_range", options.pressure_range) or ())
    terms = getattr(features, "coords", {}).get("term")
    if (
        terms is None
        or terms.values.tolist() != options.terms()
        or span != options.pressure_range
        or Options.among(made or vars(options)).quantities != options.quantities
        or (made.get("units") or options.units) != options.units
    ):
        raise InputError(
            "features must be a DataArray like the model's own: from "
            f"signature.features(order={options.order}, "
            f"pressure_range={options.pressure_range}, "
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
        own = regime == cluster
        draws[own] = means[cluster] + draws[own] @ (axes * spreads @ axes.T)
    parts = np.array_split(model.scaling.backward(draws), 1 + n // ROWS_AT_ONCE)
    values = np.concatenate(
        [_decoded(model, part, is_drawn=True)[0] for part in counted(parts, len(parts))]
    )
    if set(USUAL) <= set(quantities := model.options.quantities):
        water = [quantities.index(each) for each in USUAL]
        for profile in counted(values, n):
            salinity, temperature = profile[water]
            profile[water] = stabilised(salinity, temperature, model.options.levels)
    variable = xr.Variable(("profile", "quantity", "level"), values)
    drawn = xr.Variable(
        "profile", regime.astype(np.int32), {"long_name": "regime drawn from"}
    )
    attrs = model.provenance(sample_seed=seed)
    title = "Synthetic profiles, drawn from a Gaussian mixture"
    return _as_profiles(model, variable, {"regime": drawn}, title, attrs)


def stabilised(
    salinity: np.ndarray, temperature: np.ndarray, pressure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The profile after convection: no colder than ice, and mixed where unstable."""
    absolute = gsw.SR_from_SP(salinity.clip(0))
    theta = gsw.CT_from_t(absolute, temperature, pressure)
    theta = np.maximum(theta, gsw.CT_freezing_poly(absolute, pressure, 0))
    thickness, middle = np.gradient(pressure), (pressure[1:] + pressure[:-1]) / 2
    joined = np.zeros(len(middle), dtype=bool)  # each level to the next
    while True:
        parcel = np.r_[0, np.cumsum(~joined)]
        absolute, theta = (
            (np.bincount(parcel, each * thickness) / np.bincount(parcel, thickness))[
                parcel
            ]
            for each in (absolute, theta)
        )
        above = gsw.rho(absolute[:-1], theta[:-1], middle)
        unstable = ~joined & (above > gsw.rho(absolute[1:], theta[1:], middle))
        if not unstable.any():
            return gsw.SP_from_SR(absolute), gsw.t_from_CT(absolute, theta, pressure)
        joined |= unstable


def _as_profiles(
    model: Model,
    values: xr.Variable,
    coords: Mapping[Hashable, xr.Variable],
    title: str,
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    variables = {}
    for place, quantity in enumerate(model.options.quantities):
        own = values.isel(quantity=place)
        variables[quantity] = xr.Variable(
            own.dims, own.data, attrs_of(quantity, model.options.units)
        )
    coords = {**coords, "pressure": pressure_coordinate(model.options)}
    return as_dataset(variables, coords, title, attrs)
