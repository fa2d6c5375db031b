"""Text variables, and the coordinates that results carry."""

from functools import partial

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc
from xocluster.cf import coordinates_on, map_text, with_whole_stacks

from methods import METHODS


@pytest.mark.parametrize("run", [1, 5])
def test_text_is_converted_whether_or_not_its_objects_repeat(run):
    texts = np.array([b"1", "22 ", np.nan, b"333", bytes([49]), None], object)
    lengths = np.array([1, 2, 0, 3, 1, 0])
    strided = xr.Variable(("y", "x"), np.tile(texts.repeat(run), (2, 1))).T[::-1]
    expected = np.tile(lengths.repeat(run), (2, 1)).T[::-1]
    np.testing.assert_array_equal(map_text(strided, len, int), expected)


@pytest.mark.parametrize("key", ["bounds", "climatology", "edges"])
def test_one_selected_time_names_no_bounds(key):
    ds = xr.Dataset(coords={"time": ("time", [1.0], {key: "ends"})}).isel(time=0)
    assert coordinates_on(ds, [])["time"].attrs == {}


def test_a_results_variable_is_a_level_only_if_it_has_the_same_values():
    ds = xr.Dataset(coords={"x": [1.0, 2.0], "y": [3.0]}).stack(cell=("x", "y"))
    x = xr.Variable("cell", [1.0, 2.0], {"units": "m"})
    coords = coordinates_on(ds, ["cell"])
    same = xr.Dataset(*with_whole_stacks({"x": x}, coords))
    assert same.unstack().x.attrs == {"units": "m"}
    assert ds.x.attrs == {}
    other = xr.Dataset(*with_whole_stacks({}, coords | {"x": 100 * x}))
    assert other.x.values.tolist() == [100, 200]
    assert other.y.values.tolist() == [3, 3]
    assert not other.xindexes


def stacked(method):
    """The method's sample with a MultiIndex, and the names of its levels."""
    ds = method.sample()
    if method.accessor in ("otse", "r14c"):
        return ds.stack(cell=("latitude", "longitude")), {"latitude", "longitude"}
    dim = method.unordered[0]
    leg, stop = np.divmod(np.arange(ds.sizes[dim]), 7)
    ds = ds.drop_vars(dim, errors="ignore")
    ds = ds.assign_coords(row=(dim, leg), column=(dim, stop))
    return ds.set_index({dim: ["row", "column"]}), {"row", "column"}


# xarray warns so on assigning any array that has a MultiIndex.
@pytest.mark.filterwarnings("ignore:Deleting a single level")
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.accessor)
def test_results_on_a_stacked_dimension_unstack_and_are_taken_back(method):
    ds, levels = stacked(method)
    (dim,) = ds[min(levels)].dims
    options = {"otse": {"scales": (300, 10)}, "r14c": {"weights": None}}
    cluster = partial(method.cluster, **options.get(method.accessor, {}))
    labels = cluster(ds)
    assert labels.indexes[dim].equals(ds.indexes[dim])
    assert levels <= set(labels.unstack(dim).dims)
    plain = ds.reset_index(dim)
    np.testing.assert_array_equal(labels, cluster(plain))
    expected = method.on(ds).summary(labels)
    backward = labels.isel({dim: slice(None, None, -1)})
    for given in (labels, labels.reset_index(dim), backward):
        xr.testing.assert_allclose(method.on(ds).summary(given), expected)
    xr.testing.assert_allclose(method.on(ds.assign(k=labels)).summary("k"), expected)
    if method.accessor != "watermass":
        assert levels <= set(xoc.match_labels(labels, labels).unstack(dim).dims)
    calls = method.lazy
    if method.accessor == "otse":  # whose other calls need a grid
        calls = {
            "thermocline": calls["thermocline"],
            "surfaces": lambda ds: ds.otse.surfaces(labels),
        }
    calls = calls | {"resolve": xoc.resolve}
    for name, call in calls.items():
        result = call(ds)
        assert dim not in result.dims or levels <= set(result.unstack(dim).dims), name
