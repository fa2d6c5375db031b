"""The refits that a model keeps, and their votes on each profile's regime."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from xocluster.signature.mixture.gaussians import Mixture
from xocluster.signature.mixture.scaling import Scaling

ATTRIBUTE = "xocluster_refit_"  # how the names of the labels' attrs for them start


class Refits(NamedTuple):
    """Mixtures along a first axis: the model's own, and then its refits."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, mixtures: Sequence[Mixture]) -> Self:
        """From mixtures that number the regimes alike."""
        return cls(*map(np.array, zip(*mixtures, strict=True)))

    def votes(self, rows: np.ndarray) -> np.ndarray:
        """The regimes on (mixture, row)."""
        return np.array([Mixture(*one).labels(rows) for one in zip(*self, strict=True)])

    def as_attrs(self, scaling: Scaling) -> dict[str, np.ndarray]:
        """For labels to carry, since `summary` is given no model."""
        arrays = scaling._asdict() | self._asdict() | {"sizes": self.means.shape}
        return {ATTRIBUTE + name: np.ravel(array) for name, array in arrays.items()}

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any]) -> tuple[Scaling, Self] | None:
        """What `as_attrs` was given, if the labels have it."""
        names = (*Scaling._fields, *cls._fields, "sizes")
        if any(ATTRIBUTE + name not in attrs for name in names):
            return None
        arrays = (np.ravel(attrs[ATTRIBUTE + name]) for name in names)
        mean, scale, projection, weights, means, covariances, sizes = arrays
        side = 1 if len(covariances) == len(weights) else sizes[-1]
        return Scaling(mean, scale, projection.reshape(len(mean), -1)), cls(
            weights.reshape(sizes[:2]),
            means.reshape(sizes),
            covariances.reshape(*sizes[:2], side, side),
        )
