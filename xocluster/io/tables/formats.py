"""What each text format fixes: its header, missing values, flags and quantities."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from xocluster.errors import InputError
from xocluster.io.tables.columns import (
    POSITION_UNITS,
    SEA_FLOOR,
    TextColumn,
    TextTable,
    key,
    quantity_named,
)
from xocluster.io.tables.numbers import is_number
from xocluster.io.tables.odv import is_odv, read_odv
from xocluster.io.tables.text import read_plain, require_whole_end, split, to_columns

# Text that is not a table of this kind, by its first line.
OTHER_FORMATS = {
    r"\* Sea-Bird": "a Sea-Bird file. Read it with the seabirdscientific package, as "
    "in instrument_data.read_cnv_file(path, 'seasoft')",
    r"%ITP \d": "an Ice-Tethered Profiler's file. Read it with open_itp",
    r"\*GLOBAL\*,": "ERDDAP's NCCSV. Download the table as .csv or .nc",
    r"\s*<(!doctype|html|\?xml)": "a web page or XML. Download the table itself",
}
# From a variable's heading to its flag's, with the scheme that this states.
FLAG_SUFFIXES = {
    **{"flagw": "WOCE", "flagi": "IGOSS"},
    **dict.fromkeys(
        ("qc", "qf", "flag", "qcflag", "qualityflag", "qualitycontrol"), ""
    ),
}


def read_sheet(lines: list[str], separator: str | None) -> TextTable:
    """A file's columns, under the rules of the format that its start shows."""
    for pattern, advice in OTHER_FORMATS.items():
        if re.match(pattern, lines[0], re.IGNORECASE):
            raise InputError(f"It is {advice}.")
    read = next(read for is_format, read in FORMATS if is_format(lines))
    sheet = read(lines, separator)
    _link_flags(sheet.columns)
    require_whole_end(lines, [c for c in sheet.columns if "flag_values" not in c.attrs])
    return sheet


def _link_flags(columns: list[TextColumn]) -> None:
    """Tie each flag that its heading assigns to the nearest column of that name."""
    keys = [key(column.name) for column in columns]
    for n, column in enumerate(columns):
        for suffix, scheme in FLAG_SUFFIXES.items():
            if column.flag_of or not keys[n].endswith(suffix):
                continue
            stem = keys[n].removesuffix(suffix)
            nearest = [*reversed(range(n)), *range(n + 1, len(columns))]
            owners = [m for m in nearest if stem and keys[m] == stem]
            # A bare heading that repeats follows each of its columns.
            if not stem and n and keys.count(suffix) > 1:
                owners = [n - 1]
            if owners:
                column.flag_of = [columns[owners[0]]]
                column.flag_suffix = f"_FLAG_{suffix[-1].upper()}" if scheme else ""
                column.attrs |= {"conventions": scheme} if scheme else {}
                usual = [columns[owners[0]].name + end for end in ("_qc", "_flag")]
                is_usual = column.name.lower() in map(str.lower, usual)
                if not is_usual or keys.count(stem) > 1:
                    column.flag_suffix = column.flag_suffix or "_qc"


def _add_position(sheet: TextTable, quantity: str, value: str, line: int) -> None:
    if value and not any(
        column.likely_quantity == quantity for column in sheet.columns
    ):
        sheet.add_constant(quantity, value, line).mark(quantity)


# WHP-Exchange (CCHDO), bottle and CTD

WHP_STAMP = re.compile(r"(BOTTLE|CTD) *(, *(\d{8}[^,]*)?[, ]*)?")
WHP_QUANTITIES = {
    "CTDPRS": "pressure",
    "CTDTMP": "temperature",
    "CTDSAL": "practical_salinity",
    "SALNTY": "practical_salinity",
    "CTDOXY": "oxygen",
    "OXYGEN": "oxygen",
    "NITRAT": "nitrate",
    "PHSPHT": "phosphate",
    "SILCAT": "silicate",
    "ALKALI": "alkalinity",
    "TCARBN": "dic",
    "LATITUDE": "latitude",
    "LONGITUDE": "longitude",
}
WHP_TEXT = ("BTL_DATE", "BTL_TIME")
WHP_FILL = "-999"


