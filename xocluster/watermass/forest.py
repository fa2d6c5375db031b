"""Random forests of fractions: their model, predictions, training and skill."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import COORDINATES, Names, without_faults
from xocluster.errors import InputError
from xocluster.parallel import require_memory, run_tasks
from xocluster.results import (
    aligned,
    as_dataset,
    damaged,
    described,
    make_model,
    model_arrays,
    name_coordinates,
    on_samples,
    parameters_of,
    provenance,
    selectable,
)
from xocluster.watermass.by_name import (
    GivenFractions,
    finish_fractions,
    mass_coordinates,
)
from xocluster.watermass.features import (
    PerSample,
    SampleGroups,
    Samples,
)
from xocluster.watermass.options import MOST_DEPTH, Options

if TYPE_CHECKING:
    from xocluster.watermass.kernels.trees import Forest

SCHEMA = {
    "root": (("fold", "tree"), "first node of the tree"),
    "split": (("node",), "feature that the node splits on; -1 at a leaf"),
    "threshold": (("node",), "greatest value that goes on to the next node"),
    "link": (("node",), "node that greater values go to; at a leaf, its number"),
    "leaf_fraction": (("leaf", "source"), "fractions at the leaf"),
    "feature_min": (("feature",), "least value in training"),
    "feature_max": (("feature",), "greatest value in training"),
    "r2": (("fold",), "R² on the fold left out, averaged over the water masses"),
}
# Bottles miss the extremes of the water that they stand for, such as its summer
# surface, so the training reaches this share of its range farther.
MARGIN = 0.05
LEAST_PER_FOLD = 5  # samples
SHUFFLES = 3  # of each predictor, to measure its importance
LEAST_SHARE = 0.02  # of a group, for a mass to count in its mean R²
OUTPUTS = {
    "fraction": PerSample(("source",), "f4", "fraction of the water mass"),
    "variance": PerSample(("source",), "f4", "its variance among the folds"),
    "outside_training": PerSample(
        (), "?", "a predictor is beyond its training range", ""
    ),
}


@dataclass(frozen=True)
class Ensemble:
    """A model, ready to predict."""

    forest: "Forest"
    predictors: list[str]
    least: np.ndarray  # of each feature, that counts as within the training
    greatest: np.ndarray


def feature_names(predictors: Sequence[str]) -> list[str]:
    """Longitude gives two features, so that it has no seam."""
    pair = ["sin_longitude", "cos_longitude"]
    return [
        name
        for predictor in predictors
        for name in (pair if predictor == "longitude" else [predictor])
    ]


def feature_rows(predictors: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """The features, in scikit-learn's float32, from a column for each predictor."""
    columns = []
    for name, column in zip(predictors, rows.T, strict=True):
        if name == "longitude":
            angle = np.radians(column % 360)
            columns += [np.sin(angle), np.cos(angle)]
        else:
            columns.append(column)
    return np.stack(columns, axis=1, dtype=np.float32)


def open_ensemble(model: Any) -> Ensemble:
    """Check every index of a model, since the kernel trusts them."""
    from xocluster.watermass.kernels.trees import LEAF, build_forest

    arrays = model_arrays(model, "watermass", SCHEMA)
    parameters = parameters_of(model)
    predictors = parameters.get("predictors", [])
    masses = parameters.get("water_masses", [])
    roots, split, threshold, link, values, least, greatest, _ = arrays.values()
    if len(feature_names(predictors)) != len(least) or len(masses) != values.shape[1]:
        raise damaged("its arrays do not fit its options")
    if not roots.size or any(array.dtype.kind == "f" for array in (roots, split, link)):
        raise damaged("its trees are missing, or not linked by whole numbers")
    is_leaf, node = split == LEAF, np.arange(len(split))
    # Links that only lead forward can neither loop nor leave the arrays.
    is_sound = np.where(
        is_leaf,
        (link >= 0) & (link < len(values)),
        (link > node + 1) & (link < len(split)),
    )
    is_sound &= (split >= LEAF) & (split < len(least)) & np.isfinite(threshold)
    if not (is_sound.all() and roots.min() >= 0 and roots.max() < len(split)):
        raise damaged("a tree points outside itself")
    forest = build_forest(split, threshold, link, roots, values)
    if forest.depth > MOST_DEPTH or not np.isfinite(values).all():
        raise damaged("it holds impossible values")
    margin = MARGIN * (greatest - least)
    return Ensemble(forest, predictors, least - margin, greatest + margin)


