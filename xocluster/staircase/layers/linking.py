"""The default route: linking the steps of many profiles, and labelling their samples.

Each instrument's layers are found alone, and then joined to those of the others.
While they are linked, salinities are in units of `Casts.unit`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.geometry import EARTH_RADIUS, Profiles, unit_vectors
from xocluster.results import NOISE, NOT_ANALYSED, RISING_ATTRIBUTE, provenance
from xocluster.staircase.hydrography import (
    COHERENT_KM,
    SALINITY,
    is_within,
    layer_labels,
    read_hydrography,
    report_left_out,
    require_in_range,
    take_mask,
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
    Coverage,
    StepAxis,
    find_crowds,
    find_peaks,
    layers_at,
    merge_drifted,
    nearest,
    neighbours_agree,
    shifted_salinities,
    smoothed,
)
from xocluster.staircase.options import Options
from xocluster.staircase.steps import Steps, find_steps

COARSEST_ROUNDING = 3  # units; with coarser rounding, each salinity would be a peak
ADVICE = "If they are several deployments, number those in a 'platform' coordinate"
MOST_NAMED = 10  # instruments in a warning
# Steps are in different waters if they are cells of this size apart, with none between.
WATER_CELL = {"salinity": 60, "temperature": 0.5}  # units, K
CELL_KM = 100  # positions are rounded to this, to find the regions

ROUNDS = 3  # of laying the instruments on one another
INSTRUMENT_WORTH = 120  # steps, against the stiffness of its shift
# Unrelated staircases of n layers can be made to correlate at up to this over √n.
CHANCE_LIKENESS = 2.7
PLAIN_LIKENESS = 0.8  # a correlation that is enough, however few the layers
# Instruments unlike the rest keep their layers if they have this share of the steps.
LEAST_FAMILY = 0.2
COMMON_SHARE = 0.03  # of all their profiles, that must hold a common layer
SHOULDER_SHARE = 0.12  # the same for one that makes no peak, as on another's shoulder
LEAST_TOLERANCE = 5  # units between an instrument's layer and the common one


def by_steps(
    ds: xr.Dataset,
    options: Options,
    mask: xr.DataArray | str | None,
    names: Names | None,
) -> xr.DataArray:
    """Label every sample of a step with that step's layer."""
    profiles, used = read_hydrography(ds, names)
    in_mask, mask_name = take_mask(ds, mask, profiles)
    span = options.salinity_range or (-np.inf, np.inf)
    if options.salinity_range and len(profiles[SALINITY]):
        require_in_range(profiles[SALINITY], span)
    steps = find_steps(profiles)
    casts = describe_casts(ds, steps, names)
    is_analysed = _analysed(steps, casts, options, in_mask)
    is_chosen = steps.means(is_analysed) > 0.5
    links = link_steps(steps, casts, is_chosen)
    layers = _layer_table(steps, casts, links.layer, is_analysed)
    layers = layers[layers["salinity"].between(*span)].sort_values("salinity")
    layer = layers.index.get_indexer(links.layer)

    is_inside = is_within(profiles[SALINITY], span)
    labels = np.where(is_inside, np.int32(NOISE), np.int32(NOT_ANALYSED))
    in_layer = steps.spread(layer >= 0)
    labels[steps.samples[in_layer]] = steps.spread(layer)[in_layer]
    labels[~is_analysed] = NOT_ANALYSED

    n_steps = int(np.sum((layer >= 0) | is_chosen & is_within(steps["salinity"], span)))
    if links.is_unlike.any():
        warn(_unlike(casts, steps["profile"][links.is_unlike]))
    elif not len(layers):
        warn(_no_layers(len(steps), n_steps))
    elif "platform" not in casts.names:
        warn_if_incoherent(profiles, np.unique(steps["profile"][layer >= 0]), ADVICE)
    # HDBSCAN's options are recorded as None, so that the record can repeat the call.
    resolved = {"method": options.method, "salinity_range": options.salinity_range}
    attrs: dict[str, Any] = {
        "noise_fraction": pd.Series(labels[labels >= NOISE] == NOISE).mean(),
        "n_steps": n_steps,
        "n_steps_in_layers": int(np.count_nonzero(layer >= 0)),
        **provenance(resolved, mask=mask_name, names=used | casts.names),
    }
    if len(layers):
        attrs[RISING_ATTRIBUTE] = layers["is_rising"].to_numpy(np.int8)
    return layer_labels(ds, profiles, labels, layers["salinity"].to_numpy(), attrs)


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


class Links(NamedTuple):
    """For each step, its layer and how it was linked."""

    layer: np.ndarray  # numbered in no order
    salinity: np.ndarray  # once shifted
    is_unlike: np.ndarray  # its instrument's layers are not those of the others


def link_steps(steps: Steps, casts: Casts, is_chosen: np.ndarray) -> Links:
    """Shift the profiles, find the layers, and give each chosen step its layer."""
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
            numbers = water["layer"].to_numpy()
            layer[water.index] = np.where(numbers < 0, NOISE, numbers + layer.max() + 1)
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
    is_held = np.zeros([cell.max() + 1 for cell in cells], dtype=bool)
    is_held[tuple(cells)] = True
    return label(is_held, np.ones((3, 3, 3)))[0][tuple(cells)]


