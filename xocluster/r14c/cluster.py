"""From series to regions, numbered from the oldest down."""

from typing import Any

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.parallel import counted
from xocluster.r14c.cells import Cells
from xocluster.r14c.counting import (
    are_few_series,
    elbow,
    n_plain,
    plain_count,
    sample_of,
)
from xocluster.r14c.features import prepare
from xocluster.r14c.options import CANDIDATES, METHOD, Options
from xocluster.r14c.partitions import Partition, partitions, ward_tree
from xocluster.results import (
    NOT_ANALYSED,
    PARENT_ATTRIBUTE,
    make_labels,
    on_samples,
    provenance,
    take_labels,
)


def partition_provenance(cells: Cells, options: Options, **more: Any) -> dict[str, Any]:
    """Attributes for a result; `weights` is None where there are no areas to use."""
    parameters = options.recorded("method normalize weights depth_range max_gap seed")
    if cells.areas is None:
        parameters["weights"] = None
    return provenance(parameters | {"names": cells.names} | more)


def _n_distinct(rows: np.ndarray) -> int:
    from xocluster.r14c.kernels.distances import equal_rows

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
