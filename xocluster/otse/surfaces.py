"""Maps of a structure's extent."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gsw
import numpy as np
import xarray as xr

from xocluster.cf import TEMPERATURES, Names, Resolver
from xocluster.geometry import RESULT, Columns
from xocluster.otse.field.fields import Field, Lattice, any_field, grid_of
from xocluster.otse.field.variables import held_kind, read_clustered
from xocluster.otse.measures import Bodies
from xocluster.otse.options import Options
from xocluster.parallel import Output, stays_lazy
from xocluster.results import described, on_samples, provenance

MEASURE = "_measure"
EXTENT = {
    "top": ("depth of the top", "m"),
    "bottom": ("depth of the bottom", "m"),
    "thickness": ("thickness", "m"),
    "core_depth": ("depth of the strongest gradient", "m"),
}


def column_maps(
    field: Field,
    work: Callable[..., np.ndarray],
    variables: Sequence[xr.Variable],
    measures: Mapping[str, tuple[str, str]],
    title: str,
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """The `measures` that `work` gives on sorted (measure, row, column)."""
    field.require_levels()
    sizes = {
        MEASURE: len(measures),
        **{dim: field.sizes[dim] for dim in field.dims[1:]},
    }
    maps = field.map(partial(_restored, work), variables, Output(sizes))
    found = {}
    for place, (name, about) in enumerate(measures.items()):
        own = field.on_columns(maps.isel({MEASURE: place}))
        found[name] = described(own.dims, own.data, *about)
    return on_samples(field.ds, found, title, attrs, field.coords(own.dims))


def _restored(
    work: Callable[..., np.ndarray], lattice: Lattice, *arrays: np.ndarray
) -> np.ndarray:
    return lattice.restored_maps(work(lattice, *arrays))


def surfaces(bodies: Bodies, cluster: int, layer: int | None = None) -> xr.Dataset:
    """Maps of one layer of one structure; by default, each column's strongest."""
    field, work = bodies.field, partial(_surfaces, cluster, layer)
    attrs = bodies.given.provenance(cluster=cluster, layer=layer)
    measures = EXTENT | {
        "core_strength": ("size of the strongest gradient", field.kind.gradient_units),
        "n_layers": ("separate layers in the column", "1"),
    }
    variables = [field.values, bodies.labels]
    maps = column_maps(
        field, work, variables, measures, "Surfaces of a structure", attrs
    )
    return maps.assign(n_layers=maps.n_layers.astype(np.int32))


