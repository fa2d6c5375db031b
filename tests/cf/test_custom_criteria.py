"""cf-xarray's ``custom_criteria``: after ``names=``, and before our own rules."""

import json

import cf_xarray
import numpy as np
import pytest
import xarray as xr

import xocluster as xoc


def criteria(**patterns):
    by_name = {k: {"name": v} if isinstance(v, str) else v for k, v in patterns.items()}
    return cf_xarray.set_options(custom_criteria=by_name)


def cast(**more):
    values = {"temp": 9.0, "wasser": 4.0, "psal": 35.0, "pres": 4000.0} | more
    return xr.Dataset({name: ("n", [value]) for name, value in values.items()})


def source(ds, quantity="temperature", **names):
    return xoc.resolve(ds, quantity, names=names)[quantity].source.split()


def test_criteria_come_between_names_and_our_rules():
    ds = cast()
    ds.temp.attrs["standard_name"] = "sea_water_temperature"
    with criteria(temperature="wasser"):
        assert source(ds) == ["wasser"]
        assert source(ds, temperature="temp") == ["temp"]
        assert "wasser" not in source(ds, potential_temperature="temp")
    with criteria(temperature="absent", ssh="wasser"):
        assert source(ds) == ["temp"]
    assert source(ds) == ["temp"]


@pytest.mark.parametrize(
    "standard_name", ["sea_water_potential_temperature", "air_temperature"]
)
def test_a_match_that_says_it_is_something_else_does_not_count(standard_name):
    ds = cast()
    ds.wasser.attrs["standard_name"] = standard_name
    with criteria(temperature="wasser"):
        assert source(ds) == ["temp"]


def test_a_relative_is_derived_from_the_match():
    expected = xoc.resolve(
        cast(), "temperature", names={"potential_temperature": "wasser"}
    )
    with criteria(potential_temperature="wasser"):
        assert xoc.resolve(cast(), "temperature").temperature == expected.temperature


def test_attributes_match_in_any_form_and_beside_broken_links():
    ds = cast()
    ds.wasser.attrs.update(sensor=b"SBE3", cell_measures="--OPT", geometry="absent")
    ds.psal.attrs["sensor"] = 4
    with criteria(temperature={"sensor": "SBE3"}):
        assert source(ds) == ["wasser"]


def test_cf_xarrays_own_rules_do_not_rival_a_match():
    ds = cast(lat=10.0, breite=20.0)
    ds.lat.attrs["units"] = "degrees_north"
    ds.wasser.attrs["coordinates"] = ds.temp.attrs["coordinates"] = "lat"
    with criteria(latitude="breite"):
        assert source(ds, "latitude") == ["breite"]


def test_several_matches_are_ranked_or_refused():
    with criteria(temperature="wasser"):
        assert source(cast(wasser_qc=1, wasser2=np.nan)) == ["wasser"]
        with pytest.raises(xoc.InputError, match="'wasser', 'wasser2'"):
            source(cast(wasser2=5.0))
    with criteria(temperature="wasser", oxygen="was"):
        with pytest.raises(xoc.InputError, match="both temperature and oxygen"):
            source(cast())
        assert source(cast(), temperature="wasser") == ["wasser"]


def test_loose_patterns_leave_the_end_members_as_they_are():
    bottles = xoc.samples.bottles(n_stations=2).drop_dims("source")
    table = xoc.samples.end_members()
    expected = bottles.watermass.fractions(end_members=table).fraction
    with criteria(temperature={"units": "deg.*C"}, absolute_salinity=".*salinity"):
        fractions = bottles.watermass.fractions(end_members=table)
    xr.testing.assert_equal(fractions.fraction, expected)


def test_a_follow_up_call_needs_the_criteria_no_more():
    ds = xoc.samples.staircase(n_profiles=8, n_layers=4)
    renamed = ds.rename(temperature="wasser", latitude="breite")
    renamed.wasser.attrs, renamed.breite.attrs = {}, {}
    with criteria(temperature="wasser", latitude="breite"):
        layer = renamed.staircase.cluster()
    names = json.loads(layer.xocluster_parameters)["names"]
    assert (names["temperature"], names["latitude"]) == ("wasser", "breite")
    expected = ds.staircase.summary(ds.staircase.cluster())
    xr.testing.assert_equal(renamed.staircase.summary(layer), expected)
