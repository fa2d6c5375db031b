"""The options of this method's calls, and the publication that it follows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.options import (
    Check,
    CheckedOptions,
    flag,
    non_negative_number,
    one_of,
    option,
    or_none,
    positive_number,
    whole_number,
)
from xocluster.results import GivenLabels, Method

METHOD = Method(
    "otse",
    "A 3D Structure Extraction Method from Multi-Depth Ocean Temperature Data",
    blocks_in_memory=8,  # more than usual, since a whole field is held anyway
)


ARRAY = "given"  # how a result records an option that was a DataArray
USUAL_SPACING = 10.0  # m
MOST_EPS = 10
MOST_REGIONS = 20  # along each side


def _pair(name: str, value: Any, *, form: str, check: Check) -> tuple:
    if np.shape(value) != (2,):
        raise InputError(f"{name} must be {form}, not {value!r}.")
    return tuple(check(f"Each of {name}", each) for each in value)


def _threshold(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return one_of(name, value, ("local", "curvature", "otsu"))
    return (
        value if isinstance(value, xr.DataArray) else non_negative_number(name, value)
    )


def _variable(name: str, value: Any) -> Any:
    if not isinstance(value, str | xr.DataArray):
        raise InputError(
            f"{name} must be a quantity, a variable's name or a DataArray, not "
            f"{type(value).__name__}."
        )
    return value


def _eps(name: str, value: Any) -> float:
    if not 1 <= (eps := positive_number(name, value)) <= MOST_EPS:
        raise InputError(
            f"eps is in cells and must be from 1 to {MOST_EPS}, not {value!r}. To "
            "reach farther, coarsen the grid, or raise the scales of scattered "
            "profiles."
        )
    return eps


@dataclass(frozen=True)
class Options(CheckedOptions):
    """As the accessor describes them."""

    stencil: str | None = option(
        None, one_of, choices=("vertical", "horizontal", "full")
    )
    step: int = option(1, whole_number, least=1)
    spacing: float | None = option(USUAL_SPACING, or_none(positive_number))
    scales: tuple[float, float] | None = option(
        None, partial(_pair, form="(horizontal km, vertical m)", check=positive_number)
    )
    threshold: Any = option(None, _threshold)
    floor: float | None = option(None, non_negative_number)
    variable: Any = option("temperature", _variable)
    regions: tuple[int, int] = option(
        (1, 1),
        partial(
            _pair,
            form="(rows, columns), as (2, 2)",
            check=partial(whole_number, least=1, most=MOST_REGIONS),
        ),
    )
    sign: str = option("both", one_of, choices=("both", "normal", "inversion"))
    pool: bool | None = option(None, flag)
    eps: float = option(2, _eps)
    min_points: int = option(10, whole_number, least=1)
    min_size: int | None = option(None, whole_number, least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scales and self.stencil:
            one_of("For scattered profiles, stencil", self.stencil, ["vertical"])
        is_regional = self.regions != (1, 1)
        if self.threshold is None:
            rule = "curvature" if is_regional or self.pool else "local"
            object.__setattr__(self, "threshold", rule)
        if self.pool is None:
            object.__setattr__(self, "pool", not self.is_local)
        is_found = isinstance(self.threshold, str)
        if is_regional and (self.scales or self.is_local or not is_found):
            raise InputError(
                "regions needs a grid, and threshold='curvature' or 'otsu'."
            )
        if self.pool and self.is_local:
            raise InputError(
                "Each step has its own local threshold. To pool them, use "
                "threshold='curvature' or 'otsu'."
            )
        if self.floor is not None and not is_found:
            raise InputError(
                "floor bounds a threshold that is found. Omit one of them."
            )

    @property
    def is_local(self) -> bool:
        """Whether the threshold follows the water nearby."""
        return isinstance(self.threshold, str) and self.threshold == "local"

    def recorded(self, names: str = "") -> dict[str, Any]:
        """Some or all of them, as a result records them."""
        own = super().recorded(names) if names else vars(self)
        return {k: ARRAY if isinstance(v, xr.DataArray) else v for k, v in own.items()}

    @classmethod
    def of_labels(cls, labels: GivenLabels) -> Self:
        """Those that made the labels, with 0 for a threshold that was an array."""
        own = labels.parameters
        return cls.among(
            own | ({"threshold": 0} if own.get("threshold") == ARRAY else {})
        )

    def for_tasks(self) -> Self:
        """Without arrays, which each task would otherwise carry."""
        is_array = isinstance(self.threshold, xr.DataArray)
        return replace(
            self, threshold=0 if is_array else self.threshold, variable=ARRAY
        )
