"""A text table's columns before they are typed, and what their headings mean."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from xocluster.cf import QUANTITIES, conventional_names, split_heading

# Headings, as `key` leaves them, of columns that name things and measure nothing.
IDENTIFIER = re.compile(
    r"(station|stn|sta|cruise|cast|bottle|btl|niskin|sample|samp|event|section|sect"
    r"|site|platform|float|ship|leg|serial)(id|no|nr|nbr|num|number|name|label|code)?"
    r"|expocode|id|name|label|watermass|endmember|swt|comments?|notes?|remarks?"
)
# Headings that would pass for another quantity if spelt letter by letter.
WHOLE_NAMES = {"Θ": "conservative_temperature", "δ14C": "small_delta_14C"}
# Signs that change a heading's meaning: PO4* is not phosphate.
SIGNS = {"%": "percent", "*": "star", "±": "error", "'": "prime", "′": "prime"}
# CF names an amount in sea water by its units. The first that matches holds.
AMOUNTS = (
    ("kg", "per_unit_mass"),
    ("^ml", "volume_fraction"),
    ("^mg", "mass_concentration"),
    ("", "mole_concentration|sea_water_alkalinity_expressed"),
)
LONGEST_NAME = 100
POSITION_UNITS = {"latitude": "degrees_north", "longitude": "degrees_east"}
SEA_FLOOR = {"standard_name": "sea_floor_depth_below_sea_surface"}


@dataclass(eq=False)
class TextColumn:
    """One column as text, with what its file says about it."""

    heading: str  # as the file has it
    name: str  # the heading without its units
    units: str
    cells: np.ndarray  # of str, without padding
    lines: np.ndarray  # of the file, one for each cell
    remark: str = ""  # what follows the units in the heading
    quantity: str = ""  # where the format is certain of it
    is_text: bool = False
    missing: tuple[str, ...] = ()  # what stands for no value
    flag_of: list["TextColumn"] = field(default_factory=list)
    flag_suffix: str = ""  # from its variable's name to its own
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def likely_quantity(self) -> str:
        """The quantity that the format or else the name points to."""
        return self.quantity or quantity_named(self.name)

    @property
    def is_identifier(self) -> bool:
        """Whether it names things, so that 1.10 and 1.1 differ."""
        return bool(IDENTIFIER.fullmatch(key(self.name)))

    def mark(self, quantity: str) -> None:
        """Record the quantity that the format is certain of."""
        self.quantity = quantity
        self.units = self.units or POSITION_UNITS.get(quantity, "")

    def fault(self, row: int) -> str:
        """The start of an error about one cell."""
        cell = self.cells[row][:60]
        return f"Line {self.lines[row]} has {cell!r} for {self.heading!r}"


@dataclass
class TextTable:
    """The columns of one file."""

    form: str
    columns: list[TextColumn]
    comments: list[str]  # the lines that are no part of the table
    separator: str
    decimal: str | None = None  # where the format fixes it
    casts: np.ndarray | None = None  # each row's, where no known column tells it
    warnings: list[str] = field(default_factory=list)

    def find(self, *keys: str) -> TextColumn | None:
        """The first column whose name is one of `keys`."""
        return next(
            (column for column in self.columns if key(column.name) in keys), None
        )

    def add_constant(self, heading: str, value: str, line: int) -> TextColumn:
        """A value from the header, repeated on every row."""
        n_rows = len(self.columns[0].cells)
        cells = np.full(n_rows, value, dtype=object)
        self.columns.append(make_column(heading, "", cells, np.full(n_rows, line)))
        return self.columns[-1]


def make_column(
    heading: str, units: str, cells: np.ndarray, lines: np.ndarray
) -> TextColumn:
    """A column whose units come from a row of units, or else from its heading."""
    name, in_heading, remark = split_heading(heading)
    if units := re.sub(r"^[\[(](.*)[\])]$|^-+$", r"\1", units).strip():
        remark = remark if in_heading == units else f"{in_heading} {remark}".strip()
    return TextColumn(heading, name, units or in_heading, cells, lines, remark)


@cache
def valid_name(name: str) -> str:
    """A name in the letters, digits and underscores that CF allows; maybe empty."""
    name = unicodedata.normalize("NFKD", name)
    spelt = WHOLE_NAMES.get(name) or "".join(map(_spelt, name))
    words = "_".join(re.findall(r"[A-Za-z0-9]+", spelt))[:LONGEST_NAME]
    return f"column_{words}" if words[:1].isdigit() else words


def _spelt(letter: str) -> str:
    if letter in SIGNS:
        return f" {SIGNS[letter]} "
    if letter.isascii() or not letter.isalpha():
        return "" if unicodedata.combining(letter) else letter
    script, *_, letter_name = unicodedata.name(letter, "? ?").lower().split() * 2
    return f" {letter_name} " if script == "greek" else f"u{ord(letter):04x}"


def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return valid_name(name).replace("_", "").lower()


@cache
def _quantities() -> dict[str, str]:
    measured = [quantity for quantity in QUANTITIES if quantity != "time"]
    return {key(name): q for q in reversed(measured) for name in conventional_names(q)}


def quantity_named(name: str) -> str:
    """The quantity, other than time, that a name usually stands for; maybe none."""
    return _quantities().get(key(name), "")


def standard_name(quantity: str, units: str) -> str:
    """CF's name for a quantity in these units, or none."""
    names = QUANTITIES[quantity].standard_names.split()
    if QUANTITIES[quantity].units == "umol kg-1":
        form = next(form for sign, form in AMOUNTS if re.search(sign, units.lower()))
        names = [name for name in names if units and re.search(form, name)]
    return names[0] if names else ""
