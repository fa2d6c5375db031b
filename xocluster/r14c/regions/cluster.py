"""The three ways to part rows of features, and the scores of a partition."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.options import Swept
from xocluster.parallel import counted, run_tasks
from xocluster.r14c.options import CANDIDATES, METHOD, Options
from xocluster.r14c.regions.features import prepare
from xocluster.r14c.series import Cells
from xocluster.results import (
    NOT_ANALYSED,
    PARENT_ATTRIBUTE,
    make_labels,
    on_samples,
    provenance,
    sweep_table,
    take_labels,
)

KMEANS_STARTS, KMEANS_SAMPLE = 10, 20_000
# Ward's work grows as cells² × (steps + 30). This is 300,000 cells of 110 steps.
MOST_WARD_WORK = 300_000**2 * 140


class Partition(NamedTuple):
    """A label for each row, and what the method minimises."""

    labels: np.ndarray
    inertia: float


def require_ward_size(n_cells: int, n_steps: int) -> None:
    """Refuse a tree that would take hours."""
    if n_cells > (most := int(np.sqrt(MOST_WARD_WORK / (n_steps + 30)))):
        raise InputError(
            f"Ward's method is limited to {most:,} cells of {n_steps} steps, and "
            f"there are {n_cells:,}: its time grows as their square. Coarsen the "
            "grid, or use method='kmedoids'."
        )


def ward_tree(
    rows: np.ndarray, weights: np.ndarray, distances: np.ndarray | None
) -> np.ndarray:
    """SciPy's linkage matrix, from the `distances` if there are any."""
    from scipy.cluster.hierarchy import ward

    from xocluster.r14c.kernels.clustering import ward_linkage

    if distances is not None:
        return ward(distances[np.triu_indices(len(distances), 1)])
    require_ward_size(*rows.shape)
    return ward_linkage(rows, weights)


def partitions(
    rows: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray | None,
    options: Options,
    counts: Sequence[int],
) -> list[Partition]:
    """A partition of centred `rows` for each count; as many rows must differ."""
    method, seed = options.method, options.seed
    if method == "ward":
        from xocluster.r14c.kernels.clustering import cut_tree

        tree = ward_tree(rows, weights, distances)
        return [_about_means(rows, weights, cut_tree(tree, k)) for k in counts]
    if method == "kmedoids" and distances is not None:
        return [_by_distances(distances, k, seed) for k in counts]
    work: Callable[..., Partition] = _by_means
    common = [rows, weights]
    if method == "kmedoids":
        from xocluster.r14c.kernels.clustering import shortened

        work, common = _by_medoids, [rows, shortened(rows), weights]
    if len(counts) == 1:
        return [work(*common, k=counts[0], seed=seed)]
    return run_tasks(work, [(k, seed) for k in counts], *common)


def _by_medoids(
    rows: np.ndarray, short: np.ndarray, weights: np.ndarray, k: int, seed: int
) -> Partition:
    from xocluster.r14c.kernels.clustering import kmedoids, two_nearest

    labels, gaps, _ = two_nearest(rows, rows[kmedoids(short, weights, k, seed)])
    return Partition(labels, float(np.sum(weights * gaps)))


def _by_distances(distances: np.ndarray, k: int, seed: int) -> Partition:
    from xocluster.r14c.kernels.clustering import N_SAMPLES, STARTS, searched

    weights, random = np.ones(len(distances)), np.random.default_rng(seed)
    medoids = searched(distances, weights, k, N_SAMPLES * STARTS, random)
    labels = distances[medoids].argmin(axis=0).astype(np.int32)
    labels[medoids] = np.arange(k)  # two may agree wherever they overlap
    return Partition(labels, float(distances[medoids].min(axis=0).sum()))


