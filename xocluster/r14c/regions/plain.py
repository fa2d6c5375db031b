"""Regions that are plain to see, as those of a box model or a made-up ocean are."""

import numpy as np

# Regions are "plain" if each stands clear of all the others.
MOST_PLAIN = 24  # regions
PLAIN_SAMPLE = 2000  # series on which that is judged
# A clear series lies under this share of the way from its region's mean to another's.
# An even gradient that is cut in two reaches 0.5, and a lattice cut in pairs 0.25.
MOST_TOWARDS = 0.24
# Its distance to its region's mean is also under this share of that to another's, which
# rules out noise over many steps.
MOST_RATIO = 0.8
LEAST_CLEAR = 0.95  # the share of a region's series that must pass both tests
LEAST_SERIES = 3  # in a region; a smaller group is outliers
LEAST_SHARE = 0.003  # of all the series, likewise
MOST_OUTLIERS = 0.1  # the share of the series that may be outliers
LEAST_REPEATS = 20  # cells for each distinct series, in the output of a box model


def distinct_sample(rows: np.ndarray, seed: int) -> np.ndarray:
    """A sample of the rows without repeats, which would look like a region."""
    from xocluster.r14c.kernels.clustering import equal_rows

    sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:PLAIN_SAMPLE])
    # Adding zero turns −0 into 0, whose bits differ.
    rounded = np.rint(rows[sample] / (1e-6 * abs(rows[sample]).max() or 1)) + 0.0
    return sample[np.unique(equal_rows(rounded))]


def most_plain_regions(rows: np.ndarray) -> int:
    """The most plain regions that any cut of Ward's tree gives, or else 0."""
    from xocluster.r14c.kernels.clustering import shortened
    from xocluster.r14c.kernels.ward import cut_tree, ward_linkage

    if len(rows) < 2 * LEAST_SERIES:
        return 0
    rows = shortened(rows)
    tree = ward_linkage(rows, np.ones(len(rows)))
    counts = range(2, min(MOST_PLAIN, len(rows)) + 1)
    return max(n_plain(rows, cut_tree(tree, count)) for count in counts)


def n_plain(rows: np.ndarray, labels: np.ndarray) -> int:
    """The number of regions, without outliers, if all are plain; or else 0."""
    from xocluster.r14c.kernels.clustering import distances, weighted_means

    sizes = np.bincount(labels)
    is_region = sizes >= max(LEAST_SERIES, LEAST_SHARE * len(rows))
    is_kept = is_region[labels]
    if is_region.sum() < 2 or is_kept.mean() < 1 - MOST_OUTLIERS:
        return 0
    rows, sizes = rows[is_kept], sizes[is_region]
    labels = (np.cumsum(is_region) - 1)[labels[is_kept]]
    means = weighted_means(rows, np.ones(len(rows)), labels, len(sizes))
    to_means, between_means = distances(rows, means), distances(means, means)[labels]
    is_home = labels[:, None] == np.arange(len(sizes))
    to_home = to_means[is_home][:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        towards = 0.5 + (to_home**2 - to_means**2) / (2 * between_means**2)
    # A series pulls its region's mean towards it, so use the mean of the other members.
    to_fellows = to_home * (sizes / (sizes - 1))[labels, None]
    is_clear = (towards < MOST_TOWARDS) & (to_fellows < MOST_RATIO * to_means)
    shares = np.bincount(labels, (is_clear | is_home).all(axis=1)) / sizes
    return len(sizes) if shares.min() >= LEAST_CLEAR else 0
