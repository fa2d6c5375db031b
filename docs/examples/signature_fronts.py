"""
Signature: fronts between regimes
=================================

Divide a synthetic circumpolar ocean into regimes, and find the fronts between them.

The I-metric is 1 less the lead of a profile's likeliest regime over the next. It is 0
within a regime, and 1 on a front. It is from Thomas, Jones, Faul, Mackie and Pauthenet
(2021), Defining Southern Ocean fronts using unsupervised classification, Ocean Science
17, doi:10.5194/os-17-1545-2021.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import xocluster  # noqa: F401

# The water warms toward the north, and most steeply across two meandering jets.
axes = {
    "depth": np.linspace(0, 1, 25) ** 2 * 1600,
    "latitude": np.arange(-68, -32, 0.5),
    "longitude": np.arange(0, 120, 0.5),
}
depth, north, east = (xr.DataArray(axis, {name: axis}) for name, axis in axes.items())
stream = north + 2.5 * np.sin(east / 9) + 1.5 * np.sin(east / 4 + north / 5)
warmth = np.tanh((stream + 56) / 3) + np.tanh((stream + 44) / 3) + (north + 50) / 15
sea = xr.Dataset(
    {
        "temperature": 2 + (6 + 2.2 * warmth) * np.exp(-depth / 700),
        "salinity": 34.7 + (0.2 * warmth - 0.3) * np.exp(-depth / 400),
    }
)

model = sea.signature.fit(n_clusters=3)
ranked = np.sort(sea.signature.probability(model), axis=-1)
robustness = sea.signature.robustness(model)
i_metric = robustness.copy(data=1 - (ranked[..., -1] - ranked[..., -2]))

# %%
# The I-metric shows where this model's fronts are. The robustness shows how far they
# would move in a fit to other profiles.

figure, (top, middle, bottom) = plt.subplots(3, figsize=(8, 8), layout="constrained")
figure.suptitle("A synthetic circumpolar ocean")
sea.signature.plot(sea.signature.cluster(model=model), "map", top)
for values, ax, label, colours in [
    (i_metric, middle, "I-metric", "Greys"),
    (robustness, bottom, "Robustness", "Greys_r"),
]:
    values.plot(x="longitude", ax=ax, cmap=colours, cbar_kwargs={"label": label})
    ax.set(xlabel="Longitude (°E)", ylabel="Latitude (°N)")
