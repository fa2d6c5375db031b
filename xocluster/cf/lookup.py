"""Choosing the variable that holds each quantity, by its metadata and its name."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations

import numpy as np
import xarray as xr

from xocluster.cf.conversion import LARGE_FILLS
from xocluster.cf.evidence import (
    Evidence,
    claims_in,
    is_in_keeping,
    says_otherwise,
    stem_of,
)
from xocluster.cf.flags import flag_names, is_named_as_flag
from xocluster.cf.layout import Layout
from xocluster.cf.links import ancillaries_of, custom_matches
from xocluster.cf.names import meaning_of
from xocluster.cf.producers import (
    of_producers,
    partner_of,
    stand_ins,
    units_of,
)
from xocluster.cf.quantities import (
    COORDINATES,
    QUANTITIES,
    SALINITIES,
    VERTICALS,
    family,
)
from xocluster.cf.units import conversion_for, plain_name
from xocluster.cf.variables import attribute, variables_of
from xocluster.errors import InputError
from xocluster.parallel import has_values, is_lazy

SURFACE_NAMES = ("sst", "sss", *of_producers("surface"))
POSITIONS = ("latitude", "longitude")
MOST_LISTED = 15
STATISTIC = re.compile(r":\s*(min|max|std|standard_deviation|variance)")
Names = Mapping[str, str | Sequence[str]]
# One variable, or two that make one: raw and adjusted, or mean and anomaly.
Source = tuple[str, ...]
# Keys of names= for variables that group the samples.
GROUPINGS = ("profile", "platform", "direction")


def _custom_candidates(
    ds: xr.Dataset, named: Mapping[str, Source]
) -> dict[str, list[str]]:
    """The variables that cf-xarray's ``custom_criteria`` give each quantity.

    Patterns are loose, and may have been set for another package. A match does not
    count if it is a flag, such as ``temp_qc``, or says that it is something else.
    """
    spoken_for = {name for source in named.values() for name in source}
    custom = {
        quantity: [
            name
            for name in matches
            if not (name in spoken_for or is_named_as_flag(name))
            and not says_otherwise(name, ds.variables[name], quantity)
        ]
        for quantity, matches in custom_matches(ds).items()
        if not named.keys()
        & ({quantity} if quantity in VERTICALS else family(quantity))
    }
    for one, other in combinations(custom, 2):
        if shared := [name for name in custom[one] if name in custom[other]]:
            raise InputError(
                f"cf-xarray's custom_criteria make {shared[0]!r} both {one} and "
                f"{other}. Narrow one pattern, or pass names={ {one: shared[0]} }."
            )
    return {quantity: matches for quantity, matches in custom.items() if matches}


@lru_cache(maxsize=4096)
def _spelt_like(words: str, names: str) -> float:
    """How near any of the `words` comes to one of the first `names`, from 0 to 1."""
    return max(
        SequenceMatcher(None, word, name).ratio()
        for word in words.split("_")
        for name in names.split()[:4]
    )


def _is_all_fill(variable: xr.Variable) -> bool:
    """Whether an axis holds only fill values, as DEPTH beside OceanSITES's DEPH may."""
    is_axis = isinstance(variable, xr.IndexVariable) and variable.dtype.kind == "f"
    sizes = np.abs(variable.values) if is_axis else np.zeros(1)
    return bool((np.isin(sizes, LARGE_FILLS) | (sizes > 1e30)).all())


def _is_surface(name: str, variable: xr.Variable) -> bool:
    if attribute(variable, "standard_name").startswith("sea_surface"):
        return True
    return plain_name(name) in SURFACE_NAMES or "surface" in meaning_of(name).words


def _is_second_sensor(name: str, rivals: list[str]) -> bool:
    """Whether it is ``TEMP2_CTD`` beside ``TEMP_CTD``. A repeated heading is not."""
    first = name.replace("2", "", 1)
    words = meaning_of(name).words
    is_numbered = "2" in words and first in rivals and bool(meaning_of(first).words)
    return is_numbered or "secondary" in words


