"""The default of `.staircase` on the real records in XOCLUSTER_TEST_DATA."""

import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

import xocluster as xoc

from harness import measure, real

# Every other deployment, by number. The default's constants were set on the first list.
DEVELOPED = [11, 35, 62, 68, 77, 84, 89, 99, 107, 109, 117, 123]
HELD_OUT = [21, 52, 65, 70, 79, 87, 97, 104, 108, 113, 118, 127]
ALL = sorted(DEVELOPED + HELD_OUT)


def record(number):
    (path,) = real("itp").rglob(f"itp{number}_*.nc")
    return xr.load_dataset(path).assign_coords(itp=number)


def joined(numbers):
    records = [record(number) for number in numbers]
    depth = max(each.sizes["level"] for each in records)
    return xr.concat(
        [each.pad(level=(0, depth - each.sizes["level"])) for each in records],
        "profile",
        coords="all",
    )


def salinities(itp):
    return np.atleast_1d(itp.staircase.cluster().attrs.get("layer_salinity", []))


def n_paired(one, other):
    """The layers that pair off within 0.003 in salinity."""
    gaps = abs(one[:, None] - other)
    pairs = linear_sum_assignment(np.where(gaps <= 0.003, gaps, 1e3))
    return (gaps[pairs] <= 0.003).sum()


def agreement(one, other):
    n_layers = len(one) + len(other)
    return 2 * n_paired(one, other) / n_layers if n_layers else np.nan


def trials(number):
    itp = record(number)
    place = np.arange(itp.sizes["profile"])
    whole = salinities(itp)
    sixth = salinities(itp.isel(profile=place % 12 < 2))
    halves = [salinities(itp.isel(profile=place % 4 // 2 == n)) for n in (0, 1)]
    offsets = np.random.default_rng(number).uniform(-0.04, 0.04, (len(place), 1))
    scrambled = itp.assign(salinity=itp.salinity.copy(data=itp.salinity + offsets))
    return {
        "layers": len(whole),
        "halves agree": agreement(*halves),
        "in a sixth": len(sixth),
        "of those in whole": n_paired(sixth, whole) / len(sixth)
        if len(sixth)
        else None,
        "scrambled": len(salinities(scrambled)),
        "median flux": itp.staircase.steps().heat_flux.median().item(),
    }


def repeatability():
    warnings.simplefilter("ignore", xoc.DataWarning)
    for title, numbers in [
        ("held out", HELD_OUT),
        ("developed on", DEVELOPED),
        ("outside the Canada Basin", [91, 92]),
    ]:
        table = pd.DataFrame([trials(number) for number in numbers], numbers)
        table.loc["mean"] = table.mean()
        print(f"{title}\n{table.round(3).to_string()}")


def across_deployments():
    for title, one, other in [
        ("held out against developed on", HELD_OUT, DEVELOPED),
        ("alternate halves of the held out", HELD_OUT[::2], HELD_OUT[1::2]),
        ("the first twelve against the last", ALL[:12], ALL[12:]),
    ]:
        one, other = salinities(joined(one)), salinities(joined(other))
        best = max(agreement(one + by, other) for by in np.linspace(-0.012, 0.012, 49))
        print(f"{title}: {len(one)} and {len(other)} layers agree at {best:.2f}")
    itp = joined(ALL)
    layer = itp.staircase.cluster()
    print(f"all: {layer.n_clusters} layers, and the median of their trends")
    print(itp.staircase.trends(layer).to_dataframe().median().to_string())


def against_the_paper():
    itp = record(2)
    up = itp.isel(profile=itp.profile % 2 == 1)
    span = {"salinity_range": (34.05, 34.75)}
    for title, ours, theirs in [
        ("the paper's settings", span, span | {"min_points": 170}),
        ("no settings", {}, {"method": "hdbscan"}),
    ]:
        ours, theirs = (
            up.staircase.cluster(**o).layer_salinity for o in (ours, theirs)
        )
        share = agreement(ours, theirs)
        print(f"{title}: {len(ours)} and {len(theirs)} layers agree at {share:.2f}")


def lateral_ratio():
    """How often its limits hold the truth, −1, on synthetic layers."""
    for fault, size, n in product(
        ("noise", "drift", "jump"), (5e-4, 1e-3, 2e-3), (20, 100)
    ):
        tables, drift = [], np.linspace(-1.7, 1.7, n)
        for seed in range(10):
            itp = xoc.samples.staircase(
                n_profiles=n, n_layers=10, seed=seed, spacing=0.5
            )
            noise = np.random.default_rng(seed).normal(size=n)
            faults = {"noise": noise, "drift": drift, "jump": np.sign(drift)}
            itp.salinity.values += size * faults[fault][:, None]
            tables.append(itp.staircase.summary("true_layer").to_dataframe())
        given = pd.concat(tables).dropna(subset="lateral_density_ratio")
        held = given.query(
            "lateral_density_ratio_lower <= -1 <= lateral_density_ratio_upper"
        )
        print(f"{fault} of {size}, {n} profiles: {len(held)} of the {len(given)} given")


def clustering(path, method):
    xoc.samples.staircase(n_profiles=20, n_layers=4).staircase.cluster(method=method)

    def work():
        with xr.open_dataset(path) as itp:
            layer = itp.staircase.cluster(method=method)
        return f"{layer.sizes['profile']} profiles, {layer.n_clusters} layers"

    return work


def speed():
    """The default staircase method, on real deployments."""
    with tempfile.TemporaryDirectory() as folder:

        def run(label, numbers, method="steps", against=None):
            joined(numbers).drop_encoding().to_netcdf(path := Path(folder, "itp.nc"))
            return measure(label, clustering, path, method, against=against)

        own = run("ITP65, from file to labels", [65])
        run("the same by HDBSCAN, choosing min_points", [65], "hdbscan", own)
        own = run("6 deployments", ALL[::4])
        run("12 deployments", ALL[::2], against=own)
        run("24 deployments", ALL, against=own)


COMPARISONS = [
    speed,
    repeatability,
    across_deployments,
    against_the_paper,
    lateral_ratio,
]
