"""The paper's route: HDBSCAN on salinity and Θ′, at one setting or in a sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.options import Swept
from xocluster.parallel import counted, on_cluster, run_tasks
from xocluster.results import NOISE, NOT_ANALYSED, described, provenance, sweep_table
from xocluster.staircase.anomaly import Mixing, Points, select_points
from xocluster.staircase.hydrography import (
    SALINITY,
    describe_extent,
    layer_labels,
    read_hydrography,
    take_mask,
)
from xocluster.staircase.options import Options

# Multiples of √n to try as min_points. The paper chose 0.74 for ITP2 and 0.70 for ITP3.
GRID = np.geomspace(0.3, 3, 14)
LEAST_ON_GRID = 5  # points
# Real staircases give a gradient ratio of 0 to 0.7, and smooth water 0.9 to 1.1.
STEEPEST_LAYERS = 0.8
VALUES_PER_TASK = 3  # of min_points, on a cluster
SCORES = {
    "n_clusters": ("number of layers", "1"),
    "dbcv": ("density-based clustering validation", "1"),
    "noise_fraction": ("share of analysed points in no layer", "1"),
    "layering": ("score for well-mixed, widespread layers", "1"),
}


class Trial(NamedTuple):
    """The layers at one value of `min_points`. By default there are none."""

    min_points: int
    labels: np.ndarray  # for every usable sample
    salinities: np.ndarray = np.empty(0)  # each layer's mean, rising
    dbcv: float = np.nan
    noise_fraction: float = np.nan
    layering: float = 0.0
    warning: str = ""  # why clusters were found but not kept


def by_hdbscan(
    ds: xr.Dataset,
    options: Options,
    mask: xr.DataArray | str | None,
    names: Names | None,
) -> xr.DataArray:
    """Label the layers at the chosen `min_points`, or at the best of several."""
    profiles, used = read_hydrography(ds, names)
    in_mask, mask_name = take_mask(ds, mask, profiles)
    points = select_points(profiles, options.window, options.salinity_range)
    if in_mask is not None:
        points = replace(points, analysed=points.analysed & profiles.gather(in_mask))
    values = [options.min_points] if options.min_points else _default_grid(points)
    best = max(
        counted(_trials(points, options, values), len(values)),
        key=lambda trial: (len(trial.salinities) > 0, trial.layering),
    )
    points.report_left_out(in_mask)
    points.warn_if_incoherent()
    if best.warning:
        warn(best.warning)
    resolved = {"min_points": best.min_points, "salinity_range": points.salinity_range}
    attrs = {
        "dbcv": float(best.dbcv),
        "noise_fraction": best.noise_fraction,
        "layering": best.layering,
        **provenance(options, resolved, mask=mask_name, names=used),
    }
    return layer_labels(ds, profiles, best.labels, best.salinities, attrs)


def sweep(
    ds: xr.Dataset,
    options: Options,
    sizes: Swept | None,
    windows: Swept,
    names: Names | None,
) -> xr.Dataset:
    """Score every pair of `min_points` and `window`, as `cluster` would find it."""
    profiles, used = read_hydrography(ds, names)
    rows: list[list[tuple]] = []
    ranges = []
    for window in windows.values:
        points = select_points(profiles, window, options.salinity_range)
        points.report_left_out()
        if not rows:
            points.warn_if_incoherent()
        sizes = sizes or Swept(_default_grid(points), is_dimension=True)
        ranges.append(points.salinity_range or (np.nan, np.nan))
        rows.append(_scores_in_tasks(points, options, sizes.values))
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
    if len(rows) == 1:
        options = replace(options, salinity_range=points.salinity_range)
    tried = {"window": windows.values, "min_points": sizes.values}
    attrs = provenance(options, tried, method="hdbscan", names=used)
    return sweep_table(rows, SCORES, axes, "Staircase parameter sweep", attrs, coords)


def _scores_in_tasks(points: Points, options: Options, sizes: list[int]) -> list[tuple]:
    """`_scores` as tasks on a cluster. Without one, a single pass is quicker."""
    if not on_cluster():
        return _scores(points, options, sizes)
    starts = range(0, len(sizes), VALUES_PER_TASK)
    jobs = [(sizes[first : first + VALUES_PER_TASK],) for first in starts]
    return list(chain.from_iterable(run_tasks(_scores, jobs, points, options)))


def _scores(points: Points, options: Options, sizes: list[int]) -> list[tuple]:
    return [
        (len(trial.salinities), trial.dbcv, trial.noise_fraction, trial.layering)
        for trial in counted(_trials(points, options, sizes), len(sizes))
    ]


def _default_grid(points: Points) -> list[int]:
    """The values of `min_points` to choose among."""
    n_points = int(points.analysed.sum())
    most = max(n_points // 2, LEAST_ON_GRID)
    values = np.round(GRID * np.sqrt(n_points)).clip(LEAST_ON_GRID, most)
    return np.unique(values).astype(int).tolist()


def _trials(points: Points, options: Options, sizes: list[int]) -> Iterator[Trial]:
    """One trial for each of `sizes`, which are rising values of `min_points`."""
    from xocluster.staircase.kernels.planar_hdbscan import cluster_points

    no_layers = np.where(points.analysed, np.int32(NOISE), np.int32(NOT_ANALYSED))
    if points.salinity_range is None:
        yield from (Trial(size, no_layers) for size in sizes)
        return
    _require_enough(points, sizes[-1])
    # Distances often tie, so the points are put in an order that only their values set.
    # Two sorts are quicker than `lexsort`, since the first need not be stable.
    chosen = np.flatnonzero(points.analysed)
    chosen = chosen[np.argsort(points.anomaly[chosen])]
    chosen = chosen[np.argsort(points.profiles[SALINITY][chosen], kind="stable")]
    salinity, mixing = points.profiles[SALINITY][chosen], Mixing(points)
    engine = cluster_points if options.engine == "fast" else _by_hdbscan_package
    clusterings = engine(salinity, points.anomaly[chosen], sizes)
    for size, (clusters, dbcv) in zip(sizes, clusterings, strict=True):
        labels = no_layers.copy()
        labels[chosen], salinities = _by_salinity(clusters, salinity)
        gradient_ratio = mixing.gradient_ratio(labels)
        if gradient_ratio < STEEPEST_LAYERS or not options.require_mixing:
            noise = float(np.mean(clusters == NOISE))
            yield Trial(size, labels, salinities, dbcv, noise, mixing.layering(labels))
        else:
            warning = _not_mixed(len(salinities), gradient_ratio)
            yield Trial(size, no_layers, noise_fraction=1.0, warning=warning)


def _by_hdbscan_package(
    x: np.ndarray, y: np.ndarray, min_points: Sequence[int]
) -> Iterator[tuple[np.ndarray, float]]:
    """The paper's engine, in place of `cluster_points`. The points come sorted."""
    from hdbscan import HDBSCAN

    # It can label equal points apart, by row order, so all take the first one's label.
    is_new = np.r_[True, (np.diff(x) != 0) | (np.diff(y) != 0)]
    first_equal = np.flatnonzero(is_new)[np.cumsum(is_new) - 1]
    for size in min_points:
        model = HDBSCAN(
            min_cluster_size=size,
            min_samples=size,
            cluster_selection_method="leaf",
            gen_min_span_tree=True,
        ).fit(np.column_stack([x, y]))
        dbcv = model.relative_validity_ if model.labels_.max() >= 0 else np.nan
        yield model.labels_[first_equal], dbcv


