"""From features to regions: how they are parted, and which count is taken.

The kernels are imported inside functions, so that ``import xocluster`` needs no numba.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.options import Swept
from xocluster.parallel import counted, run_tasks
from xocluster.r14c.options import MEDOID_ATTRIBUTES, METHOD, Options
from xocluster.r14c.regions import plain
from xocluster.r14c.regions.features import FeatureRows, read_features
from xocluster.r14c.regions.scores import paper_scores
from xocluster.r14c.regions.skill import MOST_COUNTED, Judge, stability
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

TRIAL_STARTS = 2  # of k-medoids, on the sample by which regions are judged
KMEANS_STARTS = 10
KMEANS_SAMPLE = 20_000  # series on which those starts are tried
# Ward's work grows as cells² × (steps + 30). This is 300,000 cells of 110 steps.
MOST_WARD_WORK = 300_000**2 * 140

SCORES = {
    "inertia": ("weighted sum of distances to medoids, or of squares about means", ""),
    "silhouette": ("mean silhouette", ""),
    "calinski_harabasz": ("Caliński–Harabasz index", ""),
    "davies_bouldin": ("Davies–Bouldin index", ""),
    "skill": ("share of the variance that the regions explain on other times", "1"),
}
STABILITY = {"stability": ("adjusted Rand index with perturbed records' regions", "1")}


class Partition(NamedTuple):
    """A label for each row, and what the method minimises."""

    labels: np.ndarray
    inertia: float
    medoids: np.ndarray | None = None  # their rows, if the method found them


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
    inertia, rules, judged, medoids = 0.0, [], [], []
    for parent in groups if outer is None else counted(groups, len(groups)):
        is_member = parents == parent
        members, part = np.flatnonzero(is_member), features.where(is_member)
        judge = Judge(field, part, options.normalize, partial(_trial_labels, options))
        partition, rule = _best_partition(part, options, judge)
        labels[members] = partition.labels + max(labels.max() + 1, 0)
        inertia += partition.inertia
        rules.append(rule)
        counts_found = [int(partition.labels.max()) + 1]
        scores = {"skill": judge.skill(counts_found)}
        scores |= _stability(field, part, options, counts_found)
        judged.append((part.weights.sum(), scores))
        if partition.medoids is not None and not options.connected:
            medoids.extend(members[partition.medoids])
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
        **_mean_scores(judged),
        **counts,
        "count_rule": rules[0] if len(set(rules)) == 1 else " ".join(rules),
    }
    if outer is not None:
        attrs[PARENT_ATTRIBUTE] = np.empty(n_regions, dtype=np.int32)
        attrs[PARENT_ATTRIBUTE][labels] = parents[inside]
    if not field.holds_records and not np.isnan(field.places).all():
        rows = medoids or _medoids(features, np.flatnonzero(inside), labels)
        places = field.places[:, features.positions[rows]]
        order = np.argsort(labels[np.searchsorted(np.flatnonzero(inside), rows)])
        attrs |= dict(zip(MEDOID_ATTRIBUTES, places[:, order], strict=True))
        of_outer = {} if outer is None else outer.array.attrs
        attrs |= {
            f"parent_{k}": of_outer[k] for k in MEDOID_ATTRIBUTES if k in of_outer
        }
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
    judge = Judge(field, features, options.normalize, partial(_trial_labels, options))
    more = [judge.skill(counts.values)]
    more += _stability(field, features, options, counts.values).values()
    scores = [
        (
            partition.inertia,
            *paper_scores(features, partition.labels, options.seed),
            *judged,
        )
        for partition, *judged in zip(partitions, *more, strict=True)
    ]
    default, _ = _best_partition(features, options, judge)
    attrs = {
        "default_count": int(default.labels.max()) + 1,
        "elbow": counts.values[_elbow(counts.values, partitions)],
        **_provenance(field, options, n_clusters=counts.values),
    }
    axes = {"n_clusters": (counts, "number of regions", "1")}
    described_scores = SCORES | STABILITY if len(more) > 1 else SCORES
    return sweep_table(scores, described_scores, axes, "Reservoir-age sweep", attrs)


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


def _medoids(features: FeatureRows, rows: np.ndarray, labels: np.ndarray) -> list[int]:
    """The medoid of each region, among the `rows` that have these `labels`."""
    from xocluster.r14c.kernels.clustering import medoid

    regions = np.split(
        rows[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1]
    )
    return [own[medoid(features.rows[own], features.weights[own])] for own in regions]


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


def _best_partition(
    features: FeatureRows, options: Options, judge: Judge
) -> tuple[Partition, str]:
    """The partition, and the rule that gave its count; fewer if too few rows differ."""
    # More than this would lower no count, and are too many for a box model.
    enough = max(options.n_clusters or 0, plain.MOST_PLAIN + 1, MOST_COUNTED)
    rows, n_distinct = features.rows, _n_distinct(features.rows, enough)

    def into(count: int) -> Partition:
        return _partitions(features, options, [min(count, n_distinct)])[0]

    if options.n_clusters:
        return into(options.n_clusters), "given"
    # A box model repeats a few series. At a single time, rounding would do so too.
    is_repeated = len(rows) >= plain.LEAST_REPEATS * n_distinct and rows.shape[1] > 1
    if n_distinct == 1 or (is_repeated and n_distinct <= plain.MOST_PLAIN):
        return into(n_distinct), "plain"
    sample = plain.distinct_sample(rows, options.seed)
    if count := plain.most_plain_regions(rows[sample]):
        partition = into(count)
        if plain.n_plain(rows[sample], partition.labels[sample]) == count:
            return partition, "plain"
    return into(judge.count()), "skill" if judge.is_held_out else "variance"


def _trial_labels(
    options: Options, features: FeatureRows, counts: Sequence[int]
) -> list[np.ndarray]:
    """The labels at each count, for a sample that is small enough to part quickly."""
    from xocluster.r14c.kernels.clustering import distances, shortened

    if features.distances is None and options.method != "kmedoids":
        features = features._replace(rows=shortened(features.rows))
    rows, n_distinct = features.rows, _n_distinct(features.rows, max(counts))
    counts = [min(count, n_distinct) for count in counts]
    if options.method != "kmedoids" or features.distances is not None:
        return [each.labels for each in _partitions(features, options, counts)]
    matrix, seed = distances(rows, rows), options.seed
    return [
        _kmedoids_of_matrix(matrix, features.weights, k, seed, TRIAL_STARTS).labels
        for k in counts
    ]


def _stability(
    field: AgeField, features: FeatureRows, options: Options, counts: Sequence[int]
) -> dict[str, np.ndarray]:
    """That score at each count, for records that state their errors."""
    if not field.holds_records or field.errors is None:
        return {}
    errors = field.parts_of_errors(features.positions)
    regions_of = partial(_trial_labels, options, counts=counts)
    return {
        "stability": stability(
            features, errors, options.normalize, regions_of, options.seed
        )
    }


def _mean_scores(judged: list[tuple[float, dict[str, np.ndarray]]]) -> dict[str, float]:
    """The parents' scores, averaged by their weights over those that have them."""
    means = {}
    for name in judged[0][1]:
        known = [(w, s[name][0]) for w, s in judged if not np.isnan(s[name][0])]
        weights, values = np.reshape(known, (-1, 2)).T
        means[name] = float(weights @ values / weights.sum()) if known else np.nan
    return means


