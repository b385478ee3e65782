"""Reads numbers and dates from text, as people write them."""

import math
import re
import zlib
from collections.abc import Iterable
from datetime import date
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from .spelling import GAP_WORDS, MISSING, fold, label, spell


class Reading(TypedDict):
    """How a column's cells were spelt in training."""

    type: Literal["number", "date", "text", "boolean"]
    convention: str | None  # settles 1,234 ("point" or "comma") or 03/04/2024 ("dmy" or "mdy")
    unit: str  # written beside the numbers, such as "$", "%" or "kg"
    missing: list[str]  # labels that stand for a gap, besides the usual ones
    strays: NotRequired[list[int]]  # checksums of words found among the numbers, also gaps
    as_spelt: NotRequired[
        list[int]
    ]  # checksums of codes, such as 1.1 and 1.10, that are no numbers


class Cell(NamedTuple):
    """What a cell may mean, by convention: nothing if it is unreadable, and NaN if it is a gap."""

    meanings: dict[str, float]
    unit: str = ""


DAY = 86_400e6  # microseconds

# fmt: off
MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)
ZONES = {  # hours ahead of UTC
    "z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "est": -5,
    "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9,
}
# fmt: on
CLOCK = "h:m:s"  # the unit of times of day and durations, which are read as seconds
CURRENCY = re.compile(r"(?:us|[acr])?\$|[£¥€₩₪₫₱₹₺₽]|usd|eur|gbp|chf")

_QUANTITY = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{CURRENCY.pattern})? ?(?P<inner>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '][0-9])*)(?P<exponent>e[-+]?[0-9]+)?(?P<behind>-?)"
    rf" ?(?P<after>{CURRENCY.pattern}|[%‰]|°[cf]?|[^\W\d_]{{1,12}}(?:/[a-z]+)?(?:\^[23])?)?"
    r"(?P<last>-?)"
)
_SIGN = rf"(?:{CURRENCY.pattern}|%)?"
_BRACKETED = re.compile(rf"({_SIGN}) ?\( ?(.+?) ?\) ?({_SIGN})")
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY.pattern}) ?-|- ?({CURRENCY.pattern})")
_DIGITS = {
    convention: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
        rf"(?:{mark}(\d*))?"
    )
    for convention, mark, group in (("point", r"\.", ","), ("comma", ",", r"\."))
}
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d\d?:[0-5]\d:[0-5]\d(?:\.\d+)?)")  # as pandas writes
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?")
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>.+?)"
    rf"(?:(?:t|,? )(?P<clock>\d\d?:\d\d[\d:.]*(?: ?[ap]m)?) ?(?P<zone>{'|'.join(ZONES)})?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_YEAR = r"(?P<y>\d{4}|\d\d)"
_DAYS = [
    (re.compile(pattern), orders)
    for pattern, orders in (
        (r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)", ("dmy", "mdy")),
        (r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)", ("dmy", "mdy")),
        (rf"(?P<d>\d\d?)[-/](?P<m>\d\d?)[-/]{_YEAR}", ("dmy",)),
        (rf"(?P<m>\d\d?)[-/](?P<d>\d\d?)[-/]{_YEAR}", ("mdy",)),
        # 1.2.10 is a version, so a short year needs its day and month in full.
        (rf"(?=.{{8}})(?P<d>\d\d?)\.(?P<m>\d\d?)\.{_YEAR}", ("dmy",)),
        (rf"(?=.{{8}})(?P<m>\d\d?)\.(?P<d>\d\d?)\.{_YEAR}", ("mdy",)),
        (rf"(?P<d>\d\d?)(?:st|nd|rd|th)?[-/. ]*(?P<m>[a-z]{{3,9}})[-/., ]*{_YEAR}", ("dmy", "mdy")),
        (rf"(?P<m>[a-z]{{3,9}})[-. ]+(?P<d>\d\d?)(?:st|nd|rd|th)?[-, ]+{_YEAR}", ("dmy", "mdy")),
        (r"(?P<m>[a-z]{3,9})[-. ]+(?P<y>\d{4})", ("dmy", "mdy")),
    )
]
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 4, 9)
}
_EPOCH = date(1970, 1, 1)
_UNREADABLE = Cell({})


def exact_checksum(value: object) -> int:
    """Unlike `checksum`, it tells 1.1 from 1.10."""
    return zlib.crc32(fold(spell(value)).encode(errors="replace"))


def checksum(word: str) -> int:
    """Stands for a stray word in a model, which so holds nobody's remarks."""
    text = label(word)
    return zlib.crc32(b"" if text in GAP_WORDS else text.encode())


def read_cell(text: str, reading: Reading) -> Cell:
    """What a cell of a number or date column may mean."""
    text = fold(text)
    if text in MISSING or (reading["missing"] and label(text) in reading["missing"]):
        return _certain(math.nan)
    if "strays" in reading and checksum(text) in reading["strays"]:
        return _certain(math.nan)
    if reading["type"] == "date":
        return read_date(text)
    if text in ("true", "false"):
        return _certain(float(text == "true"))
    return read_number(text)


