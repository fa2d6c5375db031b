import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from signature import oracles

import xocluster as xoc

from helpers import as_flat, shuffled

SPAN = (130, 1450)
PERCENTILES = [5, 25, 50, 75, 95]
QUANTITIES = {
    "temperature": ("temperature", "degree_C"),
    "practical_salinity": ("salinity", "1"),
}
NUMBERS = [0, 2, 5]
SIDES = ["", "_lower", "_upper"]


@pytest.fixture(scope="module")
def argo():
    return oracles.floats((40, 15, 27), spread=3)


@pytest.fixture(scope="module")
def regime(argo):
    """Labels made over SPAN, then edited: numbers with gaps, and some in no cluster."""
    made = argo.signature.cluster(
        n_clusters=1, order=1, restarts=1, pressure_range=SPAN
    )
    values = np.where(argo.truth >= 0, np.take(NUMBERS, argo.truth), -2)
    values[np.flatnonzero(values >= 0)[::15]] = -1
    return made.copy(data=values.astype(np.int32))


def members(argo, regime, name):
    """For each regime, its profiles' values on the standard levels."""
    levels = oracles.on_levels(argo, name, SPAN)
    return [levels[regime.values == number] for number in NUMBERS]


def assert_summarises(table, ds, labels, quantities, pressure_range):
    numbers = sorted(set(labels[labels >= 0]))
    counts = np.array([(labels == number).sum() for number in numbers])
    shares = {f"{kind}share{side}" for kind in ("", "unknown_") for side in SIDES}
    assert set(table.data_vars) - {"stability"} == {"n_samples", *shares, *quantities}
    assert_allclose(table.unknown_share, np.mean(labels[labels > -2] == -1))
    assert_array_equal(table.cluster, numbers)
    assert_array_equal(table.percentile, PERCENTILES)
    assert_allclose(table.pressure, oracles.standard_levels(pressure_range))
    assert_array_equal(table.n_samples, counts)
    assert_allclose(table.share, counts / counts.sum())
    units = {
        "n_samples": "1",
        "share": "1",
        "pressure": "dbar",
        "percentile": "percent",
    }
    assert {name: table[name].units for name in units} == units
    for quantity in quantities:
        name, unit = QUANTITIES[quantity]
        levels = oracles.on_levels(ds, name, pressure_range)
        expected = [np.percentile(levels[labels == n], PERCENTILES, 0) for n in numbers]
        assert_allclose(table[quantity], expected, atol=1e-5)
        assert table[quantity].dims == ("cluster", "percentile", "level")
        assert table[quantity].units == unit


def test_the_summary_counts_each_regime_and_gives_its_percentiles(argo, regime):
    table = argo.signature.summary(regime)
    assert_summarises(table, argo, regime.values, QUANTITIES, SPAN)


def test_labels_from_elsewhere_are_summarised_over_the_default_range(argo):
    table = argo.signature.summary("truth")
    assert_summarises(table, argo, argo.truth.values, QUANTITIES, (0, 2000))


def test_a_flat_table_counts_casts_and_not_rows(argo):
    table = as_flat(argo.assign_coords(profile=np.arange(82)))
    found = shuffled(table, "obs").signature.summary("truth")
    assert_summarises(found, argo, argo.truth.values, QUANTITIES, (0, 2000))


def test_regimes_of_temperature_alone_have_no_salinity(argo):
    regime = argo.signature.cluster(n_clusters=2, order=1, restarts=1, salinity=False)
    table = argo.signature.summary(regime)
    assert_summarises(table, argo, regime.values, ["temperature"], (0, 2000))
    for kind in ("ts", "commutators"):
        with pytest.raises(xoc.InputError, match="found with practical_salinity"):
            argo.signature.plot(regime, kind)


def test_the_summary_reads_the_variables_named_now_or_for_the_labels(argo):
    decoyed, names = oracles.with_decoys(argo)
    table = decoyed.signature.summary("truth", names=names)
    assert_summarises(table, argo, argo.truth.values, QUANTITIES, (0, 2000))
    regime = decoyed.signature.cluster(n_clusters=2, order=1, restarts=1, names=names)
    table = decoyed.signature.summary(regime)
    assert_summarises(table, argo, regime.values, QUANTITIES, (0, 2000))


def key_of(ax):
    """The colour that the legend gives to each regime."""
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.get_patches(), strict=True)
    key = {int(text.get_text()): patch.get_facecolor()[:3] for text, patch in pairs}
    assert list(key) == NUMBERS
    assert len(set(key.values())) == len(NUMBERS)
    return key


def test_the_map_puts_each_regimes_colour_at_its_places(argo, regime):
    ax = argo.signature.plot(regime)
    (dots,) = ax.collections
    shown = regime.values >= -1
    assert_allclose(dots.get_offsets(), np.c_[argo.longitude, argo.latitude][shown])
    colours, labels = dots.to_rgba(dots.get_array())[:, :3], regime.values[shown]
    key = key_of(ax)
    assert_allclose(colours[labels >= 0], [key[n] for n in labels[labels >= 0]])
    assert_allclose(np.ptp(colours[labels == -1], axis=1), 0)  # grey


