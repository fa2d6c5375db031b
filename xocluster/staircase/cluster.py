"""From profiles to their steps, and to labelled layers by either method."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.geometry import Profiles
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    RISING_ATTRIBUTE,
    SALINITY_ATTRIBUTE,
    aligned,
    look_up,
    make_labels,
    provenance,
)
from xocluster.staircase.casts import Casts, as_up_casts_see, describe_casts
from xocluster.staircase.features import (
    SALINITY,
    Found,
    read_hydrography,
    report_left_out,
    require_in_range,
    warn_if_incoherent,
)
from xocluster.staircase.hdbscan_route import by_hdbscan
from xocluster.staircase.linking import link_steps
from xocluster.staircase.options import Options
from xocluster.staircase.steps import Steps, find_steps, step_table

# Salinities that are rounded more coarsely would each be a peak, in `Casts.unit`.
COARSEST_ROUNDING = 3
ADVICE = "If they are several deployments, number those in a 'platform' coordinate"
MOST_NAMED = 10


def steps(ds: xr.Dataset, names: Names | None) -> xr.Dataset:
    """The table of every profile's steps."""
    profiles, used = read_hydrography(ds, names)
    found = find_steps(profiles)
    report_left_out(profiles, None, None, found.left_out())
    casts = describe_casts(ds, found, names)
    attrs = provenance({"names": used | casts.names})
    return step_table(found, casts.coordinates(profiles), attrs)


def cluster(
    ds: xr.Dataset,
    options: Options,
    mask: xr.DataArray | str | None,
    names: Names | None,
) -> xr.DataArray:
    """Label the layers."""
    profiles, used = read_hydrography(ds, names)
    chosen = None
    if mask is not None:
        mask = look_up(ds, "mask", mask)
        chosen = _chosen(ds, mask, profiles)
    if options.method == "hdbscan":
        found = by_hdbscan(profiles, options, chosen)
    else:
        found = _by_steps(ds, profiles, options, chosen, names)
    parameters = found.parameters | {
        "mask": None if mask is None else str(mask.name or "unnamed"),
        "names": used | found.parameters.get("names", {}),
    }
    attrs: dict[str, Any] = {
        "long_name": "staircase layer",
        "n_clusters": len(found.salinities),
        **found.attrs,
        **provenance(options, parameters),
    }
    if len(found.salinities):
        attrs[SALINITY_ATTRIBUTE] = found.salinities
    return make_labels(profiles.scatter(found.labels, NOT_ANALYSED), ds, "layer", attrs)


def _chosen(ds: xr.Dataset, mask: xr.DataArray, profiles: Profiles) -> xr.Variable:
    given = aligned(ds, "mask", mask, profiles.sample_sizes).compute()
    values = profiles.gather(given)
    if (
        values.dtype.kind not in "bfiu"
        or not np.isin(np.nan_to_num(values), (0, 1)).all()
    ):
        raise InputError(
            "mask must be true (or 1) at the points to cluster and false (or 0) "
            "elsewhere. To make one from labels, compare them: labels >= 0."
        )
    if not (values == 1).any():
        raise InputError("mask is false at every usable sample, so none is clustered.")
    return given == 1


