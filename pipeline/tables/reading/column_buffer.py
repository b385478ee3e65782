"""Collects a column batch by batch, keeping text only where its meaning is still open."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline.serving.quantities import Cell, Reading, read_cell
from pipeline.tables.limits import require_memory
from pipeline.tables.reading.arrays import (
    is_number,
    plain_dates,
    plain_numbers,
    sift_numbers,
    spelt,
    typed_dates,
)

Pieces = list[tuple[int, pa.DictionaryArray]]  # runs of text, each with its first row
BYTES_PER_SPELLING = 500  # as Python objects
SPELLINGS_UNCHECKED = 100_000  # too few to be worth asking for the free memory
MANY_SPELLINGS = 500  # in a batch: too many to read one by one for the sake of a few words


@dataclass
class ColumnBuffer:
    """`type` is that of the plain cells. Set it to "text" beforehand to interpret nothing."""

    type: str | None = None
    expected_rows: int = 0
    rows: int = 0
    shown: set[str] = field(default_factory=set)
    texts: Pieces = field(default_factory=list)
    has_plain_cells: bool = False  # whose text was not kept
    # Plain, unless the decimal mark is a comma.
    dotted: list[tuple[int, pa.Array]] = field(default_factory=list)
    # Filled in place, where joining a list of arrays would hold the table twice.
    _buffer: np.ndarray = field(default_factory=lambda: np.empty(0))
    _filled: int = 0

    @property
    def values(self) -> np.ndarray:
        """One float64 a row: NaN for gaps, and for the rows in `texts`."""
        self._store(np.empty(0))
        return self._buffer[: self.rows]

    def add(self, cells: pa.Array) -> None:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.null_count < len(cells):
            if (typed := self._typed(cells)) is not None:
                self._store(typed)
            else:
                self._add_text(spelt(cells))
        self.rows += len(cells)

    def _add_text(self, cells: pa.Array) -> None:
        if self._add_plain(cells):
            return
        encoded = cells.dictionary_encode()
        if self.type in (None, "number") and len(encoded.dictionary) > MANY_SPELLINGS:
            sifted = sift_numbers(cells)
            if sifted and self._add_plain(sifted[0]):
                encoded = sifted[1].dictionary_encode()
        self.texts.append((self.rows, encoded))

    def _add_plain(self, cells: pa.Array) -> bool:
        if self.type in (None, "number") and (plain := plain_numbers(cells, self.shown)):
            kind = "number"
        elif self.type in (None, "date") and (plain := plain_dates(cells)):
            kind = "date"
        else:
            return False
        if self.type is None and not np.isnan(plain.values).all():
            self.type = kind
        if plain.shown:
            self.shown.add(plain.shown)
        if plain.dotted:
            self.dotted.append((self.rows, cells))
        self.has_plain_cells = True
        self._store(plain.values)
        return True

    def _store(self, values: np.ndarray) -> None:
        """Put values after the rows so far. A column of text never pays for the buffer."""
        end = self.rows + len(values)
        if end > len(self._buffer):
            room = end + end // 4 if len(self._buffer) and len(values) else end
            grown = np.empty(max(room, self.expected_rows))  # pages cost nothing until written
            grown[: self._filled] = self._buffer[: self._filled]
            self._buffer = grown
        self._buffer[self._filled : self.rows] = np.nan
        self._buffer[self.rows : end] = values
        self._filled = end

    def _typed(self, cells: pa.Array) -> np.ndarray | None:
        kind = cells.type
        if is_number(kind) and self._becomes("number"):
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if (pa.types.is_timestamp(kind) or pa.types.is_date(kind)) and self._becomes("date"):
            return typed_dates(cells)
        return None

    def _becomes(self, kind: str) -> bool:
        self.type = self.type or kind
        self.has_plain_cells |= self.type == kind
        return self.type == kind


@dataclass(frozen=True)
class Distinct:
    """Runs of text, with each spelling once."""

    cells: pa.Array
    codes: np.ndarray  # for each cell that is not empty, its place in `cells`
    pieces: Pieces

    @classmethod
    def of(cls, pieces: Pieces) -> "Distinct":
        if not pieces:
            return cls(pa.array([], pa.string()), np.empty(0, np.int32), pieces)
        whole = pa.chunked_array([cells for _, cells in pieces]).combine_chunks()
        return cls(whole.dictionary, whole.indices.drop_null().to_numpy(), pieces)

    @property
    def rows(self) -> np.ndarray:
        """The row of each of `codes`."""
        rows = [
            start + np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
            for start, cells in self.pieces
        ]
        return np.concatenate([np.empty(0, np.int64), *rows])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.cells))

    def read(self, reading: Reading) -> list[Cell]:
        if len(self.cells) > SPELLINGS_UNCHECKED:
            what = f"interpreting {len(self.cells):,} different cells of a column"
            advice = "Save its numbers like 1234.5, or its dates like 2024-01-31."
            require_memory(len(self.cells) * BYTES_PER_SPELLING, what, advice)
        return [read_cell(cell, reading) for cell in self.cells.to_pylist()]

    def first_row(self, place: int) -> int:
        return int(self.rows[self.codes == place].min())
