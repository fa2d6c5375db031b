"""
Signature: the paper's study
============================

Follow Sugiura (2021) on synthetic floats: choose the number of regimes, see what parts
them, and turn the model back into profiles.
"""

import matplotlib.pyplot as plt
import numpy as np

import xocluster as xoc

argo = xoc.samples.profiles()
span = (0, 2000)  # dbar
as_the_paper = {"pressure_range": span, "covariance": "full", "by_area": False}

# %%
# Choose the number of regimes
# ----------------------------
# The paper takes the least BIC, a score of misfit with a charge for each parameter.

scores = argo.signature.sweep(n_clusters=range(2, 8), restarts=3, **as_the_paper)
argo.signature.plot(scores, "bic")

# %%
# Map them
# --------
# The right panel shows two terms of the signature. Each is twice the area between a
# profile and the straight line that joins its ends.

model = argo.signature.fit(n_clusters=int(scores.bic.idxmin()), **as_the_paper)
regime = argo.signature.cluster(model=model)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
argo.signature.plot(regime, "map", left)
argo.signature.plot(regime, "commutators", right)
print(f"Mean robustness: {argo.signature.robustness(model).mean():.2f}")

# %%
# Look at each regime
# -------------------
# As in the paper's Figs. 5 to 11, each row has a regime's places, bright in the
# northern summer and dark otherwise, and some of its profiles about its centre.

centres = model.signature.reconstruct()
is_summer = argo.time.dt.month.isin([4, 5, 6, 7, 8, 9])
figure, rows = plt.subplots(
    model.n_clusters,
    2,
    figsize=(9, 11),
    sharex="col",
    sharey="col",
    layout="constrained",
)
for number, (places, curves) in enumerate(rows):
    is_member = (regime == number).values
    members, centre = argo.isel(profile=is_member), centres.sel(cluster=number)
    shades = np.where(is_summer[is_member], "orange", "navy")
    places.scatter(members.longitude, members.latitude, s=4, c=shades)
    places.set(ylabel="Latitude (°N)", title=f"Regime {number}")
    curves.plot(members.salinity[::10].T, members.temperature[::10].T, c="0.8", lw=0.5)
    curves.plot(centre.practical_salinity, centre.temperature, color="black")
    curves.set_ylabel("Temperature (°C)")
places.set_xlabel("Longitude (°E)")
curves.set_xlabel("Practical salinity")

# %%
# Turn the model into profiles
# ----------------------------
# ``reconstruct`` gives each regime's central profile, and ``sample`` draws new ones.

drawn = model.signature.sample(60)
figure, ax = plt.subplots(layout="constrained")
ax.plot(drawn.temperature.T, drawn.pressure, color="0.8", linewidth=0.6)
ax.plot(centres.temperature.T, centres.pressure, color="black")
ax.set(xlabel="Temperature (°C)", ylabel="Pressure (dbar)", ylim=span[::-1])
ax.set_title("Central profiles (black) and random ones (grey)")

# %%
# A profile's own features give it back closely.

first = argo.isel(profile=[1])
rebuilt = model.signature.reconstruct(first.signature.features(pressure_range=span))
figure, ax = plt.subplots(layout="constrained")
ax.plot(first.temperature[0], first.pressure[0], label="Measured")
ax.plot(rebuilt.temperature[0], rebuilt.pressure, "--", label="From its signature")
ax.set(xlabel="Temperature (°C)", ylabel="Pressure (dbar)", ylim=span[::-1])
ax.legend()
