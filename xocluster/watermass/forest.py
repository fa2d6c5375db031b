"""The forest ensemble: its form as a Dataset, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.results import (
    damaged,
    model_arrays,
    on_samples,
    parameters_of,
    provenance,
)
from xocluster.watermass.features import PerSample, Samples, finished
from xocluster.watermass.members import name_coordinate
from xocluster.watermass.options import MOST_DEPTH

if TYPE_CHECKING:
    from xocluster.watermass.kernels.forest import Forest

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
        for each in predictors
        for name in (pair if each == "longitude" else [each])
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
    from xocluster.watermass.kernels.forest import LEAF, build_forest

    arrays = model_arrays(model, "watermass", SCHEMA)
    parameters = parameters_of(model)
    predictors = parameters.get("predictors", [])
    masses = parameters.get("water_masses", [])
    roots, split, threshold, link, values, least, greatest, _ = arrays.values()
    if len(feature_names(predictors)) != len(least) or len(masses) != values.shape[1]:
        raise damaged("its arrays do not fit its options")
    if not roots.size or any(each.dtype.kind == "f" for each in (roots, split, link)):
        raise damaged("its trees are missing, or not linked by whole numbers")
    is_leaf, own = split == LEAF, np.arange(len(split))
    # Links that only lead forward can neither loop nor leave the arrays.
    is_sound = np.where(
        is_leaf,
        (link >= 0) & (link < len(values)),
        (link > own + 1) & (link < len(split)),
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
    from xocluster.watermass.kernels.forest import predict_folds

    n_masses, known = ensemble.forest.values.shape[1], ~np.isnan(rows).any(axis=1)
    features = feature_rows(ensemble.predictors, rows[known])
    is_beyond = (features < ensemble.least) | (features > ensemble.greatest)
    outside = np.zeros(len(rows), dtype=bool)
    outside[known] = is_beyond.any(axis=1)
    if not extrapolate:
        features, known = features[~outside[known]], known & ~outside
    found = np.empty((2, len(features), n_masses), dtype=np.float32)
    predict_folds(ensemble.forest, features, found[0], found[1])
    mean, variance = np.full((2, len(rows), n_masses), np.nan, dtype=np.float32)
    mean[known], variance[known] = found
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
    attrs = provenance(
        parameters | {"extrapolate": extrapolate, "names": samples.names}
    )
    coords = {"water_mass": name_coordinate(masses)}
    result = on_samples(ds, results, "Predicted water-mass fractions", attrs, coords)
    return finished(
        ds,
        samples,
        result,
        if_missing="fit a model with other predictors",
        otherwise="lie outside the forest's training (train it on such water, or pass "
        "extrapolate=True)",
    )
