"""Every public call and plot, on synthetic samples of three sizes.

A family takes a size (0, 1 or 2), a function that may chunk its sample, and `done`,
which will hold the results of its earlier calls. It returns its calls by name. The
first word of a name is the method or function, and the second of a plot is its kind.
"""

import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

import xocluster as xoc

from harness import real


def plots(accessor, result, kinds, **options):
    """Calls that draw ``result()`` in each kind, and render the figure."""

    def draw(kind):
        accessor.plot(result(), kind, **options).figure.canvas.draw()
        plt.close("all")

    return {f"plot {kind}": partial(draw, kind) for kind in kinds.split()}


def staircase(size, chunk, done):
    """60, 300 and 3,000 casts of 590 levels."""
    ds = xoc.samples.staircase(n_profiles=(6, 30, 300)[size], n_deployments=10)
    ds = chunk(ds, profile=100)
    on = ds.staircase
    return {
        "resolve": lambda: xoc.resolve(ds),
        "cluster": on.cluster,
        "steps": on.steps,
        "census": on.census,
        "features": on.features,
        "summary": lambda: on.summary(done["cluster"]),
        "by_profile": lambda: on.by_profile(done["cluster"]),
        "trends": lambda: on.trends(done["cluster"]),
        "match_labels": lambda: xoc.match_labels(done["cluster"], done["cluster"]),
        "cluster hdbscan": lambda: on.cluster(min_points=100),
        "sweep": lambda: on.sweep(min_points=[60, 120]),
        **plots(on, lambda: done["cluster"], "ts profiles time steps shifted support"),
        **plots(on, lambda: done["cluster hdbscan"], "anomaly outliers"),
        **plots(on, lambda: done["trends"], "trends"),
        **plots(on, lambda: done["census"], "map"),
        **plots(on, lambda: done["sweep"], "sweep"),
    }


def signature(size, chunk, done):
    """100, 3,000 and 30,000 profiles of 100 levels."""
    ds = chunk(xoc.samples.profiles(n_profiles=(100, 3000, 30000)[size]), profile=1000)
    on = ds.signature
    planes = "commutators commutators_pt_st commutators_ps_st"
    return {
        "features": lambda: on.features(pressure_range=(0, 1900)),
        "fit": lambda: on.fit(n_clusters=5, pressure_range=(0, 1900)),
        "cluster auto": on.cluster,
        "cluster": lambda: on.cluster(model=done["fit"]),
        "probability": lambda: on.probability(done["fit"]),
        "robustness": lambda: on.robustness(done["fit"]),
        "log_likelihood": lambda: on.log_likelihood(done["fit"]),
        "summary": lambda: on.summary(done["cluster"]),
        "match_labels": lambda: xoc.match_labels(done["cluster"], done["cluster"]),
        "reconstruct": lambda: done["fit"].signature.reconstruct(done["features"]),
        "sample": lambda: done["fit"].signature.sample((10, 300, 3000)[size]),
        "sweep": lambda: on.sweep(n_clusters=[3, 5]),
        **plots(
            on, lambda: done["cluster"], f"map months profiles salinity ts {planes}"
        ),
        **plots(on, lambda: done["sweep"], "sweep bic"),
    }


def watermass_bottles(size, chunk, done):
    """2,900, 9,600 and 96,000 bottles."""
    ds = xoc.samples.bottles(n_stations=(15, 50, 500)[size])
    ds = chunk(ds.assign(year=ds.time.dt.year), bottle=3000)
    on, table = ds.watermass, xoc.samples.end_members()
    pairs = table[["potential_temperature", "practical_salinity"]]
    periods = {"early": (2005, 2010), "late": (2015, 2020), "groups": "section"}
    return {
        "fractions": lambda: on.fractions(end_members=table),
        "fractions bounds": lambda: on.fractions(end_members=table, bounds=True),
        "uncertainty": lambda: on.uncertainty(end_members=table, spread={"oxygen": 5}),
        "end_members": lambda: on.end_members(pairs, neighbours=100),
        "offsets": lambda: on.offsets(groups="year"),
        "cluster": lambda: on.cluster(done["fractions"]),
        "summary": lambda: on.summary(done["cluster"]),
        "change": lambda: on.change(done["fractions"], **periods),
        "fit": lambda: on.fit(done["fractions"], trees=3),
        "validate": lambda: on.validate(done["fractions"], groups="section", trees=3),
        **plots(on, lambda: done["cluster"], "ts map"),
        **plots(on, lambda: done["fractions"], "residuals"),
        **plots(on, lambda: done["fractions"], "section", water_mass="deep"),
        **plots(on, lambda: done["change"].isel(group=0), "change", water_mass="deep"),
    }


