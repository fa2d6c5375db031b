import gsw
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from staircases import margin

import xocluster as xoc

from helpers import as_flat, cf_errors

STATE = ["pressure", "conservative_temperature", "practical_salinity"]


@pytest.fixture(scope="module")
def itp():
    return xoc.samples.staircase(n_layers=12)


@pytest.fixture(scope="module")
def rows(itp):
    state = xoc.resolve(itp, *STATE).assign(layer=itp.true_layer)
    return state.to_dataframe().query("layer >= 0").reset_index()


@pytest.fixture(scope="module")
def table(itp):
    return itp.staircase.summary("true_layer")


def test_means_spreads_and_ranges_match_pandas(table, rows):
    np.testing.assert_array_equal(table.n_samples, rows.groupby("layer").size())
    for name in STATE:
        groups = rows.groupby("layer")[name]
        means = groups.mean()
        nearest = pd.concat([means.diff(), means.diff(-1)], axis=1).abs().min(axis=1)
        np.testing.assert_allclose(table[name], means)
        np.testing.assert_allclose(table[f"{name}_std"], groups.std(ddof=0))
        np.testing.assert_allclose(
            table[f"{name}_inter_cluster_range"],
            (groups.max() - groups.min()) / nearest,
        )


def test_the_lateral_ratio_recovers_the_generators(table):
    np.testing.assert_allclose(table.lateral_density_ratio, -1, atol=0.02)


SENSOR_FAULTS = {
    "noise": np.random.default_rng(0).normal(size=40),
    "drift": np.linspace(-1.7, 1.7, 40),
    "jump": np.repeat([-1, 1], 20),
}


def with_faulty_salinity(fault, size, seed):
    itp = xoc.samples.staircase(n_profiles=40, n_layers=10, seed=seed, spacing=0.5)
    itp.salinity.values += size * SENSOR_FAULTS[fault][:, None]
    return itp.staircase.summary("true_layer")


@pytest.mark.parametrize("fault", SENSOR_FAULTS)
def test_the_lateral_ratios_error_holds_the_truth(fault):
    tables = (with_faulty_salinity(fault, 0.0005, seed) for seed in range(4))
    table = xr.concat(tables, "cluster").dropna(
        "cluster", subset=["lateral_density_ratio"]
    )
    miss, error = (
        abs(table.lateral_density_ratio + 1),
        margin(table),
    )
    assert len(miss) > 20
    assert (miss <= error).mean() > 0.95
    assert (miss / error).max() > 0.3


@pytest.mark.parametrize("fault", SENSOR_FAULTS)
def test_a_lateral_ratio_that_is_only_the_sensors_is_unknown(fault):
    table = with_faulty_salinity(fault, 0.005, 9)
    assert table.lateral_density_ratio.isnull().all()
    assert margin(table).isnull().all()


def lateral_table(warming, salinity_fault, **coords):
    """Of 40 casts of the same layers, whose true ratio is −1."""
    itp = xoc.samples.staircase(n_profiles=40, n_layers=10, spacing=0.5)
    for name in ("temperature", "salinity", "pressure", "true_layer"):
        itp[name].values[:] = itp[name].values[0]
    salinity, temperature = itp.salinity.values, itp.temperature.values
    midway = temperature + warming[:, None] / 2
    slope = gsw.alpha_on_beta(gsw.SR_from_SP(salinity), midway, itp.pressure.values)
    salinity += salinity_fault[:, None] - gsw.SP_from_SR(slope) * warming[:, None]
    temperature += warming[:, None]
    return itp.assign_coords(coords).staircase.summary("true_layer")


def assert_the_fault_shows_in_the_error(table):
    miss = abs(table.lateral_density_ratio + 1)
    assert (miss > 0.2).all()
    np.testing.assert_allclose(margin(table), miss, atol=0.06)


def test_a_steady_drift_in_steadily_warming_water_is_not_taken_for_a_ratio():
    ramp = np.linspace(0, 1, 40)
    assert lateral_table(0.05 * ramp, 0.005 * ramp).lateral_density_ratio.isnull().all()
    eddies = 0.0005 * SENSOR_FAULTS["noise"]
    assert_the_fault_shows_in_the_error(
        lateral_table(0.05 * ramp + eddies, 0.002 * ramp)
    )


def test_an_offset_between_instruments_that_take_turns_is_not_taken_for_a_ratio():
    second = np.arange(40) % 2
    warming = 0.08 * second + 0.005 * SENSOR_FAULTS["noise"]
    assert_the_fault_shows_in_the_error(
        lateral_table(warming, 0.002 * second, platform=("profile", second))
    )


