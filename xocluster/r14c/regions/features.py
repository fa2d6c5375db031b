"""What is clustered: each cell's series, perhaps without its mean and its scale."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Tally
from xocluster.errors import InputError, warn
from xocluster.parallel import Output, map_blocks, require_memory
from xocluster.r14c.options import Options
from xocluster.r14c.records import listed
from xocluster.r14c.series import (
    BLOCK_ROWS,
    LEAST_SHARED,
    MOST_RECORDS,
    STEP,
    Cells,
    Series,
    as_points,
    comparable,
    known_mean,
    shared_distances,
)
from xocluster.results import as_array, provenance

ROUNDING = 1e-12  # a spread below this share of the mean is that of a constant
FLAT_YEARS = 2.0
FLAT_SHARE = 0.1
GAPPY = "have a gap too long to bridge (select the times they share, or raise max_gap)"


def normalised(series: np.ndarray, normalize: str | None) -> np.ndarray:
    """Series along the last axis; NaN throughout if they have no shape."""
    if normalize is None:
        return series
    mean = known_mean(series)[..., None]
    anomaly = series - mean
    if normalize == "anomaly":
        return anomaly
    spread = np.sqrt(known_mean(anomaly**2))[..., None]
    return anomaly / np.where(spread > ROUNDING * np.abs(mean), spread, np.nan)


def features(cells: Cells, options: Options) -> xr.DataArray:
    """The features on the caller's own cells."""
    values, n_steps = cells.values, cells.values.sizes[cells.step]
    bridging, ranks, are_records = cells.bridging, cells.step_ranks, cells.are_records

    def of_block(series: np.ndarray) -> list[np.ndarray]:
        rows = series.reshape(-1, n_steps)[:, np.argsort(ranks)]
        bridging.fill(rows)
        is_missing = np.isnan(rows)
        is_held = ~is_missing.all(axis=1)
        is_gappy = is_held & is_missing.any(axis=1) & (not are_records)
        rows[is_gappy] = np.nan
        rows = normalised(rows, options.normalize)[:, ranks]
        is_constant = is_held & ~is_gappy & np.isnan(rows).all(axis=1)
        faults = (each.reshape(series.shape[:-1]) for each in (is_gappy, is_constant))
        return [rows.reshape(series.shape), *faults]

    found, gappy, constant = map_blocks(
        of_block,
        [values],
        values.sizes,
        [Output({cells.step: n_steps}), Output({}, bool), Output({}, bool)],
        whole=[cells.step],
        at_once=BLOCK_ROWS,
    )
    found = found.transpose(*values.dims).isel({STEP: 0}, missing_dims="ignore")
    parameters = options.recorded("normalize depth_range max_gap") | {
        "names": cells.names
    }
    attrs = {
        "long_name": "reservoir age, as it is clustered",
        "units": "1" if options.normalize == "shape" else "year",
        **provenance(parameters),
    }
    parts = {"found": found, "n_gappy": gappy.sum(), "n_constant": constant.sum()}
    read, tally = cells.losses().collect(xr.Dataset(parts))
    if tally:
        _report(tally, int(read.n_gappy), int(read.n_constant))
    return as_array(cells.ds, read.variables["found"], "features", attrs)


def _report(tally: Tally, n_gappy: int, n_constant: int) -> None:
    causes = {
        GAPPY: n_gappy,
        "are constant, and so have no shape (pass normalize=None)": n_constant,
    }
    tally.report(causes, "series")


def to_features(
    rows: np.ndarray, normalize: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite `rows` with centred features; give those kept, and their positions."""
    kept, n_kept = [np.empty(0, dtype=int)], 0
    for first in range(0, len(rows), BLOCK_ROWS):
        block = normalised(rows[first : first + BLOCK_ROWS], normalize)
        usable = np.flatnonzero(~np.isnan(block[:, 0]))
        rows[n_kept : n_kept + len(usable)] = block[usable]
        kept.append(first + usable)
        n_kept += len(usable)
    rows = rows[:n_kept]
    rows -= rows.sum(axis=0) / max(n_kept, 1)
    return rows, np.concatenate(kept)


def warn_if_flat(rows: np.ndarray) -> None:
    """Warn that z-scores of nearly constant series are mostly noise."""
    spreads = np.nanstd(rows[:: len(rows) // 20_000 + 1], axis=1)
    is_flat = (spreads < FLAT_YEARS) & (spreads > 1e-9)
    if len(spreads) and is_flat.mean() > FLAT_SHARE:
        warn(
            f"{is_flat.mean():.0%} of the series vary by under {FLAT_YEARS:g} years, "
            "so their shapes may be noise, as in an equilibrium run. Use "
            "normalize=None."
        )


class Prepared(NamedTuple):
    """The cells that are analysed."""

    rows: np.ndarray  # centred features
    weights: np.ndarray
    positions: np.ndarray
    mean_ages: np.ndarray
    counts: dict[str, int]  # of those that are not, and of those that were bridged
    # Between records with gaps. The rows then only stand in, where means are needed.
    distances: np.ndarray | None


def _between_records(
    cells: Cells, series: Series, normalize: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The distances of records that cover different times, and the places of those."""
    require_memory(80 * len(series.rows) ** 2, "The distances", "Select fewer records")
    distances = shared_distances(series.rows, normalize)
    kept = comparable(distances)
    lost = np.delete(series.positions, kept)
    if len(lost) and len(kept) > 1:
        warn(
            f"Left out {listed(cells.titles[np.sort(lost)])}: no other has ages at "
            f"{LEAST_SHARED[normalize]} of the same steps. Raise max_gap or lower step "
            "in binned."
        )
    return distances[np.ix_(kept, kept)], kept


def prepare(cells: Cells, options: Options) -> Prepared:
    """Read the series, and turn them into features in place."""
    series = cells.read(count=True)
    mean_ages, distances = known_mean(series.rows), None
    if options.normalize == "shape":
        warn_if_flat(series.rows)
    if cells.are_records and np.isnan(series.rows).any():
        distances, kept = _between_records(cells, series, options.normalize)
        rows = as_points(distances)
        counts = {"n_gappy": len(mean_ages) - len(kept), "n_constant": 0}
    else:
        rows, kept = to_features(series.rows, options.normalize)
        counts = {
            "n_gappy": len(series.gappy),
            "n_constant": len(mean_ages) - len(kept),
        }
        if series.tally and (len(rows) > 1 or not series.tally.n_usable):
            _report(series.tally, **counts)
    if len(rows) < 2:
        raise InputError(
            f"Only {len(rows)} series can be analysed: {counts['n_gappy']} have gaps "
            f"in time, and {counts['n_constant']} are constant and so have no shape. "
            "Select the times that they share, raise max_gap, or use normalize=None."
        )
    counts["n_bridged"] = int(np.sum(cells.interpolated(series)[kept].any(axis=1)))
    if options.weights and cells.areas is None and len(rows) > MOST_RECORDS:
        warn(
            f"The {len(rows)} cells lie on no grid and have no cell_measures, so their "
            "areas are unknown and all count alike. Unstack them, or pass weights=None."
        )
    positions = series.positions[kept]
    return Prepared(
        rows,
        cells.weights(options.weights, positions),
        positions,
        mean_ages[kept],
        counts,
        distances,
    )
