"""
Staircase: the paper's study
============================

Follow Schee et al. (2024) on a synthetic record, and then go on to trends over years.
"""

import matplotlib.pyplot as plt

import xocluster as xoc

itp = xoc.samples.staircase(n_layers=16)
span = (34.2, 34.44)  # the salinities of the staircase

# %%
# Choose the least size of a layer
# --------------------------------
# Too few points split layers, and too many merge them. Look for a range over which the
# number of layers is steady.

scores = itp.staircase.sweep(min_points=range(50, 700, 50), salinity_range=span)
itp.staircase.plot(scores, "sweep")

# %%
# Cluster
# -------
# HDBSCAN sees salinity, and temperature less its running mean. There each layer is a
# narrow, dense streak.

layer = itp.staircase.cluster(min_points=250, salinity_range=span)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
itp.staircase.plot(layer, "anomaly", left)
itp.staircase.plot(layer, "ts", right)

# %%
# Measure the layers
# ------------------
# The lateral density ratio compares the changes of salinity and temperature along a
# layer. It is +1 where they cancel in density, and these layers were made with −1.
# ``_lower`` and ``_upper`` are its 95% limits.

table = itp.staircase.summary(layer)
columns = [
    "pressure",
    "thickness",
    "lateral_density_ratio",
    "lateral_density_ratio_lower",
    "lateral_density_ratio_upper",
    "outlier",
]
print(table[columns].to_dataframe().round(2).to_string())
itp.staircase.plot(layer, "outliers")

# %%
# Follow them over the years
# --------------------------
# The default method keeps one numbering across deployments. The synthetic layers sink
# by 2 dbar a year.

years = xoc.samples.staircase(n_deployments=12, n_profiles=30, n_layers=8)
change = years.staircase.trends(years.staircase.cluster())
print(change[["pressure", "pressure_lower", "pressure_upper"]].to_dataframe().round(2))
years.staircase.plot(change, "trends")
