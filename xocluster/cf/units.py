"""Units as producers spell them, in attributes or in headings, and their conversion."""

import re
from functools import cache
from typing import NamedTuple


class Conversion(NamedTuple):
    """``standard = value * scale + offset``, per litre if `per_volume`."""

    scale: float = 1.0
    offset: float = 0.0
    per_volume: bool = False


SAME = Conversion()
KELVIN = Conversion(offset=-273.15)
IPTS_68 = Conversion(1 / 1.00024)


def _table(*rows: tuple[str, Conversion]) -> dict[str, Conversion]:
    return {unit: conversion for units, conversion in rows for unit in units.split()}


# Each spelling below is in the form that `_simplify` gives.
CELSIUS = _table(
    ("degc c celsius degcelsius degcelcius degcentigrade its90", SAME),
    ("degcits90 degcelsiusits90 degcelciusits90 its90degc", SAME),
    ("celsiusdeg cdeg centigrade", SAME),
    (
        "ipts68 its68 degcipts68 degcits68 ipts68degc its68degc degcelsiusipts68",
        IPTS_68,
    ),
    ("degf fahrenheit degfahrenheit", Conversion(5 / 9, -160 / 9)),
    ("k degk kelvin degkelvin", KELVIN),
)
SALINITY = _table(
    ("1 1e3 1.e3 1.0e3 1e03 0.001 psu pss pss78 psspss78 psupss78 ppt permil", SAME),
    ("g/kg practicalsalinityunit practicalsalinityscale78 dimensionless", SAME),
    ("p.s.u. practicalsalinityscale pss1978 ‰ none unitless dmnless", SAME),
    ("parts/thousand", SAME),
    ("kg/kg g/g", Conversion(1e3)),
)
CONDUCTIVITY = _table(
    ("ms/cm mmho/cm", SAME),
    ("s/m mho/m", Conversion(10.0)),
    ("us/cm", Conversion(1e-3)),
)
PRESSURE = _table(
    ("dbar db decibar decibar=10000pascal", SAME),
    ("pa pascal", Conversion(1e-4)),
    ("hpa mbar millibar", Conversion(1e-2)),
    ("kpa", Conversion(0.1)),
    ("bar", Conversion(10.0)),
    ("mpa", Conversion(100.0)),
    ("psi psig", Conversion(0.689475729)),
    ("psia", Conversion(0.689475729, -10.1325)),
)
LENGTH = _table(
    ("m meter metre", SAME),
    ("cm centimeter centimetre", Conversion(0.01)),
    ("km kilometer kilometre", Conversion(1000.0)),
    ("ft foot feet", Conversion(0.3048)),
)
_ANGLE = (("deg", SAME), ("rad radian", Conversion(57.29577951308232)))
NORTHWARD = _table(("degnorth degn", SAME))
EASTWARD = _table(("degeast dege", SAME))
LATITUDE = NORTHWARD | _table(*_ANGLE, ("degsouth degs", Conversion(-1.0)))
LONGITUDE = EASTWARD | _table(*_ANGLE, ("degwest degw", Conversion(-1.0)))
CONCENTRATION = _table(
    ("umol/kg um/kg ueq/kg", SAME),
    ("mmol/kg meq/kg", Conversion(1e3)),
    ("mol/kg", Conversion(1e6)),
    ("umol/l umol/dm3 mmol/m3 um umolar ueq/l meq/m3", Conversion(per_volume=True)),
    ("mmol/l mol/m3 meq/l mm mmolar", Conversion(1e3, per_volume=True)),
)
OXYGEN = CONCENTRATION | _table(
    ("ml/l", Conversion(44.6596, per_volume=True)),  # 22.3916 l/mol, as a real gas
    ("mg/l", Conversion(1000 / 31.9988, per_volume=True)),
)

