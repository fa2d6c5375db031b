"""Optimum multiparameter analysis: the mixing problem, and its solution on arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import QUANTITIES, TEMPERATURES, Finder, Names, checked_names
from xocluster.errors import InputError, warn
from xocluster.options import (
    Check,
    bounded,
    finite_number,
    non_negative_number,
    positive_number,
)
from xocluster.watermass.features import THETA
from xocluster.watermass.omp.end_members import (
    MIXING_SALINITIES,
    EndMembers,
    read_end_members,
    tracer_of,
)
from xocluster.watermass.options import MOST_FACTOR, Options

if TYPE_CHECKING:
    from xocluster.watermass.kernels.unmixing import Inputs, Problem

Groups = list[list[dict[str, float]]]
VARIES = "varies"  # how a weight that is given for each sample is recorded
LEAST_SPREAD = 0.2  # of a class of density, as a share of the usual one
SAME_COST = 1e-6  # mixtures fit equally well within this share of 1 plus their cost
LEAST_RANGE = 1e-4  # by which a fraction must move, for two solutions to differ

WEIGHTS = {
    **dict.fromkeys((*TEMPERATURES, *MIXING_SALINITIES), 24.0),
    "oxygen": 7.0,
    **dict.fromkeys(("nitrate", "phosphate", "silicate", "alkalinity", "dic"), 2.0),
}
_factor = bounded(non_negative_number, most=MOST_FACTOR)
_ratio = bounded(finite_number, least=-MOST_FACTOR, most=MOST_FACTOR)
MOST_GROUPS = 4  # each doubles the work
MOST_MIXTURES = 100
# Headings that are not known, but may well be a tracer that remineralization changes.
LOOKALIKES = {
    "oxygen": r"o|d?ox.*|d?o2.*|do|.*oxy.*",
    "phosphate": r"ph|pho?s.*|.*phosph.*|.*po4.*|dip|srp",
    "nitrate": r"n|ni|nit|.*nitra.*|.*no[3x].*|din",
    "dic": r"c|.*carb.*|.*tco2.*|.*dic(?![a-z]).*",
}


def _ratios(carbon: float) -> dict[str, float]:
    """The change per unit of phosphate, at a given C:P."""
    return {
        "oxygen": -155 * carbon / 106,
        "nitrate": 16 * carbon / 106,
        "phosphate": 1.0,
        "dic": carbon,
    }


REDFIELD: dict[str, Groups] = {
    "flexible": [[_ratios(66), _ratios(209)]],
    "fixed": [[_ratios(106)]],
    "omp2": [[{"oxygen": -170.0, "nitrate": 16.0, "phosphate": 1.0, "dic": 117.0}]],
}


@dataclass(frozen=True)
class MixingModel:
    """The problem that every sample is put to. `mixing_model` makes it."""

    end_members: EndMembers
    weights: dict[str, float]  # of the tracers in use, by name; 1 where it is `varying`
    varying: tuple[str, ...]
    standardize: bool
    groups: Groups
    preset: str | None  # the name of the groups, unless they are the user's
    mixtures: list[list[str]] | None
    mass_weight: float | None  # None: exact balance, and terms of either sign
    tie_break: float

    @property
    def tracers(self) -> list[str]:
        """The tracers in use, in an order that is not the table's."""
        return list(self.weights)

    @cached_property
    def table(self) -> np.ndarray:
        """The end members on (row, tracer)."""
        return np.column_stack([self.end_members.values[name] for name in self.tracers])

    @cached_property
    def order(self) -> np.ndarray:
        """The subtypes in an order that is not the table's, which could break ties."""
        least = np.full((len(self.end_members.subtypes), len(self.tracers)), np.inf)
        np.minimum.at(least, self.end_members.subtype_numbers, self.table)
        return np.lexsort([self.end_members.subtypes, *least.T])

    @cached_property
    def problem(self) -> tuple["Problem", np.ndarray]:
        """The kernel's arrays, with the subtypes in `order`; and each table's mean."""
        from xocluster.watermass.kernels.unmixing import Problem

        rows = np.ascontiguousarray(self.end_members.classes[1][:, self.order])
        is_present = rows >= 0
        held = is_present[..., None]
        counts = held.sum(axis=1)
        centres = (self.table[rows] * held).sum(axis=1) / counts.clip(1)
        end_members = (self.table[rows] - centres[:, None]) * held
        spreads = np.sqrt((end_members**2).sum(axis=1) / (counts - 1).clip(1))
        # Where masses cross in a tracer, its noise would otherwise outweigh the rest.
        spreads = spreads.clip(LEAST_SPREAD * np.sqrt((spreads**2).mean(axis=0)))
        weights = np.array(list(self.weights.values())) + 0 * spreads
        terms = [row for group in self.groups for row in group]
        ratios = [[row.get(name, 0.0) for name in self.tracers] for row in terms]
        signs = (1.0,) if self.mass_weight else (1.0, -1.0)
        sizes = np.array([len(group) for group in self.groups], dtype=int)
        cones = [np.repeat(cone, sizes) for cone in product(signs, repeat=len(sizes))]
        problem = Problem(
            end_members,
            is_present,
            spreads,
            weights / spreads if self.standardize else weights,
            self.end_members.mass_numbers[self.order],
            np.array(ratios, dtype=float).reshape(len(terms), len(self.tracers)),
            np.array(cones, dtype=float),
            self.mass_weight or 0.0,
            self.tie_break,
            not self.standardize,
            self.preset is not None,
        )
        return problem, centres

    def parameters(self) -> dict[str, Any]:
        """The options as resolved."""
        mass = {"mass": self.mass_weight} if self.mass_weight else {}
        return {
            "end_members": self.end_members.to_json(),
            "weights": self.weights | dict.fromkeys(self.varying, VARIES) | mass,
            "standardize": self.standardize,
            "redfield": self.groups,
            "redfield_preset": self.preset,
            "mixtures": self.mixtures,
            "classic": bool(mass),
            "tie_break": self.tie_break,
        }

    @classmethod
    def recorded(cls, parameters: Mapping[str, Any]) -> "MixingModel":
        """The model that a result's `parameters` describe."""
        weights = dict(parameters["weights"])
        mass_weight = weights.pop("mass", None)
        varying = tuple(name for name in weights if weights[name] == VARIES)
        return cls(
            EndMembers.from_json(parameters["end_members"]),
            weights | dict.fromkeys(varying, 1.0),
            varying,
            parameters.get("standardize", True),
            parameters["redfield"],
            parameters.get("redfield_preset"),
            parameters.get("mixtures"),
            mass_weight,
            parameters["tie_break"],
        )


