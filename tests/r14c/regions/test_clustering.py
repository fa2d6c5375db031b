from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics

import xocluster as xoc
from xocluster.r14c.kernels.clustering import best_medoids, kmedoids
from xocluster.r14c.kernels.ward import ward_linkage
from xocluster.r14c.regions.cluster import require_ward_size

from helpers import cf_errors, reloaded

seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def run():
    return xoc.samples.reservoir_ages(resolution=8, n_times=40)


@pytest.fixture(scope="module")
def ages(run):
    return run.r14c.reservoir_age()


@pytest.fixture(scope="module")
def region(run):
    return run.r14c.cluster(within=run.r14c.cluster(n_clusters=4, normalize="shape"))


def rows_of(series):
    rows = series.values.reshape(len(series), -1).T
    return rows[~np.isnan(rows).any(axis=1)]


@given(seeds, st.integers(1, 3))
def test_no_swap_improves_the_medoids(seed, k):
    random = np.random.default_rng(seed)
    rows, weights = random.normal(size=(14, 2)).round(1), random.uniform(0.2, 2, 14)
    gaps = cdist(rows, rows)
    best = min(
        weights @ gaps[:, list(c)].min(axis=1) for c in combinations(range(14), k)
    )
    loss = weights @ gaps[:, kmedoids(rows, weights, k, 0)].min(axis=1)
    assert loss == pytest.approx(best, rel=1e-3)


def test_the_search_ends_where_rounding_makes_distances_differ_each_way():
    random = np.random.default_rng(0)
    rows = random.normal(size=(100, 2)) + 9 * (np.arange(100) % 3)[:, None]
    gaps = cdist(rows, rows) * random.uniform(1 - 1e-9, 1, (100, 100))
    assert set(best_medoids(gaps, np.ones(100), 3, 2, random) % 3) == {0, 1, 2}


@given(seeds, st.integers(2, 300), st.integers(1, 6))
def test_wards_tree_is_scipys_and_weights_are_repeats(seed, n_rows, width):
    random = np.random.default_rng(seed)
    rows, counts = random.normal(size=(n_rows, width)), random.integers(1, 4, n_rows)
    np.testing.assert_allclose(
        ward_linkage(rows, np.ones(n_rows)), hierarchy.ward(rows), atol=1e-9
    )
    repeated = np.repeat(rows, counts, axis=0)
    heights = hierarchy.ward(repeated)[:, 2]
    np.testing.assert_allclose(
        ward_linkage(rows, 1.0 * counts)[:, 2], heights[1 - n_rows :], atol=1e-9
    )
    np.testing.assert_allclose(
        ward_linkage(repeated, np.ones(len(repeated)))[:, 2], heights, atol=1e-9
    )


@pytest.mark.parametrize("far", [0, 1e3, 1e6])
@pytest.mark.parametrize("noise", [1e-3, 1])
def test_wards_screens_hide_no_nearer_partner(noise, far):
    """Many tiles, and groups so far apart that single precision blurs each one."""
    random = np.random.default_rng(0)
    rows = np.sin(random.normal(size=(2500, 3)) @ random.normal(size=(3, 30)))
    rows += noise * random.normal(size=rows.shape)
    rows[::2] += far
    counts = random.choice([1, 2, 9], len(rows), p=[0.9, 0.08, 0.02])
    heights = hierarchy.ward(rows.repeat(counts, axis=0))[1 - len(rows) :, 2]
    found = ward_linkage(rows - rows.mean(axis=0), 1.0 * counts)
    np.testing.assert_allclose(found[:, 2], heights, rtol=1e-6)


def test_ties_along_an_even_chain_leave_no_cell_unpaired():
    heights = ward_linkage(np.arange(-511.5, 512)[:, None], np.ones(1024))[:, 2]
    sizes = 2.0 ** np.arange(10)
    np.testing.assert_allclose(
        heights, np.repeat(sizes**1.5, (512 / sizes).astype(int))
    )


