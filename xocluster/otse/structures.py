"""From candidates to structures, numbered by falling volume."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import EARTH_RADIUS
from xocluster.options import Swept
from xocluster.otse.candidates import field_for, find_limits, screened
from xocluster.otse.field.fields import Lattice
from xocluster.otse.field.lattice import Sheet
from xocluster.otse.options import Options
from xocluster.parallel import Output, computed, is_lazy, require_memory
from xocluster.results import NOISE, NOT_ANALYSED, make_labels, provenance, sweep_table

if TYPE_CHECKING:
    from xocluster.otse.kernels.lattice_dbscan import Reach


def _reach(lattice: Lattice, shape: tuple[int, ...], eps: float) -> "Reach":
    from scipy.spatial import KDTree

    from xocluster.otse.kernels.lattice_dbscan import grid_reach, reach_of_pairs

    geometry = lattice.geometry
    if geometry.scales is None:
        return grid_reach(shape[0], shape[1], eps, geometry.wraps)
    tree = KDTree(geometry.vectors[:, 0] * EARTH_RADIUS / 1000 / geometry.scales[0])
    size = 64 * tree.count_neighbors(tree, eps)
    require_memory(size, "The pairs of profiles", "Lower eps or the horizontal scale")
    pairs = np.sort(
        tree.sparse_distance_matrix(tree, eps, output_type="ndarray"), order="i"
    )
    return reach_of_pairs(pairs["i"], pairs["j"], pairs["v"] ** 2, tree.n, eps, False)


def dbscan(lattice: Lattice, classes: np.ndarray, options: Options) -> np.ndarray:
    """Labels for one step's sorted cells, whose two classes are clustered apart."""
    from xocluster.otse.kernels import lattice_dbscan

    geometry, sheet = lattice.geometry, Sheet.of(lattice.geometry, int(options.eps))
    chosen, is_grid = sheet.spread(classes, 0), geometry.scales is None
    reach = _reach(lattice, chosen.shape, options.eps)
    lines = chosen.reshape(-1, chosen.shape[-1]) if is_grid else chosen[..., 0].T.copy()
    cores = lattice_dbscan.core_points(lines, reach, options.min_points)
    # A copy at the sheet's edge lacks neighbours that its cell has.
    copies, originals = sheet.copies
    by_level = cores.reshape(len(chosen), -1)
    by_level[:, copies] = by_level[:, originals]
    labels, first_runs = lattice_dbscan.link_cores(cores, reach)
    by_level = labels.reshape(len(chosen), -1)
    n, cluster = _joined(first_runs, by_level[:, copies], by_level[:, originals])
    places = labels.reshape(chosen.shape) if is_grid else labels.T[..., None]
    sizes = (lattice.thickness, geometry.areas)
    by_run = lattice_dbscan.tally(sheet.gather(places), len(first_runs), *sizes)[0]
    volumes = np.bincount(cluster, by_run, n)
    lattice_dbscan.renumber(labels, _ranks(volumes, volumes >= 0)[cluster])
    lattice_dbscan.attach_borders(labels, lines, cores, reach)
    volumes, counts = lattice_dbscan.tally(sheet.gather(places), n, *sizes)
    lattice_dbscan.renumber(labels, _ranks(volumes, counts >= (options.min_size or 0)))
    return sheet.gather(places)


def _joined(
    first_runs: np.ndarray, copies: np.ndarray, originals: np.ndarray
) -> tuple[int, np.ndarray]:
    """The clusters' count and each run's, where a copy's run is also its original's."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    firsts, cluster = np.unique(first_runs, return_inverse=True)
    links = tuple(cluster[runs[copies >= 0]] for runs in (copies, originals))
    graph = coo_matrix((np.ones(len(links[0])), links), (len(firsts),) * 2)
    n, merged = connected_components(graph, directed=False)
    return n, merged[cluster]


def _ranks(volumes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """From 0 by falling volume. Rounded, equal volumes stay in the sorted order."""
    order = np.argsort(-volumes.astype(np.float32), kind="stable")
    ranks = np.full(len(volumes), NOISE, dtype=np.int32)
    ranks[order[kept[order]]] = np.arange(kept.sum())
    return ranks


def _label(options: Options, lattice: Lattice, *arrays: np.ndarray) -> np.ndarray:
    chosen, is_missing = screened(options, lattice, *arrays)
    labels = dbscan(lattice, chosen, options)
    labels[is_missing] = NOT_ANALYSED
    return lattice.restored(labels, arrays[0], NOT_ANALYSED)


def cluster(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """Label each step's structures."""
    field, options = field_for(ds, options, names)
    limits = find_limits(field, options)
    field = field.again(limits) if options.pool else field
    work = partial(_label, options.for_tasks())
    found = field.map(work, [field.values, limits], Output(field.sizes, np.int32))
    found = field.on_samples(found, NOT_ANALYSED)
    field.report_left_out(found)
    attrs: dict[str, Any] = {"long_name": f"{field.kind.name} structure"}
    if not is_lazy(found):
        attrs["n_clusters"] = max(int(found.max()) + 1, 0)
    if not (options.is_local or is_lazy(limits) or limits.ndim):
        attrs["threshold"] = float(limits.values)
    attrs |= provenance(options.recorded() | {"names": field.names})
    return make_labels(found, field.ds, "structure", attrs)


SCORES = {
    "n_clusters": ("number of structures", "1"),
    "noise_fraction": ("share of the candidates in no structure", "1"),
    "largest_fraction": ("share of the candidates in the largest structure", "1"),
}


def sweep(
    ds: xr.Dataset, options: Options, radii: Swept, sizes: Swept, names: Names | None
) -> xr.Dataset:
    """Score every pair of `eps` and `min_points`, at each step."""
    field, options = field_for(ds, options, names)
    if field.tally is None and field.losses:  # the scores are not lazy, so they count
        field = replace(field, tally=field.losses.tally())
    field.report_left_out()
    if not field.is_lazy:  # so that the values of eps are spread over the workers
        field = field.chunked()
    variables = [field.values, find_limits(field, options).compute()]
    output = Output({"min_points": len(sizes.values), "_score": len(SCORES)})
    works = {
        eps: partial(_scores, replace(options.for_tasks(), eps=eps), sizes.values)
        for eps in radii.values
    }
    found = computed({eps: field.map(works[eps], variables, output) for eps in works})
    axes = {
        "eps": (radii, "radius, in cells", "1"),
        "min_points": (sizes, "least candidates within it", "1"),
    }
    parameters = options.recorded() | {name: axes[name][0].values for name in axes}
    return sweep_table(
        np.stack([each.values for each in found.values()], axis=-3),
        SCORES,
        axes,
        "Structure parameter sweep",
        provenance(parameters | {"names": field.names}),
        field.coords(list(field.steps)),
        field.steps,
    )


def _scores(
    options: Options, min_points: list[int], lattice: Lattice, *arrays: np.ndarray
) -> np.ndarray:
    chosen, _ = screened(options, lattice, *arrays)
    rows = []
    for value in min_points:
        own = dbscan(lattice, chosen, replace(options, min_points=value))[chosen > 0]
        counts = np.array([np.sum(own == NOISE), np.sum(own == 0)])
        rows.append((own.max(initial=NOISE) + 1, *counts / (len(own) or np.nan)))
    return np.array(rows)
