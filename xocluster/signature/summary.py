"""Labels joined again to their profiles, and one row for each regime."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xocluster.cf import COORDINATES, Names, Resolver, calendar_months
from xocluster.errors import InputError
from xocluster.geometry import Columns, find_stacked_grid
from xocluster.parallel import require_memory
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    as_dataset,
    cluster_coordinate,
    described,
    take_labels,
)
from xocluster.signature import features
from xocluster.signature.features import HEAD, VERDICT
from xocluster.signature.options import METHOD, N_LEVELS, Basis, Options

PERCENTILES = (5, 25, 50, 75, 95)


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

    def features(self, basis: Basis) -> np.ndarray:
        """A row of features for each profile, up to order 2."""
        size = 12 * self.labels.size * len(self.options.terms("levels"))
        require_memory(size, "The profiles", "Select fewer, in the labels too")
        options = replace(self.options, order=2, engine="fast")
        mapped = features.map_rows(self.columns, options, [basis])
        rows = mapped.astype(np.float32).values.reshape(-1, mapped.shape[-1])
        if n_lost := np.count_nonzero(rows[self.labels.values.ravel() >= 0, VERDICT]):
            raise InputError(
                f"{n_lost} labelled profiles are unusable for pressure_range="
                f"{self.options.pressure_range}. Pass the labels with the Dataset and "
                "the attrs that they were made with, as in "
                "edited.assign_attrs(regime.attrs)."
            )
        return rows[:, HEAD:]


def join_regimes(ds: xr.Dataset, labels: object, names: Names | None) -> Regimes:
    """Find the variables that made `labels`, and put the labels beside them."""
    passed = take_labels(METHOD, ds, labels, names)
    options = Options.among(passed.parameters)
    columns, options = features.find_columns(ds, options, passed.names)
    passed = replace(passed, names=columns.source.names)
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


def summary(regimes: Regimes) -> xr.Dataset:
    """The table along `cluster`."""
    labels, options = regimes.labels.values.ravel(), regimes.options
    clusters, counts = np.unique(labels[labels >= 0], return_counts=True)
    n_quantities = len(options.quantities)
    levels = regimes.features("levels").reshape(len(labels), n_quantities, N_LEVELS)
    bands = np.empty((n_quantities, len(clusters), len(PERCENTILES), N_LEVELS))
    for place, cluster in enumerate(clusters):
        members = levels[labels == cluster]
        bands[:, place] = np.percentile(members, PERCENTILES, axis=0).swapaxes(0, 1)
    by_share, weighting = shares(regimes)
    table = {"n_samples": described("cluster", counts.astype(np.int32), "profiles")}
    table |= by_share
    dims = ("cluster", "percentile", "level")
    for quantity, values in zip(options.quantities, bands, strict=True):
        table[quantity] = xr.Variable(dims, values, options.attrs_of(quantity))
    percentiles = np.array(PERCENTILES, dtype=np.int32)
    coords = {
        "cluster": cluster_coordinate(clusters, "regime"),
        "percentile": described("percentile", percentiles, "percentile", "percent"),
        "pressure": options.pressure_coordinate(),
    }
    if "monthly_share" in table:
        coords["month"] = described("month", np.arange(1, 13, dtype=np.int32), "month")
    attrs = {"weighted_by": weighting} | regimes.passed.provenance()
    return as_dataset(table, coords, "Profile regimes", attrs)


def shares(regimes: Regimes) -> tuple[dict[str, xr.Variable], str]:
    """The regimes' shares, by month too if there are times; and their weighting."""
    labels, columns = regimes.labels, regimes.columns
    is_analysed = labels.values >= NOISE
    numbers = np.r_[NOISE, regimes.clusters]  # The water in no regime comes first.
    groups = np.searchsorted(numbers, labels.values[is_analysed])
    areas = _areas(columns)
    weighting = "number" if areas is None else "area"
    weights = (xr.Variable((), 1.0) if areas is None else areas).set_dims(labels.sizes)
    weights = weights.values[is_analysed]
    totals = {"": np.bincount(groups, weights, len(numbers))}
    time = columns.stamp("time")
    if time is not None and time.ndim and set(time.dims) <= set(labels.dims):
        time = time.compute()
        # A profile without a time goes in a thirteenth month, which is dropped.
        months = xr.Variable(time.dims, calendar_months(time)).where(time.notnull(), 12)
        cells = groups * 13 + months.set_dims(labels.sizes).values[is_analysed]
        by_month = np.bincount(cells, weights, 13 * len(numbers))
        totals["monthly_"] = by_month.reshape(-1, 13)[:, :12]
    table = {}
    for prefix, total in totals.items():
        dims = ("month",) if prefix else ()
        how = f"by {weighting}, in each month" if prefix else f"by {weighting}"
        with np.errstate(invalid="ignore"):
            known = total[1:] / total[1:].sum(axis=0)
            unknown = total[0] / total.sum(axis=0)
        table[f"{prefix}share"] = described(
            ("cluster", *dims), known, f"share of the profiles in regimes, {how}"
        )
        table[f"{prefix}unknown_share"] = described(
            dims, unknown, f"share of the analysed profiles that is in no regime, {how}"
        )
    return table, weighting


def _areas(columns: Columns) -> xr.Variable | None:
    """The area of each profile's cell, if the profiles are the columns of a grid."""
    if columns.is_table:
        return None
    names, dims = columns.source.names, tuple(columns.source.sample_sizes)
    measured = next((q for q in names if q not in (*COORDINATES, "profile")), None)
    grid, on_samples = find_stacked_grid(
        Resolver(columns.ds, [], names, dims), measured
    )
    return None if grid is None else on_samples(grid.areas)
