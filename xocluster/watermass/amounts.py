"""Each water mass's thickness in every column, and its volume."""

import math
from collections.abc import Hashable, Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import (
    MOST_LEFT_OUT,
    Names,
    Resolver,
    Tally,
    attribute,
    find_name,
    in_years,
)
from xocluster.errors import InputError, warn
from xocluster.geometry import find_grid, vertical_dim
from xocluster.options import block_size
from xocluster.parallel import (
    collected,
    computed,
    counted,
    require_memory,
    stays_lazy,
)
from xocluster.results import described, on_samples, provenance
from xocluster.watermass.by_name import GivenFractions
from xocluster.watermass.features import THETA
from xocluster.watermass.kernels.regression import Regression, design, is_consecutive
from xocluster.watermass.omp.end_members import name_coordinate

LEAST_SHARE = 0.001  # of the whole volume, below which a mass counts as absent


def inventory(ds: xr.Dataset, taken: GivenFractions, names: Names | None) -> xr.Dataset:
    """Σ f dz and Σ f dV, lazily if either the Dataset or the fractions are."""
    given = taken.given
    sizes = {
        d: ds.sizes[d] for d in given.fraction.dims if d in ds.sizes and d != "source"
    }
    taken = taken.streamed()
    fraction, poor_fit = taken.on(ds, sizes, names)
    resolver = Resolver(ds, [THETA], taken.names(ds, names), tuple(sizes))
    grid = find_grid(resolver, THETA if resolver.finder.find(THETA) else None)
    level = grid and vertical_dim(resolver, grid)
    if grid is None or level is None or sizes.get(level, 0) < 2:
        raise InputError(
            "An inventory needs a grid of latitude and longitude, with two levels or "
            "more. Call it on the Dataset that holds the depths; from bottles, fit() a "
            "forest and predict() fractions on a grid."
        )
    is_solved = fraction.notnull().any("source")
    is_counted = is_solved & ~poor_fit
    is_poor = is_solved & poor_fit
    is_outside = taken.flag(ds, "outside_training", sizes) & ~is_solved
    heights = grid.thickness(level).where(is_counted, 0)
    # A product of float64 and float32 would double the largest array.
    parts = fraction.fillna(0) * heights.astype(np.result_type(fraction.dtype, "f4"))
    thickness = parts.sum(level, dtype=np.float64).where(is_counted.any(level))
    table = {
        "thickness": described(
            thickness.dims, thickness.data, "thickness of the water mass", "m"
        )
    }
    if grid.has_areas:
        volume = (thickness * grid.areas).sum(grid.dims, min_count=1)
        table["volume"] = described(
            volume.dims, volume.data, "volume of the water mass", "m3"
        )
        missed = grid.thickness(level).where(is_poor | is_outside, 0).sum([level])
        missed = (missed * grid.areas).sum(grid.dims)
        table["volume_left_out"] = described(
            missed.dims, missed.data, "volume that is in no mass's", "m3"
        )
    attrs = provenance({"water_masses": taken.masses, "names": resolver.used})
    coords = {"water_mass": name_coordinate(taken.masses)}
    result = on_samples(ds, table, "Water-mass inventory", attrs, coords)
    if stays_lazy():
        return result
    lost = {
        "are poor fits (widen tolerance in fractions)": is_poor,
        "lie outside the forest's training (predict with extrapolate=True)": is_outside,
    }
    counts = computed(
        {key: each.sum() for key, each in (lost | {"": is_counted}).items()}
    )
    n_counted, by_cause = int(counts.pop("")), {k: int(n) for k, n in counts.items()}
    Tally(n_counted, by_cause).report(what="cells")
    result = collected(result)
    if grid.has_areas and sum(by_cause.values()) <= MOST_LEFT_OUT * n_counted:
        _warn_if_it_matters(result, max(by_cause, key=by_cause.__getitem__))
    return result


def _warn_if_it_matters(result: xr.Dataset, cause: str) -> None:
    """Few cells can hold much of a small mass, as the shelves do of shelf water."""
    volumes = result.volume.sum(result.volume_left_out.dims).values
    missed, total = float(result.volume_left_out.sum()), volumes.sum()
    is_touched = (volumes > LEAST_SHARE * total) & (missed > MOST_LEFT_OUT * volumes)
    if is_touched.any():
        warn(
            f"Left out {missed / (missed + total):.1%} of the volume, in cells that "
            f"{cause}. A small mass may lie largely in them, so map where they are; "
            "see volume_left_out."
        )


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
