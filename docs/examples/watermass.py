"""
Water masses: a first look
==========================

Solve the bottles of one section for their mixture of five water masses.
:doc:`../watermass` explains the method.
"""

import matplotlib.pyplot as plt

import xocluster as xoc

bottles = xoc.samples.bottles()  # synthetic; or xoc.open_table("cruise_hy1.csv")
bottles = bottles.isel(bottle=(bottles.section == "A") & (bottles.time.dt.year == 2008))
table = xoc.samples.end_members()  # or a DataFrame, or the path of a CSV file
print(table.drop_vars("water_mass").to_dataframe().to_string())

# %%
# Each bottle gets a fraction of each end member.

mix = bottles.watermass.fractions(end_members=table)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
figure.suptitle("Water masses in synthetic bottles")
bottles.watermass.plot(mix, "ts", left)
bottles.watermass.plot(mix, "section", right, water_mass="intermediate")

# %%
# Check the two flags before you use the fractions.

print(f"Poor fits: {mix.poor_fit.mean():.1%}; ambiguous: {mix.ambiguous.mean():.1%}")
print(mix.fraction.to_pandas().head().round(2))
