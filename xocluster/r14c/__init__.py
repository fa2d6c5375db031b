"""Regions of coherent radiocarbon reservoir age, and their calibration curves.

The steps of Mârza, Menviel and Skinner (2024), in the order that data takes them:

ages.py      reservoir ages, from whichever radiocarbon a Dataset holds (Eqs. 5 and 6)
records.py   irregular proxy records, put on common steps of time (section 4)
series.py    a series of ages for each cell or record, with short gaps bridged
regions/     clusters those series, and measures the regions (Figs. 3 to 12)
curves.py    a calibration curve for each region
dating/      `calibrate` and `delta_r`, which date samples on any curve
kernels/     distances, k-medoids and Ward's tree, compiled

accessor.py has the public methods, options.py their defaults, and plots.py the figures.
"""

from xocluster.r14c.accessor import R14cAccessor
