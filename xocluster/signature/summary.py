"""One row for each regime: its share, and the percentiles of its profiles."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import VERTICALS, Names, Resolver, attribute
from xocluster.errors import InputError
from xocluster.geometry import GAP_GROWTH, SURFACE_GAP, in_order
from xocluster.results import as_dataset, cluster_coordinate, described
from xocluster.signature.features import columns_with
from xocluster.signature.options import Options
from xocluster.signature.regimes import Regimes, join_regimes
from xocluster.signature.shares import shares

PERCENTILES = (5, 25, 50, 75, 95)
LEVEL_SLACK = 1.1  # since the pressure of one depth varies from column to column


def summary(
    ds: xr.Dataset, labels: object, variables: Sequence[str] | None, names: Names | None
) -> xr.Dataset:
    """The table along `cluster`."""
    further = [] if variables is None else _listed(variables)
    regimes = join_regimes(ds, labels, names, further)
    options, numbers = regimes.options, regimes.labels.values
    levels, votes = regimes.levels_and_votes()
    clusters, counts = np.unique(numbers[numbers >= 0], return_counts=True)
    by_share, attrs = shares(regimes, votes)
    table = {"n_samples": described("cluster", counts.astype(np.int32), "profiles")}
    table |= by_share
    own_names = {*table, "cluster", "percentile", "month", "level"}
    if taken := sorted(own_names.intersection(further)):
        raise InputError(f"The table has its own {taken[0]!r}. Rename that variable.")
    by_quantity = np.split(levels, len(options.quantities), axis=1)
    for quantity, values in zip(options.quantities, by_quantity, strict=True):
        table[quantity] = _percentiles(regimes, values, options.attrs_of(quantity))
    table |= {
        name: percentiles_of(regimes, name) for name in further if name not in table
    }
    percentiles = np.array(PERCENTILES, dtype=np.int32)
    coords = {
        "cluster": cluster_coordinate(clusters, "regime"),
        "percentile": described("percentile", percentiles, "percentile", "percent"),
        "pressure": options.pressure_coordinate(),
    }
    if "monthly_share" in table:
        coords["month"] = described("month", np.arange(1, 13, dtype=np.int32), "month")
    attrs |= regimes.passed.provenance(further_variables=further)
    return as_dataset(table, coords, "Profile regimes", attrs)


def _listed(variables: Any) -> list[str]:
    is_one = isinstance(variables, str) or not np.iterable(variables)
    names = [variables] if is_one else list(variables)
    if not all(isinstance(name, str) and name not in VERTICALS for name in names):
        raise InputError(
            "variables must list names other than the vertical's, as in ['oxygen'], "
            f"not {variables!r}."
        )
    return names


def percentiles_of(regimes: Regimes, name: str) -> xr.Variable:
    """Those of any variable, in the path or not, wherever a profile has it."""
    own, options = regimes.columns, regimes.options
    if (single := _one_for_each_profile(regimes, name)) is not None:
        values = single.set_dims(own.sizes).values.reshape(-1, 1).astype(float)
        units = attribute(own.ds.variables.get(name, single), "units")
        attrs = replace(options, units={name: units}).attrs_of(name)
        return _percentiles(regimes, values, attrs)[..., 0]
    wanted = Options(variables=[name])
    columns, wanted = columns_with(own.ds, wanted, regimes.passed.names)
    if columns.sizes != own.sizes:
        raise InputError(
            f"{name!r} has profiles on {columns.sizes}, but the labels are on "
            f"{own.sizes}. Put it on the same profiles."
        )
    work = partial(_on_levels, columns.on_levels, options)
    rows = columns.map(work, len(options.pressures)).astype(np.float32)
    values = rows.transpose(*own.sizes, ...).values.reshape(regimes.labels.size, -1)
    if np.isnan(values).all():
        columns.tally().report(what="profiles")
    return _percentiles(regimes, values, wanted.attrs_of(wanted.quantities[0]))


def _one_for_each_profile(regimes: Regimes, name: str) -> xr.Variable | None:
    """The variable, if it is a place or does not vary with depth."""
    columns = regimes.columns
    if name in ("latitude", "longitude"):
        return columns.stamp(name)
    variable = columns.ds.variables.get(name)
    if (
        variable is None
        or columns.is_table
        or not set(variable.dims) <= set(columns.sizes)
    ):
        return None
    if variable.dtype.kind not in "biuf":
        raise InputError(f"{name!r} holds no numbers, so omit it from variables.")
    return Resolver(columns.ds, [], None, variable.dims).unconverted(name)


def _on_levels(
    are_shared: bool,
    options: Options,
    pressure: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """One variable on (profile, level); NaN in a gap, and beyond a profile's ends."""
    from xocluster.kernels.levels import on_levels

    levels = options.pressures
    reach, latest = SURFACE_GAP + GAP_GROWTH * levels, levels[0] + options.max_start
    if are_shared:  # A step between two of a grid's levels is no gap.
        grid = np.unique(pressure[: offsets[1]])
        steps = np.diff(grid, prepend=-np.inf, append=np.inf)
        reach = np.fmax(reach, LEVEL_SLACK * steps[np.searchsorted(grid, levels)])
        latest = np.fmax(latest, LEVEL_SLACK * grid[0])
    reach = reach if options.max_gap is None else np.full(len(levels), options.max_gap)
    pressure, samples, offsets = _sorted_means(pressure, values[0], offsets)
    rows = on_levels(pressure, samples, offsets, levels, reach)[0].T
    # As in a path, the first value is held up to the top of the range.
    has_any = np.diff(offsets) > 0
    start, first = (part[offsets[:-1][has_any], None] for part in (pressure, samples))
    is_held = (levels < start) & (start <= latest)
    rows[has_any] = np.where(is_held, first, rows[has_any])
    return rows


