"""The limits of the water that a model knows."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import TEMPERATURES, Names
from xocluster.geometry import RESULT, Columns
from xocluster.parallel import (
    collected,
    is_lazy,
    run_tasks,
)
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    as_array,
    cluster_coordinate,
    damaged,
    make_labels,
    make_model,
    model_arrays,
    parameters_of,
    provenance,
)
from xocluster.signature.features import (
    HEAD,
    STATUS,
    find_columns,
    report_rejected,
    rows_of,
)
from xocluster.signature.mixture.counting import choose_count, groups_of
from xocluster.signature.mixture.decoder import Decoder, first_guess, learn_decoder
from xocluster.signature.mixture.gaussians import (
    Mixture,
    fit_mixture,
    posteriors,
)
from xocluster.signature.mixture.training_set import (
    LEAST_PER_CLUSTER,
    Scaling,
    TrainingSet,
    read_features,
)
from xocluster.signature.options import N_LEVELS, Options

QUANTILE = 0.01
# New floats stray farther than those of the fit. The limit lies this many times as far
# below the median as the quantile does.
STRETCH = 3.0
# The values at the bottom of the range that a model knows are those of the fit, but for
# this share at each end, and a margin of this share of their span.
TRIMMED, MARGIN = 0.002, 0.15
# Without its profiles, a mixture is taken to stray by this many standard deviations,
# on average over its axes.
STRAYING = 3.0


class Limits(NamedTuple):
    """A profile beyond any of these is in no regime."""

    least_log_likelihood: np.ndarray
    least_end: np.ndarray = np.array(-np.inf)  # of each variable, as a feature
    greatest_end: np.ndarray = np.array(np.inf)

    def hold(self, likelihoods: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Which profiles are within them."""
        is_inside = (ends >= self.least_end) & (ends <= self.greatest_end)
        return (likelihoods >= self.least_log_likelihood) & is_inside.all(axis=1)


def ends_of(rows: np.ndarray, scaling: Scaling, options: Options) -> np.ndarray:
    """Each variable at the bottom of the range, from the mixture's coordinates."""
    return Scaling(*(part[options.ends] for part in scaling)).backward(rows)


def limits_of_fit(
    rows: np.ndarray,
    n_profiles: int,
    scaling: Scaling,
    mixture: "Mixture",
    options: Options,
) -> Limits:
    """From a sample of the `n_profiles`."""
    low, median = np.quantile(_without_each(rows, mixture, n_profiles), [QUANTILE, 0.5])
    # Among many axes, the likelihood can pass water that is plainly too cold.
    seen = np.quantile(ends_of(rows, scaling, options), [TRIMMED, 1 - TRIMMED], axis=0)
    seen = np.vstack([seen, ends_of(mixture.means, scaling, options)])
    margin = MARGIN * np.ptp(seen, axis=0) + 1e-9 * abs(seen).max(axis=0)
    least = np.array(median - STRETCH * (median - low))
    return Limits(least, seen.min(axis=0) - margin, seen.max(axis=0) + margin)


def _without_each(rows: np.ndarray, mixture: "Mixture", n_profiles: int) -> np.ndarray:
    """Each row's log-likelihood, as if the fit had lacked it."""
    shares, likelihoods = posteriors(rows, mixture)
    regime = shares.argmax(axis=1)
    for number, (weight, mean, covariance) in enumerate(zip(*mixture, strict=True)):
        apart = rows[regime == number] - mean
        squared = np.sum(apart * np.linalg.solve(covariance, apart.T).T, axis=1)
        # By the Sherman–Morrison formula; a regime's only member has nothing to go by.
        left = (1 - (1 + squared) / (weight * n_profiles)).clip(0.1)
        likelihoods[regime == number] -= squared * (1 / left - 1) / 2
    return likelihoods


def limits_of_mixture(mixture: "Mixture") -> Limits:
    """For a model of format 1, which did not keep a limit."""
    width = mixture.means.shape[1]
    volumes = np.linalg.slogdet(2 * np.pi * mixture.covariances)[1] / 2
    return Limits(np.min(np.log(mixture.weights) - volumes) - width * STRAYING**2 / 2)


# In the order of the fields of Scaling, Mixture and Decoder.
FORMAT_1 = {
    "feature_mean": (("feature",), "mean of each feature"),
    "feature_scale": (("feature",), "what each feature is divided by"),
    "projection": (("feature", "component"), "axes of the mixture, in scaled features"),
    "weight": (("cluster",), "prior probability"),
    "centre": (("cluster", "component"), "mean along the axes"),
    "covariance": (
        ("cluster", "component", "component_2"),
        "covariance along the axes",
    ),
    "decoder_origin": (("feature",), "features that give the mean profile"),
    "word_scale": (("word",), "spread of each signature feature"),
    "value_mean": (("value",), "mean profile, quantity by quantity"),
    "decoder": (("feature", "value"), "regression of the profile on the features"),
    "decoder_error": (("value", "mode"), "leading modes of that regression's error"),
}
# Then those of Limits.
FORMAT_2 = FORMAT_1 | {
    "least_log_likelihood": ((), "below which a profile is in no regime")
}
SCHEMA = FORMAT_2 | {
    "least_end": (("quantity",), "feature at the bottom, below which it is in none"),
    "greatest_end": (("quantity",), "the same, above which it is in none"),
}
SCORES = ("bic", "log_likelihood", "stability", "resampled_by")


