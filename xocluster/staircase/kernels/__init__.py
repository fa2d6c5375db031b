"""Arrays in and arrays out, with no xarray.

profiles.py         finds flats and running means, and lays profiles on one another
neighbours.py       builds a k-d tree, and finds each point's core distance
planar_hdbscan.py   builds the spanning tree, and takes the clusters from it
"""
