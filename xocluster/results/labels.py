"""Labels: how they are made, and how a follow-up call takes them back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.parallel import collected, elementwise
from xocluster.results.alignment import aligned, look_up, with_places
from xocluster.results.calls import Method, parameters_of, provenance, remembered_names
from xocluster.results.tables import as_array

NOISE = -1
NOT_ANALYSED = -2
# Tables are sized by the greatest label, so that cannot be just any number.
MOST_CLUSTERS = 10_000_000


def make_labels(
    values: xr.Variable, ds: xr.Dataset, name: str, attrs: Mapping[str, Any]
) -> xr.DataArray:
    """Labels on the Dataset's own dimensions and coordinates."""
    described = {
        **attrs,
        "comment": "Model-labelled. -1: in no cluster. -2: not analysed.",
        # A _FillValue would make xarray reload the labels as floats.
        "valid_min": np.int32(NOISE),
    }
    values = collected(values.astype(np.int32, copy=False))
    labels = as_array(ds, values, name, described)
    return with_places(labels, ds, values.sizes)


def cluster_coordinate(numbers: np.ndarray, long_name: str) -> xr.Variable:
    """The `cluster` coordinate of a table."""
    return xr.Variable("cluster", numbers.astype(np.int32), {"long_name": long_name})


@dataclass(frozen=True)
class GivenLabels:
    """Labels that a follow-up call was given."""

    option: str  # the parameter that took them
    array: xr.DataArray
    names: Names  # the caller's, and otherwise those that made the labels

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that made them."""
        return parameters_of(self.array)

    def on(self, ds: xr.Dataset, sizes: Mapping[Hashable, int]) -> xr.Variable:
        """As integers in the Dataset's order; a masked label is not analysed."""
        if set(self.array.dims) < set(sizes):
            raise InputError(
                f"labels lie on {self.array.dims}, but the samples on {tuple(sizes)}. "
                "Select alike in both."
            )
        values = aligned(ds, self.option, self.array, sizes, self.names, is_result=True)
        return as_integers(values)

    def provenance(self, **resolved: Any) -> dict[str, Any]:
        """Attributes for a result that is made from them, with their options too."""
        return provenance(self.parameters, {"names": self.names}, resolved)


def take_labels(
    method: Method,
    ds: xr.Dataset,
    labels: object,
    names: Names | None,
    option: str = "labels",
) -> GivenLabels:
    """Take back labels, given themselves or as the name of a variable."""
    array = look_up(ds, option, labels)
    method.require_own(option, array)
    return GivenLabels(option, array, remembered_names(ds, array, names))


def as_integers(labels: xr.Variable) -> xr.Variable:
    """Labels as int32, after masking may have made them floats."""
    return elementwise(_whole_numbers, labels, dtype=np.int32)


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=NOT_ANALYSED)
    kind = values.dtype.kind
    if kind not in "fiu" or (kind == "f" and (values % 1).any()):
        raise InputError("labels must be whole numbers, as cluster() returns them.")
    if values.max(initial=0) > MOST_CLUSTERS:
        raise InputError(
            f"labels reach {values.max():,.0f}, past the limit of {MOST_CLUSTERS:,} "
            "clusters. Number them from 0, as cluster() does."
        )
    return np.asarray(values, dtype=np.int32)
