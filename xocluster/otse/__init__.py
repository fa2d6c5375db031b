"""Three-dimensional temperature structures, from a contrast index and DBSCAN.

field/         reads a variable of a grid or of profiles, as a lattice at each step
candidates.py  gives the contrast index (Eqs. 2 and 3), and its threshold (Eq. 7)
structures.py  joins the candidates by DBSCAN, sweeps its options, and takes labels back
measures.py    measures whole structures (`summary`), and follows them in time (`track`)
surfaces.py    maps a structure's top and bottom, and the conventional thermocline's
kernels/       works out the index, DBSCAN, a column's layers and the sigmoid's fit
"""

from xocluster.otse.accessor import OtseAccessor
