"""The cells of maps and sections."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from xocluster.plotting import Panel


def test_a_section_is_sorted_and_reaches_no_higher_than_the_surface():
    values = xr.Variable(("y", "z"), [[1.0, 2, 3], [4, 5, 6]])
    north, depth = xr.Variable("y", [20.0, 10]), xr.Variable("z", [0.0, 30, 10])
    panel = Panel.section(values.sizes, north, xr.Variable((), 5.0), depth)
    mesh = panel.fill(Figure().subplots(), panel.arrange(values))
    np.testing.assert_array_equal(mesh.get_array(), [[4, 1], [6, 3], [5, 2]])
    np.testing.assert_array_equal(mesh.get_coordinates()[0, :, 0], [5, 15, 25])
    np.testing.assert_array_equal(mesh.get_coordinates()[:, 0, 1], [0, 5, 20, 40])


def test_a_cell_across_the_seam_is_left_blank():
    east, north = np.meshgrid([160.0, 170, -180, -170], [0.0, 10])
    panel = Panel(east, north, ("Longitude (°E)", "Latitude (°N)"))
    mesh = panel.fill(Figure().subplots(), np.ones(east.shape))
    np.testing.assert_array_equal(mesh.get_array().mask, east == -180)
