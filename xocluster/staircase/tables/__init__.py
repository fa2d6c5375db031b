"""The tables of steps, and of the layers of either route.

by_profile.py   joins labels to profiles, and measures each step or layer in each
summary.py      gives a row for each layer, with its lateral density ratios
trends.py       fits each layer's change per year, across deployments
"""
