"""From a file to columns of text: decoding, splitting and finding the headings."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xocluster.cf import split_heading
from xocluster.errors import InputError
from xocluster.io.tables.columns import (
    IDENTIFIER,
    TextColumn,
    TextTable,
    key,
    make_column,
    quantity_named,
)
from xocluster.io.tables.numbers import MISSING_WORDS, is_number
from xocluster.io.tables.times import TIME_NAMES

MOST_FILE_BYTES = 200e6  # reading takes about 15 times a file's size in memory
SEPARATORS = ("\t", ";", "|", ",")  # in order of preference, since 1,5 may be a number
COMMENT = re.compile(r"(#(?!N/A|[A-Z/0]+[!?])|%|//)\s*")
NUMBERED = re.compile(r"#\d")  # which may be a name rather than a comment
RULE = re.compile(r"[-=_+:| ]*[-=_]{3}[-=_+:| ]*|```\w*")
UNIT = re.compile(
    r"[\[(].*[\])]|.*(deg|°|º|mol|psu|pss|its-?90|ipts|celsius|kelvin|bar\b|met(er|re)"
    r"|\w/\w|-[123]\b|%|‰|since|yy|hh).*|[ck]|[ck]?m|db|[hk]?pa|ppt|utc|gmt|s|[uµμ]m",
    re.IGNORECASE,
)
NUMBERS_AS_UNITS = ("1", "1e-3", "0.001")
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "median")
SAMPLED = 200


class Row(NamedTuple):
    """The cells of one line, and its number."""

    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """How many cells there are up to the last that is filled."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell), default=0)

    @property
    def is_comment(self) -> bool:
        """Whether it starts as a comment does."""
        return bool(COMMENT.match(self.cells[0]))


def read_lines(path: Path, encoding: str) -> list[str]:
    """A file's lines. The last is empty if the file ends as a whole one does."""
    try:
        if (size := path.stat().st_size) > MOST_FILE_BYTES:
            raise InputError(
                f"It has {size / 1e6:,.0f} MB, past the limit of "
                f"{MOST_FILE_BYTES / 1e6:.0f} MB. Split it, or read it with "
                "pandas.read_csv(..., usecols=...).to_xarray()."
            )
        text = path.read_text(encoding=encoding)
    except OSError as error:
        raise InputError(f"{error.strerror}. Give a file that can be read.") from error
    except UnicodeError as error:
        before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
        line = before.count(b"\n") + 1
        raise InputError(
            f"Line {line} is not {encoding} text ({error}). Save the table as UTF-8 "
            "CSV, or state its encoding, as in open_table(..., encoding='cp1252') or "
            "'utf-16'."
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"Line {line} holds a NUL character, so this is not {encoding} text, or "
            "it is damaged. Save the table as UTF-8 CSV."
        )
    if not text.strip():
        raise InputError("It is empty. Give a row of headings, and rows of values.")
    return text.removeprefix("\ufeff").split("\n")


def find_separator(lines: Sequence[str]) -> str:
    """The separator that parts the most lines into the same number of cells."""
    filled = [line for line in lines[-SAMPLED:] if line.strip()]
    bare = [re.sub(r'"[^"]*"', "x", line) for line in filled if not COMMENT.match(line)]

    def agreeing(counts: list[int]) -> int:
        return max(Counter(filter(None, counts)).values(), default=0)

    scores = {s: agreeing([line.count(s) for line in bare]) for s in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    spaced = agreeing([len(line.split()) - 1 for line in bare[-2:]])
    return " " if spaced and not any(best in line for line in bare[-2:]) else best


def split(
    lines: Sequence[str], separator: str, first: int = 1, *, quotes: bool = True
) -> list[Row]:
    """The rows that hold anything. `first` is the number of the first line."""
    if separator == " ":
        lines = [line.expandtabs().strip() for line in lines]
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    rows, done = [], 0
    try:
        for cells in reader:
            if reader.line_num > done + 1 and (
                "".join(cells).count(separator) >= len(cells) > 1 and separator != " "
            ):
                raise csv.Error("a quoted value takes in whole rows")
            if any(stripped := list(map(str.strip, cells))):
                rows.append(Row(first + done, stripped))
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {first + done}, {lines[done][:60]!r}, cannot be split: {error}. "
            "Close or remove its quotation mark; or the file is cut off."
        ) from error
    return rows


