"""The areas and thicknesses that a file states for its own cells."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable

import numpy as np
import xarray as xr

from xocluster.cf import (
    LENGTH,
    Resolver,
    attribute,
    conversion_for,
    find_name,
    of_producers,
    parametric_thickness,
    unpacked,
    variables_of,
)
from xocluster.geometry.sphere import EARTH_RADIUS, unit_vectors
from xocluster.parallel import decided

MOST_MISFIT = 1.5


def stated_areas(
    resolver: Resolver, measured: str | None, dims: Collection[Hashable]
) -> xr.Variable | None:
    """The areas in m² that the `measured` quantity's ``cell_measures`` names."""
    return _on(dims, _size(resolver, [_linked(resolver, measured, "area")], 2))


def model_areas(resolver: Resolver, dims: Collection[Hashable]) -> xr.Variable | None:
    """The areas in m² of a model's grid variables, which nothing need link to."""
    names = _names(resolver, "cell_area", "cell_area")
    if (areas := _size(resolver, names, 2)) is not None:
        return _on(dims, areas)
    for rule, power in (("cell_sides", 1), ("inverse_sides", -1)):
        sides = [_size(resolver, [name], power) for name in _names(resolver, rule)]
        if len(found := [side**power for side in sides if side is not None]) == 2:
            return _on(dims, found[0] * found[1])
    return None


def corner_areas(resolver: Resolver, dims: Collection[Hashable]) -> xr.Variable | None:
    """The areas in m² within each cell's four corners, from CF's ``bounds``."""
    ds, corners = resolver.ds, []
    for axis in ("latitude", "longitude"):
        name = attribute(ds.variables[resolver.source_name(axis)], "bounds")
        if name not in ds.variables or not set(dims) < set(ds[name].dims):
            return None
        corners.append(unpacked(ds, name).transpose(*dims, ...).values.astype(float))
    if any(each.shape[2:] != (4,) for each in corners):
        return None
    a, b, c, d = np.moveaxis(unit_vectors(*corners), 2, 0)
    # The diagonals span the most, in whichever order the corners are listed.
    pairs = ((c - a, d - b), (b - a, d - c), (d - a, c - b))
    spans = [np.linalg.norm(np.cross(*pair), axis=-1) for pair in pairs]
    return _on(dims, xr.Variable(dims, EARTH_RADIUS**2 * np.max(spans, axis=0) / 2))


def stated_thickness(
    resolver: Resolver,
    measured: str | None,
    level: Hashable,
    areas: xr.Variable,
    spacing: xr.Variable,
) -> xr.Variable:
    """Each cell's own volume over its area, in m; or else the levels' `spacing`."""
    linked = _linked(resolver, measured, "volume")
    names = [linked, *_names(resolver, "cell_volume", "ocean_volume")]
    own = _size(resolver, names, 3, level)
    if own is not None and set(areas.dims) <= set(own.dims):
        test = fit_the_axes if linked is None else are_unchanged
        return _if_fitting(own / areas.where(areas > 0), spacing, test)
    own = _size(resolver, _names(resolver, "thickness", "cell_thickness"), 1, level)
    if own is not None:
        return _if_fitting(own, spacing)
    own = _size(resolver, _names(resolver, "level_thickness"), 1, level)
    own = (
        parametric_thickness(resolver.ds, resolver.layout, level)
        if own is None
        else own
    )
    own = spacing if own is None else _if_fitting(own, spacing)
    share = _size(resolver, _names(resolver, "wet_share"), 0, level)
    return own if share is None else own * share.fillna(1)


def fit_the_axes(ratios: np.ndarray) -> bool:
    """Whether stated sizes are the cells', from their ratios to those of the axes.

    Thinning and regridding leave the old ones behind.
    """
    return not len(ratios) or bool(1 / MOST_MISFIT < np.median(ratios) < MOST_MISFIT)


def are_unchanged(ratios: np.ndarray) -> bool:
    """The laxer test for sizes that a variable links to: not all off by one factor."""
    if not len(ratios):
        return True
    low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    is_off = 1e-4 < median < 1 / MOST_MISFIT or 2 * MOST_MISFIT < median < 1e4
    return not (is_off and high < 1.1 * low)


def _if_fitting(
    own: xr.Variable,
    spacing: xr.Variable,
    test: Callable[[np.ndarray], bool] = fit_the_axes,
) -> xr.Variable:
    ratios = own / spacing.where(spacing > 0)
    fits = decided(ratios, lambda values: int(test(values)))
    return own.where(fits == 1).fillna(spacing)


def _linked(resolver: Resolver, measured: str | None, measure: str) -> str | None:
    if measured is None:
        return None
    source = resolver.ds.variables[resolver.source_name(measured)]
    named = re.search(rf"{measure}:\s*(\S+)", attribute(source, "cell_measures"))
    return named[1] if named and named[1] in resolver.ds.variables else None


def _names(resolver: Resolver, rule: str, standard_name: str = "") -> list[str | None]:
    """The variables that producers use for `rule`, then those that CF describes."""
    described = [
        name
        for name, variable in variables_of(resolver.ds).items()
        if standard_name and attribute(variable, "standard_name") == standard_name
    ]
    return [*(find_name(resolver.ds, each) for each in of_producers(rule)), *described]


def _size(
    resolver: Resolver,
    names: Iterable[str | None],
    power: int,
    along: Hashable | None = None,
) -> xr.Variable | None:
    """The first variable that fits the samples, in metres to the `power`."""
    for name in filter(None, names):
        if not resolver.layout.reaches(name):
            continue
        own = resolver.layout.place(unpacked(resolver.ds, name)).to_base_variable()
        length = re.sub(
            r"[\s^*]*-?\d$", "", attribute(resolver.ds[name].variable, "units")
        )
        to_metres = conversion_for(length if length and power else "m", LENGTH)
        if to_metres and (along is None or along in own.dims):
            own = own.astype(float)
            return own.where((own > 0) & (own < np.inf)) * to_metres.scale**power
    return None


def _on(dims: Collection[Hashable], areas: xr.Variable | None) -> xr.Variable | None:
    """Areas in memory, with 0 for those that are missing; None if all of them are."""
    if areas is None or not set(dims) <= set(areas.dims):
        return None
    # Joining a model's files along time repeats its grid.
    areas = (
        areas.fillna(0).max([dim for dim in areas.dims if dim not in dims]).compute()
    )
    return areas if areas.any() else None
