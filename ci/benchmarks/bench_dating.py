"""`calibrate` beside iosacal, and how often ranges on r14c's curves hold the truth.

The runs were computed for testing, and are no published simulation.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

import xocluster as xoc

from harness import measure, real

N_DATES = 10_000
BANDS = [-90, -65, -50, -20, 20, 50, 65, 90]  # of latitude


def path(name):
    return real("radiocarbon", name)


def measured(n):
    ages = np.random.default_rng(0).uniform(500, 40_000, N_DATES).round()[:n]
    return ages, (20 + ages / 200).round()


def ours(n, probability=False):
    ages, errors = measured(n)

    def work():
        found = xoc.calibrate(
            ages, errors, path("intcal20.14c"), probability=probability
        )
        return f"mean of the first 200 medians {found.median_age[:200].mean():.0f}"

    return work


def peer(n):
    import iosacal

    def work():
        dates = (
            iosacal.R(int(age), int(error), "").calibrate("intcal20")
            for age, error in zip(*measured(n), strict=True)
        )
        medians = [date.quantiles()[50] for date in dates]
        return f"mean of the first 200 medians {np.mean(medians[:200]):.0f}"

    return work


def speed():
    """`calibrate` on IntCal20, which iosacal rereads. One row keeps probabilities."""
    measure(f"xocluster, {N_DATES:,} dates", ours, N_DATES)
    measure("3,000 of them, with probabilities", ours, 3000, True)
    own = measure("xocluster, 500 of them", ours, 500)
    measure("iosacal in a loop, the same 500", peer, 500, against=own)


@cache
def run(name):
    return xr.load_dataset(path(f"computed_{name}_surface.nc")).sortby("time")


def sea_age(ds):
    return 8033 * (ds.time / 8267 - np.log1p(ds.delta14c / 1000))


def dates_from(ds, span, error, n=4000, n_cells=None):
    """Dates at random cells, with the laboratory's and IntCal20's errors."""
    random, air = np.random.default_rng(0), xoc.read_curve(path("intcal20.14c"))
    cells = sea_age(ds).stack(cell=("lat", "lon")).dropna("cell").reset_index("cell")
    # Each band of latitude gets as many, so that the small polar ones are measured.
    band = np.digitize(cells.lat, BANDS)
    odds = 1 / np.bincount(band)[band]
    chosen = random.choice(len(odds), n_cells or n, p=odds / odds.sum())
    picks = {
        "cell": np.resize(chosen, n),
        "time": random.choice(np.flatnonzero(ds.time.isin(ds.time.sel(time=span))), n),
    }
    true = cells.isel({k: xr.DataArray(v, dims="date") for k, v in picks.items()})
    noise = np.hypot(error, np.interp(true.time, air.calendar_age, air.error))
    return true + random.normal(0, noise)


def held(ages, error, curve, years, **offset):
    """Whether each 95.4% range holds the truth, its median's miss, and its width."""
    found = xoc.calibrate(ages, error, curve, probability=False, **offset)
    wide = found.sel(confidence=0.954)
    inside = (wide.interval_youngest <= years) & (years <= wide.interval_oldest)
    miss, width = abs(found.median_age - years), wide.oldest - wide.youngest
    return xr.Dataset({"held": inside.any("interval"), "miss": miss, "width": width})


