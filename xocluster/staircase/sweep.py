"""Scores over a grid of `window` and `min_points`."""

from dataclasses import asdict
from itertools import chain

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.options import Swept
from xocluster.parallel import counted, on_cluster, run_tasks
from xocluster.results import described, provenance, sweep_table
from xocluster.staircase.features import (
    Points,
    find_hydrography,
    select_points,
)
from xocluster.staircase.hdbscan_route import default_grid, run_trials
from xocluster.staircase.options import Options

VALUES_PER_TASK = 3
SCORES = {
    "n_clusters": ("number of layers", "1"),
    "dbcv": ("density-based clustering validation", "1"),
    "noise_fraction": ("share of analysed points in no layer", "1"),
    "layering": ("score for well-mixed, widespread layers", "1"),
}


def sweep(
    ds: xr.Dataset,
    options: Options,
    sizes: Swept | None,
    windows: Swept,
    names: Names | None,
) -> xr.Dataset:
    """Score every pair of `min_points` and `window`, as `cluster` would find it."""
    source = find_hydrography(ds, names)
    profiles = source.load()
    rows: list[list[tuple]] = []
    ranges = []
    for window in windows.values:
        points = select_points(profiles, window, options.salinity_range)
        points.report_left_out()
        if not rows:
            points.warn_if_incoherent()
        sizes = sizes or Swept(default_grid(points), is_dimension=True)
        ranges.append(points.salinity_range or (np.nan, np.nan))
        rows.append(_spread(points, options, sizes.values))
    assert sizes is not None
    least, greatest = np.transpose(ranges)
    coords = {
        "salinity_min": described("window", least, "least salinity analysed", ""),
        "salinity_max": described("window", greatest, "greatest salinity analysed", ""),
    }
    axes = {
        "window": (windows, "smoothing window", "dbar"),
        "min_points": (sizes, "least points in a layer", "1"),
    }
    parameters = asdict(options) | {name: axes[name][0].values for name in axes}
    if len(rows) == 1:
        parameters["salinity_range"] = points.salinity_range
    attrs = provenance(parameters | {"names": source.names})
    return sweep_table(rows, SCORES, axes, "Staircase parameter sweep", attrs, coords)


def _spread(points: Points, options: Options, min_points: list[int]) -> list[tuple]:
    """`_scores` as tasks on a cluster. Without one, a single pass is quicker."""
    if not on_cluster():
        return _scores(points, options, min_points)
    starts = range(0, len(min_points), VALUES_PER_TASK)
    jobs = [(min_points[first : first + VALUES_PER_TASK],) for first in starts]
    return list(chain.from_iterable(run_tasks(_scores, jobs, points, options)))


def _scores(points: Points, options: Options, min_points: list[int]) -> list[tuple]:
    return [
        (len(trial.salinities), trial.dbcv, trial.noise_fraction, trial.layering)
        for trial in counted(run_trials(points, options, min_points), len(min_points))
    ]
