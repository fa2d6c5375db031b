"""The dominant water mass of each sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.parallel import elementwise
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    make_labels,
    provenance,
    take_labels,
)
from xocluster.watermass.features import SALINITY, THETA, Samples
from xocluster.watermass.given import GivenFractions
from xocluster.watermass.members import flag_meanings
from xocluster.watermass.options import METHOD


def dominant(
    ds: xr.Dataset, fractions: GivenFractions, names: Names | None = None
) -> xr.DataArray:
    """Labels, numbered in the order of the table of end members."""
    fractions = fractions.streamed()
    given, masses = fractions.given, fractions.masses
    dims = [dim for dim in given.fraction.dims if dim != "source"]
    sizes = {dim: ds.sizes[dim] for dim in dims if dim in ds.sizes}
    fraction, poor_fit = fractions.on(ds, sizes, names)
    is_outside = fractions.flag(ds, "outside_training", sizes)
    # Ties go by name, so that the table's order does not settle them.
    by_name = np.argsort(masses)
    first = fraction.isel(source=by_name).fillna(-1).argmax("source")
    labels = elementwise(by_name.take, first, dtype=int).where(~poor_fit, NOISE)
    labels = labels.where(fraction.notnull().all("source"), NOT_ANALYSED)
    labels = labels.where(~is_outside, NOISE)
    parameters = fractions.parameters | {"water_masses": masses}
    attrs = {
        "long_name": "dominant water mass",
        "n_clusters": len(masses),
        "flag_values": np.arange(len(masses), dtype=np.int32),
        "flag_meanings": flag_meanings(masses),
        **provenance(parameters),
    }
    return make_labels(labels, ds, "dominant", attrs)


@dataclass(frozen=True)
class Dominance:
    """Labels joined again to their samples."""

    samples: Samples
    labels: xr.Variable
    masses: list[str]
    given: GivenLabels


def join_dominance(ds: xr.Dataset, labels: object, names: Names | None) -> Dominance:
    """Find the variables that made `labels`, and put the labels beside them."""
    given = take_labels(METHOD, ds, labels, names)
    wanted = [THETA, SALINITY, *tracers_used(given.parameters)]
    samples = Samples(ds, wanted, given.names)
    values = given.on(ds, samples.sizes)
    masses = (
        given.parameters.get("water_masses")
        or given.array.attrs.get("flag_meanings", "").split()
        or [str(number) for number in range(int(values.max()) + 1)]
    )
    return Dominance(samples, values, masses, given)


def tracers_used(parameters: dict[str, Any]) -> list[str]:
    return [name for name in parameters.get("weights", ()) if name != "mass"]
