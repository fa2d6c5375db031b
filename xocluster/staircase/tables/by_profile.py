"""Labels joined again to the profiles that they describe."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.geometry import Profiles
from xocluster.parallel import require_memory
from xocluster.results import (
    NOISE,
    RISING_ATTRIBUTE,
    SALINITY_ATTRIBUTE,
    GivenLabels,
    as_dataset,
    cluster_coordinate,
    take_labels,
)
from xocluster.staircase.anomaly import GAP_SHARE, Points, smooth
from xocluster.staircase.hydrography import SALINITY, TEMPERATURE, read_hydrography
from xocluster.staircase.layers.casts import Casts, as_up_casts_see, describe_casts
from xocluster.staircase.options import METHOD, Options
from xocluster.staircase.steps import (
    Steps,
    coordinates,
    find_steps,
    interfaces,
    on_profiles,
)

# Water between two samples of a layer is part of it, if this close to their salinity.
SAME_SALINITY = 0.005
MASKED = -3  # stands for a label that the user made NaN, which may have been any


@dataclass(frozen=True)
class Layers:
    """A label for every usable sample, and averages by layer and by profile."""

    ds: xr.Dataset
    profiles: Profiles
    labels: np.ndarray
    options: Options
    given: GivenLabels

    @cached_property
    def inside(self) -> np.ndarray:
        """The samples that lie in a layer."""
        return np.flatnonzero(self.labels >= 0)

    @cached_property
    def clusters(self) -> np.ndarray:
        """The layers' numbers, which selecting or matching may have left gaps in."""
        return np.unique(self.labels[self.inside])

    @cached_property
    def columns(self) -> np.ndarray:
        """For each sample `inside`, its layer's position in `clusters`."""
        return np.searchsorted(self.clusters, self.labels[self.inside])

    @cached_property
    def points(self) -> Points:
        """The feature space of HDBSCAN."""
        window = self.options.window
        anomaly, gradient = smooth(self.profiles, TEMPERATURE, window)
        analysed = self.labels >= NOISE
        return Points(self.profiles, window, anomaly, gradient, analysed, None)

    @property
    def are_steps(self) -> bool:
        """Whether the layers were made of whole steps."""
        return self.options.method == "steps"

    @cached_property
    def steps(self) -> Steps:
        return find_steps(self.profiles)

    @cached_property
    def casts(self) -> Casts:
        return describe_casts(self.ds, self.steps, self.given.names)

    @cached_property
    def is_trusted(self) -> np.ndarray:
        """Of the samples `inside`, those that give their layer its salinity."""
        if not self.are_steps:
            return np.ones(len(self.inside), dtype=bool)
        is_down = self.casts.is_down[self.profiles.owners[self.inside]]
        return as_up_casts_see(self.columns, is_down)

    def rises(self) -> np.ndarray:
        """Whether salinity rises through each layer's staircase; 1 if unknown."""
        stated = np.atleast_1d(self.given.array.attrs.get(RISING_ATTRIBUTE, []))
        if self.clusters.max(initial=-1) >= len(stated):
            return np.ones(len(self.clusters))
        return stated[self.clusters]

    def values(self, quantity: str) -> np.ndarray:
        """A quantity at the samples `inside`."""
        return self.profiles[quantity][self.inside]

    def grouped(self, quantity: str) -> Any:
        """pandas' groups, by layer, of a quantity."""
        chosen = self.is_trusted if quantity == SALINITY else slice(None)
        return pd.Series(self.values(quantity)[chosen]).groupby(self.columns[chosen])

    def means(self, quantity: str) -> np.ndarray:
        """Each layer's mean of a quantity."""
        return self.grouped(quantity).mean().to_numpy()

    @cached_property
    def _shape(self) -> tuple[int, int]:
        shape = (len(self.profiles), len(self.clusters))
        size = 240 * math.prod(shape)  # for all the arrays of a table
        require_memory(size, "The layers of each profile", "Select fewer profiles")
        return shape

    @cached_property
    def _cells(self) -> np.ndarray:
        """For each sample `inside`, its flat index on (profile, layer)."""
        return self.profiles.owners[self.inside] * len(self.clusters) + self.columns

    def profile_sums(self, values: np.ndarray | None) -> np.ndarray:
        """Sums on (profile, layer) of `values`, given for the samples `inside`."""
        size = math.prod(self._shape)
        return np.bincount(self._cells, values, size).reshape(self._shape)

    @cached_property
    def profile_counts(self) -> np.ndarray:
        """The number of samples on (profile, layer)."""
        return self.profile_sums(None).astype(np.int32)

    def _where_held(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.profile_counts, values, np.nan)

    def profile_means(self, quantity: str) -> np.ndarray:
        """A quantity's mean on (profile, layer); NaN where the layer is absent."""
        sums = self.profile_sums(self.values(quantity))
        return sums / self._where_held(self.profile_counts)

    @cached_property
    def profile_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last sample on (profile, layer); 0 where there is none."""
        first, last = np.zeros((2, *self._shape), dtype=np.int64)
        ends = pd.Series(self.inside).groupby(self._cells).agg(["min", "max"])
        cells = ends.index.to_numpy()
        first.flat[cells], last.flat[cells] = ends.to_numpy().T
        return first, last

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """A sample stands for the water halfway to the next, short of a gap."""
        pressure = self.profiles["pressure"]
        spacing = np.diff(pressure)
        is_joined = np.diff(self.profiles.owners) == 0
        is_joined &= spacing <= GAP_SHARE * self.options.window
        if self.are_steps:
            samples = self.steps.samples
            is_joined[samples[~np.isin(samples, self.steps["stop"] - 1)]] = True
        halves = np.r_[0, np.where(is_joined, spacing / 2, 0), 0]
        top, bottom = pressure - halves[:-1], pressure + halves[1:]
        if self.are_steps:
            top[self.steps["start"]] = self.steps["top"]
            bottom[self.steps["stop"] - 1] = self.steps["bottom"]
        return top, bottom

    def profile_extent(self) -> dict[str, np.ndarray]:
        """The top, bottom and thickness on (profile, layer); NaN where it is absent.

        They depend on a layer's own labels alone, so masking others changes nothing.
        """
        (top, bottom), (first, last) = self._edges, self.profile_ends
        order = np.argsort(self._cells, kind="stable")
        upper, lower = self.inside[order[:-1]], self.inside[order[1:]]
        breaks = np.flatnonzero(
            (np.diff(self._cells[order]) == 0) & (lower > upper + 1)
        )
        upper, lower = upper[breaks], lower[breaks]

        def between(values: np.ndarray) -> np.ndarray:
            totals = np.cumsum(values)
            return totals[lower - 1] - totals[upper]

        salinity, widths = self.profiles[SALINITY], bottom - top
        departure = between(salinity) / (lower - upper - 1)
        departure -= (salinity[upper] + salinity[lower]) / 2
        held = widths[self.inside]
        held[order[breaks]] += between(widths) * (np.abs(departure) <= SAME_SALINITY)
        return {
            "top": self._where_held(top[first]),
            "bottom": self._where_held(bottom[last]),
            "thickness": self._where_held(self.profile_sums(held)),
        }


def join_layers(ds: xr.Dataset, labels: object, names: Names | None) -> Layers:
    """Read the variables that made `labels`, and put the labels beside them."""
    given = take_labels(METHOD, ds, labels, names)
    profiles, used = read_hydrography(ds, given.names)
    known = (
        replace(given, array=given.array.fillna(MASKED))
        if given.array.dtype.kind == "f"
        else given
    )
    values = known.on(ds, profiles.sample_sizes)
    profiles.tally(values >= 0).report(what="labelled samples")
    of_casts = {
        key: str(np.ravel(given.names[key])[0])
        for key in ("platform", "direction")
        if key in given.names
    }
    given = replace(given, names=used | of_casts)
    options = Options.among(given.parameters)
    return Layers(ds, profiles, profiles.gather(values), options, given)


def by_profile(layers: Layers) -> xr.Dataset:
    """The table on the profiles' own dimensions and `cluster`."""
    own = {q: layers.profile_means(q) for q in ("pressure", TEMPERATURE, SALINITY)}
    own |= {"n_points": layers.profile_counts, **layers.profile_extent()}
    below, exists = _next_layer_down(layers, own["pressure"])
    lower = {name: np.take_along_axis(own[name], below, 1) for name in own}
    own |= interfaces(own, lower, exists)
    table = on_profiles(layers.profiles, "cluster", own)
    coords = coordinates(layers.profiles) | {
        "cluster": cluster_coordinate(layers.clusters, "staircase layer")
    }
    if layers.are_steps:
        coords |= layers.casts.coordinates(layers.profiles)
    title = "Staircase layers by profile"
    return as_dataset(table, coords, title, layers.given.provenance())


