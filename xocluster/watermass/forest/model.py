"""The arrays of a fitted ensemble of forests, and its predictions."""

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
from xocluster.watermass.by_name import finish_fractions, mass_coordinates
from xocluster.watermass.features import PerSample, Samples
from xocluster.watermass.options import MOST_DEPTH

if TYPE_CHECKING:
    from xocluster.watermass.kernels.trees import Forest

FORMAT_1 = {
    "root": (("fold", "tree"), "first node of the tree"),
    "split": (("node",), "feature that the node splits on; -1 at a leaf"),
    "threshold": (("node",), "greatest value that goes on to the next node"),
    "link": (("node",), "node that greater values go to; at a leaf, its number"),
    "leaf_fraction": (("leaf", "source"), "fractions at the leaf"),
    "feature_min": (("feature",), "least value in training"),
    "feature_max": (("feature",), "greatest value in training"),
    "r2": (("fold",), "R² on the fold left out, averaged over the water masses"),
}
SCHEMA = FORMAT_1 | {
    "level": (("knot", "source"), "predicted fraction"),
    "margin": (("knot", "source"), "how far the limits lie from it"),
    "response": (("source",), "share of an imposed gain that is predicted"),
}
# Bottles miss the extremes of the water that they stand for, such as its summer
# surface, so the training reaches this share of its range farther.
MARGIN = 0.05
PREDICTED_AT_ONCE = 131_072  # samples; the more, the more alike are those of a packet
OUTPUTS = {
    "fraction": PerSample(("source",), "f4", "fraction of the water mass"),
    "fraction_lower": PerSample(("source",), "f4", "its lower 95% limit"),
    "fraction_upper": PerSample(("source",), "f4", "its upper 95% limit"),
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
    margins: np.ndarray | None  # the model's level and margin, on (source, 2, knot)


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
    from xocluster.watermass.kernels.trees import LEAF, build_forest, greatest_depth

    arrays = model_arrays(model, "watermass", FORMAT_1, SCHEMA)
    parameters = parameters_of(model)
    predictors = parameters.get("predictors", [])
    masses = parameters.get("water_masses", [])
    roots, split, threshold, link, values, least, greatest, *_ = arrays.values()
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
    if greatest_depth(forest.nodes) > MOST_DEPTH or not np.isfinite(values).all():
        raise damaged("it holds impossible values")
    margin = MARGIN * (greatest - least)
    margins = None
    if "margin" in arrays and not np.isnan(arrays["margin"]).any():
        margins = np.stack([arrays["level"].T, arrays["margin"].T], axis=1)
    return Ensemble(forest, predictors, least - margin, greatest + margin, margins)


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
    moments = predict_folds(ensemble.forest, features)
    found = {"fraction": moments[0], "variance": moments[1]}
    if ensemble.margins is not None:
        found |= _limits(moments[0], ensemble.margins)
    results = {"outside_training": outside}
    for name, values in found.items():
        results[name] = np.full((len(rows), n_masses), np.nan, dtype=np.float32)
        results[name][known] = values
    return results


def _limits(fractions: np.ndarray, margins: np.ndarray) -> dict[str, np.ndarray]:
    """They stop at 0 and 1, unless the forest has learnt fractions beyond those."""
    margin = np.empty_like(fractions)
    for mass, table in enumerate(margins):
        margin[:, mass] = np.interp(fractions[:, mass], *table)
    levels = margins[:, 0]
    least = np.where(levels[:, 0] < -1e-6, -np.inf, 0).astype(np.float32)
    most = np.where(levels[:, -1] > 1 + 1e-6, np.inf, 1).astype(np.float32)
    return {
        "fraction_lower": np.maximum(fractions - margin, np.minimum(least, fractions)),
        "fraction_upper": np.minimum(fractions + margin, np.maximum(most, fractions)),
    }


def predict(
    ds: xr.Dataset, model: Any, extrapolate: bool, names: Names | None
) -> xr.Dataset:
    """The ensemble's fractions on the Dataset's samples."""
    ensemble, parameters = open_ensemble(model), parameters_of(model)
    masses = parameters["water_masses"]
    samples = Samples(ds, ensemble.predictors, names)
    variables = [samples[name] for name in ensemble.predictors]
    has_limits = ensemble.margins is not None
    results = samples.map(
        partial(predict_rows, extrapolate),
        variables,
        {k: v for k, v in OUTPUTS.items() if has_limits or "fraction_" not in k},
        {"source": len(masses)},
        ensemble,
        PREDICTED_AT_ONCE,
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