def _read_whp(lines: list[str], separator: str | None) -> TextTable:
    end = next((n for n, t in enumerate(lines) if t.strip(", \t") == "END_DATA"), None)
    if end is None:
        raise InputError(
            f"It stops on line {len(lines) - (not lines[-1])} without END_DATA, so it "
            "is cut off. Obtain it again; or, if it is whole, add that line."
        )
    if again := [n for n in range(end, len(lines)) if WHP_STAMP.fullmatch(lines[n])]:
        raise InputError(
            f"Line {again[0] + 1}, {lines[again[0]]!r}, starts a second table. Keep "
            "each in a file of its own, and give their folder."
        )
    comments, headers, start = [lines[0]], [], 1
    for start, line in enumerate(lines[1 : end + 1], 1):
        if line.lstrip('" ').startswith("#"):
            comments.append(line)
        elif "=" in line:
            name, _, value = line.partition("=")
            headers.append((name.strip(), value.strip(", \t"), start + 1))
        elif line.strip(", \t"):
            break
    rows = split(lines[start:end], ",", start + 1, quotes=False)
    if len(rows) < 2:
        raise InputError(
            f"END_DATA on line {end + 1} follows no table. Obtain it again."
        )
    units = rows.pop(1) if rows[1].line == rows[0].line + 1 else None
    if units and any(is_number(cell) and cell != "1" for cell in units.cells):
        raise InputError(
            f"Line {units.line} holds values, where WHP-Exchange has its row of units. "
            "Add that row."
        )
    columns = to_columns(rows[0], units, rows[1:])
    comments += filter(str.strip, lines[end + 1 :])
    sheet = TextTable("WHP-Exchange", columns, comments, ",", ".")
    for name, value, number in headers:
        if name != "NUMBER_HEADERS" and not sheet.find(key(name)):
            sheet.add_constant(name, value, number)
    for column in columns:
        column.missing, column.is_text = (WHP_FILL,), column.name in WHP_TEXT
        column.mark(WHP_QUANTITIES.get(column.name, ""))
        if column.name == "DEPTH":
            column.name, column.units = "bottom_depth", column.units or "m"
            column.attrs |= SEA_FLOOR
        elif column.name == "TIME":
            column.units = "hhmm"
    return sheet


# PANGAEA

PANGAEA_QUANTITIES = {
    "temperature, water": "temperature",
    "temperature, water, potential": "potential_temperature",
    "salinity": "practical_salinity",
    "salinity, absolute": "absolute_salinity",
    "pressure, water": "pressure",
    "depth, water": "depth",
    "oxygen": "oxygen",
    "oxygen, dissolved": "oxygen",
    "nitrate": "nitrate",
    "phosphate": "phosphate",
    "silicate": "silicate",
    "alkalinity, total": "alkalinity",
    "carbon, inorganic, dissolved": "dic",
    **{name + of: name for name in POSITION_UNITS for of in ("", " of event")},
}
# The signs that may lead a number, in the order of their codes.
PANGAEA_SIGNS = {
    "": "valid",
    "?": "questionable",
    "/": "invalid",
    "*": "unknown",
    "#": "defined_in_the_header",
    "<": "out_of_range_below",
    ">": "out_of_range_above",
}
PANGAEA_DRIFT = 0.1  # degrees between an event's ends, past which it is a track


