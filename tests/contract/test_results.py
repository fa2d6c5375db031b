"""The rules that hold for the labels and calls of every accessor."""

import inspect
import re

import dask
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import xocluster as xoc

from helpers import (
    cf_errors,
    in_blocks_of,
    no_computing,
    only_whole,
    parameters,
    reloaded,
    shuffled,
)
from methods import METHODS


def all_results(method, ds):
    labels = method.cluster(ds)
    results = [labels, method.on(ds).summary(labels)]
    results += [call(ds) for call in method.lazy.values()]
    return [*results, method.on(ds).sweep(**method.swept)] if method.swept else results


@pytest.fixture(scope="module")
def results(method, ds):
    return all_results(method, ds)


def test_labels_are_int32_from_zero_without_holes(method, labels):
    assert (labels.name, labels.dtype) == (method.label, np.int32)
    assert labels.n_clusters > 1
    assert set(np.unique(labels)) - {-2, -1} == set(range(labels.n_clusters))


def test_labels_say_how_they_were_made(method, labels):
    assert labels.attrs["valid_min"] == -1
    assert "_FillValue" not in labels.attrs | labels.encoding
    assert labels.xocluster_version == xoc.__version__
    assert xoc.__version__ in labels.history
    assert all(labels.attrs[key] for key in ("long_name", "references"))
    variable, quantity = method.measured
    assert parameters(labels)["names"][quantity] == variable


@only_whole
def test_results_record_every_option_of_their_call(method, results):
    for result in results:
        name = result.history.rpartition(".")[2]
        call = getattr(getattr(xr.Dataset, method.accessor), name)
        options = inspect.signature(call).parameters.values()
        expected = {p.name for p in options if p.kind is p.KEYWORD_ONLY} - {"progress"}
        assert expected <= set(parameters(result))


def test_labels_lie_on_the_inputs_coordinates(ds, labels):
    assert list(labels.dims) == [
        dim for dim in max(ds.values(), key=np.ndim).dims if dim in labels.dims
    ]
    for name, coordinate in ds.coords.items():
        if set(coordinate.dims) <= set(labels.dims):
            xr.testing.assert_equal(labels[name].variable, coordinate.variable)


def test_missing_data_is_not_analysed(method, ds, labels):
    name, dim = method.measured[0], labels.dims[-1]
    holed = ds.copy(deep=True)
    holed[name][{dim: 3}] = np.nan
    assert (labels.isel({dim: 3}) > -2).any() or dim == "level"
    assert (method.cluster(holed).isel({dim: 3}) == -2).all()


def test_the_input_is_never_changed_and_passes_on_no_attrs_or_packing(method, ds):
    own, before = ds.copy(deep=True), method.sample()
    for each in (own, before):
        each[method.measured[0]].attrs["valid_max"] = 41_000.0
        each[method.measured[0]].encoding = {"dtype": "int16", "scale_factor": 0.5}
    for variable in own.variables.values():
        variable.values.flags.writeable = False
    for result in all_results(method, own):
        arrays = result.values() if isinstance(result, xr.Dataset) else [result]
        for array in arrays:
            assert "valid_max" not in array.attrs
            assert "scale_factor" not in array.encoding
    xr.testing.assert_identical(own, before)
    assert all(own[name].encoding == v.encoding for name, v in before.variables.items())


def test_results_reload_identical(results, tmp_path):
    for result in results:
        again = reloaded(result, tmp_path)
        if "cluster_name" in result.xindexes:  # a file keeps one index to a dimension
            again = again.set_xindex("cluster_name")
        xr.testing.assert_identical(again, result)


@only_whole
def test_results_are_cf_compliant(ds, labels, results, tmp_path):
    tables = [each for each in results if isinstance(each, xr.Dataset)]
    for result in [ds.assign(labels=labels), *tables]:
        assert cf_errors(result, tmp_path) == []


def test_no_output_hides_an_accessor_or_method(results):
    for result in results:
        ds = result if isinstance(result, xr.Dataset) else result.to_dataset()
        assert not set(ds.variables) & {*dir(xr.Dataset), *dir(xr.DataArray)}
        assert not any(index.nlevels > 1 for index in result.indexes.values())


