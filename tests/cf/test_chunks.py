"""Chunks change no value, even where the few that are probed say nothing."""

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

PROBED = [0, 4, 9, 14, 19]
DEPTH = np.tile(np.linspace(1, 500, 50), (20, 1))


def profiles(name, values, probed=np.nan, **attrs):
    values = np.array(values)
    values[PROBED] = probed
    return xr.Dataset(
        {"temp": (("p", "k"), 0 * DEPTH + 5), name: (("p", "k"), values, attrs)}
    )


@pytest.mark.parametrize("probed", [np.nan, 0, 0.3, -0.3, -9999])
@pytest.mark.parametrize("positive", ["up", "down", ""])
@pytest.mark.parametrize("sign", [1, -1])
def test_depths_are_downward_whatever_the_probes_hold(sign, positive, probed):
    ds = profiles("depth", sign * DEPTH, probed, units="m", positive=positive)
    for form in (ds, ds.chunk(p=1)):
        found = xoc.resolve(form, "depth").depth.drop_isel(p=PROBED)
        np.testing.assert_array_equal(found, DEPTH[:15])


def test_shallow_chunks_follow_the_stated_direction():
    ds = profiles("depth", -DEPTH, 0.3, units="m", positive="up")
    xr.testing.assert_equal(
        xoc.resolve(ds.chunk(p=1), "depth").compute(), xoc.resolve(ds, "depth")
    )


@pytest.mark.parametrize("probed", [np.nan, -9999, 280])
def test_kelvin_without_units_is_found_in_any_chunk(probed):
    ds = profiles("temp", 273.15 + DEPTH / 50, probed)
    found = xoc.resolve(ds.chunk(p=1), "temperature").temperature
    np.testing.assert_allclose(found.drop_isel(p=PROBED), DEPTH[:15] / 50)


def test_chunks_that_contradict_the_probes_are_refused():
    ds = profiles("temp", 273.15 + DEPTH / 50, 10).chunk(p=1)
    with pytest.raises(xoc.InputError, match="differ in their sign or their units"):
        xoc.resolve(ds, "temperature").compute()


def test_faults_are_found_past_empty_probes():
    mislabelled = profiles("temp", 273.15 + DEPTH / 50, units="degC").chunk(p=1)
    with pytest.raises(xoc.InputError, match="impossible"):
        xoc.resolve(mislabelled, "temperature").compute()
    unstated = profiles("temp_qc", DEPTH // 200).chunk(p=1)
    with pytest.raises(xoc.InputError, match="no stated scheme"):
        xoc.resolve(unstated, "temperature").compute()


def test_probes_that_meet_a_bad_stretch_refuse_nothing():
    ds = profiles("temp", DEPTH / 50, np.r_[[77.7] * 4, 5][:, None], units="degC")
    lazy = xoc.resolve(ds.chunk(p=1), "temperature").compute()
    xr.testing.assert_equal(lazy, xoc.resolve(ds, "temperature"))


@pytest.mark.parametrize(("filled", "source"), [([], "theta"), ([2], "temp")])
def test_a_rival_counts_if_any_chunk_has_a_value(filled, source):
    temp = np.full(DEPTH.shape, np.nan)
    temp[filled] = 6
    values = {"theta": 5 + 0 * DEPTH, "temp": temp, "psal": 35 + 0 * DEPTH}
    ds = xr.Dataset({k: (("p", "k"), v) for k, v in (values | {"pres": DEPTH}).items()})
    eager, lazy = (xoc.resolve(form, "temperature") for form in (ds, ds.chunk(p=1)))
    np.testing.assert_array_equal(lazy.temperature, eager.temperature)
    assert source in lazy.temperature.source.split()
