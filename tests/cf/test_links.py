"""Attributes that name other variables, also where they are broken."""

import pytest
import xarray as xr

from xocluster.cf.links import ancillaries_of, bounds_of, cell_measure_of, with_role

pytestmark = pytest.mark.filterwarnings("error")


def linking(where="attrs", **links):
    """A Dataset whose `temp` has the `links`, among others that lead nowhere."""
    ds = xr.Dataset({name: ("n", [1.0]) for name in ("temp", "b", "a")})
    ds.temp.attrs.update(geometry="absent", grid="absent", grid_mapping="absent")
    ds.a.attrs["cell_measures"] = "--OPT"
    getattr(ds.temp, where).update(links)
    return ds


@pytest.mark.parametrize("where", ["attrs", "encoding"])
@pytest.mark.parametrize("key", ["bounds", "climatology", "edges"])
def test_bounds(key, where):
    assert bounds_of(linking(where, **{key: b"a "}), "temp") == ["a"]
    assert bounds_of(linking(where, **{key: "absent"}), "temp") == []


def test_ancillary_variables_that_are_absent_are_passed_over():
    ds = linking(ancillary_variables="b   absent absent\ta")
    assert ancillaries_of(ds, "temp") == ["b", "a"]
    assert ancillaries_of(ds, "a") == []


@pytest.mark.parametrize("where", ["attrs", "encoding"])
def test_cell_measures(where):
    ds = linking(where, cell_measures="volume: absent area:b")
    assert cell_measure_of(ds, "temp", "area") == "b"
    assert cell_measure_of(ds, "temp", "volume") is None
    assert cell_measure_of(ds, "a", "area") is None


def test_roles_are_in_the_datasets_order():
    ds = linking(cf_role="profile_id")
    ds.a.attrs["cf_role"] = "profile_id "
    assert with_role(ds, "profile_id") == ["temp", "a"]
    assert with_role(ds, "trajectory_id") == []
