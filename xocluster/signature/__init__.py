"""Regimes of profiles, from path signatures and a Gaussian mixture.

features.py        chooses a range of pressure, and takes the signature of each path
mixture/           scales those features, counts and fits the regimes, and labels them
regimes.py         joins labels to their profiles again, for tables and figures
summary.py         gives each regime's percentiles, and shares.py its share and limits
reconstruction.py  gives profiles for features or centroids (Appendix B), or at random
kernels/           cuts paths, takes their signatures, and runs the mixture's loops

options.py also holds the scale and letter of each path variable.
"""

from xocluster.signature.accessor import SignatureAccessor
