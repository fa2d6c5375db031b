"""Grouping the steps of many profiles into the layers that they share.

casts.py     finds each profile's instrument, its order in time, and its direction
peaks.py     follows one instrument's layers from cast to cast, as peaks in salinity
linking.py   parts the waters, joins the instruments' layers, and labels the samples
"""