def predict_rows(
    extrapolate: bool, ensemble: Ensemble, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The `OUTPUTS` for rows of predictors; land is skipped."""
    from xocluster.watermass.kernels.trees import predict_folds

    n_masses, known = ensemble.forest.values.shape[1], ~np.isnan(rows).any(axis=1)
    features = feature_rows(ensemble.predictors, rows[known])
    is_beyond = (features < ensemble.least) | (features > ensemble.greatest)
    outside = np.zeros(len(rows), dtype=bool)
    outside[known] = is_beyond.any(axis=1)
    if not extrapolate:
        features, known = features[~outside[known]], known & ~outside
    moments = np.empty((2, len(features), n_masses), dtype=np.float32)
    predict_folds(ensemble.forest, features, moments[0], moments[1])
    mean, variance = np.full((2, len(rows), n_masses), np.nan, dtype=np.float32)
    mean[known], variance[known] = moments
    return dict(zip(OUTPUTS, (mean, variance, outside), strict=True))


def predict(
    ds: xr.Dataset, model: Any, extrapolate: bool, names: Names | None
) -> xr.Dataset:
    """The ensemble's fractions on the Dataset's samples."""
    ensemble, parameters = open_ensemble(model), parameters_of(model)
    masses = parameters["water_masses"]
    samples = Samples(ds, ensemble.predictors, names)
    variables = [samples[name] for name in ensemble.predictors]
    results = samples.map(
        partial(predict_rows, extrapolate),
        variables,
        OUTPUTS,
        {"source": len(masses)},
        ensemble,
    )
    attrs = provenance(parameters, extrapolate=extrapolate, names=samples.names)
    coords = mass_coordinates(masses)
    result = on_samples(ds, results, "Predicted water-mass fractions", attrs, coords)
    return finish_fractions(
        ds,
        samples,
        result,
        if_missing="fit a model with other predictors",
        otherwise="lie outside the forest's training (train it on such water, or pass "
        "extrapolate=True)",
    )


class Examples(NamedTuple):
    """The complete samples, in an order of their own."""

    features: np.ndarray
    fractions: np.ndarray
    groups: np.ndarray
    names: dict[str, Any]
    sampled: np.ndarray  # the features of poor fits too


def _examples(
    ds: xr.Dataset,
    fractions: GivenFractions,
    options: Options,
    names: Names | None,
    groups: xr.DataArray | None = None,
) -> Examples:
    samples = Samples(ds, options.predictors, fractions.names(ds, names))
    fraction, poor_fit = fractions.absent_as_zero().on(ds, samples.sizes, names)
    columns = [samples[name] for name in options.predictors]
    columns += [fraction.isel(source=i) for i in range(len(fractions.masses))]
    codes = xr.Variable((), 0.0)
    if groups is not None:
        codes = aligned(ds, "groups", groups, samples.sizes)
    rows = samples.rows([*columns, codes, poor_fit & (not options.poor_fit)])
    of_masses = slice(len(options.predictors), len(columns))
    rows = rows[~np.isnan(rows[:, of_masses]).any(axis=1)]
    predictors, targets = rows[:, : of_masses.start], rows[:, of_masses]
    group, is_poor = rows[:, of_masses.stop :].T
    faults = {
        "are poor fits (pass poor_fit=True, or widen tolerance)": is_poor > 0,
        "are in no group (fill in groups)": np.isnan(group),
    }
    for name, column in zip(options.predictors, predictors.T, strict=True):
        faults[f"have no usable {name} (leave it out of predictors)"] = np.isnan(column)
    sampled = feature_rows(options.predictors, predictors)
    kept = np.flatnonzero(without_faults(faults))
    kept = kept[np.lexsort([*targets[kept].T, *sampled[kept].T])]
    return Examples(sampled[kept], targets[kept], group[kept], samples.names, sampled)


def _require_room(examples: Examples, options: Options, n_forests: int) -> None:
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
        options.trees, max_depth=options.max_depth, random_state=seed
    )
    targets = examples.fractions[~left_out]
    return forest.fit(
        examples.features[~left_out],
        targets[:, 0] if targets.shape[1] == 1 else targets,
    )


def _skill(forest: Any, examples: Examples, left_out: np.ndarray) -> np.ndarray:
    """Each mass's R² on the samples left out; NaN if its fraction is constant."""
    from sklearn.metrics import r2_score

    truth = examples.fractions[left_out]
    if len(truth) < 2:
        return np.full(truth.shape[1], np.nan)
    predicted = forest.predict(examples.features[left_out]).reshape(truth.shape)
    scores = r2_score(truth, predicted, multioutput="raw_values")
    return np.where(np.ptp(truth, axis=0) > 0, scores, np.nan)


def tree_arrays(forest: Any) -> list[dict[str, np.ndarray]]:
    """Each tree in the model's form, but for the links that `join_trees` sets."""
    trees = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        is_leaf = tree.children_left < 0
        # Rounded down, a threshold parts float32 values just as it did in full.
        threshold = tree.threshold.astype(np.float32)
        threshold = np.where(
            threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold
        )
        trees.append(
            {
                "split": np.where(is_leaf, -1, tree.feature).astype(np.int16),
                "threshold": threshold.astype(np.float32),
                "link": tree.children_right,
                "leaf_fraction": tree.value[is_leaf, :, 0].astype(np.float32),
            }
        )
    return trees


def _fold(
    examples: Examples, left_out: np.ndarray, options: Options, seed: int
) -> tuple:
    forest = grow_forest(examples, left_out, options, seed)
    return tree_arrays(forest), pd.Series(_skill(forest, examples, left_out)).mean()


def join_trees(folds: list[list[dict[str, np.ndarray]]]) -> dict[str, np.ndarray]:
    """The trees of all the folds, end to end."""
    trees = [tree for fold in folds for tree in fold]
    arrays = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    sizes = [len(tree["split"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf = arrays["split"] < 0
    link = np.where(
        is_leaf, np.cumsum(is_leaf) - 1, arrays["link"] + np.repeat(roots, sizes)
    )
    roots = roots.reshape(len(folds), -1)
    return arrays | {"link": link.astype(np.int32), "root": roots.astype(np.int32)}


def _domain(examples: Examples, terms: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's range, over all the water that was sampled where the training was.

    Poor fits count, or a summer's surface water would leave holes in that region.
    """
    trained, sampled = examples.features, examples.sampled
    is_within = (sampled >= trained.min(axis=0)) & (sampled <= trained.max(axis=0))
    there = sampled[is_within[:, np.isin(terms, COORDINATES)].all(axis=1)]
    there = there if "latitude" in terms else trained
    # Sine and cosine cannot leave their range, whichever longitudes were sampled.
    is_angle = np.isin(terms, feature_names(["longitude"]))
    least, greatest = np.nanmin(there, axis=0), np.nanmax(there, axis=0)
    return np.where(is_angle, -1, least), np.where(is_angle, 1, greatest)


def fit(
    ds: xr.Dataset, fractions: GivenFractions, options: Options, names: Names | None
) -> xr.Dataset:
    """The ensemble: a forest for each shuffled fold that is left out."""
    examples, folds = _examples(ds, fractions, options, names), options.folds
    if (n := len(examples.features)) < LEAST_PER_FOLD * folds:
        raise InputError(
            f"Only {n} samples have fractions that fit and all of the predictors, and "
            f"{folds} folds need {LEAST_PER_FOLD * folds}. Add samples, or lower folds."
        )
    _require_room(examples, options, folds)
    random = np.random.default_rng(options.seed)
    fold = random.permutation(n) % folds
    seeds = random.integers(2**31, size=folds).tolist()
    by_fold = run_tasks(
        _fold, [(fold == i, options, seeds[i]) for i in range(folds)], examples
    )
    terms = feature_names(options.predictors)
    least, greatest = _domain(examples, terms)
    arrays = join_trees([trees for trees, _ in by_fold]) | {
        "feature_min": least,
        "feature_max": greatest,
        "r2": np.array([score for _, score in by_fold]),
    }
    coords = mass_coordinates(fractions.masses)
    coords["term"] = xr.Variable("feature", terms, {"long_name": "name of the feature"})
    attrs = {"n_samples": n} | provenance(
        options,
        water_masses=fractions.masses,
        end_members=fractions.parameters.get("end_members"),
        names=examples.names,
    )
    return make_model("watermass", SCHEMA, arrays, coords, attrs)


def _held_out(
    examples: Examples, code: float, options: Options
) -> tuple[np.ndarray, np.ndarray]:
    """On one group: each mass's R², and each predictor's importance."""
    left_out = examples.groups == code
    forest = grow_forest(examples, left_out, options, options.seed)
    skill = _skill(forest, examples, left_out)
    return skill, _importance(forest, examples, left_out, options)


def _importance(
    forest: Any, examples: Examples, left_out: np.ndarray, options: Options
) -> np.ndarray:
    """How far the R² of all the masses together falls as each predictor is shuffled."""
    features, truth = examples.features[left_out], examples.fractions[left_out]

    def error(rows: np.ndarray) -> float:
        return np.sum((forest.predict(rows).reshape(truth.shape) - truth) ** 2)

    random = np.random.default_rng(options.seed)
    orders = [random.permutation(len(truth)) for _ in range(SHUFFLES)]
    terms, errors = feature_names(options.predictors), []
    for name in options.predictors:
        is_shuffled = np.isin(terms, feature_names([name]))
        shuffles = (np.where(is_shuffled, features[rows], features) for rows in orders)
        errors.append(np.mean([*map(error, shuffles)]))
    total = np.sum((truth - truth.mean(axis=0)) ** 2)
    return (np.array(errors) - error(features)) / (total or np.nan)


def validate(
    ds: xr.Dataset,
    fractions: GivenFractions,
    options: Options,
    groups: SampleGroups,
    names: Names | None,
) -> xr.Dataset:
    """The skill on each group, of a forest that was trained on the others."""
    examples = _examples(ds, fractions, options, names, groups.codes)
    codes, counts = np.unique(examples.groups, return_counts=True)
    if len(codes) < 2:
        raise InputError(
            f"The usable samples fall in {len(codes)} groups, and one must be left "
            "out. Pass groups with at least two, such as sections or cruises."
        )
    _require_room(examples, options, 1)
    by_group = run_tasks(_held_out, [(code, options) for code in codes], examples)
    skill, importance = map(np.array, zip(*by_group, strict=True))
    shares = pd.DataFrame(examples.fractions).groupby(examples.groups).mean().to_numpy()
    is_counted = (shares > LEAST_SHARE) & (counts >= options.min_samples)[:, None]
    means = pd.DataFrame(np.where(is_counted, skill, np.nan)).mean(axis=1)
    table = {
        "r2": described(("group", "source"), skill, "R² on the group left out"),
        "share": described(("group", "source"), shares, "mean fraction in the group"),
        "mean_r2": described("group", means.to_numpy(), "mean R² of masses above 2%"),
        "importance": described(
            ("group", "feature"),
            importance,
            "fall in R² when the predictor is shuffled",
        ),
        "n_samples": described("group", counts.astype(np.int32), "samples"),
    }
    coords = (
        mass_coordinates(fractions.masses)
        | name_coordinates(options.predictors, "predictor", "feature")
        | groups.coordinates(codes)
    )
    attrs = provenance(options, groups=groups.title, names=examples.names)
    result = as_dataset(table, coords, "Skill on groups left out", attrs)
    return selectable(result, [groups.title])