def test_the_lateral_ratio_needs_no_times(itp, table):
    timeless = itp.drop_vars("time").staircase.summary("true_layer")
    np.testing.assert_allclose(
        timeless.lateral_density_ratio, table.lateral_density_ratio
    )
    assert (margin(timeless) <= margin(table) + 1e-9).all()


@pytest.mark.parametrize("hours_per_unit", [1e-4, 1e4])
def test_times_of_an_unknown_unit_give_the_same_numbers(hours_per_unit):
    """Only the uneven times tell this drift from the ratio, so the limits use them."""
    hours = np.random.default_rng(0).integers(1, 30, 40).cumsum()
    ramp = hours / hours.max()
    warming = 0.05 * ramp + 0.0005 * SENSOR_FAULTS["noise"]
    dated, counted = (
        lateral_table(warming, 0.002 * ramp, time=("profile", time, attrs))
        for time, attrs in [
            (np.datetime64("2020", "ns") + hours.astype("m8[h]"), {}),
            (hours / hours_per_unit, {"units": "ticks"}),
        ]
    )
    xr.testing.assert_allclose(counted, dated, rtol=1e-9)
    assert_the_fault_shows_in_the_error(counted)


def test_repeated_profiles_leave_the_lateral_ratios_error_alone(itp, table):
    twice = itp.isel(profile=np.tile(np.arange(itp.sizes["profile"]), 2))
    np.testing.assert_allclose(
        margin(twice.drop_vars("profile").staircase.summary("true_layer")),
        margin(table),
        1e-6,
    )


def test_a_layer_of_one_density_has_a_lateral_ratio_of_plus_one(itp):
    level = itp.true_layer.clip(0)
    theta = -0.5 + 0.05 * level + 0.01 * np.sin(itp.profile)
    density = gsw.rho(34.4 + 0.015 * level, -0.5 + 0.05 * level, 250)
    salinity = gsw.SP_from_SR(gsw.SA_from_rho(density, theta, 250))
    dims, known = itp.salinity.dims, itp.salinity.notnull()
    water = itp[["true_layer"]].assign(
        CT=(dims, theta.where(known).values, {"units": "degree_C"}),
        salinity=(dims, salinity.values, {"units": "1"}),
    )
    table = water.staircase.summary("true_layer")
    np.testing.assert_allclose(table.lateral_density_ratio, 1, atol=0.05)


def test_constant_salinity_gives_a_lateral_ratio_of_zero(itp):
    salinity = itp.salinity.copy(data=34.2 + 0.015 * itp.true_layer)
    table = itp.assign(salinity=salinity).staircase.summary("true_layer")
    np.testing.assert_allclose(table.lateral_density_ratio, 0, atol=1e-9)
    assert (abs(table.lateral_density_ratio_published) > 0.5).all()


def test_interfaces_match_gsw(itp, rows, tmp_path):
    table = itp.staircase.by_profile("true_layer")
    assert cf_errors(table, tmp_path) == []
    own = rows.query("profile == 1").groupby("layer")
    pressure, theta, salinity = (own[name].mean().to_numpy() for name in STATE)
    angle, ratio, _ = gsw.Turner_Rsubrho(gsw.SR_from_SP(salinity), theta, pressure)
    first = table.sel(profile=1)
    np.testing.assert_allclose(first.pressure, pressure)
    np.testing.assert_allclose(first.thickness, own.size() * 0.25)
    np.testing.assert_allclose(first.temperature_step, [*np.diff(theta), np.nan])
    np.testing.assert_allclose(first.turner_angle, [*angle, np.nan], rtol=1e-6)
    np.testing.assert_allclose(first.density_ratio, [*1 / ratio, np.nan], rtol=1e-6)


def test_no_interface_spans_a_missing_layer(itp):
    lost = (itp.profile == 1) & (itp.true_layer == 4)
    table = itp.staircase.by_profile(itp.true_layer.where(~lost, -1))
    steps = table.salinity_step.sel(profile=1)
    assert steps.cluster[steps.isnull()].values.tolist() == [3, 4, 11]


def test_a_flat_table_gives_the_same_profiles(itp):
    flat = as_flat(itp).staircase.by_profile("true_layer")
    padded = itp.staircase.by_profile("true_layer")
    for name in ("profile", "latitude", "thickness", "density_ratio"):
        np.testing.assert_allclose(flat[name], padded[name])
