import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from signature import oracles
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture

import xocluster as xoc

from helpers import as_flat, parameters, shuffled

SCALING = {"feature_mean", "feature_scale", "projection"}
MIXTURE = {"weight", "centre", "covariance"}
DECODER = {"decoder_origin", "word_scale", "value_mean", "decoder", "decoder_error"}
REFITS = {"refit_weight", "refit_centre", "refit_covariance"}
ALIKE = {"by_area": False}  # which test_repeats.py tries the other way
FEATURE_OPTIONS = {"order", "pressure_range", "basis", "salinity"}
OPTIONS = [
    {},
    {"order": 2, "regularization": 0.2},
    {"order": 2, "pressure_range": (130, 1450)},
    {"salinity": False},
    {"basis": "log"},
    {"basis": "levels"},
    {"order": 2, "standardize": False, "regularization": 1e-6},
]


@pytest.fixture(scope="module")
def apart():
    return oracles.floats()


@pytest.fixture(scope="module")
def overlapping():
    return oracles.floats((140, 60, 100), spread=9)


@pytest.fixture(scope="module", params=OPTIONS, ids=str)
def case(request, apart):
    """The options, the model, and the features of the profiles that it has seen."""
    options = request.param | ALIKE
    model = apart.signature.fit(n_clusters=3, restarts=2, **options)
    own = {key: value for key, value in options.items() if key in FEATURE_OPTIONS}
    if options.get("basis") == "log":  # which test_feature_values.py checks
        return options, model, oracles.usable(apart).signature.features(**own).values
    return options, model, oracles.features(oracles.usable(apart), **own)


def test_a_model_holds_only_what_is_checked_here(case):
    options, model, rows = case
    assert set(model.data_vars) == SCALING | MIXTURE | DECODER | REFITS | {
        "radius",
        "least_log_likelihood",
        "least_end",
        "greatest_end",
    }
    n = model.sizes["quantity"]
    ends = rows[:, 40::41] if options.get("basis") == "levels" else rows[:, :n]
    low, high = np.quantile(ends, [0.002, 0.998], axis=0)
    near = 0.1 if options.get("basis") == "levels" else 0.005  # Small axes are dropped.
    margins = [low - 0.15 * (high - low), high + 0.15 * (high - low)]
    assert_allclose([model.least_end, model.greatest_end], margins, atol=near)
    assert_array_equal(model.cluster, [0, 1, 2])
    assert model.term.size == rows.shape[1]
    assert (model.n_clusters, model.n_profiles) == (3, 146)
    for key, value in options.items():
        assert_array_equal(parameters(model)[key], value)


def test_features_are_scaled_and_turned_to_their_principal_axes(case):
    options, model, rows = case
    assert_allclose(model.feature_mean, rows.mean(axis=0), atol=1e-12)
    if not options.get("standardize", True):
        assert_array_equal(model.feature_scale, 1)
        assert_array_equal(model.projection, np.eye(rows.shape[1]))
        return
    if options.get("basis") == "levels":
        expected = oracles.level_components(rows, 2)
    else:
        assert_allclose(model.feature_scale, oracles.scales(rows, model.term.values))
        expected = oracles.components(rows, model.term.values)
    found, axes = oracles.along_axes(model, rows), model.projection.values
    assert_allclose(abs(found), abs(expected), atol=1e-6)
    assert_allclose(axes.T @ axes, np.eye(expected.shape[1]), atol=1e-9)


def test_regimes_that_are_apart_get_their_own_moments_from_warm_to_cold(case, apart):
    options, model, rows = case
    rows, truth = oracles.along_axes(model, rows), oracles.usable(apart).truth.values
    regularization = options.get("regularization", 0.01)
    expected = oracles.gaussians(rows, np.eye(3)[truth], regularization)
    for found, own in zip(oracles.mixture_of(model), expected, strict=True):
        for part, wanted in zip(found, own, strict=True):
            assert_allclose(part, wanted, atol=1e-6 * regularization)
    likelihood = oracles.posteriors(rows, expected)[1]
    assert model.log_likelihood == pytest.approx(likelihood.sum())
    assert model.bic == pytest.approx(oracles.bic(likelihood, 3, rows.shape[1]))

    for regime in (
        apart.signature.cluster(model=model),
        apart.signature.cluster(n_clusters=3, restarts=2, **options),
    ):
        assert_array_equal(regime, apart.truth)
        for key in ("n_clusters", "bic", "log_likelihood"):
            assert regime.attrs[key] == pytest.approx(model.attrs[key])


