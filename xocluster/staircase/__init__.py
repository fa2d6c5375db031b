"""Thermohaline staircase layers, found in each profile and linked across them.

hydrography.py     reads the profiles, and puts either route's labels back on them
steps.py           finds each profile's mixed layers, and the heat flux between them
layers/            the default route: groups those steps into layers that profiles share
anomaly.py         the paper's feature space, and the test that its clusters are mixed
hdbscan_route.py   the paper's route: HDBSCAN on that space, and the sweep of settings
tables/            steps and layers by profile, the summary (Eq. 3.2, 3.3), and trends
"""

from xocluster.staircase.accessor import StaircaseAccessor
