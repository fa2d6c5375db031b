import gsw
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from signature import oracles

import xocluster  # noqa: F401

UNITS = {"practical_salinity": "1", "temperature": "degree_C"}
SPAN = (130, 1450)
WHOLE = {"restarts": 2, "by_area": False, "n_components": 50}  # to keep plain means


@pytest.fixture(scope="module")
def argo():
    return oracles.floats(n_short=0)


def values_of(profiles, pressure_range=(0, 2000), salinity=True):
    """Salinity and then temperature in one row, once the rest has been checked."""
    names = list(UNITS)[0 if salinity else 1 :]
    assert set(profiles.data_vars) == set(names)
    assert all(profiles[name].units == UNITS[name] for name in names)
    assert_allclose(profiles.pressure, oracles.standard_levels(pressure_range))
    assert profiles.pressure.units == "dbar"
    return np.hstack([profiles[name].values for name in names])


def linear_guess(model, rows):
    offsets = rows - model.decoder_origin.values
    return model.value_mean.values + offsets @ model.decoder.values


def best_profile(model, guess, target, allowed, order, pressure_range=(0, 2000)):
    """The minimum of the paper's Eq. 23, with the decoder's error as its prior."""
    modes, levels = model.decoder_error.values, oracles.standard_levels(pressure_range)
    letters = "PST" if len(guess) == 82 else "PT"

    def misfits(amounts):
        values = (guess + modes @ amounts).reshape(-1, 41)
        path = oracles.surface_averaged(levels, values, pressure_range)
        terms = oracles.path_features(oracles.scaled(letters, path), order)
        return np.r_[(terms - target) / (allowed * model.word_scale.values), amounts]

    return guess + modes @ least_squares(misfits, np.zeros(modes.shape[1])).x


def assert_refined(found, expected, guess):
    """Nearer by far to the minimum than the first guess was."""
    parts = (np.reshape(each, (-1, 41)) for each in (found, expected, guess))
    for own, best, first in zip(*parts, strict=True):
        assert abs(own - best).max() < 0.05 * abs(first - best).max()


@pytest.mark.parametrize(
    "options",
    [{}, {"basis": "log"}, {"salinity": False, "pressure_range": SPAN}],
    ids=str,
)
def test_a_reconstruction_minimises_the_misfit_of_its_signature(argo, options):
    model = argo.signature.fit(n_clusters=1, restarts=1, **options)
    others = oracles.floats((1, 1, 1), n_short=0, seed=3)
    features = others.signature.features(**options)
    rebuilt = model.signature.reconstruct(features)
    own = {key: value for key, value in options.items() if key != "basis"}
    assert_array_equal(rebuilt.latitude, others.latitude)
    for found, guess, target in zip(
        values_of(rebuilt, **own),
        linear_guess(model, features.values),
        oracles.features(others, **own),
        strict=True,
    ):
        span = options.get("pressure_range", (0, 2000))
        assert_refined(found, best_profile(model, guess, target, 0.01, 3, span), guess)


def test_unseen_profiles_come_back_to_about_their_noise(argo):
    model = argo.signature.fit(n_clusters=1, restarts=1)
    others = oracles.floats((15, 10, 15), n_short=2, seed=3)
    found = values_of(model.signature.reconstruct(others.signature.features()))
    kept = others.truth.values >= 0
    assert np.isnan(found[~kept]).all()
    errors = found[kept] - oracles.features(oracles.usable(others), basis="levels")
    salinity, temperature = np.sqrt(np.mean(errors.reshape(-1, 2, 41) ** 2, (0, 2)))
    assert 0.005 < salinity < 0.015  # the noise is 0.01
    assert 0.025 < temperature < 0.075  # and 0.05


def test_a_centroid_is_fitted_as_loosely_as_it_is_far_from_any_path(argo):
    model = argo.signature.fit(n_clusters=3, order=2, **WHOLE)
    rebuilt = model.signature.reconstruct()
    assert_array_equal(rebuilt.cluster, [0, 1, 2])
    rows = oracles.features(argo, order=2)
    for regime, found in enumerate(values_of(rebuilt)):
        mean = rows[argo.truth.values == regime].mean(axis=0)
        # A path has XY + YX = X·Y, for every two of its coordinates.
        first, second = mean[2:5], mean[5:].reshape(3, 3)
        excess = np.r_[
            0, 0, 0, (second + second.T - np.outer(first, first)).ravel() / 2
        ]
        distance = np.sqrt(np.mean((excess / oracles.spreads(rows)[2:]) ** 2))
        guess = linear_guess(model, mean)
        expected = best_profile(model, guess, mean, 0.01 + 10 * distance, 2)
        assert_refined(found, expected, guess)


def test_a_centroid_of_log_signatures_is_decoded_linearly(argo):
    model = argo.signature.fit(n_clusters=3, basis="log", **WHOLE)
    rows = argo.signature.features(basis="log").values
    means = np.array([rows[argo.truth.values == n].mean(axis=0) for n in range(3)])
    assert_allclose(
        values_of(model.signature.reconstruct()), linear_guess(model, means)
    )