class Observed(NamedTuple):
    """A row for each sample. What the problem does not use has no columns."""

    tracers: np.ndarray
    density: np.ndarray
    weights: np.ndarray  # of the tracers that are `varying`
    penalties: np.ndarray  # of every mass

    @classmethod
    def split(cls, mixing: MixingModel, rows: np.ndarray) -> "Observed":
        """From those columns side by side."""
        has_density = mixing.end_members.density is not None
        sizes = len(mixing.tracers), has_density, len(mixing.varying)
        return cls(*np.split(rows, np.cumsum(sizes), axis=1))


class Solution(NamedTuple):
    """Rows for the samples; NaN, −1 or false where one was not solved."""

    fraction: np.ndarray  # masses in the table's order
    subtype_fraction: np.ndarray
    remineralization: np.ndarray  # for each group
    residual: np.ndarray
    misfit: np.ndarray
    departure: np.ndarray  # the weighted RMS residual, in end-member spreads
    ambiguous: np.ndarray
    bounds: np.ndarray  # on (sample, end, mass); no ends unless asked for
    mixture: np.ndarray


def solve(
    mixing: MixingModel, observed: Observed, incomplete: bool, *, bounds: bool = False
) -> Solution:
    """Solve each sample that has the tracers needed, and may use some mass."""
    from xocluster.watermass.kernels.unmixing import Inputs

    (problem, centres), tracers = mixing.problem, observed.tracers
    tables = np.zeros(len(tracers), dtype=np.int64)
    if observed.density.size:
        tables = mixing.end_members.class_of(observed.density[:, 0])
    is_usable, is_wanted = tables >= 0, np.ones((1, tracers.shape[1]), dtype=bool)
    factors: np.ndarray = np.empty((0, 0))
    if mixing.varying:
        factors = np.ones(tracers.shape)
        factors[:, [*map(mixing.tracers.index, mixing.varying)]] = observed.weights
        is_usable &= ~np.isnan(factors).any(axis=1)
        is_wanted = factors > 0
    least = is_wanted.sum(axis=1).clip(1, 2 if incomplete else None)
    is_usable &= (is_wanted & ~np.isnan(tracers)).sum(axis=1) >= least
    penalties = observed.penalties if observed.penalties.size else np.empty((0, 0))
    # A penalty that was worked out from a missing value leaves the sample unknown.
    is_usable &= ~np.isnan(observed.penalties).any(axis=1)
    inputs = Inputs(tracers - centres[tables], tables, factors, penalties)
    if mixing.mixtures is None:
        return _solved(mixing, problem, inputs, is_usable, bounds)
    solutions = []
    for masses in mixing.mixtures:
        is_listed = np.isin(mixing.end_members.names, masses)[problem.masses]
        restricted = problem._replace(is_present=problem.is_present & is_listed)
        solutions.append(_solved(mixing, restricted, inputs, is_usable, bounds))
    return _best(
        Solution(*map(np.array, zip(*solutions, strict=True))), mixing, penalties
    )


