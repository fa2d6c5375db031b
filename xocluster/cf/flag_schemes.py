"""What a flag's codes mean, by its legend or scheme, and which values they reject."""

import re
from collections.abc import Hashable
from functools import cache, lru_cache, partial
from itertools import compress, zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf.layout import Layout
from xocluster.cf.variables import as_text, attribute, find_name, map_text, unpacked
from xocluster.errors import InputError
from xocluster.parallel import checked, elementwise

Verdict = Literal["usable", "bad", "unclear"]


class Scheme(NamedTuple):
    """One scheme's codes, a character each, and the patterns that identify it."""

    bad: str = "349"
    usable: str = "1023456789"  # unless they are bad; the best comes first
    stated: str = "(?!)"  # in the flag's name or metadata, or the Dataset's
    named: str = "(?!)"  # the whole of the flag's name
    beside: str = "(?!)"  # the whole of another variable's name


# They are tried in this order.
SCHEMES = {
    # 0 is accepted, and any other code names the checks that failed. IQuOD follows it.
    "WOD": Scheme("123456789", "0", r"(?<![a-z])(wod|iquod)|world ocean database"),
    # 3 is questionable, 4 bad, 5 not reported and 9 not sampled.
    "WOCE": Scheme("3459", "201678", "woce|cchdo", r".*flag_w(_\d)?"),
    "IGOSS": Scheme(stated="igoss", named=r".*flag_i(_\d)?"),
    # 7 is beyond the sensor's range and A uncertain; B is nominal, and Q below a limit.
    "SeaDataNet": Scheme("3479A", "102568BQ", "seadatanet|sdn:l20"),
    # 0 is good, 1 unknown, 4 questionable and 8 bad.
    "ODV": Scheme("489", "01", r"(?<![a-z])odv(?![a-z])"),
    # S is suspect and B bad; E is extreme but checked.
    "SMHI": Scheme("SB>349", "AE<012", named=".*smhi.*", beside="q0?_(deph|temp_ctd)"),
    # 8 is suspect and 9 missing; 4 is zeroed, below the detection limit.
    "CalCOFI": Scheme("89", beside="(cst|btl)_cnt|recind|sio3qu|salt1q"),
    # A byte: from 64 it is suspect, from 128 bad, and from 192 not checked.
    "CSIRO": Scheme(
        "".join(map(chr, range(64, 192))),
        "".join(map(chr, [ord("0"), *range(256)])),
        r"suspect = 69|64-127 = 'suspect",
    ),
    # 0 is missing, 3 adjusted, 4 of lower quality and 5 from a failed sensor.
    "TAO": Scheme("045", "213", named=r"q[a-z]+_5\d{3}"),
    "EN4": Scheme("4", stated=r"\ben4\b", beside="potm_corrected"),
    # 3 is probably bad, 4 bad and 9 missing; 5 is changed and 8 estimated.
    "Argo": Scheme(stated=r"\bargo\b|oceansites", beside="position_qc|data_mode"),
    "QARTOD": Scheme(stated="qartod|aggregate_quality_flag"),
    # As WOCE's, with 0 for an interpolated or calculated value.
    "GLODAP": Scheme("3459", "201678", "glodap", r"g2.*|[a-z\d]+(?<!q)f"),
}
COMMON_CODES = "the codes common to Argo, WOCE and QARTOD"
SEA_BIRD_CHANNEL = r"t[\dv]\d\d+c?m?|pr[ds]?m|sal(00|11)|depsm"

# Flags that cover a quantity without being named for its variable.
SHARED = {
    "latitude": "position_qc",
    "longitude": "position_qc",
    "time": "time_qc",
    "pressure": "z_wodflag z_iquodflag",
}
# EN4 flags whole profiles too, and its flags on θ cover the in-situ temperature.
SHARED_IN_EN4 = SHARED | {
    "temperature": "position_qc profile_potm_qc potm_corrected_qc",
    "potential_temperature": "position_qc profile_potm_qc",
    "practical_salinity": "position_qc profile_psal_qc",
    "depth": "profile_deph_qc",
}

# A term of a meaning: a negation, if any, and the good, bad or neutral word after it.
TERM = re.compile(
    r"\b((?:not?|non|without) (?:\w+ ){0,3}?|un|in|non|de)?(?:"
    r"(good|pass|accept|valid(?!at)|correct\b|ok\b|reliab|usable|use\b|consistent"
    r"|function|meet|be used|reported|sampled)"
    r"|(bad|fail|question|susp[ei]c|doubt|wrong|erro|reject|missing|spike|poor|corrupt"
    r"|discard|problem|caution|uncertain\b|out(?:lier|side| of)|above(?! det)|beyond"
    r"|exce[es]|below (?:valid|min|range))"
    r"|(none|used|unknown|checked|evaluat|assess|assign|perform|appl|run\b|qc$|control"
    r"|tested|validat|change|modif|correct(?:ed|ion)|adjust|interpolat|estimat|nominal"
    r"|calibrat|replicate|below|above|reserved))"
)
# The codes of flags that are written as words. A usable word is as a blank.
WORD_CODES = {"usable": np.nan, "bad": np.inf, "unclear": -np.inf}
LEAST_LARGE_FILL = 127  # the largest byte; codes are digits or characters below it


