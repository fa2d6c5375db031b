"""Nothing vanishes in silence: a call says when it loses over a tenth of its samples.

Warnings are errors in these tests, so a call outside `pytest.warns` must be silent.
"""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xocluster as xoc

from helpers import as_flat, as_ragged, no_computing
from methods import MEMBERS, bottles, floats, forest, fractions, mixture, run, sea

PERIODS = {"early": (2005, 2010), "late": (2015, 2020), "groups": "section"}


def left_out(n, total, cause):
    return pytest.warns(
        xoc.DataWarning, match=f"Left out {n:,} of the {total:,} .*{cause}"
    )


def first(ds, labels, share):
    """The first `share` of the samples along the labels' longest dimension."""
    dim = (
        max(labels.dims, key=labels.sizes.get)
        if "profile" not in labels.dims
        else "profile"
    )
    return xr.DataArray(np.arange(ds.sizes[dim]) < share * ds.sizes[dim], dims=dim)


def flagged(ds, name, where):
    codes = xr.where(where, 4, 1).broadcast_like(ds[name]).transpose(*ds[name].dims)
    return ds.assign({f"{name}_qc": codes.variable})


def holding(method, ds, labels):
    """Which of the things that the method labels hold data."""
    held = ds[method.measured[0]].notnull()
    return held.any(set(held.dims) - set(labels.dims))


def test_flags_that_cost_over_a_tenth_are_named_with_their_count(method, ds, labels):
    name, where, held = (
        method.measured[0],
        first(ds, labels, 0.3),
        holding(method, ds, labels),
    )
    cause = (
        f"{int((held & where).sum()):,} have '{name}' flagged as bad .*drop {name}_qc"
    )
    # The staircase counts within its range, so here that takes in all the water.
    wide = {"salinity_range": (30, 36), "window": 2} if method.label == "layer" else {}
    with pytest.warns(xoc.DataWarning) as said:
        method.cluster(flagged(ds, name, where), **wide)
    assert re.search(f"of the {int(held.sum()):,} .*{cause}", str(said[0].message))


def test_impossible_values_are_named_but_fill_values_are_no_data(method, ds, labels):
    name, where, odd = method.measured[0], first(ds, labels, 0.3), ds.copy(deep=True)
    odd[name].values = odd[name].where(~where | ds[name].isnull(), -1234).values
    with pytest.warns(xoc.DataWarning, match=f"have an impossible '{name}'"):
        method.cluster(odd)
    for each in odd.values():
        if each.dims == ds[name].dims and each.dtype.kind == "f":
            each.values = each.where(~where, -99999).values
    assert (method.cluster(odd).where(where, -2) == -2).all()


def test_analysing_nothing_is_an_error_in_every_call(method, ds):
    name = method.measured[0]
    bad = flagged(ds, name, xr.DataArray(True))
    calls = [method.cluster, *method.lazy.values()]
    if method.swept:
        calls.append(lambda own: method.on(own).sweep(**method.swept))
    for call in calls:
        with pytest.raises(xoc.InputError, match=f"None of the .* '{name}' flagged"):
            call(bad)


def test_dask_input_is_counted_unless_the_result_is_lazy(method, ds, labels):
    bad = flagged(ds, method.measured[0], first(ds, labels, 0.3)).chunk(
        {labels.dims[0]: 15}
    )
    with no_computing():
        for call in method.lazy.values():
            call(bad)
    if method.swept:
        with pytest.warns(xoc.DataWarning, match="flagged as bad"):
            method.on(bad).sweep(**method.swept)


def test_a_tenth_is_the_limit():
    table = bottles().isel(bottle=slice(200))
    number = xr.DataArray(np.arange(200), dims="bottle")
    fractions(table.assign(nitrate=table.nitrate.where(number >= 20)))
    gappy = table.assign(nitrate=table.nitrate.where(number >= 21))
    with left_out(21, 200, "21 lack 'nitrate' .*incomplete=True"):
        fractions(gappy)
    assert fractions(gappy, incomplete=True).misfit.count() == 200


