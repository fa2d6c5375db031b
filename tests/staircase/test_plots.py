"""The numbers that each kind of plot draws."""

import re
import sys

import gsw
import numpy as np
import pytest
import staircases
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.dates import date2num

import xocluster as xoc


def dots(ax):
    """The x, y and RGB of every dot, in rows."""
    clouds = [artist for artist in ax.collections if isinstance(artist, PathCollection)]
    rows = np.vstack(
        [
            np.c_[
                np.ma.filled(cloud.get_offsets(), np.nan),
                np.resize(cloud.get_facecolors()[:, :3], (len(cloud.get_offsets()), 3)),
            ]
            for cloud in clouds
            if len(cloud.get_offsets()) and len(cloud.get_facecolors())
        ]
    )
    return rows[~np.isnan(rows).any(axis=1)]


def assert_dots(ax, x, y, layer, palette):
    """That the dots are these, each in its layer's colour, in whatever order."""
    expected = np.c_[x, y, [palette[number] for number in layer]]
    expected = expected[~np.isnan(expected).any(axis=1)]
    drawn = dots(ax)
    np.testing.assert_allclose(
        drawn[drawn[:, 0].argsort()], expected[expected[:, 0].argsort()], atol=1e-9
    )


@pytest.fixture(scope="module")
def labels(record, edited):
    """The edited labels, as from a narrow window, with the freshest water left out."""
    layer = record.staircase.cluster(
        min_points=60, window=15, salinity_range=(34.19, 35)
    )
    return layer.copy(data=np.where(layer == -2, -2, edited))


@pytest.fixture(scope="module")
def rows(samples, labels):
    return samples(labels, 15).query("layer > -2")


@pytest.fixture(scope="module")
def palette(record, labels, rows):
    """The colour of each layer, and of noise, as the T–S diagram has it."""
    drawn = dots(record.staircase.plot(labels))
    return {
        layer: tuple(drawn[abs(drawn[:, 0] - salinity).argmin(), 2:])
        for layer, salinity in rows.groupby("layer").salinity.first().items()
    }


def test_each_layer_has_its_own_colour_and_noise_is_grey(palette):
    assert len(set(palette.values())) == len(palette) == 11
    assert [layer for layer, rgb in palette.items() if np.ptp(rgb) == 0] == [-1]


def test_the_default_plot_is_temperature_against_salinity(
    record, labels, rows, palette
):
    ax = record.staircase.plot(labels)
    assert_dots(ax, rows.salinity, rows.conservative_temperature, rows.layer, palette)
    assert ax.get_xlabel() == "Practical salinity"
    assert ax.get_ylabel() == "Conservative Temperature (°C)"


def test_isopycnals_have_the_density_that_they_state(record, labels):
    ax = record.staircase.plot(labels, "ts")
    (contours,) = (
        artist for artist in ax.collections if isinstance(artist, ContourSet)
    )
    n_drawn = 0
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        salinity, theta = path.vertices.T
        np.testing.assert_allclose(
            gsw.sigma0(gsw.SR_from_SP(salinity), theta), level, atol=1e-4
        )
        n_drawn += len(theta) > 0
    assert n_drawn >= 3


def test_the_anomaly_plot_uses_the_window_of_the_labels(record, labels, rows, palette):
    ax = record.staircase.plot(labels, "anomaly")
    assert_dots(ax, rows.salinity, rows.anomaly, rows.layer, palette)


def test_profiles_are_shifted_by_what_the_axis_says(record, labels, rows, palette):
    ax = record.staircase.plot(labels, "profiles")
    shift = float(re.search(r"shifted by (\S+) per", ax.get_xlabel())[1])
    assert shift == pytest.approx(np.ptp(rows.salinity) / 5, rel=0.2)
    places = {}
    for place, line in enumerate(ax.get_lines()):
        x, y = line.get_xydata()[~np.isnan(line.get_xdata())].T
        profile = rows.profile[rows.pressure == y[0]].item()
        cast = rows[rows.profile == profile]
        np.testing.assert_allclose(x, cast.salinity + place * shift, rtol=1e-12)
        np.testing.assert_array_equal(y, cast.pressure)
        places[profile] = place
    held = rows.profile[rows.layer >= 0].unique()
    assert set(places) <= set(held)
    assert len(places) == len(held[::3])  # every second would be over eight
    shifted = rows.salinity + shift * rows.profile.map(places)
    assert_dots(ax, shifted, rows.pressure, rows.layer, palette)


def test_each_layers_pressure_is_drawn_in_order_of_time(record, labels, rows, palette):
    lines = record.staircase.plot(labels, "time").get_lines()
    means = rows.pivot_table("pressure", "time", "layer").drop(columns=-1)
    assert means.isnull().any(axis=None)
    for line, (layer, pressure) in zip(lines, means.items(), strict=True):
        np.testing.assert_array_equal(line.get_xdata(), np.sort(record.time))
        np.testing.assert_allclose(line.get_ydata(), pressure)
        assert tuple(line.get_color()) == palette[layer]


def test_profiles_without_times_are_drawn_in_their_order(record, labels, rows):
    ax = record.drop_vars("time").staircase.plot(labels.drop_vars("time"), "time")
    means = rows.pivot_table("pressure", "profile", "layer").drop(columns=-1)
    assert ax.get_xlabel() == "Profile, in order"
    for line, layer in zip(ax.get_lines(), means, strict=True):
        np.testing.assert_array_equal(line.get_xdata(), range(len(means)))
        np.testing.assert_allclose(
            line.get_ydata(), means[layer][record.profile.values]
        )


