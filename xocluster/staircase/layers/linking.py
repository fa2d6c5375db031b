"""From profiles to their steps, and to labelled layers by either method."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.geometry import EARTH_RADIUS, Profiles, unit_vectors
from xocluster.results import (
    NOISE,
    NOT_ANALYSED,
    RISING_ATTRIBUTE,
    SALINITY_ATTRIBUTE,
    look_up,
    make_labels,
    provenance,
)
from xocluster.staircase.hdbscan_route import by_hdbscan
from xocluster.staircase.hydrography import (
    COHERENT_KM,
    SALINITY,
    Found,
    _chosen,
    read_hydrography,
    report_left_out,
    require_in_range,
    warn_if_incoherent,
)
from xocluster.staircase.layers.casts import (
    WAYS,
    Casts,
    as_up_casts_see,
    describe_casts,
)
from xocluster.staircase.layers.peaks import (
    BACKGROUND,
    REACH,
    STRAY_SHARE,
    WIDTHS,
    Axis,
    Coverage,
    find_crowds,
    find_peaks,
    layers_at,
    merged,
    nearest,
    neighbours_agree,
    shifted,
    smoothed,
)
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


# Steps are in different waters if they are cells of this size apart, with none between.
WATER_CELL = {"salinity": 60, "temperature": 0.5}  # units, K
CELL_KM = 100


class Links(NamedTuple):
    """What is found for each step."""

    layer: np.ndarray  # numbered in no order
    salinity: np.ndarray  # once shifted
    is_unlike: np.ndarray  # its instrument's layers are not those of the others


def link_steps(steps: Steps, casts: Casts, is_chosen: np.ndarray) -> Links:
    """Shift the profiles, find the layers, and give the chosen steps their own."""
    layer, salinity = np.full(len(steps), NOISE), steps["salinity"].copy()
    is_unlike = np.zeros(len(steps), dtype=bool)
    rows = _rows(steps, casts)[is_chosen].query("place >= 0")
    rows = rows.sort_values(["place", "top"])
    if len(casts.in_order) == 1:
        layer[rows.index] = np.arange(len(rows))
    elif len(rows):
        coverage = Coverage.of(steps.profiles, casts)
        for _, water in rows.groupby([_regions(steps.profiles, rows), _waters(rows)]):
            water = _with_layers(water, coverage)
            found = water["layer"].to_numpy()
            layer[water.index] = np.where(found < 0, NOISE, found + layer.max() + 1)
            salinity[water.index] = water["shifted"] * casts.unit
            is_unlike[water.index] = water["unlike"]
    # A repeated profile is no further evidence, and takes its original's layers.
    starts = steps.starts[:-1]
    same = np.arange(len(steps)) + (starts[casts.original] - starts)[steps["profile"]]
    return Links(np.where(is_chosen, layer[same], NOISE), salinity[same], is_unlike)


def _rows(steps: Steps, casts: Casts) -> pd.DataFrame:
    """The steps, each with its profile's ``place`` in order; −1 if that is a repeat."""
    place = np.full(len(steps.profiles), -1)
    place[casts.in_order] = np.arange(len(casts.in_order))
    rows, profile = steps.rows, steps["profile"]
    jump = rows["salinity"].diff(-1).abs().where(rows["is_linked"]) / casts.unit
    return rows[["profile", "top", "temperature", "is_linked", "is_rising"]].assign(
        salinity=rows["salinity"] / casts.unit,
        least_jump=np.fmin(jump, jump.shift()),
        thickness=rows["bottom"] - rows["top"],
        place=place[profile],
        instrument=casts.instrument[profile],
        way=(casts.way + len(WAYS) * casts.instrument)[profile],
    )