PER_MILLE = _table(
    ("permil permill permille /mil /mill /mille ‰ o/oo 0/00 1e3 0.001", SAME)
)
YEARS = _table(
    ("year years yr yrs y a annum", SAME),
    ("14cyr 14cyrs 14cyear 14cyears radiocarbonyears", SAME),
    ("ka ky kyr kyrs kyear kyears kiloyear kiloyears", Conversion(1e3)),
    ("14cka 14ckyr", Conversion(1e3)),
    ("ma myr myrs", Conversion(1e6)),
)
DAY = 86_400.0  # seconds
YEAR = 365.25 * DAY
MONTH = YEAR / 12
SECONDS = {
    unit: Conversion(YEAR * years.scale) for unit, years in YEARS.items()
} | _table(
    ("ns nsec nsecs nanosec nanosecs nanosecond nanoseconds", Conversion(1e-9)),
    ("us usec usecs usecond useconds", Conversion(1e-6)),
    ("ms msec msecs msecond mseconds", Conversion(1e-3)),
    ("s sec secs second seconds", SAME),
    ("min mins minute minutes", Conversion(60.0)),
    ("h hr hrs hour hours", Conversion(3600.0)),
    ("d day days yearday yeardays", Conversion(DAY)),
    ("wk wks week weeks", Conversion(7 * DAY)),
    ("fortnight fortnights", Conversion(14 * DAY)),
    ("mon mons month months", Conversion(MONTH)),
    ("commonyear commonyears", Conversion(365 * DAY)),
    ("leapyear leapyears", Conversion(366 * DAY)),
)
# These mark an age, which counts back from 1950.
BEFORE_PRESENT = re.compile(
    r"(?<![a-z])b\.?p\b\.?|before[ _]+(?:present|1950)", re.IGNORECASE
)

_RESPELLINGS = (
    (r"\bcal(endar|ibrated)?(?![a-z])\.?|\(1950( ?[ac][de])?\)", ""),
    (rf"^\W*(?:{BEFORE_PRESENT.pattern})$", "year"),
    (BEFORE_PRESENT.pattern, ""),
    (r"[µμ]|micro", "u"),
    (r"(salt|fresh) water,", ""),  # Sea-Bird's depths
    (r"[°º]|degrees?", "deg"),
    (r"\bper\b|_per_", "/"),
    (r"(?<=mole)s?_[a-z]+", ""),  # as in ROMS's millimole_oxygen
    (r"met(er|re)s?(?=\W*3$)", "m"),
    (r"cubic met(er|re)s?", "m3"),
    (r"kilograms?", "kg"),
    (r"/ ?centimet(er|re)", "/cm"),
    (r"/ ?met(er|re)$", "/m"),
    (r"[ .*]*(kg|l|c?m)(\^|\*\*)?-1$", r"/\1"),
    (r"[ .*]*(d?m)(\^|\*\*)?-3$", r"/\g<1>3"),
    (r"[\s_()\[\],^*-]", ""),
    (r"moles?", "mol"),
    (r"lit(er|re)s?", "l"),
    (r"grams?", "g"),
    (r"siemens", "s"),
    (r"milli(?=mol|l|g|s)", "m"),
    (r"(bar|pascal|meter|metre|radian|unit)s$", r"\1"),
)


@cache
def _simplify(units: str) -> str:
    units = units.lower().translate(str.maketrans("⁻−¹²³⁴·⋅", "--1234  "))
    for pattern, replacement in _RESPELLINGS:
        units = re.sub(pattern, replacement, units)
    return units


def conversion_for(units: str, table: dict[str, Conversion]) -> Conversion | None:
    """The conversion for `units`, which may lead with a factor (``10000.0 Pa``)."""
    if conversion := table.get(_simplify(units)):
        return conversion
    scaled = re.fullmatch(r"(\d+\.?\d*(?:[eE][+-]?\d+)?)[ *]+(.+)", units)
    if scaled and (conversion := table.get(_simplify(scaled[2]))):
        return conversion._replace(scale=conversion.scale * float(scaled[1]))
    return None


def split_heading(heading: str) -> tuple[str, str, str]:
    """The name, units and remark of a heading such as ``Temp [°C] (primary)``."""
    plain = " ".join(heading.translate(str.maketrans("（）［］", "()[]")).split())
    parts = re.fullmatch(r"(.+?) ?\[(.*?)\] ?(.*)", plain) or re.fullmatch(
        r"(.+?) ?\(((?:[^()]|\([^()]*\))*)\)()", plain
    )
    return (parts[1], parts[2].strip(), parts[3]) if parts else (plain, "", "")


@cache
def name_and_units(heading: str) -> tuple[str, str]:
    """A heading's bare name, and all that it has in brackets at its end.

    A remark such as ``(IPTS-68)`` or ``(potential)`` changes what the numbers mean. It
    stays with the units, so that it is either understood or refused.
    """
    name, units, remark = split_heading(heading)
    if remark and not remark.endswith((")", "]")):
        return heading, ""
    name, earlier = name_and_units(name) if name != heading else (name, "")
    return name, " ".join(filter(None, (earlier, units, remark)))


@cache
def plain_name(name: str) -> str:
    """A name without its units, in lower case, with ``_`` between its words."""
    return re.sub(r"[\W_]+", "_", name_and_units(name)[0].lower()).strip("_")
