"""What every format is read into: column names, and batches of raw cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.cells import as_text, from_objects
from pipeline.data.names import quoted
from pipeline.encoding import fold
from pipeline.errors import PipelineError

Batch = list[pa.Array]  # one array a column

CELLS_AT_ONCE = 500_000
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|average|mean):?")


@dataclass(frozen=True)
class Source:
    name: str
    names: list[str]
    batches: Iterator[Batch]
    rows: int = 0  # roughly, or 0 where only reading would tell
    separator: str | None = None
    typed: bool = False  # each column has one type in all batches


def rows_at_once(width: int) -> int:
    return max(CELLS_AT_ONCE // max(width, 1), 1000)


def batched(rows: Iterable[Sequence[Any]], width: int) -> Iterator[Batch]:
    rows = iter(rows)
    while some := list(islice(rows, rows_at_once(width))):
        yield [from_objects(cells) for cells in zip(*some, strict=True)]


def without_footer(table: str, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Drop the bare separators that spreadsheets leave below a table, and refuse a total."""
    blanks: list[Batch] = []
    total = None
    for batch in batches:
        if end := _filled_rows(batch):
            yield from blanks
            blanks = []
            filled = [cells[:end] for cells in batch]
            total = _total_word(filled)
            yield filled
        if end < len(batch[0]):
            blanks.append([cells[end:] for cells in batch])
    if total:
        raise PipelineError(
            f"the last row of {table} looks like a total ({quoted(total)}), not data. "
            "Leave it out with --skip-lines=-1."
        )


def _filled_rows(batch: Batch) -> int:
    """The number of rows up to the last that holds anything."""
    rows = len(batch[0])
    if not rows or len(batch) == 1 or any(_are_filled(cells[-1:])[0] for cells in batch):
        return rows
    filled = np.flatnonzero(np.logical_or.reduce([_are_filled(cells) for cells in batch]))
    return int(filled[-1]) + 1 if len(filled) else 0


def _are_filled(cells: pa.Array) -> np.ndarray:
    filled = pc.not_equal(pc.utf8_trim_whitespace(as_text(cells)), "")
    return filled.fill_null(False).to_numpy(zero_copy_only=False)


def _total_word(batch: Batch) -> str | None:
    """The last row's first cell, if it is a word for a total and no category of its column."""
    for cells in batch:
        last = cells[-1].as_py()
        if last is not None and str(last).strip():
            named = isinstance(last, str) and _TOTAL.fullmatch(fold(last)) and len(cells) > 2
            return last if named and pc.sum(pc.equal(cells, last)).as_py() == 1 else None
    return None