class _Row(NamedTuple):
    """One entry of a legend: a value, a bit, or a value among some bits."""

    value: float | None
    mask: float | None
    meaning: str


class _Key(NamedTuple):
    """What reads the codes of one flag."""

    flag: str
    listed: list[float]  # its flag_values, with or without meanings
    legend: tuple[_Row, ...]
    scheme: str | None
    is_of_quality: bool  # If not, as for a data mode, only its bad meanings matter.

    def rows(self, code: float) -> list[_Row]:
        """The legend's entries that a code matches."""
        return [
            row
            for row in self.legend
            for masked in [code if row.mask is None else int(code) & int(row.mask)]
            if (masked != 0 if row.value is None else masked == row.value)
        ]

    def verdict(self, code: float) -> Verdict:
        """By the legend, and where that does not tell, by the scheme."""
        if np.isinf(code):
            return "bad" if code > 0 else "unclear"
        said = {_verdict_on(row.meaning) for row in self.rows(code)}
        has_bits = any(row.mask for row in self.legend)
        if "bad" in said:
            return "bad"
        if said == {"usable"} or (has_bits and not said) or not self.is_of_quality:
            return "usable"
        if (self.scheme or not self.legend) and not has_bits:
            scheme = SCHEMES.get(self.scheme or "", Scheme())
            # Some files hold the codes of the characters, such as 52 for "4".
            byte = int(min(code, 255)) + 256 * (-128 <= code < 0)
            character = str(byte) if byte < 10 else chr(byte)
            if character in scheme.bad + scheme.usable:
                return "bad" if character in scheme.bad else "usable"
        if code == 0 and {_verdict_on(r.meaning) for r in self.legend} == {"unclear"}:
            return "usable"  # A legend that calls nothing good has 0 for no remark.
        is_fill = code <= 0 or code == 99 or code >= LEAST_LARGE_FILL
        return "usable" if is_fill and not said else "unclear"

    @property
    def best(self) -> float | None:
        """The code of a good value."""
        good = (r.value for r in self.legend if re.match("(?i)good|accept", r.meaning))
        return next(good, _code(SCHEMES.get(self.scheme or "", Scheme()).usable[0]))


def shared_flags(ds: xr.Dataset, quantity: str) -> list[str]:
    """The flags that cover `quantity` in some producer's files, whatever its name."""
    shared = SHARED_IN_EN4 if find_name(ds, "potm_corrected") else SHARED
    flags = (find_name(ds, flag) for flag in shared.get(quantity, "").split())
    return [flag for flag in flags if flag]


def has_bad_meaning(variable: xr.Variable) -> bool:
    """Whether any of a variable's ``flag_meanings`` rejects a value."""
    return "bad" in map(_verdict_on, attribute(variable, "flag_meanings").split())


def flagged_bad(
    ds: xr.Dataset, layout: Layout, flag: str, values: xr.Variable
) -> tuple[xr.Variable, str]:
    """Where `flag` marks the samples' `values` as bad, and what says so."""
    variable, key = ds.variables[flag], _key(ds, flag)
    is_unread = has_bad_meaning(variable) and not key.scheme
    if not key.legend and (is_unread or "flag_masks" in variable.attrs):
        raise InputError(
            f"{flag!r} has codes or masks without a meaning each. {_fixes(flag)}"
        )
    codes = _codes(ds, layout, flag)
    if not (key.legend or key.scheme):
        held = elementwise(_where_held, codes, values)
        values = checked(held, partial(_require_common_codes, flag))
    judge = partial(_where_bad, key, _was_computed(variable))
    source = "its flag_meanings" if key.legend else key.scheme or COMMON_CODES
    return elementwise(judge, codes, values, dtype=bool), source


