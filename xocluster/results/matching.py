"""Pairing the clusters of two results, by area or by salinity, across any grids."""

import json
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Resolver, coordinates_on
from xocluster.errors import InputError
from xocluster.geometry import find_grid, place_tree, unit_vectors
from xocluster.options import positive_number
from xocluster.results.alignment import aligned, recorded_places
from xocluster.results.calls import made_by, parameters_of
from xocluster.results.labels import NOT_ANALYSED, as_integers
from xocluster.version import __version__

# Each layer's mean salinity, by its number; NaN for a number that is not used.
SALINITY_ATTRIBUTE = "layer_salinity"
# For each of those, 1 if salinity rises with depth through its staircase, else 0.
RISING_ATTRIBUTE = "layer_salinity_rises"
# The two, for every number that a chain of matches has given out.
CHAIN_PREFIX = "chain_"
UNKNOWN = -1  # whether salinity rises
# Each region's parent, by its number; −1 for a number that is not used.
PARENT_ATTRIBUTE = "parent"
# A place is off a grid if it is farther from it than any cell from these neighbours.
NEIGHBOURS = 4
GAIN_STEPS = 2.0**36  # the greatest gain, once gains are rounded to whole numbers


def match_labels(
    labels: xr.DataArray, reference: xr.DataArray, *, tolerance: float | None = None
) -> xr.DataArray:
    """Renumber `labels` so that each cluster bears the number of its match.

    Clusters are paired one to one for the best total. Staircase layers are paired
    by mean salinity, so they may come from different deployments. Other labels are
    paired by the area that they share, once `reference` has been carried to their
    grid by nearest neighbours on the sphere. A cluster with no match gets a number
    beyond those of `reference`, so the numbers may have gaps. Layers can be
    matched along a chain, each result to the last: one number stays one layer.

    Parameters
    ----------
    labels : xarray.DataArray
        The result of ``cluster`` to renumber, fresh or reloaded.
    reference : xarray.DataArray
        Another such result, whose numbers are kept.
    tolerance : float, optional
        The greatest difference in practical salinity between matched layers. By
        default, half the median step between the layers of `reference`.

    Returns
    -------
    xarray.DataArray
        `labels`, renumbered, with the number of pairs in ``attrs["n_matched"]``.
        For maps, ``attrs["overlap"]`` is the share of the area clustered in both
        that now has the same number in both.

    Examples
    --------
    >>> import xocluster as xoc
    >>> itp = xoc.samples.staircase(n_layers=12)
    >>> whole = itp.staircase.cluster(min_points=200)
    >>> deep = itp.staircase.cluster(min_points=200, salinity_range=(34.3, 34.38))
    >>> int(deep.max()), int(xoc.match_labels(deep, whole).max())
    (5, 11)
    """
    for name, argument in (("labels", labels), ("reference", reference)):
        if not isinstance(argument, xr.DataArray):
            raise InputError(
                f"{name} must be a DataArray from cluster(), with its attrs."
            )
    if len({made_by(labels), made_by(reference)} - {None}) > 1:
        raise InputError(
            f"labels came from .{made_by(labels)}, and reference from "
            f".{made_by(reference)}. Match results of one method; or, to treat one's "
            "numbers as your own, clear its attrs."
        )
    if "flag_meanings" in labels.attrs:
        raise InputError("Water masses are matched by name already; see flag_meanings.")
    values = as_integers(labels.variable).values.copy()
    figures: dict[str, Any]
    if any(map(_has_layers, (labels, reference))):
        numbers, figures = _paired_by_salinity(labels, reference, tolerance)
    else:
        numbers, figures = paired_by_area(labels.copy(data=values), reference)
    if values.max(initial=-1) >= len(numbers):
        raise InputError(
            f"labels reach {values.max()}, but were made with {len(numbers)} layers. "
            "Pass them as cluster() returned them."
        )
    values[values >= 0] = numbers[values[values >= 0]]
    matching = {
        "tolerance": figures.pop("tolerance", None),
        "reference": parameters_of(reference),
    }
    history = labels.attrs.get("history", "")
    attrs = labels.attrs | figures
    attrs["history"] = f"{history}\nxocluster {__version__}: match_labels".strip()
    parameters = parameters_of(labels) | {"matched": matching}
    attrs["xocluster_parameters"] = json.dumps(parameters)
    if PARENT_ATTRIBUTE in attrs and len(used := np.flatnonzero(numbers >= 0)):
        attrs[PARENT_ATTRIBUTE] = moved = np.full(numbers.max() + 1, np.int32(-1))
        moved[numbers[used]] = np.atleast_1d(labels.attrs[PARENT_ATTRIBUTE])[used]
    coords = coordinates_on(labels, labels.dims) | recorded_places(labels)
    return xr.DataArray(values, coords, labels.dims, labels.name, attrs)


