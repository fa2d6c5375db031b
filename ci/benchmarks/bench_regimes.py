"""How well `.signature`'s regimes repeat in real floats and a real grid."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import xocluster as xoc
from xocluster.geometry import unit_vectors

from harness import real

SPAN = {"pressure_range": (0, 1000)}
COUNTS = range(3, 9)
N_SPLITS = 8


def by_profile(ds, dim, platform):
    """Salinity and temperature on (profile, level), with `unit` for each float."""
    ds = ds.rename({dim: "profile"}) if dim != "profile" else ds
    return ds.assign_coords(
        unit=("profile", pd.factorize(ds[platform].values, sort=True)[0])
    )


def indian_floats(half):
    ds = xr.load_dataset(real("argo", "derived_indian_ocean.nc"))
    ds = by_profile(ds, "profile", "platform_number")
    halves = np.random.default_rng(28).permutation(int(ds.unit.max()) + 1) % 2
    return ds.isel(profile=(halves == half)[ds.unit])


def gulf_stream():
    ds = xr.load_dataset(real("argo", "argo_ref_gulfstream.nc"))
    ds = ds.rename(LATITUDE="latitude", LONGITUDE="longitude")
    return by_profile(ds, "N_PROF", "PLATFORM_NUMBER")


def world_floats():
    ds = xoc.open_argo(real("argo", "argo_floats_prof.nc")).load()
    return by_profile(ds, "profile", "platform_number")


def levitus():
    """Every second cell. Its 10° boxes stand in for floats."""
    ds = xr.load_dataset(real("grids", "levitus_climatology.cdf"))
    ds = ds.rename(XAXLEVITR="lon", YAXLEVITR="lat", ZAXLEVITR="depth")
    ds = ds.drop_vars("ZAXLEVITRedges").isel(lon=np.s_[::2], lat=np.s_[::2])
    return ds.assign_coords(unit=(ds.lat // 10 + 9) * 40 + ds.lon // 10)


DEVELOPED_ON = {
    "Gulf Stream": gulf_stream,
    "Indian, first half": lambda: indian_floats(0),
}
HELD_OUT = {
    "Indian, second half": lambda: indian_floats(1),
    "World floats": world_floats,
    "Levitus": levitus,
}


def some(ds, seed, start, stop):
    """The floats whose rank in a random order is from `start` to `stop`, of 1."""
    units = np.random.default_rng(seed).permutation(np.unique(ds.unit))
    is_kept = ds.unit.isin(units[int(start * len(units)) : int(stop * len(units))])
    return (
        ds.isel(profile=is_kept.values) if "profile" in ds.dims else ds.where(is_kept)
    )


def renumbered(labels, like):
    """`labels` in the numbers of `like`, and the new number of each regime."""
    labels, like = np.ravel(labels), np.ravel(like)
    both, n = (labels >= 0) & (like >= 0), max(labels.max(), like.max()) + 1
    table = np.bincount(labels[both] * n + like[both], minlength=n * n).reshape(n, n)
    numbers = linear_sum_assignment(table, maximize=True)[1]
    return np.where(labels >= 0, numbers[labels.clip(0)], labels), numbers


def agreement(a, b, among=True):
    a, b = np.ravel(a), np.ravel(b)
    return np.mean((renumbered(a, b)[0] == b)[(a >= 0) & (b >= 0) & among])


def halves_agree(ds, count, **options):
    def labels(*part):
        model = some(ds, *part).signature.fit(n_clusters=count, **SPAN, **options)
        return ds.signature.cluster(model=model)

    pairs = ((labels(s, 0, 0.5), labels(s, 0.5, 1)) for s in range(N_SPLITS))
    return np.mean([agreement(*pair) for pair in pairs])


def sure_labels(ds, count):
    """The share with a robustness over 0.95, and that of those which a refit moves."""
    model = ds.signature.fit(n_clusters=count, **SPAN)
    regime = ds.signature.cluster(model=model).values.ravel()
    is_sure = ds.signature.robustness(model).values.ravel() > 0.95
    kept = []
    for seed in range(1, N_SPLITS + 1):
        options = {"n_clusters": model.n_clusters, "seed": seed, **SPAN}
        again = some(ds, seed, 0, 0.8).signature.fit(**options)
        kept.append(agreement(ds.signature.cluster(model=again), regime, is_sure))
    return is_sure[regime >= 0].mean(), 1 - np.mean(kept)


def sure_in_other_floats(ds):
    """The share of one half's sure labels that a fit to the other half moves."""
    kept = []
    for seed in range(4):
        own = some(ds, seed, 0, 0.5).signature.fit(**SPAN)
        other = some(ds, seed, 0.5, 1).signature.fit(n_clusters=own.n_clusters, **SPAN)
        is_sure = ds.signature.robustness(own).values.ravel() > 0.95
        kept.append(
            agreement(*(ds.signature.cluster(model=m) for m in (own, other)), is_sure)
        )
    return 1 - np.mean(kept)


