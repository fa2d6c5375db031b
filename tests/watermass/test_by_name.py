"""Results from tables in another order, or of other masses, combine by name."""

from functools import cache

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xocluster as xoc

from helpers import reloaded

BOTTLES = xoc.samples.bottles(n_stations=4).drop_dims("source")
GRID = xoc.samples.monthly_grid(n_months=25, resolution=10).isel(longitude=[0, 1])
TABLE = xoc.samples.end_members()
PERIODS = {"early": (2005, 2010), "late": (2015, 2020), "groups": "section"}
YEARS = {"early": (2020, 2020), "late": (2021, 2021)}
TURNED = [3, 0, 4, 2, 1]
JOIN = {"join": "outer", "coords": "different", "compat": "equals"}


@cache
def results(*rows):
    """Each kind of result, from these rows of the table."""
    rows = list(rows or range(5))
    table, truth = TABLE.isel(source=rows), GRID.true_fraction.isel(source=rows)
    mix = BOTTLES.watermass.fractions(end_members=table, tolerance=99)
    model = BOTTLES.watermass.fit(mix, trees=1, folds=2, max_depth=1)
    names = ["a" if row < 2 else str(row) for row in rows]
    subtyped = table.assign_coords(
        water_mass=("source", names), subtype=table.water_mass.variable
    )
    pairs = table[["potential_temperature", "practical_salinity"]]
    with pytest.warns(xoc.DataWarning, match="lie far"):
        completed = BOTTLES.watermass.end_members(pairs, neighbours=300)
    return {
        "mix": mix,
        "fractions": mix.fraction,
        "subtypes": BOTTLES.watermass.fractions(
            end_members=subtyped, tolerance=99
        ).subtype_fraction,
        "uncertainty": BOTTLES.watermass.uncertainty(
            end_members=table, spread={}, draws=2
        ).fraction_mean,
        "predict": BOTTLES.watermass.predict(model).fraction,
        "inventory": GRID.watermass.inventory(truth).volume,
        "trend": GRID.watermass.trend(truth).slope,
        "change": BOTTLES.watermass.change(mix, resolution=10, **PERIODS).change,
        "end_members": completed.oxygen,
        "drift": GRID.watermass.drift(
            truth, cells=3, end_members=table, **YEARS
        ).oxygen,
    }


