"""Applies a column plan to a frame.

Copied byte for byte into each logged model, so it imports only NumPy, pandas and its neighbours.
The table reader and the planner call the same functions: a cell means the same to all three.
"""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast

import numpy as np
import pandas as pd

from .codes import CALENDAR, VALUE, WEEKDAYS, calendar_codes, code_of, days_of, hidden, weekdays_of
from .quantities import (
    DAY,
    Reading,
    conventions_shown,
    exact_checksum,
    microseconds,
    read_cell,
    value_of,
    without_codes,
)
from .spelling import (
    BOOLEANS,
    GAP_WORDS,
    REMEMBERED,
    array_of,
    fold,
    in_float32,
    label,
    spell,
    spellings,
)


class Column(TypedDict):
    name: str
    kind: Literal["number", "category", "date"]
    reading: Reading
    median: NotRequired[float]  # of a number, or of a date in microseconds since 1970
    gap_flag: NotRequired[bool]
    cycles: NotRequired[list[str]]
    calendar: NotRequired[list[str]]  # a date's coded parts; with this key, weekdays are flagged
    days: NotRequired[list[int]]  # the first and last, since 1970, if each has a code of its own
    shifts: NotRequired[list[float]]  # times, in the median's units, from which a flag is set
    levels: NotRequired[list[str]]  # labels of a category; that of a gap is ""
    hashes: NotRequired[dict[str, list[str]]]  # in place of many levels: ascending, for each part
    # A correction's many levels are named while it is found ("pending"), and hashed when "stored".
    hashing: NotRequired[Literal["pending", "stored"]]
    exact_digits: NotRequired[bool]  # whether two of those would be one if read as numbers
    # Which of "" and words such as "na" training told apart. The first stands for all the others.
    gap_labels: NotRequired[list[str]]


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
    codes: int = 0  # how many it has, if it is a code: see `codes`
    part: str = ""  # of the label or the date, that the code stands for
    is_seasonal: bool = False  # it tells the time of year
    is_shift: bool = False  # it is 1 from some time on


CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
LARGEST = 1e38  # the difference of two such numbers still fits in float32
ROWS_AT_ONCE = 16_384  # filling a row-major matrix by columns is only fast within the cache

_NUMBER_OBJECTS = ("floating", "integer", "mixed-integer-float")


def features(plan: Plan) -> list[Feature]:
    return [feature for column in plan["columns"] for feature in _features(column)]


def column_names(plan: Plan, kind: str | None = None) -> list[str]:
    """Of the inputs, or those of one kind: each once, though a correction may plan one again."""
    names = (column["name"] for column in plan["columns"] if not kind or column["kind"] == kind)
    return list(dict.fromkeys(names))


def stored_plan(plan: Plan) -> Plan:
    """Without the names of a correction's many levels."""
    *columns, last = plan["columns"]
    if last.get("hashing") != "pending":
        return plan
    levels = [hidden(level) for level in last["levels"]]
    return {**plan, "columns": [*columns, {**last, "levels": levels, "hashing": "stored"}]}


