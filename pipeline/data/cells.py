"""Whole arrays of cells at once. Each shortcut here agrees with `encoding`, cell by cell."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.encoding import BOOLEANS, MISSING, Reading, category_of, microseconds

PROBE = 32  # cells tried first, since a cast is slow to fail
_GAPS = pa.array(sorted(MISSING))
_ANY_MARK = r"\.(\d{0,2}|\d{4,})$|[eE]|(^[-+]?0?|\d{4})\.|^[-+]?0\d"  # all but 1.234 and 12.345
_TIDY_TEXT = r"^[!-~]+( [!-~]+)*$"
_NUMBER_LETTERS = r"^[-+.\deE]+$"


class Plain(NamedTuple):
    """Cells that needed no interpreting."""

    values: np.ndarray
    shown: str | None = None  # the decimal mark, if some cell proves it
    dotted: bool = False  # some cells are like 1.234, and none proves that this is a fraction


def from_objects(values: Sequence[Any]) -> pa.Array:
    """Python values, with None for gaps. Arrow's own guess would coerce a mixed column."""
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or types in ({str}, {bool}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values)
    return pa.array([None if value is None else spell(value) for value in values], pa.string())


def from_series(series: pd.Series) -> pa.Array:
    if series.dtype != object and not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        with suppress(pa.ArrowException, TypeError):
            cells = pa.array(series, from_pandas=True)
            return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return from_objects(series.astype(object).where(series.notna(), None).tolist())


def spell(value: Any) -> str:
    """A typed value as text that reads back as that value, whatever the decimal mark."""
    text = str(value).encode(errors="replace").decode()
    if not isinstance(value, float | np.floating):
        return text
    return text + "0" if re.fullmatch(r"-?\d+\.\d{3}", text) else text.removesuffix(".0")


def as_text(cells: pa.Array) -> pa.Array:
    with suppress(pa.ArrowException):
        return cells.cast(pa.string())
    return from_objects([None if value is None else spell(value) for value in cells.to_pylist()])


def holds(cells: pa.Array, letters: bytes) -> bool:
    """Whether any cell has one of these bytes: far faster than asking cell by cell."""
    raw = joined(cells)
    return any(letter in raw for letter in letters)


def joined(cells: pa.Array) -> bytes:
    offsets, data = _buffers(cells)
    return data[offsets[0] : offsets[-1]].tobytes()


def _buffers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    assert cells.type == pa.string()
    _, offsets, data = cells.buffers()
    return (
        np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset),
        np.frombuffer(data or b"", np.uint8),
    )


def plain_numbers(cells: pa.Array) -> Plain | None:
    """Numbers with at most a decimal mark; None if any cell needs a closer look."""
    if not _all_match(_without_gaps(cells[:PROBE]), r"^[-+.,\deE]+$"):
        return None
    comma = holds(cells, b",")
    if comma:
        if holds(cells, b"."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = _without_gaps(cells)
        try:
            values = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    values = values.to_numpy(zero_copy_only=False)
    if not holds(cells, b"."):
        return None if _any_padded(cells) else Plain(values)
    for some in (cells[:PROBE], cells):
        marked = some.filter(pc.match_substring(some, "."))
        if pc.any(pc.match_substring_regex(marked, _ANY_MARK)).as_py():
            return Plain(values, "comma" if comma else "point")
    return None if comma else Plain(values, dotted=True)


def plain_dates(cells: pa.Array) -> Plain | None:
    """ISO 8601 dates, as microseconds since 1970."""
    if not _all_match(_without_gaps(cells[:PROBE]), r"^\d{4}-\d\d-\d\d"):
        return None
    cells = _without_gaps(cells)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            cells[:PROBE].cast(pa.timestamp("us", zone))
            return Plain(typed_dates(cells.cast(pa.timestamp("us", zone))))
    return None


def typed_dates(cells: pa.Array) -> np.ndarray:
    return microseconds(cells.to_numpy(zero_copy_only=False))


def labels(cells: pa.Array, reading: Reading) -> pa.Array:
    """The category of each cell, with null for gaps."""
    found = pc.ascii_lower(cells)
    untidy = pc.or_(
        pc.invert(pc.match_substring_regex(cells, _TIDY_TEXT)),
        pc.match_substring_regex(cells, _NUMBER_LETTERS),
    )
    if reading["type"] == "boolean":
        untidy = pc.or_(untidy, pc.is_in(found, pa.array(BOOLEANS)))
    tidied = [category_of(cell, reading) for cell in cells.filter(untidy).to_pylist()]
    found = pc.replace_with_mask(found, untidy, pa.array(tidied, pa.string()))
    return pc.if_else(pc.is_in(found, pa.array([*MISSING, *reading["missing"]])), None, found)


def _without_gaps(cells: pa.Array) -> pa.Array:
    trimmed = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), _GAPS), None, trimmed)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def _any_padded(cells: pa.Array) -> bool:
    offsets, data = _buffers(cells)
    return bool((data[offsets[:-1][np.diff(offsets) > 1]] == ord("0")).any())
