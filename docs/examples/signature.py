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
# ``summary`` gives each regime's share with its 95% limits. Its ``stability`` says how
# many of its profiles would keep their label in a fit to other floats.

table = others.signature.summary(regime)
print(table[["share", "share_lower", "share_upper", "stability"]].to_pandas().round(2))
