"""Grids in metres, as idealised models and map projections have them."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from xocluster.cf import (
    LENGTH,
    Resolver,
    attribute,
    conversion_for,
    unpacked,
    variables_of,
)
from xocluster.errors import InputError
from xocluster.geometry.cell_sizes import axis_ends
from xocluster.geometry.grids import Grid
from xocluster.geometry.sphere import EARTH_RADIUS


@dataclass(frozen=True)
class Plane(Grid):
    """A grid whose `north` and `east` are y and x, in metres.

    Its `vectors` lie on a plane that touches the unit sphere, so that distances and
    areas scale by the Earth's radius as they do for any other grid.
    """

    @cached_property
    def order(self) -> dict[Hashable, np.ndarray]:
        if not self.is_rectilinear:
            return super().order
        return {v.dims[0]: np.argsort(v.values) for v in (self.north, self.east)}

    @cached_property
    def vectors(self) -> np.ndarray:
        y, x = (each / EARTH_RADIUS for each in self._centres)
        return np.stack([x, y, np.ones_like(x)], axis=-1)

    @cached_property
    def originals(self) -> np.ndarray:
        return np.arange(self.vectors.shape[1])

    @cached_property
    def is_global(self) -> bool:
        return False

    def _rectilinear_areas(self) -> np.ndarray:
        y, x = self._centres
        return np.outer(*(np.diff(axis_ends(each)) for each in (y[:, 0], x[0])))

    def _stated_ends(self, axis: int) -> None:
        return None

    def _corner_areas(self) -> None:
        return None


def find_plane(resolver: Resolver, measured: str | None = None) -> Plane | None:
    """The samples' grid, if its axes are distances."""
    y, x = (_axis(resolver, letter) for letter in "yx")
    if y is None or x is None:
        return None
    if y.ndim == x.ndim == 1 and y.dims != x.dims:
        dims = (*y.dims, *x.dims)
    elif y.ndim == 2 and y.dims == x.dims:
        along = [np.nanmedian(np.abs(np.diff(x.values, axis=n))) for n in (0, 1)]
        dims = y.dims[::-1] if along[0] > along[1] else y.dims
    else:
        return None
    return Plane(resolver, y, x, (dims[0], dims[1]), measured)


def _axis(resolver: Resolver, letter: str) -> xr.Variable | None:
    for name, variable in variables_of(resolver.ds).items():
        is_axis = (
            attribute(variable, "standard_name") == f"projection_{letter}_coordinate"
            or attribute(variable, "axis").lower() == letter
            or re.fullmatch(rf"{letter}_?(c|t|h|rho)?", name.lower())
        )
        if not (is_axis and variable.ndim and resolver.layout.reaches(name)):
            continue
        if to_metres := conversion_for(attribute(variable, "units"), LENGTH):
            own = resolver.layout.place(unpacked(resolver.ds, name))
            if own.isnull().any():
                raise InputError(f"The grid's {name!r} has gaps. Fill them in.")
            return xr.Variable(own.dims, own.values * to_metres.scale, {"units": "m"})
    return None
