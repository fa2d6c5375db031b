"""Which columns hold numbers, which mark their decimals, and their values."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from xocluster.cf import TEMPERATURES
from xocluster.errors import InputError
from xocluster.io.tables.columns import POSITION_UNITS, TextColumn, TextTable, key

# These are missing among numbers. Among names, NA may be the North Atlantic.
MISSING_WORDS = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "nat", "-")
OTHER_MARK = {".": ",", ",": "."}
SPACES = " \u00a0\u202f\u2009'’"  # that group thousands under either mark
# No value of these reaches a thousand, so 34,712 among them has a decimal comma.
SMALL = (*TEMPERATURES, "practical_salinity", "absolute_salinity", *POSITION_UNITS)
_PLAIN = r"[-+−]?(?:\d+(?:[{0}]\d*)?|[{0}]\d+)(?:[eE][-+−]?\d+)?"
_GROUPED = r"[-+−]?[1-9]\d{{0,2}}(?:[{1}]\d{{3}})+(?:[{0}]\d*)?"
PLAIN = {mark: re.compile(_PLAIN.format(mark)) for mark in OTHER_MARK}
NUMBER = {
    mark: re.compile(f"{_PLAIN}|{_GROUPED}".format(mark, other + SPACES))
    for mark, other in OTHER_MARK.items()
}
WHOLE = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
# Whole numbers that a float would change: 001, or a long serial number.
CODE = re.compile(r"0\d+|\d{16,}")

DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")  # whose 01 is 1


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell))


def is_missing(cell: str, declared: Iterable[str]) -> bool:
    """Whether a cell is one of `declared`; -999 stands for -999.0 too."""
    if cell in declared:
        return True
    if is_number(cell):
        with suppress(ValueError):
            number = float(cell.replace(",", "."))
            return any(PLAIN["."].fullmatch(d) and float(d) == number for d in declared)
    return False


class DistinctCells:
    """A column's distinct cells, so that each is examined once."""

    def __init__(self, column: TextColumn) -> None:
        self.column = column
        self.codes, distinct = pd.factorize(column.cells)
        self.texts: list[str] = distinct.tolist()
        if declared := column.missing:
            # Most cells are spared the test, since they start otherwise.
            starts = {word[:1] for word in declared}
            self.texts = [
                "" if text[:1] in starts and is_missing(text, declared) else text
                for text in self.texts
            ]
        self.filled = [text for text in self.texts if text.lower() not in MISSING_WORDS]

    def fault(self, text: str) -> str:
        """The start of an error about the first cell that holds `text`."""
        return self.column.fault(int(np.argmax(self.codes == self.texts.index(text))))

    def spread(self, values: list, dtype: object) -> np.ndarray:
        """From a value for each distinct cell to one for each row."""
        return np.array(values, dtype=dtype)[self.codes]  # type: ignore[call-overload]

    @cached_property
    def are_plain(self) -> bool:
        """Whether all are numbers as Python reads them, which spares most work."""
        is_ascii = "".join(self.filled).isascii()
        return is_ascii and all(map(PLAIN["."].fullmatch, self.filled))

    @cached_property
    def words(self) -> list[str]:
        """The cells that are neither numbers nor missing."""
        return [] if self.are_plain else [t for t in self.filled if not is_number(t)]

    @cached_property
    def are_numbers(self) -> bool:
        """Whether the column is meant to hold numbers, whatever has slipped in."""
        column = self.column
        if column.is_text or column.is_identifier:
            return False
        if column.flag_of:
            return not self.words
        if column.units or column.likely_quantity or key(column.name) in DATE_PARTS:
            starts = (re.match(r"[-+−<>~(]?\s*[.,]?\d", text) for text in self.words)
            is_measure = bool(column.likely_quantity) and any(starts)
            return is_measure or len(self.words) < max(1, len(self.filled))
        if any(map(CODE.fullmatch, self.filled)) and all(map(str.isalnum, self.filled)):
            return False
        counts = dict(zip(self.texts, np.bincount(self.codes), strict=True))
        n_words, n_filled = (
            sum(counts[t] for t in s) for s in (self.words, self.filled)
        )
        return bool(2 * n_words <= n_filled)

    @cached_property
    def proofs(self) -> dict[str, list[str]]:
        """For each mark, the cells that are numbers under it alone."""
        by_mark: dict[str, list[str]] = {".": [], ",": []}
        joined = "".join(self.filled)
        is_small = self.column.likely_quantity in SMALL
        for mark, other in OTHER_MARK.items():
            rival = (PLAIN if is_small else NUMBER)[other].fullmatch
            if mark in joined or other in joined:
                is_valid = (PLAIN if is_small else NUMBER)[mark].fullmatch
                by_mark[mark] = [t for t in self.filled if is_valid(t) and not rival(t)]
        return by_mark

    def with_points(self, mark: str) -> list[str]:
        """Each distinct cell, with a number rewritten as Python reads it."""
        if mark == "." and self.are_plain:
            return self.texts
        table = str.maketrans(f"{mark}−", ".-", OTHER_MARK[mark] + SPACES)
        is_valid = NUMBER[mark].fullmatch
        return [t.translate(table) if is_valid(t) else t for t in self.texts]

    def numbers(self, mark: str) -> np.ndarray:
        """The values, with NaN for the missing."""
        if self.words:
            word = self.words[0]
            raise InputError(
                f"{self.fault(word)}, a column of numbers. Correct it to a plain "
                f"number; or pass open_table(..., missing=[{word[:60]!r}]) if it means "
                f"no value, or text=[{self.column.heading!r}] to keep the column as "
                "text."
            )
        values = [
            np.nan if text.lower() in MISSING_WORDS else float(text)
            for text in self.with_points(mark)
        ]
        if np.isinf(values).any():
            text = self.texts[int(np.argmax(np.isinf(values)))]
            raise InputError(f"{self.fault(text)}, which is too large. Correct it.")
        return self.spread(values, float)

    def labels(self) -> np.ndarray:
        """The text; or integers, for an identifier that they spell exactly."""
        if not self.column.is_text and all(map(WHOLE.fullmatch, self.texts)):
            return self.spread(list(map(int, self.texts)), np.int64)
        return self.spread(self.texts, object)