def test_the_decoder_is_a_ridge_regression_with_its_leading_errors(case, apart):
    options, model, rows = case
    own = {key: options[key] for key in options.keys() & FEATURE_OPTIONS - {"basis"}}
    levels = oracles.features(oracles.usable(apart), basis="levels", **own)
    assert_allclose(model.decoder_origin, rows.mean(axis=0), atol=1e-12)
    assert_allclose(model.value_mean, levels.mean(axis=0), rtol=1e-6)
    if options.get("basis") == "levels":
        assert_array_equal(model.decoder, np.eye(82))
        assert_array_equal(model.decoder_error, 0)
        assert_array_equal(model.word_scale, 1)
        return
    words = oracles.features(oracles.usable(apart), **own)
    assert_allclose(model.word_scale, oracles.spreads(words), rtol=1e-5)
    peer = Ridge(1e-3 * len(rows)).fit(oracles.standardised(rows), levels)
    slopes = model.decoder.values * oracles.spreads(rows)[:, None]
    assert_allclose(slopes, peer.coef_.T, atol=1e-5)

    # The error of a Bayesian regression: its residuals, and the slopes' own doubt.
    unit = np.repeat([2, 20], 41)[-levels.shape[1] :]
    residuals = (levels - peer.predict(oracles.standardised(rows))) / unit
    doubt = peer.coef_.T / unit
    variances, axes = np.linalg.eigh(
        np.cov(residuals.T, ddof=0) + 1e-3 * doubt.T @ doubt
    )
    expected = axes[:, -40:] * variances[-40:] @ axes[:, -40:].T
    modes = model.decoder_error.values / unit[:, None]
    assert_allclose(modes @ modes.T, expected, atol=1e-8)


@pytest.fixture(scope="module")
def blurred(overlapping):
    return overlapping.signature.fit(
        n_clusters=3, order=1, restarts=3, covariance="full", **ALIKE
    )


def test_overlapping_regimes_share_their_profiles_as_em_does(overlapping, blurred):
    rows = oracles.features(oracles.usable(overlapping), order=1)
    rows, mixture = oracles.along_axes(blurred, rows), oracles.mixture_of(blurred)
    shares, likelihood = oracles.posteriors(rows, mixture)
    assert 0.1 < (shares.max(axis=1) < 0.9).mean() < 0.9
    for found, own in zip(mixture, oracles.gaussians(rows, shares), strict=True):
        for part, wanted in zip(found, own, strict=True):
            assert_allclose(part, wanted, atol=0.01)
    assert blurred.log_likelihood == pytest.approx(likelihood.sum())
    assert blurred.bic == pytest.approx(oracles.bic(likelihood, 3, rows.shape[1]))


def refit_of(model):
    return oracles.mixture_of({name[6:]: model[name] for name in REFITS})


@pytest.mark.parametrize("layout", ["padded", "named", "flat", "lazy"])
def test_a_model_judges_other_profiles_by_its_own_scaling(blurred, layout):
    others = oracles.floats((15, 25, 20), spread=7, n_short=3, seed=1)
    rows = oracles.along_axes(blurred, oracles.features(oracles.usable(others), 1))
    shares, likelihood = oracles.posteriors(rows, oracles.mixture_of(blurred))
    assert (shares.max(axis=1) < 0.9).sum() > 5
    refits = (blurred.isel(refit=n) for n in range(1, blurred.sizes["refit"]))
    votes = [oracles.posteriors(rows, refit_of(each))[0].argmax(1) for each in refits]
    robustness = np.mean(votes == shares.argmax(axis=1), axis=0)
    assert (robustness < 0.9).sum() > 5
    kept, owners, names = others.truth.values >= 0, np.arange(60), None
    if layout == "named":
        others, names = oracles.with_decoys(others)
    elif layout == "flat":
        others = shuffled(as_flat(others.assign_coords(profile=owners)), "obs")
        owners = others.profile.values
    elif layout == "lazy":
        others = others.chunk(profile=23)

    for call, expected in {
        "probability": shares,
        "robustness": robustness,
        "log_likelihood": likelihood,
    }.items():
        whole = np.full((60, *expected.shape[1:]), np.nan)
        whole[kept] = expected
        found = getattr(others.signature, call)(blurred, names=names)
        assert_allclose(found, whole[owners], atol=1e-9)
        assert (found.name, found.units) == (call, "1")
        if call == "probability":
            assert_array_equal(found.cluster, [0, 1, 2])
        if layout != "flat":
            assert_array_equal(found.latitude, others.latitude)
    labels = np.full(60, -2)
    labels[kept] = shares.argmax(axis=1)
    regime = others.signature.cluster(model=blurred, names=names)
    assert_array_equal(regime, labels[owners])


