"""A model applied to profiles: their regimes, probabilities and likelihoods."""

from functools import partial

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import RESULT, Columns
from xocluster.parallel import (
    collected,
    is_lazy,
    run_tasks,
)
from xocluster.results import NOISE, NOT_ANALYSED, as_array, make_labels
from xocluster.signature.channels import find_columns
from xocluster.signature.features import HEAD, STATUS, report_rejected, rows_of
from xocluster.signature.mixture_fit import fit_model
from xocluster.signature.model import SCORES, Model, regime_coordinate
from xocluster.signature.novelty import ends_of
from xocluster.signature.options import Options

LABEL, LIKELIHOOD, PROBABILITIES = HEAD, HEAD + 1, slice(HEAD + 2, None)


def _assigned(rows: np.ndarray, model: Model) -> tuple[np.ndarray, ...]:
    """Labels, likelihoods and probabilities. Unknown water has no probability."""
    from xocluster.signature.kernels.mixture import posteriors

    shares, likelihood = posteriors(rows, model.mixture)
    is_known = model.limits.hold(
        likelihood, ends_of(rows, model.scaling, model.options)
    )
    labels = np.where(is_known, shares.argmax(axis=1), NOISE).astype(np.int32)
    return labels, likelihood, np.where(is_known[:, None], shares, 0)


def _labels_of(rows: np.ndarray, model: Model) -> np.ndarray:
    return _assigned(rows, model)[0]


def _classify(model: Model, on_levels: bool, *profiles: np.ndarray) -> np.ndarray:
    rows = rows_of([model.options.basis], on_levels, model.options, *profiles)
    usable = rows[:, STATUS] == 0
    scaled = model.scaling.forward(rows[usable, HEAD:])
    result = np.full((len(rows), HEAD + 2 + model.n_clusters), np.nan)
    result[:, :HEAD], result[:, LABEL] = rows[:, :HEAD], NOT_ANALYSED
    result[usable, LABEL:] = np.column_stack(_assigned(scaled, model))
    return result


def _column(columns: Columns, model: Model, which: int | slice) -> xr.Variable:
    work = partial(_classify, model, columns.on_levels)
    rows = columns.map(work, HEAD + 2 + model.n_clusters)
    heads = rows[{RESULT: slice(HEAD)}].astype(np.float32)
    wanted = {
        "found": rows[{RESULT: which}],
        "heads": xr.Variable((*heads.dims[:-1], "_head"), heads.data),
    }
    both = collected(xr.Dataset(wanted)).variables
    if not is_lazy(both["heads"]):
        report_rejected(columns, model.options, both["heads"].values)
    return both["found"]


def regimes(columns: Columns, model: Model) -> xr.DataArray:
    """Each profile's most probable regime."""
    return _labels(columns, model, _column(columns, model, LABEL))


def fitted_regimes(
    ds: xr.Dataset, options: Options, counts: list[int], names: Names | None
) -> xr.DataArray:
    """Fit a model, and label the profiles without reading them again."""
    columns, options = find_columns(ds, options, names)
    model, training = fit_model(columns, options, counts, names)
    jobs = ((chunk, model) for chunk in training.chunks)
    labels = np.full(tuple(columns.sizes.values()), NOT_ANALYSED)
    labels.flat[training.positions] = np.concatenate(run_tasks(_labels_of, jobs))
    return _labels(columns, model, xr.Variable(tuple(columns.sizes), labels))


def _labels(columns: Columns, model: Model, found: xr.Variable) -> xr.DataArray:
    attrs = {
        "long_name": "profile regime",
        "n_clusters": model.n_clusters,
        **{key: model.scores[key] for key in SCORES if key in model.scores},
        **model.provenance(names=columns.source.names),
    }
    return make_labels(
        columns.on_samples(found, NOT_ANALYSED), columns.ds, "regime", attrs
    )


def probability(columns: Columns, model: Model) -> xr.DataArray:
    """Each profile's probability of each regime."""
    found = _column(columns, model, PROBABILITIES)
    found = xr.Variable((*found.dims[:-1], "cluster"), found.data)
    result = _described(
        columns, model, found, "probability", "probability of the regime"
    )
    return result.assign_coords(cluster=regime_coordinate(np.arange(model.n_clusters)))


def robustness(columns: Columns, model: Model) -> xr.DataArray:
    """The greatest probability, rescaled so that 0 is a guess and 1 is certainty."""
    best = _column(columns, model, PROBABILITIES).max(RESULT, skipna=False)
    n = model.n_clusters
    found = ((n * best - 1) / (n - 1)).clip(0) if n > 1 else best
    return _described(columns, model, found, "robustness", "certainty of the regime")


def log_likelihood(columns: Columns, model: Model) -> xr.DataArray:
    """How typical each profile is of those that the model was fitted to."""
    found = _column(columns, model, LIKELIHOOD)
    return _described(
        columns, model, found, "log_likelihood", "log of the model's density"
    )


def _described(
    columns: Columns, model: Model, found: xr.Variable, name: str, long_name: str
) -> xr.DataArray:
    found = columns.on_samples(found, np.nan)
    attrs = {"long_name": long_name, "units": "1"}
    attrs |= model.provenance(names=columns.source.names)
    return as_array(columns.ds, found, name, attrs)
