"""From profiles to rows of features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import xarray as xr

from xocluster.cf import (
    MOST_LEFT_OUT,
    QUANTITIES,
    Finder,
    Names,
    Tally,
    attribute,
    checked_names,
    variables_of,
)
from xocluster.errors import InputError
from xocluster.geometry import GAP_GROWTH, RESULT, SURFACE_GAP, Columns
from xocluster.parallel import (
    is_lazy,
    reduced,
    require_memory,
    spread_sample,
    stays_lazy,
)
from xocluster.results import provenance, selectable
from xocluster.signature.kernels.lie import log_signatures
from xocluster.signature.options import OF_FEATURES, Options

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
    from xocluster.signature.kernels.paths import signatures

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


GROUPINGS = ("profile", "platform")


def find_columns(
    ds: xr.Dataset, options: "Options", names: Names | None
) -> tuple[Columns, "Options"]:
    """The profiles that hold the path, and the options with its variables settled."""
    variables, names = list(options.quantities), dict(checked_names(ds, names))
    units = {}
    for place, name in enumerate(variables):
        if name in QUANTITIES:
            continue
        if name not in ds.variables:
            raise InputError(
                f"The path needs {name!r}, which is neither a known quantity "
                f"nor among the Dataset's variables: {', '.join(variables_of(ds))}."
            )
        finder = Finder(ds, [], None)
        if options.units is not None or not (quantity := finder.quantity_of(name)):
            units[name] = attribute(ds.variables[name], "units")
            continue
        variables[place] = quantity
        if not finder.chooses(quantity, name):
            names[quantity] = (name,)
    if options.units not in (None, units):
        raise InputError(
            f"The units were {options.units} in the fit, but here they are {units}. "
            "Convert the values, and set attrs['units'] to match."
        )
    columns = Columns(ds, variables, names)
    if unread := sorted(set(names) - {*columns.source.names, *GROUPINGS}):
        raise InputError(
            f"names has {', '.join(map(repr, unread))}, which the path does not use. "
            f"Its variables are {variables}; add to them with variables=, or omit it."
        )
    settled = None if options.variables is None else tuple(variables)
    return columns, replace(options, variables=settled, units=units)


ROUND = np.r_[0:10, 10:50:10, 50:200:25, 200:500:50, 500:12_000:100].astype(float)
# The share of profiles that may be lost; and that may be too short, in any case.
MOST_LOST, LEAST_SHORT = 0.1, 0.05
MOST_LATE = 0.25  # the share that may start too deep, before the range starts lower
NO_RANGE = (0.0, 1900.0)  # for profiles that cover none, so that each gets a verdict
PROFILES_PROBED = 20_000


def limits_of(options: Options, on_levels: bool) -> tuple:
    """The kernels' `Limits`, but for the range."""
    if options.max_gap is not None:
        return options.max_start, options.max_gap, 0.0, on_levels, False
    return options.max_start, SURFACE_GAP, GAP_GROWTH, on_levels, on_levels


def _extents(
    limits: tuple, pressure: np.ndarray, values: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    from xocluster.signature.kernels.paths import Limits, cut_paths

    return cut_paths(pressure, values, offsets, Limits(0.0, np.inf, *limits))[3]


def extents(columns: Columns, options: Options) -> xr.Variable:
    """The pressure at which each profile starts, and that which it reaches unbroken."""
    return columns.map(partial(_extents, limits_of(options, columns.on_levels)), 2)


def covered(
    extents: np.ndarray, max_start: float, *, by_all: bool = False
) -> tuple[float, float]:
    """The widest round range that about 90% of the profiles with data cover, or all."""
    start, reach = extents.reshape(-1, 2)[~np.isnan(extents.reshape(-1, 2)[:, 0])].T
    if not len(start):
        return NO_RANGE
    top = 0.0
    if np.mean(start > max_start) > (0 if by_all else MOST_LATE):
        deepest = np.quantile(start, 1 if by_all else 1 - LEAST_SHORT, method="higher")
        top = ROUND[np.searchsorted(ROUND, deepest - max_start)]
    reach = np.where(start <= top + max_start, reach, -np.inf)
    bottoms = ROUND[top < ROUND]
    lost = np.searchsorted(np.sort(reach), bottoms) / len(reach)
    allowed = 0 if by_all else max(MOST_LOST, lost[0] + LEAST_SHORT)
    if lost[0] == 1 or lost[0] > allowed:
        return NO_RANGE
    return float(top), float(bottoms[lost <= allowed][-1])


def likely_range(columns: Columns, options: Options) -> tuple[float, float]:
    """`covered`; from only some of the blocks, if there are very many."""
    own = extents(columns, options)
    values = spread_sample(own, 2 * PROFILES_PROBED) if is_lazy(own) else own.values
    return covered(values, options.max_start)
