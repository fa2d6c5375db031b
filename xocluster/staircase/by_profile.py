"""The table of each layer in each profile, and of the interface below it."""

import numpy as np
import xarray as xr

from xocluster.results import SALINITY_ATTRIBUTE, as_dataset, cluster_coordinate
from xocluster.staircase.features import SALINITY, TEMPERATURE
from xocluster.staircase.interfaces import coordinates, interfaces, on_profiles
from xocluster.staircase.layers import Layers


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
