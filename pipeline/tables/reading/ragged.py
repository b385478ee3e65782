"""Rows of another width than the header.

Spreadsheets leave off a row's empty last cells. But a row that has lost a cell in the middle is
short too, and there each later cell stands one column too far to the left.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pipeline.serving.spelling import MISSING
from pipeline.tables.reading.layout import Layout, LayoutError, NumberedRow, is_blank, is_remark

HABIT = 3  # so many short rows are how the file was written, and no accident
_NUMBER = re.compile(r"[-+($€£ ]*(\d*)(?:[,. ']\d+)*(?:e[-+]?\d+)?[)%€ ]*")

Shape = int | str | None


def full_rows(
    table: str, lines: Iterable[NumberedRow], layout: Layout, sample: Sequence[NumberedRow]
) -> Iterator[Sequence[str]]:
    """The rows of data, each as wide as the header. `sample` shows what the columns hold."""
    width = len(layout.names)
    named = max((at + 1 for at, name in enumerate(layout.names) if name), default=0)
    columns = _profiles([line.cells for line in sample if line.number >= layout.first_line], width)
    short_rows, doubtful = 0, None
    for line in lines:
        cells = line.cells
        if line.number < layout.first_line:
            continue
        if len(cells) == width:
            yield cells
        elif all(map(is_blank, cells)) or is_remark(line):
            continue
        elif len(cells) > width and all(map(is_blank, cells[width:])):
            yield cells[:width]
        elif len(cells) >= width or (len(cells) < named and _has_lost_a_cell(cells, columns)):
            raise _wrong_width(table, line, width)
        else:
            short_rows += 1
            if doubtful is None and len(cells) < named and not _ends_early(cells, columns):
                doubtful = line
            yield [*cells, *[""] * (width - len(cells))]
    if doubtful and short_rows < HABIT:
        raise _wrong_width(table, doubtful, width)


def _wrong_width(table: str, line: NumberedRow, width: int) -> LayoutError:
    count = len(line.cells)
    return LayoutError(
        f"line {line.number} of {table} has {count} cell{'s' * (count > 1)}, where the header has "
        f"{width}. Check its quotes and the --separator, or leave it out with "
        f"--skip-lines {line.number}."
    )


@lru_cache(maxsize=1 << 16)
def _shape(cell: str) -> Shape:
    """None for a gap, a number's count of leading digits, "date", or else the word itself."""
    text = cell.strip().lower()
    if text in MISSING:
        return None
    if number := _NUMBER.fullmatch(text):
        return len(number[1].lstrip("0"))
    return "date" if re.match(r"\d+[-/:]\d", text) else text


@dataclass(frozen=True)
class ColumnProfile:
    digits: range  # about as many as its numbers have
    words: frozenset[str]
    has_gaps: bool

    def may_hold(self, shape: Shape) -> bool:
        if isinstance(shape, int):
            return shape in self.digits or (shape == 0 and bool(self.digits))
        return (
            shape is None or shape in self.words or bool(self.words - {"date"} and shape != "date")
        )


def _profiles(rows: Sequence[Sequence[str]], width: int) -> list[ColumnProfile]:
    profiles = []
    for at in range(width):
        counts: Counter[Shape] = Counter()
        for cells in rows:
            if at < len(cells):  # one short row may be the damaged one, so it takes two
                counts[_shape(cells[at])] += 2 if len(cells) >= width else 1
        shapes = {shape for shape, count in counts.items() if count >= 2}
        sizes = [shape for shape in shapes if isinstance(shape, int)]
        digits = range(min(sizes) - 1, max(sizes) + 2) if sizes else range(0)
        words = frozenset(shape for shape in shapes if isinstance(shape, str))
        profiles.append(ColumnProfile(digits, words, None in shapes))
    return profiles


def _fit(shape: Shape, column: ColumnProfile) -> int:
    """2 for a word that the column is known to hold, 1 for a likely cell, 0 for an unlikely one."""
    return column.may_hold(shape) + (shape in column.words)


def _gains(cells: Sequence[str], columns: Sequence[ColumnProfile]) -> Iterator[int]:
    """How much better the last 1, 2, … cells would fit at the row's end, where they all do fit."""
    gain = 0
    for cell, own, later in zip(
        cells[::-1], columns[len(cells) - 1 :: -1], columns[::-1], strict=False
    ):
        shape = _shape(cell)
        if not later.may_hold(shape):
            return
        gain += _fit(shape, later) - _fit(shape, own)
        yield gain


def _has_lost_a_cell(cells: Sequence[str], columns: Sequence[ColumnProfile]) -> bool:
    if len(cells) == 1 and (len(columns) > 2 or not columns[0].may_hold(_shape(cells[0]))):
        return not columns[0].digits or not isinstance(_shape(cells[0]), int)  # a footer
    # It may also have left off its last cells, so any later column may be its true end.
    ends = range(len(cells) + 1, len(columns) + 1)
    return any(gain > 0 for end in ends for gain in _gains(cells, columns[:end]))


def _ends_early(cells: Sequence[str], columns: Sequence[ColumnProfile]) -> bool:
    """Whether one row alone shows that it lacks only its last cells."""
    if not all(column.may_hold(_shape(cell)) for cell, column in zip(cells, columns, strict=False)):
        return False
    lacking = columns[len(cells) :]
    if all(column.has_gaps for column in lacking):
        return True
    return len(lacking) == 1 and all(gain < 0 for gain in _gains(cells, columns))