def _regions(profiles: Profiles, rows: pd.DataFrame) -> np.ndarray:
    """A number for each group of profiles that is too far from the rest to share."""
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    north, east = profiles.stamp("latitude"), profiles.stamp("longitude")
    if north is None or east is None:
        return np.zeros(len(rows))
    vectors = unit_vectors(north.values, east.values)[rows["profile"]]
    places = pd.DataFrame(vectors * EARTH_RADIUS / 1000).ffill().bfill().fillna(0)
    cell, cells = pd.MultiIndex.from_frame(places // CELL_KM * CELL_KM).factorize()
    tree = KDTree(cells.tolist())
    near = tree.sparse_distance_matrix(tree, COHERENT_KM, output_type="coo_matrix")
    return connected_components(near)[1][cell]


def _waters(rows: pd.DataFrame) -> np.ndarray:
    """A number for each separate staircase, as above and below a salinity maximum."""
    from scipy.ndimage import label

    cells = [2 * rows["is_rising"].to_numpy(np.int64)]
    for name, size in WATER_CELL.items():
        distinct, inverse = np.unique(rows[name] // size, return_inverse=True)
        closed_up = np.r_[0, np.diff(distinct).clip(max=2).cumsum()]
        cells.append(closed_up.astype(np.int64)[inverse])
    is_held = np.zeros([each.max() + 1 for each in cells], dtype=bool)
    is_held[tuple(cells)] = True
    return label(is_held, np.ones((3, 3, 3)))[0][tuple(cells)]


def _with_layers(rows: pd.DataFrame, coverage: Coverage) -> pd.DataFrame:
    """The steps of one water, ``shifted``, and with their ``layer``."""
    instruments = []
    for _, own in rows.groupby("instrument"):
        own = own.assign(shifted=own["salinity"], layer=NOISE, unlike=False)
        if neighbours_agree(own):
            own["shifted"] = shifted(own)
            own["layer"] = layers_at(find_peaks(own, coverage.by(own)), own)
        instruments.append(own)
    rows = pd.concat(instruments)
    return joined(rows, coverage) if len(instruments) > 1 else rows


ROUNDS = 3
INSTRUMENT_WORTH = 120  # steps, against the stiffness of its shift
# Unrelated staircases of n layers can be made to correlate at up to this over √n.
CHANCE_LIKENESS, PLAIN_LIKENESS = 2.7, 0.8
# Instruments unlike the rest keep their layers if they have this share of the steps.
LEAST_FAMILY = 0.2
# The share of all their profiles that a common layer needs, and that it needs if it
# makes no peak, as where it lies on another's shoulder.
COMMON_SHARE, SHOULDER_SHARE = 0.03, 0.12
TOLERANCE = 5  # between an instrument's layer and the common one, at the least


def joined(rows: pd.DataFrame, coverage: Coverage) -> pd.DataFrame:
    """The steps of several instruments, ``shifted`` again, with a common ``layer``.

    Those whose layers could not be shown to be the others' are ``unlike``.
    """
    is_layered = rows.groupby("instrument")["layer"].transform("max") >= 0
    layered, rest = rows[is_layered], rows[~is_layered]
    if not len(layered):
        if neighbours_agree(rest.assign(way=0)):
            peaks = find_peaks(rest, coverage.by(rest), COMMON_SHARE)
            return rest.assign(layer=layers_at(peaks, rest))
        return rest
    main, *others = sorted(_families(layered), key=len, reverse=True)
    least = LEAST_FAMILY * len(layered)
    if len(main) < least:  # all are unrelated
        return rows.assign(layer=NOISE, unlike=is_layered)
    parts = [_with_common_layers(main, rest, coverage)]
    for family in others:
        layer = _with_common_layers(family, rest[:0], coverage)["layer"]
        first = max(part["layer"].max() for part in parts) + 1
        layer = (layer + first).where((layer >= 0) & (len(family) >= least), NOISE)
        parts.append(family.assign(layer=layer, unlike=True))
    return pd.concat(parts)


def _families(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The steps of instruments that see the same layers, moved onto one another."""
    left = sorted((own for _, own in rows.groupby("instrument")), key=len, reverse=True)
    while left:
        laid = _aligned(left)
        yield pd.concat(left[place].assign(shifted=laid[place]) for place in laid)
        left = [own for place, own in enumerate(left) if place not in laid]


def _aligned(instruments: list[pd.DataFrame]) -> dict[int, np.ndarray]:
    """By place in the list: the first instrument's salinities, and those like them."""
    salinities = [own["shifted"].to_numpy() for own in instruments]
    n_layers = np.array([_room_for_layers(own) for own in instruments])
    axis = Axis.around(np.concatenate(salinities))
    laid = {0: salinities[0]}
    for _ in range(ROUNDS):
        counts = {key: axis.counts(each, WIDTHS[0]) for key, each in laid.items()}
        for place, own in enumerate(salinities):
            if others := [key for key in counts if key != place]:
                moved, likeness = _laid_on(
                    axis, own, np.array([counts[k] for k in others])
                )
                chance = CHANCE_LIKENESS / np.sqrt(
                    n_layers[others].clip(max=n_layers[place])
                )
                if (likeness >= chance.clip(max=PLAIN_LIKENESS)).any():
                    laid[place], counts[place] = moved, axis.counts(moved, WIDTHS[0])
        if len(laid) == 1:
            break
        # The first instrument's own error is not to use up the others' reach.
        drift = np.median([np.mean(salinities[key] - laid[key]) for key in laid])
        laid = {key: each + drift for key, each in laid.items()}
    return laid


def _room_for_layers(rows: pd.DataFrame) -> float:
    """About how many layers an instrument's steps span, weak ones included."""
    span = rows["shifted"].quantile(0.95) - rows["shifted"].quantile(0.05)
    found = rows["layer"][rows["layer"] >= 0].nunique()
    return max(found, span / (1.3 * rows["least_jump"].median()))


def _laid_on(
    axis: Axis, salinity: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An instrument's steps moved onto the `others`, and its likeness to each."""
    row, likeness = np.zeros(len(salinity), dtype=np.int64), np.ones(len(others))
    # Layers change over the years, so on a second pass the likest count the most.
    for _ in range(2):
        weights = likeness.clip(0.1) ** 2
        template = (weights / weights.sum() / others.sum(axis=1)) @ others
        template *= axis.counts(salinity, WIDTHS[0]).sum()
        scores = axis.scores(salinity, row, axis.contrast(template))
        shifts = axis.best_shifts(scores * INSTRUMENT_WORTH / len(salinity))
        moved = salinity - axis.at_steps(shifts, salinity, row)
        likeness = _likeness(axis.counts(moved, WIDTHS[0]), others)
    return moved, likeness


def _likeness(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation of the peaks in `counts` with each other's, where both reach."""
    curves = np.sqrt(np.vstack([counts, others]))
    background = smoothed(curves, BACKGROUND)
    peaks, weights = curves - background, np.sqrt(background[0] * background[1:])
    own, theirs = weights @ peaks[0] ** 2, (weights * peaks[1:] ** 2).sum(axis=1)
    return (weights * peaks[1:]) @ peaks[0] / (np.sqrt(own * theirs) + 1e-12)


def _with_common_layers(
    family: pd.DataFrame, rest: pd.DataFrame, coverage: Coverage
) -> pd.DataFrame:
    """The steps of a family, and of the `rest`, which have no layers of their own."""
    if family["instrument"].nunique() == 1 and not len(rest):
        return family
    rows = pd.concat([family, rest])
    coverage = coverage.by(family)
    peaks = find_peaks(family, coverage, COMMON_SHARE)
    is_left = (family["layer"] >= 0) & (_common_layers(peaks, family) < 0)
    if is_left.any():
        peaks = np.union1d(
            peaks, find_crowds(family[is_left], coverage, SHOULDER_SHARE)
        )
    layer = _common_layers(peaks, family)
    if len(rest):
        layer = np.r_[layer, layers_at(peaks, rest)]
    return rows.assign(layer=merged(peaks, rows, layer) if len(peaks) else NOISE)


def _common_layers(peaks: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """For each step, the peak that goes to its instrument's own layer, if any does."""
    if not len(peaks):
        return np.full(len(rows), NOISE)
    keys = ["instrument", "layer"]
    own = rows[rows["layer"] >= 0].groupby(keys)[["shifted", "least_jump"]].median()
    own["peak"] = nearest(peaks, own["shifted"].to_numpy())
    own["apart"] = np.abs(own["shifted"] - peaks[own["peak"]])
    is_near = own["apart"] <= (STRAY_SHARE * own["least_jump"]).clip(TOLERANCE, REACH)
    nearest_ones = (
        own[is_near].sort_values("apart").groupby(["instrument", "peak"]).head(1)
    )
    return rows.join(nearest_ones["peak"], on=keys)["peak"].fillna(NOISE).to_numpy(int)
