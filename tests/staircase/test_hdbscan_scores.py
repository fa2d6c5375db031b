"""What `features`, `cluster` and `sweep` report, against loops, gsw and hdbscan."""

import re
from itertools import pairwise

import gsw
import numpy as np
import pytest
import xarray as xr
from hdbscan import HDBSCAN
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

import xocluster as xoc

from helpers import lossy, parameters

pytestmark = lossy

EVERYTHING = (34.0, 35.0)
MIDDLE = (34.222, 34.31)  # whose ends lie in interfaces
SCORES = {"n_clusters", "dbcv", "noise_fraction", "layering"}
SPARE = {"practical_salinity": "spare"}


def within(rows, salinity_range):
    return rows.anomaly.notnull() & rows.salinity.between(*salinity_range)


def layering(rows):
    """The sum of √(share of the salinity change kept out × share of profiles)."""
    kept_out, total = dict.fromkeys(rows.layer[rows.layer >= 0], 0.0), 0.0
    for upper, lower in pairwise(rows.itertuples()):
        gradient = (upper.salinity_gradient + lower.salinity_gradient) / 2
        if upper.profile != lower.profile or upper.layer == -2 or np.isnan(gradient):
            continue
        smooth = gradient * (lower.pressure - upper.pressure)
        total += abs(smooth)
        if upper.layer == lower.layer >= 0:
            actual = lower.salinity - upper.salinity
            kept_out[upper.layer] += abs(smooth) * (1 - actual / smooth)
    held = rows.groupby("layer").profile.nunique()
    n_profiles = rows.profile[rows.layer > -2].nunique()
    return sum(
        np.sqrt(max(change, 0) / total * held[layer] / n_profiles)
        for layer, change in kept_out.items()
    )


def counted_scores(rows):
    """Every score but DBCV, from the labels alone."""
    return {
        "n_clusters": rows.layer[rows.layer >= 0].nunique(),
        "noise_fraction": (rows.layer == -1).sum() / (rows.layer > -2).sum(),
        "layering": layering(rows),
    }


def peer(rows, min_points, *, exact):
    """The labels that were found, and the hdbscan package fitted to their points."""
    rows = rows[rows.layer > -2].sort_values(["salinity", "anomaly"])
    return rows.layer, HDBSCAN(
        min_points,
        min_points,
        cluster_selection_method="leaf",
        approx_min_span_tree=not exact,
        gen_min_span_tree=True,
    ).fit(rows[["salinity", "anomaly"]].to_numpy())


def smooth_casts(salinity, temperature, pressure):
    """Three identical casts of Conservative Temperature and practical salinity."""
    dims = ("profile", "level")
    return xr.Dataset(
        {
            "conservative_temperature": (
                dims,
                [temperature] * 3,
                {"units": "degree_C"},
            ),
            "salinity": (dims, [salinity] * 3, {"units": "1"}),
        },
        {
            "pressure": ("level", pressure, {"units": "dbar"}),
            "latitude": ("profile", [70, 70.1, 70.2]),
            "longitude": ("profile", [5, 5.1, 5.2]),
        },
    )


@pytest.mark.parametrize(
    ("window", "salinity_range"), [(25, EVERYTHING), (15, EVERYTHING), (25, MIDDLE)]
)
def test_features_are_salinity_and_the_departure_from_a_running_mean(
    record, samples, window, salinity_range
):
    features = record.staircase.features(window=window, salinity_range=salinity_range)
    rows = samples(record.true_layer, window)
    rows = rows[within(rows, salinity_range)]
    columns = {
        "practical_salinity": ("salinity", "1"),
        "temperature_anomaly": ("anomaly", "K"),
    }
    assert set(features) == set(columns)
    for name, (column, units) in columns.items():
        expected = rows[column].reindex(range(record.salinity.size))
        np.testing.assert_allclose(features[name].values.ravel(), expected, atol=1e-10)
        assert features[name].units == units
    for name in record.coords:
        np.testing.assert_array_equal(features[name], record[name])
    assert parameters(features)["window"] == window
    assert parameters(features)["salinity_range"] == list(salinity_range)