def test_causes_add_up_and_each_sample_counts_once():
    table = bottles().isel(bottle=slice(200))
    number = xr.DataArray(np.arange(200), dims="bottle")
    table = flagged(table, "oxygen", number < 15)
    table["phosphate"] = table.phosphate.where((number < 10) | (number >= 24))
    with left_out(24, 200, "14 lack 'phosphate'.*; 10 have 'oxygen' flagged"):
        fractions(table)


def test_causes_past_the_fourth_are_counted_together():
    table = bottles().isel(bottle=slice(200))
    number = xr.DataArray(np.arange(200), dims="bottle")
    for place, name in enumerate(["oxygen", "phosphate", "nitrate"]):
        table = flagged(table, name, number // 10 == place)
        table[name] = table[name].where(number // 3 != 20 + place)
    with left_out(39, 200, "(10 have.*){3}; 3 lack .*; and 6 for other reasons"):
        fractions(table)


def test_a_missing_penalty_is_named():
    table = bottles()
    penalty = xr.where(table.depth > 1000, np.nan, 0)
    with left_out(int(penalty.isnull().sum()), penalty.size, "penalties"):
        fractions(table, penalties={"deep": penalty})


def test_values_that_argo_rejected_in_delayed_mode_held_data():
    argo = (
        floats()
        .isel(profile=floats().true_regime >= 0)
        .rename(temperature="TEMP", salinity="PSAL")
    )
    is_bad = xr.DataArray(np.arange(argo.sizes["profile"]) < 60, dims="profile")
    argo["DATA_MODE"] = ("profile", np.full(is_bad.size, "D"))
    for name in ("TEMP", "PSAL"):
        argo[f"{name}_ADJUSTED"] = argo[name].where(~is_bad)
        argo = flagged(argo, f"{name}_ADJUSTED", is_bad)
    with left_out(60, is_bad.size, "flagged as bad"):
        argo.signature.cluster(model=mixture())


@pytest.mark.parametrize("layout", [lambda ds: ds, as_flat, as_ragged])
def test_rejected_profiles_are_counted_by_cause(layout):
    argo = floats().isel(profile=floats().true_regime >= 0)
    number = xr.DataArray(np.arange(n := argo.sizes["profile"]), dims="profile")
    argo["temperature"] = argo.temperature.where((number >= 30) | (argo.pressure < 900))
    argo["salinity"] = argo.salinity.where(number < n - 7)
    own = layout(argo).signature
    for call in (
        lambda: own.features(pressure_range=(0, 2000)),
        lambda: own.fit(n_clusters=2, restarts=1, pressure_range=(0, 2000)),
        lambda: own.probability(mixture()),
    ):
        short = "30 end above 2000 dbar .most cover pressure_range=.0, 800"
        with left_out(37, n, f"{short}.*; 7 lack 'salinity'"):
            call()


def test_a_window_that_costs_the_range_its_samples_is_named():
    itp = xoc.samples.staircase(n_profiles=10, n_layers=8)
    wide = {"salinity_range": (30, 36), "window": 30}
    with pytest.warns(xoc.DataWarning) as said:
        found = itp.staircase.features(**wide)
    total = int(itp.temperature.count())
    n = total - int(found.temperature_anomaly.count())
    assert f"{n:,} of the {total:,}" in str(said[0].message)
    assert "within 15 dbar of a gap or of a profile's end (lower window)" in str(
        said[0].message
    )
    # What a mask leaves out was asked for.
    itp.staircase.cluster(
        **wide, min_points=20, mask=found.temperature_anomaly.notnull()
    )


def test_the_staircase_counts_only_the_water_that_was_asked_for():
    itp = xoc.samples.staircase(n_profiles=20, n_layers=8)
    low, high = itp.salinity.where(itp.true_layer.isin([3, 4])).quantile([0, 1]).values
    inside, late = (itp.salinity >= low) & (itp.salinity <= high), itp.profile > 10
    options = {"salinity_range": (low, high), "min_points": 20, "window": 1.5}
    with left_out(int((inside & late).sum()), int(inside.sum()), "flagged"):
        flagged(itp, "temperature", inside & late).staircase.cluster(**options)
    flagged(itp, "temperature", ~inside & late).staircase.cluster(**options)
    flagged(itp, "salinity", late).staircase.cluster(**options, mask=~late)


def test_summaries_say_when_labelled_samples_can_no_longer_be_used():
    itp = xoc.samples.staircase(n_profiles=20, n_layers=8)
    labelled, late = itp.true_layer >= 0, itp.profile > 10
    with left_out(int((labelled & late).sum()), int(labelled.sum()), "flagged"):
        flagged(itp, "salinity", late).staircase.summary("true_layer")
    table = bottles()
    labels, deep = table.watermass.cluster(fractions(table)), table.depth > 2000
    with left_out(int(deep.sum()), deep.size, "no usable oxygen"):
        flagged(table, "oxygen", deep).watermass.summary(labels)


def test_cells_without_neighbours_are_named():
    ds = sea()
    ds["temperature"] = ds.temperature.where((ds.longitude > 175) | (ds.depth == 0))
    n = int(ds.temperature.where(ds.longitude <= 175).count())
    ds = ds.where((ds.longitude < 178) & ((ds.depth < 100) | (ds.longitude <= 175)))
    for call in (ds.otse.features, ds.otse.cluster):
        with left_out(n, int(ds.temperature.count()), "no neighbour"):
            call()


def test_gappy_and_constant_series_are_named():
    ages = run().r14c.reservoir_age().to_dataset()
    held = ages.reservoir_age.notnull().any("calendar_age")
    south, north = (
        int((held & side).sum()) for side in (ages.latitude < -30, ages.latitude > 60)
    )
    whole = ages.r14c.cluster(n_clusters=2)
    ages["reservoir_age"] = ages.reservoir_age.where((ages.latitude <= 60) | ~held, 400)
    ages["reservoir_age"] = ages.reservoir_age.where(
        (ages.latitude >= -30) | (ages.calendar_age > 14_000)
    )
    for call in (ages.r14c.features, ages.r14c.cluster, ages.r14c.linkage):
        with left_out(
            south + north,
            int(held.sum()),
            f"{south} have a gap.*; {north} are constant",
        ):
            call(normalize="shape")
    with left_out(south, int(held.sum()), "have a gap too long to bridge"):
        ages.r14c.summary(whole)


def test_dropped_dates_are_named_unless_the_range_was_given():
    dates = pd.DataFrame(
        {
            "record": ["a"] * 10 + ["b"] * 3,
            "cal_bp": np.r_[1000, 2000, 5000:13_000:1000, 6000:9000:1000],
            "r_age": 400.0,
        }
    ).to_xarray()
    with (
        pytest.warns(xoc.DataWarning, match="the record b, .*min_count"),
        left_out(2, 13, "2 lie outside .*time_range"),
    ):
        dates.r14c.binned()
    dates.r14c.binned(time_range=(5000, 9000), min_count=3)


def test_samples_that_training_and_change_pass_over_are_named():
    table = bottles()
    mix, n = fractions(table), table.sizes["bottle"]
    poor = mix.assign(poor_fit=mix.poor_fit.copy(data=np.arange(n) % 4 == 0))
    with left_out(n // 4, n, "poor fits .*poor_fit=True"):
        table.watermass.fit(poor, trees=1, folds=2)
    table.watermass.fit(poor, trees=1, folds=2, poor_fit=True)
    with left_out(n // 8, n // 2, "poor fits"):
        table.watermass.change(poor, **PERIODS)
    with left_out(n // 4, n, "in no group"):
        table.watermass.validate(
            mix, groups=table.section.where(table.section != "A"), trees=1
        )
    gappy = table.assign(oxygen=table.oxygen.where(poor.poor_fit))
    with left_out(3 * n // 4, n, "no usable oxygen"):
        gappy.watermass.fit(mix, predictors=["theta", "oxygen"], trees=1, folds=2)
    with left_out(3 * n // 4, n, "lack 'oxygen' .*tracers"):
        gappy.watermass.end_members(
            MEMBERS[["potential_temperature", "practical_salinity"]], neighbours=1
        )


def test_a_missing_predictor_is_named_but_land_is_not():
    grid = xoc.samples.monthly_grid(n_months=1)
    grid.watermass.predict(forest())
    grid["salinity"] = grid.salinity.where(grid.depth < 2000)
    total = int(grid.temperature.count())
    with left_out(total - int(grid.salinity.count()), total, "lack 'salinity'"):
        grid.watermass.predict(forest())
