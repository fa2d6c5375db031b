"""The options of this method's calls, and the path and features that they define."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xocluster.cf import COORDINATES, QUANTITIES, SALINITIES, TEMPERATURES
from xocluster.errors import InputError
from xocluster.options import (
    CheckedOptions,
    choice,
    flag,
    interval,
    non_negative_number,
    option,
    positive_number,
    random_seed,
    swept,
    whole_number,
)
from xocluster.results import Method, described
from xocluster.signature.kernels.lie import bracket_names

METHOD = Method(
    "signature",
    "Sugiura (2021), Clustering global ocean profiles according to "
    "temperature-salinity structure, arXiv:2103.14165",
)
Basis = Literal["signature", "log", "levels"]
Covariance = Literal["round", "full"]
Engine = Literal["fast", "esig"]
PlotKind = Literal[
    "map",
    "months",
    "profiles",
    "salinity",
    "ts",
    "commutators",
    "commutators_pt_st",
    "commutators_ps_st",
    "sweep",
    "bic",
]

COUNTS = range(1, 13)  # the numbers of regimes that are tried by default
MAX_ORDER = 6  # It has 1,094 features; order 7 would need 86 MB for each covariance.
MOST_TERMS = 1100  # in a signature, which is about as many as that order has
MOST_VARIABLES = 20  # in a path, after pressure
MOST_PRESSURE = 100_000  # dbar, of either sign; powers of a far greater range overflow
N_LEVELS = 41  # unless the user lists them
MOST_VALUES = 5000  # on the levels of one profile; a model holds the square of this
THICKEST_SURFACE = 0.1  # the share of the range that the surface layer may take


class PathAxis(NamedTuple):
    """A variable enters the path as (value − origin) / unit, under its letter."""

    letter: str = ""
    origin: float = 0.0
    unit: float = 1.0


# Any other variable enters the path as it stands.
AXES = {
    "pressure": PathAxis("P", 0.0, 2000.0),
    **dict.fromkeys(SALINITIES, PathAxis("S", 35.0, 2.0)),
    **dict.fromkeys(TEMPERATURES, PathAxis("T", 0.0, 20.0)),
    "oxygen": PathAxis("O", 0.0, 200.0),
    "nitrate": PathAxis("N", 0.0, 40.0),
    "phosphate": PathAxis("F", 0.0, 3.0),
    "silicate": PathAxis("I", 0.0, 150.0),
    "alkalinity": PathAxis("A", 2300.0, 200.0),
    "dic": PathAxis("C", 2200.0, 400.0),
}
SALINITY_AND_TEMPERATURE = ("practical_salinity", "temperature")
ALIASES = {"salinity": "practical_salinity"}


def _counts(name: str, value: Any) -> int | list[int]:
    if np.iterable(value):
        return swept(name, value, lambda _, n: whole_number(name, n, least=1))
    return whole_number(name, value, least=1)


def _order(name: str, value: Any) -> int:
    if (order := whole_number(name, value, least=1)) > MAX_ORDER:
        raise InputError(
            f"order={order} is past the limit of {MAX_ORDER}: each order needs "
            "nine times the memory of the last for a mixture. Lower it."
        )
    return order


def _variables(name: str, value: Any) -> tuple[str, ...]:
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, Sequence) or not all(isinstance(v, str) for v in listed):
        listed = []
    path = tuple(ALIASES.get(variable, variable) for variable in listed)
    if not path or len(set(path)) < len(path) or set(path) & set(COORDINATES):
        raise InputError(
            f"{name} must list the path's variables, each once and without pressure, "
            f"as in ['salinity', 'temperature', 'oxygen'], not {value!r}."
        )
    return path


def _levels(name: str, value: Any) -> tuple[float, ...]:
    levels = swept(f"{name}, in dbar,", np.ravel(value).tolist(), non_negative_number)
    if len(levels) < 2:
        raise InputError(f"{name} must list two or more pressures, not {value!r}.")
    return tuple(levels)


@dataclass(frozen=True)
class Options(CheckedOptions):
    """The options of ``fit``, which the other calls share, and what they imply."""

    n_clusters: int | Iterable[int] | None = option(None, _counts)
    order: int = option(3, _order)
    variables: Sequence[str] | None = option(None, _variables)
    pressure_range: tuple[float, float] | None = option(None, interval)
    basis: Basis = option("signature", choice(Basis))
    levels: ArrayLike | None = option(None, _levels)
    surface_layer: float = option(30.0, non_negative_number)
    salinity: bool = option(True, flag)
    max_start: float = option(20.0, positive_number)
    max_gap: float | None = option(None, positive_number)
    standardize: bool = option(True, flag)
    n_components: int | None = option(None, whole_number, least=1)
    covariance: Covariance | None = option(None, choice(Covariance))
    by_area: bool = option(True, flag)
    regularization: float = option(0.01, positive_number)
    restarts: int = option(10, whole_number, least=1, most=1000)
    engine: Engine = option("fast", choice(Engine))
    seed: int = option(0, random_seed)
    # No call takes this. It holds the units of the variables that are no known
    # quantity, as they were first read, so that a model can refuse others.
    units: dict[str, str] | None = option(None, lambda _, value: dict(value))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variables and not self.salinity:
            raise InputError("variables lists the whole path, so omit salinity=False.")
        if self.n_components and not self.standardize:
            raise InputError("standardize=False keeps all features: omit n_components.")
        if self.levels is not None:
            self._take_range_from_levels()
        if self.pressure_range and max(map(abs, self.pressure_range)) > MOST_PRESSURE:
            raise InputError(
                f"pressure_range reaches past ±{MOST_PRESSURE:,}. Give it in dbar."
            )
        width = 1 + len(self.quantities)
        n_terms = sum(width**degree for degree in range(1, self.order + 1))
        if n_terms > MOST_TERMS or width > MOST_VARIABLES + 1:
            raise InputError(
                f"{width - 1} variables give {n_terms:,} terms at order={self.order}, "
                f"and the limits are {MOST_VARIABLES} and {MOST_TERMS:,}. Lower either."
            )

    def _take_range_from_levels(self) -> None:
        ends = tuple(self.pressures[[0, -1]].tolist())
        if self.basis != "levels" or self.pressure_range not in (None, ends):
            raise InputError(
                "levels needs basis='levels', and sets the range itself. Pass that "
                "basis, and omit pressure_range."
            )
        if (n_values := len(self.pressures) * len(self.quantities)) > MOST_VALUES:
            raise InputError(
                f"levels gives {n_values:,} features, and the limit is "
                f"{MOST_VALUES:,}. List fewer."
            )
        object.__setattr__(self, "pressure_range", ends)

    @classmethod
    def recorded(cls, parameters: Mapping[str, Any]) -> Self:
        """Those of a result. Where it is silent, it was made as the paper says."""
        paper = {"surface_layer": 0.0, "covariance": "full", "by_area": False}
        return cls.among({**paper, **parameters})

    @property
    def counts(self) -> list[int]:
        """The numbers of regimes to try, rising."""
        counts = self.n_clusters or COUNTS
        return [counts] if isinstance(counts, int) else list(counts)

    @property
    def quantities(self) -> list[str]:
        """The path's coordinates after pressure."""
        usual = SALINITY_AND_TEMPERATURE if self.salinity else ["temperature"]
        return list(self.variables or usual)

    def attrs_of(self, quantity: str) -> dict[str, Any]:
        """The attributes that one of the `quantities` has in a result."""
        if quantity in QUANTITIES:
            return QUANTITIES[quantity].attrs
        units = (self.units or {}).get(quantity)
        return {"long_name": quantity} | ({"units": units} if units else {})

    @property
    def letters(self) -> str:
        """A letter for each coordinate of the path: its usual one, if that is free."""
        letters = ""
        for name in ("pressure", *self.quantities):
            wishes = AXES.get(name, PathAxis()).letter + name.upper() + ascii_uppercase
            free = set(ascii_uppercase) - set(letters)
            letters += next(letter for letter in wishes if letter in free)
        return letters

    @property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The origin and the unit of each coordinate of the path."""
        axes = [AXES.get(name, PathAxis()) for name in ("pressure", *self.quantities)]
        return np.array([a.origin for a in axes]), np.array([a.unit for a in axes])

    @property
    def span(self) -> tuple[float, float]:
        """The range of pressure, once it is resolved."""
        assert self.pressure_range is not None
        return self.pressure_range

    @property
    def surface_base(self) -> float:
        """The pressure above which a path is averaged."""
        top, bottom = self.span
        return top + min(self.surface_layer, THICKEST_SURFACE * (bottom - top))

    @property
    def pressures(self) -> np.ndarray:
        """Those of the levels. The standard ones lie closer together near the top."""
        if self.levels is not None:
            return np.array(self.levels)
        top, bottom = self.span
        return top + (bottom - top) * np.linspace(0, 1, N_LEVELS) ** 2

    def pressure_coordinate(self) -> xr.Variable:
        """The `pressures`, as a result holds them."""
        attrs = QUANTITIES["pressure"].attrs | {"positive": "down"}
        return xr.Variable("level", self.pressures, attrs)

    def terms(self, basis: Basis | None = None) -> list[str]:
        """The name of each feature."""
        letters, basis = self.letters, basis or self.basis
        if basis == "levels":
            return [
                f"{x}({level:.5g})" for x in letters[1:] for level in self.pressures
            ]
        ends = [f"{letter}_end" for letter in letters[1:]]
        if basis == "log":
            return ends + bracket_names(letters, self.order)
        degrees = range(1, self.order + 1)
        return ends + ["".join(w) for n in degrees for w in product(letters, repeat=n)]

    def term_coordinate(self) -> xr.Variable:
        """The `terms`, as a result holds them."""
        return described("feature", np.array(self.terms()), "name of the feature", "")
