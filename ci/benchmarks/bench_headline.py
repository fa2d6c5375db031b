"""Each method's whole public call on real data, beside its fastest peers.

All run on one thread, from data that is already in memory.
"""

from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.metrics import adjusted_rand_score

import xocluster as xoc

from harness import real, record, timed

on_one_thread = partial(timed, threads=1)
N_REFITS = 24  # in two thirds of the floats, with two starts each, as `fit` makes
MIN_POINTS, STAIRCASE = 300, (34.05, 34.75)
SPAN, KINDS = (0, 1000), ("", "_ADJUSTED")


def warmed(work):
    work()
    return work


def reading(path):
    return lambda: bool(
        xoc.open_table(path)
        if path.suffix == ".csv"
        else xr.load_dataset(path, decode_times=False)
    )


def beside_reading(label, path, prepare, *arguments):
    """The default call, as a multiple of the time to read its file."""
    record("Reading the file", read := on_one_thread(reading, path))
    record(label, on_one_thread(prepare, *arguments), read)


def agreement(ours, theirs):
    counts = (len(np.unique(each[each >= 0])) for each in (ours, theirs))
    index = adjusted_rand_score(ours, theirs)
    return "{} and {} clusters; ".format(*counts) + f"adjusted Rand index {index:.3f}"


def deployment():
    (path,) = real("itp").rglob("itp65_*.nc")
    return path


def layers(route):
    itp = xr.load_dataset(deployment())
    if route == "default":
        return warmed(lambda: itp.staircase.cluster().n_clusters)
    features = itp.staircase.features(salinity_range=STAIRCASE).to_dataarray().values
    is_used = ~np.isnan(features).any(axis=0)
    if route == "ours":
        options = {"min_points": MIN_POINTS, "salinity_range": STAIRCASE}
        return warmed(lambda: itp.staircase.cluster(**options).values[is_used])

    def fit(points):
        # hdbscan-rs counts a point among its own neighbours, and the others do not.
        peer = __import__(route).HDBSCAN(
            min_cluster_size=MIN_POINTS,
            min_samples=MIN_POINTS + (route == "hdbscan_rs"),
            cluster_selection_method="leaf",
            **({"core_dist_n_jobs": 1} if route == "hdbscan" else {}),
        )
        return np.asarray(peer.fit_predict(points))

    fit((points := np.ascontiguousarray(features[:, is_used].T))[:3000])
    return partial(fit, points)


def staircase():
    """ITP65 at 0.25 m, by the paper's route. The peers get its points ready made."""
    own = on_one_thread(layers, "ours")
    record(f"`cluster(min_points={MIN_POINTS})`, {len(own.result):,} points", own)
    for peer in ("hdbscan_rs", "fast_hdbscan", "hdbscan"):
        found = on_one_thread(layers, peer)
        record(
            peer.replace("_rs", "-rs"), found, own, agreement(own.result, found.result)
        )
    beside_reading("`cluster()`, which has no peer", deployment(), layers, "default")


def cut_paths(argo, is_used):
    """As a script would: adjusted, flagged, and cut; the last point pads each."""
    is_raw, columns = (argo.DATA_MODE.values == b"R")[is_used, None], []
    for name in ("PRES", "PSAL", "TEMP"):
        values, flags = (
            np.where(
                is_raw, *(argo[f"{name}{kind}{end}"].values[is_used] for kind in KINDS)
            )
            for end in ("", "_QC")
        )
        columns.append(np.where((flags == b"3") | (flags == b"4"), np.nan, values))
    paths = np.empty((is_used.sum(), argo.sizes["N_LEVELS"] + 2, 3))
    for path, cast in zip(paths, np.stack(columns, -1), strict=True):
        own = cast[~np.isnan(cast).any(axis=1)]
        own = own[np.argsort(own[:, 0])].T
        levels = np.r_[SPAN[0], own[0]].clip(*SPAN)
        path[: len(levels)].T[:] = [np.interp(levels, own[0], each) for each in own]
        path[0, 0], path[len(levels) :] = SPAN[0], path[len(levels) - 1]
    return (paths - [0, 35, 0]) / [2000, 2, 20]


