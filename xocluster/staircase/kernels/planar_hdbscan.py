"""Exact HDBSCAN with leaf selection for points in the plane."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import kernel
from xocluster.kernels.threads import map_in_threads
from xocluster.kernels.union_find import find_root
from xocluster.staircase.kernels.neighbours import Tree, build_tree, fill_squared_cores
from xocluster.staircase.kernels.spanning_tree import spanning_tree

LEAVES_PER_TASK = 1024
CORES_PER_PASS = 20_000_000  # 160 MB


class Clustering(NamedTuple):
    """One label per point (−1 for noise), and the DBCV score."""

    labels: np.ndarray
    dbcv: float


def squared_cores(tree: Tree, ranks: Sequence[int]) -> np.ndarray:
    """Squared core distances in tree order, a row for each of the `ranks`."""
    cores, n_nodes = np.empty((len(ranks), len(tree.x))), len(tree.start)

    def fill(task: tuple[int, int]) -> None:
        row, first = task
        last = min(first + LEAVES_PER_TASK, n_nodes)
        fill_squared_cores(tree, int(ranks[row]), first, last, cores[row])

    firsts = range(n_nodes // 2, n_nodes, LEAVES_PER_TASK)
    list(map_in_threads(fill, product(range(len(ranks)), firsts)))
    return cores


def cluster_points(
    x: np.ndarray, y: np.ndarray, min_points: Sequence[int]
) -> Iterator[Clustering]:
    """Cluster the points once for each of the rising values of `min_points`.

    A value sets both the least cluster size and the neighbour that gives the core
    distance. As in the hdbscan package, a point is not its own neighbour.
    """
    tree = build_tree(x, y)

    def cluster(job: tuple[int, np.ndarray]) -> Clustering:
        min_size, core = job
        source, target, weight, length = spanning_tree(tree, core)
        found = leaf_labels(source, target, length, int(min_size))
        labels = np.empty_like(found)
        labels[tree.order] = found
        dbcv = relative_validity(found, source, target, np.sqrt(weight))
        return Clustering(labels, dbcv)

    per_pass = max(1, CORES_PER_PASS // len(x))
    for first in range(0, len(min_points), per_pass):
        ranks = min_points[first : first + per_pass]
        yield from map_in_threads(
            cluster, zip(ranks, squared_cores(tree, ranks), strict=True)
        )


@kernel
def leaf_labels(
    source: np.ndarray, target: np.ndarray, length: np.ndarray, min_size: int
) -> np.ndarray:
    """Label the leaves of the condensed tree from 0, and all else −1.

    A leaf is a component of at least `min_size` points as it stands when it
    first meets another one. The edges come lightest first. One of `length` zero
    joins equal points, which are never two clusters.
    """
    n_points = len(source) + 1
    labels = np.empty(n_points, dtype=np.int32)
    parent, size = np.empty_like(labels), np.empty_like(labels)
    following = np.empty_like(labels)  # each component's members, as a ring
    branched = np.zeros(n_points, dtype=np.bool_)
    for i in range(n_points):
        labels[i], parent[i], size[i], following[i] = -1, i, 1, i
    n_leaves = 0
    for edge in range(len(source)):
        a, b = find_root(parent, source[edge]), find_root(parent, target[edge])
        if size[a] < size[b]:
            a, b = b, a
        if size[b] >= min_size and length[edge] > 0:
            for root in (a, b):
                if not branched[root]:
                    member = root
                    for _ in range(size[root]):
                        labels[member] = n_leaves
                        member = following[member]
                    n_leaves += 1
            branched[a] = True
        parent[b] = a
        size[a] += size[b]
        following[a], following[b] = following[b], following[a]
    return labels


def relative_validity(
    labels: np.ndarray, source: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> float:
    """DBCV as estimated from the spanning tree; NaN without clusters.

    It follows the definition of hdbscan's ``relative_validity_``: a cluster that
    no edge ties to another is taken to lie twice the heaviest edge away.
    """
    sizes = np.bincount(labels[labels >= 0])
    if not len(sizes):
        return np.nan
    a, b = labels[source], labels[target]
    clustered = (a >= 0) & (b >= 0)
    within, between = clustered & (a == b), clustered & (a != b)
    sparseness = np.zeros(len(sizes))
    np.maximum.at(sparseness, a[within], weight[within])
    separation = np.full(len(sizes), 2 * weight.max())
    for end in (a, b):
        np.minimum.at(separation, end[between], weight[between])
    scale = np.maximum(separation, sparseness)
    validity = (separation - sparseness) / np.where(scale > 0, scale, 1)
    return float(sizes @ validity / len(labels))