def test_the_default_window_is_25_dbar(record):
    results = record.staircase.features(), record.staircase.cluster(min_points=60)
    assert [parameters(each)["window"] for each in results] == [25, 25]
    assert record.staircase.sweep(min_points=60).window == 25


def test_a_salinity_range_includes_its_ends(record, samples):
    ends = np.sort(samples(record.true_layer).dropna().salinity)[[500, 900]]
    found = record.staircase.features(salinity_range=tuple(ends)).practical_salinity
    assert (found.min(), found.max(), found.count()) == (*ends, 401)


@pytest.mark.parametrize(
    ("direction", "ratios", "favourable"),
    [(1, (14, 0.5), (10, 1)), (-1, (1 / 3, 1.6), (1 / 2, 1))],
    ids=["diffusive", "fingers"],
)
def test_the_default_range_ends_where_the_density_ratio_leaves_its_bounds(
    direction, ratios, favourable
):
    pressure = np.arange(100.0, 500)
    salinity = 34.6 + direction * 0.001 * (pressure - 300)
    ratio = np.geomspace(*ratios, len(pressure))  # βΔS/αΔΘ
    absolute, theta = gsw.SR_from_SP(salinity), [8.0]
    for i, step in enumerate(np.diff(absolute)):
        alpha_on_beta = gsw.alpha_on_beta(absolute[i], theta[i], pressure[i])
        theta.append(theta[i] + step / alpha_on_beta / ratio[i])
    features = smooth_casts(salinity, theta, pressure).staircase.features()
    ends = sorted(salinity[abs(ratio - bound).argmin()] for bound in favourable)
    found = features.practical_salinity
    assert parameters(features)["salinity_range"] == pytest.approx(ends, abs=0.003)
    assert [found.min().item(), found.max().item()] == pytest.approx(ends, abs=0.003)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"min_points": 40},
        {"min_points": 170},
        {"window": 15},
        {"salinity_range": MIDDLE},
    ],
    ids=str,
)
def test_labels_and_their_scores_follow_the_options(record, samples, change):
    options = {"min_points": 60, "window": 25, "salinity_range": EVERYTHING} | change
    layer = record.staircase.cluster(**options)
    rows = samples(layer, options["window"])
    np.testing.assert_array_equal(
        rows.layer > -2, within(rows, options["salinity_range"])
    )
    assert (layer.values[record.salinity.isnull()] == -2).all()
    found, model = peer(rows, options["min_points"], exact=True)
    # Ties in distance let a few points at the edges of layers fall either way.
    assert adjusted_rand_score(found, model.labels_) > 0.98
    expected = counted_scores(rows)
    assert {name: layer.attrs[name] for name in expected} == pytest.approx(expected)
    assert layer.n_clusters == model.labels_.max() + 1
    salinities = rows[rows.layer >= 0].groupby("layer").salinity.mean()
    np.testing.assert_allclose(layer.layer_salinity, salinities, rtol=1e-12)
    assert salinities.is_monotonic_increasing
    for name, value in options.items():
        np.testing.assert_array_equal(parameters(layer)[name], value)


def test_dbcv_weighs_each_layers_separation_against_its_sparseness(record, samples):
    # Two layers far apart, and stray points farther off: where clusters touch, DBCV
    # depends on which of several equal edges the spanning tree takes.
    strays = (record.true_layer == 0) & (record.profile < 15)
    mask = record.true_layer.isin([5, 8]) | strays
    layer = record.staircase.cluster(
        min_points=200, salinity_range=EVERYTHING, mask=mask
    )
    rows = samples(layer).query("layer > -2")
    np.testing.assert_array_equal(rows.layer, rows.true_layer.map({0: -1, 5: 0, 8: 1}))
    distance = squareform(pdist(rows[["salinity", "anomaly"]]))
    core = np.sort(distance)[:, 200]
    reach = np.maximum(distance, np.maximum.outer(core, core))
    members = [np.flatnonzero(rows.layer == n) for n in (0, 1)]
    separation, expected = reach[np.ix_(*members)].min(), 0
    for own in members:
        sparseness = minimum_spanning_tree(reach[np.ix_(own, own)]).max()
        expected += (1 - sparseness / separation) * len(own) / len(rows)
    assert layer.dbcv == pytest.approx(expected)


