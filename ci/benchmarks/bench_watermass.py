"""`.watermass` beside pyompa and scikit-learn, with nine water masses."""

import contextlib
import io
import tempfile
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

import xocluster as xoc
from xocluster.watermass.forest.model import feature_rows
from xocluster.watermass.options import Options

from harness import measure, real

WEIGHTS = np.array([24, 24, 7, 2, 2, 2.0])
RATIOS = np.array([[0, 0, -155 * r / 106, 16 * r / 106, 1, 0] for r in (66, 209)])


def table():
    """The sample's five masses, and four more that lie near their mixtures."""
    five = xoc.samples.end_members().to_dataframe().set_index("water_mass")
    offsets = np.random.default_rng(0).normal(0, 0.1, (4, 6)) * five.std().to_numpy()
    four = (five.rolling(2).mean().dropna() + offsets).add_prefix("near ", axis=0)
    return pd.concat([five, four])


def solver(is_ours, n_bottles):
    rows = pd.read_csv(real("bottles", "bottles_south30S.csv")).query("complete == 1")
    ds = rows.iloc[np.arange(n_bottles) % len(rows)].reset_index().to_xarray()
    members = pd.read_csv(real("bottles", "end_members_test.csv"), index_col=0)
    members = members.rename_axis("water_mass")
    rows = ds.to_dataframe()[members.columns]
    weights = WEIGHTS / members.std().to_numpy()
    ds.isel(index=slice(9)).watermass.fractions(end_members=members)

    def with_pyompa():
        import pyompa

        terms = [dict(zip(members.columns[2:5], r[2:5], strict=True)) for r in RATIOS]
        with contextlib.redirect_stdout(io.StringIO()):
            pyompa.OMPAProblem(
                obs_df=rows,
                param_names=list(members.columns),
                convertedparam_groups=[pyompa.ConvertedParamGroup("p", terms, False)],
                param_weightings=dict(zip(members.columns, weights, strict=True)),
                endmembername_to_usagepenaltyfunc={},
            ).solve(members.reset_index(), "water_mass", batch_size=500)

    def ours():
        ds.watermass.fractions(end_members=members)

    return ours if is_ours else with_pyompa


def omp():
    """Real GO-SHIP bottles, repeated where there are too few."""
    own = measure("`fractions`, 2,000 bottles", solver, True, 2000)
    measure("pyompa", solver, False, 2000, against=own)
    measure("`fractions`, 200,000 bottles", solver, True, 200_000, against=own)


def training_data():
    bottles = xoc.samples.bottles(n_stations=96).drop_dims("source")
    return bottles, bottles.watermass.fractions(end_members=table())


def real_training_data():
    rows = pd.read_csv(real("bottles", "bottles_south30S.csv")).query("complete == 1")
    members = pd.read_csv(real("bottles", "end_members_test.csv"), index_col=0)
    bottles = rows.to_xarray()
    members = members.rename_axis("water_mass")
    return bottles, bottles.watermass.fractions(end_members=members)


def features(ds):
    wanted = list(Options.predictors)
    columns = xr.broadcast(*map(xoc.resolve(ds, *wanted).__getitem__, wanted))
    order = max((each.dims for each in ds.values()), key=len)
    rows = np.column_stack([each.transpose(*order).values.ravel() for each in columns])
    return feature_rows(wanted, rows[~np.isnan(rows).any(axis=1)])


def plain_forests(bottles, mix):
    """The paper's five, each with a fold left out, on all the threads allowed."""
    from sklearn.ensemble import RandomForestRegressor

    known, fractions = features(bottles), mix.fraction.values
    known, fractions = known[~mix.poor_fit], fractions[~mix.poor_fit]
    fold = np.random.default_rng(0).permutation(len(known)) % 5
    options = {"max_depth": 16, "n_jobs": dask.config.get("num_workers", -1)}
    return [
        RandomForestRegressor(30, **options).fit(known[fold != i], fractions[fold != i])
        for i in range(5)
    ]


def predictor(is_ours):
    bottles, mix = real_training_data()
    grid = xr.load_dataset(real("grids", "levitus_climatology.cdf"))
    grid = grid.sel(YAXLEVITR=slice(None, -30))
    if is_ours:
        model = bottles.watermass.fit(mix)
        return lambda: grid.watermass.predict(model, extrapolate=True).fraction.shape
    peers, wanted = plain_forests(bottles, mix), features(grid)
    return lambda: np.var([peer.predict(wanted) for peer in peers], axis=0).shape


def forest():
    """Forests of GO-SHIP bottles, on Levitus south of 30°S, with one thread."""
    own = measure("`predict`, 256,865 cells", predictor, True, threads=1)
    measure("scikit-learn's predict alone", predictor, False, against=own, threads=1)


def trainer(route):
    bottles, mix = real_training_data()
    on = bottles.watermass
    return {
        "fit": lambda: on.fit(mix).n_samples,
        "validate": lambda: on.validate(mix, groups="section").sizes["group"],
        "peer": lambda: len(plain_forests(bottles, mix)),
    }[route]