def _sorted_means(
    pressure: np.ndarray, values: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The known samples by rising pressure, with those at one pressure averaged."""
    numbers = np.arange(len(offsets))
    owners = np.repeat(numbers[:-1], np.diff(offsets))
    known = np.flatnonzero(~np.isnan(pressure + values))
    known = in_order(known, owners, [pressure, values])
    owners, pressure = owners[known], pressure[known].astype(float)
    is_new = np.diff(pressure, prepend=np.nan) != 0
    is_new |= np.diff(owners, prepend=-1) != 0
    ties = is_new.cumsum() - 1
    means = np.bincount(ties, values[known]) / np.bincount(ties)
    return pressure[is_new], means, np.searchsorted(owners[is_new], numbers)


def _percentiles(regimes: Regimes, values: np.ndarray, attrs: dict) -> xr.Variable:
    """From values on (profile, level), of which any may be missing."""
    labels, clusters = regimes.labels.values.ravel(), regimes.clusters
    bands = np.empty((len(clusters), len(PERCENTILES), values.shape[1]))
    for place, cluster in enumerate(clusters):
        is_member = labels == cluster
        if regimes.areas is None:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                bands[place] = np.nanpercentile(values[is_member], PERCENTILES, 0)
        else:
            areas, levels = regimes.areas[is_member], values[is_member].T
            bands[place] = np.transpose([_by_area(level, areas) for level in levels])
    return xr.Variable(("cluster", "percentile", "level"), bands, attrs)


def _by_area(values: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The `PERCENTILES`, which are NumPy's if the `areas` are equal."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.full(len(PERCENTILES), np.nan)
    ranked = np.sort(values[is_known] + 1j * areas[is_known])  # by value, then by area
    middles = ranked.imag.cumsum() - ranked.imag / 2
    wanted = np.interp(PERCENTILES, [0, 100], middles[[0, -1]])
    return np.interp(wanted, middles, ranked.real)
