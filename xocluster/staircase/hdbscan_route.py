"""The paper's route: HDBSCAN on salinity and the temperature anomaly."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.geometry import Profiles
from xocluster.options import Swept
from xocluster.parallel import counted, on_cluster, run_tasks
from xocluster.results import NOISE, NOT_ANALYSED, described, provenance, sweep_table
from xocluster.staircase.anomaly import STEEPEST_LAYERS, Mixing, Points, select_points
from xocluster.staircase.hydrography import SALINITY, Found, extent, find_hydrography
from xocluster.staircase.options import Options

# Multiples of √n to try. The paper chose 0.74√n for ITP2 and 0.70√n for ITP3.
GRID = np.geomspace(0.3, 3, 14)
LEAST_ON_GRID = 5
# A label for each point, and the DBCV score, for each value of min_points.
Clusterings = Iterator[tuple[np.ndarray, float]]


class Trial(NamedTuple):
    """The layers at one value of `min_points`."""

    min_points: int
    labels: np.ndarray  # for every usable sample
    salinities: np.ndarray  # each layer's mean, rising
    dbcv: float
    noise_fraction: float
    layering: float
    gradient_ratio: float
    n_rejected: int = 0  # clusters that were no layers


def by_hdbscan(profiles: Profiles, options: Options, mask: xr.Variable | None) -> Found:
    """The layers at the given `min_points`, or at the best of several."""
    points = select_points(profiles, options.window, options.salinity_range)
    if mask is not None:
        points = points.restricted_to(profiles.gather(mask))
    values = [options.min_points] if options.min_points else default_grid(points)
    trial = best_trial(counted(run_trials(points, options, values), len(values)))
    points.report_left_out(mask)
    points.warn_if_incoherent()
    if trial.n_rejected:
        warn(_no_staircase(trial))
    attrs = {
        "dbcv": float(trial.dbcv),
        "noise_fraction": trial.noise_fraction,
        "layering": trial.layering,
    }
    resolved = {"min_points": trial.min_points, "salinity_range": points.salinity_range}
    return Found(trial.labels, trial.salinities, attrs, asdict(options) | resolved)


def _no_staircase(trial: Trial) -> str:
    evidence = (
        "none holds two neighbouring samples of a profile"
        if np.isnan(trial.gradient_ratio)
        else f"temperature changes inside them {trial.gradient_ratio:.2f} times as "
        "fast as in the smoothed profiles"
    )
    return (
        f"No staircase: HDBSCAN found {trial.n_rejected} clusters, but {evidence}, so "
        "they are not mixed layers. To keep them, pass require_mixing=False."
    )


def default_grid(points: Points) -> list[int]:
    """The values of `min_points` to choose among."""
    n_points = int(points.analysed.sum())
    most = max(n_points // 2, LEAST_ON_GRID)
    values = np.round(GRID * np.sqrt(n_points)).clip(LEAST_ON_GRID, most)
    return np.unique(values).astype(int).tolist()


def run_trials(
    points: Points, options: Options, min_points: Sequence[int]
) -> Iterator[Trial]:
    """One trial for each of the rising values of `min_points`."""
    labels = np.full(len(points.analysed), NOT_ANALYSED, dtype=np.int32)
    if points.salinity_range is None:
        for value in min_points:
            yield Trial(value, labels, np.empty(0), np.nan, np.nan, 0.0, np.nan)
        return
    _require_enough(points, min_points[-1])
    # Ties in distance are everywhere, so the order is made the data's own.
    # Two sorts are quicker than `lexsort`, since the first need not be stable.
    chosen = np.flatnonzero(points.analysed)
    chosen = chosen[np.argsort(points.anomaly[chosen])]
    chosen = chosen[np.argsort(points.profiles[SALINITY][chosen], kind="stable")]
    salinity, mixing = points.profiles[SALINITY][chosen], Mixing(points)
    clusterings = ENGINES[options.engine](salinity, points.anomaly[chosen], min_points)
    for value, (found, dbcv) in zip(min_points, clusterings, strict=True):
        labels = labels.copy()
        labels[chosen], salinities = _by_salinity(found, salinity)
        noise_fraction = float(np.mean(found == NOISE))
        scores = (
            dbcv,
            noise_fraction,
            mixing.layering(labels),
            mixing.gradient_ratio(labels),
        )
        trial = Trial(value, labels, salinities, *scores)
        is_mixed = trial.gradient_ratio < STEEPEST_LAYERS
        yield (
            trial if is_mixed or not options.require_mixing else _without_layers(trial)
        )


def best_trial(trials: Iterable[Trial]) -> Trial:
    """The trial with the best layering, among those with layers if any has."""
    return max(trials, key=lambda trial: (len(trial.salinities) > 0, trial.layering))


def _by_salinity(
    found: np.ndarray, salinity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The labels renumbered by rising mean salinity, and those means."""
    sizes = np.bincount(found + 1)[1:]
    present = np.flatnonzero(sizes)
    means = np.bincount(found + 1, weights=salinity)[1:][present] / sizes[present]
    order = np.argsort(means, kind="stable")
    numbers = np.full(len(sizes) + 1, NOISE, dtype=np.int32)
    numbers[present[order]] = np.arange(len(present))
    return numbers[found], means[order]


def _without_layers(trial: Trial) -> Trial:
    return trial._replace(
        labels=np.minimum(trial.labels, NOISE),
        salinities=np.empty(0),
        dbcv=np.nan,
        noise_fraction=1.0,
        layering=0.0,
        n_rejected=len(trial.salinities),
    )


def _require_enough(points: Points, min_points: int) -> None:
    n_points = int(points.analysed.sum())
    if n_points < 2 * min_points:
        raise InputError(
            f"Only {n_points} points can be analysed in salinity_range="
            f"{points.salinity_range}, and two layers of min_points={min_points} need "
            f"{2 * min_points}. {extent(points.profiles[SALINITY])} Lower min_points, "
            "widen the range or any mask, or add profiles."
        )


def _fast(x: np.ndarray, y: np.ndarray, min_points: Sequence[int]) -> Clusterings:
    from xocluster.staircase.kernels.planar_hdbscan import cluster_points

    return cluster_points(x, y, min_points)


def _hdbscan(x: np.ndarray, y: np.ndarray, min_points: Sequence[int]) -> Clusterings:
    from hdbscan import HDBSCAN

    # Equal points could be labelled apart, and which got what would follow row order.
    is_new = np.r_[True, (np.diff(x) != 0) | (np.diff(y) != 0)]
    first_equal = np.flatnonzero(is_new)[np.cumsum(is_new) - 1]
    for value in min_points:
        model = HDBSCAN(
            min_cluster_size=value,
            min_samples=value,
            cluster_selection_method="leaf",
            gen_min_span_tree=True,
        ).fit(np.column_stack([x, y]))
        found = model.labels_.max() >= 0
        yield model.labels_[first_equal], model.relative_validity_ if found else np.nan


# Each takes points sorted by x, then y, and rising values of min_points.
ENGINES = {"fast": _fast, "hdbscan": _hdbscan}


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