def encode(plan: Plan, frame: pd.DataFrame) -> np.ndarray:
    """The float32 (row, feature) matrix of raw rows. Numbers are centred, but not scaled."""
    cells = _columns(plan, frame)
    widths = [
        len(column["levels"] if "levels" in column else _features(column))
        for column in plan["columns"]
    ]
    matrix = np.zeros((len(frame), sum(widths)), np.float32)
    quantities, left = [], 0
    for column, values, width in zip(plan["columns"], cells, widths, strict=True):
        out, left = matrix[:, left : left + width], left + width
        if column["kind"] == "category":
            (_fill_codes if "hashes" in column else _fill_category)(out, column, values)
        else:
            quantities.append((out, column, values))
    for start in range(0, len(frame), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        for out, column, values in quantities:
            _fill_quantity(out[rows], column, values[rows])
    return matrix


def _features(column: Column) -> list[Feature]:
    name = column["name"]
    if "hashes" in column:
        return [_code(name, part, 1 + len(hashes)) for part, hashes in _parts(column)]
    if column["kind"] == "category":
        return [
            Feature(f"{name} = {level or 'missing'}", name, False, 0.0)
            for level in column["levels"]
        ]
    if column["kind"] == "number":
        found = [Feature(name, name, True, column["median"])]
    else:
        found = [Feature(f"{name} (days)", name, True, column["median"] / DAY)] + [
            Feature(f"{name} ({wave} of {cycle})", name, True, 0.0, is_seasonal=cycle == "year")
            for cycle in column["cycles"]
            for wave in ("sine", "cosine")
        ]
    if "calendar" in column:
        found += [Feature(f"{name} is a {day}", name, False, 0.0) for day in WEEKDAYS]
        found += [_code(name, part, CALENDAR[part]) for part in column["calendar"]]
    if "days" in column:
        first, last = column["days"]
        found.append(_code(name, "day", last - first + 2))
    for shift in column.get("shifts", []):
        since = level_of(shift, column["reading"])
        found.append(Feature(f"{name} from {since}", name, False, 0.0, is_shift=True))
    if column["gap_flag"]:
        found.append(Feature(f"{name} is missing", name, False, 0.0))
    return found


def _code(name: str, part: str, codes: int) -> Feature:
    shown = name if part == VALUE else f"{name} ({part})"
    return Feature(shown, name, False, 0.0, codes, part, is_seasonal=part == "day of year")


def _parts(column: Column) -> list[tuple[str, list[str]]]:
    """The value first, in whatever order a stored plan has its keys."""
    return sorted(column["hashes"].items(), key=lambda item: (item[0] != VALUE, item[0]))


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
    return [array_of(frame[keys[name]]) for name in names]


def _fill_quantity(out: np.ndarray, column: Column, cells: Any) -> None:
    values = _quantities(column, cells)
    median, gaps = column["median"], np.zeros(0, int)
    if not np.abs(values).max() <= LARGEST:  # one test for gaps and for overflow
        gaps = np.isnan(values)
        values = np.where(gaps, median, values)
        if abs(worst := values[np.abs(values).argmax()]) > LARGEST:
            raise ValueError(f'column "{column["name"]}" holds {worst:g}, which is too large.')
        if column["gap_flag"]:
            out[:, -1] = gaps
    shifts, end = column.get("shifts", []), out.shape[1] - column["gap_flag"]
    if shifts:
        out[:, end - len(shifts) : end] = values[:, None] >= shifts
    if column["kind"] == "number":
        out[:, 0] = values - median
        return
    out[:, 0] = (values - median) / DAY
    for at, cycle in enumerate(column["cycles"]):
        angle = values % CYCLES[cycle] * (2 * np.pi / CYCLES[cycle])
        # Rounded, or a scaler would blow sin(π) = 1e-16 up into a signal.
        out[:, 1 + 2 * at] = np.sin(angle).round(9)
        out[:, 2 + 2 * at] = np.cos(angle).round(9)
    if "calendar" in column:
        calendar = out[:, 1 + 2 * len(column["cycles"]) : end - len(shifts)]
        _fill_calendar(calendar, column, days_of(values))
        calendar[gaps] = 0


def _fill_calendar(out: np.ndarray, column: Column, days: np.ndarray) -> None:
    out[np.arange(len(out)), weekdays_of(days)] = 1
    for at, part in enumerate(column["calendar"], len(WEEKDAYS)):
        out[:, at] = calendar_codes(days, part)
    if "days" in column:
        first, last = column["days"]
        out[:, -1] = np.where((first <= days) & (days <= last), 1 + days - first, 0)


def _quantities(column: Column, cells: Any) -> np.ndarray:
    """Numbers, or dates in microseconds since 1970, as float64 with NaN for gaps."""
    reading, is_date = column["reading"], column["kind"] == "date"
    if is_date and isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return without_codes(microseconds(cells), reading)
    if not is_date and (values := _as_floats(cells)) is not None:
        return without_codes(values, reading)
    codes, distinct = spellings(cells)
    found = _read_distinct(distinct, reading)
    if None in found:
        value = " ".join(distinct[found.index(None)].split())[:60]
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
    codes, names = categories(cells, column["reading"])
    places = _places(column)
    if column.get("hashing") == "stored":
        names = [name if name in places else hidden(name) for name in names]
    found = [places.get(name, places.get(in_float32(name), -1)) for name in (*names, "")]
    hot = np.array(found, np.int32)[codes]
    rows = np.flatnonzero(hot >= 0)
    out[rows, hot[rows]] = 1


def _fill_codes(out: np.ndarray, column: Column, cells: Any) -> None:
    places, names = levels_to_code(column, cells)
    for at, (part, hashes) in enumerate(_parts(column)):
        out[:, at] = np.array([code_of(name, part, hashes) for name in names], np.float32)[places]


def levels_to_code(column: Column, cells: Any) -> tuple[np.ndarray, list[str]]:
    """As `categories`, with each spelling of a gap as its level. The last is that of place -1."""
    places, names = categories(cells, column["reading"])
    gaps = _same_gaps(column)
    return places, [gaps.get(name, name) for name in (*names, "")]


def _same_gaps(column: Column) -> dict[str, str]:
    """The level of each spelling of a gap that has none: pandas turns NA into a gap, and R back."""
    told_apart = column.get("gap_labels") or [""]
    return dict.fromkeys({"", *GAP_WORDS}.difference(told_apart), told_apart[0])


def _places(column: Column) -> dict[str, int]:
    """The input for each level, and for what other programs make of it, unless that is a level."""
    own = {level: at for at, level in enumerate(column["levels"])}
    others = {}
    for level, at in own.items():
        if level.isdecimal():  # pandas and spreadsheets turn 007 into 7
            others[level.lstrip("0") or "0"] = at
        elif "." in level:  # 0.1 may have been through float32; format 1 has levels like "etc.."
            others[in_float32(level.rstrip(". "))] = at
        elif level.startswith("b'"):  # format 1's spelling of bytes
            others[level[2:-1]] = at
    gaps = {word: own.get(level, -1) for word, level in _same_gaps(column).items()}
    return others | gaps | own


def categories(cells: Any, reading: Reading) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the labels, or -1 for a gap, and the labels, which may repeat."""
    codes, distinct = spellings(cells)
    if reading["type"] not in ("number", "date"):
        items = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in reading.items())
        return codes, [_settled_category(text, items) for text in distinct]
    values = _read_distinct(distinct, reading)
    return codes, [
        label(text) if value is None else level_of(value, reading)
        for text, value in zip(distinct, values, strict=True)
    ]


@lru_cache(maxsize=REMEMBERED)
def _settled_category(text: str, reading_items: tuple[tuple[str, Any], ...]) -> str:
    """Training sees the reader's labels and serving raw cells, so a label must be its own."""
    reading = cast(Reading, dict(reading_items))
    while (simpler := category_of(text.rstrip(". "), reading)) != text:
        text = simpler
    return text


def category_of(value: Any, reading: Reading) -> str:
    """The label of a cell in a column of text or booleans."""
    if "as_spelt" in reading and exact_checksum(value) in reading["as_spelt"]:
        return fold(spell(value))
    text = label(value)
    if text in reading["missing"]:
        return ""
    return BOOLEANS.get(text, text) if reading["type"] == "boolean" else text


def level_of(value: float, reading: Reading) -> str:
    """The label of a number or a date that stands for a category."""
    if math.isnan(value):
        return ""
    if reading["type"] == "date":
        return str(np.datetime64(int(value), "us")).removesuffix("T00:00:00.000000")
    return category_of(value, reading)


def _read_distinct(texts: list[str], reading: Reading) -> list[float | None]:
    cells = [read_cell(text, reading) for text in texts]
    shown = conventions_shown(cells)
    if len(shown) == 1:
        reading = {**reading, "convention": shown.pop()}
    return [value_of(cell, reading) for cell in cells]
