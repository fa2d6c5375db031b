"""Structures: joined from candidates, scored in a sweep, and taken back as labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import EARTH_RADIUS
from xocluster.options import Swept
from xocluster.otse.candidates import candidates_of, threshold_or_floor, with_stencil
from xocluster.otse.field import (
    Field,
    Footprint,
    Halo,
    Lattice,
    name_if_held,
    read_field,
)
from xocluster.otse.options import METHOD, Options
from xocluster.parallel import Output, after, computed, is_lazy, require_memory
from xocluster.results import (
    GIVEN,
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    make_labels,
    provenance,
    sweep_table,
    take_labels,
)

if TYPE_CHECKING:
    from scipy.spatial import KDTree

    from xocluster.otse.kernels.lattice_dbscan import Reach

BYTES_PER_PAIR = 64  # of scattered profiles that are within reach
SCORES = {
    "n_clusters": ("number of structures", "1"),
    "noise_fraction": ("share of the candidates in no structure", "1"),
    "largest_fraction": ("share of the candidates in the largest structure", "1"),
}


def cluster(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """Label each step's structures, by falling volume."""
    field = read_field(ds, options, names, count_losses="unless lazy")
    options = with_stencil(options, field)
    _require_room_for_pairs(field.footprint, options.eps)
    least = threshold_or_floor(field, options)
    # A pooled threshold needs all the steps, so they are read again once it is known.
    (values,) = after(least if options.pool else None, [field.values])
    options = options.without_arrays()
    output = Output(field.sizes, np.int32)
    labels = field.map(partial(_labels, options), [values, least], output)
    labels = field.on_samples(labels, NOT_ANALYSED)
    field.report_left_out(labels)
    attrs: dict[str, Any] = {"long_name": f"{field.kind.name} structure"}
    if not is_lazy(labels):
        attrs["n_clusters"] = max(int(labels.max()) + 1, 0)
    if not (options.is_local or is_lazy(least) or least.ndim):
        attrs["threshold"] = float(least.values)
    attrs |= provenance(options, names=field.names)
    return make_labels(labels, field.ds, "structure", attrs)


def _labels(
    options: Options, lattice: Lattice, values: np.ndarray, least: np.ndarray
) -> np.ndarray:
    classes, is_missing = candidates_of(options, lattice, values, least)
    labels = dbscan(lattice, classes, options.eps, options.min_points, options.min_size)
    labels[is_missing] = NOT_ANALYSED
    return lattice.restored(labels, values, NOT_ANALYSED)


def sweep(
    ds: xr.Dataset, options: Options, eps: Swept, min_points: Swept, names: Names | None
) -> xr.Dataset:
    """Score every pair of `eps` and `min_points`, at each step."""
    # In dask, the values of eps are spread over the workers.
    field = read_field(ds, options, names, count_losses="always").chunked()
    options = with_stencil(options, field)
    field.report_left_out()
    _require_room_for_pairs(field.footprint, max(eps.values))
    variables = [field.values, threshold_or_floor(field, options).compute()]
    options = options.without_arrays()
    output = Output({"min_points": len(min_points.values), "_score": len(SCORES)})
    score = partial(_scores, options, min_points.values)
    scores = {r: field.map(partial(score, r), variables, output) for r in eps.values}
    axes = {
        "eps": (eps, "radius, in cells", "1"),
        "min_points": (min_points, "least candidates within it", "1"),
    }
    swept = {"eps": eps.values, "min_points": min_points.values}
    return sweep_table(
        np.stack([table.values for table in computed(scores).values()], axis=-3),
        SCORES,
        axes,
        "Structure parameter sweep",
        provenance(options, swept, names=field.names),
        field.coords(list(field.steps)),
        field.steps,
    )


def _scores(
    options: Options, min_points: list[int], eps: float, lattice: Lattice, *arrays: Any
) -> np.ndarray:
    classes, _ = candidates_of(options, lattice, *arrays)
    rows = []
    for value in min_points:
        labels = dbscan(lattice, classes, eps, value, options.min_size)[classes > 0]
        counts = np.array([np.sum(labels == NOISE), np.sum(labels == 0)])
        rows.append((labels.max(initial=NOISE) + 1, *counts / (len(labels) or np.nan)))
    return np.array(rows)


