"""Which cells are candidates: those whose contrast index is above a threshold.

The index (the paper's Eqs. 2 and 3) comes first. Then come the threshold and its
rules: the local one, and those that read the index's distribution (Eq. 7).
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.geometry import EARTH_RADIUS
from xocluster.otse.field import (
    LEAST_SHARE,
    Field,
    Footprint,
    Halo,
    Lattice,
    read_field,
)
from xocluster.otse.options import Options
from xocluster.parallel import Output, map_blocks
from xocluster.results import aligned, as_array, described_as, made_by, provenance

ASPECT = 1000  # Horizontal differences are scaled to this many times `spacing`.
LEAST_APART = 1e-3  # m; cells that are closer, as at a pole, are not compared
VERTICAL_SHARE = 18 / 26  # of the full stencil's neighbours lie on other levels
# For each `sign`: the classes of normal water, of uniform water and of inversions.
# Cells of one class are clustered together, and those of class 0 not at all.
CLASSES = {"both": (1, 1, 2), "normal": (1, 0, 0), "inversion": (0, 0, 2)}

# White noise seldom has an index above this many times its mean zigzag.
OVER_MEAN_ZIGZAG = 36.0
# This many times a column's greatest is added, for where only some levels zigzag.
OVER_GREATEST_ZIGZAG = 3.0

FLOOR_SPACING = 10.0  # m, over which a variable's least change is stated
LEAST_RANGE = 1e-14  # of a variable, for an index in single precision
TINY = 1e-37  # the least index that single precision holds

LOCAL_SHARE = 0.1  # of the greatest index, or about a third of the sharpest gradient
MESH = 400_000.0  # m, so that the smoothing's width is 460 km
EVEN = 2.0  # A column's gradient is even if its index varies by less than this factor.
LEAST_LEVELS = 5  # that can show an even gradient

# The distribution is of the index's logarithm, and suits a variable in any units.
LEAST_LOG = -80.0
GREATEST_LOG = 60.0
BIN_WIDTH = 0.01
HALF_WIDTH = 2.0  # of the sliding fits that smooth it
# Bin i ends at EDGES[i]. The first holds all that is smaller, such as 0.
EDGES = np.exp(np.arange(LEAST_LOG, GREATEST_LOG, BIN_WIDTH))
REGION = "_region"
BIN = "_bin"


class Contrast(NamedTuple):
    """The contrast of one step's sorted cells."""

    values: np.ndarray  # the index; NaN without a value or a neighbour
    noise: np.ndarray  # for each column, an index that its noise would seldom pass