def bad_scans(
    ds: xr.Dataset, layout: Layout, flag: str, name: str, values: xr.Variable
) -> xr.Variable:
    """Where a flag of no variable holds Sea-Bird's bad_flag, or a mean with it.

    Any other bad code is refused, since it may or may not be meant for `name`.
    """
    is_sea_birds = flag == "flag" and _has_variable(
        tuple(ds.variables), SEA_BIRD_CHANNEL
    )
    if is_sea_birds and ds.variables[flag].dtype == bool:  # as python-ctd reads it
        return layout.place(ds.variables[flag].to_base_variable(), False)
    key = _key(ds, flag)

    def find(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        distinct = [] if is_sea_birds else _distinct(_where_held(codes, values))
        if any(key.verdict(code) == "bad" for code in distinct):
            raise InputError(
                f"{flag!r} marks some samples as bad, but does not say for which "
                f"variables. Set ds[{name!r}].attrs['ancillary_variables'] = {flag!r} "
                f"on each that it covers, or ds.drop_vars({flag!r})."
            )
        return (codes < 0) & (codes > -1e-20) & np.ones(np.shape(values), bool)

    return elementwise(find, _codes(ds, layout, flag), values, dtype=bool)


def uncalibrated(ds: xr.Dataset, layout: Layout, flags: tuple[str, ...]) -> xr.Variable:
    """Where one of the flags holds WOCE's 1, which is usable only as a last resort."""
    where = xr.Variable((), False)
    for flag in flags:
        if _scheme(ds, flag) == "WOCE":
            where = where | (_codes(ds, layout, flag) == 1)
    return where


def _where_bad(
    key: _Key, was_computed: bool, codes: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Judge each distinct code. One in doubt is refused only if it flags a value."""
    verdicts = {code: key.verdict(round(code, 0)) for code in _distinct(codes)}
    fractions = list(filter(_is_fraction, verdicts))
    doubts = [code for code in verdicts if verdicts[code] == "unclear"]
    # Of the whole means of good and bad, 2 is the one that passes for usable.
    is_new_mean = key.listed and not key.legend and 2 in verdicts.keys() - key.listed
    if is_averaged := was_computed or is_new_mean or bool(fractions):
        # A mean of 1, 1 and 4 is 2, so even a whole code may hide a bad one.
        usable = (code for code in verdicts if verdicts[code] == "usable")
        doubts += [*fractions, *(c for c in usable if round(c) not in (0, key.best))]
    if doubts and (
        seen := sorted(set(doubts).intersection(_distinct(_where_held(codes, values))))
    ):
        raise InputError(_averaged(key.flag) if is_averaged else _unclear(key, seen))
    is_bad = np.zeros(np.broadcast_shapes(np.shape(codes), np.shape(values)), bool)
    for code in (code for code in verdicts if verdicts[code] == "bad"):
        is_bad |= codes == code
    return is_bad


def _was_computed(variable: xr.Variable) -> bool:
    """Whether bytes or shorts became float64. Decoding and masking give float32."""
    listed = np.asarray(variable.attrs.get("flag_values", 0.0)).dtype
    stored = np.dtype(variable.encoding.get("dtype", listed))
    is_packed = "scale_factor" in variable.encoding or "add_offset" in variable.encoding
    was_small = stored.kind in "iuS" and stored.itemsize <= 2
    return variable.dtype == np.float64 and was_small and not is_packed


def _is_fraction(code: float) -> bool:
    return 1e-6 < code % 1 < 1 - 1e-6


def _distinct(codes: np.ndarray) -> list[float]:
    """Flags come in long runs, so only the end of each run is hashed."""
    codes = np.ravel(codes)
    bits = codes.view(f"u{codes.itemsize}")  # in which NaN has runs too
    ends = np.append(codes[:-1][bits[:-1] != bits[1:]], codes[-1:])
    return [code for code in pd.unique(ends).tolist() if not np.isnan(code)]


def _where_held(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    is_missing = pd.isnull(values)
    if values.dtype.kind in "fi":
        is_missing = is_missing | (values == -999) | (values == -9999)
    return np.where(is_missing, np.nan, codes)


def _codes(ds: xr.Dataset, layout: Layout, flag: str) -> xr.Variable:
    """A flag as numbers on the samples, with NaN for a blank."""
    codes = unpacked(ds, flag)
    is_text = not isinstance(codes.dtype, np.dtype) or codes.dtype.kind not in "fiu"
    return layout.place(map_text(codes, _code, "f4") if is_text else codes)


@lru_cache(maxsize=1024)
def _code(text: str) -> float:
    """A flag written as text, as a number; a letter as its character's code."""
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text)
    if text in ("True", "False"):
        return float(text == "True")
    if len(text) < 2 or text.lower() == "nan":
        return ord(text) if len(text) == 1 else np.nan
    return WORD_CODES[_verdict_on(text)]


@cache
def _verdict_on(meaning: str) -> Verdict:
    """What a meaning such as ``not_reliable`` or ``passed_spike_test`` says."""
    words = " ".join(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", meaning)).lower()
    terms = TERM.findall(words)
    faults = [
        good + bad for negated, good, bad, _ in terms if (good if negated else bad)
    ]
    # The fault that names a test is no fault of a value that passed the test.
    has_passed = ("", "pass", "", "") in terms and re.search("test|check", words)
    if set(faults) & {"fail", "pass"} or (faults and not has_passed):
        return "bad"
    return "usable" if terms else "unclear"


def _key(ds: xr.Dataset, flag: str) -> _Key:
    variable = ds.variables[flag]
    said = attribute(variable, "flag_meanings")
    meanings = re.findall(r"[^\s,][^,]*" if "," in said else r"\S+", said)
    values = _listed_codes(variable.attrs.get("flag_values", ()))
    masks = _listed_codes(variable.attrs.get("flag_masks", ()))
    is_whole = {len(values), len(masks)} - {0} == {len(meanings)}
    legend = tuple(
        _Row(*row) for row in zip_longest(values, masks, meanings) if is_whole
    )
    label = f"{flag} {attribute(variable, 'standard_name')}"
    is_of_quality = not legend or bool(re.search("(?i)q|fla?g|f $", label))
    # Argo's words still show the scheme where some are left out.
    scheme = "Argo" if not legend and "probably_good" in said else None
    return _Key(flag, values, legend, _scheme(ds, flag) or scheme, is_of_quality)


def _listed_codes(listed: Any) -> list[float]:
    if isinstance(listed, str | bytes):
        listed = re.findall(r"-?\d+|\b[A-Z]\b", as_text(listed))
    return [
        _code(as_text(code)) if isinstance(code, str | bytes) else float(code)
        for code in np.atleast_1d(listed)
    ]


def _scheme(ds: xr.Dataset, flag: str) -> str | None:
    """The scheme that the flag states, or else that its surroundings point to."""
    variable = ds.variables[flag]
    keys = "Conventions units standard_name long_name description sdn_conventions_urn"
    of_dataset = ("Conventions", "title", "QCFlagDescription")
    return _scheme_among(
        attribute(variable, "conventions").lower(),
        flag.lower(),
        " ".join(attribute(variable, key) for key in keys.split()).lower(),
        tuple(ds.variables),
        *(attribute(ds, key).lower() for key in of_dataset),
    )


@lru_cache(maxsize=256)
def _scheme_among(
    conventions: str, flag: str, described: str, names: tuple, *of_dataset: str
) -> str | None:
    def clues(name: str, scheme: Scheme) -> list[Any]:
        """From the surest to the weakest."""
        return [
            conventions == name.lower() or re.search(scheme.stated, conventions),
            re.search(scheme.stated, f"{flag} {described}"),
            re.fullmatch(scheme.named, flag),
            _has_variable(names, scheme.beside),
            *(re.search(scheme.stated, text) for text in of_dataset),
        ]

    by_clue = zip(*(clues(*entry) for entry in SCHEMES.items()), strict=True)
    return next((name for row in by_clue for name in compress(SCHEMES, row)), None)


@lru_cache(maxsize=256)
def _has_variable(names: tuple[Hashable, ...], pattern: str) -> bool:
    return any(re.fullmatch(pattern, str(name).lower()) for name in names)


def _require_common_codes(flag: str, codes: np.ndarray) -> None:
    """Beside a 0, a 1 or a 2 may be bad. So may an 8, in schemes with no 2 or 3."""
    seen = set(_distinct(codes)) - {np.inf}
    if any(map(_is_fraction, seen)):
        raise InputError(_averaged(flag))
    seen = set(np.round(list(seen)).tolist())
    may_be_bad = 8 in seen and not seen & {2, 3}
    if may_be_bad or not (seen <= {0, 3, 4, 9} or seen <= set(range(1, 10))):
        raise InputError(
            f"The flags in {flag!r} ({_listing(sorted(seen))}) follow no stated "
            f"scheme. {_fixes(flag)}"
        )


def _listing(codes: list[float]) -> str:
    return ", ".join(
        "words" if np.isinf(code) else chr(int(code)) if 64 < code < 91 else f"{code:g}"
        for code in codes[:12]
    )


def _unclear(key: _Key, codes: list[float]) -> str:
    rows = (row for code in codes if np.isfinite(code) for row in key.rows(code))
    meanings = {row.meaning for row in rows if _verdict_on(row.meaning) == "unclear"}
    return (
        f"Some values are flagged {', '.join(sorted(meanings)) or _listing(codes)} in "
        f"{key.flag!r}, which is neither good nor bad in "
        f"{'its flag_meanings' if key.legend else key.scheme}. {_fixes(key.flag)}"
    )


def _averaged(flag: str) -> str:
    return (
        f"The flags in {flag!r} were averaged or interpolated, and so no longer show "
        "which values hold a bad one. Apply the flags first, and average what "
        f"xocluster.resolve(ds) returns; or ds.drop_vars({flag!r}) to keep every value."
    )


def _fixes(flag: str) -> str:
    return (
        f"State its scheme with ds[{flag!r}].attrs['conventions'] = one of "
        f"{', '.join(map(repr, SCHEMES))}; or give flag_values, and flag_meanings that "
        f"say good or bad; or ds.drop_vars({flag!r})."
    )
