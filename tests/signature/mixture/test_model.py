import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

from helpers import cf_errors, parameters, reloaded


@pytest.fixture(scope="module")
def argo():
    return xoc.samples.profiles()


@pytest.fixture(scope="module")
def model(argo):
    return argo.signature.fit(n_clusters=5, restarts=3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"basis": "log"},
        {"basis": "levels"},
        {"salinity": False},
        {"order": 4},
        {"standardize": False, "regularization": 1e-6},
    ],
)
def test_known_regimes_are_recovered_from_warm_to_cold(argo, options):
    model = argo.signature.fit(n_clusters=5, **options)
    np.testing.assert_array_equal(argo.signature.cluster(model=model), argo.true_regime)
    medians = argo.signature.summary("true_regime").temperature.sel(percentile=50)
    assert 0.03 < abs(model.signature.reconstruct().temperature - medians).max() < 0.25


def test_the_default_finds_the_number_of_regimes(argo, model):
    assert argo.signature.cluster(restarts=2).n_clusters == 5
    assert (model.water, parameters(model)["covariance"]) == ("distinct", "full")
    with pytest.warns(xoc.DataWarning, match="at most 3 regimes were tried"):
        argo.signature.fit(n_clusters=[2, 3], restarts=1)


def test_a_reloaded_model_applies_to_other_floats(model, tmp_path):
    others = xoc.samples.profiles(n_profiles=300, n_levels=60, seed=9)
    again = reloaded(model, tmp_path)
    xr.testing.assert_identical(again, model)
    regime = others.signature.cluster(model=again)
    xr.testing.assert_identical(regime, others.signature.cluster(model=model))
    np.testing.assert_array_equal(regime, others.true_regime)
    assert parameters(regime)["order"] == 3
    for result in (model, model.signature.sample(2), model.signature.reconstruct()):
        assert cf_errors(result, tmp_path) == []


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.drop_vars("centre"), "damaged: it lacks 'centre'"),
        (lambda m: m.isel(cluster=[0, 1]), "damaged: its values"),
        (lambda m: m.assign(weight=m.weight * np.nan), "damaged: its values"),
        (lambda m: m.assign_attrs(xocluster_parameters="{"), "damaged"),
        (lambda m: m.assign_attrs(xocluster_format=5), "format 5.*Upgrade"),
        (lambda m: m.drop_attrs(), "no signature model"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(argo, model, damage, message):
    with pytest.raises(xoc.InputError, match=message):
        argo.signature.cluster(model=damage(model))


def test_mismatched_calls_are_refused(argo, model):
    with pytest.raises(xoc.InputError, match="fixed order"):
        argo.signature.cluster(model=model, order=2)
    with pytest.raises(xoc.InputError, match="like the model's own"):
        model.signature.reconstruct(argo.signature.features(pressure_range=(0, 900)))
    with pytest.raises(xoc.InputError, match=r"None of .* 2,000 end above 3000 dbar"):
        argo.signature.fit(pressure_range=(0, 3000))


def test_a_sweep_favours_the_true_number_of_regimes(argo, model):
    scores = argo.signature.sweep(n_clusters=[3, 5], restarts=3)
    assert scores.bic.sel(n_clusters=5) == model.bic
    assert scores.held_out_by == "platform_number"
    assert scores.held_out_log_likelihood.idxmax() == 5
    assert scores.stability.sel(n_clusters=5) == 1


def test_labels_of_other_profiles_or_settings_are_refused(argo):
    shallow = argo.signature.cluster(n_clusters=2, pressure_range=(0, 500), restarts=1)
    with pytest.raises(xoc.InputError, match="labelled profiles are unusable"):
        argo.where(argo.pressure < 400).signature.summary(shallow)
    with pytest.raises(xoc.InputError, match="'time' differs"):
        argo.sortby("time").signature.summary(
            shallow.drop_vars(["latitude", "longitude"])
        )


def test_one_profile_gets_one_label(argo, model):
    one = argo.isel(profile=30)
    assert one.signature.cluster(model=model).item() == one.true_regime
    assert model.signature.reconstruct(one.signature.features()).temperature.dims == (
        "level",
    )