def decimal_mark(
    sheet: TextTable, columns: list[DistinctCells], stated: str | None
) -> str:
    """The one mark of a file's decimals. Any number that leaves doubt is refused."""
    columns = [cells for cells in columns if cells.are_numbers]
    mark = stated or sheet.decimal or _proven_mark(sheet, columns)
    other = OTHER_MARK[mark]
    for cells in columns:
        odd = [text for text in cells.filled if other in text and is_number(text)]
        if wrong := [text for text in odd if not NUMBER[mark].fullmatch(text)]:
            raise InputError(
                f"{cells.fault(wrong[0])}, but the file's decimal mark is {mark!r}. "
                "Write all of its numbers with one mark."
            )
        # 1,234 is a thousand only if the caller or a cell like 1,234.5 says so.
        if odd and not stated and all(map(NUMBER[other].fullmatch, odd)):
            raise InputError(_doubt(cells, odd[0]))
    return mark


def _proven_mark(sheet: TextTable, columns: list[DistinctCells]) -> str:
    if not any("," in "".join(cells.filled) for cells in columns) and (
        sheet.separator == "," or any(cells.proofs["."] for cells in columns)
    ):
        return "."
    votes = {m: sum(len(cells.proofs[m]) for cells in columns) for m in OTHER_MARK}
    if not any(votes.values()):
        for cells in columns:
            for text in cells.filled:
                if ("," in text or "." in text) and is_number(text):
                    raise InputError(_doubt(cells, text))
    return max(votes, key=votes.__getitem__)


def _doubt(cells: DistinctCells, text: str) -> str:
    mark = "," if "," in text else "."
    return (
        f"{cells.fault(text)}, which may be {text.replace(mark, '.')} or "
        f"{text.replace(mark, '')}. Write the numbers with a decimal point and no mark "
        f"for thousands; or pass open_table(..., decimal={mark!r}) for the first, or "
        f"decimal={OTHER_MARK[mark]!r} for the second."
    )
