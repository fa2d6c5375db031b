"""Which samples that hold data a call leaves out, why, and saying so."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from xocluster.cf.cleaning import Reading
from xocluster.cf.conversion import is_fill_value
from xocluster.cf.quantities import COORDINATES, VERTICALS
from xocluster.errors import InputError, warn
from xocluster.parallel import collected, elementwise, is_lazy, summed

Result = TypeVar("Result", xr.Dataset, xr.Variable)

NO_DATA = -1
USABLE = 0
MOST_LEFT_OUT = 0.1  # the share that goes without a warning
CAUSES_SHOWN = 4
CAUSE = "_cause"


class Tally(NamedTuple):
    """How many samples that hold data can be used, and how many cannot, by cause."""

    n_usable: int
    lost: Mapping[str, int] = {}  # each cause ends with the way to avoid it

    def report(
        self, of_usable: Mapping[str, Any] | None = None, what: str = "samples"
    ) -> None:
        """Warn if over a tenth are left out, and raise if all are.

        `of_usable` counts, by cause, those that the method itself then left out.
        """
        total = self.n_usable + sum(self.lost.values())
        causes = {k: int(n) for k, n in {**self.lost, **(of_usable or {})}.items() if n}
        if (n_lost := sum(causes.values())) <= MOST_LEFT_OUT * total:
            return
        ranked = sorted(causes, key=causes.__getitem__, reverse=True)[:CAUSES_SHOWN]
        why = "; ".join(f"{causes[cause]:,} {cause}" for cause in ranked)
        if n_others := n_lost - sum(map(causes.__getitem__, ranked)):
            why += f"; and {n_others:,} for other reasons"
        if n_lost >= total:
            raise InputError(
                f"None of the {total:,} {what} that hold data can be analysed: {why}."
            )
        warn(f"Left out {n_lost:,} of the {total:,} {what} that hold data: {why}.")


@dataclass(frozen=True)
class Losses:
    """For each sample: `NO_DATA`, `USABLE`, or its cause's number from 1."""

    codes: xr.Variable
    causes: tuple[str, ...]

    def over(self, dims: Sequence[Hashable]) -> "Losses":
        """For whole profiles or series, which are usable if any of their samples is."""
        if not dims:
            return self
        has_usable = (self.codes == USABLE).any(dims)
        return replace(self, codes=self.codes.max(dims).where(~has_usable, USABLE))

    @property
    def counts(self) -> xr.Variable:
        """The usable samples, and those lost to each cause; lazy if the codes are."""
        n = len(self.causes) + 1
        return summed(partial(_count, n), self.codes, sizes={CAUSE: n}, dtype=int)

    def tally(self, counts: xr.Variable | None = None) -> Tally:
        """From `counts`, where they were computed along with other work."""
        n_usable, *lost = (self.counts if counts is None else counts).values.tolist()
        return Tally(n_usable, dict(zip(self.causes, lost, strict=True)))

    def collect(self, result: Result) -> tuple[Result, Tally | None]:
        """`result` as `collected`, and the tally of the same pass; None if lazy."""
        is_table = isinstance(result, xr.Dataset)
        table = result if isinstance(result, xr.Dataset) else xr.Dataset({"_": result})
        table = collected(table.assign(_counts=self.counts))
        counts, table = table.variables["_counts"], table.drop_vars("_counts")
        tally = None if is_lazy(counts) else self.tally(counts)
        return (table if is_table else table.variables["_"]), tally  # type: ignore[return-value]

    def reported(self, result: Result) -> Result:
        """`result` as `collected`, after any report of the samples that it lacks."""
        result, tally = self.collect(result)
        if tally:
            tally.report()
        return result


