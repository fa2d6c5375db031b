"""How many regimes the water holds.

More profiles always support more Gaussians, since no regime is exactly one. So the
count is the greatest at which every two regimes are distinct: either a gap parts them,
or they differ so much that one Gaussian over both would be far too broad.
"""

from dataclasses import asdict, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names, checked_names
from xocluster.errors import warn
from xocluster.geometry import Columns, platform_columns
from xocluster.options import Swept
from xocluster.parallel import counted, run_tasks
from xocluster.results import provenance, sweep_table
from xocluster.signature.features import find_columns
from xocluster.signature.mixture.gaussians import (
    Mixture,
    fit_mixture,
    moments_of,
    posteriors,
    settled,
)
from xocluster.signature.mixture.training_set import (
    LEAST_PER_CLUSTER,
    Scaling,
    TrainingSet,
    leading_axes,
    read_features,
)
from xocluster.signature.options import Options

MOST_ROWS = 3000
N_STARTS, N_RESAMPLES, RESAMPLED_SHARE = 8, 10, 0.8
RESAMPLED_STARTS = 3
RIDGE = Options.regularization
# Two regimes touch if their probabilities overlap in this share of the smaller one.
TOUCHING = 0.01
# They are then distinct only if parting them gains this log-likelihood for each member.
LEAST_GAIN = 2.5
LEAST_FOR_ONE = 150  # profiles, below which one regime may hide a second
STEADY = 0.8  # the least stability that goes without a warning


class Count(NamedTuple):
    """A number of regimes, and the share of resamples that give it too."""

    n_clusters: int
    stability: float


def choose_count(
    rows: np.ndarray,
    scaling: Scaling,
    groups: np.ndarray,
    counts: list[int],
    options: Options,
) -> Count:
    """One of the rising `counts`, with a warning if the data support no one.

    `rows` are a shuffled sample, and `groups` numbers their floats.
    """
    features, own = (
        scaling.backward(rows[:MOST_ROWS]),
        pd.factorize(groups[:MOST_ROWS])[0],
    )
    moments = moments_of(features)
    scale, axes = leading_axes(moments, options)
    rows = (features - moments.mean) / scale @ axes
    starts = run_tasks(_starts, [(count, options.seed) for count in counts], rows)
    mixtures = [ranked[0] for ranked in starts]
    count, is_touching = _greatest_distinct(rows, mixtures)
    finer = _greatest_distinct(rows, mixtures, LEAST_GAIN / 2)[0]
    random, jobs = np.random.default_rng(options.seed), []
    n_kept = max(int(RESAMPLED_SHARE * (own.max() + 1)), 1)
    for _ in range(N_RESAMPLES):
        # A new fit would also have other starts, so each resample has only some.
        best = [
            ranked[random.permutation(N_STARTS)[:RESAMPLED_STARTS].min()]
            for ranked in starts
        ]
        jobs.append((best, random.permutation(own.max() + 1)[own] < n_kept))
    again = run_tasks(_recount, jobs, rows)
    stability = float(np.mean(np.equal(again, count)))
    doubts = {
        "they touch, as the parts of a continuum do": is_touching,
        f"a looser test of their difference gives {finer}": finer > count,
        f"resamples give from {min(again)} to {max(again)}": stability < STEADY,
        f"{len(rows)} profiles are too few to show others": count == 1
        and len(rows) < LEAST_FOR_ONE,
        "no more were tried": count == counts[-1],
    }
    if reasons := [reason for reason, holds in doubts.items() if holds]:
        warn(
            f"The data support no one number of regimes. The model has {count}, but "
            f"{', and '.join(reasons)}. Take them as one way to divide the water, or "
            "pass n_clusters; sweep() helps to choose."
        )
    return Count(count, stability)


def _starts(rows: np.ndarray, count: int, seed: int) -> list["Mixture"]:
    """The mixture from each start, the likeliest first."""
    from sklearn.cluster import kmeans_plusplus

    # With equal, narrow covariances, the first step gives each row to its nearest seed.
    narrow = np.tile(RIDGE * np.eye(rows.shape[1]), (count, 1, 1))
    fits = []
    for own in np.random.SeedSequence(seed).generate_state(N_STARTS).tolist():
        seeds = kmeans_plusplus(rows, count, random_state=own)[0]
        fits.append(
            settled(rows, Mixture(np.ones(count) / count, seeds, narrow), RIDGE)
        )
    return [mixture for _, mixture in sorted(fits, key=lambda fit: -fit[0])]


def _recount(rows: np.ndarray, mixtures: list["Mixture"], kept: np.ndarray) -> int:
    own = rows[kept]
    return _greatest_distinct(own, [settled(own, each, RIDGE)[1] for each in mixtures])[
        0
    ]


def _greatest_distinct(
    rows: np.ndarray, mixtures: list["Mixture"], least_gain: float = LEAST_GAIN
) -> tuple[int, bool]:
    """The count, or else the least tried; and whether any of its regimes touch."""
    for mixture in reversed(mixtures):
        sizes, overlaps, gains = _pairs(rows, mixture)
        is_touching = overlaps > TOUCHING
        is_distinct = gains > np.where(is_touching, least_gain, 0)
        if is_distinct.all() and sizes.min() > LEAST_PER_CLUSTER - 0.5:
            break
    return len(sizes), bool(is_touching.any())