def _solved(
    mixing: MixingModel,
    problem: "Problem",
    inputs: "Inputs",
    is_usable: np.ndarray,
    bounds: bool,
) -> Solution:
    from xocluster.watermass.kernels.unmixing import Inputs, solve_samples

    is_solved = is_usable & np.take(problem.is_present.any(axis=1), inputs.tables)
    if len(inputs.penalties):
        is_allowed = (inputs.penalties < np.inf)[:, problem.masses]
        is_solved &= (is_allowed & problem.is_present[inputs.tables]).any(axis=1)
    if not is_solved.all():
        inputs = Inputs(*(part[is_solved] if len(part) else part for part in inputs))
    answers = solve_samples(problem, inputs, bounds)
    parts, terms = np.split(answers.unknowns, [len(problem.masses)], axis=1)
    n_masses, sizes = len(mixing.end_members.names), [*map(len, mixing.groups)]
    fractions = _sums(parts, problem.masses, n_masses)
    limits = np.empty((len(parts), 0, n_masses))
    if bounds:
        least, most = np.where(
            answers.ambiguous[:, None, None], answers.bounds, np.nan
        ).swapaxes(0, 1)
        limits = np.stack([np.fmin(least, fractions), np.fmax(most, fractions)], axis=1)

    def on_all(solved: np.ndarray) -> np.ndarray:
        if len(solved) == len(is_solved):
            return solved
        fill = {"b": False, "i": -1, "f": np.nan}[solved.dtype.kind]
        rows = np.full((len(is_solved), *solved.shape[1:]), fill)
        rows[is_solved] = solved
        return rows

    has_subtypes = mixing.end_members.has_subtypes
    rows = (
        fractions,
        parts[:, np.argsort(mixing.order)] if has_subtypes else fractions,
        _sums(terms, np.arange(len(sizes)).repeat(sizes), len(sizes)),
        answers.residual,
        answers.misfit,
        answers.departure,
        answers.ambiguous,
        limits,
        np.zeros(len(parts), dtype=np.int64),
    )
    return Solution(*map(on_all, rows))


