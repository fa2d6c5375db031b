"""Regression forests held as flat arrays, and their predictions.

Similar rows take nearly the same way down a tree. So they go down in packets, with a
bit for each row, and each node is visited once for all that reach it. The search has
no branch on the data, which lets the processor fetch many nodes at once. Its indices
are unsigned, which spares numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xocluster.kernels.compiling import kernel, lean_kernel

LEAF = -1
PACKET = 64  # rows, which are the bits of one word
SIDE_BY_SIDE = 3  # outputs that are summed at once, each in a register
NODE = np.dtype([("threshold", "f4"), ("feature", "i4"), ("link", "u4")])
VISIT = np.dtype([("rows", "u8"), ("node", "u4"), ("tree", "u4")])
# Times this de Bruijn sequence, each single bit has its own top six bits.
DE_BRUIJN = 0x03F79D71B4CB0A89
BIT_NUMBERS = np.argsort([(DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(PACKET)])


class Forest(NamedTuple):
    """Trees end to end. A split's left child follows it, and `link` is the right."""

    nodes: np.ndarray  # of NODE; a leaf's `link` is its row in `values`
    roots: np.ndarray  # on (fold, tree)
    values: np.ndarray  # on (leaf, output)


def build_forest(
    feature: np.ndarray,
    threshold: np.ndarray,
    link: np.ndarray,
    roots: np.ndarray,
    values: np.ndarray,
) -> Forest:
    """From checked arrays."""
    nodes = np.empty(len(feature), NODE)
    nodes["threshold"], nodes["feature"], nodes["link"] = threshold, feature, link
    outputs = np.ascontiguousarray(values, dtype=np.float32)
    return Forest(nodes, roots.astype(np.uint32), outputs)


@kernel
def greatest_depth(nodes: np.ndarray) -> int:
    """The most splits that a row can pass."""
    depths, greatest = np.zeros(len(nodes), dtype=np.int32), 0
    for i in range(len(nodes)):
        greatest = max(greatest, depths[i])
        if nodes[i].feature != LEAF:
            for child in (i + 1, np.int64(nodes[i].link)):
                depths[child] = max(depths[child], depths[i] + 1)
    return greatest


def predict_folds(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """The mean and variance among the folds, for finite float32 `rows`."""
    # Rows that are near in one tree's order of leaves are near in the others' too.
    order = np.argsort(_first_leaves(forest, rows))
    moments = np.empty((2, len(rows), forest.values.shape[1]), dtype=np.float32)
    n_folds, n_trees = forest.roots.shape
    room = _Room(
        np.zeros((rows.shape[1], PACKET), np.float32),
        np.empty((3, n_trees * PACKET + 2), VISIT),
        np.empty((PACKET, n_trees), np.uint32),
        np.empty((PACKET, moments.shape[2], n_folds), np.float32),
    )
    _predict_packets(forest, rows, order, room, moments)
    return moments


class _Room(NamedTuple):
    """For the work on one packet."""

    columns: np.ndarray  # on (feature, row)
    visits: np.ndarray  # at this depth, at the next, and at leaves
    leaves: np.ndarray  # on (row, tree), in one fold
    sums: np.ndarray  # on (row, output, fold)


@kernel
def _first_leaves(forest: Forest, rows: np.ndarray) -> np.ndarray:
    nodes, reached = forest.nodes, np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        at = np.int64(forest.roots[0, 0])
        while nodes[at].feature != LEAF:
            is_right = rows[i, nodes[at].feature] > nodes[at].threshold
            at = np.int64(nodes[at].link) if is_right else at + 1
        reached[i] = at
    return reached


@lean_kernel
def _predict_packets(
    forest: Forest,
    rows: np.ndarray,
    order: np.ndarray,
    room: _Room,
    moments: np.ndarray,
) -> None:
    (n_folds, n_trees), sums = forest.roots.shape, room.sums
    for first in range(0, len(rows), PACKET):
        packet = order[first : first + PACKET]
        for i in range(len(packet)):
            for feature in range(rows.shape[1]):
                room.columns[feature, i] = rows[packet[i], feature]
        for fold in range(n_folds):
            _descend(forest.nodes, forest.roots[fold], len(packet), room)
            _add_leaves(forest.values, fold, len(packet), room)
        for i in range(len(packet)):
            for k in range(sums.shape[1]):
                total = squares = 0.0
                for fold in range(n_folds):
                    total += sums[i, k, fold]
                for fold in range(n_folds):
                    squares += (sums[i, k, fold] - total / n_folds) ** 2
                moments[0, packet[i], k] = total / (n_folds * n_trees)
                moments[1, packet[i], k] = squares / (n_folds * n_trees**2)


@lean_kernel
def _descend(nodes: np.ndarray, roots: np.ndarray, n_rows: int, room: _Room) -> None:
    """Take the packet down all these trees, a depth at a time, to fill in `leaves`."""
    columns, leaves = room.columns, room.leaves
    here, below, ended = room.visits[0], room.visits[1], room.visits[2]
    for tree in range(len(roots)):
        _note(here[tree], ~uint64(0) >> uint64(PACKET - n_rows), roots[tree], tree)
    n_here, n_ended = uint64(len(roots)), uint64(0)
    while n_here:
        n_below = uint64(0)
        for n in range(n_here):
            visit = here[n]
            rows, at, tree = visit.rows, visit.node, visit.tree
            node = nodes[at]
            is_leaf, link, threshold = node.feature == LEAF, node.link, node.threshold
            feature, greater = uint64(max(node.feature, 0)), uint64(0)
            for row in range(columns.shape[1]):
                greater |= uint64(columns[feature, row] > threshold) << uint64(row)
            # Each visit is written, and is kept only if the count moves past it.
            _note(ended[n_ended], rows, link, tree)
            n_ended += uint64(is_leaf)
            rows &= uint64(is_leaf) - uint64(1)
            right = rows & greater
            _note(below[n_below], rows ^ right, at + 1, tree)
            n_below += uint64(rows != right)
            _note(below[n_below], right, link, tree)
            n_below += uint64(right != 0)
        here, below, n_here = below, here, n_below
    for n in range(n_ended):
        rows, leaf, tree = ended[n].rows, ended[n].node, ended[n].tree
        while rows:
            others = rows & (rows - uint64(1))
            row = BIT_NUMBERS[(rows ^ others) * uint64(DE_BRUIJN) >> uint64(58)]
            leaves[uint64(row), tree], rows = leaf, others


@lean_kernel
def _note(visit: np.record, rows: uint64, node: int, tree: int) -> None:
    visit.rows, visit.node, visit.tree = rows, node, tree


@lean_kernel
def _add_leaves(values: np.ndarray, fold: int, n_rows: int, room: _Room) -> None:
    """Sum each row's leaves in the trees' order, whichever rows are beside it."""
    last = values.shape[1] - 1
    for i in range(n_rows):
        for k in range(0, last + 1, SIDE_BY_SIDE):
            a, b, c = uint64(k), uint64(min(k + 1, last)), uint64(min(k + 2, last))
            x = y = z = np.float32(0)
            for tree in range(room.leaves.shape[1]):
                leaf = room.leaves[i, tree]
                x, y, z = x + values[leaf, a], y + values[leaf, b], z + values[leaf, c]
            sums = room.sums[i, :, fold]
            sums[a], sums[b], sums[c] = x, y, z
