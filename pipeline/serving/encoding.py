"""Reads cells, and applies a column plan to a frame.

Copied byte for byte into each logged model, so it imports only NumPy and pandas. The table reader
reads its cells with these functions too: a value means the same in training and in serving.
"""

import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd


class Reading(TypedDict):
    """How a column's cells were spelt in training."""

    type: Literal["number", "date", "text", "boolean"]
    convention: str | None  # settles 1,234 ("point" or "comma") or 03/04/2024 ("dmy" or "mdy")
    unit: str  # written beside the numbers, such as "$", "%" or "kg"
    missing: list[str]  # labels that stand for a gap, besides the usual ones
    strays: NotRequired[list[int]]  # checksums of words found among the numbers, also gaps


class Column(TypedDict):
    name: str
    kind: Literal["number", "category", "date"]
    reading: Reading
    median: NotRequired[float]  # of a number, or of a date in microseconds since 1970
    gap_flag: NotRequired[bool]
    cycles: NotRequired[list[str]]
    levels: NotRequired[list[str]]  # labels of a category; that of a gap is ""


class Plan(TypedDict):
    target: str
    columns: list[Column]
    others: NotRequired[dict[str, Reading]]  # the target, and the columns that are no inputs


class Feature(NamedTuple):
    """One column of the encoded matrix."""

    name: str
    column: str
    numeric: bool
    centre: float


class Cell(NamedTuple):
    """What a cell may mean, by convention: nothing if it is unreadable, and NaN if it is a gap."""

    meanings: dict[str, float]
    unit: str = ""


DAY = 86_400e6  # microseconds
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
LARGEST = 1e38  # the difference of two such numbers still fits in float32
ROWS_AT_ONCE = 16_384  # filling a row-major matrix by columns is only fast within the cache

# "None" and "NA" are gaps in text too, because pandas makes them so before a model sees them.
# A category's gap is a level like any other, so "has none" is still learnt.
# fmt: off
MISSING = frozenset({
    "", "-", "--", "---", ".", "..", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null",
    "(null)", "none", "nil", "missing", "\\n", "#n/a", "#n/a n/a", "#na", "#div/0!", "#value!",
    "#ref!", "#name?", "#num!", "#null!", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan",
    "n.a", "#nv", "#wert!", "#valeur!", "#n/d",
})
_TRUTHS = {  # with what Excel writes in German, French, Spanish, Italian and Dutch
    "true": ("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar"),
    "false": ("false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar"),
}
BOOLEANS = {word: truth for truth, words in _TRUTHS.items() for word in words}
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

# Unicode's normal form would turn 10² into 102.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "—": "-", "‘": "'", "’": "'", "“": '"', "”": '"'}
    | {"¹": "^1", "²": "^2", "³": "^3", "\u200b": "", "\ufeff": ""}
)
_PLAIN_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?", re.ASCII)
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
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_UNREADABLE = Cell({})
_NUMBER_OBJECTS = ("floating", "integer", "mixed-integer-float")


def features(plan: Plan) -> list[Feature]:
    return [feature for column in plan["columns"] for feature in _features(column)]


def encode(plan: Plan, frame: pd.DataFrame) -> np.ndarray:
    """The float32 (row, feature) matrix of raw rows. Numbers are centred, but not scaled."""
    cells = _columns(plan, frame)
    widths = [
        len(column["levels"] if column["kind"] == "category" else _features(column))
        for column in plan["columns"]
    ]
    matrix = np.zeros((len(frame), sum(widths)), np.float32)
    for start in range(0, len(frame), ROWS_AT_ONCE):
        rows, left = slice(start, start + ROWS_AT_ONCE), 0
        for column, values, width in zip(plan["columns"], cells, widths, strict=True):
            fill = _fill_category if column["kind"] == "category" else _fill_quantity
            fill(matrix[rows, left : left + width], column, values[rows])
            left += width
    return matrix


def _features(column: Column) -> list[Feature]:
    name = column["name"]
    if column["kind"] == "category":
        return [
            Feature(f"{name} = {level or 'missing or none'}", name, False, 0.0)
            for level in column["levels"]
        ]
    if column["kind"] == "number":
        found = [Feature(name, name, True, column["median"])]
    else:
        found = [Feature(f"{name} (days)", name, True, column["median"] / DAY)] + [
            Feature(f"{name} ({wave} of {cycle})", name, True, 0.0)
            for cycle in column["cycles"]
            for wave in ("sine", "cosine")
        ]
    if column["gap_flag"]:
        found.append(Feature(f"{name} is missing", name, False, 0.0))
    return found


