"""Whole arrays of cells at once. Each shortcut here agrees with `serving`, cell by cell."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.serving.encoding import category_of
from pipeline.serving.quantities import DAY, Reading, microseconds
from pipeline.serving.spelling import (
    BOOLEANS,
    GAP_WORDS,
    MISSING,
    array_of,
    is_gap,
    spell,
    spellings,
)

PROBE = 16  # cells tried first, since a cast is slow to fail
_GAPS = pa.array(sorted(MISSING))
_ANY_MARK = r"\.(\d{0,2}|\d{4,})$|[eE]|(^[-+]?0?|\d{4})\.|^[-+]?0\d"  # all but 1.234 and 12.345
_TIDY_TEXT = r"^[!-~]+( [!-~]+)*$"
_RESPELT = r"^[-+.\deE]+$|\.$"  # numbers, and a full stop at the end
_NUMBER_LETTERS = re.compile(r"[-+.,\de]+", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_BARE_NUMBER = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?$"


class Plain(NamedTuple):
    """Cells that needed no interpreting."""

    values: np.ndarray
    shown: str | None = None  # the decimal mark, if some cell proves it
    dotted: bool = False  # some cells are like 1.234, and none proves that this is a fraction


def from_objects(values: Sequence[Any]) -> pa.Array:
    """Python values. Arrow's own guess would coerce a mixed column."""
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or types == {str}:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values, from_pandas=True)
    return pa.array([None if is_gap(value) else spell(value) for value in values], pa.string())


