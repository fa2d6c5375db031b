"""The contrast index (the paper's Eqs. 2 and 3), and what noise alone would give."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.geometry import EARTH_RADIUS
from xocluster.otse.field.fields import Field, Geometry, Lattice, any_field
from xocluster.otse.field.lattice import Sheet
from xocluster.otse.field.variables import LEAST_SHARE
from xocluster.otse.options import USUAL_SPACING, Options
from xocluster.parallel import Output, map_blocks
from xocluster.results import as_array, described, provenance

ASPECT = 1000  # horizontal differences are scaled to this many times `spacing`
# White noise seldom has an index of this many times its mean zigzag, plus a few times a
# column's greatest, which counts where only some levels are mixed enough to zigzag.
OVER_MEAN_ZIGZAG, OVER_GREATEST_ZIGZAG = 36.0, 3.0
LEAST_APART = 1e-3  # m, as at a pole


@dataclass(frozen=True)
class Contrast:
    """Of one step's sorted cells."""

    index: np.ndarray  # NaN without a value or a neighbour
    noise: np.ndarray  # for each column, an index that its noise would seldom pass


def field_for(
    ds: xr.Dataset, options: Options, names: Names | None
) -> tuple[Field, Options]:
    """The variable to cluster, and the options with a stencil that suits it."""
    field = any_field(ds, options, names, count=True)
    return field, with_stencil(options, field)


def with_stencil(options: Options, field: Field) -> Options:
    """The vertical stencil by default, but one level can only hold fronts."""
    if options.stencil == "vertical":
        field.require_levels("For fronts on one level, use stencil='horizontal'.")
    usual = "vertical" if field.has_levels else "horizontal"
    return replace(options, stencil=options.stencil or usual)


def contrast_of(options: Options, lattice: Lattice, values: np.ndarray) -> Contrast:
    """The index of one step."""
    if options.stencil == "vertical":
        return vertical_part(options, lattice, values)
    found = _with_lateral(options, lattice, values)
    if options.stencil == "horizontal":
        return found
    return Contrast(
        found.index, found.noise + vertical_part(options, lattice, values).noise
    )


def vertical_part(options: Options, lattice: Lattice, values: np.ndarray) -> Contrast:
    """The index with the vertical stencil."""
    from xocluster.otse.kernels.contrast import vertical_contrast

    depth, spacing = lattice.spread_depth(values), options.spacing or 0.0
    index, zigzags = vertical_contrast(
        values, depth, lattice.order, options.step, spacing
    )
    n_possible = max(len(index) - 3 * options.step, 1)
    factor = OVER_GREATEST_ZIGZAG + OVER_MEAN_ZIGZAG / n_possible
    return Contrast(index, factor * zigzags)


def _with_lateral(options: Options, lattice: Lattice, values: np.ndarray) -> Contrast:
    from xocluster.otse.kernels.contrast import lateral_contrast

    geometry, step = lattice.geometry, options.step
    sheet = Sheet.of(geometry, step)
    values = sheet.spread(lattice.sorted(values), np.nan)
    depth = lattice.sorted(lattice.depth)
    is_level = lattice.depth[0].size == 1
    depth = depth[:, :1, :1] if is_level else sheet.spread(depth, np.nan)
    vectors = sheet.spread(np.moveaxis(geometry.vectors, -1, 0), np.nan)
    apart = EARTH_RADIUS * np.linalg.norm(
        [np.roll(vectors, -step, axis) - vectors for axis in (1, 2)], axis=1
    )
    scales = np.ones_like(apart)
    if options.spacing:
        scales = ASPECT * options.spacing / np.where(apart > LEAST_APART, apart, np.nan)
    index = lateral_contrast(
        values,
        np.broadcast_to(depth, values.shape),
        scales,
        step,
        int(options.stencil == "full"),
        options.spacing or 0.0,
        geometry.wraps,
    )
    gain = np.nan_to_num(np.fmax(*scales)) ** 2
    noise = OVER_MEAN_ZIGZAG * gain * _row_zigzags(values, geometry.wraps)
    return Contrast(sheet.gather(index), sheet.gather(noise))


def _row_zigzags(values: np.ndarray, wraps: bool) -> np.ndarray:
    """The mean over levels of the least of three squared differences that alternate."""
    total, count = np.zeros((2, *values.shape[1:]))
    for level in values:
        ends = {"mode": "wrap"} if wraps else {"constant_values": np.nan}
        changes = np.diff(np.pad(level.astype(float), [(0, 0), (1, 2)], **ends))
        a, b, c = changes[:, :-2], changes[:, 1:-1], changes[:, 2:]
        least = np.minimum(np.minimum(a * a, b * b), c * c)
        total += np.where((a * b < 0) & (b * c < 0), least, 0)
        count += ~np.isnan(least)
    return total / np.maximum(count, 1)


def _restored_index(
    options: Options, lattice: Lattice, values: np.ndarray
) -> np.ndarray:
    return lattice.restored(contrast_of(options, lattice, values).index, values, np.nan)


def as_index(
    field: Field, values: xr.Variable, name: str, long_name: str, attrs: dict
) -> xr.DataArray:
    """A result in the index's units."""
    about = described((), np.array(0), long_name, field.kind.difference(2)).attrs
    return as_array(field.ds, values, name, about | attrs)


