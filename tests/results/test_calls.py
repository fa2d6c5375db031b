"""The frame that every public call runs in."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from xocluster.parallel import stays_lazy, streamed
from xocluster.results import provenance, public_call

from helpers import in_blocks_of, parameters


@public_call("A paper")
def doubled(ds, *, level=5, extra=None, progress=None):
    values = streamed(ds).x * 2
    was_lazy = dask.is_dask_collection(values)
    attrs = provenance({"level": level + 1, "was_lazy": was_lazy})
    return values.assign_coords(half=values / 2).assign_attrs(attrs)


DATA = xr.Dataset({"x": ("n", np.arange(100.0))})


@pytest.mark.parametrize(
    ("passed", "recorded"),
    [
        (None, None),
        (np.float32(0.5), 0.5),
        (xr.DataArray(3), 3),
        (range(2), [0, 1]),
        ({"a": np.array([1, 2])}, {"a": [1, 2]}),
        (slice("2005", None), ["2005", None]),
        (np.datetime64("2005-06"), "2005-06"),
        (pd.Timestamp("2005-06-01"), "2005-06-01T00:00:00"),
        (DATA.x, "given"),
        (DATA, "given"),
        (np.zeros(5000), "given"),
    ],
)
def test_options_are_recorded_as_passed_unless_they_were_resolved(passed, recorded):
    result = doubled(DATA, extra=passed, progress=False)
    assert parameters(result) == {"level": 6, "extra": recorded, "was_lazy": False}
    assert result.history.endswith(": doubled")
    assert result.references == "A paper"


def test_large_input_is_streamed_and_comes_back_in_memory():
    with in_blocks_of(10):
        result = doubled(DATA)
    assert parameters(result)["was_lazy"]
    assert not dask.is_dask_collection(result)
    np.testing.assert_array_equal([result, result.half], [DATA.x * 2, DATA.x])


def test_dask_input_stays_lazy_but_a_model_does_not_count():
    model = DATA.chunk().assign_attrs(xocluster_model="signature")
    with in_blocks_of(10):
        assert dask.is_dask_collection(doubled(DATA.chunk()))
        assert dask.is_dask_collection(doubled(DATA, extra=DATA.x.chunk()))
        assert not dask.is_dask_collection(doubled(DATA, extra=model))


def test_a_failed_call_leaves_no_frame_behind():
    with pytest.raises(TypeError):
        doubled(DATA, level="deep")
    assert stays_lazy()
    with pytest.raises(LookupError):
        provenance()
