"""In a synthetic continuum, regimes repeat, and the refits say how well."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from signature import oracles
from signature.oracles import agreement, continuum
from sklearn.cluster import KMeans

import xocluster as xoc

from helpers import parameters, shuffled


@pytest.fixture(scope="module")
def sea():
    return continuum()


@pytest.fixture(scope="module")
def model(sea):
    return sea.signature.fit()


@pytest.fixture(scope="module")
def regime(sea, model):
    return sea.signature.cluster(model=model)


def test_a_continuum_is_cut_as_k_means_cuts_it_while_that_explains_enough(sea):
    model = sea.signature.fit(by_area=False)
    assert (model.water, parameters(model)["covariance"]) == ("continuum", "round")
    rows = oracles.along_axes(model, sea.signature.features().values)
    peers = [KMeans(n, n_init=10, random_state=0).fit(rows) for n in range(1, 13)]
    best = min(
        peers, key=lambda p: p.inertia_ / peers[0].inertia_ + 0.03 * p.n_clusters
    )
    regime = sea.signature.cluster(model=model)
    assert model.n_clusters == best.n_clusters > 2
    assert agreement(regime, best.labels_) > 0.99
    assert_array_equal(regime, cdist(rows, model.centre).argmin(axis=1))
    assert_array_equal(regime, sea.signature.probability(model).argmax("cluster"))


def test_seeds_change_the_refits_and_not_the_regimes(sea, model, regime):
    other = sea.signature.fit(seed=1)
    assert (sea.signature.cluster(model=other) == regime).mean() > 0.99
    assert not np.allclose(other.refit_centre, model.refit_centre, atol=0.1)


def test_the_order_and_chunks_of_the_profiles_change_nothing(sea, model):
    again = shuffled(sea, "profile").chunk(profile=170).signature.fit()
    xr.testing.assert_allclose(again, model, atol=1e-6)


def test_sure_labels_hold_with_fewer_floats_and_unsure_ones_do_not(sea, model, regime):
    robustness = sea.signature.robustness(model).values
    assert robustness.mean() == pytest.approx(model.stability)
    fewer = (sea.isel(profile=sea.platform_number % 5 != n) for n in range(5))
    fits = (ds.signature.fit(n_clusters=model.n_clusters) for ds in fewer)
    others = [sea.signature.cluster(model=fit).values for fit in fits]
    sure, unsure = (
        np.mean([agreement(regime[among], other[among]) for other in others])
        for among in (robustness > 0.95, robustness < 0.7)
    )
    assert np.mean(robustness > 0.95) > 0.5
    assert sure > 0.97 > 0.94 > unsure


@pytest.mark.parametrize("basis", ["signature", "levels"])
@pytest.mark.parametrize(
    "broken", [np.arange(5, 1200, 200), np.arange(40), np.arange(0, 1200, 25)], ids=len
)
def test_a_few_broken_profiles_or_two_whole_floats_take_no_regime(sea, basis, broken):
    spoilt = sea.copy(deep=True)
    spoilt.psal[broken] -= 12
    found = spoilt.signature.cluster(basis=basis, n_clusters=4).values
    clean = sea.drop_isel(profile=broken).signature.cluster(basis=basis, n_clusters=4)
    assert_array_equal(found[broken], -1)
    assert np.mean(np.delete(found, broken) == clean) > 0.99


def test_water_far_from_its_regimes_centre_is_in_none_however_likely(sea):
    model = sea.signature.fit(n_clusters=5, regularization=100)
    ds = sea.assign(
        psal=sea.psal + np.linspace(0, 3, 1200)[:, None] * np.exp(-sea.pres.values / 60)
    )
    rows = oracles.along_axes(model, ds.signature.features().values)
    apart = cdist(rows, model.centre)
    is_far = apart.min(axis=1) > model.radius.values[apart.argmin(axis=1)]
    is_likely = ds.signature.log_likelihood(model) > model.least_log_likelihood
    assert (is_far & is_likely).sum() > 10
    assert (ds.signature.cluster(model=model)[is_far] == -1).all()


def test_a_few_stray_fixes_do_not_rule_a_mooring(sea):
    moored = sea.assign_coords(latitude=0 * sea.latitude, longitude=0 * sea.longitude)
    moored = moored.drop_vars("time")
    strayed = moored.assign_coords(
        latitude=moored.latitude + np.r_[2, 4, 6, [0] * 1197]
    )
    assert agreement(moored.signature.cluster(), strayed.signature.cluster()) > 0.97


def test_repeating_the_profiles_changes_no_score(sea, model):
    again = sea.isel(profile=np.tile(np.arange(1200), 3)).signature.fit()
    assert (again.bic, again.n_profiles) == (pytest.approx(model.bic), 3600)


def test_a_crowd_of_floats_does_not_draw_the_regimes_to_it():
    sea, others = continuum(600, 2), continuum(900, seed=1)
    others["platform_number"] = others.platform_number + 600
    crowd = others.isel(profile=(others.latitude > -12) & (others.longitude < 40))
    crowded = xr.concat([sea, crowd], "profile")

    def kept(**options):
        fits = (ds.signature.fit(n_clusters=4, **options) for ds in (sea, crowded))
        return agreement(*(sea.signature.cluster(model=fit) for fit in fits))

    assert kept() > 0.85 > kept(by_area=False)


def test_a_grid_is_fitted_by_area():
    ds = oracles.plain_regimes(2, 600, 0)
    halves = [np.flatnonzero(ds.truth == n)[:120] for n in range(2)]
    cells = xr.Variable(("lat", "lon"), np.concatenate(halves).reshape(8, 30))
    axes = {"lat": np.arange(5.0, 80, 10), "lon": np.arange(30.0)}
    grid = ds.isel(profile=cells).assign_coords(axes)
    low = np.sin(np.radians(40)) / np.sin(np.radians(80))
    assert_allclose(np.sort(grid.signature.fit().weight), [1 - low, low])
    assert_allclose(grid.signature.fit(by_area=False).weight, 0.5)


@pytest.mark.parametrize("north", [1, -1])
def test_one_water_in_two_seasons_is_warned_of_in_either_hemisphere(north):
    ds = continuum(120)
    ds = ds.assign_coords(
        latitude=north * (35 + ds.latitude / 20), longitude=ds.longitude / 20
    )
    is_summer = ds.time.dt.month.isin(
        [6, 7, 8, 9, 10] if north > 0 else [12, 1, 2, 3, 4]
    )
    ds["temp"] = ds.temp / 20 + 10 + 8 * is_summer * np.exp(-ds.pres / 40)
    options = {"n_clusters": 2, "salinity": False}
    with pytest.warns(xoc.DataWarning, match="Regimes 0 and 1 look like one water"):
        ds.signature.fit(**options)
    # The same profiles are two waters if the seasons were sampled in different places.
    ds.assign_coords(longitude=ds.longitude + 40 * is_summer).signature.fit(**options)


def test_a_large_set_is_fitted_on_a_sample_and_labelled_whole(sea, monkeypatch):
    regime = sea.signature.cluster(n_clusters=3)
    monkeypatch.setattr("xocluster.signature.mixture.training_set.SAMPLE_SIZE", 700)
    found = sea.chunk(profile=170).signature.cluster(n_clusters=regime.n_clusters)
    assert (found == regime).mean() > 0.9
    assert found.bic != regime.bic


def test_a_small_sea_of_one_float_is_left_out_whole(sea):
    ds = sea.assign(platform_number=sea.platform_number.clip(4))
    lone = ds.platform_number == 4
    with pytest.warns(xoc.DataWarning, match="100 of 1,200 profiles are so unlike"):
        found = ds.assign(psal=ds.psal - 12 * lone).signature.cluster()
    assert_array_equal(found[lone], -1)
    assert agreement(found[~lone], ds.isel(profile=~lone).signature.cluster()) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_few_floats_are_a_continuum_by_their_neighbours(seed):
    ds = continuum(150, 1, seed)
    assert ds.signature.fit(seed=seed).water == "continuum"


def test_an_even_gradient_is_one_water():
    ds = oracles.plain_regimes(1, 1500, 4)
    north = xr.DataArray(np.linspace(20, 40, 1500), dims="profile")
    ds["temp"] = ds.temp + north / 3 * np.exp(-ds.pres / 400)
    assert ds.assign_coords(lat=north, lon=0 * north).signature.fit().n_clusters == 1


def test_levels_that_many_profiles_miss_give_a_fit_and_a_warning(sea):
    short = sea.where((sea.pres < 600) | (sea.platform_number > 15))
    with pytest.warns(xoc.DataWarning, match="end above 900 dbar"):
        short.signature.fit(n_clusters=2, basis="levels", levels=[10, 200, 900])


def test_a_rare_water_that_several_floats_met_has_its_own_regime():
    ds = oracles.plain_regimes(1, 3000, 4).assign(
        platform=("profile", np.arange(3000) // 10)
    )
    is_rare = ds.platform < 5
    regime = ds.assign(psal=ds.psal + 4 * is_rare).signature.cluster()
    assert regime.n_clusters == 2
    assert (regime[is_rare] >= 0).all()
    assert agreement(regime, is_rare.astype(int)) == 1


def test_turning_the_globe_changes_no_regime(sea, regime):
    turned = sea.assign_coords(longitude=sea.longitude + 37).signature.cluster()
    assert (turned.values == regime.values).mean() > 0.99
