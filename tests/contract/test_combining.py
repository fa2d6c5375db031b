"""Results that are subtracted or joined give the right numbers, or are refused."""

import warnings

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

from helpers import only_whole, reloaded, shuffled

pytestmark = only_whole


def test_results_of_samples_in_another_order_subtract_to_zero(
    method, ds, labels, tmp_path
):
    """xarray aligns only by an index, so each dimension that is moved is given one."""
    dim = method.unordered[0]
    ds = ds.assign_coords({dim: ds[dim]})
    labels, other = (method.cluster(samples) for samples in (ds, shuffled(ds, dim)))
    for moved in (other, reloaded(other, tmp_path)):
        difference = labels - moved
        assert difference.sizes == labels.sizes
        assert not difference.any()


def test_summaries_of_samples_in_another_order_subtract_to_zero(method, ds, labels):
    mixed = shuffled(ds, method.unordered[0])
    one = method.on(ds).summary(labels)
    other = method.on(mixed).summary(method.cluster(mixed))
    difference = one.n_samples - other.n_samples
    assert difference.sizes == one.n_samples.sizes
    assert not difference.any()


@pytest.mark.parametrize("is_saved", [False, True])
def test_labels_cut_in_two_and_joined_give_the_same_summary(
    method, ds, labels, is_saved, tmp_path
):
    dim = labels.dims[0]
    half = labels.sizes[dim] // 2
    parts = [labels.isel({dim: part}) for part in (slice(half), slice(half, None))]
    if is_saved:
        parts = [reloaded(part, tmp_path) for part in parts]
    joined = xr.concat(parts, dim, coords="different", compat="equals")
    xr.testing.assert_identical(
        method.on(ds).summary(joined), method.on(ds).summary(labels)
    )


def test_labels_joined_the_other_way_round_are_realigned_or_refused(method, ds, labels):
    dim = labels.dims[0]
    joined = labels.isel(
        {dim: np.roll(np.arange(labels.sizes[dim]), labels.sizes[dim] // 2)}
    )
    try:
        table = method.on(ds).summary(joined)
    except xoc.InputError:
        return
    xr.testing.assert_allclose(table, method.on(ds).summary(labels))


def test_an_unread_dask_variable_changes_no_result_or_warning(method, ds, labels):
    ds, dim = ds.copy(deep=True), labels.dims[-1]
    ds[method.measured[0]][{dim: slice(None, None, 4)}] = 1e5
    beside = ds.assign(other=xr.Variable("other_dim", [1.0, 2.0]).chunk())
    for call in method.lazy.values():
        with warnings.catch_warnings(record=True, action="always") as eager:
            expected = call(ds)
        with warnings.catch_warnings(record=True, action="always") as mixed:
            xr.testing.assert_allclose(call(beside), expected)
        assert [str(w.message) for w in mixed] == [str(w.message) for w in eager]