def _columns(plan: Plan, frame: pd.DataFrame) -> list[Any]:
    """The plan's columns, as NumPy or pandas arrays."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"the model takes a DataFrame, not a {type(frame).__name__}.")
    given = frame.columns.tolist()
    keys = {str(key): key for key in given}
    names = [column["name"] for column in plan["columns"]]
    if absent := [f'"{name}"' for name in names if name not in keys]:
        raise ValueError(
            f"the model needs the column{'s' * (len(absent) > 1)} {', '.join(absent)}."
        )
    if len(keys) < len(given):
        for name in names:
            if [str(key) for key in given].count(name) > 1:
                raise ValueError(f'two columns are named "{name}". Leave one out.')
    return [_array(frame[keys[name]]) for name in names]


def _array(series: pd.Series) -> Any:
    if isinstance(series.dtype, np.dtype):
        return series.values
    is_zoned = isinstance(series.dtype, pd.DatetimeTZDtype)
    return series.to_numpy("datetime64[us]") if is_zoned else series.array  # in UTC


def _fill_quantity(out: np.ndarray, column: Column, cells: Any) -> None:
    values = _quantities(column, cells)
    median = column["median"]
    if not np.abs(values).max() <= LARGEST:  # one test for gaps and for overflow
        gaps = np.isnan(values)
        values = np.where(gaps, median, values)
        if abs(worst := values[np.abs(values).argmax()]) > LARGEST:
            raise ValueError(f'column "{column["name"]}" holds {worst:g}, which is too large.')
        if column["gap_flag"]:
            out[:, -1] = gaps
    if column["kind"] == "number":
        out[:, 0] = values - median
        return
    out[:, 0] = (values - median) / DAY
    for at, cycle in enumerate(column["cycles"]):
        angle = values % CYCLES[cycle] * (2 * np.pi / CYCLES[cycle])
        # Rounded, or a scaler would blow sin(π) = 1e-16 up into a signal.
        out[:, 1 + 2 * at] = np.sin(angle).round(9)
        out[:, 2 + 2 * at] = np.cos(angle).round(9)


def _quantities(column: Column, cells: Any) -> np.ndarray:
    """Numbers, or dates in microseconds since 1970, as float64 with NaN for gaps."""
    reading, is_date = column["reading"], column["kind"] == "date"
    if is_date and isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return without_codes(microseconds(cells), reading)
    if not is_date and (values := _as_floats(cells)) is not None:
        return without_codes(values, reading)
    codes, distinct = _factorize(column, cells)
    found = _read_distinct(distinct, reading)
    if None in found:
        value = " ".join(str(distinct[found.index(None)]).split())[:60]
        raise ValueError(
            f'column "{column["name"]}" holds "{value}", which is not clearly a {column["kind"]}. '
            f"Write it like {'2024-01-31' if is_date else '1234.5'}, or leave a gap."
        )
    return without_codes(np.array([*found, np.nan])[codes], reading)


def _as_floats(cells: Any) -> np.ndarray | None:
    """Cells that are numbers already. MLflow's server hands them over as objects."""
    if cells.dtype.kind in "biuf" or pd.api.types.infer_dtype(cells) in _NUMBER_OBJECTS:
        with suppress(OverflowError, TypeError, ValueError):  # then they are read one by one
            return np.asarray(cells, np.float64)
    return None


def _fill_category(out: np.ndarray, column: Column, cells: Any) -> None:
    reading, levels = column["reading"], column["levels"]
    codes, distinct = _factorize(column, cells)
    names: Sequence[str | None]
    if reading["type"] in ("number", "date"):
        found = _read_distinct(distinct, reading)
        names = [None if value is None else level_of(value, reading) for value in found]
    else:
        names = [category_of(value, reading) for value in distinct]
    # pandas and spreadsheets turn 007 into 7, which still means 007 unless 7 is a level too.
    places: dict[str | None, int] = {
        level.lstrip("0") or "0": at for at, level in enumerate(levels) if level.isdecimal()
    }
    places |= {level: at for at, level in enumerate(levels)}
    hot = np.array([places.get(name, -1) for name in (*names, "")])[codes]
    rows = np.flatnonzero(hot >= 0)
    out[rows, hot[rows]] = 1


def _factorize(column: Column, cells: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the distinct values; that of a gap is -1."""
    if len(cells) < 100 and cells.dtype.kind == "O":
        cells = np.asarray(cells, object)  # pandas' own arrays are slow to start
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise ValueError(f'column "{column["name"]}" must hold one value a row.') from None
    return codes, list(distinct)


def _read_distinct(values: list[Any], reading: Reading) -> list[float | None]:
    cells = [read_cell(value, reading) for value in values]
    shown = conventions_shown(cells)
    if len(shown) == 1:
        reading = {**reading, "convention": shown.pop()}
    return [value_of(cell, reading) for cell in cells]


def fold(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing and typography."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    return " ".join(text.replace("\0", "").casefold().split())


def label(value: Any) -> str:
    """One spelling for a category: 7, 7.0 and " 7" agree, as do Ltd and ltd. A gap is ""."""
    text = fold(str(value)).removesuffix(".").rstrip()
    if text in MISSING:
        return ""
    if text.isdecimal() or not _PLAIN_NUMBER.fullmatch(text):
        return text
    return repr(float(text) + 0.0).removesuffix(".0")


def checksum(value: Any) -> int:
    """Stands for a stray word in a model, which so holds nobody's remarks."""
    return zlib.crc32(label(value).encode(errors="replace"))


def category_of(value: Any, reading: Reading) -> str:
    """The label of a cell in a column of text or booleans."""
    text = label(value)
    if text in reading["missing"]:
        return ""
    return BOOLEANS.get(text, text) if reading["type"] == "boolean" else text


def level_of(value: float, reading: Reading) -> str:
    """The label of a number or a date that stands for a category."""
    if reading["type"] == "date" and not math.isnan(value):
        return str(np.datetime64(int(value), "us")).removesuffix("T00:00:00.000000")
    return category_of(value, reading)


def read_cell(value: Any, reading: Reading) -> Cell:
    """What a cell of a number or date column may mean."""
    is_date = reading["type"] == "date"
    if isinstance(value, np.timedelta64 | timedelta):
        value = pd.Timedelta(value).total_seconds()
    if not is_date and isinstance(value, Real | Decimal | np.bool_):
        with suppress(OverflowError):  # as text, such a number becomes infinity
            return _certain(float(value))
    if is_date and isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return _certain(float((moment - _EPOCH) // _MICROSECOND))
    text = fold(str(value))
    if text in MISSING or (reading["missing"] and label(text) in reading["missing"]):
        return _certain(math.nan)
    if "strays" in reading and checksum(text) in reading["strays"]:
        return _certain(math.nan)
    if is_date:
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
            moment = (day - _EPOCH.date()).days * DAY + round(seconds * 1e6)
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
