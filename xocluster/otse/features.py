"""The contrast index (the paper's Eqs. 2 and 3), and what noise alone would give."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import EARTH_RADIUS
from xocluster.otse.field import Field, Lattice
from xocluster.otse.neighbours import Sheet
from xocluster.otse.options import Options
from xocluster.otse.scattered import any_field
from xocluster.parallel import Output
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
