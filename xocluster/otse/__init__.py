"""Three-dimensional temperature structures, from a contrast index and DBSCAN.

field/         reads a variable of a grid or of profiles, as a lattice at each step
candidates.py  gives the contrast index (Eqs. 2 and 3), and its threshold (Eq. 7)
structures.py  joins the candidates by DBSCAN, sweeps its options, and takes labels back
measures.py    measures whole structures (`summary`), and follows them in time (`track`)
surfaces.py    makes maps of a structure's extent, and of the conventional thermocline
kernels/       works out the index, DBSCAN, the depths of tops and bottoms, and fits
"""

from xocluster.otse.accessor import OtseAccessor
