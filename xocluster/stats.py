"""How far to trust an estimate, said in one way by all five methods.

An error is one standard error. Limits hold the truth 95 times in 100, and an estimate
is significant if they exclude zero. Both come from leaving out the units that are
independent of one another, such as floats, stations or deployments.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """Values with their 95% limits."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def within(cls, value: ArrayLike, margin: ArrayLike) -> Self:
        """With limits that lie `margin` to either side."""
        value = np.asarray(value)
        return cls(value, np.subtract(value, margin), np.add(value, margin))

    @property
    def is_significant(self) -> np.ndarray:
        """Where the limits exclude zero; false where there are none."""
        return (self.lower > 0) | (self.upper < 0)


def margin(error: ArrayLike, degrees_of_freedom: ArrayLike) -> np.ndarray:
    """Half the width of the limits, by Student's t. The freedom must be 1 or more."""
    return _quantile_by_inverse_freedom()(np.divide(1, degrees_of_freedom)) * error


def joint_margin(parts: Sequence[tuple[np.ndarray, ArrayLike]]) -> np.ndarray:
    """The `margin` of a sum of independent parts, each a variance and its freedom.

    The sum's freedom is that of Welch and Satterthwaite.
    """
    variance = np.sum([part for part, _ in parts], axis=0)
    shares = [np.divide(part, variance + 1e-300) ** 2 / free for part, free in parts]
    return margin(np.sqrt(variance), 1 / np.sum(shares, axis=0).clip(1e-9, 1))


@cache
def _quantile_by_inverse_freedom() -> Callable[..., Any]:
    """A polynomial that is good to rounding, and far quicker than SciPy's search."""
    from scipy.special import stdtrit

    def quantile(inverse_freedom: np.ndarray) -> np.ndarray:
        return stdtrit(1 / inverse_freedom, (1 + CONFIDENCE) / 2)

    return np.polynomial.Chebyshev.interpolate(quantile, 20, domain=(0, 1))


def p_value(
    value: np.ndarray, error: np.ndarray, degrees_of_freedom: ArrayLike
) -> np.ndarray:
    """The chance of so great a value, of either sign, if the truth is zero."""
    from scipy.special import stdtr

    return 2 * stdtr(degrees_of_freedom, -np.abs(value) / error)


def jackknife_margin(
    statistic: Callable[[np.ndarray], ArrayLike],
    units: np.ndarray,
    centre: ArrayLike | None = None,
) -> np.ndarray:
    """The `margin` of a statistic, from leaving out each unit in turn.

    `units` says which unit each row belongs to, and `statistic` takes a mask of the
    rows to keep. The spread is taken about `centre`, by default the replicates' mean.
    """
    replicates = np.array([statistic(units != unit) for unit in np.unique(units)])
    centre = replicates.mean(axis=0) if centre is None else centre
    n_others = len(replicates) - 1
    error = np.sqrt(n_others * ((replicates - centre) ** 2).mean(axis=0))
    return margin(error, n_others)


def thirds(units: np.ndarray, n_rounds: int, random: np.random.Generator) -> np.ndarray:
    """Masks of rows, which each leave out a third of the units. Those count from 0.

    Each round deals the units anew, and gives three masks.
    """
    rounds = [random.permutation(units.max() + 1)[units] % 3 for _ in range(n_rounds)]
    return np.array([dealt != third for dealt in rounds for third in range(3)])
