"""A model: its fit, and its saved form."""

from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from xocluster.cf import TEMPERATURES, Names
from xocluster.results import (
    NOISE,
    cluster_coordinate,
    damaged,
    make_model,
    model_arrays,
    parameters_of,
    provenance,
)
from xocluster.signature.mixture.counting import Water, best_mixture
from xocluster.signature.mixture.decoder import Decoder, first_guess, learn_decoder
from xocluster.signature.mixture.gaussians import Mixture
from xocluster.signature.mixture.known_water import KnownWater
from xocluster.signature.mixture.refits import Refits
from xocluster.signature.mixture.scaling import Scaling
from xocluster.signature.mixture.search import N_ROUNDS, Search, labelling, refit
from xocluster.signature.mixture.training_set import (
    LEAST_PER_CLUSTER,
    TrainingSet,
    UsableFeatures,
)
from xocluster.signature.options import Covariance, Options

# The saved arrays follow the fields of the parts of `Model`, in order.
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
FORMAT_4 = FORMAT_3 | {
    "radius": (("cluster",), "distance from the centre, beyond which it is in none"),
    "refit_weight": (("refit", "cluster"), "prior probability in each refit"),
    "refit_centre": (("refit", "cluster", "component"), "mean in each refit"),
    "refit_covariance": (
        ("refit", "cluster", "row", "column"),
        "covariance in each refit, or one variance if it is round",
    ),
}
# Labels repeat these attrs of their model.
SHARED_ATTRS = ("bic", "log_likelihood", "stability", "resampled_by", "water")


@dataclass(frozen=True)
class Model:
    """All that is needed to classify profiles, and to turn features back into them."""

    options: Options
    scaling: Scaling
    mixture: Mixture  # each regime's own Gaussian
    decoder: Decoder
    known_water: KnownWater
    refits: Refits | None  # which formats before 4 lack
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

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """Each row's regime, or −1, from the mixture's coordinates."""
        labels = labelling(self.mixture, self.options.covariance).labels(rows)
        is_known = self.known_water.includes(
            labels,
            self.log_likelihood(rows),
            _ends(rows, self.scaling, self.options),
            np.linalg.norm(rows - self.mixture.means[labels], axis=1),
        )
        return np.where(is_known, labels, NOISE).astype(np.int32)

    def log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        """How typical each row is of the regimes' own Gaussians."""
        return self.mixture.posteriors(rows)[1]

    def probability(self, rows: np.ndarray) -> np.ndarray:
        """On (row, regime); 0 for water that is in none."""
        shares = labelling(self.mixture, self.options.covariance).posteriors(rows)[0]
        return (shares * (self.labels(rows) >= 0)).T

    def robustness(self, rows: np.ndarray) -> np.ndarray:
        """The share of the refits that give each row its label."""
        if self.refits is not None:
            return np.mean(self.refits.votes(rows)[1:] == self.labels(rows), axis=0)
        n, best = self.n_clusters, self.probability(rows).max(axis=1)
        return ((n * best - 1) / (n - 1)).clip(0) if n > 1 else best

    def to_dataset(self) -> xr.Dataset:
        """The model as users hold it."""
        assert self.refits is not None
        parts = self.scaling, self.mixture, self.decoder, self.known_water, self.refits
        arrays = dict(zip(FORMAT_4, chain(*parts), strict=True))
        coords: dict[Any, xr.Variable] = {
            "term": self.options.term_coordinate(),
            "cluster": self.cluster_coordinate(),
        }
        attrs = {"n_clusters": self.n_clusters, **self.scores, **self.provenance()}
        return make_model("signature", FORMAT_4, arrays, coords, attrs)

    @classmethod
    def from_dataset(cls, model: xr.Dataset) -> Self:
        """Take back a fresh or reloaded model, if it is whole."""
        saved = model_arrays(model, "signature", FORMAT_1, FORMAT_2, FORMAT_3, FORMAT_4)
        arrays = [array.astype(float) for array in saved.values()]
        parameters = parameters_of(model)
        options = Options.recorded(parameters)
        expected = {
            "feature": len(options.terms()),
            "word": len(options.terms("signature")),
            "value": len(options.terms("levels")),
            "component_2": model.sizes["component"],
        }
        if any(model.sizes[dim] != size for dim, size in expected.items()):
            raise damaged("its arrays do not fit its options")
        unread = iter(arrays)  # in the order that `to_dataset` wrote them
        scaling = Scaling(*islice(unread, len(Scaling._fields)))
        mixture = Mixture(*islice(unread, len(Mixture._fields)))
        decoder = Decoder(*islice(unread, len(Decoder._fields)))
        bounds, refits = [*islice(unread, len(KnownWater._fields))], [*unread]
        is_finite = all(np.isfinite(array).all() for array in arrays)
        if not (is_finite and (np.linalg.eigvalsh(mixture.covariances) > 0).all()):
            raise damaged("it holds impossible values")
        return cls(
            replace(options, engine="fast", units=options.units or {}),
            scaling,
            mixture,
            decoder,
            KnownWater(*bounds) if bounds else KnownWater.of_mixture(mixture),
            Refits(*refits) if refits else None,
            parameters.get("names", {}),
            {key: model.attrs[key] for key in SHARED_ATTRS if key in model.attrs},
        )


