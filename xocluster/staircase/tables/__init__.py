"""The tables that are made from labels, of either route.

by_profile.py   joins labels to their profiles, and measures each layer in each profile
summary.py      gives a row for each layer, with its lateral density ratios
trends.py       fits each layer's change per year, across deployments
"""