def test_ward_on_shapes_is_the_papers_on_correlations(run, ages):
    theirs = hierarchy.linkage(np.sqrt(pdist(rows_of(ages), "correlation")), "ward")
    ours = run.r14c.linkage(normalize="shape", weights=None).linkage.values
    np.testing.assert_allclose(ours / [1, 1, np.sqrt(2 * 40), 1], theirs, rtol=1e-7)


@pytest.mark.parametrize("method", ["kmedoids", "kmeans", "ward"])
def test_regions_and_subregions_are_recovered(run, method, tmp_path):
    shape = run.r14c.cluster(normalize="shape", method=method)
    np.testing.assert_array_equal(shape, run.true_region)
    region = reloaded(run.r14c.cluster(within=shape, method=method), tmp_path)
    assert (
        metrics.adjusted_rand_score(
            region.values.ravel(), run.true_subregion.values.ravel()
        )
        == 1
    )
    table = run.r14c.summary(region)
    assert (table.mean_age.diff("cluster") < 0).all()
    wet = region.values >= 0
    np.testing.assert_array_equal(
        table.parent.values[region.values[wet]], shape.values[wet]
    )


def test_unweighted_scores_are_scikit_learns(run, ages):
    scores = run.r14c.sweep(n_clusters=[3, 5], weights=None).sel(n_clusters=5)
    labels = run.r14c.cluster(n_clusters=5, weights=None)
    assert scores.inertia == labels.inertia
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        peer = getattr(metrics, f"{name}_score")(
            rows_of(ages), labels.values[labels >= 0]
        )
        assert scores[name] == pytest.approx(peer, rel=1e-6)


def test_gappy_and_constant_series_are_left_out_and_counted(ages):
    ds = ages.to_dataset().copy(deep=True)
    ds.reservoir_age[3:6, 10, 0], ds.reservoir_age[:, 10, 1:3] = np.nan, 400.1
    shape = ds.r14c.cluster(n_clusters=4, normalize="shape")
    assert (shape.n_gappy, shape.n_constant) == (1, 2)
    assert (shape[10, :3] == -2).all()
    np.testing.assert_array_equal(
        ds.r14c.features(normalize="shape")[0].isnull(), shape == -2
    )
    with pytest.warns(xoc.DataWarning, match="may be noise"):
        (ages / 1000).to_dataset().r14c.cluster(n_clusters=2, normalize="shape")


@pytest.mark.parametrize("method", ["kmedoids", "kmeans", "ward"])
def test_no_cluster_is_empty(run, method):
    ds = (400.0 + 100 * run.true_region.where(run.true_region >= 0)).to_dataset(
        name="r_age"
    )
    ds.r_age[10, 0] = 5000
    assert len(np.unique(ds.r14c.cluster(n_clusters=5, method=method))) == 6
    with pytest.raises(xoc.InputError, match="Only 5 of the"):
        ds.r14c.cluster(n_clusters=6, method=method)


def test_connected_parts_join_across_the_seam():
    age = np.full((4, 12), 400.0)
    age[1, [0, 11, 5]] = 900
    ds = xr.Dataset(
        {"r_age": (("lat", "lon"), age)},
        {"lat": [0, 5, 10, 15], "lon": np.arange(0, 360, 30)},
    )
    parts = ds.r14c.cluster(n_clusters=2, connected=True)
    assert parts.n_clusters == 3
    assert parts[1, 0] == parts[1, 11] != parts[1, 5]


def test_parts_do_not_join_across_dropped_rows():
    age = np.full((10, 4), 400.0)
    age[[4, 5], 1] = 900
    north = np.r_[0:25:5, 60:85:5]
    ds = xr.Dataset({"r_age": (("lat", "lon"), age)}, {"lat": north, "lon": range(4)})
    assert ds.r14c.cluster(n_clusters=2, connected=True).n_clusters == 4


