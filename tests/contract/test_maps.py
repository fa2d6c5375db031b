"""Every map draws its degrees on cartopy's axes."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

import xocluster as xoc

crs = pytest.importorskip("cartopy.crs")


def floats(ax):
    xoc.samples.profiles(n_profiles=60).signature.plot("true_regime", "map", ax)


def masses(ax):
    grid = xoc.samples.monthly_grid(n_months=1).isel(time=0, depth=5)
    grid.watermass.plot(grid.true_fraction, "map", ax)


def trends(ax):
    grid = xoc.samples.monthly_grid(n_months=30, resolution=10)
    trend = grid.watermass.trend(grid.watermass.inventory(grid.true_fraction).thickness)
    grid.watermass.plot(trend, "trend", ax, water_mass="bottom")


def structures(kind, **options):
    sea = xoc.samples.thermocline(resolution=2)
    return lambda ax: sea.otse.plot("true_structure", kind, ax, **options)


def regions(kind):
    def draw(ax):
        run = xoc.samples.reservoir_ages(resolution=20, n_times=4)
        shown = run.r14c.offsets("true_region") if "_" in kind else "true_region"
        other = {"other": "true_subregion"} if kind == "difference" else {}
        run.r14c.plot(shown, kind, ax, **other)

    return draw


MAPS = {
    "signature": floats,
    "watermass": masses,
    "trend": trends,
    "top": structures("top"),
    "otse": structures("map", depth=100),
    "outlines": structures("outlines", depth=100),
    **{kind: regions(kind) for kind in ("map", "difference", "range_map")},
}


def in_degrees(collection, ax):
    """The transform from what was drawn to the map's own metres."""
    is_dots = len(collection.get_offsets()) > 1
    to_pixels = (
        collection.get_offset_transform() if is_dots else collection.get_transform()
    )
    return to_pixels - ax.transData


@pytest.mark.parametrize("name", MAPS)
def test_a_map_is_projected(name):
    projection = crs.Robinson(central_longitude=150)
    ax = Figure().add_subplot(projection=projection)
    MAPS[name](ax)
    ax.figure.draw_without_rendering()
    expected = projection.transform_point(170, -40, crs.PlateCarree())
    drawn = [c for c in ax.collections if isinstance(c, QuadMesh) or c.get_paths()]
    # cartopy moves contours into its own metres when they are labelled.
    drawn = [artist for artist in drawn if not getattr(artist, "labelTexts", None)]
    assert drawn
    for collection in drawn:
        metres = in_degrees(collection, ax).transform([[170.0, -40.0]])
        np.testing.assert_allclose(metres, [expected])


@pytest.mark.parametrize("accessor", ["otse", "r14c"])
def test_land_stays_blank_where_cells_end_on_the_maps_edge(accessor):
    coords = {"lat": np.arange(-89.5, 90), "lon": np.arange(20.5, 380)}
    field = xr.DataArray(np.full((180, 360), 20.0), coords, ("lat", "lon"))
    field = field.where((abs(field.lat) > 30) | (abs(field.lon - 60) > 30))
    ds, labels = xr.Dataset({"temp": field, "r_age": field}), 0 * field
    figure, projection = Figure(), crs.Robinson()
    ax = figure.add_subplot(projection=projection)
    getattr(ds, accessor).plot(labels, "map", ax)
    (canvas := FigureCanvasAgg(figure)).draw()
    for east, is_land in ((60, True), (-100, False)):
        place = projection.transform_point(east, 10, crs.PlateCarree())
        x, y = ax.transData.transform(place).astype(int)
        assert (np.asarray(canvas.buffer_rgba())[-y, x].min() == 255) == is_land
