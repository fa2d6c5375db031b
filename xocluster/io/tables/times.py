"""A text table's dates and clock times, as one column of UTC times."""

import re
from collections.abc import Iterable
from itertools import compress

import numpy as np
import xarray as xr

from xocluster.cf import date_fields, parse_clock, parse_dates, parse_zone
from xocluster.errors import InputError
from xocluster.io.tables.columns import TextColumn, TextTable, key
from xocluster.io.tables.numbers import MISSING_WORDS, DistinctCells, is_number

# Headings, as `key` leaves them.
_STEMS = "date time datetime timestamp isodatetime dateandtime sampledate sampletime"
TIME_NAMES = {stem + zone for stem in _STEMS.split() for zone in ("", "utc", "gmt")}
OTHER_ZONE = re.compile(r"(?i:local)|\b(?!GMT)[A-Z]{1,3}T\b")


def take_time(
    sheet: TextTable, day_first: bool | None
) -> tuple[list[TextColumn], np.ndarray | None]:
    """The columns that give each row's time, and those times."""
    timed = [
        DistinctCells(column)
        for column in sheet.columns
        if key(column.name) in TIME_NAMES and not column.is_text and not column.flag_of
    ]
    timed = [cells for cells in timed if cells.filled]
    for cells in timed:
        if " since " in cells.column.units and not cells.words:
            return [cells.column], _counted_times(cells)
    dates = [cells for cells in timed if _holds_dates(cells)]
    clocks = [cells for cells in timed if cells not in dates and _may_be_clock(cells)]
    date, clock = _only(dates), _only(clocks)
    used = [cells.column for cells in (date, clock) if cells]
    if not date and not (clock and (date := _from_parts(sheet))):
        return [], None
    if clock and any(_has_own_clock(text) for text in date.filled):
        used, clock = [date.column], None
    zone = _heading_zone(sheet, used)
    times = parse_dates(
        date.texts, _is_day_first(date, day_first), 0 if clock else zone
    )
    _require_read(date, np.isnat(times), "date, such as 2024-02-01")
    times = times[date.codes]
    return used, times + _times_of_day(clock, zone) if clock else times


def _has_own_clock(date: str) -> bool:
    """Spreadsheets add midnight to a date, which then is no time of day."""
    clock = date_fields(date).get("clock") or ""
    return not re.fullmatch(r"[0:.]*z?|12[0:]* ?am", clock, re.IGNORECASE)


def _holds_dates(cells: DistinctCells) -> bool:
    """A column headed as dates must; one headed as time may."""
    if any(date_fields(text) and not is_number(text) for text in cells.filled[:100]):
        return True
    if "date" in key(cells.column.name):
        # Numbers with units, such as years BP, are no calendar's dates.
        return bool(cells.words) or _is_plain(cells.column.units)
    return any(re.match(r"\d+[-/.]\w+[-/.]\d", text) for text in cells.words[:100]) or (
        _is_plain(cells.column.units)
        and all(re.fullmatch(r"(19|20)\d{6}", text) for text in cells.filled)
    )


def _is_plain(units: str) -> bool:
    """Whether the units are at most a zone or a pattern."""
    is_pattern = re.search("yy|hh:?mm", units, re.IGNORECASE)
    return parse_zone(units) is not None or bool(OTHER_ZONE.search(units) or is_pattern)


def _may_be_clock(cells: DistinctCells) -> bool:
    return any(":" in text for text in cells.words) or _is_plain(cells.column.units)


def _only(rivals: list[DistinctCells]) -> DistinctCells | None:
    in_utc = [c for c in rivals if re.search("utc|gmt", c.column.heading.lower())]
    timed = [c for c in rivals if ":" in c.filled[0]]
    for group in (rivals, in_utc, timed):
        if len(group) == 1:
            return group[0]
    if rivals:
        first, second = (cells.column.heading for cells in rivals[:2])
        raise InputError(
            f"Both {first!r} and {second!r} could give the time. Rename one, or keep "
            f"it as text with open_table(..., text=[{second!r}])."
        )
    return None