@dataclass(frozen=True)
class Model:
    """All that is needed to classify profiles, and to turn features back into them."""

    options: Options
    scaling: Scaling
    mixture: "Mixture"
    decoder: Decoder
    limits: Limits
    names: dict[str, Any]  # the variables that it was fitted to
    scores: dict[str, Any]

    @property
    def n_clusters(self) -> int:
        """The number of regimes."""
        return len(self.mixture.weights)

    def provenance(self, **more: Any) -> dict[str, Any]:
        """Attributes for a result of this model."""
        parameters = asdict(self.options) | {"names": self.names} | more
        return provenance(parameters)

    def to_dataset(self) -> xr.Dataset:
        """The model as users hold it."""
        values = (*self.scaling, *self.mixture, *self.decoder, *self.limits)
        coords = {
            "term": (
                "feature",
                self.options.terms(),
                {"long_name": "name of the feature"},
            ),
            "cluster": regime_coordinate(np.arange(self.n_clusters)),
        }
        attrs = {"n_clusters": self.n_clusters, **self.scores, **self.provenance()}
        arrays = dict(zip(SCHEMA, values, strict=True))
        return make_model("signature", SCHEMA, arrays, coords, attrs)  # type: ignore[arg-type]

    @classmethod
    def from_dataset(cls, model: Any) -> "Model":
        """Take back a fresh or reloaded model, if it is whole."""
        held = model_arrays(model, "signature", FORMAT_1, FORMAT_2, SCHEMA)
        arrays = [each.astype(float) for each in held.values()]
        parameters = parameters_of(model)
        options = Options.among(parameters)
        expected = {
            "feature": len(options.terms()),
            "word": len(options.terms("signature")),
            "value": len(options.quantities) * N_LEVELS,
            "component_2": model.sizes["component"],
        }
        if any(model.sizes[dim] != size for dim, size in expected.items()):
            raise damaged("its arrays do not fit its options")
        mixture = Mixture(*arrays[3:6])
        if not (
            all(np.isfinite(array).all() for array in arrays)
            and (np.linalg.eigvalsh(mixture.covariances) > 0).all()
        ):
            raise damaged("it holds impossible values")
        scores = {key: model.attrs[key] for key in SCORES if key in model.attrs}
        kept = arrays[len(FORMAT_1) :]
        limits = Limits(*kept) if kept else limits_of_mixture(mixture)
        parts = Scaling(*arrays[:3]), mixture, Decoder(*arrays[6 : len(FORMAT_1)])
        options = replace(options, engine="fast", units=options.units or {})
        return cls(options, *parts, limits, parameters.get("names", {}), scores)


def regime_coordinate(numbers: np.ndarray) -> xr.Variable:
    """The `cluster` coordinate of a table."""
    return cluster_coordinate(numbers, "regime")


def fit_model(
    columns: Columns, options: Options, counts: list[int], names: Names | None
) -> tuple[Model, TrainingSet]:
    """The model, warmest regime first, and what it was fitted to."""
    read = read_features(columns, options, counts[0])
    options, decoding = read.options, read.decoding
    training = read.training_set(options.order)
    del read  # whose features take as much memory again
    count = counts[0]
    scores: dict[str, Any] = {"n_profiles": len(training.keys)}
    rows, positions = training.sample(options.seed)
    if len(counts) > 1:
        groups, scores["resampled_by"] = groups_of(columns, names)
        tried = [n for n in counts if LEAST_PER_CLUSTER * n <= len(rows)] or counts[:1]
        count, scores["stability"] = choose_count(
            rows, training.scaling, groups[positions], tried, options
        )
    fit = fit_mixture(rows, training.chunks, options, count, options.seed)
    decoder = learn_decoder(decoding, options)
    centroids = training.scaling.backward(fit.mixture.means)
    ranked_by = np.argmax([each in TEMPERATURES for each in options.quantities])
    profiles = first_guess(centroids, decoder, options)[:, ranked_by]
    warm_first = np.argsort(-profiles @ np.gradient(options.levels), kind="stable")
    mixture = Mixture(*(np.ascontiguousarray(part[warm_first]) for part in fit.mixture))
    options = replace(options, n_clusters=len(warm_first))
    scores = {"bic": fit.bic, "log_likelihood": fit.log_likelihood} | scores
    n_distinct = len(np.unique(training.keys))
    limits = limits_of_fit(rows, n_distinct, training.scaling, mixture, options)
    parts = training.scaling, mixture, decoder, limits
    return Model(options, *parts, columns.source.names, scores), training


LABEL, LIKELIHOOD, PROBABILITIES = HEAD, HEAD + 1, slice(HEAD + 2, None)


def _assigned(rows: np.ndarray, model: Model) -> tuple[np.ndarray, ...]:
    """Labels, likelihoods and probabilities. Unknown water has no probability."""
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