def _with_layers(rows: pd.DataFrame, coverage: Coverage) -> pd.DataFrame:
    """The steps of one water, ``shifted``, and with their ``layer``."""
    instruments = []
    for _, record in rows.groupby("instrument"):
        record = record.assign(shifted=record["salinity"], layer=NOISE, unlike=False)
        if neighbours_agree(record):
            record["shifted"] = shifted_salinities(record)
            record["layer"] = layers_at(find_peaks(record, coverage.by(record)), record)
        instruments.append(record)
    rows = pd.concat(instruments)
    return _join_instruments(rows, coverage) if len(instruments) > 1 else rows


def _join_instruments(rows: pd.DataFrame, coverage: Coverage) -> pd.DataFrame:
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
    left = sorted(
        (record for _, record in rows.groupby("instrument")), key=len, reverse=True
    )
    while left:
        laid = _aligned(left)
        yield pd.concat(left[place].assign(shifted=laid[place]) for place in laid)
        left = [record for place, record in enumerate(left) if place not in laid]


def _aligned(records: list[pd.DataFrame]) -> dict[int, np.ndarray]:
    """By index: the shifted salinities of the first record, and of those like it."""
    salinities = [record["shifted"].to_numpy() for record in records]
    n_layers = np.array([_room_for_layers(record) for record in records])
    axis = StepAxis.around(np.concatenate(salinities))
    laid = {0: salinities[0]}
    for _ in range(ROUNDS):
        counts = {key: axis.counts(laid[key], WIDTHS[0]) for key in laid}
        for place, salinity in enumerate(salinities):
            if others := [key for key in counts if key != place]:
                templates = np.array([counts[key] for key in others])
                moved, likeness = _laid_on(axis, salinity, templates)
                n_shared = n_layers[others].clip(max=n_layers[place])
                chance = CHANCE_LIKENESS / np.sqrt(n_shared)
                if (likeness >= chance.clip(max=PLAIN_LIKENESS)).any():
                    laid[place], counts[place] = moved, axis.counts(moved, WIDTHS[0])
        if len(laid) == 1:
            break
        # Recentre, or the first instrument's offset would use up the others' reach.
        drift = np.median([np.mean(salinities[key] - laid[key]) for key in laid])
        laid = {key: laid[key] + drift for key in laid}
    return laid


def _room_for_layers(rows: pd.DataFrame) -> float:
    """About how many layers an instrument's steps span, weak ones included."""
    span = rows["shifted"].quantile(0.95) - rows["shifted"].quantile(0.05)
    n_layers = rows["layer"][rows["layer"] >= 0].nunique()
    return max(n_layers, span / (1.3 * rows["least_jump"].median()))


def _laid_on(
    axis: StepAxis, salinity: np.ndarray, others: np.ndarray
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
    power = (weights @ peaks[0] ** 2) * (weights * peaks[1:] ** 2).sum(axis=1)
    return (weights * peaks[1:]) @ peaks[0] / (np.sqrt(power) + 1e-12)


def _with_common_layers(
    family: pd.DataFrame, rest: pd.DataFrame, coverage: Coverage
) -> pd.DataFrame:
    """The steps of a family, and of the `rest`, whose instruments show no layers."""
    if family["instrument"].nunique() == 1 and not len(rest):
        return family
    rows = pd.concat([family, rest])
    coverage = coverage.by(family)
    peaks = find_peaks(family, coverage, COMMON_SHARE)
    is_left = (family["layer"] >= 0) & (_common_layers(peaks, family) < 0)
    if is_left.any():
        shoulders = find_crowds(family[is_left], coverage, SHOULDER_SHARE)
        peaks = np.union1d(peaks, shoulders)
    layer = _common_layers(peaks, family)
    if len(rest):
        layer = np.r_[layer, layers_at(peaks, rest)]
    return rows.assign(layer=merge_drifted(peaks, rows, layer) if len(peaks) else NOISE)


def _common_layers(peaks: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """For each step, the common peak that matches its instrument's layer, if any."""
    if not len(peaks):
        return np.full(len(rows), NOISE)
    keys = ["instrument", "layer"]
    layers = rows[rows["layer"] >= 0].groupby(keys)[["shifted", "least_jump"]].median()
    layers["peak"] = nearest(peaks, layers["shifted"].to_numpy())
    layers["apart"] = np.abs(layers["shifted"] - peaks[layers["peak"]])
    tolerance = (STRAY_SHARE * layers["least_jump"]).clip(LEAST_TOLERANCE, REACH)
    near = layers[layers["apart"] <= tolerance].sort_values("apart")
    matches = near.groupby(["instrument", "peak"]).head(1)
    return rows.join(matches["peak"], on=keys)["peak"].fillna(NOISE).to_numpy(int)
