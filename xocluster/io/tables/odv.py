"""Ocean Data View's spreadsheet, and SeaDataNet's form of it."""

import re

import numpy as np

from xocluster.cf import QUANTITIES, conversion_for, split_heading
from xocluster.errors import InputError
from xocluster.io.tables.columns import (
    POSITION_UNITS,
    SEA_FLOOR,
    TextColumn,
    TextTable,
    key,
)
from xocluster.io.tables.text import find_separator, split, to_columns

ODV_SCHEMES = {
    "ODV": "ODV",
    "SEADATANET": "SeaDataNet",
    "ARGO": "Argo",
    "OCEANSITES": "Argo",
    "IGOSS": "IGOSS",
    "GTSPP": "IGOSS",
    "IODE": "QARTOD",
    "WOD": "WOD",
    **dict.fromkeys(("WOCE", "WOCEBOTTLE", "WOCECTD", "WOCESAMPLE"), "WOCE"),
}
# The columns that place a station, by a pattern for their `key`, and their new names.
ODV_STATION = {
    r"cruise": "",
    r"station": "",
    r"yyyymmdd.*|mondayyr|mmddyyyy|daymonyr|ddmmyyyy|date": "date",
    r"hhmm(ss)?": "time",
    r"lon(gitude)?": "longitude",
    r"lat(itude)?": "latitude",
}
# The others that are written on a station's first row only.
ODV_META = "type localcdiid edmocode botdepth year month day hour minute second"
ODV_TEXT = ("type", "localcdiid", "edmocode")
ODV_SUFFIX = re.compile(
    r"(:(METAVAR|PRIMARYVAR|(INDEXED_)?TEXT(:\d+)?|DOUBLE|FLOAT|INTEGER|SHORT|BYTE))+$"
)
ODV_GREEK = {"m": "µ", "q": "θ", "Q": "Θ", "s": "σ", "d": "δ", "D": "Δ", "g": "γ"}
# Patterns for the codes of BODC's P01 vocabulary, and those of P06 for units.
P01 = {
    r"TEMP(PR|ST|CC|CU|ET|RT|[PRS][69])": "temperature",
    r"POTM": "potential_temperature",
    r"PSAL|PSLT": "practical_salinity",
    r"PRESPR": "pressure",
    r"ADEPZZ|DEPHPR": "depth",
    r"DOX[YM]": "oxygen",
    r"NTRA": "nitrate",
    r"PHOS": "phosphate",
    r"SLCA": "silicate",
}
P01_IPTS68 = re.compile(r"TEMP[PRS]6")
P06 = {
    **{"UPAA": "degC", "UPDB": "dbar", "ULAA": "m", "UUUU": "1"},
    **{"KGUM": "umol/kg", "UPOX": "umol/l", "UMLL": "ml/l", "UMGL": "mg/l"},
}
SDN_MAPPING = re.compile(
    r"<subject>SDN:LOCAL:(.*?)</subject>\s*<object>SDN:P011?:\w*:(\w+)</object>"
    r"\s*(?:<units>SDN:P061?:\w*:(\w+)</units>)?"
)


def _odv_header(lines: list[str]) -> str:
    return next(
        (t for t in lines if t.strip() and not t.lstrip('"').startswith("//")), ""
    )


def is_odv(lines: list[str]) -> bool:
    """Whether the headings are those of an ODV spreadsheet."""
    header = _odv_header(lines).lower().replace('"', "")
    is_marked = lines[0].startswith("//") and re.search(r"\bstation\b", header)
    return bool(
        re.search(r"[\t;,](qv:\w|qf\b.*[\t;,]qf\b)|:metavar", header)
        or re.match(r"cruise([\t;])station\1type\1", header)
        or (is_marked and re.search(r"\bcruise\b", header))
    )


def read_odv(lines: list[str], separator: str | None) -> TextTable:
    """The columns of a spreadsheet, with each station's own on all of its rows."""
    comments = [line for line in lines if line.lstrip('"').startswith("//")]
    table = ["" if line.lstrip('"').startswith("//") else line for line in lines]
    separator = separator or find_separator([_odv_header(lines)])
    header, *rows = split(table, separator)
    sheet = TextTable("ODV", to_columns(header, None, rows), comments, separator)
    said = "\n".join(comments)
    declared = re.findall(r"<Missing(?:ValueIndicators|DataValues)>(.*?)<", said)
    variables = {
        label: (kind, rest)
        for kind, label, rest in re.findall(r'<(\w+)Variable> *label="(.*?)"(.*)', said)
    }
    codes = {split_heading(m[0])[0]: m[1:] for m in SDN_MAPPING.findall(said)}
    placing, meta, unplaced = [], [], dict(ODV_STATION)
    for column in sheet.columns:
        label = ODV_SUFFIX.sub("", column.heading)
        kind, rest = variables.get(label, ("", ""))
        column.name, column.units, column.remark = split_heading(_odv_letters(label))
        column.missing = tuple(" ".join(declared).split())
        name_key = key(column.name)
        form = column.heading[len(label) :] + "".join(re.findall(r'e_type="\w+', rest))
        # A second column of a kind is the sample's own, and starts no station.
        names = [unplaced.pop(k) for k in list(unplaced) if re.fullmatch(k, name_key)]
        column.is_text = name_key in ODV_TEXT or ("TEXT" in form and not names)
        if names:
            placing.append(column)
            _name_odv_place(column, names[0])
        if (
            names
            or name_key in ODV_META.split()
            or kind == "Meta"
            or ":METAVAR" in form
        ):
            meta.append(column)
        if name_key == "botdepth":  # for which ODV writes 0 if it is unknown
            column.name, column.missing = "bottom_depth", (*column.missing, "0")
            column.attrs |= SEA_FLOOR
        if column.name in codes:
            _apply_codes(column, *codes[column.name])
    _link_odv_flags(sheet, meta, variables)
    meta += [c for c in sheet.columns if c.flag_of and c.flag_of[0] in meta]
    if placing:
        sheet.casts = _fill_stations(placing, meta)
    if (sample_time := sheet.find("timeiso8601")) and any(sample_time.cells):
        for column in placing:
            if column.name in ("date", "time"):
                column.name, column.is_text = f"station_{column.name}", True
        sample_time.name, sample_time.units, sample_time.is_text = "date", "", False
    return sheet


