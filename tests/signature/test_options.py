import inspect

import pytest
import xarray as xr

import xocluster as xoc

from helpers import parameters

CHOSEN = {
    "n_clusters": 2,
    "order": 2,
    "variables": ["temperature"],
    "pressure_range": [10.0, 900.0],
    "basis": "log",
    "salinity": False,
    "max_start": 30.0,
    "max_gap": 400.0,
    "standardize": False,
    "surface_layer": 10.0,
    "covariance": "round",
    "by_area": False,
    "regularization": 0.001,
    "restarts": 1,
    "engine": "esig",
    "seed": 3,
}
ON_LEVELS = {"basis": "levels", "levels": [10.0, 50.0, 900.0], "n_components": 2}


@pytest.fixture(scope="module")
def argo():
    return xoc.samples.profiles(n_profiles=60).rename(temperature="warmth")


@pytest.fixture(scope="module")
def model(argo):
    return argo.signature.fit(n_clusters=2, order=2, restarts=1, seed=5)


@pytest.mark.parametrize(
    "omitted", ["variables", "salinity"]
)  # They exclude each other.
@pytest.mark.parametrize("call", ["features", "fit", "cluster", "sweep"])
def test_every_option_is_recorded(argo, call, omitted):
    pytest.importorskip("esig")
    taken = inspect.signature(getattr(xr.Dataset.signature, call)).parameters
    assert set(taken) - set(CHOSEN) <= {
        "self",
        "model",
        "names",
        "progress",
        *ON_LEVELS,
    }
    options = {k: v for k, v in CHOSEN.items() if k in taken and k != omitted}
    if call == "sweep":
        options |= {"n_clusters": [2], "order": [1, 2]}
    result = getattr(argo.signature, call)(names={"temperature": "warmth"}, **options)
    recorded = parameters(result)
    assert {name: recorded[name] for name in options} == options
    assert recorded["names"]["temperature"] == "warmth"


def test_results_of_a_model_record_its_options_and_not_the_defaults(argo, model):
    regime = argo.signature.cluster(model=model)
    drawn = model.signature.sample(1, seed=7)
    for result in (regime, argo.signature.summary(regime), drawn):
        assert parameters(result).items() >= parameters(model).items()
    assert parameters(drawn)["sample_seed"] == 7


@pytest.mark.parametrize("name", CHOSEN)
def test_a_model_takes_no_option_of_a_fit(argo, model, name):
    with pytest.raises(xoc.InputError, match=f"has fixed {name}\\."):
        argo.signature.cluster(model=model, **{name: CHOSEN[name]})


def test_a_range_whose_signature_would_overflow_is_refused(argo):
    with pytest.raises(xoc.InputError, match="Give it in dbar"):
        argo.signature.fit(pressure_range=(-1e300, 100), max_start=2e300)


@pytest.mark.parametrize("call", ["fit", "cluster", "sweep"])
def test_levels_are_recorded_and_set_the_range(argo, call):
    recorded = parameters(getattr(argo.signature, call)(n_clusters=2, **ON_LEVELS))
    assert recorded.items() >= (ON_LEVELS | {"pressure_range": [10, 900]}).items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [0, 100]}, "needs basis='levels'"),
        (ON_LEVELS | {"pressure_range": (0, 500)}, "omit pressure_range"),
        (ON_LEVELS | {"levels": [0, -100]}, "in dbar, must be a number from 0 up"),
        (ON_LEVELS | {"levels": [100]}, "two or more"),
        (ON_LEVELS | {"levels": range(3000)}, "List fewer"),
        (ON_LEVELS | {"standardize": False}, "omit n_components"),
    ],
)
def test_levels_that_cannot_be_used_are_refused(argo, options, message):
    with pytest.raises(xoc.InputError, match=message):
        argo.signature.fit(**options)
