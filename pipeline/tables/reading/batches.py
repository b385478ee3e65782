"""What every format is read into: column names, and batches of raw cells."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import PipelineError
from pipeline.serving.spelling import label
from pipeline.tables.limits import free_memory
from pipeline.tables.names import quoted
from pipeline.tables.reading.arrays import as_text, from_objects
from pipeline.tables.reading.layout import LayoutError, is_blank

CellBatch = list[pa.Array]  # one array a column
T = TypeVar("T")
R = TypeVar("R")

CELLS_AT_ONCE = 500_000
MOST_THREADS = 8  # Python keeps no more than this busy, and each holds a batch
BYTES_PER_CORE = 300_000_000  # `ulimit -v` counts the heap that each of its threads reserves
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|average|mean):?")


@dataclass(frozen=True)
class RawTable:
    name: str
    names: list[str]
    batches: Callable[[], Iterator[CellBatch]]  # from the first row, at each call
    rows: int = 0  # roughly, or 0 where only reading would tell
    separator: str | None = None
    has_lines: bool = False  # which --skip-lines can leave out
    typed: bool = False  # each column has one type in all batches
    categorical: Collection[str] = ()  # the columns that pandas or polars calls categories
    encoding: str | None = None  # of a text file that is not UTF-8


def rows_at_once(width: int) -> int:
    return max(CELLS_AT_ONCE // max(width, 1), 1000)


def batched(rows: Iterable[Sequence[Any]], width: int) -> Iterator[CellBatch]:
    rows = iter(rows)
    while some := list(islice(rows, rows_at_once(width))):
        yield [from_objects(cells) for cells in zip(*some, strict=True)]


def threads() -> int:
    """One a core, as far as memory allows. Arrow's count heeds OMP_NUM_THREADS, as torch's does."""
    return max(1, min(pa.cpu_count(), MOST_THREADS, free_memory() // BYTES_PER_CORE))


def map_ahead(action: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """In order, while threads work on the next few. A pool's own `map` takes all items at once."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(action, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def without_blank_end(batches: Iterable[CellBatch]) -> Iterator[CellBatch]:
    """Drop the bare separators that spreadsheets leave below a table, if there is a table."""
    blanks: list[CellBatch] = []
    started = False
    for batch in batches:
        if end := _filled_rows(batch):
            yield from blanks
            blanks, started = [], True
            yield [cells[:end] for cells in batch]
        if end < len(batch[0]):
            blanks.append([cells[end:] for cells in batch])
    if not started:
        yield from blanks


def checked_batches(source: RawTable, levels: Collection[str] = ()) -> Iterator[CellBatch]:
    """Refuse a table with no rows, or with a total below. `levels` are known categories."""
    batches = source.batches()
    last = next(batches, None)
    if not last or not len(last[0]):
        raise PipelineError(
            f"{source.name} has column names, but no rows. Check the export that made it."
        )
    for batch in batches:
        yield last
        last = batch
    if source.has_lines and (total := _total_word(last)) and label(total) not in levels:
        raise LayoutError(
            f"the last row of {source.name} looks like a total ({quoted(total)}), not data. "
            "Leave it out with --skip-lines=-1."
        )
    yield last


def _filled_rows(batch: CellBatch) -> int:
    """The number of rows up to the last that holds anything."""
    rows = len(batch[0])
    if not rows or len(batch) == 1 or not all(is_blank(cells[-1].as_py()) for cells in batch):
        return rows
    filled = np.flatnonzero(np.logical_or.reduce([_are_filled(cells) for cells in batch]))
    return int(filled[-1]) + 1 if len(filled) else 0


def _are_filled(cells: pa.Array) -> np.ndarray:
    filled = pc.not_equal(pc.utf8_trim_whitespace(as_text(cells)), "")
    return filled.fill_null(False).to_numpy(zero_copy_only=False)


def _total_word(batch: CellBatch) -> str | None:
    """The last row's first cell, if it is a word for a total and no category of its column."""
    for cells in batch:
        last = cells[-1].as_py()
        if not is_blank(last):
            named = isinstance(last, str) and _TOTAL.fullmatch(label(last)) and len(cells) > 2
            return last if named and pc.sum(pc.equal(cells, last)).as_py() == 1 else None
    return None
