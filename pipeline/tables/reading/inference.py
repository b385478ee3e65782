"""Decides what a column holds: numbers, dates, booleans or text."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.serving.quantities import (
    CLOCK,
    CURRENCY,
    Cell,
    Reading,
    checksum,
    exact_checksum,
    read_cell,
)
from pipeline.serving.spelling import BOOLEANS, GAP_WORDS, fold, label
from pipeline.tables.names import quoted
from pipeline.tables.reading.arrays import labels
from pipeline.tables.reading.column_buffer import ColumnBuffer, Distinct

SAMPLE = 100  # distinct cells that are enough to tell that a column is text
ROWS_COUNTED = 100_000  # enough to tell whether a column has many values
FEW_WORDS = 20  # distinct stray words that may be read as gaps
MANY_VALUES = 32  # more distinct numbers than this are measurements, whatever lies between them
_PADDED = re.compile(r" *0\d+ *")
_LONG = re.compile(r" *-?\d{16,} *")  # float64 cannot tell all of these apart


class Guess(NamedTuple):
    reading: Reading
    note: str | None = None
    cells: list[Cell] | None = None  # the distinct cells, if they have been read by `reading`


def reading_of(kind: Any, missing: list[str]) -> Reading:
    return {"type": kind, "convention": None, "unit": "", "missing": missing}


def infer(column: ColumnBuffer, distinct: Distinct, missing: list[str], role: str) -> Guess:
    """`role` is "target", "codes" for a column whose values name things, or "input"."""
    guess = _infer_type(column, distinct, missing, role)
    names_things = role == "codes" or guess.reading["type"] == "text"
    if names_things and (as_spelt := _spellings_that_differ(distinct)):
        return Guess({**reading_of("text", missing), "as_spelt": as_spelt}, guess.note)
    return guess


def _infer_type(column: ColumnBuffer, distinct: Distinct, missing: list[str], role: str) -> Guess:
    text = Guess(reading_of("text", missing))
    plain = column.type in ("number", "date")
    if not len(distinct.cells):
        return Guess(reading_of(column.type if plain else "number", missing))
    if not plain and _are_booleans(distinct, text.reading):
        return Guess(reading_of("boolean", missing))
    sample = distinct.cells[:: 1 + len(distinct.cells) // SAMPLE].to_pylist()
    for kind in [column.type] if plain else ["number", "date"]:
        reading = reading_of(kind, missing)
        readable = sum(bool(read_cell(cell, reading).meanings) for cell in sample)
        worth_reading = plain or 4 * readable > len(sample)
        if worth_reading and (guess := _try(reading, column, distinct, role)):
            return guess
    return text


def _spellings_that_differ(distinct: Distinct) -> list[int]:
    """Recurring codes that would be one as numbers: 1.1 and 1.10, or 1E3 and 10E2, but not 7.0."""
    recurring = distinct.cells.filter(pa.array(distinct.counts >= 3))
    by_number: dict[str, set[str]] = {}
    for cell in recurring.filter(
        pc.match_substring_regex(recurring, r"^\s*[\d.eE]+\s*$")
    ).to_pylist():
        by_number.setdefault(label(cell), set()).add(fold(cell))
    return sorted(
        exact_checksum(spelling)
        for spellings in by_number.values()
        if len({re.sub(r"\.0*$", "", each) for each in spellings}) > 1
        for spelling in spellings
    )


def _are_booleans(distinct: Distinct, reading: Reading) -> bool:
    if len(distinct.cells) > SAMPLE:
        return False
    found = set(pc.drop_null(labels(distinct.cells, reading)).to_pylist()) - GAP_WORDS
    grades = found & {"t", "f"} and found & {"y", "n"}
    return found <= set(BOOLEANS) and bool(found - {"0", "1"}) and not grades


def _try(reading: Reading, column: ColumnBuffer, distinct: Distinct, role: str) -> Guess | None:
    """Read the column as numbers or dates, if enough of it is."""
    cells = distinct.read(reading)
    spelt, counts = distinct.cells.to_pylist(), distinct.counts.tolist()
    filled = [at for at, cell in enumerate(cells) if not _is_gap(cell)]
    plain = column.values[~np.isnan(column.values)]

    units = Counter({"": len(plain)})
    for at in filled:
        if cells[at].meanings:
            units[cells[at].unit] += counts[at]
    unit = _main_unit(units)
    good = [at for at in filled if _fits(cells[at], unit)]
    stray = [at for at in filled if not _fits(cells[at], unit)]
    words = sorted({checksum(spelt[at]) for at in stray})
    good_rows = len(plain) + sum(counts[at] for at in good)
    stray_rows = sum(counts[at] for at in stray)
    values = len(pd.unique(plain[:: 1 + len(plain) // ROWS_COUNTED])) + len(good)
    if not good_rows:
        return None

    reading = {**reading, "unit": unit}
    if role == "target":  # no word is taken for a gap there: the parser names the first
        return Guess(reading, None, cells) if good_rows >= stray_rows and unit != CLOCK else None
    padded = any(_PADDED.fullmatch(spelt[at]) for at in good)
    if role == "codes":
        exact = not (stray or padded or any(_LONG.fullmatch(spelt[at]) for at in good))
        return Guess(reading, None, cells) if exact else None
    if padded and (2 * values <= good_rows or values <= MANY_VALUES):
        return None
    if unit.isalpha() and values <= 5 and not any(" " in spelt[at].strip() for at in good):
        return None  # 2WD and 4WD
    if not stray:
        return Guess(reading, None, cells)

    kind = f"{reading['type']}s"
    example = f"{quoted(spelt[stray[0]])} in row {distinct.first_row(stray[0]) + 1:,}"
    mostly = good_rows > stray_rows
    nearly_all = stray_rows <= max(good_rows / 9, 2 * mostly)
    mixed_units = not _may_be_bare(unit) and any(cells[at].meanings for at in stray)
    if len(words) < min(values, FEW_WORDS + 1) and not mixed_units:
        if nearly_all or values > MANY_VALUES:
            note = (
                f"holds {kind}, but also words such as {example} ({stray_rows:,} in all), which "
                "were read as missing. To read the column as categories, give --categorical."
            )
            for at in stray:
                cells[at] = read_cell("", reading)
            return Guess({**reading, "strays": words}, note, cells)
    elif nearly_all and values > MANY_VALUES:
        return Guess(reading, None, cells)  # too untidy to guess: the parser names the first word
    if not mostly:
        return None
    note = (
        f"is mostly {kind}, but was read as categories because of cells such as {example}. "
        "If such a word means missing, name it with --na-value."
    )
    return Guess(reading_of("text", reading["missing"]), note)


def _is_gap(cell: Cell) -> bool:
    return math.isnan(next(iter(cell.meanings.values()), 0))


def _may_be_bare(unit: str) -> bool:
    """5 beside $5 is five dollars, but 5 beside 5% or 5k could be anything."""
    return not unit or bool(CURRENCY.fullmatch(unit))


def _main_unit(units: Counter[str]) -> str:
    commonest_first = sorted(units, key=lambda unit: (-units[unit], unit))
    if commonest_first[0]:
        return commonest_first[0]
    return next(filter(CURRENCY.fullmatch, commonest_first), "")


def _fits(cell: Cell, unit: str) -> bool:
    if not cell.meanings or cell.unit:
        return bool(cell.meanings) and cell.unit == unit
    return _may_be_bare(unit) or not any(cell.meanings.values())
