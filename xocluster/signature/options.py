"""The variables that make a path: their scales, letters and descriptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from string import ascii_uppercase
from typing import Any

import numpy as np

from xocluster.cf import (
    COORDINATES,
    QUANTITIES,
    SALINITIES,
    TEMPERATURES,
)
from xocluster.errors import InputError
from xocluster.options import (
    CheckedOptions,
    Swept,
    flag,
    interval,
    one_of,
    option,
    positive_number,
    random_seed,
    whole_number,
)
from xocluster.results import Method
from xocluster.signature.kernels.lie import bracket_names

# Each one's letter, origin and unit. Any other variable is taken as it stands.
AXES = {
    "pressure": ("P", 0.0, 2000.0),
    **dict.fromkeys(SALINITIES, ("S", 35.0, 2.0)),
    **dict.fromkeys(TEMPERATURES, ("T", 0.0, 20.0)),
    "oxygen": ("O", 0.0, 200.0),
    "nitrate": ("N", 0.0, 40.0),
    "phosphate": ("F", 0.0, 3.0),
    "silicate": ("I", 0.0, 150.0),
    "alkalinity": ("A", 2300.0, 200.0),
    "dic": ("C", 2200.0, 400.0),
}
USUAL = ("practical_salinity", "temperature")
ALIASES = {"salinity": "practical_salinity"}


def checked_variables(name: str, value: Any) -> tuple[str, ...]:
    """Check that an option lists distinct variables."""
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, Sequence) or not all(isinstance(v, str) for v in listed):
        listed = []
    found = tuple(ALIASES.get(each, each) for each in listed)
    if not found or len(set(found)) < len(found) or set(found) & set(COORDINATES):
        raise InputError(
            f"{name} must list the path's variables, each once and without pressure, "
            f"as in ['salinity', 'temperature', 'oxygen'], not {value!r}."
        )
    return found


def letters_of(variables: Sequence[str]) -> str:
    """One for pressure, and then one for each variable: its own, if that is free."""
    letters = ""
    for name in ("pressure", *variables):
        wishes = AXES.get(name, "_")[0] + name.upper() + ascii_uppercase
        letters += next(x for x in wishes if x in ascii_uppercase and x not in letters)
    return letters


def attrs_of(name: str, units: Mapping[str, str] | None) -> dict[str, Any]:
    """What a result says of one variable."""
    if name in QUANTITIES:
        return QUANTITIES[name].attrs
    stated = (units or {}).get(name)
    return {"long_name": name} | ({"units": stated} if stated else {})


METHOD = Method(
    "signature",
    "Sugiura (2021), Clustering global ocean profiles according to "
    "temperature-salinity structure, arXiv:2103.14165",
)
BASES = ("signature", "log", "levels")
# Order 6 has 1,094 features; order 7 would need 86 MB for each covariance.
MAX_ORDER = 6
N_LEVELS = 41
MOST_TERMS, MOST_VARIABLES = 1100, 20
CANDIDATES = range(1, 13)  # numbers of regimes
# The options that decide a profile's features.
OF_FEATURES = "order pressure_range basis variables units salinity max_start max_gap"


def _order(name: str, value: Any) -> int:
    if (order := whole_number(name, value, least=1)) > MAX_ORDER:
        raise InputError(
            f"order={order} is past the limit of {MAX_ORDER}: each order needs "
            "nine times the memory of the last for a mixture. Lower it."
        )
    return order


@dataclass(frozen=True)
class Options(CheckedOptions):
    """As the accessor describes them, and what follows from them."""

    order: int = option(3, _order)
    pressure_range: tuple[float, float] | None = option(None, interval)
    basis: str = option("signature", one_of, choices=BASES)
    salinity: bool = option(True, flag)
    max_start: float = option(20.0, positive_number)
    max_gap: float | None = option(None, positive_number)
    engine: str = option("fast", one_of, choices=("fast", "esig"))
    n_clusters: int | None = option(None, whole_number, least=1)
    standardize: bool = option(True, flag)
    regularization: float = option(0.01, positive_number)
    restarts: int = option(10, whole_number, least=1, most=1000)
    seed: int = option(0, random_seed)
    variables: Sequence[str] | None = option(None, checked_variables)
    # Of those variables that are no known quantity, once they have been found.
    units: dict[str, str] | None = option(None, lambda _, value: dict(value))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variables and not self.salinity:
            raise InputError("variables lists the whole path, so omit salinity=False.")
        width = 1 + len(self.quantities)
        n_terms = sum(width**degree for degree in range(1, self.order + 1))
        if n_terms > MOST_TERMS or width > MOST_VARIABLES + 1:
            raise InputError(
                f"{width - 1} variables give {n_terms:,} terms at order={self.order}, "
                f"and the limits are {MOST_VARIABLES} and {MOST_TERMS:,}. Lower either."
            )

    @property
    def least_size(self) -> float:
        """That of a term that is not zero; unknown if a variable has no scale here."""
        return 1e-3 if set(self.quantities) <= set(AXES) else 0.0

    @property
    def ends(self) -> np.ndarray:
        """The place among the features of each variable's value at the bottom."""
        places = np.arange(len(self.quantities))
        return (places + 1) * N_LEVELS - 1 if self.basis == "levels" else places

    @property
    def span(self) -> tuple[float, float]:
        """The range of pressure, once it is settled."""
        assert self.pressure_range is not None
        return self.pressure_range

    @classmethod
    def counts(cls, n_clusters: Any) -> Swept:
        """The numbers of regimes to try."""
        return cls.sweeping(
            "n_clusters", CANDIDATES if n_clusters is None else n_clusters
        )

    @property
    def quantities(self) -> list[str]:
        """The path's coordinates after pressure."""
        return list(self.variables or USUAL[0 if self.salinity else 1 :])

    @property
    def letters(self) -> str:
        """A letter for each coordinate of the path."""
        return letters_of(self.quantities)

    @property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The origin and the unit of each coordinate of the path."""
        axes = np.array(
            [
                AXES.get(each, ("", 0.0, 1.0))[1:]
                for each in ("pressure", *self.quantities)
            ]
        )
        return axes[:, 0], axes[:, 1]

    @property
    def levels(self) -> np.ndarray:
        """Standard pressures, closer together near the top."""
        top, bottom = self.span
        return top + (bottom - top) * np.linspace(0, 1, N_LEVELS) ** 2

    def terms(self, basis: str | None = None) -> list[str]:
        """The name of each feature."""
        letters, basis = self.letters, basis or self.basis
        if basis == "levels":
            return [f"{x}({level:.5g})" for x in letters[1:] for level in self.levels]
        ends = [f"{letter}_end" for letter in letters[1:]]
        if basis == "log":
            return ends + bracket_names(letters, self.order)
        degrees = range(1, self.order + 1)
        return ends + ["".join(w) for n in degrees for w in product(letters, repeat=n)]