def limits_cover(ds, count):
    """How often a half's limits hold the whole's share, and their mean half-width."""
    regime = ds.signature.cluster(n_clusters=count, **SPAN)
    whole, covered, widths = ds.signature.summary(regime).share, [], []
    for seed in range(2 * N_SPLITS):
        half = some(ds, seed, 0, 0.5)
        model = half.signature.fit(n_clusters=regime.n_clusters, seed=seed, **SPAN)
        seen = half if "profile" in ds.dims else ds  # Half a map has other shares.
        table = seen.signature.summary(seen.signature.cluster(model=model))
        numbers = renumbered(ds.signature.cluster(model=model), regime)[1]
        truth = whole.values[numbers[table.cluster]]
        covered += list((table.share_lower <= truth) & (truth <= table.share_upper))
        widths += list((table.share_upper - table.share_lower) / 2)
    return np.mean(covered), np.mean(widths)


def repeats(sets=HELD_OUT):
    """The default fit, under other floats and other seeds."""
    warnings.simplefilter("ignore", xoc.DataWarning)
    for name, load in sets.items():
        ds = load()
        seeds = [ds.signature.cluster(seed=seed, **SPAN) for seed in range(5)]
        halves = [
            some(ds, s, 0, 0.5).signature.fit(**SPAN).n_clusters for s in range(8)
        ]
        agreed = np.array([halves_agree(ds, count) for count in COUNTS])
        print(f"{name}: {int((seeds[0] >= -1).sum()):,} profiles")
        print("  counts by seed", [r.n_clusters for r in seeds], "and by half", halves)
        print(
            f"  seeds agree on {min(agreement(r, seeds[0]) for r in seeds):.1%} or more"
        )
        print(
            f"  in no regime: {np.mean(seeds[0] == -1) / np.mean(seeds[0] >= -1):.1%}"
        )
        print(f"  halves agree at 3-8: {agreed.round(2)}, mean {agreed.mean():.1%}")
        print(f"  wholly other floats move {sure_in_other_floats(ds):.0%} of the sure")
        for count in (None, 4, 7):
            print(
                "  n_clusters={}: {:.0%} are sure, and {:.1%} of those move;".format(
                    count, *sure_labels(ds, count)
                ),
                "limits cover {:.0%}, at ±{:.1%}".format(*limits_cover(ds, count)),
                flush=True,
            )


def coherence(ds, regime):
    """Cohen's κ between each profile's regime and that of the nearest other float."""
    north, east = (ds[q] if q in ds else ds[q[:3]] for q in ("latitude", "longitude"))
    is_known = regime.values.ravel() >= 0
    labels, *place, unit = (
        each.broadcast_like(regime).transpose(*regime.dims).values.ravel()[is_known]
        for each in (regime, north, east, ds.unit)
    )
    vectors = unit_vectors(*place)
    nearest = (cdist(vectors, vectors) + 9 * (unit[:, None] == unit)).argmin(axis=1)
    chance = np.sum((np.bincount(labels) / len(labels)) ** 2)
    return (np.mean(labels == labels[nearest]) - chance) / (1 - chance)


def explained(ds, regime):
    """The regimes' share of the variance every 20 dbar, averaged over S and T."""
    levels = ds.signature.features(basis="levels", levels=np.arange(0, 1001, 20))
    labels = regime.values.ravel()
    rows = pd.DataFrame(levels.values.reshape(len(labels), -1)[labels >= 0])
    means = rows.groupby(labels[labels >= 0]).transform("mean")
    between, total = (each.var().values.reshape(2, -1).sum(1) for each in (means, rows))
    return np.mean(between / total)


def moved(ds, model, changed):
    before, after = (each.signature.cluster(model=model) for each in (ds, changed))
    return float((before != after).where((before >= 0) & (after >= -1)).mean())


def on_common_levels(ds):
    """The profiles every 2 dbar, so that rain and thinning are alike in each set."""
    pressure = np.arange(0.0, 1001, 2)
    rows = ds.signature.features(basis="levels", levels=pressure)
    dims = (*rows.dims[:-1], "pressure")
    salinity, temperature = np.split(rows.values, 2, axis=-1)
    variables = {"salinity": (dims, salinity), "temperature": (dims, temperature)}
    return xr.Dataset(variables, {"pressure": pressure})


WAYS = {
    "the default": {},
    "levels": {"basis": "levels"},
    "the paper's mixture": {"covariance": "full", "by_area": False, "surface_layer": 0},
}
STANDARD = [0, 10, 20, 30, 50, 74, 100, 124, 150, 200, 250, *range(300, 1001, 100)]


def bases(sets=HELD_OUT):
    """Each basis, as the mean over 3 to 8 regimes."""
    warnings.simplefilter("ignore", xoc.DataWarning)
    print(
        "set, way: halves agree, κ, variance explained, moved by thinning and by rain"
    )
    for name, load in sets.items():
        fine = on_common_levels(ds := load())
        thin = fine.sel(pressure=STANDARD)
        rained = fine.assign(salinity=fine.salinity - 0.2 * (fine.pressure <= 10))
        for way, options in WAYS.items():
            rows = []
            for count in COUNTS:
                model = ds.signature.fit(n_clusters=count, **SPAN, **options)
                regime = ds.signature.cluster(model=model)
                quality = coherence(ds, regime), explained(ds, regime)
                changes = moved(fine, model, thin), moved(fine, model, rained)
                rows.append([halves_agree(ds, count, **options), *quality, *changes])
            print(f"{name}, {way}:", np.mean(rows, axis=0).round(3), flush=True)


COMPARISONS = [repeats, bases]