def features(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """The index on the caller's own samples."""
    field, options = field_for(ds, options, names)
    work = partial(_restored_index, options.for_tasks())
    index = field.map(work, [field.values], Output(field.sizes, np.float32))
    index = field.on_samples(index, np.nan)
    field.report_left_out(index)
    used = options.recorded("variable stencil step spacing scales")
    attrs = provenance(used | {"names": field.names})
    return as_index(
        field, index, "contrast", f"{field.kind.name} contrast index", attrs
    )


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


SHARE = 0.1  # of the greatest index, which is about a third of the sharpest gradient
MESH = 400_000.0  # m, so that the smoothing's width is 460 km
# A column's gradient is even if its index varies by less than this factor, over levels
# enough to tell. Its threshold is then above all of it.
EVEN, LEAST_LEVELS = 2.0, 5
TINY = 1e-37  # the least index that single precision holds


def local_threshold(
    geometry: Geometry,
    contrast: Contrast,
    classes: np.ndarray,
    floor: float,
    *,
    is_front: bool,
) -> np.ndarray:
    """The threshold of each sorted column; NaN where it has no index."""
    from xocluster.otse.kernels.contrast import column_extremes, smoothed

    counts, least, greatest = column_extremes(contrast.index, classes).astype(float)
    floor = max(floor, TINY)
    if is_front:  # which has no column to be the strongest of
        channels = [greatest, greatest**2]
    else:
        is_even = (counts >= LEAST_LEVELS) & (greatest < EVEN * least)
        background = np.where(is_even, EVEN * least, 0)
        channels = [np.log(np.fmax(v, floor)) for v in (SHARE * greatest, background)]
    first, second, noise = smoothed(
        geometry.vectors.reshape(-1, 3).T.copy() * (EARTH_RADIUS / MESH),
        np.stack([*channels, contrast.noise]).reshape(3, -1),
        (counts * geometry.areas).ravel(),  # so that shelves count for less
    ).reshape(-1, *counts.shape)
    # For fronts it is the mean index, weighted by itself, that gives their strength.
    found = (
        SHARE * second / (first + TINY) if is_front else np.exp(np.fmax(first, second))
    )
    found = np.fmax(found, noise)
    found = np.where(found > floor * (1 + 1e-9), found, floor)  # exactly, past rounding
    return np.where(counts > 0, found, np.nan)


BIN_WIDTH = 0.01  # in the logarithm of the contrast index
LEAST, GREATEST = -80.0, 60.0  # wide enough for a variable in any units
# Bin i ends at EDGES[i]. The first holds all that is smaller, such as 0.
EDGES = np.exp(np.arange(LEAST, GREATEST, BIN_WIDTH))
HALF_WIDTH = 2.0  # of the sliding fits, in that logarithm


def histogram(index: np.ndarray) -> np.ndarray:
    """The counts of the values that are not NaN."""
    logs = np.log(np.maximum(index[~np.isnan(index)], EDGES[0], dtype=float))
    bins = np.ceil((logs - LEAST) / BIN_WIDTH - 1e-6).astype(np.intp)
    return np.bincount(bins.clip(0, len(EDGES) - 1), minlength=len(EDGES))


def curvature(counts: np.ndarray) -> float:
    """Where the distribution function bends most (Eq. 7), on its concave side."""
    from scipy.signal import savgol_filter

    shares = np.cumsum(counts) / counts.sum()
    low, high = np.searchsorted(shares, [0.25, 0.99])
    scaled = EDGES / EDGES[high]
    window = 2 * round(HALF_WIDTH / BIN_WIDTH) + 1
    first, second = (
        savgol_filter(shares, window, 3, deriv=n, delta=BIN_WIDTH, mode="nearest")
        for n in (1, 2)
    )
    slope, bend = first / scaled, (second - first) / scaled**2
    sharpness = (-bend / (1 + slope**2) ** 1.5)[low : high + 1]
    return float(EDGES[low + sharpness.argmax() if sharpness.max() > 0 else high])


def otsu(counts: np.ndarray) -> float:
    """The split of the index's square root that parts its two classes most."""
    below = np.cumsum(counts / counts.sum())
    mass = np.cumsum(counts / counts.sum() * np.sqrt(EDGES))
    product = below * (1 - below)
    is_split = (np.cumsum(counts) > 0) & (np.cumsum(counts) < counts.sum())
    if not is_split.any():
        return float(EDGES[counts.argmax()])
    between = (mass[-1] * below - mass)[is_split] ** 2 / product[is_split]
    # Every empty bin between the classes splits them alike.
    best = EDGES[is_split][between >= between.max() * (1 - 1e-12)]
    return float(np.sqrt(best[0] * best[-1]))


RULES = {"curvature": curvature, "otsu": otsu}


def thresholds(rule: str, counts: np.ndarray) -> np.ndarray:
    """A threshold for each histogram along the last axis; NaN for an empty one."""
    rows = counts.reshape(-1, counts.shape[-1])
    found = [RULES[rule](row) if row.any() else np.nan for row in rows]
    return np.reshape(found, counts.shape[:-1])
