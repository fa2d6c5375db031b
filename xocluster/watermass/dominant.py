"""The dominant water mass of each sample, and the summary of those labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES, Names, Tally, as_text, coordinates_on
from xocluster.errors import InputError
from xocluster.geometry import find_stacked_grid, vertical_dim
from xocluster.parallel import Output, computed, map_blocks, streamed, summed
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    as_dataset,
    cluster_coordinate,
    described,
    described_as,
    flag_attrs,
    make_labels,
    provenance,
    take_labels,
    text_variable,
)
from xocluster.watermass.by_name import MASS_ORDER, WHOLE, GivenFractions
from xocluster.watermass.features import SALINITY, SAMPLES_AT_ONCE, THETA, Samples
from xocluster.watermass.options import METHOD


def dominant(
    ds: xr.Dataset, fractions: GivenFractions, names: Names | None = None
) -> xr.DataArray:
    """Labels, numbered in the order of the table of end members."""
    fractions.require_all_masses()
    fractions = fractions.streamed()
    masses, sizes = fractions.masses, fractions.sample_sizes(ds)
    fraction, poor_fit = fractions.on(ds, sizes, names)
    is_outside = fractions.flag(ds, "outside_training", sizes)
    (labels,) = map_blocks(
        partial(_greatest, np.argsort(masses)),
        [fraction, poor_fit],
        fraction.sizes,
        [Output({}, np.int32)],
        whole=["source"],
        at_once=SAMPLES_AT_ONCE,
    )
    labels = labels.where(~is_outside, NOISE)
    attrs = {
        "long_name": "dominant water mass",
        "n_clusters": len(masses),
        **flag_attrs(masses, np.int32),
        **provenance(fractions.parameters, water_masses=masses),
    }
    # xr.concat keeps only the first's attrs, but each part's scalar coordinates.
    order = xr.Variable((), ", ".join(masses), {"long_name": "masses as numbered"})
    return make_labels(labels, ds, "dominant", attrs).assign_coords({MASS_ORDER: order})


def _greatest(
    by_name: np.ndarray, fraction: np.ndarray, poor_fit: np.ndarray
) -> list[np.ndarray]:
    """Ties go by name, so that the table's order does not settle them."""
    shares = np.fmax(fraction.T[by_name], -1)
    is_solved = (shares > -1).all(axis=0) | (shares.clip(0).sum(axis=0) >= WHOLE)
    labels = np.where(poor_fit[:, 0], NOISE, by_name[shares.argmax(axis=0)])
    return [np.where(is_solved, labels, NOT_ANALYSED)]


@dataclass(frozen=True)
class Dominance:
    """Labels joined again to their samples."""

    samples: Samples
    labels: xr.Variable
    masses: list[str]
    passed: GivenLabels


def join_dominance(ds: xr.Dataset, labels: object, names: Names | None) -> Dominance:
    """Find the variables that made `labels`, and put the labels beside them."""
    passed = take_labels(METHOD, ds, labels, names)
    masses = passed.parameters.get("water_masses")
    _require_one_numbering(passed.array, masses)
    passed = replace(passed, array=passed.array.drop_vars(MASS_ORDER, errors="ignore"))
    samples = Samples(ds, [THETA, SALINITY, *_tracers_used(passed)], passed.names)
    values = passed.on(ds, samples.sizes)
    masses = (
        masses
        or passed.array.attrs.get("flag_meanings", "").split()
        or [str(number) for number in range(int(values.max()) + 1)]
    )
    return Dominance(samples, values, masses, passed)


def _require_one_numbering(labels: xr.DataArray, masses: list[str] | None) -> None:
    orders = {", ".join(masses)} if masses else set()
    if MASS_ORDER in labels.coords:
        stated = pd.Series(labels[MASS_ORDER].values.ravel()).dropna().unique()
        orders |= {*map(as_text, stated)} - {""}
    if len(orders) > 1:
        raise InputError(
            f"The labels number their masses in different ways: {sorted(orders)}. "
            "Instead of joining labels, join the fractions, which align by name, and "
            "call cluster() on those. If the labels are of one table, and were "
            "assigned to a Dataset that held another's, call "
            f".drop_vars({MASS_ORDER!r}) on that Dataset."
        )


def _tracers_used(labels: GivenLabels) -> list[str]:
    return [name for name in labels.parameters.get("weights", ()) if name != "mass"]


