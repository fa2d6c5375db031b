"""What the data decide: the range, the count of regimes, and the limit of a model."""

import dask
import numpy as np
import pytest
import xarray as xr
from signature import oracles
from signature.oracles import plain_regimes
from sklearn.metrics import adjusted_rand_score

import xocluster as xoc

from helpers import as_flat, as_ragged, lossy, no_computing, parameters, shuffled

QUICK = {"n_clusters": 1, "order": 1, "restarts": 1}


def cut(ds, tops=0, bottoms=np.inf):
    tops, bottoms = (
        xr.DataArray(np.resize(v, 100), dims="profile") for v in (tops, bottoms)
    )
    return ds.where((ds.pressure >= tops) & (ds.pressure <= bottoms))


@pytest.fixture(scope="module")
def casts():
    return xoc.samples.profiles(n_profiles=110, n_levels=400).pipe(
        lambda ds: ds.isel(profile=np.flatnonzero(ds.true_regime >= 0)[:100])
    )[["temperature", "salinity"]]


@pytest.mark.parametrize(
    ("tops", "bottoms", "expected"),
    [
        (0, [2100] * 90 + [430] * 10, [0, 2000]),
        (0, [2100] * 89 + [1250] * 2 + [430] * 9, [0, 1200]),
        (0, 190, [0, 175]),
        ([0] * 96 + [300] * 4, [2100] * 92 + [430] * 8, [0, 2000]),
        ([0] * 20 + [105] * 80, 780, [100, 700]),
    ],
)
@pytest.mark.parametrize("layout", [lambda ds: ds, as_flat, as_ragged])
def test_the_range_is_the_widest_that_most_cover(
    casts, tops, bottoms, expected, layout
):
    ds = layout(cut(casts, tops, bottoms))
    features = ds.signature.features()
    assert parameters(features)["pressure_range"] == expected
    assert parameters(ds.signature.fit(**QUICK))["pressure_range"] == expected
    xr.testing.assert_equal(features, ds.signature.features(pressure_range=expected))


