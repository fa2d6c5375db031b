"""The variable to cluster, as a lattice of cells at each time or ensemble member.

variables.py  reads the values, and says what kind they are: units, floor and sign
fields.py     makes a `Field` of a grid or of scattered profiles, and maps work over it
lattice.py    holds what that work sees of one step's cells, as plain arrays
"""

from xocluster.otse.field.fields import Field, grid_of, read_field
from xocluster.otse.field.lattice import Footprint, Halo, Lattice
from xocluster.otse.field.variables import (
    LEAST_SHARE,
    held_kind,
    name_if_held,
    read_clustered,
)