def _surfaces(
    cluster: int,
    layer: int | None,
    lattice: Lattice,
    values: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    from xocluster.otse.kernels.columns import layer_maps

    inside, depth = lattice.sorted(labels == cluster), lattice.sorted(lattice.depth)
    return layer_maps(
        inside, lattice.gradient(values), depth, layer is None, layer or 0
    )


METHODS = ("gradient", "sigmoid")
USUAL_GRADIENT = 0.05  # K/m
ROMERO = "Romero et al. (2023), for the sigmoid method"
REFERENCE_DEPTH = 10.0  # m
DEPARTURE = 0.2  # K
# Closer samples are averaged, since their differences show fine structure. It is just
# under 5 m, so that levels 5 dbar apart are kept.
LEAST_SPACING = 4.5  # m
VALUES_AT_ONCE = 1_000_000
Estimate = Callable[[np.ndarray, np.ndarray], np.ndarray]


def thermocline(
    ds: xr.Dataset, method: str, gradient: float, options: Options, names: Names | None
) -> xr.Dataset:
    """The thermocline of each column of a grid, or of each profile."""
    if options.scales or grid_of(read_clustered(ds, "temperature", names)):
        return of_field(any_field(ds, options, names, count=True), method, gradient)
    quantity = held_kind(Resolver(ds, TEMPERATURES[:1], names))
    columns = Columns(ds, [quantity], names, vertical="depth")
    estimate, measures = _estimate(method, gradient)
    rows, tally = columns.read(
        columns.map(partial(_of_profiles, estimate), len(measures))
    )
    if not stays_lazy():
        (tally or columns.tally()).report(what="profiles")
    found = {}
    for place, (name, about) in enumerate(measures.items()):
        own = rows.isel({RESULT: place})
        found[name] = described(own.dims, own.data, *about)
    attrs = _provenance(method, gradient, None, columns.source.names)
    return on_samples(ds, found, "Thermocline", attrs, columns.coords)


def of_field(field: Field, method: str, gradient: float = USUAL_GRADIENT) -> xr.Dataset:
    """Maps of the thermocline of a field that has been read."""
    field.report_left_out()
    estimate, measures = _estimate(method, gradient)
    attrs = _provenance(method, gradient, field.geometry.scales, field.names)
    work = partial(_maps, estimate)
    return column_maps(field, work, [field.values], measures, "Thermocline", attrs)


def _estimate(method: str, gradient: float) -> tuple[Estimate, dict]:
    if method == "sigmoid":
        return _by_sigmoid, EXTENT | {"r2": ("R² of the fit", "1")}
    return partial(_by_gradient, gradient), EXTENT


def _provenance(method: str, gradient: float, scales: Any, names: Names) -> dict:
    used = {"method": method, "gradient": gradient, "scales": scales, "names": names}
    attrs = provenance(used)
    return attrs | {"references": f"{attrs['references']}; {ROMERO}"}


def _of_profiles(
    estimate: Estimate, depth: np.ndarray, values: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """A row of measures for each profile."""
    from xocluster.otse.kernels.columns import thinned

    span = np.fmax.reduce(depth, initial=0) - np.fmin.reduce(depth, initial=0)
    width = max(min(np.diff(offsets).max(initial=0), int(span / LEAST_SPACING) + 2), 2)
    at_once = VALUES_AT_ONCE // width
    batches = (
        thinned(
            depth, values[0], offsets[first : first + at_once + 1], LEAST_SPACING, width
        )
        for first in range(0, max(len(offsets) - 1, 1), at_once)
    )
    return np.hstack([estimate(*batch) for batch in batches]).T


def _maps(estimate: Estimate, lattice: Lattice, temperature: np.ndarray) -> np.ndarray:
    levels, rows, columns = lattice.order
    depth = lattice.sorted(lattice.depth)
    parts = np.array_split(np.arange(len(rows)), 1 + temperature.size // VALUES_AT_ONCE)
    found = []
    for part in filter(len, parts):
        own = temperature[np.ix_(levels, rows[part], columns)]
        z, t = (
            np.moveaxis(v, 0, -1).astype(float).ravel() for v in (depth[:, part], own)
        )
        casts = _of_profiles(
            estimate, z, t[None], np.arange(0, len(z) + 1, len(levels))
        )
        found.append(casts.T.reshape(-1, len(part), len(columns)))
    return np.concatenate(found, axis=1)


def _at(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, level[:, None], 1)[:, 0]


def _by_gradient(
    least: float, depth: np.ndarray, temperature: np.ndarray
) -> np.ndarray:
    """From the first step between levels that cools fast enough, to the last."""
    cooling = np.nan_to_num(-np.diff(temperature) / np.diff(depth), nan=-np.inf)
    steep = cooling >= least
    top, bottom = _at(depth, steep.argmax(1)), _at(depth, -1 - steep[:, ::-1].argmax(1))
    core = _at((depth[:, 1:] + depth[:, :-1]) / 2, cooling.argmax(1))
    return np.where(steep.any(axis=1), [top, bottom, bottom - top, core], np.nan)


def _by_sigmoid(depth: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    from xocluster.otse.kernels.columns import fit_logistics

    middle = (depth[:, 1:] + depth[:, :-1]) / 2
    # Salinity barely moves the thermal expansion, so a usual one will do.
    expansion = gsw.alpha(35, (temperature[:, 1:] + temperature[:, :-1]) / 2, middle)
    slopes = np.diff(temperature) / np.diff(depth)
    strongest = np.nan_to_num(np.abs(expansion * slopes), nan=-1).argmax(axis=1)
    core = _at(middle, strongest)
    fitted = np.where(depth < 2 * core[:, None], temperature, np.nan)
    low, high = np.fmin.reduce(fitted, axis=1), np.fmax.reduce(fitted, axis=1)
    span = np.where(high - low > 2 * DEPARTURE, high - low, np.nan)
    start = np.column_stack([4 * _at(slopes, strongest) / span, core])
    scaled = (fitted - low[:, None]) / span[:, None]
    rate, centre, r_squared = fit_logistics(
        np.ascontiguousarray(depth), scaled, start
    ).T
    deepest = np.where(np.isnan(fitted), 0, depth).max(axis=1)
    with np.errstate(all="ignore"):  # a fit that never departs by so much has no ends
        ends = [
            1 / (1 + np.exp(-rate * (z - centre))) for z in (REFERENCE_DEPTH, deepest)
        ]
        inward = np.sign(rate) * DEPARTURE / span
        top, bottom = (
            centre - np.log(1 / share - 1) / rate
            for share in (ends[0] + inward, ends[1] - inward)
        )
    return np.where(bottom > top, [top, bottom, bottom - top, core, r_squared], np.nan)