def _by_means(rows: np.ndarray, weights: np.ndarray, k: int, seed: int) -> Partition:
    from sklearn.cluster import KMeans

    some = slice(None, None, len(rows) // KMEANS_SAMPLE + 1)
    estimator = KMeans(k, n_init=KMEANS_STARTS, random_state=seed).fit(
        rows[some], None, weights[some]
    )
    if some.step > 1:
        estimator = KMeans(k, init=estimator.cluster_centers_, n_init=1).fit(
            rows, None, weights
        )
    return _about_means(rows, weights, estimator.labels_)


def squares_about_means(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple:
    """Each cluster's mean, and each row's squared distance to its own."""
    from xocluster.r14c.kernels.clustering import squares_to, weighted_means

    means = weighted_means(rows, weights, labels, labels.max() + 1)
    return means, squares_to(rows, means, labels)


def _about_means(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> Partition:
    return Partition(
        labels, float(np.sum(weights * squares_about_means(rows, weights, labels)[1]))
    )


MOST_PLAIN = 24
SAMPLE, LEAST_REPEATS = 2000, 20
# A region's series lie nearer to its mean than this share of the way to another's. An
# even gradient that is cut in two reaches 0.5, and a lattice cut in pairs 0.25.
MOST_TOWARDS = 0.24
# They also lie this much nearer to it, as noise over many steps does not.
MOST_RATIO = 0.8
SHARE_HELD = 0.95  # of a region's series, that must do both
# Groups smaller than this are outliers, which are not counted if they are few.
LEAST_SERIES, LEAST_SHARE, MOST_OUTLIERS = 3, 0.003, 0.1


def plain_count(rows: np.ndarray, seed: int) -> int | None:
    """The greatest number of regions that all stand clear of each other, if any do."""
    from xocluster.r14c.kernels.clustering import cut_tree, shortened, ward_linkage

    own = rows[sample_of(rows, seed)]
    if len(own) < 2 * LEAST_SERIES:
        return None
    own = shortened(own)
    tree = ward_linkage(own, np.ones(len(own)))
    cuts = range(2, min(MOST_PLAIN, len(own)) + 1)
    return max((n_plain(own, cut_tree(tree, k)) for k in cuts), default=0) or None


def sample_of(rows: np.ndarray, seed: int) -> np.ndarray:
    """The rows on which plainness is judged. Repeats would seem a region, so go."""
    from xocluster.r14c.kernels.clustering import equal_rows

    some = np.sort(np.random.default_rng(seed).permutation(len(rows))[:SAMPLE])
    rounded = np.rint(rows[some] / (1e-6 * abs(rows[some]).max() or 1)) + 0.0
    return some[np.unique(equal_rows(rounded))]


def are_few_series(rows: np.ndarray, n_distinct: int) -> bool:
    """Whether a field holds only a few series, over and over, as boxes' output does.

    A single time is never so, since rounding would make it.
    """
    is_repeated = n_distinct <= MOST_PLAIN and len(rows) >= LEAST_REPEATS * n_distinct
    return is_repeated and rows.shape[1] > 1


def n_plain(rows: np.ndarray, labels: np.ndarray) -> int:
    """The number of regions, without outliers, if each is plain; or else 0."""
    from xocluster.r14c.kernels.clustering import distances, weighted_means

    sizes = np.bincount(labels)
    is_region = sizes >= max(LEAST_SERIES, LEAST_SHARE * len(rows))
    kept = is_region[labels]
    if is_region.sum() < 2 or kept.mean() < 1 - MOST_OUTLIERS:
        return 0
    rows, sizes = rows[kept], sizes[is_region]
    labels = (np.cumsum(is_region) - 1)[labels[kept]]
    means = weighted_means(rows, np.ones(len(rows)), labels, len(sizes))
    gaps, apart = distances(rows, means), distances(means, means)[labels]
    is_other = labels[:, None] != np.arange(len(sizes))
    own = gaps[~is_other][:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        towards = 0.5 + (own**2 - gaps**2) / (2 * apart**2)
    # A series draws its own region's mean towards it, so measure from the others'.
    alone = own * (sizes / (sizes - 1))[labels, None]
    is_clear = (towards < MOST_TOWARDS) & (alone < MOST_RATIO * gaps)
    shares = np.bincount(labels, (is_clear | ~is_other).all(axis=1)) / sizes
    return len(sizes) if shares.min() >= SHARE_HELD else 0


def elbow(counts: Sequence[int], inertias: Sequence[float]) -> int:
    """The place of the count whose inertia lies farthest below the chord."""
    chord = np.interp(counts, [counts[0], counts[-1]], [inertias[0], inertias[-1]])
    return int(np.argmax(chord - inertias))


def partition_provenance(cells: Cells, options: Options, **more: Any) -> dict[str, Any]:
    """Attributes for a result; `weights` is None where there are no areas to use."""
    parameters = options.recorded("method normalize weights depth_range max_gap seed")
    if cells.areas is None:
        parameters["weights"] = None
    return provenance(parameters | {"names": cells.names} | more)


def _n_distinct(rows: np.ndarray) -> int:
    from xocluster.r14c.kernels.clustering import equal_rows

    return len(np.unique(equal_rows(rows)))


def require_distinct(rows: np.ndarray, count: int) -> None:
    if (distinct := _n_distinct(rows)) < count:
        raise InputError(
            f"Only {distinct} of the {len(rows)} series differ, too few for {count} "
            "regions. Lower n_clusters."
        )


def _partition(
    rows: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray | None,
    count: int | None,
    options: Options,
) -> tuple[Partition, str]:
    """The partition, and the rule for its count; fewer regions if too few differ."""
    distinct = _n_distinct(rows)
    if count is None and (distinct == 1 or are_few_series(rows, distinct)):
        return partitions(rows, weights, distances, options, [distinct])[0], "plain"
    if count is None and (plain := plain_count(rows, options.seed)):
        (own,) = partitions(rows, weights, distances, options, [plain])
        some = sample_of(rows, options.seed)
        if n_plain(rows[some], own.labels[some]) == plain:
            return own, "plain"
    counts = sorted({min(k, distinct) for k in ([count] if count else CANDIDATES)})
    found = partitions(rows, weights, distances, options, counts)
    best = found[elbow(counts, [each.inertia for each in found])]
    return best, "given" if count else "elbow"


def cluster(cells: Cells, options: Options, within: Any) -> xr.DataArray:
    """Label the regions."""
    count, connected = options.n_clusters, options.connected
    if connected and cells.grid is None:
        raise InputError("connected=True needs a grid; records have no neighbours.")
    above = (
        None
        if within is None
        else take_labels(METHOD, cells.ds, within, None, "within")
    )
    rows, weights, positions, mean_ages, counts, distances = prepare(cells, options)
    parents = np.zeros(len(rows), dtype=np.int32)
    if above is None:
        require_distinct(rows, count or 2)
    else:
        parents = cells.flat(above.on(cells.ds, cells.sizes))[positions]
    labels, inertia = np.full(len(rows), NOT_ANALYSED, dtype=np.int32), 0.0
    groups = np.unique(parents[parents >= 0])
    if not len(groups):
        raise InputError(
            "within has no region among the cells with ages. Pass other labels."
        )
    rules = []
    for parent in groups if above is None else counted(groups, len(groups)):
        own = parents == parent
        part = rows if own.all() else rows[own]
        apart = None if distances is None else distances[np.ix_(own, own)]
        found, rule = _partition(part, weights[own], apart, count, options)
        rules.append(rule)
        labels[own] = found.labels + max(labels.max() + 1, 0)
        inertia = inertia + found.inertia
    inside = labels >= 0
    labels, positions, weights = labels[inside], positions[inside], weights[inside]
    if connected:
        labels = _connected_parts(cells, labels, positions)
    ages = np.bincount(labels, weights * mean_ages[inside]) / np.bincount(
        labels, weights
    )
    labels = np.argsort(np.argsort(-ages, kind="stable")).astype(np.int32)[labels]
    attrs: dict[str, Any] = {
        "long_name": "region of coherent reservoir age",
        "n_clusters": len(ages),
    }
    attrs |= {"inertia": inertia, **counts}
    attrs["count_rule"] = rules[0] if len(set(rules)) == 1 else " ".join(rules)
    if above is not None:
        attrs[PARENT_ATTRIBUTE] = np.empty(len(ages), dtype=np.int32)
        attrs[PARENT_ATTRIBUTE][labels] = parents[inside]
    attrs |= partition_provenance(
        cells,
        options,
        n_clusters=len(ages) if above is None and not connected else count,
        within=None if above is None else above.parameters,
        connected=connected,
    )
    found_map = cells.to_map(labels, positions, NOT_ANALYSED)
    return make_labels(found_map, cells.ds, "region", attrs).assign_coords(
        cells.place_coords()
    )


def _connected_parts(
    cells: Cells, labels: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """A number for each set of cells with one label that touch by their sides."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    assert cells.grid is not None
    grid = cells.grid
    places = cells.to_map(np.arange(len(labels)), positions, -1).transpose(*grid.dims)
    index = places.isel(grid.order).values[:, : grid.n_columns]
    rows_apart, columns_apart = grid.gaps
    pairs = [
        (index[~rows_apart], np.roll(index, -1, axis=0)[~rows_apart]),
        (index[:, ~columns_apart], np.roll(index, -1, axis=1)[:, ~columns_apart]),
    ]
    if grid.fold is not None:  # the row beyond the last is one of the grid's, mirrored
        has_twin, beyond = grid.fold.mirror >= 0, grid.fold.pivot - len(index)
        pairs.append((index[-1, has_twin], index[beyond, grid.fold.mirror[has_twin]]))
    a, b = (np.concatenate([pair[n].ravel() for pair in pairs]) for n in (0, 1))
    joined = (a >= 0) & (b >= 0) & (labels[a] == labels[b])
    edges = coo_array(
        (np.ones(joined.sum()), (a[joined], b[joined])), (len(labels),) * 2
    )
    return connected_components(edges, directed=False)[1]


def linkage(cells: Cells, options: Options) -> xr.Dataset:
    """Ward's tree in SciPy's form, with leaves numbered in the map's own order."""
    rows, weights, positions, *_, distances = prepare(cells, options)
    tree, n = ward_tree(rows, weights, distances), len(rows)
    leaves = np.argsort(np.argsort(positions)).astype(np.int32)
    tree[:, :2] = np.sort(np.r_[leaves, n : 2 * n - 1][tree[:, :2].astype(int)], axis=1)
    leaf = cells.to_map(leaves, positions, NOT_ANALYSED)
    leaf.attrs = {"long_name": "number of the cell's leaf; -2 if not analysed"}
    about = {"long_name": "the two clusters merged, their distance, and their cells"}
    variables = {"linkage": xr.Variable(("join", "field"), tree, about), "leaf": leaf}
    return on_samples(
        cells.ds,
        variables,
        "Ward's tree",
        partition_provenance(cells, options),
    )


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
    from xocluster.r14c.kernels.clustering import distances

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
