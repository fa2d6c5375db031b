"""Labels joined again to their profiles, and one row for each regime."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xocluster.cf import COORDINATES, Names, Resolver, calendar_months
from xocluster.errors import InputError
from xocluster.geometry import Columns, find_grid
from xocluster.parallel import require_memory
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    as_dataset,
    described,
    take_labels,
)
from xocluster.signature.features import (
    HEAD,
    STATUS,
    covered,
    extents,
    find_columns,
    map_rows,
)
from xocluster.signature.mixture.model import regime_coordinate
from xocluster.signature.options import METHOD, N_LEVELS, Options, attrs_of
from xocluster.signature.reconstruction import pressure_coordinate

PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class Regimes:
    """A label for every profile, and the settings that it was found with."""

    columns: Columns
    labels: xr.Variable
    options: Options
    given: GivenLabels

    def features(self, basis: str) -> np.ndarray:
        """A row of features for each profile, up to order 2."""
        size = 12 * self.labels.size * len(self.options.terms("levels"))
        require_memory(size, "The profiles", "Select fewer, in the labels too")
        rows = map_rows(
            self.columns, replace(self.options, order=2, engine="fast"), [basis]
        )
        found = rows.astype(np.float32).values.reshape(-1, rows.shape[-1])
        if n_lost := np.count_nonzero(found[self.labels.values.ravel() >= 0, STATUS]):
            raise InputError(
                f"{n_lost} labelled profiles are unusable for pressure_range="
                f"{self.options.pressure_range}. Pass the labels with the Dataset and "
                "the attrs that they were made with, as in "
                "edited.assign_attrs(regime.attrs)."
            )
        return found[:, HEAD:]


def join_regimes(ds: xr.Dataset, labels: object, names: Names | None) -> Regimes:
    """Find the variables that made `labels`, and put the labels beside them."""
    given = take_labels(METHOD, ds, labels, names)
    columns, options = find_columns(ds, Options.among(given.parameters), given.names)
    given = replace(given, names=columns.source.names)
    own = _profile_labels(columns, given)
    if options.pressure_range is None:  # the labels are the user's own
        held = extents(columns, options).values[own.values >= 0]
        span = covered(held, options.max_start, by_all=True)
        options = replace(options, pressure_range=span)
    return Regimes(columns, own, options, given)


def shares(regimes: Regimes) -> tuple[dict[str, xr.Variable], str]:
    """The regimes' shares, by month too if there are times; and their weighting."""
    labels, columns = regimes.labels, regimes.columns
    is_analysed = labels.values >= NOISE
    # The first group is the water that is in no regime.
    own = np.unique(np.r_[NOISE, labels.values[is_analysed]], return_inverse=True)[1][
        1:
    ]
    areas, n_groups = _areas(columns), own.max(initial=0) + 1
    weighting = "number" if areas is None else "area"
    weights = (xr.Variable((), 1.0) if areas is None else areas).set_dims(labels.sizes)
    weights = weights.values[is_analysed]
    totals: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "": ((), np.bincount(own, weights, n_groups))
    }
    time = columns.stamp("time")
    if time is not None and time.ndim and set(time.dims) <= set(labels.dims):
        time = time.compute()
        months = xr.Variable(time.dims, calendar_months(time)).where(time.notnull(), 12)
        cells = own * 13 + months.set_dims(labels.sizes).values[is_analysed]
        by_month = np.bincount(cells, weights, 13 * n_groups).reshape(-1, 13)[:, :12]
        totals["monthly_"] = ("month",), by_month
    table = {}
    for prefix, (dims, total) in totals.items():
        how = f"by {weighting}" + ", in each month" * len(dims)
        with np.errstate(invalid="ignore"):
            known, unknown = (
                total[1:] / total[1:].sum(axis=0),
                total[0] / total.sum(axis=0),
            )
        table[f"{prefix}share"] = described(
            ("cluster", *dims), known, f"share of the profiles in regimes, {how}"
        )
        table[f"{prefix}unknown_share"] = described(
            dims, unknown, f"share of the analysed profiles that is in no regime, {how}"
        )
    return table, weighting


def _areas(columns: Columns) -> xr.Variable | None:
    if columns.is_table:
        return None
    source = columns.source
    measured = next(
        (q for q in source.names if q not in (*COORDINATES, "profile")), None
    )
    dims = tuple(source.sample_sizes)
    grid = find_grid(Resolver(columns.ds, [], source.names, dims), measured)
    return None if grid is None else grid.areas


def summary(regimes: Regimes) -> xr.Dataset:
    """The table along `cluster`."""
    labels, quantities = regimes.labels.values.ravel(), regimes.options.quantities
    clusters, counts = np.unique(labels[labels >= 0], return_counts=True)
    levels = regimes.features("levels").reshape(len(labels), len(quantities), N_LEVELS)
    shape = (len(quantities), len(clusters), len(PERCENTILES), N_LEVELS)
    profiles = np.full(shape, np.nan)
    for place, cluster in enumerate(clusters):
        own = levels[labels == cluster]
        profiles[:, place] = np.percentile(own, PERCENTILES, axis=0).swapaxes(0, 1)
    table = {
        "n_samples": described("cluster", counts.astype(np.int32), "profiles"),
        "n_profiles": described("cluster", counts.astype(np.int32), "profiles"),
    }
    by_share, weighting = shares(regimes)
    table |= by_share
    for quantity, values in zip(quantities, profiles, strict=True):
        dims = ("cluster", "percentile", "level")
        table[quantity] = xr.Variable(
            dims, values, attrs_of(quantity, regimes.options.units)
        )
    percentiles = np.array(PERCENTILES, dtype=np.int32)
    coords = {
        "cluster": regime_coordinate(clusters),
        "percentile": described("percentile", percentiles, "percentile", "percent"),
        "pressure": pressure_coordinate(regimes.options),
    }
    if "monthly_share" in table:
        coords["month"] = described("month", np.arange(1, 13, dtype=np.int32), "month")
    attrs = {"weighted_by": weighting} | regimes.given.provenance()
    return as_dataset(table, coords, "Profile regimes", attrs)


def _profile_labels(columns: Columns, given: GivenLabels) -> xr.Variable:
    """Labels taken back, one for each profile."""
    sizes = columns.source.sample_sizes if columns.is_table else columns.sizes
    values = given.on(columns.ds, sizes).transpose(*sizes)
    if not columns.is_table:
        return values
    rows = values.values.ravel()
    own = xr.Variable("profile", columns.of_profiles(rows, NOT_ANALYSED))
    if ((columns.on_samples(own, NOT_ANALYSED) != values) & (values >= 0)).any():
        raise InputError(
            "labels differ among the rows of one cast. Pass them as cluster() "
            "returned them, with the same names={'profile': ...}."
        )
    return own
