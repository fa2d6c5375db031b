"""The scores of each number of regimes, and of each order."""

import xarray as xr

from xocluster.cf import Names
from xocluster.options import Swept
from xocluster.parallel import counted
from xocluster.results import provenance, sweep_table
from xocluster.signature.mixture.counting import Water
from xocluster.signature.mixture.model import fit_regimes
from xocluster.signature.mixture.search import Search
from xocluster.signature.mixture.training_set import read_features
from xocluster.signature.options import Options

SCORES = {
    "bic": ("Bayesian information criterion", "1"),
    "held_out_log_likelihood": ("mean log-likelihood of held-out profiles", "1"),
    "stability": (
        "share of labels that a refit to two thirds of the floats keeps",
        "1",
    ),
}


def sweep(
    ds: xr.Dataset, options: Options, orders: Swept, names: Names | None
) -> xr.Dataset:
    """Score each count at each of `orders`, the greatest of which `options` has."""
    counts = Swept(options.counts, not isinstance(options.n_clusters, int))
    usable = read_features(ds, options, names, counts.values[-1])
    scores, options, sample = [], usable.options, usable.training_set(names)
    for order in orders.values:
        training = sample.at_order(order)
        search = Search.of(training)
        water = Water.of(search, training.coverage, counts.values[-1])
        fits = (
            fit_regimes(training, search, water, count)
            for count in counted(counts.values, len(counts.values))
        )
        scores.append([[fit.scores[name] for name in SCORES] for fit in fits])
    axes = {
        "order": (orders, "order of the signature", "1"),
        "n_clusters": (counts, "number of regimes", "1"),
    }
    attrs = {"held_out_by": sample.coverage.resampled_by} | provenance(
        options,
        order=orders.values,
        n_clusters=counts.values,
        units=options.units,
        names=usable.columns.source.names,
    )
    return sweep_table(scores, SCORES, axes, "Signature parameter sweep", attrs)