def on_site_curves(source, ages, error):
    """Each date on its own site's curve, a few hundred sites at a time."""
    parts = []
    for _, own in ages.groupby(ages.date // 400):
        curves = source.r14c.curve(
            latitude=own.lat, longitude=own.lon, atmosphere=path("intcal20.14c")
        )
        parts.append(held(own, error, curves, own.time))
    return xr.concat(parts, "date")


def on_region_curves(source, ages, error):
    """Each date on the curve of its default region."""
    region = source.r14c.cluster()
    numbers = range(region.n_clusters)
    curves = source.r14c.curve(region, list(numbers), atmosphere=path("intcal20.14c"))
    each = [curves.sel(cluster=number, drop=True) for number in numbers]
    own = [each[n] for n in region.sel(lat=ages.lat, lon=ages.lon).values]
    return held(ages, error, own, ages.time)


def report(label, dates):
    bands = dates.held.groupby_bins("lat", BANDS).mean()
    print(
        f"{label:44} holds {dates.held.mean():.1%}, by band from the south "
        f"{(100 * bands.values).round(1)}; mean miss {dates.miss.mean():.0f}; width "
        f"{dates.width.median():.0f}",
        flush=True,
    )


def coverage():
    """The events run's dates, on site curves from wider cells or from other runs."""
    warnings.simplefilter("ignore", xoc.DataWarning)
    events, steady = run("events"), run("steady")
    whole, glacial = slice(500, 45_000), slice(15_000, 45_000)
    for span, error, about, source in [
        (whole, 40, "cells twice as wide", events.coarsen(lat=2, lon=2).mean()),
        (glacial, 60, "the steady run", steady),
        (glacial, 60, "both runs", xr.concat([steady, events], "run")),
    ]:
        ages = dates_from(events, span, error)
        report(f"events, on {about}", on_site_curves(source, ages, error))


def by_site():
    """A run's own dates on curves from its 500-year steps: 150 at each of 300 sites."""
    warnings.simplefilter("ignore", xoc.DataWarning)
    for name, span, error, thinning in [
        ("holocene", slice(100, 2200), 25, 50),
        ("events", slice(500, 45_000), 40, 5),
    ]:
        ages, sites = dates_from(run(name), span, error, 45_000, 300), []
        coarse, air = run(name).thin(time=thinning), path("intcal20.14c")
        for _, own in ages.groupby(ages.lat * 1000 + ages.lon):
            place = {"latitude": own.lat[0].item(), "longitude": own.lon[0].item()}
            curve = coarse.r14c.curve(**place, atmosphere=air)
            sites.append(held(own, error, curve, own.time))
        report(f"{name}, the site's curve", xr.concat(sites, "date"))
        shares = [site.held.mean() for site in sites]
        print(
            f"  at the worst site {min(shares):.1%}, and at 95% of the sites", end=" "
        )
        print(f"{np.quantile(shares, 0.05):.1%} or more")
        report("  the region's curve", on_region_curves(coarse, ages, error))


def records():
    """Each real record's dates, on the curve that the other records give its site.

    A date counts as held if the range comes within two errors of its calendar age, in
    quadrature; and as strictly held if the range holds that age itself.
    """
    warnings.simplefilter("ignore", xoc.DataWarning)
    table, air = pd.read_csv(path("derived_surface_records.csv")), path("intcal20.14c")
    # The curves reach beyond the dates, so that their ends cut no range short.
    options = {"atmosphere": air, "time_range": (1000, 26_000), "max_gap": 4000}
    binned, parts = table.to_xarray().r14c.binned(**options), []
    for name, own in table[table.calendar_age.between(5000, 21_000)].groupby("record"):
        place = {
            "latitude": own.lat.mean(),
            "longitude": own.lon.mean(),
            "atmosphere": air,
        }
        curves = {
            "the other records": binned.drop_sel(site=name).r14c.curve(**place),
            "Marine20": xoc.read_curve(path("marine20.14c")),
            "the events run": run("events").r14c.curve(**place, max_distance=2000),
        }
        for about, curve in curves.items():
            dated = xoc.calibrate(
                own.radiocarbon_age, own.radiocarbon_age_error, curve, probability=False
            )
            wide = dated.sel(confidence=0.954)
            miss = own.calendar_age - dated.median_age.values
            reach = np.where(
                miss > 0, wide.oldest - wide.median_age, wide.median_age - wide.youngest
            )
            scores = {
                "held": abs(miss) <= np.hypot(reach, 2 * own.calendar_age_error),
                "strictly": abs(miss) <= reach,
                "miss": abs(miss),
                "width": (wide.oldest - wide.youngest).values,
            }
            parts.append(own.assign(curve=about, **scores))
    dates = pd.concat(parts)
    columns = ["held", "strictly", "miss", "width"]
    for about, some in (
        ("All", dates),
        ("Atlantic and Indian", dates[dates.lon.between(-70, 100)]),
    ):
        print(f"{about}: {len(some) // 3} dates in {some.record.nunique()} records")
        by_record = (
            some.groupby(["curve", "record"])[columns].mean().groupby("curve").mean()
        )
        both = {
            "by date": some.groupby("curve")[columns].mean(),
            "by record": by_record,
        }
        print(pd.concat(both, axis=1).round(3).to_string())


COMPARISONS = [speed, by_site, coverage, records]
