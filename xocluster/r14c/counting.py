"""How many regions there are: the plain ones if there are any, or else the elbow."""

from collections.abc import Sequence

import numpy as np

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
    from xocluster.r14c.kernels.distances import shortened
    from xocluster.r14c.kernels.ward import cut_tree, ward_linkage

    own = rows[sample_of(rows, seed)]
    if len(own) < 2 * LEAST_SERIES:
        return None
    own = shortened(own)
    tree = ward_linkage(own, np.ones(len(own)))
    cuts = range(2, min(MOST_PLAIN, len(own)) + 1)
    return max((n_plain(own, cut_tree(tree, k)) for k in cuts), default=0) or None


def sample_of(rows: np.ndarray, seed: int) -> np.ndarray:
    """The rows on which plainness is judged. Repeats would seem a region, so go."""
    from xocluster.r14c.kernels.distances import equal_rows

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
    from xocluster.r14c.kernels.distances import distances, weighted_means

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
