"""How much of each water mass there is, and how that changes.

sections.py   late minus early fractions along repeat sections, with their limits
offsets.py    the cruises' offsets and noise, from which those limits come
inventory.py  each mass's thickness and volume on a grid
trend.py      linear trends through time
"""
