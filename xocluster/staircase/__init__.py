"""Thermohaline staircase layers, found in each profile and linked across them.

By default ``steps`` finds the mixed layers, ``casts`` and ``directions`` describe the
profiles, and ``linking`` groups the steps by their ``shifts`` and ``peaks``, and then
across ``instruments``. On the paper's route ``features`` takes the anomaly,
``hdbscan_route`` clusters it, ``mixing`` tests the clusters, and ``sweep`` scores the
settings. From ``layers`` come ``summary`` (Eq. 3.3), its ``lateral`` ratios (Eq. 3.2),
``by_profile`` and ``trends``.
"""

from xocluster.staircase.accessor import StaircaseAccessor