def training():
    """Training those forests. `fit` grows 80 more trees for its limits."""
    for threads, said in ((1, "one thread"), (2, "two threads")):
        on = {"threads": threads}
        peer = measure(f"scikit-learn, 150 trees, {said}", trainer, "peer", **on)
        measure("`fit`, 230 trees", trainer, "fit", against=peer, **on)
        measure("`validate`, by section", trainer, "validate", against=peer, **on)


def spread():
    bottles, _ = real_training_data()
    members = pd.read_csv(real("bottles", "end_members_test.csv"), index_col=0)
    options = {
        "end_members": members.rename_axis("water_mass"),
        "spread": {"oxygen": 5},
    }
    return lambda: bottles.watermass.uncertainty(**options).fraction_std.shape


def uncertainty():
    """The GO-SHIP bottles, with nine water masses."""
    measure("`uncertainty`, 100 draws of 18,477 bottles", spread, threads=1)


def to_disk(n_months):
    bottles, mix = training_data()
    model = bottles.watermass.fit(mix)
    month = xoc.samples.monthly_grid(n_months=1, resolution=0.5).drop_dims("source")
    grid = month.chunk().isel(time=0, drop=True).expand_dims(time=np.arange(n_months))
    grid = grid.chunk(time=1).assign_coords(
        time=xr.date_range("2020", periods=n_months, freq="MS")
    )

    def work():
        with tempfile.TemporaryDirectory() as folder:
            grid.watermass.predict(model).to_netcdf(Path(folder, "fractions.nc"))

    return work


def months():
    """Lazy prediction on a synthetic grid, to show that memory hardly grows."""
    own = measure("predict to NetCDF, 6 months of 340,000 cells", to_disk, 6, repeats=1)
    measure("30 months", to_disk, 30, against=own)


def by_density(is_ours, n_copies):
    """GP15's thermocline samples, repeated, with its table of 2,470 rows."""
    folder = real("bottles")
    rows = pd.read_csv(folder / "gp15_thermocline.csv")
    rows = pd.concat([rows] * n_copies, ignore_index=True)
    members = pd.read_csv(folder / "gp15_thermocline_end_members.csv")
    weights = dict(zip(members.columns[2:], (140, 100, 30, 20, 10, 20), strict=True))
    ds = rows.to_xarray()

    def ours():
        ds.watermass.fractions(end_members=members, weights=weights, standardize=False)

    def with_pyompa():
        import pyompa

        vars(np)["NaN"] = np.nan  # which pyompa needs, and NumPy 2 has dropped
        terms = [
            dict(zip(("oxygen", "nitrate", "phosphate"), ratios[2:5], strict=True))
            for ratios in RATIOS
        ]
        with contextlib.redirect_stdout(io.StringIO()):
            pyompa.ThermoclineArrayOMPAProblem(
                "sigma0",
                22.0,
                26.8,
                0.01,
                rows,
                param_names=list(weights),
                convertedparam_groups=[pyompa.ConvertedParamGroup("p", terms, False)],
                param_weightings=weights,
            ).solve(dict([*members.groupby("name")]))

    ours()
    return ours if is_ours else with_pyompa


def density():
    """End members by density, on GP15's real bottles."""
    own = measure("`fractions`, 130 bottles", by_density, True, 1)
    measure("pyompa's thermocline array", by_density, False, 1, against=own)
    measure("`fractions`, 13,000 bottles", by_density, True, 100, against=own)


def streaming(call, n_months):
    month = xoc.samples.monthly_grid(n_months=1, resolution=1).chunk()
    month = month.true_fraction.astype("f4").isel(time=0, drop=True)
    time = xr.date_range("2004", periods=n_months, freq="MS")
    wobble = np.random.default_rng(0).normal(1, 0.01, n_months).astype("f4")
    fraction = month * xr.DataArray(wobble, {"time": time}).chunk(time=1)
    ds = fraction.transpose("time", ...).to_dataset(name="fraction")

    def work():
        if call == "trend":
            ds.watermass.trend()
        else:
            with tempfile.TemporaryDirectory() as folder:
                ds.watermass.inventory().to_netcdf(Path(folder, "inventory.nc"))

    return work


def through_time():
    """Synthetic monthly fractions of five masses."""
    for call in ("inventory", "trend"):
        own = measure(f"{call}, 60 months of 86,000 cells", streaming, call, 60)
        measure("240 months", streaming, call, 240, against=own)
        measure("960 months", streaming, call, 960, against=own)


def comparer(n_stations):
    bottles = xoc.samples.bottles(n_stations=n_stations).drop_dims("source")
    mix = bottles.watermass.fractions(end_members=table())
    periods = {"early": (2005, 2010), "late": (2015, 2020)}
    return lambda: bottles.watermass.change(mix, **periods, groups="section")


def change():
    """Synthetic repeat sections, with their offsets and limits."""
    own = measure("`change`, 12 stations a cruise", comparer, 12)
    measure("48 stations", comparer, 48, against=own)
    measure("192 stations", comparer, 192, against=own)


COMPARISONS = [
    omp,
    density,
    change,
    forest,
    training,
    uncertainty,
    months,
    through_time,
]
