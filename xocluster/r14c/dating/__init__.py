"""From radiocarbon dates to calendar ages, on any curve.

measurements.py   takes dates and curves as users give them; `delta_r`, and its curve
calibration.py    `calibrate`: each date's probabilities, and the table of its ages

Their defaults, such as the percentiles, are in ../options.py.
"""