def _n_distinct(rows: np.ndarray, enough: int) -> int:
    """How many rows differ, up to `enough`. A sample of them mostly shows that many."""
    from xocluster.r14c.kernels.clustering import equal_rows

    for tried in (rows[:: len(rows) // (4 * enough) + 1].copy(), rows):
        if (n_distinct := len(np.unique(equal_rows(tried)))) >= enough:
            return enough
    return n_distinct


def _require_distinct(rows: np.ndarray, count: int) -> None:
    if (n_distinct := _n_distinct(rows, count)) < count:
        raise InputError(
            f"Only {n_distinct} of the {len(rows)} series differ, too few for {count} "
            "regions. Lower n_clusters."
        )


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
    from xocluster.r14c.kernels.clustering import N_SAMPLES, STARTS, shortened
    from xocluster.r14c.kernels.ward import cut_tree

    rows, weights, seed = features.rows, features.weights, options.seed
    if len(rows) == 1:
        return [Partition(np.zeros(1, np.int32), 0.0, np.zeros(1, int))] * len(counts)
    if options.method == "ward":
        tree = _ward_tree(features)
        return [_about_means(rows, weights, cut_tree(tree, k)) for k in counts]
    if options.method == "kmedoids" and features.distances is not None:
        matrix, n_starts = features.distances, N_SAMPLES * STARTS
        return [_kmedoids_of_matrix(matrix, weights, k, seed, n_starts) for k in counts]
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

    from xocluster.r14c.kernels.ward import ward_linkage

    if features.distances is not None:
        return ward(features.distances[np.triu_indices(len(features.rows), 1)])
    require_ward_size(*features.rows.shape)
    return ward_linkage(features.rows, features.weights)


def _kmedoids(
    rows: np.ndarray, short_rows: np.ndarray, weights: np.ndarray, k: int, seed: int
) -> Partition:
    """Search for medoids among the shortened rows, and assign the whole ones."""
    from xocluster.r14c.kernels.clustering import kmedoids, two_nearest

    medoids = kmedoids(short_rows, weights, k, seed)
    labels, gaps, _ = two_nearest(rows, rows[medoids])
    return Partition(labels, float(np.sum(weights * gaps)), medoids)


def _kmedoids_of_matrix(
    distances: np.ndarray, weights: np.ndarray, k: int, seed: int, n_starts: int
) -> Partition:
    from xocluster.r14c.kernels.clustering import best_medoids

    medoids = best_medoids(distances, weights, k, n_starts, np.random.default_rng(seed))
    labels = distances[medoids].argmin(axis=0).astype(np.int32)
    labels[medoids] = np.arange(k)  # Two medoids may agree wherever they overlap.
    return Partition(labels, float(weights @ distances[medoids].min(axis=0)), medoids)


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