@pytest.mark.parametrize("layout", [lambda ds: ds, as_ragged])
def test_lazy_features_find_their_range_lazily(casts, layout):
    ds = layout(cut(casts, 0, [2100] * 80 + [640] * 20))
    chunks = {ds.temperature.dims[0]: ds.temperature.shape[0] // 7}
    lazy = ds.assign(
        {name: ds[name].chunk(chunks) for name in ("temperature", "salinity")}
    )
    with no_computing():
        found = lazy.signature.features()
    np.testing.assert_array_equal(found, ds.signature.features(pressure_range=(0, 600)))


def test_a_guess_from_some_chunks_does_not_decide_the_range():
    pressure = np.array([0.0, 50, 100, 150, 200, 250, 310])
    values = np.random.default_rng(0).normal(10, 1, (60_000, 7))
    ds = xr.Dataset({"temp": (("profile", "pres"), values)}, {"pres": pressure})
    # Short profiles fill those of the 15 chunks that a probe of ten would pass over.
    is_short = np.isin(np.arange(60_000) // 4000, [2, 5, 8])
    ds.temp[is_short, 4:] = np.nan
    model = ds.chunk(profile=4000).signature.fit(salinity=False, **QUICK)
    assert parameters(model)["pressure_range"] == [0, 150]
    assert model.n_profiles == 60_000


def test_a_range_that_rejects_many_is_answered_with_one_that_works(casts):
    ds = cut(casts, 0, [2100] * 60 + [1030] * 40)
    with pytest.warns(xoc.DataWarning, match=r"most cover pressure_range=\(0, 1000\)"):
        ds.signature.fit(pressure_range=(0, 1900), **QUICK)


def test_a_model_keeps_its_range(casts):
    model = cut(casts, 0, 520).signature.fit(**QUICK)
    assert parameters(casts.signature.cluster(model=model))["pressure_range"] == [
        0,
        500,
    ]


@pytest.mark.parametrize("call", ["fit", "sweep"])
def test_profiles_are_read_once(casts, call):
    reads = []

    def read(block):
        reads.append(block.size)
        return block

    lazy = casts.chunk(profile=25)
    lazy.temperature.data = lazy.temperature.data.map_blocks(
        read, meta=np.empty((0, 0))
    )
    orders = [1, 2, 3] if call == "sweep" else 2
    with dask.config.set(scheduler="sync"):
        getattr(lazy.signature, call)(n_clusters=2, order=orders, restarts=1)
    assert sum(reads) == casts.temperature.size


@lossy
def test_a_grids_levels_are_no_gaps_but_a_missing_one_is():
    depth = np.array([25.0, 85, 170, 290, 500, 900, 1400])
    axes = {"depth": depth, "lat": [10.0, 20], "lon": [0.0, 5]}
    values = np.broadcast_to(20 - depth[:, None, None] / 100, (7, 2, 2)).copy()
    values[3, 0, 1] = values[0, 1, 0] = np.nan
    ds = shuffled(xr.Dataset({"temp": (tuple(axes), values)}, axes), "depth")
    options = {"salinity": False, "pressure_range": (0, 1200)}

    def verdicts(ds, **more):
        found = ds.signature.features(**options | more).verdict
        return np.take(found.flag_meanings.split(), found.values).ravel().tolist()

    assert verdicts(ds) == ["usable", "large_gap", "starts_too_deep", "usable"]
    assert verdicts(ds.isel(lat=1, lon=1)) == ["usable"]
    with pytest.raises(xoc.InputError, match="long gap"):
        verdicts(ds, max_gap=300)
    with pytest.raises(xoc.InputError, match="start deeper"):
        verdicts(ds.where(ds.depth > 200, drop=True))


@pytest.mark.parametrize(
    ("n_regimes", "n_profiles"), [(1, 600), (1, 5000), (2, 200), (5, 300), (9, 4000)]
)
def test_plain_regimes_are_counted_at_any_size(n_regimes, n_profiles):
    ds = plain_regimes(n_regimes, n_profiles, n_profiles)
    regime = ds.signature.cluster(restarts=3)
    assert regime.n_clusters == n_regimes
    assert regime.attrs["stability"] >= 0.8
    assert adjusted_rand_score(ds.truth, regime) > 0.99 or n_regimes == 1
    assert (regime == -1).mean() < 0.002


@pytest.mark.parametrize(("n_regimes", "n_profiles"), [(3, 200), (1, 60)])
def test_repeating_the_profiles_adds_no_regime(n_regimes, n_profiles):
    ds = plain_regimes(n_regimes, n_profiles, 0)
    repeated = ds.isel(profile=np.tile(np.arange(n_profiles), 10))
    once, again = (each.signature.fit(restarts=1) for each in (ds, repeated))
    assert once.n_clusters == again.n_clusters <= n_regimes + 1


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_a_variables_units_change_no_regime(factor):
    ds = oracles.usable(oracles.floats(spread=9))
    options = {"variables": ["temperature", "dye"], "n_clusters": 5, "restarts": 1}
    plain, scaled = (
        ds.assign(dye=k * np.sin(ds.salinity.variable)) for k in (1, factor)
    )
    np.testing.assert_array_equal(
        scaled.signature.cluster(**options), plain.signature.cluster(**options)
    )
    features = plain.assign(dye=plain.dye.assign_attrs(units="ug")).signature.features(
        variables=options["variables"], pressure_range=(0, 1000)
    )
    model = plain.signature.fit(**options, pressure_range=(0, 1000))
    with pytest.raises(xoc.InputError, match="with the units"):
        model.signature.reconstruct(features)


def test_any_variable_follows_its_data_mode():
    ds = oracles.usable(oracles.floats())
    mode = xr.DataArray(np.resize(["R", "D", "A"], ds.sizes["profile"]), dims="profile")
    raw = ds.salinity.variable.copy(deep=True)
    raw.attrs = {}
    both = ds.assign(CHLA=raw, CHLA_ADJUSTED=raw / 2, CHLA_DATA_MODE=mode)
    expected = ds.assign(CHLA=raw.where(mode.variable == "R", raw / 2))
    np.testing.assert_allclose(
        *(each.signature.features(variables=["CHLA"]) for each in (both, expected))
    )


def test_a_grid_that_was_cut_below_the_surface_has_no_water_above_that():
    ds = plain_regimes(2, 40, 0).sel(pres=[200, 380, 560, 740])
    assert parameters(ds.signature.features())["pressure_range"] == [200, 700]


def test_water_beyond_the_fits_at_the_bottom_is_unknown_however_likely():
    ds = oracles.usable(oracles.floats())
    model = ds.signature.fit(regularization=100, **QUICK)
    colder = ds.assign(
        temperature=ds.temperature - np.linspace(0, 3, ds.sizes["profile"])[:, None]
    )
    ends = colder.signature.features(
        order=1, pressure_range=parameters(model)["pressure_range"]
    )[:, 1]
    is_likely = colder.signature.log_likelihood(model) >= model.least_log_likelihood
    is_known = colder.signature.cluster(model=model) >= 0
    assert (is_likely & ~is_known).any()
    np.testing.assert_array_equal(is_known, is_likely & (ends >= model.least_end[1]))


def test_a_regime_of_one_float_is_not_stable():
    ds = plain_regimes(3, 600, 1)
    ds["platform"] = ds.truth.where(ds.truth == 0, 1 + np.arange(600) % 20)
    with pytest.warns(xoc.DataWarning, match="comes from one float"):
        regime = ds.signature.cluster(restarts=1)
    stability = ds.signature.summary(regime).stability.values
    is_lone = np.arange(3) == np.median(regime[ds.truth == 0])
    assert (stability[is_lone] < 0.95).all()
    assert stability[~is_lone].max() > 0.9


def test_a_gap_high_up_in_some_profiles_does_not_shorten_the_range():
    ds = plain_regimes(1, 50, 0)
    ds.temp[:10, 1:8] = np.nan
    with pytest.warns(xoc.DataWarning, match="10 have a long gap"):
        assert parameters(ds.signature.features())["pressure_range"] == [0, 2000]


def test_no_range_lies_below_all_the_profiles():
    pressure = np.arange(30.0, 600)
    pieces = {"profile": np.minimum(pressure // 10, 41).astype(int), "pres": pressure}
    ds = xr.Dataset(
        {k: ("n", v) for k, v in (pieces | {"temp": 9 + 0 * pressure}).items()}
    )
    with pytest.warns(xoc.DataWarning, match="Left out"):
        assert (
            parameters(ds.signature.features(salinity=False))["pressure_range"][1] < 600
        )


def test_few_profiles_try_few_counts():
    assert plain_regimes(2, 24, 0).signature.fit(restarts=1).n_clusters == 2
    with pytest.raises(xoc.InputError, match=r"Only 24 profiles.*needs 25"):
        plain_regimes(2, 24, 0).signature.fit(n_clusters=5)


def test_the_limit_comes_from_profiles_left_out_in_turn():
    ds = oracles.usable(oracles.floats((300, 200, 250)))
    model = ds.signature.fit(n_clusters=3, order=2, restarts=2, by_area=False)
    rows = oracles.along_axes(model, oracles.features(ds, order=2))
    shares, likelihoods = np.eye(3)[ds.truth], []
    for number, row in enumerate(rows):
        others = oracles.gaussians(
            np.delete(rows, number, 0), np.delete(shares, number, 0)
        )
        likelihoods.append(oracles.posteriors(row[None], others)[1][0])
    low, median = np.quantile(likelihoods, [0.01, 0.5])
    expected = median - 3 * (median - low)
    assert median - model.least_log_likelihood == pytest.approx(
        median - expected, rel=0.05
    )


@pytest.mark.parametrize("n_clusters", [1, 3])
def test_unknown_water_has_no_regime_and_no_certainty(n_clusters):
    ds = oracles.usable(oracles.floats())
    model = ds.signature.fit(n_clusters=n_clusters, restarts=2)
    is_other = xr.DataArray(np.arange(146) % 2 == 0, dims="profile")
    mixed = ds.assign(salinity=ds.salinity - 2 * is_other).signature
    np.testing.assert_array_equal(mixed.cluster(model=model) == -1, is_other)
    is_low = mixed.log_likelihood(model) < model.least_log_likelihood
    np.testing.assert_array_equal(is_low, is_other)
    np.testing.assert_allclose(mixed.probability(model).sum("cluster"), ~is_other)
    np.testing.assert_allclose(mixed.robustness(model), ~is_other, atol=1e-3)