def from_series(series: pd.Series) -> pa.Array:
    """Numbers and times as they are, and any other type as the text that serving makes of it."""
    cells = array_of(series)
    if cells.dtype == object:
        return from_objects(cells.tolist())
    is_arrow_text = isinstance(cells.dtype, pd.StringDtype) and cells.dtype.storage != "python"
    if is_arrow_text or (cells.dtype.kind in "iufM" and cells.dtype != np.longdouble):
        array = pa.array(cells, from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return _spelt(cells)


def to_series(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    """The column that pandas would hand to the model, but with no integer rounded."""
    if pa.types.is_nested(cells.type):  # `to_pandas` lacks some, such as polars' lists of text
        return pd.Series(cells.to_pylist(), dtype=object)
    return cells.to_pandas(integer_object_nulls=True, date_as_object=False)


def spelt(cells: pa.Array) -> pa.Array:
    """As the text that serving makes of them, which Arrow's own cast is not."""
    if cells.type in (pa.string(), pa.large_string()):
        return cells.cast(pa.string())
    return _spelt(array_of(to_series(cells)))


def _spelt(cells: Any) -> pa.Array:
    codes, distinct = spellings(cells)
    return pa.array(distinct, pa.string()).take(pa.array(codes, mask=codes < 0))


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def as_text(cells: pa.Array) -> pa.Array:
    """For output, where Arrow's fast spelling of a number or a date is as good as any."""
    with suppress(pa.ArrowException):
        if is_number(cells.type) or pa.types.is_timestamp(cells.type):
            return cells.cast(pa.string())
    return spelt(cells)


def starts_with(cells: pa.Array, letters: bytes, shortest: int = 1) -> np.ndarray:
    """Which cells start with one of these bytes, and have at least so many."""
    offsets, data = _buffers(cells)
    first = data.take(offsets[:-1], mode="clip") if len(data) else np.zeros(len(cells))
    found = np.logical_or.reduce([first == letter for letter in letters])
    return found & (np.diff(offsets) >= shortest) if found.any() else found


def bytes_of(cells: pa.Array) -> np.ndarray:
    """The cells end to end, without a copy."""
    offsets, data = _buffers(cells)
    return data[offsets[0] : offsets[-1]]


def _buffers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    assert cells.type == pa.string()
    _, offsets, data = cells.buffers()
    return (
        np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset),
        np.frombuffer(data or b"", np.uint8),
    )


def plain_numbers(cells: pa.Array, shown: Collection[str]) -> Plain | None:
    """Numbers with at most a decimal mark; None if any cell needs a closer look.

    `shown` has the marks that earlier cells of the column have proved.
    """
    if not (shown or _starts_like(cells, _NUMBER_LETTERS)):
        return None
    raw = bytes_of(cells).tobytes()
    comma, point = b"," in raw, b"." in raw
    if comma and point:
        return None
    if comma:
        cells = pc.replace_substring(cells, ",", ".")
    if (cast := _cast(cells, pa.float64())) is None:
        return None
    cells, numbers = cast
    values = numbers.to_numpy(zero_copy_only=False)
    if not (comma or point):
        return None if _any_padded(cells) else Plain(values)
    mark = "comma" if comma else "point"
    if mark in shown or _proves_mark(cells[:PROBE]) or _proves_mark(cells):
        return Plain(values, mark)
    return None if comma else Plain(values, dotted=True)


def plain_dates(cells: pa.Array) -> Plain | None:
    """ISO 8601 dates, as microseconds since 1970."""
    if _starts_like(cells, _ISO_DATE):
        for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if _cast(cells[:PROBE], kind) and (cast := _cast(cells, kind)):
                return Plain(typed_dates(cast[1]))
    return None


def sift_numbers(cells: pa.Array) -> tuple[pa.Array, pa.Array] | None:
    """The bare numbers and the other cells, each with nulls for the rest, if most are numbers."""
    if not any(_NUMBER_LETTERS.fullmatch(cell) for cell in cells.drop_null()[:PROBE].to_pylist()):
        return None
    bare = pc.match_substring_regex(cells, _BARE_NUMBER)
    if 2 * bare.true_count <= len(cells) - cells.null_count:
        return None
    return pc.if_else(bare, cells, None), pc.if_else(bare, None, cells)


def typed_dates(cells: pa.Array) -> np.ndarray:
    if cells.type == pa.date32():  # NumPy is slow to change the unit
        return cells.view(pa.int32()).to_numpy(zero_copy_only=False) * DAY
    return microseconds(cells.to_numpy(zero_copy_only=False))


def labels(cells: pa.Array, reading: Reading) -> pa.Array:
    """The category of each cell, with null for gaps."""
    found = pc.ascii_lower(cells)
    untidy = pc.or_(
        pc.invert(pc.match_substring_regex(cells, _TIDY_TEXT)),
        pc.match_substring_regex(cells, _RESPELT),
    )
    if reading["type"] == "boolean":
        untidy = pc.or_(untidy, pc.is_in(found, pa.array(BOOLEANS)))
    tidied = [category_of(cell, reading) for cell in cells.filter(untidy).to_pylist()]
    found = pc.replace_with_mask(found, untidy, pa.array(tidied, pa.string()))
    gaps = pa.array([*(MISSING - GAP_WORDS), *reading["missing"]])
    return pc.if_else(pc.is_in(found, gaps), None, found)


def _cast(cells: pa.Array, kind: pa.DataType) -> tuple[pa.Array, pa.Array] | None:
    """The text, trimmed and with null for gaps if that was needed, and its values."""
    with suppress(pa.ArrowInvalid):
        return cells, cells.cast(kind)
    cells = pc.ascii_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _GAPS), None, cells)
    with suppress(pa.ArrowInvalid):
        return cells, cells.cast(kind)
    return None


def _starts_like(cells: pa.Array, pattern: re.Pattern[str]) -> bool:
    first = ((cell or "").strip().lower() for cell in cells[:PROBE].to_pylist())
    return all(cell in MISSING or pattern.fullmatch(cell) for cell in first)


def _proves_mark(cells: pa.Array) -> bool:
    marked = cells.filter(pc.match_substring(cells, "."))
    return pc.match_substring_regex(marked, _ANY_MARK).true_count > 0


def _any_padded(cells: pa.Array) -> bool:
    return bool(starts_with(cells, b"0", shortest=2).any())