def _by_steps(
    ds: xr.Dataset,
    profiles: Profiles,
    options: Options,
    mask: xr.Variable | None,
    names: Names | None,
) -> Found:
    low, high = options.salinity_range or (-np.inf, np.inf)
    if options.salinity_range and len(profiles[SALINITY]):
        require_in_range(profiles[SALINITY], options.salinity_range)
    steps = find_steps(profiles)
    casts = describe_casts(ds, steps, names)
    is_analysed = _analysed(steps, casts, options, mask)
    is_chosen = steps.means(is_analysed) > 0.5
    links = link_steps(steps, casts, is_chosen)
    found = _layer_table(steps, casts, links.layer, is_analysed)
    layers = found[found["salinity"].between(low, high)].sort_values("salinity")
    layer = layers.index.get_indexer(links.layer)

    is_inside = (profiles[SALINITY] >= low) & (profiles[SALINITY] <= high)
    labels = np.where(is_inside, np.int32(NOISE), np.int32(NOT_ANALYSED))
    in_layer = steps.spread(layer >= 0)
    labels[steps.samples[in_layer]] = steps.spread(layer)[in_layer]
    labels[~is_analysed] = NOT_ANALYSED

    is_counted = (layer >= 0) | is_chosen & steps.rows["salinity"].between(low, high)
    n_steps = int(is_counted.sum())
    if links.is_unlike.any():
        warn(_unlike(casts, steps["profile"][links.is_unlike]))
    elif not len(layers):
        warn(_no_layers(len(steps), n_steps))
    elif "platform" not in casts.names:
        warn_if_incoherent(profiles, np.unique(steps["profile"][layer >= 0]), ADVICE)
    attrs: dict[str, Any] = {
        "noise_fraction": pd.Series(labels[labels >= NOISE] == NOISE).mean(),
        "n_steps": n_steps,
        "n_steps_in_layers": int(np.count_nonzero(layer >= 0)),
    }
    if len(layers):
        attrs[RISING_ATTRIBUTE] = layers["is_rising"].to_numpy(np.int8)
    parameters = options.recorded("method salinity_range") | {"names": casts.names}
    return Found(labels, layers["salinity"].to_numpy(), attrs, parameters)


def _analysed(
    steps: Steps, casts: Casts, options: Options, mask: xr.Variable | None
) -> np.ndarray:
    """The samples that are in any `mask` and can be used; the rest are reported."""
    is_lost, cause = _too_rounded(steps, casts)
    lost = {cause: is_lost, **steps.left_out()}
    report_left_out(steps.profiles, options.salinity_range, mask, lost)
    is_usable = ~np.any([*lost.values()], axis=0)
    return is_usable if mask is None else is_usable & steps.profiles.gather(mask)


def _too_rounded(steps: Steps, casts: Casts) -> tuple[np.ndarray, str]:
    """The samples of profiles whose salinity is too coarse to link, and why."""
    rounding = steps["salinity_rounding"]
    is_coarse = (rounding > COARSEST_ROUNDING * casts.unit) & (len(casts.in_order) > 1)
    cause = (
        f"have their salinity rounded to {rounding.max(initial=0):.2g}, which is too "
        "coarse to tell layers apart (use more decimals, or call steps() instead)"
    )
    if len(steps) and is_coarse.all():
        raise InputError(f"The profiles {cause}.")
    is_lost = np.bincount(steps["profile"], is_coarse, len(steps.profiles)) > 0
    return np.repeat(is_lost, np.diff(steps.profiles.offsets)), cause


def _layer_table(
    steps: Steps, casts: Casts, layer: np.ndarray, is_analysed: np.ndarray
) -> pd.DataFrame:
    """By layer: its mean salinity, and whether salinity rises through it."""
    held = steps.spread(layer >= 0) & is_analysed[steps.samples]
    samples, layers = steps.samples[held], steps.spread(layer)[held]
    seen = as_up_casts_see(layers, casts.is_down[steps.profiles.owners[samples]])
    salinity = pd.Series(steps.profiles[SALINITY][samples[seen]]).groupby(layers[seen])
    is_rising = steps.rows["is_rising"].groupby(layer).first()
    return salinity.mean().to_frame("salinity").join(is_rising)


def _unlike(casts: Casts, profiles: np.ndarray) -> str:
    named = casts.platforms[np.unique(casts.instrument[profiles])]
    listed = ", ".join(named[:MOST_NAMED]) + ", …" * (len(named) > MOST_NAMED)
    return (
        f"The layers of {casts.names['platform']} {listed} match those of the other "
        "instruments no better than by chance, so they share no numbers, and have none "
        "if they are a small part of the data. Cluster them alone, or add deployments "
        "from the years between."
    )


def _no_layers(n_found: int, n_steps: int) -> str:
    if not n_found:
        return (
            "No staircase: no profile has three mixed layers in a row. To be seen, "
            "each must span two samples, and differ from the next by 20 times the "
            "noise in temperature."
        )
    if not n_steps:
        return (
            f"None of the {n_found:,} steps lies within salinity_range and mask, so "
            "there are no layers. staircase.steps() lists the steps."
        )
    return (
        f"The profiles hold {n_steps:,} steps, but too few of them share any one "
        "salinity, so there are no layers. staircase.steps() lists the steps."
    )
