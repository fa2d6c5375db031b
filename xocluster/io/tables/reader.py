"""Delimited text files as one flat CF Dataset."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import xarray as xr

from xocluster.errors import InputError, warn
from xocluster.io.paths import Paths, find_files, warn_of_skipped
from xocluster.io.tables.columns import (
    TextColumn,
    TextTable,
    key,
    standard_name,
    valid_name,
)
from xocluster.io.tables.formats import read_sheet
from xocluster.io.tables.joining import ROW, FileVariable, Table, joined
from xocluster.io.tables.numbers import DistinctCells, decimal_mark
from xocluster.io.tables.text import read_lines
from xocluster.io.tables.times import take_time
from xocluster.options import flag, one_of
from xocluster.parallel import counted, progress_bar

FILE_NAME = re.compile(r"[^.].*\.(csvp?|tsvp?|txt|tab|dat|odv)", re.IGNORECASE)
DecimalMark = Literal[".", ","]
MOST_BYTES = 1e9  # of all the files together


class TableOptions(NamedTuple):
    """What the caller states about the files."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


def open_table(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    day_first: bool | None = None,
    missing: Iterable[str | float] | str | float = (),
    text: Iterable[str] | str = (),
    progress: bool | None = None,
) -> xr.Dataset:
    """Read delimited text files into one flat Dataset, with a row for each sample.

    It reads plain tables, WHP-Exchange bottle and CTD files, ODV spreadsheets, and
    the exports of PANGAEA, ERDDAP, CastAway and RBR. The options are for files that
    leave something in doubt, and the error then names the one to give.

    Parameters
    ----------
    paths : path or list of paths
        Files, folders or glob patterns. A folder gives its ``.csv``, ``.tsv``,
        ``.txt``, ``.tab``, ``.dat`` and ``.odv`` files, and a warning names the
        others. A file may have 200 MB, and all together 1 GB.
    encoding : str
        The files' encoding, such as ``"cp1252"`` or ``"utf-16"``.
    separator : str, optional
        The character between cells. By default it is a tab, semicolon, bar, comma or
        run of spaces, whichever parts the rows evenly.
    decimal : {".", ","}, optional
        The decimal mark; the other may then group thousands. By default the file's
        own numbers must show it.
    day_first : bool, optional
        Whether 01/02/2024 is in February. By default the heading or a day past the
        12th must show it.
    missing : list of str or float
        What stands for no value, beside blanks, ``NaN``, ``NA`` and what the file
        declares.
    text : list of str
        The headings of columns to keep as text.
    progress : bool, optional
        Force the progress bar on or off.

    Returns
    -------
    xarray.Dataset
        Each column along ``row``, under a name that NetCDF allows, with its heading
        in ``long_name`` and its ``units`` as stated. Values are not converted and
        flags are not applied until a method reads them. Dates and clock times become
        one ``time``, in UTC. A header's position and time are repeated on each row.
        Several files add ``file``, and ``profile`` to number their casts, as ODV's
        stations and PANGAEA's events do. ``attrs["comment"]`` keeps the other lines.

    Raises
    ------
    InputError
        If a file is cut off, too large or ambiguous, a column of numbers holds a
        word, or files give one column in different units.

    Examples
    --------
    >>> import pathlib, tempfile, xocluster as xoc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "cast.csv")
    ...     _ = path.write_text("Station;Temp [degC]\\n001;12,5\\n002;9\\n")
    ...     ds = xoc.open_table(path)
    >>> ds.Station.values.tolist(), ds.Temp.values.tolist(), ds.Temp.units
    (['001', '002'], [12.5, 9.0], 'degC')
    """
    options = _checked(encoding, separator, decimal, day_first, missing, text)
    files, others = find_files(paths, FILE_NAME, "table", "of delimited text")
    once = {path.resolve(): path for path in reversed(files)}
    files = [path for path in files if once[path.resolve()] is path]
    size = sum(path.stat().st_size for path in files if path.is_file())
    if len(files) > 1 and size > MOST_BYTES:
        raise InputError(
            f"The {len(files)} files have {size / 1e6:,.0f} MB, past the limit of "
            f"{MOST_BYTES / 1e9:g} GB. Open them in groups, and save each as NetCDF."
        )
    warn_of_skipped(
        {p: "not named as a text table" for p in others if p.resolve() not in once}
    )
    unused = set(options.text)
    with progress_bar(progress, "open_table"):
        tables = {p: _read(p, options, unused) for p in counted(files, len(files))}
    if unused:
        held = [f.attrs["long_name"] for f in tables[files[0]].fields.values()]
        raise InputError(f"text names {sorted(unused)}, but the headings are {held}.")
    return joined(tables)


