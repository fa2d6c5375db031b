"""Which cells are candidates: the threshold, and the sign of the gradient."""

import math
from functools import partial

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.otse.distribution import EDGES, histogram, thresholds
from xocluster.otse.features import (
    Contrast,
    as_index,
    contrast_of,
    field_for,
    vertical_part,
)
from xocluster.otse.field import Field, Geometry, Lattice
from xocluster.otse.local import local_threshold
from xocluster.otse.options import USUAL_SPACING, Options
from xocluster.otse.variables import LEAST_SHARE
from xocluster.parallel import Output, map_blocks
from xocluster.results import provenance

REGION, BIN = "_region", "_bin"
# For each `sign`: the classes of normal water, of uniform water and of inversions.
CLASSES = {"both": (1, 1, 2), "normal": (1, 0, 0), "inversion": (0, 0, 2)}
LEAST_RANGE = 1e-14
VERTICAL_SHARE = 18 / 26  # of the full stencil's neighbours lie on other levels


def threshold(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """The threshold, on those of the samples' dimensions that it varies along."""
    field, options = field_for(ds, options, names)
    field.report_left_out()
    limits = threshold_of(field, options)
    limits = field.on_samples(limits, np.nan) if limits.ndim else limits
    used = "variable threshold floor sign regions pool stencil step spacing scales"
    attrs = provenance(options.recorded(used) | {"names": field.names})
    about = "contrast index above which a cell is a candidate"
    return as_index(field, limits, "threshold", about, attrs)


def threshold_of(field: Field, options: Options) -> xr.Variable:
    """The threshold, on those of the field's dimensions that it varies along."""
    limits = find_limits(field, options)
    if options.is_local:
        sizes = {dim: field.sizes[dim] for dim in field.dims[1:]}
        work = partial(_local, options.for_tasks())
        limits = field.map(work, [field.values, limits], Output(sizes))
    return limits


def find_limits(field: Field, options: Options) -> xr.Variable:
    """What `screened` takes: the threshold, or only the floor of a local one."""
    if options.sign != "both":
        field.require_levels("Use sign='both'.")
    if isinstance(options.threshold, xr.DataArray):
        return field.given("threshold", options.threshold)
    if not isinstance(options.threshold, str):
        return xr.Variable((), options.threshold)
    floor = _floor(field, options)
    if options.is_local:
        return floor
    region, output = np.array(0), Output({})
    if options.regions != (1, 1):
        own = np.ix_(np.argsort(field.geometry.rows), field.geometry.column_places)
        region = _regions(field.geometry, options.regions)[own]
        output = Output(dict(zip(field.dims[1:], region.shape, strict=True)))
    counts = histograms(field, options, pool=bool(options.pool))
    (limits,) = map_blocks(
        lambda own: [thresholds(options.threshold, own)[:, region]],
        [counts],
        counts.sizes,
        [output],
        whole=[REGION, BIN],
        at_once=1,
    )
    floor = floor.max() if options.pool else floor
    return limits.where(~(limits < floor), floor)


def _floor(field: Field, options: Options) -> xr.Variable:
    """The least threshold that a rule may find; if by the range, for each step."""
    if options.floor is not None:
        return xr.Variable((), options.floor)
    scale = (options.spacing or USUAL_SPACING) / USUAL_SPACING
    if (least := field.kind.least_change) is not None:
        return xr.Variable((), float(f"{(scale * least) ** 2:.6g}"))
    ranges = field.map(_range, [field.values], Output({}))
    return (scale * LEAST_SHARE * ranges) ** 2


def _range(_: Lattice, values: np.ndarray) -> np.ndarray:
    span = np.nan_to_num(np.fmax.reduce(values, None) - np.fmin.reduce(values, None))
    if 0 < span < LEAST_RANGE:
        raise InputError(
            f"The variable's range, {span:.3g}, is too small for an index in single "
            "precision. Multiply it by a power of ten."
        )
    return span


def histograms(field: Field, options: Options, *, pool: bool) -> xr.Variable:
    """The histogram of each region: over all steps, or for each."""
    output = Output({REGION: math.prod(options.regions), BIN: len(EDGES)}, np.int64)
    counts = field.map(partial(_counts, options.for_tasks()), [field.values], output)
    return counts.sum(list(field.steps)) if pool and field.steps else counts


def _regions(geometry: Geometry, regions: tuple[int, int]) -> np.ndarray:
    """Equal blocks of the sorted rows and columns."""
    row, column = (
        np.arange(n) * parts // n
        for n, parts in zip(geometry.areas.shape, regions, strict=True)
    )
    return row[:, None] * regions[1] + column


def _classes(options: Options, lattice: Lattice, values: np.ndarray) -> np.ndarray:
    """Those of one class are clustered together, and those of class 0 not at all."""
    from xocluster.otse.kernels.contrast import gradient_classes

    if options.sign == "both" and options.stencil == "horizontal":
        return np.ones(lattice.shape, np.int8)  # a front has no sign
    classes = np.array(CLASSES[options.sign][:: -lattice.kind.normal], np.int8)
    return gradient_classes(values, lattice.order, classes)


def _surveyed(
    options: Options, lattice: Lattice, values: np.ndarray
) -> tuple[Contrast, np.ndarray]:
    classes = _classes(options, lattice, values)
    contrast = contrast_of(options, lattice, values)
    if options.sign == "both" and options.stencil == "full":
        # Else the chance sign of mixed water would cut its fronts to pieces.
        vertical = VERTICAL_SHARE * vertical_part(options, lattice, values).index
        classes[~(vertical > contrast.index / 2)] = 1
    return contrast, classes


def _counts(options: Options, lattice: Lattice, values: np.ndarray) -> np.ndarray:
    contrast, classes = _surveyed(options, lattice, values)
    region = _regions(lattice.geometry, options.regions)
    counts = np.zeros((math.prod(options.regions), len(EDGES)), dtype=np.int64)
    for number, own in enumerate(counts):
        inside = region == number
        for level, kinds in zip(contrast.index, classes, strict=True):
            own += histogram(level[inside & (kinds > 0)])
    return counts


def _limit_nearby(
    options: Options,
    lattice: Lattice,
    surveyed: tuple[Contrast, np.ndarray],
    floor: np.ndarray,
) -> np.ndarray:
    is_front = options.stencil == "horizontal" or lattice.shape[0] == 1
    return local_threshold(lattice.geometry, *surveyed, floor.item(), is_front=is_front)


def _local(
    options: Options, lattice: Lattice, values: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    surveyed = _surveyed(options, lattice, values)
    return lattice.restored_maps(_limit_nearby(options, lattice, surveyed, floor))


def screened(
    options: Options, lattice: Lattice, values: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of one step's sorted cells: each candidate's class, and those not analysed."""
    contrast, classes = surveyed = _surveyed(options, lattice, values)
    if options.is_local:
        classes *= contrast.index > _limit_nearby(options, lattice, surveyed, limits)
    else:
        classes *= contrast.index > lattice.sorted(limits)
    return classes, np.isnan(contrast.index)