@only_whole
def test_follow_ups_take_reloaded_labels_by_name(method, ds, labels, tmp_path):
    fresh = method.on(ds).summary(labels)
    again = method.on(reloaded(ds.assign(saved=labels), tmp_path)).summary("saved")
    assert fresh.cluster.values.tolist() == list(range(labels.n_clusters))
    xr.testing.assert_identical(again, fresh)


def test_follow_ups_refuse_labels_of_other_samples(method, ds, labels):
    with pytest.raises(xoc.InputError, match="does not belong to these samples"):
        method.on(ds).summary(labels.isel({labels.dims[-1]: slice(1, None)}))
    with pytest.raises(xoc.InputError, match="name of a variable"):
        method.on(ds).summary("absent")


def test_dimension_order_changes_nothing(method, ds, labels):
    turned = ds.transpose(*list(ds.dims)[::-1])
    xr.testing.assert_equal(method.cluster(turned).transpose(*labels.dims), labels)


def test_sample_order_changes_nothing(method, ds, labels):
    backward = {dim: slice(None, None, -1) for dim in ds[method.measured[0]].dims}
    mixed = shuffled(ds.assign(expected=labels).isel(backward), *method.unordered)
    np.testing.assert_array_equal(method.cluster(mixed), mixed.expected)


def test_chunking_changes_nothing(method, ds, labels):
    for dim in ds[method.measured[0]].dims:
        chunked = ds.chunk({dim: ds.sizes[dim] // 3 + 1})
        xr.testing.assert_equal(method.cluster(chunked).compute(), labels)


@pytest.mark.parametrize("threads", [1, 5])
def test_threads_change_nothing(method, ds, labels, threads):
    with dask.config.set(num_workers=threads):
        xr.testing.assert_identical(method.cluster(ds), labels)


def described(result):
    """All but its values, and the figures in its attrs."""
    ds = result if isinstance(result, xr.Dataset) else result.to_dataset()
    parts = {
        name: (each.dims, each.dtype, each.encoding, each.attrs)
        for name, each in ds.variables.items()
    }
    return re.sub(r"\d\.\d+(e.\d+)?", "", repr((parts, ds.attrs)))


@pytest.mark.parametrize("ds", ["blocked"], indirect=True)
def test_blocks_change_nothing(method, ds, results):
    with in_blocks_of(1_000_000):
        whole = all_results(method, ds)
    for found, expected in zip(results, whole, strict=True):
        assert not dask.is_dask_collection(found)
        xr.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
        assert described(found) == described(expected)


def test_summaries_count_their_samples(method, ds, labels):
    n_samples = method.on(ds).summary(labels).n_samples
    expected = np.bincount(labels.values[labels.values >= 0])
    assert n_samples.dtype == np.int32
    np.testing.assert_array_equal(
        n_samples.sum(set(n_samples.dims) - {"cluster"}), expected
    )


@only_whole
def test_names_overrides_the_search(method, ds, labels):
    variable, quantity = method.measured
    renamed = ds.rename({variable: "odd"})
    renamed["odd"].attrs = {"units": ds[variable].units}
    renamed[variable] = (ds[variable] * 0 + 1).assign_attrs(ds[variable].attrs)
    found = method.cluster(renamed, names={quantity: "odd"})
    xr.testing.assert_equal(found, labels)
    # A follow-up call remembers the choice.
    xr.testing.assert_equal(
        method.on(renamed).summary(found), method.on(ds).summary(labels)
    )


def test_per_sample_work_stays_lazy(method, ds):
    dim = ds[method.measured[0]].dims[0]
    for call in method.lazy.values():
        eager = call(ds)
        with no_computing():
            lazy = call(ds.chunk({dim: ds.sizes[dim] // 2 + 1}))
        assert dask.is_dask_collection(lazy)
        xr.testing.assert_allclose(lazy.compute(), eager, rtol=1e-9, atol=1e-12)


@only_whole
def test_plots_draw_on_the_given_axes(method, ds, labels):
    if "time" in labels.dims:
        ds, labels = ds.isel(time=0), labels.isel(time=0)
    for kind in method.kinds:
        ax = Figure().subplots()
        assert method.on(ds).plot(labels, kind=kind, ax=ax) is ax
        assert ax.has_data()
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        downward = ("Pressure", "Depth", "Practical salinity")  # as a staircase rises
        assert ax.yaxis_inverted() == ax.get_ylabel().startswith(downward)
    with pytest.raises(xoc.InputError, match=method.kinds[0]):
        method.on(ds).plot(labels, kind="pie")


def test_options_are_keyword_only_and_mean_the_same(method):
    shared = {"names": None, "seed": 0, "progress": None}
    accessor = getattr(xr.Dataset, method.accessor)
    for name, function in inspect.getmembers(accessor, inspect.isfunction):
        if name.startswith("_"):
            continue
        assert "Examples" in function.__doc__
        for place, option in enumerate(inspect.signature(function).parameters.values()):
            is_operand = name == "plot" or option.name == "cluster"
            if place > 1 and option.default is not option.empty and not is_operand:
                assert option.kind is option.KEYWORD_ONLY
            assert option.default == shared.get(option.name, option.default)


each_sweep = pytest.mark.parametrize(
    "sweeper", [m for m in METHODS if m.swept], ids=lambda m: m.accessor
)


@each_sweep
def test_one_swept_value_makes_no_dimension_and_every_sweep_plots(sweeper):
    ds = sweeper.sample().isel(time=0, missing_dims="ignore")
    listed = {k: v for k, v in sweeper.swept.items() if isinstance(v, list)}
    table = sweeper.on(ds).sweep(**sweeper.swept)
    last = {name: values[-1] for name, values in listed.items()}
    one = sweeper.on(ds).sweep(**sweeper.swept | last)
    assert set(table.dims) == set(listed)
    assert not one.sizes
    xr.testing.assert_allclose(one, table.sel(last))
    for scores in (table, one):
        ax = sweeper.on(ds).plot(scores, kind="sweep")
        assert ax.has_data()
        assert ax.get_xlabel()
    with pytest.raises(xoc.InputError, match="that sweep"):
        sweeper.on(ds).plot(ds, kind="sweep")


def test_a_sweeps_plot_scales_each_score_and_states_its_range():
    scores = xr.Dataset(
        {
            "largest_fraction": (
                ("eps", "min_points"),
                [[0.2, 0.1], [0.3, 0.9], [0.6, 0.5]],
            )
        },
        {"eps": [1.0, 2, 4], "min_points": [5, 9]},
    )
    first, second = scores.otse.plot(scores, "sweep").get_lines()
    np.testing.assert_allclose(first.get_xydata(), [[1, 0.125], [2, 0.25], [4, 0.625]])
    np.testing.assert_allclose(second.get_ydata(), [0, 1, 0.5])
    assert second.get_label() == "largest_fraction (0.1 to 0.9), min_points=9"
    with pytest.raises(xoc.InputError, match="one 'time' at a time"):
        scores.otse.plot(scores.expand_dims(time=2), "sweep")


def test_calls_that_can_take_seconds_take_progress(method):
    instant = {"plot", "r14c.binned", "r14c.locate", "watermass.cluster"}
    accessor = getattr(xr.Dataset, method.accessor)
    for name, function in inspect.getmembers(accessor, inspect.isfunction):
        if not (name[0] == "_" or {name, f"{method.accessor}.{name}"} & instant):
            assert "progress" in inspect.signature(function).parameters, name


def test_progress_shows_one_full_bar_only_when_forced(method, ds, labels, capsys):
    for progress in (None, False):
        method.cluster(ds, progress=progress)
    assert capsys.readouterr().err == ""
    xr.testing.assert_identical(method.cluster(ds, progress=True), labels)
    (bar,) = capsys.readouterr().err.strip().split("\n")
    assert bar.split("\r")[-1].startswith(f"{method.accessor}.")
    assert "100%" in bar.split("\r")[-1]
    with pytest.raises(xoc.InputError, match="progress must be True or False"):
        method.cluster(ds, progress="no")
