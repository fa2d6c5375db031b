"""Cell sizes that a regridding left behind change no accessor's numbers."""

import numpy as np
import pytest
import xarray as xr

from xocluster.geometry import EARTH_RADIUS

# Each spaces the rows unevenly, so that stale areas would also change the shares.
CHANGES = {
    "interp": lambda ds: ds.interp(
        lat=np.r_[10:30:1.8, 30:48:2.2], depth=np.arange(10, 390, 21.0)
    ),
    "isel": lambda ds: ds.isel(lat=np.r_[:8, 8:20:2], depth=slice(None, None, 2)),
}


@pytest.fixture(scope="module")
def sea():
    """Warm water in the south, on cells of 2 degrees by 20 m that state their sizes."""
    ds = xr.Dataset(
        coords={
            "depth": np.arange(10, 400, 20.0),
            "lat": np.arange(10, 50, 2.0),
            "lon": np.arange(0, 12, 2.0),
        }
    )
    temperature = 5 + (60 - ds.lat) / 3 * np.exp(-ds.depth / 200) + ds.lon / 50
    area = (EARTH_RADIUS * np.radians(2)) ** 2 * np.cos(np.radians(ds.lat + 0 * ds.lon))
    linked = {"cell_measures": "area: areacello"}
    return ds.assign(
        temperature=temperature.assign_attrs(linked, units="degC"),
        salinity=(34 + temperature / 20).assign_attrs(linked),
        reservoir_age=(300 + 10 * ds.lat + ds.lon).assign_attrs(linked, units="years"),
        areacello=area.assign_attrs(units="m2"),
        thkcello=(20 + 0 * temperature).assign_attrs(units="m"),
    )


def otse(ds):
    return ds.otse.summary((ds.temperature > 10).astype("int32")).volume


def watermass(ds):
    warm = (ds.temperature - 5) / 20
    fraction = xr.concat([warm, 1 - warm], "source")
    mix = xr.Dataset({"fraction": fraction}, {"water_mass": ("source", ["a", "b"])})
    return ds.watermass.inventory(mix).volume


def north(ds):
    return (ds.lat > 30).where(ds.reservoir_age.notnull(), -2).astype("int32")


def signature(ds):
    return ds.signature.summary(north(ds)).share


def r14c(ds):
    ds = ds.drop_vars(["temperature", "salinity"]).isel(depth=0)
    return ds.r14c.summary(north(ds)).area


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("call", [otse, watermass, signature, r14c])
def test_stale_sizes_give_way_to_the_grids(sea, call, change):
    regridded = CHANGES[change](sea)
    expected = call(regridded.drop_vars(["areacello", "thkcello"]))
    np.testing.assert_allclose(call(regridded), expected)
    np.testing.assert_allclose(call(regridded.chunk(lat=7)), expected)


def dominated(ds):
    labels = (ds.temperature > 10).where(ds.temperature.notnull(), -2)
    return ds.watermass.summary(labels.astype("int32")).volume


@pytest.mark.filterwarnings("ignore:Deleting a single level")
@pytest.mark.parametrize("call", [dominated, signature, r14c])
def test_a_stacked_grid_keeps_its_cells_sizes(sea, call):
    """Land is dropped from the stack, as users do before they cluster."""
    sea = sea.drop_vars("areacello").where((sea.lat != 20) | (sea.lon > 4))
    stacked = sea.stack(cell=("lat", "lon")).dropna("cell")
    np.testing.assert_allclose(call(stacked), call(sea))


def test_a_sparse_stack_is_a_grid_but_floats_by_cycle_are_not(sea):
    sea = sea.drop_vars("areacello").interp(lon=np.arange(0, 10, 0.25))
    shelf = sea.where(abs(sea.lat - 10 - 4 * sea.lon) < 3.5)
    stacked = shelf.stack(cell=("lat", "lon")).dropna("cell")
    np.testing.assert_allclose(signature(stacked), signature(shelf))
    number, cycle = np.divmod(np.arange(stacked.sizes["cell"]), 10)
    floats = stacked.reset_index("cell")
    floats = floats.assign_coords(wmo=("cell", number), cycle=("cell", cycle))
    floats = floats.set_index(cell=["wmo", "cycle"])
    assert floats.signature.summary(north(floats)).weighted_by == "number"


@pytest.mark.parametrize(
    ("levels", "longitudes"),
    [
        (["lat", "lon", "depth"], np.arange(20.0)),  # scattered stations
        (["lat", "lon", "depth"], np.arange(20.0) % 2),  # two sections
        (["time", "lat", "lon", "depth"], np.arange(20.0) % 5),
    ],
)
def test_stations_with_an_index_of_places_count_alike(sea, levels, longitudes):
    casts = sea[["temperature", "salinity"]].isel(lon=0, drop=True)
    casts = casts.rename_dims(lat="cast").drop_indexes("lat")
    casts = casts.assign_coords(lon=("cast", longitudes), time=np.datetime64("2000"))
    rows = casts.stack(row=("cast", "depth"), create_index=False)
    rows = rows.assign_coords(time=rows.time.broadcast_like(rows.lat))
    rows = rows.set_index(row=levels)
    table = rows.watermass.summary((rows.temperature > 10).astype("int32"))
    assert table.weighted_by == "number"
