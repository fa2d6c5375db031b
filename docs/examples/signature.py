"""
Signature: a first look
=======================

Sort float profiles into regimes, and apply the saved model to other floats.
:doc:`../signature` explains the method.
"""

import matplotlib.pyplot as plt
import xarray as xr

import xocluster as xoc

argo = xoc.samples.profiles()  # synthetic; or xoc.open_argo("dac/*/*/*_prof.nc")
argo.signature.fit().to_netcdf("mixture.nc")

model = xr.load_dataset("mixture.nc")
others = xoc.samples.profiles(seed=1)
regime = others.signature.cluster(model=model)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
figure.suptitle("Regimes of synthetic float profiles")
others.signature.plot(regime, "map", left)
others.signature.plot(regime, "profiles", right)

# %%
# ``summary`` counts each regime's profiles. The model's ``stability`` says how often
# a resample of the floats gives the same number of regimes.

print(others.signature.summary(regime)[["n_samples", "share"]].to_dataframe().round(2))
print("Stability:", model.attrs["stability"])
