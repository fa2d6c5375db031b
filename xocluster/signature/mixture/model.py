"""A model: the water that it knows, its saved form, its fit, and its labels."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from xocluster.cf import TEMPERATURES, Names
from xocluster.geometry import RESULT, Columns
from xocluster.parallel import collected, is_lazy, run_tasks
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
from xocluster.signature import features
from xocluster.signature.features import HEAD, VERDICT, find_columns
from xocluster.signature.mixture.counting import choose_count, platforms_of
from xocluster.signature.mixture.decoder import Decoder, first_guess, learn_decoder
from xocluster.signature.mixture.gaussians import Mixture, fit_mixture, posteriors
from xocluster.signature.mixture.training_set import Scaling, TrainingSet, read_features
from xocluster.signature.options import N_LEVELS, Options

# New floats stray farther than those of the fit. So the least log-likelihood lies
# `STRETCH` times as far below the fit's median as its `LOW_QUANTILE` does.
LOW_QUANTILE = 0.01
STRETCH = 3.0
TRIMMED = 0.002  # the share of the fit's bottom values that is ignored, at each end
MARGIN = 0.15  # the share of their span that is allowed beyond them
STRAYING = 3.0  # standard deviations along every axis, for a model of format 1

# The saved arrays follow the fields of Scaling, Mixture, Decoder and KnownWater.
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
FORMAT_2 = FORMAT_1 | {
    "least_log_likelihood": ((), "below which a profile is in no regime")
}
FORMAT_3 = FORMAT_2 | {
    "least_end": (("quantity",), "feature at the bottom, below which it is in none"),
    "greatest_end": (("quantity",), "the same, above which it is in none"),
}
SCORES = ("bic", "log_likelihood", "stability", "resampled_by")  # that labels repeat

# A classified profile's row has the head of its features' row, and then these.
LABEL = HEAD
LIKELIHOOD = HEAD + 1
PROBABILITIES = slice(HEAD + 2, None)


class KnownWater(NamedTuple):
    """The bounds beyond which a profile is in no regime."""

    least_log_likelihood: np.ndarray
    # Among many axes, the likelihood alone can pass water that is plainly too cold.
    # So each variable is bounded too, as a feature, at the bottom of the range.
    least_end: np.ndarray = np.array(-np.inf)
    greatest_end: np.ndarray = np.array(np.inf)

    @classmethod
    def of_fit(
        cls, likelihoods: np.ndarray, ends: np.ndarray, centres: np.ndarray
    ) -> Self:
        """From the training profiles' likelihoods and ends, and the centroids' ends."""
        low, median = np.quantile(likelihoods, [LOW_QUANTILE, 0.5])
        seen = np.vstack([np.quantile(ends, [TRIMMED, 1 - TRIMMED], axis=0), centres])
        margin = MARGIN * np.ptp(seen, axis=0) + 1e-9 * abs(seen).max(axis=0)
        least = np.array(median - STRETCH * (median - low))
        return cls(least, seen.min(axis=0) - margin, seen.max(axis=0) + margin)

    @classmethod
    def of_mixture(cls, mixture: Mixture) -> Self:
        """From the mixture alone, since a model of format 1 kept no bounds."""
        volumes = np.linalg.slogdet(2 * np.pi * mixture.covariances)[1] / 2
        lowest_peak = np.min(np.log(mixture.weights) - volumes)
        return cls(lowest_peak - mixture.means.shape[1] * STRAYING**2 / 2)

    def includes(self, likelihoods: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Which profiles are within the bounds."""
        is_inside = (ends >= self.least_end) & (ends <= self.greatest_end)
        return (likelihoods >= self.least_log_likelihood) & is_inside.all(axis=1)


def _ends(rows: np.ndarray, scaling: Scaling, options: Options) -> np.ndarray:
    """Each variable at the bottom of the range, from the mixture's coordinates."""
    places = np.arange(len(options.quantities))
    if options.basis == "levels":
        places = (places + 1) * N_LEVELS - 1
    return Scaling(*(part[places] for part in scaling)).backward(rows)


def _left_out_likelihoods(rows: np.ndarray, mixture: Mixture, n: int) -> np.ndarray:
    """Each row's log-likelihood, as if the fit to `n` profiles had lacked it."""
    shares, likelihoods = posteriors(rows, mixture)
    regime = shares.argmax(axis=1)
    for number, (weight, mean, covariance) in enumerate(zip(*mixture, strict=True)):
        apart = rows[regime == number] - mean
        squared = np.sum(apart * np.linalg.solve(covariance, apart.T).T, axis=1)
        # This is the Sherman–Morrison formula, clipped for a regime's only member.
        left = (1 - (1 + squared) / (weight * n)).clip(0.1)
        likelihoods[regime == number] -= squared * (1 / left - 1) / 2
    return likelihoods