def to_columns(header: Row, units: Row | None, rows: list[Row]) -> list[TextColumn]:
    """The columns under a row of headings, if every row has a cell for each."""
    if not rows:
        raise InputError(
            f"There are no rows of values below the headings on line {header.line}. "
            "If the file is cut off, obtain it again."
        )
    lengths = Counter(len(row.cells) for row in rows)
    width = len(header.cells)
    # The headings and the rows need not agree on separators at their ends.
    usual = width if width in lengths else lengths.most_common(1)[0][0]
    expected = max(usual, header.extent)
    for row in rows:
        if len(row.cells) != expected or any(row.cells[width:]):
            raise InputError(_misfit(row, header))
    stated = (units.cells if units else []) + [""] * width
    if units and (len(units.cells) < header.extent or units.extent > width):
        raise InputError(_misfit(units, header))
    grid = np.array([row.cells for row in rows], dtype=object)
    lines = np.array([row.line for row in rows])
    return [
        make_column(heading, unit, cells, lines)
        for heading, unit, cells in zip(header.cells, stated, grid.T, strict=False)
        if heading or any(cells)
    ]


def _misfit(row: Row, header: Row) -> str:
    fix = (
        "Give every row a cell for each heading, and start a note with #. If the "
        "file is cut off, obtain it again."
        if len(row.cells) < len(header.cells)
        else "Remove the extra cell, or put quotes round a value that holds the "
        "separator, as one with a decimal comma may."
    )
    return (
        f"Line {row.line} has {len(row.cells)} cells, {_shown(row)}, but line "
        f"{header.line} has {header.extent} headings. {fix}"
    )


def _shown(row: Row) -> str:
    text = " | ".join(row.cells[: row.extent])
    return repr(text if len(text) < 90 else f"{text[:40]} ... {text[-40:]}")


def require_whole_end(lines: list[str], columns: list[TextColumn]) -> None:
    """Refuse a file that stops within a number, where the column's form shows it."""
    for column in [c for c in columns if c.lines[-1] == len(lines)][-1:]:
        *before, last = column.cells[-SAMPLED:]
        decimals = {_decimals(cell) for cell in before if is_number(cell)}
        is_short = len(decimals) == 1 and _decimals(last) < min(decimals)
        if len(before) >= 3 and is_short and is_number(last):
            raise InputError(
                f"{column.fault(-1)}, with fewer decimals than the rows above, and "
                "the file stops there. If it is cut off, obtain it again; if not, "
                "end that line with a line break."
            )


def _decimals(cell: str) -> int:
    return len(match[1]) if (match := re.search(r"[.,](\d*)$", cell)) else 0


# Tables in no particular format


def read_plain(
    lines: list[str], separator: str | None, form: str = "plain"
) -> TextTable:
    """A table with any title, comments, blank rows and row of units."""
    if stated := re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):  # as Excel reads it
        separator, lines = separator or stated[1], ["", *lines[1:]]
    separator = separator or find_separator(lines)
    # A comment's quotation marks need not be in pairs.
    tidy = [t.replace('"', "") if _is_note(t) else t for t in lines]
    rows = [row for row in split(tidy, separator) if not _is_rule(row)]
    at = _header_index(rows)
    header = _uncommented(rows[at], separator)
    notes = rows[:at]
    body: list[Row] = []
    for row in rows[at + 1 :]:
        is_note = _is_note(row.cells[0]) and not any(map(is_number, row.cells[1:]))
        (notes if is_note else body).append(row)
    _refuse_earlier_table(rows[:at], header)
    # Units stand no further from their headings than from the values.
    is_next = len(body) > 1 and 2 * body[0].line <= header.line + body[1].line
    units = body.pop(0) if is_next and _is_units(body) else None
    if not units:
        _refuse_commented_units(notes[at:], body, separator)
    columns = to_columns(header, units, body)
    _require_only_samples(body)
    comments = [lines[row.line - 1].rstrip(f"{separator} ") for row in notes]
    return TextTable(form, columns, comments, separator)


def _is_note(text: str) -> bool:
    return bool(COMMENT.match(text)) and not NUMBERED.match(text)


def _is_rule(row: Row) -> bool:
    return all(map(RULE.fullmatch, filter(None, row.cells)))


def _uncommented(row: Row, separator: str) -> Row:
    """Headings may follow a comment's mark, as NumPy writes them."""
    first = COMMENT.sub("", row.cells[0], count=1) if row.is_comment else row.cells[0]
    is_lone_mark = separator == " " and not first
    return Row(row.line, row.cells[1:] if is_lone_mark else [first, *row.cells[1:]])