def find_losses(
    readings: Mapping[str, Reading],
    needed: Sequence[xr.Variable],
    if_missing: str = "",
    otherwise: str = "have values that cannot be converted (check their position)",
) -> Losses:
    """Trace each gap in the `needed` variables to one of the quantities read."""
    ranked = sorted(readings, key=lambda q: (q in COORDINATES, q not in VERTICALS))
    measured = [q for q in ranked if q not in COORDINATES] or ranked
    most_dims = max(readings[q].values.ndim for q in measured)
    missing, refused, arrays, is_data = [], [], [], []
    for quantity in ranked:
        reading = readings[quantity]
        if reading.raw and quantity != "time":
            name, flags = reading.sources[0], ", ".join(reading.flags)
            advice = if_missing if quantity in measured else ""
            missing.append(
                f"lack {name!r} ({advice or 'fill it in, or select the others'})"
            )
            refused += [
                f"have {name!r} flagged as bad (to keep them, drop {flags})",
                f"have an impossible {name!r} (check its values and units)",
            ]
            arrays += [reading.raw[0], reading.raw[-1], reading.flagged, reading.values]
            is_data.append(quantity in measured and reading.values.ndim == most_dims)
    work = partial(_codes, is_data)
    return Losses(
        elementwise(work, *needed, *arrays, dtype=_dtype(len(is_data))),
        (*missing, *refused, otherwise),
    )


def _dtype(n_readings: int) -> type:
    return np.int8 if 3 * n_readings < 127 else np.int16


def _codes(is_data: list[bool], *arrays: np.ndarray) -> np.ndarray:
    """The codes of `Losses`, from the needed variables and four arrays a quantity.

    Those are its raw values, the unadjusted ones, its flags and the values kept. Each
    quantity has three causes. `is_data` marks those that make a sample hold data.

    Missing values have the lowest codes. A sample takes its lowest, and a profile the
    greatest of its samples', so flags are blamed just where dropping them would help.
    """
    arrays = tuple(np.broadcast_arrays(*arrays))
    n_needed = len(arrays) - 4 * len(is_data)
    readings = [arrays[i : i + 4] for i in range(n_needed, len(arrays), 4)]
    is_gap = np.asarray(reduce(np.logical_or, map(np.isnan, arrays[:n_needed])))
    codes: np.ndarray = np.array(is_gap, _dtype(len(readings)))
    codes *= NO_DATA
    if not is_gap.any():
        return codes
    is_held = np.zeros_like(is_gap)
    for raw, unadjusted, _, _ in compress(readings, is_data):
        is_held |= ~np.isnan(raw)
        if not np.may_share_memory(raw, unadjusted):
            is_held |= ~np.isnan(unadjusted)
    is_gap &= is_held
    if not is_gap.any():
        return codes
    cause = np.full(np.count_nonzero(is_gap), 3 * len(readings) + 1)
    is_held = np.zeros(len(cause), dtype=bool)
    for place in range(len(readings)):
        raw, unadjusted, flagged, kept = (array[is_gap] for array in readings[place])
        raw = np.where(np.isnan(raw) & flagged, unadjusted, raw)
        is_missing = np.isnan(raw) | (np.isnan(kept) & is_fill_value(raw))
        if_refused = len(readings) + 2 * place + np.where(flagged, 1, 2)
        code = np.where(is_missing, place + 1, if_refused)
        cause = np.where(np.isnan(kept), np.minimum(code, cause), cause)
        is_held |= ~is_missing & is_data[place]
    codes[is_gap] = np.where(is_held, cause, NO_DATA)
    return codes


def _count(n: int, codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes[codes > USABLE], minlength=n)
    counts[USABLE] = np.count_nonzero(codes == USABLE)
    return counts


def without_faults(
    faults: Mapping[str, np.ndarray], what: str = "samples"
) -> np.ndarray:
    """Of rows that hold data, those with none of the `faults`; it reports the rest."""
    kept, counts = np.ones_like(next(iter(faults.values()))), {}
    for cause, where in faults.items():
        counts[cause] = np.count_nonzero(kept & where)
        kept &= ~where
    Tally(len(kept)).report(counts, what)
    return kept
