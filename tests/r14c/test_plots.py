"""The numbers that each figure draws."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.colors import rgb_to_hsv, to_hex, to_rgb
from numpy.testing import assert_allclose, assert_array_equal

import xocluster as xoc

from helpers import curve_of


def only(ax, kind):
    (collection,) = (artist for artist in ax.collections if isinstance(artist, kind))
    return collection


def as_map(mesh):
    """A mesh's values, on the centres of its cells."""
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    values = np.ma.filled(mesh.get_array().reshape(centres.shape[:2]), np.nan)
    return xr.DataArray(values, [("lat", centres[:, 0, 1]), ("lon", centres[0, :, 0])])


def key_of(ax):
    """Each region's colour in the legend."""
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.get_patches(), strict=True)
    return {int(text.get_text()): to_hex(key.get_facecolor()) for text, key in pairs}


def test_a_map_colours_cells_as_its_key_does_and_stars_the_medoids(sea, wet, drawn):
    ax = sea.r14c.plot(drawn)
    mesh, key = only(ax, QuadMesh), key_of(ax)
    values, labels = as_map(mesh).sel(lat=sea.lat, lon=sea.lon), wet.of(drawn)
    assert_array_equal(values.notnull(), wet.mask)
    assert list(key) == [0, 2, 5]
    colours = np.array([to_hex(rgba) for rgba in mesh.to_rgba(wet.of(values))])
    for number, colour in key.items():
        assert_array_equal(colours == colour, labels == number)
    medoids = [wet.medoid(labels == number) for number in key]
    assert_allclose(
        only(ax, PathCollection).get_offsets(),
        np.c_[wet.longitude, wet.latitude][medoids],
    )


@pytest.mark.parametrize("scale", [1, 2])
def test_series_are_drawn_in_order_of_time_under_their_medoid(sea, wet, drawn, scale):
    ds = sea.assign(other=sea.reservoir_age.copy(data=scale * sea.reservoir_age.values))
    names = None if scale == 1 else {"reservoir_age": "other"}
    ax = ds.r14c.plot(drawn, "series", names=names)
    rows = scale * wet.rows[:, np.argsort(sea.time.values)]
    assert ax.xaxis_inverted()
    assert "years BP" in ax.get_xlabel()
    for line in ax.lines:
        assert_array_equal(line.get_xdata(), np.sort(sea.time))
    key = key_of(ax)
    assert list(key) == [0, 2, 5]
    for number, colour in key.items():
        in_region = wet.of(drawn) == number
        lines = [line for line in ax.lines if to_hex(line.get_color()) == colour]
        *thin, thick = sorted(lines, key=lambda line: line.get_linewidth())
        assert_array_equal(thick.get_ydata(), rows[wet.medoid(in_region)])
        assert {tuple(line.get_ydata()) for line in thin} == set(
            map(tuple, rows[in_region])
        )


@pytest.mark.parametrize("options", [{}, {"normalize": "shape", "weights": None}])
def test_a_dendrogram_is_the_tree_that_its_labels_were_cut_from(sea, options):
    region = sea.r14c.cluster(n_clusters=3, method="ward", **options)
    ax = sea.r14c.plot(region, "dendrogram")
    links = sorted(
        (link[:, 1].max(), to_hex(lines.get_color()[0]))
        for lines in ax.collections
        for link in lines.get_segments()
    )
    heights, colours = zip(*links, strict=True)
    assert_allclose(heights, sea.r14c.linkage(**options).linkage[:, 2])
    for number, colour in key_of(ax).items():
        assert colours.count(colour) == (region == number).sum() - 1
    assert not set(colours[-2:]) & set(key_of(ax).values())


def test_the_branches_of_a_cut_dendrogram_count_every_cell():
    run = xoc.samples.reservoir_ages(resolution=20, n_times=6)
    ax = run.r14c.plot("true_region", "dendrogram")
    counts = [int(label.get_text()) for label in ax.get_xticklabels()]
    assert len(counts) < sum(counts) == (run.true_region >= 0).sum()


def test_a_sweep_is_drawn_from_each_scores_least_to_its_greatest(sea):
    table = sea.r14c.sweep(n_clusters=[2, 3, 5, 8]).assign_attrs(default_count=3)
    ax = sea.r14c.plot(table, "sweep")
    expected = {
        "inertia": table.inertia,
        "silhouette": table.silhouette,
        "Harabasz": table.calinski_harabasz,
        "Bouldin": -table.davies_bouldin,
        "skill": table.skill,
    }
    default, *lines, elbow = ax.lines
    assert_array_equal(default.get_xdata(), table.default_count)
    assert len(lines) == len(expected)
    for word, values in expected.items():
        (line,) = (line for line in lines if word in line.get_label())
        assert ("negated" in line.get_label()) == (word == "Bouldin")
        assert_array_equal(line.get_xdata(), [2, 3, 5, 8])
        assert_allclose(
            line.get_ydata(), (values - values.min()) / np.ptp(values.values)
        )
    assert_array_equal(elbow.get_xdata(), table.attrs["elbow"])