def _ends(rows: np.ndarray, scaling: Scaling, options: Options) -> np.ndarray:
    """Each variable at the bottom of the range, from the mixture's coordinates."""
    places = np.arange(len(options.quantities))
    if options.basis == "levels":
        places = (places + 1) * len(options.pressures) - 1
    return Scaling(*(part[places] for part in scaling)).backward(rows)


class Fit(NamedTuple):
    """The regimes of one number, in no order."""

    covariance: Covariance
    mixture: Mixture
    refits: list[Mixture]
    scores: dict[str, Any]


def fit_regimes(training: TrainingSet, search: Search, water: Water, count: int) -> Fit:
    """Find and score `count` regimes."""
    covariance = training.options.covariance or water.covariance(count)
    mixture = best_mixture(search, water, count, covariance, training.options.restarts)
    refits, kept, held_out = zip(
        *refit(search, training, mixture, covariance), strict=True
    )
    likelihoods = mixture.posteriors(training.rows)[1]
    likelihood = float(likelihoods @ training.weights)
    scores = {
        "bic": mixture.bic(likelihood, len(likelihoods)),
        "log_likelihood": likelihood,
        "held_out_log_likelihood": float(np.sum(held_out)) / N_ROUNDS,
        "stability": float(np.mean(kept)),
        "resampled_by": training.coverage.resampled_by,
        "water": water.kind(len(likelihoods)),
    }
    return Fit(covariance, mixture, list(refits), scores)


def fit_model(usable: UsableFeatures, names: Names | None) -> Model:
    """The model, warmest regime first."""
    training = usable.training_set(names)
    rows, scaling, options = training.rows, training.scaling, training.options
    counts = [n for n in options.counts if LEAST_PER_CLUSTER * n <= len(rows)]
    counts = counts or options.counts[:1]
    search = Search.of(training)
    water = Water.of(search, training.coverage, counts[-1])
    count = water.best_count(search, counts)
    fit = fit_regimes(training, search, water, count)
    options = replace(options, n_clusters=count, covariance=fit.covariance)

    decoder = learn_decoder(training.moments, options)
    centroids = first_guess(scaling.backward(fit.mixture.means), decoder, options)
    ranked_by = np.argmax([name in TEMPERATURES for name in options.quantities])
    warmth = centroids[:, ranked_by] @ np.gradient(options.pressures)
    warm_first = np.argsort(-warmth, kind="stable")
    mixture = fit.mixture.taken(warm_first)
    own = labelling(mixture, fit.covariance)
    refits = Refits.of([own, *(other.taken(warm_first) for other in fit.refits)])

    labels = own.labels(rows)
    training.coverage.warn_of_seasons(labels, options.span[0])
    training.coverage.warn_of_lone_floats(labels)
    known = KnownWater.of_fit(rows, labels, _ends(rows, scaling, options), mixture)
    used = usable.columns.source.names
    scores = fit.scores | {"n_profiles": len(usable.positions)}
    return Model(options, scaling, mixture, decoder, known, refits, used, scores)
