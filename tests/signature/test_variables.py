"""Paths of other variables, and shares by area and by month."""

import numpy as np
import pytest
import xarray as xr
from signature import oracles
from sklearn.metrics import adjusted_rand_score

import xocluster as xoc

from helpers import cf_errors, parameters, reloaded


@pytest.fixture(scope="module")
def floats():
    """One water, in which oxygen and chlorophyll each have two regimes of their own."""
    ds = oracles.floats((240,), n_short=0)
    number = xr.DataArray(np.arange(240), dims="profile")
    noise = number.copy(data=np.random.default_rng(0).normal(1, 0.04, 240))
    hollow = np.exp(-(((ds.pressure - 500) / 300) ** 2)) * (60 + 120 * (number % 2))
    bloom = np.exp(-ds.pressure / 90) * (200 + 900 * (number % 3 == 0))
    return ds.assign(
        DOXY=(250 - hollow * noise).assign_attrs(units="umol/kg"),
        chlorophyll=(bloom * noise[::-1]).assign_attrs(units="ng l-1"),
        by_oxygen=number % 2,
        by_bloom=1 * (number % 3 == 0),
    )


def test_each_variable_is_an_axis_of_the_path(floats):
    found = floats.signature.features(variables=["temperature", "DOXY", "chlorophyll"])
    assert found.term.values.tolist() == [
        "T_end",
        "O_end",
        "C_end",
        *oracles.words("PTOC", 3),
    ]
    assert parameters(found)["variables"] == ["temperature", "oxygen", "chlorophyll"]
    for number in (0, 7):
        cast = floats.isel(profile=number)
        scaled = (cast.temperature / 20, cast.DOXY / 200, cast.chlorophyll)
        levels, *columns = oracles.surface_averaged(
            cast.pressure.values, scaled, (0, 2000)
        )
        expected = oracles.path_features(np.column_stack([levels / 2000, *columns]), 3)
        np.testing.assert_allclose(found[number], expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    ("variables", "truth", "source"),
    [
        (["salinity", "temperature", "oxygen"], "by_oxygen", "DOXY"),
        (["chlorophyll"], "by_bloom", "chlorophyll"),
    ],
)
def test_a_variable_goes_through_to_profiles(
    floats, variables, truth, source, tmp_path
):
    model = reloaded(floats.signature.fit(variables=variables, n_clusters=2), tmp_path)
    regime = floats.signature.cluster(model=model)
    assert adjusted_rand_score(floats[truth], regime) == 1
    name, levels = variables[-1], oracles.on_levels(floats, source)
    medians = [np.median(levels[regime == n], axis=0) for n in (0, 1)]
    table = floats.signature.summary(regime)
    np.testing.assert_allclose(table[name].sel(percentile=50), medians, 1e-5, 1e-6)
    assert cf_errors(table, tmp_path) == []
    centroids = model.signature.reconstruct()[name]
    np.testing.assert_allclose(centroids, medians, atol=0.03 * levels.max())
    assert centroids.units == table[name].units
    assert model.signature.sample(5)[name].notnull().all()
    line = floats.signature.plot(regime, "profiles", variable=name).lines[1]
    np.testing.assert_allclose(line.get_xdata(), medians[1], 1e-5, 1e-6)


def test_a_plot_takes_a_variable_by_the_datasets_own_name(floats):
    regime = floats.signature.cluster(variables=["DOXY"], n_clusters=2, restarts=1)
    own, known = (
        floats.signature.plot(regime, "profiles", variable=name).lines[0].get_xdata()
        for name in ("DOXY", "oxygen")
    )
    np.testing.assert_array_equal(own, known)


def test_plots_of_water_leave_out_the_other_variables(floats):
    options = {"n_clusters": 1, "restarts": 1}
    more = floats.signature.cluster(
        variables=["oxygen", "temperature", "salinity"], **options
    )
    one, other = (
        floats.signature.plot(each, "commutators").collections[0].get_offsets()
        for each in (more, floats.signature.cluster(**options))
    )
    np.testing.assert_array_equal(one, other)


def test_a_model_refuses_a_variable_in_other_units(floats):
    model = floats.signature.fit(variables=["chlorophyll"], n_clusters=1, restarts=1)
    other = floats.assign(chlorophyll=floats.chlorophyll.assign_attrs(units="mg m-3"))
    with pytest.raises(xoc.InputError, match=r"ng l-1.*mg m-3"):
        other.signature.cluster(model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": {"oxygen": "DOXY"}}, "'oxygen', which the path does not use"),
        ({"variables": ["iron"]}, "needs 'iron'.*chlorophyll"),
        ({"variables": ["pressure"]}, "without pressure"),
        ({"variables": ["oxygen"], "salinity": False}, "omit salinity"),
        (
            {"variables": ["salinity", "temperature", "oxygen"], "order": 5},
            "1,364 terms",
        ),
    ],
)
def test_what_cannot_be_used_is_refused(floats, options, message):
    with pytest.raises(xoc.InputError, match=message):
        floats.signature.features(**options)


@pytest.fixture(scope="module")
def grid():
    """Three times in two months, with a polar regime that spreads in March."""
    days = np.array(["2020-01-05", "2020-03-05", "2021-03-20"], "datetime64[ns]")
    ds = xr.Dataset(coords={"time": days, "depth": [0.0, 50, 100], "lon": [0.0, 20]})
    ds = ds.assign_coords(lat=np.arange(5.0, 90, 10))
    ds["temp"] = 20 - ds.depth / 20 + 0 * ds.lat * ds.lon * ds.time.dt.day
    ds["salt"] = 35 + 0 * ds.temp
    edge = xr.DataArray([80, 60, 30], dims="time")
    return ds.assign(regime=(1 * (ds.lat > edge) + 0 * ds.lon).astype(int))


def test_shares_on_a_grid_are_by_area_and_by_month(grid):
    table = grid.signature.summary("regime")
    polar = 1 - np.sin(np.radians([80, 60, 30]))
    assert table.weighted_by == "area"
    np.testing.assert_allclose(table.share, [1 - polar.mean(), polar.mean()])
    expected = np.full(12, np.nan)
    expected[[0, 2]] = polar[0], polar[1:].mean()
    np.testing.assert_allclose(table.monthly_share, [1 - expected, expected])
    assert table.month.values.tolist() == list(range(1, 13))
    bars = grid.signature.plot("regime", "months").containers[1]
    drawn = [(bar.get_y(), bar.get_height()) for bar in bars]
    np.testing.assert_allclose(drawn, np.nan_to_num([1 - expected, expected]).T)


def test_shares_of_floats_are_by_number_and_skip_unknown_times():
    ds = oracles.floats((4, 2), n_short=0).sortby("truth")
    days = ["2020-02-01", "2020-02-09", "2020-07-01", "NaT", "2021-02-01", "NaT"]
    ds = ds.assign_coords(time=("profile", np.array(days, "datetime64[ns]")))
    table = ds.signature.summary("truth")
    assert table.weighted_by == "number"
    assert table.monthly_share.dropna("month").month.values.tolist() == [2, 7]
    np.testing.assert_allclose(
        table.monthly_share.sel(month=[2, 7]), [[2 / 3, 1], [1 / 3, 0]]
    )