def test_bars_are_the_mean_offsets_over_their_references(sea, drawn):
    table = sea.r14c.offsets(drawn)
    ax = sea.r14c.plot(table, "offsets")
    for bars in ax.containers:
        name = "mean_offset" + "_with_delta_r" * ("ΔR" in bars.get_label())
        assert_allclose([bar.get_height() for bar in bars], table[name])
        assert_allclose(
            [bar.get_center()[0] for bar in bars], ax.get_xticks(), atol=0.3
        )
    assert sorted("ΔR" in bars.get_label() for bars in ax.containers) == [False, True]
    ticks = [label.get_text() for label in ax.get_xticklabels()]
    assert ticks == ["global mean", "region medoid"]


def test_an_offset_map_shows_the_last_reference_or_the_one_selected(sea, drawn):
    table = sea.r14c.offsets(drawn)
    for offsets, name in (
        (table, "region_medoid"),
        (table.sel(reference="global_mean"), "global_mean"),
    ):
        mesh = only(sea.r14c.plot(offsets, "offset_map"), QuadMesh)
        assert_allclose(
            as_map(mesh).sel(lat=sea.lat, lon=sea.lon), table.offset.sel(reference=name)
        )
        assert name.replace("_", " ") in mesh.colorbar.ax.get_ylabel()


def test_a_date_is_shaded_in_each_of_its_intervals():
    years = np.arange(1000.0, 6000, 20)
    curve = xr.Dataset(
        {
            "radiocarbon_age": ("calendar_age", years + 110 * np.sin(years / 55)),
            "error": ("calendar_age", np.full(len(years), 10.0)),
        },
        {"calendar_age": years},
    )
    date = xoc.calibrate([2000, 3650], 20, curve).isel(date=1)
    ax = xr.Dataset().r14c.plot(date, "date")
    density, median = ax.lines
    x, y = density.get_data()
    assert_array_equal(y, date.probability.sel(calendar_age=x))
    assert y.sum() == pytest.approx(1, abs=1e-3)
    assert_array_equal(median.get_xdata(), float(date.median_age))
    shades = {shade.get_label(): shade.get_paths() for shade in ax.collections}
    assert set(shades) == {"68.3%", "95.4%"}
    for level in (0.683, 0.954):
        intervals = date.sel(confidence=level).dropna("interval")
        spans = [path.vertices[:, 0] for path in shades[f"{level:.1%}"]]
        assert len(spans) > 1
        assert_array_equal(
            sorted([(span.min(), span.max()) for span in spans], reverse=True),
            np.c_[intervals.interval_youngest, intervals.interval_oldest],
        )


def test_sub_regions_are_shades_of_their_parents_colour(sea):
    shape = sea.r14c.cluster(n_clusters=2, normalize="shape")
    region = sea.r14c.cluster(n_clusters=3, within=shape)
    parents, parts = (key_of(sea.r14c.plot(labels)) for labels in (shape, region))
    for parent, colour in parents.items():
        shades = [to_rgb(parts[n]) for n in np.flatnonzero(region.parent == parent)]
        assert_allclose(
            rgb_to_hsv(shades)[:, 0], rgb_to_hsv(to_rgb(colour))[0], atol=0.01
        )
        assert (np.diff(np.sum(shades, axis=1)) > 0).all()
    assert key_of(sea.r14c.plot(region, "series")) == parts


def test_maps_are_hatched_where_they_differ_once_matched(sea, drawn):
    other = drawn.where(drawn < 0, 5 - drawn).copy()
    other.loc[{"lat": 20, "lon": [10, 130]}] = 5
    ax = sea.r14c.plot(drawn, "difference", other=other.sortby("lat"))
    (path,) = ax.collections[-1].get_paths()
    centres = path.vertices.reshape(-1, 5, 2)[:, :4].mean(axis=1)
    assert_allclose(centres, [[10, 20], [130, 20]])
    assert f"{xoc.match_labels(other, drawn).overlap:.0%}" in ax.get_title()
    with pytest.raises(xoc.InputError, match="needs other="):
        sea.r14c.plot(drawn, "difference")