def field_of(ages):
    coords = {
        "lat": np.linspace(-50, 50, ages.shape[0]),
        "lon": np.linspace(0, 300, ages.shape[1]),
        "time": ("time", 200.0 * np.arange(ages.shape[2]), {"units": "years BP"}),
    }
    return xr.Dataset({"reservoir_age": (("lat", "lon", "time"), ages)}, coords)


@pytest.mark.parametrize("method", ["kmedoids", "kmeans", "ward"])
@pytest.mark.parametrize("count", [2, 3, 12, 17])
def test_plain_regions_of_unequal_size_are_counted(count, method):
    random = np.random.default_rng(count)
    truth = (np.linspace(0, 1, 600, endpoint=False) ** 1.5 * count).astype(int)
    ages = random.normal(900, 150, (count, 30))[truth] + random.normal(0, 30, (600, 30))
    found = field_of(ages.reshape(20, 30, 30)).r14c.cluster(method=method)
    assert (found.n_clusters, found.count_rule) == (count, "plain")
    assert metrics.adjusted_rand_score(truth, found.values.ravel()) == 1


@pytest.mark.parametrize("n_steps", [1, 40])
@pytest.mark.parametrize("gradient", [0, 1])
def test_noise_and_even_gradients_have_no_plain_count(gradient, n_steps):
    ages = np.random.default_rng(0).normal(900, 5, (20, 30, n_steps))
    ds = field_of(ages + gradient * np.arange(600).reshape(20, 30, 1))
    found = ds.r14c.cluster()
    assert found.count_rule == ("skill" if n_steps > 1 else "variance")
    assert found.n_clusters in ((4, 5) if gradient else (1,))
    assert ds.r14c.cluster(n_clusters=2).count_rule == "given"