def _next_layer_down(
    layers: Layers, pressure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """On (profile, layer): the next layer down, and whether one interface leads there.

    Across a step that has no label there are two, whose sum is not reported.
    """
    downward = np.argsort(pressure, axis=1, kind="stable")  # absent layers last
    below = np.empty_like(downward)
    np.put_along_axis(below, downward, np.roll(downward, -1, axis=1), axis=1)
    exists = np.take_along_axis(pressure, below, axis=1) > pressure
    steps, (first, last) = layers.steps, layers.profile_ends
    # The last step to start within the layer, and the first to end within the next.
    upper = np.searchsorted(steps["start"], last, side="right") - 1
    lower = np.searchsorted(steps["stop"], np.take_along_axis(first, below, 1), "right")
    exists &= lower <= upper + 1
    if layers.are_steps:
        return below, exists & np.r_[steps["is_linked"], False][upper]
    rank = _ranks(layers)
    return below, exists & (np.abs(rank[below] - rank) == 1)


def _ranks(layers: Layers) -> np.ndarray:
    """Each layer's place by salinity, among all that were found, masked ones too."""
    order = np.argsort(layers.means(SALINITY), kind="stable")
    found = np.atleast_1d(layers.given.array.attrs.get(SALINITY_ATTRIBUTE, []))
    # Without that attribute, numbers that run in order show by their gaps what is gone.
    choices = [layers.clusters, -layers.clusters]
    if layers.clusters.max(initial=-1) < len(found):
        choices.insert(0, np.argsort(np.argsort(found, kind="stable"))[layers.clusters])
    fitting = (ranks for ranks in choices if (np.diff(ranks[order]) > 0).all())
    return next(fitting, np.argsort(order))
