"""Linear trends through time, beside the seasonal cycle."""

import math
from collections.abc import Hashable, Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import Names, Resolver, attribute, find_name, in_years
from xocluster.errors import InputError
from xocluster.options import block_size
from xocluster.parallel import counted, require_memory
from xocluster.results import described, on_samples, provenance
from xocluster.watermass.given import GivenFractions
from xocluster.watermass.kernels.regression import Regression, design, is_consecutive

LEAST_TIMES, LEAST_YEARS = 5, 2
BLOCKS_AT_ONCE = 8
YEARS = (1000, 3000)  # between which plain numbers are years


def trend(given: Any, names: Names | None) -> xr.Dataset:
    """Each series' slope, error and p-value. It is read once, in batches of time."""
    array, poor_fit = _series(given)
    holder = array.to_dataset(name="series")
    time = _time(holder, names)
    if time.ndim != 1:
        raise InputError(
            f"A trend needs one dimension of time, but time lies on {time.dims}. Pass "
            "the fractions of a grid; for repeat sections, use change()."
        )
    step, years = time.dims[0], in_years(time)
    order = np.argsort(years, kind="stable")[: np.count_nonzero(~np.isnan(years))]
    _require_record(years[order])
    terms, follows = design(years[order]), is_consecutive(years[order])
    values = array.variable.transpose(step, ...)
    dims, shape = values.dims[1:], values.shape[1:]
    require_memory(24 * math.prod(shape), "The trends", "Select fewer series")
    found = np.empty((3, *shape))
    slabs = list(_slabs(values, step))
    for slab in counted(slabs, len(slabs)):
        own = found[(slice(None), *slab.values())]
        size = Regression.bytes_per_series(terms) * own[0].size
        require_memory(size, "The sums of each series", "Chunk them in space")
        fit = Regression(terms, follows, own[0].size)
        for times in _batches(values, step, order, own[0].size):
            batch = values.isel(slab | {step: times})
            if poor_fit is not None:
                chosen = poor_fit.isel(slab | {step: times}, missing_dims="ignore")
                batch = batch.where(~(chosen > 0)).transpose(step, ...)
            fit.add(batch.values.reshape(len(times), -1))
        own[...] = fit.solved().reshape(own.shape)
    about = attribute(array.variable, "long_name") or str(array.name or "the series")
    units = f"{attribute(array.variable, 'units') or '1'} year-1".removeprefix("1 ")
    table = {
        "slope": described(dims, found[0], f"trend in {about}", units),
        "error": described(dims, found[1], "standard error of the trend", units),
        "p_value": described(
            dims, found[2], "chance of so great a trend if there is none"
        ),
    }
    parameters = {"of": str(array.name), "n_seasonal_terms": terms.shape[1] - 2}
    attrs = provenance(parameters)
    return on_samples(holder, table, "Water-mass trends", attrs)


def _time(holder: xr.Dataset, names: Names | None) -> xr.Variable:
    """Dates, numbers with units, or the years that ``groupby("time.year")`` gives."""
    named = (names or {}).get("time")
    name = find_name(holder, *([str(named)] if named else ["time", "year", "years"]))
    if name and (own := holder.variables[name]).dtype.kind in "fiu":
        is_years = ((own > YEARS[0]) & (own < YEARS[1])).all()
        if is_years and attribute(own, "units") in ("", "year", "years"):
            return xr.Variable(own.dims, own.values * 1.0, {"units": "years"})
    own_names = {"time": named} if named else None
    resolver = Resolver(
        holder.drop_vars("series"), ["time"], own_names, tuple(holder.coords.dims)
    )
    return resolver.variable("time").compute()


def _series(given: Any) -> tuple[xr.DataArray, xr.Variable | None]:
    """The array to fit, and the flags of any fractions that are to be left out."""
    is_table = isinstance(given, xr.Dataset)
    if is_table and "thickness" in given and "fraction" not in given:
        raise InputError(
            "Pass one variable of the inventory: its thickness or its volume."
        )
    if is_table or "poor_fit" in getattr(given, "attrs", {}).get(
        "ancillary_variables", ""
    ):
        if is_table and "source" not in given.dims:  # one mass was selected
            given = given.expand_dims("source")
            given = given.assign_coords(
                water_mass=("source", np.atleast_1d(given.water_mass))
            )
        taken = GivenFractions.of(given).given
        return taken.fraction, taken.variables.get("poor_fit")
    if not isinstance(given, xr.DataArray) or given.dtype.kind not in "fiu":
        raise InputError(
            "trend takes fractions, or a DataArray of numbers such as a thickness, not "
            f"{type(given).__name__}."
        )
    return given, None


def _require_record(years: np.ndarray) -> None:
    steps = np.diff(years)
    if (steps == 0).any():
        raise InputError("Some times are repeated. Average each one's values first.")
    span = steps.sum() + np.median(steps) if len(steps) else 0.0
    if len(years) < LEAST_TIMES or span < 0.99 * LEAST_YEARS:
        raise InputError(
            f"A trend needs {LEAST_TIMES} times over {LEAST_YEARS} years, to be told "
            f"from the seasons, and there are {len(years)} over {span:.2g}."
        )


def _slabs(values: xr.Variable, step: Hashable) -> Iterator[dict[Hashable, slice]]:
    """The chunks along every other dimension, since each is read as a whole."""
    cuts = {
        dim: [*map(slice, *zip(*pairwise(np.cumsum([0, *sizes])), strict=True))]
        for dim in values.dims
        if dim != step
        for sizes in [values.chunksizes.get(dim, [values.sizes[dim]])]
    }
    return (dict(zip(cuts, each, strict=True)) for each in product(*cuts.values()))


def _batches(
    values: xr.Variable, step: Hashable, order: np.ndarray, n_series: int
) -> list[np.ndarray]:
    """The times in `order`, in whole chunks of about `BLOCKS_AT_ONCE` blocks."""
    chunk = max(values.chunksizes.get(step, [1]))
    size = chunk * max(BLOCKS_AT_ONCE * block_size() // max(chunk * n_series, 1), 1)
    return np.split(order, range(size, len(order), size))
