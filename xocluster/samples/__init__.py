"""Synthetic data with known truth, for trying out and testing each method."""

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
