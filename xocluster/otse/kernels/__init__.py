"""Arrays in and arrays out, with no xarray.

contrast.py        the index, the vertical gradient, and the local threshold's sums
lattice_dbscan.py  DBSCAN on a lattice
columns.py         a structure's layers in a column, and thinning and fitting a profile
"""