def dbscan(
    lattice: Lattice,
    classes: np.ndarray,
    eps: float,
    min_points: int,
    min_size: int | None = None,
) -> np.ndarray:
    """Labels for one step's sorted cells, whose two classes are clustered apart."""
    from xocluster.otse.kernels import lattice_dbscan as kernels

    footprint, halo = lattice.footprint, Halo.of(lattice.footprint, int(eps))
    padded, is_grid = halo.pad(classes, 0), footprint.scales is None
    reach = _reach(footprint, padded.shape, eps)
    lines = padded.reshape(-1, padded.shape[-1]) if is_grid else padded[..., 0].T.copy()
    cores = kernels.core_points(lines, reach, min_points)
    # A copy at the halo's edge lacks neighbours that its original has.
    copies, originals = halo.copies
    by_level = cores.reshape(len(padded), -1)
    by_level[:, copies] = by_level[:, originals]
    labels, first_runs = kernels.link_cores(cores, reach)
    by_level = labels.reshape(len(padded), -1)
    n, of_run = _joined(first_runs, by_level[:, copies], by_level[:, originals])
    # This is a view, so it follows the kernels' changes to `labels`.
    cells = labels.reshape(padded.shape) if is_grid else labels.T[..., None]
    sizes = (lattice.thickness, footprint.areas)
    by_run, _ = kernels.volumes_and_counts(halo.trim(cells), len(first_runs), *sizes)
    volumes = np.bincount(of_run, by_run, n)
    # Ranked first by their cores, so that a border cell joins the largest in reach.
    kernels.renumber(labels, _ranks(volumes, volumes >= 0)[of_run])
    kernels.attach_borders(labels, lines, cores, reach)
    volumes, counts = kernels.volumes_and_counts(halo.trim(cells), n, *sizes)
    kernels.renumber(labels, _ranks(volumes, counts >= (min_size or 0)))
    return halo.trim(cells)


def _profile_tree(vectors: np.ndarray, scale: float) -> "KDTree":
    """The places of scattered profiles, in cells of `scale` km."""
    from scipy.spatial import KDTree

    return KDTree(vectors[:, 0] * EARTH_RADIUS / 1000 / scale)


def _require_room_for_pairs(footprint: Footprint, eps: float) -> None:
    if footprint.scales:
        tree = _profile_tree(footprint.vectors, footprint.scales[0])
        size, fix = tree.count_neighbors(tree, eps), "Lower eps or the horizontal scale"
        require_memory(BYTES_PER_PAIR * size, "The pairs of profiles", fix)


def _reach(footprint: Footprint, shape: tuple[int, ...], eps: float) -> "Reach":
    from xocluster.otse.kernels.lattice_dbscan import grid_reach, reach_of_pairs

    if footprint.scales is None:
        return grid_reach(shape[0], shape[1], eps, footprint.wraps)
    tree = _profile_tree(footprint.vectors, footprint.scales[0])
    pairs = tree.sparse_distance_matrix(tree, eps, output_type="ndarray")
    pairs.sort(order="i")
    return reach_of_pairs(pairs["i"], pairs["j"], pairs["v"] ** 2, tree.n, eps, False)


def _joined(
    first_runs: np.ndarray, copies: np.ndarray, originals: np.ndarray
) -> tuple[int, np.ndarray]:
    """The number of clusters and each run's cluster, once copies join originals."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    firsts, of_run = np.unique(first_runs, return_inverse=True)
    links = tuple(of_run[runs[copies >= 0]] for runs in (copies, originals))
    graph = coo_matrix((np.ones(len(links[0])), links), (len(firsts),) * 2)
    n, merged = connected_components(graph, directed=False)
    return n, merged[of_run]


def _ranks(volumes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """From 0 by falling volume. Volumes that round alike stay in the sorted order."""
    order = np.argsort(-volumes.astype(np.float32), kind="stable")
    ranks = np.full(len(volumes), NOISE, dtype=np.int32)
    ranks[order[kept[order]]] = np.arange(kept.sum())
    return ranks


@dataclass(frozen=True)
class Structures:
    """Labels that a follow-up call was given, beside the field that it measures."""

    field: Field
    labels: xr.Variable  # on the field's dimensions
    passed: GivenLabels
    options: Options  # that made the labels, but with the variable to measure
    has_values: bool  # false if they came from an array that was not passed again

    def provenance(self, *resolved: Any) -> dict[str, Any]:
        """Attributes for a result. Its ``variable`` is the one that was clustered."""
        measured = self.options.without_arrays().variable if self.has_values else None
        inherited = {"variable": measured} | self.passed.parameters
        return provenance(
            inherited, *resolved, measured_variable=measured, names=self.field.names
        )


def take_structures(
    ds: xr.Dataset,
    labels: object,
    names: Names | None,
    variable: str | xr.DataArray | None = None,
) -> Structures:
    """Find the variables that made `labels`, and put the labels beside them."""
    passed = take_labels(METHOD, ds, labels, names)
    recorded = passed.parameters
    # An array is not recorded. 0 stands in, since plots mark no threshold there.
    if recorded.get("threshold") == GIVEN:
        recorded["threshold"] = 0
    options = Options.among(recorded)
    has_values = variable is not None or recorded.get("variable") != GIVEN
    if not has_values:
        variable = xr.full_like(passed.array, np.nan, np.float32).rename(None)
        variable.attrs = {}
    if variable is not None:
        options = replace(options, variable=name_if_held(ds, variable))
    field = read_field(ds, options, passed.names, count_losses="never")
    on_field = field.of_samples(passed.on(field.ds, field.sample_sizes), NOT_ANALYSED)
    on_field = on_field.set_dims(dict(field.values.sizes))
    return Structures(field, on_field, passed, options, has_values)