def _read_pangaea(lines: list[str], separator: str | None) -> TextTable:
    end = next((n for n, line in enumerate(lines) if line.strip() == "*/"), len(lines))
    rows = split(lines[end + 1 :], separator or "\t", end + 2, quotes=False)
    if not rows:
        raise InputError(
            f"It stops on line {len(lines)}, and no table follows a line with */. "
            "Obtain it again."
        )
    columns = to_columns(rows[0], None, rows[1:])
    sheet = TextTable("PANGAEA", list(columns), lines[1:end], "\t", ".")
    entries: dict[str, list[tuple[int, list[str]]]] = {}
    topic = ""
    for number, line in enumerate(lines[:end], 1):
        start, _, rest = line.partition("\t")
        topic = start.strip() or topic
        if rest.strip():
            entries.setdefault(topic, []).append((number, rest.strip().split(" * ")))
    parameters = [parts[0] for _, parts in entries.get("Parameter(s):", [])]
    for n, column in enumerate(columns):
        if not column.heading.endswith("]") and "[" not in column.heading:
            column.remark, column.units = column.units, ""  # its units are in [ ] only
        if len(parameters) == len(columns):
            full = re.split(r" [\[(]", parameters[n])[0]
            column.mark(PANGAEA_QUANTITIES.get(full.lower(), ""))
            if quantity_named(column.name) and not column.quantity:
                column.name = full  # Temp is also short for that of ice or soil
        if flag := _take_signs(column):
            sheet.columns.insert(sheet.columns.index(column) + 1, flag)
    _add_events(sheet, entries.get("Event(s):", []))
    return sheet


def _take_signs(column: TextColumn) -> TextColumn | None:
    codes, texts = pd.factorize(column.cells)
    signs = [
        t[:1] if t[:1] in PANGAEA_SIGNS and is_number(t[1:]) else "" for t in texts
    ]
    if column.is_identifier or not any(signs):
        return None
    bare = [text.removeprefix(sign) for text, sign in zip(texts, signs, strict=True)]
    flags = [str(list(PANGAEA_SIGNS).index(sign)) for sign in signs]
    column.cells = np.array(bare, dtype=object)[codes]
    cells = np.array(flags, dtype=object)[codes]
    flag = TextColumn(f"quality of {column.heading}", "", "", cells, column.lines)
    flag.flag_of, flag.flag_suffix = [column], "_qc"
    flag.attrs["flag_values"] = np.arange(len(PANGAEA_SIGNS), dtype=float)
    flag.attrs["flag_meanings"] = " ".join(PANGAEA_SIGNS.values())
    return flag


def _add_events(sheet: TextTable, entries: list[tuple[int, list[str]]]) -> None:
    """Number the events, and take from the header what no column says of them."""
    events = {
        label.split(" (")[0]: (line, dict(p.split(": ", 1) for p in parts if ": " in p))
        for line, (label, *parts) in entries
    }
    if named := sheet.find("event"):
        sheet.casts, labels = pd.factorize(named.cells)
    else:
        labels = list(events) if len(events) == 1 else [""]
    rows = np.zeros_like(sheet.columns[0].lines) if sheet.casts is None else sheet.casts
    lines, facts = zip(*(events.get(label, (0, {})) for label in labels), strict=True)
    for name in ("LATITUDE", "LONGITUDE", "DATE/TIME"):
        values = [event.get(name, event.get(f"{name} START", "")) for event in facts]
        if sheet.find(key(name)) or not any(values):
            continue
        if name != "DATE/TIME" and any(map(_is_track, facts)):
            sheet.warnings.append(
                f"An event moves between its start and end, so no {name.lower()} is "
                "taken from the header. Assign one."
            )
            continue
        column = sheet.add_constant(name.title(), "", 0)
        column.cells = np.array(values, dtype=object)[rows]
        column.lines = np.array(lines)[rows]
        column.mark(PANGAEA_QUANTITIES.get(name.lower(), ""))