def read_cells(path: Path) -> list[tuple[str, str, list[str]]]:
    """Each column's name, units and cells, with its numbers as Python reads them."""
    with _naming(path):
        sheet = read_sheet(read_lines(path, TableOptions().encoding), None)
        columns = [DistinctCells(column) for column in sheet.columns]
        mark = decimal_mark(sheet, columns, None)
    return [
        (
            f"{cells.column.name} {cells.column.remark}".strip(),
            cells.column.units,
            cells.spread(
                cells.with_points(mark) if cells.are_numbers else cells.texts, object
            ).tolist(),
        )
        for cells in columns
    ]


def _checked(
    encoding: Any, separator: Any, decimal: Any, day_first: Any, missing: Any, text: Any
) -> TableOptions:
    try:
        codecs.lookup(encoding)
    except (LookupError, TypeError):
        raise InputError(
            f"encoding must be one such as 'utf-8' or 'cp1252', not {encoding!r}."
        ) from None
    is_one = isinstance(separator, str) and re.fullmatch(r'[^\w"\r\n]', separator)
    if separator is not None and not is_one:
        raise InputError(f"separator must be one sign, such as ';', not {separator!r}.")
    missing, text = (
        tuple(
            map(str, [texts] if np.isscalar(texts) else () if texts is None else texts)
        )
        for texts in (missing, text)
    )
    return TableOptions(
        encoding,
        separator,
        None if decimal is None else one_of("decimal", decimal, get_args(DecimalMark)),
        None if day_first is None else flag("day_first", day_first),
        missing,
        text,
    )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error.__cause__


def _read(path: Path, options: TableOptions, unused: set[str]) -> Table:
    with _naming(path):
        sheet = read_sheet(read_lines(path, options.encoding), options.separator)
        for column in sheet.columns:
            spellings = {column.heading, column.name, valid_name(column.name)}
            column.is_text |= bool(spellings.intersection(options.text))
            unused -= spellings
            if not (column.is_text or column.is_identifier or column.flag_of):
                column.missing += options.missing
        fields = _fields(sheet, options)
    for message in sheet.warnings:
        warn(f"{path.name}: {message}")
    return Table(fields, sheet.casts, sheet.form, sheet.comments)


def _fields(sheet: TextTable, options: TableOptions) -> dict[str, FileVariable]:
    timing, times = take_time(sheet, options.day_first)
    timing = [] if times is None else timing
    columns = [column for column in sheet.columns if column not in timing]
    names = _names(columns, dict.fromkeys(timing, "time"))
    cells = [DistinctCells(column) for column in columns]
    mark = decimal_mark(sheet, cells, options.decimal)
    certain = {column.quantity for column in columns} - {""}
    fields = {}
    if times is not None:
        heading = ", ".join(column.heading for column in timing)
        fields["time"] = FileVariable(
            times, {"long_name": heading, "standard_name": "time"}
        )
    for column, distinct in zip(columns, cells, strict=True):
        name, quantity = names[column], column.likely_quantity
        attrs = {"long_name": column.heading or name, "units": column.units}
        # A standard name outranks a plain one, so rivals get it too, and still tie.
        if quantity in certain and distinct.are_numbers:
            attrs["standard_name"] = standard_name(quantity, column.units)
            attrs["positive"] = "down" if quantity == "depth" else ""
        fields[name] = FileVariable(
            distinct.numbers(mark) if distinct.are_numbers else distinct.labels(),
            {k: v for k, v in attrs.items() if v} | column.attrs,
            quantity if distinct.are_numbers else "",
            bool(column.flag_of) or column.is_identifier,
        )
    for column in columns:
        for owner in column.flag_of:
            fields[names[owner]].flags.append(names[column])
    return fields


def _names(
    columns: list[TextColumn], settled: dict[TextColumn, str]
) -> dict[TextColumn, str]:
    """A name for each column. Those with one heading are numbered, and so tie."""
    names = dict(settled)
    stems = Counter(key(column.name) for column in columns)
    used = {ROW, *settled.values()}
    # A flag that is named after its variable comes last, when that name is settled.
    for n, column in sorted(
        enumerate(columns, 1), key=lambda c: bool(c[1].flag_suffix)
    ):
        stem = column.name
        if column.flag_suffix:
            stem = names.get(column.flag_of[0], "") + column.flag_suffix
        elif not column.quantity and stems[key(stem)] == 1:
            stem = f"{stem} {column.remark}".strip()
        name = stem = valid_name(stem) or f"column_{n}"
        number = 1
        while key(name) in used:
            number += 1
            name = f"{stem}_{number}"
        used.add(key(name))
        names[column] = name
    return names
