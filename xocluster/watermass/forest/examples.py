"""The samples that forests learn from, and one forest grown on some of them."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import Names, without_faults
from xocluster.kernels.threads import stop_if_asked
from xocluster.parallel import require_memory
from xocluster.results import aligned
from xocluster.watermass.by_name import GivenFractions
from xocluster.watermass.features import SampleGroups, Samples
from xocluster.watermass.forest.model import feature_rows
from xocluster.watermass.options import Options

ROWS_BETWEEN_STOPS = 80_000  # rows times trees, which take a third of a second to grow


class Examples(NamedTuple):
    """The complete samples, in an order of their own."""

    features: np.ndarray
    fractions: np.ndarray
    groups: np.ndarray
    places: np.ndarray  # latitude and longitude, where they are known
    positions: np.ndarray  # among the flattened samples
    sampled: np.ndarray  # the features of poor fits too


def examples_of(
    ds: xr.Dataset,
    fractions: GivenFractions,
    options: Options,
    names: Names | None,
    groups: SampleGroups | None,
) -> tuple[Examples, Samples]:
    """The examples, and the samples that they were taken from."""
    samples = Samples(ds, options.predictors, fractions.names(ds, names))
    fraction, poor_fit = fractions.absent_as_zero().on(ds, samples.sizes, names)
    columns = [samples[name] for name in options.predictors]
    columns += [fraction.isel(source=i) for i in range(len(fractions.masses))]
    codes = xr.Variable((), 0.0)
    if groups is not None:
        codes = aligned(ds, "groups", groups.codes, samples.sizes)
    found = map(samples.resolver.optional, ("latitude", "longitude"))
    places = [xr.Variable((), np.nan) if each is None else each for each in found]
    rows = samples.rows([*columns, codes, poor_fit & (not options.poor_fit), *places])
    of_masses = slice(len(options.predictors), len(columns))
    positions = np.flatnonzero(~np.isnan(rows[:, of_masses]).any(axis=1))
    rows = rows[positions]
    predictors, targets = rows[:, : of_masses.start], rows[:, of_masses]
    (group, is_poor), place = rows[:, of_masses.stop : -2].T, rows[:, -2:]
    faults = {
        "are poor fits (pass poor_fit=True, or widen tolerance)": is_poor > 0,
        "are in no group (fill in groups)": np.isnan(group),
    }
    for name, column in zip(options.predictors, predictors.T, strict=True):
        faults[f"have no usable {name} (leave it out of predictors)"] = np.isnan(column)
    sampled = feature_rows(options.predictors, predictors)
    kept = np.flatnonzero(without_faults(faults))
    kept = kept[
        np.lexsort([group[kept], *place[kept].T, *targets[kept].T, *sampled[kept].T])
    ]
    own = (each[kept] for each in (sampled, targets, group, place, positions))
    return Examples._make([*own, sampled]), samples


def require_room(examples: Examples, options: Options, n_forests: int) -> None:
    """Refuse forests that could not be held: those kept, and one that is growing."""
    n, n_masses = examples.fractions.shape
    n_leaves = options.trees * min(0.64 * n, 2**options.max_depth)  # by the bootstrap
    size = n_leaves * (n_forests * (48 + 8 * n_masses) + 128 + 16 * n_masses)
    require_memory(size, "The forests", "Lower trees, folds or max_depth")


def grow_forest(
    examples: Examples, left_out: np.ndarray, options: Options, seed: int
) -> Any:
    """scikit-learn's forest for the samples that are not `left_out`."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(
        max_depth=options.max_depth, random_state=seed, warm_start=True
    )
    features, targets = examples.features[~left_out], examples.fractions[~left_out]
    targets = targets[:, 0] if targets.shape[1] == 1 else targets
    # The trees are the same as if grown at once, but Ctrl-C can come between them.
    step = ROWS_BETWEEN_STOPS // len(features) + 1
    for n_trees in (*range(step, options.trees, step), options.trees):
        stop_if_asked()
        forest.set_params(n_estimators=n_trees).fit(features, targets)
    return forest


def predicted(forest: Any, features: np.ndarray) -> np.ndarray:
    """Its fractions on (sample, mass), even for one mass."""
    return forest.predict(features).reshape(len(features), -1)