@dataclass(frozen=True)
class Model:
    """All that is needed to classify profiles, and to turn features back into them."""

    options: Options
    scaling: Scaling
    mixture: Mixture
    decoder: Decoder
    known_water: KnownWater
    names: dict[str, Any]  # the variables that it was fitted to
    scores: dict[str, Any]

    @property
    def n_clusters(self) -> int:
        """The number of regimes."""
        return len(self.mixture.weights)

    def cluster_coordinate(self) -> xr.Variable:
        """The regimes' numbers, as a result holds them."""
        return cluster_coordinate(np.arange(self.n_clusters), "regime")

    def provenance(self, **resolved: Any) -> dict[str, Any]:
        """Attributes for a result of this model, with all the options of its fit."""
        return provenance(asdict(self.options), {"names": self.names}, resolved)

    def assign(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Labels, likelihoods and probabilities, from the mixture's coordinates."""
        shares, likelihoods = posteriors(rows, self.mixture)
        ends = _ends(rows, self.scaling, self.options)
        is_known = self.known_water.includes(likelihoods, ends)
        labels = np.where(is_known, shares.argmax(axis=1), NOISE).astype(np.int32)
        return labels, likelihoods, np.where(is_known[:, None], shares, 0)

    def to_dataset(self) -> xr.Dataset:
        """The model as users hold it."""
        values = (*self.scaling, *self.mixture, *self.decoder, *self.known_water)
        arrays = dict(zip(FORMAT_3, values, strict=True))
        coords: dict[Any, xr.Variable] = {
            "term": self.options.term_coordinate(),
            "cluster": self.cluster_coordinate(),
        }
        attrs = {"n_clusters": self.n_clusters, **self.scores, **self.provenance()}
        return make_model("signature", FORMAT_3, arrays, coords, attrs)

    @classmethod
    def from_dataset(cls, model: xr.Dataset) -> Self:
        """Take back a fresh or reloaded model, if it is whole."""
        saved = model_arrays(model, "signature", FORMAT_1, FORMAT_2, FORMAT_3)
        arrays = [array.astype(float) for array in saved.values()]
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
        unread = iter(arrays)  # in the order that `to_dataset` wrote them
        scaling = Scaling(*islice(unread, len(Scaling._fields)))
        mixture = Mixture(*islice(unread, len(Mixture._fields)))
        decoder, bounds = Decoder(*islice(unread, len(Decoder._fields))), [*unread]
        is_finite = all(np.isfinite(array).all() for array in arrays)
        if not (is_finite and (np.linalg.eigvalsh(mixture.covariances) > 0).all()):
            raise damaged("it holds impossible values")
        known_water = KnownWater(*bounds) if bounds else KnownWater.of_mixture(mixture)
        options = replace(options, engine="fast", units=options.units or {})
        names = parameters.get("names", {})
        scores = {key: model.attrs[key] for key in SCORES if key in model.attrs}
        return cls(options, scaling, mixture, decoder, known_water, names, scores)


def fit_model(
    columns: Columns, options: Options, names: Names | None
) -> tuple[Model, TrainingSet]:
    """The model, warmest regime first, and what it was fitted to."""
    count = options.counts[0]
    usable = read_features(columns, options, count)
    options, moments = usable.options, usable.moments
    training = usable.training_set(options.order)
    del usable  # Its features take as much memory again.
    scaling, n_profiles = training.scaling, len(training.keys)
    scores: dict[str, Any] = {"n_profiles": n_profiles}
    rows, positions = training.sample(options.seed)
    if len(options.counts) > 1:
        platforms, scores["resampled_by"] = platforms_of(columns, names)
        platforms = platforms[positions]
        count, scores["stability"] = choose_count(rows, scaling, platforms, options)
    options = replace(options, n_clusters=count)
    fit = fit_mixture(rows, training.chunks, options, count, options.seed)
    scores = {"bic": fit.bic(n_profiles), "log_likelihood": fit.log_likelihood} | scores

    decoder = learn_decoder(moments, options)
    centroids = first_guess(scaling.backward(fit.mixture.means), decoder, options)
    ranked_by = np.argmax([name in TEMPERATURES for name in options.quantities])
    warmth = centroids[:, ranked_by] @ np.gradient(options.levels)
    warm_first = np.argsort(-warmth, kind="stable")
    mixture = Mixture(*(np.ascontiguousarray(part[warm_first]) for part in fit.mixture))

    known_water = KnownWater.of_fit(
        _left_out_likelihoods(rows, mixture, len(np.unique(training.keys))),
        _ends(rows, scaling, options),
        _ends(mixture.means, scaling, options),
    )
    parts = scaling, mixture, decoder, known_water
    return Model(options, *parts, columns.source.names, scores), training


def fitted_regimes(
    ds: xr.Dataset, options: Options, names: Names | None
) -> xr.DataArray:
    """Fit a model, and label the profiles without reading them again."""
    columns, options = find_columns(ds, options, names)
    model, training = fit_model(columns, options, names)
    jobs = ((chunk, model) for chunk in training.chunks)
    labels = np.full(tuple(columns.sizes.values()), NOT_ANALYSED)
    labels.flat[training.positions] = np.concatenate(run_tasks(_labels_of, jobs))
    return Classifier(columns, model).labels(xr.Variable(tuple(columns.sizes), labels))


def _labels_of(rows: np.ndarray, model: Model) -> np.ndarray:
    return model.assign(rows)[0]


def _classify(model: Model, on_levels: bool, *profiles: np.ndarray) -> np.ndarray:
    rows = features.rows_of([model.options.basis], on_levels, model.options, *profiles)
    usable = rows[:, VERDICT] == 0
    scaled = model.scaling.forward(rows[usable, HEAD:])
    result = np.full((len(rows), PROBABILITIES.start + model.n_clusters), np.nan)
    result[:, :HEAD], result[:, LABEL] = rows[:, :HEAD], NOT_ANALYSED
    result[usable, LABEL:] = np.column_stack(model.assign(scaled))
    return result


class Classifier(NamedTuple):
    """A model, with the profiles that it is applied to."""

    columns: Columns
    model: Model

    @classmethod
    def of(cls, ds: xr.Dataset, saved: xr.Dataset, names: Names | None) -> Self:
        """Find the variables of a saved model's path in `ds`."""
        model = Model.from_dataset(saved)
        return cls(find_columns(ds, model.options, names)[0], model)

    def regimes(self) -> xr.DataArray:
        """Each profile's most probable regime."""
        return self.labels(self._classified(LABEL))

    def probability(self) -> xr.DataArray:
        """Each profile's probability of each regime."""
        values = self._classified(PROBABILITIES)
        values = xr.Variable((*values.dims[:-1], "cluster"), values.data)
        result = self._described(values, "probability", "probability of the regime")
        return result.assign_coords(cluster=self.model.cluster_coordinate())

    def robustness(self) -> xr.DataArray:
        """The greatest probability, rescaled so that 0 is a guess and 1 is certain."""
        best = self._classified(PROBABILITIES).max(RESULT, skipna=False)
        n = self.model.n_clusters
        values = ((n * best - 1) / (n - 1)).clip(0) if n > 1 else best
        return self._described(values, "robustness", "certainty of the regime")

    def log_likelihood(self) -> xr.DataArray:
        """How typical each profile is of those that the model was fitted to."""
        values = self._classified(LIKELIHOOD)
        return self._described(values, "log_likelihood", "log of the model's density")

    def labels(self, regimes: xr.Variable) -> xr.DataArray:
        """The profiles' regimes, on the caller's dimensions."""
        columns, model = self
        attrs = {"long_name": "profile regime", "n_clusters": model.n_clusters}
        attrs |= {key: model.scores[key] for key in SCORES if key in model.scores}
        attrs |= model.provenance(names=columns.source.names)
        values = columns.on_samples(regimes, NOT_ANALYSED)
        return make_labels(values, columns.ds, "regime", attrs)

    def _classified(self, part: int | slice) -> xr.Variable:
        """Part of each profile's row. The same pass reports those that are rejected."""
        columns, model = self
        work = partial(_classify, model, columns.on_levels)
        rows = columns.map(work, PROBABILITIES.start + model.n_clusters)
        heads = rows[{RESULT: slice(HEAD)}].astype(np.float32)
        heads = xr.Variable((*heads.dims[:-1], "_head"), heads.data)
        both = collected(xr.Dataset({"part": rows[{RESULT: part}], "heads": heads}))
        if not is_lazy(heads := both.variables["heads"]):
            features.report_rejected(columns, model.options, heads.values)
        return both.variables["part"]

    def _described(self, values: xr.Variable, name: str, title: str) -> xr.DataArray:
        columns, model = self
        attrs = {"long_name": title, "units": "1"}
        attrs |= model.provenance(names=columns.source.names)
        return as_array(columns.ds, columns.on_samples(values, np.nan), name, attrs)
