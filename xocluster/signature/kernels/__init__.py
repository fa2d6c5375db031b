"""Arrays in and arrays out, with no xarray.

paths.py    cuts profiles to a range of pressure, and takes their signatures
lie.py      turns signatures into log-signatures and back; it needs no numba
mixture.py  holds the inner loops of expectation-maximisation
"""