def _pairs(rows: np.ndarray, mixture: "Mixture") -> tuple[np.ndarray, ...]:
    """Each regime's size; and each pair's overlap, and its gain beyond chance."""
    shares = posteriors(rows, mixture)[0]
    sizes = shares.sum(axis=0) + 1e-9
    a, b = np.triu_indices(len(sizes), 1)
    overlaps = (shares.T @ shares)[a, b] / np.minimum(sizes[a], sizes[b])
    both = sizes[a] + sizes[b]
    p, q = sizes[a] / both, sizes[b] / both
    apart = (mixture.means[a] - mixture.means[b]) * np.sqrt(p * q)[:, None]
    merged = apart[:, :, None] * apart[:, None, :]
    for share, own in ((p, a), (q, b)):
        merged += share[:, None, None] * mixture.covariances[own]
    variances, logs = (
        np.linalg.eigvalsh(merged),
        np.linalg.slogdet(mixture.covariances)[1],
    )
    gains = (np.log(variances).sum(axis=1) - p * logs[a] - q * logs[b]) / 2
    gains += p * np.log(p) + q * np.log(q)
    # BIC's charge, for only those directions in which the pair varies.
    width = (1 - RIDGE / variances).sum(axis=1)
    charges = (1 + width) * (2 + width) / 4 * np.log(1 + both) / both
    return sizes, overlaps, gains - charges


BOX_DEGREES = 10
LEAST_GROUPS = 4  # of boxes; with fewer, holding one out says little
N_PERIODS = 10


def groups_of(columns: Columns, names: Names | None) -> tuple[np.ndarray, str]:
    """For each profile, a number that it shares with those that it depends on."""
    ds, sizes = columns.ds, columns.sizes
    named = checked_names(ds, names).get("platform")
    samples = columns.source.sample_sizes if columns.is_table else sizes
    for name in named or platform_columns(ds):
        if set(ds[name].dims) <= set(samples):
            values = ds.variables[name].set_dims(samples).values.ravel()
            codes = pd.factorize(values)[0]
            if codes.max() > 0:
                own = columns.of_profiles(codes, -1) if columns.is_table else codes
                return own, name
    latitude, longitude = columns.stamp("latitude"), columns.stamp("longitude")
    if latitude is not None and longitude is not None:
        box = latitude // BOX_DEGREES * 360 + longitude % 360 // BOX_DEGREES
        codes = pd.factorize(box.set_dims(sizes).values.ravel())[0]
        if codes.max() + 1 >= LEAST_GROUPS:
            return codes, f"{BOX_DEGREES}-degree box"
    time = columns.stamp("time")
    if time is not None and set(time.dims) <= set(sizes):
        ranks = pd.factorize(time.set_dims(sizes).values.ravel(), sort=True)[0]
        if ranks.max() + 1 >= N_PERIODS:
            return ranks * N_PERIODS // (ranks.max() + 1), "period"
    return np.arange(np.prod(list(sizes.values()))), "profile"


SCORES = {
    "bic": ("Bayesian information criterion", "1"),
    "held_out_log_likelihood": ("mean log-likelihood of held-out profiles", "1"),
    "stability": ("mean adjusted Rand index between seeds", "1"),
}
N_SEEDS = 3
HELD_OUT_SHARE = 0.25


def sweep(
    ds: xr.Dataset, options: Options, counts: Swept, orders: Swept, names: Names | None
) -> xr.Dataset:
    """Score every pair of `order` and `n_clusters`."""
    columns, options = find_columns(
        ds, replace(options, order=orders.values[-1]), names
    )
    groups, grouping = groups_of(columns, names)
    read = read_features(columns, options, counts.values[-1])
    rows, options = [], read.options
    for order in orders.values:
        training = read.training_set(order)
        tried = counted(counts.values, len(counts.values))
        rows.append([_scores(training, groups, options, count) for count in tried])
    axes = {
        "order": (orders, "order of the signature", "1"),
        "n_clusters": (counts, "number of regimes", "1"),
    }
    parameters = asdict(options) | {name: axes[name][0].values for name in axes}
    attrs = provenance(parameters | {"names": columns.source.names})
    title = "Signature parameter sweep"
    return sweep_table(rows, SCORES, axes, title, {"held_out_by": grouping} | attrs)


def _scores(
    training: TrainingSet, groups: np.ndarray, options: Options, count: int
) -> tuple[float, float, float]:
    from sklearn.metrics import adjusted_rand_score

    seeds = range(options.seed, options.seed + N_SEEDS)
    fits = [
        fit_mixture(training.sample(s)[0], training.chunks, options, count, s)
        for s in seeds
    ]
    rows, positions = training.sample(options.seed)
    labels = [posteriors(rows, fit.mixture)[0].argmax(axis=1) for fit in fits]
    stability = np.mean(
        [adjusted_rand_score(*pair) for pair in combinations(labels, 2)]
    )
    # The sample is shuffled, so the first groups that it meets are a random choice.
    met = pd.factorize(groups[positions])[0]
    held = met < max(round(HELD_OUT_SHARE * (met.max() + 1)), 1)
    likelihood = np.nan
    if (~held).sum() >= 2 * count:
        rest = fit_mixture(rows[~held], [rows[~held]], options, count, options.seed)
        likelihood = posteriors(rows[held], rest.mixture)[1].mean()
    return fits[0].bic, likelihood, float(stability)