@pytest.mark.parametrize(
    ("kind", "name", "reference"),
    [
        ("range_map", "offset_range", "global_mean"),
        ("variance_map", "variance", "region_medoid"),
    ],
)
def test_the_offsets_range_and_variance_are_mapped(sea, drawn, kind, name, reference):
    table = sea.r14c.offsets(drawn)
    values = as_map(only(sea.r14c.plot(table, kind), QuadMesh))
    assert_allclose(
        values.sel(lat=sea.lat, lon=sea.lon), table[name].sel(reference=reference)
    )


YEARS = np.arange(0, 6000.0, 20)
CURVE = curve_of(YEARS, 400 + YEARS + 110 * np.sin(YEARS / 55), 10 + YEARS / 200)


def test_a_curve_is_drawn_within_one_and_two_errors():
    ax = xr.Dataset().r14c.plot(CURVE, "curve")
    assert_allclose(ax.lines[0].get_data(), [YEARS, CURVE.radiocarbon_age])
    for width, band in enumerate(ax.collections, 1):
        x, y = band.get_paths()[0].vertices.T
        assert np.ptp(y[x == 4000]) == pytest.approx(2 * width * 30)


def test_a_date_is_drawn_on_its_curve_less_its_delta_r():
    date = xoc.calibrate(3650, 30, CURVE, delta_r=100, delta_r_error=40)
    ax = xr.Dataset().r14c.plot(date, "date", curve=CURVE)
    curve, density, _ = ax.lines
    assert_array_equal(
        curve.get_ydata(), CURVE.radiocarbon_age.sel(calendar_age=curve.get_xdata())
    )
    assert density.get_xdata()[density.get_ydata().argmax()] == date.mode_age
    (bell,) = (artist for artist in ax.collections if "3550 ± 50" in artist.get_label())
    x, y = bell.get_paths()[0].vertices.T
    assert (y[x.argmax()], y.max()) == pytest.approx((3550, 3750))


def test_a_cores_dates_are_drawn_down_its_depths():
    ages = xr.DataArray(
        [1500.0, 3650, 9000], {"depth": ("n", [5, 40, 90], {"units": "cm"})}, "n"
    )
    with pytest.warns(xoc.DataWarning, match="older_than"):
        dates = xoc.calibrate(ages, 20, CURVE, probability=False)
    ax = xr.Dataset().r14c.plot(dates, "core")
    assert ax.yaxis_inverted()
    assert ax.get_ylabel() == "depth (cm)"
    assert_array_equal(ax.lines[0].get_data(), [dates.median_age, ages.depth])
    assert_array_equal(ax.lines[1].get_xdata(), dates.older_than)
    wide = dates.sel(confidence=0.954).isel(n=1).dropna("interval")
    bars = np.array(
        [bar[:, 0] for bar in ax.collections[0].get_segments() if bar[0, 1] == 40]
    )
    assert_array_equal(bars, np.c_[wide.interval_youngest, wide.interval_oldest])


def test_the_densities_of_offsets_have_the_mean_sizes_that_offsets_gives():
    run = xoc.samples.reservoir_ages(resolution=10, n_times=20)
    ax = run.r14c.plot("true_region", "offset_density")
    means = run.r14c.offsets("true_region").mean_offset
    for stairs, mean in zip(ax.patches, means, strict=True):
        density, edges, _ = stairs.get_data()
        shares, centres = density * np.diff(edges), (edges[1:] + edges[:-1]) / 2
        assert shares.sum() == pytest.approx(1, abs=0.015)
        assert shares @ abs(centres) == pytest.approx(mean.item(), rel=0.05)


def test_records_are_drawn_under_their_means_in_a_models_regions():
    run = xoc.samples.reservoir_ages(resolution=10, n_times=20)
    region = run.true_subregion.assign_attrs(parent=np.arange(12) // 3)
    north = xr.DataArray([-45.0, -45, -65, -65], dims="site")
    records = run[["delta14c", "atmospheric_delta14c"]].sel(
        latitude=north, longitude=north.copy(data=[5, 125, 5, 125])
    )
    located = run.r14c.locate(region, records.latitude, records.longitude).region
    lines = records.r14c.plot(located, "record_means").lines
    ages = records.r14c.reservoir_age().sortby("calendar_age")
    assert [line.get_linestyle() for line in lines] == ["--", "--", "-"] * 2
    assert_allclose(lines[2].get_ydata(), ages[:, :2].mean("site"), rtol=1e-6)
    assert_allclose(lines[5].get_ydata(), ages[:, 2:].mean("site"), rtol=1e-6)
    dots = records.r14c.plot(located, "records").collections[-1]
    assert len(np.unique(dots.get_facecolor(), axis=0)) == 1
    assert len(np.unique(dots.get_edgecolor(), axis=0)) == 2
    with pytest.raises(xoc.InputError, match="takes records"):
        run.r14c.plot(region, "record_means")