def features(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """The index on the caller's samples."""
    field = read_field(ds, options, names, count_losses="unless lazy")
    options = with_stencil(options, field).without_arrays()
    work = partial(_restored_index, options)
    index = field.map(work, [field.values], Output(field.sizes, np.float32))
    index = field.on_samples(index, np.nan)
    field.report_left_out(index)
    long_name = f"{field.kind.name} contrast index"
    return _in_index_units(field, options, index, "contrast", long_name)


def threshold(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """The threshold, on those of the caller's dimensions that it varies along."""
    field = read_field(ds, options, names, count_losses="unless lazy")
    options = with_stencil(options, field)
    field.report_left_out()
    values = threshold_of(field, options)
    values = field.on_samples(values, np.nan) if values.ndim else values
    long_name = "contrast index above which a cell is a candidate"
    return _in_index_units(field, options, values, "threshold", long_name)


def _in_index_units(
    field: Field, options: Options, values: xr.Variable, name: str, long_name: str
) -> xr.DataArray:
    attrs = described_as(values, long_name, field.kind.difference(2)).attrs
    attrs |= provenance(options.without_arrays(), names=field.names)
    return as_array(field.ds, values, name, attrs)


def with_stencil(options: Options, field: Field) -> Options:
    """The stencil is vertical by default, but one level can only hold fronts."""
    if options.stencil == "vertical":
        field.require_levels("For fronts on one level, use stencil='horizontal'.")
    if options.stencil:
        return options
    return replace(options, stencil="vertical" if field.has_levels else "horizontal")


def candidates_of(
    options: Options, lattice: Lattice, values: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of one step's sorted cells: each candidate's class, and those not analysed.

    `least` is that step's `threshold_or_floor`.
    """
    contrast, classes = _contrast_and_classes(options, lattice, values)
    if options.is_local:
        classes *= contrast.values > _local(options, lattice, contrast, classes, least)
    else:
        classes *= contrast.values > lattice.sorted(least)
    return classes, np.isnan(contrast.values)


def _restored_index(
    options: Options, lattice: Lattice, values: np.ndarray
) -> np.ndarray:
    stencil = _vertical if options.stencil == "vertical" else _lateral
    return lattice.restored(stencil(options, lattice, values).values, values, np.nan)


def _contrast_and_classes(
    options: Options, lattice: Lattice, values: np.ndarray
) -> tuple[Contrast, np.ndarray]:
    """One step's contrast, and each sorted cell's class by the sign of its gradient."""
    from xocluster.otse.kernels.contrast import gradient_classes

    if options.sign == "both" and options.stencil == "horizontal":
        classes = np.ones(lattice.shape, np.int8)  # A front has no sign.
    else:
        by_sign = np.array(lattice.kind.by_sign(*CLASSES[options.sign]), np.int8)
        classes = gradient_classes(values, lattice.order, by_sign)
    if options.stencil == "vertical":
        return _vertical(options, lattice, values), classes
    contrast = _lateral(options, lattice, values)
    if options.stencil == "horizontal":
        return contrast, classes
    vertical = _vertical(options, lattice, values)
    if options.sign == "both":
        # Otherwise the chance sign of mixed water would cut its fronts to pieces.
        classes[~(VERTICAL_SHARE * vertical.values > contrast.values / 2)] = 1
    return Contrast(contrast.values, contrast.noise + vertical.noise), classes


def _vertical(options: Options, lattice: Lattice, values: np.ndarray) -> Contrast:
    """The contrast with the vertical stencil."""
    from xocluster.otse.kernels.contrast import vertical_contrast

    depth = np.broadcast_to(lattice.depth, values.shape)
    step, spacing = options.step, options.spacing or 0.0
    index, zigzags = vertical_contrast(values, depth, lattice.order, step, spacing)
    n_possible = max(len(index) - 3 * step, 1)
    factor = OVER_GREATEST_ZIGZAG + OVER_MEAN_ZIGZAG / n_possible
    return Contrast(index, factor * zigzags)


def _lateral(options: Options, lattice: Lattice, values: np.ndarray) -> Contrast:
    """The index with the horizontal or the full stencil, and the noise along rows."""
    from xocluster.otse.kernels.contrast import lateral_contrast

    footprint, step, spacing = lattice.footprint, options.step, options.spacing or 0.0
    halo, wraps = Halo.of(footprint, step), footprint.wraps
    values = halo.pad(lattice.sorted(values), np.nan)
    depth = lattice.sorted(lattice.depth)
    depth = depth[:, :1, :1] if lattice.depth[0].size == 1 else halo.pad(depth, np.nan)
    vectors = halo.pad(np.moveaxis(footprint.vectors, -1, 0), np.nan)
    apart = EARTH_RADIUS * np.linalg.norm(
        [np.roll(vectors, -step, axis) - vectors for axis in (1, 2)], axis=1
    )
    scales = np.ones_like(apart)
    if spacing:
        scales = ASPECT * spacing / np.where(apart > LEAST_APART, apart, np.nan)
    depth, reach = np.broadcast_to(depth, values.shape), int(options.stencil == "full")
    index = lateral_contrast(values, depth, scales, step, reach, spacing, wraps)
    gain = np.nan_to_num(np.fmax(*scales)) ** 2
    noise = OVER_MEAN_ZIGZAG * gain * _row_zigzags(values, wraps)
    return Contrast(halo.trim(index), halo.trim(noise))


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


def threshold_of(field: Field, options: Options) -> xr.Variable:
    """The threshold, on those of the field's dimensions that it varies along."""
    least = threshold_or_floor(field, options)
    if not options.is_local:
        return least
    work = partial(_restored_local, options.without_arrays())
    return field.map(work, [field.values, least], Output(field.map_sizes))


def threshold_or_floor(field: Field, options: Options) -> xr.Variable:
    """The threshold; or only the floor of a local one, which each step finds itself."""
    if options.sign != "both":
        field.require_levels("Use sign='both'.")
    rule = options.threshold
    if isinstance(rule, xr.DataArray):
        return _given_threshold(field, rule)
    if not isinstance(rule, str):
        return xr.Variable((), rule)
    floor = _floor(field, options)
    if options.is_local:
        return floor
    region, output = np.array(0), Output({})
    if options.regions != (1, 1):
        region = field.footprint.restored(_regions(field.footprint, options.regions))
        output = Output(field.map_sizes)
    counts = histograms(field, options, pool=bool(options.pool))
    (by_rule,) = map_blocks(
        lambda by_region: [thresholds(rule, by_region)[:, region]],
        [counts],
        counts.sizes,
        [output],
        whole=[REGION, BIN],
        at_once=1,
    )
    floor = floor.max() if options.pool else floor
    return by_rule.where(~(by_rule < floor), floor)


def _given_threshold(field: Field, array: xr.DataArray) -> xr.Variable:
    units, wanted = array.attrs.get("units"), field.kind.difference(2)
    if made_by(array) and array.dtype.kind == "f" and units not in (None, wanted):
        raise InputError(
            f"threshold is in {units}, but this variable's index is in {wanted}. "
            "Find it with the same variable=."
        )
    values = aligned(field.ds, "threshold", array, field.sample_sizes)
    return field.of_samples(values.astype(float), np.nan)


def _floor(field: Field, options: Options) -> xr.Variable:
    """The least threshold that a rule may find. One from the range varies by step."""
    if options.floor is not None:
        return xr.Variable((), options.floor)
    scale = (options.spacing or FLOOR_SPACING) / FLOOR_SPACING
    if (least := field.kind.least_change) is not None:
        return xr.Variable((), float(f"{(scale * least) ** 2:.6g}"))
    return (scale * LEAST_SHARE * field.map(_range, [field.values], Output({}))) ** 2


def _range(_: Lattice, values: np.ndarray) -> np.ndarray:
    span = np.nan_to_num(np.fmax.reduce(values, None) - np.fmin.reduce(values, None))
    if 0 < span < LEAST_RANGE:
        raise InputError(
            f"The variable's range, {span:.3g}, is too small for an index in single "
            "precision. Multiply it by a power of ten."
        )
    return span


def _restored_local(
    options: Options, lattice: Lattice, values: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    contrast, classes = _contrast_and_classes(options, lattice, values)
    local = _local(options, lattice, contrast, classes, floor)
    return lattice.footprint.restored(local)


def _local(
    options: Options,
    lattice: Lattice,
    contrast: Contrast,
    classes: np.ndarray,
    least: np.ndarray,
) -> np.ndarray:
    """Each sorted column's share of the strongest index nearby; NaN if it has none."""
    from xocluster.otse.kernels.contrast import column_extremes, smoothed

    counts, weakest, greatest = column_extremes(contrast.values, classes).astype(float)
    floor = max(least.item(), TINY)
    is_front = options.stencil == "horizontal" or lattice.shape[0] == 1
    if is_front:  # The strength of fronts is the mean index, weighted by itself.
        channels = [greatest, greatest**2]
    else:  # The threshold is above all of an even gradient.
        is_even = (counts >= LEAST_LEVELS) & (greatest < EVEN * weakest)
        channels = [LOCAL_SHARE * greatest, np.where(is_even, EVEN * weakest, 0)]
        channels = [np.log(np.fmax(channel, floor)) for channel in channels]
    first, second, noise = smoothed(
        lattice.footprint.vectors.reshape(-1, 3).T.copy() * (EARTH_RADIUS / MESH),
        np.stack([*channels, contrast.noise]).reshape(3, -1),
        (counts * lattice.footprint.areas).ravel(),  # so that shelves count for less
    ).reshape(-1, *counts.shape)
    if is_front:
        local = np.fmax(LOCAL_SHARE * second / (first + TINY), noise)
    else:
        local = np.fmax(np.exp(np.fmax(first, second)), noise)
    # Within rounding of the floor, it is the floor exactly.
    local = np.where(local > floor * (1 + 1e-9), local, floor)
    return np.where(counts > 0, local, np.nan)


def histograms(field: Field, options: Options, *, pool: bool) -> xr.Variable:
    """The index's histogram in each region: over all the steps, or at every one."""
    output = Output({REGION: math.prod(options.regions), BIN: len(EDGES)}, np.int64)
    work = partial(_step_histograms, options.without_arrays())
    counts = field.map(work, [field.values], output)
    return counts.sum(list(field.steps)) if pool and field.steps else counts


def _regions(footprint: Footprint, regions: tuple[int, int]) -> np.ndarray:
    """Equal blocks of the sorted rows and columns."""
    row, column = (
        np.arange(n) * parts // n
        for n, parts in zip(footprint.areas.shape, regions, strict=True)
    )
    return row[:, None] * regions[1] + column


def _step_histograms(
    options: Options, lattice: Lattice, values: np.ndarray
) -> np.ndarray:
    contrast, classes = _contrast_and_classes(options, lattice, values)
    region = _regions(lattice.footprint, options.regions)
    counts = np.zeros((math.prod(options.regions), len(EDGES)), dtype=np.int64)
    for number in range(len(counts)):
        inside = region == number
        for index, level_classes in zip(contrast.values, classes, strict=True):
            counts[number] += histogram(index[inside & (level_classes > 0)])
    return counts


def histogram(index: np.ndarray) -> np.ndarray:
    """The counts of the values that are not NaN."""
    logs = np.log(np.maximum(index[~np.isnan(index)], EDGES[0], dtype=float))
    bins = np.ceil((logs - LEAST_LOG) / BIN_WIDTH - 1e-6).astype(np.intp)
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


def thresholds(rule: str, counts: np.ndarray) -> np.ndarray:
    """A threshold for each histogram along the last axis; NaN for an empty one."""
    split = {"curvature": curvature, "otsu": otsu}[rule]
    rows = counts.reshape(-1, counts.shape[-1])
    values = [split(row) if row.any() else np.nan for row in rows]
    return np.reshape(values, counts.shape[:-1])