def test_rounding_makes_no_plain_regions_but_boxes_do():
    gradient = np.linspace(300, 1100, 600).reshape(20, 30, 1)
    assert field_of(gradient.round(-2)).r14c.cluster().count_rule == "variance"
    boxes = field_of((gradient // 300) * np.array([100.0, 170, 120])).r14c.cluster()
    assert (boxes.n_clusters, boxes.count_rule) == (3, "plain")


def test_short_gaps_are_bridged_in_time_and_marked(sea, wet, drawn):
    """The steps are 250 years apart, and in no order."""
    ds, place = sea.copy(deep=True), {"lat": 20, "lon": 30}
    whole = sea.reservoir_age.sel(place).sortby("time").values
    ds.reservoir_age.loc[{**place, "time": [10_250, 10_500, 11_750]}] = np.nan
    expected = np.r_[np.linspace(whole[0], whole[3], 4), whole[4:7], whole[6]]
    for each in (ds, ds.chunk(lat=2)):
        np.testing.assert_allclose(
            each.r14c.features().sel(place).sortby("time"), expected
        )
    found = ds.r14c.cluster(n_clusters=2)
    assert found.sel(place) >= 0
    assert (found.n_bridged, found.n_gappy) == (1, 1)
    strict = ds.r14c.cluster(n_clusters=2, max_gap=700)
    assert (strict.sel(place), strict.n_bridged, strict.n_gappy) == (-2, 0, 2)
    share = sea.areacello.sel(place) / sea.areacello.where(drawn == 5).sum()
    marked = ds.r14c.summary(drawn).bridged_share.sortby("time")
    np.testing.assert_allclose(marked[2], float(share) * np.isin(range(8), [1, 2, 7]))
    assert not marked[:2].any()


def test_an_ensemble_is_clustered_by_its_mean(sea):
    runs = xr.concat(
        [sea.reservoir_age * 0.5, sea.reservoir_age[::-1].assign_coords(time=sea.time)],
        "run",
    )
    both, mean = (sea.assign(reservoir_age=sea.reservoir_age.copy()) for _ in "ab")
    both["reservoir_age"] = runs.assign_attrs(sea.reservoir_age.attrs)
    mean.reservoir_age[:] = runs.mean("run", skipna=False)
    xr.testing.assert_equal(
        both.r14c.cluster(n_clusters=3), mean.r14c.cluster(n_clusters=3)
    )
    with pytest.raises(xoc.InputError, match="rename it member"):
        both.rename(run="species").r14c.cluster()


def test_offsets_shrink_from_the_globe_to_the_region(run, region, tmp_path):
    found = run.r14c.offsets(region)
    # Cells have noise of 8 years, in level and at each time; a medoid has up to that.
    noise = 2 * 8 / np.sqrt(np.pi)
    assert noise / np.sqrt(2) < found.mean_offset_with_delta_r[2] < noise
    assert noise < found.mean_offset[2] < np.sqrt(2) * noise
    for name in ("mean_offset", "mean_offset_with_delta_r"):
        assert (found[name].diff("comparison") < 0).all()
    assert cf_errors(found, tmp_path) == []
    finer = xoc.samples.reservoir_ages(n_times=40, seed=1).r14c.offsets(region)
    assert finer.mean_offset[2] < finer.mean_offset[1] < finer.mean_offset[0]
    np.testing.assert_allclose(finer.mean_offset[:2], found.mean_offset[:2], rtol=0.05)
    # The medoids keep their places, which may lie in another sub-region there.
    assert found.mean_offset[2] < finer.mean_offset[2]


def test_maps_on_other_grids_are_matched(run, region):
    finer = xoc.samples.reservoir_ages(n_times=2)
    finer = finer.assign_coords(longitude=finer.longitude % 360).sortby("longitude")
    swapped = finer.true_region.where(finer.true_region < 0, 3 - finer.true_region)
    matched = xoc.match_labels(swapped, run.true_region)
    np.testing.assert_array_equal(matched, finer.true_region)
    assert 0.9 < matched.overlap < 1
    many = xoc.match_labels(region, run.true_region)
    assert (many.n_matched, many.max()) == (4, 11)
    np.testing.assert_array_equal(many.parent[:4], range(4))


def test_sites_are_located_on_the_sphere(run):
    with pytest.warns(xoc.DataWarning, match="1 of 3 sites lie over 1334 km"):
        found = run.r14c.locate("true_region", [-62, 30, -90], [184, -75, 0])
    assert found.distance[0] == pytest.approx(0, abs=1e-3)
    assert found.distance[2] == pytest.approx(6371 * np.radians(20))
    assert found.region.values.tolist() == [0, 2, -2]
    assert run.r14c.locate("true_region", -90, 0, max_distance=2300).region == 0
    with pytest.raises(xoc.InputError, match="latitude from -90 to 90"):
        run.r14c.locate("true_region", 184, -62)


def test_ward_refuses_what_would_take_hours():
    with pytest.raises(xoc.InputError, match=r"300,000 cells.*kmedoids"):
        require_ward_size(700_000, 110)


def test_records_at_one_place_never_take_each_others_labels():
    place = {
        "record": ("site", list("abc")),
        "lat": ("site", [5.0] * 3),
        "lon": ("site", [5.0] * 3),
    }
    ds = xr.Dataset({"r_age": ("site", [400.0, 410, 900])}, place)
    region, turned = ds.r14c.cluster(n_clusters=2), ds.isel(site=[2, 1, 0])
    with pytest.raises(xoc.InputError, match="'record' differs"):
        turned.r14c.summary(region)
    with pytest.raises(xoc.InputError, match="share a position"):
        turned.r14c.offsets(region)


@pytest.mark.parametrize("k", [3, 7])
def test_the_loss_is_that_of_scikit_learn_extras_pam(run, ages, k):
    reason = "scikit-learn-extra imports only with the oldest supported versions"
    peer = pytest.importorskip("sklearn_extra.cluster", reason=reason).KMedoids
    theirs = peer(k, method="pam", init="build").fit(rows_of(ages)).inertia_
    ours = run.r14c.cluster(n_clusters=k, weights=None).inertia
    assert 0.98 * theirs <= ours <= 1.002 * theirs
