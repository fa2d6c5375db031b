"""From features to regions: how they are parted, how many there are, and their scores.

The kernels are imported inside functions, so that ``import xocluster`` needs no numba.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.options import Swept
from xocluster.parallel import counted, run_tasks
from xocluster.r14c.options import ELBOW_COUNTS, METHOD, Options
from xocluster.r14c.regions.features import FeatureRows, read_features
from xocluster.r14c.series import AgeField
from xocluster.results import (
    NOT_ANALYSED,
    PARENT_ATTRIBUTE,
    described,
    make_labels,
    on_samples,
    provenance,
    sweep_table,
    take_labels,
)

KMEANS_STARTS = 10
KMEANS_SAMPLE = 20_000  # series on which those starts are tried
# Ward's work grows as cells² × (steps + 30). This is 300,000 cells of 110 steps.
MOST_WARD_WORK = 300_000**2 * 140

# Regions are "plain" if each stands clear of all the others.
MOST_PLAIN = 24  # regions
PLAIN_SAMPLE = 2000  # series on which that is judged
# A clear series lies under this share of the way from its region's mean to another's.
# An even gradient that is cut in two reaches 0.5, and a lattice cut in pairs 0.25.
MOST_TOWARDS = 0.24
# Its distance to its region's mean is also under this share of that to another's, which
# rules out noise over many steps.
MOST_RATIO = 0.8
LEAST_CLEAR = 0.95  # the share of a region's series that must pass both tests
LEAST_SERIES = 3  # in a region; a smaller group is outliers
LEAST_SHARE = 0.003  # of all the series, likewise
MOST_OUTLIERS = 0.1  # the share of the series that may be outliers
LEAST_REPEATS = 20  # cells for each distinct series, in the output of a box model

SCORES = {
    "inertia": ("weighted sum of distances to medoids, or of squares about means", ""),
    "silhouette": ("mean silhouette", ""),
    "calinski_harabasz": ("Caliński–Harabasz index", ""),
    "davies_bouldin": ("Davies–Bouldin index", ""),
}
SILHOUETTE_SAMPLE = 3000  # series


class Partition(NamedTuple):
    """A label for each row, and what the method minimises."""

    labels: np.ndarray
    inertia: float


def cluster(
    field: AgeField, options: Options, within: xr.DataArray | str | None
) -> xr.DataArray:
    """Label the regions, from the oldest down."""
    if options.connected and field.grid is None:
        raise InputError("connected=True needs a grid; records have no neighbours.")
    outer = None
    if within is not None:
        outer = take_labels(METHOD, field.ds, within, None, "within")
    features, counts = read_features(field, options)
    if outer is None:
        _require_distinct(features.rows, options.n_clusters or 2)
        parents = np.zeros(len(features.rows), dtype=np.int32)
    else:
        parents = field.flat(outer.on(field.ds, field.sizes))[features.positions]
    if not len(groups := np.unique(parents[parents >= 0])):
        raise InputError(
            "within has no region among the cells with ages. Pass other labels."
        )
    labels = np.full(len(parents), NOT_ANALYSED, dtype=np.int32)
    inertia, rules = 0.0, []
    for parent in groups if outer is None else counted(groups, len(groups)):
        partition, rule = _best_partition(features.where(parents == parent), options)
        labels[parents == parent] = partition.labels + max(labels.max() + 1, 0)
        inertia += partition.inertia
        rules.append(rule)
    inside = labels >= 0
    labels, positions = labels[inside], features.positions[inside]
    if options.connected:
        labels = _connected_parts(field, labels, positions)
    weights, ages = features.weights[inside], features.mean_ages[inside]
    region_ages = np.bincount(labels, weights * ages) / np.bincount(labels, weights)
    ranks = np.argsort(np.argsort(-region_ages, kind="stable")).astype(np.int32)
    labels = ranks[labels]
    n_regions = len(region_ages)
    attrs: dict[str, Any] = {
        "long_name": "region of coherent reservoir age",
        "n_clusters": n_regions,
        "inertia": inertia,
        **counts,
        "count_rule": rules[0] if len(set(rules)) == 1 else " ".join(rules),
    }
    if outer is not None:
        attrs[PARENT_ATTRIBUTE] = np.empty(n_regions, dtype=np.int32)
        attrs[PARENT_ATTRIBUTE][labels] = parents[inside]
    is_split_further = outer is not None or options.connected
    attrs |= _provenance(
        field,
        options,
        n_clusters=options.n_clusters if is_split_further else n_regions,
        within=None if outer is None else outer.parameters,
    )
    region = field.to_map(labels, positions, NOT_ANALYSED)
    return make_labels(region, field.ds, "region", attrs).assign_coords(_places(field))


def sweep(field: AgeField, options: Options, counts: Swept) -> xr.Dataset:
    """Score the partition at each number of regions."""
    features, _ = read_features(field, options)
    _require_distinct(features.rows, counts.values[-1])
    partitions = _partitions(features, options, counts.values)
    scores = [
        (inertia, *_scores(features, labels, options.seed))
        for labels, inertia in partitions
    ]
    attrs = {"elbow": counts.values[_elbow(counts.values, partitions)]}
    attrs |= _provenance(field, options, n_clusters=counts.values)
    axes = {"n_clusters": (counts, "number of regions", "1")}
    return sweep_table(scores, SCORES, axes, "Reservoir-age sweep", attrs)


def linkage(field: AgeField, options: Options) -> xr.Dataset:
    """Ward's tree in SciPy's form, with the leaves numbered in the map's order."""
    features, _ = read_features(field, options)
    tree, n = _ward_tree(features), len(features.rows)
    leaves = np.argsort(np.argsort(features.positions)).astype(np.int32)
    tree[:, :2] = np.sort(np.r_[leaves, n : 2 * n - 1][tree[:, :2].astype(int)], axis=1)
    leaf = field.to_map(leaves, features.positions, NOT_ANALYSED)
    leaf.attrs = {"long_name": "number of the cell's leaf; -2 if not analysed"}
    meaning = "the two clusters merged, their distance, and their cells"
    variables = {
        "linkage": described(("join", "field"), tree, meaning, ""),
        "leaf": leaf,
    }
    attrs = _provenance(field, options, method="ward", seed=options.seed)
    return on_samples(field.ds, variables, "Ward's tree", attrs)