def _by_salinity(
    clusters: np.ndarray, salinity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The labels renumbered by rising mean salinity, and those means."""
    sizes = np.bincount(clusters + 1)[1:]
    present = np.flatnonzero(sizes)
    means = np.bincount(clusters + 1, weights=salinity)[1:][present] / sizes[present]
    order = np.argsort(means, kind="stable")
    numbers = np.full(len(sizes) + 1, NOISE, dtype=np.int32)
    numbers[present[order]] = np.arange(len(present))
    return numbers[clusters], means[order]


def _require_enough(points: Points, min_points: int) -> None:
    n_points = int(points.analysed.sum())
    if n_points < 2 * min_points:
        raise InputError(
            f"Only {n_points} points can be analysed in salinity_range="
            f"{points.salinity_range}, and two layers of min_points={min_points} need "
            f"{2 * min_points}. {describe_extent(points.profiles[SALINITY])} Lower "
            "min_points, widen the range or any mask, or add profiles."
        )


def _not_mixed(n_clusters: int, gradient_ratio: float) -> str:
    if not n_clusters:
        return ""
    evidence = (
        "none holds two neighbouring samples of a profile"
        if np.isnan(gradient_ratio)
        else f"temperature changes inside them {gradient_ratio:.2f} times as fast as "
        "in the smoothed profiles"
    )
    return (
        f"No staircase: HDBSCAN found {n_clusters} clusters, but {evidence}, so they "
        "are not mixed layers. To keep them, pass require_mixing=False."
    )
