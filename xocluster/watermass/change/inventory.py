"""How much of each water mass a grid holds."""

from functools import reduce

import numpy as np
import xarray as xr

from xocluster.cf import MOST_LEFT_OUT, Names, Resolver, Tally
from xocluster.errors import InputError, warn
from xocluster.geometry import find_grid, vertical_dim
from xocluster.parallel import Output, collected, map_blocks, stays_lazy
from xocluster.results import described_as, on_samples, provenance
from xocluster.watermass.by_name import POOR_FITS, GivenFractions, mass_coordinates
from xocluster.watermass.change.stations import inventory_of_casts
from xocluster.watermass.features import THETA

LEAST_SHARE = 0.001  # of the whole volume, below which a mass counts as absent
VALUES_AT_ONCE = 200_000
CAUSES = POOR_FITS, "lie outside the forest's training (predict with extrapolate=True)"


def inventory(
    ds: xr.Dataset, fractions: GivenFractions, names: Names | None
) -> xr.Dataset:
    """Σ f dz and Σ f dV, lazily if either the Dataset or the fractions are."""
    sizes, fractions = fractions.sample_sizes(ds), fractions.streamed()
    fraction, poor_fit = fractions.on(ds, sizes, names)
    resolver = Resolver(ds, [THETA], fractions.names(ds, names), tuple(sizes))
    grid = find_grid(resolver, THETA if resolver.finder.find(THETA) else None)
    if grid is None:
        return inventory_of_casts(ds, fractions, names)
    level = vertical_dim(resolver, grid)
    if level is None or sizes.get(level, 0) < 2:
        raise InputError(
            "An inventory needs two levels or more. Call it on the Dataset that holds "
            "the depths."
        )
    is_outside = fractions.flag(ds, "outside_training", sizes)
    n_masses = len(fractions.masses)
    thickness, missed, counts = map_blocks(
        _of_columns,
        [fraction, grid.thickness(level), poor_fit, is_outside],
        dict(fraction.sizes) | sizes,
        [Output({"source": n_masses}), Output({}), Output({"_cause": 3}, np.int32)],
        whole=[level, "source"],
        at_once=VALUES_AT_ONCE // (sizes[level] * n_masses) + 1,
    )
    thickness = thickness.transpose(*fraction.dims, ..., missing_dims="ignore")
    table = {"thickness": described_as(thickness, "thickness of the water mass", "m")}
    if grid.has_areas:
        volume = (thickness * grid.areas).sum(grid.dims, min_count=1)
        table["volume"] = described_as(volume, "volume of the water mass", "m3")
        missed = (missed * grid.areas).sum(grid.dims)
        table["volume_left_out"] = described_as(
            missed, "volume that counts for no mass", "m3"
        )
    attrs = provenance(water_masses=fractions.masses, names=resolver.used)
    coords = mass_coordinates(fractions.masses)
    result = on_samples(ds, table, "Water-mass inventory", attrs, coords)
    if stays_lazy():
        return result
    result = collected(result.assign(_counts=counts.sum(counts.dims[:-1])))
    n_counted, *n_lost = result.variables["_counts"].values.tolist()
    by_cause = dict(zip(CAUSES, n_lost, strict=True))
    result = result.drop_vars("_counts")
    Tally(n_counted, by_cause).report(what="cells")
    if grid.has_areas and sum(by_cause.values()) <= MOST_LEFT_OUT * n_counted:
        _warn_if_it_matters(result, max(by_cause, key=by_cause.__getitem__))
    return result


def _of_columns(
    fraction: np.ndarray,
    heights: np.ndarray,
    is_poor: np.ndarray,
    is_outside: np.ndarray,
) -> list[np.ndarray]:
    """Each mass's thickness, that left out, and the cells counted or lost by cause."""
    is_known = ~np.isnan(fraction)
    is_solved = reduce(np.logical_or, np.moveaxis(is_known, -1, 0))
    is_poor, is_outside = is_poor[..., 0] & is_solved, is_outside[..., 0] & ~is_solved
    is_counted, heights = is_solved & ~is_poor, np.nan_to_num(heights[..., 0])
    shares = np.where(is_known, fraction, np.float64(0))
    thickness = np.matmul((heights * is_counted)[:, None], shares)[:, 0]
    thickness[~is_counted.any(axis=1)] = np.nan
    counts = np.stack([is_counted, is_poor, is_outside]).sum(axis=2).T
    return [thickness, np.sum(heights * (is_poor | is_outside), axis=1), counts]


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
