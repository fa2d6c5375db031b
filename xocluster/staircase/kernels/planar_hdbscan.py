"""Exact HDBSCAN with leaf selection for points in the plane.

The minimum spanning tree is found by Borůvka's method, under mutual reachability:
``max(core[a], core[b], distance(a, b))``. So a point reaches most of its neighbours at
one and the same weight. Among equal weights the shorter edge wins, which makes the tree
a property of the points alone. The tree's weights and lengths are squared.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import kernel
from xocluster.kernels.threads import map_in_threads, stop_if_asked
from xocluster.kernels.union_find import find_root
from xocluster.staircase.kernels.neighbours import (
    MAX_DEPTH,
    Tree,
    build_tree,
    fill_squared_cores,
    nearest_squared,
)

LEAVES_PER_TASK = 1024
CORES_PER_PASS = 20_000_000  # 160 MB
MIXED = -1  # marks a node whose points lie in several components


def squared_cores(tree: Tree, ranks: Sequence[int]) -> np.ndarray:
    """Squared core distances in tree order, a row for each of the `ranks`."""
    cores, n_nodes = np.empty((len(ranks), len(tree.x))), len(tree.start)

    def fill(task: tuple[int, int]) -> None:
        row, first = task
        last = min(first + LEAVES_PER_TASK, n_nodes)
        fill_squared_cores(tree, int(ranks[row]), first, last, cores[row])

    firsts = range(n_nodes // 2, n_nodes, LEAVES_PER_TASK)
    list(map_in_threads(fill, [*product(range(len(ranks)), firsts)]))
    return cores


def cluster_points(
    x: np.ndarray, y: np.ndarray, min_points: Sequence[int]
) -> Iterator[tuple[np.ndarray, float]]:
    """The labels (−1 for noise) and DBCV, at each rising value of `min_points`.

    A value sets both the least cluster size and the neighbour that gives the core
    distance. As in the hdbscan package, a point is not its own neighbour.
    """
    tree = build_tree(x, y)

    def cluster(job: tuple[int, np.ndarray]) -> tuple[np.ndarray, float]:
        min_size, core = job
        source, target, weight, length = spanning_tree(tree, core)
        leaves = leaf_labels(source, target, length, int(min_size))
        labels = np.empty_like(leaves)
        labels[tree.order] = leaves
        return labels, relative_validity(leaves, source, target, np.sqrt(weight))

    per_pass = max(1, CORES_PER_PASS // len(x))
    for first in range(0, len(min_points), per_pass):
        ranks = min_points[first : first + per_pass]
        yield from map_in_threads(
            cluster, [*zip(ranks, squared_cores(tree, ranks), strict=True)]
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


class Edges(NamedTuple):
    """Pairs of points, with their mutual reachability and plain distance."""

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    length: np.ndarray


class Fragments(NamedTuple):
    """The spanning tree's components so far, and what is known of each k-d node."""

    core: np.ndarray
    component: np.ndarray
    node_core: np.ndarray  # least core distance in the node
    node_component: np.ndarray  # the component of all its points, or MIXED


def spanning_tree(tree: Tree, core: np.ndarray) -> Edges:
    """The tree's edges, lightest first, between points in tree order."""
    n_points, n_nodes = len(core), len(tree.start)
    parent = np.arange(n_points, dtype=np.int32)
    fragments = Fragments(
        core, parent.copy(), _least_cores(tree, core), np.empty(n_nodes, np.int32)
    )
    edges, best = _no_edges(n_points - 1), _no_edges(n_points)
    floor = core.copy()  # no edge out of a point's component is lighter
    n_edges = 0
    while n_edges < n_points - 1:
        stop_if_asked()
        best.weight[:] = np.inf
        _mark_nodes(tree, fragments)
        _find_lightest_exits(tree, fragments, floor, best)
        n_edges = _join(best, parent, fragments.component, edges, n_edges)
    # Complex numbers sort by real part, then imaginary: a quicker lexsort.
    order = np.argsort(edges.weight + 1j * edges.length, kind="stable")
    return Edges(*(column[order] for column in edges))


