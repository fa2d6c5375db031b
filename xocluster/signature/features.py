"""From profiles to rows of features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import xarray as xr

from xocluster.cf import MOST_LEFT_OUT, Names, Tally
from xocluster.geometry import RESULT, Columns
from xocluster.parallel import (
    is_lazy,
    reduced,
    require_memory,
    stays_lazy,
)
from xocluster.results import provenance, selectable
from xocluster.signature.channels import find_columns
from xocluster.signature.kernels.lie import log_signatures
from xocluster.signature.options import OF_FEATURES, Options
from xocluster.signature.ranges import covered, extents, limits_of

STATUSES = ("usable", "no_data", "starts_too_deep", "too_shallow", "large_gap")
# A profile's row holds its status, its extent in pressure, and then its features.
STATUS, EXTENT, HEAD = 0, slice(1, 3), 3


def rows_of(
    bases: Sequence[str],
    on_levels: bool,
    options: Options,
    pressure: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """A row for each profile, with its features in each of `bases`."""
    from xocluster.signature.kernels import paths

    limits = paths.Limits(*options.span, *limits_of(options, on_levels))
    points, ends, statuses, extent = paths.cut_paths(pressure, values, offsets, limits)
    ends, found = np.unique(ends), {}  # a rejected profile has no points
    if "levels" in bases:
        levels = paths.on_levels(points, ends, options.levels)
        found["levels"] = levels.reshape(len(levels), math.prod(levels.shape[1:]))
    if {"signature", "log"} & set(bases):
        origin, unit = options.scaling
        points -= origin
        points /= unit
        last = points[ends[1:] - 1, 1:]
        signatures = ENGINES[options.engine](points, ends, options.order)
        found["signature"] = np.hstack([last, signatures])
    if "log" in bases:
        logs = log_signatures(signatures, options.letters, options.order)
        found["log"] = np.hstack([last, logs])
    usable = np.hstack([found[basis] for basis in bases])
    rows = np.full((len(statuses), HEAD + usable.shape[1]), np.nan)
    rows[:, STATUS], rows[:, EXTENT] = statuses, extent
    rows[statuses == paths.USABLE, HEAD:] = usable
    return rows


def map_rows(columns: Columns, options: Options, bases: Sequence[str]) -> xr.Variable:
    """`rows_of` for all the profiles. Without a range, it is found first, as lazily."""
    width = HEAD + sum(len(options.terms(basis)) for basis in bases)
    work = partial(rows_of, tuple(bases), columns.on_levels)
    if options.pressure_range is not None:
        return columns.map(partial(work, options), width)
    settled = reduced(partial(with_range, options), extents(columns, options))
    return columns.map(work, width, settled)


def with_range(options: Options, extents: np.ndarray) -> Options:
    """The options, with the range that most of the profiles cover."""
    return replace(options, pressure_range=covered(extents, options.max_start))


def require_room(columns: Columns, options: Options, way_out: str) -> None:
    """Refuse features that would exhaust one machine's memory."""
    n_terms = len(replace(options, pressure_range=(0, 1)).terms())
    size = 8 * math.prod(columns.sizes.values()) * n_terms
    require_memory(size, "The features", f"Lower the order, or {way_out}")


def features(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """The features along `feature`, with each profile's verdict as a coordinate."""
    columns, options = find_columns(ds, options, names)
    if not stays_lazy():
        require_room(columns, options, "chunk the Dataset, so that they stay lazy")
    # The names of the levels' features hold their pressures, and so cannot wait.
    may_wait = stays_lazy() and not columns.is_table and options.basis != "levels"
    if options.pressure_range is None and not may_wait:
        columns.hold()
        options = with_range(options, extents(columns, options).values)
    rows, tally = columns.read(map_rows(columns, options, [options.basis]))
    verdict = rows[{RESULT: STATUS}].astype(np.int8)
    if not is_lazy(verdict):
        report_rejected(columns, options, rows.values[..., :HEAD], tally)
    verdict.attrs = {
        "long_name": "whether the profile is usable, or why not",
        "flag_values": np.arange(len(STATUSES), dtype=np.int8),
        "flag_meanings": " ".join(STATUSES),
    }
    term = xr.Variable("feature", options.terms(), {"long_name": "name of the feature"})
    parameters = options.recorded(f"{OF_FEATURES} engine") | {
        "names": columns.source.names
    }
    found = xr.DataArray(
        rows.data[..., HEAD:],
        columns.coords | {"term": term, "verdict": verdict},
        (*columns.sizes, "feature"),
        "features",
        {"long_name": f"features of each profile, in the {options.basis} basis"}
        | provenance(parameters),
    )
    return selectable(found, ["term"])


def _fast(points: np.ndarray, offsets: np.ndarray, order: int) -> np.ndarray:
    from xocluster.signature.kernels.signatures import signatures

    return signatures(points, offsets, order)


def _esig(points: np.ndarray, offsets: np.ndarray, order: int) -> np.ndarray:
    try:
        import esig
    except ImportError as error:
        raise ImportError(
            "engine='esig' needs esig: install xocluster with its 'esig' extra, or use "
            "engine='fast', which agrees with it."
        ) from error
    rows = np.empty((len(offsets) - 1, esig.sigdim(points.shape[1], order) - 1))
    for row, (first, end) in zip(rows, pairwise(offsets), strict=True):
        row[:] = esig.stream2sig(safe_for_esig(points[first:end]), order)[1:]
    return rows


def safe_for_esig(path: np.ndarray) -> np.ndarray:
    """Repeat the last point while esig 1.0 would miscount the segments, and crash."""
    while len(np.arange(0.0, 1.0, 1.0 / (len(path) - 1))) != len(path) - 1:
        path = np.vstack([path, path[-1]])
    return path


ENGINES = {"fast": _fast, "esig": _esig}


def report_rejected(
    columns: Columns, options: Options, heads: np.ndarray, tally: Tally | None = None
) -> None:
    """Say if many of the profiles that hold data were rejected."""
    statuses = heads[..., STATUS]
    n_usable, n_empty, *rejected = np.bincount(
        statuses.ravel().astype(int), minlength=len(STATUSES)
    )
    if n_usable >= (1 - MOST_LEFT_OUT) * statuses.size:
        return
    top, bottom = options.span
    latest, fix = top + options.max_start, range_advice(options, heads)
    causes = (
        f"start deeper than {latest:g} dbar ({fix or 'raise max_start'})",
        f"end above {bottom:g} dbar ({fix or 'narrow pressure_range'})",
        "have a long gap between samples (raise max_gap)",
    )
    tally = (tally or columns.tally()) if n_empty else Tally(statuses.size)
    tally.report(dict(zip(causes, rejected, strict=True)), "profiles")


def range_advice(options: Options, heads: np.ndarray) -> str:
    """A range that more of the profiles cover, if there is one."""
    top, bottom = covered(heads[..., EXTENT].astype(float), options.max_start)
    if top <= options.span[0] and bottom >= options.span[1]:
        return ""
    return f"most cover pressure_range=({top:g}, {bottom:g})"