def _is_track(facts: dict[str, str]) -> bool:
    for name in ("LATITUDE", "LONGITUDE"):
        ends = [facts.get(f"{name} {end}", "") for end in ("START", "END")]
        first, last = pd.to_numeric(ends, errors="coerce")
        if abs((last - first + 180) % 360 - 180) > PANGAEA_DRIFT:
            return True
    return False


# SonTek's CastAway

CASTAWAY_QUANTITIES = {
    "Pressure": "pressure",
    "Depth": "depth",
    "Temperature": "temperature",
    "Salinity": "practical_salinity",
}


def _read_castaway(lines: list[str], separator: str | None) -> TextTable:
    sheet = read_plain(lines, separator, "CastAway")
    for column in sheet.columns:
        column.quantity = CASTAWAY_QUANTITIES.get(column.name, "")
    for number, line in enumerate(lines[: sheet.columns[0].lines[0]], 1):
        name, _, value = line.removeprefix("% ").partition(sheet.separator)
        value = value.strip(f'{sheet.separator}" ')
        # Its "Default latitude" is a setting for working out depth, and no position.
        if name in ("Start latitude", "Start longitude"):
            _add_position(sheet, name.removeprefix("Start "), value, number)
        elif name == "Cast time (UTC)":
            sheet.add_constant(name, value, number).name = "datetime"
        elif (name, value) == ("Sample type", "Invalid"):
            sheet.warnings.append(f"Line {number} marks the cast as invalid.")
    return sheet


# Plain tables, which ERDDAP's and RBR's are too

PLAIN_POSITION = re.compile(
    r"\W*(lat(?:itude)?|lon(?:gitude)?)\s*[:=,;\t][\s,;]*([-+]?\d+(?:\.\d+)?)",
    re.IGNORECASE,
)
PLAIN_MISSING = re.compile(
    r"\W*(?:missing|fill)[ _]?(?:data|values?)?\s*[:=,;\t][\s,;]*(\S+)", re.IGNORECASE
)
# RBR's Ruskin states no units in this file. Those that its user can choose stay unset.
RBR_HEADINGS = {"Time", "Pressure", "Sea pressure"}
RBR_COLUMNS = {
    "Sea pressure": ("pressure", "dbar"),
    "Depth": ("depth", "m"),
    "Temperature": ("temperature", ""),
    "Salinity": ("practical_salinity", ""),
}


def _read_other(lines: list[str], separator: str | None) -> TextTable:
    sheet = read_plain(lines, separator)
    positions: dict[str, dict[str, int]] = {}
    for comment in sheet.comments:
        if match := PLAIN_MISSING.fullmatch(comment):
            for column in sheet.columns:
                column.missing += (match[1],)
        elif match := PLAIN_POSITION.fullmatch(comment):
            number = next(n for n, t in enumerate(lines, 1) if t.startswith(comment))
            positions.setdefault(quantity_named(match[1]), {})[match[2]] = number
    for quantity, values in positions.items():
        if len(values) > 1:
            raise InputError(
                f"Lines {list(values.values())} give different {quantity}s, "
                f"{list(values)}. Give the position as columns."
            )
        _add_position(sheet, quantity, *values.popitem())
    if {column.heading for column in sheet.columns} >= RBR_HEADINGS:
        sheet.form = "RBR"
        for column in sheet.columns:
            column.quantity, units = RBR_COLUMNS.get(column.heading, ("", ""))
            column.units = column.units or units
            if column.heading == "Pressure":  # with the atmosphere's
                column.name = "absolute_pressure"
    return sheet


Reader = Callable[[list[str], str | None], TextTable]
FORMATS: list[tuple[Callable[[list[str]], object], Reader]] = [
    (lambda lines: WHP_STAMP.fullmatch(lines[0].strip()), _read_whp),
    (lambda lines: lines[0].startswith("/* DATA DESCRIPTION"), _read_pangaea),
    (lambda lines: re.match(r"% Device\W", lines[0]), _read_castaway),
    (is_odv, read_odv),
    (lambda lines: True, _read_other),
]