def test_the_papers_engine_is_the_hdbscan_package(record, samples):
    options = {"min_points": 15, "salinity_range": EVERYTHING}
    layer = record.staircase.cluster(**options, engine="hdbscan")
    rows = samples(layer)
    found, model = peer(rows, 15, exact=False)
    assert adjusted_rand_score(found, model.labels_) == 1
    expected = counted_scores(rows) | {"dbcv": model.relative_validity_}
    scores = record.staircase.sweep(**options, engine="hdbscan")
    assert {name: layer.attrs[name] for name in SCORES} == pytest.approx(expected)
    assert {name: scores[name].item() for name in SCORES} == pytest.approx(expected)
    assert record.staircase.cluster(**options).dbcv != pytest.approx(layer.dbcv)
    assert parameters(layer)["engine"] == parameters(scores)["engine"] == "hdbscan"


def test_a_mask_narrows_the_scores_but_not_the_smoothing(record, samples):
    mask = record.true_layer.isin([-1, 1, 4, 5, 8]) & (record.profile > 15)
    layer = record.staircase.cluster(
        min_points=40, salinity_range=EVERYTHING, mask=mask
    )
    rows = samples(layer)
    np.testing.assert_array_equal(
        rows.layer > -2, within(rows, EVERYTHING) & samples(mask).layer
    )
    found, model = peer(rows, 40, exact=True)
    assert adjusted_rand_score(found, model.labels_) > 0.98
    expected = counted_scores(rows)
    assert {name: layer.attrs[name] for name in expected} == pytest.approx(expected)


def test_layering_is_the_same_where_salinity_falls_with_depth(record):
    upturned = record.assign(salinity=record.salinity.copy(data=69 - record.salinity))
    options = {"min_points": 60, "salinity_range": EVERYTHING}
    usual = record.staircase.cluster(**options).layering
    assert upturned.staircase.cluster(**options).layering == pytest.approx(usual, 0.01)


def test_every_cell_of_a_sweep_is_right(record, samples):
    scores = record.staircase.sweep(
        min_points=[90, 15, 40], window=[25, 15], salinity_range=MIDDLE
    )
    assert set(scores) == SCORES
    assert {scores[name].units for name in SCORES} == {"1"}
    assert scores.min_points.values.tolist() == [15, 40, 90]
    assert (scores.window.values.tolist(), scores.window.units) == ([15, 25], "dbar")
    np.testing.assert_array_equal(
        [scores.salinity_min, scores.salinity_max], np.transpose([MIDDLE] * 2)
    )
    for window in (15, 25):
        for min_points in (15, 40, 90):
            cell = {"window": window, "min_points": min_points}
            layer = record.staircase.cluster(**cell, salinity_range=MIDDLE)
            expected = counted_scores(samples(layer, window)) | {"dbcv": layer.dbcv}
            found = {name: score.item() for name, score in scores.sel(cell).items()}
            assert found == pytest.approx(expected)


def test_a_sweep_finds_the_range_anew_for_each_window(record):
    scores = record.staircase.sweep(min_points=60, window=[10, 25])
    ranges = [
        parameters(record.staircase.features(window=window))["salinity_range"]
        for window in (10, 25)
    ]
    assert ranges[0] != ranges[1]
    assert dict(scores.sizes) == {"window": 2}
    np.testing.assert_array_equal(
        np.transpose([scores.salinity_min, scores.salinity_max]), ranges
    )


