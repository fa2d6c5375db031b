"""Stated sizes are used while they are the cells', and no longer."""

import dask
import numpy as np
import pytest
import xarray as xr

from xocluster import InputError
from xocluster.cf import Resolver
from xocluster.geometry import EARTH_RADIUS, find_grid

EVEN = np.arange(0, 401.0, 20)
STRETCHED = np.r_[0, np.cumsum(10 * 1.15 ** np.arange(20))]
ROWS, COLUMNS = np.arange(10, 41.0), np.arange(100, 125.0)
# Three times as fine about the equator, as many climate models are.
REFINED = np.r_[-20:-3, np.arange(-9, 9) / 3, 3:21]
MODELS = {
    "linked": lambda area, dz: {"tile": area, "box": area * dz},
    "volcello": lambda area, dz: {"volcello": area * dz},
    "thkcello": lambda area, dz: {"areacello": area, "thkcello": dz},
    "NEMO": lambda area, dz: {"e1t": area / 1e5, "e2t": 0 * area + 1e5, "e3t": dz},
    "ROMS": lambda area, dz: {"pm": 1e5 / area, "pn": 0 * area + 1e-5},
    "MITgcm": lambda area, dz: {"rA": area, "drF": dz.max(area.dims)},
}


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def box(faces=STRETCHED, rows=ROWS):
    """A sea that states no sizes, with the areas and thicknesses of its cells."""
    coords = {"depth": middles(faces), "lat": middles(rows), "lon": middles(COLUMNS)}
    temp = xr.DataArray(10.0, coords, list(coords))
    bands = EARTH_RADIUS**2 * np.radians(1) * np.diff(np.sin(np.radians(rows)))
    area = temp.lat.copy(data=bands) + 0 * temp.lon
    dz = temp.depth.copy(data=np.diff(faces)) + 0 * temp
    return xr.Dataset({"temp": temp}), area, dz


def stating(model, ds, area, dz):
    if model == "linked":
        ds = ds.assign(
            temp=ds.temp.assign_attrs(cell_measures="area: tile volume: box")
        )
    if model not in ("bounds", "edges"):
        return ds.assign(MODELS[model](area, dz))
    ds = ds.copy(deep=True)
    faces = np.r_[0, dz.max(area.dims).cumsum()]
    for dim, edges in {"depth": faces, "lat": ROWS, "lon": COLUMNS}.items():
        ds[dim].attrs[model] = f"{dim}_ends"
        pairs = ((dim, "side"), np.c_[edges[:-1], edges[1:]])
        ds[f"{dim}_ends"] = pairs if model == "bounds" else (f"{dim}_edge", edges)
    return ds


def volumes(ds):
    grid = find_grid(Resolver(ds, ["temperature"], None), "temperature")
    return (grid.areas * grid.thickness("depth")).transpose(*ds.temp.dims)


def respaced(dim, factor):
    def change(ds):
        steps = np.arange(ds.sizes[dim])
        nodes = np.interp(np.arange(0, steps[-1], factor), steps, ds[dim])
        return ds.interp({dim: nodes})

    return change


REGRIDDINGS = {
    **{
        f"{dim} x {factor}": respaced(dim, factor)
        for dim in ("depth", "lat", "lon")
        for factor in (0.5, 0.95, 1.05)
    },
    "even levels": lambda ds: ds.interp(depth=np.linspace(10, 380, 12)),
    "coarsened": lambda ds: ds.coarsen(lat=2, lon=2).mean(),
    "coarsened levels": lambda ds: ds.coarsen(depth=2).mean(),
    "thinned": lambda ds: ds.isel(lon=slice(None, None, 2)),
    "thinned northern rows": lambda ds: ds.isel(lat=np.r_[:18, 18:30:2]),
    "thinned levels": lambda ds: ds.isel(depth=slice(None, None, 3)),
    "thinned deep levels": lambda ds: ds.isel(depth=np.r_[:12, 12:20:2]),
    "three levels": lambda ds: ds.interp(depth=[0, 100, 200]),
    "one level far below": lambda ds: ds.interp(depth=[*ds.depth.values[:6], 350]),
    "standard levels": lambda ds: ds.isel(depth=[0, 2, 5, 11, 19]),
    "nearest rows": lambda ds: ds.reindex(lat=np.r_[11:39:1.1], method="nearest"),
    "more rows": lambda ds: ds.reindex(lat=np.r_[10.5:39:0.5]),
}
ABOUT_RIGHT = {
    "shifted": lambda ds: ds.interp({d: middles(ds[d].values) for d in ds.temp.dims}),
    "smoothed": lambda ds: ds.rolling(depth=3, lat=3, center=True).mean(),
    "smoothed from one side": lambda ds: ds.rolling(depth=3).mean(),
}


