"""A result knows its samples: follow-up calls realign it, or refuse it."""

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

from helpers import as_flat, as_ragged, no_computing, only_whole, reloaded, shuffled
from methods import MEMBERS, METHODS, bottles, floats, forest, fractions, mixture, sea

ELSEWHERE = "does not belong to these samples"


def bare(ds):
    """The Dataset with no coordinates, as Argo's files and plain tables come."""
    indexed = {dim: f"{dim}_axis" for dim in ds.indexes}
    indexed = {old: new for old, new in indexed.items() if old in ds.dims}
    ds = ds.drop_indexes(list(ds.xindexes)).rename_dims(indexed).reset_coords()
    return ds.drop_vars("water_mass", errors="ignore")


def follow_ups(method, ds, labels):
    """Every call that takes labels, ready to be made."""
    own, more = (
        method.on(ds),
        {
            "staircase": ["by_profile"],
            "otse": ["surfaces", "track"],
        },
    )
    calls = [
        lambda n=n: getattr(own, n)(labels)
        for n in ["summary", *more.get(method.accessor, [])]
    ]
    calls += [lambda kind=kind: own.plot(labels, kind) for kind in method.kinds]
    if method.accessor == "r14c":
        air = xoc.samples.atmosphere()
        calls += [
            lambda: own.locate(labels, 0, 0),
            lambda: own.curve(labels, 0, atmosphere=air),
            lambda: own.cluster(within=labels),
        ]
    return calls


@pytest.fixture(scope="module")
def plain(ds):
    return bare(ds)


@pytest.fixture(scope="module")
def found(method, plain):
    return method.cluster(plain)


@only_whole
def test_samples_in_another_order_are_refused_by_every_call(method, plain, found):
    for dim in found.dims:
        for call in follow_ups(method, plain.isel({dim: slice(None, None, -1)}), found):
            with pytest.raises(xoc.InputError, match=ELSEWHERE):
                call()


def test_saved_labels_still_know_their_samples(method, plain, found, tmp_path):
    again, dim = reloaded(found, tmp_path), found.dims[-1]
    xr.testing.assert_identical(
        method.on(reloaded(plain, tmp_path)).summary(again),
        method.on(plain).summary(found),
    )
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        method.on(shuffled(plain, dim)).summary(again)


def test_assigning_to_sorted_samples_is_caught_later(method, plain, found):
    wrong = shuffled(plain, found.dims[-1]).assign(found=found)
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        method.on(wrong).summary("found")


@only_whole
def test_assigning_is_caught_even_where_the_datasets_coordinates_won(
    method, plain, found
):
    other = shuffled(plain, found.dims[-1])
    both = other.assign(new=method.cluster(other)).assign(old=found)
    xr.testing.assert_allclose(
        method.on(both).summary("new"), method.on(plain).summary(found)
    )
    with pytest.raises(xoc.InputError, match="joined to them in another order"):
        method.on(both).summary("old")


def test_labels_follow_the_samples_that_they_are_assigned_to(method, plain, found):
    dim, expected = found.dims[-1], method.on(plain).summary(found)
    together = shuffled(plain.assign(found=found), dim)
    xr.testing.assert_allclose(
        method.on(together).summary("found"), expected, rtol=1e-9
    )
    # Nor do the places that they bring along change what is found.
    xr.testing.assert_equal(method.cluster(together), shuffled(found, dim))


@only_whole
def test_selecting_alike_in_both_works_and_otherwise_is_refused(method, plain, found):
    dim = found.dims[-1]
    part, shifted = {dim: slice(1, None)}, {dim: slice(None, -1)}
    table = method.on(plain.isel(part)).summary(found.isel(part))
    assert table.n_samples.sum() == (found.isel(part) >= 0).sum()
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        method.on(plain.isel(shifted)).summary(found.isel(part))


@only_whole
def test_a_corrected_sensor_keeps_its_labels(method, plain, found):
    name, corrected = method.measured[0], plain.copy(deep=True)
    corrected[name] += 0.01
    before, after = (method.on(each).summary(found) for each in (plain, corrected))
    xr.testing.assert_equal(after.n_samples, before.n_samples)
    assert not after.equals(before)


def test_an_index_realigns(method, ds, labels):
    dim = labels.dims[0]
    if dim not in ds.indexes:
        numbers = {dim: np.arange(ds.sizes[dim])}
        ds, labels = ds.assign_coords(numbers), labels.assign_coords(numbers)
    xr.testing.assert_allclose(
        method.on(ds).summary(shuffled(labels, dim)), method.on(ds).summary(labels)
    )