def _has_layers(labels: xr.DataArray) -> bool:
    return SALINITY_ATTRIBUTE in labels.attrs or made_by(labels) == "staircase"


def _paired_by_salinity(
    labels: xr.DataArray, reference: xr.DataArray, tolerance: float | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """The new number of each layer, and the attrs that the result needs.

    A reference that was itself matched also stands for the layers that it lacked.
    """
    salinity, rises = _layers("labels", labels, "")
    is_chained = CHAIN_PREFIX + SALINITY_ATTRIBUTE in reference.attrs
    reference_salinity, reference_rises = _layers(
        "reference", reference, CHAIN_PREFIX * is_chained
    )
    if tolerance is None:
        rising = pd.Series(reference_salinity).dropna().sort_values()
        steps = rising.groupby(reference_rises[rising.index]).diff().dropna()
        tolerance = float(steps.median()) / 2 if len(steps) else 0.0
    else:
        tolerance = positive_number("tolerance", tolerance)
    distance = np.abs(salinity[:, None] - reference_salinity)
    are_opposed = rises[:, None] + reference_rises == 1
    rows, columns = np.nonzero((distance <= tolerance) & ~are_opposed)
    # Squared, so that two layers never swap partners at equal cost.
    gains = tolerance**2 - distance[rows, columns] ** 2
    numbers, chosen = _paired(
        rows, columns, gains, ~np.isnan(salinity), len(reference_salinity)
    )
    attrs: dict[str, Any] = {"n_matched": int(chosen.sum()), "tolerance": tolerance}
    if chosen.any():
        # Layers that are absent for a while drift with the others.
        reference_salinity = reference_salinity + np.median(
            salinity[rows[chosen]] - reference_salinity[columns[chosen]]
        )
    used = np.flatnonzero(numbers >= 0)
    n_numbers = numbers.max(initial=-1) + 1
    for key, values, earlier, unused in (
        (SALINITY_ATTRIBUTE, salinity, reference_salinity, np.nan),
        (RISING_ATTRIBUTE, rises, reference_rises, np.int8(UNKNOWN)),
    ):
        if n_numbers:
            attrs[key] = np.full(n_numbers, unused)
            attrs[key][numbers[used]] = values[used]
        if n_all := max(n_numbers, len(earlier)):
            attrs[CHAIN_PREFIX + key] = chain = np.full(n_all, unused)
            chain[: len(earlier)], chain[numbers[used]] = earlier, values[used]
    return numbers, attrs


def _layers(
    option: str, labels: xr.DataArray, prefix: str
) -> tuple[np.ndarray, np.ndarray]:
    """By number: each layer's salinity, and whether salinity rises there."""
    attrs = labels.attrs
    if prefix + SALINITY_ATTRIBUTE in attrs or attrs.get("n_clusters") == 0:
        salinity = np.array(attrs.get(prefix + SALINITY_ATTRIBUTE, []), float, ndmin=1)
        rises = attrs.get(prefix + RISING_ATTRIBUTE, np.full(len(salinity), UNKNOWN))
        return salinity, np.array(rises, np.int8, ndmin=1)
    raise InputError(
        f"{option} must be a DataArray from staircase.cluster, with its attrs: layers "
        f"are matched by attrs[{SALINITY_ATTRIBUTE!r}]."
    )


def paired_by_area(
    labels: xr.DataArray, reference: xr.DataArray
) -> tuple[np.ndarray, dict[str, Any]]:
    values = labels.values
    reference_values = regridded(
        reference, labels.to_dataset(name="labels"), labels.sizes
    ).values
    both = (values >= 0) & (reference_values >= 0)
    if not both.any():
        raise InputError(
            "No place is in a cluster in both, so there is nothing to match by."
        )
    areas = pd.Series(_area_weights(labels).values[both])
    shared = areas.groupby([values[both], reference_values[both]]).sum()
    rows, columns = (shared.index.get_level_values(n).to_numpy() for n in (0, 1))
    is_used = np.bincount(values[values >= 0]) > 0
    n_reference = int(reference.max()) + 1
    numbers, chosen = _paired(rows, columns, shared.to_numpy(), is_used, n_reference)
    overlap = round(float(shared[chosen].sum() / shared.sum()), 12)
    return numbers, {"n_matched": int(chosen.sum()), "overlap": overlap}


def _paired(
    firsts: np.ndarray,
    seconds: np.ndarray,
    gains: np.ndarray,
    is_used: np.ndarray,
    n_reference: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose one to one among the candidate pairs, for the greatest total gain.

    A pair is one of the labels' clusters, in `firsts`, and one of the reference's, in
    `seconds`. Returns each cluster's new number (−1 if unused), and the pairs chosen.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows = np.flatnonzero(is_used)
    # The solver can cycle on fractions, so costs are whole. Having no match costs most.
    worth = np.ceil(gains / (gains.max(initial=0) or 1) * GAIN_STEPS).clip(1)
    costs = np.r_[GAIN_STEPS + 1 - worth, np.full(len(rows), GAIN_STEPS + 1)]
    single = np.arange(len(rows))
    edges = np.array(
        [
            np.r_[np.searchsorted(rows, firsts), single],
            np.r_[seconds, n_reference + single],
        ],
        np.int32,
    )
    graph = csr_array((costs, tuple(edges)), (len(rows), n_reference + len(rows)))
    numbers = np.full(len(is_used), -1, dtype=np.int32)
    if len(rows):
        numbers[rows] = min_weight_full_bipartite_matching(graph)[1]
    is_single = numbers >= n_reference
    numbers[is_single] = n_reference + np.arange(is_single.sum())
    return numbers, numbers[firsts] == seconds


def _resolver(ds: xr.Dataset, sizes: Mapping[Hashable, int]) -> Resolver:
    """One that looks for coordinates on `sizes` alone."""
    return Resolver(
        ds.drop_dims(set(ds.dims) - set(sizes)), ["latitude"], None, dims=tuple(sizes)
    )


def _positions(ds: xr.Dataset, sizes: Mapping[Hashable, int]) -> np.ndarray | None:
    """A unit vector for each cell; None unless its place tells it from the others."""
    resolver = _resolver(ds, sizes)
    north, east = resolver.optional("latitude"), resolver.optional("longitude")
    if north is None or east is None:
        return None
    if any(
        size > 1 and dim not in north.dims + east.dims for dim, size in sizes.items()
    ):
        return None
    return unit_vectors(
        *(degrees.set_dims(dict(sizes)).values for degrees in (north, east))
    )


def _area_weights(labels: xr.DataArray) -> xr.Variable:
    """Each cell's area if the labels lie on a grid, else 1."""
    grid = find_grid(_resolver(labels.to_dataset(name="labels"), labels.sizes))
    return (grid.areas if grid else xr.Variable((), 1.0)).set_dims(dict(labels.sizes))


def regridded(
    labels: xr.DataArray, ds: xr.Dataset, sizes: Mapping[Hashable, int]
) -> xr.Variable:
    """`labels` on the cells of `ds`; not analysed on their land, or off their grid."""
    values = as_integers(labels.variable)
    source = _positions(labels.to_dataset(name="labels"), labels.sizes)
    target = _positions(ds, sizes)
    is_list = labels.ndim == 1 and source is not None
    if set(labels.dims) == set(sizes):
        # Labels without places cannot be regridded, so a failure to align them stands.
        is_alike = dict(labels.sizes) == dict(sizes) and (
            source is None or target is None
        )
        with suppress(*() if is_alike else (InputError,)):
            in_order = aligned(ds, "labels", labels, sizes)
            in_order = as_integers(in_order).transpose(*sizes)
            is_indexed = set(sizes) <= set(labels.indexes) & set(ds.indexes)
            if is_indexed or source is None or target is None:
                return in_order
            turned = source.transpose(*map(labels.get_axis_num, sizes), -1)
            if np.allclose(turned, target, atol=1e-6, equal_nan=True):
                return in_order
    if is_list and len(np.unique(np.asarray(source), axis=0)) < labels.size:
        raise InputError(
            "Some records share a position, so labels cannot be carried by place. Put "
            "both in the same order."
        )
    if source is None or target is None:
        raise InputError(
            f"The labels lie on {dict(labels.sizes)}, which does not belong to these "
            f"samples, on {dict(sizes)}. To be carried from one to the other, both "
            "must be maps with latitude and longitude."
        )
    return xr.Variable(
        tuple(sizes), _nearest(values.values.ravel(), source.reshape(-1, 3), target)
    )


def _nearest(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    tree, known = place_tree(source)
    carried = np.full(target.shape[:-1], NOT_ANALYSED, np.int32)
    placed = ~np.isnan(target).any(axis=-1)
    distance, nearest = tree.query(target[placed])
    step = tree.query(tree.data, [min(NEIGHBOURS + 1, tree.n)])[0].max()
    carried[placed] = np.where(distance <= step, values[known[nearest]], NOT_ANALYSED)
    return carried