def watermass_grid(size, chunk, done):
    """36 months of 1,000, 14,000 and 140,000 cells."""
    bottles, table = xoc.samples.bottles(), xoc.samples.end_members()
    mix = bottles.watermass.fractions(end_members=table)
    forest = bottles.watermass.fit(mix, trees=3)
    ds = xoc.samples.monthly_grid(n_months=36, resolution=(10, 2.5, 0.8)[size])
    on = chunk(ds.drop_dims("source"), time=1).watermass
    periods = {"early": (2020, 2020), "late": (2022, 2022), "cells": 20}

    def with_gaps():
        fraction = done["predict"].fraction
        is_kept = np.random.default_rng(0).random(fraction.shape[:-1]) > 0.1
        return done["predict"].assign(fraction=fraction.where(is_kept[..., None]))

    return {
        "predict": lambda: on.predict(forest),
        "cluster": lambda: on.cluster(done["predict"]),
        "summary": lambda: on.summary(done["cluster"]),
        "inventory": lambda: on.inventory(done["predict"]),
        "trend": lambda: on.trend(done["predict"]),
        "trend gappy": lambda: on.trend(with_gaps()),
        "drift": lambda: on.drift(done["predict"], **periods, end_members=table),
        **plots(on, lambda: done["cluster"], "ts"),
        **plots(on, lambda: done["trend"].isel(depth=5), "trend", water_mass="deep"),
    }


def otse(size, chunk, done):
    """Three times of 46 levels: 8,000, 115,000 and 1,100,000 cells each."""
    ds = xoc.samples.thermocline(n_times=3, resolution=(2, 0.5, 0.158)[size])
    ds = chunk(ds[["temperature"]], time=1)
    on, one = ds.otse, ds.isel(time=0).otse

    def first():
        return done["cluster"].isel(time=0)

    return {
        "features": on.features,
        "threshold": on.threshold,
        "cluster": on.cluster,
        "cluster fronts": lambda: on.cluster(stencil="horizontal"),
        "cluster curvature": lambda: on.cluster(threshold="curvature"),
        "summary": lambda: on.summary(done["cluster"]),
        "surfaces": lambda: on.surfaces(done["cluster"]),
        "track": lambda: on.track(done["cluster"]),
        "match_labels": lambda: xoc.match_labels(done["cluster"], done["cluster"]),
        "thermocline": on.thermocline,
        "thermocline sigmoid": lambda: on.thermocline(method="sigmoid"),
        "mixed_layer": on.mixed_layer,
        "sweep": on.sweep,
        **plots(one, first, "section outlines comparison", longitude=180),
        **plots(one, first, "map", depth=100),
        **plots(one, first, "top bottom thickness surfaces body field floor cdf"),
        **plots(one, lambda: done["sweep"].isel(time=0), "sweep"),
    }