def test_the_default_sweep_scales_with_the_root_of_the_points(record, samples):
    n_points = within(samples(record.true_layer), MIDDLE).sum()
    tried = record.staircase.sweep(salinity_range=MIDDLE).min_points
    np.testing.assert_allclose(
        tried, np.geomspace(0.3, 3, 14) * n_points**0.5, atol=0.5
    )


def blended(record, share):
    """The record with `share` of the background gradient inside its layers."""
    below = record.pressure - record.pressure.min("level")
    return record.assign(
        temperature=record.temperature.copy(
            data=(1 - share) * record.temperature + share * 0.006 * below
        )
    )


@pytest.mark.parametrize(("share", "is_mixed"), [(0.7, True), (0.9, False)])
def test_clusters_are_layers_only_if_they_are_mixed(record, share, is_mixed):
    ds, options = blended(record, share), {"min_points": 60, "salinity_range": MIDDLE}
    kept = ds.staircase.cluster(**options, require_mixing=False)
    assert ds.staircase.summary(kept).gradient_ratio.median() == pytest.approx(
        share, abs=0.06
    )
    scores = {name: kept.attrs[name] for name in SCORES}
    swept = ds.staircase.sweep(**options, require_mixing=False)
    assert {name: swept[name].item() for name in SCORES} == scores
    if is_mixed:
        layer = ds.staircase.cluster(**options)
        np.testing.assert_array_equal(layer, kept)
    else:
        said = f"found {kept.n_clusters} clusters.* 0\\.(8[5-9]|9[0-5]) times"
        with pytest.warns(xoc.DataWarning, match=said):
            layer = ds.staircase.cluster(**options)
        np.testing.assert_array_equal(layer, kept.clip(max=-1))
        scores = {"n_clusters": 0, "dbcv": np.nan, "noise_fraction": 1, "layering": 0}
    swept = ds.staircase.sweep(**options)
    np.testing.assert_equal({name: layer.attrs[name] for name in SCORES}, scores)
    np.testing.assert_equal({name: swept[name].item() for name in SCORES}, scores)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("features", {}),
        ("cluster", {"min_points": 60}),
        ("sweep", {"min_points": [60]}),
    ],
)
def test_names_chooses_the_sensor_to_cluster(record, two_sensors, call, options):
    usual = getattr(record.staircase, call)(**options)
    with_both = getattr(two_sensors.staircase, call)
    spare = with_both(**options, names=SPARE)
    xr.testing.assert_equal(spare, usual)
    assert parameters(spare)["names"]["practical_salinity"] == "spare"
    assert not with_both(**options, salinity_range=EVERYTHING).equals(usual)


@pytest.mark.parametrize("call", ["cluster", "sweep"])
@pytest.mark.parametrize("progress", [True, False, None])
def test_a_progress_bar_shows_when_asked_for(record, capsys, call, progress):
    getattr(record.staircase, call)(min_points=60, progress=progress)
    assert ("100%" in capsys.readouterr().err) == bool(progress)


@pytest.mark.parametrize("call", ["cluster", "sweep"])
def test_only_records_beyond_800_km_or_two_years_warn(record, call):
    def run(km, days):
        along = xr.DataArray(np.linspace(0, 1, record.sizes["profile"]), dims="profile")
        north = 70 + np.degrees(km / 6371) * along
        elapsed = (days * 24 * along.values).astype("timedelta64[h]")
        moved = record.assign_coords(
            latitude=record.latitude.copy(data=north),
            longitude=record.longitude.copy(data=0 * along - 140),
            time=record.time.copy(data=np.datetime64("2020", "ns") + elapsed),
        )
        getattr(moved.staircase, call)(min_points=60)

    run(790, 720)
    with pytest.warns(xoc.DataWarning, match=re.escape("span 810 km and 2.1 years")):
        run(810, 760)
