"""Each quantity on demand: read if the Dataset holds it, otherwise derived."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf.cleaning import Reading, joined, only_water, read
from xocluster.cf.dates import date_columns, date_from_parts
from xocluster.cf.derive import (
    DERIVATIONS,
    OPTIONAL,
    USUAL_DENSITY,
    depth_from_pressure,
    parametric_depth,
    per_kilogram,
    pressure_from_depth,
)
from xocluster.cf.flag_schemes import uncalibrated
from xocluster.cf.lookup import Finder, Names, Source
from xocluster.cf.losses import Losses, find_losses
from xocluster.cf.producers import stand_ins, with_roms_formula
from xocluster.cf.quantities import (
    COORDINATES,
    INPUTS_ONLY,
    QUANTITIES,
    SALINITIES,
    TEMPERATURES,
    VERTICALS,
    family,
)
from xocluster.cf.times import amid_bounds, comparable_times
from xocluster.cf.variables import find_name
from xocluster.cf.verticals import along_line, checked_together
from xocluster.errors import InputError, MissingQuantityError
from xocluster.parallel import elementwise, is_lazy, streamed

FILL = 1e19  # In a variable of no known range, values this large are missing.


class Resolver:
    """Resolves quantities of one Dataset, reading each variable once.

    Parameters
    ----------
    ds
        The user's Dataset, which is never changed. A large one is streamed.
    wanted
        The quantities that will be asked for. The first measured one that the
        Dataset holds sets the dimensions of the samples.
    names
        The user's choice of variables.
    dims
        The dimensions of the samples, where no measured variable is to set them.

    Attributes
    ----------
    used
        The variables read so far, in the form that ``names=`` takes.
    """

    def __init__(
        self,
        ds: xr.Dataset,
        wanted: Sequence[str],
        names: Names | None,
        dims: tuple | None = None,
    ):
        self.ds = streamed(with_roms_formula(ds))
        self.finder = Finder(self.ds, wanted, names, dims)
        self.layout = self.finder.layout
        self.used: dict[str, str | list[str]] = {}
        # The user's choice of a place is always recorded, since it identifies samples.
        for quantity, source in self.finder.named.items():
            if quantity in COORDINATES:
                self._record(quantity, source)
        for quantity in self.finder.custom:
            with suppress(InputError):  # It is raised again if the place is read.
                if quantity in COORDINATES and (match := self.finder.find(quantity)):
                    self._record(quantity, match)
        self._held: dict[str, Reading | None] = {}
        self._resolved: dict[str, Reading] = {}
        self._stated: dict[str, Reading] = {}

    def variable(self, quantity: str, *, as_stated: bool = False) -> xr.Variable:
        """The quantity in standard units, with its account in attrs.

        `as_stated` leaves a time at an end of its bounds, and a nominal depth, as the
        Dataset has them. That is how they name samples, and line results up.
        """
        reading = self._resolve(quantity)
        if as_stated and quantity in self._stated:
            reading = self._stated[quantity]
        values = reading.values
        attrs = QUANTITIES[quantity].attrs | values.attrs | reading.counts
        attrs["source"] = " ".join(dict.fromkeys(reading.sources))
        attrs["processing"] = "; ".join(dict.fromkeys(reading.notes)) or "none"
        dims = [dim for dim in self.layout.dims if dim in values.dims]
        return xr.Variable(dims, values.transpose(*dims).data, attrs)

    def unconverted(self, name: str, *, by_zeros: bool = True) -> xr.Variable:
        """A variable that is no known quantity, unscaled, but adjusted and masked."""
        adjusted = find_name(self.ds, f"{name}_adjusted")
        source = (name, adjusted) if adjusted else (name,)
        raw, flagged, flags, _ = joined(self.ds, self.layout, name, source, [])
        raw = only_water(self.finder, raw, by_zeros)
        kept = elementwise(_finite, raw.where(~flagged))
        self._held[name] = Reading(kept, (name,), (), {}, flagged, False, (raw,), flags)
        return kept

    def losses(self, *needed: xr.Variable, **advice: str) -> Losses:
        """Why the `needed` variables have gaps, among the quantities read so far."""
        held = {
            name: reading for name, reading in self._held.items() if reading is not None
        }
        return find_losses(held, needed, **advice)

    def source_name(self, quantity: str) -> str:
        """The variable that the quantity was read from, or chiefly derived from."""
        return self._resolve(quantity).sources[0]

    def optional(self, quantity: str) -> xr.Variable | None:
        """The quantity if it can be had. Errors are raised only if it was named."""
        try:
            return self.variable(quantity)
        except InputError:
            if quantity in self.finder.named:
                raise
            return None

    def _record(self, quantity: str, source: Source) -> None:
        self.used[quantity] = source[0] if len(source) == 1 else list(source)

    def _resolve(self, quantity: str) -> Reading:
        if quantity not in self._resolved:
            if (held := self._read(quantity)) is None:
                reading = self._derive(quantity)
            elif held.per_volume:
                reading = self._per_kilogram(held)
            elif quantity in VERTICALS:
                reading = self._vertical(quantity, held)
            elif quantity == "time":
                reading = self._amid_bounds(held)
            else:
                reading = held
            self._resolved[quantity] = reading
        return self._resolved[quantity]

    def _all_or_none(self, *quantities: str) -> list[Reading]:
        try:
            return [self._resolve(quantity) for quantity in quantities]
        except MissingQuantityError:
            return []

    def _read(self, quantity: str) -> Reading | None:
        """The quantity as the Dataset itself holds it."""
        if quantity not in self._held:
            if source := self.finder.find(quantity):
                if source[1:] == (stand_ins(self.ds).get(source[0]),):
                    self._held[quantity] = self._with_stand_in(quantity, source)
                else:
                    self._held[quantity] = read(self.finder, quantity, source)
                self._record(quantity, source)
            else:
                self._held[quantity] = self._assemble(quantity)
        return self._held[quantity]

    def _assemble(self, quantity: str) -> Reading | None:
        """The quantity from the parts in which some producers hold it."""
        ds, layout = self.ds, self.layout
        if quantity == "depth":
            return parametric_depth(ds, layout)
        columns = date_columns(ds) if quantity == "time" else []
        if columns and all(map(layout.reaches, columns)):
            parts = [layout.place(ds.variables[name]) for name in columns]
            time = elementwise(date_from_parts, *parts, dtype="datetime64[us]")
            return Reading(time, tuple(columns), ("joined from its parts",))
        return None

    def _derive(self, quantity: str) -> Reading:
        for function, held, inputs in DERIVATIONS.get(quantity, []):
            # Conductivity needs a temperature that does not itself need salinity.
            if held == "conductivity" and not self._read("temperature"):
                continue
            if reading := self._read(held):
                try:
                    arguments = [
                        reading if needed == held else self._resolve(needed)
                        for needed in inputs
                        if needed not in OPTIONAL
                    ]
                except MissingQuantityError as error:
                    raise MissingQuantityError(
                        f"Deriving {quantity} from {reading.sources[0]!r} needs more "
                        f"than the Dataset holds. {error}"
                    ) from None
                place, note = OPTIONAL.get(inputs[-1], ((), ""))
                arguments += self._all_or_none(*place)
                return _apply(function, *arguments, note=note)
        raise MissingQuantityError(self._absence(quantity))

    def _with_stand_in(self, quantity: str, source: Source) -> Reading:
        """A variable, with another's values where it has none or is uncalibrated."""
        main, other = (read(self.finder, quantity, (name,)) for name in source)
        main, other = (
            self._per_kilogram(r) if r.per_volume else r for r in (main, other)
        )
        is_rough, is_other_rough = (
            uncalibrated(self.ds, self.layout, r.flags) for r in (main, other)
        )
        gives_way = is_rough & ~is_other_rough & other.values.notnull()
        values = main.values.where(~gives_way).fillna(other.values)
        note = f"gaps in {source[0]} filled from {source[1]}"
        note += ", as are any uncalibrated values" if is_rough.ndim else ""
        return Reading(
            values,
            source,
            (*main.notes, *other.notes, note),
            flagged=(main.flagged | other.flagged) & values.isnull(),
            raw=(*main.raw, *other.raw),
            flags=main.flags + other.flags,
        )

    def _amid_bounds(self, held: Reading) -> Reading:
        """The times, with any mean that is stamped at an end put amid its bounds."""
        name = held.sources[0]
        if (moved := amid_bounds(self.ds, self.layout, name, held.values)) is None:
            return held
        note = f"{name}: a stamp at an end of its bounds counts at their middle"
        self._stated["time"] = held = replace(held, notes=(*held.notes, note))
        return replace(held, values=moved)

    def _vertical(self, quantity: str, held: Reading) -> Reading:
        """Pressure or depth, checked against the other, which may be the better."""
        (other,) = set(VERTICALS) - {quantity}
        finder, both = self.finder, {quantity: held}
        is_chosen = finder.is_users_choice(quantity)
        # A follow-up call names both, and must also pass over a nominal depth.
        if not is_chosen or (other == "pressure" and finder.is_users_choice(other)):
            with suppress(InputError):  # The other need not be readable.
                if held.raw and (source := finder.find(other)):
                    both[other] = self._held.get(other) or read(finder, other, source)
        if other not in both:
            return self._filled(quantity, held)
        pressure, depth = both["pressure"], both["depth"]
        nominal, may_be = checked_together(finder, pressure, depth, not is_chosen)
        if is_lazy(nominal):  # so that computing the values also checks them
            checked = elementwise(lambda values, _: values, held.values, nominal)
            held = replace(held, values=checked)
        filled = self._filled(quantity, held)
        if not may_be:
            return filled
        self._held["pressure"] = pressure
        self._record("pressure", pressure.sources)
        time, latitude = (
            xr.Variable((), np.nan) if (stamp := self.optional(axis)) is None else stamp
            for axis in ("time", "latitude")
        )
        measured = elementwise(depth_from_pressure, pressure.values, latitude)
        time = comparable_times(time)
        moved = along_line(nominal, depth.values, measured, time, latitude)
        note = f"any nominal {depth.sources[0]} follows {pressure.sources[0]}"
        if quantity == "depth":
            said = f"nominal, so methods take their depths from {pressure.sources[0]}"
            self._stated["depth"] = replace(held, notes=(*held.notes, said))
        else:
            derived = elementwise(pressure_from_depth, moved, latitude)
            moved = held.values.where(abs(moved - measured) < 1e-6, derived)
        return replace(
            filled,
            values=moved.where(nominal == 1, filled.values),
            sources=held.sources + both[other].sources,
            notes=(*held.notes, *both[other].notes, note),
        )

    def _per_kilogram(self, per_litre: Reading) -> Reading:
        water = self._all_or_none("absolute_salinity", "conservative_temperature")
        # Without a pressure, in-situ temperature gives the density to 0.02%.
        water = water or self._all_or_none("absolute_salinity", "temperature")
        note = f"divided by potential density ({USUAL_DENSITY:g} kg m-3 where unknown)"
        converted = _apply(per_kilogram, per_litre, *water, note=note)
        return replace(
            per_litre,
            values=converted.values,
            sources=converted.sources,
            notes=converted.notes,
            per_volume=False,
        )

    def _filled(self, quantity: str, held: Reading) -> Reading:
        """Fill a vertical coordinate from the other where it was never measured."""
        if not is_lazy(held.values) and not np.isnan(held.values.values).any():
            return held
        gaps = held.values.isnull()
        if held.raw:  # A flag may say only that there is no value.
            gaps = gaps & ~(held.flagged & held.raw[0].notnull())
        if not is_lazy(gaps) and not gaps.values.any():
            return held
        try:
            other = self._derive(quantity)
        except InputError:
            return held  # The other only fills gaps, so it need not be readable.
        if not set(other.values.dims) <= set(held.values.dims):
            return held
        return replace(
            held,
            values=held.values.where(~gaps, other.values),
            sources=held.sources + other.sources,
            notes=(*held.notes, f"gaps filled from {other.sources[0]}"),
        )

    def _absence(self, quantity: str) -> str:
        related = family(quantity)
        seen = [
            name
            for kind in related
            for group in self.finder.candidates(kind)
            for name in group
        ]
        empty = [name for name in seen if self.layout.reaches(name)]
        # Suggest the kind that sensors measure, since another would not be converted.
        offered = quantity if quantity in VERTICALS else related[0]
        what = (
            "salinity"
            if quantity in SALINITIES
            else "temperature"
            if quantity in TEMPERATURES
            else QUANTITIES[quantity].long_name
        )
        if empty:
            cause = f"{', '.join(map(repr, empty))} holds no values for these samples"
        elif seen:
            cause = f"{', '.join(map(repr, seen))} does not lie on {self.layout.dims}"
        else:
            cause = "no variable has its standard name or a conventional name"
        kinds = [repr(kind) for kind in related if kind not in (offered, *INPUTS_ONLY)]
        return (
            f"No {what} found: {cause}. Name its variable with "
            f"names={{{offered!r}: ...}}"
            + (
                f", or under {' or '.join(kinds)} if that is what it holds"
                if kinds
                else ""
            )
            + f". The variables are {self.finder.near_misses(offered) or 'all text'}."
        )


def _apply(function: Callable[..., Any], *inputs: Reading, note: str = "") -> Reading:
    """Derive a reading, carrying over the accounts of its inputs."""
    return Reading(
        elementwise(function, *(reading.values for reading in inputs)),
        tuple(source for reading in inputs for source in reading.sources),
        (
            *(text for reading in inputs for text in reading.notes),
            note or f"derived with gsw ({function.__name__})",
        ),
    )


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < FILL, values, np.nan).astype(float)
