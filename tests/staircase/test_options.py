"""The defaults of the calls, and what their results record."""

import json

import pytest
import xarray as xr

import xocluster as xoc
from xocluster.staircase.options import Options

from helpers import parameters

OF_HDBSCAN = {
    "salinity_range": [34.2, 34.26],
    "window": 12.0,
    "min_points": 40,
    "require_mixing": False,
    "engine": "hdbscan",
}


@pytest.fixture(scope="module")
def itp():
    return xoc.samples.staircase(n_deployments=4, n_profiles=8, n_layers=4)


@pytest.fixture(scope="module")
def deployment(itp):
    return itp.isel(profile=slice(8))


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("steps", {}),
        ("features", {"salinity_range": [34.2, 34.26], "window": 12.0}),
        ("cluster", {"salinity_range": [34.2, 34.26], "mask": "chosen"}),
        ("cluster", OF_HDBSCAN | {"method": "hdbscan", "mask": "chosen"}),
        ("sweep", OF_HDBSCAN | {"window": [12.0], "min_points": [30, 40]}),
        ("summary", {}),
        ("by_profile", {}),
        ("trends", {"degree": 0}),
    ],
)
def test_every_option_is_recorded(itp, deployment, call, options):
    ds = itp if call == "trends" else deployment
    ds = ds.assign(spare=ds.salinity, chosen=ds.pressure > 0)
    labels = ["true_layer"] if call in ("summary", "by_profile", "trends") else []
    names = {"practical_salinity": "spare"}
    recorded = parameters(getattr(ds.staircase, call)(*labels, **options, names=names))
    assert {name: recorded[name] for name in options} == options
    assert recorded["names"]["practical_salinity"] == "spare"


def test_the_options_defaults_are_the_calls(deployment):
    assert parameters(deployment.staircase.cluster())["method"] == Options().method
    recorded = parameters(deployment.staircase.cluster(min_points=40))
    for name in ("window", "require_mixing", "engine"):
        assert recorded[name] == getattr(Options(), name)


@pytest.mark.parametrize("options", [{}, {"min_points": 40}], ids=str)
def test_what_labels_record_repeats_the_call(deployment, options):
    layer = deployment.staircase.cluster(**options)
    again = deployment.staircase.cluster(**parameters(layer))
    xr.testing.assert_equal(again, layer)
    assert parameters(again) == parameters(layer)


def test_labels_that_record_no_method_are_hdbscans(deployment):
    layer = deployment.staircase.cluster(min_points=40, window=12)
    recorded = {k: v for k, v in parameters(layer).items() if k != "method"}
    older = layer.assign_attrs(xocluster_parameters=json.dumps(recorded))
    by_profile = deployment.staircase.by_profile
    xr.testing.assert_equal(by_profile(older), by_profile(layer))
    assert "is_down_cast" not in by_profile(older).coords


@pytest.mark.parametrize("call", ["cluster", "sweep"])
@pytest.mark.parametrize("name", ["min_points", "window"])
@pytest.mark.parametrize("value", [1e-300, 10**9, 10**30, 1e300])
def test_absurd_options_are_refused(deployment, call, name, value):
    with pytest.raises(xoc.InputError, match=name):
        getattr(deployment.staircase, call)(**{name: value})
