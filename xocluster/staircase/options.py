"""The options of this method's calls, and the publication that it follows."""

import math
from dataclasses import dataclass
from typing import Any, Self

from xocluster.errors import InputError
from xocluster.options import (
    CheckedOptions,
    flag,
    interval,
    one_of,
    option,
    positive_number,
    whole_number,
)
from xocluster.results import Method

METHOD = Method(
    "staircase",
    "Schee, Rosenblum, Lilly and Grisouard (2024), Environmental Data Science, "
    "doi:10.1017/eds.2024.13",
    blocks_in_memory=math.inf,  # since all the profiles are sorted in memory
)
Range = tuple[float, float]


@dataclass(frozen=True)
class Options(CheckedOptions):
    """As the accessor describes them. Labels that record no method are HDBSCAN's."""

    method: str = option("hdbscan", one_of, choices=("steps", "hdbscan"))
    min_points: int | None = option(None, whole_number, least=2)
    salinity_range: Range | None = option(None, interval)
    window: float = option(25.0, positive_number)
    require_mixing: bool = option(True, flag)
    engine: str = option("fast", one_of, choices=("fast", "hdbscan"))

    @classmethod
    def implied(
        cls, method: str | None, salinity_range: Range | None, **of_hdbscan: Any
    ) -> Self:
        """The options of `cluster`, where giving any of HDBSCAN's own chooses it."""
        given = {name: value for name, value in of_hdbscan.items() if value is not None}
        if method is None:
            method = "hdbscan" if given else "steps"
        options = cls(method=method, salinity_range=salinity_range, **given)
        if given and options.method == "steps":
            raise InputError(
                f"method='steps' takes no {' or '.join(given)}. Leave that out, or "
                "pass method='hdbscan'."
            )
        return options