def regimes(route):
    argo = xr.load_dataset(real("argo", "argo_floats_prof.nc"))
    if route == "default":
        argo.isel(N_PROF=slice(99)).signature.cluster()
        return lambda: argo.signature.cluster().n_clusters
    is_used = argo.signature.features(pressure_range=SPAN).verdict.values == 0
    if route == "ours":
        options = {"n_clusters": 7, "pressure_range": SPAN}
        return warmed(lambda: argo.signature.cluster(**options).values[is_used])
    import pysiglib
    from sklearn.mixture import GaussianMixture
    from sklearn.preprocessing import scale

    floats = pd.factorize(argo.PLATFORM_NUMBER.values[is_used])[0]

    def work():
        paths = cut_paths(argo, is_used)
        rows = np.hstack([paths[:, -1, 1:], pysiglib.sig(paths, 3, n_jobs=1)])
        rows = scale(rows[:, rows.std(axis=0) > 1e-12])
        peer = partial(GaussianMixture, 7, reg_covar=0.01, random_state=0)
        for third in range(N_REFITS * (route == "refits")):
            is_kept = (floats + third // 3 * (floats // 3)) % 3 != third % 3
            peer(n_init=2).fit(rows[is_kept]).predict(rows)
        return peer(n_init=10).fit_predict(rows)

    return work


def signature():
    """Real Argo profiles, with ten starts. The peer is told which are usable."""
    own = on_one_thread(regimes, "ours")
    record(f"`cluster(n_clusters=7)`, {len(own.result):,} profiles", own)
    found = on_one_thread(regimes, "peer")
    record("pysiglib and scikit-learn", found, own, agreement(own.result, found.result))
    label = f"the same with the {N_REFITS} refits that give our robustness"
    record(label, on_one_thread(regimes, "refits"), own)
    path = real("argo", "argo_floats_prof.nc")
    beside_reading(
        "`cluster()`, which also counts the regimes", path, regimes, "default"
    )


def mixtures(route):
    from scipy.optimize import nnls

    table = pd.read_csv(real("bottles", "bottles_south30S.csv")).query("complete == 1")
    members = pd.read_csv(real("bottles", "end_members_test.csv"), index_col=0)
    ds, members = table.to_xarray(), members.rename_axis("water_mass")

    def ours():
        mix = ds.watermass.fractions(end_members=members)
        return mix.fraction.where(~mix.ambiguous).values

    weights = np.array([24, 24, 7, 2, 2, 2]) / members.std().to_numpy()
    ratios = np.array([[0, 0, -155 * r / 106, 16 * r / 106, 1, 0] for r in (66, 209)])
    values, rows = members.to_numpy(), table[members.columns].to_numpy()

    def peer():
        matrix, target, found = np.zeros((7, 11)), np.r_[np.zeros(6), 1], []
        matrix[6, :9] = 1
        for row in rows:
            matrix[:6, :9], trials = ((values - row) * weights).T, []
            for sign in (1, -1):
                matrix[:6, 9:] = (sign * ratios * weights).T
                trials.append(nnls(matrix, target))
            best = min(trials, key=lambda each: each[1])[0][:9]
            found.append(best / best.sum())
        return np.array(found)

    return warmed(ours) if route == "ours" else peer


def watermass():
    """GO-SHIP bottles with six tracers, and nine water masses."""
    own, found = (on_one_thread(mixtures, route) for route in ("ours", "peer"))
    record(f"`fractions`, {len(own.result):,} bottles", own)
    apart = np.nanquantile(abs(own.result - found.result).max(axis=1), 0.99)
    note = f"99% of the unambiguous bottles agree within {apart:.0e}"
    record("SciPy's `nnls` in a loop", found, own, note)
    path = real("bottles", "bottles_south30S.csv")
    record("Reading the file", on_one_thread(reading, path), own)


def structures(route):
    from sklearn.cluster import DBSCAN

    sea = xr.load_dataset(real("grids", "levitus_climatology.cdf"))
    is_candidate = (sea.otse.features() > sea.otse.threshold()).values
    if route == "ours":
        return warmed(lambda: sea.otse.cluster().values[is_candidate])
    levels = sea.TEMP.values
    steps = np.diff(levels, axis=0) / np.diff(sea.ZAXLEVITR)[:, None, None]
    slopes = np.nansum(
        [np.pad(steps, (p, (0, 0), (0, 0))) for p in ((0, 1), (1, 0))], 0
    )
    depth, row, column = np.nonzero(is_candidate)
    # Columns lie on a ring, and water that warms with depth lies apart from the rest.
    angle, radius = 2 * np.pi * column / levels.shape[2], levels.shape[2] / (2 * np.pi)
    ring = radius * np.cos(angle), radius * np.sin(angle)
    points = np.column_stack([depth + 99 * (slopes[is_candidate] > 0), row, *ring])
    return lambda: DBSCAN(2.001, min_samples=10).fit_predict(points)


def otse():
    """The Levitus climatology, a 1° globe. The peer gets the candidates ready made."""
    own, found = (on_one_thread(structures, route) for route in ("ours", "peer"))
    record(f"`cluster()`, {len(own.result):,} candidates", own)
    record("scikit-learn's DBSCAN", found, own, agreement(own.result, found.result))


def regions(route, counts):
    import kmedoids
    from sklearn.metrics import euclidean_distances

    run = xr.load_dataset(real("radiocarbon", "computed_events_surface.nc"))
    if route == "ours":
        options = {
            "weights": None,
            "n_clusters": counts[0] if len(counts) == 1 else None,
        }
        scores = itemgetter("n_clusters", "inertia")
        return warmed(lambda: scores(run.r14c.cluster(**options).attrs))
    rows = run.r14c.features().stack(cell=("lat", "lon")).dropna("cell").values.T
    rows, random = np.float32(rows - rows.mean(axis=0)), np.random.default_rng(0)

    def work():
        samples = [slice(None)]
        if route == "samples":
            samples = [random.choice(len(rows), 1500, replace=False) for _ in range(4)]
        losses = np.full(len(counts), np.inf)
        for sample in samples:
            matrix = euclidean_distances(own := rows[sample])
            for place, count in enumerate(counts):
                found = kmedoids.fasterpam(matrix, count, random_state=0, n_cpu=1)
                loss = euclidean_distances(rows, own[found.medoids]).min(axis=1).sum()
                losses[place] = min(losses[place], loss)
        best = np.argmax(np.linspace(losses[0], losses[-1], len(counts)) - losses)
        return counts[best], losses[best]

    return work


def r14c():
    """The events run, 4,448 cells of 501 steps. It was computed for testing.

    The peer gets the reservoir ages ready made, and cells count alike in both.
    """
    for label, counts in (("n_clusters=4", [4]), ("", list(range(2, 11)))):
        record(f"`cluster({label})`", own := on_one_thread(regions, "ours", counts))
        for peer, route in (
            ("FasterPAM", "all"),
            ("FasterPAM on 4 samples", "samples"),
        ):
            found = on_one_thread(regions, route, counts)
            (ours, least), (theirs, loss) = own.result, found.result
            note = (
                f"{ours} and {theirs} regions; its loss is {loss / least:.4f} of ours"
            )
            record(peer, found, own, note)
    path = real("radiocarbon", "computed_events_surface.nc")
    record("Reading the file", on_one_thread(reading, path), own)


COMPARISONS = [staircase, signature, watermass, otse, r14c]
