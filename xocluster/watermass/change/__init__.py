"""How the water masses change: between two cruises, and through a grid's times.

sections.py   compares two periods of a section, with limits from the cruises' offsets
inventory.py  adds a grid's fractions up to thicknesses and volumes
trend.py      gives each series' slope; ../kernels/regression.py works out its limits
"""
