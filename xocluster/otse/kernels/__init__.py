"""Arrays in and arrays out, with no xarray.

contrast.py        the index, the vertical gradient, and the local threshold's sums
lattice_dbscan.py  DBSCAN on a lattice
columns.py         a structure's top and bottom in each column, and the sigmoid's fit
                   to a thinned profile
"""