@pytest.mark.parametrize(
    ("kind", "name", "label"),
    [
        ("profiles", "temperature", "Temperature (°C)"),
        ("salinity", "salinity", "Practical salinity"),
    ],
)
def test_profiles_are_medians_within_the_5th_and_95th_percentiles(
    argo, regime, kind, name, label
):
    ax = argo.signature.plot(regime, kind)
    levels = oracles.standard_levels(SPAN)
    for own, line, band, colour in zip(
        members(argo, regime, name),
        ax.lines,
        ax.collections,
        key_of(ax).values(),
        strict=True,
    ):
        assert_allclose(line.get_xydata(), np.c_[np.median(own, 0), levels], atol=1e-5)
        x, y = band.get_paths()[0].vertices.T
        edges = [x[np.isclose(y, level)] for level in levels]
        expected = np.percentile(own, [5, 95], axis=0).T
        assert_allclose([(min(e), max(e)) for e in edges], expected, atol=1e-5)
        assert_allclose([line.get_color(), band.get_facecolor()[0, :3]], [colour] * 2)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (label, "Pressure (dbar)")
    assert ax.yaxis_inverted()


def test_the_ts_diagram_draws_each_median_over_some_of_its_own_samples(argo, regime):
    ax = argo.signature.plot(regime, "ts")
    axes = (members(argo, regime, name) for name in ("salinity", "temperature"))
    for *values, colour in zip(*axes, key_of(ax).values(), strict=True):
        own = np.stack(values, axis=-1)
        lines = [line for line in ax.lines if np.allclose(line.get_color(), colour)]
        *thin, thick = sorted(lines, key=lambda line: line.get_linewidth())
        assert_allclose(thick.get_xydata(), np.median(own, axis=0), atol=1e-5)
        assert 10 <= len(thin) <= 25
        for line in thin:
            assert abs(own - line.get_xydata()).max(axis=(1, 2)).min() < 1e-5
    assert ax.get_xlabel() == "Practical salinity"


@pytest.mark.parametrize(
    ("kind", "planes"),
    [
        ("commutators", ["PT", "PS"]),
        ("commutators_pt_st", ["PT", "ST"]),
        ("commutators_ps_st", ["PS", "ST"]),
    ],
)
def test_commutators_are_differences_of_the_iterated_integrals(
    argo, regime, kind, planes
):
    ax = argo.signature.plot(regime, kind)
    shown = regime.values >= 0
    rows = oracles.features(argo.isel(profile=shown), 2, SPAN)[:, 2:]
    terms = dict(zip(oracles.words("PST", 2), rows.T, strict=True))
    (dots,) = ax.collections
    expected = np.transpose([terms[x + y] - terms[y + x] for x, y in planes])
    assert_allclose(dots.get_offsets(), expected, atol=1e-6)
    key = key_of(ax)
    assert_allclose(
        dots.get_facecolors()[:, :3], [key[n] for n in regime.values[shown]]
    )
    assert [ax.get_xlabel(), ax.get_ylabel()] == [
        f"[{x},{y}], scaled" for x, y in planes
    ]


def test_a_plot_takes_axes_and_names(argo):
    decoyed, names = oracles.with_decoys(argo)
    given, other = pyplot.figure().subplots(2)
    assert decoyed.signature.plot("truth", "profiles", given, names=names) is given
    assert not other.has_data()
    levels = oracles.on_levels(argo, "temperature")[argo.truth == 0]
    assert_allclose(given.lines[0].get_xdata(), np.median(levels, axis=0), atol=1e-5)


def test_a_sweep_is_drawn_as_bic_above_each_orders_least(argo):
    scores = argo.signature.sweep(n_clusters=[1, 2, 4], order=[1, 2], restarts=1)
    for table, orders in ((scores, [1, 2]), (scores.sel(order=2), [2])):
        for line, order in zip(
            argo.signature.plot(table, "bic").lines, orders, strict=True
        ):
            bic = scores.bic.sel(order=order).values
            assert_allclose(line.get_xydata(), np.c_[[1, 2, 4], bic - bic.min()])
            assert line.get_label() == f"order={order}"


def test_a_sweep_is_drawn_with_each_score_along_the_counts(argo):
    scores = argo.signature.sweep(n_clusters=[1, 2, 4], order=1, restarts=1)
    line = argo.signature.plot(scores, "sweep").lines[0]
    bic = scores.bic.values
    assert_allclose(
        line.get_xydata(), np.c_[[1, 2, 4], (bic - bic.min()) / np.ptp(bic)]
    )


def test_water_in_no_regime_shows_in_each_months_shares():
    ds = oracles.usable(oracles.floats())
    n = ds.sizes["profile"]
    months = np.resize([1, 1, 1, 1, 7], n)
    ds = ds.assign_coords(
        time=("profile", np.array([f"2020-{m:02}" for m in months], "M8[ns]"))
    )
    labels = xr.DataArray(np.resize(np.int32([0, 1, 1, -1, 0]), n), dims="profile")
    table, january = ds.signature.summary(labels), labels.values[months == 1]
    assert_allclose(table.monthly_unknown_share[[0, 6]], [np.mean(january < 0), 0])
    ax = ds.signature.plot(labels, "months")
    heights = [bars[0].get_height() for bars in ax.containers]
    assert_allclose(heights, [np.mean(january == k) for k in (0, 1, -1)])