KINDS = (
    "fractions subtypes uncertainty predict inventory trend change end_members drift"
)


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("kind", KINDS.split())
def test_another_order_of_masses_aligns(kind, is_saved, tmp_path):
    one, other = results()[kind], results(*TURNED)[kind]
    if is_saved:
        one, other = reloaded(one, tmp_path), reloaded(other, tmp_path)
    for aligned in (
        one - (one - other),
        one.to_dataset(name="one").assign(other=other).other,
        xr.merge(
            [one.rename("one"), other.rename("other")],
            join="left",
            compat="no_conflicts",
        ).other,
        xr.concat([one, other], "run", **JOIN | {"join": "left"}).isel(run=1),
        other.where(one.notnull()).reindex_like(one),
    ):
        assert_allclose(aligned, one, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("is_saved", [False, True])
def test_other_sets_of_masses_and_tracers_align(is_saved, tmp_path):
    one = results()["mix"]
    other = BOTTLES.watermass.fractions(
        end_members=TABLE.isel(source=[4, 3, 2, 0]),
        weights={"nitrate": 0},
        tolerance=99,
    )
    if is_saved:
        one, other = reloaded(one, tmp_path), reloaded(other, tmp_path)
    for name, dim, label, size in [
        ("fraction", "source", "deep", 4),
        ("residual", "constraint", "oxygen", 5),
    ]:
        difference = one[name] - other[name]
        first, second = (mix[name].sel({dim: label}).values for mix in (one, other))
        assert difference.sizes[dim] == size
        assert_allclose(difference.sel({dim: label}), first - second)


@pytest.mark.parametrize("rows", [TURNED, [4, 3, 2, 0]])
def test_joined_fractions_give_each_part_its_own_masses(rows):
    other = BOTTLES.watermass.fractions(
        end_members=TABLE.isel(source=rows), tolerance=99
    )
    parts = [
        results()["mix"].isel(bottle=slice(99)),
        other.isel(bottle=slice(99, None)),
    ]
    joined = xr.concat(
        parts, "bottle", data_vars="minimal", fill_value={"fraction": 0}, **JOIN
    )
    labels = BOTTLES.watermass.cluster(joined)
    expected = [part.source.values[part.fraction.argmax("source")] for part in parts]
    assert np.take(labels.flag_meanings.split(), labels.values).tolist() == [
        *expected[0],
        *expected[1],
    ]


def test_sections_align(tmp_path):
    whole = results()["change"]
    some = BOTTLES.isel(bottle=BOTTLES.section != "A")
    mix = some.watermass.fractions(end_members=TABLE, tolerance=99)
    change = some.watermass.change(mix, resolution=10, **PERIODS).change
    difference = reloaded(whole, tmp_path) - reloaded(change, tmp_path)
    assert difference.group.values.tolist() == ["B", "C", "D"]
    assert abs(difference).max() < 1e-12


def summary(*rows):
    return BOTTLES.watermass.summary(BOTTLES.watermass.cluster(results(*rows)["mix"]))


def test_summaries_align_or_refuse(tmp_path):
    one, other = summary(), summary(*TURNED)
    assert not (one.n_samples - other.n_samples).any()
    saved = (
        reloaded(table, tmp_path).set_xindex("cluster_name") for table in (one, other)
    )
    assert not np.subtract(*(table.n_samples for table in saved)).any()
    with pytest.raises(ValueError, match="align"):
        one.n_samples - other.n_samples.isel(cluster=[0, 1, 2])
    assert "water_mass" in one.to_dataframe()


@pytest.mark.parametrize("is_saved", [False, True])
def test_labels_joined_from_two_orders_are_refused(is_saved, tmp_path):
    one, other = (BOTTLES.watermass.cluster(results(*r)["mix"]) for r in ([], TURNED))
    parts = [one[:99], other[99:]]
    if is_saved:
        parts = [reloaded(part, tmp_path) for part in parts]
    joined = xr.concat(parts, "bottle", **JOIN)
    for labels in (joined, joined[99:]):
        samples = BOTTLES.isel(bottle=slice(-labels.size, None))
        with pytest.raises(xoc.InputError, match="join the fractions"):
            samples.watermass.summary(labels)
    # Another table's labels in the Dataset are no obstacle.
    table = BOTTLES.assign(first=one).watermass.summary(other)
    xr.testing.assert_equal(table, summary(*TURNED))


def test_late_fractions_are_taken_by_name():
    one, other = results()["mix"], results(*TURNED)["mix"]
    expected = BOTTLES.watermass.change(one, resolution=10, **PERIODS)
    change = BOTTLES.watermass.change(
        one, late_fractions=other, resolution=10, **PERIODS
    )
    xr.testing.assert_allclose(change, expected)
    with pytest.raises(xoc.InputError, match="same water masses"):
        BOTTLES.watermass.change(
            one, late_fractions=other.isel(source=[0, 1]), **PERIODS
        )


def test_fractions_assigned_to_a_dataset_with_another_source():
    one, other = results()["mix"], results(*TURNED)["mix"]
    with_truth = xoc.samples.bottles(n_stations=4)
    labels = with_truth.assign(other).watermass.cluster()
    np.testing.assert_array_equal(labels, BOTTLES.watermass.cluster(one))
    unindexed = with_truth.drop_indexes("water_mass", errors="ignore").drop_vars(
        "source"
    )
    other = other.drop_indexes("water_mass", errors="ignore")
    with pytest.raises(xoc.InputError, match="names them otherwise"):
        unindexed.assign(other.data_vars).watermass.cluster()


def test_a_scalar_coordinate_called_source_gives_way():
    mix = BOTTLES.assign_coords(source="GLODAP").watermass.fractions(
        end_members=TABLE, tolerance=99
    )
    xr.testing.assert_equal(mix, results()["mix"])
    labels = BOTTLES.assign_coords(source="GLODAP").watermass.cluster(mix)
    assert labels.source == "GLODAP"


def test_the_trend_of_one_selected_mass_keeps_its_name():
    mix = GRID.true_fraction.to_dataset(name="fraction").sel(water_mass="deep")
    slope = GRID.watermass.trend(mix).slope.sel(water_mass="deep")
    assert_allclose(slope, results()["trend"].sel(water_mass="deep"), atol=1e-15)


def three_masses():
    table = TABLE.isel(source=[4, 0, 2])
    return BOTTLES.watermass.fractions(end_members=table, tolerance=99)


def test_a_mass_that_one_of_two_joined_tables_lacks_counts_as_none():
    half = BOTTLES.sizes["bottle"] // 2
    five, three = results()["mix"], three_masses()
    parts = [five.isel(bottle=slice(half)), three.isel(bottle=slice(half, None))]
    gappy = xr.concat(parts, "bottle", **JOIN)
    filled = xr.concat(parts, "bottle", fill_value={"fraction": 0}, **JOIN)
    for call in (
        BOTTLES.watermass.cluster,
        lambda mix: BOTTLES.watermass.fit(mix, trees=1, folds=2, max_depth=2).r2,
    ):
        np.testing.assert_array_equal(call(gappy), call(filled))
    assert BOTTLES.watermass.cluster(gappy).min() >= 0


def test_fractions_that_lost_a_mass_get_no_labels():
    five, three = results()["mix"], three_masses()
    lacking = three.assign(fraction=five.fraction)
    with pytest.raises(xoc.InputError, match="lack deep, mode, which they were solved"):
        BOTTLES.watermass.cluster(lacking)
    del lacking.fraction.attrs["water_masses"]
    assert BOTTLES.watermass.cluster(lacking).n_clusters == 3


def test_a_renamed_mass_is_not_a_lost_one():
    mix = results()["mix"]
    names = ["CDW" if name == "deep" else name for name in mix.source.values]
    renamed = mix.assign_coords(source=names, water_mass=("source", names))
    np.testing.assert_array_equal(*map(BOTTLES.watermass.cluster, (mix, renamed)))


def test_a_mass_that_appears_in_a_later_table_has_a_trend():
    truth = GRID.true_fraction.assign_coords(source=GRID.water_mass.values)
    early = truth.isel(time=slice(12), source=slice(1, None))
    parts = [early / early.sum("source"), truth.isel(time=slice(12, None))]
    parts = [part.to_dataset(name="fraction") for part in parts]
    gappy = xr.concat(parts, "time", **JOIN)
    filled = xr.concat(parts, "time", fill_value={"fraction": 0}, **JOIN)
    slope, expected = (GRID.watermass.trend(mix).slope for mix in (gappy, filled))
    assert expected.sel(source="surface").max() > 0.1
    assert_allclose(slope.where(expected != 0), expected.where(expected != 0))
