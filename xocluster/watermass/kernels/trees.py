"""Regression forests held as flat arrays, and their predictions."""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import kernel

LEAF = -1
LANES = 16  # rows that go down a tree together, so that their waits overlap
ROWS_PER_PASS = 8192  # each tree is fetched into the cache once for these
NODE = np.dtype(
    [
        ("threshold", "f4"),
        ("feature", "u2"),
        ("pad", "u2"),
        ("left", "u4"),
        ("right", "u4"),
    ]
)


class Forest(NamedTuple):
    """Trees end to end. A leaf sends every row left, to itself."""

    nodes: np.ndarray  # of NODE; a leaf's `right` is its row in `values`
    roots: np.ndarray  # on (fold, tree)
    depth: int
    values: np.ndarray  # on (leaf, output)


def build_forest(
    feature: np.ndarray,
    threshold: np.ndarray,
    link: np.ndarray,
    roots: np.ndarray,
    values: np.ndarray,
) -> Forest:
    """From checked arrays. A split's left child follows it; `link` is the right."""
    is_leaf = feature == LEAF
    nodes = np.zeros(len(feature), NODE)
    nodes["threshold"] = np.where(is_leaf, np.inf, threshold)
    nodes["feature"] = np.maximum(feature, 0)
    nodes["left"] = np.arange(len(feature)) + ~is_leaf
    nodes["right"] = link
    outputs = np.ascontiguousarray(values, dtype=np.float32)
    return Forest(nodes, roots.astype(np.uint32), _depth(nodes), outputs)


@kernel
def _depth(nodes: np.ndarray) -> int:
    depths = np.zeros(len(nodes), dtype=np.int32)
    for i in range(len(nodes)):
        if nodes[i].left != i:
            for child in (nodes[i].left, nodes[i].right):
                depths[child] = max(depths[child], depths[i] + 1)
    return depths.max()


@kernel
def predict_folds(
    forest: Forest, rows: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Fill in the mean and variance among the folds, for finite float32 `rows`."""
    nodes, roots, depth, values = forest
    (n_folds, n_trees), n_outputs = roots.shape, values.shape[1]
    block = np.zeros((ROWS_PER_PASS + LANES, rows.shape[1]), dtype=np.float32)
    sums = np.empty((n_folds, ROWS_PER_PASS + LANES, n_outputs), dtype=np.float32)
    at = np.empty(LANES, dtype=np.uint32)
    for first in range(0, len(rows), ROWS_PER_PASS):
        count = min(ROWS_PER_PASS, len(rows) - first)
        for i in range(count):
            for j in range(rows.shape[1]):
                block[i, j] = rows[first + i, j]
        sums[:] = 0
        for fold in range(n_folds):
            for tree in range(n_trees):
                for start in range(0, count, LANES):
                    at[:] = roots[fold, tree]
                    for _ in range(depth):
                        for lane in range(LANES):
                            node = nodes[at[lane]]
                            left, right = node.left, node.right
                            value = block[np.uint64(start + lane), node.feature]
                            at[lane] = left + (right - left) * (value > node.threshold)
                    for lane in range(LANES):
                        leaf, row = nodes[at[lane]].right, np.uint64(start + lane)
                        for k in range(n_outputs):
                            sums[fold, row, k] += values[leaf, k]
        for i in range(count):
            for k in range(n_outputs):
                total = squares = 0.0
                for fold in range(n_folds):
                    total += sums[fold, i, k]
                for fold in range(n_folds):
                    squares += (sums[fold, i, k] - total / n_folds) ** 2
                mean[first + i, k] = total / (n_folds * n_trees)
                variance[first + i, k] = squares / (n_folds * n_trees**2)