def _certain(value: float, unit: str = "") -> Cell:
    return Cell(dict.fromkeys(("point", "comma", "dmy", "mdy"), value), unit)


def read_number(text: str) -> Cell:
    """Read folded text such as 1.5e3, -$1,234.50, $ (12), 1.234,5 €, 42%, 12 kg or 18:30."""
    bracketed = _BRACKETED.fullmatch(text) if ")" in text else None
    match = _QUANTITY.fullmatch("".join(bracketed.groups()) if bracketed else text)
    if not match:
        if zero := _ACCOUNTING_ZERO.fullmatch(text):
            return _certain(0.0, zero[1] or zero[2])
        if text.lstrip("+-") in ("inf", "infinity"):
            return _certain(float(text))
        if duration := _DURATION.fullmatch(text):
            return _certain(86_400 * int(duration[1]) + (_seconds(duration[2]) or 0.0))
        seconds = _seconds(text)
        return _UNREADABLE if seconds is None else _certain(seconds, CLOCK)
    sign, before, inner, digits, exponent, behind, after, last = match.groups("")
    minuses = bool(bracketed) + (sign + inner + behind + last).count("-")
    if minuses > 1:
        return _UNREADABLE
    meanings = {}
    for convention, pattern in _DIGITS.items():
        parts = pattern.fullmatch(digits)
        if parts and not (exponent and parts[1] and not parts[1].isdecimal()):
            whole = parts[1] if parts[1].isdecimal() else re.sub(r"\D", "", parts[1])
            meanings[convention] = float(f"{'-' * minuses}{whole}.{parts[2] or 0}{exponent}")
    if before in ("$", "£", "¥") and "," in digits and "point" in meanings:
        meanings.pop("comma", None)  # nobody writes $1,234 for a dollar and a bit
    return Cell(meanings, before + after)


def _seconds(clock: str) -> float | None:
    if not (match := _CLOCK.fullmatch(clock)):
        return None
    hours = int(match[1]) % 12 + 12 * (match[4] == "pm") if match[4] else int(match[1])
    return 3600 * hours + 60 * int(match[2]) + float(match[3] or 0)


def read_date(text: str) -> Cell:
    """Read a folded date, with or without a time, as microseconds since 1970 in UTC."""
    match = _MOMENT.fullmatch(text) if len(text) < 64 else None
    if not match or (seconds := _seconds(match["clock"] or "0:00")) is None:
        return _UNREADABLE
    seconds -= 3600 * ZONES.get(match["zone"], 0)
    if match["sign"]:
        offset = 3600 * int(match["hours"]) + 60 * int(match["minutes"] or 0)
        seconds -= offset if match["sign"] == "+" else -offset
    meanings: dict[str, float] = {}
    for pattern, orders in _DAYS:
        if (parts := pattern.fullmatch(match["day"])) and (day := _day(parts.groupdict())):
            moment = (day - _EPOCH).days * DAY + round(seconds * 1e6)
            meanings |= dict.fromkeys(orders, moment)
            if len(meanings) == 2:
                break
    return Cell(meanings)


def _day(parts: dict[str, str]) -> date | None:
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    try:
        month = _MONTH_NUMBERS.get(parts["m"]) or int(parts["m"])
        return date(year, month, int(parts.get("d", 1)))
    except ValueError:
        return None


def conventions_shown(cells: Iterable[Cell]) -> set[str]:
    """The conventions that some cell needs: 1,5 shows a decimal comma, and 31/01/2024 dmy."""
    return {next(iter(cell.meanings)) for cell in cells if len(cell.meanings) == 1}


def is_ambiguous(cell: Cell) -> bool:
    return len(cell.meanings) == 2 and len(set(cell.meanings.values())) == 2


def is_dotted(cell: Cell) -> bool:
    """Whether an ambiguous cell is like 1.234, rather than 1,234 or a date."""
    return abs(cell.meanings.get("point", 0)) < abs(cell.meanings.get("comma", 0))


def value_of(cell: Cell, reading: Reading) -> float | None:
    """A cell's value, or None if it is unreadable, ambiguous or in another unit."""
    if cell.unit not in ("", reading["unit"]) and (
        reading["unit"] or not CURRENCY.fullmatch(cell.unit)
    ):
        return None
    if not is_ambiguous(cell):
        return next(iter(cell.meanings.values()), None)
    return cell.meanings.get(reading["convention"] or ("point" if is_dotted(cell) else ""))


def without_codes(values: np.ndarray, reading: Reading) -> np.ndarray:
    """Turn codes for a gap into NaN, however they were spelt: -200, -200.0 or -200,0."""
    for code in reading["missing"]:
        cell = read_date(code) if reading["type"] == "date" else read_number(code)
        if not cell.unit and (value := value_of(cell, reading)) is not None:
            values = np.where(values == value, np.nan, values)
    return values


def microseconds(moments: np.ndarray) -> np.ndarray:
    """datetime64 as float64 microseconds since 1970, with NaN for gaps."""
    values = moments.astype("datetime64[us]", copy=False).view(np.int64).astype(np.float64)
    values[np.isnat(moments)] = np.nan
    return values