def _provenance(field: AgeField, options: Options, **resolved: Any) -> dict[str, Any]:
    weights = None if field.areas is None else options.weights
    return provenance(options, resolved, weights=weights, names=field.names)


def _places(field: AgeField) -> dict[str, xr.Variable]:
    """Positions that the Dataset holds as data, for labels to carry with them."""
    return {
        f"cell_{name}": described(angle.dims, angle.values, name, angle.attrs["units"])
        for name in ("latitude", "longitude")
        if (angle := field.coordinate(name)) is not None
        and field.ages.resolver.source_name(name) not in field.ds.coords
    }


def _connected_parts(
    field: AgeField, labels: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """A number for each set of cells with one label that touch by their sides."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    grid, n = field.grid, len(labels)
    assert grid is not None
    row_of = field.to_map(np.arange(n), positions, -1).transpose(*grid.dims)
    index = row_of.isel(grid.order).values[:, : grid.n_columns]
    rows_apart, columns_apart = grid.gaps
    pairs = [
        (index[~rows_apart], np.roll(index, -1, axis=0)[~rows_apart]),
        (index[:, ~columns_apart], np.roll(index, -1, axis=1)[:, ~columns_apart]),
    ]
    if grid.fold is not None:  # The row beyond the last is one of the grid's, mirrored.
        has_twin, beyond = grid.fold.mirror >= 0, grid.fold.pivot - len(index)
        pairs.append((index[-1, has_twin], index[beyond, grid.fold.mirror[has_twin]]))
    a, b = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    joined = (a >= 0) & (b >= 0) & (labels[a] == labels[b])
    edges = coo_array((np.ones(joined.sum()), (a[joined], b[joined])), (n, n))
    return connected_components(edges, directed=False)[1]


# How many regions there are.


def _best_partition(features: FeatureRows, options: Options) -> tuple[Partition, str]:
    """The partition, and the rule that gave its count; fewer if too few rows differ."""
    rows, n_distinct = features.rows, _n_distinct(features.rows)
    if options.n_clusters:
        count = min(options.n_clusters, n_distinct)
        return _partitions(features, options, [count])[0], "given"
    # A box model repeats a few series. At a single time, rounding would do so too.
    is_repeated = n_distinct <= MOST_PLAIN and len(rows) >= LEAST_REPEATS * n_distinct
    if n_distinct == 1 or (is_repeated and rows.shape[1] > 1):
        return _partitions(features, options, [n_distinct])[0], "plain"
    sample = _distinct_sample(rows, options.seed)
    if count := _most_plain_regions(rows[sample]):
        (partition,) = _partitions(features, options, [count])
        if _n_plain(rows[sample], partition.labels[sample]) == count:
            return partition, "plain"
    counts = sorted({min(count, n_distinct) for count in ELBOW_COUNTS})
    partitions = _partitions(features, options, counts)
    return partitions[_elbow(counts, partitions)], "elbow"


def _n_distinct(rows: np.ndarray) -> int:
    from xocluster.r14c.kernels.clustering import equal_rows

    return len(np.unique(equal_rows(rows)))


def _require_distinct(rows: np.ndarray, count: int) -> None:
    if (n_distinct := _n_distinct(rows)) < count:
        raise InputError(
            f"Only {n_distinct} of the {len(rows)} series differ, too few for {count} "
            "regions. Lower n_clusters."
        )


def _distinct_sample(rows: np.ndarray, seed: int) -> np.ndarray:
    """A sample of the rows without repeats, which would look like a region."""
    from xocluster.r14c.kernels.clustering import equal_rows

    sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:PLAIN_SAMPLE])
    # Adding zero turns −0 into 0, whose bits differ.
    rounded = np.rint(rows[sample] / (1e-6 * abs(rows[sample]).max() or 1)) + 0.0
    return sample[np.unique(equal_rows(rounded))]


def _most_plain_regions(rows: np.ndarray) -> int:
    """The most plain regions that any cut of Ward's tree gives, or else 0."""
    from xocluster.r14c.kernels.clustering import cut_tree, shortened, ward_linkage

    if len(rows) < 2 * LEAST_SERIES:
        return 0
    rows = shortened(rows)
    tree = ward_linkage(rows, np.ones(len(rows)))
    counts = range(2, min(MOST_PLAIN, len(rows)) + 1)
    return max(_n_plain(rows, cut_tree(tree, count)) for count in counts)


def _n_plain(rows: np.ndarray, labels: np.ndarray) -> int:
    """The number of regions, without outliers, if all are plain; or else 0."""
    from xocluster.r14c.kernels.clustering import distances, weighted_means

    sizes = np.bincount(labels)
    is_region = sizes >= max(LEAST_SERIES, LEAST_SHARE * len(rows))
    is_kept = is_region[labels]
    if is_region.sum() < 2 or is_kept.mean() < 1 - MOST_OUTLIERS:
        return 0
    rows, sizes = rows[is_kept], sizes[is_region]
    labels = (np.cumsum(is_region) - 1)[labels[is_kept]]
    means = weighted_means(rows, np.ones(len(rows)), labels, len(sizes))
    to_means, between_means = distances(rows, means), distances(means, means)[labels]
    is_home = labels[:, None] == np.arange(len(sizes))
    to_home = to_means[is_home][:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        towards = 0.5 + (to_home**2 - to_means**2) / (2 * between_means**2)
    # A series pulls its region's mean towards it, so use the mean of the other members.
    to_fellows = to_home * (sizes / (sizes - 1))[labels, None]
    is_clear = (towards < MOST_TOWARDS) & (to_fellows < MOST_RATIO * to_means)
    shares = np.bincount(labels, (is_clear | is_home).all(axis=1)) / sizes
    return len(sizes) if shares.min() >= LEAST_CLEAR else 0


def _elbow(counts: Sequence[int], partitions: Sequence[Partition]) -> int:
    """The index of the partition whose inertia lies farthest below the chord."""
    inertias = [partition.inertia for partition in partitions]
    chord = np.interp(counts, [counts[0], counts[-1]], [inertias[0], inertias[-1]])
    return int(np.argmax(chord - inertias))


# The three methods.


def _partitions(
    features: FeatureRows, options: Options, counts: Sequence[int]
) -> list[Partition]:
    """A partition for each count. At least that many rows must differ."""
    from xocluster.r14c.kernels.clustering import cut_tree, shortened

    rows, weights, seed = features.rows, features.weights, options.seed
    if options.method == "ward":
        tree = _ward_tree(features)
        return [_about_means(rows, weights, cut_tree(tree, k)) for k in counts]
    if options.method == "kmedoids" and features.distances is not None:
        return [_kmedoids_of_records(features.distances, k, seed) for k in counts]
    work: Any = _kmeans
    arrays = [rows, weights]
    if options.method == "kmedoids":
        work, arrays = _kmedoids, [rows, shortened(rows), weights]
    if len(counts) == 1:
        return [work(*arrays, counts[0], seed)]
    return run_tasks(work, [(k, seed) for k in counts], *arrays)


def require_ward_size(n_cells: int, n_steps: int) -> None:
    """Refuse a tree that would take hours."""
    if n_cells > (most := int(np.sqrt(MOST_WARD_WORK / (n_steps + 30)))):
        raise InputError(
            f"Ward's method is limited to {most:,} cells of {n_steps} steps, and "
            f"there are {n_cells:,}: its time grows as their square. Coarsen the "
            "grid, or use method='kmedoids'."
        )


def _ward_tree(features: FeatureRows) -> np.ndarray:
    """SciPy's linkage matrix."""
    from scipy.cluster.hierarchy import ward

    from xocluster.r14c.kernels.clustering import ward_linkage

    if features.distances is not None:
        return ward(features.distances[np.triu_indices(len(features.rows), 1)])
    require_ward_size(*features.rows.shape)
    return ward_linkage(features.rows, features.weights)


def _kmedoids(
    rows: np.ndarray, short_rows: np.ndarray, weights: np.ndarray, k: int, seed: int
) -> Partition:
    """Search for medoids among the shortened rows, and assign the whole ones."""
    from xocluster.r14c.kernels.clustering import kmedoids, two_nearest

    labels, gaps, _ = two_nearest(rows, rows[kmedoids(short_rows, weights, k, seed)])
    return Partition(labels, float(np.sum(weights * gaps)))


def _kmedoids_of_records(distances: np.ndarray, k: int, seed: int) -> Partition:
    from xocluster.r14c.kernels.clustering import N_SAMPLES, STARTS, best_medoids

    weights, random = np.ones(len(distances)), np.random.default_rng(seed)
    medoids = best_medoids(distances, weights, k, N_SAMPLES * STARTS, random)
    labels = distances[medoids].argmin(axis=0).astype(np.int32)
    labels[medoids] = np.arange(k)  # Two medoids may agree wherever they overlap.
    return Partition(labels, float(distances[medoids].min(axis=0).sum()))


def _kmeans(rows: np.ndarray, weights: np.ndarray, k: int, seed: int) -> Partition:
    from sklearn.cluster import KMeans

    stride = len(rows) // KMEANS_SAMPLE + 1
    estimator = KMeans(k, n_init=KMEANS_STARTS, random_state=seed)
    estimator.fit(rows[::stride], sample_weight=weights[::stride])
    if stride > 1:
        estimator = KMeans(k, init=estimator.cluster_centers_, n_init=1)
        estimator.fit(rows, sample_weight=weights)
    return _about_means(rows, weights, estimator.labels_)


def _about_means(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> Partition:
    """A partition whose inertia is the weighted sum of squares about its means."""
    from xocluster.r14c.kernels.clustering import squares_to, weighted_means

    means = weighted_means(rows, weights, labels, labels.max() + 1)
    return Partition(labels, float(np.sum(weights * squares_to(rows, means, labels))))


# The scores of a partition.


def _scores(features: FeatureRows, labels: np.ndarray, seed: int) -> tuple[float, ...]:
    """The silhouette, Caliński–Harabasz and Davies–Bouldin scores, weighted."""
    from xocluster.r14c.kernels.clustering import distances, squares_to, weighted_means

    rows, weights, n, k = features.rows, features.weights, len(labels), labels.max() + 1
    if not 1 < k < n:
        return np.nan, np.nan, np.nan
    means = weighted_means(rows, weights, labels, k)
    squares, sizes = squares_to(rows, means, labels), np.bincount(labels, weights)
    between = sizes @ np.sum((means - sizes @ means / n) ** 2, axis=1)
    scatter = np.bincount(labels, weights * np.sqrt(squares)) / sizes
    apart = distances(means, means) + np.diag(np.full(k, np.inf))
    sample = np.random.default_rng(seed).permutation(n)[:SILHOUETTE_SAMPLE]
    matrix = distances(rows[sample], rows[sample])
    with np.errstate(divide="ignore", invalid="ignore"):  # A partition may be perfect.
        return (
            _silhouette(matrix, weights[sample], labels[sample]),
            between / np.sum(weights * squares) * (n - k) / (k - 1),
            np.mean(np.max((scatter + scatter[:, None]) / apart, axis=1)),
        )


def _silhouette(matrix: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> float:
    is_home = labels[:, None] == np.unique(labels)
    members = is_home * weights[:, None]
    others = members.sum(axis=0) - members  # A row does not count as its neighbour.
    means = matrix @ members / others
    home, nearest = means[is_home], np.where(is_home, np.inf, means).min(axis=1)
    widths = (nearest - home) / np.maximum(home, nearest)
    widths = np.where(others[is_home] > 0, widths, 0)
    return float(np.average(np.nan_to_num(widths), weights=weights))
