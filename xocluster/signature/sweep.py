"""Scores over a grid of `order` and `n_clusters`."""

from dataclasses import asdict, replace
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.options import Swept
from xocluster.parallel import counted
from xocluster.results import provenance, sweep_table
from xocluster.signature.channels import find_columns
from xocluster.signature.mixture_fit import fit_mixture
from xocluster.signature.options import Options
from xocluster.signature.platforms import groups_of
from xocluster.signature.training_set import TrainingSet, read_features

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

    from xocluster.signature.kernels.mixture import posteriors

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
