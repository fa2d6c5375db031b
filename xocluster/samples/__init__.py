"""Synthetic data with known truth, for trying out and testing each method.

ctd_profiles.py   `staircase` for .staircase, and `profiles` for .signature
mixed_waters.py   `end_members`, `bottles` and `monthly_grid` for .watermass
model_fields.py   `thermocline` for .otse; `atmosphere` and `reservoir_ages` for .r14c
describing.py     the metadata and the limit on size that all of them share
"""

from xocluster.samples.ctd_profiles import profiles, staircase
from xocluster.samples.mixed_waters import bottles, end_members, monthly_grid
from xocluster.samples.model_fields import atmosphere, reservoir_ages, thermocline

__all__ = [
    "atmosphere",
    "bottles",
    "end_members",
    "monthly_grid",
    "profiles",
    "reservoir_ages",
    "staircase",
    "thermocline",
]