def _ranked(ds: xr.Dataset, quantity: str, rivals: list[str]) -> list[list[str]]:
    """Rivals in groups of equals, the best first. Two sensors rank alike."""
    if len(rivals) < 2:
        return [rivals] if rivals else []
    ancillary = {
        other for name in rivals for other in ancillaries_of(ds, name) if other != name
    }
    conventional = QUANTITIES[quantity].names.split()

    def rank(name: str) -> tuple[int, ...]:
        variable, stem = ds.variables[name], stem_of(name)
        is_secondary = (
            name in ancillary
            or STATISTIC.search(attribute(variable, "cell_methods")) is not None,
            *(bool(re.fullmatch(form, stem)) for form in of_producers("auxiliary")),
            _is_second_sensor(name, rivals),
        )
        if quantity not in COORDINATES:
            return *is_secondary, -variable.ndim
        if stem in conventional:
            return *is_secondary, 0, conventional.index(stem)
        return *is_secondary, 1, not meaning_of(name).is_exact, name not in ds.coords

    ranks = {name: rank(name) for name in rivals}
    return [
        [name for name in rivals if ranks[name] == place]
        for place in sorted(set(ranks.values()))
    ]


class Finder:
    """Finds quantities among the variables that share the measured one's samples.

    The user's ``names=`` come first, then cf-xarray's ``custom_criteria``, then CF
    metadata, then exact names, and then loose ones.
    """

    def __init__(
        self,
        ds: xr.Dataset,
        wanted: Sequence[str],
        names: Names | None,
        dims: tuple | None = None,
    ):
        self.ds = ds
        self.named = checked_names(ds, names)
        self.custom = _custom_candidates(ds, self.named)
        self._stand_ins = stand_ins(ds)
        self._claims = claims_in(ds)
        self._candidates: dict[str, list[list[str]]] = {}
        self._measured = self._measured_name(wanted)
        measured_dims = (
            ds.variables[self._measured].dims if self._measured else tuple(ds.dims)
        )
        self.layout = Layout(ds, dims or measured_dims)

    def find(self, quantity: str) -> Source | None:
        """The source of `quantity`, or None if it has to be derived."""
        if source := self.named.get(quantity):
            return self._reachable(source)
        groups = [
            [n for n in group if self._fits(n, quantity)]
            for group in self.candidates(quantity)
        ]
        is_custom = any(n in self.custom.get(quantity, ()) for g in groups for n in g)
        if quantity in POSITIONS and not is_custom:
            groups = self._by_coordinates(groups)
        for sources in map(self._sources, filter(None, groups)):
            contested = len(sources) > 1 or self._has_measured_relative(quantity)
            filled = [s for s in sources if self._has_values(s, contested)]
            are_alike = self._agree if quantity in POSITIONS else self._are_copies
            if len(filled) > 1 and are_alike([s[0] for s in filled]):
                filled = [min(filled, key=lambda s: (self.ds[s[0]].ndim, s))]
            if len(filled) > 1:
                raise InputError(_tie(quantity, filled))
            if filled:
                return filled[0]
        return None

    def candidates(self, quantity: str) -> list[list[str]]:
        """Variables that could hold `quantity`, in groups of equals, the best first."""
        if self.named.keys() & family(quantity) and quantity not in VERTICALS:
            return []  # derived from the user's choice, whatever else is there
        if quantity not in self._candidates:
            self._candidates |= self._candidates_of(family(quantity))
        return self._candidates[quantity]

    def _candidates_of(self, kinds: tuple[str, ...]) -> dict[str, list[list[str]]]:
        """The candidates for each of a family's kinds."""
        ds, claimed = self.ds, {n for names in self.custom.values() for n in names}
        if self.custom.keys() & kinds and kinds[0] not in COORDINATES:
            # As with names=, the other kinds are derived from the user's choice.
            return {k: _ranked(ds, k, self.custom.get(k, [])) for k in kinds}
        by_kind = {kind: self._by_evidence(kind) for kind in kinds}
        names = {n for groups in by_kind.values() for g in groups for n in g} - claimed
        deep = {n for n in names if not _is_surface(n, ds.variables[n])} or names
        return {
            kind: _ranked(ds, kind, self.custom.get(kind, []))
            + [kept for group in groups if (kept := [n for n in group if n in deep])]
            for kind, groups in by_kind.items()
        }

    def _by_evidence(self, quantity: str) -> list[list[str]]:
        """The variables that claim to hold `quantity`, in groups of equals."""
        ds, spec = self.ds, QUANTITIES[quantity]
        tiers: dict[tuple[bool, Evidence], list[str]] = {}
        for name, evidence in self._claims[quantity].items():
            variable = ds.variables[name]
            if evidence > Evidence.EXACT_NAME and not (
                variable.ndim >= self._most_dims(quantity)
                and is_in_keeping(ds, name, quantity)
            ):
                continue
            # Oxygen as a saturation or in volts gives way to any that can be read.
            stated = "" if spec.without_units else units_of(name, variable, quantity)
            is_unreadable = bool(stated) and not conversion_for(
                stated, spec.conversions
            )
            tiers.setdefault((is_unreadable, evidence), []).append(name)
        return [g for key in sorted(tiers) for g in _ranked(ds, quantity, tiers[key])]

    def _most_dims(self, quantity: str) -> int:
        """The most dimensions of a sure match for `quantity`, or for a relative."""
        return max(
            (
                self.ds.variables[name].ndim
                for kind in family(quantity)
                for name, evidence in self._claims[kind].items()
                if evidence <= Evidence.EXACT_NAME
            ),
            default=0,
        )

    def is_users_choice(self, quantity: str) -> bool:
        """Whether ``names=`` or ``custom_criteria`` say which variable it is."""
        return quantity in self.named or quantity in self.custom

    def quantity_of(self, name: str) -> str | None:
        """The measured quantity that a variable could hold, if any."""
        measured = (quantity for quantity in QUANTITIES if quantity not in COORDINATES)
        return next(
            (quantity for quantity in measured if name in self._all(quantity)), None
        )

    def chooses(self, quantity: str, name: str) -> bool:
        """Whether a quantity's only source is this variable, or it as adjusted."""
        sources = self._sources(self._all(quantity))
        return len(sources) == 1 and sources[0][0] == name

    def near_misses(self, quantity: str) -> str:
        """The numeric variables on the samples, the likeliest `quantity` first."""
        spec = QUANTITIES[quantity]

        def likeness(name: str) -> float:
            variable = self.ds.variables[name]
            words = f"{plain_name(name)}_{plain_name(attribute(variable, 'long_name'))}"
            spelling = _spelt_like(words, spec.names)
            stated = units_of(name, variable)
            return spelling + bool(stated and conversion_for(stated, spec.conversions))

        numeric = [n for n, v in variables_of(self.ds).items() if v.dtype.kind in "fiu"]
        ranked = sorted(
            filter(self.layout.reaches, numeric), key=likeness, reverse=True
        )
        ending = ", and more" if len(ranked) > MOST_LISTED else ""
        accepted = {name for kind in family(quantity) for name in self._all(kind)}
        listed = (
            f"{name!r} (ruled out by its attributes or its values)"
            if meaning_of(name).quantity in family(quantity) and name not in accepted
            else repr(name)
            for name in ranked[:MOST_LISTED]
        )
        return ", ".join(listed) + ending

    def _by_coordinates(self, groups: list[list[str]]) -> list[list[str]]:
        """Put first the position that the measured variable's ``coordinates`` names.

        An axis that has the same values stands in for it.
        """
        listed = (
            attribute(self.ds.variables[self._measured], "coordinates").split()
            if self._measured
            else []
        )
        ranked = [name for group in groups for name in group]
        chosen = next(
            (
                linked
                for group in groups
                if (linked := [n for n in group if n in listed])
            ),
            [],
        )
        if len(chosen) != 1 or len(ranked) < 2:
            return [chosen, *groups]
        axes = (n for n in ranked if n in self.ds.dims and self._agree([n, *chosen]))
        return [[next(axes, chosen[0])], *groups]

    def _agree(self, names: list[str]) -> bool:
        first, *others = (self.ds.variables[name].to_base_variable() for name in names)
        if any(v.dtype.kind not in "fiu" for v in (first, *others)):
            return False
        return not any(
            (abs((first - other + 180) % 360 - 180) > 1e-4).any() for other in others
        )

    def _are_copies(self, names: list[str]) -> bool:
        """Whether variables in memory repeat one another, and have the same flags."""
        variables, first = self.ds.variables, names[0]

        def account(name: str) -> tuple:
            keys = ("units", "standard_name", "long_name")
            units, *said = (attribute(variables[name], key) for key in keys)
            return said[0] or said[1] or name, units, flag_names(self.ds, name, "")

        return not any(is_lazy(variables[name]) for name in names) and all(
            variables[first].equals(variables[name]) and account(first) == account(name)
            for name in names[1:]
        )

    def _measured_name(self, wanted: Sequence[str]) -> str | None:
        order = [
            related for asked in (*wanted, *QUANTITIES) for related in family(asked)
        ]
        for quantity in sorted(order, key=lambda asked: asked in COORDINATES):
            if quantity in COORDINATES:
                break
            if quantity in self.named:
                return self.named[quantity][0]
            if groups := self.candidates(quantity):
                source = self._sources(groups[0])[0]
                return max(source, key=lambda name: self.ds.variables[name].ndim)
        return None

    def _fits(self, name: str, quantity: str) -> bool:
        if not self.layout.reaches(name):
            return False
        if _is_surface(name, self.ds.variables[name]):  # it cannot fill several levels
            return all(
                dim in self.ds[name].dims or n == 1
                for dim, n in self.layout.sizes.items()
            )
        if quantity not in VERTICALS or name in self.ds.dims:
            return True
        # If the samples have levels, a depth that varies only by place is the floor's.
        dims = set(self.ds.variables[name].dims)
        north, east, time = (
            [set(self.ds.variables[n].dims) for n in self._all(axis)]
            for axis in (*POSITIONS, "time")
        )
        places = [*north, *(a | b for a in north for b in east)]
        others = {d for d, n in self.layout.sizes.items() if n > 1} - dims.union(*time)
        has_levels = any("time" not in str(dim).lower() for dim in others)
        (other,) = set(VERTICALS) - {quantity}
        is_finer = any(self.ds.variables[n].ndim > len(dims) for n in self._all(other))
        return not (
            dims in places
            and (is_finer or (has_levels and bool(dims) and not self.layout.ragged))
        )

    def _all(self, quantity: str) -> list[str]:
        return [name for group in self.candidates(quantity) for name in group]

    def _has_measured_relative(self, quantity: str) -> bool:
        related = set(family(quantity)) - {quantity, *VERTICALS}
        related |= {"conductivity"} if quantity in SALINITIES else set()
        return any(self.candidates(kind) for kind in related)

    def _has_values(self, source: Source, contested: bool) -> bool:
        """Whether it holds any value. dask input is read only if it has a rival."""
        variables = [self.ds.variables[name] for name in source]
        if not contested and any(is_lazy(variable) for variable in variables):
            return True
        return any(has_values(v) and not _is_all_fill(v) for v in variables)

    def _sources(self, names: list[str]) -> list[Source]:
        """Pair each variable with the one that completes it."""
        sources: list[Source] = []
        for name in names:
            name = next(
                (n for n in self._stand_ins if self._stand_ins[n] == name), name
            )
            partner = partner_of(self.ds, name)
            sources.append((name, partner) if partner else (name,))
        partners = {source[1:] for source in sources}
        return [source for source in dict.fromkeys(sources) if source not in partners]

    def _reachable(self, source: Source) -> Source:
        for name in source:
            if not self.layout.reaches(name):
                raise InputError(
                    f"{name!r} lies on {self.ds.variables[name].dims}, but the samples "
                    f"lie on {self.layout.dims}. Name a variable on those dimensions."
                )
        return source