def test_a_lone_regime_is_certain(apart):
    model = apart.signature.fit(n_clusters=1, order=1, restarts=1)
    expected = np.where(apart.truth >= 0, 1, np.nan)
    assert_allclose(apart.signature.robustness(model), expected)


def test_a_list_of_counts_gives_the_fit_whose_regimes_are_distinct(apart):
    options = {"order": 1, "restarts": 2}
    fits = [apart.signature.fit(n_clusters=n, **options) for n in (1, 3, 8)]
    assert np.argmin([fit.bic for fit in fits]) == 1
    assert np.argmax([fit.log_likelihood for fit in fits]) == 2
    chosen = apart.signature.fit(n_clusters=[8, 1, 3], **options)
    assert chosen.equals(fits[1])
    assert chosen.bic == fits[1].bic
    with pytest.warns(xoc.DataWarning, match="3 or more distinct waters"):
        assert apart.signature.fit(n_clusters=[1, 2], **options).n_clusters == 2


def test_seeds_change_a_single_start_and_restarts_keep_the_best():
    ds = oracles.floats(spread=9)

    def likelihoods(restarts):
        options = {
            "n_clusters": 8,
            "order": 2,
            "restarts": restarts,
            "covariance": "full",
        }
        options["pressure_range"] = (0, 1900)
        fits = [ds.signature.fit(seed=seed, **options) for seed in (1, 2, 3)]
        return np.array([fit.log_likelihood for fit in fits])

    single, several = likelihoods(1), likelihoods(40)
    assert np.ptp(single) > 1
    assert (several > single - 1).all()
    assert several.mean() > single.mean() + 1


@pytest.mark.parametrize("call", ["fit", "cluster", "sweep"])
def test_names_choose_what_is_fitted(apart, call):
    decoyed, names = oracles.with_decoys(apart)
    options = {"n_clusters": 2, "order": 3, "restarts": 1}
    decoyed["temperature"] = decoyed.temperature.roll(profile=1)
    found = getattr(decoyed.signature, call)(names=names, **options)
    expected = getattr(apart.signature, call)(**options)
    assert found.equals(expected)
    assert found.bic == expected.bic


@pytest.mark.parametrize("call", ["fit", "cluster", "sweep"])
def test_progress_shows_a_bar_only_when_asked(call, capsys):
    few = oracles.floats((20,), n_short=0)
    for progress in (True, False):
        getattr(few.signature, call)(
            n_clusters=[1, 2], order=1, restarts=1, regularization=9, progress=progress
        )
        assert ("100%" in capsys.readouterr().err) == progress


def test_a_pyxpcm_analysis_is_redone_on_its_own_levels():
    ds, levels = (
        oracles.floats((140, 60, 100), spread=4, n_short=0),
        np.arange(10.0, 1400, 25),
    )
    options = {"basis": "levels", "levels": levels[::-1], "n_components": 2}
    model = ds.signature.fit(
        n_clusters=3, covariance="full", regularization=1e-6, **options, **ALIKE
    )
    rows = np.hstack(
        [
            [
                np.interp(levels, *cast)
                for cast in zip(ds.pressure, ds[name], strict=True)
            ]
            for name in ("salinity", "temperature")
        ]
    )
    reduced = oracles.level_components(rows, 2, 2)
    peer = GaussianMixture(3, n_init=10, tol=1e-6, random_state=0).fit(reduced)
    regime = ds.signature.cluster(model=model)
    assert oracles.agreement(regime, peer.predict(reduced)) > 0.97
    assert model.log_likelihood / len(rows) == pytest.approx(peer.score(reduced), 1e-3)
    assert_array_equal(ds.signature.summary(regime).pressure, levels)
    assert_array_equal(model.signature.reconstruct().pressure, levels)


def test_close_waters_are_counted_in_raw_features_too():
    ds = oracles.plain_regimes(3, 300, 0)
    faint = ds.assign(temp=ds.temp / 50, psal=34 + ds.psal / 50)
    options = {"standardize": False, "regularization": 1e-9, "order": 1}
    assert faint.signature.fit(**options).n_clusters == 3