def test_another_methods_labels_are_refused(method, ds, labels):
    for other in METHODS:
        if other.accessor != method.accessor:
            for call in follow_ups(other, ds, labels)[:1]:
                with pytest.raises(
                    xoc.InputError, match=f"came from .{method.accessor}, not"
                ):
                    call()
    foreign = labels.assign_attrs(history="xocluster 0.1.0: another.cluster")
    for call in (
        *follow_ups(method, ds, foreign),
        lambda: xoc.match_labels(foreign, labels),
    ):
        with pytest.raises(xoc.InputError, match=r"came from \.another"):
            call()
    assert (
        method.on(ds).summary(foreign.drop_attrs()).n_samples.sum()
        == (labels >= 0).sum()
    )


@pytest.mark.parametrize(
    "time",
    [
        np.array(["2000-01-01T00", "2000-01-01T01"], "datetime64[ns]"),
        xr.date_range("2000", periods=2, calendar="360_day", use_cftime=True),
        ("time", [1_051_896.0, 1_051_897.0], {"units": "hours since 1900-01-01"}),
        ("time", [1_700_000_000, 1_700_000_060], {"units": "seconds since 1970-01-01"}),
        ("time", np.array(["2000-01-01", "2000-01-02"], object)),
    ],
    ids=["datetime", "cftime", "hours", "seconds", "text"],
)
@pytest.mark.parametrize("prepare", [lambda ds: ds, bare], ids=["coordinate", "data"])
def test_labels_of_another_time_are_refused(time, prepare):
    ds = prepare(sea().assign_coords(time=time))
    body, dim = ds.otse.cluster(min_points=5), ds.temperature.dims[0]
    assert ds.isel({dim: 1}).otse.summary(body.isel({dim: 1})).n_samples.sum() > 0
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        ds.isel({dim: 1}).otse.summary(body.isel({dim: 0}))


def test_a_time_is_the_same_decoded_or_not_but_not_from_another_epoch():
    since = {"units": "days since 2000-01-01"}
    ds = sea().assign_coords(time=("time", [10.5, 40.5], since)).isel(time=0)
    body = ds.otse.cluster(min_points=5)
    expected = ds.otse.summary(body).volume.values
    np.testing.assert_array_equal(xr.decode_cf(ds).otse.summary(body).volume, expected)
    later = ds.assign_coords(time=ds.time.assign_attrs(units="days since 2001-01-01"))
    with pytest.raises(xoc.InputError, match="its 'time' differs"):
        later.otse.summary(body)


def test_a_renumbered_table_is_refused_by_every_call_that_takes_fractions():
    rows = bottles().drop_dims("source").to_dataframe().reset_index(drop=True)
    mix = fractions(rows.to_xarray())
    periods = {"early": (2005, 2010), "late": (2015, 2020), "groups": "section"}
    within_casts = rows.sort_values(["station", "oxygen"], ignore_index=True)
    for edited in (within_casts, rows.drop(3).reset_index(drop=True)):
        own = edited.to_xarray().watermass
        for call, more in (
            (own.cluster, {}),
            (own.fit, {}),
            (own.validate, {"groups": "section"}),
            (own.change, periods),
            (own.plot, {"water_mass": "deep"}),
        ):
            with pytest.raises(xoc.InputError, match=ELSEWHERE):
                call(mix, **more)


def test_fresh_labels_are_not_refused_for_an_earlier_results_places():
    table = bare(bottles().drop_dims("source"))
    table["old"] = table.watermass.cluster(fractions(table))
    table["latitude"] = table.latitude + 0.5
    table["new"] = table.watermass.cluster(fractions(table))
    assert table.watermass.summary("new").n_samples.sum() == table.sizes["bottle"]
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        table.watermass.summary("old")


def test_places_that_were_named_are_recorded():
    tracers = bare(bottles())[[*MEMBERS, "depth"]].rename(depth="tiefe")
    tracers.tiefe.attrs = {}
    mix = fractions(tracers, names={"depth": "tiefe"})
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        tracers.sortby("oxygen").watermass.cluster(mix)


def test_other_levels_of_the_same_casts_are_no_corrected_pressure():
    itp = bare(METHODS[0].sample())
    layer = METHODS[0].cluster(itp).isel(level=slice(3, 200, 4))
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        itp.isel(level=slice(0, 200, 4)).staircase.summary(layer)


def test_a_table_that_keeps_its_index_is_realigned():
    rows = bottles().drop_dims("source").to_dataframe().reset_index(drop=True)
    mix = fractions(rows.to_xarray())
    edited = rows.drop(3).sort_values("oxygen").to_xarray()
    xr.testing.assert_equal(
        edited.watermass.cluster(mix), edited.watermass.cluster(fractions(edited))
    )


def test_fractions_of_one_time_are_not_spread_over_others():
    grid = xoc.samples.monthly_grid(n_months=2, resolution=15)
    mix = grid.watermass.predict(forest())
    with pytest.raises(xoc.InputError, match="do not lie along 'time'"):
        grid.watermass.fit(mix.isel(time=0))
    with pytest.raises(xoc.InputError, match="its 'time' differs"):
        grid.isel(time=1).watermass.cluster(mix.isel(time=0))