def checked_names(ds: xr.Dataset, names: Names | None) -> dict[str, Source]:
    """The user's ``names=``, each as a source that the Dataset has."""
    if not isinstance(names, Mapping | None):
        raise InputError(
            "names must map quantities to variables, as in "
            f"names={{'temperature': 't090C'}}, not {names!r}."
        )
    checked = {}
    for quantity, value in (names or {}).items():
        if quantity not in (*QUANTITIES, *GROUPINGS):
            raise InputError(
                f"names has the key {quantity!r}. Its keys are quantities, and its "
                "values variables. The keys are: "
                f"{', '.join((*QUANTITIES, *GROUPINGS))}."
            )
        source = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not source or any(name not in ds.variables for name in source):
            raise InputError(
                f"names gives {value!r} for {quantity}, but the Dataset's variables "
                f"are: {', '.join(variables_of(ds))}."
            )
        is_pair = source[1:] == (partner_of(ds, source[0]),)
        if len(source) > 1 and not is_pair and quantity != "profile":
            raise InputError(
                f"names gives {value!r} for {quantity}; give one variable."
            )
        checked[quantity] = source
    return checked


def _tie(quantity: str, sources: list[Source]) -> str:
    choices = [
        source[0] if len(source) == 1 else list(source) for source in sorted(sources)
    ]
    return (
        f"{len(choices)} variables could be the {QUANTITIES[quantity].long_name}: "
        f"{', '.join(map(repr, choices))}. Choose one, as in "
        f"names={ {quantity: choices[0]} }."
    )
