"""A model applied to profiles: their labels, and how sure those are."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import RESULT, Columns
from xocluster.parallel import collected, is_lazy, run_tasks
from xocluster.results import NOT_ANALYSED, as_array, make_labels
from xocluster.signature import features
from xocluster.signature.features import HEAD, VERDICT, find_columns
from xocluster.signature.mixture.model import SHARED_ATTRS, Model, fit_model
from xocluster.signature.mixture.training_set import UsableFeatures

# A method of `Model`, which gives a value or a row for each of its rows.
Judge = Callable[[Model, np.ndarray], np.ndarray]


def fitted_regimes(usable: UsableFeatures, names: Names | None) -> xr.DataArray:
    """Fit a model, and label the profiles without reading them again."""
    model, sizes = fit_model(usable, names), usable.columns.sizes
    found = run_tasks(_labels_of, ((block,) for block in usable.blocks), model)
    labels = np.full(tuple(sizes.values()), NOT_ANALYSED)
    labels.flat[usable.positions] = np.concatenate(found)
    return Classifier(usable.columns, model, names).labels(
        xr.Variable(tuple(sizes), labels)
    )


def _labels_of(model: Model, block: np.ndarray) -> np.ndarray:
    return model.labels(model.scaling.forward(block))


def _judged(
    judge: Judge, width: int, model: Model, on_levels: bool, *profiles: np.ndarray
) -> np.ndarray:
    """Each profile's head, and then `width` values; NaN if it is unusable."""
    rows = features.rows_of([model.options.basis], on_levels, model.options, *profiles)
    usable = rows[:, VERDICT] == 0
    result = np.hstack([rows[:, :HEAD], np.full((len(rows), width), np.nan)])
    scaled = model.scaling.forward(rows[usable, HEAD:])
    result[usable, HEAD:] = judge(model, scaled).reshape(-1, width)
    return result


class Classifier(NamedTuple):
    """A model, with the profiles that it is applied to."""

    columns: Columns
    model: Model
    names: Names | None

    @classmethod
    def of(cls, ds: xr.Dataset, saved: xr.Dataset, names: Names | None) -> Self:
        """Find the variables of a saved model's path in `ds`."""
        model = Model.from_dataset(saved)
        return cls(find_columns(ds, model.options, names)[0], model, names)

    def regimes(self) -> xr.DataArray:
        """Each profile's most probable regime."""
        return self.labels(self._one(Model.labels).fillna(NOT_ANALYSED))

    def probability(self) -> xr.DataArray:
        """Each profile's probability of each regime."""
        values = self._rows(Model.probability, self.model.n_clusters)
        values = xr.Variable((*values.dims[:-1], "cluster"), values.data)
        result = self._described(values, "probability", "probability of the regime")
        return result.assign_coords(cluster=self.model.cluster_coordinate())

    def robustness(self) -> xr.DataArray:
        """How often other floats would give each profile the same regime."""
        values = self._one(Model.robustness)
        return self._described(values, "robustness", "certainty of the regime")

    def log_likelihood(self) -> xr.DataArray:
        """How typical each profile is of those that the model was fitted to."""
        values = self._one(Model.log_likelihood)
        return self._described(values, "log_likelihood", "log of the model's density")

    def labels(self, regimes: xr.Variable) -> xr.DataArray:
        """The profiles' regimes, on the caller's dimensions."""
        columns, model, _ = self
        attrs = {"long_name": "profile regime", "n_clusters": model.n_clusters}
        attrs |= {key: model.scores[key] for key in SHARED_ATTRS if key in model.scores}
        # `summary` resamples the floats, so it must know them by the same name.
        floats = {k: v for k, v in (self.names or {}).items() if k == "platform"}
        attrs |= model.provenance(names=columns.source.names | floats)
        attrs |= model.refits.as_attrs(model.scaling) if model.refits else {}
        values = columns.on_samples(regimes, NOT_ANALYSED)
        return make_labels(values, columns.ds, "regime", attrs)

    def _one(self, judge: Judge) -> xr.Variable:
        return self._rows(judge, 1)[{RESULT: 0}]

    def _rows(self, judge: Judge, width: int) -> xr.Variable:
        """What `judge` gives. The same pass reports the profiles that are rejected."""
        columns, model, _ = self
        work = partial(_judged, judge, width, model, columns.on_levels)
        rows = columns.map(work, HEAD + width)
        heads = rows[{RESULT: slice(HEAD)}].astype(np.float32)
        heads = xr.Variable((*heads.dims[:-1], "_head"), heads.data)
        values = rows[{RESULT: slice(HEAD, None)}]
        both = collected(xr.Dataset({"values": values, "heads": heads}))
        if not is_lazy(heads := both.variables["heads"]):
            features.report_rejected(columns, model.options, heads.values)
        return both.variables["values"]

    def _described(self, values: xr.Variable, name: str, title: str) -> xr.DataArray:
        columns, model, _ = self
        attrs = {"long_name": title, "units": "1"}
        attrs |= model.provenance(names=columns.source.names)
        return as_array(columns.ds, columns.on_samples(values, np.nan), name, attrs)
