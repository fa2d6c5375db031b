"""
Structures: a first look
========================

Find the thermocline and an inversion in a grid of temperature. :doc:`../otse` explains
the method.
"""

import matplotlib.pyplot as plt

import xocluster as xoc

sea = xoc.samples.thermocline()  # synthetic; or any grid of temperature
structure = sea.otse.cluster()

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
figure.suptitle("Structures in a synthetic sea")
sea.otse.plot(structure, "outlines", left)
sea.otse.plot(structure, "bottom", right)

# %%
# ``summary`` has a row for each structure, the largest first. Its ``sign`` is −1 for a
# thermocline, and 1 for an inversion.

columns = ["sign", "top", "bottom", "mean_gradient", "volume"]
print(sea.otse.summary(structure)[columns].to_dataframe().to_string())

# %%
# ``surfaces`` gives maps of one structure's top, bottom and thickness.

sea.otse.surfaces(structure, cluster=0).to_netcdf("thermocline.nc")
