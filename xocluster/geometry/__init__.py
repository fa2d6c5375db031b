"""Where samples lie: profiles and casts, grids and their cells, and the sphere."""

from xocluster.geometry.casts import platform_columns
from xocluster.geometry.cell_sizes import cell_edges, level_bounds, stated_areas
from xocluster.geometry.columns import RESULT, Columns
from xocluster.geometry.grids import Grid, Plane, find_grid, find_plane, vertical_dim
from xocluster.geometry.joins import Fold
from xocluster.geometry.profiles import (
    GAP_GROWTH,
    SURFACE_GAP,
    Profiles,
    ProfileSource,
    as_profiles,
    find_profiles,
    require_room_to_sort,
)
from xocluster.geometry.sphere import EARTH_RADIUS, kilometres, places, unit_vectors
