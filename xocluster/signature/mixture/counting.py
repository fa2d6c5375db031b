"""How many regimes the water holds, and the scores of a sweep over that number.

More profiles always support more Gaussians, since no regime is exactly one. So the
count is the greatest at which every two regimes are distinct: either a gap parts them,
or they differ so much that one Gaussian over both would be far too broad.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import warn
from xocluster.geometry import Columns
from xocluster.options import Swept
from xocluster.parallel import counted, run_tasks
from xocluster.results import provenance, sweep_table
from xocluster.signature.features import find_columns
from xocluster.signature.mixture.gaussians import (
    Mixture,
    fit_mixture,
    moments_of,
    posteriors,
    rough_fit,
)
from xocluster.signature.mixture.training_set import (
    LEAST_PER_CLUSTER,
    Scaling,
    TrainingSet,
    leading,
    principal_axes,
    read_features,
)
from xocluster.signature.options import Options
from xocluster.stats import subsample

MOST_ROWS = 3000  # profiles on which regimes are counted
N_STARTS = 8  # for each number of regimes
N_RESAMPLES = 10
RESAMPLED_SHARE = 0.8  # of the platforms
RESAMPLED_STARTS = 3  # A new fit would have other starts, so a resample has only some.
RIDGE = Options.regularization
# Two regimes touch if their probabilities overlap in this share of the smaller one.
TOUCHING = 0.01
# They are then distinct only if parting them gains this log-likelihood for each member.
LEAST_GAIN = 2.5
LEAST_FOR_ONE = 150  # profiles, below which one regime may hide a second
STEADY = 0.8  # the least stability that goes without a warning

BOX_DEGREES = 10  # the side of the boxes that stand in for unknown platforms
LEAST_BOXES = 4  # With fewer, holding one out says little.
N_PERIODS = 10  # that stand in for platforms, if there are too few boxes

N_SEEDS = 3  # whose labels a sweep compares
HELD_OUT_SHARE = 0.25  # of the platforms, in a sweep
SWEEP_SCORES = {
    "bic": ("Bayesian information criterion", "1"),
    "held_out_log_likelihood": ("mean log-likelihood of held-out profiles", "1"),
    "stability": ("mean adjusted Rand index between seeds", "1"),
}


def platforms_of(columns: Columns, names: Names | None) -> tuple[np.ndarray, str]:
    """A number for each profile's float, or what stands in for it; and which that is.

    Profiles from one float depend on one another, and so are left out together.
    """
    if platforms := columns.platforms(names):
        return platforms
    sizes = columns.sizes
    latitude, longitude = columns.stamp("latitude"), columns.stamp("longitude")
    if latitude is not None and longitude is not None:
        box = latitude // BOX_DEGREES * 360 + longitude % 360 // BOX_DEGREES
        codes = pd.factorize(box.set_dims(sizes).values.ravel())[0]
        if codes.max() + 1 >= LEAST_BOXES:
            return codes, f"{BOX_DEGREES}-degree box"
    time = columns.stamp("time")
    if time is not None and set(time.dims) <= set(sizes):
        ranks = pd.factorize(time.set_dims(sizes).values.ravel(), sort=True)[0]
        if ranks.max() + 1 >= N_PERIODS:
            return ranks * N_PERIODS // (ranks.max() + 1), "period"
    return np.arange(np.prod(list(sizes.values()))), "profile"


def choose_count(
    rows: np.ndarray, scaling: Scaling, platforms: np.ndarray, options: Options
) -> tuple[int, float]:
    """The number of regimes in shuffled `rows`, and the share of resamples that agree.

    It warns if the data support no one number.
    """
    counts = [n for n in options.counts if LEAST_PER_CLUSTER * n <= len(rows)]
    counts = counts or options.counts[:1]
    features = scaling.backward(rows[:MOST_ROWS])
    platforms = pd.factorize(platforms[:MOST_ROWS])[0]
    moments = moments_of(features)
    scale, variances, axes = principal_axes(moments, options)
    rows = (features - moments.mean) / scale @ leading(variances, axes)
    starts = run_tasks(_ranked_starts, [(n, options.seed) for n in counts], rows)
    mixtures = [ranked[0] for ranked in starts]
    count, is_touching = _greatest_distinct(rows, mixtures)
    finer = _greatest_distinct(rows, mixtures, LEAST_GAIN / 2)[0]
    random, resamples = np.random.default_rng(options.seed), []
    for _ in range(N_RESAMPLES):
        best = [
            ranked[random.permutation(N_STARTS)[:RESAMPLED_STARTS].min()]
            for ranked in starts
        ]
        resamples.append((best, subsample(platforms, RESAMPLED_SHARE, random)))
    recounts = run_tasks(_recount, resamples, rows)
    stability = float(np.mean(np.equal(recounts, count)))
    may_hide_others = count == 1 and len(rows) < LEAST_FOR_ONE
    doubts = {
        "they touch, as the parts of a continuum do": is_touching,
        f"a looser test of their difference gives {finer}": finer > count,
        f"resamples give from {min(recounts)} to {max(recounts)}": stability < STEADY,
        f"{len(rows)} profiles are too few to show others": may_hide_others,
        "no more were tried": count == counts[-1],
    }
    if reasons := [reason for reason, holds in doubts.items() if holds]:
        warn(
            f"The data support no one number of regimes. The model has {count}, but "
            f"{', and '.join(reasons)}. Take them as one way to divide the water, or "
            "pass n_clusters; sweep() helps to choose."
        )
    return count, stability


def _ranked_starts(rows: np.ndarray, count: int, seed: int) -> list[Mixture]:
    """The mixture from each start, the likeliest first."""
    from sklearn.cluster import kmeans_plusplus

    # With equal, narrow covariances, the first step gives each row to its nearest mean.
    weights = np.ones(count) / count
    narrow = np.tile(RIDGE * np.eye(rows.shape[1]), (count, 1, 1))
    fits = []
    for start_seed in np.random.SeedSequence(seed).generate_state(N_STARTS).tolist():
        means = kmeans_plusplus(rows, count, random_state=start_seed)[0]
        fits.append(rough_fit(rows, Mixture(weights, means, narrow), RIDGE))
    return [fit.mixture for fit in sorted(fits, key=lambda fit: -fit.log_likelihood)]


def _recount(rows: np.ndarray, mixtures: list[Mixture], kept: np.ndarray) -> int:
    resampled = rows[kept]
    refitted = [rough_fit(resampled, mixture, RIDGE).mixture for mixture in mixtures]
    return _greatest_distinct(resampled, refitted)[0]


def _greatest_distinct(
    rows: np.ndarray, mixtures: list[Mixture], least_gain: float = LEAST_GAIN
) -> tuple[int, bool]:
    """The count, or else the least tried; and whether any of its regimes touch."""
    for mixture in reversed(mixtures):
        sizes, overlaps, gains = _compare_pairs(rows, mixture)
        is_touching = overlaps > TOUCHING
        is_distinct = gains > np.where(is_touching, least_gain, 0)
        if is_distinct.all() and sizes.min() > LEAST_PER_CLUSTER - 0.5:
            break
    return len(sizes), bool(is_touching.any())


def _compare_pairs(rows: np.ndarray, mixture: Mixture) -> tuple[np.ndarray, ...]:
    """Each regime's size; and each pair's overlap, and its gain beyond chance."""
    shares = posteriors(rows, mixture)[0]
    sizes = shares.sum(axis=0) + 1e-9
    a, b = np.triu_indices(len(sizes), 1)
    overlaps = (shares.T @ shares)[a, b] / np.minimum(sizes[a], sizes[b])
    both = sizes[a] + sizes[b]
    p, q = sizes[a] / both, sizes[b] / both
    apart = (mixture.means[a] - mixture.means[b]) * np.sqrt(p * q)[:, None]
    merged = apart[:, :, None] * apart[:, None, :]
    merged += p[:, None, None] * mixture.covariances[a]
    merged += q[:, None, None] * mixture.covariances[b]
    variances = np.linalg.eigvalsh(merged)
    logs = np.linalg.slogdet(mixture.covariances)[1]
    gains = (np.log(variances).sum(axis=1) - p * logs[a] - q * logs[b]) / 2
    gains += p * np.log(p) + q * np.log(q)
    # This is BIC's charge, for only those directions in which the pair varies.
    width = (1 - RIDGE / variances).sum(axis=1)
    charges = (1 + width) * (2 + width) / 4 * np.log(1 + both) / both
    return sizes, overlaps, gains - charges


def sweep(
    ds: xr.Dataset, options: Options, orders: Swept, names: Names | None
) -> xr.Dataset:
    """Score each count at each of `orders`, the greatest of which `options` has."""
    counts = Swept(options.counts, not isinstance(options.n_clusters, int))
    columns, options = find_columns(ds, options, names)
    platforms, held_out_by = platforms_of(columns, names)
    usable = read_features(columns, options, counts.values[-1])
    scores, options = [], usable.options
    for order in orders.values:
        training = usable.training_set(order)
        tried = counted(counts.values, len(counts.values))
        scores.append([_scores(training, platforms, options, n) for n in tried])
    axes = {
        "order": (orders, "order of the signature", "1"),
        "n_clusters": (counts, "number of regimes", "1"),
    }
    attrs = {"held_out_by": held_out_by} | provenance(
        options,
        order=orders.values,
        n_clusters=counts.values,
        units=options.units,
        names=columns.source.names,
    )
    return sweep_table(scores, SWEEP_SCORES, axes, "Signature parameter sweep", attrs)


def _scores(
    training: TrainingSet, platforms: np.ndarray, options: Options, count: int
) -> tuple[float, float, float]:
    """The `SWEEP_SCORES` of one setting."""
    from sklearn.metrics import adjusted_rand_score

    fits = [
        fit_mixture(training.sample(seed)[0], training.chunks, options, count, seed)
        for seed in range(options.seed, options.seed + N_SEEDS)
    ]
    rows, positions = training.sample(options.seed)
    labels = [posteriors(rows, fit.mixture)[0].argmax(axis=1) for fit in fits]
    agreements = [adjusted_rand_score(*pair) for pair in combinations(labels, 2)]
    # The sample is shuffled, so the first platforms in it are a random choice.
    ranks = pd.factorize(platforms[positions])[0]
    is_held_out = ranks < max(round(HELD_OUT_SHARE * (ranks.max() + 1)), 1)
    rest, likelihood = rows[~is_held_out], np.nan
    if len(rest) >= 2 * count:
        mixture = fit_mixture(rest, [rest], options, count, options.seed).mixture
        likelihood = posteriors(rows[is_held_out], mixture)[1].mean()
    return fits[0].bic(len(training.keys)), likelihood, float(np.mean(agreements))