@pytest.mark.parametrize("change", REGRIDDINGS)
@pytest.mark.parametrize("model", [*MODELS, "bounds", "edges"])
def test_regridded_cells_have_the_sizes_of_their_grid(model, change):
    for faces in (EVEN, STRETCHED):
        new = REGRIDDINGS[change](stating(model, *box(faces)))
        ratios = (volumes(new) / volumes(new[["temp"]])).values
        # Sizes along an unchanged axis stay, and differ a little from the grid's guess.
        np.testing.assert_allclose(np.median(ratios), 1, rtol=0.006)
        np.testing.assert_allclose(ratios[1:-1], 1, rtol=0.006)


@pytest.mark.parametrize("change", ABOUT_RIGHT)
@pytest.mark.parametrize("model", [*MODELS, "bounds", "edges"])
def test_shifting_and_smoothing_keep_the_sizes_right(model, change):
    new = ABOUT_RIGHT[change](stating(model, *box()))
    is_sea = new.temp.notnull().variable
    ratios = (volumes(new) / volumes(new[["temp"]])).where(is_sea)[1:-1]
    np.testing.assert_allclose(ratios.fillna(1), 1, rtol=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_rows_that_only_the_tropics_lost_are_noticed(model):
    new = stating(model, *box(EVEN, REFINED)).interp(lat=np.arange(-19.5, 20))
    np.testing.assert_allclose(volumes(new), volumes(new[["temp"]]))


def partial_cells(ds, area, dz):
    floor = area.copy(data=np.random.default_rng(0).uniform(30, 900, area.shape))
    return ds, area, (floor - (dz.cumsum("depth") - dz)).clip(0, dz)


def flat_partial_floor(ds, area, dz):
    return ds, area, dz.where(dz.depth < dz.depth[-1], 0.4 * dz)


def wet_shares(ds, area, dz):
    """A winding channel, five cells wide, whose banks are partly dry."""
    off_axis = abs(ds.lon - 112 - 6 * np.sin(ds.lat / 4))
    return ds, area * (2.5 - off_axis).clip(0, 1), dz


def free_surface(ds, area, dz):
    """A high tide over the whole of a sea that is 20 m deep."""
    tide = 1.5 + 0.5 * np.sin(ds.lon / 3)
    scale = 20 / STRETCHED[-1]
    depth = {"depth": ds.depth.values * scale}
    dz = dz.assign_coords(depth) * scale * (1 + tide / 20)
    return ds.assign_coords(depth), area, dz


def vanishing_layers(ds, area, dz):
    """Each of the upper layers outcrops further north, and gives way to the next."""
    level = ds.depth.copy(data=np.arange(len(ds.depth)))
    bottom = dz.cumsum("depth") * (level - (ds.lat - 15) / 2).clip(0, 3) / 3
    return ds, area, bottom - bottom.shift(depth=1, fill_value=0)


def off_centre(share):
    def change(ds, area, dz):
        depth = {"depth": STRETCHED[:-1] + share * np.diff(STRETCHED)}
        return ds.assign_coords(depth), area, dz.assign_coords(depth)

    return change


TRUE_SIZES = {
    "partial cells": partial_cells,
    "a flat partial floor": flat_partial_floor,
    "wet shares": wet_shares,
    "a free surface": free_surface,
    "vanishing layers": vanishing_layers,
    "levels at their cells' tops": off_centre(0.0),
    "levels low in their cells": off_centre(0.8),
    "levels anywhere": off_centre(np.random.default_rng(1).uniform(0.2, 0.8, 20)),
}


@pytest.mark.parametrize("kind", TRUE_SIZES)
@pytest.mark.parametrize("model", ["linked", "volcello", "thkcello", "NEMO"])
def test_true_sizes_that_differ_from_the_grids_are_used(model, kind):
    ds, area, dz = TRUE_SIZES[kind](*box())
    ds = stating(model, ds, area, dz).assign(truth=(area * dz).transpose(*ds.temp.dims))
    for part in (ds, ds.isel(lat=slice(3, 20), depth=slice(None, None, -1))):
        is_wet = part.truth.values > 0
        np.testing.assert_allclose(
            volumes(part).values[is_wet], part.truth.values[is_wet]
        )


@pytest.mark.parametrize("kind", ["partial cells", "wet shares"])
@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_coasts_and_floors_do_not_hide_a_regridding(kind, factor):
    ds = stating("linked", *TRUE_SIZES[kind](*box()))
    new = respaced("lat", factor)(respaced("depth", factor)(ds))
    np.testing.assert_allclose(volumes(new), volumes(new[["temp"]]))


@pytest.mark.parametrize("model", ["linked", "thkcello", "MITgcm", "bounds"])
@pytest.mark.parametrize(
    "levels", [np.r_[5:12], np.r_[:6, 14:20], np.r_[7:9], np.r_[:4, 5:9, 10:20]]
)
def test_selected_levels_keep_their_sizes(model, levels):
    ds, area, dz = box()
    part = stating(model, ds, area, dz).isel(depth=levels)
    np.testing.assert_allclose(volumes(part), (dz * area).isel(depth=levels))


def test_summed_areas_are_right():
    ds, area, _ = wet_shares(*box(EVEN))
    summed = area.coarsen(lat=2, lon=2).sum()
    new = ds.coarsen(lat=2, lon=2).mean().assign(areacello=summed)
    is_wet = summed.values > 0
    np.testing.assert_allclose(
        volumes(new).values[0][is_wet], 20 * summed.values[is_wet]
    )


@pytest.mark.parametrize("width", [4, 6])
def test_a_sea_that_is_all_coast_goes_stale_too(width):
    ds = stating("thkcello", *box(EVEN))
    sea = ds.where(abs(ds.lon - 112 - 3 * np.sin(ds.lat / 6)) < width / 2)
    new = sea.isel(lat=slice(None, None, 2), lon=slice(None, None, 2))
    np.testing.assert_allclose(volumes(new), volumes(new[["temp"]]))


def test_a_free_surface_does_not_excuse_other_levels():
    ds, area, dz = box(np.arange(41.0))
    new = stating("thkcello", ds, area, dz * (1 + 1e-3 * np.sin(ds.lon)))
    new = new.interp(depth=np.arange(1, 9, 1.3))
    np.testing.assert_allclose(volumes(new), volumes(new[["temp"]]))


@pytest.mark.parametrize("has_stale_areas", [False, True])
def test_summed_volumes_over_a_rough_floor_are_right(has_stale_areas):
    ds, area, dz = partial_cells(*box())
    ds = ds.assign(areacello=area) if has_stale_areas else ds
    blocks = {"lat": 6, "lon": 6}
    summed = (area * dz).coarsen(blocks).sum().transpose(*ds.temp.dims)
    found = volumes(ds.coarsen(blocks).mean().assign(volcello=summed)).values
    np.testing.assert_allclose(found[summed > 0], summed.values[summed > 0])


def test_a_linked_area_that_is_missing_is_the_grids_and_one_of_zero_is_dry():
    ds, area, dz = box(EVEN)
    area = area.where(ds.lon > 101, 0)
    ds["tile"] = area.where(ds.lat % 2 < 1)
    ds.temp.attrs["cell_measures"] = "area: tile"
    expected = (dz * area).where(ds.tile.notnull(), dz * box(EVEN)[1])
    np.testing.assert_allclose(volumes(ds), expected)


def test_unclear_areas_are_refused_until_they_are_linked():
    ds, area, dz = box(EVEN)
    ds["areacello"] = area * np.random.default_rng(0).uniform(0.1, 0.7, area.shape)
    with pytest.raises(InputError, match=r"drop_vars\(\['areacello'\]\)"):
        volumes(ds)
    ds.temp.attrs["cell_measures"] = "area: areacello"
    np.testing.assert_allclose(volumes(ds), dz * ds.areacello)


@pytest.mark.parametrize("chunks", [{"depth": 3}, {"lat": 7, "lon": 5}])
@pytest.mark.parametrize("change", ["depth x 1.05", "thinned"])
def test_chunks_change_nothing_and_stay_lazy(chunks, change):
    ds, _, dz = partial_cells(*box())
    ds = REGRIDDINGS[change](ds.assign(thkcello=dz))

    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        lazy = volumes(ds.chunk(chunks))
    np.testing.assert_array_equal(lazy, volumes(ds))


@pytest.mark.parametrize("factor", [0.95, 1.05, 2])
def test_a_bent_grids_areas_go_stale_too(factor):
    y, x = xr.broadcast(*(xr.DataArray(np.arange(20.0), dims=dim) for dim in "yx"))
    ds = xr.Dataset({"temp": 10 + 0 * x.expand_dims(depth=[5.0, 15])})
    ds = ds.assign_coords(lat=30 + y / 2 + x / 5, lon=x / 2 - y / 5, x=x.x, y=y.y)
    ds["areacello"] = (
        0.29 * (EARTH_RADIUS * np.radians(1)) ** 2 * np.cos(np.radians(ds.lat))
    )
    np.testing.assert_allclose(volumes(ds)[0], 10 * ds.areacello)
    new = respaced("x", factor)(ds)
    np.testing.assert_array_equal(volumes(new), volumes(new[["temp"]]))


def test_corners_averaged_across_the_date_line_add_no_area(data):
    ds = xr.load_dataset(data / "grids/cmip6_cnrm_tos.nc").isel(time=0)
    ds = ds.assign_coords(x=np.arange(ds.sizes["x"]))
    shifted = ds.interp(x=middles(ds.x.values))
    grid = find_grid(Resolver(shifted, ["temperature"], None))
    globe = 4 * np.pi * EARTH_RADIUS**2
    assert grid.areas.sum() == pytest.approx(globe, rel=0.03)


def test_layers_with_depths_of_their_own_go_stale_too():
    ds, area, dz = box()
    random = np.random.default_rng(2)
    dz = dz.copy(data=random.gamma(1, 50, dz.shape) * (random.random(dz.shape) > 0.3))
    dz = (dz + 0.001).drop_vars("depth")
    middle = (dz.cumsum("depth") - dz / 2).assign_attrs(
        standard_name="depth", units="m"
    )
    ds = ds.drop_vars("depth").assign(thkcello=dz).assign_coords(z=middle)
    np.testing.assert_allclose(volumes(ds), dz * area)
    thinned = ds.isel(depth=slice(None, None, 2))
    np.testing.assert_array_equal(volumes(thinned), volumes(thinned[["temp"]]))


def test_a_corner_of_a_beta_plane_keeps_its_sizes(data):
    ds = xr.load_dataset(data / "grids/nemo_gyre_T.nc")
    mesh = xr.load_dataset(data / "grids/nemo_gyre_mesh_mask.nc").squeeze(drop=True)
    corner = ds.assign(e1t=mesh.e1t.variable, e2t=mesh.e2t.variable)
    corner = corner.isel(y=slice(15, 21), x=slice(26, 30))
    grid = find_grid(Resolver(corner, ["temperature"], None))
    np.testing.assert_allclose(grid.areas, 106e3**2)
    # Here the sea stands 0.8 m high, on a depth of 31 m.
    raised = ds.isel(y=slice(9, 17), x=slice(7, 13))
    grid = find_grid(Resolver(raised, ["temperature"], None))
    np.testing.assert_allclose(grid.thickness("deptht"), raised.e3t)


@pytest.mark.parametrize("change", ["coarsened", "thinned levels", "lat x 1.05"])
def test_linked_volumes_of_moving_layers_go_stale_too(change):
    ds, area, dz = box(EVEN)
    dz = dz * np.random.default_rng(0).uniform(0.85, 1.15, dz.shape)
    ds = stating("linked", ds, area, dz)
    np.testing.assert_allclose(volumes(ds), dz * area)
    new = REGRIDDINGS[change](ds)
    np.testing.assert_allclose(volumes(new).sum(), volumes(new[["temp"]]).sum(), 0.01)


def test_summed_areas_among_islands_are_right():
    ds, area, _ = box(EVEN)
    wet = area * (np.random.default_rng(0).random(area.shape) < 0.65)
    summed = wet.coarsen(lat=2, lon=2).sum()
    new = ds.coarsen(lat=2, lon=2).mean().assign(areacello=summed)
    is_wet = summed.values > 0
    np.testing.assert_allclose(
        volumes(new)[0].values[is_wet], 20 * summed.values[is_wet]
    )


def test_a_top_cell_may_hold_the_whole_free_surface():
    ds, area, dz = box(np.arange(21.0))
    dz = dz.where(dz.depth > 1, 0.3)
    np.testing.assert_allclose(volumes(ds.assign(thkcello=dz)), dz * area)


def test_two_levels_far_apart_go_stale_too():
    new = stating("thkcello", *box(EVEN)).isel(depth=[0, 10])
    np.testing.assert_allclose(volumes(new), volumes(new[["temp"]]))