def _odv_letters(label: str) -> str:
    """Without ODV's marks for Greek letters, raised and lowered text."""
    label = re.sub(r"~\$(\w)", lambda m: ODV_GREEK.get(m[1], f"greek {m[1]}"), label)
    return re.sub(r"~[#^_]", "", label.replace("~^o", "°"))


def _name_odv_place(column: TextColumn, name: str) -> None:
    if name in POSITION_UNITS:
        if key(column.units) in ("e", "n"):
            column.units = ""
        column.mark(name)
    elif name:
        column.name, column.units = name, column.units or column.name


def _apply_codes(column: TextColumn, parameter: str, unit_code: str) -> None:
    quantity = next((q for form, q in P01.items() if re.match(form, parameter)), "")
    column.attrs["sdn_parameter_urn"] = f"SDN:P01::{parameter}"
    if not quantity:
        return
    column.quantity, table = quantity, QUANTITIES[quantity].conversions
    coded = P06.get(unit_code, "")
    by_code, by_heading = (conversion_for(u, table) for u in (coded, column.units))
    is_scale = quantity == "temperature" and by_heading and not by_heading.offset
    if by_code and by_heading and by_code != by_heading and not is_scale:
        raise InputError(
            f"The heading {column.heading!r} and its code {unit_code} ({coded}) state "
            "different units. Correct one."
        )
    if by_code and not by_heading:
        column.units = coded
    if P01_IPTS68.match(parameter) and (is_scale or coded == "degC"):
        column.units = "IPTS-68"


def _link_odv_flags(sheet: TextTable, meta: list[TextColumn], variables: dict) -> None:
    """QV:scheme and QF follow their variable, or name it after another colon."""
    flag_form = re.compile(r"(?:QV|QF)(?::(\w+))?(?::(.+))?", re.IGNORECASE)
    others = [c for c in sheet.columns if not flag_form.fullmatch(c.heading)]
    previous: list[TextColumn] = []
    for column in sheet.columns:
        if not (parts := flag_form.fullmatch(column.heading)):
            previous = [column]
            continue
        scheme, label = (parts[1] or "").upper(), parts[2]
        column.units, column.remark, column.is_text = "", "", False
        if label == "SAMPLE":
            column.name = "sample_qc"
            column.flag_of = [c for c in others if c not in meta]
        else:
            named = [c for c in previous + others if label in (c.heading, c.name)]
            column.flag_of = named[:1] if label else previous
            column.flag_suffix = "_qc"
        if not column.flag_of:
            raise InputError(
                f"The flags in {column.heading!r} belong to no column. Correct that "
                "heading, or remove the column."
            )
        declared = variables.get(column.flag_of[0].heading, ("", ""))[1]
        scheme = scheme or "".join(re.findall(r'qf_schema="(\w+)', declared)) or "ODV"
        if scheme not in ODV_SCHEMES:
            # Schemes differ on whether 1 is good, so common codes settle nothing.
            raise InputError(
                f"The flags in {column.heading!r} follow a scheme that is not known. "
                f"If their codes are those of one of {', '.join(ODV_SCHEMES)}, put "
                "that in the heading; otherwise export them in another scheme."
            )
        column.attrs["conventions"] = ODV_SCHEMES[scheme]


def _fill_stations(placing: list[TextColumn], meta: list[TextColumn]) -> np.ndarray:
    """Repeat each station's first row down its others, and number the stations."""
    places = np.array([column.cells for column in placing]).T
    stated = np.flatnonzero((places != "").any(axis=1))
    if not len(stated) or stated[0]:
        raise InputError(
            f"Line {placing[0].lines[0]} belongs to no station. Give the station's "
            "name, time and position on its first row."
        )
    first = np.zeros(len(places), dtype=int)
    current = 0
    for row in stated.tolist():
        # A row that repeats only some of its station's cells still belongs to it.
        if ((places[row] != "") & (places[row] != places[current])).any():
            current = first[row] = row
    first = np.maximum.accumulate(first)
    for column in meta:
        column.cells = np.where(column.cells == "", column.cells[first], column.cells)
    return first
