"""Regimes of profiles, from path signatures and a Gaussian mixture.

features.py        chooses a range of pressure, and takes the signature of each path
mixture/           scales those features, counts and fits the regimes, and labels them
summary.py         gives each regime's share, seasons and percentile profiles
reconstruction.py  gives profiles for features or centroids (Appendix B), or at random
plots.py           draws the regimes, and the commutators of the paper's Fig. 2
options.py         holds the defaults, and the scale and letter of each path variable
kernels/           does the arithmetic, on plain arrays
"""

from xocluster.signature.accessor import SignatureAccessor