def _from_parts(sheet: TextTable) -> DistinctCells | None:
    """The dates in columns of year, month and day."""
    parts = [part for key in ("year", "month", "day") if (part := sheet.find(key))]
    if len(parts) < 3:
        return None
    rows = zip(*(part.cells for part in parts), strict=True)
    cells = np.array(["-".join(row) if all(row) else "" for row in rows], dtype=object)
    return DistinctCells(
        TextColumn("year-month-day", "date", "", cells, parts[0].lines)
    )


def _counted_times(cells: DistinctCells) -> np.ndarray | None:
    units = cells.column.units
    try:
        counts = [
            np.nan if text.lower() in MISSING_WORDS else float(text)
            for text in cells.texts
        ]
        raw = xr.Dataset({"time": ("row", counts, {"units": units})})
        times = xr.decode_cf(raw)["time"].values
    except (ValueError, OverflowError):
        return None  # they stay numbers, with their units
    return times.astype("M8[us]")[cells.codes] if times.dtype.kind == "M" else None


def _is_day_first(cells: DistinctCells, stated: bool | None) -> bool:
    """The order of 01/02/2024, from the caller, the heading or a day past the 12th."""
    if stated is not None:
        return stated
    label = f"{cells.column.heading} {cells.column.units}".lower()
    if order := re.search(r"(dd|day)\W?(mm|mon)|(mm|mon)\W?(dd|day)\W?y", label):
        return bool(order[1])
    pairs = {
        text: (int(fields["a"]), int(fields["b"]))
        for text in cells.filled
        if not text[:4].isdigit() and "a" in (fields := date_fields(text))
    }
    for a, b in pairs.values():
        if max(a, b) > 12:
            return a > 12
    for text, (a, b) in pairs.items():
        if a != b:
            raise InputError(
                f"{cells.fault(text)}, in which the day or the month may come first. "
                "Write dates as 2024-02-01, or pass open_table(..., day_first=True) "
                "or False."
            )
    return True


def _require_read(cells: DistinctCells, is_unread: Iterable[bool], kind: str) -> None:
    """Refuse the first distinct cell that could not be read, unless it is missing."""
    for text in compress(cells.texts, is_unread):
        if text.lower() not in MISSING_WORDS:
            raise InputError(
                f"{cells.fault(text)}, which is no {kind}, in the order of the others. "
                f"Correct it; or pass open_table(..., missing=[{text[:60]!r}]) if it "
                f"means no value, or text=[{cells.column.heading!r}] to keep the "
                "column as text."
            )


def _times_of_day(cells: DistinctCells, zone: float) -> np.ndarray:
    """Each row's time since midnight UTC, or 0 where it has none.

    Bare digits are hhmm or hhmmss only where they cannot be hours or a count.
    """
    stated = re.fullmatch("hhmm(ss)?", cells.column.units.lower())
    widths = {len(text) for text in cells.filled if text.isdigit()}
    is_sure = stated or widths <= {3, 4} or widths <= {5, 6}
    width = len(stated[0]) if stated else 4 if widths <= {3, 4} else 6

    def parse(text: str) -> float | None:
        if text.isdigit() and (not is_sure or len(text) > width):
            return None
        return parse_clock(text.zfill(width) if text.isdigit() else text, zone)

    seconds = list(map(parse, cells.texts))
    _require_read(cells, (s is None for s in seconds), "time of day, such as 06:13")
    return cells.spread([round((s or 0) * 1e6) for s in seconds], "m8[us]")


def _heading_zone(sheet: TextTable, columns: list[TextColumn]) -> float:
    """The seconds by which the zone that a heading states is ahead of UTC."""
    for column in columns:
        if (
            re.search("[-+]", column.units)
            and (zone := parse_zone(column.units)) is not None
        ):
            return zone
    for column in columns:
        if OTHER_ZONE.search(column.units):
            sheet.warnings.append(
                f"{column.heading!r} is left in its own zone. To have UTC, head it "
                f"with the offset, as in '{column.name} (UTC+2)'."
            )
            break
    return 0