def _n_known(row: Row) -> int:
    names = [split_heading(cell)[0] for cell in row.cells if len(cell) < SAMPLED]
    return sum(
        bool(quantity_named(n) or key(n) in TIME_NAMES or IDENTIFIER.fullmatch(key(n)))
        for n in names
    )


def _has_values(row: Row) -> bool:
    return any(map(is_number, row.cells))


def _header_index(rows: list[Row]) -> int:
    """Of the wide rows of words above the values, the one that reads as headings."""
    sample = [row for row in rows[-SAMPLED:] if not row.is_comment]
    sample = list(filter(_has_values, sample)) or sample
    extents = Counter(row.extent for row in sample)
    extent = max(extents, key=lambda n: n * extents[n], default=0)
    # Rows that are too long are then named as such, under the widest headings.
    named = [row.extent for row in rows[:SAMPLED] if _n_known(row) > 1]
    extent = max(2, min(extent, max(named, default=extent)))
    width = max((len(row.cells) for row in sample), default=0)
    ranks: dict[int, tuple] = {}
    run = 0  # of rows of values
    for n, row in enumerate(rows[: 50 * SAMPLED]):
        if row.extent < extent:
            continue
        known, is_words = _n_known(row), not _has_values(row)
        run = 0 if is_words or row.is_comment else run + 1
        if run > 1 and (ranks or extent > 2):
            break
        # Wavelengths or depths may head columns, beside a known name.
        if is_words or (known and not ranks and extent > 2):
            fits = row.extent <= width + row.is_comment
            ranks[n] = (is_words, bool(known), fits, not row.is_comment, known)
    if not ranks:
        first = f"; line {rows[0].line} is {_shown(rows[0])}" if rows else ""
        raise InputError(
            f"There is no row of headings above the values{first}. Give each column "
            "a heading, or state what parts them, as in open_table(..., separator=';')."
        )
    at = max(ranks, key=ranks.__getitem__)
    header, above = rows[at], rows[at - 1]
    is_aligned = len(above.cells) == len(header.cells) and above.extent > 2
    if above.line == header.line - 1 and is_aligned and not above.is_comment:
        raise InputError(
            f"Line {above.line}, {_shown(above)}, and line {header.line} both look "
            "like headings. Join them into one row, or start the first with #."
        )
    return at


def _is_units(body: list[Row]) -> bool:
    """Whether the first row has no values, and units above some that follow."""
    first, below = body[0].cells, body[1:SAMPLED]
    if set(first) <= {"", "-"}:
        return True
    if any(is_number(cell) and cell not in NUMBERS_AS_UNITS for cell in first):
        return False
    return any(
        UNIT.fullmatch(cell)
        and not re.match(r"[-+<>]?[\d.]", cell)
        and cell.lower() not in MISSING_WORDS
        and any(re.match(r"[-+−]?\d", "".join(row.cells[n : n + 1])) for row in below)
        for n, cell in enumerate(first)
    )


def _refuse_earlier_table(title: list[Row], header: Row) -> None:
    """Samples above the headings would otherwise pass for a title."""
    is_headed = False
    for row in (r for r in title if not r.is_comment):
        n_numbers = sum(map(is_number, row.cells))
        if n_numbers > 1 and (is_headed or n_numbers == row.extent):
            raise InputError(
                f"Line {row.line}, {_shown(row)}, holds values above the headings on "
                f"line {header.line}. Keep each table in a file of its own, or start "
                "the line with #."
            )
        is_headed |= not n_numbers and _n_known(row) > 1


def _refuse_commented_units(notes: list[Row], body: list[Row], separator: str) -> None:
    """Units that were passed over would leave ml/l to be taken for µmol/kg."""
    if notes and body and notes[0].line < body[0].line:
        row = _uncommented(notes[0], separator)
        if len(row.cells) == len(body[0].cells) and _is_units([row, *body[:SAMPLED]]):
            raise InputError(
                f"Line {row.line}, {_shown(notes[0])}, is a comment that looks like a "
                "row of units. Remove its first mark, or the whole line."
            )


def _require_only_samples(body: list[Row]) -> None:
    marked = [row for row in body if row.is_comment]
    if 0 < len(marked) < len(body):
        raise InputError(
            f"Line {marked[0].line}, {_shown(marked[0])}, starts as a comment but "
            "holds values. Remove the line, or its first mark."
        )
    for row in body[-3:]:
        if next(filter(None, row.cells)).lower().strip(": ") in SUMMARIES:
            raise InputError(
                f"Line {row.line}, {_shown(row)}, sums up the other rows. Remove it."
            )
