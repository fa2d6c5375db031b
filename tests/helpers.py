"""What tests in several folders need."""

import asyncio
import json
import os
import warnings
from contextlib import contextmanager

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Worker, get_worker

import xocluster as xoc

# For input that loses over a tenth of its samples; the contract tests that warning.
lossy = pytest.mark.filterwarnings("ignore:Left out")
# For contract tests whose path through blocks is tried by another test.
only_whole = pytest.mark.parametrize("ds", ["whole"], indirect=True)


def parameters(result):
    return json.loads(result.attrs["xocluster_parameters"])


def curve_of(years, ages, errors, **more):
    """A calibration curve."""
    values = {"radiocarbon_age": ages, "error": errors, **more}
    return xr.Dataset(
        {name: ("calendar_age", each + 0.0 * years) for name, each in values.items()},
        {"calendar_age": years},
    )


def reloaded(result, folder, **options):
    """`result` after a trip through a NetCDF file."""
    path = folder / f"{len(list(folder.iterdir()))}.nc"
    result.to_netcdf(path)
    load = xr.load_dataarray if isinstance(result, xr.DataArray) else xr.load_dataset
    return load(path, **options)


@contextmanager
def no_computing():
    def refuse(*args, **kwargs):
        raise AssertionError("dask was asked to compute")

    with dask.config.set(scheduler=refuse):
        yield


def in_blocks_of(n_values):
    """Make small input take the path that large input takes."""
    return xoc.set_options(block_size=n_values)


def cf_errors(ds, folder):
    ds.to_netcdf(folder / "checked.nc")
    return cf_errors_in(folder / "checked.nc")


def cf_errors_in(path):
    """What compliance-checker's CF-1.11 suite reports as errors."""
    from compliance_checker.base import BaseCheck
    from compliance_checker.suite import CheckSuite

    suite = CheckSuite()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        suite.load_all_available_checkers()
        with suite.load_dataset(str(path)) as file:
            results, _ = suite.run_all(file, ["cf:1.11"])["cf:1.11"]
    return [
        message
        for result in results
        if result.weight == BaseCheck.HIGH and not _passed(result.value)
        for message in result.msgs
    ]


def _passed(score):
    return score[0] == score[1] if isinstance(score, tuple) else score is not False


def as_flat(padded):
    """One row for each sample that has a pressure; `row` is its flat index."""
    table = padded.reset_coords().stack(obs=("profile", "level")).reset_index("obs")
    table = table.reset_coords().drop_vars("level").drop_attrs(deep=False)
    table["row"] = ("obs", np.arange(table.sizes["obs"]))
    return table.isel(obs=table.pressure.notnull().values)


def as_ragged(padded, *, indexed=False):
    """The same samples as `as_flat`, in a CF ragged array."""
    ragged = as_flat(padded)[["temperature", "salinity", "pressure", "row"]]
    ragged = ragged.assign_coords(padded.drop_dims("level").coords)
    counts = padded.pressure.count("level").values
    if indexed:
        owners = np.repeat(np.arange(len(counts)), counts)
        ragged["owner"] = ("obs", owners, {"instance_dimension": "profile"})
    else:
        ragged["row_size"] = ("profile", counts, {"sample_dimension": "obs"})
    return ragged


def shuffled(ds, *dims):
    random = np.random.default_rng(0)
    return ds.isel({dim: random.permutation(ds.sizes[dim]) for dim in dims})


def assert_same_dbscan(labels, peer):
    """The same noise, and the same partition of core points, as scikit-learn's."""
    np.testing.assert_array_equal(labels == -1, peer.labels_ == -1)
    pairs = np.unique(np.c_[labels, peer.labels_][peer.core_sample_indices_], axis=0)
    assert len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1]))


def serve(address):
    """Be a worker of the scheduler at `address`, in a process of one's own."""

    async def work():
        async with Worker(address, nthreads=1, host="127.0.0.1") as worker:
            await worker.finished()

    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        asyncio.run(work())


def kill_worker_once(block, marker):
    """Stand in for a read during which the worker that runs it dies."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return block
    assert get_worker()  # which raises anywhere but in a worker
    os._exit(1)