@pytest.mark.parametrize("prepare", [lambda ds: ds, bare], ids=["coordinate", "data"])
def test_a_corrected_pressure_keeps_its_labels_up_to_a_limit(prepare):
    itp = prepare(METHODS[0].sample())
    layer = METHODS[0].cluster(itp)
    before = itp.staircase.summary(layer).pressure

    def moved(dbar):
        return itp.assign(pressure=itp.pressure.copy(data=itp.pressure.values + dbar))

    np.testing.assert_allclose(
        moved(1.37).staircase.summary(layer).pressure, before + 1.37, atol=0.01
    )
    with pytest.raises(xoc.InputError, match=r"drop_vars\('\w*pressure'\)") as refusal:
        moved(30).staircase.summary(layer)
    name = str(refusal.value).split("'")[-2]
    np.testing.assert_allclose(
        moved(30).staircase.summary(layer.drop_vars(name)).pressure,
        before + 30,
        atol=0.01,
    )


def test_masked_rounded_or_rewrapped_positions_are_the_same_places():
    argo = bare(floats())
    regime = argo.signature.cluster(model=mixture())
    expected = argo.signature.summary(regime)
    limits = [name for name in expected if name.endswith(("_lower", "_upper"))]
    for same in (
        argo.assign(longitude=argo.longitude % 360),
        argo.assign(latitude=argo.latitude.astype("f4").round(3)),
        argo.assign(latitude=argo.latitude.where(argo.latitude > 0)),
        argo.rename(latitude="LATITUDE", time="JULD"),
        xoc.resolve(argo),
    ):
        # The limits depend on the places, which stand in for the floats.
        found = same.signature.summary(regime).drop_vars(limits)
        xr.testing.assert_allclose(found, expected.drop_vars(limits), atol=1e-4)
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        shuffled(xoc.resolve(argo), "profile").signature.summary(regime)


def test_positions_that_vary_along_each_cast_are_known_too():
    glider = bare(floats())
    for name in ("latitude", "longitude", "time"):
        glider[name] = glider[name].broadcast_like(glider.temperature)
    regime = glider.signature.cluster(model=mixture())
    assert glider.signature.summary(regime).n_samples.sum() == (regime >= 0).sum()
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        shuffled(glider, "profile").signature.summary(regime)


def test_results_by_cast_and_by_sample_share_a_dataset():
    ragged = as_ragged(METHODS[0].sample()).reset_coords()
    layer = METHODS[0].cluster(ragged)
    regime = ragged.signature.cluster(n_clusters=2, pressure_range=(200, 230), order=1)
    both = ragged.assign(layer=layer, regime=regime)
    assert both.staircase.summary("layer").n_samples.sum() == (layer >= 0).sum()
    assert both.signature.summary("regime").n_samples.sum() == (regime >= 0).sum()


def test_records_are_known_by_name():
    names = ("site", np.array(list("abc"), object))
    ds = xr.Dataset({"r_age": ("site", [400.0, 410, 900])}, {"record": names})
    region = ds.r14c.cluster(n_clusters=2)
    as_bytes = ds.assign_coords(record=ds.record.astype("S"))
    assert as_bytes.r14c.summary(region).mean_age.values.tolist() == [900, 405]
    with pytest.raises(xoc.InputError, match="its 'record' differs"):
        ds.isel(site=[2, 1, 0]).r14c.summary(region)


@pytest.mark.parametrize("layout", [bare, as_flat])
def test_matching_refuses_labels_in_another_order(layout):
    regime = layout(floats()).signature.cluster(model=mixture())
    matched = xoc.match_labels(regime, regime)
    xr.testing.assert_equal(matched, regime)
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        xoc.match_labels(matched, shuffled(regime, *regime.dims))


def test_places_held_as_data_keep_lazy_work_lazy():
    table = bare(bottles().drop_dims("source")).chunk(bottle=100)
    with no_computing():
        labels = table.watermass.cluster(fractions(table))
    xr.testing.assert_equal(
        labels.compute(), table.compute().watermass.cluster(fractions(table.compute()))
    )


def test_a_sorted_argo_file_is_refused_unless_it_holds_the_labels(data):
    argo = xr.load_dataset(data / "argo/2902696_prof.nc")
    regime = argo.signature.cluster(n_clusters=2)
    with pytest.raises(xoc.InputError, match=ELSEWHERE):
        argo.sortby("LATITUDE").signature.summary(regime)
    together = argo.assign(regime=regime).sortby("LATITUDE")
    xr.testing.assert_equal(
        together.signature.summary("regime"), argo.signature.summary(regime)
    )
