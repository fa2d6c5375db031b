"""From profiles to features: the path's variables, its range, and its signature."""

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
from xocluster.parallel import is_lazy, reduced, require_memory, stays_lazy
from xocluster.results import flag_attrs, name_coordinates, provenance, selectable
from xocluster.signature.kernels.lie import log_signatures
from xocluster.signature.options import Basis, Options

VERDICTS = ("usable", "no_data", "starts_too_deep", "too_shallow", "large_gap")
# A profile's row has a head of four columns, and then its features.
VERDICT = 0
EXTENT = slice(1, 4)  # the pressures of its start, its first gap or end, and its end
HEAD = 4

# The default range ends at two of these pressures, in dbar.
ROUND = np.r_[0:10, 10:50:10, 50:200:25, 200:500:50, 500:12_000:100].astype(float)
MOST_LOST = 0.1  # the share of the profiles that the range may reject
SPARE = 0.05  # the share that either end may always reject, whatever else is lost
MOST_LATE = 0.25  # the share that may start too deep, before the range starts lower
NO_RANGE = (0.0, 1900.0)  # for profiles that cover none, so that each gets a verdict


def features(ds: xr.Dataset, options: Options, names: Names | None) -> xr.DataArray:
    """The features along `feature`, with each profile's verdict as a coordinate."""
    columns, options = find_columns(ds, options, names)
    if not stays_lazy():
        require_room(columns, options, "chunk the Dataset, so that they stay lazy")
    # Features on levels are named by their pressures, so they need the range now.
    is_unread = stays_lazy() and columns.source.is_lazy and not columns.is_table
    may_wait = is_unread and options.basis != "levels"
    if options.pressure_range is None and not may_wait:
        columns.hold()
        options = with_range(options, extents_of(columns, options).values)
    rows, tally = columns.read(map_rows(columns, options, [options.basis]))
    verdict = rows[{RESULT: VERDICT}].astype(np.int8)
    if not is_lazy(verdict):
        report_rejected(columns, options, rows.values[..., :HEAD], tally)
    verdict.attrs = {
        "long_name": "whether the profile is usable, or why not",
        **flag_attrs(VERDICTS, np.int8),
    }
    result = xr.DataArray(
        rows.data[..., HEAD:],
        columns.coords
        | name_coordinates(options.terms(), "term", "feature")
        | {"verdict": verdict},
        (*columns.sizes, "feature"),
        "features",
        {"long_name": f"features of each profile, in the {options.basis} basis"}
        | provenance(options, units=options.units, names=columns.source.names),
    )
    return selectable(result, ["term"])


def find_columns(
    ds: xr.Dataset, options: Options, names: Names | None, further: Sequence[str] = ()
) -> tuple[Columns, Options]:
    """`columns_with`, if `names` has nothing but the path and `further` quantities."""
    columns, options = columns_with(ds, options, names)
    used = {*columns.source.names, *further, "profile", "platform"}
    if unread := sorted(set(checked_names(ds, names)) - used):
        raise InputError(
            f"names has {', '.join(map(repr, unread))}, which the path does not use. "
            f"Its variables are {options.quantities}; add to them with variables=, or "
            "omit it."
        )
    return columns, options


def columns_with(
    ds: xr.Dataset, options: Options, names: Names | None
) -> tuple[Columns, Options]:
    """The profiles that hold the path, and the options with its variables resolved."""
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
    resolved = None if options.variables is None else tuple(variables)
    return columns, replace(options, variables=resolved, units=units)


def require_room(columns: Columns, options: Options, way_out: str) -> None:
    """Refuse features that would exhaust one machine's memory."""
    n_terms = len(
        replace(options, pressure_range=options.pressure_range or NO_RANGE).terms()
    )
    size = 8 * math.prod(columns.sizes.values()) * n_terms
    require_memory(size, "The features", f"Lower the order, or {way_out}")


