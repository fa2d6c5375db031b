"""Arrays in and arrays out, with no xarray.

paths.py    cuts profiles to a range of pressure, and takes their signatures
lie.py      turns signatures into log-signatures and back; it needs no numba
centres.py  finds compact groups by weighted k-means
mixture.py  holds the inner loops of expectation-maximisation
"""
