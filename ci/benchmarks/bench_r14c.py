"""`.r14c` beside FasterPAM and fastcluster, on synthetic series of 110 steps."""

import numpy as np
import xarray as xr

import xocluster as xoc

from harness import measure


def run(n_cells):
    """Smooth fields of six modes, with noise, so that no partition is obvious."""
    n_rows = round(np.sqrt(n_cells / 2))
    lat, lon = np.linspace(-89, 89, n_rows), np.arange(2 * n_rows) * 180 / n_rows
    random = np.random.default_rng(0)
    waves = random.normal(size=(3, 6, 1, 1))
    modes = np.sin(waves[0] * lat[:, None] / 20 + waves[1] * lon / 50 + 3 * waves[2])
    ages = np.empty((110, *modes.shape[1:]), "f4")
    for field, amounts in zip(
        ages, 20 * random.normal(size=(110, 6)).cumsum(0), strict=True
    ):
        field[:] = (
            1500 + np.tensordot(amounts, modes, 1) + random.normal(0, 20, field.shape)
        )
    coords = {"cal_bp": 100.0 * np.arange(110), "lat": lat, "lon": lon}
    return xr.Dataset({"reservoir_age": (tuple(coords), ages)}, coords)


def ours(n_cells, method):
    options = {"n_clusters": 4, "method": method, "weights": None}
    xoc.samples.reservoir_ages(resolution=20).r14c.cluster(**options)
    ds = run(n_cells)
    return lambda: f"inertia {ds.r14c.cluster(**options).inertia:.6g}"


def peer(n_cells, method):
    import kmedoids
    from fastcluster import linkage_vector
    from sklearn.metrics import euclidean_distances

    rows = run(n_cells).reservoir_age.values.reshape(110, -1).T.copy()
    rows -= rows.mean(axis=0)
    if method == "ward":
        return lambda: linkage_vector(rows, "ward").shape

    def on_samples():
        random, losses = np.random.default_rng(0), []
        for _ in range(4):
            own = rows[random.choice(len(rows), 1500, replace=False)]
            found = kmedoids.fasterpam(euclidean_distances(own), 4, random_state=0)
            losses.append(euclidean_distances(rows, own[found.medoids]).min(1).sum())
        return f"inertia {min(losses):.6g}"

    return on_samples


def medoids():
    """k-medoids, on synthetic series of 110 steps."""
    own = measure("xocluster, whole call, 40,000 cells", ours, 40_000, "kmedoids")
    measure("FasterPAM on 4 samples", peer, 40_000, "kmedoids", against=own)
    measure("xocluster, 700,000 cells", ours, 700_000, "kmedoids", against=own)


def ward():
    """Ward's method, on the same, with one thread."""
    own = measure(
        "xocluster, whole call, 31,000 cells", ours, 31_000, "ward", threads=1
    )
    measure("fastcluster", peer, 31_000, "ward", against=own, threads=1)
    measure("xocluster, 124,000 cells", ours, 124_000, "ward", threads=1)


COMPARISONS = [medoids, ward]