def r14c_run(size, chunk, done):
    """110 steps of 290, 4,600 and 46,000 cells; 1, 100 and 1,000 sites and dates."""
    ds = xoc.samples.reservoir_ages(resolution=(15, 3.75, 1.18)[size])
    on, air = chunk(ds, calendar_age=10).r14c, xoc.samples.atmosphere()
    random, n_sites = np.random.default_rng(0), (1, 100, 1000)[size]
    sea = ds.true_region.to_series().loc[lambda region: region >= 0]
    places = sea.sample(n_sites, random_state=0).index.to_frame(index=False)
    sites = {name: xr.DataArray(places[name].values, dims="site") for name in places}
    ages = xr.DataArray(random.uniform(11000, 16000, n_sites), dims="site")
    maps = "range_map variance_map offset_map"
    return {
        "reservoir_age": on.reservoir_age,
        "features": on.features,
        "cluster": on.cluster,
        "cluster connected": lambda: on.cluster(n_clusters=4, connected=True),
        "cluster kmeans": lambda: on.cluster(n_clusters=4, method="kmeans"),
        "cluster ward": lambda: on.cluster(n_clusters=4, method="ward"),
        "sweep": on.sweep,
        "summary": lambda: on.summary(done["cluster"]),
        "offsets": lambda: on.offsets(done["cluster"]),
        "locate": lambda: on.locate(done["cluster"], **sites),
        "curve": lambda: on.curve(done["cluster"], 0, atmosphere=air),
        "curve of sites": lambda: on.curve(**sites, atmosphere=air),
        "calibrate": lambda: xoc.calibrate(ages, 50, done["curve"]),
        "calibrate by site": lambda: xoc.calibrate(ages, 50, done["curve of sites"]),
        "delta_r": lambda: xoc.delta_r(ages / 20, 30, 1900, air),
        **plots(on, lambda: done["cluster"], "map series offset_density"),
        **plots(on, lambda: done["cluster"], "difference", other=ds.true_region),
        **plots(on, lambda: done["sweep"], "sweep"),
        **plots(on, lambda: done["offsets"], f"offsets {maps}"),
        **plots(on, lambda: done["curve"], "curve"),
        **plots(on, lambda: done["calibrate"].isel(site=0), "date"),
        **plots(on, lambda: done["calibrate"], "core"),
    }


def r14c_records(size, chunk, done):
    """3, 20 and 200 records of 50 dates."""
    random, record = np.random.default_rng(0), np.arange((3, 20, 200)[size]).repeat(50)
    dates = pd.DataFrame(
        {
            "record": record,
            "latitude": record % 60,
            "longitude": record,
            "calendar_age": random.uniform(5000, 21000, len(record)),
            "reservoir_age": random.normal(500, 100, len(record)),
        }
    ).to_xarray()
    on = chunk(dates.r14c.binned(), site=10).r14c
    return {
        "binned": chunk(dates, index=500).r14c.binned,
        "cluster": lambda: on.cluster(n_clusters=2, method="ward"),
        "linkage": on.linkage,
        **plots(on, lambda: done["cluster"], "records record_means dendrogram"),
    }


def files(size, chunk, done):
    """1, 100 and 1,000 small files, which are real but for the ITP's."""
    done["folder"] = tempfile.TemporaryDirectory()
    root = Path(done["folder"].name)
    bottles = pd.read_csv(real("bottles", "bottles_south30S.csv"))
    argo = real("argo", "R3901602_163.nc").read_bytes()
    levels = "".join(
        f"{p:6.1f} {p / 500 - 1.5:8.4f} {30 + p / 200:8.4f} 4\n" for p in range(10, 760)
    )
    for name in ("csv", "itp", "argo"):
        (root / name).mkdir()
    for i in range((1, 100, 1000)[size]):
        bottles[24 * i : 24 * i + 24].to_csv(root / "csv" / f"{i}.csv", index=False)
        (root / "itp" / f"itp1grd{i + 1:04}.dat").write_text(
            f"%ITP 1, profile {i + 1}: year day longitude(E+) latitude(N+) ndepths\n"
            f"2005 {10 + i / 4} -150.1 78.8 750\n"
            f"%pressure(dbar) temperature(C) salinity nobs\n{levels}%endofdat\n"
        )
        renamed = argo.replace(b"3901602", b"%d" % (3900000 + i))
        (root / "argo" / f"R{3900000 + i}_163.nc").write_bytes(renamed)
    return {
        "open_table": lambda: xoc.open_table(root / "csv"),
        "open_itp": lambda: xoc.open_itp(root / "itp"),
        "open_argo": lambda: xoc.open_argo(root / "argo"),
        "read_curve": lambda: xoc.read_curve(real("radiocarbon", "intcal20.14c")),
        "write_curve": lambda: xoc.write_curve(done["read_curve"], root / "out.14c"),
    }


FAMILIES = [
    staircase,
    signature,
    watermass_bottles,
    watermass_grid,
    otse,
    r14c_run,
    r14c_records,
    files,
]