def summary(dominance: Dominance) -> xr.Dataset:
    """The table along `cluster`. On a grid, cells count by their volume."""
    samples, masses = dominance.samples, dominance.masses
    incomplete = dominance.passed.parameters.get("incomplete", False)
    tracers = _tracers_used(dominance.passed)
    fields = {name: samples.tracer(name, may_be_empty=incomplete) for name in tracers}
    for name in (THETA, SALINITY, "depth"):
        if (variable := samples.resolver.optional(name)) is not None:
            fields[name] = variable
    sizes, weighting, space = _cell_sizes(samples)
    labels = streamed(xr.Dataset({"labels": dominance.labels})).variables["labels"]
    numbers, fields = np.arange(len(masses)), dict(sorted(fields.items()))
    shape = {"field": 1 + len(fields), "sum": 4, "cluster": len(masses)}
    work = partial(_sums_by_mass, len(masses))
    sums = {"all": summed(work, labels, sizes, *fields.values(), sizes=shape)}
    if weighting == "volume":
        weight = (labels == xr.Variable("cluster", numbers)) * sizes
        sums["volume"] = weight.sum([dim for dim in samples.sizes if dim in space])
    sums = computed(sums)
    (counts, totals, _, _), *of_fields = sums["all"].values
    table: dict[Any, xr.Variable] = {
        "n_samples": described(
            "cluster", counts.astype(np.int32), "samples that it dominates"
        ),
        "share": described("cluster", totals / (totals.sum() or np.nan), "its share"),
    }
    if weighting == "volume":
        table["volume"] = described_as(sums["volume"], "volume that it dominates", "m3")
    n_missing = {}
    for (name, values), (n_known, total, *powers) in zip(
        fields.items(), of_fields, strict=True
    ):
        n_missing[name] = int(counts.sum() - n_known.sum())
        mean, squares = powers / np.where(total, total, np.nan)
        attrs = QUANTITIES[name].attrs if name in QUANTITIES else values.attrs
        table[name] = xr.Variable("cluster", mean, attrs)
        table[f"{name}_std"] = described(
            "cluster",
            np.sqrt((squares - mean**2).clip(0)),
            f"standard deviation of {values.attrs['long_name']}",
            values.attrs.get("units", "1").replace("degree_C", "K"),
        )
    _report(n_missing, int(table["n_samples"].sum()), dominance.passed)
    steps = table["volume"].dims if weighting == "volume" else ()
    carried = coordinates_on(samples.resolver.ds, steps)
    coords = {k: v for k, v in carried.items() if k not in (*table, MASS_ORDER)} | {
        "cluster": cluster_coordinate(numbers, "dominant water mass"),
        "water_mass": text_variable("cluster", masses, "water mass"),
        "cluster_name": text_variable("cluster", masses, "water mass"),
    }
    attrs = {"weighted_by": weighting} | dominance.passed.provenance()
    result = as_dataset(table, coords, "Dominant water masses", attrs)
    # `cluster` holds numbers, so a second index aligns two summaries by name. It is
    # not on water_mass, which to_dataframe would then leave out.
    return result.set_xindex("cluster_name")


def _sums_by_mass(n_masses: int, *arrays: np.ndarray) -> np.ndarray:
    """From labels, weights and fields, on (field, sum, mass), with 0 as a first field.

    The sums are of 1, w, wx and wx² where x is known, so one pass gives all.
    """
    labels, weights, *fields = np.broadcast_arrays(*arrays)
    has_mass = (labels >= 0) & (labels < n_masses)
    masses, weights = labels[has_mass].astype(int), np.nan_to_num(weights[has_mass])
    sums = []
    for values in (np.zeros(len(masses)), *(field[has_mass] for field in fields)):
        is_known = ~np.isnan(values)
        w, x = weights * is_known, np.where(is_known, values, 0)
        terms = is_known, w, w * x, w * x * x
        sums.append([np.bincount(masses, term, n_masses) for term in terms])
    return np.array(sums, float)


def _report(n_missing: dict[str, int], n_labelled: int, labels: GivenLabels) -> None:
    """Say if a tracer that the labels rest on is now missing from many of them."""
    if (used := _tracers_used(labels)) and not labels.parameters.get("incomplete"):
        name = max(used, key=n_missing.__getitem__)
        cause = f"have no usable {name} for its mean (check its flags and values)"
        Tally(n_labelled).report({cause: n_missing[name]}, "labelled samples")


def _cell_sizes(samples: Samples) -> tuple[xr.Variable, str, tuple]:
    """What each sample counts for, that measure's name, and its dimensions of space."""
    resolver = samples.resolver
    measured = None if resolver.optional(THETA) is None else THETA
    grid, on_samples = find_stacked_grid(resolver, measured)
    if grid is None:
        return xr.Variable((), 1.0), "number", ()
    level = vertical_dim(grid.resolver, grid)
    if level is None or grid.resolver.layout.sizes[level] < 2:
        return on_samples(grid.areas), "area", ()
    volumes = on_samples(grid.areas * grid.thickness(level).fillna(0))
    space = on_samples(
        grid.areas * xr.Variable(level, [1] * grid.resolver.layout.sizes[level])
    ).dims
    return volumes, "volume" if grid.has_areas else "area", space