def _cut_paths(
    span: tuple[float, float], on_levels: bool, options: Options, *profiles: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The kernel's `cut_paths`, under the rules that the options set."""
    from xocluster.signature.kernels.paths import PathRules, cut_paths

    max_gap = options.max_gap
    gaps = (SURFACE_GAP, GAP_GROWTH, on_levels) if max_gap is None else (max_gap, 0.0)
    rules = PathRules(*span, options.max_start, on_levels, *gaps)
    pressure, values, offsets = profiles
    return cut_paths(pressure, values, offsets, rules)


def extents_of(columns: Columns, options: Options) -> xr.Variable:
    """Each profile's `EXTENT`."""
    return columns.map(partial(_extents, columns.on_levels, options), 3)


def _extents(on_levels: bool, options: Options, *profiles: np.ndarray) -> np.ndarray:
    return _cut_paths((0.0, np.inf), on_levels, options, *profiles)[-1]


def with_range(
    options: Options, extents: np.ndarray, *, of_all: bool = False
) -> Options:
    """The options, with the widest round range that nine profiles in ten cover."""
    extents, max_start = extents.reshape(-1, 3), options.max_start
    start, reach, end = extents[~np.isnan(extents[:, 0])].T
    if not len(start):
        return replace(options, pressure_range=NO_RANGE)
    # No range of any use could save a profile with a gap high up, so it has no say.
    has_say = of_all | (reach == end) | (reach >= np.median(reach) / 2)
    start, reach = start[has_say], reach[has_say]
    top = 0.0
    if np.mean(start > max_start) > (0 if of_all else MOST_LATE):
        deepest = np.quantile(start, 1 if of_all else 1 - SPARE, method="higher")
        top = ROUND[np.searchsorted(ROUND, deepest - max_start)]
    reach = np.where(start <= top + max_start, reach, -np.inf)
    bottoms = ROUND[top < ROUND]
    lost = np.searchsorted(np.sort(reach), bottoms) / len(reach)
    allowed = 0 if of_all else max(MOST_LOST, lost[0] + SPARE)
    bottoms = bottoms[(lost <= allowed) & (lost < 1)]
    span = (top, bottoms[-1]) if len(bottoms) else NO_RANGE
    return replace(options, pressure_range=span)


def map_rows(columns: Columns, options: Options, bases: Sequence[Basis]) -> xr.Variable:
    """`rows_of` for all the profiles. A missing range is found first, and lazily."""
    width = HEAD + sum(len(options.terms(basis)) for basis in bases)
    work = partial(rows_of, tuple(bases), columns.on_levels)
    if options.pressure_range is not None:
        return columns.map(partial(work, options), width)
    resolved = reduced(partial(with_range, options), extents_of(columns, options))
    return columns.map(work, width, resolved)


def rows_of(
    bases: Sequence[Basis], on_levels: bool, options: Options, *profiles: np.ndarray
) -> np.ndarray:
    """A row for each of the `profiles`, with its features in each of `bases`."""
    from xocluster.signature.kernels import paths

    cut = _cut_paths(options.span, on_levels, options, *profiles)
    points, offsets, verdicts, extents = cut
    offsets = np.unique(offsets)  # A rejected profile has no points.
    in_basis = {}
    if "levels" in bases:
        levels = paths.on_levels(points, offsets, options.pressures)
        in_basis["levels"] = levels.reshape(len(levels), math.prod(levels.shape[1:]))
    if {"signature", "log"} & set(bases):
        points, offsets = paths.with_top_averaged(points, offsets, options.surface_base)
        origin, unit = options.scaling
        points -= origin
        points /= unit
        ends = points[offsets[1:] - 1, 1:]
        engine = paths.signatures if options.engine == "fast" else _esig_signatures
        signatures = engine(points, offsets, options.order)
        in_basis["signature"] = np.hstack([ends, signatures])
    if "log" in bases:
        logs = log_signatures(signatures, options.letters, options.order)
        in_basis["log"] = np.hstack([ends, logs])
    usable = np.hstack([in_basis[basis] for basis in bases])
    rows = np.full((len(verdicts), HEAD + usable.shape[1]), np.nan)
    rows[:, VERDICT], rows[:, EXTENT] = verdicts, extents
    rows[verdicts == paths.USABLE, HEAD:] = usable
    return rows


def _esig_signatures(points: np.ndarray, offsets: np.ndarray, order: int) -> np.ndarray:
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


def count_verdicts(heads: np.ndarray) -> np.ndarray:
    """How many profiles have each of the `VERDICTS`."""
    return np.bincount(heads[..., VERDICT].ravel().astype(int), minlength=len(VERDICTS))


def report_rejected(
    columns: Columns, options: Options, heads: np.ndarray, tally: Tally | None = None
) -> None:
    """Warn if many of the profiles that hold data were rejected."""
    n_usable, n_empty, *rejected = counts = count_verdicts(heads)
    if n_usable >= (1 - MOST_LEFT_OUT) * counts.sum():
        return
    top, bottom = options.span
    latest, fix = top + options.max_start, range_advice(options, heads)
    causes = (
        f"start deeper than {latest:g} dbar ({fix or 'raise max_start'})",
        f"end above {bottom:g} dbar ({fix or 'narrow pressure_range'})",
        "have a long gap between samples (raise max_gap)",
    )
    tally = (tally or columns.tally()) if n_empty else Tally(counts.sum())
    tally.report(dict(zip(causes, rejected, strict=True)), "profiles")


def range_advice(options: Options, heads: np.ndarray) -> str:
    """A range that more of the profiles cover, if there is one."""
    extents = heads[..., EXTENT].astype(float)
    top, bottom = with_range(replace(options, levels=None), extents).span
    if top <= options.span[0] and bottom >= options.span[1]:
        return ""
    return f"most cover pressure_range=({top:g}, {bottom:g})"