def _sums(columns: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    if len(groups) == n_groups:
        return columns[:, np.argsort(groups)]
    sums = np.zeros((n_groups, len(columns)))
    for column, group in zip(columns.T, groups, strict=True):
        sums[group] += column
    return sums.T


def _best(solutions: Solution, mixing: MixingModel, penalties: np.ndarray) -> Solution:
    """For each sample, the best of the solutions that lie along the first axis."""
    cost = solutions.misfit.copy()
    if len(penalties):
        by_subtype = np.nan_to_num(penalties, posinf=0)[
            :, mixing.end_members.mass_numbers
        ]
        cost += ((by_subtype * solutions.subtype_fraction) ** 2).sum(axis=-1)
    unevenness = mixing.tie_break * (solutions.subtype_fraction**2).sum(axis=-1)
    total = np.nan_to_num(cost + unevenness, nan=np.inf)
    # The first that is listed wins, where sets that overlap give one answer.
    mixture = (total <= total.min(axis=0) * (1 + 1e-9) + 1e-13).argmax(axis=0)
    samples = np.arange(len(mixture))
    best = Solution(*(field[mixture, samples] for field in solutions))
    is_as_good = cost <= (cost[mixture, samples] + 1) * (1 + SAME_COST) - 1
    differs = np.abs(solutions.fraction - best.fraction).max(axis=-1) > LEAST_RANGE
    ends = np.where(is_as_good[..., None, None], solutions.bounds, best.bounds)
    return best._replace(
        ambiguous=(is_as_good & (differs | solutions.ambiguous)).any(axis=0),
        bounds=np.concatenate(
            [ends[:, :, :1].min(axis=0), ends[:, :, 1:].max(axis=0)], 1
        ),
        mixture=np.where(np.isnan(best.misfit), -1, mixture),
    )


def read_table(ds: xr.Dataset, table: Any, names: Names | None) -> EndMembers:
    """End members for this Dataset, whose headings `names` may explain too."""
    end_members = read_end_members(table, aliases_of(ds, names))
    if end_members.has_plain_temperature:
        finder = Finder(ds, [THETA], names)
        # Samples that have no pressure give no θ, and are taken as the table is.
        if finder.find("temperature") and not any(
            map(finder.find, (THETA, "conservative_temperature", "pressure", "depth"))
        ):
            values, spreads = (
                {"temperature" if k == THETA else k: v for k, v in columns.items()}
                for columns in (end_members.values, end_members.spreads)
            )
            return replace(end_members, values=values, spreads=spreads)
    return end_members


def aliases_of(ds: xr.Dataset, names: Names | None) -> dict[str, str]:
    """The quantity that `names` gives to each variable."""
    named = checked_names(ds, names)
    return {name: key for key in named if key in QUANTITIES for name in named[key]}


def mixing_model(
    ds: xr.Dataset,
    options: Options,
    names: Names | None,
    table: Any,
    weights: Any,
    mixtures: Any,
) -> tuple[MixingModel, dict[str, Any]]:
    """The model, and those of the weights that are given for each sample."""
    end_members, aliases = read_table(ds, table, names), aliases_of(ds, names)
    known = list(end_members.values)
    weights = {} if weights is None else weights
    stated = by_tracer("weights", weights, [*known, "mass"], aliases, _weight)
    mass_weight = stated.pop("mass", None)
    defaults = WEIGHTS if options.standardize else {}
    if unweighted := set(known) - set(stated) - set(defaults):
        name = min(unweighted)
        why = " with standardize=False" if name in WEIGHTS else ""
        raise InputError(
            f"{name!r} has no default weight{why}. Give one, as in weights={{{name!r}: "
            "2}; a weight of 0 leaves it out. If it is a known quantity under another "
            "name, say which with names=."
        )
    varying = {t: stated[t] for t in sorted(stated) if not isinstance(stated[t], float)}
    resolved = WEIGHTS | stated | dict.fromkeys(varying, 1.0)
    used = {tracer: resolved[tracer] for tracer in sorted(known) if resolved[tracer]}
    sets = _mixtures(mixtures, end_members.names)
    _check_tracers(end_members, list(used), sets, options.standardize)
    if options.classic:
        if mass_weight is None and (varying or not options.standardize):
            raise InputError(
                "With these weights, that of mass has no default. Give weights['mass']."
            )
        mass_weight = max(used.values()) if mass_weight is None else mass_weight
        mass_weight = positive_number("The weight of mass", mass_weight)
    elif mass_weight is not None:
        raise InputError("Mass is balanced exactly. To weight it, pass classic=True.")
    redfield = options.redfield
    preset = redfield if isinstance(redfield, str) else None
    if preset:
        _require_recognised(list(used), preset)
    if preset == "auto":
        preset = "omp2" if options.classic else "flexible"
    groups = REDFIELD[preset] if preset else _custom_groups(redfield, known, aliases)
    groups = [
        kept
        for group in groups
        if (kept := [r for r in group if any(map(r.get, used))])
    ]
    model = MixingModel(
        end_members,
        used,
        tuple(varying),
        options.standardize,
        groups,
        preset,
        sets,
        mass_weight,
        options.tie_break,
    )
    return model, varying


def spreads_of(mixing: MixingModel, spread: Any, aliases: Mapping[str, str]) -> dict:
    """The option `spread`, or else the table's own."""
    if spread is not None:
        return by_tracer("spread", spread, mixing.tracers, aliases)
    if not mixing.end_members.spreads:
        raise InputError(
            "The end members have no spreads. Pass spread={'theta': 0.1, ...}, or "
            "a table from end_members(); spread={} perturbs the weights alone."
        )
    return mixing.end_members.spreads


def by_tracer(
    option: str,
    values: Any,
    tracers: Sequence[str],
    aliases: Mapping[str, str],
    check: Check = _factor,
) -> dict[str, Any]:
    """An option that gives a number for some of the tracers."""
    if not isinstance(values, Mapping | pd.Series):
        raise InputError(f"{option} must map tracers to numbers, not {values!r}.")
    checked = {}
    for name, value in dict(values).items():
        tracer = tracer_of(name, aliases)
        if tracer == THETA and THETA not in tracers:
            tracer = "temperature" if "temperature" in tracers else tracer
        if tracer not in tracers:
            raise InputError(
                f"{option} names {name!r}, but the tracers are {', '.join(tracers)}."
            )
        checked[tracer] = check(f"{option}[{name!r}]", value)
    return checked


def _weight(name: str, value: Any) -> Any:
    is_by_sample = isinstance(value, xr.DataArray) and value.ndim
    return value if is_by_sample else _factor(name, value)


def _mixtures(mixtures: Any, masses: list[str]) -> list[list[str]] | None:
    if mixtures is None:
        return None
    is_nested = isinstance(mixtures, list | tuple) and all(
        isinstance(mixture, list | tuple | set) and mixture for mixture in mixtures
    )
    if not is_nested or not 0 < len(mixtures) <= MOST_MIXTURES:
        raise InputError(
            f"mixtures must be a list of 1 to {MOST_MIXTURES} lists of water masses, "
            f"as in [{masses[:2]}, {masses[-2:]}]."
        )
    listed = chain.from_iterable(mixtures)
    if strange := [name for name in listed if name not in masses]:
        raise InputError(
            f"mixtures names {strange[0]!r}, but the masses are {', '.join(masses)}."
        )
    return [sorted(set(mixture)) for mixture in mixtures]


def _check_tracers(
    end_members: EndMembers,
    used: list[str],
    sets: list[list[str]] | None,
    standardize: bool,
) -> None:
    if not used:
        raise InputError("Every weight is 0. Give some tracer a weight.")
    rows = end_members.classes[1]
    for name in used if standardize else ():
        values = np.ma.masked_array(end_members.values[name][rows], rows < 0)
        if not (values.max(axis=1) - values.min(axis=1)).max():
            raise InputError(
                f"All the end members have the same {name}, so it has no spread to be "
                f"scaled by. Leave it out, with weights={{{name!r}: 0}}."
            )
    n_masses = max(map(len, sets or [end_members.names]))
    if n_masses > max(len(used) + 1, 2 * len(used) - 1):
        warn(
            f"{len(used)} tracers cannot tell {n_masses} water masses apart: "
            "the problem is underdetermined, and most fractions will be set by the "
            "tie-break. Add tracers, or drop masses."
        )


def _require_recognised(used: list[str], preset: str) -> None:
    """Refuse to treat a tracer as conserved only because its heading is unknown."""
    unknown = [name for name in used if name not in QUANTITIES]
    suspects = [
        (name, tracer)
        for name in unknown
        for tracer, pattern in LOOKALIKES.items()
        if tracer not in used and re.fullmatch(pattern, name.lower())
    ]
    if unknown and preset != "auto" and not set(used) & set(LOOKALIKES):
        suspects.append((unknown[0], "oxygen"))
    if suspects:
        name, tracer = suspects[0]
        raise InputError(
            f"{name!r} is no known tracer, so remineralization would leave it alone. "
            f"If it is {tracer}, pass names={{{tracer!r}: {name!r}}}. Otherwise give "
            "your own ratios as redfield={...}, or redfield=None for none."
        )


def _custom_groups(
    redfield: Any, known: list[str], aliases: Mapping[str, str]
) -> Groups:
    if redfield is None:
        return []
    nested = [redfield] if isinstance(redfield, Mapping | pd.Series) else redfield
    if not np.iterable(nested) or not all(map(np.iterable, nested)):
        raise InputError(f"redfield must give ratios by tracer, not {redfield!r}.")
    is_one_group = all(isinstance(row, Mapping | pd.Series) for row in nested)
    groups: list[Any] = [nested] if is_one_group else list(nested)
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"redfield has {len(groups)} groups, past the limit of {MOST_GROUPS}: each "
            "doubles the signs to try. Merge some."
        )
    return [
        [by_tracer("redfield", row, known, aliases, _ratio) for row in group]
        for group in groups
    ]