def _no_edges(size: int) -> Edges:
    source, target = np.empty(size, np.int32), np.empty(size, np.int32)
    return Edges(source, target, np.empty(size), np.empty(size))


def _least_cores(tree: Tree, core: np.ndarray) -> np.ndarray:
    levels = [np.minimum.reduceat(core, tree.start[len(tree.start) // 2 :])]
    while len(levels[0]) > 1:
        levels.insert(0, np.minimum(levels[0][::2], levels[0][1::2]))
    return np.concatenate(levels)


@kernel
def _mark_nodes(tree: Tree, fragments: Fragments) -> None:
    component, marks = fragments.component, fragments.node_component
    for node in range(len(marks) - 1, -1, -1):
        if node >= len(marks) // 2:
            mark = component[tree.start[node]]
            for i in range(tree.start[node], tree.stop[node]):
                if component[i] != mark:
                    mark = MIXED
                    break
        else:
            mark = marks[2 * node + 1]
            if mark != marks[2 * node + 2]:
                mark = MIXED
        marks[node] = mark


@kernel
def _find_lightest_exits(
    tree: Tree, fragments: Fragments, floor: np.ndarray, best: Edges
) -> None:
    """Put in ``best[c]`` the lightest edge that leaves each component c."""
    x, y, start, stop, box = tree.x, tree.y, tree.start, tree.stop, tree.box
    core, component, node_core, node_component = fragments
    first_leaf = len(start) // 2
    stack = np.empty(MAX_DEPTH, dtype=np.int64)
    for leaf in range(first_leaf, len(start)):
        for i in range(start[leaf], stop[leaf]):
            home = component[i]
            weight, length = best.weight[home], best.length[home]
            if floor[i] > weight:
                continue
            here_x, here_y, here_core = x[i], y[i], core[i]
            target = -1
            # Search the point's own leaf, then the sibling of each ancestor.
            ancestor = leaf
            stack[0], depth = leaf, 1
            while depth or ancestor:
                if depth:
                    depth -= 1
                    node = stack[depth]
                else:
                    node = ancestor + 1 if ancestor % 2 else ancestor - 1
                    ancestor = (ancestor - 1) // 2
                if node_component[node] == home:
                    continue
                gap = nearest_squared(box, node, here_x, here_y)
                bound = max(gap, here_core, node_core[node])
                if bound > weight or (bound == weight and gap >= length):
                    continue
                if node < first_leaf:
                    near, far = 2 * node + 1, 2 * node + 2
                    if nearest_squared(box, far, here_x, here_y) < nearest_squared(
                        box, near, here_x, here_y
                    ):
                        near, far = far, near
                    stack[depth], stack[depth + 1] = far, near
                    depth += 2
                    continue
                for j in range(np.uint64(start[node]), np.uint64(stop[node])):
                    squared = (x[j] - here_x) ** 2 + (y[j] - here_y) ** 2
                    reach = max(squared, here_core, core[j])
                    lighter = (reach < weight) | (
                        (reach == weight) & (squared < length)
                    )
                    if lighter & (component[j] != home):
                        weight, length, target = reach, squared, np.int64(j)  # type: ignore[assignment]
            floor[i] = weight
            if target >= 0:
                best.source[home], best.target[home] = i, target
                best.weight[home], best.length[home] = weight, length


@kernel
def _join(
    best: Edges, parent: np.ndarray, component: np.ndarray, edges: Edges, n_edges: int
) -> int:
    """Add each component's exit to `edges`, unless it closes a cycle."""
    for root in range(len(parent)):
        if component[root] != root:
            continue
        source, target = best.source[root], best.target[root]
        a, b = find_root(parent, source), find_root(parent, target)
        if a != b:
            parent[max(a, b)] = min(a, b)
            edges.source[n_edges], edges.target[n_edges] = source, target
            edges.weight[n_edges] = best.weight[root]
            edges.length[n_edges] = best.length[root]
            n_edges += 1
    for i in range(len(parent)):
        component[i] = find_root(parent, component[i])
    return n_edges
