"""Fractions that a follow-up call takes back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from xocluster.cf import Names, as_text, attribute
from xocluster.errors import InputError
from xocluster.parallel import streamed
from xocluster.results import aligned, parameters_of, remembered_names
from xocluster.watermass.options import METHOD


@dataclass(frozen=True)
class GivenFractions:
    """The result of `fractions` or `predict`, or other fractions in their form."""

    given: xr.Dataset

    @classmethod
    def of(cls, fractions: Any) -> "GivenFractions":
        """Check that `fractions` are such a result."""
        if isinstance(fractions, xr.DataArray):
            fractions = fractions.to_dataset(name="fraction", promote_attrs=True)
        is_result = isinstance(fractions, xr.Dataset) and "fraction" in fractions
        if not is_result or getattr(fractions.get("water_mass"), "dims", ()) != (
            "source",
        ):
            raise InputError(
                "fractions must be what watermass.fractions() or predict() returned: "
                "'fraction' along 'source', which 'water_mass' names. To keep one "
                "mass, select it from the result of this call."
            )
        needs_flags = "poor_fit" in attribute(
            fractions.fraction.variable, "ancillary_variables"
        )
        if needs_flags and "poor_fit" not in fractions:
            raise InputError(
                "These fractions have been parted from their poor_fit flags. Pass the "
                "whole Dataset that fractions() returned."
            )
        METHOD.require_own("fractions", fractions)
        return cls(fractions)

    def streamed(self) -> "GivenFractions":
        """The same fractions, for work that takes each sample alone."""
        return GivenFractions(streamed(self.given))

    @property
    def masses(self) -> list[str]:
        """The names of the water masses."""
        return [as_text(name) for name in self.given.water_mass.values]

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that made them."""
        return parameters_of(self.given)

    def names(self, ds: xr.Dataset, names: Names | None) -> Names:
        """`names`, and otherwise the variables that made the fractions."""
        return remembered_names(ds, self.given, names)

    def on(
        self, ds: xr.Dataset, sizes: Mapping[Hashable, int], names: Names | None = None
    ) -> tuple[xr.Variable, xr.Variable]:
        """The fractions in the Dataset's order, and where they are a poor fit."""
        given, names = self.given, self.names(ds, names)
        fraction = given.fraction.drop_vars(["water_mass", "source"], errors="ignore")
        if lacking := [d for d in sizes if d not in fraction.dims and sizes[d] > 1]:
            raise InputError(
                f"The fractions do not lie along {lacking[0]!r}, as the samples do. "
                "Select alike in both."
            )
        own = aligned(
            ds, "fractions", fraction, sizes, names, is_result=True, extra=["source"]
        )
        return own, self.flag(ds, "poor_fit", sizes)

    def flag(
        self, ds: xr.Dataset, name: str, sizes: Mapping[Hashable, int]
    ) -> xr.Variable:
        """One of their flags in the Dataset's order; false if they have none such."""
        if name not in self.given:
            return xr.Variable((), False)
        # Masking leaves NaN, which is no flag; a mean that holds any flag is flagged.
        return aligned(ds, name, self.given[name].reset_coords(drop=True) > 0, sizes)
