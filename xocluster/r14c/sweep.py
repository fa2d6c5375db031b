"""Scores of the partition at each number of regions."""

import numpy as np
import xarray as xr

from xocluster.options import Swept
from xocluster.r14c.cells import Cells
from xocluster.r14c.cluster import partition_provenance, require_distinct
from xocluster.r14c.counting import elbow
from xocluster.r14c.features import prepare
from xocluster.r14c.options import Options
from xocluster.r14c.partitions import partitions, squares_about_means
from xocluster.results import sweep_table

SCORES = {
    "inertia": ("weighted sum of distances to medoids, or of squares about means", ""),
    "silhouette": ("mean silhouette", ""),
    "calinski_harabasz": ("Caliński–Harabasz index", ""),
    "davies_bouldin": ("Davies–Bouldin index", ""),
}
SILHOUETTE_SAMPLE = 3000


def sweep(cells: Cells, options: Options, swept: Swept) -> xr.Dataset:
    """Score the partition at each number of regions."""
    (rows, weights, *_, distances), counts = prepare(cells, options), swept.values
    require_distinct(rows, counts[-1])
    found = partitions(rows, weights, distances, options, counts)
    table = [(p.inertia, *scores(rows, weights, p.labels, options.seed)) for p in found]
    attrs = {"elbow": counts[elbow(counts, [each.inertia for each in found])]}
    attrs |= partition_provenance(cells, options, n_clusters=counts)
    axes = {"n_clusters": (swept, "number of regions", "1")}
    return sweep_table(table, SCORES, axes, "Reservoir-age sweep", attrs)


def scores(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[float, ...]:
    """The silhouette, Caliński–Harabasz and Davies–Bouldin scores, weighted."""
    from xocluster.r14c.kernels.distances import distances

    n, k = len(rows), labels.max() + 1
    if not 1 < k < n:
        return np.nan, np.nan, np.nan
    means, squares = squares_about_means(rows, weights, labels)
    sizes = np.bincount(labels, weights)
    between = sizes @ np.sum((means - sizes @ means / n) ** 2, axis=1)
    scatter = np.bincount(labels, weights * np.sqrt(squares)) / sizes
    apart = distances(means, means) + np.diag(np.full(k, np.inf))
    some = np.random.default_rng(seed).permutation(n)[:SILHOUETTE_SAMPLE]
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect partition
        return (
            _silhouette(distances(rows[some], rows[some]), weights[some], labels[some]),
            between / np.sum(weights * squares) * (n - k) / (k - 1),
            np.mean(np.max((scatter + scatter[:, None]) / apart, axis=1)),
        )


def _silhouette(gaps: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> float:
    is_own = labels[:, None] == np.unique(labels)
    members = is_own * weights[:, None]
    others = members.sum(axis=0) - members  # a row is not its own neighbour
    means = gaps @ members / others
    own, nearest = means[is_own], np.where(is_own, np.inf, means).min(axis=1)
    widths = np.where(others[is_own] > 0, (nearest - own) / np.maximum(own, nearest), 0)
    return float(np.average(np.nan_to_num(widths), weights=weights))