def test_the_outlier_plot_draws_the_summary_and_its_fit(record, labels, palette):
    table, ax = (
        record.staircase.summary(labels),
        record.staircase.plot(labels, "outliers"),
    )
    points = np.c_[table.lateral_density_ratio_published, table.pressure]
    assert_dots(ax, *points.T, table.cluster.values, palette)
    (rings,) = (artist for artist in ax.collections if "Outlier" in artist.get_label())
    assert table.outlier.any()
    np.testing.assert_allclose(rings.get_offsets(), points[table.outlier.values])
    (fit,) = ax.get_lines()
    ratio, pressure = fit.get_data()
    kept = table.pressure.values[~table.outlier.values]
    np.testing.assert_allclose(
        ratio, np.polyval(table.ratio_fit_coefficients, pressure)
    )
    np.testing.assert_allclose(pressure[[0, -1]], [kept.min(), kept.max()])
    assert fit.get_label().endswith(f"R² = {table.ratio_fit_r2:.2f}")


def test_names_chooses_the_sensor_to_draw(two_sensors, samples, edited):
    salinity = np.sort(samples(edited).salinity)
    faulty = two_sensors.staircase.plot(edited)
    spare = two_sensors.staircase.plot(edited, names={"practical_salinity": "spare"})
    np.testing.assert_allclose(np.sort(dots(spare)[:, 0]), salinity)
    np.testing.assert_allclose(np.sort(dots(faulty)[:, 0]), 2 * salinity - 34)


@pytest.mark.parametrize(
    ("options", "along", "label", "scale"),
    [
        (
            {"min_points": [15, 40, 170], "window": [15, 25]},
            "min_points",
            "min_points",
            "log",
        ),
        ({"min_points": [15, 40]}, "min_points", "min_points", "linear"),
        (
            {"min_points": 15, "window": [10, 15, 25]},
            "window",
            "Window (dbar)",
            "linear",
        ),
    ],
    ids=["both", "min_points", "window"],
)
def test_the_sweep_plot_draws_each_score(record, options, along, label, scale):
    scores = record.staircase.sweep(**options)
    ax = record.staircase.plot(scores, "sweep")
    (right,) = set(ax.figure.axes) - {ax}
    lines = [*ax.get_lines(), *right.get_lines()]
    curves = {
        "Layers": scores.n_clusters,
        "DBCV": scores.dbcv,
        "Layering": scores.layering / scores.layering.max(),
    }
    for name, values in curves.items():
        drawn = [line for line in lines if line.get_label().startswith(name)]
        expected = np.atleast_2d(values.transpose(..., along))
        for line, row in zip(drawn, expected, strict=True):
            np.testing.assert_allclose(line.get_xydata(), np.c_[scores[along], row])
            assert line.axes is (ax if name == "Layers" else right)
    assert (ax.get_xlabel(), ax.get_xscale()) == (label, scale)
    if scores.layering.ndim == 2:
        names = [line.get_label() for line in ax.get_lines()]
        assert names == ["Layers, window=15", "Layers, window=25"]


def test_the_sweep_plot_refuses_labels(record, labels):
    with pytest.raises(xoc.InputError, match=r"that sweep\(\) returns"):
        record.staircase.plot(labels, "sweep")


def test_steps_are_drawn_before_and_after_shifting():
    ds = staircases.record(n=40, offsets=np.linspace(-0.005, 0.005, 40))
    layer, steps = ds.staircase.cluster(), ds.staircase.steps()
    before, after = (ds.staircase.plot(layer, kind) for kind in ("steps", "shifted"))
    days = date2num(ds.time.values).repeat(12)
    measured = np.c_[days, steps.practical_salinity.values.ravel()]
    np.testing.assert_allclose(dots(before)[:, :2], measured, 0, 5e-4)
    level = np.c_[days, np.tile(layer.layer_salinity, 40)]
    np.testing.assert_allclose(dots(after)[:, :2], level, 0, 2e-3)
    lines = [(line.get_ydata()[0], *line.get_color()) for line in after.get_lines()]
    np.testing.assert_allclose(lines, np.c_[level[:12, 1], dots(after)[:12, 2:]])


def test_support_is_drawn_at_each_layers_salinity(record, labels, palette):
    table, ax = (
        record.staircase.summary(labels),
        record.staircase.plot(labels, "support"),
    )
    drawn = dots(ax)[:, [1, 0, 2, 3, 4]]
    colours = [palette[number] for number in table.cluster.values]
    np.testing.assert_allclose(
        drawn, np.c_[table.practical_salinity, table.support, colours]
    )


def test_dots_that_are_stamped_by_colour_are_the_same_dots(monkeypatch):
    itp = xoc.samples.staircase(n_profiles=10, n_layers=6)
    mingled = dots(itp.staircase.plot("true_layer"))
    monkeypatch.setattr(sys.modules["xocluster.plotting.colours"], "MOST_MINGLED", 9)
    ax = itp.staircase.plot("true_layer")
    assert len(ax.collections) > 6
    assert sorted(dots(ax).tolist()) == sorted(mingled.tolist())
