"""A fitted model: its arrays, and its form as a Dataset."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xocluster.results import (
    cluster_coordinate,
    damaged,
    make_model,
    model_arrays,
    parameters_of,
    provenance,
)
from xocluster.signature.decoder import Decoder
from xocluster.signature.novelty import Limits, limits_of_mixture
from xocluster.signature.options import N_LEVELS, Options
from xocluster.signature.training_set import Scaling

if TYPE_CHECKING:
    from xocluster.signature.kernels.mixture import Mixture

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
        from xocluster.signature.kernels.mixture import Mixture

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
