"""Labels joined again to their profiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.geometry import Columns
from xocluster.parallel import require_memory
from xocluster.results import NOT_ANALYSED, GivenLabels, take_labels
from xocluster.signature import features
from xocluster.signature.features import HEAD, VERDICT
from xocluster.signature.mixture.coverage import areas_of
from xocluster.signature.mixture.refits import Refits
from xocluster.signature.mixture.scaling import Scaling
from xocluster.signature.options import METHOD, Basis, Options

MOST_EDITED = 0.05  # the share of the labels that a user may have corrected one by one


@dataclass(frozen=True)
class Regimes:
    """A label for every profile, and the options that it was found with."""

    columns: Columns
    labels: xr.Variable
    options: Options
    passed: GivenLabels  # as the caller gave them

    @property
    def clusters(self) -> np.ndarray:
        """The numbers of the regimes that have any profiles."""
        return np.unique(self.labels.values[self.labels.values >= 0])

    @cached_property
    def areas(self) -> np.ndarray | None:
        """Of each profile's cell, on a grid."""
        return areas_of(self.columns)

    def features(self, basis: Basis) -> np.ndarray:
        """A row of features for each profile, up to order 2."""
        options = replace(self.options, order=2, engine="fast")
        work = partial(features.rows_of, [basis], self.columns.on_levels, options)
        return self._read(work, len(options.terms(basis)))

    def levels_and_votes(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The `features` on levels; and the labels on (refit, profile), if known."""
        if (carried := Refits.from_attrs(self.passed.array.attrs)) is None:
            return self.features("levels"), None
        options, columns = replace(self.options, engine="fast"), self.columns
        n_values, n_votes = len(options.terms("levels")), len(carried[1].means)
        work = partial(_with_votes, *carried, columns.on_levels, options)
        rows = self._read(work, n_values + n_votes)
        votes = np.nan_to_num(rows[:, n_values:].T).astype(np.int16)
        return rows[:, :n_values], _as_given(self.labels.values.ravel(), votes)

    def _read(self, work: Callable[..., np.ndarray], width: int) -> np.ndarray:
        """The `width` values that `work` gives after each profile's head."""
        size = 20 * self.labels.size * width
        require_memory(size, "The profiles", "Select fewer, in the labels too")
        mapped = self.columns.map(work, HEAD + width)
        rows = mapped.astype(np.float32).values.reshape(-1, mapped.shape[-1])
        if n_lost := np.count_nonzero(rows[self.labels.values.ravel() >= 0, VERDICT]):
            raise InputError(
                f"{n_lost} labelled profiles are unusable for pressure_range="
                f"{self.options.pressure_range}. Pass the labels with the Dataset and "
                "the attrs that they were made with, as in "
                "edited.assign_attrs(regime.attrs)."
            )
        return rows[:, HEAD:]


def _with_votes(
    scaling: Scaling,
    refits: Refits,
    on_levels: bool,
    options: Options,
    *profiles: np.ndarray,
) -> np.ndarray:
    """Each profile's head, its values on levels, and its regime in each refit."""
    rows = features.rows_of(["levels", options.basis], on_levels, options, *profiles)
    levels, own = np.split(rows, [-len(scaling.mean)], axis=1)
    usable, votes = rows[:, VERDICT] == 0, np.zeros((len(rows), len(refits.means)))
    votes[usable] = refits.votes(scaling.forward(own[usable])).T
    return np.hstack([levels, votes])


def _as_given(labels: np.ndarray, votes: np.ndarray) -> np.ndarray | None:
    """The refits' votes in the numbers of `labels`, which a user may have changed.

    The first row of `votes` is the model's own. A regime that these profiles lack has
    no number, and a vote for it is `NOT_ANALYSED`. If the labels are not the model's,
    renumbered, merged or masked, then its refits say nothing of them.
    """
    own, others = votes[0], votes[1:]
    numbers = np.full(votes.max() + 1, NOT_ANALYSED, np.int32)
    for regime in np.unique(own[labels >= 0]):
        numbers[regime] = np.bincount(labels[(own == regime) & (labels >= 0)]).argmax()
    is_edited = (numbers[own] != labels)[labels >= 0]
    if is_edited.sum() > MOST_EDITED * len(is_edited):
        return None
    return np.where(others == own, labels, numbers[others])


def join_regimes(
    ds: xr.Dataset, labels: object, names: Names | None, further: Sequence[str] = ()
) -> Regimes:
    """Find the variables that made `labels`, and put the labels beside them.

    `names` may also name the `further` quantities that the caller will read.
    """
    passed = take_labels(METHOD, ds, labels, names)
    options = Options.recorded(passed.parameters)
    columns, options = features.find_columns(ds, options, passed.names, further)
    passed = replace(passed, names={**passed.names, **columns.source.names})
    by_profile = _profile_labels(columns, passed)
    if options.pressure_range is None:  # The user made these labels.
        extents = features.extents_of(columns, options).values[by_profile.values >= 0]
        options = features.with_range(options, extents, of_all=True)
    return Regimes(columns, by_profile, options, passed)


def _profile_labels(columns: Columns, passed: GivenLabels) -> xr.Variable:
    """One label for each profile, though a flat table has one in every row."""
    sizes = columns.source.sample_sizes if columns.is_table else columns.sizes
    labels = passed.on(columns.ds, sizes).transpose(*sizes)
    if not columns.is_table:
        return labels
    rows = labels.values.ravel()
    by_cast = xr.Variable("profile", columns.of_profiles(rows, NOT_ANALYSED))
    if ((columns.on_samples(by_cast, NOT_ANALYSED) != labels) & (labels >= 0)).any():
        raise InputError(
            "labels differ among the rows of one cast. Pass them as cluster() "
            "returned them, with the same names={'profile': ...}."
        )
    return by_cast