def test_levels_come_back_as_they_are_and_centroids_as_means(argo):
    options = {"basis": "levels", "pressure_range": SPAN}
    model = argo.signature.fit(n_clusters=3, **WHOLE, **options)
    rows = oracles.features(argo, **options)
    rebuilt = model.signature.reconstruct(argo.signature.features(**options))
    assert_allclose(values_of(rebuilt, SPAN), rows)
    means = [rows[argo.truth.values == n].mean(axis=0) for n in range(3)]
    assert_allclose(values_of(model.signature.reconstruct(), SPAN), means, atol=0.01)


@pytest.mark.parametrize("basis", ["levels", "log"])
def test_draws_have_each_regimes_share_mean_and_covariance(argo, basis):
    """The regularization is large, so that it would show in the spread."""
    options = {"basis": basis, "salinity": False}
    model = argo.signature.fit(n_clusters=3, regularization=0.1, **WHOLE, **options)
    drawn = model.signature.sample(9000, seed=1)
    values = values_of(drawn, salinity=False)
    assert_allclose(
        np.bincount(drawn.regime) / 9000, [7 / 15, 3 / 15, 5 / 15], atol=0.02
    )

    # The real profiles, but for what the basis cannot hold.
    rows = argo.signature.features(**options).values
    held = linear_guess(model, rows)
    for regime in range(3):
        own, real = values[drawn.regime == regime], held[argo.truth == regime]
        assert_allclose(own.mean(axis=0), real.mean(axis=0), atol=0.06)
        assert_allclose(own.std(axis=0), real.std(axis=0), rtol=0.06)
        assert_allclose(np.corrcoef(own.T), np.corrcoef(real.T), atol=0.1)


def test_draws_of_signatures_look_like_the_profiles_of_their_regimes(argo):
    drawn = argo.signature.fit(n_clusters=3, restarts=2).signature.sample(200)
    values, levels = values_of(drawn), oracles.features(argo, basis="levels")
    for regime in range(3):
        own, real = values[drawn.regime == regime], levels[argo.truth == regime]
        assert (abs(own.mean(axis=0) - real.mean(axis=0)) < real.std(axis=0)).all()
        assert 0.75 < np.median(own.std(axis=0) / real.std(axis=0)) < 1.25


def test_the_seed_fixes_the_draws(argo):
    model = argo.signature.fit(n_clusters=3, order=2, restarts=2)
    drawn = model.signature.sample(5, seed=1)
    assert drawn.sizes["profile"] == 5
    xr.testing.assert_identical(drawn, model.signature.sample(5, seed=1))
    assert (drawn.temperature != model.signature.sample(5, seed=2).temperature).all()


def convected(salinity, temperature, pressure):
    """Mix the first unstable pair of layers, by thickness, until there is none."""
    absolute = gsw.SR_from_SP(salinity)
    theta = gsw.CT_from_t(absolute, temperature, pressure)
    water = np.array(
        [absolute, theta.clip(gsw.CT_freezing_poly(absolute, pressure, 0))]
    )
    thickness, layers, k = np.gradient(pressure), [[n] for n in range(41)], 0
    while k + 1 < len(layers):
        above, below = layers[k][-1], layers[k + 1][0]
        between = (pressure[above] + pressure[below]) / 2
        if gsw.rho(*water[:, above], between) > gsw.rho(*water[:, below], between):
            mixed = layers[k] = layers[k] + layers.pop(k + 1)
            mean = np.average(water[:, mixed], axis=1, weights=thickness[mixed])
            water[:, mixed], k = mean[:, None], 0
        else:
            k += 1
    return np.r_[gsw.SP_from_SR(water[0]), gsw.t_from_CT(*water, pressure)]


def test_a_draw_is_mixed_where_unstable_and_no_colder_than_ice():
    pressure = oracles.standard_levels()
    salinity = 33.5 + pressure / 1500 + 0.25 * np.exp(-(((pressure - 500) / 90) ** 2))
    temperature = 1.5 - 3.6 * np.exp(-pressure / 200)
    noise = np.random.default_rng(0).normal(0, 1e-6, (2, 20, 41))
    dims = ("profile", "pressure")
    ds = xr.Dataset(
        {"psal": (dims, salinity + noise[0]), "temp": (dims, temperature + noise[1])},
        {"pressure": ("pressure", pressure, {"units": "dbar"})},
    )
    model = ds.signature.fit(n_clusters=1, basis="levels", restarts=1)
    expected = convected(salinity, temperature, pressure)
    assert abs(expected[:41] - salinity).max() > 0.03
    assert expected[41] > temperature[0] + 0.2
    for found in values_of(model.signature.sample(3)):
        assert_allclose(found, expected, atol=1e-4)
