import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

from helpers import as_flat, as_ragged, lossy, no_computing, reloaded, shuffled


@pytest.fixture(scope="module")
def argo():
    ds = xoc.samples.profiles(n_profiles=200, n_levels=40)
    return ds.assign_coords(profile=np.arange(200))


def cast(pressure, temperature=None):
    pressure = np.array(pressure, dtype=float)
    temperature = 20 - pressure / 200 if temperature is None else temperature
    columns = {"pres": pressure, "temp": temperature, "psal": 35 + pressure / 4000}
    return xr.Dataset({name: ("level", values) for name, values in columns.items()})


def test_a_straight_path_has_the_known_signature():
    options = {"order": 2, "max_gap": 2000, "pressure_range": (0, 1900)}
    features = cast([-2, 700, 2100]).signature.features(surface_layer=0, **options)
    step = np.array([1900 / 2000, 1900 / 4000 / 2, -1900 / 200 / 20])
    expected = [step[1], 1 + step[2], *step, *np.outer(step, step).ravel() / 2]
    np.testing.assert_allclose(features[0], expected)
    assert " ".join(features.term.values[:7]) == "S_end T_end P S T PP PS"
    assert features.sel(term="PT") == features[0, 7]


def test_the_top_value_is_held_to_the_surface():
    options = {"pressure_range": (0, 60)}
    held = cast([0, 15, 60], [9.0, 9.0, 5.0]).assign(psal=("level", [35, 35, 36]))
    xr.testing.assert_allclose(
        held.isel(level=[1, 2]).signature.features(**options),
        held.signature.features(**options),
    )


def test_samples_at_one_pressure_are_averaged():
    options = {"pressure_range": (0, 60)}
    repeated = cast([60, 30, 0, 30], [4.0, 8.0, 9.0, 6.0]).signature.features(**options)
    single = cast([0, 30, 60], [9.0, 7.0, 4.0]).signature.features(**options)
    np.testing.assert_allclose(repeated, single)


@pytest.mark.parametrize(
    ("pressure", "verdict"),
    [
        (np.arange(20, 2000, 70), "usable"),
        (np.arange(21, 2000, 70), "starts_too_deep"),
        (np.arange(0, 1900, 50), "too_shallow"),
        ([1950], "starts_too_deep"),
        (np.r_[0, 100:2000:50], "large_gap"),
        (np.r_[0:1500:50, 2000, 4000], "usable"),
    ],
)
@lossy
def test_each_profile_says_why_it_was_rejected(pressure, verdict):
    pair = [cast(each) for each in (pressure, np.arange(0, 2000, 50))]
    both = xr.concat(
        [each.pad({d: (0, 99 - n) for d, n in each.sizes.items()}) for each in pair],
        "profile",
    )
    features = both.signature.features(pressure_range=(0, 1900)).isel(profile=0)
    assert features.verdict.flag_meanings.split()[features.verdict.item()] == verdict
    assert features.isnull().all() == (verdict != "usable")


def test_the_engines_agree(argo):
    pytest.importorskip("esig")
    for basis in ("signature", "log"):
        xr.testing.assert_allclose(
            argo.signature.features(basis=basis, engine="esig"),
            argo.signature.features(basis=basis),
            atol=1e-10,
        )


def test_levels_are_interpolated(argo):
    first = argo.isel(profile=0)
    levels = 2000 * np.linspace(0, 1, 41) ** 2
    expected = [
        np.interp(levels, first.pressure, first[k]) for k in ("salinity", "temperature")
    ]
    np.testing.assert_allclose(
        argo.signature.features(basis="levels")[0], np.ravel(expected)
    )


LAYOUTS = {
    "flat": lambda ds: shuffled(as_flat(ds), "obs"),
    "contiguous": as_ragged,
    "indexed": lambda ds: shuffled(as_ragged(ds, indexed=True), "obs"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_features_and_regimes(argo, layout):
    argo = argo.drop_vars("platform_number")  # which not all of the layouts keep
    rows = LAYOUTS[layout](argo)
    np.testing.assert_array_equal(rows.signature.features(), argo.signature.features())
    expected = argo.signature.cluster(n_clusters=5, restarts=2)
    found = rows.signature.cluster(n_clusters=5, restarts=2)
    np.testing.assert_array_equal(found, expected.sel(profile=rows.profile.values))
    xr.testing.assert_equal(
        rows.signature.summary(found), argo.signature.summary(expected)
    )


def test_a_ragged_array_stays_lazy(argo):
    ragged = as_ragged(argo).chunk(obs=1000)
    ragged.row_size.load()
    with no_computing():
        lazy = ragged.signature.features()
    np.testing.assert_array_equal(lazy, argo.signature.features())


def test_what_would_exhaust_memory_is_refused_at_once(argo):
    with pytest.raises(xoc.InputError, match="past the limit of 6"):
        argo.signature.features(order=12)
    many = argo.isel(profile=0, drop=True).chunk().expand_dims(profile=2_000_000)
    with no_computing(), pytest.raises(xoc.InputError, match=r"18 GB.*dask cluster"):
        many.signature.fit(order=6)


def test_features_align_by_their_terms(tmp_path):
    floats = xoc.samples.profiles(n_profiles=20, n_levels=40)
    variables = ["practical_salinity", "conservative_temperature"]
    one, other = (
        floats.signature.features(variables=order, basis="levels")
        for order in (variables, variables[::-1])
    )
    difference = one - reloaded(other, tmp_path)
    assert difference.sizes == one.sizes
    assert abs(difference).max() == 0
