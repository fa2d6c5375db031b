"""Grouping the steps of many profiles into the layers that they share.

casts.py     finds each profile's instrument, its order in time, and its direction
peaks.py     shifts one instrument's profiles in salinity, and finds its layers as peaks
linking.py   parts the waters, joins the instruments' layers, and labels the samples
"""
